/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An event loop waits for a completion channel among its other descriptors. The engine may have
 * the same call made without a timeout for a while first, so the answer is always the kernel's.
 */

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

#include "preload/shim/hook.h"
#include "preload/shim/loader.h"

struct wait {
	int epoll;
	void *items;
	size_t count;
	const sigset_t *mask;
	int result;
};

static bool
ends_without_sleep(bool (*look)(void *wait), struct wait *wait)
{
	const struct engine_process *engine = engine_process;

	return engine != NULL && engine->poll_busily(look, wait);
}

/* These come back through the hooks below, which pass a call with no timeout straight on. */

static bool
look_by_epoll_wait(void *arg)
{
	struct wait *wait = arg;

	wait->result = epoll_wait(wait->epoll, wait->items, (int)wait->count, 0);
	return wait->result != 0;
}

static bool
look_by_epoll_pwait(void *arg)
{
	struct wait *wait = arg;

	wait->result = epoll_pwait(wait->epoll, wait->items, (int)wait->count, 0, wait->mask);
	return wait->result != 0;
}

static bool
look_by_poll(void *arg)
{
	struct wait *wait = arg;

	wait->result = poll(wait->items, wait->count, 0);
	return wait->result != 0;
}

static bool
look_by_ppoll(void *arg)
{
	struct wait *wait = arg;

	wait->result = ppoll(wait->items, wait->count, &(struct timespec){0}, wait->mask);
	return wait->result != 0;
}

HOOK(int, epoll_wait, int epoll, struct epoll_event *events, int room, int ms)
{
	struct wait wait = {epoll, events, room};

	if (ms != 0 && ends_without_sleep(look_by_epoll_wait, &wait))
		return wait.result;
	return NEXT(epoll_wait)(epoll, events, room, ms);
}

HOOK(int, epoll_pwait, int epoll, struct epoll_event *events, int room, int ms,
     const sigset_t *mask)
{
	struct wait wait = {epoll, events, room, mask};

	if (ms != 0 && ends_without_sleep(look_by_epoll_pwait, &wait))
		return wait.result;
	return NEXT(epoll_pwait)(epoll, events, room, ms, mask);
}

HOOK(int, poll, struct pollfd *fds, nfds_t count, int ms)
{
	struct wait wait = {.items = fds, .count = count};

	if (ms != 0 && ends_without_sleep(look_by_poll, &wait))
		return wait.result;
	return NEXT(poll)(fds, count, ms);
}

/* Under a millisecond would be overrun by too much. A bad one is for the kernel to refuse. */
static bool
is_long(const struct timespec *timeout)
{
	const long millisecond = 1000L * 1000;

	return timeout->tv_sec >= 0 && timeout->tv_nsec < 1000 * millisecond &&
	       timeout->tv_nsec >= (timeout->tv_sec == 0 ? millisecond : 0);
}

HOOK(int, ppoll, struct pollfd *fds, nfds_t count, const struct timespec *timeout,
     const sigset_t *mask)
{
	struct wait wait = {.items = fds, .count = count, .mask = mask};

	if ((timeout == NULL || is_long(timeout)) && ends_without_sleep(look_by_ppoll, &wait))
		return wait.result;
	return NEXT(ppoll)(fds, count, timeout, mask);
}
