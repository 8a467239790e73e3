/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sched.h>

#include <rte_common.h>

#include "base/busy_poll.h"
#include "base/clock.h"
#include "base/relaxed.h"

/* A little less than a sleep and a wake-up. */
#define WAKE_COST ((int64_t)MICROSECONDS(10))
/* Enough to be preempted once. */
#define MOST_CREDIT ((int64_t)MILLISECONDS(5))
/* Enough for the slow first answers of a conversation. */
#define CREDIT_BY_TIME ((int64_t)MICROSECONDS(500))
#define MOST_DEBT ((int64_t)MILLISECONDS(4))
/* A thread that never waits keeps its CPU from tick to tick, which is at least 1 ms. */
#define LONG_TURN MICROSECONDS(950)

enum {
	/* A debt is repaid by the passing of so many times its length. */
	TIME_PER_WASTE = 128,
};

static _Thread_local struct {
	struct poll_budget budget;
	uint64_t last_turn_at;
} waiter __attribute__((tls_model("initial-exec")));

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
poll_budget_settle(struct poll_budget *budget, uint64_t spent, uint32_t wakes_saved)
{
	if (wakes_saved != 0)
		budget->credit = RTE_MIN(budget->credit + wakes_saved * WAKE_COST, MOST_CREDIT);
	else
		budget->credit = RTE_MAX(budget->credit - (int64_t)spent, -MOST_DEBT);
}

static void
end_turn(struct cpu_turns *turns, uint64_t now)
{
	uint64_t began_at = PEEK(turns->began_at);

	POKE(turns->began_at, now);
	POKE(turns->count, PEEK(turns->count) + 1);
	if (now > began_at + LONG_TURN)
		POKE(turns->hogged, PEEK(turns->hogged) + now - began_at);
	waiter.last_turn_at = now;
}

static bool
look_between_turns(struct cpu_turns *turns, uint64_t start, uint64_t limit, bool (*look)(void *arg),
		   void *arg)
{
	const uint64_t hogged_before = PEEK(turns->hogged);
	uint32_t own_count = PEEK(turns->count), others_turns;
	uint64_t now, hogged;
	bool found;

	do {
		sched_yield();
		found = look(arg);
		now = system_time(CLOCK_MONOTONIC);
		end_turn(turns, now);
		own_count++;
	} while (!found && now - start < limit);
	hogged = PEEK(turns->hogged) - hogged_before;
	/* A waiter ends one turn as it starts to look, and another when it has the CPU back. */
	others_turns = (PEEK(turns->count) - own_count) / 2;
	/* Had we slept, we might have been woken in each of those. */
	poll_budget_settle(&waiter.budget, RTE_MIN(now - start, limit + hogged),
			   found && hogged == 0 ? RTE_MAX(others_turns, 1U) : 0);
	return found;
}

bool
busy_poll(struct poll_settings settings, bool (*look)(void *arg), void *arg)
{
	static struct cpu_turns own_turns[POLL_CPUS];
	struct cpu_turns *turns = settings.turns != NULL ? settings.turns : own_turns;
	uint64_t now;

	if (settings.limit == 0)
		return false;
	turns += (unsigned int)sched_getcpu() % POLL_CPUS;
	now = system_time(CLOCK_MONOTONIC);
	if (!poll_budget_allows(&waiter.budget, now)) {
		/* A thread that is too busy ever to sleep comes here too, but stays in one turn. */
		if (PEEK(turns->began_at) != waiter.last_turn_at)
			end_turn(turns, now);
		return false;
	}
	if (look(arg))
		return true;
	end_turn(turns, now);
	return look_between_turns(turns, now, settings.limit, look, arg);
}
