/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <fcntl.h>
#include <pthread.h>

#include "base/busy_poll.h"
#include "base/log.h"
#include "preload/engine/host.h"
#include "preload/engine/restart.h"
#include "preload/engine/waiting.h"
#include "preload/engine/wire_sleepers.h"
#include "progress/progress.h"

enum {
	/* An event loop goes round a few times between arming and sleeping. */
	WAITS_AFTER_ARMING = 4,
	/* A busy program often finds its event waiting, which tells nothing of where it sleeps. */
	ARMINGS_AFTER_WAIT = 16,
	/*
	 * A signal ends a wait only while the thread sleeps. So datagrams that bring no event, such
	 * as a stream of WRITEs, are soon left to the progress thread.
	 */
	SLEEPS_BESIDE_WIRE = 4,
};

static _Thread_local struct {
	struct poll_settings settings;
	unsigned int generation;
	unsigned int waits;   /* for descriptors, that may yet be for the channel */
	unsigned int armings; /* after which it will probably wait in ibv_get_cq_event() again */
} expected __attribute__((tls_model("initial-exec")));

bool
waiting_expect_event(const struct prdma_device *dev)
{
	expected.waits = WAITS_AFTER_ARMING;
	expected.settings = dev->busy_poll;
	expected.generation = host_generation;
	if (expected.armings == 0)
		return false;
	expected.armings--;
	return true;
}

bool
waiting_poll_busily(bool (*look)(void *arg), void *arg)
{
	expected.armings = 0;
	if (expected.waits == 0)
		return false;
	expected.waits--;
	/* The settings point into memory that no child has, however it was forked. */
	if (!is_inherited(expected.generation) && host_is_this_process() &&
	    busy_poll(expected.settings, look, arg))
		return true;
	expected.waits = 0;
	return false;
}

static void
stand_in(void *dev)
{
	progress_stand_in(dev);
}

/* Counted first, so that the last close sees this thread, or this finds its channel gone. */
static int
poll_beside_wire(struct prdma_device *dev, const struct event_queue *queue, struct pollfd *fds)
{
	volatile int ret = -EAGAIN;

	wire_sleepers_enter();
	pthread_cleanup_push(wire_sleepers_leave, NULL);
	fds[0] = (struct pollfd){event_queue_fd(queue), POLLIN};
	fds[1] = (struct pollfd){kept_fd_number(dev->sharing->wire), POLLIN};
	if ((fcntl(fds[0].fd, F_GETFL) & O_NONBLOCK) == 0)
		ret = poll_restartably(fds, RESTARTABLE_FDS);
	pthread_cleanup_pop(true);
	return ret;
}

/* The kernel then wakes this thread for a datagram, with none of ours in between. */
static int
sleep_beside_wire(struct prdma_device *dev, struct event_queue *queue)
{
	struct pollfd fds[RESTARTABLE_FDS];
	int ret = poll_beside_wire(dev, queue, fds);

	/* A wait outlasts the channel that is destroyed under it, as a read() of a device does. */
	while (ret == 0 && event_queue_fd(queue) < 0)
		ret = poll_restartably(fds, 0);
	if (ret == -EINTR)
		return REFUSE_QUIETLY(EINTR, "a signal ended the wait for an event");
	if (ret != 0 || fds[0].revents != 0 || (fds[1].revents & ~POLLIN) != 0)
		return event_queue_wait(queue);
	if (fds[1].revents != 0)
		progress_take_frames(dev);
	return 0;
}

int
waiting_for_completion(struct prdma_device *dev, struct event_queue *queue, unsigned int tries)
{
	enum search_result result = event_queue_search(queue, dev->busy_poll, stand_in, dev);
	int ret = 0;

	if (result == EVENT_WAS_THERE)
		return 0;
	progress_stand_down(dev, result == EVENT_HAS_COME ? PROGRESS_WORKING : PROGRESS_WAITING);
	if (result != EVENT_HAS_COME)
		ret = dev->sharing != NULL && dev->sharing->wire != NULL &&
				      tries < SLEEPS_BESIDE_WIRE ?
			      sleep_beside_wire(dev, queue) :
			      event_queue_wait(queue);
	expected.armings = ret == 0 && result != EVENT_NOT_AWAITED ? ARMINGS_AFTER_WAIT : 0;
	if (expected.armings != 0 && result == EVENT_IS_LATE)
		progress_end_sleep(dev);
	return ret;
}
