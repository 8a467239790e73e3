/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "stats/hw_stats.h"

struct prdma_hw_stats *
prdma_hw_stats_alloc(const struct prdma_stat_desc *descs, unsigned int count,
		     unsigned int lifespan_ms, int numa_node)
{
	struct prdma_hw_stats *set;

	set = prdma_mem_alloc("a set of counters",
			      sizeof(*set) + count * (sizeof(*set->stats) + sizeof(*set->readings)),
			      numa_node);
	if (set == NULL)
		return NULL;
	set->descs = descs;
	set->count = count;
	set->readings = (uint64_t *)(set->stats + count);
	set->lifespan_ms = lifespan_ms;
	pthread_mutex_init(&set->lock, NULL);
	for (unsigned int i = 0; i < count; i++)
		set->stats[i].off = (descs[i].flags & PRDMA_STAT_OPTIONAL) != 0;
	return set;
}

void
prdma_hw_stats_free(struct prdma_hw_stats *set)
{
	if (set == NULL)
		return;
	pthread_mutex_destroy(&set->lock);
	prdma_mem_free(set);
}

bool
hw_stats_expired(const struct prdma_hw_stats *set, enum stat_source source)
{
	return set->read_at[source] == 0 || system_time(CLOCK_MONOTONIC) - set->read_at[source] >=
						    MILLISECONDS(set->lifespan_ms);
}

void
hw_stats_absorb(struct prdma_hw_stats *set, enum stat_source source)
{
	for (unsigned int i = 0; i < set->count; i++) {
		unsigned int flags = set->descs[i].flags;
		struct hw_stat *stat = &set->stats[i];
		uint64_t reading;

		if (((flags & PRDMA_STAT_PMD) != 0) != (source == STATS_OF_PMD))
			continue;
		reading = set->readings[i];
		/* A reading that has fallen was reset, and so has risen from 0. */
		if ((flags & PRDMA_STAT_GAUGE) != 0)
			stat->total = reading;
		else if (!stat->off)
			stat->total +=
				reading - (reading >= stat->last_reading ? stat->last_reading : 0);
		stat->last_reading = reading;
	}
	set->read_at[source] = system_time(CLOCK_MONOTONIC);
}

int
hw_stats_find(const struct prdma_hw_stats *set, const char *name)
{
	for (unsigned int i = 0; i < set->count; i++)
		if (strcmp(set->descs[i].name, name) == 0)
			return (int)i;
	return -1;
}

int
hw_stats_copy(const struct prdma_hw_stats *set, struct prdma_stat *stats, unsigned int room)
{
	for (unsigned int i = 0; i < RTE_MIN(room, set->count); i++)
		stats[i] = (struct prdma_stat){
			.name = set->descs[i].name,
			.value = set->stats[i].total,
			.flags = set->descs[i].flags | (set->stats[i].off ? PRDMA_STAT_OFF : 0),
		};
	return (int)set->count;
}
