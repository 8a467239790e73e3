/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What the peer of a QP can fill. The script plays it, against "a". */

#include "bounds/flood.h"
#include "support/log.h"

TestSuite(bounds_qp, .fini = endpoints_stop, .timeout = 120);

enum {
	DEPTH = 16,
	LOG_LINES_PER_SECOND = 10,
};

static struct script_packet pattern;

static void
open_a(enum ibv_qp_type type, uint32_t cqe, unsigned int receives)
{
	flood_open(1, "");
	a = endpoint_open(target, &(struct prdma_qp_init_attr){.qp_type = type,
							       .send_cq = cq_of_size(target, cqe),
							       .cap = {1, TIMES * DEPTH, 1, 1}});
	a->attr.max_dest_rd_atomic = DEPTH;
	endpoint_connect_to(a, neighbour->index, SCRIPT_QPN);
	for (unsigned int i = 0; i < receives; i++)
		post_receive(a, 0, 64);
	flood_begin(0);
}

static const struct raw_frame *
in_sequence(unsigned int serial)
{
	pattern.psn = FIRST_PSN + serial;
	return script_build(&pattern);
}

static void
flood_in_sequence(struct script_packet packet, unsigned int count)
{
	pattern = packet;
	flood_with(in_sequence, count);
}

static void
expect_receives(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		expect_completion(a, IBV_WC_SUCCESS);
}

/* Each asks for so much that none is answered before the last has come. */
Test(bounds_qp, more_reads_than_were_agreed_fail_it)
{
	struct script_packet read = {OP_READ, FIRST_PSN, .length = BUFFER_SIZE};

	open_a(IBV_QPT_RC, DEPTH, 0);
	read.addr = (uintptr_t)a->memory;
	read.rkey = a->key;
	for (unsigned int i = 0; i < TIMES * DEPTH; i++, read.psn += BUFFER_SIZE / 1024) {
		const struct raw_frame *frame = script_build(&read);

		sim_deliver(target, sim_frame(frame->bytes, frame->len));
	}
	flood_end();
	sim_settle();
	expect_cause(a, "max_dest_rd_atomic of 16");
	expect_stat(target, "qp_errors", 1);
	cr_assert_eq(endpoint_stat(a, "rx_read_requests"), DEPTH);
}

Test(bounds_qp, only_the_last_results_of_atomics_are_kept)
{
	open_a(IBV_QPT_RC, DEPTH, 0);
	memset(a->memory, 0, sizeof(uint64_t));
	for (unsigned int pass = 0; pass < 2; pass++)
		flood_in_sequence((struct script_packet){OP_FETCH_ADD, .addr = (uintptr_t)a->memory,
							 .rkey = a->key, .operand = 1},
				  TIMES * DEPTH);
	flood_end();
	expect_stat(target, "drop_stale_request", (TIMES - 1) * DEPTH);
	cr_assert_eq(*(uint64_t *)a->memory, TIMES * DEPTH);
}

Test(bounds_qp, sends_beyond_its_receives_are_not_kept)
{
	open_a(IBV_QPT_RC, DEPTH, DEPTH);
	flood_in_sequence((struct script_packet){OP_SEND_ONLY, .payload_len = 8}, TIMES * DEPTH);
	flood_end();
	expect_stat(target, "send_rnr_err", 1);
	expect_stat(target, "out_of_seq_request", (TIMES - 1) * DEPTH - 1);
	expect_receives(DEPTH);
	expect_no_completion(a);
}

static const struct raw_frame *
short_datagram(unsigned int serial __rte_unused)
{
	return ud_frame(prdma_qp_num(a->qp), TEST_QKEY, 8);
}

Test(bounds_qp, nor_are_datagrams)
{
	open_a(IBV_QPT_UD, DEPTH, DEPTH);
	flood_with(short_datagram, TIMES * DEPTH);
	flood_end();
	expect_stat(target, "drop_no_receive", (TIMES - 1) * DEPTH);
	expect_receives(DEPTH);
	expect_no_completion(a);
}

Test(bounds_qp, more_completions_than_its_cq_holds_fail_the_two)
{
	struct ibv_wc wc;

	open_a(IBV_QPT_RC, DEPTH, TIMES * DEPTH);
	flood_in_sequence((struct script_packet){OP_SEND_ONLY, .payload_len = 8}, TIMES * DEPTH);
	flood_end();
	expect_stat(target, "cq_overruns", 1);
	expect_receives(DEPTH);
	expect_refusal(prdma_poll_cq(a->cq, 1, &wc), EOVERFLOW, "overran");
	expect_event_on(target, IBV_EVENT_CQ_ERR, a->cq);
	expect_event_on(target, IBV_EVENT_QP_FATAL, a->qp);
	expect_no_more_events(target);
}

/* A UC QP outlives what it refuses, so its peer can go on for ever. */
Test(bounds_qp, only_so_many_refusals_are_logged)
{
	unsigned int lines = 0;

	open_a(IBV_QPT_UC, DEPTH, 0);
	flood_in_sequence((struct script_packet){SERVICE_UC | OP_WRITE_ONLY, .payload_len = 8,
						 .rkey = ~a->key, .length = 8},
			  TIMES * LOG_LINES_PER_SECOND);
	flood_end();
	expect_stat(target, "drop_access_denied", TIMES * LOG_LINES_PER_SECOND);
	for (const char *at = log_text(); *at != '\0'; at++)
		lines += *at == '\n';
	cr_assert_eq(lines, LOG_LINES_PER_SECOND, "%s", log_text());
}
