/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "round.h"

enum {
	STREAK = 3 * STEPS, /* a stream's requests are posted in runs, with a call for each */
	POLL_ROOM = 8,
	POLLS_PER_LOOK = 256,
};

#define RECEIVE_BIT (UINT64_C(1) << 63)

void
round_post_receives(struct round *round)
{
	struct tally *receives = &round->book->receives;

	while (receives->posted - receives->completed < WINDOW &&
	       round->book->failure == IBV_WC_SUCCESS) {
		uint64_t turn = receives->posted++;
		struct ibv_sge sge = {(uintptr_t)round->book->received[turn % WINDOW],
				      8 * SLOT_WORDS, round->mr->lkey};
		struct ibv_recv_wr wr = {RECEIVE_BIT | turn, NULL, &sge, 1}, *bad;

		CHECK(ibv_post_recv(round->id->qp, &wr, &bad) == 0);
	}
}

static void
post_request(struct round *round, bool is_last)
{
	static const enum ibv_wr_opcode opcodes[STEPS] = {
		[STEP_WRITE] = IBV_WR_RDMA_WRITE,
		[STEP_READ] = IBV_WR_RDMA_READ,
		[STEP_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[STEP_SEND] = IBV_WR_SEND,
	};
	const struct place *peer = &round->peers_book;
	struct book *book = round->book;
	uint64_t number = book->requests.posted++, turn = turn_of(book, number);
	uint64_t *local = book->local[number % WINDOW];
	enum step step = step_of(book, number);
	struct ibv_sge sge = {(uintptr_t)local, payload_length(turn), round->mr->lkey};
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.wr_id = number,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = is_last ? IBV_WR_SEND_WITH_IMM : opcodes[step],
		/* Without the fence, the peer could hear the last while it still owes a READ. */
		.send_flags = IBV_SEND_SIGNALED | (is_last ? IBV_SEND_FENCE : 0),
		.wr.rdma = {peer->address + offsetof(struct book, written) +
				    turn % WINDOW * sizeof(*book->written),
			    peer->rkey},
	};

	if (step == STEP_ADD) {
		sge.length = sizeof(book->counter);
		wr.wr.atomic.remote_addr = peer->address + offsetof(struct book, counter);
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = peer->rkey;
	} else if (step != STEP_READ) {
		payload_fill(local, book->listens, step, turn);
		wr.send_flags |= sge.length <= ROUND_INLINE ? IBV_SEND_INLINE : 0;
	}
	CHECK(ibv_post_send(round->id->qp, &wr, &bad) == 0);
	round->posted_last = is_last;
}

/* How many may be posted now. */
static unsigned int
next_run(const struct round *round)
{
	const struct book *book = round->book;
	uint64_t posted = book->requests.posted,
		 room = WINDOW - (posted - book->requests.completed);

	if (round->posted_last || room < STREAK)
		return 0;
	if (book->streams)
		return STREAK;
	return round->stopping || posted < book->receives.succeeded + !book->listens;
}

static void
post_requests(struct round *round)
{
	unsigned int count = next_run(round);
	bool ends = round->stopping || round->heard_last;

	while (count-- != 0)
		post_request(round, ends && count == 0);
}

static void
check_result(const struct book *book, uint64_t number)
{
	const uint64_t *local = book->local[number % WINDOW];
	uint64_t turn = turn_of(book, number);

	if (step_of(book, number) == STEP_READ)
		REQUIRE(payload_is_in(local, book->listens, STEP_WRITE, turn),
			"READ %" PRIu64 " did not bring what was written", turn);
	else if (step_of(book, number) == STEP_ADD)
		REQUIRE(*local == turn, "addition %" PRIu64 " found %" PRIu64, turn, *local);
}

static void
check_message(struct round *round, const struct ibv_wc *wc, uint64_t turn)
{
	const struct book *book = round->book;

	REQUIRE(wc->byte_len == payload_length(turn) &&
			payload_is_in(book->received[turn % WINDOW], !book->listens, STEP_SEND,
				      turn),
		"receive %" PRIu64 " does not hold its SEND", turn);
	round->heard_last = (wc->wc_flags & IBV_WC_WITH_IMM) != 0;
}

static void
take_completion(struct round *round, const struct ibv_wc *wc)
{
	bool received = (wc->wr_id & RECEIVE_BIT) != 0;
	struct tally *tally = received ? &round->book->receives : &round->book->requests;
	const char *name = received ? "receive" : "request";
	uint64_t number = wc->wr_id & ~RECEIVE_BIT;

	REQUIRE(number == tally->completed && number < tally->posted,
		"%s %" PRIu64 " completes, where %" PRIu64 " is due", name, number,
		tally->completed);
	tally->completed++;
	if (wc->status != IBV_WC_SUCCESS) {
		if (round->book->failure == IBV_WC_SUCCESS ||
		    round->book->failure == IBV_WC_WR_FLUSH_ERR)
			round->book->failure = wc->status;
		return;
	}
	REQUIRE(number == tally->succeeded, "%s %" PRIu64 " succeeds after a failure", name,
		number);
	if (received)
		check_message(round, wc, number);
	else
		check_result(round->book, number);
	tally->succeeded++;
}

static int
take_completions(struct round *round)
{
	struct ibv_wc wcs[POLL_ROOM];
	int count = ibv_poll_cq(round->cq, POLL_ROOM, wcs);

	CHECK(count >= 0);
	for (int i = 0; i < count; i++)
		take_completion(round, &wcs[i]);
	return count;
}

static void
disconnect(struct round *round)
{
	if (!round->disconnected)
		CHECK(rdma_disconnect(round->id) == 0);
	round->disconnected = true;
}

/* It makes no call that would drive the device, unless there is an event to take. */
static void
look_around(struct round *round, int timeout_ms)
{
	struct pollfd fds[] = {
		{round->signals, POLLIN},
		{round->id->channel->fd, POLLIN},
		{round->channel != NULL ? round->channel->fd : -1, POLLIN},
	};
	struct signalfd_siginfo signal;
	struct rdma_cm_event *event;
	struct ibv_cq *cq;
	void *context;

	CHECK(poll(fds, sizeof(fds) / sizeof(*fds), timeout_ms) >= 0);
	if (fds[0].revents != 0)
		round->stopping = read(round->signals, &signal, sizeof(signal)) > 0;
	if (fds[1].revents != 0) {
		CHECK(rdma_get_cm_event(round->id->channel, &event) == 0);
		if (event->event == RDMA_CM_EVENT_DISCONNECTED)
			disconnect(round);
		rdma_ack_cm_event(event);
	}
	if (fds[2].revents != 0) {
		CHECK(ibv_get_cq_event(round->channel, &cq, &context) == 0);
		ibv_ack_cq_events(cq, 1);
	}
}

/* One poll; and for a round with a channel, a sleep if there is nothing. */
static void
advance(struct round *round)
{
	static unsigned int polls;

	if (++polls % POLLS_PER_LOOK == 0) {
		look_around(round, 0);
	} else if (take_completions(round) == 0 && round->channel != NULL) {
		CHECK(ibv_req_notify_cq(round->cq, 0) == 0);
		if (take_completions(round) == 0)
			look_around(round, -1);
	}
}

void
round_run_to_last_post(struct round *round)
{
	while (round->book->failure == IBV_WC_SUCCESS) {
		round_post_receives(round);
		post_requests(round);
		if (round->posted_last)
			return;
		if (next_run(round) == 0)
			advance(round);
	}
}

void
round_run_to_last_completion(struct round *round)
{
	const struct tally *requests = &round->book->requests;

	round_run_to_last_post(round);
	while (round->book->failure == IBV_WC_SUCCESS &&
	       !(round->heard_last && requests->completed == requests->posted)) {
		round_post_receives(round);
		advance(round);
	}
}

void
round_drain(struct round *round)
{
	struct book *book = round->book;

	disconnect(round);
	while (book->requests.completed != book->requests.posted ||
	       book->receives.completed != book->receives.posted)
		advance(round);
	take_completions(round); /* any would be one too many */
	book->drained = true;
}
