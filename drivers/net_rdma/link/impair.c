/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/queue.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/random.h"
#include "link/impair.h"
#include "stats.h"

enum {
	/* With this many held, the inner link is not read, and fills as a slow one would. */
	MOST_HELD = 2048,
	LONGEST_FRAME = LINK_MAX_MTU + LINK_L2_OVERHEAD,
};

#define OVERTAKEN_FOR MICROSECONDS(100)

struct held_frame {
	TAILQ_ENTRY(held_frame) link;
	uint64_t due;
	struct frame frame;
	uint8_t data[LONGEST_FRAME];
};

TAILQ_HEAD(held_frames, held_frame);

struct impairment {
	struct link link;
	struct link *inner;
	uint64_t random;
	uint64_t delay;
	uint64_t reorder_below;
	uint64_t corrupt_below;
	struct held_frames waiting; /* the soonest first */
	struct held_frames spare;
	unsigned int waiting_count;
	unsigned int touched; /* of the store, whose pages cost nothing before */
	struct held_frame *store;
};

static inline struct impairment *
impairment_of(struct link *link)
{
	return container_of(link, struct impairment, link);
}

/* Ethernet's own CRC would have caught it in a real ARP packet, which nothing else guards. */
static void
damage(struct impairment *impairment, struct frame *frame)
{
	uint32_t place = random_draw(&impairment->random);

	if (frame->len <= RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN - sizeof(uint32_t) ||
	    ((struct rte_ether_hdr *)frame->data)->ether_type == RTE_BE16(RTE_ETHER_TYPE_ARP))
		return;
	frame->data[LINK_L2_OVERHEAD + place / CHAR_BIT % (frame->len - LINK_L2_OVERHEAD)] ^=
		1 << place % CHAR_BIT;
	impairment->link.stats[STAT_INJECTED_CORRUPTIONS]++;
}

static void
hold(struct impairment *impairment, const struct frame *frame)
{
	struct held_frame *held = TAILQ_FIRST(&impairment->spare), *before;

	if (held != NULL)
		TAILQ_REMOVE(&impairment->spare, held, link);
	else
		held = &impairment->store[impairment->touched++];
	held->frame = *frame;
	held->frame.buffer = held;
	held->frame.len = RTE_MIN(frame->len, (uint32_t)LONGEST_FRAME);
	held->frame.data = memcpy(held->data, frame->data, held->frame.len);
	held->due = *impairment->link.now + impairment->delay;
	if (random_draw(&impairment->random) < impairment->corrupt_below)
		damage(impairment, &held->frame);
	if (random_draw(&impairment->random) < impairment->reorder_below) {
		held->due += OVERTAKEN_FOR;
		impairment->link.stats[STAT_INJECTED_REORDERS]++;
	}

	TAILQ_FOREACH_REVERSE(before, &impairment->waiting, held_frames, link)
		if (before->due <= held->due)
			break;
	if (before != NULL)
		TAILQ_INSERT_AFTER(&impairment->waiting, before, held, link);
	else
		TAILQ_INSERT_HEAD(&impairment->waiting, held, link);
	impairment->waiting_count++;
}

static bool
has_room(const struct impairment *impairment)
{
	return impairment->waiting_count + LINK_BURST <= MOST_HELD;
}

static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct impairment *impairment = impairment_of(link);
	struct link *inner = impairment->inner;
	unsigned int count = has_room(impairment) ? inner->ops->receive(inner, frames) : 0;
	struct held_frame *held;

	for (unsigned int i = 0; i < count; i++)
		hold(impairment, &frames[i]);
	if (count != 0)
		inner->ops->release(inner, frames, count);

	for (count = 0; count < LINK_BURST; count++) {
		held = TAILQ_FIRST(&impairment->waiting);
		if (held == NULL || held->due > *link->now)
			break;
		TAILQ_REMOVE(&impairment->waiting, held, link);
		impairment->waiting_count--;
		frames[count] = held->frame;
	}
	return count;
}

static void
release(struct link *link, struct frame *frames, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		TAILQ_INSERT_HEAD(&impairment_of(link)->spare,
				  (struct held_frame *)frames[i].buffer, link);
}

static bool
reserve(struct link *link, struct frame *frame)
{
	struct link *inner = impairment_of(link)->inner;

	return inner->ops->reserve(inner, frame);
}

static void
transmit(struct link *link, struct frame *frames, unsigned int count)
{
	struct link *inner = impairment_of(link)->inner;

	inner->ops->transmit(inner, frames, count);
	link->has_backlog = inner->has_backlog;
}

static uint64_t
due(struct link *link)
{
	struct impairment *impairment = impairment_of(link);
	const struct held_frame *soonest = TAILQ_FIRST(&impairment->waiting);
	uint64_t inner = has_room(impairment) ? link_due(impairment->inner) : UINT64_MAX;

	return soonest != NULL ? RTE_MIN(soonest->due, inner) : inner;
}

/* There is one lane, so nothing is ever handed over. */
static const struct link_ops impairment_ops = {
	.receive = receive,
	.release = release,
	.reserve = reserve,
	.transmit = transmit,
	.due = due,
};

struct link *
impairment_create(struct link *inner, const struct net_config *config, int numa_node)
{
	struct impairment *impairment =
		prdma_mem_alloc("delayed frames", sizeof(*impairment), numa_node);

	if (impairment == NULL)
		return NULL;
	*impairment = (struct impairment){
		.link = {.ops = &impairment_ops,
			 .stats = inner->stats,
			 .now = inner->now,
			 .is_short_by_peer = inner->is_short_by_peer},
		.inner = inner,
		.random = ~(uint64_t)config->seed,
		.delay = MICROSECONDS(config->delay),
		.reorder_below = random_share(config->reorder),
		.corrupt_below = random_share(config->corrupt),
		.store = prdma_mem_alloc_array("delayed frames",
					       MOST_HELD * sizeof(struct held_frame), numa_node),
	};
	if (impairment->store == NULL) {
		prdma_mem_free(impairment);
		return NULL;
	}
	TAILQ_INIT(&impairment->waiting);
	TAILQ_INIT(&impairment->spare);
	return &impairment->link;
}

void
impairment_destroy(struct link *link)
{
	prdma_mem_free_array(impairment_of(link)->store, MOST_HELD * sizeof(struct held_frame));
	prdma_mem_free(impairment_of(link));
}
