/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* When a request goes directly, when as frames, and what to make of a peer that is silent. */

#include "transport/direct.h"

enum {
	/* Frames may carry more of these in a second than the kernel copies, though each takes
	 * longer. */
	SHORT_REQUEST = 128 << 10,
	STREAM_STREAK = 32,
	STREAM_BYTES = 256 << 20,
	/* After so many requests as frames the queue is drained, to try again; then twice as many.
	 */
	FIRST_DRAIN = 16,
	LAST_DRAIN = 1 << 16,
	/* With the longest message on top, this is still short of a PSN's wrap. */
	MOST_PACKETS_PAST_FRAMES = 1 << 22,
};

#define STREAM_GAP 400
#define STREAM_REVIEW MILLISECONDS(1)
#define BAN_FOR_SLOWNESS MILLISECONDS(30)
#define BAN_FOR_SILENCE SECONDS(1)
#define PATIENCE_FOR_ROOM MICROSECONDS(200)

static inline enum link_mode
mode_between(const struct direct_peer *peer)
{
	enum link_mode ours =
		atomic_load_explicit(&peer->node->self.header->mode, memory_order_relaxed);
	enum link_mode theirs = atomic_load_explicit(&peer->header->mode, memory_order_relaxed);

	return RTE_MAX(ours, theirs);
}

static inline uint32_t
losses_between(const struct direct_peer *peer)
{
	return peer->header->losses + peer->node->self.header->losses;
}

/* Choosing the way. */

static inline bool
is_short_copy(const struct direct_view *view, const struct send_wqe *wqe)
{
	return wqe->length <= SHORT_REQUEST && wqe->length != 0 &&
	       !direct_peer_is_self(view->peer) && !view->has_used_alias &&
	       (verb_table[wqe->opcode].completion != IBV_WC_SEND || wqe->length > CELL_SIZE);
}

/* A stream lasts for as long as its requests come faster than they could be copied. */
static bool
is_streaming(struct net_qp *qp, uint64_t now)
{
	struct direct_policy *policy = &qp->direct->policy;
	uint64_t elapsed = now - policy->stream_since;
	bool is_faster;

	if (policy->stream_since == 0 || elapsed < STREAM_REVIEW)
		return policy->stream_since != 0;
	is_faster = (uint64_t)(qp->sq.posted - policy->stream_start) * policy->copy_time > elapsed;
	/* With a short queue it is the program that has slowed down, and not the frames. */
	if (!is_faster && qp->sq.posted - qp->sq.completed >= STREAM_STREAK / 4)
		policy->no_stream_until = now + BAN_FOR_SLOWNESS;
	policy->stream_since = is_faster ? now : 0;
	policy->stream_start = qp->sq.posted;
	return policy->stream_since != 0;
}

/* One begins when the program posts without pause, and does not wait for completions. */
static bool
begins_stream(struct lane *lane, struct net_qp *qp)
{
	struct direct_policy *policy = &qp->direct->policy;
	uint64_t now;

	if (policy->stream_since == 0 &&
	    slots_taken(qp->sq.posted, &qp->sq_freed) < STREAM_STREAK / 2) {
		policy->streak = 0;
		return false;
	}
	now = lane_read_clock(lane);
	if (is_streaming(qp, now))
		return true;
	policy->streak = now - policy->last_copy_at < STREAM_GAP ? policy->streak + 1 : 0;
	/* A stream's frames would never earn an alias, so that is tried first, and not timed. */
	if (policy->streak == STREAM_STREAK / 2 - 1)
		qp->direct->view.bytes_to_come = STREAM_BYTES;
	if (policy->streak == STREAM_STREAK / 2)
		policy->streak_since = now;
	if (policy->streak <= STREAM_STREAK || now < policy->no_stream_until || !qp->reliable)
		return false;
	policy->copy_time = (now - policy->streak_since) / (policy->streak - STREAM_STREAK / 2);
	policy->streak = 0;
	policy->stream_since = now;
	policy->stream_start = qp->sq.posted;
	return true;
}

/* Returns whether to go on waiting for the peer to make room. */
static bool
waits_for_room(struct lane *lane, struct net_qp *qp)
{
	struct direct_policy *policy = &qp->direct->policy;
	uint64_t now = lane_read_clock(lane);

	if (policy->waiting_since == 0)
		policy->waiting_since = now;
	/* A program that allows no RNR retry is to see that it has no receive. */
	return now - policy->waiting_since < PATIENCE_FOR_ROOM && qp->reliable &&
	       qp->req.rnr_retry != 0;
}

/*
 * The frames of a request that we take over stay in the peer's ring, and would pass for new ones
 * once the PSN had wrapped. They are gone when it has executed any later frame.
 */
static inline bool
outruns_old_frames(struct direct_policy *policy, const struct requester *req)
{
	if (req->acked_psn != policy->executed_until)
		policy->old_frames_limit = 0;
	policy->executed_until = req->acked_psn;
	if (unlikely(req->acked_psn != req->fresh_psn) && policy->old_frames_limit == 0)
		policy->old_frames_limit = req->acked_psn + MOST_PACKETS_PAST_FRAMES;
	return unlikely(policy->old_frames_limit != 0) &&
	       req->acked_psn >= policy->old_frames_limit;
}

static enum direct_outcome
execute_all(struct lane *lane, struct net_qp *qp, bool takes_over)
{
	struct direct_policy *policy = &qp->direct->policy;
	struct direct_view *view = &qp->direct->view;

	while (!work_queue_empty(&qp->sq) && likely(!qp->overran)) {
		bool has_waited_in_vain;
		enum verdict verdict;

		if (!takes_over && is_short_copy(view, work_queue_oldest(&qp->sq)) &&
		    begins_stream(lane, qp))
			return DIRECT_FRAMES;
		if (outruns_old_frames(policy, &qp->req))
			return DIRECT_FRAMES;
		verdict = direct_execute(lane, qp, true);
		has_waited_in_vain = verdict == VERDICT_NO_ROOM;
		if (unlikely(verdict == VERDICT_NO_ROOM)) {
			if (waits_for_room(lane, qp))
				return DIRECT_RETRY;
			verdict = direct_execute(lane, qp, false);
		}
		if (unlikely(verdict != VERDICT_DONE)) {
			policy->waiting_since = 0;
			return DIRECT_FRAMES;
		}
		/* After one that found no cell, the next would only wait as long in vain. */
		if (!has_waited_in_vain)
			policy->waiting_since = 0;
		policy->drain_after = 0;
		qp->req.sent_at = policy->last_copy_at = lane_read_clock(lane);
		completer_retire_executed(lane, qp);
		policy->executed_until = qp->req.acked_psn;
	}
	return qp->overran ? DIRECT_FRAMES : DIRECT_IDLE;
}

static inline bool
may_go_directly(struct net_qp *qp)
{
	const struct direct_peer *peer = qp->direct->view.peer;

	return qp->state == IBV_QPS_RTS && peer != NULL && mode_between(peer) == LINK_PLAIN &&
	       pace_rate(&qp->pace) == 0 && qp->lane->link != NULL && qp->req.flight == NULL;
}

bool
direct_is_impaired(const struct net_qp *qp)
{
	const struct direct_peer *peer = qp->direct->view.peer;

	return (peer != NULL ? mode_between(peer) : lane_transport(qp->lane)->link_mode) ==
	       LINK_IMPAIRED;
}

/* With frames in flight: whether to send no more, so that the next request can go directly. */
static bool
drains(struct net_qp *qp)
{
	const struct direct_policy *policy = &qp->direct->policy;

	return qp->req.next == qp->req.started &&
	       qp->req.started - policy->framed_since >=
		       RTE_MAX(policy->drain_after, (uint32_t)FIRST_DRAIN) &&
	       !is_streaming(qp, qp->lane->now);
}

enum direct_outcome
direct_run(struct lane *lane, struct net_qp *qp)
{
	struct direct_policy *policy = &qp->direct->policy;
	const struct direct_view *view = &qp->direct->view;
	const struct requester *req = &qp->req;
	enum direct_outcome outcome = DIRECT_FRAMES;

	if (unlikely(!may_go_directly(qp) || req->state == REQUESTER_RNR_WAIT))
		return DIRECT_FRAMES;
	if (req->next_psn != req->acked_psn)
		return drains(qp) ? DIRECT_IDLE : DIRECT_FRAMES;
	/* The first request that a QP in RTR gets is its responder's, which raises COMM_EST. */
	if (likely(direct_sees_peer(qp) &&
		   atomic_load_explicit(&view->qp->is_established, memory_order_relaxed)))
		outcome = execute_all(lane, qp, req->acked_psn != req->fresh_psn);
	if (unlikely(outcome == DIRECT_FRAMES)) {
		if (req->started - policy->framed_since >=
		    RTE_MAX(policy->drain_after, (uint32_t)FIRST_DRAIN))
			policy->drain_after = RTE_MIN(2 * policy->drain_after + FIRST_DRAIN,
						      (uint32_t)LAST_DRAIN);
		policy->framed_since = req->started;
	}
	if (unlikely(outcome == DIRECT_FRAMES) && req->acked_psn == req->fresh_psn)
		policy->losses = losses_between(view->peer);
	return outcome;
}

void
direct_post(struct net_qp *qp)
{
	if (task_is_queued(&qp->req.task))
		return;
	if (likely(direct_run(qp->lane, qp) == DIRECT_IDLE && !qp->overran))
		task_cancel(&qp->req.task);
	else
		lane_wake(qp->lane, &qp->req.task);
}

/* Silence. */

/* Finds the PSN before which the peer has executed all, unless it is out of step with us. */
static bool
find_progress(struct net_qp *qp, uint64_t *psn)
{
	const struct requester *req = &qp->req;
	const struct direct_view *view = &qp->direct->view;
	uint32_t in_flight = req->fresh_psn - req->acked_psn, expected;
	union sequence sequence;

	if (!direct_sees_peer(qp))
		return false;
	sequence.bits = view->qp->sequence;
	expected = (sequence.psn - req->acked_psn) & PSN_MASK;
	/* In mid-message, it shows where that began, and we may have had ACKs since. */
	if (expected > in_flight && sequence.turn == TURN_OF_RESPONDER)
		expected = 0;
	*psn = req->acked_psn + expected;
	return expected <= in_flight && direct_revocations(view->peer) == view->revocations;
}

bool
direct_take_over(struct lane *lane, struct net_qp *qp)
{
	struct requester *req = &qp->req;
	uint64_t before = req->acked_psn, psn;

	if (qp->direct->view.peer == NULL || mode_between(qp->direct->view.peer) == LINK_IMPAIRED ||
	    !find_progress(qp, &psn))
		return false;
	/* What it has executed is as good as acknowledged, even if it has died since. */
	completer_acknowledge(lane, qp, psn);
	if (may_go_directly(qp) && req->acked_psn != req->fresh_psn) {
		uint64_t acked = req->acked_psn;

		execute_all(lane, qp, true);
		if (req->acked_psn != acked)
			qp->direct->policy.no_stream_until = lane->now + BAN_FOR_SILENCE;
	}
	return req->acked_psn != before;
}

bool
direct_peer_is_sound(struct net_qp *qp)
{
	const struct direct_peer *peer = qp->direct->view.peer;
	uint64_t psn;

	return peer != NULL && direct_peer_thread(peer) != 0 &&
	       mode_between(peer) != LINK_IMPAIRED &&
	       losses_between(peer) == qp->direct->policy.losses && find_progress(qp, &psn);
}
