/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/datagram.h"
#include "transport/emit.h"
#include "transport/received_mbuf.h"

/* A request that has this bit in its Q_Key sends the QP's own instead. */
#define QKEY_CONTROLLED 0x80000000U

enum {
	ASK_AHEAD = 64,
	/* As on a ConnectX, a receive's "sl" names its kind of packet, which UCX checks. */
	SL_UDP_IPV6 = 0x9,
	SL_UDP_IPV4 = 0xa,
};

int
net_create_ah(struct prdma_ah *core, const struct ibv_ah_attr *attr)
{
	struct net_ah *ah = container_of(core, struct net_ah, core);

	ah->has_flow_label = attr->grh.flow_label != 0;
	return path_init(&ah->path, &transport_port_of(core->obj.dev, attr->port_num)->netif, attr,
			 PATH_TO_ANY);
}

int
net_destroy_ah(struct prdma_ah *core)
{
	path_fini(&container_of(core, struct net_ah, core)->path,
		  &transport_port_of(core->obj.dev, core->port)->netif);
	return 0;
}

int
net_resolve_ah(struct prdma_ah *core)
{
	struct path *path = &container_of(core, struct net_ah, core)->path;
	struct lane *lane = transport_port_of(core->obj.dev, core->port)->netif.lane;
	bool ready;

	if (path->next_hop == NULL || atomic_load(&path->next_hop->mac) != 0)
		return 0;
	lane_lock(lane);
	ready = lane->link != NULL && path_is_ready(lane, path);
	/* No poll may follow to send the question, and its buffer would then be lost. */
	if (lane->tx_count != 0)
		lane_flush(lane);
	lane_unlock(lane);
	if (ready)
		return 0;
	return neighbour_is_silent(path->next_hop) ? -EHOSTUNREACH : -EINPROGRESS;
}

static inline struct datagram *
datagram_of(const struct net_qp *qp, const struct send_wqe *wqe)
{
	return RTE_PTR_ADD(wqe, qp->sq.stride - sizeof(struct datagram));
}

int
datagram_address(struct net_qp *qp, const struct ibv_send_wr *wr, struct send_wqe *wqe)
{
	struct datagram *datagram = datagram_of(qp, wqe);
	uint32_t qpn = wr->wr.ud.remote_qpn;
	const struct net_ah *ah;

	if (unlikely(wr->wr.ud.ah == NULL))
		return REFUSE_POST(qp, "wr.ud.ah is NULL");
	ah = container_of(wr->wr.ud.ah, struct net_ah, core.ibv);
	if (unlikely(ah->core.obj.dev != qp->core.obj.dev))
		return REFUSE_POST(qp, "the address handle belongs to another device");
	if (unlikely(ah->core.port != lane_port(qp->lane)->number))
		return REFUSE_POST(qp, "the address handle is of port %u, and the QP of port %u",
				   ah->core.port, lane_port(qp->lane)->number);
	if (unlikely(qpn > QPN_MASK))
		return REFUSE_POST(qp, "remote_qpn is %#x, over %#x", qpn, QPN_MASK);
	if (unlikely(ah->path.multicast && qpn != PRDMA_MULTICAST_QPN))
		return REFUSE_POST(qp, "remote_qpn is %#x, but a group's is %#x", qpn,
				   PRDMA_MULTICAST_QPN);
	if (unlikely(qp->entry.id == 0 && (ah->path.frame_flags & FRAME_TO_SELF) == 0))
		return REFUSE_POST(qp,
				   "RoCE has no QP 0 on the wire, so it reaches only its own port");

	datagram->qkey = wr->wr.ud.remote_qkey;
	datagram->is_of_other_pd = ah->core.pd != qp->core.pd;
	if (unlikely(path_copy(qp->lane, &datagram->path, &ah->path)))
		wqe->holds |= HOLDS_NEXT_HOP;
	template_set_dest_qpn(&datagram->path.header, qpn);
	if (!ah->has_flow_label)
		template_set_flow(&datagram->path.header, qp->entry.id);
	return 0;
}

const struct path *
datagram_path(const struct net_qp *qp, const struct send_wqe *wqe)
{
	return &datagram_of(qp, wqe)->path;
}

void
qp_release_next_hop(struct net_qp *qp, const struct send_wqe *wqe)
{
	path_fini(&datagram_of(qp, wqe)->path, qp->lane->netif);
}

/* Asks for the next hops of the datagrams that wait behind, so that the waits overlap. */
static __rte_cold void
ask_ahead(struct lane *lane, const struct net_qp *qp)
{
	uint32_t count = RTE_MIN(qp->sq.posted - qp->sq.completed, (uint32_t)ASK_AHEAD);

	for (uint32_t i = 1; i < count; i++)
		path_is_ready(lane,
			      &datagram_of(qp, work_queue_at(&qp->sq, qp->sq.completed + i))->path);
}

/* One silent host must not hold up the datagrams to all the others for long. */
static __rte_cold enum step
without_next_hop(struct lane *lane, const struct net_qp *qp, const struct path *path)
{
	if (!neighbour_is_silent(path->next_hop))
		return STEP_BLOCKED;
	lane_count(lane, STAT_DROP_NO_NEIGHBOUR);
	if (lane_may_log(lane))
		PRDMA_LOG(WARNING, "%s: qp %u lost a datagram to %s: %s", lane->device_name,
			  qp->entry.id, path_peer(path).text, path_silence(lane, path).text);
	return STEP_SENT;
}

static inline enum step
send_datagram(struct lane *lane, struct net_qp *qp, struct send_wqe *wqe)
{
	struct datagram *datagram = datagram_of(qp, wqe);
	struct path *path = &datagram->path;
	uint8_t opcode = SERVICE_UD | verb_table[wqe->opcode].operation[POSITION_ONLY];
	struct outgoing out;
	struct spans payload;

	if (unlikely(!qp_map_payload(lane, qp, wqe, 0, wqe->length, &payload)))
		return STEP_REFUSED;
	if (unlikely(!path_is_ready(lane, path)))
		return without_next_hop(lane, qp, path);
	if (path->multicast) {
		struct ip_address group = template_destination(&path->header);

		path->frame_flags =
			group_find(&lane->netif->groups, &group) != NULL ? FRAME_ALSO_TO_SELF : 0;
	}
	if (unlikely(!emit_begin(lane, path, &out, opcode, qp->req.fresh_psn, wqe->length)))
		return STEP_NO_BUFFER;

	*(struct deth *)(out.bth + 1) = (struct deth){
		.qkey = rte_cpu_to_be_32((datagram->qkey & QKEY_CONTROLLED) ? qp->qkey :
									      datagram->qkey),
		.source_qpn = rte_cpu_to_be_32(qp->entry.id),
	};
	emit_ending(&out, wqe);
	if (unlikely(!emit_end_request(lane, qp, path, &out, wqe, 0, &payload)))
		return STEP_REFUSED;
	qp->req.fresh_psn++;
	qp->req.sent_at = lane->now;
	return STEP_SENT;
}

enum task_result
datagram_run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, req.task);

	if (unlikely(qp->overran)) {
		qp_fail_for_overrun(qp);
		return TASK_IDLE;
	}
	while (qp->state == IBV_QPS_RTS && !work_queue_empty(&qp->sq)) {
		struct send_wqe *wqe = work_queue_oldest(&qp->sq);

		if (budget-- == 0 || lane_burst_is_long(lane))
			return TASK_MORE;
		if (unlikely(wqe->kind == VERB_LOCAL)) {
			qp_fail_unsupported(qp);
			break;
		}
		if (unlikely(datagram_of(qp, wqe)->is_of_other_pd)) {
			qp_fail_request(qp, IBV_WC_LOC_QP_OP_ERR,
					"its address handle belongs to another PD");
			break;
		}
		if (unlikely(wqe->length > qp->mtu)) {
			qp_fail_request(
				qp, IBV_WC_LOC_LEN_ERR,
				"a datagram cannot be larger than the port's path MTU of %u",
				qp->mtu);
			break;
		}
		switch (send_datagram(lane, qp, wqe)) {
		case STEP_SENT:
			qp_complete_send(qp, IBV_WC_SUCCESS);
			break;
		case STEP_REFUSED:
			qp_fail_request(qp, IBV_WC_LOC_PROT_ERR, "%s", lane_state(lane)->refusal);
			break;
		case STEP_BLOCKED:
		case STEP_LIMITED:
			ask_ahead(lane, qp);
			return TASK_UNRESOLVED;
		case STEP_NO_BUFFER:
			return TASK_NO_BUFFER;
		}
	}
	return TASK_IDLE;
}

static inline bool
place_datagram(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	const struct recv_wqe *wqe = work_queue_oldest(&qp->rq);
	size_t header_len = pkt->transport - pkt->network;
	uint8_t grh[sizeof(struct ibv_grh)] = {0};

	memcpy(grh + sizeof(grh) - header_len, pkt->network, header_len);
	return region_scatter(lane, &qp->receiving, wqe->sge, 0, grh, sizeof(grh)) &&
	       region_scatter(lane, &qp->receiving, wqe->sge, sizeof(grh), pkt->payload,
			      pkt->payload_len);
}

enum net_stat
datagram_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	const struct deth *deth = (const void *)(pkt->bth + 1);
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = sizeof(struct ibv_grh) + pkt->payload_len,
		.src_qp = rte_be_to_cpu_32(deth->source_qpn) & QPN_MASK,
		.wc_flags = IBV_WC_GRH,
		.sl = packet_is_ipv6(pkt) ? SL_UDP_IPV6 : SL_UDP_IPV4,
	};

	if (unlikely(rte_be_to_cpu_32(deth->qkey) != qp->qkey))
		return STAT_DROP_BAD_QKEY;
	if (unlikely(pkt->payload_len > qp->mtu))
		return STAT_DROP_TOO_LONG;
	if (unlikely(!qp_has_receive(lane, qp)))
		return STAT_DROP_NO_RECEIVE;
	if (unlikely(qp->receives == PRDMA_RECEIVES_MBUFS))
		return received_mbuf_datagram(lane, qp, pkt, wc.src_qp, wc.sl);

	/* Anyone may send a datagram, so one that is too long costs a receive but not the QP. */
	if (unlikely(wc.byte_len > ((struct recv_wqe *)work_queue_oldest(&qp->rq))->length)) {
		qp_fail_receive(qp, IBV_WC_LOC_LEN_ERR);
		return STAT_DROP_RECEIVE_TOO_SHORT;
	}
	if (unlikely(!place_datagram(lane, qp, pkt))) {
		qp_fail_receive(qp, IBV_WC_LOC_PROT_ERR);
		qp_fail(qp, "in a receive, %s", lane_state(lane)->refusal);
		return STAT_NONE;
	}
	qp_complete_recv(qp, &wc, pkt);
	return STAT_NONE;
}
