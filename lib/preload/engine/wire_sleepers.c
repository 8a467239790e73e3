/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/kept_fd.h"
#include "preload/engine/wire_sleepers.h"
#include "verbs/driver.h"

enum {
	/* A thread that has jumped out of a signal's handler never says that it has left. */
	MOST_PAUSES = 1000,
	PAUSE_US = 1000,
};

static atomic_uint sleepers;

void
wire_sleepers_enter(void)
{
	sleepers++;
}

void
wire_sleepers_leave(void *arg __rte_unused)
{
	sleepers--;
}

void
wire_sleepers_dismiss(struct prdma_device *dev)
{
	if (sleepers == 0)
		return;
	/* A socket that is not connected gives ENOTCONN, but hangs up all the same. */
	shutdown(kept_fd_number(dev->sharing->wire), SHUT_RDWR);
	for (unsigned int i = 0; i < MOST_PAUSES && sleepers != 0; i++)
		usleep(PAUSE_US);
}

void
wire_sleepers_forget_parent(void)
{
	sleepers = 0;
}
