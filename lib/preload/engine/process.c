/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <prdma_common.h>

#include "base/clock.h"
#include "base/fault_guard.h"
#include "base/kept_fd.h"
#include "base/seccomp.h"
#include "base/unmapping.h"
#include "preload/cancellation.h"
#include "preload/engine/fatal_signals.h"
#include "preload/engine/host.h"
#include "preload/engine/settings.h"
#include "preload/engine/waiting.h"
#include "preload/process.h"

/* Less than exit()'s: this is the usual way out of a handler, which may hold the lane's lock. */
#define QUICK_EXIT_TIMEOUT SECONDS(1)

static bool
exchange_action(int number, const struct sigaction *action, struct sigaction *old)
{
	if (!fault_guard_is_on() || !host_is_this_process())
		return false;
	fault_guard_exchange(number, action, old);
	return true;
}

static void
learn_filter(const struct sock_fprog *filter, bool has_inherited)
{
	HOLD_CANCELLATION();
	/* The child of a vfork() shares our memory, but not our filters. */
	if (host_is_this_process())
		seccomp_learn(filter, has_inherited);
}

static void
finish(void)
{
	host_finish(QUICK_EXIT_TIMEOUT);
}

PRDMA_API const struct engine_process prdma_engine_process = {
	.remember_settings = settings_remember,
	.main_thread_exited = host_main_thread_exited,
	.learn_filter = learn_filter,
	.exchange_action = exchange_action,
	.stand_in = fatal_signals_stand_in,
	.finish = finish,
	.allow_close = kept_fd_allow_close,
	.allow_replace = kept_fd_allow_replace,
	.next_kept = kept_fd_next,
	.opened = kept_fd_opened,
	.poll_busily = waiting_poll_busily,
	.intercept_unmapping = unmapping_intercept,
};
