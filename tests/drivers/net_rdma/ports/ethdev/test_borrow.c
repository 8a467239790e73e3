/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Registered memory sent without a copy, on a port that reads it late and frees it later. */

#include <rte_malloc.h>
#include <rte_memzone.h>

#include <prdma_embed.h>

#include "mimic/nodes.h"

enum {
	PATH_MTU = 4096,
	SIZE = 128 * PATH_MTU,
	SALT = 5,
};

TestSuite(borrow, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

static uint8_t *source;
static struct prdma_mr *mr;

static void
use_source(void *memory)
{
	cr_assert_not_null(memory);
	source = memory;
	fill(source, SIZE, SALT);
	mr = prdma_reg_mr(a->node->pd, source, SIZE, ACCESS_ALL);
	cr_assert_not_null(mr, "%s", prdma_last_error());
}

static void
open_pair(enum ibv_qp_type type)
{
	a = endpoint_open(&sim.nodes[0], &(struct prdma_qp_init_attr){.qp_type = type});
	b = endpoint_open(&sim.nodes[1], &(struct prdma_qp_init_attr){.qp_type = type});
	a->attr.path_mtu = b->attr.path_mtu = IBV_MTU_4096;
}

static void
connect_with(const char *devargs)
{
	mimic_make_devices(1, devargs);
	open_pair(IBV_QPT_RC);
	endpoints_connect(a, b);
	use_source(rte_malloc(NULL, SIZE, 0));
}

static void
start(void)
{
	connect_with("zero_copy_mr=on");
}

static void
post_source(enum ibv_wr_opcode opcode, uint32_t offset, uint32_t len)
{
	struct ibv_send_wr *wr = request(a, b, opcode, len);

	*wr->sg_list = (struct ibv_sge){(uintptr_t)source + offset, len, prdma_mr_lkey(mr)};
	post(a, wr);
}

static uint64_t
loans(void)
{
	return node_stat(sim.nodes, "zero_copy_pkts");
}

/* Returns how many of its packets went without a copy. */
static uint64_t
send_source(uint32_t offset, uint32_t len)
{
	uint64_t before = loans();

	memset(b->memory, UNTOUCHED, len + 1);
	post_receive(b, 0, len);
	post_source(IBV_WR_SEND, offset, len);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(b, IBV_WC_SUCCESS);
	cr_assert(memcmp(b->memory, source + offset, len) == 0 && b->memory[len] == UNTOUCHED);
	return loans() - before;
}

static void
stall_a_write(uint32_t packets)
{
	nic->habits.is_paused = true;
	post_source(IBV_WR_RDMA_WRITE, 0, packets * PATH_MTU);
	sim_settle();
	cr_assert_gt(loans(), 0);
}

/* A frame that still referred to the source would now arrive with a wrong ICRC. */
static void
expect_source_left_alone(void)
{
	memset(source, 0, SIZE);
	nic->habits.is_paused = false;
	sim_settle();
	expect_stat(b->node, "drop_bad_icrc", 0);
}

Test(borrow, long_payloads_of_any_length_and_place_are_not_copied, .init = start)
{
	expect_features("rx-checksum,tx-checksum,vlan-strip,vlan-insert,zero-copy,zero-copy-mr");
	for (uint32_t odd = 0; odd < 5; odd++) {
		cr_assert_eq(send_source(odd, 3 * PATH_MTU - odd), 3);
		cr_assert_eq(send_source(odd, PATH_MTU + 2047), 1);
	}
	cr_assert_eq(send_source(0, 2048), 1);
	cr_assert_eq(send_source(0, SIZE), SIZE / PATH_MTU);
	cr_assert_eq(nic->counts.gathered, loans());
	expect_no_drops();
}

Test(borrow, a_list_lends_the_packets_that_lie_in_one_element, .init = start)
{
	struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 0);
	struct ibv_sge list[] = {
		sge_at(a, 0, PATH_MTU + 10),
		{(uintptr_t)source, 3 * PATH_MTU - 10, prdma_mr_lkey(mr)},
	};

	wr->sg_list = list;
	wr->num_sge = RTE_DIM(list);
	post(a, wr);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(b->memory + list[0].length, source, list[1].length);
	cr_assert_eq(loans(), 2);
}

Test(borrow, only_memory_that_the_nic_can_read_is_lent, .init = start)
{
	static uint8_t ordinary[SIZE] __rte_aligned(4096);

	use_source(rte_memzone_reserve("source", SIZE, SOCKET_ID_ANY, 0)->addr);
	cr_assert_eq(send_source(0, PATH_MTU), 1);
	use_source(ordinary);
	cr_assert_eq(send_source(0, PATH_MTU), 0);
	cr_assert_eq(rte_extmem_register(ordinary, SIZE, NULL, 0, 4096), 0);
	use_source(ordinary);
	cr_assert_eq(send_source(0, PATH_MTU), 0);
}

Test(borrow, an_unknown_pmd_is_lent_nothing)
{
	connect_with("");
	cr_assert_eq(send_source(0, PATH_MTU), 0);
}

Test(borrow, what_could_not_be_sent_again_is_copied, .init = start)
{
	open_pair(IBV_QPT_UC);
	endpoints_connect(a, b);
	cr_assert_eq(send_source(0, PATH_MTU), 0);
	for (unsigned int lacks_timeout = 0; lacks_timeout < 2; lacks_timeout++) {
		open_pair(IBV_QPT_RC);
		*(lacks_timeout ? &a->attr.timeout : &a->attr.retry_cnt) = 0;
		endpoints_connect(a, b);
		cr_assert_eq(send_source(0, PATH_MTU), 0);
	}
}

Test(borrow, read_responses_are_copied, .init = start)
{
	struct ibv_send_wr *wr = request(b, a, IBV_WR_RDMA_READ, 4 * PATH_MTU);

	wr->wr.rdma.remote_addr = (uintptr_t)source;
	wr->wr.rdma.rkey = prdma_mr_rkey(mr);
	post(b, wr);
	expect_completion(b, IBV_WC_SUCCESS);
	cr_assert_arr_eq(b->memory, source, 4 * PATH_MTU);
	cr_assert_eq(loans(), 0);
}

Test(borrow, a_source_that_changes_costs_one_retry_and_then_is_copied, .init = start)
{
	open_pair(IBV_QPT_RC);
	a->attr.retry_cnt = 1;
	endpoints_connect(a, b);
	stall_a_write(8);
	fill(source, SIZE, SALT + 1);
	nic->habits.is_paused = false;
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(b->memory, source, 8 * PATH_MTU);
	cr_assert_gt(node_stat(b->node, "drop_bad_icrc"), 0);
	cr_assert_eq(loans(), 8);
	cr_assert_eq(send_source(0, PATH_MTU), 0);
	sim_run_for(SECONDS(11));
	cr_assert_eq(send_source(0, PATH_MTU), 1);
}

Test(borrow, a_duplicate_that_outlives_the_ack_is_a_copy, .init = start)
{
	b->node->tx_blocked = true;
	post_source(IBV_WR_RDMA_WRITE, 0, PATH_MTU);
	sim_settle();
	nic->habits.is_paused = true;
	sim_run_for(2 * TEST_TIMEOUT);
	b->node->tx_blocked = false;
	expect_completion(a, IBV_WC_SUCCESS);
	expect_source_left_alone();
	cr_assert_gt(endpoint_stat(b, "duplicate_request"), 0);
	cr_assert_eq(loans(), 1);
	cr_assert_eq(nic->counts.queue_stops, 0);
}

Test(borrow, deregistering_what_was_acknowledged_disturbs_nothing, .init = start)
{
	struct prdma_mr *done = mr;

	cr_assert_eq(send_source(0, PATH_MTU), 1);
	use_source(rte_malloc(NULL, SIZE, 0));
	stall_a_write(2);
	cr_assert_eq(prdma_dereg_mr(done), 0);
	nic->habits.is_paused = false;
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_eq(prdma_destroy_qp(a->qp), 0);
	cr_assert_eq(prdma_dereg_mr(mr), 0);
	cr_assert_gt(mimic_held(nic), 0);
	cr_assert_eq(nic->counts.queue_stops, 0);
	cr_assert_eq(endpoint_stat(b, "duplicate_request"), 0);
}

static void
deregister(void)
{
	cr_assert_eq(prdma_dereg_mr(mr), 0);
}

static void
reregister(void)
{
	cr_assert_eq(prdma_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, a->memory, 64, 0),
		     0);
}

static void
flush(void)
{
	endpoint_set_state(a, IBV_QPS_ERR);
	expect_completion(a, IBV_WC_WR_FLUSH_ERR);
}

static void
reset(void)
{
	endpoint_set_state(a, IBV_QPS_RESET);
}

static void
destroy(void)
{
	cr_assert_eq(prdma_destroy_qp(a->qp), 0);
}

static void
time_out(void)
{
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
}

/* The longer request fills the ring, and the backlog behind it. */
Test(borrow, every_ending_gets_the_memory_back_from_a_paused_nic, .init = start)
{
	static void (*const endings[])(void) = {deregister, reregister, flush,
						reset,	    destroy,	time_out};

	for (unsigned int i = 0; i < 2 * RTE_DIM(endings); i++) {
		open_pair(IBV_QPT_RC);
		endpoints_connect(a, b);
		use_source(source);
		cr_assert_eq(send_source(0, PATH_MTU), 1);
		stall_a_write(i % 2 ? 128 : 2);
		endings[i / 2]();
		cr_assert_eq(nic->counts.queue_stops, i + 1);
		expect_source_left_alone();
		sim_run_for(SECONDS(11));
	}
}

Test(borrow, another_qp_recovers_what_a_recall_has_lost, .init = start)
{
	struct endpoint *sender = a, *receiver = b;

	stall_a_write(4);
	open_pair(IBV_QPT_RC);
	endpoints_connect(a, b);
	stall_a_write(1);
	flush();
	nic->habits.is_paused = false;
	expect_completion(sender, IBV_WC_SUCCESS);
	cr_assert_arr_eq(receiver->memory, source, 4 * PATH_MTU);
}

Test(borrow, a_stopped_port_gives_back_its_backlog, .init = start)
{
	stall_a_write(128);
	cr_assert_eq(prdma_net_stop_port(a->node->dev, 1), 0);
	deregister();
	cr_assert_eq(prdma_net_start_port(a->node->dev, 1), 0);
	expect_source_left_alone();
	cr_assert_eq(nic->counts.queue_stops, 0);
}

Test(borrow, a_port_that_cannot_stop_a_queue_is_given_up, .init = start)
{
	nic->habits.keeps_queues_running = true;
	stall_a_write(2);
	deregister();
	mimic_await_interrupts();
	cr_assert(!nic->is_started);
	cr_assert_eq(mimic_held(nic), 0);
}
