/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stddef.h>

#include <rte_common.h>

#include "base/timer.h"

enum {
	TIMERS_PER_POLL = 32
};

static int
compare_timers(const struct timer *a, const struct timer *b)
{
	if (a->filed_at != b->filed_at)
		return a->filed_at < b->filed_at ? -1 : 1;
	/* Equals stay in the order of filing, so that a run does not depend on addresses. */
	return 1;
}

/* NOLINTNEXTLINE: libbsd's code */
RB_GENERATE_INTERNAL(timer_tree, timer, node, compare_timers, __rte_unused static)

static void
unfile(struct timer_set *set, struct timer *timer)
{
	if (timer->filed_at == 0)
		return;
	RB_REMOVE(timer_tree, &set->tree, timer);
	set->count--;
	timer->filed_at = 0;
}

void
timer_file(struct timer_set *set, struct timer *timer)
{
	unfile(set, timer);
	timer->filed_at = timer->deadline;
	RB_INSERT(timer_tree, &set->tree, timer);
	set->count++;
	set->next_due = RTE_MIN(set->next_due, timer->deadline);
}

void
timer_remove(struct timer_set *set, struct timer *timer)
{
	unfile(set, timer);
	timer_stop(timer);
}

void
timer_set_run(struct timer_set *set, void *owner, uint64_t now)
{
	for (unsigned int i = 0; i < TIMERS_PER_POLL; i++) {
		struct timer *timer = RB_MIN(timer_tree, &set->tree);

		set->next_due = timer != NULL ? timer->filed_at : UINT64_MAX;
		if (timer == NULL || timer->filed_at > now)
			return;
		if (timer->deadline > now) {
			timer_file(set, timer);
		} else if (timer->deadline == 0) {
			unfile(set, timer);
		} else {
			timer_remove(set, timer);
			timer->fire(owner, timer);
		}
	}
}
