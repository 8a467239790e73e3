/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Packets out of order from a scripted peer that knows only the standard. */

#include "../shortcuts.h"
#include "sim/script.h"
#include "support/alloc_faults.h"

TestSuite(holding, .init = script_connect, .fini = endpoints_stop, .timeout = 60);
TestSuite(holding_with, .fini = endpoints_stop, .timeout = 60);

enum {
	P = FIRST_PSN,
	MTU = 1024,
};

#define HERE(offset) .addr = (uintptr_t)a->memory + (offset), .rkey = a->key
#define LATENESS MICROSECONDS(200)

/* Arrives in one burst with whatever follows it. Each PSN has its own 8 bytes. */
static void
queue_write(uint32_t psn)
{
	const struct raw_frame *frame = script_build(
		&(struct script_packet){OP_WRITE_ONLY, psn, 8, HERE(8UL * (psn - P)), 8});

	sim_deliver(a->node, sim_frame(frame->bytes, frame->len));
}

static void
send_write(uint32_t psn)
{
	queue_write(psn);
	sim_settle();
}

static bool
is_written(uint32_t psn)
{
	return !is_untouched(a->memory + 8UL * (psn - P), 8);
}

/* That PSN is overtaken, draws a NAK at once, and then comes twice. */
static void
teach_responder(uint32_t psn)
{
	record_start();
	send_write(psn + 1);
	expect_ack(SYNDROME_NAK_SEQUENCE, psn);
	sim_run_for(LATENESS);
	send_write(psn);
	send_write(psn);
	record_start();
}

Test(holding, an_early_request_is_executed_in_its_turn)
{
	send_write(P);
	record_start();
	send_write(P + 2);
	send_write(P + 3);
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 1);
	expect_silence();
	cr_assert(!is_written(P + 2) && !is_written(P + 3));
	send_write(P + 1);
	expect_ack(SYNDROME_ACK, P + 3);
	cr_assert(is_written(P + 1) && is_written(P + 2) && is_written(P + 3));
	expect_stat(a->node, "held_pkts", 2);
	expect_stat(a->node, "selective_reports", 0);
}

Test(holding, the_last_byte_of_a_write_is_placed_last)
{
	uint8_t sent[MTU];

	fill(sent, MTU, 0);
	script_send(OP_WRITE_FIRST, P, MTU, HERE(0), 3 * MTU);
	script_send(OP_WRITE_LAST, P + 2, MTU);
	cr_assert(is_untouched(a->memory + MTU, 2UL * MTU));
	script_send(OP_WRITE_MIDDLE, P + 1, MTU);
	for (size_t i = 0; i < 3; i++)
		cr_assert_arr_eq(a->memory + i * MTU, sent, MTU);
}

Test(holding, a_path_that_has_reordered_is_waited_for)
{
	send_write(P);
	teach_responder(P + 1);
	send_write(P + 4);
	sim_run_for(LATENESS);
	expect_silence();
	send_write(P + 3);
	expect_ack(SYNDROME_ACK, P + 4);

	send_write(P + 6);
	expect_silence();
	sim_run_for(MILLISECONDS(1));
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 5);
	expect_silence();
}

Test(holding, a_true_loss_teaches_no_wait)
{
	send_write(P);
	send_write(P + 2);
	sim_run_for(LATENESS);
	send_write(P + 1);
	send_write(P + 2);
	record_start();
	send_write(P + 4);
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 3);
}

Test(holding, the_wait_is_learnt_after_a_train_too)
{
	send_write(P);
	send_write(P + 2);
	send_write(P + 1);
	for (uint32_t psn = P + 3; psn < P + 10; psn++)
		queue_write(psn);
	sim_settle();
	teach_responder(P + 10);
	send_write(P + 13);
	sim_run_for(LATENESS);
	expect_silence();
}

Test(holding, no_sequence_nak_follows_an_rnr_nak)
{
	send_write(P);
	teach_responder(P + 1);
	send_write(P + 4);
	script_send(OP_SEND_ONLY, P + 3, 8);
	expect_ack(SYNDROME_KIND_RNR | a->attr.min_rnr_timer, P + 3);
	sim_run_for(MILLISECONDS(2));
	expect_silence();
}

Test(holding, a_long_backlog_draws_no_nak_while_it_is_executed)
{
	send_write(P);
	for (uint32_t psn = P + 2; psn < P + 1000; psn++)
		send_write(psn);
	record_start();
	queue_write(P + 1);
	send_write(P + 1001);
	while (record_count() > 1)
		cr_assert_eq(record_take()->bytes[AT_EXTENSION], SYNDROME_ACK);
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 1000);
	cr_assert(is_written(P + 999));
}

Test(holding, what_is_far_ahead_or_long_unclaimed_is_dropped)
{
	long blocks;

	/* A duplicate makes it allocate its record of faults, which stays. */
	send_write(P);
	send_write(P);
	blocks = alloc_live();
	send_write(P + 2000);
	expect_stat(a->node, "held_pkts", 0);
	send_write(P + 2);
	expect_stat(a->node, "held_pkts", 1);
	sim_run_for(SECONDS(3));
	cr_assert_eq(alloc_live(), blocks);
	send_write(P + 1);
	cr_assert(!is_written(P + 2));
}

Test(holding_with, hold_0_holds_nothing)
{
	script_open_with("hold=0");
	script_connect();
	send_write(P);
	send_write(P + 2);
	record_start();
	send_write(P + 1);
	expect_ack(SYNDROME_ACK, P + 1);
	expect_stat(a->node, "held_pkts", 0);
}

Test(holding_with, hold_bounds_what_a_peer_can_leave_here)
{
	const uint32_t sent = 1500;
	uint64_t held;

	script_open_with("hold=1");
	script_connect();
	send_write(P);
	for (uint32_t i = 0; i < sent; i++)
		script_send(OP_WRITE_ONLY, P + 2 + i, MTU, HERE(0), MTU);
	held = node_stat(a->node, "held_pkts");
	cr_assert(held * MTU > 3 << 18 && held * MTU <= 1 << 20, "%lu are held", held);
	expect_stat(a->node, "hold_shortages", sent - held);
	send_write(P + 1);
	expect_stat(a->node, "rx_write_requests", 2 + held);
}

/* Responses. */

static void
post_reads(unsigned int count)
{
	while (count-- != 0)
		post(a, request(a, a, IBV_WR_RDMA_READ, 8));
	sim_settle();
}

static void
respond(uint32_t psn)
{
	script_send(OP_READ_RESPONSE_ONLY, psn, 8);
}

static void
expect_successes(unsigned int count)
{
	struct ibv_wc wc;

	while (count-- != 0)
		cr_assert(prdma_poll_cq(a->cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	cr_assert_eq(prdma_poll_cq(a->cq, 1, &wc), 0);
}

/* Leaves it with a wait that is far longer than the round trip. Returns the next PSN. */
static uint32_t
teach_requester(void)
{
	uint32_t psn = P;

	script_open_with("selective=0");
	a->attr.timeout = 16;
	script_connect();
	/* The first gap only begins its watching of the path. */
	for (; psn < P + 4; psn += 2) {
		post_reads(2);
		respond(psn + 1);
		sim_run_for(2 * LATENESS);
		respond(psn);
		respond(psn);
		respond(psn + 1);
		expect_successes(2);
	}
	for (; psn < P + 40; psn++) {
		post_reads(1);
		respond(psn);
		expect_successes(1);
	}
	return psn;
}

Test(holding_with, a_late_response_is_waited_for)
{
	uint32_t psn = teach_requester();

	post_reads(2);
	record_start();
	respond(psn + 1);
	sim_run_for(LATENESS);
	expect_silence();
	expect_successes(0);
	respond(psn);
	expect_successes(2);
}

/* The second answer to the first READ is newer than the first answer to the second. */
Test(holding_with, a_held_response_is_not_used_after_going_back)
{
	uint32_t psn = teach_requester();
	uint64_t retries = node_stat(a->node, "implied_nak_seq_err");

	post_reads(2);
	record_start();
	respond(psn + 1);
	while (node_stat(a->node, "implied_nak_seq_err") == retries)
		sim_step();
	expect_packet(OP_READ, psn);
	expect_packet(OP_READ, psn + 1);
	respond(psn);
	expect_successes(1);
	respond(psn + 1);
	expect_successes(1);
}

Test(holding_with, nor_after_a_probe)
{
	uint32_t psn = teach_requester();

	post_reads(2);
	record_start();
	while (record_count() == 0)
		sim_step();
	expect_packet(OP_READ, psn);
	respond(psn + 1);
	respond(psn);
	expect_successes(1);
}

/* The first answer to the first READ was only late. That to the second is lost, and read anew. */
Test(holding_with, nor_is_one_held_until_all_that_was_asked_twice_is_done)
{
	uint32_t psn = teach_requester();
	uint64_t retries = node_stat(a->node, "implied_nak_seq_err");

	post_reads(3);
	respond(psn + 2);
	while (node_stat(a->node, "implied_nak_seq_err") == retries)
		sim_step();
	respond(psn);
	respond(psn + 2);
	respond(psn + 1);
	expect_successes(2);
	respond(psn + 2);
	expect_successes(1);
}
