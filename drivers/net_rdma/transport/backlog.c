/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/backlog.h"
#include "base/mem.h"
#include "transport/direct.h"

#define IDLE_LIMIT SECONDS(2)

enum {
	HELD_PER_TURN = 256,
	/* Anything further ahead of all that has come is more likely a stray, or a guess. */
	LONGEST_GAP = 1024,
};

static enum task_result run(struct lane *lane, struct task *task, unsigned int budget);
static void on_timer(void *owner, struct timer *timer);

static void
wake_at(struct backlog *backlog, uint64_t when)
{
	if (backlog->timer.deadline == 0 || when < backlog->timer.deadline)
		timer_start(&backlog->qp->lane->timers, &backlog->timer, when);
}

struct backlog *
backlog_of(struct net_qp *qp)
{
	struct backlog *backlog = qp->resp.backlog;

	if (backlog == NULL) {
		backlog =
			prdma_mem_alloc("a QP's backlog", sizeof(*backlog), PRDMA_OUTSIDE_EAL_HEAP);
		if (backlog == NULL)
			return NULL;
		backlog->qp = qp;
		backlog->task.run = run;
		backlog->timer.fire = on_timer;
		backlog->front = qp->resp.expected_psn;
		qp->resp.backlog = backlog;
	}
	backlog->used_at = qp->lane->now;
	wake_at(backlog, backlog->used_at + IDLE_LIMIT);
	return backlog;
}

void
backlog_end(struct net_qp *qp)
{
	struct backlog *backlog = qp->resp.backlog;

	if (backlog == NULL)
		return;
	task_cancel(&backlog->task);
	timer_remove(&qp->lane->timers, &backlog->timer);
	store_clear(qp->lane, &backlog->early);
	store_clear(qp->lane, &backlog->kept);
	qp->resp.backlog = NULL;
	prdma_mem_free(backlog);
}

void
backlog_end_soon(struct net_qp *qp)
{
	wake_at(qp->resp.backlog, RTE_MAX(qp->lane->now, UINT64_C(1)));
}

/* Out-of-sequence PSN (class B): one NAK for each gap. */
static void
refuse(struct lane *lane, struct net_qp *qp)
{
	struct responder *resp = &qp->resp;

	reply_with_nak(qp, SYNDROME_NAK_SEQUENCE, resp->expected_psn);
	resp->state = RESPONDER_AFTER_NAK;
	resp->gap_seen_at = lane->now;
	lane_note_loss(lane);
	if (resp->backlog != NULL) {
		gap_open(&resp->backlog->gap, lane->now);
		gap_blame(&resp->backlog->gap, resp->expected_psn);
	}
}

static void
watch_gap(struct lane *lane, struct backlog *backlog)
{
	/* The expected request is here, and waits for the next turn. */
	if (backlog->can_execute)
		return;
	gap_open(&backlog->gap, lane->now);
	if (lane->now >= gap_deadline(&backlog->gap))
		refuse(lane, backlog->qp);
	else if (backlog->gap.state == GAP_OPEN)
		wake_at(backlog, gap_deadline(&backlog->gap));
}

static void
on_timer(void *owner, struct timer *timer)
{
	struct backlog *backlog = container_of(timer, struct backlog, timer);
	struct net_qp *qp = backlog->qp;
	struct lane *lane = owner;

	if (qp->state == IBV_QPS_ERR) {
		if (backlog->is_full)
			lane_wake(lane, &qp->resp.task);
		backlog_end(qp);
		return;
	}
	if (backlog->gap.state == GAP_OPEN && !qp->resp.is_selective)
		watch_gap(lane, backlog);
	if (lane->now < backlog->used_at + IDLE_LIMIT) {
		wake_at(backlog, backlog->used_at + IDLE_LIMIT);
		return;
	}
	/* Requests can be sent again. Kept responses stay until the peer lets go of them. */
	store_clear(lane, &backlog->early);
	backlog->lacks_depth = false;
	if (backlog->is_full)
		lane_wake(lane, &qp->resp.task);
	else if (backlog->kept.count == 0 && !task_is_queued(&backlog->task))
		backlog_end(qp);
}

/* Holding. */

/*
 * Until a request has been executed, any other may be a stray of the connection before. Some QPs'
 * requests are executed by other processes too, which know nothing of what is held here.
 */
static bool
may_hold(const struct net_qp *qp)
{
	const struct responder *resp = &qp->resp;

	if (resp->is_selective)
		return true;
	return (resp->msn != 0 || resp->in_message != 0) && !qp_is_served_by_others(qp) &&
	       qp->direct == NULL && !responder_is_unready(resp) &&
	       lane_transport(qp->lane)->config.hold != 0;
}

static bool
hold(struct lane *lane, struct backlog *backlog, const struct packet *pkt)
{
	const struct net_qp *qp = backlog->qp;
	uint32_t expected = qp->resp.expected_psn, end = pkt->psn + 1;

	store_drop_before(lane, &backlog->early, expected);
	if (backlog->early.count == 0)
		backlog->horizon = backlog->front = expected;
	if (psn_distance(pkt->psn, backlog->horizon) > LONGEST_GAP)
		return false;
	if (store_find(&backlog->early, pkt->psn) != NULL)
		backlog_note_duplicate(lane, backlog->qp, pkt);
	if (!store_hold(lane, &backlog->early, pkt))
		return false;
	if ((pkt->flags & IS_READ) != 0) {
		uint32_t length = rte_be_to_cpu_32(((const struct reth *)pkt->extension)->length);

		end = pkt->psn + RTE_MIN(qp_packets_for(qp, length), (uint32_t)NET_MAX_WINDOW);
	}
	if (psn_distance(end, backlog->horizon) > 0)
		backlog->horizon = end;
	if (qp->resp.is_selective)
		report_note_held(backlog, pkt->psn);
	return true;
}

static void
begin_holding(struct lane *lane, struct responder *resp)
{
	if (resp->state != RESPONDER_IN_SEQUENCE)
		return;
	resp->state = RESPONDER_HOLDING;
	resp->gap_seen_at = lane->now;
}

void
backlog_take_early(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;
	struct backlog *backlog = may_hold(qp) ? backlog_of(qp) : NULL;
	bool is_held = backlog != NULL && hold(lane, backlog, pkt);

	begin_holding(lane, resp);
	if (backlog != NULL && resp->is_selective)
		report_soon(lane, backlog);
	else if (resp->state == RESPONDER_HOLDING && is_held)
		watch_gap(lane, backlog);
	else if (resp->state == RESPONDER_HOLDING)
		refuse(lane, qp);
}

void
backlog_defer(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct backlog *backlog = backlog_of(qp);

	if (backlog == NULL)
		return;
	store_drop_before(lane, &backlog->early, pkt->psn);
	if (store_find(&backlog->early, pkt->psn) == NULL && hold(lane, backlog, pkt))
		report_soon(lane, backlog);
	backlog->lacks_depth = true;
	begin_holding(lane, &qp->resp);
}

void
backlog_note_duplicate(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct backlog *backlog = qp->resp.is_selective ? backlog_of(qp) : qp->resp.backlog;

	if (backlog == NULL)
		return;
	gap_note_duplicate(&backlog->gap, pkt->psn);
	/* A READ's request may be sent twice on purpose. */
	if (qp->resp.is_selective && (pkt->flags & GETS_REPLY) == 0) {
		backlog->duplicates += backlog->duplicates != UINT16_MAX;
		report_soon(lane, backlog);
	}
}

/* Executing. */

static inline bool
is_receiving(const struct net_qp *qp)
{
	return qp->state != IBV_QPS_ERR && !qp->overran;
}

/* After an RNR NAK a standard peer sends all again, and a sequence NAK would cut its wait short. */
static void
drop_if_refused(struct lane *lane, struct backlog *backlog)
{
	const struct responder *resp = &backlog->qp->resp;

	if (resp->is_selective || !responder_is_unready(resp))
		return;
	gap_close(&backlog->gap, lane->now);
	store_clear(lane, &backlog->early);
}

static inline bool
has_standard_gap(const struct net_qp *qp)
{
	return qp->resp.state == RESPONDER_HOLDING && is_receiving(qp) && !qp->resp.is_selective;
}

static void
execute_held(struct lane *lane, struct net_qp *qp, struct backlog *backlog)
{
	struct responder *resp = &qp->resp;
	unsigned int count = 0;
	struct packet pkt;

	backlog->lacks_depth = false;
	do {
		backlog->front = resp->expected_psn;
		store_drop_before(lane, &backlog->early, backlog->front);
		if (!is_receiving(qp) || !store_recall(&backlog->early, backlog->front, &pkt) ||
		    ++count > HELD_PER_TURN)
			break;
		if (qp->direct != NULL)
			direct_receive(lane, qp, &pkt);
		else
			responder_receive(lane, qp, &pkt);
	} while (resp->expected_psn != backlog->front);

	backlog->can_execute = count > HELD_PER_TURN;
	if (backlog->can_execute)
		lane_wake(lane, &backlog->task);
	drop_if_refused(lane, backlog);
	if (backlog->early.count != 0)
		begin_holding(lane, resp);
}

void
backlog_advance(struct lane *lane, struct net_qp *qp)
{
	struct backlog *backlog = qp->resp.backlog;
	bool peer_goes_back = backlog->gap.state == GAP_BLAMED;

	drop_if_refused(lane, backlog);
	if (backlog->front == qp->resp.expected_psn)
		return;
	backlog->front = qp->resp.expected_psn;
	gap_close(&backlog->gap, lane->now);
	if (backlog->early.count == 0)
		return;
	backlog->used_at = lane->now;
	execute_held(lane, qp, backlog);
	/* After a NAK the peer is about to fill the next gap too, unless another packet shows it.
	 */
	if (has_standard_gap(qp) && !peer_goes_back)
		watch_gap(lane, backlog);
}

static enum task_result
run_reports(struct lane *lane, struct task *task, unsigned int budget)
{
	return report_run(lane, container_of(task, struct backlog, task), budget);
}

static enum task_result
run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct backlog *backlog = container_of(task, struct backlog, task);
	struct net_qp *qp = backlog->qp;

	if (backlog->can_execute) {
		backlog->used_at = lane->now;
		execute_held(lane, qp, backlog);
		/* Before any ACK, which must not go out for a completion that a full CQ then loses.
		 */
		lane_publish_completions(lane);
		if (has_standard_gap(qp))
			watch_gap(lane, backlog);
	}
	if (!is_receiving(qp))
		return TASK_IDLE;
	/* A report alone is never held back, any more than an ACK. */
	return backlog->repair_count != 0 ? pace_run(qp, task, run_reports, budget) :
					    report_run(lane, backlog, budget);
}
