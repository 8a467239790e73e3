/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_SERVICES_H
#define PRDMA_VERBS_SERVICES_H

/*
 * What runs above the verbs and beside the program: the MAD layer and the connection manager.
 *
 * They have no thread. The driver runs them after a poll of any port's first lane, when they are
 * due, and one lock guards all of them. It is recursive, so that a callback may call back, and
 * comes before any object's lock. An application's poll only ever tries it.
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/timer.h"

struct prdma_device;

struct services {
	_Atomic uint64_t due; /* read by each of those polls */
	pthread_mutex_t lock;
	atomic_uint misses; /* polls in a row that had MADs for them, and found the lock taken */
	bool running;
	struct timer_set timers; /* whose owner is the device */
	void (*poll)(struct prdma_device *dev);
	/* The driver's, if its pollers may sleep: "due" was lowered. Any lock may be held. */
	void (*wake_pollers)(struct prdma_device *dev, uint64_t due);
	struct mad_port *mad_ports; /* this and the next are NULL unless they are started */
	struct cm *cm;
};

void services_init(struct services *services);
void services_fini(struct services *services);
void services_run(struct prdma_device *dev, uint64_t now);

void services_lock(struct prdma_device *dev);
void services_unlock(struct prdma_device *dev);

/* Makes them due at once. It needs no lock. */
void services_wake(struct prdma_device *dev);

uint64_t services_time(struct prdma_device *dev);
void services_start_timer(struct prdma_device *dev, struct timer *timer, uint64_t delay);
void services_stop_timer(struct prdma_device *dev, struct timer *timer);

#endif /* PRDMA_VERBS_SERVICES_H */
