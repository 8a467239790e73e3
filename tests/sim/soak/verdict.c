/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "sim/soak/soak.h"

#define REQUIRE(condition, side, number, what)                                              \
	SOAK_CHECK(condition, "host %u, qp %u, request %u: " what, (side)->end.node->index, \
		   (side)->qpn, (unsigned int)(number))

static bool
is_atomic(const struct posting *posting)
{
	return (posting->kind->traits & (FETCHES | ON_WORD)) == (FETCHES | ON_WORD);
}

static bool
holds_data(const uint8_t *bytes, const struct posting *posting)
{
	return bytes == NULL || memcmp(bytes, posting->data, posting->length) == 0;
}

/* A damaged MIDDLE packet is copied into place before its check fails. */
static bool
holds_part_of_data(const uint8_t *bytes, const struct posting *posting)
{
	if (holds_data(bytes, posting) || sim.faults.corruption != 0)
		return true;
	for (uint32_t i = 0; i < posting->length; i++)
		if (bytes[i] != 0 && bytes[i] != posting->data[i])
			return false;
	return true;
}

static uint64_t
times_executed(const struct posting *atomic)
{
	uint64_t before, after;

	memcpy(&before, atomic->data, sizeof(before));
	memcpy(&after, atomic->remote, sizeof(after));
	return after - before;
}

/* The memory is the program's again, so whatever is found there later is a stray write. */
static void
wipe(uint8_t **bytes, uint32_t length)
{
	if (*bytes != NULL)
		memset(*bytes, 0, length);
	*bytes = NULL;
}

static void
judge_status(const struct side *side, const struct ibv_wc *wc, const char *queue)
{
	char ours[PRDMA_CAUSE_SIZE] = "", theirs[PRDMA_CAUSE_SIZE] = "";
	const char *status = prdma_wc_status_str(wc->status);

	soak_tell(side, "completes %s %" PRIu64 " with %s", queue, wc->wr_id, status);
	REQUIRE(!side->abandoned, side, wc->wr_id, "it completed after its QP had gone");
	REQUIRE(wc->qp_num == side->qpn, side, wc->wr_id, "its completion names another QP");
	soak_count(status);
	if (side->connection->excused & (1U << wc->status))
		return;
	if (side->end.qp != NULL)
		prdma_qp_error_cause(side->end.qp, ours, sizeof(ours));
	if (side->peer->end.qp != NULL)
		prdma_qp_error_cause(side->peer->end.qp, theirs, sizeof(theirs));
	cr_assert_fail("host %u, qp %u: %s for no reason (%s) (at the peer: %s)",
		       side->end.node->index, side->qpn, status, ours, theirs);
}

static bool
is_arrival_of(const struct side *side, const struct ibv_wc *wc, unsigned int number)
{
	const struct posting *posting = &side->peer->postings[number];
	uint32_t header = side->end.type == IBV_QPT_UD ? GRH_LEN : 0;
	unsigned int traits = posting->kind->traits;

	if ((traits & TAKES_RECEIVE) == 0 || wc->byte_len != header + posting->length ||
	    !(traits & WITH_IMM) != !(wc->wc_flags & IBV_WC_WITH_IMM) ||
	    !(traits & INVALIDATES) != !(wc->wc_flags & IBV_WC_WITH_INV) ||
	    ((traits & WITH_IMM) && wc->imm_data != number))
		return false;
	if (traits & HAS_TARGET)
		return wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
		       holds_data(posting->remote, posting);
	return wc->opcode == IBV_WC_RECV && holds_data(side->receives[wc->wr_id] + header, posting);
}

/* On UC and UD it may be any message, even one that has come before. */
static void
judge_arrival(struct side *side, const struct ibv_wc *wc)
{
	struct side *peer = side->peer;
	unsigned int number = side->next_to_arrive;

	while (number < peer->posted &&
	       !(side->connection->reliable ? peer->postings[number].kind->traits & TAKES_RECEIVE :
					      is_arrival_of(side, wc, number)))
		number++;
	REQUIRE(number < peer->posted && is_arrival_of(side, wc, number), side, wc->wr_id,
		"the receive holds no message that was due");
	peer->postings[number].received = true;
	if (side->connection->reliable)
		side->next_to_arrive = number + 1;
	if (wc->wc_flags & IBV_WC_WITH_INV)
		area_revoke(&side->areas[AREA_WINDOW]);
}

static void
judge_receive(struct side *side, const struct ibv_wc *wc)
{
	judge_status(side, wc, "receive");
	REQUIRE(wc->wr_id == side->receives_completed && wc->wr_id < side->receives_posted, side,
		wc->wr_id, "a receive completed twice, or out of turn");
	side->receives_completed++;
	if (wc->status == IBV_WC_SUCCESS)
		judge_arrival(side, wc);
	wipe(&side->receives[wc->wr_id], receive_size(side->connection));
}

static void
judge_success(struct side *side, unsigned int number)
{
	struct posting *posting = &side->postings[number];

	REQUIRE(holds_data(posting->local, posting), side, number,
		"it succeeded, but its own buffer is wrong");
	wipe(&posting->local, posting->length);
	if (posting->kind->opcode == IBV_WR_BIND_MW)
		side->window_was_bound = true;
	if (posting->kind->opcode == IBV_WR_LOCAL_INV)
		area_revoke(&side->areas[AREA_WINDOW]);
	if (!side->connection->reliable)
		return;

	REQUIRE(!side->failed, side, number, "it succeeded after another had failed");
	REQUIRE(posting->received || (posting->kind->traits & TAKES_RECEIVE) == 0, side, number,
		"it succeeded, but the peer has not received it");
	REQUIRE(is_atomic(posting) ? times_executed(posting) == 1 :
				     holds_data(posting->remote, posting),
		side, number, "it succeeded, but its target is wrong");
	wipe(&posting->remote, posting->length);
}

static void
judge_own_buffer(struct side *side, unsigned int number)
{
	struct posting *posting = &side->postings[number];

	REQUIRE(holds_part_of_data(posting->local, posting), side, number,
		"its own buffer holds what is not its data");
	wipe(&posting->local, posting->length);
}

static void
judge_request(struct side *side, const struct ibv_wc *wc)
{
	const struct posting *posting;

	judge_status(side, wc, "request");
	REQUIRE(wc->wr_id >= side->completed && wc->wr_id < side->posted, side, wc->wr_id,
		"it completed twice, or out of turn");
	/* A failure is reported whether or not the request is signalled. */
	for (; side->completed < wc->wr_id; side->completed++) {
		REQUIRE(!side->postings[side->completed].signalled, side, side->completed,
			"it never completed");
		judge_success(side, side->completed);
	}
	posting = &side->postings[side->completed++];
	if (wc->status == IBV_WC_SUCCESS) {
		REQUIRE(posting->signalled && wc->opcode == posting->kind->completion, side,
			wc->wr_id, "its completion is not the one that it asked for");
		judge_success(side, wc->wr_id);
		return;
	}
	judge_own_buffer(side, wc->wr_id);
	side->failed = true;
	side->suspended |= !side->connection->reliable;
}

static void
drain(struct side *side, struct prdma_cq *cq,
      void (*judge)(struct side *side, const struct ibv_wc *wc))
{
	struct ibv_wc wc;
	int count = 0;

	while (cq != NULL && (count = prdma_poll_cq(cq, 1, &wc)) == 1)
		judge(side, &wc);
	SOAK_CHECK(count == 0, "a CQ with room for all overran");
}

/* Receives first: a message has arrived by the time that its sender hears so. */
void
judge_completions(struct connection *connection)
{
	FOREACH_SIDE(side, connection)
		drain(side, side->recv_cq, judge_receive);
	FOREACH_SIDE(side, connection)
		drain(side, side->end.cq, judge_request);
}

void
judge_flush(struct side *side)
{
	if (side->abandoned)
		return;
	judge_completions(side->connection);
	for (unsigned int number = side->completed; number < side->posted; number++)
		REQUIRE(!side->postings[number].signalled, side, number, "it was not flushed");
	REQUIRE(side->receives_completed == side->receives_posted || side->end.srq != NULL ||
			side->xrcd != NULL,
		side, side->receives_completed, "a receive was not flushed");
}

void
judge_remains(struct side *side)
{
	for (unsigned int number = 0; number < side->posted; number++) {
		struct posting *posting = &side->postings[number];

		judge_own_buffer(side, number);
		if (posting->remote == NULL)
			continue;
		REQUIRE(is_atomic(posting) ? times_executed(posting) <= 1 :
					     holds_part_of_data(posting->remote, posting),
			side, number, "its target holds what is not its data");
		wipe(&posting->remote, posting->length);
	}
	/* The oldest may have had part of a message. */
	if (side->receives_completed < side->receives_posted)
		wipe(&side->receives[side->receives_completed], receive_size(side->connection));
}
