/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_BELL_H
#define PRDMA_BASE_BELL_H

/*
 * A doorbell: a word, perhaps shared between processes, that one thread sleeps on. Its owner arms
 * it and then looks for work once more; whoever brings work publishes that and then rings.
 */

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum bell_state {
	BELL_OFF, /* somebody is looking anyway, so ringing costs no system call */
	BELL_ARMED,
	BELL_RUNG,
};

static inline bool
bell_change(_Atomic uint32_t *bell, uint32_t from, uint32_t to)
{
	return atomic_load(bell) == from && atomic_compare_exchange_strong(bell, &from, to);
}

static inline void
bell_wake(_Atomic uint32_t *bell)
{
	syscall(SYS_futex, bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static inline void
bell_ring(_Atomic uint32_t *bell)
{
	if (bell_change(bell, BELL_ARMED, BELL_RUNG))
		bell_wake(bell);
}

/* It may return early. */
static inline void
bell_wait(_Atomic uint32_t *bell, uint64_t ns)
{
	struct timespec timeout = {(time_t)(ns / SECONDS(1)), (long)(ns % SECONDS(1))};
	uint32_t state = atomic_load(bell);

	if (state != BELL_RUNG)
		syscall(SYS_futex, bell, FUTEX_WAIT, state, &timeout, NULL, 0);
}

#endif /* PRDMA_BASE_BELL_H */
