/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "lib/mad/fixture.h"

TestSuite(mad_rmpp, .init = mads_open, .fini = mads_close, .timeout = 120);

enum {
	ROOM = UMAD_LEN_VENDOR_DATA,
	/* The first segment, a whole window, and some of the next. */
	TWO_WINDOWS = MAD_VENDOR_HEADER + (1 + RMPP_WINDOW + 2) * ROOM - 7,
};

static void
expect_exchange(uint64_t tid, uint32_t length)
{
	asker.receives = asker.completions = answerer.receives = answerer.completions = 0;
	answerer.on_receive = mirror;
	must(send_to(&asker, FAR_HOST, message(PRDMA_BY_RMPP, tid, length), length, 50));
	expect_end(&asker, IBV_WC_SUCCESS);
	while (answerer.completions == 0)
		expect_end(&answerer, IBV_WC_SUCCESS);
	sim_settle();
	cr_assert(answerer.receives == 1 && answerer.completions == 1, "exchange %lu", tid);
	cr_assert(asker.receives == 1 && asker.completions == 1, "exchange %lu", tid);
	cr_assert_eq(answerer.completion.status, IBV_WC_SUCCESS, "exchange %lu", tid);
	expect_payload(&answerer, tid, length);
	expect_payload(&asker, tid, length);
}

Test(mad_rmpp, a_message_of_any_size_comes_whole)
{
	static const uint32_t payloads[] = {
		0, 1, ROOM, ROOM + 1, 65 * ROOM, 65 * ROOM + 1, PRDMA_ECHO_MAX_PAYLOAD,
	};

	for (unsigned int i = 0; i < RTE_DIM(payloads); i++)
		expect_exchange(i, MAD_VENDOR_HEADER + payloads[i]);
	expect_mad_stat(near, "retries", 0);
	expect_mad_stat(far, "retries", 0);
	expect_mad_stat(near, "rmpp_sent", RTE_DIM(payloads));
	expect_mad_stat(near, "rmpp_received", RTE_DIM(payloads));
	expect_mad_stat(far, "drop_stray_segment", 0);
}

Test(mad_rmpp, each_class_repeats_its_own_header)
{
	static const uint8_t classes[][2] = {{0x03, 56}, {0x06, 64}, {0x10, 64}, {0x12, 64}};

	for (unsigned int i = 0; i < RTE_DIM(classes); i++) {
		struct prdma_mad_agent_attr attr = {PRDMA_MAD_AGENT_RMPP,
						    .mgmt_class = classes[i][0], .methods = {2}};
		uint32_t length = 3 * PRDMA_MAD_SIZE - 2 * classes[i][1];
		struct umad_vendor_packet *packet = message(PRDMA_BY_RMPP, i, length);
		uint64_t sent = mad_stat(near, "sent");

		made(witness_register(&asker, near, attr));
		made(witness_register(&answerer, far, attr));
		packet->mad_hdr.mgmt_class = classes[i][0];
		must(send_to(&asker, FAR_HOST, packet, length, 0));
		expect_end(&asker, IBV_WC_SUCCESS);
		expect_payload(&answerer, i, length);
		expect_mad_stat(near, "sent", sent + 3);
	}
}

static enum mishap {
	DROPPED,
	DOUBLED,
	OVERTAKEN, /* by the next */
	REPLAYED,  /* when all is over */
} mishap;
static unsigned int seen, victim;
static struct rte_mbuf *held;
static struct node *held_for;

static void
release_held(void)
{
	if (held != NULL)
		sim.flights[sim.flight_count++] =
			(struct flight){held, held_for, sim.now + SIM_TICK};
	held = NULL;
}

static bool
meddle(struct node *from, struct rte_mbuf *frame)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);

	if (mad_length_in(bytes) == 0)
		return true;
	if (mishap == OVERTAKEN)
		release_held();
	if (++seen != victim)
		return true;
	held_for = from == near ? far : near;
	held = mishap != DROPPED ? sim_frame(bytes, frame->data_len) : NULL;
	if (mishap == DOUBLED)
		release_held();
	return mishap == DOUBLED || mishap == REPLAYED;
}

static void
meddle_with_each_in_turn(enum mishap kind)
{
	unsigned int messages;

	mishap = kind;
	sim.filter = meddle;
	expect_exchange(0, TWO_WINDOWS);
	messages = seen;
	cr_assert_eq(messages, 2 * (67 + 3) + 1, "segments, ACKs, and the ACK that turns round");
	for (victim = 1; victim <= messages; victim++) {
		seen = 0;
		expect_exchange(victim, TWO_WINDOWS);
		release_held();
		sim_settle();
		cr_assert(answerer.receives == 1 && asker.receives == 1, "message %u", victim);
	}
	for (struct node *node = near; node <= far; node++) {
		expect_mad_stat(node, "rmpp_received", messages + 1);
		expect_mad_stat(node, "rmpp_aborted", 0);
		expect_mad_stat(node, "rmpp_receiving", 0);
		expect_mad_stat(node, "unclaimed_answered", 0);
		expect_full_pools(node);
	}
}

Test(mad_rmpp, dropping_each_message_in_turn_heals)
{
	meddle_with_each_in_turn(DROPPED);
}

Test(mad_rmpp, doubling_each_message_in_turn_delivers_once)
{
	meddle_with_each_in_turn(DOUBLED);
}

Test(mad_rmpp, reordering_each_message_in_turn_heals)
{
	meddle_with_each_in_turn(OVERTAKEN);
}

Test(mad_rmpp, replaying_each_message_afterwards_delivers_nothing)
{
	meddle_with_each_in_turn(REPLAYED);
}

Test(mad_rmpp, progress_refills_the_retries_under_all_faults_at_once)
{
	sim.faults = (struct faults){.loss = 0.2, .duplication = 5, .reordering = 10};
	for (unsigned int tid = 0; tid < 4; tid++)
		expect_exchange(tid, PRDMA_RMPP_MAX_SIZE / 2);
	cr_assert_gt(mad_stat(near, "retries"), 4 * 2);
}

static void
expect_answer(enum rmpp_type type, enum rmpp_status status)
{
	const struct umad_rmpp_packet *answer = NULL, *next;

	while ((next = take_mad(NULL)) != NULL)
		answer = next;
	cr_assert_not_null(answer);
	cr_assert(answer->rmpp_hdr.rmpp_type == type && answer->rmpp_hdr.rmpp_status == status,
		  "type %u and status %u, not %u and %u", answer->rmpp_hdr.rmpp_type,
		  answer->rmpp_hdr.rmpp_status, type, status);
}

Test(mad_rmpp, a_bad_segment_ends_its_transfer_with_the_reason)
{
	/* clang-format off */
	static const struct {
		uint8_t version, type, flags, status;
		uint32_t number, payload;
		enum rmpp_status answer;
	} cases[] = {
		{2, RMPP_DATA,	0,		0, 2, 0,	RMPP_BAD_VERSION},
		{1, 5,		0,		0, 2, 0,	RMPP_BAD_TYPE},
		{1, RMPP_DATA,	0,		1, 2, 0,	RMPP_BAD_STATUS},
		{1, RMPP_DATA,	RMPP_FIRST,	0, 2, 0,	RMPP_BAD_SEGMENT},
		{1, RMPP_DATA,	0,		0, 0, 0,	RMPP_BAD_SEGMENT},
		{1, RMPP_DATA,	RMPP_LAST,	0, 2, 100,	RMPP_BAD_SEGMENT},
		{1, RMPP_DATA,	RMPP_LAST,	0, 4, 221,	RMPP_BAD_LENGTH},
		{1, RMPP_DATA,	RMPP_LAST,	0, 4, 3,	RMPP_BAD_LENGTH},
	};
	/* clang-format on */

	record_start();
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct umad_vendor_packet *bad;

		inject(far, segment(i, 1, RMPP_FIRST, 0), 256);
		expect_answer(RMPP_ACK, RMPP_FINE);
		inject(far, segment(i, 3, 0, 0), 256);
		bad = segment(i, cases[i].number, cases[i].flags, cases[i].payload);
		bad->rmpp_hdr.rmpp_version = cases[i].version;
		bad->rmpp_hdr.rmpp_type = cases[i].type;
		bad->rmpp_hdr.rmpp_status = cases[i].status;
		inject(far, bad, 256);
		expect_answer(RMPP_ABORT, cases[i].answer);
		expect_mad_stat(far, "rmpp_receiving", 0);
		expect_mad_stat(far, "rmpp_aborted", i + 1);
	}
	cr_assert_eq(answerer.receives, 0);
}

Test(mad_rmpp, a_transfer_is_bounded_in_size_and_time)
{
	record_start();
	inject(far, segment(1, 1, RMPP_FIRST, 2 * PRDMA_RMPP_MAX_SIZE), 256);
	expect_answer(RMPP_STOP, RMPP_NO_RESOURCES);

	/* One that does not say its length. */
	inject(far, segment(2, 1, RMPP_FIRST, 0), 256);
	for (uint32_t number = 2; number <= PRDMA_RMPP_MAX_SIZE / ROOM + 1; number++) {
		inject_only(far, STRANGER, segment(2, number, 0, 0), 256);
		sim_step();
	}
	expect_answer(RMPP_STOP, RMPP_NO_RESOURCES);

	inject(far, segment(3, 1, RMPP_FIRST, 0), 256);
	inject(far, segment(3, 2 + RMPP_WINDOW, 0, 0), 256);
	inject(far, segment(4, 2, 0, 0), 256);
	expect_mad_stat(far, "drop_stray_segment", 2);
	sim_run_for(SECONDS(39));
	expect_mad_stat(far, "rmpp_receiving", 1);
	sim_run_for(SECONDS(2));
	expect_answer(RMPP_ABORT, RMPP_TOOK_TOO_LONG);
	expect_mad_stat(far, "rmpp_abandoned", 3);
	expect_mad_stat(far, "rmpp_receiving", 0);
}

Test(mad_rmpp, two_peers_may_use_one_tid)
{
	for (uint32_t number = 1; number <= 2; number++)
		for (int host = STRANGER; host <= STRANGER + 1; host++)
			inject_only(far, host,
				    segment(1, number, number == 1 ? RMPP_FIRST : RMPP_LAST, 220),
				    256);
	sim_settle();
	cr_assert_eq(answerer.receives, 2);
}

Test(mad_rmpp, a_sender_ends_on_a_stop_an_abort_or_a_bad_ack)
{
	/* clang-format off */
	static const struct {
		uint8_t type;
		uint32_t number, window_end;
		enum rmpp_status answer;
	} cases[] = {
		{RMPP_STOP},
		{RMPP_ABORT},
		{RMPP_ACK, 1, 0, RMPP_WINDOW_TOO_SMALL},
		{RMPP_ACK, 2, 9, RMPP_SEGMENT_TOO_BIG},
		{9, 1, 9, RMPP_BAD_TYPE},
	};
	/* clang-format on */

	record_start();
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct umad_vendor_packet *ack;

		must(send_to(&asker, STRANGER, message(PRDMA_BY_RMPP, i, 999), 999, 0));
		sim_run_for(MILLISECONDS(1));
		expect_answer(RMPP_DATA, RMPP_FINE);
		ack = segment(i, cases[i].number, 0, cases[i].window_end);
		ack->mad_hdr.method = UMAD_METHOD_GET_RESP;
		ack->rmpp_hdr.rmpp_type = cases[i].type;
		inject(near, ack, sizeof(*ack));
		cr_assert(asker.completions == i + 1 &&
			  asker.completion.status == IBV_WC_REM_ABORT_ERR);
		if (cases[i].answer != RMPP_FINE)
			expect_answer(RMPP_ABORT, cases[i].answer);
		cr_assert_null(take_mad(NULL));
	}
}

Test(mad_rmpp, senders_are_bounded_in_number_and_time)
{
	for (unsigned int i = 0; i < RMPP_MAX_SENDERS; i++)
		must(send_to(&asker, STRANGER, message(PRDMA_BY_RMPP, i, 999), 999, 60000));
	expect_refusal(ask_far(PRDMA_BY_RMPP, 99, 999), ENOBUFS, "at most 64");
	sim_run_for(SECONDS(7));
	expect_mad_stat(near, "timeouts", RMPP_MAX_SENDERS);
	expect_exchange(99, 999);
}

Test(mad_rmpp, an_agent_without_it_gets_the_segments_as_they_are)
{
	must(prdma_mad_unregister_agent(answerer.agent));
	made(witness_register(&answerer, far,
			      (struct prdma_mad_agent_attr){
				      .mgmt_class = TEST_CLASS, .oui = TEST_OUI, .methods = {2}}));
	record_start();
	inject(far, segment(1, 5, 0, 0), 256);
	cr_assert_arr_eq(answerer.bytes, segment(1, 5, 0, 0), 256);
	cr_assert_null(take_mad(NULL));
}
