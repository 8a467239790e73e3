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
 * failures empty, so one whose answers are slow, or whose CPU is wanted, all but stops looking.
 */

#include <stdbool.h>
#include <stdint.h>

/* Calls "look" until it returns true, or for "limit" ns; or not at all. It takes no lock. */
bool busy_poll(uint64_t limit, bool (*look)(void *arg), void *arg);

/* The same rule on its own, for a thread that has spent "spent" ns on looking by "now". */
struct poll_budget {
	int64_t credit;
	uint64_t counted_at;
};

bool poll_budget_allows(struct poll_budget *budget, uint64_t now);
void poll_budget_settle(struct poll_budget *budget, uint64_t spent, bool has_paid);

#endif /* PRDMA_BASE_BUSY_POLL_H */
