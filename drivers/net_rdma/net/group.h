/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_NET_GROUP_H
#define NET_RDMA_NET_GROUP_H

/*
 * The multicast groups that a port is in, and telling the network so.
 *
 * The table changes under the locks of all lanes, and is read under any. Announcing is its first
 * lane's work. It speaks IGMPv2 and MLDv1, which routers of every later version must accept, and
 * which say all there is to say when every source is welcome.
 */

#include <bsd/sys/tree.h>
#include <sys/queue.h>

#include "lane/lane.h"
#include "wire/address.h"

struct membership;

TAILQ_HEAD(group_queue, group);

struct group {
	RB_ENTRY(group) node;
	struct ip_address ip;
	unsigned int joins; /* 0 once it has left the table, and only waits to say so */
	unsigned int attached;
	LIST_HEAD(, membership) members;

	struct group_queue *queue; /* NULL if it has nothing to announce */
	TAILQ_ENTRY(group) in_queue;
	bool reported;
};

struct group_table {
	RB_HEAD(group_tree, group) tree;
	unsigned int count;
	unsigned int limit; /* on those beyond the host's own */
	unsigned int own_count;
	struct group_queue due;
	struct group_queue repeating; /* a first report may be lost, so it is sent again */
	struct task announcer;
	struct timer repeat;
	struct timer unasked;
	void (*watcher)(struct netif *netif); /* if set, told when the count has changed */
};

void group_table_init(struct group_table *table, unsigned int limit);
void group_table_fini(struct group_table *table);

struct group *group_find(struct group_table *table, const struct ip_address *ip);

/* The first for NULL, and NULL after the last. */
struct group *group_after(struct group_table *table, struct group *group);

/* Each counts one join. */
struct group *group_join(struct netif *netif, const struct ip_address *ip);
void group_leave(struct netif *netif, struct group *group);

/* A switch that snoops passes solicitations only to those who have joined their group. */
int group_join_solicited(struct netif *netif);

/* A router asks, on the first lane, about one group; or about all of an IP version. */
void group_queried(struct lane *lane, const struct ip_address *ip);

#endif /* NET_RDMA_NET_GROUP_H */
