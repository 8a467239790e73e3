/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_ETHDEV_SLEEP_H
#define NET_RDMA_PORTS_ETHDEV_SLEEP_H

/*
 * Letting a lane sleep. Its thread waits on an epoll set, of the Rx queue's interrupt and of an
 * eventfd. Other threads write that as they leave the lane work: in its mailboxes, under its lock,
 * or for the services.
 */

#include <rte_epoll.h>

#include "lane/sleeper.h"

struct ethdev_port;

struct link_sleep {
	struct sleeper sleeper;
	bool is_open; /* the port is embedded, or has rx_intr */
	int epoll_fd;
	struct rte_epoll_event wake_event;
	/* Under the lane's lock while the link has its queues, and otherwise under the port's. */
	bool interrupt_is_added;
	bool interrupt_is_enabled;
	int tap_fd; /* -1 unless the PMD is net_tap */
};

/* sleep_free() follows even a failure. */
int sleep_open(struct ethdev_port *port);
void sleep_free(struct ethdev_port *port);

/* After each start, and before each stop. */
int sleep_add_interrupts(struct ethdev_port *port);
void sleep_remove_interrupts(struct ethdev_port *port);

/* For a change to the port, after which its lanes must be armed again. */
void sleep_wake_all(struct ethdev_port *port);

#endif /* NET_RDMA_PORTS_ETHDEV_SLEEP_H */
