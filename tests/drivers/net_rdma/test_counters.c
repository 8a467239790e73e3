/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The exact values of known traffic, in QPs, counters, ports and lanes. */

#include "drivers/net_rdma/frames.h"
#include "drivers/net_rdma/shortcuts.h"

TestSuite(net_counters, .init = pair_connect, .fini = endpoints_stop, .timeout = 60);

enum {
	BARE = AT_EXTENSION + 4, /* the headers and the ICRC */
	RETH = 16,
	AETH = 4,
	ATOMIC_ETH = 28,
};

/* The node has no other QP. */
static void
expect_count(const struct endpoint *end, const char *name, uint64_t value)
{
	expect_stat(end->node, name, value);
	cr_assert_eq(endpoint_stat(end, name), value, "the QP's %s", name);
}

static void
write_times(struct endpoint *from, struct endpoint *to, unsigned int times)
{
	while (times-- != 0) {
		post(from, request(from, to, IBV_WR_RDMA_WRITE, 8));
		expect_completion(from, IBV_WC_SUCCESS);
	}
}

static uint64_t
counter_stat(uint32_t id, const char *name)
{
	struct prdma_stat stats[64];
	int left = prdma_query_counter(a->node->dev, id, stats, RTE_DIM(stats));

	while (left-- > 0)
		if (strcmp(stats[left].name, name) == 0)
			return stats[left].value;
	cr_assert_fail("counter %u has no %s", id, name);
	return 0;
}

Test(net_counters, each_operation_counts_its_packets_and_bytes)
{
	const uint64_t requests =
		(3 * BARE + 2500) + (BARE + RETH + 8) + (BARE + RETH) + (BARE + ATOMIC_ETH);
	const uint64_t responses =
		2 * (BARE + AETH) + (2 * (BARE + AETH) + 2048) + (BARE + AETH + 8);

	post_receive(b, 0, 4096);
	carry_out(request(a, b, IBV_WR_SEND, 2500), IBV_WC_SUCCESS);
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, 5), IBV_WC_SUCCESS);
	carry_out(request(a, b, IBV_WR_RDMA_READ, 2048), IBV_WC_SUCCESS);
	carry_out(request(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD, 8), IBV_WC_SUCCESS);

	expect_count(a, "sent_pkts", 6);
	expect_count(b, "rcvd_pkts", 6);
	expect_count(a, "sent_bytes", requests);
	expect_count(b, "rcvd_bytes", requests);
	expect_count(b, "sent_pkts", 5);
	expect_count(a, "rcvd_pkts", 5);
	expect_count(b, "sent_bytes", responses);
	expect_count(a, "rcvd_bytes", responses);
	expect_count(a, "rdma_sends", 1);
	expect_count(b, "rdma_recvs", 1);
	expect_count(b, "rx_write_requests", 1);
	expect_count(b, "rx_read_requests", 1);
	expect_count(b, "rx_atomic_requests", 1);
	expect_count(a, "retransmitted_pkts", 0);
}

Test(net_counters, a_request_that_comes_again_is_counted_as_executed_once)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		const char *name;
	} kinds[] = {
		{IBV_WR_RDMA_WRITE, "rx_write_requests"},
		{IBV_WR_RDMA_READ, "rx_read_requests"},
		{IBV_WR_ATOMIC_CMP_AND_SWP, "rx_atomic_requests"},
	};

	for (unsigned int i = 0; i < RTE_DIM(kinds); i++) {
		cut_off_after(b->node, 0);
		post(a, request(a, b, kinds[i].opcode, 8));
		sim_settle();
		sim.filter = NULL;
		expect_completion(a, IBV_WC_SUCCESS);
		expect_count(b, kinds[i].name, 1);
		expect_count(b, "duplicate_request", i + 1);
		expect_count(a, "retransmitted_pkts", i + 1);
		/* The first loss shows the lane that there is some, and from then on it probes. */
		expect_count(a, "local_ack_timeout_err", 1);
		expect_count(a, "loss_probes", i);
	}
}

Test(net_counters, rnr_waits_and_their_end_are_counted_and_outlive_a_reset)
{
	a->attr.rnr_retry = 2;
	pair_renew();
	carry_out(request(a, b, IBV_WR_SEND, 8), IBV_WC_RNR_RETRY_EXC_ERR);
	pair_renew();
	expect_count(b, "send_rnr_err", 3);
	expect_count(a, "rcvd_rnr_err", 3);
	expect_count(a, "rnr_wait_us", 1280);
	expect_count(a, "retry_rnr_exceeded_err", 1);
	expect_count(a, "qp_errors", 1);
	expect_count(a, "rdma_sends", 0);
}

Test(net_counters, a_counter_has_what_its_qps_did_while_bound_and_the_port_has_all_once)
{
	struct endpoint *c = endpoint_open(a->node, NULL), *d = endpoint_open(b->node, NULL);
	struct prdma_device *dev = a->node->dev;
	uint32_t id = 0;

	endpoints_connect(c, d);
	must(prdma_set_stats_lifespan(dev, 1, 0));
	write_times(a, b, 1);
	must(prdma_bind_counter(dev, 1, prdma_qp_num(a->qp), &id));
	cr_assert_eq(counter_stat(id, "sent_pkts"), 0);
	write_times(a, b, 2);
	write_times(c, d, 4);
	must(prdma_bind_counter(dev, 1, prdma_qp_num(c->qp), &id));
	expect_stat(a->node, "sent_pkts", 7);
	cr_assert_eq(counter_stat(id, "sent_pkts"), 2);

	must(prdma_set_optional_stats(dev, 1, (const char *[]){"rdma_tx_packets"}, 1));
	write_times(c, d, 8);
	must(prdma_destroy_qp(c->qp));
	expect_stat(a->node, "sent_pkts", 15);
	cr_assert_eq(counter_stat(id, "sent_pkts"), 10);
	cr_assert_eq(counter_stat(id, "rdma_tx_packets"), 8);
	cr_assert_eq(counter_stat(id, "rdma_rx_packets"), 0);

	must(prdma_unbind_counter(dev, 1, prdma_qp_num(a->qp), id));
	expect_stat(a->node, "sent_pkts", 15);
	write_times(a, b, 1);
	must(prdma_destroy_qp(a->qp));
	expect_stat(a->node, "sent_pkts", 16);
	expect_stat(a->node, "rdma_tx_packets", 9);
}

static struct prdma_lane_status
lane_of(const struct node *node)
{
	struct prdma_lane_status status;

	must(prdma_query_lane(node->dev, 0, &status, sizeof(status)));
	return status;
}

Test(net_counters, a_lane_knows_its_busy_time_and_its_bursts)
{
	struct prdma_lane_status before = lane_of(a->node), peer = lane_of(b->node), after;

	/* Five frames go in one poll, and their ACK comes in another. */
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 5 * 1024));
	for (unsigned int i = 0; i < 10; i++)
		sim_step();
	sim.now += MILLISECONDS(7);
	after = lane_of(a->node);
	cr_assert_eq(after.polls - before.polls, 10);
	cr_assert_eq(after.busy_polls - before.busy_polls, 2);
	cr_assert_eq(after.busy_ns - before.busy_ns, 2 * SIM_TICK);
	cr_assert_eq(after.elapsed_ns - before.elapsed_ns, 10 * SIM_TICK + MILLISECONDS(7));
	cr_assert_eq(after.last_poll_ns, SIM_TICK + MILLISECONDS(7));
	for (unsigned int size = 0; size < PRDMA_BURST_SIZES; size++) {
		cr_assert_eq(after.tx_bursts[size] - before.tx_bursts[size], size == 2);
		cr_assert_eq(after.rx_bursts[size] - before.rx_bursts[size], size == 0);
		cr_assert_eq(lane_of(b->node).rx_bursts[size] - peer.rx_bursts[size], size == 2);
	}
	cr_assert_eq(lane_of(sim_add_node(1, "")).elapsed_ns, 0);
	expect_refusal(prdma_query_lane(a->node->dev, 1, &after, sizeof(after)), EINVAL, "lane");
}
