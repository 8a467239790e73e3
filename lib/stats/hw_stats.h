/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_STATS_HW_STATS_H
#define PRDMA_STATS_HW_STATS_H

/*
 * A set of counters, cached for a lifespan.
 *
 * A driver supplies readings, and the set keeps totals of how much those have risen. So a total
 * survives a reset of its source, and an optional counter need only be left out while it is off.
 */

#include <pthread.h>
#include <stdbool.h>

#include <prdma_stats.h>

#define PRDMA_DEFAULT_LIFESPAN_MS 10

struct prdma_stat_desc {
	const char *name;   /* of letters, digits and "_" */
	unsigned int flags; /* of enum prdma_stat_flag, but for PRDMA_STAT_OFF */
};

/* The two parts of a set, which are read and grow old separately. */
enum stat_source {
	STATS_OF_DRIVER,
	STATS_OF_PMD, /* whose reading may block */
	STAT_SOURCES,
};

struct hw_stat {
	uint64_t total;
	uint64_t last_reading;
	bool off;
};

struct prdma_hw_stats {
	const struct prdma_stat_desc *descs;
	unsigned int count;
	uint64_t *readings; /* each source's are its reader's */

	pthread_mutex_t lock; /* for the rest; never held while the PMD is read */
	unsigned int lifespan_ms;
	uint64_t read_at[STAT_SOURCES]; /* 0 for never */
	struct hw_stat stats[];
};

/* The descriptors are borrowed. Optional counters start off. */
struct prdma_hw_stats *prdma_hw_stats_alloc(const struct prdma_stat_desc *descs, unsigned int count,
					    unsigned int lifespan_ms, int numa_node);

/* The one way to free a set. It takes NULL too. */
void prdma_hw_stats_free(struct prdma_hw_stats *set);

/* The rest is for the core, which holds the set's lock. */

bool hw_stats_expired(const struct prdma_hw_stats *set, enum stat_source source);

/* Adds a source's new readings to the totals. */
void hw_stats_absorb(struct prdma_hw_stats *set, enum stat_source source);

/* The index of a counter, or -1. */
int hw_stats_find(const struct prdma_hw_stats *set, const char *name);

/* Returns the set's count. */
int hw_stats_copy(const struct prdma_hw_stats *set, struct prdma_stat *stats, unsigned int room);

#endif /* PRDMA_STATS_HW_STATS_H */
