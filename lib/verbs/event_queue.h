/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_EVENT_QUEUE_H
#define PRDMA_VERBS_EVENT_QUEUE_H

/*
 * Events behind a descriptor that is readable while there are any.
 *
 * They wait inside the objects that they are about, so raising one needs no memory and destroying
 * an object takes its events with it. Each object's stay in order. If the program lets more than
 * EVENTS_PER_SOURCE pile up for one object, the oldest gives way.
 */

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct prdma_object;

enum {
	EVENTS_PER_SOURCE = 8
};

struct event {
	uint8_t type; /* enum ibv_event_type */
	uint8_t port;
};

/* All but "object" is under the queue's lock. */
struct event_source {
	struct prdma_object *object;
	TAILQ_ENTRY(event_source) link;
	struct event waiting[EVENTS_PER_SOURCE];
	uint32_t count;
	uint32_t unacknowledged;
	bool withheld; /* and so not in the queue, whatever its count */
};

struct event_queue {
	pthread_mutex_t lock; /* no other is taken under it */
	TAILQ_HEAD(, event_source) sources;
	int fd;
	uint32_t sleepers; /* at least as many as wait for "wakeups" in vain */
	sem_t wakeups;
};

int event_queue_init(struct event_queue *queue);
void event_queue_fini(struct event_queue *queue);

void event_queue_raise(struct event_queue *queue, struct event_source *source, struct event event);
void event_queue_forget(struct event_queue *queue, struct event_source *source);

/*
 * Keeps a source's events from being taken, so that none names an object that is being destroyed.
 * Does nothing if some are unacknowledged, and returns how many.
 */
uint32_t event_queue_withhold(struct event_queue *queue, struct event_source *source);
/* Undoes that, if it was done. */
void event_queue_restore(struct event_queue *queue, struct event_source *source);

bool event_queue_try_take(struct event_queue *queue, struct prdma_object **object,
			  struct event *event);

/*
 * Waits until there may be an event, as a read() of the descriptor would: it honours O_NONBLOCK and
 * SA_RESTART, and may be cancelled.
 */
int event_queue_wait(struct event_queue *queue);

/* Both of those, until one is taken. */
int event_queue_take(struct event_queue *queue, struct prdma_object **object, struct event *event);

/* Returns false if fewer than "count" are unacknowledged. */
bool event_queue_acknowledge(struct event_queue *queue, struct event_source *source,
			     uint32_t count);

#endif /* PRDMA_VERBS_EVENT_QUEUE_H */
