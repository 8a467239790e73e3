/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LANE_TASK_H
#define NET_RDMA_LANE_TASK_H

/*
 * Something that has frames to send and waits its turn.
 *
 * The queues are circular lists: a task can leave one without knowing which, so a whole queue can
 * be moved in constant time.
 */

#include <stdbool.h>
#include <stddef.h>

struct lane;
struct task;

enum task_result {
	TASK_IDLE,	 /* whoever gives it more to do will wake it */
	TASK_MORE,	 /* it used up its frames */
	TASK_NO_BUFFER,	 /* the link is short of buffers or room */
	TASK_UNRESOLVED, /* its next hop has not answered yet */
};

struct task_link {
	struct task_link *next; /* NULL while in no queue */
	struct task_link *prev;
};

/* Sends at most "budget" frames, which is at least 1. */
typedef enum task_result task_run(struct lane *lane, struct task *task, unsigned int budget);

struct task {
	struct task_link link;
	task_run *run;
};

static inline void
task_queue_init(struct task_link *queue)
{
	queue->next = queue;
	queue->prev = queue;
}

static inline bool
task_queue_empty(const struct task_link *queue)
{
	return queue->next == queue;
}

static inline bool
task_is_queued(const struct task *task)
{
	return task->link.next != NULL;
}

static inline void
task_insert_after(struct task_link *place, struct task *task)
{
	task->link = (struct task_link){.next = place->next, .prev = place};
	place->next->prev = &task->link;
	place->next = &task->link;
}

static inline void
task_cancel(struct task *task)
{
	if (!task_is_queued(task))
		return;
	task->link.next->prev = task->link.prev;
	task->link.prev->next = task->link.next;
	task->link.next = NULL;
}

/* Appends all of a queue that is not empty to another. */
static inline void
task_queue_move(struct task_link *to, struct task_link *from)
{
	from->next->prev = to->prev;
	from->prev->next = to;
	to->prev->next = from->next;
	to->prev = from->prev;
	task_queue_init(from);
}

#endif /* NET_RDMA_LANE_TASK_H */
