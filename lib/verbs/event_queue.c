/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "verbs/event_queue.h"

int
event_queue_init(struct event_queue *queue)
{
	queue->fd = eventfd(0, EFD_CLOEXEC);
	if (queue->fd < 0) {
		int error = errno;

		return REFUSE(error, "no descriptor for events: %s", strerror(error));
	}
	pthread_mutex_init(&queue->lock, NULL);
	TAILQ_INIT(&queue->sources);
	queue->sleepers = 0;
	sem_init(&queue->wakeups, 0, 0);
	return 0;
}

void
event_queue_fini(struct event_queue *queue)
{
	close(queue->fd);
	pthread_mutex_destroy(&queue->lock);
	sem_destroy(&queue->wakeups);
}

static struct event
shift(struct event_source *source)
{
	struct event oldest = source->waiting[0];

	memmove(source->waiting, source->waiting + 1, --source->count * sizeof(oldest));
	return oldest;
}

static bool
is_queued(const struct event_source *source)
{
	return source->count != 0 && !source->withheld;
}

/* The descriptor's count is 1 while a source is queued and 0 otherwise, so nothing here blocks. */
static void
enqueue(struct event_queue *queue, struct event_source *source)
{
	if (TAILQ_EMPTY(&queue->sources))
		eventfd_write(queue->fd, 1);
	TAILQ_INSERT_TAIL(&queue->sources, source, link);
	for (; queue->sleepers != 0; queue->sleepers--)
		sem_post(&queue->wakeups);
}

static void
dequeue(struct event_queue *queue, struct event_source *source)
{
	eventfd_t count;

	TAILQ_REMOVE(&queue->sources, source, link);
	if (TAILQ_EMPTY(&queue->sources))
		eventfd_read(queue->fd, &count);
}

void
event_queue_raise(struct event_queue *queue, struct event_source *source, struct event event)
{
	pthread_mutex_lock(&queue->lock);
	if (source->count == 0 && !source->withheld)
		enqueue(queue, source);
	else if (source->count == EVENTS_PER_SOURCE)
		shift(source);
	source->waiting[source->count++] = event;
	pthread_mutex_unlock(&queue->lock);
}

void
event_queue_forget(struct event_queue *queue, struct event_source *source)
{
	pthread_mutex_lock(&queue->lock);
	if (is_queued(source))
		dequeue(queue, source);
	source->count = 0;
	pthread_mutex_unlock(&queue->lock);
}

uint32_t
event_queue_withhold(struct event_queue *queue, struct event_source *source)
{
	uint32_t unacknowledged;

	pthread_mutex_lock(&queue->lock);
	unacknowledged = source->unacknowledged;
	if (unacknowledged == 0) {
		if (is_queued(source))
			dequeue(queue, source);
		source->withheld = true;
	}
	pthread_mutex_unlock(&queue->lock);
	return unacknowledged;
}

void
event_queue_restore(struct event_queue *queue, struct event_source *source)
{
	pthread_mutex_lock(&queue->lock);
	if (source->withheld && source->count != 0)
		enqueue(queue, source);
	source->withheld = false;
	pthread_mutex_unlock(&queue->lock);
}

bool
event_queue_try_take(struct event_queue *queue, struct prdma_object **object, struct event *event)
{
	struct event_source *source;

	pthread_mutex_lock(&queue->lock);
	source = TAILQ_FIRST(&queue->sources);
	if (source != NULL) {
		*object = source->object;
		*event = shift(source);
		source->unacknowledged++;
		if (source->count == 0)
			dequeue(queue, source);
	}
	pthread_mutex_unlock(&queue->lock);
	return source != NULL;
}

/* It sleeps on a semaphore because the kernel never restarts a poll() after a signal's handler. */
int
event_queue_wait(struct event_queue *queue)
{
	bool empty;

	if ((fcntl(queue->fd, F_GETFL) & O_NONBLOCK) != 0)
		return REFUSE_QUIETLY(EAGAIN, "no event is waiting");
	pthread_mutex_lock(&queue->lock);
	empty = TAILQ_EMPTY(&queue->sources);
	if (empty)
		queue->sleepers++;
	pthread_mutex_unlock(&queue->lock);
	if (empty && sem_wait(&queue->wakeups) != 0)
		return REFUSE_QUIETLY(EINTR, "a signal ended the wait for an event");
	return 0;
}

int
event_queue_take(struct event_queue *queue, struct prdma_object **object, struct event *event)
{
	int ret = 0;

	while (ret == 0 && !event_queue_try_take(queue, object, event))
		ret = event_queue_wait(queue);
	return ret;
}

bool
event_queue_acknowledge(struct event_queue *queue, struct event_source *source, uint32_t count)
{
	bool enough;

	pthread_mutex_lock(&queue->lock);
	enough = count <= source->unacknowledged;
	if (enough)
		source->unacknowledged -= count;
	pthread_mutex_unlock(&queue->lock);
	return enough;
}
