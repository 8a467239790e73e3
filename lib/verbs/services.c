/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "verbs/core.h"

enum {
	/* Each may have brought two bursts of MADs: half of QP 1's receives in all. */
	MISSES_BEFORE_WAITING = 4
};

void
services_init(struct services *services)
{
	pthread_mutexattr_t recursive;

	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&services->lock, &recursive);
	pthread_mutexattr_destroy(&recursive);
	atomic_init(&services->due, UINT64_MAX);
	services->timers.next_due = UINT64_MAX;
}

void
services_fini(struct services *services)
{
	pthread_mutex_destroy(&services->lock);
}

void
services_lock(struct prdma_device *dev)
{
	pthread_mutex_lock(&dev->services.lock);
}

void
services_unlock(struct prdma_device *dev)
{
	pthread_mutex_unlock(&dev->services.lock);
}

static void
be_due_by(struct prdma_device *dev, uint64_t time)
{
	struct services *services = &dev->services;
	uint64_t due = atomic_load(&services->due);

	while (time < due && !atomic_compare_exchange_weak(&services->due, &due, time))
		;
	if (time < due && services->wake_pollers != NULL)
		services->wake_pollers(dev, time);
}

void
services_wake(struct prdma_device *dev)
{
	be_due_by(dev, 0);
}

uint64_t
services_time(struct prdma_device *dev)
{
	uint64_t now;

	dev->ops.query_clock(dev, &now);
	return now;
}

void
services_start_timer(struct prdma_device *dev, struct timer *timer, uint64_t delay)
{
	timer_start(&dev->services.timers, timer, services_time(dev) + delay);
	be_due_by(dev, timer->deadline);
}

void
services_stop_timer(struct prdma_device *dev, struct timer *timer)
{
	timer_remove(&dev->services.timers, timer);
}

/*
 * While a thread that holds the lock is off the CPU, polls would go on filling QP 1 until it drops
 * MADs. A device with a progress thread makes no promise that polls never sleep, so its polls wait.
 */
static bool
lock_for_run(struct prdma_device *dev)
{
	struct services *services = &dev->services;

	if (pthread_mutex_trylock(&services->lock) != 0) {
		if (dev->progress == NULL || atomic_load(&services->due) != 0 ||
		    atomic_fetch_add(&services->misses, 1) < MISSES_BEFORE_WAITING)
			return false;
		services_lock(dev);
	}
	atomic_store_explicit(&services->misses, 0, memory_order_relaxed);
	return true;
}

void
services_run(struct prdma_device *dev, uint64_t now)
{
	struct services *services = &dev->services;

	if (!lock_for_run(dev))
		return;
	if (!services->running) {
		services->running = true;
		atomic_store(&services->due, UINT64_MAX);
		/* Arrivals first, so that one which waited out a pause in polling is no timeout. */
		if (services->poll != NULL)
			services->poll(dev);
		timer_set_run(&services->timers, dev, now);
		be_due_by(dev, services->timers.next_due);
		services->running = false;
	}
	pthread_mutex_unlock(&services->lock);
}
