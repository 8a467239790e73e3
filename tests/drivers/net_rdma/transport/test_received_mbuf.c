/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* sim_stop() fails a test that has leaked an mbuf. */

#include "drivers/net_rdma/frames.h"

enum {
	DEPTH = 8,
	MOST_PACKETS = 100,
	MTU = 1024,
};

TestSuite(received_mbuf, .fini = endpoints_stop, .timeout = 60);

static struct endpoint *
open_receiver(struct node *node, enum ibv_qp_type type, uint32_t cqe)
{
	struct prdma_cq *cq = prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = cqe});

	return endpoint_open(node, &(struct prdma_qp_init_attr){
					   PRDMA_QP_INIT_MBUFS | PRDMA_QP_INIT_LANE, type, cq,
					   .cap = {1, DEPTH, 1, MOST_PACKETS}, .lane = 0});
}

static void
connect_pair(enum ibv_qp_type type, unsigned int lanes, const char *devargs)
{
	sim_start(1);
	a = open_typed(sim_add_node(1, ""), type);
	b = open_receiver(sim_add_node(lanes, devargs), type, DEPTH + 1);
	endpoints_connect(a, b);
}

/* The receiver is both "a" and "b". */
static void
connect_to_script(enum ibv_qp_type type, uint32_t cqe)
{
	script_open();
	a = b = open_receiver(a->node, type, cqe);
	script_connect();
}

static struct rte_mbuf *
expect_message(const uint8_t *bytes, uint32_t length)
{
	static uint8_t flat[MOST_PACKETS * MTU];
	struct ibv_wc wc = expect_completion(b, IBV_WC_SUCCESS);
	struct rte_mbuf *mbuf = prdma_wc_mbuf(&wc);
	const char *flaw;

	cr_assert(mbuf != NULL && wc.opcode == IBV_WC_RECV);
	cr_assert(wc.byte_len == length && mbuf->pkt_len == length, "%u, not %u", wc.byte_len,
		  length);
	cr_assert_eq(rte_mbuf_check(mbuf, 1, &flaw), 0, "%s", flaw);
	cr_assert_eq(rte_mbuf_refcnt_read(mbuf), 1);
	cr_assert(length == 0 ||
		  memcmp(rte_pktmbuf_read(mbuf, 0, length, flat), bytes, length) == 0);
	return mbuf;
}

static void
expect_every_length(void)
{
	static const uint32_t lengths[] = {0, 1, 61, MTU, MTU + 1, 5000, MOST_PACKETS * MTU};

	for (unsigned int i = 0; i < 3 * RTE_DIM(lengths); i++) {
		uint32_t length = lengths[i % RTE_DIM(lengths)];
		struct rte_mbuf *mbuf;

		fill(a->memory, length, i);
		post(a, request(a, b, i % 2 ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, length));
		mbuf = expect_message(a->memory, length);
		cr_assert_eq(mbuf->nb_segs, RTE_MAX((length + MTU - 1) / MTU, 1U));
		rte_pktmbuf_free(mbuf);
		expect_completion(a, IBV_WC_SUCCESS);
	}
}

Test(received_mbuf, rc_messages_arrive_whole_through_loss_and_another_lane)
{
	connect_pair(IBV_QPT_RC, 2, "");
	sim.faults = (struct faults){.loss = 3, .duplication = 2, .corruption = 2};
	expect_every_length();
	cr_assert(node_stat(a->node, "retransmitted_pkts") > 0 &&
		  node_stat(b->node, "handed_over_pkts") > 0);
}

Test(received_mbuf, so_do_uc_messages)
{
	connect_pair(IBV_QPT_UC, 1, "");
	expect_every_length();
	cr_assert_eq(node_drops(b->node), 0);
}

Test(received_mbuf, and_behind_an_impairment)
{
	connect_pair(IBV_QPT_RC, 2, "delay=20,reorder=2,drop_rx=1");
	expect_every_length();
}

static struct rte_mbuf *
send_only(uint32_t psn)
{
	const struct raw_frame *frame = script_build(
		&(struct script_packet){.opcode = OP_SEND_ONLY, .psn = psn, .payload_len = 99});

	fill(b->memory, 99, 0);
	return sim_frame(frame->bytes, frame->len);
}

static void
count_frame(void *count, const struct prdma_frame *frame)
{
	*(unsigned int *)count += frame->direction == PRDMA_RX && frame->length > 99;
}

Test(received_mbuf, the_frame_is_not_copied_even_behind_a_tap)
{
	unsigned int seen = 0;

	connect_to_script(IBV_QPT_RC, DEPTH);
	for (uint32_t i = 0; i < 2; i++) {
		struct rte_mbuf *frame = send_only(FIRST_PSN + i);

		sim_deliver(b->node, frame);
		cr_assert_eq(expect_message(b->memory, 99), frame);
		rte_pktmbuf_free(frame);
		cr_assert_eq((i == 0 ? prdma_add_tap : prdma_remove_tap)(b->node->dev, 1,
									 count_frame, &seen),
			     0);
	}
	cr_assert_eq(seen, 1);
}

Test(received_mbuf, a_frame_that_another_holds_is_left_as_it_was)
{
	struct rte_mbuf *frame, before;

	connect_to_script(IBV_QPT_RC, DEPTH);
	frame = send_only(FIRST_PSN);
	rte_mbuf_refcnt_update(frame, 1);
	before = *frame;
	sim_deliver(b->node, frame);
	rte_pktmbuf_free(expect_message(b->memory, 99));
	cr_assert(frame->data_off == before.data_off && frame->pkt_len == before.pkt_len);
	rte_pktmbuf_free(frame);
}

Test(received_mbuf, a_write_with_immediate_data_has_none)
{
	struct ibv_wc wc;

	connect_pair(IBV_QPT_RC, 1, "");
	post(a, request(a, b, IBV_WR_SEND, 1));
	post(a, request(a, b, IBV_WR_RDMA_WRITE_WITH_IMM, 8));
	rte_pktmbuf_free(expect_message(a->memory, 1));
	wc = expect_completion(b, IBV_WC_SUCCESS);
	cr_assert(prdma_wc_mbuf(&wc) == NULL && wc.wr_id == 0 && wc.byte_len == 8);
}

Test(received_mbuf, a_message_of_too_many_packets_is_a_length_error)
{
	connect_pair(IBV_QPT_RC, 1, "");
	post(a, request(a, b, IBV_WR_SEND, MOST_PACKETS * MTU + 1));
	cr_assert_eq(expect_completion(b, IBV_WC_LOC_LEN_ERR).wr_id, 0);
	expect_cause(b, "more packets than the max_recv_sge of 100");
	expect_completion(a, IBV_WC_REM_INV_REQ_ERR);
}

static void
begin_message(uint8_t service, uint32_t psn)
{
	script_send(service | OP_SEND_FIRST, psn, MTU);
	script_send(service | OP_SEND_MIDDLE, psn + 1, MTU);
}

Test(received_mbuf, half_a_message_is_freed_however_it_ends)
{
	connect_to_script(IBV_QPT_RC, DEPTH);
	for (unsigned int ending = 0; ending < 4; ending++) {
		begin_message(SERVICE_RC, FIRST_PSN);
		cr_assert_eq(rte_mempool_in_use_count(sim.pool), 2);
		if (ending == 0)
			script_send(OP_SEND_FIRST, FIRST_PSN + 2, MTU);
		else if (ending < 3)
			endpoint_set_state(b, ending == 1 ? IBV_QPS_ERR : IBV_QPS_RESET);
		else
			cr_assert_eq(prdma_destroy_qp(b->qp), 0);
		cr_assert_eq(rte_mempool_in_use_count(sim.pool), 0, "ending %u", ending);
		if (ending < 2)
			cr_assert_eq(expect_completion(b, IBV_WC_WR_FLUSH_ERR).wc_flags, 0);
		if (ending < 3) {
			endpoint_set_state(b, IBV_QPS_RESET);
			endpoint_connect_to(b, 1, SCRIPT_QPN);
		}
	}
}

Test(received_mbuf, a_broken_uc_message_is_no_part_of_the_next)
{
	connect_to_script(IBV_QPT_UC, DEPTH);
	begin_message(SERVICE_UC, FIRST_PSN);
	script_send(SERVICE_UC | OP_SEND_LAST, FIRST_PSN + 3, 5);
	script_send(SERVICE_UC | OP_SEND_ONLY, FIRST_PSN + 4, 7);
	fill(b->memory, 7, 0);
	rte_pktmbuf_free(expect_message(b->memory, 7));
	cr_assert_eq(rte_mempool_in_use_count(sim.pool), 0);
}

Test(received_mbuf, a_cq_frees_those_that_overrun_it_and_those_left_in_it)
{
	connect_to_script(IBV_QPT_RC, 3);
	for (uint32_t i = 0; i < 6; i++)
		sim_deliver(b->node, send_only(FIRST_PSN + i));
	sim_settle();
	expect_cause(b, "overran");
	cr_assert_eq(prdma_destroy_qp(b->qp), 0);
	cr_assert_eq(rte_mempool_in_use_count(sim.pool), 3);
	rte_pktmbuf_free(expect_message(b->memory, 99));
	cr_assert_eq(prdma_destroy_cq(b->cq), 0);
	cr_assert_eq(rte_mempool_in_use_count(sim.pool), 0);
}

Test(received_mbuf, a_burst_of_like_messages_stops_at_max_recv_wr)
{
	connect_to_script(IBV_QPT_RC, DEPTH);
	for (uint32_t i = 0; i < 3 * DEPTH; i++)
		sim_deliver(b->node, send_only(FIRST_PSN + i));
	expect_ack(SYNDROME_KIND_RNR | b->attr.min_rnr_timer, FIRST_PSN + DEPTH);
	cr_assert_eq(rte_mempool_in_use_count(sim.pool), DEPTH);
	for (uint32_t i = 0; i < DEPTH; i++)
		rte_pktmbuf_free(expect_message(b->memory, 99));
	expect_no_completion(b);
}

/* Takes all but "left" of the pool that the script's frames come from. */
static struct rte_mbuf *
hoard(unsigned int left)
{
	struct rte_mbuf *held = NULL;

	for (unsigned int count = rte_mempool_avail_count(sim.pool); count > left; count--) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(sim.pool);

		mbuf->next = held;
		held = mbuf;
	}
	return held;
}

static void
free_hoard(struct rte_mbuf *held)
{
	while (held != NULL) {
		struct rte_mbuf *next = held->next;

		rte_pktmbuf_free_seg(held);
		held = next;
	}
}

Test(received_mbuf, an_rc_sender_waits_while_the_program_holds_the_pool)
{
	struct prdma_qp_status status;
	struct rte_mbuf *held;

	connect_to_script(IBV_QPT_RC, DEPTH);
	held = hoard(8);
	sim_settle();
	record_start();
	script_send(OP_SEND_ONLY, FIRST_PSN, 99);
	expect_ack(SYNDROME_KIND_RNR | b->attr.min_rnr_timer, FIRST_PSN);
	cr_assert_eq(rte_mempool_avail_count(sim.pool), 8);
	cr_assert_eq(prdma_query_qp_status(b->qp, &status, sizeof(status)), 0);
	cr_assert_not_null(strstr(status.reason, "no mbuf to spare"), "%s", status.reason);
	free_hoard(held);

	/* Within a message, the packet is as if lost. */
	begin_message(SERVICE_RC, FIRST_PSN);
	held = hoard(8);
	script_send(OP_SEND_LAST, FIRST_PSN + 2, 1);
	expect_stat(b->node, "drop_no_buffer", 1);
	free_hoard(held);
	script_send(OP_SEND_LAST, FIRST_PSN + 2, 1);
	cr_assert_eq(prdma_destroy_qp(b->qp), 0);
	cr_assert_eq(rte_mempool_in_use_count(sim.pool), 3);
}

Test(received_mbuf, a_uc_message_is_then_dropped)
{
	struct rte_mbuf *held;

	connect_to_script(IBV_QPT_UC, DEPTH);
	begin_message(SERVICE_UC, FIRST_PSN);
	held = hoard(8);
	script_send(SERVICE_UC | OP_SEND_LAST, FIRST_PSN + 2, 1);
	expect_stat(b->node, "drop_no_buffer", 1);
	cr_assert_eq(rte_mempool_avail_count(sim.pool), 10);
	free_hoard(held);
	expect_no_completion(b);
}

static void
expect_datagram(uint32_t length)
{
	struct rte_mbuf *mbuf = expect_message(a->memory, length);
	const struct rte_ipv4_hdr *ip =
		rte_pktmbuf_mtod_offset(mbuf, const void *, -(int)(mbuf->l3_len + mbuf->l4_len));

	cr_assert(mbuf->l2_len == 14 && mbuf->l3_len == 20 && mbuf->l4_len == 8 + 12 + 8);
	cr_assert_eq(ip->src_addr, RTE_BE32(RTE_IPV4(192U, 0, 2, 1)));
	rte_pktmbuf_free(mbuf);
}

Test(received_mbuf, a_datagram_follows_its_headers_and_each_member_of_a_group_gets_one)
{
	union ibv_gid group = gid_of("239.1.2.3");
	struct endpoint *members[2];

	sim_start(1);
	a = aim(open_ud(sim_add_node(1, ""), 0), "192.0.2.2", 0);
	sim_add_node(1, "");
	for (unsigned int i = 0; i < 2; i++) {
		b = members[i] = open_receiver(&sim.nodes[1], IBV_QPT_UD, DEPTH);
		endpoint_connect_to(b, 0, 0);
		cr_assert_eq(prdma_attach_mcast(b->qp, &group), 0);
	}
	fill(a->memory, 2001, 1);
	post(a, datagram(a, endpoint_ah(a), prdma_qp_num(b->qp), 2001));
	expect_datagram(2001);
	post(a, datagram(a, endpoint_ah(aim(a, "239.1.2.3", 0)), PRDMA_MULTICAST_QPN, 77));
	for (unsigned int i = 0; i < 2; i++) {
		b = members[i];
		expect_datagram(77);
	}
}
