/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "sim/script.h"

enum {
	P = FIRST_PSN,
	MTU = 1024,
	TIMEOUT_CODE = 14,
};

#define TIMEOUT (UINT64_C(4096) << TIMEOUT_CODE)

TestSuite(recovery, .fini = endpoints_stop, .timeout = 60);

static void
ack(uint8_t syndrome, uint32_t psn)
{
	script_send(OP_ACK, psn, .syndrome = syndrome);
}

static void
post_op(enum ibv_wr_opcode opcode, uint32_t length)
{
	post(a, request(a, a, opcode, length));
	sim_settle();
}

/* After a loss, and a round trip to measure. The next packet is P + 2. */
static void
connect_after_a_loss(uint8_t retry_cnt)
{
	script_open();
	a->attr.timeout = TIMEOUT_CODE;
	a->attr.retry_cnt = retry_cnt;
	a->attr.rnr_retry = 0;
	script_connect();
	/* The loss is the peer's, which costs us no retry. */
	script_send(OP_SEND_ONLY, P + 1);
	for (uint32_t i = 0; i < 2; i++) {
		post_op(IBV_WR_SEND, 8);
		ack(SYNDROME_ACK, P + i);
		expect_completion(a, IBV_WC_SUCCESS);
	}
	record_start();
}

static void
await_frame(void)
{
	for (uint64_t end = sim.now + MICROSECONDS(200); record_count() == 0; sim_step())
		cr_assert_lt(sim.now, end, "no probe");
}

Test(recovery, a_lane_that_has_seen_no_loss_never_probes)
{
	script_open();
	a->attr.timeout = TIMEOUT_CODE;
	script_connect();
	post_op(IBV_WR_SEND, 8);
	sim_run_for(TIMEOUT * 9 / 10);
	expect_stat(a->node, "sent_pkts", 1);
}

Test(recovery, nor_does_one_that_saw_it_long_ago)
{
	connect_after_a_loss(7);
	sim_run_for(SECONDS(11));
	post_op(IBV_WR_SEND, 8);
	sim_run_for(TIMEOUT * 9 / 10);
	expect_stat(a->node, "loss_probes", 0);
}

Test(recovery, a_probe_is_the_oldest_packet_and_the_newest_and_uses_no_retry)
{
	struct packet pkt;

	connect_after_a_loss(0);
	post_op(IBV_WR_RDMA_WRITE, 4 * MTU);
	post_op(IBV_WR_SEND, 2 * MTU);
	record_start();
	await_frame();
	pkt = expect_packet(OP_WRITE_FIRST, P + 2);
	cr_assert(packet_wants_ack(&pkt));
	pkt = expect_packet(OP_SEND_LAST, P + 7);
	cr_assert(packet_wants_ack(&pkt));
	expect_silence();

	/* As a peer does whose NAK for the first was lost. */
	ack(SYNDROME_NAK_SEQUENCE, P + 3);
	expect_packet(OP_WRITE_MIDDLE, P + 3);
	ack(SYNDROME_ACK, P + 7);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(recovery, nor_an_rnr_retry)
{
	connect_after_a_loss(7);
	post_op(IBV_WR_SEND, 8);
	record_start();
	await_frame();
	ack(SYNDROME_KIND_RNR | 1, P + 2);
	expect_no_completion(a);
	sim_run_for(MICROSECONDS(12));
	ack(SYNDROME_KIND_RNR | 1, P + 2);
	expect_completion(a, IBV_WC_RNR_RETRY_EXC_ERR);
}

Test(recovery, a_read_is_probed_by_asking_for_what_is_missing_of_the_oldest)
{
	const struct reth *reth;

	connect_after_a_loss(0);
	post_op(IBV_WR_RDMA_READ, 2 * MTU);
	post_op(IBV_WR_RDMA_READ, 2 * MTU);
	script_send(OP_READ_RESPONSE_FIRST, P + 2, MTU);
	record_start();
	await_frame();
	reth = expect_packet(OP_READ, P + 3).extension;
	cr_assert_eq(rte_be_to_cpu_32(reth->length), MTU);
	expect_silence();
	script_send(OP_READ_RESPONSE_ONLY, P + 3, MTU);
	script_send(OP_READ_RESPONSE_FIRST, P + 4, MTU);
	script_send(OP_READ_RESPONSE_LAST, P + 5, MTU);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(recovery, a_slow_peer_gets_a_dozen_duplicates_at_most)
{
	connect_after_a_loss(7);
	post_op(IBV_WR_RDMA_WRITE, 100 * MTU);
	sim_run_for(TIMEOUT * 9 / 10);
	cr_assert_gt(node_stat(a->node, "loss_probes"), 0);
	cr_assert_leq(node_stat(a->node, "retransmitted_pkts"), 12);

	/* And its answers, when they come, do not send the requester back. */
	record_start();
	for (uint32_t i = 0; i < 100; i += 33)
		ack(SYNDROME_ACK, P + 2 + i);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_silence();
}

Test(recovery, a_peer_that_stays_slow_is_soon_left_alone)
{
	uint64_t probes = 0;

	connect_after_a_loss(7);
	for (uint32_t i = 0; i < 30; i++) {
		probes = node_stat(a->node, "loss_probes");
		post_op(IBV_WR_RDMA_WRITE, 8);
		sim_run_for(MILLISECONDS(3));
		ack(SYNDROME_ACK, P + 2 + i);
		expect_completion(a, IBV_WC_SUCCESS);
	}
	expect_stat(a->node, "loss_probes", probes);
	cr_assert_lt(probes, 30);
}

Test(recovery, a_dead_peer_is_reported_no_sooner_and_no_later)
{
	uint64_t start;

	connect_after_a_loss(3);
	start = sim.now;
	post_op(IBV_WR_SEND, 8);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	cr_assert(sim.now - start >= 4 * TIMEOUT && sim.now - start < 4 * TIMEOUT + TIMEOUT / 50);
	expect_stat(a->node, "local_ack_timeout_err", 4);
	expect_stat(a->node, "loss_probes", 6);
}

Test(recovery, loss_halves_the_window_and_progress_widens_it_again)
{
	uint32_t acked = P;

	script_open_with("selective=0");
	script_connect();
	post_op(IBV_WR_RDMA_WRITE, BUFFER_SIZE);
	for (uint32_t window = 63; window >= 7; window /= 2) {
		record_start();
		ack(SYNDROME_NAK_SEQUENCE, ++acked);
		cr_assert_eq(record_count(), RTE_MAX(window, 8U));
	}
	record_start();
	ack(SYNDROME_ACK, acked + 7);
	cr_assert_eq(record_count(), 9);
}

static void
stream(enum ibv_wr_opcode opcode, unsigned int depth, uint32_t size)
{
	struct endpoint *from = opcode == IBV_WR_RDMA_READ ? b : a, *to = from == a ? b : a;
	unsigned int count = (8 << 20) / RTE_MAX(size, 4096U);

	fill(from->memory, size, depth + opcode);
	for (unsigned int i = 0; i < count + depth; i++) {
		if (i >= depth)
			expect_completion(a, IBV_WC_SUCCESS);
		if (i < count)
			post(a, request(a, b, opcode, size));
	}
	sim_settle();
	cr_assert(memcmp(to->memory, from->memory, size) == 0);
}

Test(recovery, heavy_loss_costs_no_timeout, .init = pair_open)
{
	a->attr.timeout = b->attr.timeout = TIMEOUT_CODE;
	endpoints_connect(a, b);
	sim.faults.loss = 2;
	for (unsigned int depth = 8; depth != 0; depth /= 8) {
		stream(IBV_WR_RDMA_WRITE, depth, 64 << 10);
		stream(IBV_WR_RDMA_READ, depth, 64 << 10);
		stream(IBV_WR_RDMA_WRITE, depth, 8);
	}
	expect_stat(a->node, "local_ack_timeout_err", 0);
	cr_assert_gt(node_stat(a->node, "loss_probes"), 50);
}
