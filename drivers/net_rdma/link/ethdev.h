/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LINK_ETHDEV_H
#define NET_RDMA_LINK_ETHDEV_H

/* A DPDK port as links: each pair of queues is one lane's. */

#include <stdalign.h>

#include <rte_ethdev.h>
#include <rte_ring.h>

#include "config.h"
#include "lane/lock.h"
#include "link/link.h"

enum {
	ETHDEV_BACKLOG = 2 * LINK_BURST,
	ETHDEV_URGENT_ROOM = 8,
	ETHDEV_LOOKAHEAD = 6,
	ETHDEV_INBOX = 512,
};

struct ethdev_port;

struct ethdev_link {
	struct link link;
	struct ethdev_port *port;
	struct rte_mempool *pool;
	struct rte_ring *inbox; /* frames from other lanes, and from this port to itself */
	uint16_t port_id;
	uint16_t queue;
	bool inbox_first;

	unsigned int reserved;
	unsigned int backlog_count;
	unsigned int spare_count;
	uint64_t handover_lanes; /* a bit for each lane named in handover_to */
	struct rte_mbuf *backlog[ETHDEV_BACKLOG];
	struct rte_mbuf *spares[LINK_BURST + ETHDEV_LOOKAHEAD];

	unsigned int handover_count;
	struct rte_mbuf *handover[LINK_BURST];
	uint8_t handover_to[LINK_BURST];

	alignas(RTE_CACHE_LINE_SIZE) struct fair_lock inbox_producers;
} __rte_cache_aligned;

struct ethdev_port {
	uint16_t id;
	bool started;
	bool claimed;
	/* Filters that we opened, and close again. */
	bool added_mac;
	bool made_promiscuous;
	bool opened_multicast;
	struct rte_ether_addr mac;
	uint32_t mtu;
	struct rte_mempool *pool;
	char name[RTE_ETH_NAME_MAX_LEN];
	const char *pmd;
	unsigned int link_count;
	struct ethdev_link links[];
};

extern const struct link_ops ethdev_link_ops;

/* Frees the mbufs that a link holds. No lane uses any of the port's links any more. */
void ethdev_link_drain(struct ethdev_link *link);

/* Finds a port by name or id. */
int ethdev_find(const char *name, uint16_t *id, int *numa_node);

/* Configures and starts a port, with a link for each lane. */
struct ethdev_port *ethdev_open(uint16_t id, const struct net_config *config, int numa_node);
void ethdev_close(struct ethdev_port *port);

/* Returns whether the link is up. It may block, as some PMDs ask the kernel. */
bool ethdev_link_state(const struct ethdev_port *port, uint32_t *megabits);

#endif /* NET_RDMA_LINK_ETHDEV_H */
