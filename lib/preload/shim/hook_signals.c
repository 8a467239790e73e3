/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Keeps the fault guard working in a program that knows nothing of it. The program's threads copy
 * to and from registered memory, so none may block the signals of a fault, and a handler that the
 * program installs later must go behind the guard. Likewise the engine may have a handler stand in
 * for another signal's default action, which the program must go on seeing as SIG_DFL.
 */

#include <signal.h>

#include "preload/shim/hook.h"
#include "preload/shim/loader.h"

static bool
is_fault_signal(int number)
{
	return number == SIGSEGV || number == SIGBUS;
}

/* Blocking them never held a fault back: the kernel would end the process. */
static const sigset_t *
without_faults(int how, const sigset_t *set, sigset_t *copy)
{
	if (set == NULL || how == SIG_UNBLOCK)
		return set;
	*copy = *set;
	sigdelset(copy, SIGSEGV);
	sigdelset(copy, SIGBUS);
	return copy;
}

HOOK(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;

	return NEXT(pthread_sigmask)(how, without_faults(how, set, &copy), old);
}

HOOK(int, sigprocmask, int how, const sigset_t *set, sigset_t *old)
{
	sigset_t copy;

	return NEXT(sigprocmask)(how, without_faults(how, set, &copy), old);
}

static bool
goes_behind_guard(int number, const struct sigaction *action, struct sigaction *old)
{
	const struct engine_process *engine = engine_process;

	return is_fault_signal(number) && engine != NULL &&
	       engine->exchange_action(number, action, old);
}

static sighandler_t
stand_in(int number)
{
	const struct engine_process *engine = engine_process;

	return engine != NULL ? engine->stand_in(number) : SIG_DFL;
}

static sighandler_t
for_kernel(int number, sighandler_t handler)
{
	return handler == SIG_DFL ? stand_in(number) : handler;
}

static sighandler_t
for_program(int number, sighandler_t handler)
{
	return handler == stand_in(number) ? SIG_DFL : handler;
}

HOOK(int, sigaction, int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction copy;
	int ret;

	if (goes_behind_guard(number, action, old))
		return 0;
	if (action != NULL) {
		copy = *action;
		copy.sa_handler = for_kernel(number, action->sa_handler);
	}
	ret = NEXT(sigaction)(number, action != NULL ? &copy : NULL, old);
	if (ret == 0 && old != NULL)
		old->sa_handler = for_program(number, old->sa_handler);
	return ret;
}

/* For signal() and its kin, each of which means a certain action. */
static sighandler_t
set_handler(sighandler_t (*next)(int, sighandler_t), int number, sighandler_t handler, int flags)
{
	struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;

	/* SIG_HOLD does not block the signals of a fault either. */
	if (goes_behind_guard(number, handler != SIG_HOLD ? &action : NULL, &old))
		return old.sa_handler;
	return for_program(number, next(number, for_kernel(number, handler)));
}

HOOK(sighandler_t, signal, int number, sighandler_t handler)
{
	return set_handler(NEXT(signal), number, handler, SA_RESTART);
}

/* What signal() is in a program compiled as strict ISO C. */
HOOK(sighandler_t, __sysv_signal, int number, sighandler_t handler)
{
	return set_handler(NEXT(__sysv_signal), number, handler, SA_RESETHAND | SA_NODEFER);
}

HOOK(sighandler_t, sigset, int number, sighandler_t handler)
{
	return set_handler(NEXT(sigset), number, handler, 0);
}

HOOK_ALIAS(bsd_signal, signal);
HOOK_ALIAS(ssignal, signal);
HOOK_ALIAS(sysv_signal, __sysv_signal);
