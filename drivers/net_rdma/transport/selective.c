/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The requester's half of selective recovery, which doc/internals/selective.md specifies. */

#include "wire/selective.h"
#include "transport/emit.h"
#include "transport/flight.h"

enum {
	MOST_OFFERS = 6,
	/* A packet that is lost this often may never pass, and is left to the probes' slower pace.
	 */
	HASTY_TRIES = 4,
	/* A lost READ request holds up all behind it, so one that brings this much is sent twice.
	 */
	PSNS_WORTH_A_SPARE = 4,
	/* And thrice in a window this wide, where some would lose both in most round trips. */
	WINDOW_WORTH_TWO_SPARES = 512,
};

#define LEAST_OFFER_GAP MICROSECONDS(100)

/* Negotiation. */

static uint64_t
end_of_fetches(const struct net_qp *qp)
{
	for (uint32_t index = qp->req.started; index != qp->sq.completed;) {
		const struct send_wqe *wqe = work_queue_at(&qp->sq, --index);

		if (wqe->kind == VERB_FETCH && wqe->psn < qp->req.fresh_psn)
			return RTE_MIN(wqe->psn + wqe->packets, qp->req.fresh_psn);
	}
	return 0;
}

void
selective_want(struct flight *flight)
{
	const struct net_qp *qp = flight->qp;

	if (flight->mode > FLIGHT_OFFERING || !lane_transport(qp->lane)->config.selective)
		return;
	if (qp->req.peer_is_selective) {
		flight->mode = FLIGHT_CHANGING;
		flight->plain_until = end_of_fetches(qp);
	} else if (qp->req.offers < MOST_OFFERS) {
		flight->mode = FLIGHT_OFFERING;
	}
}

/* To any other peer it is a duplicate, which it acknowledges and does not execute. */
static void
offer(struct lane *lane, struct flight *flight)
{
	struct net_qp *qp = flight->qp;
	struct requester *req = &qp->req;
	struct outgoing out;

	if (req->acked_psn < flight->offer_from || lane->now < flight->offer_at ||
	    work_queue_empty(&qp->sq) ||
	    !emit_begin(lane, &qp->path, &out, qp->service | OP_WRITE_ONLY, req->acked_psn - 1, 0))
		return;
	if (qp->service == SERVICE_XRC)
		((struct xrceth *)(out.bth + 1))->srq_num =
			rte_cpu_to_be_32(((struct send_wqe *)work_queue_oldest(&qp->sq))->srq_num);
	emit_reth(out.extension, OFFER_ADDRESS, 0, 0);
	emit_end(lane, qp, &qp->path, &out, NULL);
	lane_count(lane, STAT_SELECTIVE_OFFERS);
	flight->offer_at = lane->now + (RTE_MAX((uint64_t)req->recovery.trip, LEAST_OFFER_GAP)
					<< ++req->offers);
	if (req->offers == MOST_OFFERS)
		flight->mode = FLIGHT_PLAIN;
}

/* Enters the PSNs up to fresh_psn, the first of which belongs to that request or a later one. */
static void
record(struct flight *flight, uint32_t request, uint64_t sent_at, uint8_t tries)
{
	struct scoreboard *board = &flight->board;
	const struct net_qp *qp = flight->qp;

	while (board->end != qp->req.fresh_psn) {
		const struct send_wqe *wqe = work_queue_at(&qp->sq, request);
		uint64_t index = board->end - wqe->psn;
		enum psn_role role = ROLE_STREAM;

		if (index >= wqe->packets) {
			request++;
			continue;
		}
		if (wqe->kind == VERB_FETCH) {
			role = index % qp->req.read_part == 0 ? ROLE_FETCH : ROLE_RESPONSE;
			flight->kept_until = board->end + 1;
		}
		scoreboard_append(board, request, role, sent_at)->tries = tries;
	}
}

static void
become_selective(struct lane *lane, struct flight *flight)
{
	struct net_qp *qp = flight->qp;
	struct requester *req = &qp->req;
	const struct send_wqe *newest = work_queue_at(&qp->sq, req->started - 1);
	uint32_t span = req->fresh_psn - req->acked_psn;

	scoreboard_init(&flight->board, req->acked_psn, &flight->control);
	if (!scoreboard_reserve(&flight->board, RTE_MAX(span, flight->control.start))) {
		flight->mode = FLIGHT_PLAIN;
		return;
	}
	flight->mode = FLIGHT_SELECTIVE;
	flight->board.evidence_trip = req->recovery.trip;
	flight->kept_until = flight->released = flight->confirmed = req->acked_psn;
	flight->executed = req->acked_psn;
	window_control_forgive(&flight->control, lane->now);
	store_clear(lane, &flight->early);
	record(flight, qp->sq.completed, req->sent_at - RTE_MIN(req->sent_at, (uint64_t)span), 0);

	/* It may have gone back, and is not to send the rest again until that is known to be lost.
	 */
	flight->query_due = req->next_psn != req->fresh_psn || flight->peer_room == 0;
	req->next_psn = req->fresh_psn;
	req->next = req->started - (req->started != qp->sq.completed &&
				    newest->psn + newest->packets > req->fresh_psn);
	req->recovery.timed_until = 0;
	req->recovery.probe_due = false;
	if (qp_needs_timer(qp))
		qp_start_timeout(lane, qp);
}

void
selective_negotiate(struct lane *lane, struct flight *flight)
{
	const struct requester *req = &flight->qp->req;

	if (flight->mode == FLIGHT_OFFERING)
		offer(lane, flight);
	else if (flight->mode == FLIGHT_CHANGING && req->acked_psn >= flight->plain_until &&
		 req->state != REQUESTER_RNR_WAIT)
		become_selective(lane, flight);
}

/* Sending. */

void
selective_record(struct lane *lane, struct flight *flight, uint32_t request)
{
	struct scoreboard *board = &flight->board;
	uint64_t psn = board->end;

	record(flight, request, lane->now, 1);
	if (flight->kept_until <= psn || !lane_is_lossy(lane))
		return;
	for (; psn + PSNS_WORTH_A_SPARE <= board->end; psn++) {
		const struct psn_record *first = scoreboard_at(board, psn);
		const struct send_wqe *wqe = work_queue_at(&flight->qp->sq, first->request);

		if (first->role != ROLE_FETCH ||
		    qp_left_in_part(flight->qp, wqe, psn - wqe->psn) < PSNS_WORTH_A_SPARE)
			continue;
		requester_send_again(lane, flight->qp, first->request, psn);
		if (flight->control.window >= WINDOW_WORTH_TWO_SPARES)
			requester_send_again(lane, flight->qp, first->request, psn);
	}
}

bool
selective_repair(struct lane *lane, struct flight *flight, unsigned int *budget)
{
	struct scoreboard *board = &flight->board;
	struct net_qp *qp = flight->qp;
	struct psn_record *record;

	while (*budget != 0 && (record = scoreboard_next_repair(board, LIST_LOST)) != NULL) {
		enum step step = requester_send_again(lane, qp, record->request,
						      scoreboard_psn_of(board, record));

		if (step == STEP_NO_BUFFER)
			return false;
		/* Completions keep their order, so a bad request fails only once it is the oldest.
		 */
		if (step == STEP_REFUSED && record->request == qp->sq.completed) {
			requester_fail_oldest(lane, qp);
			return true;
		}
		scoreboard_repeat(board, record, lane->now);
		flight->wants_witness = record->tries < HASTY_TRIES;
		*budget = lane_burst_is_long(lane) ? 0 : *budget - 1;
	}
	return true;
}

/* Takes as many of the unanswered as there is room for. Returns the number of blocks. */
static unsigned int
list_unanswered(struct lane *lane, struct flight *flight, struct psn_block *blocks)
{
	struct scoreboard *board = &flight->board;
	struct psn_record *record;
	unsigned int count = 0;

	while ((record = scoreboard_next_repair(board, LIST_UNANSWERED)) != NULL) {
		uint64_t psn = scoreboard_psn_of(board, record);
		rte_be32_t first = rte_cpu_to_be_32(block_start(psn));

		if (count == 0 || blocks[count - 1].first != first) {
			if (count == MOST_BLOCKS)
				break;
			blocks[count++] = (struct psn_block){first};
		}
		blocks[count - 1].bits |= rte_cpu_to_be_32(1U << psn % BLOCK_PSNS);
		scoreboard_repeat(board, record, lane->now);
	}
	return count;
}

bool
selective_ask(struct lane *lane, struct flight *flight)
{
	struct net_qp *qp = flight->qp;
	struct psn_block blocks[MOST_BLOCKS];
	unsigned int count;

	while ((count = list_unanswered(lane, flight, blocks)) != 0 || flight->query_due) {
		struct outgoing out;

		/* Those in the list are then as good as lost on the way, and the next query shows
		 * it. */
		flight->query_due = true;
		if (!emit_begin(lane, &qp->path, &out, OPCODE_QUERY, qp->req.acked_psn,
				count * sizeof(*blocks)))
			return false;
		flight->query_stamp = scoreboard_stamp(&flight->board, lane->now);
		((struct query *)out.extension)->stamp = rte_cpu_to_be_64(flight->query_stamp);
		emit_end_with(lane, qp, &out, blocks);
		flight->released = qp->req.acked_psn;
		flight->query_due = false;
	}
	return true;
}

/* Reports. */

static void
take_blocks(struct lane *lane, struct flight *flight, const struct packet *pkt, uint64_t expected)
{
	const struct psn_block *block = (const void *)pkt->payload;

	for (unsigned int i = packet_block_count(pkt); i != 0; i--, block++) {
		int32_t first = psn_distance(rte_be_to_cpu_32(block->first), expected);

		for (uint32_t bits = rte_be_to_cpu_32(block->bits); bits != 0; bits &= bits - 1) {
			int32_t ahead = first + (int32_t)rte_bsf32(bits);

			if (ahead >= 0 && expected + ahead < flight->board.end)
				scoreboard_held(&flight->board, expected + ahead, lane->now);
		}
	}
}

static void
take_selectively(struct lane *lane, struct flight *flight, const struct packet *pkt,
		 uint64_t expected)
{
	const struct report *report = pkt->extension;
	struct scoreboard *board = &flight->board;
	struct net_qp *qp = flight->qp;
	uint64_t echo = rte_be_to_cpu_64(report->echo), held_at = board->held_at;
	uint32_t unanswered = (expected - rte_be_to_cpu_32(report->answered)) & PSN_MASK;

	scoreboard_executed(board, expected, lane->now);
	take_blocks(lane, flight, pkt, expected);
	scoreboard_duplicates(board, rte_be_to_cpu_16(report->duplicates), lane->now);
	scoreboard_echo(board, echo);
	if ((report->flags & REPORT_GAP) != 0)
		scoreboard_lacks(board, expected, echo);
	if (echo == flight->query_stamp)
		flight->confirmed = flight->released;
	if (board->held_at != held_at)
		completer_note_arrival(lane, qp);
	flight->executed = RTE_MAX(flight->executed, expected);
	flight_settle(lane, qp, expected - RTE_MIN((uint64_t)unanswered, expected));
}

void
selective_take_report(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct requester *req = &qp->req;
	uint64_t expected = req->acked_psn + ((pkt->psn - req->acked_psn) & PSN_MASK);
	bool has_gap = (((const struct report *)pkt->extension)->flags & REPORT_GAP) != 0;
	struct flight *flight;

	if (req->offers == 0 || (expected > req->fresh_psn &&
				 ((req->acked_psn - pkt->psn) & PSN_MASK) > NET_MAX_WINDOW)) {
		lane_count(lane, STAT_DROP_STALE_RESPONSE);
		return;
	}
	/* One that has been overtaken still says what the peer is. */
	req->peer_is_selective = true;
	if (expected > req->fresh_psn) {
		if (req->flight != NULL)
			selective_want(req->flight);
		return;
	}
	has_gap &= expected != req->fresh_psn;
	flight = has_gap ? flight_of(qp) : req->flight;
	if (flight != NULL)
		flight->peer_room = rte_be_to_cpu_32(((const struct report *)pkt->extension)->room);
	if (flight != NULL && flight->mode != FLIGHT_SELECTIVE) {
		selective_want(flight);
		selective_negotiate(lane, flight);
		lane_wake(lane, &req->task);
	}
	if (qp_is_selective(qp))
		take_selectively(lane, flight, pkt, expected);
	else if (has_gap)
		completer_take_gap(lane, qp, expected);
}
