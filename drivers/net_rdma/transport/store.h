/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_STORE_H
#define NET_RDMA_TRANSPORT_STORE_H

/*
 * Copies of packets, by PSN. All the stores of a device share one limit, the devarg "hold"; but
 * each may always have STORE_QUOTA packets, so that no QP can bring another to a stop.
 */

#include "transport/context.h"
#include "wire/packet.h"

enum {
	STORE_QUOTA = 16
};

struct stored {
	struct stored *next; /* while it is spare */
	uint32_t size;	     /* of the bytes */
	struct frame frame;  /* as it came; a kept response uses only the length */
	uint8_t bytes[];
};

/* It is empty when zeroed. */
struct store {
	struct stored **slots;
	struct stored *spare; /* the most recent first, which is the likeliest to be in a cache */
	uint32_t spare_count;
	uint32_t room;
	uint32_t first; /* no packet is before this PSN */
	uint32_t count;
};

static inline uint32_t
store_distance(const struct store *store, uint32_t psn)
{
	return (psn - store->first) & PSN_MASK;
}

static inline struct stored *
store_find(const struct store *store, uint32_t psn)
{
	return store_distance(store, psn) < store->room ? store->slots[psn & (store->room - 1)] :
							  NULL;
}

/* Replaces any packet of that PSN. Returns NULL, having counted a shortage, at a limit. */
struct stored *store_add(struct lane *lane, struct store *store, uint32_t psn, uint32_t size);

/* The same for a received packet, whose ICRC has been checked. */
bool store_hold(struct lane *lane, struct store *store, const struct packet *pkt);

/* Gives what store_hold() has, which lasts until the store is changed. */
bool store_recall(const struct store *store, uint32_t psn, struct packet *pkt);

/* How many packets with that much payload it could have in all, as the device now stands. */
uint32_t store_capacity(const struct lane *lane, const struct store *store, uint32_t payload_len);

/* Moves "first" forward to that PSN. */
void store_drop_before(struct lane *lane, struct store *store, uint32_t psn);

/* Frees all that it has. */
void store_clear(struct lane *lane, struct store *store);

#endif /* NET_RDMA_TRANSPORT_STORE_H */
