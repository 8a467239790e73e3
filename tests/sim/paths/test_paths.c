/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What 64 KiB WRITEs and READs carry over paths that lose, reorder and are long, as a share of the
 * payload that the path would carry without fault. Every byte is compared.
 */

#include <stdio.h>
#include <stdlib.h>

#include "sim/bottleneck.h"
#include "sim/endpoint.h"

enum {
	MESSAGE = 64 << 10,
	PACKET = 4096,
	HEADERS = 58, /* of a MIDDLE packet, with its ICRC */
	MOST_FLOWS = 16,
	OFFSETS = 4093,
};

struct path_case {
	const char *name;
	struct bottleneck network;
	const char *devargs[2]; /* of node 0, which receives the data, and of the others */
	unsigned int flows;
	unsigned int depth; /* messages posted at a time */
	uint64_t warm_up;
	uint64_t measured;
	double least_share;
};

struct flow {
	struct endpoint *initiator;
	struct endpoint *source;
	struct endpoint *sink;
	uint8_t *slots;
	struct prdma_mr *mr;
	uint64_t posted;
	uint64_t completed;
	uint64_t counted_from;
};

static struct flow flows[MOST_FLOWS];
static const struct path_case *path;
static enum ibv_wr_opcode opcode;

static void
finish(void)
{
	bottleneck_stop();
	endpoints_stop();
	for (struct flow *flow = flows; flow < flows + MOST_FLOWS; flow++)
		free(flow->slots);
	memset(flows, 0, sizeof(flows));
}

TestSuite(paths, .timeout = 600);

static uint8_t *
slot_of(const struct flow *flow, uint64_t message)
{
	return flow->slots + message % path->depth * MESSAGE;
}

/* No message has the bytes of the last one in its slot. */
static uint8_t *
source_of(const struct flow *flow, uint64_t message)
{
	return flow->source->memory + message % OFFSETS;
}

static void
post_next(struct flow *flow)
{
	struct ibv_sge ends[] = {
		{(uintptr_t)source_of(flow, flow->posted), MESSAGE, flow->source->key},
		{(uintptr_t)slot_of(flow, flow->posted), MESSAGE, prdma_mr_lkey(flow->mr)},
	};
	bool reads = opcode == IBV_WR_RDMA_READ;
	struct ibv_send_wr *bad, wr = {
					 .wr_id = flow->posted++,
					 .sg_list = &ends[reads],
					 .num_sge = 1,
					 .opcode = opcode,
					 .send_flags = IBV_SEND_SIGNALED,
					 .wr.rdma = {ends[!reads].addr, ends[!reads].lkey},
				 };

	if (prdma_post_send(flow->initiator->qp, &wr, &bad) != 0)
		cr_assert_fail("%s", prdma_last_error());
}

static void
reap(struct flow *flow)
{
	struct ibv_wc wc;

	while (prdma_poll_cq(flow->initiator->cq, 1, &wc) == 1) {
		if (wc.status != IBV_WC_SUCCESS || wc.wr_id != flow->completed++)
			cr_assert_fail("%s: message %lu: %s", path->name, wc.wr_id,
				       prdma_wc_status_str(wc.status));
		if (memcmp(slot_of(flow, wc.wr_id), source_of(flow, wc.wr_id), MESSAGE) != 0)
			cr_assert_fail("%s: message %lu is damaged", path->name, wc.wr_id);
		post_next(flow);
	}
}

static void
run_for(uint64_t ns)
{
	for (uint64_t end = sim.now + ns; sim.now < end;) {
		bottleneck_step();
		for (struct flow *flow = flows; flow < flows + path->flows; flow++)
			reap(flow);
	}
}

static struct endpoint *
open_end(struct node *node)
{
	struct prdma_cq_init_attr cq = {.cqe = path->depth};
	struct endpoint *end =
		endpoint_open(node, &(struct prdma_qp_init_attr){
					    .send_cq = prdma_create_cq(node->ctx, &cq),
					    .cap = {path->depth, 1, 1, 1},
				    });

	/* What the CM and perftest choose. */
	end->attr.path_mtu = IBV_MTU_4096;
	end->attr.timeout = 14;
	end->attr.max_rd_atomic = end->attr.max_dest_rd_atomic = 16;
	return end;
}

static void
open_flow(struct flow *flow, struct node *sink)
{
	size_t size = (size_t)path->depth * MESSAGE;

	flow->source = open_end(sim_add_node(1, path->devargs[1] != NULL ? path->devargs[1] : ""));
	flow->sink = open_end(sink);
	flow->initiator = opcode == IBV_WR_RDMA_READ ? flow->sink : flow->source;
	for (unsigned int i = 0; i < MESSAGE + OFFSETS; i++)
		flow->source->memory[i] = sim_random(UINT8_MAX + 1);
	flow->slots = calloc(1, size);
	flow->mr = prdma_reg_mr(sink->pd, flow->slots, size, ACCESS_ALL);
	cr_assert_not_null(flow->mr, "%s", prdma_last_error());
	endpoints_connect(flow->source, flow->sink);
}

static void
start(const struct path_case *chosen, enum ibv_wr_opcode operation)
{
	const char *seed = getenv("PRDMA_SIM_SEED");
	struct node *sink;

	path = chosen;
	opcode = operation;
	sim_start(seed != NULL ? strtoull(seed, NULL, 10) : 1);
	sink = sim_add_node(1, path->devargs[0] != NULL ? path->devargs[0] : "");
	for (unsigned int i = 0; i < path->flows; i++)
		open_flow(&flows[i], sink);
	sim_settle();
	bottleneck_start(&path->network);
	/* One after another, so that the early ones have something to give up. */
	for (struct flow *flow = flows; flow < flows + path->flows; flow++) {
		while (flow->posted < path->depth)
			post_next(flow);
		run_for(MICROSECONDS(sim_random(1000)));
	}
	run_for(path->warm_up);
}

static void
expect_share(void)
{
	double sum = 0, squares = 0, share, fairness;

	bottleneck.dropped = bottleneck.longest_queue = 0;
	for (unsigned int i = 0; i < path->flows; i++)
		flows[i].counted_from = flows[i].completed;
	run_for(path->measured);
	for (unsigned int i = 0; i < path->flows; i++) {
		double bytes = (double)(flows[i].completed - flows[i].counted_from) * MESSAGE;

		sum += bytes;
		squares += bytes * bytes;
	}
	share = sum * (PACKET + HEADERS) / PACKET * 8000 / (double)path->measured /
		(double)bottleneck.megabits;
	fairness = sum * sum / (path->flows * squares);
	printf("%-44s %-5s %5.1f%%, Jain's index %.3f, queue up to %u KiB, %u dropped there\n",
	       path->name, opcode == IBV_WR_RDMA_READ ? "READ" : "WRITE", 100 * share, fairness,
	       bottleneck.longest_queue >> 10, bottleneck.dropped);
	cr_expect_geq(share, path->least_share, "%s: %.3f of the rate", path->name, share);
	cr_expect_geq(fairness, 0.9, "%s: Jain's index is %.3f", path->name, fairness);
}

static void
try_both(const struct path_case *chosen)
{
	static const enum ibv_wr_opcode operations[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ};

	for (unsigned int i = 0; i < RTE_DIM(operations); i++) {
		start(chosen, operations[i]);
		expect_share();
		finish();
	}
}

/* clang-format off */
#define FAST .megabits = 100000, .sender_megabits = 100000, .capacity = 1 << 20
#define NEAR .delays = {MICROSECONDS(10)}
#define UNEQUAL .delays = {MICROSECONDS(10), MICROSECONDS(12), MICROSECONDS(15), MICROSECONDS(20)}
#define BRIEFLY .flows = 1, .depth = 64, .warm_up = MILLISECONDS(5), .measured = MILLISECONDS(30)

/* The senders are faster than the path, whose buffer holds a quarter of a round trip. */
#define FAR(ms) .megabits = 10000, .sender_megabits = 25000, .tick = MICROSECONDS(10), \
	.capacity = (ms) * 1250000 / 4, .delays = {MILLISECONDS(ms) / 2}
#define AT_LENGTH(ms) .flows = 1, .depth = (ms) < 50 ? 1024 : 4096, \
	.warm_up = 30 * MILLISECONDS(ms), .measured = 60 * MILLISECONDS(ms)

#define SHARED .megabits = 10000, .sender_megabits = 10000, .capacity = 1 << 20, NEAR
#define TOGETHER .flows = 16, .depth = 16, .warm_up = MILLISECONDS(50), .measured = MILLISECONDS(500)

#define PATH(name, ...) Test(paths, name) { try_both(&(struct path_case){#name, __VA_ARGS__}); }

PATH(near_and_clean,		{FAST, NEAR}, BRIEFLY, .least_share = 0.99)
PATH(near_losing_1,		{FAST, NEAR, .loss_percent = 1}, BRIEFLY, .least_share = 0.93)
PATH(near_losing_5,		{FAST, NEAR, .loss_percent = 5}, BRIEFLY, .least_share = 0.80)
PATH(near_with_30_late,		{FAST, NEAR, .late_percent = 30, .lateness = MICROSECONDS(2)},
				BRIEFLY, .least_share = 0.95)
PATH(sprayed_by_the_network,	{FAST, UNEQUAL}, BRIEFLY, .least_share = 0.95)
PATH(sprayed_by_source_port,	{FAST, UNEQUAL, .hashes_ports = true}, {"spray=64", "spray=64"},
				BRIEFLY, .least_share = 0.95)

PATH(across_town_losing_1,	{.megabits = 10000, .sender_megabits = 25000, .capacity = 1 << 20,
				 .delays = {MICROSECONDS(100)}, .loss_percent = 1},
				.flows = 1, .depth = 64, .warm_up = MILLISECONDS(20),
				.measured = MILLISECONDS(200), .least_share = 0.80)
PATH(far_10_clean,		{FAR(10)}, AT_LENGTH(10), .least_share = 0.90)
PATH(far_10_losing_0_1,		{FAR(10), .loss_percent = 0.1}, AT_LENGTH(10), .least_share = 0.85)
PATH(far_10_losing_1,		{FAR(10), .loss_percent = 1}, AT_LENGTH(10), .least_share = 0.70)
PATH(far_50_clean,		{FAR(50)}, AT_LENGTH(50), .least_share = 0.90)
PATH(far_50_losing_0_1,		{FAR(50), .loss_percent = 0.1}, AT_LENGTH(50), .least_share = 0.85)
PATH(far_50_losing_1,		{FAR(50), .loss_percent = 1}, AT_LENGTH(50), .least_share = 0.70)

PATH(sixteen_into_one,		{SHARED}, TOGETHER, .least_share = 0.88)

/* With a peer that is not selective. */
PATH(plain_with_30_late,	{FAST, NEAR, .late_percent = 30, .lateness = MICROSECONDS(2)},
				{"selective=0", "selective=0"}, BRIEFLY, .least_share = 0.95)
PATH(plain_losing_1,		{FAST, NEAR, .loss_percent = 1}, {"selective=0", "selective=0"},
				BRIEFLY, .least_share = 0.3)
PATH(plain_far_10,		{FAR(10)}, {"selective=0", "selective=0"}, AT_LENGTH(10),
				.least_share = 0.05)
PATH(plain_sixteen_into_one,	{SHARED}, {"selective=0", "selective=0"}, TOGETHER, .least_share = 0.7)
/* clang-format on */
