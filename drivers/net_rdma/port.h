/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORT_H
#define NET_RDMA_PORT_H

/* One port of a device: an IP host, the lanes that serve it, and the ethdev beneath if any. */

#include "config.h"
#include "lane/lane.h"
#include "link/xstats.h"
#include "net/group.h"
#include "net/netif.h"

struct ethdev_port;
struct kernel_neighbours;

struct net_port {
	struct net_device *dev;
	const struct port_config *config;
	struct lane *lanes; /* a run of the device's */
	unsigned int lane_count;
	uint8_t number;

	struct netif netif;
	struct group_table groups;
	_Atomic(struct net_qp *) special_qps[2];
	atomic_bool link_up;
	atomic_bool gone; /* unplugged, or its device is destroyed */
	_Atomic uint32_t megabits;

	/* These two live as long as the device. Control calls use them under its port_lock. */
	struct ethdev_port *ethdev;
	struct kernel_neighbours *kernel_neighbours;
	bool is_isolated; /* so the kernel hears ARP, and we do not. It changes under all lanes. */

	atomic_uint next_lane;
	struct xstats xstats;
	struct prdma_stat_desc *stat_descs;
};

void net_port_init(struct net_port *port, struct net_device *dev);
void net_port_fini(struct net_port *port);

/* Puts its ethdev beneath its lanes. */
int net_port_open(struct net_port *port);
int net_port_fix_neighbours(struct net_port *port);

/* Its lanes move no frame from here on. The caller holds port_lock, and may call again. */
void net_port_close(struct net_port *port);

/* Looks at the link, and raises an event if it has changed. The caller holds port_lock. */
bool net_check_link(struct net_port *port);

/* -1 if it has none. */
int net_port_numa_node(const struct net_port *port);

/* The low bits of a QP's number by which the NIC steers its packets; 0 if it does not. */
uint32_t net_port_steering_mask(const struct net_port *port);

#endif /* NET_RDMA_PORT_H */
