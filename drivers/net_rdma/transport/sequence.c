/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/sequence.h"
#include "base/mem.h"
#include "transport/qp.h"

enum {
	/* No sender has more in flight, READs' responses aside. */
	WIDEST_WINDOW = NET_MAX_WINDOW,
	/* A UC packet that is no further behind may have been overtaken or duplicated. */
	DEEPEST_REORDERING = 1024,
	/* One lost ACK is bad luck, and one stall of ours too. So many are not. */
	MANY_ACKS = 8,
};

#define LONGEST_REORDERING MILLISECONDS(100)
/* An ACK reaches any sender sooner than this. */
#define LONGEST_ACK_DELAY MILLISECONDS(100)
#define ACK_PERIOD MILLISECONDS(10)
/* Senders time out sooner: this is beyond a "timeout" of 20. */
#define LONGEST_TIMEOUT SECONDS(5)
#define RETRIES_OVER SECONDS(1)

static uint64_t
packets_moved(const struct net_qp *qp)
{
	return qp->stats[STAT_RCVD_PKTS] + qp->stats[STAT_SENT_PKTS];
}

/* Of what a retransmission cannot change, which leaves out the IP header and the BTH's flags. */
static uint32_t
digest_of(const struct net_qp *qp, const struct packet *pkt)
{
	const uint8_t *start = (const uint8_t *)(pkt->bth + 1);

	return qp->lane->icrc->sum(pkt->bth->opcode, start,
				   pkt->payload + pkt->payload_len - start);
}

void
sequence_forget(struct sequence_watch *watch)
{
	prdma_mem_free(watch->faults);
	*watch = (struct sequence_watch){0};
}

/* NULL if there is no memory for them. */
static struct sequence_faults *
faults_of(struct net_qp *qp)
{
	if (qp->watch.faults == NULL)
		qp->watch.faults =
			prdma_mem_alloc("a QP's record of gaps and restarts",
					sizeof(*qp->watch.faults), PRDMA_OUTSIDE_EAL_HEAP);
	return qp->watch.faults;
}

void
sequence_begin(struct net_qp *qp, const struct packet *pkt)
{
	struct sequence_watch *watch = &qp->watch;

	qp->resp.established = true;
	if (qp->state == IBV_QPS_RTR)
		prdma_raise_qp_event(&qp->core, IBV_EVENT_COMM_EST);
	watch->began_at = qp->lane->now;
	watch->packets_before = packets_moved(qp) - 1;
	/* A UC stream starts where we first hear it, whatever rq_psn says. */
	if (!qp->reliable)
		qp->resp.expected_psn = pkt->psn;
	watch->first_psn = qp->resp.expected_psn;
	if (qp->reliable && pkt->psn == watch->first_psn &&
	    (pkt->flags & (IS_SEND | IS_WRITE)) != 0)
		watch->first_digest = digest_of(qp, pkt);
}

/* Each PSN is a packet one way or the other, so with fewer than there are PSNs none came twice. */
static bool
may_have_wrapped(const struct net_qp *qp)
{
	return packets_moved(qp) - qp->watch.packets_before > PSN_MASK - WIDEST_WINDOW;
}

/* Whether no retransmission could start where the run did, and with this packet if it is there. */
static bool
is_restart(const struct net_qp *qp, const struct packet *pkt)
{
	const struct sequence_watch *watch = &qp->watch;
	const struct duplicate_run *run = &watch->faults->rc.run;
	uint32_t behind = (run->expected_psn - run->first_psn) & PSN_MASK;
	uint32_t executed = (run->expected_psn - watch->first_psn) & PSN_MASK;
	bool too_deep = behind > WIDEST_WINDOW && qp->resp.accepted == 0;

	/* One such packet may be a stray of an earlier connection. */
	if (run->first_psn != watch->first_psn)
		return run->packets > 1 && psn_distance(run->first_psn, run->expected_psn) < 0 &&
		       (too_deep || (behind > executed && !may_have_wrapped(qp)));
	/* After more than half of all PSNs the first seems to lie ahead, as if many were lost. */
	if (psn_distance(run->first_psn, run->expected_psn) > 0)
		return psn_distance(run->first_psn, run->expected_psn) > WIDEST_WINDOW;
	if (too_deep ||
	    (run->acks_ignored >= MANY_ACKS && run->last_at - run->began_at >= LONGEST_ACK_DELAY))
		return true;
	if (run->packets > 1 || may_have_wrapped(qp))
		return false;
	return (watch->first_digest != 0 && digest_of(qp, pkt) != watch->first_digest) ||
	       (qp->resp.msn >= MANY_ACKS && run->began_at - watch->began_at >= LONGEST_TIMEOUT);
}

void
sequence_note_stray(struct net_qp *qp, const struct packet *pkt)
{
	uint32_t expected = qp->resp.expected_psn;
	uint64_t now = qp->lane->now;
	struct sequence_faults *faults;
	struct duplicate_run *run;
	bool stuck;

	/* Other processes execute some of their requests, so we see only part of the stream. */
	if (qp->direct != NULL || qp_is_served_by_others(qp) || (faults = faults_of(qp)) == NULL)
		return;
	run = &faults->rc.run;
	if (run->packets == 0 || run->expected_psn != expected ||
	    psn_distance(pkt->psn, run->last_psn) <= 0 || pkt->psn == qp->watch.first_psn)
		*run = (struct duplicate_run){now, now, expected, pkt->psn};
	run->acks_ignored += now / ACK_PERIOD != run->last_at / ACK_PERIOD;
	run->last_at = now;
	run->last_psn = pkt->psn;
	run->packets++;

	/* A sender that has restarted may retry too, which is no second restart. */
	stuck = faults->lost_at != 0 && faults->rc.stuck_psn == expected &&
		(run->began_at <= faults->lost_at || now - faults->lost_at < RETRIES_OVER);
	if (stuck) {
		faults->lost_packets = RTE_MAX(faults->lost_packets, run->packets);
	} else if (is_restart(qp, pkt)) {
		qp_count(qp, STAT_PEER_RESTARTS, 1);
		faults->rc.stuck_psn = expected;
		faults->lost_psn = run->first_psn;
		faults->lost_packets = run->packets;
	} else {
		return;
	}
	faults->lost_at = now;
	drop_log_qp(qp, STAT_PEER_RESTARTS);
}

/* Counts the PSNs before this packet's that never came. Returns whether there are any. */
static bool
count_gap(struct net_qp *qp, const struct packet *pkt)
{
	struct sequence_faults unkept = {0}, *faults = faults_of(qp);
	uint32_t from = qp->resp.expected_psn;
	int32_t gap = psn_distance(pkt->psn, from);
	uint64_t now = qp->lane->now;

	if (faults == NULL)
		faults = &unkept;
	/* A late packet has taken the sequence back over PSNs that had come already. */
	if (faults->uc.went_back_at != 0 && now - faults->uc.went_back_at < LONGEST_REORDERING &&
	    psn_distance(faults->uc.furthest_psn, from) > 0) {
		from = faults->uc.furthest_psn;
	} else if (gap < 0 && gap >= -DEEPEST_REORDERING) {
		faults->uc.furthest_psn = from;
		faults->uc.went_back_at = now;
	}
	gap = psn_distance(pkt->psn, from);
	/* A sender that starts again loses nothing on UC, even if its first PSN now lies ahead. */
	if (gap <= 0 || (gap > WIDEST_WINDOW && pkt->psn == qp->watch.first_psn))
		return false;
	qp_count(qp, STAT_MISSED_PKTS, gap);
	drop_log_qp(qp, STAT_MISSED_PKTS);
	faults->lost_at = now;
	faults->lost_psn = from;
	faults->lost_packets = gap;
	faults->uc.gap_broke_message = qp->resp.in_message != 0 || (pkt->flags & IS_FIRST) == 0;
	return true;
}

bool
sequence_resume(struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;
	bool starts = (pkt->flags & IS_FIRST) != 0;

	/* The rest of a message that is already given up follows in order, and is no news. */
	if (!count_gap(qp, pkt) &&
	    (resp->in_message != 0 || (!starts && pkt->psn != resp->expected_psn)))
		qp_note_uc_drop(qp, STAT_DROP_BROKEN_MESSAGE);
	if (!starts || resp->in_message != 0)
		lane_count(qp->lane, STAT_DROP_BROKEN_MESSAGE);
	resp->in_message = 0;
	resp->expected_psn = (pkt->psn + !starts) & PSN_MASK;
	return starts;
}
