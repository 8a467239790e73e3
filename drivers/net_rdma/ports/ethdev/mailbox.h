/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_ETHDEV_MAILBOX_H
#define NET_RDMA_PORTS_ETHDEV_MAILBOX_H

/* Mbufs on their way to a lane from any thread. Only that lane takes them. */

#include <stdalign.h>

#include <rte_mbuf.h>
#include <rte_ring.h>

#include "base/fair_lock.h"
#include "lane/sleeper.h"

struct mailbox {
	struct rte_ring *ring;
	_Atomic uint64_t losses; /* for senders that have no lane to count them in */
	/* The ring's own producers wait for each other with no ordering, and never yield. */
	alignas(RTE_CACHE_LINE_SIZE) struct fair_lock producers;
	bool closed;
	struct sleeper *sleeper;
};

int mailbox_init(struct mailbox *box, unsigned int size, int numa_node);

/* Frees what is in it, and from now on whatever is put in. */
void mailbox_close(struct mailbox *box);
void mailbox_fini(struct mailbox *box);

/* What is put in from now on wakes this sleeper, which may be NULL. */
void mailbox_set_sleeper(struct mailbox *box, struct sleeper *sleeper);

/* Returns how many found no room, and were freed. */
unsigned int mailbox_put(struct mailbox *box, struct rte_mbuf **mbufs, unsigned int count);

/*
 * Puts in a copy. "pool" is looked at only while the box is open. Returns 1 if that failed, as
 * mailbox_put() would.
 */
unsigned int mailbox_put_copy(struct mailbox *box, const struct rte_mbuf *mbuf,
			      struct rte_mempool *pool);

/* rte_ring_count() reads the indices as plain variables, which other threads are changing. */
static inline uint32_t
mailbox_count(const struct mailbox *box)
{
	return __atomic_load_n(&box->ring->prod.tail, __ATOMIC_RELAXED) -
	       __atomic_load_n(&box->ring->cons.tail, __ATOMIC_RELAXED);
}

static inline unsigned int
mailbox_take(struct mailbox *box, struct rte_mbuf **mbufs, unsigned int room)
{
	return rte_ring_sc_dequeue_burst(box->ring, (void **)mbufs, room, NULL);
}

static inline void
mailbox_note_losses(struct mailbox *box, unsigned int count)
{
	if (unlikely(count != 0))
		atomic_fetch_add_explicit(&box->losses, count, memory_order_relaxed);
}

static inline uint64_t
mailbox_take_losses(struct mailbox *box)
{
	if (likely(atomic_load_explicit(&box->losses, memory_order_relaxed) == 0))
		return 0;
	return atomic_exchange_explicit(&box->losses, 0, memory_order_relaxed);
}

#endif /* NET_RDMA_PORTS_ETHDEV_MAILBOX_H */
