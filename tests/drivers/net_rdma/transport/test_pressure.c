/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* RC under pressure: receivers that fall behind, loss under load, and the ways of hardware. */

#include "drivers/net_rdma/frames.h"

enum {
	MESSAGE = 4096,
	RNR_10_US = 1,
	RNR_640_US = 12,
	RNR_655_MS = 0,
};

TestSuite(pressure, .fini = endpoints_stop, .timeout = 120);

/* Numbered SENDs from one endpoint to another. Each has its slot in both buffers. */
struct stream {
	struct endpoint *from, *to;
	uint32_t sent, completed;
	uint32_t offered, received;
};

static size_t
slot_of(uint32_t number)
{
	return (size_t)(number % QUEUE_DEPTH) * MESSAGE;
}

static void
stream_send(struct stream *stream, uint32_t until)
{
	for (; stream->sent < until && stream->sent - stream->completed < QUEUE_DEPTH;
	     stream->sent++) {
		struct ibv_send_wr *wr =
			request(stream->from, stream->to, IBV_WR_SEND_WITH_IMM, MESSAGE);

		*wr->sg_list = sge_at(stream->from, slot_of(stream->sent), MESSAGE);
		memset(stream->from->memory + slot_of(stream->sent), stream->sent % 251, MESSAGE);
		wr->imm_data = stream->sent;
		post(stream->from, wr);
	}
}

static void
stream_offer(struct stream *stream)
{
	while (stream->offered - stream->received < QUEUE_DEPTH)
		post_receive(stream->to, slot_of(stream->offered++), MESSAGE);
}

static void
stream_poll(struct stream *stream)
{
	uint8_t expected[MESSAGE];
	struct ibv_wc wc;

	for (; prdma_poll_cq(stream->from->cq, 1, &wc) == 1; stream->completed++)
		if (wc.status != IBV_WC_SUCCESS)
			cr_assert_fail("%s", prdma_wc_status_str(wc.status));
	for (; prdma_poll_cq(stream->to->cq, 1, &wc) == 1; stream->received++) {
		memset(expected, stream->received % 251, MESSAGE);
		if (wc.status != IBV_WC_SUCCESS || wc.imm_data != stream->received ||
		    memcmp(stream->to->memory + wc.wr_id, expected, MESSAGE) != 0)
			cr_assert_fail("message %u is wrong", stream->received);
	}
}

Test(pressure, a_paced_sender_outlasts_a_receiver_that_pauses, .init = pair_open)
{
	const uint64_t period = MICROSECONDS(40), began = sim.now;
	struct stream stream = {a, b};
	uint32_t due = 0;

	a->attr.path_mtu = b->attr.path_mtu = IBV_MTU_4096;
	b->attr.min_rnr_timer = RNR_10_US;
	endpoints_connect(a, b);
	while (sim.now < began + MILLISECONDS(70)) {
		if (sim.now < began + MILLISECONDS(5) || sim.now > began + MILLISECONDS(55))
			stream_offer(&stream);
		due = (sim.now - began) / period;
		stream_send(&stream, due);
		sim_step();
		sim.now += 4 * SIM_TICK;
		stream_poll(&stream);
	}
	cr_assert_geq(stream.received + 1, due);
	cr_assert_gt(node_stat(b->node, "send_rnr_err"), 100);
	expect_stat(a->node, "rcvd_rnr_err", node_stat(b->node, "send_rnr_err"));
	expect_stat(a->node, "rcvd_rnr_err", endpoint_stat(a, "rcvd_rnr_err"));
	expect_stat(b->node, "send_rnr_err", endpoint_stat(b, "send_rnr_err"));
	cr_assert_eq(endpoint_stat(endpoint_open(b->node, NULL), "send_rnr_err"), 0);
	expect_stat(a->node, "local_ack_timeout_err", 0);
}

static uint64_t
time_one_rnr(void)
{
	uint64_t began = sim.now, naks = node_stat(a->node, "rcvd_rnr_err");

	post(a, request(a, b, IBV_WR_SEND, 8));
	sim_settle();
	post_receive(b, 0, 8);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "rcvd_rnr_err", naks + 1);
	return sim.now - began;
}

Test(pressure, the_rnr_timer_0_is_the_longest_and_can_be_changed_in_rts, .init = pair_open)
{
	uint64_t wait;

	b->attr.min_rnr_timer = RNR_655_MS;
	endpoints_connect(a, b);
	wait = time_one_rnr();
	cr_assert(wait >= MICROSECONDS(655360) && wait < MILLISECONDS(660));

	b->attr.min_rnr_timer = RNR_640_US;
	cr_assert_eq(prdma_modify_qp(b->qp, &b->attr, IBV_QP_MIN_RNR_TIMER), 0);
	wait = time_one_rnr();
	cr_assert(wait >= MICROSECONDS(640) && wait < MICROSECONDS(700));
	cr_assert_eq(endpoint_stat(a, "rnr_wait_us"), 655360 + 640);
}

Test(pressure, endless_rnr_retries_leave_other_qps_alone, .init = pair_connect)
{
	struct endpoint *patient = endpoint_open(a->node, NULL),
			*deaf = endpoint_open(b->node, NULL);
	struct endpoint *hasty = endpoint_open(a->node, NULL), *idle = endpoint_open(b->node, NULL);

	hasty->attr.rnr_retry = 2;
	endpoints_connect(patient, deaf);
	endpoints_connect(hasty, idle);
	post(patient, request(patient, deaf, IBV_WR_SEND, 8));
	post(hasty, request(hasty, idle, IBV_WR_SEND, 8));
	for (unsigned int round = 0; round < 10; round++) {
		expect_traffic(a, b);
		sim_run_for(MILLISECONDS(20));
	}
	expect_completion(hasty, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_cause(hasty, "had no receive posted, with rnr_retry 2");
	expect_no_completion(patient);
	cr_assert_gt(node_stat(a->node, "rcvd_rnr_err"), 256);

	post_receive(deaf, 0, 8);
	expect_completion(patient, IBV_WC_SUCCESS);
}

Test(pressure, two_deep_senders_share_a_small_lossy_ring_until_it_is_cut)
{
	const uint32_t total = 500;
	struct stream streams[2];
	struct node *target;

	sim_start(5);
	sim.ring_size = 32;
	target = sim_add_node(1, "");
	sim.ring_size = 256;
	for (unsigned int i = 0; i < RTE_DIM(streams); i++) {
		streams[i] = (struct stream){endpoint_open(sim_add_node(1, ""), NULL),
					     endpoint_open(target, NULL)};
		endpoints_connect(streams[i].from, streams[i].to);
	}
	sim.faults.loss = 1;
	while (streams[0].completed < total || streams[1].completed < total) {
		for (unsigned int i = 0; i < RTE_DIM(streams); i++) {
			stream_poll(&streams[i]);
			stream_offer(&streams[i]);
			stream_send(&streams[i], total);
		}
		sim_step();
	}

	sim.faults.loss = 100;
	for (struct stream *stream = streams; stream < streams + RTE_DIM(streams); stream++) {
		const struct node *node = stream->from->node;

		cr_assert_eq(stream->received, total);
		cr_assert_gt(node_stat(node, "rcvd_seq_err") + node_stat(node, "selective_losses") +
				     node_stat(node, "local_ack_timeout_err"),
			     stream->from->attr.retry_cnt + 1U);
		stream_send(stream, total + QUEUE_DEPTH);
		expect_completion(stream->from, IBV_WC_RETRY_EXC_ERR);
		for (unsigned int i = 1; i < QUEUE_DEPTH; i++)
			expect_completion(stream->from, IBV_WC_WR_FLUSH_ERR);
		expect_cause(stream->from, "at 192.0.2.1 since PSN 2256");
	}
}

static bool
carry_no_jumbo_frames(struct node *from __rte_unused, struct rte_mbuf *frame)
{
	return frame->data_len <= RTE_ETHER_HDR_LEN + RTE_ETHER_MTU;
}

Test(pressure, a_switch_that_drops_jumbo_frames_is_suspected, .init = pair_open)
{
	/* The short last packet of the second message gets through, and draws a NAK. */
	static const struct {
		uint32_t length;
		uint8_t retry_cnt;
		const char *cause;
	} cases[] = {
		{MESSAGE, 7, "no answer from QP 17 at 192.0.2.2 since PSN 256"},
		{MESSAGE + 1, 0, "192.0.2.2 answers, but PSN 256 was lost more often"},
	};

	sim.filter = carry_no_jumbo_frames;
	a->attr.path_mtu = b->attr.path_mtu = IBV_MTU_4096;
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		a->attr.retry_cnt = cases[i].retry_cnt;
		endpoints_connect(a, b);
		post(a, request(a, b, IBV_WR_RDMA_WRITE, cases[i].length));
		expect_completion(a, IBV_WC_RETRY_EXC_ERR);
		expect_cause(a, cases[i].cause);
		expect_cause(a, "does the whole path carry jumbo frames?");
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_set_state(b, IBV_QPS_RESET);
	}
}

Test(pressure, responses_may_carry_the_bits_that_hardware_sets, .init = script_connect)
{
	static const struct {
		enum ibv_wr_opcode request;
		struct script_packet response;
	} exchanges[] = {
		{IBV_WR_SEND, {OP_ACK, .syndrome = SYNDROME_ACK}},
		{IBV_WR_SEND, {OP_ACK, .syndrome = 0}}, /* no credits */
		{IBV_WR_RDMA_READ, {OP_READ_RESPONSE_ONLY, .payload_len = 8, .syndrome = 5}},
		{IBV_WR_ATOMIC_FETCH_AND_ADD, {OP_ATOMIC_ACK, .syndrome = 5}},
	};
	/* None, MigReq, solicited, BECN, and the reserved bits beside AckReq. */
	static const uint8_t bits[][2] = {{1, 0}, {1, 0x40}, {1, 0x80}, {4, 0x40}, {8, 0x7f}};
	uint32_t psn = FIRST_PSN;

	for (unsigned int e = 0; e < RTE_DIM(exchanges); e++) {
		for (unsigned int i = 0; i < RTE_DIM(bits); i++) {
			struct script_packet response = exchanges[e].response;
			struct raw_frame *frame;

			post(a, request(a, a, exchanges[e].request, 8));
			sim_settle();
			response.psn = psn++;
			frame = script_build(&response);
			frame->bytes[AT_BTH + bits[i][0]] |= bits[i][1];
			frame_mend_icrc(frame);
			script_inject(frame);
			expect_completion(a, IBV_WC_SUCCESS);
		}
	}
}
