/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "preload/engine/waiting.h"
#include "base/busy_poll.h"
#include "progress/progress.h"

enum {
	/* An event loop goes round a few times between arming and sleeping. */
	WAITS_AFTER_ARMING = 4,
};

static _Thread_local struct {
	unsigned int waits;
	uint64_t limit;
} expected __attribute__((tls_model("initial-exec")));

void
waiting_expect_event(const struct prdma_device *dev)
{
	expected.waits = WAITS_AFTER_ARMING;
	expected.limit = dev->busy_poll;
}

bool
waiting_poll_busily(bool (*look)(void *arg), void *arg)
{
	if (expected.waits == 0)
		return false;
	expected.waits--;
	if (busy_poll(expected.limit, look, arg))
		return true;
	expected.waits = 0;
	return false;
}

static void
stand_in(void *dev, bool goes_on)
{
	if (goes_on)
		progress_stand_in(dev);
	else
		progress_stand_down(dev);
}

int
waiting_for_completion(struct prdma_device *dev, struct event_queue *queue)
{
	return event_queue_wait_busily(queue, dev->busy_poll, stand_in, dev);
}
