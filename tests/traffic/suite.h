/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_TRAFFIC_SUITE_H
#define TESTS_TRAFFIC_SUITE_H

/* Verified traffic between two DPDK ports of this process that are cabled to each other. */

#include <stdbool.h>

#include <prdma.h>

struct suite_side {
	const char *port;    /* The name or id of a stopped ethdev. */
	const char *devargs; /* Optional. The suite gives name, addr and lanes, and at times offload
				and zero_copy. */
};

struct suite {
	struct suite_side sides[2];
	/* Optional: runs only the cases whose names contain it, and the check for leaks. */
	const char *filter;
	/* For emulated ports: fewer messages, and longer timeouts. */
	bool slow;
	/* For ports whose PMD offers more queues than the NIC has. */
	bool one_queue;
	/* A port that keeps mbufs while it is stopped, as virtio does, may be closed and probed
	 * anew. */
	bool may_replug;
	/*
	 * Optional: makes a side's device on UDP sockets, in place of one on its port. The side's
	 * host must have the addresses 192.0.2.N and 2001:db8::N, where N is 1 or 2. It calls
	 * fail().
	 */
	struct prdma_device *(*create_on_udp)(unsigned int side, void *arg);
	/* Optional: a case of the caller's, run last on each pair of devices. It calls fail(). */
	int (*inspect)(struct prdma_device *const devices[2], void *arg);
	void *arg;
};

/*
 * Makes devices on the ports in several set-ups, runs the cases on each from the calling thread,
 * and prints TAP. The ports are left stopped, and every mempool of the process must then be full.
 *
 * Returns how many cases failed.
 */
unsigned int suite_run(const struct suite *suite);

#endif /* TESTS_TRAFFIC_SUITE_H */
