/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>
#include <sys/queue.h>

#include <rte_ether.h>

#include "base/clock.h"
#include "base/fair_lock.h"
#include "base/mem.h"
#include "base/random.h"
#include "link/impair.h"
#include "link/wrapper.h"
#include "wire/stats.h"

enum {
	/* With this many held, the inner link is not read, and fills as a slow one would. */
	MOST_HELD = 1 << 16,
	MOST_HANDED_OVER = 512, /* by other lanes, beyond that */
};

#define OVERTAKEN_FOR MICROSECONDS(100)

/* The frames of a line are all delayed alike, so each is in the order of their times. */
enum line {
	LINE_HANDED_OVER,
	LINE_ON_TIME,
	LINE_LATE,
	LINES,
};

struct held_frame {
	TAILQ_ENTRY(held_frame) link;
	uint64_t due;
	struct frame frame;
	uint8_t data[];
};

TAILQ_HEAD(held_frames, held_frame);

struct impairment {
	struct link link;
	struct link *const *siblings;
	uint64_t random;
	uint64_t delay;
	uint64_t reorder_below;
	uint64_t corrupt_below;
	struct fair_lock lock; /* for the rest, since other lanes hand frames over */
	struct held_frames waiting[LINES];
	unsigned int held_count; /* with those that are lent */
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

static struct held_frame *
hold(struct impairment *impairment, const struct frame *frame, enum line line)
{
	/* A frame is read in pieces that may overshoot it. */
	struct held_frame *held = malloc(sizeof(*held) + frame->len + LINK_BUFFER_UNIT);

	if (held == NULL)
		return NULL;
	held->frame = *frame;
	held->frame.buffer = held;
	held->frame.data = memcpy(held->data, frame->data, held->frame.len);
	held->due = line == LINE_HANDED_OVER ? 0 :
					       *impairment->link.now + impairment->delay +
						       (line == LINE_LATE ? OVERTAKEN_FOR : 0);
	TAILQ_INSERT_TAIL(&impairment->waiting[line], held, link);
	impairment->held_count++;
	return held;
}

static void
impair(struct impairment *impairment, const struct frame *frame)
{
	bool is_late = random_draw(&impairment->random) < impairment->reorder_below;
	struct held_frame *held = hold(impairment, frame, is_late ? LINE_LATE : LINE_ON_TIME);

	if (held == NULL) {
		impairment->link.stats[STAT_DROP_NO_BUFFER]++;
		return;
	}
	impairment->link.stats[STAT_INJECTED_REORDERS] += is_late;
	if (random_draw(&impairment->random) < impairment->corrupt_below)
		damage(impairment, &held->frame);
}

static bool
has_room(const struct impairment *impairment)
{
	return impairment->held_count + LINK_BURST <= MOST_HELD;
}

/* The line whose first frame is due soonest, or NULL if all are empty. */
static struct held_frames *
soonest_line(struct impairment *impairment)
{
	struct held_frames *soonest = NULL;

	for (struct held_frames *line = impairment->waiting; line < impairment->waiting + LINES;
	     line++)
		if (!TAILQ_EMPTY(line) &&
		    (soonest == NULL || TAILQ_FIRST(line)->due < TAILQ_FIRST(soonest)->due))
			soonest = line;
	return soonest;
}

static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct impairment *impairment = impairment_of(link);
	unsigned int count;

	fair_lock(&impairment->lock);
	count = has_room(impairment) ? link->inner->ops->receive(link->inner, frames) : 0;
	for (unsigned int i = 0; i < count; i++)
		impair(impairment, &frames[i]);
	if (count != 0)
		wrapper_release(link, frames, count);
	for (count = 0; count < LINK_BURST; count++) {
		struct held_frames *line = soonest_line(impairment);
		struct held_frame *held = line != NULL ? TAILQ_FIRST(line) : NULL;

		if (held == NULL || held->due > *link->now)
			break;
		TAILQ_REMOVE(line, held, link);
		frames[count] = held->frame;
	}
	fair_unlock(&impairment->lock);
	return count;
}

/* The inner link has had its buffer back, so the other lane gets a copy, which is due at once. */
static void
hand_over(struct link *link, struct frame *frame, unsigned int queue)
{
	struct impairment *other = impairment_of(impairment_of(link)->siblings[queue]);
	struct held_frame *held = NULL;

	fair_lock(&other->lock);
	if (other->held_count < MOST_HELD + MOST_HANDED_OVER)
		held = hold(other, frame, LINE_HANDED_OVER);
	if (held != NULL)
		held->frame.flags |= FRAME_HANDED_OVER;
	else
		link->stats[STAT_DROP_HANDOVER_FULL]++;
	fair_unlock(&other->lock);
}

static void
release(struct link *link, struct frame *frames, unsigned int count)
{
	struct impairment *impairment = impairment_of(link);

	fair_lock(&impairment->lock);
	for (unsigned int i = 0; i < count; i++)
		free(frames[i].buffer);
	impairment->held_count -= count;
	fair_unlock(&impairment->lock);
}

static uint64_t
due(struct link *link)
{
	struct impairment *impairment = impairment_of(link);
	struct held_frames *line;
	uint64_t when;

	fair_lock(&impairment->lock);
	when = has_room(impairment) ? wrapper_due(link) : UINT64_MAX;
	line = soonest_line(impairment);
	if (line != NULL)
		when = RTE_MIN(when, TAILQ_FIRST(line)->due);
	fair_unlock(&impairment->lock);
	return when;
}

static void
destroy(struct link *link)
{
	for (unsigned int line = 0; line < LINES; line++) {
		struct held_frame *held = TAILQ_FIRST(&impairment_of(link)->waiting[line]), *next;

		for (; held != NULL; held = next) {
			next = TAILQ_NEXT(held, link);
			free(held);
		}
	}
	prdma_mem_free(impairment_of(link));
}

static const struct link_ops impairment_ops = {
	.receive = receive,
	.hand_over = hand_over,
	.release = release,
	.reserve = wrapper_reserve,
	.transmit = wrapper_transmit,
	.due = due,
	.destroy = destroy,
};

struct link *
impairment_create(struct link *inner, const struct impairment_config *config,
		  struct link *const *siblings, unsigned int queue, int numa_node)
{
	struct impairment *impairment =
		prdma_mem_alloc("delayed frames", sizeof(*impairment), numa_node);

	if (impairment == NULL)
		return NULL;
	*impairment = (struct impairment){
		.link = link_wrapping(inner, &impairment_ops),
		.siblings = siblings,
		.random = ~((uint64_t)queue << 32 | config->seed),
		.delay = MICROSECONDS(config->delay),
		.reorder_below = random_share(config->reorder),
		.corrupt_below = random_share(config->corrupt),
	};
	for (unsigned int line = 0; line < LINES; line++)
		TAILQ_INIT(&impairment->waiting[line]);
	return &impairment->link;
}
