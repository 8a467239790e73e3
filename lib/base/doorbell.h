/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_DOORBELL_H
#define PRDMA_BASE_DOORBELL_H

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

enum doorbell_state {
	DOORBELL_OFF = 0, /* somebody is looking anyway, so ringing costs no system call */
	DOORBELL_RUNG = 1,
	DOORBELL_ARMED = 3, /* ringing clears the bit that it alone has */
};

static inline bool
doorbell_change(_Atomic uint32_t *doorbell, uint32_t from, uint32_t to)
{
	/* Sequentially consistent: a ringer sees the arming, or the owner sees the work. */
	return atomic_load(doorbell) == from && atomic_compare_exchange_strong(doorbell, &from, to);
}

static inline void
doorbell_wake(_Atomic uint32_t *doorbell)
{
	syscall(SYS_futex, doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

/*
 * The kernel changes the word and wakes its owner in one step. A ringer that was stopped or killed
 * between two would leave the owner asleep, behind a doorbell that nobody else rings.
 */
static inline void
doorbell_ring(_Atomic uint32_t *doorbell)
{
	if (atomic_load(doorbell) == DOORBELL_ARMED)
		syscall(SYS_futex, doorbell, FUTEX_WAKE_OP, 1, NULL, doorbell,
			FUTEX_OP(FUTEX_OP_ANDN, (DOORBELL_ARMED ^ DOORBELL_RUNG), FUTEX_OP_CMP_LT,
				 0));
}

/* It may return early. UINT64_MAX is for ever. */
static inline void
doorbell_wait(_Atomic uint32_t *doorbell, uint64_t ns)
{
	struct timespec timeout = {(time_t)(ns / SECONDS(1)), (long)(ns % SECONDS(1))};
	uint32_t state = atomic_load(doorbell);

	if (state != DOORBELL_RUNG)
		syscall(SYS_futex, doorbell, FUTEX_WAIT, state, ns != UINT64_MAX ? &timeout : NULL,
			NULL, 0);
}

#endif /* PRDMA_BASE_DOORBELL_H */
