/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_BOTTLENECK_H
#define TESTS_SIM_BOTTLENECK_H

/*
 * A network that takes time. The switch's port towards each node is a queue that drains at a fixed
 * rate. It marks packets as RED does, and drops them when it is full: there is no flow control.
 * Behind it are one or more routes, each with its delay.
 */

#include "sim/network.h"

enum {
	BOTTLENECK_ROUTES = 4
};

struct bottleneck {
	uint64_t megabits;
	uint64_t sender_megabits; /* at which a node's Tx queue empties; 0 for at once */
	uint64_t tick;		  /* between polls, if that is to be longer than SIM_TICK */
	/* In bytes: where marking begins, where it has risen to "mark_percent", and the end. */
	uint32_t mark_from;
	uint32_t mark_to;
	uint32_t capacity;
	double mark_percent;

	uint64_t delays[BOTTLENECK_ROUTES]; /* each way; those of routes that exist are not 0 */
	/* A frame's UDP source port chooses its route, which has a queue and a share of the rate.
	 */
	bool hashes_ports;
	double loss_percent; /* of frames that have had their time on the wire */
	double late_percent;
	uint64_t lateness;

	uint32_t longest_queue;
	unsigned int marked;
	unsigned int dropped;
};

extern struct bottleneck bottleneck;

void bottleneck_start(const struct bottleneck *settings);

/* Loses what is on its way. */
void bottleneck_stop(void);

/* In place of sim_step(). */
void bottleneck_step(void);

#endif /* TESTS_SIM_BOTTLENECK_H */
