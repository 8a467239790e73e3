/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sched.h>

#include <rte_common.h>

#include "base/busy_poll.h"
#include "base/clock.h"

/* A little less than a sleep and a wake-up. */
#define SAVED_BY_A_FIND ((int64_t)MICROSECONDS(10))
/* Enough to be preempted once. */
#define MOST_CREDIT ((int64_t)MILLISECONDS(5))
/* Enough for the slow first answers of a conversation. */
#define CREDIT_BY_TIME ((int64_t)MICROSECONDS(500))
#define MOST_DEBT ((int64_t)MILLISECONDS(4))

enum {
	/* A debt is repaid by the passing of so many times its length. */
	TIME_PER_WASTE = 128,
};

bool
poll_budget_allows(struct poll_budget *budget, uint64_t now)
{
	int64_t repaid = (int64_t)((now - budget->counted_at) / TIME_PER_WASTE);

	if (budget->credit < CREDIT_BY_TIME)
		budget->credit = RTE_MIN(budget->credit + repaid, CREDIT_BY_TIME);
	budget->counted_at = now;
	return budget->credit >= 0;
}

void
poll_budget_settle(struct poll_budget *budget, uint64_t spent, bool has_paid)
{
	if (has_paid)
		budget->credit = RTE_MIN(budget->credit + SAVED_BY_A_FIND, MOST_CREDIT);
	else
		budget->credit = RTE_MAX(budget->credit - (int64_t)spent, -MOST_DEBT);
}

bool
busy_poll(uint64_t limit, bool (*look)(void *arg), void *arg)
{
	static _Thread_local struct poll_budget budget __attribute__((tls_model("initial-exec")));
	uint64_t start = system_time(CLOCK_MONOTONIC), spent;
	bool found;

	if (limit == 0 || !poll_budget_allows(&budget, start))
		return false;
	if (look(arg))
		return true;
	do {
		sched_yield();
		found = look(arg);
		spent = system_time(CLOCK_MONOTONIC) - start;
	} while (!found && spent < limit);
	poll_budget_settle(&budget, spent, spent < limit);
	return found;
}
