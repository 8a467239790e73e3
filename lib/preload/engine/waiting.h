/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_WAITING_H
#define PRDMA_PRELOAD_ENGINE_WAITING_H

/* A thread that waits for a completion channel busy-polls before it sleeps. */

#include "verbs/driver.h"

/*
 * The thread has armed a CQ, so its next waits for descriptors are probably for that. Returns
 * whether it is in the habit of waiting in the last function here, where we see it go to sleep.
 */
bool waiting_expect_event(const struct prdma_device *dev);

/* For the hooks on those waits. */
bool waiting_poll_busily(bool (*look)(void *arg), void *arg);

/*
 * event_queue_wait() for a channel. Meanwhile it runs the lane, to spare the thread a wake-up. It
 * may return 0 early, and "tries" says how often it has done so in this call of the program's.
 */
int waiting_for_completion(struct prdma_device *dev, struct event_queue *queue, unsigned int tries);

#endif /* PRDMA_PRELOAD_ENGINE_WAITING_H */
