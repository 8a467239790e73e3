/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* With late_ack=1, an ACK waits for the next poll, or for whatever might prevent one. */

#include "sim/script.h"

static void
receive_a_send(void)
{
	struct ibv_wc wc;

	pair_open_with("late_ack=1");
	endpoints_connect(a, b);
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	expect_completion(a, IBV_WC_SUCCESS);
	post(b, request(b, a, IBV_WR_RDMA_WRITE, 8));
	expect_completion(b, IBV_WC_SUCCESS);

	post_receive(b, 0, 8);
	post(a, request(a, b, IBV_WR_SEND, 8));
	sim_step();
	record_start();
	while (prdma_poll_cq(b->cq, 1, &wc) == 0)
		sim_step();
	cr_assert_eq(record_count(), 0);
}

TestSuite(late_ack, .init = receive_a_send, .fini = endpoints_stop, .timeout = 60);

Test(late_ack, it_follows_the_answer)
{
	post(b, request(b, a, IBV_WR_RDMA_WRITE, 8));
	sim_step();
	expect_packet(OP_WRITE_ONLY, FIRST_PSN + 1);
	expect_ack(SYNDROME_ACK, FIRST_PSN + 1);
}

Test(late_ack, it_needs_no_answer)
{
	sim_step();
	expect_ack(SYNDROME_ACK, FIRST_PSN + 1);
}

Test(late_ack, it_leaves_before_its_qp_is_halted)
{
	endpoint_set_state(b, IBV_QPS_ERR);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "retransmitted_pkts", 0);
}

Test(late_ack, it_leaves_before_its_qp_is_reset)
{
	endpoint_set_state(b, IBV_QPS_RESET);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(late_ack, it_leaves_before_its_qp_is_destroyed)
{
	cr_assert_eq(prdma_destroy_qp(b->qp), 0);
	expect_completion(a, IBV_WC_SUCCESS);
}
