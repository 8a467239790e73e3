/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The requester and completer against a scripted responder. */

#include "sim/script.h"

TestSuite(requester, .init = script_open, .fini = endpoints_stop, .timeout = 60);

enum {
	P = FIRST_PSN
};

static void
post_op(enum ibv_wr_opcode opcode, uint32_t length)
{
	post(a, request(a, a, opcode, length));
	sim_settle();
}

static void
ack(uint8_t syndrome, uint32_t psn)
{
	script_send(OP_ACK, psn, .syndrome = syndrome);
}

Test(requester, the_window_bounds_what_is_in_flight_and_its_edge_asks_for_an_ack)
{
	struct packet pkt;

	script_connect();
	post_op(IBV_WR_SEND, 300 * 1024);
	cr_assert_eq(record_count(), 128);
	for (uint32_t i = 0; i < 128; i++)
		pkt = expect_packet(i == 0 ? OP_SEND_FIRST : OP_SEND_MIDDLE, P + i);
	cr_assert(packet_wants_ack(&pkt));
	ack(SYNDROME_ACK, P + 2);
	cr_assert_eq(record_count(), 3);
	expect_packet(OP_SEND_MIDDLE, P + 128);
	expect_packet(OP_SEND_MIDDLE, P + 129);
	pkt = expect_packet(OP_SEND_MIDDLE, P + 130);
	cr_assert(packet_wants_ack(&pkt));
}

Test(requester, a_sequence_nak_resends_from_its_psn_once)
{
	script_connect();
	post_op(IBV_WR_SEND, 8);
	post_op(IBV_WR_RDMA_WRITE, 3000);
	record_start();
	ack(SYNDROME_NAK_SEQUENCE, P + 2);
	ack(SYNDROME_NAK_SEQUENCE, P + 2);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	expect_packet(OP_WRITE_MIDDLE, P + 2);
	expect_packet(OP_WRITE_LAST, P + 3);
	expect_silence();
	expect_stat(a->node, "rcvd_seq_err", 1);
	expect_stat(a->node, "retransmitted_pkts", 2);
}

Test(requester, a_silent_peer_is_tried_retry_cnt_more_times)
{
	uint64_t start;

	a->attr.retry_cnt = 3;
	script_connect();
	start = sim.now;
	post_op(IBV_WR_SEND, 8);
	post_op(IBV_WR_SEND, 8);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	cr_assert(sim.now - start >= 4 * TEST_TIMEOUT && sim.now - start < 5 * TEST_TIMEOUT);
	expect_completion(a, IBV_WC_WR_FLUSH_ERR);
	expect_stat(a->node, "sent_pkts", 2 * (4 + node_stat(a->node, "loss_probes")));
	expect_cause(a,
		     "no answer from QP 85 at 192.0.2.2 since PSN 256, with retry_cnt 3; it never");
}

Test(requester, progress_refills_the_retries)
{
	a->attr.retry_cnt = 1;
	script_connect();
	post_op(IBV_WR_SEND, 10 * 1024);
	for (uint32_t i = 0; i < 10; i++) {
		sim_run_for(TEST_TIMEOUT * 3 / 2);
		ack(SYNDROME_ACK, P + i);
	}
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "local_ack_timeout_err", 10);
	sim_run_for(SECONDS(1));
	expect_stat(a->node, "local_ack_timeout_err", 10);
}

Test(requester, timeout_zero_waits_for_ever)
{
	a->attr.timeout = 0;
	script_connect();
	post_op(IBV_WR_SEND, 8);
	sim_run_for(SECONDS(20));
	expect_stat(a->node, "sent_pkts", 1);
	expect_no_completion(a);
}

Test(requester, an_ack_that_waited_out_a_pause_in_polling_is_no_timeout)
{
	a->attr.retry_cnt = 0;
	script_connect();
	post_op(IBV_WR_SEND, 8);
	sim.now += SECONDS(1);
	ack(SYNDROME_ACK, P);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(requester, a_peer_that_expects_another_psn_is_named)
{
	script_connect();
	post_op(IBV_WR_SEND, 8);
	ack(SYNDROME_NAK_SEQUENCE, 77);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_cause(a, "192.0.2.2 expects PSN 77, not 256");
}

Test(requester, each_rnr_code_waits_its_time)
{
	script_connect();
	post_op(IBV_WR_SEND, 8);
	for (unsigned int code = 0; code < 32; code++) {
		/* From code 2 on they go 20, 30, 40, 60, 80 us and so on, and 0 stands for 32. */
		unsigned int rank = code == 0 ? 32 : code;
		uint64_t delay =
			MICROSECONDS(rank == 1 ? 10 : (rank % 2 ? 30 : 20) << (rank / 2 - 1));
		struct raw_frame *nak = script_build(
			&(struct script_packet){OP_ACK, P, .syndrome = SYNDROME_KIND_RNR | code});
		uint64_t start = sim.now;

		record_start();
		sim_deliver(a->node, sim_frame(nak->bytes, nak->len));
		sim_step();
		sim.now = start + delay - 1;
		sim_step();
		cr_assert_eq(record_count(), 0, "code %u", code);
		sim.now = start + delay;
		sim_step();
		cr_assert_eq(record_count(), 1, "code %u", code);
	}
	ack(SYNDROME_ACK, P);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(requester, rnr_retries_run_out)
{
	a->attr.rnr_retry = 2;
	script_connect();
	post_op(IBV_WR_SEND, 8);
	for (unsigned int i = 0; i < 3; i++) {
		expect_no_completion(a);
		ack(SYNDROME_KIND_RNR | 10, P);
		ack(SYNDROME_KIND_RNR | 10, P);
		sim_run_for(MICROSECONDS(400));
	}
	expect_completion(a, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_stat(a->node, "sent_pkts", 3);
	expect_cause(a, "had no receive posted, with rnr_retry 2");
}

Test(requester, reads_keep_to_their_depth)
{
	script_connect();
	for (unsigned int i = 0; i < 64; i++)
		post_op(i % 2 == 0 ? IBV_WR_RDMA_READ : IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	for (uint32_t i = 0; i < 64; i++) {
		cr_assert_eq(record_count(), RTE_MIN(4U, 64 - i));
		expect_packet(i % 2 == 0 ? OP_READ : OP_FETCH_ADD, P + i);
		script_send(i % 2 == 0 ? OP_READ_RESPONSE_ONLY : OP_ATOMIC_ACK, P + i,
			    i % 2 == 0 ? 8 : 0);
		expect_completion(a, IBV_WC_SUCCESS);
	}
}

Test(requester, a_gap_in_a_read_asks_for_the_remainder)
{
	const struct reth *reth;

	script_connect();
	post_op(IBV_WR_RDMA_READ, 8 * 1024);
	expect_packet(OP_READ, P);
	for (uint32_t i = 0; i < 8; i++)
		if (i != 2)
			script_send(i == 0 ? OP_READ_RESPONSE_FIRST :
				    i == 7 ? OP_READ_RESPONSE_LAST :
					     OP_READ_RESPONSE_MIDDLE,
				    P + i, 1024);
	reth = expect_packet(OP_READ, P + 2).extension;
	cr_assert_eq(rte_be_to_cpu_64(reth->addr), (uintptr_t)a->memory + 2048);
	cr_assert_eq(rte_be_to_cpu_32(reth->length), 6 * 1024);
	expect_silence();
	expect_no_completion(a);
	cr_assert(is_untouched(a->memory + 2048, 8192));
}

Test(requester, an_ack_does_not_stand_for_a_lost_response)
{
	script_connect();
	post_op(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	post_op(IBV_WR_SEND, 8);
	record_start();
	ack(SYNDROME_ACK, P + 1);
	expect_no_completion(a);
	expect_packet(OP_FETCH_ADD, P);
	expect_packet(OP_SEND_ONLY, P + 1);
	expect_stat(a->node, "implied_nak_seq_err", 1);
}

Test(requester, a_response_stands_for_the_acks_before_it)
{
	script_connect();
	post_op(IBV_WR_SEND, 8);
	post_op(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	script_send(OP_ATOMIC_ACK, P + 1, .operand = 42);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_FETCH_ADD);
	cr_assert_eq(*(uint64_t *)a->memory, 42);
}

Test(requester, responses_to_nothing_are_dropped)
{
	script_connect();
	ack(SYNDROME_ACK, P);
	script_send(OP_READ_RESPONSE_MIDDLE, P, 1024);
	post_op(IBV_WR_SEND, 8);
	ack(SYNDROME_ACK, P + 1);
	ack(SYNDROME_NAK_ACCESS, P - 1);
	expect_no_completion(a);
	expect_stat(a->node, "drop_stale_response", 4);
	cr_assert(is_untouched(a->memory, 2048));
}

Test(requester, responses_that_do_not_fit_fail_the_request)
{
	static const struct {
		enum ibv_wr_opcode posted;
		uint32_t length;
		struct script_packet answer;
	} cases[] = {
		{IBV_WR_SEND, 8, {OP_READ_RESPONSE_ONLY, P, 8}},
		{IBV_WR_RDMA_WRITE, 4096, {OP_READ_RESPONSE_MIDDLE, P, 1024}},
		{IBV_WR_RDMA_WRITE, 8, {OP_ATOMIC_ACK, P}},
		{IBV_WR_RDMA_READ, 8, {OP_ATOMIC_ACK, P}},
		{IBV_WR_RDMA_READ, 8, {OP_READ_RESPONSE_ONLY, P, 12}},
		{IBV_WR_RDMA_READ, 8, {OP_READ_RESPONSE_ONLY, P, 4}},
		{IBV_WR_RDMA_READ, 1024, {OP_READ_RESPONSE_MIDDLE, P, 1024}},
		{IBV_WR_RDMA_READ, 2048, {OP_READ_RESPONSE_ONLY, P, 1024}},
		{IBV_WR_ATOMIC_FETCH_AND_ADD, 8, {OP_READ_RESPONSE_ONLY, P, 8}},
		{IBV_WR_SEND, 8, {OP_ACK, P, .syndrome = 0x40}},
		{IBV_WR_SEND, 8, {OP_ACK, P, .syndrome = 0x7f}},
	};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		endpoint_set_state(a, IBV_QPS_RESET);
		script_connect();
		post_op(cases[i].posted, cases[i].length);
		script_inject(script_build(&cases[i].answer));
		expect_completion(a, IBV_WC_BAD_RESP_ERR);
		expect_cause(a, "192.0.2.2 answered");
	}
	cr_assert(is_untouched(a->memory, 8192));
}

Test(requester, solicited_marks_only_what_consumes_a_receive)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		uint8_t first, last, flags;
	} cases[] = {
		{IBV_WR_SEND, OP_SEND_FIRST, OP_SEND_LAST, BTH_SOLICITED},
		{IBV_WR_RDMA_WRITE_WITH_IMM, OP_WRITE_FIRST, OP_WRITE_LAST_IMM, BTH_SOLICITED},
		{IBV_WR_RDMA_WRITE, OP_WRITE_FIRST, OP_WRITE_LAST, 0},
	};

	script_connect();
	for (uint32_t i = 0; i < RTE_DIM(cases); i++) {
		struct ibv_send_wr *wr = request(a, a, cases[i].opcode, 2048);

		wr->send_flags |= IBV_SEND_SOLICITED;
		post(a, wr);
		cr_assert_eq(expect_packet(cases[i].first, P + 2 * i).bth->flags, BTH_MIGRATED);
		cr_assert_eq(expect_packet(cases[i].last, P + 2 * i + 1).bth->flags,
			     BTH_MIGRATED | cases[i].flags);
	}
}

Test(requester, running_out_of_retries_on_naks_is_not_called_silence)
{
	a->attr.retry_cnt = 0;
	script_connect();
	post_op(IBV_WR_SEND, 8);
	ack(SYNDROME_NAK_SEQUENCE, P);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_cause(a, "192.0.2.2 answers, but PSN 256 was lost more often than retry_cnt 0");
}
