/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a peer with fixed settings needs: chosen numbers and keys, and receives that refill. */

#include <stdlib.h>

#include "device.h"
#include "drivers/net_rdma/frames.h"
#include "drivers/net_rdma/ports/fabric/members.h"

TestSuite(fixed_peer, .fini = endpoints_stop, .timeout = 60);

static struct prdma_qp *
try_qp(struct endpoint *beside, struct prdma_qp_init_attr attr)
{
	attr.send_cq = attr.recv_cq = beside->cq;
	attr.qp_type = attr.qp_type != 0 ? attr.qp_type : IBV_QPT_RC;
	return prdma_create_qp(beside->node->pd, &attr);
}

#define TRY_QP(beside, ...) try_qp(beside, (struct prdma_qp_init_attr){__VA_ARGS__})
#define NUMBERED(beside, number) TRY_QP(beside, PRDMA_QP_INIT_QP_NUM, .qp_num = (number))

static struct prdma_mr *
keyed(size_t offset, uint32_t key)
{
	return prdma_reg_mr_key(b->node->pd, b->memory + offset, 1, 0,
				ACCESS_ALL | IBV_ACCESS_MW_BIND, key);
}

static void
write_by_key(uint32_t key, uint8_t byte, enum ibv_wc_status status)
{
	struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 1);

	a->memory[0] = byte;
	wr->wr.rdma.remote_addr = 0;
	wr->wr.rdma.rkey = key;
	post(a, wr);
	expect_completion(a, status);
}

Test(fixed_peer, numbers_that_share_their_low_bits_each_get_their_packets, .init = pair_open)
{
	static const uint32_t numbers[] = {0x300,   0x100,    0x200,	    2,
					   0x10002, 0xfffffe, 0x11 + 0x4000};
	struct endpoint *ends[RTE_DIM(numbers)][2];

	for (unsigned int i = 0; i < RTE_DIM(numbers); i++) {
		ends[i][0] = endpoint_open(a->node, NULL);
		ends[i][1] =
			endpoint_open(b->node, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_QP_NUM,
									    .qp_num = numbers[i]});
		cr_assert_eq(prdma_qp_num(ends[i][1]->qp), numbers[i]);
		endpoints_connect(ends[i][0], ends[i][1]);
	}
	/* The table grows, and the numbers that go in turn pass all of the low ones. */
	for (unsigned int i = 0; i < 1000; i++) {
		uint32_t number = prdma_qp_num(TRY_QP(b, 0));

		cr_assert(number != 0x100 && number != 0x200 && number != 0x300);
	}
	for (unsigned int i = 0; i < RTE_DIM(numbers); i++) {
		expect_traffic(ends[i][0], ends[i][1]);
		expect_null(NUMBERED(b, numbers[i]), EEXIST, "is in use");
		cr_assert_eq(prdma_destroy_qp(ends[i][1]->qp), 0);
		cr_assert_eq(prdma_destroy_qp(NUMBERED(b, numbers[i])), 0);
	}
	post(ends[1][0], request(ends[1][0], ends[1][1], IBV_WR_RDMA_WRITE, 1));
	expect_completion(ends[1][0], IBV_WC_RETRY_EXC_ERR);
	cr_assert_gt(node_stat(b->node, "drop_no_qp"), 0);
}

Test(fixed_peer, numbers_that_cannot_be_had_are_refused, .init = pair_open)
{
	expect_null(NUMBERED(b, prdma_qp_num(b->qp)), EEXIST, "QP number 17 (0x11) is in use");
	expect_null(NUMBERED(b, 0), EINVAL, "for management");
	expect_null(NUMBERED(b, 1), EINVAL, "for management");
	expect_null(NUMBERED(b, 0xffffff), EINVAL, "for groups");
	expect_null(NUMBERED(b, 0x1000002), EINVAL, "not from 2 to 0xfffffe");
	expect_null(TRY_QP(b, PRDMA_QP_INIT_QP_NUM | PRDMA_QP_INIT_SPECIAL, IBV_QPT_UD,
			   .special_port = 1, .qp_num = 5),
		    EINVAL, "special_qp_num");
}

Test(fixed_peer, a_chosen_number_goes_to_the_lane_that_it_is_steered_to)
{
	sim_start(1);
	b = endpoint_open(sim_add_node(4, ""), NULL);
	transport_port_of(b->node->dev, 1)->steering_mask = 3;
	for (uint32_t number = 0x107; number >= 0x100; number--)
		cr_assert_eq(prdma_qp_lane(NUMBERED(b, number)), number & 3);
	cr_assert_eq(prdma_qp_lane(TRY_QP(b, PRDMA_QP_INIT_QP_NUM | PRDMA_QP_INIT_LANE, .lane = 2,
					  .qp_num = 0x200)),
		     2);
}

Test(fixed_peer, any_set_of_keys_works, .init = pair_connect)
{
	const uint32_t keys[] = {2, 1, 3, 0, 0x100, 0x4000, 0x8000, UINT32_MAX, b->key ^ 1};
	struct prdma_mr *mrs[RTE_DIM(keys)];

	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		mrs[i] = keyed(i, keys[i]);
		cr_assert(prdma_mr_rkey(mrs[i]) == keys[i] && prdma_mr_lkey(mrs[i]) == keys[i]);
	}
	for (unsigned int i = 0; i < 200; i++)
		cr_assert_not_null(prdma_reg_mr(b->node->pd, b->memory, 1, 0));
	for (unsigned int i = 0; i < RTE_DIM(keys); i++) {
		write_by_key(keys[i], i, IBV_WC_SUCCESS);
		cr_assert(b->memory[i] == i && b->memory[i + 1] == UNTOUCHED);
		expect_null(keyed(0, keys[i]), EEXIST, "is in use");
		/* Those that it has displaced outlive it. */
		cr_assert_eq(prdma_dereg_mr(mrs[i]), 0);
	}
	expect_null(keyed(0, b->key), EEXIST, "is in use");
	expect_traffic(a, b);
	cr_assert(keyed(100, 3) != NULL && keyed(101, 2) != NULL);
	write_by_key(2, 7, IBV_WC_SUCCESS);
	cr_assert_eq(b->memory[101], 7);
	write_by_key(1, 0, IBV_WC_REM_ACCESS_ERR);
}

Test(fixed_peer, a_window_has_all_its_tags_and_binds_to_a_displaced_region, .init = pair_connect)
{
	struct prdma_mw *mw = prdma_alloc_mw(b->node->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED};

	expect_null(keyed(0, prdma_mw_rkey(mw) ^ 0x55), EEXIST, "by a region or a window");
	cr_assert_not_null(keyed(0, 1));
	bind.bind_info = (struct ibv_mw_bind_info){prdma_mr_for_wr(keyed(9, 2)), 0, 1,
						   IBV_ACCESS_REMOTE_WRITE};
	cr_assert_eq(prdma_bind_mw(b->qp, mw, &bind), 0);
	expect_completion(b, IBV_WC_SUCCESS);
	write_by_key(prdma_mw_rkey(mw), 5, IBV_WC_SUCCESS);
	cr_assert_eq(b->memory[9], 5);
}

Test(fixed_peer, a_fabric_refuses_what_it_cannot_give)
{
	sim_start(1);
	b = endpoint_open(add_member(""), NULL);
	expect_null(NUMBERED(b, 0x100), EOPNOTSUPP, "lease them");
	expect_null(keyed(0, 1), EOPNOTSUPP, "on a fabric");
	expect_null(TRY_QP(b, PRDMA_QP_INIT_MBUFS, .cap.max_recv_wr = 1), EOPNOTSUPP, "not mbufs");
}

Test(fixed_peer, a_queue_refills_on_a_fabric_too)
{
	const struct prdma_qp_init_attr refilled = {PRDMA_QP_INIT_REFILL, .cap = {1, 2}};

	sim_start(1);
	a = member_endpoint(add_member(""), IBV_QPT_RC, LOOPBACK);
	b = endpoint_open(add_member(""), &refilled);
	b->attr = a->attr;
	endpoints_connect(a, b);
	for (unsigned int i = 0; i < 10; i++) {
		post(a, request(a, b, IBV_WR_RDMA_WRITE_WITH_IMM, 8 + i));
		cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).byte_len, 8 + i);
		expect_completion(a, IBV_WC_SUCCESS);
	}
}

static void
connect_refilled(enum ibv_qp_type type, uint32_t depth)
{
	struct prdma_cq *cq;

	sim_start(1);
	a = open_typed(sim_add_node(1, ""), type);
	cq = prdma_create_cq(sim_add_node(1, "")->ctx,
			     &(struct prdma_cq_init_attr){.cqe = depth + 1});
	b = endpoint_open(&sim.nodes[1], &(struct prdma_qp_init_attr){PRDMA_QP_INIT_REFILL, type,
								      cq, .cap = {1, depth}});
	endpoints_connect(a, b);
}

static void
write_numbered(uint32_t from, uint32_t to)
{
	for (uint32_t i = from; i < to; i++) {
		struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE_WITH_IMM, 3000);

		wr->imm_data = i;
		post(a, wr);
	}
	sim_settle();
}

static void
expect_numbered(uint32_t from, uint32_t to)
{
	for (uint32_t i = from; i < to; i++) {
		struct ibv_wc wc = expect_completion(b, IBV_WC_SUCCESS);

		cr_assert(wc.imm_data == i && wc.byte_len == 3000 && wc.wr_id == 0);
		cr_assert(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && prdma_wc_mbuf(&wc) == NULL);
	}
	expect_no_completion(b);
}

static void
expect_told_to_poll(void)
{
	struct prdma_qp_status status;

	cr_assert_eq(prdma_query_qp_status(b->qp, &status, sizeof(status)), 0);
	cr_assert(status.troubled && status.receives_posted == 0, "%s", status.reason);
	cr_assert_str_eq(status.advice, "poll its CQ sooner, or raise max_recv_wr");
}

Test(fixed_peer, an_rc_sender_waits_until_completions_are_polled)
{
	connect_refilled(IBV_QPT_RC, 5);
	write_numbered(0, 100);
	expect_stat(b->node, "rdma_recvs", 5);
	expect_told_to_poll();
	expect_numbered(0, 100);
	cr_assert_gt(node_stat(b->node, "send_rnr_err"), 0);
	expect_stat(b->node, "cq_overruns", 0);
}

Test(fixed_peer, on_uc_what_finds_the_queue_unpolled_is_counted)
{
	connect_refilled(IBV_QPT_UC, 5);
	write_numbered(0, 8);
	expect_stat(b->node, "drop_no_receive", 3);
	expect_told_to_poll();
	expect_numbered(0, 5);
	write_numbered(8, 13);
	expect_numbered(8, 13);
}

Test(fixed_peer, the_error_state_flushes_one_receive_and_a_reset_refills)
{
	connect_refilled(IBV_QPT_UC, 5);
	write_numbered(0, 5);
	endpoint_set_state(b, IBV_QPS_ERR);
	endpoint_set_state(b, IBV_QPS_ERR);
	for (unsigned int i = 0; i < 6; i++)
		expect_completion(b, i < 5 ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(b);
	endpoint_set_state(b, IBV_QPS_RESET);
	endpoint_connect_to(b, 0, prdma_qp_num(a->qp));
	write_numbered(5, 10);
	expect_numbered(5, 10);
}

Test(fixed_peer, a_queue_that_refills_takes_no_posts_and_no_data)
{
	struct prdma_srq *srq;

	connect_refilled(IBV_QPT_RC, 5);
	srq = prdma_create_srq(b->node->pd, &(struct prdma_srq_init_attr){.attr = {1, 1}});
	expect_refusal(prdma_post_recv(b->qp, &(struct ibv_recv_wr){0}, NULL), EINVAL,
		       "fills itself");
	expect_null(TRY_QP(b, PRDMA_QP_INIT_REFILL), EINVAL, "max_recv_wr is 0");
	expect_null(TRY_QP(b, PRDMA_QP_INIT_REFILL, IBV_QPT_UD), EINVAL, "does not take");
	expect_null(TRY_QP(b, PRDMA_QP_INIT_REFILL | PRDMA_QP_INIT_SRQ, .srq = srq), EINVAL,
		    "takes no srq");
	post(a, request(a, b, IBV_WR_SEND_WITH_IMM, 0));
	cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).imm_data,
		     request(a, b, IBV_WR_SEND_WITH_IMM, 0)->imm_data);
	post(a, request(a, b, IBV_WR_SEND, 1));
	expect_completion(b, IBV_WC_LOC_LEN_ERR);
}

#define CONNECT(end, ...) prdma_connect_qp((end)->qp, &(struct prdma_connect_attr){__VA_ARGS__})

Test(fixed_peer, one_call_connects_by_either_ip_version)
{
	static const char *const peers[][2] = {{"192.0.2.2", "192.0.2.1"},
					       {"2001:db8::2", "2001:db8::1"}};

	sim_start(1);
	sim_add_node(1, DUAL_STACK(1));
	sim_add_node(1, DUAL_STACK(2));
	for (unsigned int i = 0; i < RTE_DIM(peers); i++) {
		a = endpoint_open(&sim.nodes[0], NULL);
		b = endpoint_open(&sim.nodes[1], NULL);
		cr_assert_eq(CONNECT(a, 0, prdma_qp_num(b->qp), peers[i][0], .sq_psn = 9), 0);
		cr_assert_eq(CONNECT(b, 0, prdma_qp_num(a->qp), peers[i][1], .rq_psn = 9,
				     .access = ACCESS_ALL),
			     0);
		expect_traffic(a, b);
	}
	expect_refusal(CONNECT(a, .peer = "192.0.2.2"), EINVAL, "reset it first");
	cr_assert_eq(endpoint_state(a), IBV_QPS_RTS);
}

Test(fixed_peer, a_connection_that_is_refused_leaves_the_qp_in_reset, .init = pair_open)
{
	struct endpoint *ud = open_typed(a->node, IBV_QPT_UD);

	expect_refusal(CONNECT(a, 0), EINVAL, "peer is NULL");
	expect_refusal(CONNECT(a, 1), EOPNOTSUPP, "comp_mask");
	expect_refusal(CONNECT(a, .peer = "fpga"), EINVAL, "no IP address");
	expect_refusal(CONNECT(a, .peer = "2001:db8::2"), ENETUNREACH, "no route");
	expect_refusal(CONNECT(a, .peer = "192.0.2.2", .path_mtu = 1500), EINVAL, "not 256");
	expect_refusal(CONNECT(a, .peer = "192.0.2.2", .port_num = 2), EINVAL, "port");
	expect_refusal(CONNECT(a, .peer = "192.0.2.2", .dest_qp_num = 1 << 24), EINVAL,
		       "dest_qp_num");
	cr_assert_eq(endpoint_state(a), IBV_QPS_RESET);
	expect_refusal(CONNECT(ud, .peer = "192.0.2.2"), EINVAL, "has no peer");
	cr_assert(CONNECT(ud, .qkey = 1) == 0 && endpoint_state(ud) == IBV_QPS_RTS);
}
