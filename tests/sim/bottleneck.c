/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <bsd/sys/tree.h>
#include <stdlib.h>

#include <criterion/criterion.h>
#include <rte_hash_crc.h>

#include "sim/bottleneck.h"

enum {
	AT_TOS = 15,
	AT_SOURCE_PORT = 34,
	ECN_BITS = 3,
	PS_PER_NS = 1000,
	PS_MEGABITS_PER_BYTE = 8 * 1000 * 1000,
};

struct bottleneck bottleneck;

/* A copy, since far more are on their way than any pool has mbufs. */
struct traveller {
	RB_ENTRY(traveller) node;
	uint64_t arrives;
	uint64_t serial;
	struct node *to;
	uint32_t len;
	uint8_t bytes[];
};

static RB_HEAD(travellers, traveller) travellers;
static uint64_t serial;
static unsigned int route_count;

/* When each will have sent what it has, in ps. */
static uint64_t sender_free_at[SIM_NODES], port_free_at[SIM_NODES][BOTTLENECK_ROUTES];

static int
compare(const struct traveller *one, const struct traveller *other)
{
	if (one->arrives != other->arrives)
		return one->arrives < other->arrives ? -1 : 1;
	return (one->serial > other->serial) - (one->serial < other->serial);
}

/* NOLINTNEXTLINE: the macro's */
RB_GENERATE_INTERNAL(travellers, traveller, node, compare, __rte_unused static)

static double
percent_to_mark(uint64_t queued)
{
	if (bottleneck.mark_to == 0 || queued <= bottleneck.mark_from)
		return 0;
	if (queued > bottleneck.mark_to)
		return 100;
	return bottleneck.mark_percent * (double)(queued - bottleneck.mark_from) /
	       (bottleneck.mark_to - bottleneck.mark_from);
}

static void
set_off(struct node *to, const uint8_t *bytes, uint32_t len, uint64_t arrives)
{
	struct traveller *traveller = malloc(sizeof(*traveller) + len);

	if (sim_chance(bottleneck.late_percent))
		arrives += bottleneck.lateness;
	*traveller =
		(struct traveller){.arrives = arrives, .serial = serial++, .to = to, .len = len};
	memcpy(traveller->bytes, bytes, len);
	RB_INSERT(travellers, &travellers, traveller);
} /* NOLINT(clang-analyzer-unix.Malloc): no two compare equal, so the tree has it */

/* "now" is in ps. */
static void
enter_port(struct node *to, uint8_t *bytes, uint32_t len, uint64_t now)
{
	unsigned int route = bottleneck.hashes_ports ?
				     rte_hash_crc(bytes + AT_SOURCE_PORT, 2, 0) % route_count :
				     sim_random(route_count);
	uint64_t *free_at = &port_free_at[to->index][bottleneck.hashes_ports ? route : 0];
	uint64_t megabits = bottleneck.megabits / (bottleneck.hashes_ports ? route_count : 1);
	uint64_t queued = (RTE_MAX(*free_at, now) - now) * megabits / PS_MEGABITS_PER_BYTE;

	if (queued + len > bottleneck.capacity) {
		bottleneck.dropped++;
		return;
	}
	if (bytes[12] == 0x08 && bytes[13] == 0x00 && (bytes[AT_TOS] & ECN_BITS) != 0 &&
	    sim_chance(percent_to_mark(queued))) {
		bytes[AT_TOS] |= ECN_BITS;
		bottleneck.marked++;
	}
	bottleneck.longest_queue = RTE_MAX(bottleneck.longest_queue, (uint32_t)queued + len);
	*free_at = RTE_MAX(*free_at, now) + (uint64_t)len * PS_MEGABITS_PER_BYTE / megabits;
	if (!sim_chance(bottleneck.loss_percent))
		set_off(to, bytes, len, *free_at / PS_PER_NS + bottleneck.delays[route]);
}

static void
take_frames(struct node *from, uint64_t until)
{
	uint64_t *free_at = &sender_free_at[from->index];
	struct rte_mbuf *frame;

	*free_at = RTE_MAX(*free_at, (sim.now - SIM_TICK) * PS_PER_NS);
	while (*free_at < until * PS_PER_NS &&
	       rte_ring_dequeue(from->tx[0], (void **)&frame) == 0) {
		uint8_t copy[SIM_FRAME_SIZE], *bytes;
		uint32_t len = frame->pkt_len;

		bytes = (uint8_t *)(uintptr_t)rte_pktmbuf_read(frame, 0, len, copy);
		if (bottleneck.sender_megabits != 0)
			*free_at +=
				(uint64_t)len * PS_MEGABITS_PER_BYTE / bottleneck.sender_megabits;
		for (struct node *to = sim.nodes; to < sim.nodes + sim.node_count; to++)
			if (to != from && ((bytes[0] & 1) != 0 || bytes[5] == to->index + 1))
				enter_port(to, bytes, len, *free_at);
		rte_pktmbuf_free(frame);
	}
}

void
bottleneck_start(const struct bottleneck *settings)
{
	bottleneck = *settings;
	bottleneck.tick = RTE_MAX(bottleneck.tick, SIM_TICK);
	for (route_count = 1;
	     route_count < BOTTLENECK_ROUTES && settings->delays[route_count] != 0;)
		route_count++;
	memset(sender_free_at, 0, sizeof(sender_free_at));
	memset(port_free_at, 0, sizeof(port_free_at));
	for (unsigned int i = 0; i < sim.node_count; i++)
		sim.nodes[i].tx_blocked = true;
}

void
bottleneck_stop(void)
{
	while (!RB_EMPTY(&travellers)) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the root changes it */
		free(RB_REMOVE(travellers, &travellers, RB_ROOT(&travellers)));
	}
	for (unsigned int i = 0; i < sim.node_count; i++)
		sim.nodes[i].tx_blocked = false;
}

void
bottleneck_step(void)
{
	uint64_t end = sim.now + bottleneck.tick;
	struct traveller *next;

	while ((next = RB_MIN(travellers, &travellers)) != NULL && next->arrives <= sim.now) {
		/* The pool holds more than a node's Rx queue, but not more than all of them. */
		struct rte_mbuf *frame = sim_frame(next->bytes, next->len);

		if (frame != NULL)
			sim_deliver(next->to, frame);
		else
			sim.overflows++;
		free(RB_REMOVE(travellers, &travellers, next));
	}
	sim_step();
	for (unsigned int i = 0; i < sim.node_count; i++)
		take_frames(&sim.nodes[i], end);
	sim.now = end;
}
