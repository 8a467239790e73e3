/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_SIGNALS_H
#define PRDMA_BASE_SIGNALS_H

/* These go straight to the kernel, past a sanitizer's or our own hooks. */

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef uint64_t signal_mask;

#define SIGNAL_BIT(number) ((signal_mask)1 << ((number)-1))
#define FAULT_SIGNALS (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS))
/* Those that libc keeps for itself. setuid() waits until every thread has taken one. */
#define LIBC_SIGNALS (SIGNAL_BIT(__SIGRTMIN) | SIGNAL_BIT(__SIGRTMIN + 1))

/* Returns the mask that was. */
static inline signal_mask
signals_change(int how, signal_mask signals)
{
	signal_mask before = 0;

	syscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof(signals));
	return before;
}

/* All that can wait. */
static inline signal_mask
signals_block(void)
{
	return signals_change(SIG_SETMASK, ~(FAULT_SIGNALS | LIBC_SIGNALS));
}

static inline void
signals_restore(signal_mask before)
{
	signals_change(SIG_SETMASK, before);
}

static inline void
signals_restore_default(int number)
{
	static const struct sigaction zeros; /* SIG_DFL in the kernel's shorter layout too */

	syscall(SYS_rt_sigaction, number, &zeros, NULL, sizeof(signal_mask));
}

/* The first process of a container ignores a signal that it has no handler for, but not a fault. */
static inline bool
signals_spare_us(void)
{
	return getpid() == 1;
}

#endif /* PRDMA_BASE_SIGNALS_H */
