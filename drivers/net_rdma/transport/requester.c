/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The requester of RC, XRC and UC: turns the send queue into packets, from next_psn on. */

#include "transport/direct.h"
#include "transport/emit.h"
#include "transport/flight.h"
#include "transport/train.h"
#include "wire/selective.h"

static bool
execute_locally(struct lane *lane, const struct net_qp *qp, const struct send_wqe *wqe)
{
	if (wqe->opcode == IBV_WR_BIND_MW)
		return window_bind(lane, &qp->sending, wqe->rkey, wqe->remote_addr, &wqe->binding);
	return wqe->opcode == IBV_WR_LOCAL_INV && window_invalidate(lane, &qp->sending, wqe->rkey);
}

/* A bad list fails before any of it is sent. One packet's is checked as it is built. */
static inline bool
check_list(struct lane *lane, const struct net_qp *qp, struct send_wqe *wqe)
{
	struct spans whole;

	return (verb_table[wqe->opcode].carries && wqe->packets == 1) ||
	       qp_map_request(lane, qp, wqe, 0, wqe->length, &whole);
}

/* All that is done once for a request, however often it is sent. "whole" is as in send_data(). */
static __rte_always_inline enum step
start_request(struct lane *lane, struct net_qp *qp, struct send_wqe *wqe, bool whole)
{
	struct requester *req = &qp->req;
	bool local = !whole && wqe->kind == VERB_LOCAL;

	if (unlikely(qp->state != IBV_QPS_RTS) ||
	    (unlikely(wqe->flags & IBV_SEND_FENCE) && req->fetches_in_flight != 0))
		return STEP_BLOCKED;
	wqe->psn = req->next_psn;
	wqe->packets = whole ? 1 : unlikely(local) ? 0 : qp_packets_for(qp, wqe->length);
	if (!whole &&
	    unlikely(local ? !execute_locally(lane, qp, wqe) : !check_list(lane, qp, wqe)))
		return STEP_REFUSED;
	req->started++;
	return STEP_SENT;
}

/* With others before it, the completer retires it along with them. */
static enum step
pass_local(struct net_qp *qp)
{
	if (qp->req.next++ == qp->sq.completed)
		qp_complete_send(qp, IBV_WC_SUCCESS);
	return STEP_SENT;
}

static __rte_always_inline bool
begin_request(struct lane *lane, struct net_qp *qp, const struct send_wqe *wqe,
	      struct outgoing *out, enum position position, uint32_t len)
{
	uint8_t opcode = qp->service | verb_table[wqe->opcode].operation[position];

	if (unlikely(!emit_begin(lane, &qp->path, out, opcode, qp->req.next_psn, len)))
		return false;
	if (unlikely(qp->service == SERVICE_XRC))
		((struct xrceth *)(out->bth + 1))->srq_num = rte_cpu_to_be_32(wqe->srq_num);
	return true;
}

static inline void
advance(struct net_qp *qp, uint32_t psns, bool ends_request)
{
	struct requester *req = &qp->req;

	if (unlikely(req->next_psn < req->fresh_psn))
		qp_count(qp, STAT_RETRANSMITTED_PKTS, 1);
	req->next_psn += psns;
	req->fresh_psn = RTE_MAX(req->fresh_psn, req->next_psn);
	req->next += ends_request;
}

/* One packet of a SEND or WRITE. "whole" is a constant, which says that it is the only one. */
static __rte_always_inline enum step
send_data(struct lane *lane, struct net_qp *qp, struct send_wqe *wqe, bool ends_turn, bool whole)
{
	struct requester *req = &qp->req;
	uint32_t index = whole ? 0 : req->next_psn - wqe->psn;
	uint32_t offset = index << qp->mtu_shift;
	uint32_t len = whole ? wqe->length : RTE_MIN(wqe->length - offset, qp->mtu);
	bool last = whole || index + 1 == wqe->packets;
	unsigned int position = (index == 0 ? POSITION_FIRST : 0) | (last ? POSITION_LAST : 0);
	struct outgoing out;
	struct spans payload;

	if (unlikely(!qp_map_payload(lane, qp, wqe, offset, len, &payload)))
		return STEP_REFUSED;
	if (unlikely(!begin_request(lane, qp, wqe, &out, position, len)))
		return STEP_NO_BUFFER;

	/* Some peers answer only when asked, so ask wherever sending may pause. */
	if ((last || ends_turn || req->next_psn + 1 - req->acked_psn >= req->window) &&
	    qp->reliable)
		emit_request_ack(&out);
	if (opcode_table[out.opcode].flags & HAS_RETH)
		emit_reth(out.extension, wqe->remote_addr, wqe->rkey, wqe->length);
	if (last)
		emit_ending(&out, wqe);
	if (unlikely(!emit_end_request(lane, qp, &qp->path, &out, wqe, offset, &payload)))
		return STEP_REFUSED;
	advance(qp, 1, last);

	if (!qp->reliable) {
		req->acked_psn = req->next_psn;
		if (last)
			qp_complete_send(qp, IBV_WC_SUCCESS);
	}
	return STEP_SENT;
}

static inline bool
has_room_for_fetch(const struct net_qp *qp, uint32_t psns)
{
	const struct requester *req = &qp->req;
	/* SQD can lower the depth to 0 under a request that is already queued. */
	uint32_t depth = RTE_MAX(req->max_fetches, 1);

	if (unlikely(req->flight != NULL)) {
		if (req->flight->mode == FLIGHT_SELECTIVE)
			depth = UINT16_MAX;
		else if (req->next_psn == req->fresh_psn && flight_drains_fetches(req->flight))
			return false;
	}
	return req->fetches_in_flight < depth &&
	       req->next_psn + psns - req->acked_psn <= RTE_MAX(req->window, 2U * req->read_part);
}

/* An atomic of any kind, or the request for what is left of one part of a READ. */
static enum step
send_fetch(struct lane *lane, struct net_qp *qp, struct send_wqe *wqe)
{
	struct requester *req = &qp->req;
	uint32_t index = req->next_psn - wqe->psn;
	uint32_t psns = qp_left_in_part(qp, wqe, index);
	uint32_t len = verb_table[wqe->opcode].carries ? wqe->length : 0;
	struct outgoing out;
	struct spans payload;

	if (!has_room_for_fetch(qp, psns))
		return STEP_LIMITED;
	if (unlikely(!qp_map_payload(lane, qp, wqe, 0, len, &payload)))
		return STEP_REFUSED;
	if (unlikely(!begin_request(lane, qp, wqe, &out, POSITION_ONLY, len)))
		return STEP_NO_BUFFER;

	emit_request_ack(&out);
	if (unlikely(qp_is_selective(qp)))
		out.bth->psn |= RTE_BE32(BTH_KEEP);
	if (opcode_table[out.opcode].flags & HAS_RETH) {
		uint32_t offset = index << qp->mtu_shift;

		emit_reth(out.extension, wqe->remote_addr + offset, wqe->rkey,
			  RTE_MIN(wqe->length - offset, psns << qp->mtu_shift));
	} else {
		*(struct atomic_eth *)out.extension = (struct atomic_eth){
			.addr = rte_cpu_to_be_64(wqe->remote_addr),
			.rkey = rte_cpu_to_be_32(wqe->rkey),
			.swap_or_add = rte_cpu_to_be_64(wqe->swap_or_add),
			.compare = rte_cpu_to_be_64(wqe->compare),
		};
	}
	if (unlikely(!emit_end(lane, qp, &qp->path, &out, &payload)))
		return STEP_REFUSED;
	req->fetches_in_flight++;
	advance(qp, psns, index + psns == wqe->packets);
	return STEP_SENT;
}

/* A request of one packet, for the first time; and then any like it. */
static __rte_always_inline enum step
send_short(struct lane *lane, struct net_qp *qp, struct send_wqe *wqe, unsigned int *budget)
{
	enum step step = send_data(lane, qp, wqe, true, true);

	if (qp->req.next == qp->sq.posted || step != STEP_SENT ||
	    !train_couples(wqe, work_queue_at(&qp->sq, qp->req.next)) ||
	    wqe->length >= ONE_PASS_MIN_PAYLOAD || wqe->holds != 0 || qp->service == SERVICE_XRC)
		return step;
	return train_send(lane, qp, wqe, budget);
}

/* "budget" is of the frames that may follow this one. */
static __rte_always_inline enum step
send_next(struct lane *lane, struct net_qp *qp, unsigned int *budget)
{
	struct requester *req = &qp->req;
	struct send_wqe *wqe;

	if (req->next == qp->sq.posted)
		return STEP_BLOCKED;
	if (req->next_psn - req->acked_psn >= req->window)
		return STEP_LIMITED;
	wqe = work_queue_at(&qp->sq, req->next);
	if (req->next == req->started) {
		bool is_short = wqe->kind == VERB_STREAM && wqe->length <= qp->mtu;
		enum step step = is_short ? start_request(lane, qp, wqe, true) :
					    start_request(lane, qp, wqe, false);

		if (unlikely(step != STEP_SENT))
			return step;
		if (is_short)
			return send_short(lane, qp, wqe, budget);
	}
	if (likely(wqe->kind == VERB_STREAM))
		return send_data(lane, qp, wqe, *budget == 0, false);
	return wqe->kind == VERB_FETCH ? send_fetch(lane, qp, wqe) : pass_local(qp);
}

enum step
requester_send_again(struct lane *lane, struct net_qp *qp, uint32_t request, uint64_t psn)
{
	struct send_wqe *wqe = work_queue_at(&qp->sq, request);
	struct requester *req = &qp->req;
	uint16_t fetches_in_flight = req->fetches_in_flight;
	uint32_t next = req->next, window = req->window;
	uint64_t next_psn = req->next_psn;
	enum step step;

	req->next_psn = psn;
	req->fetches_in_flight = 0;
	req->window = NET_MAX_WINDOW;
	step = wqe->kind == VERB_STREAM ? send_data(lane, qp, wqe, true, false) :
					  send_fetch(lane, qp, wqe);
	req->next_psn = next_psn;
	req->next = next;
	req->window = window;
	req->fetches_in_flight = fetches_in_flight;
	return step;
}

/* See recovery.h. A probe that cannot be sent is left to the next, or to the timeout. */
static __rte_noinline void
send_probe(struct lane *lane, struct net_qp *qp)
{
	struct requester *req = &qp->req;
	uint64_t newest = req->next_psn - 1;
	uint32_t index = req->started;
	const struct send_wqe *wqe;

	req->recovery.probe_due = false;
	if (req->next_psn == req->acked_psn || (req->flight != NULL && !flight_allow_probe(qp)))
		return;
	qp_count(qp, STAT_LOSS_PROBES, 1);
	recovery_note_probe(qp);
	requester_send_again(lane, qp, qp->sq.completed, req->acked_psn);

	do
		wqe = work_queue_at(&qp->sq, --index);
	while (wqe->packets == 0 || wqe->psn > newest);
	/* Asking for a READ again would bring all of its data again. */
	if (newest != req->acked_psn && wqe->kind == VERB_STREAM)
		requester_send_again(lane, qp, index, newest);
}

void
requester_fail_oldest(struct lane *lane, struct net_qp *qp)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);

	if (!qp_has_verb(qp, wqe->opcode))
		qp_fail_unsupported(qp);
	else
		qp_fail_request(qp,
				wqe->kind == VERB_LOCAL ? IBV_WC_MW_BIND_ERR : IBV_WC_LOC_PROT_ERR,
				"%s", lane_state(lane)->refusal);
}

enum task_result
requester_wait_for_next_hop(struct lane *lane, struct net_qp *qp)
{
	if (work_queue_empty(&qp->sq))
		return TASK_IDLE;
	if (!path_wait_is_over(lane, &qp->req.unresolved_since))
		return TASK_UNRESOLVED;
	qp_count(qp, STAT_RETRY_EXCEEDED_ERR, 1);
	qp->req.unresolved_since = 0;
	qp_fail_request(qp, IBV_WC_RETRY_EXC_ERR, "%s in %u s%s",
			path_silence(lane, &qp->path).text,
			(unsigned int)(PATH_RESOLUTION_LIMIT / SECONDS(1)),
			atomic_load(&lane_port(lane)->link_up) ? "" : "; our link is down");
	return TASK_IDLE;
}

enum task_result
requester_run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, req.task);
	struct requester *req = &qp->req;
	uint64_t fresh_psn = req->fresh_psn;
	enum step step = STEP_SENT;

	if (unlikely(qp->overran)) {
		qp_fail_for_overrun(qp);
		return TASK_IDLE;
	}
	if (unlikely(req->recovery.probe_due) && qp->state != IBV_QPS_ERR)
		send_probe(lane, qp);
	if (req->next == (qp->state == IBV_QPS_RTS ? qp->sq.posted : req->started) ||
	    unlikely(req->state == REQUESTER_RNR_WAIT))
		return TASK_IDLE;
	if (unlikely(qp->direct != NULL)) {
		enum direct_outcome outcome = direct_run(lane, qp);

		if (outcome == DIRECT_RETRY)
			return TASK_NO_BUFFER;
		if (qp->overran)
			return TASK_MORE;
		if (outcome == DIRECT_IDLE) {
			task_cancel(task);
			return TASK_IDLE;
		}
		fresh_psn = req->fresh_psn;
	}
	if (unlikely(!path_is_ready(lane, &qp->path)))
		return requester_wait_for_next_hop(lane, qp);

	req->sent_at = lane->now;
	/* Each turn asks for an ACK; of two in a window, the first returns before it closes. */
	for (budget = RTE_MIN(budget, req->window / 2); budget != 0 && step == STEP_SENT;) {
		budget = lane_burst_is_long(lane) ? 0 : budget - 1;
		step = send_next(lane, qp, &budget);
	}

	if (unlikely(lane_is_lossy(lane)) && req->fresh_psn != fresh_psn)
		recovery_note_sent(qp);
	if (req->timer.deadline == 0 && qp_needs_timer(qp))
		qp_start_timeout(lane, qp);

	if (unlikely(step >= STEP_LIMITED)) {
		if (step == STEP_LIMITED)
			flight_note_limit(qp, req->fresh_psn != fresh_psn);
		/* Completions keep their order, so a bad request fails only once it is the oldest.
		 */
		else if (req->next == qp->sq.completed)
			requester_fail_oldest(lane, qp);
	}
	qp_check_drained(qp);
	if (step == STEP_NO_BUFFER)
		return TASK_NO_BUFFER;
	return step == STEP_SENT && req->next != qp->sq.posted ? TASK_MORE : TASK_IDLE;
}
