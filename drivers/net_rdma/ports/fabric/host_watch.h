/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_FABRIC_HOST_WATCH_H
#define NET_RDMA_PORTS_FABRIC_HOST_WATCH_H

/*
 * What the kernel says of the host's addresses. A notification says only that the list must be read
 * again, so one that is lost to a full socket does no harm, since the loss is notified too.
 */

#include <net/if.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "base/kept_fd.h"
#include "ports/config.h"

enum {
	/* The kernel makes no datagram of a list longer than this, unless it is offered more. */
	NETLINK_DATAGRAM = 8192
};

/* The order in which they get their indices. Programs that are not told a GID take the first. */
enum address_rank {
	RANK_IPV4,
	RANK_IPV4_LOOPBACK,
	RANK_IPV6,
	RANK_IPV6_LOOPBACK,
	RANK_MINOR, /* of an interface that is down, or one of a crowd, as kube-proxy's are */
	RANK_LINK_LOCAL,
	RANKS,
};

struct host_address {
	struct local_address address;
	enum address_rank rank;
	uint32_t order; /* in the kernel's list */
	bool has_index;
};

enum watch_state {
	WATCH_STALE,
	WATCH_READ, /* and the directory has yet to be told */
	WATCH_CURRENT,
};

struct host_watch {
	pthread_mutex_t lock;
	struct kept_fd socket;		/* closed where netlink is forbidden */
	_Atomic enum watch_state state; /* it may be read without the lock */
	uint32_t sequence;

	/* The last reading. It always has the two loopbacks. */
	struct host_address *list;
	uint32_t count;
	uint32_t room;
	uint64_t ticket;   /* a later one is newer, whichever member made it */
	bool is_whole;	   /* so what it lacks has gone */
	bool is_unsettled; /* the host changed meanwhile, so another must follow */

	alignas(uint32_t) uint8_t datagram[NETLINK_DATAGRAM];
};

/* host_watch.c */
/* Takes the notifications that wait, and makes the watch stale if there were any. */
void host_watch_listen(struct host_watch *watch);
/* Makes a new reading, with a ticket from "tickets". It fails only for lack of memory. */
int host_watch_read(struct host_watch *watch, _Atomic uint64_t *tickets);

/* netlink.c. They return a bare negative errno, and never wait. */
/* If it fails to subscribe, the socket may still be there to ask. */
int netlink_open(struct host_watch *watch);
void netlink_close(struct host_watch *watch);
int netlink_send(struct host_watch *watch, const void *message, size_t size);
ssize_t netlink_receive(struct host_watch *watch, void *buffer, size_t room);
/* Gives its name and flags. */
bool netlink_describe_interface(struct host_watch *watch, uint32_t index, struct ifreq *answer);

#endif /* NET_RDMA_PORTS_FABRIC_HOST_WATCH_H */
