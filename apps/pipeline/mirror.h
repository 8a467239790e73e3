/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PIPELINE_MIRROR_H
#define PIPELINE_MIRROR_H

/* Streams packets into a collector's ring. No call waits, and none runs the lane. */

#include <stdbool.h>
#include <sys/socket.h>

#include <rte_mbuf.h>

#include <prdma.h>

#define MIRROR_BURST 32

/* The most mbufs that a mirror keeps from their pool, however slow its collector is. */
#define MIRROR_MBUFS 2048

/* Each packet that is offered ends up in exactly one of these. */
enum mirror_fate {
	FATE_MIRRORED,
	FATE_NO_COLLECTOR,
	FATE_RING_FULL,
	FATE_QUEUE_FULL,
	FATE_TOO_LONG,
	FATE_UNCONFIRMED,
	FATE_IN_FLIGHT, /* until it is mirrored or unconfirmed */
	FATE_COUNT,
};

struct mirror;

/* It connects, and connects again, as it is polled. Ends the program if it cannot be made. */
struct mirror *mirror_create(struct prdma_device *dev, const struct sockaddr_storage *collector);
void mirror_destroy(struct mirror *mirror);

void mirror_poll(struct mirror *mirror);

/* Offers up to MIRROR_BURST packets. The caller keeps its own references to them. */
void mirror_packets(struct mirror *mirror, struct rte_mbuf *const *pkts, unsigned int count);

/* How many packets, of any length, are sure to be taken now. */
unsigned int mirror_room(const struct mirror *mirror);

/* Takes no more packets, and disconnects once those in flight are confirmed. True when done. */
bool mirror_finish(struct mirror *mirror);

/* Gives up on those in flight. */
void mirror_abandon(struct mirror *mirror);

uint64_t mirror_count(const struct mirror *mirror, enum mirror_fate fate);
uint64_t mirror_connections(const struct mirror *mirror);

#endif /* PIPELINE_MIRROR_H */
