/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <prdma_memory.h>

#include "base/fault_guard.h"
#include "base/signals.h"

atomic_bool fault_guard_installed;
void (*_Atomic fault_guard_last_words)(void);

/* The default model may allocate on a thread's first access, which a handler must not. */
static _Thread_local sigjmp_buf *volatile recovery __attribute__((tls_model("initial-exec")));
static _Thread_local bool lets_faults_in __attribute__((tls_model("initial-exec")));

static struct sigaction before_segv, before_bus;

/* A thread can be born with them blocked, and then the kernel answers a fault by ending it all. */
static __rte_noinline void
let_faults_in(void)
{
	signals_change(SIG_UNBLOCK, FAULT_SIGNALS);
	lets_faults_in = true;
}

bool
fault_guard_run(void (*access)(const void *arg), const void *arg)
{
	sigjmp_buf here;

	if (unlikely(!lets_faults_in))
		let_faults_in();
	/* The handler blocks nothing, so there is no mask to save with a system call. */
	if (sigsetjmp(here, 0) != 0) {
		recovery = NULL;
		return false;
	}
	recovery = &here;
	access(arg);
	recovery = NULL;
	return true;
}

static struct sigaction *
action_before(int signal)
{
	return signal == SIGSEGV ? &before_segv : &before_bus;
}

void
fault_guard_exchange(int signal, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction replaced = *action_before(signal);

	if (action != NULL)
		*action_before(signal) = *action;
	if (old != NULL)
		*old = replaced;
}

/* Does what the kernel would have done, had the earlier action still been in place. */
static void
pass_on(int signal, siginfo_t *info, void *context, bool is_fault)
{
	struct sigaction *before = action_before(signal);
	struct sigaction action = *before;
	signal_mask blocked;

	if (action.sa_handler == SIG_IGN && !is_fault)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		/* A fault happens again on return, and so the core dump shows its true place. */
		signals_restore_default(signal);
		if (fault_guard_last_words != NULL && (is_fault || !signals_spare_us()))
			fault_guard_last_words();
		if (!is_fault)
			raise(signal);
		return;
	}

	if ((action.sa_flags & SA_RESETHAND) != 0)
		before->sa_handler = SIG_DFL;
	memcpy(&blocked, &action.sa_mask, sizeof(blocked));
	if ((action.sa_flags & SA_NODEFER) == 0)
		blocked |= SIGNAL_BIT(signal);
	signals_change(SIG_BLOCK, blocked);
	if ((action.sa_flags & SA_SIGINFO) != 0)
		action.sa_sigaction(signal, info, context);
	else
		action.sa_handler(signal);
}

static void
handle(int signal, siginfo_t *info, void *context)
{
	bool is_fault = info->si_code > 0; /* and not sent by a process */

	if (is_fault && recovery != NULL)
		siglongjmp(*recovery, 1);
	pass_on(signal, info, context, is_fault);
}

static void
install(void)
{
	struct sigaction action = {
		.sa_sigaction = handle,
		.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART,
	};

	/* It fails only for a bad signal or pointer. */
	sigaction(SIGSEGV, &action, &before_segv);
	sigaction(SIGBUS, &action, &before_bus);
	atomic_store(&fault_guard_installed, true);
}

int
prdma_enable_fault_guard(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	return -pthread_once(&once, install);
}
