/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Streams over RC. */

#include <inttypes.h>
#include <stdio.h>

#include "cases.h"

#define LOSS_PERCENT 3

/* Enough to go round the port's rings, but not so many that an emulator takes long. */
static uint64_t
messages_of(const struct rig *rig, uint32_t size)
{
	uint64_t frames = rig->suite->slow ? 96 : 2048;

	return RTE_MAX(frames / (size / rig->path_mtu + 1), UINT64_C(2));
}

int
case_operation(struct pair *pair, int op)
{
	uint32_t mtu = pair->rig->path_mtu;
	/* A frame that needs padding, either side of a packet's end, and more than the window. */
	const uint32_t sizes[] = {1, 61, mtu, mtu + 1, 5 * mtu - 3, 130 * mtu + 7};

	for (size_t i = 0; i < (traffic_ops[op].atomic ? 1 : RTE_DIM(sizes)); i++)
		if (pair_stream(pair, op, sizes[i], messages_of(pair->rig, sizes[i])) < 0)
			return -1;
	return 0;
}

int
case_every_operation(struct pair *pair, int unused __rte_unused)
{
	const uint32_t sizes[] = {2, 3 * pair->rig->path_mtu + 1};

	for (int op = 0; op < TRAFFIC_OP_COUNT; op++)
		for (size_t i = 0; i < RTE_DIM(sizes); i++)
			if (pair_stream(pair, op, sizes[i], 16) < 0)
				return -1;
	return 0;
}

/* Some ports send this without a copy. */
int
case_dpdk_memory(struct pair *pair, int unused __rte_unused)
{
	uint64_t before = rig_counter(pair->rig, "zero_copy_pkts");

	for (uint32_t size = pair->rig->path_mtu - 3; size < RIG_BUFFER_SIZE; size = 2 * size + 1)
		if (pair_send(pair, IBV_WR_SEND, size) < 0 ||
		    pair_send(pair, IBV_WR_RDMA_WRITE_WITH_IMM, size) < 0)
			return -1;
	printf("# %" PRIu64 " packets went without a copy\n",
	       rig_counter(pair->rig, "zero_copy_pkts") - before);
	return 0;
}

int
under_loss(struct pair *pair, int (*run)(struct pair *pair, int argument), int argument)
{
	struct rig *rig = pair->rig;
	uint64_t resent = rig_counter(rig, "retransmitted_pkts");
	int result = 0;

	/* A lost ARP request would cost a second. */
	if (pair_send(pair, IBV_WR_SEND, 0) < 0)
		return -1;
	if (prdma_net_set_loss(rig->devices[1], ENDPOINT_PORT, LOSS_PERCENT, LOSS_PERCENT) < 0)
		return fail_as_prdma();
	for (int round = 0; round < 20 && result == 0; round++) {
		result = run(pair, argument);
		if (rig_counter(rig, "retransmitted_pkts") > resent)
			break;
	}
	prdma_net_set_loss(rig->devices[1], ENDPOINT_PORT, 0, 0);
	if (result == 0 && rig_counter(rig, "retransmitted_pkts") == resent)
		return fail("nothing was sent again");
	return result;
}

static int
short_stream(struct pair *pair, int op)
{
	return pair_stream(pair, op, 2 * pair->rig->path_mtu + 5,
			   pair->rig->suite->slow ? 24 : 200);
}

int
case_loss(struct pair *pair, int op)
{
	return under_loss(pair, short_stream, op);
}

/* Each lane talks to another of the peer's, so no steering by the sender's queue can be right. */
int
case_all_lanes(struct pair *pair, int unused __rte_unused)
{
	static const enum traffic_op ops[RIG_MAX_LANES] = {TRAFFIC_SEND, TRAFFIC_READ,
							   TRAFFIC_WRITE_IMM, TRAFFIC_FETCH_ADD};
	struct rig *rig = pair->rig;
	uint32_t size = 2 * rig->path_mtu + 9;
	struct pair pairs[RIG_MAX_LANES] = {0};
	int result = 0;

	for (unsigned int i = 0; i < rig->lanes && result == 0; i++) {
		result = pair_open(&pairs[i], rig,
				   &(struct pair_options){.lanes = {i, (i + 1) % rig->lanes}});
		if (result == 0)
			result = pair_start(&pairs[i], ops[i], size, 4 * messages_of(rig, size));
	}
	if (result == 0)
		result = pairs_finish(pairs, rig->lanes);
	for (unsigned int i = 0; i < rig->lanes; i++)
		pair_close(&pairs[i]);
	return result;
}
