/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "drivers/net_rdma/frames.h"
#include "sim/endpoint.h"

TestSuite(posted_mbuf, .fini = endpoints_stop, .timeout = 60);

static uint8_t pattern[BUFFER_SIZE / 8];

/* Its bytes are those of "pattern" from "start" on. The sizes end with a negative one. */
static struct rte_mbuf *
chain_of(uint32_t start, const int *sizes)
{
	struct rte_mbuf *chain = NULL;

	fill(pattern, sizeof(pattern), 3);
	for (; *sizes >= 0; start += *sizes++) {
		struct rte_mbuf *segment = sim_frame(pattern + start, *sizes);

		if (chain == NULL)
			chain = segment;
		else
			cr_assert_eq(rte_pktmbuf_chain(chain, segment), 0);
	}
	return chain;
}

#define CHAIN(start, ...) chain_of(start, (const int[]){__VA_ARGS__, -1})

static int
post_with(struct ibv_send_wr *wr, struct rte_mbuf *mbuf)
{
	wr->sg_list->addr = (uintptr_t)pattern;
	wr->sg_list->lkey = 0;
	return prdma_post_send_mbufs(a->qp, wr, &mbuf, NULL);
}

static void
expect_every_shape_to_arrive(void)
{
	static const int shapes[][6] = {
		{0, -1},    {1, -1},	      {61, -1},
		{4096, -1}, {0, 3000, 0, -1}, {1, 2, 4397, 1023, 4400, -1},
	};
	static const uint32_t headers[] = {0, 1, 16, 512};

	for (unsigned int i = 0; i < RTE_DIM(shapes) * RTE_DIM(headers) * 2; i++) {
		uint32_t header = headers[i / 2 % RTE_DIM(headers)];
		struct rte_mbuf *mbuf = chain_of(header, shapes[i / 2 / RTE_DIM(headers)]);
		uint32_t length = header + mbuf->pkt_len;

		memset(b->memory, UNTOUCHED, length + 1);
		post_receive(b, 0, length);
		cr_assert_eq(
			post_with(request(a, b, i % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM,
					  header),
				  mbuf),
			0, "%s", prdma_last_error());
		cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).byte_len, length);
		expect_completion(a, IBV_WC_SUCCESS);
		cr_assert(memcmp(b->memory, pattern, length) == 0 && b->memory[length] == UNTOUCHED,
			  "case %u", i);
	}
}

Test(posted_mbuf, a_header_and_a_chain_arrive_without_a_copy)
{
	pair_open_with("zero_copy=1");
	endpoints_connect(a, b);
	expect_every_shape_to_arrive();
	cr_assert_gt(node_stat(a->node, "zero_copy_pkts"), 100);
	cr_assert_eq(node_drops(b->node), 0);
}

Test(posted_mbuf, and_with_one)
{
	pair_open_with("zero_copy=0");
	endpoints_connect(a, b);
	expect_every_shape_to_arrive();
	expect_stat(a->node, "zero_copy_pkts", 0);
}

Test(posted_mbuf, and_through_loss, .init = pair_connect)
{
	sim.faults = (struct faults){.loss = 5, .duplication = 2, .corruption = 2};
	expect_every_shape_to_arrive();
	cr_assert_gt(node_stat(a->node, "retransmitted_pkts"), 0);
	cr_assert_gt(node_stat(a->node, "zero_copy_pkts"), 0);
}

Test(posted_mbuf, and_at_the_same_port)
{
	sim_start(1);
	a = endpoint_open(sim_add_node(1, "zero_copy=1"), NULL);
	b = endpoint_open(a->node, NULL);
	endpoints_connect(a, b);
	expect_every_shape_to_arrive();
}

Test(posted_mbuf, a_datagram_carries_one)
{
	sim_start(1);
	a = aim(open_ud(sim_add_node(1, ""), 0), "192.0.2.2", 0);
	b = open_ud(sim_add_node(1, ""), 0);
	post_receive(b, 0, 8192);
	cr_assert_eq(post_with(datagram(a, endpoint_ah(a), prdma_qp_num(b->qp), 5), CHAIN(5, 2000)),
		     0);
	cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).byte_len, GRH_LEN + 2005);
	cr_assert_arr_eq(b->memory + GRH_LEN, pattern, 2005);

	cr_assert_eq(post_with(datagram(a, endpoint_ah(a), 99, 0), CHAIN(0, 4097)), 0);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_LOC_LEN_ERR);
}

Test(posted_mbuf, one_that_is_also_forwarded_is_left_as_it_was, .init = pair_connect)
{
	struct rte_mbuf *mbuf = CHAIN(0, 4000), before = *mbuf;

	rte_mbuf_refcnt_update(mbuf, 1);
	cr_assert_eq(post_with(request(a, b, IBV_WR_RDMA_WRITE, 0), mbuf), 0);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(mbuf, &before, sizeof(before));
	cr_assert_arr_eq(rte_pktmbuf_mtod(mbuf, void *), pattern, 4000);
	rte_pktmbuf_free(mbuf);
}

Test(posted_mbuf, it_is_freed_however_the_request_ends, .init = pair_connect)
{
	b->node->stopped = true;
	for (unsigned int ending = 0; ending < 4; ending++) {
		cr_assert_eq(post_with(request(a, b, IBV_WR_SEND, 0), CHAIN(0, 10, 20)), 0);
		sim_settle();
		cr_assert_eq(rte_mempool_in_use_count(sim.pool), 2);
		if (ending == 0)
			expect_completion(a, IBV_WC_RETRY_EXC_ERR);
		else if (ending < 3)
			endpoint_set_state(a, ending == 1 ? IBV_QPS_ERR : IBV_QPS_RESET);
		else
			cr_assert_eq(prdma_destroy_qp(a->qp), 0);
		cr_assert_eq(rte_mempool_in_use_count(sim.pool), 0, "ending %u", ending);
		if (ending < 3) {
			endpoint_set_state(a, IBV_QPS_RESET);
			endpoint_connect_to(a, 1, prdma_qp_num(b->qp));
		}
	}
}

Test(posted_mbuf, one_that_is_refused_stays_the_callers, .init = pair_connect)
{
	struct rte_mbuf *mbufs[] = {CHAIN(0, 8), NULL, CHAIN(0, 8, 8)};
	struct ibv_sge sge = sge_at(a, 0, 8);
	struct ibv_send_wr list[3], *bad;

	for (unsigned int i = 0; i < 3; i++) {
		list[i] = *request(a, b, i < 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 8);
		list[i].sg_list = &sge;
		list[i].next = i < 2 ? &list[i + 1] : NULL;
	}
	expect_refusal(prdma_post_send_mbufs(a->qp, list, mbufs, &bad), EINVAL, "and no READ");
	cr_assert_eq(bad, &list[2]);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, 16);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, 8);

	expect_refusal(post_with(request(a, b, IBV_WR_SEND, 513), mbufs[2]), EINVAL,
		       "over its max_inline_data");
	mbufs[2]->pkt_len++;
	expect_refusal(post_with(request(a, b, IBV_WR_SEND, 0), mbufs[2]), EINVAL, "pkt_len");
	mbufs[2]->pkt_len--;
	while (mbufs[2]->nb_segs <= PRDMA_MAX_MBUF_SEGMENTS)
		rte_pktmbuf_chain(mbufs[2], CHAIN(0, 1));
	expect_refusal(post_with(request(a, b, IBV_WR_SEND, 0), mbufs[2]), EINVAL,
		       "more than 31 segments");
	expect_refusal(prdma_post_send_mbufs(a->qp, list, NULL, &bad), EINVAL, "mbufs");
	expect_refusal(prdma_post_send_mbufs(a->qp, list, mbufs, NULL), EINVAL, "needs bad_wr");
	rte_pktmbuf_free(mbufs[2]);
}
