/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/congestion.h"
#include "net/host.h"
#include "transport/emit.h"

enum {
	CNP_PRIORITY = 6 /* on a VLAN, as a ConnectX has it */
};

#define LATEST_NEWS MILLISECONDS(100)

static const struct deth *
deth_of(const struct packet *pkt)
{
	return (const void *)(pkt->bth + 1);
}

static uint32_t
sender_of(const struct net_qp *qp, const struct packet *pkt)
{
	return (pkt->flags & HAS_DETH) ? rte_be_to_cpu_32(deth_of(pkt)->source_qpn) & QPN_MASK :
					 template_dest_qpn(&qp->path.header);
}

/* It goes back the way that the packet came, and so waits for no neighbour. */
static bool
send_cnp(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct path back = {.frame_flags = FRAME_URGENT | qp->path.frame_flags};
	struct envelope envelope;
	struct outgoing out;

	if (host_reply_envelope(lane, pkt, &envelope) != STAT_NONE)
		return false;
	envelope.traffic_class = lane_transport(lane)->config.cnp_dscp << DSCP_SHIFT | ECN_CAPABLE;
	if (envelope.vlan_tci != 0)
		envelope.vlan_tci |= CNP_PRIORITY << VLAN_PRIORITY_SHIFT;
	template_init(&back.header, &envelope);
	template_set_dest_qpn(&back.header, sender_of(qp, pkt));
	template_set_flow(&back.header, qp->entry.id);
	if (!emit_begin(lane, &back, &out, OPCODE_CNP, 0, 0))
		return false;
	out.bth->flags = 0; /* a CNP has no MigReq */
	out.bth->qpn |= RTE_BE32(BTH_BACKWARD_ECN);
	memset(out.extension, 0, sizeof(struct cnp));
	return emit_end(lane, qp, &back, &out, NULL);
}

/* MADs are few, and one peer must not be able to slow those to all the others. */
static bool
takes_part(const struct net_qp *qp)
{
	return lane_transport(qp->lane)->config.ecn && qp->core.special_port == 0;
}

void
congestion_seen(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	qp_count(qp, STAT_NP_ECN_MARKED_ROCE_PACKETS, 1);
	/* Slowing the sender of an ACK or a CNP would relieve nothing. */
	if ((pkt->flags & HAS_PAYLOAD) == 0 && (pkt->flags & IS_REQUEST) == 0)
		return;
	if ((pkt->flags & HAS_DETH) && rte_be_to_cpu_32(deth_of(pkt)->qkey) != qp->qkey)
		return;
	if (!takes_part(qp) || lane->now < qp->pace.notify_at || !send_cnp(lane, qp, pkt))
		return;
	qp->pace.notify_at = lane->now + MICROSECONDS(lane_transport(lane)->config.cnp_interval);
	qp_count(qp, STAT_NP_CNP_SENT, 1);
}

void
congestion_notified(struct net_qp *qp)
{
	/* Any host can send one to a UD QP, which at least must have been sending. */
	bool heeded = takes_part(qp) &&
		      (qp->service != SERVICE_UD || qp->lane->now - qp->req.sent_at < LATEST_NEWS);

	qp_count(qp, heeded ? STAT_RP_CNP_HANDLED : STAT_RP_CNP_IGNORED, 1);
	if (heeded)
		pace_slow_down(qp);
}
