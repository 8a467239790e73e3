/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/eventfd.h>

#include "lane/lane.h"
#include "lane/sleeper.h"

void
sleeper_wake_by(struct sleeper *sleeper, uint64_t time)
{
	/* Sequentially consistent: we see that it sleeps, or it sees our work. */
	if (time < atomic_load(&sleeper->until) && atomic_exchange(&sleeper->until, 0) != 0)
		eventfd_write(sleeper->event_fd, 1);
}

void
lane_wake_sleeper(struct lane *lane)
{
	sleeper_wake_by(lane->sleeper, lane_next_due(lane));
}
