/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LANE_SLEEPER_H
#define NET_RDMA_LANE_SLEEPER_H

/*
 * A thread that sleeps in place of polling a lane. It stores UINT64_MAX in "until", looks for work,
 * and lowers that to the time that it found. Whoever brings work publishes it, and then wakes.
 */

#include <stdatomic.h>
#include <stdint.h>

struct sleeper {
	_Atomic uint64_t until; /* when it wakes by itself; 0 once it is awake, or has been woken */
	int event_fd;
};

/* Wakes it, unless it will be awake by that time anyway. It takes no lock. */
void sleeper_wake_by(struct sleeper *sleeper, uint64_t time);

#endif /* NET_RDMA_LANE_SLEEPER_H */
