/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Two prdma QPs on a path that is long, or loses packets. "a" requests, and "b" responds. */

#include "../shortcuts.h"
#include "sim/script.h"
#include "support/alloc_faults.h"

TestSuite(flight, .fini = endpoints_stop, .timeout = 120);

enum {
	MTU = 1024,
	FIRST_WINDOW = 128,
	SPRAYED_PORTS = 4,
};

static struct {
	const struct node *from;
	uint8_t opcode;
	unsigned int left;
} victims;

static bool
lose_victims(struct node *from, struct rte_mbuf *frame)
{
	if (from != victims.from || victims.left == 0 ||
	    *rte_pktmbuf_mtod_offset(frame, uint8_t *, AT_BTH) != victims.opcode)
		return true;
	victims.left--;
	return false;
}

static void
lose(const struct endpoint *from, uint8_t opcode, unsigned int count)
{
	victims = (__typeof__(victims)){from->node, opcode, count};
	sim.filter = lose_victims;
}

static void
move(enum ibv_wr_opcode opcode, uint32_t length)
{
	bool reads = opcode == IBV_WR_RDMA_READ;

	fill(reads ? b->memory : a->memory, length, sim_random(251));
	memset(reads ? a->memory : b->memory, UNTOUCHED, length);
	carry_out(request(a, b, opcode, length), IBV_WC_SUCCESS);
	cr_assert_eq(memcmp(a->memory, b->memory, length), 0);
}

static void
agree(void)
{
	endpoints_connect(a, b);
	lose(a, OP_WRITE_MIDDLE, 1);
	move(IBV_WR_RDMA_WRITE, 8 * MTU);
	move(IBV_WR_RDMA_WRITE, 8 * MTU);
	sim_settle();
	cr_assert_neq(node_stat(b->node, "selective_reports"), 0);
}

static uint32_t
packets_in_flight(void)
{
	struct prdma_qp_status status;

	must(prdma_query_qp_status(a->qp, &status, sizeof(status)));
	return status.packets_in_flight;
}

/* Over that many WRITEs of the whole buffer. */
static uint32_t
most_in_flight(unsigned int writes)
{
	uint32_t most = 0;

	for (unsigned int i = 0; i < writes; i++)
		post(a, request(a, b, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	do {
		sim_step();
		most = RTE_MAX(most, packets_in_flight());
	} while (packets_in_flight() != 0);
	while (writes-- != 0)
		expect_completion(a, IBV_WC_SUCCESS);
	return most;
}

Test(flight, a_clean_short_path_needs_no_agreement)
{
	pair_connect();
	most_in_flight(4);
	move(IBV_WR_RDMA_READ, BUFFER_SIZE);
	expect_stat(a->node, "selective_offers", 0);
	expect_stat(b->node, "kept_pkts", 0);
}

Test(flight, each_loss_costs_one_packet_across_a_psn_wrap)
{
	uint64_t before;

	pair_open();
	a->attr.sq_psn = b->attr.rq_psn = PSN_MASK - 40;
	agree();
	before = node_stat(a->node, "retransmitted_pkts");
	lose(a, OP_WRITE_MIDDLE, 3);
	move(IBV_WR_RDMA_WRITE, 100 * MTU);
	expect_stat(a->node, "retransmitted_pkts", before + 3);
	lose(b, OP_READ_RESPONSE_MIDDLE, 3);
	move(IBV_WR_RDMA_READ, 100 * MTU);
	expect_stat(b->node, "retransmitted_pkts", 3);
}

static uint64_t *version;

/* A program at "b" changes the word whenever a frame passes. */
static bool
count_up(struct node *from, struct rte_mbuf *frame)
{
	++*version;
	return lose_victims(from, frame);
}

static void
expect_reads_in_order(void)
{
	const uint64_t *seen = (const uint64_t *)a->memory;

	version = (uint64_t *)b->memory;
	*version = 0;
	lose(b, OP_READ_RESPONSE_ONLY, 1);
	sim.filter = count_up;
	for (size_t i = 0; i < 3; i++) {
		struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_READ, sizeof(*seen));

		wr->sg_list->addr += i * sizeof(*seen);
		post(a, wr);
		sim_step();
	}
	for (size_t i = 0; i < 3; i++)
		expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_eq(victims.left, 0);
	cr_assert(seen[0] <= seen[1] && seen[1] <= seen[2], "%lu, %lu, %lu", seen[0], seen[1],
		  seen[2]);
}

Test(flight, a_repaired_read_is_no_newer_than_those_after_it)
{
	pair_open();
	agree();
	expect_reads_in_order();
	expect_stat(b->node, "retransmitted_pkts", 1);
}

Test(flight, nor_is_it_with_a_standard_responder)
{
	sim_start(1);
	a = endpoint_open(sim_add_node(1, ""), NULL);
	b = endpoint_open(sim_add_node(1, "selective=0"), NULL);
	endpoints_connect(a, b);
	for (unsigned int i = 0; i < 3; i++)
		expect_reads_in_order();
	expect_stat(b->node, "kept_pkts", 0);
}

Test(flight, the_last_byte_comes_last)
{
	const uint32_t length = 200 * MTU;

	pair_open();
	agree();
	sim.faults = (struct faults){.loss = 5, .reordering = 30};
	for (unsigned int i = 0; i < 20; i++) {
		uint64_t limit = sim.now + SECONDS(1);

		memset(a->memory, (int)i, length);
		memset(b->memory, UNTOUCHED, length);
		post(a, request(a, b, IBV_WR_RDMA_WRITE, length));
		while (b->memory[length - 1] == UNTOUCHED && sim.now < limit)
			sim_step();
		cr_assert_eq(memcmp(a->memory, b->memory, length), 0);
		expect_completion(a, IBV_WC_SUCCESS);
	}
}

static void
open_long_path(const char *devargs)
{
	pair_open_with(devargs);
	a->attr.timeout = 14;
	sim.faults.delay = MICROSECONDS(200);
}

Test(flight, a_long_path_widens_the_window)
{
	open_long_path("");
	endpoints_connect(a, b);
	cr_assert_gt(most_in_flight(8), 2 * FIRST_WINDOW);
}

Test(flight, a_given_window_is_a_cap)
{
	open_long_path("window=40");
	agree();
	cr_assert_eq(most_in_flight(4), 40);
	sim.faults.loss = 2;
	cr_assert_eq(most_in_flight(4), 40);
}

Test(flight, a_descheduled_peer_does_not_narrow_the_window)
{
	pair_open();
	a->attr.timeout = 14;
	agree();
	most_in_flight(4);

	/* Its ring overflows meanwhile. */
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 2 * FIRST_WINDOW * MTU));
	b->node->stopped = true;
	sim_step();
	lose(a, OP_WRITE_MIDDLE, UINT_MAX);
	sim_run_for(MILLISECONDS(5));
	sim.filter = NULL;
	b->node->stopped = false;
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_geq(node_stat(a->node, "selective_losses"), FIRST_WINDOW / 2);

	b->node->stopped = true;
	post(a, request(a, b, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	sim_run_for(MICROSECONDS(100));
	cr_assert_geq(packets_in_flight(), FIRST_WINDOW);
}

/* The responder then stops at 16 responses, and at 16 requests, until it is asked. */
Test(flight, reads_need_neither_room_nor_a_timeout)
{
	pair_open_with("hold=0");
	a->attr.timeout = 0;
	agree();
	move(IBV_WR_RDMA_READ, 200 * MTU);
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		post(a, request(a, b, IBV_WR_RDMA_READ, 8));
	for (unsigned int i = 0; i < QUEUE_DEPTH; i++)
		expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_neq(node_stat(b->node, "hold_shortages"), 0);
}

Test(flight, any_allocation_may_fail)
{
	unsigned int nth = 0;

	pair_connect();
	do {
		pair_renew();
		alloc_fail_nth(++nth);
		for (unsigned int i = 0; i < 2; i++) {
			lose(a, OP_WRITE_MIDDLE, 1);
			move(IBV_WR_RDMA_WRITE, 8 * MTU);
			lose(b, OP_READ_RESPONSE_MIDDLE, 1);
			move(IBV_WR_RDMA_READ, 40 * MTU);
		}
		alloc_fail_nth(0);
	} while (alloc_fault_fired());
	cr_assert_gt(nth, 40);
}

static unsigned int packets_by_port[2][UINT16_MAX + 1];

static bool
count_ports(struct node *from, struct rte_mbuf *frame)
{
	const uint8_t *udp = rte_pktmbuf_mtod_offset(frame, uint8_t *, AT_UDP);

	packets_by_port[from->index][udp[0] << 8 | udp[1]] += frame->data_len > MTU;
	return true;
}

Test(flight, a_selective_qp_sprays_evenly)
{
	const unsigned int share = BUFFER_SIZE / MTU / SPRAYED_PORTS;

	pair_open_with("spray=4");
	agree();
	sim.filter = count_ports;
	move(IBV_WR_RDMA_WRITE, BUFFER_SIZE);
	move(IBV_WR_RDMA_READ, BUFFER_SIZE);
	for (unsigned int node = 0; node < 2; node++) {
		unsigned int used = 0;

		for (unsigned int port = 0; port <= UINT16_MAX; port++) {
			unsigned int packets = packets_by_port[node][port];

			used += packets != 0;
			cr_assert(packets == 0 || (port >= 0xc000 && packets > share * 3 / 4));
		}
		cr_assert_eq(used, SPRAYED_PORTS);
	}
}

Test(flight, it_does_not_spray_at_a_standard_peer)
{
	unsigned int used = 0;

	sim_start(1);
	a = endpoint_open(sim_add_node(1, "spray=4"), NULL);
	b = endpoint_open(sim_add_node(1, "selective=0"), NULL);
	endpoints_connect(a, b);
	sim.faults.delay = MICROSECONDS(20);
	sim.filter = count_ports;
	most_in_flight(4);
	for (unsigned int port = 0; port <= UINT16_MAX; port++)
		used += packets_by_port[0][port] != 0;
	cr_assert_eq(used, 1);
	cr_assert_neq(node_stat(a->node, "selective_offers"), 0);
}
