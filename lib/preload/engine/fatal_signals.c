/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Linux disconnects the peers of a process that a signal ends. To do the same, a handler stands in
 * for the default action of such signals. The shim hides it from the program.
 */

#include <stddef.h>

#include "base/fault_guard.h"
#include "base/signals.h"
#include "preload/engine/fatal_signals.h"

/* The fault guard has the handler of SIGSEGV and SIGBUS. */
#define WATCHED_SIGNALS                                                                          \
	(SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGILL) |    \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGUSR1) |  \
	 SIGNAL_BIT(SIGUSR2) | SIGNAL_BIT(SIGPIPE) | SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGTERM) | \
	 SIGNAL_BIT(SIGXCPU) | SIGNAL_BIT(SIGXFSZ))

static void
die(int number)
{
	signals_block();
	fault_guard_last_words();
	signals_restore_default(number);
	/* Not on return: that would bring back a mask which sigsuspend() had only set aside. */
	signals_change(SIG_UNBLOCK, SIGNAL_BIT(number));
	raise(number);
}

sighandler_t
fatal_signals_stand_in(int number)
{
	if (fault_guard_last_words == NULL || number < 1 || number >= __SIGRTMIN ||
	    (SIGNAL_BIT(number) & WATCHED_SIGNALS) == 0 || signals_spare_us())
		return SIG_DFL;
	return die;
}

void
fatal_signals_watch(void (*last_words)(void))
{
	fault_guard_last_words = last_words;
	for (int number = 1; number < __SIGRTMIN; number++) {
		struct sigaction action, replaced;

		if (fatal_signals_stand_in(number) == SIG_DFL ||
		    sigaction(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL)
			continue;
		/* The shim puts the stand-in there, below a sanitizer, which would put it off. */
		sigaction(number, &action, &replaced);
		/* Another thread has just set its own. */
		if (replaced.sa_handler != SIG_DFL)
			sigaction(number, &replaced, NULL);
	}
}
