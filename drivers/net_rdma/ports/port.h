/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_PORT_H
#define NET_RDMA_PORTS_PORT_H

/* What lies beneath a port's lanes. Each kind is a table of operations, in a directory of its own.
 */

#include "link/impair.h"
#include "link/tap.h"
#include "ports/config.h"
#include "transport/context.h"

#define LINK_CHECK_PERIOD MILLISECONDS(100)

struct net_port;

/* Told, on the EAL's interrupt thread, that the link has changed or that the port is lost. */
typedef void port_listener(struct net_port *port, bool lost);

struct port_ops {
	const char *name;
	unsigned int gid_count;
	unsigned int max_lanes; /* in its whole device */
	bool asks_for_watches;	/* by lowering "link_check_at", and needs no others */

	/* Refuses the settings that it cannot have, and may fill in others. It opens nothing. */
	int (*check)(struct port_config *config, const struct transport_config *transport);
	/* Calls port_give_link() for each lane, and sets the netif's MAC address and MTU. */
	int (*open)(struct net_port *port);
	/* Under the port's lock. It may block, as some PMDs ask the kernel. */
	bool (*link_state)(struct net_port *port, uint32_t *megabits);
	/* Under the port's lock: fills in the names and the features. */
	void (*describe)(struct net_port *port, struct prdma_link_status *status);
	/* Every LINK_CHECK_PERIOD or when asked for, from a poll that holds no lock. */
	void (*watch)(struct net_port *port, uint64_t now);
	/* At the device's last reference, also if "open" failed or was never called. */
	void (*release)(struct net_port *port);

	/* The rest are optional. */

	/* Before the device is made: finds the port, and its NUMA node. */
	int (*locate)(const struct port_config *config, int *numa_node);
	/* Once, under the port's lock: gives back what it had. Its lanes may go on being polled. */
	void (*close)(struct net_port *port);
	/* Under the port's lock. */
	int (*set_running)(struct net_port *port, bool running);
	/* With NULL, it returns once nothing of the port's calls into the device any more. */
	void (*listen)(struct net_port *port, port_listener *listener);
	/* Its own counters, of which "open" has said how many there are. Reading may block. */
	void (*describe_stats)(struct net_port *port, struct prdma_stat_desc *descs);
	int (*read_stats)(struct net_port *port, uint64_t *readings);
};

struct net_port {
	struct transport_port base;
	const struct port_ops *ops;
	void *state; /* the kind's own */
	const struct port_config *config;
	const struct impairment_config *impairment;
	pthread_mutex_t lock; /* for control calls that use it, against its removal */
	atomic_bool is_lost;
	unsigned int own_stat_count;
	struct prdma_stat_desc *stat_descs;
	struct tap *taps; /* by lane, as is the next */
	struct link *impairments[NET_MAX_LANES];
};

/* port_fini() follows even a failure. */
int port_open(struct net_port *port, struct transport *transport, const struct port_config *config,
	      const struct impairment_config *impairment);
void port_fini(struct net_port *port);

/* Its lanes move no frame from here on. The caller holds its lock, and may call again. */
void port_close(struct net_port *port);

/* For a kind's "open": puts a link beneath a lane, behind the impairments and the tap. */
int port_give_link(struct net_port *port, struct lane *lane, struct link *link);

/* Looks at the link, and raises an event if it has changed. The caller holds the port's lock. */
bool port_check_link(struct net_port *port);

int port_add_tap(struct prdma_device *core, uint8_t number, prdma_tap_t show, void *arg);
int port_remove_tap(struct prdma_device *core, uint8_t number, prdma_tap_t show, void *arg);

static inline struct net_port *
net_port_of(struct prdma_device *core, uint8_t number)
{
	return container_of(transport_port_of(core, number), struct net_port, base);
}

static inline struct net_port *
net_port_of_lane(const struct lane *lane)
{
	return container_of(lane_port(lane), struct net_port, base);
}

static inline struct prdma_device *
port_core(const struct net_port *port)
{
	return &port->base.transport->core;
}

static inline bool
net_is_our_device(const struct prdma_device *core)
{
	return core != NULL && core->ops.add_tap == port_add_tap && prdma_is_local(core);
}

int net_check_device(const struct prdma_device *core);

/* NULL, with the reason recorded, unless it is our device and has such a lane. */
struct lane *net_find_lane(struct prdma_device *core, unsigned int index);

#endif /* NET_RDMA_PORTS_PORT_H */
