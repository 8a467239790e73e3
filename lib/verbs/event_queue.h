/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_EVENT_QUEUE_H
#define PRDMA_VERBS_EVENT_QUEUE_H

/*
 * Events behind a descriptor, as the kernel has them: it is readable while there are any, each is
 * an edge for epoll, and they come in the order in which they were raised.
 *
 * Equal events that follow each other share a record, and each object has room for one record. So
 * raising an event needs memory only if the program has left an earlier one of that object unread.
 *
 * The descriptor is a datagram socket, so that another process can raise an event and wake our
 * program with one system call. Our own events are in the records, and the socket has a token.
 * A thread that is busy-polling is handed the event in shared memory, with no system call.
 */

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/busy_poll.h"
#include "base/kept_fd.h"

struct prdma_object;

/* Past this, or with no memory, an event joins the last like it, and that moves to the end. */
enum {
	EVENT_RUNS_PER_SOURCE = 4096
};

struct event {
	uint8_t type; /* enum ibv_event_type */
	uint8_t port;
};

struct event_run {
	TAILQ_ENTRY(event_run) in_queue;
	LIST_ENTRY(event_run) in_source;
	struct event_source *source;
	uint32_t count; /* 0 while it is not in use */
	struct event event;
};

/* All but "object" is under the queue's lock. */
struct event_source {
	struct prdma_object *object;
	LIST_HEAD(, event_run) runs; /* the newest first */
	struct event_run own_run;
	uint64_t id; /* 0 unless it is admitted */
	uint32_t unacknowledged;
	uint16_t run_count;
	bool withheld;
};

/* All that a process needs to raise a source's events. The socket takes nothing without the secret.
 */
struct event_address {
	uint64_t name;
	struct event_message {
		uint64_t secret;
		uint64_t source; /* 0 in a token */
	} message;
};

enum handover {
	HANDOVER_NONE,
	HANDOVER_AWAITED,
	HANDOVER_GIVEN,
};

/* In memory that is shared with those who may raise the source's events. */
struct event_outlet {
	_Atomic enum handover handover;
	_Atomic uint32_t datagrams; /* that are unread, or more; it spares a busy poll the socket */
	struct event_address address;
};

struct event_queue {
	pthread_mutex_t lock; /* no other is taken under it */
	TAILQ_HEAD(event_runs, event_run) runs;
	struct kept_fd fd;
	atomic_uint users; /* its owner, and each thread that waits */
	struct event_address address;
	uint32_t tokens; /* that are in the socket, or have just been read from it */
	/* By the low half of their ids. The high half is never given again. */
	struct event_source **admitted;
	uint32_t admitted_room;
	uint32_t first_free;
	uint32_t admissions;
	uint32_t admitted_count;
	/* Only while one source is admitted, since a handover may overtake a datagram. */
	struct event_outlet *sole_outlet;
	atomic_bool was_nonblocking;
};

/* One that nobody will read has no descriptor, and keeps no events. */
int event_queue_init(struct event_queue *queue, bool is_read);
void event_queue_fini(struct event_queue *queue);

static inline int
event_queue_fd(const struct event_queue *queue)
{
	return kept_fd_number(&queue->fd);
}

/* Lets whoever can reach the outlet raise events of type 0, until the source is forgotten. */
bool event_queue_admit(struct event_queue *queue, struct event_source *source,
		       struct event_outlet *outlet);

/* Before an outlet's memory goes. */
void event_queue_close_outlet(struct event_queue *queue, const struct event_outlet *outlet);

/* One sender serves for all outlets. Sending never waits, and is no cancellation point. */
int event_sender_open(struct kept_fd *sender);
bool event_send(struct kept_fd *sender, struct event_outlet *outlet);

void event_queue_raise(struct event_queue *queue, struct event_source *source, struct event event);
void event_queue_forget(struct event_queue *queue, struct event_source *source);

/*
 * Keeps a source's events from being taken, so that none names an object that is being destroyed.
 * Does nothing if some are unacknowledged, and returns how many.
 */
uint32_t event_queue_withhold(struct event_queue *queue, struct event_source *source);
/* Undoes that, if it was done. */
void event_queue_restore(struct event_queue *queue, struct event_source *source);

/* It does not look in the socket, which is for event_queue_wait(). */
bool event_queue_try_take(struct event_queue *queue, struct prdma_object **object,
			  struct event *event);

/*
 * Waits until there may be an event, as a read() of the descriptor would: it honours O_NONBLOCK and
 * SA_RESTART, and may be cancelled. After 0, event_queue_try_take() must follow.
 */
int event_queue_wait(struct event_queue *queue);

enum search_result {
	EVENT_WAS_THERE,
	EVENT_HAS_COME, /* while the caller looked */
	EVENT_IS_LATE,
	EVENT_NOT_AWAITED, /* the descriptor does not block */
};

/*
 * Before that wait: busy-polls, and calls "meanwhile" before each look but the first.
 * event_queue_try_take() must follow either of the first two results.
 */
enum search_result event_queue_search(struct event_queue *queue, struct poll_settings settings,
				      void (*meanwhile)(void *arg), void *arg);

/* Taking and waiting, until one is taken. */
int event_queue_take(struct event_queue *queue, struct prdma_object **object, struct event *event);

/* Returns false if fewer than "count" are unacknowledged. */
bool event_queue_acknowledge(struct event_queue *queue, struct event_source *source,
			     uint32_t count);

#endif /* PRDMA_VERBS_EVENT_QUEUE_H */
