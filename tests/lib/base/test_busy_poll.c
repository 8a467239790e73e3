/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <criterion/criterion.h>

#include "base/busy_poll.h"
#include "base/clock.h"

#define LIMIT MICROSECONDS(50)

/* Waits that begin every "period" ns for a second. Returns the time that went on failures. */
static uint64_t
waste(struct poll_budget *budget, uint64_t *now, uint64_t period, unsigned int finds_per_failure)
{
	uint64_t wasted = 0;

	for (uint64_t end = *now + SECONDS(1), i = 0; *now < end; *now += period) {
		bool has_paid = ++i % (finds_per_failure + 1) != 0;

		if (!poll_budget_allows(budget, *now))
			continue;
		poll_budget_settle(budget, LIMIT, has_paid ? 1 : 0);
		wasted += has_paid ? 0 : LIMIT;
	}
	return wasted;
}

Test(busy_poll, slow_answers_cost_under_a_hundredth_of_the_time)
{
	for (uint64_t period = MICROSECONDS(60); period < MILLISECONDS(100); period *= 3) {
		struct poll_budget budget = {0};
		uint64_t now = SECONDS(1), wasted = waste(&budget, &now, period, 0);

		cr_assert(wasted > 0 && wasted < MILLISECONDS(10), "%lu", wasted);
	}
}

Test(busy_poll, quick_answers_pay_for_a_few_slow_ones)
{
	struct poll_budget budget = {0};
	uint64_t now = SECONDS(1);

	cr_assert_eq(waste(&budget, &now, MICROSECONDS(100), 9), 1000 * LIMIT);
}

Test(busy_poll, a_long_stop_is_forgiven_within_a_second)
{
	struct poll_budget budget = {0};

	cr_assert(poll_budget_allows(&budget, SECONDS(1)));
	poll_budget_settle(&budget, SECONDS(100), 0);
	cr_assert_not(poll_budget_allows(&budget, SECONDS(1) + MILLISECONDS(100)));
	cr_assert(poll_budget_allows(&budget, SECONDS(2)));
}

Test(busy_poll, a_find_earns_more_the_more_wakes_it_saves)
{
	struct poll_budget alone = {0}, crowded = {0};

	poll_budget_settle(&alone, LIMIT, 1);
	poll_budget_settle(&crowded, LIMIT, 16);
	cr_assert_gt(alone.credit, 0);
	cr_assert_eq(crowded.credit, 16 * alone.credit);
}

static bool
count_look(void *looks)
{
	++*(unsigned int *)looks;
	return false;
}

Test(busy_poll, a_limit_of_zero_makes_no_look)
{
	unsigned int looks = 0;

	cr_assert_not(busy_poll((struct poll_settings){0}, count_look, &looks));
	cr_assert_eq(looks, 0);
	cr_assert_not(busy_poll((struct poll_settings){1}, count_look, &looks));
	cr_assert_eq(looks, 2);
}
