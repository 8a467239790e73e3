/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What needs a virtual clock, or millions of PSNs. tests/programs/test_loss.py has the rest. */

#include "drivers/net_rdma/frames.h"
#include "drivers/net_rdma/shortcuts.h"
#include "support/alloc_faults.h"
#include "support/fake_xstats.h"
#include "transport/qp.h"

TestSuite(loss, .fini = endpoints_stop, .timeout = 60);

static uint8_t service;

static void
open_uc(void)
{
	sim_start(1);
	a = open_typed(sim_add_node(1, ""), IBV_QPT_UC);
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	service = SERVICE_UC;
}

/* "place" tells one message from another. */
static struct raw_frame *
write_of(uint32_t psn, unsigned int place)
{
	return script_build(&(struct script_packet){service | OP_WRITE_ONLY, psn & PSN_MASK, 8,
						    (uintptr_t)a->memory + place, a->key, 8});
}

static void
write_run(uint32_t psn, unsigned int count, unsigned int place)
{
	for (unsigned int i = 0; i < count; i++)
		script_inject(write_of(psn + i, place));
}

/* As if so many packets had come in order. */
static void
pass_over(uint32_t packets)
{
	struct net_qp *qp = net_qp_of(a->qp);

	qp->resp.expected_psn = (qp->resp.expected_psn + packets) & PSN_MASK;
	qp->stats[STAT_RCVD_PKTS] += packets;
}

static struct prdma_qp_status
status(void)
{
	struct prdma_qp_status found;

	must(prdma_query_qp_status(a->qp, &found, sizeof(found)));
	return found;
}

static void
expect_trouble(const char *condition, const char *words)
{
	struct prdma_qp_status found = status();

	cr_assert(found.troubled && strcmp(found.condition, condition) == 0 &&
			  strstr(found.reason, words) != NULL,
		  "%s: %s", found.condition, found.reason);
}

static void
expect_calm(void)
{
	cr_assert_not(status().troubled, "%s", status().reason);
}

static struct prdma_loss_status
only_loss(void)
{
	struct prdma_loss_status loss, other;
	uint64_t cursor = 0;

	must(prdma_loss_next(a->node->dev, 1, &cursor, &loss, sizeof(loss)));
	cr_assert_eq(prdma_loss_next(a->node->dev, 1, &cursor, &other, sizeof(other)), -ENOENT,
		     "%s", other.reason);
	return loss;
}

Test(loss, a_uc_gap_is_counted_across_the_wrap_and_ages_out, .init = open_uc)
{
	struct prdma_loss_status loss;

	write_run(PSN_MASK - 3, 2, 0);
	expect_calm();
	write_run(3, 2, 0);
	expect_trouble("losing", "missed 5 ");
	loss = only_loss();
	cr_assert(loss.troubled && loss.count == 5 && loss.qp_num == prdma_qp_num(a->qp));
	sim_run_for(SECONDS(11));
	expect_calm();
	cr_assert(!only_loss().troubled && only_loss().age_ns > SECONDS(10));
	cr_assert_eq(status().packets_missed, 5);
}

Test(loss, only_a_qp_with_gaps_has_a_record_of_them_and_it_counts_without_one, .init = open_uc)
{
	long blocks;

	write_run(0, 2, 0);
	blocks = alloc_live();
	alloc_fail_nth(1);
	write_run(5, 2, 0);
	cr_assert(alloc_fault_fired() && status().packets_missed == 3 && only_loss().troubled);
	write_run(8, 2, 0);
	expect_trouble("losing", "of 1 at PSN 7");
	cr_assert_eq(alloc_live(), blocks + 1);
	endpoint_set_state(a, IBV_QPS_RESET);
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	cr_assert_eq(alloc_live(), blocks);
}

/* With its heap block's header and one reply, an idle QP is then under 2 KiB. */
Test(loss, watching_for_it_keeps_a_qp_small, .init = open_uc)
{
	cr_assert(RTE_CACHE_LINE_SIZE != 64 || sizeof(struct net_qp) <= 1664, "it has %zu bytes",
		  sizeof(struct net_qp));
}

Test(loss, a_loss_is_dated_from_its_frame_and_not_from_the_question, .init = script_connect)
{
	script_inject(with_tag(write_of(FIRST_PSN, 0), 7));
	sim_run_for(SECONDS(11));
	cr_assert_str_eq(only_loss().counter, "drop_wrong_vlan");
	cr_assert_not(only_loss().troubled);
	script_inject(with_tag(write_of(FIRST_PSN, 0), 7));
	cr_assert(only_loss().troubled && only_loss().count == 2);
}

Test(loss, what_the_pmd_drops_is_dated_from_when_it_is_found)
{
	fake_xstat_add("rx_errors", 0);
	script_open();
	must(prdma_set_stats_lifespan(a->node->dev, 1, PRDMA_MAX_LIFESPAN_MS));
	for (uint64_t port_errors = 3; port_errors <= 4; port_errors++) {
		struct prdma_loss_status loss;

		fake_xstats.list[0].value = port_errors;
		loss = only_loss();
		cr_assert(loss.troubled && loss.count == port_errors);
		cr_assert_str_eq(loss.counter, "rx_errors");
		cr_assert_not_null(strstr(loss.advice, "MTU"));
		sim_run_for(SECONDS(11));
		cr_assert_not(only_loss().troubled);
	}
}

Test(loss, a_uc_duplicate_or_restart_misses_nothing, .init = open_uc)
{
	write_run(100, 10, 0);
	write_run(105, 1, 0);
	write_run(110, 5, 0);
	sim_run_for(SECONDS(1));
	pass_over(PSN_MASK / 4 * 3);
	write_run(100, 10, 0);
	expect_calm();
	cr_assert_eq(status().packets_missed, 0);
}

Test(loss, a_refused_uc_packet_is_not_missed_and_good_ones_do_not_hide_it, .init = open_uc)
{
	write_run(100, 1, 0);
	write_run(101, 1, BUFFER_SIZE);
	write_run(102, 1, 0);
	expect_trouble("dropping", "are outside the");
	cr_assert_eq(status().packets_missed, 0);
	sim_run_for(SECONDS(11));
	expect_calm();
}

Test(loss, an_rc_restart_after_more_than_half_of_all_psns, .init = script_connect)
{
	write_run(FIRST_PSN, 3, 0);
	pass_over(PSN_MASK / 4 * 3);
	write_run(FIRST_PSN, 3, 0);
	expect_trouble("restarted", "so 3 of its packets were taken for later ones");
	cr_assert_eq(endpoint_stat(a, "peer_restarts"), 1);
}

Test(loss, an_rc_restart_deeper_than_any_window_ages_out, .init = script_connect)
{
	write_run(FIRST_PSN, 3, 0);
	pass_over(100000);
	write_run(FIRST_PSN, 3, 0);
	write_run(FIRST_PSN, 3, 0);
	expect_trouble("restarted", "were taken for duplicates");
	cr_assert_eq(endpoint_stat(a, "peer_restarts"), 1);
	sim_run_for(SECONDS(11));
	expect_calm();
}

Test(loss, the_same_data_again_is_a_restart_only_after_any_timeout, .init = script_connect)
{
	write_run(FIRST_PSN, 10, 0);
	sim_run_for(SECONDS(4));
	write_run(FIRST_PSN, 10, 0);
	expect_calm();
	sim_run_for(SECONDS(2));
	write_run(FIRST_PSN, 10, 0);
	expect_trouble("restarted", "so 10 of its packets");
}

Test(loss, going_back_to_the_first_psn_after_a_wrap_is_no_restart, .init = script_connect)
{
	write_run(FIRST_PSN, 10, 0);
	sim_run_for(SECONDS(6));
	pass_over(PSN_MASK + 1 - 12);
	/* The two before it are lost, and later the ACKs. */
	write_run(FIRST_PSN, 3, 8);
	write_run(FIRST_PSN - 2, 8, 8);
	write_run(FIRST_PSN, 6, 8);
	expect_calm();
	cr_assert_eq(endpoint_stat(a, "peer_restarts"), 0);
}

Test(loss, heavy_loss_and_duplication_are_no_restart, .init = pair_connect)
{
	sim.faults.loss = sim.faults.duplication = 10;
	for (unsigned int i = 0; i < 30; i++) {
		post(a, request(a, b, IBV_WR_RDMA_WRITE, 16384));
		expect_completion(a, IBV_WC_SUCCESS);
	}
	cr_assert_gt(endpoint_stat(b, "duplicate_request"), 0);
	cr_assert_eq(endpoint_stat(b, "peer_restarts"), 0);
}

Test(loss, a_refused_request_that_never_comes_again, .init = script_connect)
{
	script_send(OP_SEND_ONLY, FIRST_PSN);
	post_receive(a, 0, 8);
	script_send(OP_SEND_ONLY, FIRST_PSN + 1);
	sim_run_for(MILLISECONDS(700));
	expect_calm();
	sim_run_for(MILLISECONDS(400));
	expect_trouble("not_resent", "refused PSN 256");
	script_send(OP_SEND_ONLY, FIRST_PSN);
	expect_calm();
}
