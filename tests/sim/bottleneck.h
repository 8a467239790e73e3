/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_BOTTLENECK_H
#define TESTS_SIM_BOTTLENECK_H

/*
 * The switch's port towards node 0, as a queue that drains at a fixed rate. It marks packets as
 * RED does, and drops them when it is full: there is no flow control.
 */

#include "sim/network.h"

struct bottleneck {
	uint64_t megabits;
	uint64_t delay; /* of the cable behind it */
	/* In bytes: where marking begins, where it has risen to "mark_percent", and the end. */
	uint32_t mark_from;
	uint32_t mark_to;
	uint32_t capacity;
	double mark_percent;

	uint32_t queued;
	uint32_t longest_queue;
	unsigned int marked;
	unsigned int dropped;
};

extern struct bottleneck bottleneck;

void bottleneck_start(const struct bottleneck *settings);

/* Loses what is queued. */
void bottleneck_stop(void);

/* In place of sim_step(). */
void bottleneck_step(void);

#endif /* TESTS_SIM_BOTTLENECK_H */
