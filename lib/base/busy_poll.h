/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_BUSY_POLL_H
#define PRDMA_BASE_BUSY_POLL_H

/*
 * Looking for a while before going to sleep. An answer that is on its way then costs neither a
 * sleep nor a wake-up, which on another CPU take many times as long as the answer itself.
 *
 * The CPU is offered to others between looks. Each thread has a budget, which finds fill and
 * failures empty, so one whose answers are slow all but stops looking.
 *
 * Offering the CPU is dear if the taker keeps it, since only a sleeper would get it back at once.
 * It pays if the CPU goes round threads that soon wait again: each then finds many answers, and
 * none is woken for every one. So waiting threads note when they have the CPU.
 */

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	POLL_CPUS = 256 /* the higher ones share entries */
};

/* It starts as zeros. Whatever it holds only makes a guess wrong, so processes may share it. */
struct cpu_turns {
	alignas(64) _Atomic uint64_t began_at; /* the present turn */
	/* These two run free. */
	_Atomic uint64_t hogged; /* the time that has passed in long turns */
	_Atomic uint32_t count;
};

struct poll_settings {
	uint64_t limit;		 /* in ns */
	struct cpu_turns *turns; /* POLL_CPUS of them, or NULL for the process's own */
};

/* Calls "look" until it returns true or the limit passes; or not at all. It takes no lock. */
bool busy_poll(struct poll_settings settings, bool (*look)(void *arg), void *arg);

/* The budget on its own, for a thread that has spent "spent" ns on looking by "now". */
struct poll_budget {
	int64_t credit;
	uint64_t counted_at;
};

bool poll_budget_allows(struct poll_budget *budget, uint64_t now);
/* A look that has saved no wake-up is a failure. */
void poll_budget_settle(struct poll_budget *budget, uint64_t spent, uint32_t wakes_saved);

#endif /* PRDMA_BASE_BUSY_POLL_H */
