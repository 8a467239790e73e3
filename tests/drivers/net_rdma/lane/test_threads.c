/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Real threads: one polls each of two lanes, while others post, poll CQs and make control calls.
 * The QPs talk to each other on one device, from lane to lane.
 */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "sim/pollers.h"

TestSuite(threads_lanes, .init = pollers_start, .fini = pollers_stop, .timeout = 200);

enum {
	ADDERS = 3,
	ADDS = 2000,
	BATCH = 20
};

static struct endpoint *senders[POLLED_LANES];
static atomic_uint seen[ADDERS * ADDS];

/* It takes as many completions as it posted, though not its own. */
static void *
add_up(void *adder)
{
	for (unsigned int i = 0; i < ADDS; i += BATCH) {
		for (unsigned int j = i; j < i + BATCH; j++) {
			uint64_t *result = (uint64_t *)a->memory + (uintptr_t)adder * ADDS + j;
			struct ibv_sge sge = {(uintptr_t)result, 8, a->key};
			struct ibv_send_wr wr = {
				(uintptr_t)result,
				.sg_list = &sge,
				.num_sge = 1,
				.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				.send_flags = IBV_SEND_SIGNALED,
				.wr.atomic = {(uintptr_t)b->memory, 1, 0, b->key},
			};

			post(senders[j % POLLED_LANES], &wr);
		}
		for (unsigned int j = 0; j < BATCH; j++) {
			struct ibv_wc wc = wait_for(a->cq);

			if (wc.status == IBV_WC_SUCCESS)
				seen[*(uint64_t *)(uintptr_t)wc.wr_id % RTE_DIM(seen)]++;
		}
	}
	return NULL;
}

Test(threads_lanes, atomics_stay_atomic_across_lanes_that_share_a_cq)
{
	pthread_t adders[ADDERS];

	a = senders[0] = open_on_lane(0, NULL, NULL);
	senders[1] = open_on_lane(1, a->cq, NULL);
	b = open_on_lane(1, NULL, NULL);
	*(uint64_t *)b->memory = 0;
	connect_both(a, b);
	connect_both(senders[1], open_on_lane(0, NULL, NULL));

	for (uintptr_t i = 0; i < ADDERS; i++)
		cr_assert_eq(pthread_create(&adders[i], NULL, add_up, (void *)i), 0);
	for (unsigned int i = 0; i < ADDERS; i++)
		pthread_join(adders[i], NULL);
	for (unsigned int value = 0; value < RTE_DIM(seen); value++)
		if (seen[value] != 1)
			cr_assert_fail("%u was fetched %u times", value, seen[value]);
	cr_assert_eq(*(uint64_t *)b->memory, RTE_DIM(seen));
}

Test(threads_lanes, memory_can_be_unmapped_as_soon_as_it_is_deregistered)
{
	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	for (unsigned int round = 0; round < 40; round++) {
		uint8_t *pages = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		struct prdma_mr *mr = prdma_reg_mr(polled_node->pd, pages, BUFFER_SIZE, ACCESS_ALL);
		struct ibv_send_wr *wr = request(
			a, b, round % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, BUFFER_SIZE);
		uint64_t before = node_stat(polled_node, "rcvd_pkts");
		enum ibv_wc_status status;

		connect_both(a, b);
		wr->wr.rdma.remote_addr = (uintptr_t)pages;
		wr->wr.rdma.rkey = prdma_mr_rkey(mr);
		post(a, wr);
		while (node_stat(polled_node, "rcvd_pkts") < before + 10)
			sched_yield();
		cr_assert_eq(prdma_dereg_mr(mr), 0);
		cr_assert_eq(mprotect(pages, BUFFER_SIZE, PROT_NONE), 0);

		status = wait_for(a->cq).status;
		cr_assert(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR, "%d",
			  status);
		munmap(pages, BUFFER_SIZE);
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_set_state(b, IBV_QPS_RESET);
		/* Packets of this round may still be on their way. */
		a->attr.sq_psn = b->attr.rq_psn += 0x10000;
	}
}

Test(threads_lanes, tables_grow_and_qps_go_under_traffic)
{
	struct prdma_qp *qps[150];

	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(a, b);
	fill(a->memory, 100000, 0);
	for (unsigned int i = 0; i < 2 * RTE_DIM(qps); i++) {
		post(a, request(a, b, IBV_WR_RDMA_WRITE, 100000));
		if (i < RTE_DIM(qps)) {
			qps[i] = prdma_create_qp(
				polled_node->pd,
				&(struct prdma_qp_init_attr){0, IBV_QPT_RC, a->cq, a->cq});
			cr_assert_not_null(prdma_reg_mr(polled_node->pd, b->memory, 1, 0));
		} else {
			cr_assert_eq(prdma_destroy_qp(qps[i - RTE_DIM(qps)]), 0);
		}
		cr_assert_eq(wait_for(a->cq).status, IBV_WC_SUCCESS);
	}
	cr_assert(memcmp(a->memory, b->memory, 100000) == 0);
}

Test(threads_lanes, whoever_sees_the_last_byte_of_a_write_sees_the_rest)
{
	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(a, b);
	for (unsigned int round = 0; round < 200; round++) {
		static const uint32_t lengths[] = {9, 1023, 1024, 1025, 2049};
		uint32_t length = lengths[round % RTE_DIM(lengths)];
		/* An odd end is stored as a byte, which ThreadSanitizer can pair with our load. */
		uint8_t *target = b->memory + (size_t)round * 4096 + (length % 2 == 0);
		struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, length);

		memset(a->memory, (int)round, length);
		wr->wr.rdma.remote_addr = (uintptr_t)target;
		post(a, wr);
		while (__atomic_load_n(&target[length - 1], __ATOMIC_ACQUIRE) != round)
			sched_yield();
		cr_assert(memcmp(target, a->memory, length) == 0);
		cr_assert_eq(wait_for(a->cq).status, IBV_WC_SUCCESS);
	}
}
