/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The progress thread sleeps on a futex, and so cannot wait for a descriptor. The sentry does that
 * for it, and only asks for a watch. It waits by epoll, which follows a socket when its number
 * changes.
 */

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "ports/fabric/fabric.h"

/* So that changes of address that come together are read together. */
#define ADDRESS_DELAY MILLISECONDS(50)

/* What an event is about, unless it is the tag of a lifeline. */
enum {
	SOURCE_NETLINK = FABRIC_TAGS,
	SOURCE_UPLINK,
	SOURCE_STOP,
};

struct sentry {
	pthread_mutex_t lock;
	struct fabric *fabric; /* under that; NULL once the thread is to end */
	atomic_bool has_failed;
	pthread_t thread;
	struct kept_fd epoll;
	struct kept_fd stop;
};

static void
report(struct fabric *fabric, uint32_t source)
{
	if (source == SOURCE_UPLINK) {
		_Atomic uint32_t *doorbell = &fabric->directory->members[fabric->tag].doorbell;

		/* Sequentially consistent: whoever arms the doorbell from now on watches again. */
		fabric->uplink->is_watched = false;
		fabric->sharing.needless_wakes =
			*doorbell == DOORBELL_OFF ? fabric->sharing.needless_wakes + 1 : 0;
		doorbell_ring(doorbell);
		return;
	}
	if (source < FABRIC_TAGS)
		fabric->lifelines.hung_up[source / 64] |= UINT64_C(1) << source % 64;
	fabric_watch_by(fabric, source == SOURCE_NETLINK ?
					services_time(port_core(fabric->port)) + ADDRESS_DELAY :
					0);
}

static void *
run(void *arg)
{
	struct sentry *sentry = arg;
	bool goes_on = true;

	while (goes_on) {
		struct epoll_event event = {.data.u32 = SOURCE_STOP};
		int epoll = kept_fd_number(&sentry->epoll);

		if (epoll_wait(epoll, &event, 1, -1) != 1 &&
		    (errno == EINTR || epoll != kept_fd_number(&sentry->epoll)))
			continue;
		pthread_mutex_lock(&sentry->lock);
		goes_on = sentry->fabric != NULL && event.data.u32 != SOURCE_STOP;
		sentry->has_failed = !goes_on;
		if (sentry->fabric != NULL)
			report(sentry->fabric, event.data.u32);
		pthread_mutex_unlock(&sentry->lock);
	}
	return NULL;
}

static bool
add(struct sentry *sentry, struct kept_fd *kept, uint32_t events, uint32_t source)
{
	struct epoll_event event = {events, {.u64 = 0}};
	USE_KEPT_FD(epoll, &sentry->epoll);
	USE_KEPT_FD(fd, kept);

	event.data.u32 = source;
	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool
fabric_give_sentry_lifeline(struct fabric *fabric, unsigned int tag)
{
	return add(fabric->sentry, &fabric->lifelines.sockets[tag], EPOLLRDHUP | EPOLLONESHOT, tag);
}

bool
fabric_watch_uplink(struct fabric *fabric, bool on)
{
	struct epoll_event event = {on ? EPOLLIN | EPOLLONESHOT : 0, {.u64 = 0}};
	struct sentry *sentry = fabric->sentry;
	struct uplink *uplink = fabric->uplink;
	int epoll, fd = kept_fd_number(&uplink->socket);

	if (sentry == NULL)
		return false;
	if (atomic_exchange(&uplink->is_watched, on) == on)
		return true;
	/* The first is harmless on any other file. A socket that has been moved is added anew. */
	epoll = kept_fd_number(&sentry->epoll);
	event.data.u32 = SOURCE_UPLINK;
	if (epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event) == 0 ||
	    add(sentry, &uplink->socket, event.events, SOURCE_UPLINK))
		return true;
	uplink->is_watched = false;
	return false;
}

static bool
open_descriptors(struct sentry *sentry, struct kept_fd *netlink)
{
	return kept_fd_hide(&sentry->epoll, epoll_create1(EPOLL_CLOEXEC)) == 0 &&
	       kept_fd_hide(&sentry->stop, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) == 0 &&
	       add(sentry, &sentry->stop, EPOLLIN, SOURCE_STOP) &&
	       (!kept_fd_is_open(netlink) ||
		add(sentry, netlink, EPOLLIN | EPOLLET, SOURCE_NETLINK));
}

static void
free_sentry(struct sentry *sentry)
{
	kept_fd_close(&sentry->stop);
	kept_fd_close(&sentry->epoll);
	pthread_mutex_destroy(&sentry->lock);
	prdma_mem_free(sentry);
}

void
fabric_start_sentry(struct fabric *fabric)
{
	struct sentry *sentry;

	log_hush_refusals(true);
	sentry = prdma_mem_alloc("a sentry", sizeof(*sentry), PRDMA_OUTSIDE_EAL_HEAP);
	if (sentry != NULL) {
		pthread_mutex_init(&sentry->lock, NULL);
		sentry->fabric = fabric;
		if (open_descriptors(sentry, &fabric->host.socket) &&
		    thread_start(&sentry->thread, "prdma-sentry", run, sentry) == 0)
			fabric->sentry = sentry;
		else
			free_sentry(sentry);
	}
	log_hush_refusals(false);
	if (fabric->sentry == NULL)
		PRDMA_LOG(INFO,
			  "fabric %s: a thread or a descriptor is lacking, so a timer watches it",
			  fabric->name);
	time_lower(fabric->watch_at, 0);
}

static bool
wake_to_stop(struct sentry *sentry)
{
	USE_KEPT_FD(fd, &sentry->stop);

	return eventfd_write(fd, 1) == 0;
}

void
fabric_stop_sentry(struct fabric *fabric)
{
	struct sentry *sentry = fabric->sentry;

	if (sentry == NULL)
		return;
	lane_lock(fabric->port->base.netif.lane);
	fabric->sentry = NULL;
	lane_unlock(fabric->port->base.netif.lane);
	pthread_mutex_lock(&sentry->lock);
	sentry->fabric = NULL;
	pthread_mutex_unlock(&sentry->lock);
	if (fabric->uplink != NULL)
		fabric->uplink->is_watched = false;
	fabric_close_lifelines(fabric);
	time_lower(fabric->watch_at, 0);
	/* If the program has closed that unseen, the thread sleeps on, and keeps its memory. */
	if (!sentry->has_failed && !wake_to_stop(sentry)) {
		pthread_detach(sentry->thread);
		return;
	}
	pthread_join(sentry->thread, NULL);
	free_sentry(sentry);
}

static bool
is_sound(struct sentry *sentry)
{
	USE_KEPT_FD(fd, &sentry->epoll);

	return fd >= 0 && !sentry->has_failed;
}

void
fabric_check_sentry(struct fabric *fabric)
{
	if (fabric->sentry != NULL && !is_sound(fabric->sentry))
		fabric_stop_sentry(fabric);
}
