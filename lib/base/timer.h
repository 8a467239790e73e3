/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_TIMER_H
#define PRDMA_BASE_TIMER_H

/*
 * Timers. Times are on whatever clock their owner is told, and never 0.
 *
 * A retransmission timer is pushed back by every ACK and seldom fires. So pushing back or stopping
 * a timer is one store, and the tree learns of it when the old time comes.
 */

#include <bsd/sys/tree.h>
#include <stdint.h>

#include "base/clock.h"

struct timer {
	uint64_t deadline; /* 0 while stopped */
	uint64_t filed_at; /* its key in the tree; 0 while not in it */
	void (*fire)(void *owner, struct timer *timer);
	RB_ENTRY(timer) node;
};

struct timer_set {
	uint64_t next_due; /* no timer is filed earlier */
	RB_HEAD(timer_tree, timer) tree;
	unsigned int count; /* of those in the tree */
};

void timer_file(struct timer_set *set, struct timer *timer);

/* Takes a timer out of the tree, as it must be before its memory is reused. */
void timer_remove(struct timer_set *set, struct timer *timer);

/* Fires a bounded number of the timers that are due. */
void timer_set_run(struct timer_set *set, void *owner, uint64_t now);

static inline void
timer_start(struct timer_set *set, struct timer *timer, uint64_t deadline)
{
	timer->deadline = deadline;
	if (timer->filed_at == 0 || timer->filed_at > deadline)
		timer_file(set, timer);
}

static inline void
timer_stop(struct timer *timer)
{
	timer->deadline = 0;
}

#endif /* PRDMA_BASE_TIMER_H */
