/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <pthread.h>
#include <unistd.h>

#include <rte_common.h>

#include <prdma_common.h>

#include "base/fault_guard.h"
#include "preload/engine/host.h"
#include "preload/process.h"

/* A child of vfork() shares our memory, but neither our signal actions nor our device. */
static pid_t owner;

static void
become_owner(void)
{
	owner = getpid();
}

RTE_INIT(follow_owner)
{
	become_owner();
	pthread_atfork(NULL, NULL, become_owner);
}

static bool
exchange_action(int number, const struct sigaction *action, struct sigaction *old)
{
	if (!fault_guard_is_on() || getpid() != owner)
		return false;
	fault_guard_exchange(number, action, old);
	return true;
}

static void
finish(void)
{
	if (host_has_device() && getpid() == owner)
		progress_finish(host_device());
}

PRDMA_API const struct engine_process prdma_engine_process = {exchange_action, finish};
