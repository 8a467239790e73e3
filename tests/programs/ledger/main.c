/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A plain program of librdmacm that accounts for every request, whatever becomes of its peer.
 *
 *   ledger listen ADDRESS PORT     each of these two makes a connection for each line of its input:
 *   ledger connect ADDRESS PORT    BOOK stream|ping-pong spin|sleep ACK_TIMEOUT ENDING
 *   ledger audit BOOK BOOK         compares what the two ends of one have recorded
 */

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "round.h"

enum {
	RESOLVE_MS = 30000,
	SHORT_RNR_TIMER = 10, /* 0.32 ms */
	FOR_EVER = 7,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		 IBV_ACCESS_REMOTE_ATOMIC,
};

enum word {
	WORD_BOOK,
	WORD_PATTERN,
	WORD_WAITING,
	WORD_ACK_TIMEOUT,
	WORD_ENDING,
	WORDS,
};

static struct rdma_event_channel *events;
static struct rdma_cm_id *listener;
static struct rdma_addrinfo *address;

/* "place" gets the event's private data, unless it is NULL. */
static struct rdma_cm_id *
await_event(enum rdma_cm_event_type type, struct place *place)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK(rdma_get_cm_event(events, &event) == 0);
	REQUIRE(event->event == type, "%s with the status %d, where %s is due",
		rdma_event_str(event->event), event->status, rdma_event_str(type));
	if (place != NULL)
		memcpy(place, event->param.conn.private_data, sizeof(*place));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void
find_peer(struct round *round)
{
	if (listener != NULL) {
		round->id = await_event(RDMA_CM_EVENT_CONNECT_REQUEST, &round->peers_book);
		return;
	}
	CHECK(rdma_create_id(events, &round->id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_resolve_addr(round->id, NULL, address->ai_dst_addr, RESOLVE_MS) == 0);
	await_event(RDMA_CM_EVENT_ADDR_RESOLVED, NULL);
	CHECK(rdma_resolve_route(round->id, RESOLVE_MS) == 0);
	await_event(RDMA_CM_EVENT_ROUTE_RESOLVED, NULL);
}

static void
make_objects(struct round *round, bool sleeps)
{
	struct ibv_qp_init_attr init = {
		.cap = {WINDOW, WINDOW, 1, 1, ROUND_INLINE},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_context *context = round->id->verbs;
	struct ibv_pd *pd = ibv_alloc_pd(context);

	CHECK(pd != NULL);
	round->mr = ibv_reg_mr(pd, round->book, sizeof(*round->book), ACCESS);
	round->channel = sleeps ? ibv_create_comp_channel(context) : NULL;
	round->cq = ibv_create_cq(context, 2 * WINDOW, NULL, round->channel, 0);
	CHECK(round->mr != NULL && round->cq != NULL && (round->channel != NULL) == sleeps);
	init.send_cq = init.recv_cq = round->cq;
	CHECK(rdma_create_qp(round->id, pd, &init) == 0);
}

static void
destroy_objects(struct round *round)
{
	struct ibv_pd *pd = round->mr->pd;

	rdma_destroy_qp(round->id);
	CHECK(ibv_destroy_cq(round->cq) == 0 && ibv_dereg_mr(round->mr) == 0);
	CHECK(round->channel == NULL || ibv_destroy_comp_channel(round->channel) == 0);
	CHECK(ibv_dealloc_pd(pd) == 0 && rdma_destroy_id(round->id) == 0);
}

static void
establish(struct round *round, uint8_t ack_timeout)
{
	struct place ours = {(uintptr_t)round->book, round->mr->rkey};
	struct rdma_conn_param param = {
		.private_data = &ours,
		.private_data_len = sizeof(ours),
		.responder_resources = WINDOW / 2,
		.initiator_depth = WINDOW / 2,
		.retry_count = 7,
		.rnr_retry_count = FOR_EVER,
	};

	CHECK(rdma_set_option(round->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout,
			      sizeof(ack_timeout)) == 0);
	round_post_receives(round);
	CHECK((listener != NULL ? rdma_accept : rdma_connect)(round->id, &param) == 0);
	await_event(RDMA_CM_EVENT_ESTABLISHED, listener != NULL ? NULL : &round->peers_book);
	CHECK(ibv_modify_qp(round->id->qp, &(struct ibv_qp_attr){.min_rnr_timer = SHORT_RNR_TIMER},
			    IBV_QP_MIN_RNR_TIMER) == 0);
}

static void
sleep_until_told(const char *state)
{
	char line[16];

	puts(state);
	REQUIRE(fgets(line, sizeof(line), stdin) != NULL, "the input has ended");
}

/* The endings: what a program may do straight after its last post or completion. */

static void
disconnect_at_once(struct round *round)
{
	round_run_to_last_completion(round);
	round_drain(round);
}

static void
sleep_after_completion(struct round *round)
{
	round_run_to_last_completion(round);
	sleep_until_told("asleep");
	round_drain(round);
}

static void
sleep_after_post(struct round *round)
{
	round_run_to_last_post(round);
	sleep_until_told("asleep");
	disconnect_at_once(round);
}

static void
exit_at_once(struct round *round)
{
	round_run_to_last_completion(round);
	exit(round->book->failure != IBV_WC_SUCCESS);
}

static void
exit_without_handlers(struct round *round)
{
	round_run_to_last_completion(round);
	_exit(round->book->failure != IBV_WC_SUCCESS);
}

static void
run_to_ending(struct round *round, const char *name)
{
	static const struct {
		const char *name;
		void (*run)(struct round *round);
	} endings[] = {
		{"disconnect", disconnect_at_once},
		{"destroy", round_run_to_last_completion},
		{"sleep", sleep_after_completion},
		{"post-and-sleep", sleep_after_post},
		{"exit", exit_at_once},
		{"_exit", exit_without_handlers},
	};

	for (size_t i = 0; i < sizeof(endings) / sizeof(*endings); i++) {
		if (strcmp(endings[i].name, name) == 0) {
			endings[i].run(round);
			return;
		}
	}
	errx(1, "there is no ending \"%s\"", name);
}

static void
play_round(char **words, int signals)
{
	struct round round = {
		.book = book_create(words[WORD_BOOK]),
		.signals = signals,
	};
	const struct tally *requests = &round.book->requests;
	struct signalfd_siginfo stale;
	struct mallinfo2 heap;

	while (read(signals, &stale, sizeof(stale)) > 0)
		continue;
	round.book->listens = listener != NULL;
	round.book->streams = strcmp(words[WORD_PATTERN], "stream") == 0;
	find_peer(&round);
	make_objects(&round, strcmp(words[WORD_WAITING], "sleep") == 0);
	establish(&round, strtoul(words[WORD_ACK_TIMEOUT], NULL, 10));
	run_to_ending(&round, words[WORD_ENDING]);
	destroy_objects(&round);

	heap = mallinfo2();
	printf("over: %" PRIu64 " of %" PRIu64 " succeeded, and %zu bytes are allocated; %s\n",
	       requests->succeeded, requests->posted, heap.uordblks + heap.hblkhd,
	       ibv_wc_status_str(round.book->failure));
	munmap(round.book, sizeof(*round.book));
}

static void
play_rounds(void)
{
	char line[256], *words[WORDS];
	sigset_t stop;
	int signals;

	sigemptyset(&stop);
	sigaddset(&stop, SIGUSR1);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	signals = signalfd(-1, &stop, SFD_NONBLOCK);
	CHECK(signals >= 0);
	puts("ready");
	while (fgets(line, sizeof(line), stdin) != NULL) {
		char *rest = line;

		for (unsigned int i = 0; i < WORDS; i++)
			words[i] = strsep(&rest, " \n");
		REQUIRE(rest != NULL, "a round takes %d words", WORDS);
		play_round(words, signals);
	}
}

int
main(int argc, char **argv)
{
	struct rdma_addrinfo hints = {.ai_flags = RAI_NOROUTE, .ai_port_space = RDMA_PS_TCP};

	REQUIRE(argc == 4, "usage: ledger listen|connect ADDRESS PORT, or ledger audit BOOK BOOK");
	if (strcmp(argv[1], "audit") == 0) {
		const struct book *one = book_read(argv[2]), *other = book_read(argv[3]);

		book_audit(one, other);
		book_audit(other, one);
		return 0;
	}
	setlinebuf(stdout);
	hints.ai_flags |= strcmp(argv[1], "listen") == 0 ? RAI_PASSIVE : 0;
	events = rdma_create_event_channel();
	CHECK(events != NULL && rdma_getaddrinfo(argv[2], argv[3], &hints, &address) == 0);
	if ((hints.ai_flags & RAI_PASSIVE) != 0) {
		CHECK(rdma_create_id(events, &listener, NULL, RDMA_PS_TCP) == 0);
		CHECK(rdma_bind_addr(listener, address->ai_src_addr) == 0);
		CHECK(rdma_listen(listener, 0) == 0);
	}
	play_rounds();
	return 0;
}
