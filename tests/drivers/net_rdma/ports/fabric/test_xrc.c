/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * One XRC domain in three members, each with an SRQ. The first makes "b", the XRC_RECV QP, and "a"
 * is an XRC_SEND QP in a fourth member or on another host.
 */

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/net_rdma/ports/fabric/members.h"
#include "ports/fabric/xrc.h"
#include "support/alloc_faults.h"

#define SERVED "198.51.100.1"
#define REMOTE "198.51.100.2"

enum {
	OWNERS = 3,
	SLOT = 16384,
	SLOTS = 30,
	COUNTER_AT = SLOTS * SLOT,
	RESULTS_AT = BUFFER_SIZE / 2,
	PATIENT = 15, /* a timeout that outlasts the 100 ms in which a death is noticed */
};

static int file;
static struct owner {
	struct endpoint *end; /* for its memory and its CQ, and its handle if it has one */
	struct prdma_xrcd *xrcd;
	struct prdma_srq *srq;
	uint32_t number;
} owners[OWNERS];

static struct prdma_xrcd *
open_domain(const struct node *node, int fd, int flags)
{
	return prdma_open_xrcd(
		node->ctx, &(struct ibv_xrcd_init_attr){
				   IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags});
}

static struct prdma_qp *
new_receiver(struct prdma_xrcd *xrcd)
{
	return prdma_create_qp(NULL, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_XRCD,
								  IBV_QPT_XRC_RECV, .xrcd = xrcd});
}

static void
owner_open(struct owner *owner, const char *devargs, const char *peer)
{
	struct node *node = add_member(devargs);

	owner->end = member_endpoint(node, IBV_QPT_RC, peer);
	must(prdma_destroy_qp(owner->end->qp));
	owner->end->qp = NULL;
	owner->end->type = IBV_QPT_XRC_RECV;
	owner->xrcd = made(open_domain(node, file, O_CREAT));
	owner->srq = made(
		prdma_create_srq(node->pd, &(struct prdma_srq_init_attr){PRDMA_SRQ_INIT_XRC,
									 {QUEUE_DEPTH, 1},
									 .xrcd = owner->xrcd,
									 .cq = owner->end->cq}));
	owner->number = prdma_srq_num(owner->srq);
	memset(owner->end->memory + COUNTER_AT, 0, sizeof(uint64_t));
}

static void
open_all(struct node *sender, const char *devargs, const char *ours, const char *theirs)
{
	file = memfd_create("domain", 0);
	for (unsigned int i = 0; i < OWNERS; i++)
		owner_open(&owners[i], devargs, theirs);
	a = member_endpoint(sender, IBV_QPT_XRC_SEND, ours);
	a->attr.timeout = PATIENT;
	b = owners[0].end;
	b->qp = made(new_receiver(owners[0].xrcd));
	endpoints_connect(a, b);
	fill(a->memory, RESULTS_AT, 1);
}

static void
start_with(const char *devargs)
{
	sim_start(1);
	open_all(add_member(devargs), devargs, LOOPBACK, LOOPBACK);
}

static void
start(void)
{
	start_with("");
}

TestSuite(fabric_xrc, .fini = endpoints_stop, .timeout = 60);

static struct endpoint *
hold(struct owner *owner)
{
	owner->end->qp = made(prdma_open_qp(owner->xrcd, a->attr.dest_qp_num));
	return owner->end;
}

static struct ibv_send_wr *
request_via(const struct owner *owner, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_send_wr *wr = request(a, owner->end, opcode, length);

	wr->qp_type.xrc.remote_srqn = owner->number;
	return wr;
}

static void
expect_send_reaches(const struct owner *owner)
{
	must(post_shared(owner->srq, sge_at(owner->end, 0, SLOT)));
	carry_out(request_via(owner, IBV_WR_SEND, SLOT), IBV_WC_SUCCESS);
	cr_assert_eq(expect_completion(owner->end, IBV_WC_SUCCESS).qp_num, a->attr.dest_qp_num);
	cr_assert_arr_eq(owner->end->memory, a->memory, SLOT);
}

Test(fabric_xrc, a_stopped_home_costs_no_retry, .init = start)
{
	b->node->stopped = true;
	post(a, request_via(&owners[0], IBV_WR_RDMA_WRITE, SLOT));
	sim_run_for(SECONDS(3));
	b->node->stopped = false;
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "local_ack_timeout_err", 0);
}

/* Each step puts a message in one owner's slot, reads it back, and counts in another's memory. */
static void
post_step(size_t slot, const struct owner *owner, const struct owner *counting, uint32_t length)
{
	bool sends = slot % 2 == 0;
	struct ibv_send_wr *wr =
		request_via(owner, sends ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, length);

	must(post_shared(owner->srq, sge_at(owner->end, slot * SLOT, SLOT)));
	wr->sg_list->addr += slot * SLOT;
	wr->wr.rdma.remote_addr += slot * SLOT;
	post(a, wr);

	wr = request_via(counting, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(uint64_t));
	wr->sg_list->addr += RESULTS_AT + COUNTER_AT + slot * sizeof(uint64_t);
	wr->wr.atomic.remote_addr += COUNTER_AT;
	wr->wr.atomic.compare_add = 1;
	post(a, wr);

	wr = request_via(owner, IBV_WR_RDMA_READ, length);
	wr->sg_list->addr += RESULTS_AT + slot * SLOT;
	wr->wr.rdma.remote_addr += slot * SLOT;
	post(a, wr);
}

static void
expect_mixed_traffic(unsigned int rounds)
{
	const uint64_t *originals = (const void *)(a->memory + RESULTS_AT + COUNTER_AT);
	uint64_t counts[OWNERS] = {0};

	for (unsigned int round = 0; round < rounds; round++) {
		uint32_t to[SLOTS], counting[SLOTS], lengths[SLOTS];

		fill(a->memory, RESULTS_AT, round);
		for (size_t i = 0; i < SLOTS; i++) {
			to[i] = sim_random(OWNERS);
			counting[i] = sim_random(OWNERS);
			lengths[i] = 1 + sim_random(sim_chance(50) ? SLOT : 64);
			post_step(i, &owners[to[i]], &owners[counting[i]], lengths[i]);
		}
		for (size_t i = 0; i < SLOTS; i++) {
			struct endpoint *end = owners[to[i]].end;
			struct ibv_wc wc = expect_completion(end, IBV_WC_SUCCESS);

			cr_assert_eq(wc.wr_id, (uintptr_t)end->memory + i * SLOT);
			cr_assert_eq(wc.byte_len, lengths[i]);
			for (unsigned int requests = 0; requests < 3; requests++)
				expect_completion(a, IBV_WC_SUCCESS);
			cr_assert_eq(originals[i], counts[counting[i]]++);
			cr_assert_arr_eq(a->memory + RESULTS_AT + i * SLOT, a->memory + i * SLOT,
					 lengths[i]);
		}
	}
	for (unsigned int i = 0; i < OWNERS; i++) {
		expect_no_completion(owners[i].end);
		cr_assert_eq(*(uint64_t *)(owners[i].end->memory + COUNTER_AT), counts[i]);
	}
}

Test(fabric_xrc, every_operation_reaches_each_member_with_nothing_resent, .init = start)
{
	expect_mixed_traffic(10);
	expect_stat(a->node, "retransmitted_pkts", 0);
	for (unsigned int i = 0; i < OWNERS; i++)
		cr_assert_eq(node_drops(owners[i].end->node), 0);
}

Test(fabric_xrc, in_order_and_once_despite_loss_and_damage)
{
	start_with("drop_rx=3,drop_tx=3,reorder=3,corrupt=1");
	expect_mixed_traffic(20);
	cr_assert_gt(node_stat(a->node, "retransmitted_pkts"), 100);
}

static void
start_served(void)
{
	sim_start(1);
	sim_add_node(1, fabric_devargs("serve", "mtu=1500,addr=" SERVED "/24"));
	open_all(sim_add_node(1, "mtu=1500,addr=" REMOTE "/24"), "", SERVED, REMOTE);
}

Test(fabric_xrc, another_host_reaches_each_member, .init = start_served)
{
	expect_mixed_traffic(3);
	expect_stat(a->node, "retransmitted_pkts", 0);
}

Test(fabric_xrc, another_host_reaches_each_member_despite_loss, .init = start_served)
{
	sim.faults = (struct faults){.loss = 3, .duplication = 3, .reordering = 3};
	expect_mixed_traffic(10);
	cr_assert_gt(node_stat(a->node, "retransmitted_pkts"), 100);
}

Test(fabric_xrc, a_file_has_one_domain_while_any_member_has_it_open)
{
	struct node *one, *other;
	struct prdma_xrcd *first, *second;

	sim_start(1);
	one = add_member("");
	other = add_member("");
	file = memfd_create("domain", 0);
	expect_null(open_domain(one, file, 0), ENOENT, "lacks O_CREAT");
	first = made(open_domain(one, file, O_CREAT | O_EXCL));
	expect_null(open_domain(other, file, O_CREAT | O_EXCL), EEXIST, "O_EXCL");
	expect_null(open_domain(other, memfd_create("other", 0), 0), ENOENT, "lacks O_CREAT");
	second = made(open_domain(other, file, 0));
	must(prdma_close_xrcd(made(open_domain(other, file, 0))));
	must(prdma_close_xrcd(first));
	expect_null(open_domain(one, file, O_CREAT | O_EXCL), EEXIST, "O_EXCL");
	must(prdma_close_xrcd(second));
	expect_null(open_domain(one, file, 0), ENOENT, "lacks O_CREAT");

	made(open_domain(other, file, O_CREAT));
	kill_member(other);
	expect_null(open_domain(one, file, 0), ENOENT, "lacks O_CREAT");
}

Test(fabric_xrc, other_domains_reach_neither_the_qp_nor_through_it, .init = start)
{
	struct owner stranger;

	file = memfd_create("other", 0);
	owner_open(&stranger, "", LOOPBACK);
	expect_null(prdma_open_qp(stranger.xrcd, prdma_qp_num(b->qp)), EINVAL, "no XRC_RECV QP");
	expect_null(prdma_open_qp(owners[1].xrcd, prdma_qp_num(a->qp)), EINVAL, "no XRC_RECV QP");
	expect_null(prdma_open_qp(owners[1].xrcd, 0), EINVAL, "no XRC_RECV QP");
	carry_out(request_via(&stranger, IBV_WR_RDMA_WRITE, 8), IBV_WC_REM_INV_REQ_ERR);
	cr_assert(is_untouched(stranger.end->memory, SLOT));
}

Test(fabric_xrc, a_key_holds_only_with_its_own_members_srq, .init = start)
{
	struct ibv_send_wr *wr = request_via(&owners[1], IBV_WR_RDMA_WRITE, 8);

	wr->qp_type.xrc.remote_srqn = owners[2].number;
	carry_out(wr, IBV_WC_REM_ACCESS_ERR);
	cr_assert(is_untouched(owners[1].end->memory, SLOT));
}

Test(fabric_xrc, any_holder_queries_and_modifies, .init = start)
{
	struct endpoint *second = hold(&owners[1]), *third = hold(&owners[2]);
	struct ibv_qp_attr attr;

	expect_send_reaches(&owners[2]);
	must(prdma_query_qp(second->qp, &attr));
	cr_assert(attr.qp_state == IBV_QPS_RTS && attr.dest_qp_num == prdma_qp_num(a->qp));
	cr_assert_eq(attr.rq_psn, FIRST_PSN + SLOT / prdma_mtu_bytes(attr.path_mtu));
	cr_assert_eq(endpoint_stat(third, "rdma_recvs"), 1);

	attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
	must(prdma_modify_qp(second->qp, &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS));
	carry_out(request_via(&owners[2], IBV_WR_RDMA_READ, 8), IBV_WC_SUCCESS);
	carry_out(request_via(&owners[2], IBV_WR_RDMA_WRITE, 8), IBV_WC_REM_INV_REQ_ERR);
	expect_cause(b, "qp_access_flags lacks");

	endpoint_set_state(a, IBV_QPS_RESET);
	endpoint_set_state(second, IBV_QPS_RESET);
	cr_assert_eq(endpoint_state(b), IBV_QPS_RESET);
	a->attr.sq_psn = third->attr.rq_psn = 0xfffffe;
	endpoints_connect(a, third);
	expect_mixed_traffic(1);
}

Test(fabric_xrc, a_path_that_changes_in_sqd_reaches_every_member, .init = start)
{
	struct endpoint *both[] = {a, hold(&owners[1])};
	union ibv_gid loopback = gid_of("::1");

	expect_mixed_traffic(1);
	for (unsigned int i = 0; i < RTE_DIM(both); i++) {
		struct ibv_qp_attr *attr = &both[i]->attr;

		attr->ah_attr.grh.dgid = loopback;
		attr->ah_attr.grh.sgid_index = prdma_route(both[i]->node->dev, 1, &loopback);
		endpoint_set_state(both[i], IBV_QPS_SQD);
		must(prdma_modify_qp(both[i]->qp, attr, IBV_QP_AV));
		endpoint_set_state(both[i], IBV_QPS_RTS);
	}
	for (unsigned int i = 0; i < OWNERS; i++)
		expect_send_reaches(&owners[i]);
}

Test(fabric_xrc, frames_wait_for_a_home_that_has_not_seen_the_last_modify, .init = start)
{
	struct endpoint *second = hold(&owners[1]);

	endpoint_set_state(a, IBV_QPS_RESET);
	endpoint_set_state(second, IBV_QPS_RESET);
	sim_settle();
	b->node->stopped = true;
	endpoints_connect(a, second);
	post(a, request_via(&owners[0], IBV_WR_RDMA_WRITE, 8));
	sim_settle();
	b->node->stopped = false;
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "retransmitted_pkts", 0);
}

Test(fabric_xrc, events_reach_each_holder_once, .init = start)
{
	struct endpoint *holders[] = {b, hold(&owners[1])};

	endpoint_set_state(a, IBV_QPS_RESET);
	endpoint_set_state(b, IBV_QPS_RESET);
	endpoint_connect_to(a, 0, prdma_qp_num(b->qp));
	must(endpoint_try_rtr(b, 0, prdma_qp_num(a->qp)));
	expect_send_reaches(&owners[2]);
	expect_send_reaches(&owners[1]);
	owners[2].end->key++;
	carry_out(request_via(&owners[2], IBV_WR_RDMA_WRITE, 8), IBV_WC_REM_ACCESS_ERR);
	sim_run_for(MILLISECONDS(1));
	for (unsigned int i = 0; i < RTE_DIM(holders); i++) {
		expect_event_on(holders[i]->node, IBV_EVENT_COMM_EST, holders[i]->qp);
		expect_event_on(holders[i]->node, IBV_EVENT_QP_ACCESS_ERR, holders[i]->qp);
		expect_event_on(holders[i]->node, IBV_EVENT_QP_LAST_WQE_REACHED, holders[i]->qp);
		expect_no_more_events(holders[i]->node);
		expect_cause(holders[i], "refused a WRITE");
	}
	hold(&owners[2]);
	sim_run_for(MILLISECONDS(1));
	expect_no_more_events(owners[2].end->node);
}

/* The message is longer than the inbox, so its owner stops with a receive half filled. */
static void
begin_long_send(const struct owner *owner)
{
	must(post_shared(owner->srq, sge_at(owner->end, 0, RESULTS_AT)));
	post(a, request_via(owner, IBV_WR_SEND, RESULTS_AT));
	while (is_untouched(owner->end->memory, 8))
		sim_step();
}

Test(fabric_xrc, a_held_receive_is_flushed_when_another_member_stops_the_qp, .init = start)
{
	struct endpoint *second = hold(&owners[1]);

	begin_long_send(&owners[2]);
	endpoint_set_state(second, IBV_QPS_ERR);
	expect_event_on(second->node, IBV_EVENT_QP_LAST_WQE_REACHED, second->qp);
	expect_completion(owners[2].end, IBV_WC_WR_FLUSH_ERR);
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_event_on(b->node, IBV_EVENT_QP_LAST_WQE_REACHED, b->qp);
	expect_no_more_events(b->node);
}

Test(fabric_xrc, an_empty_srq_holds_up_what_follows, .init = start)
{
	post(a, request_via(&owners[1], IBV_WR_SEND, 8));
	post(a, request_via(&owners[2], IBV_WR_RDMA_WRITE, 8));
	expect_no_completion(a);
	cr_assert_geq(node_stat(a->node, "rcvd_rnr_err"), 1);
	cr_assert(is_untouched(owners[2].end->memory, SLOT));
	must(post_shared(owners[1].srq, sge_at(owners[1].end, 0, SLOT)));
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(owners[2].end->memory, a->memory, 8);
}

Test(fabric_xrc, a_stopped_member_holds_up_only_its_own_srq, .init = start)
{
	expect_send_reaches(&owners[1]);
	sim_settle();
	owners[1].end->node->stopped = true;
	expect_send_reaches(&owners[2]);
	post(a, request_via(&owners[1], IBV_WR_RDMA_WRITE, RESULTS_AT));
	sim_run_for(MILLISECONDS(300));
	owners[1].end->node->stopped = false;
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(owners[1].end->memory, a->memory, RESULTS_AT);
}

Test(fabric_xrc, a_stopped_srq_owner_costs_no_retry, .init = start)
{
	/* The first time, it has yet to hear of the QP. */
	for (unsigned int round = 0; round < 2; round++) {
		owners[1].end->node->stopped = true;
		post(a, request_via(&owners[1], IBV_WR_RDMA_WRITE, RESULTS_AT));
		post(a, request_via(&owners[0], IBV_WR_RDMA_WRITE, SLOT));
		post(a, request_via(&owners[2], IBV_WR_RDMA_WRITE, SLOT));
		sim_run_for(SECONDS(3));
		owners[1].end->node->stopped = false;
		for (unsigned int i = 0; i < OWNERS; i++)
			expect_completion(a, IBV_WC_SUCCESS);
	}
	cr_assert_arr_eq(owners[1].end->memory, a->memory, RESULTS_AT);
	expect_stat(a->node, "local_ack_timeout_err", 0);
}

Test(fabric_xrc, an_owner_without_memory_for_the_qp_is_not_waited_for, .init = start)
{
	uint64_t limit = sim.now + SECONDS(3);

	post(a, request_via(&owners[1], IBV_WR_RDMA_WRITE, 8));
	while (sim.now < limit && node_stat(a->node, "local_ack_timeout_err") == 0) {
		alloc_fail_nth(1);
		sim_step();
		alloc_fail_nth(0);
	}
	cr_assert_lt(sim.now, limit);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(fabric_xrc, what_waits_for_a_stopped_member_is_bounded, .init = start)
{
	const struct xrc_qp *qp = fabric_of_node(b->node)->xrc->qps[a->attr.dest_qp_num % XRC_QPS];

	owners[1].end->node->stopped = true;
	while (node_stat(a->node, "sent_bytes") < 10 * (uint64_t)XRC_BACKLOG) {
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_connect_to(a, 0, a->attr.dest_qp_num);
		post(a, request_via(&owners[1], IBV_WR_RDMA_WRITE, RESULTS_AT));
		sim_settle();
	}
	cr_assert_leq(qp->backlog_bytes, XRC_BACKLOG);
	cr_assert_gt(node_stat(b->node, "drop_handover_full"), 0);
	owners[1].end->node->stopped = false;
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_arr_eq(owners[1].end->memory, a->memory, RESULTS_AT);
	expect_send_reaches(&owners[2]);
}

static void
expect_no_qp(void)
{
	carry_out(request_via(&owners[2], IBV_WR_RDMA_WRITE, 8), IBV_WC_RETRY_EXC_ERR);
	expect_null(prdma_open_qp(owners[2].xrcd, a->attr.dest_qp_num), EINVAL, "no XRC_RECV QP");
}

Test(fabric_xrc, the_qp_lasts_until_its_last_handle_goes, .init = start)
{
	struct endpoint *second = hold(&owners[1]);
	uint64_t memory;

	must(prdma_destroy_qp(b->qp));
	expect_mixed_traffic(1);
	remove_member(b->node);
	expect_send_reaches(&owners[2]);
	expect_send_reaches(&owners[1]);
	expect_stat(a->node, "retransmitted_pkts", 0);

	sim_run_for(MILLISECONDS(200));
	memory = fabric_memory(fabric_of_node(a->node));
	must(prdma_destroy_qp(second->qp));
	expect_no_qp();
	cr_assert_leq(fabric_memory(fabric_of_node(a->node)), memory - sizeof(struct xrc_record));
}

Test(fabric_xrc, the_qp_outlives_a_creator_that_is_killed_in_mid_message, .init = start)
{
	hold(&owners[1]);
	begin_long_send(&owners[2]);
	kill_member(b->node);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_eq(expect_completion(owners[2].end, IBV_WC_SUCCESS).byte_len, RESULTS_AT);
	cr_assert_arr_eq(owners[2].end->memory, a->memory, RESULTS_AT);
	expect_send_reaches(&owners[1]);
	carry_out(request_via(&owners[0], IBV_WR_RDMA_WRITE, 8), IBV_WC_REM_INV_REQ_ERR);
}

Test(fabric_xrc, the_qp_goes_with_a_last_holder_that_is_killed, .init = start)
{
	hold(&owners[1]);
	must(prdma_destroy_qp(b->qp));
	kill_member(owners[1].end->node);
	carry_out(request_via(&owners[0], IBV_WR_RDMA_WRITE, 8), IBV_WC_SUCCESS);
	sim_run_for(MILLISECONDS(110));
	expect_no_qp();
}

static void
expect_missing_srq(void)
{
	uint64_t start_time = sim.now;

	expect_completion(a, IBV_WC_REM_INV_REQ_ERR);
	cr_assert_lt(sim.now - start_time, MILLISECONDS(10));
	expect_cause(b, "its XRC domain has no SRQ");
	expect_event_on(b->node, IBV_EVENT_QP_REQ_ERR, b->qp);
}

Test(fabric_xrc, a_dead_members_srq_is_missing, .init = start)
{
	kill_member(owners[1].end->node);
	post(a, request_via(&owners[1], IBV_WR_SEND, 8));
	expect_missing_srq();
}

Test(fabric_xrc, so_is_that_of_one_who_dies_with_the_turn, .init = start)
{
	begin_long_send(&owners[1]);
	kill_member(owners[1].end->node);
	expect_missing_srq();
}

Test(fabric_xrc, an_atomics_result_outlives_the_member_that_executed_it, .init = start)
{
	struct ibv_send_wr *wr = request_via(&owners[1], IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	struct endpoint *end = owners[1].end;

	must(prdma_net_set_loss(end->node->dev, 1, 0, 100));
	wr->wr.atomic.compare_add = 1;
	post(a, wr);
	while (is_untouched(end->memory, 8))
		sim_step();
	kill_member(end->node);
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert(is_untouched(a->memory, 8));
	cr_assert_eq(*(uint64_t *)end->memory, *(uint64_t *)a->memory + 1);
}

Test(fabric_xrc, beyond_its_limits_it_refuses, .init = start)
{
	struct node *node = owners[1].end->node;
	struct prdma_qp *last = NULL;
	int fd;

	for (unsigned int i = 1; i < XRC_QPS; i++)
		last = made(new_receiver(owners[1].xrcd));
	expect_null(new_receiver(owners[2].xrcd), ENOSPC, "2048 XRC_RECV QPs");
	made(new_receiver(made(private_xrcd(node->ctx))));
	must(prdma_destroy_qp(last));
	made(new_receiver(owners[2].xrcd));

	for (unsigned int i = 1; i < XRC_DOMAINS; i++) {
		fd = memfd_create("more", 0);
		made(open_domain(node, fd, O_CREAT));
		close(fd);
	}
	fd = memfd_create("last", 0);
	expect_null(open_domain(b->node, fd, O_CREAT), ENOSPC, "256 XRC domains");

	kill_member(node);
	made(new_receiver(made(open_domain(b->node, fd, O_CREAT))));
	expect_send_reaches(&owners[2]);
}

Test(fabric_xrc, srq_numbers_stay_a_members_own_as_they_go_round, .init = start)
{
	struct node *node = owners[1].end->node;
	struct prdma_srq_init_attr attr = {
		PRDMA_SRQ_INIT_XRC, {1, 1}, .xrcd = owners[1].xrcd, .cq = owners[1].end->cq};

	for (unsigned int i = 0; i < 1 << XRC_SRQ_BITS; i++) {
		struct prdma_srq *srq = prdma_create_srq(node->pd, &attr);

		if (srq == NULL || prdma_srq_num(srq) == owners[1].number ||
		    prdma_srq_num(srq) >> XRC_SRQ_BITS != fabric_of_node(node)->tag ||
		    prdma_destroy_srq(srq) != 0)
			cr_assert_fail("SRQ %u: %s", i, prdma_last_error());
	}
}
