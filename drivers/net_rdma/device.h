/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DEVICE_H
#define NET_RDMA_DEVICE_H

/* The software RoCEv2 device: its ports, and the lanes that serve them. */

#include <rte_cycles.h>

#include "device_memory.h"
#include "id_table.h"
#include "port.h"
#include "verbs/driver.h"

#define LINK_CHECK_PERIOD MILLISECONDS(100)

struct fabric;

enum device_fate {
	DEVICE_LIVE,
	DEVICE_UNPLUGGED, /* it has unregistered itself, and waits to be destroyed */
	DEVICE_DESTROYED,
};

struct net_device {
	struct prdma_device core;
	struct lane *lanes;
	uint64_t ns_per_tick; /* of the TSC, with 32 fractional bits */
	struct id_table qps;
	struct id_table keys;
	struct id_table xrc_srqs;
	struct dm_arena arena;
	struct net_config config;

	pthread_mutex_t port_lock; /* for control calls that use a port, against its removal */
	struct fabric *fabric; /* or NULL. It changes under that lock, the next, and the lane's. */
	pthread_rwlock_t fabric_lock;
	struct link *bridge;
	struct link *impairment;
	_Atomic uint64_t link_check_at;
	_Atomic enum device_fate fate;
	atomic_bool has_ended;

	pthread_mutex_t hooks_lock;
	LIST_HEAD(, lane_hook) hooks;

	struct net_port ports[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): "port" is declared */
#define FOREACH_PORT(port, dev)                                                                    \
	for (struct net_port *port = (dev)->ports; port < (dev)->ports + (dev)->config.port_count; \
	     port++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct net_device *
net_device_of(struct prdma_device *core)
{
	return container_of(core, struct net_device, core);
}

/* For a number that the core has checked. */
static inline struct net_port *
net_port_of(struct prdma_device *core, uint8_t number)
{
	return &net_device_of(core)->ports[number - 1];
}

/* Returns when every poll that was running has ended. The caller holds no lane's lock. */
void net_pass_lanes(struct net_device *dev);

/* For changing what all lanes read. It stops the device, so the change must be short. */
void net_lock_lanes(struct net_device *dev);
void net_unlock_lanes(struct net_device *dev);

/* prdma_poll_lane(), at a given time. */
int net_poll(struct net_device *dev, unsigned int lane, uint64_t now);

/* The one place that reads a clock. */
static inline uint64_t
net_clock(const struct net_device *dev)
{
	return (unsigned __int128)rte_rdtsc() * dev->ns_per_tick >> 32;
}

bool net_is_our_device(const struct prdma_device *core);

/* NULL, with the reason recorded, unless it is our device and has such a port or lane. */
struct net_port *net_find_port(struct prdma_device *core, unsigned int number);
struct lane *net_find_lane(struct prdma_device *core, unsigned int index);

#endif /* NET_RDMA_DEVICE_H */
