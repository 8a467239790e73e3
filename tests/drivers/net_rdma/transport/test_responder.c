/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The responder against a scripted requester. */

#include "sim/script.h"

TestSuite(responder, .init = script_connect, .fini = endpoints_stop, .timeout = 60);

enum {
	P = FIRST_PSN
};

#define HERE(offset) .addr = (uintptr_t)a->memory + (offset), .rkey = a->key

/* Arrives in one burst with whatever follows it. */
static void
queue(const struct script_packet *packet)
{
	const struct raw_frame *frame = script_build(packet);

	sim_deliver(a->node, sim_frame(frame->bytes, frame->len));
}

static uint64_t
expect_atomic_ack(uint32_t psn)
{
	const struct atomic_ack *ack = expect_packet(OP_ATOMIC_ACK, psn).extension;

	return rte_be_to_cpu_64(ack->original);
}

Test(responder, a_gap_gets_one_nak_until_it_is_filled)
{
	script_send(OP_WRITE_ONLY, P + 1, 8, HERE(0), 8);
	script_send(OP_WRITE_ONLY, P + 2, 8, HERE(0), 8);
	expect_ack(SYNDROME_NAK_SEQUENCE, P);
	expect_silence();
	cr_assert(is_untouched(a->memory, 8));
	script_send(OP_WRITE_ONLY, P, 8, HERE(0), 8);
	expect_ack(SYNDROME_ACK, P);
	script_send(OP_WRITE_ONLY, P + 2, 8, HERE(0), 8);
	expect_ack(SYNDROME_NAK_SEQUENCE, P + 1);
	expect_stat(a->node, "out_of_seq_request", 3);
}

Test(responder, a_duplicate_is_acknowledged_and_not_executed)
{
	post_receive(a, 64, 8);
	post_receive(a, 128, 8);
	script_send(OP_WRITE_ONLY, P, 8, HERE(0), 8);
	script_send(OP_SEND_ONLY, P + 1, 8);
	memset(a->memory, UNTOUCHED, 256);
	record_start();
	script_send(OP_WRITE_ONLY, P, 8, HERE(0), 8);
	script_send(OP_SEND_ONLY, P + 1, 8);
	expect_ack(SYNDROME_ACK, P + 1);
	expect_ack(SYNDROME_ACK, P + 1);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_no_completion(a);
	cr_assert(is_untouched(a->memory, 256));
}

Test(responder, the_ack_of_a_duplicate_never_names_a_fetch)
{
	script_send(OP_WRITE_ONLY, P, 8, HERE(0), 8);
	script_send(OP_WRITE_ONLY, P + 1, 8, HERE(0), 8);
	script_send(OP_FETCH_ADD, P + 2, HERE(0), .operand = 5);
	record_start();
	script_send(OP_WRITE_ONLY, P, 8, HERE(0), 8);
	expect_ack(SYNDROME_ACK, P + 1);
}

Test(responder, an_atomic_never_runs_twice)
{
	uint64_t *word = (uint64_t *)a->memory;

	*word = 100;
	for (uint32_t i = 0; i < 5; i++) {
		script_send(OP_FETCH_ADD, P + i, HERE(0), .operand = 5);
		cr_assert_eq(expect_atomic_ack(P + i), 100 + 5 * i);
	}
	for (uint32_t i = 1; i < 5; i++) {
		script_send(OP_FETCH_ADD, P + i, HERE(0), .operand = 5);
		cr_assert_eq(expect_atomic_ack(P + i), 100 + 5 * i);
	}
	/* Older than the four that are kept. */
	script_send(OP_FETCH_ADD, P, HERE(0), .operand = 5);
	expect_silence();
	expect_stat(a->node, "drop_stale_request", 1);
	cr_assert_eq(*word, 125);
}

Test(responder, a_repeated_read_is_served_from_where_it_asks)
{
	struct packet pkt;

	fill(a->memory, 4000, 0);
	script_send(OP_READ, P, HERE(0), 4000);
	record_start();
	script_send(OP_READ, P + 2, HERE(2048), 4000 - 2048);
	pkt = expect_packet(OP_READ_RESPONSE_FIRST, P + 2);
	cr_assert_arr_eq(pkt.payload, a->memory + 2048, 1024);
	cr_assert_eq(expect_packet(OP_READ_RESPONSE_LAST, P + 3).payload_len, 4000 - 3072);

	/* It may not grow, turn into an atomic, or escape its key. */
	script_send(OP_READ, P + 2, HERE(2048), 4000);
	script_send(OP_FETCH_ADD, P, HERE(0));
	expect_silence();
	script_send(OP_READ, P + 3, HERE(BUFFER_SIZE), 8);
	expect_ack(SYNDROME_NAK_ACCESS, P + 3);
	cr_assert_eq(endpoint_state(a), IBV_QPS_RTS);
}

Test(responder, a_repeated_read_cannot_change_its_key)
{
	struct prdma_mr *other =
		prdma_reg_mr(a->node->pd, a->memory, BUFFER_SIZE, IBV_ACCESS_REMOTE_READ);
	const uint32_t keys[] = {prdma_mr_rkey(other), ~a->key};

	script_send(OP_READ, P, HERE(0), 8);
	expect_packet(OP_READ_RESPONSE_ONLY, P);
	for (size_t i = 0; i < RTE_DIM(keys); i++)
		script_send(OP_READ, P, .addr = (uintptr_t)a->memory, .rkey = keys[i], 8);
	expect_silence();
	expect_stat(a->node, "drop_access_denied", RTE_DIM(keys));
	script_send(OP_READ, P, HERE(0), 8);
	expect_packet(OP_READ_RESPONSE_ONLY, P);
	cr_assert_eq(prdma_dereg_mr(other), 0);
}

Test(responder, an_ack_waits_for_the_responses_before_it)
{
	queue(&(struct script_packet){OP_READ, P, HERE(0), 40 * 1024});
	script_send(OP_WRITE_ONLY, P + 40, 8, HERE(65536), 8);
	expect_packet(OP_READ_RESPONSE_FIRST, P);
	for (uint32_t i = 1; i < 39; i++)
		expect_packet(OP_READ_RESPONSE_MIDDLE, P + i);
	expect_packet(OP_READ_RESPONSE_LAST, P + 39);
	expect_ack(SYNDROME_ACK, P + 40);
}

Test(responder, too_many_reads_are_invalid)
{
	for (uint32_t i = 0; i < 5; i++)
		queue(&(struct script_packet){OP_READ, P + i, HERE(0), 8});
	for (uint32_t i = 0; i < 4; i++)
		expect_packet(OP_READ_RESPONSE_ONLY, P + i);
	expect_ack(SYNDROME_NAK_INVALID_REQUEST, P + 4);
	expect_cause(a, "max_dest_rd_atomic of 4");
}

Test(responder, without_a_receive_it_answers_rnr_with_its_timer)
{
	struct ibv_qp_attr attr = {.min_rnr_timer = 20};

	script_send(OP_SEND_FIRST, P, 1024);
	script_send(OP_SEND_LAST, P + 1, 8);
	expect_ack(SYNDROME_KIND_RNR | 12, P);
	expect_silence();

	cr_assert_eq(prdma_modify_qp(a->qp, &attr, IBV_QP_MIN_RNR_TIMER), 0);
	script_send(OP_WRITE_FIRST, P, 1024, HERE(0), 1032);
	script_send(OP_WRITE_LAST_IMM, P + 1, 8);
	expect_ack(SYNDROME_ACK, P);
	expect_ack(SYNDROME_KIND_RNR | 20, P + 1);
	cr_assert(is_untouched(a->memory + 1024, 8));
	post_receive(a, 0, 0);
	script_send(OP_WRITE_LAST_IMM, P + 1, 8);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, 1032);
}

Test(responder, malformed_messages_are_invalid_and_write_nothing)
{
	const struct script_packet write_first = {OP_WRITE_FIRST, P, 1024, HERE(0), 2048};
	const struct {
		const struct script_packet *first;
		struct script_packet bad;
		const char *cause;
	} cases[] = {
		{NULL, {OP_WRITE_MIDDLE, P, 1024}, "was not started"},
		{NULL, {OP_SEND_LAST, P, 8}, "was not started"},
		{NULL, {OP_WRITE_ONLY, P, 16, HERE(1024), 8}, "do not add up"},
		{NULL, {OP_WRITE_ONLY, P, 8, HERE(1024), 16}, "do not add up"},
		{NULL, {OP_WRITE_ONLY, P, 8, HERE(1024), 0}, "do not add up"},
		{NULL, {OP_WRITE_FIRST, P, 1024, HERE(1024), 1024}, "do not add up"},
		{NULL, {OP_WRITE_FIRST, P, 1024, HERE(1024), 0x80000001}, "max_msg_sz"},
		{NULL, {OP_READ, P, HERE(0), UINT32_MAX}, "max_msg_sz"},
		{NULL, {OP_WRITE_FIRST, P, 512, HERE(1024), 2048}, "path MTU is 1024"},
		{&write_first, {OP_WRITE_MIDDLE, P + 1, 1024}, "do not add up"},
		{&write_first, {OP_WRITE_LAST, P + 1, 1000}, "do not add up"},
		{&write_first, {OP_SEND_MIDDLE, P + 1, 1024}, "was not started"},
		{&write_first, {OP_READ, P + 1, HERE(0), 8}, "inside another"},
		{&write_first, {OP_WRITE_ONLY, P + 1, 8, HERE(1024), 8}, "inside another"},
	};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		endpoint_set_state(a, IBV_QPS_RESET);
		script_connect();
		post_receive(a, 4096, 4096);
		if (cases[i].first != NULL)
			queue(cases[i].first);
		script_inject(script_build(&cases[i].bad));
		expect_ack(SYNDROME_NAK_INVALID_REQUEST, cases[i].bad.psn);
		expect_cause(a, cases[i].cause);
		cr_assert(is_untouched(a->memory + 1024, 8192), "case %u", i);
	}
}

Test(responder, a_damaged_middle_packet_changes_no_state_and_is_overwritten)
{
	struct raw_frame *damaged;
	uint8_t expected[1024];

	script_send(OP_WRITE_FIRST, P, 1024, HERE(0), 3000);
	record_start();
	damaged = script_build(&(struct script_packet){OP_WRITE_MIDDLE, P + 1, 1024});
	damaged->bytes[500] ^= 1;
	script_inject(damaged);
	expect_silence();
	expect_stat(a->node, "drop_bad_icrc", 1);
	cr_assert(is_untouched(a->memory + 2048, 4096));

	script_send(OP_WRITE_MIDDLE, P + 1, 1024);
	expect_ack(SYNDROME_ACK, P + 1);
	fill(expected, sizeof(expected), 0);
	cr_assert_arr_eq(a->memory + 1024, expected, sizeof(expected));
}

Test(responder, the_last_byte_of_a_write_waits_for_the_last_packet)
{
	script_send(OP_WRITE_FIRST, P, 1024, HERE(0), 2049);
	script_send(OP_WRITE_MIDDLE, P + 1, 1024);
	cr_assert_eq(a->memory[2048], UNTOUCHED);
	script_send(OP_WRITE_LAST, P + 2, 1);
	cr_assert_eq(a->memory[2048], 0);
	cr_assert_eq(a->memory[2049], UNTOUCHED);
}
