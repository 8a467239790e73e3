/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/flight.h"
#include "base/mem.h"
#include "transport/direct.h"

#define IDLE_LIMIT SECONDS(1)
#define LAST_QUERY_PERIOD MILLISECONDS(200)
/* On a path that is longer, the first loss would be dear, and a READ depth is soon too small. */
#define LONG_TRIP MICROSECONDS(200)
/* A lane that comes late may make up for this much of a trip. */
#define ARREARS(trip) RTE_MIN((uint64_t)(trip) / 4, MILLISECONDS(1))

enum {
	LAST_QUERIES = 5,
	ROUNDS_TO_JUDGE = 3,
	HELD_PER_TURN = 256,
	/* A query lets the peer free the responses before its PSN. */
	PSNS_PER_RELEASE = 64,
	PACKETS_PER_PATH = 4,
	PSNS_REPEATED_BY_PROBE = 2,
};

static void on_timer(void *owner, struct timer *timer);

static void
wake_at(struct flight *flight, uint64_t when)
{
	if (when != UINT64_MAX && (flight->timer.deadline == 0 || when < flight->timer.deadline))
		timer_start(&flight->qp->lane->timers, &flight->timer, when);
}

/* Between processes of one host nothing is lost or late, unless an impairment is at work. */
static bool
has_use_for_flight(const struct net_qp *qp)
{
	return qp->reliable && qp->state != IBV_QPS_ERR &&
	       (qp->direct == NULL || direct_is_impaired(qp));
}

struct flight *
flight_of(struct net_qp *qp)
{
	uint32_t cap = lane_transport(qp->lane)->config.window;
	struct flight *flight = qp->req.flight;

	if (flight != NULL || !has_use_for_flight(qp))
		return flight;
	flight = prdma_mem_alloc("a QP's flight", sizeof(*flight), PRDMA_OUTSIDE_EAL_HEAP);
	if (flight == NULL)
		return NULL;
	flight->qp = qp;
	flight->timer.fire = on_timer;
	flight->used_at = qp->lane->now;
	flight->executed = qp->req.acked_psn;
	/* A peer that does not accept may take a repeat of its first PSN for a restart. */
	flight->offer_from = qp->req.acked_psn + 2;
	window_control_init(&flight->control, qp->req.window, cap != 0 ? cap : NET_MAX_WINDOW,
			    qp->lane->now);
	qp->req.flight = flight;
	pace_choose_tasks(qp);
	wake_at(flight, flight->used_at + IDLE_LIMIT);
	return flight;
}

void
flight_end(struct net_qp *qp)
{
	struct flight *flight = qp->req.flight;

	if (flight == NULL)
		return;
	timer_remove(&qp->lane->timers, &flight->timer);
	store_clear(qp->lane, &flight->early);
	scoreboard_fini(&flight->board);
	qp->req.window = flight->control.start;
	qp->req.flight = NULL;
	prdma_mem_free(flight);
	pace_choose_tasks(qp);
}

void
flight_end_soon(struct net_qp *qp)
{
	wake_at(qp->req.flight, RTE_MAX(qp->lane->now, UINT64_C(1)));
}

static inline bool
is_idle(const struct net_qp *qp)
{
	return qp->req.acked_psn == qp->req.fresh_psn && qp->req.next == qp->sq.posted;
}

static void
on_timer(void *owner, struct timer *timer)
{
	struct flight *flight = container_of(timer, struct flight, timer);
	struct net_qp *qp = flight->qp;
	struct lane *lane = owner;

	if (qp->state == IBV_QPS_ERR) {
		flight_end(qp);
		return;
	}
	if (!is_idle(qp)) {
		lane_wake(lane, &qp->req.task);
	} else if (lane->now < flight->used_at + IDLE_LIMIT) {
		wake_at(flight, flight->used_at + IDLE_LIMIT);
	} else if (flight->confirmed < flight->kept_until &&
		   flight->last_queries++ < LAST_QUERIES) {
		flight->query_due = true;
		lane_wake(lane, &qp->req.task);
		wake_at(flight, lane->now + LAST_QUERY_PERIOD);
	} else {
		flight_end(qp);
	}
}

/* What the completer and the requester have seen. */

void
flight_note_limit(struct net_qp *qp, bool has_sent)
{
	const struct transport_config *config = &lane_transport(qp->lane)->config;
	struct flight *flight = qp->req.flight;

	if (flight == NULL && (config->window == 0 || config->spray > 1)) {
		flight = flight_of(qp);
		if (flight != NULL && has_sent)
			recovery_note_sent(qp);
	}
	if (flight != NULL)
		flight->control.round.is_limited = true;
}

/*
 * A READ that is asked for again reads anew, so what is held would be older than the responses
 * before it. A program may rely on its READs being executed in order. Nothing tells the two answers
 * to one PSN apart, so none is held until all that was asked for twice is done with.
 */
void
flight_note_rewind(struct net_qp *qp)
{
	struct flight *flight = qp->req.flight;

	store_clear(qp->lane, &flight->early);
	flight->executed = qp->req.acked_psn;
	flight->reread_until = qp->req.fresh_psn;
	if (flight->gap.state == GAP_OPEN)
		gap_blame(&flight->gap, qp->req.acked_psn & PSN_MASK);
}

/* Likewise for a probe. One is needless while a gap is waited for, which ends in a retry. */
bool
flight_allow_probe(struct net_qp *qp)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
	struct flight *flight = qp->req.flight;
	uint64_t psn = qp->req.acked_psn;

	if (wqe->opcode != IBV_WR_RDMA_READ)
		return true;
	if (flight->gap.state == GAP_OPEN)
		return false;
	store_clear(qp->lane, &flight->early);
	flight->reread_until =
		RTE_MAX(flight->reread_until, psn + qp_left_in_part(qp, wqe, psn - wqe->psn));
	return true;
}

void
flight_note_stale(struct net_qp *qp, const struct packet *pkt)
{
	struct flight *flight = qp->req.flight;

	if ((pkt->flags & IS_ACK) != 0)
		return;
	if (flight->mode == FLIGHT_SELECTIVE) {
		scoreboard_duplicates(&flight->board, 1, qp->lane->now);
		return;
	}
	gap_note_duplicate(&flight->gap, pkt->psn);
}

void
flight_note_loss(struct net_qp *qp, bool may_be_stall)
{
	struct flight *flight = flight_of(qp);

	if (flight == NULL || flight->mode == FLIGHT_SELECTIVE)
		return;
	/* A grown window may have lost many in one overflow, and the peer tells of each in turn. */
	if (!may_be_stall && (qp->req.acked_psn >= flight->cut_psn ||
			      flight->control.window <= flight->control.start)) {
		window_control_rewound(&flight->control, qp->req.fresh_psn - qp->req.acked_psn,
				       qp->lane->now);
		flight->cut_psn = qp->req.fresh_psn;
	}
	selective_want(flight);
}

void
flight_note_acked(struct net_qp *qp, uint32_t packets)
{
	struct flight *flight = qp->req.flight;

	flight->used_at = qp->lane->now;
	flight->last_queries = 0;
	if (flight->mode == FLIGHT_SELECTIVE) {
		scoreboard_advance(&flight->board, qp->req.acked_psn, qp->lane->now);
		return;
	}
	window_control_delivered(&flight->control, packets);
	if (unlikely(flight->gap.state != GAP_NONE))
		gap_close(&flight->gap, qp->lane->now);
}

void
flight_note_trip(struct flight *flight, uint64_t sent_at)
{
	struct window_control *control = &flight->control;
	bool was_limited = control->round.is_limited;

	if (!window_control_timed(control, sent_at, flight->qp->lane->now))
		return;
	scoreboard_forget_some(&flight->board);
	control->spread = flight->board.leeway;
	/* The peer reports nothing unasked while all goes well, and may have more room by now. */
	flight->query_due |= flight->mode == FLIGHT_SELECTIVE &&
			     control->window > flight->peer_room &&
			     control->window > control->start;
	if (was_limited && control->rounds >= ROUNDS_TO_JUDGE &&
	    (control->shortest >= LONG_TRIP || lane_transport(flight->qp->lane)->config.spray > 1))
		selective_want(flight);
}

/* Responses that come early. */

static bool
may_hold_plainly(const struct net_qp *qp, const struct flight *flight)
{
	return qp->req.state == REQUESTER_SENDING && flight->gap.wait != 0 &&
	       qp->req.acked_psn >= flight->reread_until;
}

void
flight_take_early(struct lane *lane, struct net_qp *qp, const struct packet *pkt, uint64_t psn)
{
	struct flight *flight = qp->req.flight;
	bool is_selective = flight->mode == FLIGHT_SELECTIVE;

	if ((pkt->flags & IS_ACK) != 0)
		return;
	store_drop_before(lane, &flight->early, qp->req.acked_psn);
	if ((!is_selective && !may_hold_plainly(qp, flight)) ||
	    !store_hold(lane, &flight->early, pkt))
		lane_count(lane, STAT_DROP_EARLY_RESPONSE);
	else if (is_selective)
		scoreboard_response(&flight->board, psn, lane->now);
}

/* Returns whether that was all. */
static bool
take_held(struct lane *lane, struct net_qp *qp, struct flight *flight)
{
	for (unsigned int i = 0; i < HELD_PER_TURN; i++) {
		struct packet pkt;

		if (qp->state == IBV_QPS_ERR || qp->overran)
			return true;
		if (flight->executed > qp->req.acked_psn)
			completer_acknowledge(lane, qp, flight->executed);
		if (flight->early.count == 0)
			return true;
		store_drop_before(lane, &flight->early, qp->req.acked_psn);
		if (!store_recall(&flight->early, qp->req.acked_psn, &pkt))
			return true;
		completer_take_response(lane, qp, &pkt);
	}
	return false;
}

static void
watch_gap(struct lane *lane, struct net_qp *qp, struct flight *flight)
{
	if (qp->req.state != REQUESTER_SENDING)
		flight->executed = qp->req.acked_psn;
	if (flight->executed <= qp->req.acked_psn)
		return;
	gap_open(&flight->gap, lane->now);
	selective_want(flight);
	if (lane->now >= gap_deadline(&flight->gap) || !may_hold_plainly(qp, flight))
		completer_retry(lane, qp, STAT_IMPLIED_NAK_SEQ_ERR);
	else
		wake_at(flight, gap_deadline(&flight->gap));
}

static void
judge(struct lane *lane, struct net_qp *qp, struct flight *flight)
{
	struct scoreboard *board = &flight->board;
	uint64_t timed = scoreboard_take_news(board, lane->now);
	unsigned int lost;

	if (timed != 0)
		recovery_note_trip(qp, timed);
	lost = scoreboard_judge(board, lane->now);
	if (lost != 0) {
		lane->stats[STAT_SELECTIVE_LOSSES] += lost;
		lane_note_loss(lane);
	}
	wake_at(flight, scoreboard_deadline(board));
	flight->query_due |= RTE_MIN(qp->req.acked_psn, flight->kept_until) >=
			     flight->released + PSNS_PER_RELEASE;
}

/* Returns false if there are more responses to take. */
static bool
catch_up(struct lane *lane, struct net_qp *qp, struct flight *flight)
{
	bool is_done = take_held(lane, qp, flight);

	if (qp->state == IBV_QPS_ERR)
		return true;
	if (flight->mode == FLIGHT_SELECTIVE)
		judge(lane, qp, flight);
	else if (is_done)
		watch_gap(lane, qp, flight);
	return is_done;
}

static inline bool
has_losses(const struct flight *flight)
{
	return scoreboard_next(&flight->board, LIST_LOST) != NULL ||
	       scoreboard_next(&flight->board, LIST_UNANSWERED) != NULL;
}

void
flight_settle(struct lane *lane, struct net_qp *qp, uint64_t executed)
{
	struct flight *flight = qp->req.flight;

	if (qp->state == IBV_QPS_ERR)
		return;
	flight->executed = RTE_MAX(flight->executed, executed);
	if (flight->mode == FLIGHT_SELECTIVE)
		scoreboard_answered(&flight->board, executed, lane->now);
	if (!catch_up(lane, qp, flight) ||
	    (flight->mode == FLIGHT_SELECTIVE &&
	     (flight->query_due || has_losses(flight) || qp->req.next != qp->sq.posted)))
		lane_wake(lane, &qp->req.task);
	if (flight->timer.deadline == 0)
		wake_at(flight, lane->now + IDLE_LIMIT);
}

/* Sending. */

/* How far beyond a missing packet it may go: what is sent meanwhile must be held, or kept. */
static uint32_t
longest_span(const struct net_qp *qp, const struct flight *flight)
{
	uint32_t span = flight->peer_room;

	if (flight->kept_until > qp->req.acked_psn)
		span = RTE_MIN(span, store_capacity(qp->lane, &flight->early, qp->mtu));
	return RTE_MIN(RTE_MAX(span, flight->control.start), flight->control.most);
}

/* Sets the requester's window, which counts from acked_psn. Returns whether it has any room. */
static bool
open_window(struct net_qp *qp, struct flight *flight)
{
	uint32_t span = qp->req.next_psn - qp->req.acked_psn, in_flight = flight->board.in_flight;
	uint32_t window = window_control_allows(&flight->control);

	if (flight->mode == FLIGHT_SELECTIVE) {
		window = in_flight < window ? span + window - in_flight : 0;
		window = RTE_MIN(window, longest_span(qp, flight));
		if (!scoreboard_reserve(&flight->board, window))
			window = flight->board.room;
	}
	qp->req.window = RTE_MAX(window, 2U);
	return span < window;
}

static enum task_result
send_new(struct lane *lane, struct net_qp *qp, struct flight *flight, unsigned int budget)
{
	uint64_t fresh_psn = qp->req.fresh_psn;
	uint32_t request = qp->req.next;
	enum task_result result;

	if (flight->mode != FLIGHT_SELECTIVE) {
		open_window(qp, flight);
		result = requester_run(lane, &qp->req.task, budget);
		if (qp->req.fresh_psn != fresh_psn)
			recovery_note_sent(qp);
		return result;
	}
	if (request == qp->sq.posted)
		return TASK_IDLE;
	if (!open_window(qp, flight)) {
		flight->control.round.is_limited |=
			flight->board.in_flight >= flight->control.window;
		return TASK_IDLE;
	}
	if (qp_spray(qp, flight->turns++))
		budget = RTE_MIN(budget, (unsigned int)PACKETS_PER_PATH);
	result = requester_run(lane, &qp->req.task, budget);
	if (qp->state != IBV_QPS_ERR)
		selective_record(lane, flight, request);
	return result;
}

static enum task_result
send_some(struct lane *lane, struct net_qp *qp, struct flight *flight, unsigned int budget)
{
	uint64_t next_psn = qp->req.next_psn, arrears = ARREARS(flight->control.shortest);
	enum task_result result = TASK_MORE;
	unsigned int left = budget;

	if (lane->now < flight->release_at && !qp->req.recovery.probe_due) {
		if (qp->req.next != qp->sq.posted || has_losses(flight)) {
			flight->control.round.is_limited = true;
			wake_at(flight, flight->release_at);
		}
		return TASK_IDLE;
	}
	if (flight->mode == FLIGHT_SELECTIVE && !selective_repair(lane, flight, &left))
		result = TASK_NO_BUFFER;
	else if (left != 0 && qp->state != IBV_QPS_ERR)
		result = send_new(lane, qp, flight, left);

	/* A repair with nothing behind it could be lost unnoticed. */
	if (left != budget && qp->req.next_psn == next_psn && flight->wants_witness)
		flight->query_due = true;
	flight->release_at = RTE_MAX(flight->release_at, lane->now - RTE_MIN(arrears, lane->now)) +
			     window_control_spacing(&flight->control,
						    qp->req.next_psn - next_psn + budget - left);
	return result;
}

enum task_result
flight_run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, req.task);
	struct flight *flight = qp->req.flight;
	enum task_result result;
	bool is_done = catch_up(lane, qp, flight);

	if (flight->mode == FLIGHT_SELECTIVE && qp->req.recovery.probe_due) {
		qp->req.recovery.probe_due = false;
		qp_count(qp, STAT_LOSS_PROBES, 1);
		flight->query_due = true;
		/* With so little in flight, a repeat is cheaper than waiting for the answer. */
		if (qp->req.fresh_psn - qp->req.acked_psn <= PSNS_REPEATED_BY_PROBE)
			scoreboard_doubt_first(&flight->board);
	}
	if (qp->state == IBV_QPS_ERR || qp->overran || qp->req.state == REQUESTER_RNR_WAIT)
		return requester_run(lane, task, budget);
	if (!path_is_ready(lane, &qp->path))
		return requester_wait_for_next_hop(lane, qp);

	if (qp->req.acked_psn == qp->req.fresh_psn && !has_use_for_flight(qp)) {
		flight->query_due = flight->released < flight->kept_until;
		if (flight->mode == FLIGHT_SELECTIVE && !selective_ask(lane, flight))
			return TASK_NO_BUFFER;
		flight_end(qp);
		return TASK_MORE;
	}
	if (flight->mode == FLIGHT_OFFERING || flight->mode == FLIGHT_CHANGING)
		selective_negotiate(lane, flight);
	result = send_some(lane, qp, flight, budget);
	if (flight->mode == FLIGHT_SELECTIVE && qp->state != IBV_QPS_ERR) {
		if (!selective_ask(lane, flight))
			result = TASK_NO_BUFFER;
		/* Only now, since a rate limit may have held the retry back for many timeouts. */
		if (qp->req.timer.deadline == 0 && qp_needs_timer(qp))
			qp_start_timeout(lane, qp);
	}
	return result == TASK_IDLE && !is_done ? TASK_MORE : result;
}
