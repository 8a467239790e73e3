/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A lock says whether a member lives, but wakes nobody. So each also has a beacon: a listening
 * socket in the abstract namespace. Connections wait in its queue, and hang up when the kernel
 * closes it. That is only a hint to look at the lock.
 *
 * Any user may connect, so nothing is ever read from a connection, and none wakes the owner. One
 * who fills the queue only makes members look by a timer.
 */

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "ports/fabric/fabric.h"

enum {
	/* A connection keeps its place after its maker has closed it, until the queue is emptied.
	 */
	BEACON_QUEUE = 2 * FABRIC_TAGS
};

static socklen_t
address_of(uint64_t beacon, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){.sun_family = AF_UNIX};
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       sprintf(address->sun_path + 1, "prdma-beacon-%016" PRIx64, beacon);
}

static int
open_socket(struct kept_fd *kept)
{
	int ret;

	fabric_hold_off_forks();
	ret = kept_fd_hide(kept, socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	fabric_allow_forks();
	return ret;
}

static bool
listen_as(struct kept_fd *kept, uint64_t beacon)
{
	struct sockaddr_un address;
	socklen_t size = address_of(beacon, &address);
	USE_KEPT_FD(fd, kept);

	return bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, BEACON_QUEUE) == 0;
}

/* The name is random, so that nobody can take it first. */
void
fabric_open_beacon(struct fabric *fabric, unsigned int tag)
{
	struct fabric_member *us = &fabric->directory->members[tag];
	uint64_t beacon;

	if (getrandom(&beacon, sizeof(beacon), GRND_NONBLOCK) != sizeof(beacon) ||
	    open_socket(&fabric->beacon) != 0 || !listen_as(&fabric->beacon, beacon)) {
		kept_fd_close(&fabric->beacon);
		beacon = 0;
	}
	us->beacon_is_full = false;
	us->beacon = beacon;
}

static void
empty_queue(struct kept_fd *beacon)
{
	USE_KEPT_FD(fd, beacon);

	fabric_hold_off_forks();
	for (unsigned int i = 0; i <= BEACON_QUEUE; i++) {
		int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);

		if (connection < 0)
			break;
		close(connection);
	}
	fabric_allow_forks();
}

/* Those who are still connected find us alive, and connect again. */
void
fabric_tend_beacon(struct fabric *fabric)
{
	if (atomic_exchange(&fabric->directory->members[fabric->tag].beacon_is_full, false))
		empty_queue(&fabric->beacon);
}

/* Another user may have taken the name of one who has just died. */
static int
connect_to(struct kept_fd *kept, uint64_t beacon)
{
	struct sockaddr_un address;
	socklen_t size = address_of(beacon, &address), owner_size = sizeof(struct ucred);
	struct ucred owner;
	USE_KEPT_FD(fd, kept);

	if (connect(fd, (struct sockaddr *)&address, size) != 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &owner_size) != 0)
		return -errno;
	return owner.uid == geteuid() ? 0 : -EACCES;
}

int
fabric_connect_beacon(uint64_t beacon, struct kept_fd *kept)
{
	int ret = beacon != 0 ? open_socket(kept) : -ENOENT;

	if (ret == 0)
		ret = connect_to(kept, beacon);
	if (ret != 0)
		kept_fd_close(kept);
	return ret;
}
