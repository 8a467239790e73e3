/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_FAULT_GUARD_H
#define PRDMA_BASE_FAULT_GUARD_H

/* Surviving a fault in memory that the program registered and then took away. */

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool fault_guard_installed;

/* If it is set, the handler calls it before a signal that is not ours ends the process. */
extern void (*_Atomic fault_guard_last_words)(void);

static inline bool
fault_guard_is_on(void)
{
	return atomic_load_explicit(&fault_guard_installed, memory_order_relaxed);
}

/*
 * Returns false if "access" faulted, which abandons it where it stood: so it must take no lock and
 * leave nothing half done but the memory that it writes.
 */
bool fault_guard_run(void (*access)(const void *arg), const void *arg);

/* sigaction() for SIGSEGV or SIGBUS, on the action that gets the signals which are not ours. */
void fault_guard_exchange(int signal, const struct sigaction *action, struct sigaction *old);

#endif /* PRDMA_BASE_FAULT_GUARD_H */
