/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Any handler ends a poll(), which does not say whose it was. So the signals whose handlers restart
 * are blocked during the wait, and a signalfd ends it for them. Their handlers run as it returns.
 */

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include <rte_common.h>

#include "base/clock.h"
#include "base/kept_fd.h"
#include "preload/engine/restart.h"

#define HANDLERS_REMEMBERED MILLISECONDS(1)

/* How late those handlers may run when no descriptor is to be had. */
static const struct timespec fallback_timeout = {.tv_nsec = 10000000};

/* The signalfd is the thread's, since a handler may jump out of the wait, or it may be cancelled.
 */
static pthread_key_t watch_key;
static bool has_watch_key;

static void
free_watch(void *watch)
{
	kept_fd_close(watch);
	free(watch);
}

static void
make_watch_key(void)
{
	has_watch_key = pthread_key_create(&watch_key, free_watch) == 0;
}

/* NULL if there is no memory for it. */
static struct kept_fd *
thread_watch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct kept_fd *watch;

	pthread_once(&once, make_watch_key);
	if (!has_watch_key)
		return NULL;
	watch = pthread_getspecific(watch_key);
	if (watch != NULL)
		return watch;
	watch = calloc(1, sizeof(*watch));
	if (watch == NULL || pthread_setspecific(watch_key, watch) == 0)
		return watch;
	free(watch);
	return NULL;
}

struct handlers {
	sigset_t restarting;
	sigset_t mask; /* the thread's, with those */
	bool some_restart;
	bool some_interrupt;
};

/* Those of the signals that this thread takes, but for the fault guard's. */
static struct handlers
find_handlers(void)
{
	struct handlers found = {0};

	pthread_sigmask(SIG_BLOCK, NULL, &found.mask);
	sigemptyset(&found.restarting);
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;

		if (number == SIGSEGV || number == SIGBUS || sigismember(&found.mask, number) ||
		    sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
		    action.sa_handler == SIG_IGN)
			continue;
		if ((action.sa_flags & SA_RESTART) == 0) {
			found.some_interrupt = true;
			continue;
		}
		found.some_restart = true;
		sigaddset(&found.restarting, number);
		sigaddset(&found.mask, number);
	}
	return found;
}

static int
poll_deferring(struct pollfd *fds, unsigned int count, const struct handlers *handlers)
{
	struct pollfd all[1 + RESTARTABLE_FDS] = {{-1, POLLIN}};
	struct kept_fd *watch = thread_watch();
	int ret;

	memcpy(all + 1, fds, count * sizeof(*fds));
	if (watch != NULL) {
		kept_fd_close(watch);
		kept_fd_hide(watch, signalfd(-1, &handlers->restarting, SFD_CLOEXEC));
		all->fd = kept_fd_number(watch);
	}
	ret = ppoll(all, 1 + count, all->fd < 0 ? &fallback_timeout : NULL, &handlers->mask) < 0 ?
		      -errno :
		      0;
	if (watch != NULL)
		kept_fd_close(watch);
	memcpy(fds, all + 1, count * sizeof(*fds));
	return ret;
}

int
poll_restartably(struct pollfd *fds, unsigned int count)
{
	/* Finding them takes a system call for each signal, which is too much for a short wait. */
	static _Thread_local uint64_t known_until;
	static _Thread_local bool some_interrupt;
	uint64_t now = system_time(CLOCK_MONOTONIC);

	if (now >= known_until) {
		struct handlers handlers = find_handlers();

		if (handlers.some_restart && handlers.some_interrupt)
			return poll_deferring(fds, count, &handlers);
		some_interrupt = handlers.some_interrupt;
		known_until = now + HANDLERS_REMEMBERED;
	}
	if (poll(fds, count, -1) >= 0)
		return 0;
	if (errno != EINTR)
		return -errno;
	known_until = 0;
	/* A handler may have been set meanwhile. */
	return some_interrupt || find_handlers().some_interrupt ? -EINTR : 0;
}
