/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_BOUNDS_FLOOD_H
#define TESTS_BOUNDS_FLOOD_H

/*
 * Ten times what a table or a queue holds, under a memory cap, beside a connection that must carry
 * on. doc/reference/limits.md lists the bounds.
 */

#include "drivers/net_rdma/frames.h"
#include "drivers/net_rdma/shortcuts.h"

enum {
	TIMES = 10
};

/* Node 0, which is flooded, and node 1, whose address the scripted peer has too. */
extern struct node *target, *neighbour;

/* Makes the two, in a subnet with room for many strangers, and the bystanders between them. */
void flood_open(unsigned int lanes, const char *devargs);

/* For a test with nodes of its own: connects two endpoints, which are then the bystanders. */
void bystanders_connect(struct endpoint *one, struct endpoint *other);

/* Sets the cap, and starts the bystanders' stream of WRITEs. */
void flood_begin(size_t allowed_bytes);

/* A step of the network, in which that stream goes on. */
void flood_step(void);

/* Gives the target frames, no faster than it takes them. */
void flood_with(const struct raw_frame *(*make)(unsigned int serial), unsigned int count);

/* Asserts that the cap was never met, and that the bystanders' connection is sound. */
void flood_end(void);

/* A different host of the subnet for each number, which answers nothing. It lasts until the next.
 */
const char *stranger_address(unsigned int serial);

#endif /* TESTS_BOUNDS_FLOOD_H */
