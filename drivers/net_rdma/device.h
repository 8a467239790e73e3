/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DEVICE_H
#define NET_RDMA_DEVICE_H

/* The software RoCEv2 device: one port, and the lanes that serve it. */

#include "config.h"
#include "device_memory.h"
#include "id_table.h"
#include "lane/lane.h"
#include "link/xstats.h"
#include "net/group.h"
#include "net/netif.h"
#include "verbs/driver.h"

#define LINK_CHECK_PERIOD MILLISECONDS(100)

struct ethdev_port;
struct fabric;

struct net_device {
	struct prdma_device core;
	struct lane *lanes;
	uint64_t ns_per_tick; /* of the TSC, with 32 fractional bits */
	struct id_table qps;
	struct id_table keys;
	struct id_table xrc_srqs;
	_Atomic(struct net_qp *) special_qps[2];
	struct netif netif;
	struct group_table groups;
	struct dm_arena arena;
	struct net_config config;
	struct xstats xstats;
	struct prdma_stat_desc *stat_descs; /* of the port's set */

	pthread_mutex_t port_lock; /* for control calls that use the port, against its removal */
	struct ethdev_port *port;  /* NULL if it has none, or is destroyed */
	struct fabric *fabric; /* the same. It changes under that lock, the next, and the lane's. */
	pthread_rwlock_t fabric_lock;
	struct link *bridge;
	struct link *impairment;
	atomic_bool link_up;
	_Atomic uint64_t link_check_at;
};

static inline struct net_device *
net_device_of(struct prdma_device *core)
{
	return container_of(core, struct net_device, core);
}

/* Returns when every poll that was running has ended. The caller holds no lane's lock. */
void net_pass_lanes(struct net_device *dev);

/* For changing what all lanes read. It stops the device, so the change must be short. */
void net_lock_lanes(struct net_device *dev);
void net_unlock_lanes(struct net_device *dev);

/* prdma_poll_lane(), at a given time. */
int net_poll(struct net_device *dev, unsigned int lane, uint64_t now);

/* Looks at the link, and raises an event if it has changed. The caller holds port_lock. */
bool net_check_link(struct net_device *dev, uint32_t *megabits);

#endif /* NET_RDMA_DEVICE_H */
