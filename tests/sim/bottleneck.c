/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <criterion/criterion.h>

#include "sim/bottleneck.h"

enum {
	MOST_FRAMES = 1 << 13,
	AT_TOS = 15,
	ECN_BITS = 3,
};

struct bottleneck bottleneck;

/* Frames from "landed" to "sent" are on the cable, and from there to "queued" in the queue. */
static struct {
	struct rte_mbuf *frame;
	uint64_t sent_at;
} line[MOST_FRAMES];
static unsigned int landed, sent, queued;
static uint64_t free_at;

static double
percent_to_mark(void)
{
	if (bottleneck.queued <= bottleneck.mark_from)
		return 0;
	if (bottleneck.queued > bottleneck.mark_to)
		return 100;
	return bottleneck.mark_percent * (bottleneck.queued - bottleneck.mark_from) /
	       (bottleneck.mark_to - bottleneck.mark_from);
}

static bool
divert(struct node *from __rte_unused, struct rte_mbuf *frame)
{
	uint8_t *bytes = rte_pktmbuf_mtod(frame, uint8_t *);

	if (bytes[5] != 1)
		return true;
	if (bottleneck.queued + frame->data_len > bottleneck.capacity ||
	    queued - landed == MOST_FRAMES) {
		bottleneck.dropped++;
		return false;
	}
	if (bytes[12] == 0x08 && bytes[13] == 0x00 && (bytes[AT_TOS] & ECN_BITS) != 0 &&
	    sim_chance(percent_to_mark())) {
		bytes[AT_TOS] |= ECN_BITS;
		bottleneck.marked++;
	}
	bottleneck.queued += frame->data_len;
	bottleneck.longest_queue = RTE_MAX(bottleneck.longest_queue, bottleneck.queued);
	free_at = RTE_MAX(free_at, sim.now) + frame->data_len * 8000 / bottleneck.megabits;
	line[queued % MOST_FRAMES].sent_at = free_at;
	line[queued++ % MOST_FRAMES].frame = frame;
	rte_mbuf_refcnt_update(frame, 1);
	return false;
}

void
bottleneck_start(const struct bottleneck *settings)
{
	bottleneck = *settings;
	landed = sent = queued = 0;
	free_at = 0;
	sim.filter = divert;
}

void
bottleneck_stop(void)
{
	sim.filter = NULL;
	while (landed != queued)
		rte_pktmbuf_free(line[landed++ % MOST_FRAMES].frame);
}

void
bottleneck_step(void)
{
	while (sent != queued && line[sent % MOST_FRAMES].sent_at <= sim.now)
		bottleneck.queued -= line[sent++ % MOST_FRAMES].frame->data_len;
	while (landed != sent && line[landed % MOST_FRAMES].sent_at + bottleneck.delay <= sim.now)
		sim_deliver(sim.nodes, line[landed++ % MOST_FRAMES].frame);
	sim_step();
}
