/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Two devices of four lanes, a thread for each lane, and a NIC that never picks the right queue. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "sim/pollers.h"

enum {
	LANES = 4,
	ROUNDS = 40,
	SIZE = 20000,
	/* In the first server's memory, which all of them use. */
	AT_COUNTER = 0,
	AT_WRITES = 4096,
	AT_RECEIVES = AT_WRITES + LANES * SIZE,
	AT_RESULT = 2 * SIZE,
};

static struct endpoint *clients[LANES], *servers[LANES];
static atomic_bool stopping, seen[LANES * ROUNDS];

/* Frames change threads here, and not inside the PMD, where ThreadSanitizer would not see it. */
static struct rte_ring *cables[2][LANES];

static void
carry(struct rte_ring *from, struct rte_ring *to)
{
	void *frame;

	while (rte_ring_dequeue(from, &frame) == 0)
		if (rte_ring_enqueue(to, frame) != 0)
			rte_pktmbuf_free(frame);
}

static bool
turn(unsigned int lane)
{
	bool moved = false;

	for (unsigned int side = 0; side < 2; side++) {
		const struct node *node = &sim.nodes[side];

		carry(cables[side][lane], node->rx[lane]);
		moved |= prdma_poll_lane(node->dev, lane) != 0;
		carry(node->tx[lane], cables[!side][(lane + 1 + side) % LANES]);
	}
	return moved;
}

static void
run_request(unsigned int lane, enum ibv_wr_opcode opcode, size_t local, size_t remote,
	    uint32_t length)
{
	struct ibv_sge sge = sge_at(clients[lane], local, length);
	struct ibv_send_wr wr = {0, NULL, &sge, 1, opcode, IBV_SEND_SIGNALED};
	struct ibv_wc wc;

	wr.wr.rdma.remote_addr = (uintptr_t)b->memory + remote;
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = b->key;
	} else {
		wr.wr.rdma.rkey = b->key;
	}
	post(clients[lane], &wr);
	while (prdma_poll_cq(clients[lane]->cq, 1, &wc) == 0)
		if (!turn(lane))
			sched_yield();
	if (wc.status != IBV_WC_SUCCESS)
		cr_assert_fail("%s", prdma_wc_status_str(wc.status));
}

static void *
run_lane(void *arg)
{
	unsigned int lane = (uintptr_t)arg;
	uint8_t *memory = clients[lane]->memory;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		uint64_t ticket;

		fill(memory, SIZE, lane * ROUNDS + round);
		run_request(lane, IBV_WR_RDMA_WRITE, 0, AT_WRITES + lane * SIZE, SIZE);
		run_request(lane, IBV_WR_RDMA_READ, SIZE, AT_WRITES + lane * SIZE, SIZE);
		run_request(lane, IBV_WR_ATOMIC_FETCH_AND_ADD, AT_RESULT, AT_COUNTER, 8);
		memcpy(&ticket, memory + AT_RESULT, sizeof(ticket));
		if (memcmp(memory, memory + SIZE, SIZE) != 0 || ticket >= RTE_DIM(seen) ||
		    atomic_exchange(&seen[ticket], true))
			cr_assert_fail("lane %u, round %u: bad data, or ticket %lu twice", lane,
				       round, ticket);
		run_request(lane, IBV_WR_SEND, AT_RESULT, 0, 8);
	}
	while (!atomic_load(&stopping))
		if (!turn(lane))
			sched_yield();
	return NULL;
}

static struct endpoint *
open_on(struct node *node, unsigned int lane, struct prdma_cq *cq, struct prdma_srq *srq)
{
	struct endpoint *end = endpoint_open(
		node, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_LANE |
							   (srq != NULL ? PRDMA_QP_INIT_SRQ : 0),
						   .send_cq = cq, .lane = lane, .srq = srq});

	end->attr.timeout = 18;
	return end;
}

Test(threads_steering, four_lanes_share_a_cq_an_srq_a_region_and_a_counter, .fini = endpoints_stop,
     .timeout = 120)
{
	bool received[LANES * ROUNDS] = {false};
	struct node *near, *far;
	pthread_t threads[LANES];
	struct prdma_srq *srq;

	sim_start(1);
	near = sim_add_node(LANES, "");
	far = sim_add_node(LANES, "");
	srq = prdma_create_srq(far->pd, &(struct prdma_srq_init_attr){.attr = {LANES * ROUNDS, 1}});
	for (unsigned int lane = 0; lane < LANES; lane++) {
		clients[lane] = open_on(near, lane, NULL, NULL);
		servers[lane] = open_on(far, lane, lane != 0 ? servers[0]->cq : NULL, srq);
		endpoint_connect_to(clients[lane], 1, prdma_qp_num(servers[lane]->qp));
		endpoint_connect_to(servers[lane], 0, prdma_qp_num(clients[lane]->qp));
	}
	for (unsigned int i = 0; i < 2 * LANES; i++) {
		char name[RTE_RING_NAMESIZE];

		snprintf(name, sizeof(name), "cable%u", i);
		cables[i % 2][i / 2] = rte_ring_create(name, 1024, SOCKET_ID_ANY, 0);
	}
	b = servers[0];
	memset(b->memory + AT_COUNTER, 0, 8);
	for (size_t i = 0; i < RTE_DIM(received); i++)
		post_receive(b, AT_RECEIVES + 8 * i, 8);

	for (uintptr_t lane = 0; lane < LANES; lane++)
		cr_assert_eq(pthread_create(&threads[lane], NULL, run_lane, (void *)lane), 0);
	for (unsigned int i = 0; i < RTE_DIM(received); i++) {
		struct ibv_wc wc = wait_for(b->cq);
		uint64_t ticket;

		memcpy(&ticket, b->memory + wc.wr_id, sizeof(ticket));
		cr_assert(wc.status == IBV_WC_SUCCESS && ticket < RTE_DIM(received) &&
			  !received[ticket]);
		received[ticket] = true;
	}
	/* The last ACKs are still on their way. */
	while (node_stat(near, "rdma_sends") != RTE_DIM(received))
		sched_yield();
	atomic_store(&stopping, true);
	for (unsigned int lane = 0; lane < LANES; lane++)
		pthread_join(threads[lane], NULL);
	for (unsigned int i = 0; i < 2 * LANES; i++) {
		carry(cables[i % 2][i / 2], sim.nodes[i % 2].rx[i / 2]);
		rte_ring_free(cables[i % 2][i / 2]);
	}

	expect_stat(far, "handed_over_pkts", node_stat(far, "rcvd_pkts"));
	expect_stat(near, "handed_over_pkts", node_stat(near, "rcvd_pkts"));
}
