/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_FAIR_LOCK_H
#define PRDMA_BASE_FAIR_LOCK_H

/*
 * A ticket lock: first come, first served, so an lcore that polls without pause cannot starve a
 * control thread. Unlike rte_ticketlock, a waiter yields its CPU, which it may share with the
 * holder.
 */

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include <rte_pause.h>

enum {
	SPINS_BEFORE_YIELD = 1000
};

struct fair_lock {
	atomic_uint next;
	atomic_uint serving;
};

static inline void
fair_lock(struct fair_lock *lock)
{
	unsigned int ticket = atomic_fetch_add_explicit(&lock->next, 1, memory_order_relaxed);
	unsigned int spins = 0;

	/* Pairs with fair_unlock(), as does the load in fair_ticket(). */
	while (atomic_load_explicit(&lock->serving, memory_order_acquire) != ticket) {
		if (spins++ < SPINS_BEFORE_YIELD)
			rte_pause();
		else
			sched_yield();
	}
}

/* The ticket that is being served. While the lock is free, it tells whether anybody has had it. */
static inline unsigned int
fair_ticket(const struct fair_lock *lock)
{
	return atomic_load_explicit(&lock->serving, memory_order_acquire);
}

/* Succeeds only if nobody has drawn that ticket. */
static inline bool
fair_trylock_at(struct fair_lock *lock, unsigned int ticket)
{
	return atomic_compare_exchange_strong_explicit(&lock->next, &ticket, ticket + 1,
						       memory_order_relaxed, memory_order_relaxed);
}

/* Succeeds only if nobody holds the lock or waits for it. */
static inline bool
fair_trylock(struct fair_lock *lock)
{
	return fair_trylock_at(lock, fair_ticket(lock));
}

static inline void
fair_unlock(struct fair_lock *lock)
{
	/* Only the holder writes this, so it needs no read-modify-write. */
	unsigned int ticket = atomic_load_explicit(&lock->serving, memory_order_relaxed);

	atomic_store_explicit(&lock->serving, ticket + 1, memory_order_release);
}

#endif /* PRDMA_BASE_FAIR_LOCK_H */
