/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_STATS_H
#define PRDMA_STATS_H

/**
 * @file
 * Counters: a set for the device, one for each port, one for each QP, and those that sum over a
 * group of QPs. doc/reference/counters.md says what each counts.
 *
 * A set is cached for its lifespan, 10 ms by default. No total ever falls, even if the PMD's own
 * statistics are reset.
 */

#include <prdma_verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In place of a port, names the set of the device as a whole. */
#define PRDMA_WHOLE_DEVICE 0

/** The longest that a set may be cached. */
#define PRDMA_MAX_LIFESPAN_MS 10000

/** What kind of count a struct prdma_stat is. */
enum prdma_stat_flag {
	PRDMA_STAT_OPTIONAL = 1 << 0, /**< It counts only while it is on. These come last. */
	PRDMA_STAT_OFF = 1 << 1,      /**< It is optional, and off. */
	PRDMA_STAT_PMD = 1 << 2,      /**< One of the port's xstats, whose reading may block. */
	PRDMA_STAT_GAUGE = 1 << 3,    /**< A level, which may fall, and not a total. */
};

/** A named count. The name lives as long as the device. */
struct prdma_stat {
	const char *name;
	uint64_t value;
	uint64_t flags; /**< Bits of enum prdma_stat_flag. */
};

/**
 * Reads up to @p room of a port's counters, or of the device's.
 *
 * It never waits for the PMD, so an lcore may call it. If the PMD's counters have outlived their
 * lifespan, it returns the old values, and has the EAL's interrupt thread fetch new ones.
 *
 * @return
 *   How many the set has, which may be more than @p room, or a negative errno.
 */
PRDMA_API int prdma_query_port_stats(struct prdma_device *dev, uint8_t port,
				     struct prdma_stat *stats, unsigned int room);

/** Brings all of a set up to date now. It may block, so call it from a control thread. */
PRDMA_API int prdma_refresh_port_stats(struct prdma_device *dev, uint8_t port);

/**
 * Sets how long a set is cached. A port's also holds for the counters that its QPs are bound to.
 */
PRDMA_API int prdma_set_stats_lifespan(struct prdma_device *dev, uint8_t port, unsigned int ms);

/** The lifespan in milliseconds, or a negative errno. */
PRDMA_API int prdma_stats_lifespan(struct prdma_device *dev, uint8_t port);

/** Turns on the optional counters that are named, and all others off. On failure none changes. */
PRDMA_API int prdma_set_optional_stats(struct prdma_device *dev, uint8_t port,
				       const char *const *names, unsigned int count);

/** Reads a QP's own counters, which are not cached. A reset of the QP keeps them. */
PRDMA_API int prdma_query_qp_stats(struct prdma_qp *qp, struct prdma_stat *stats,
				   unsigned int room);

/**
 * How a port binds QPs to counter objects.
 *
 * Such an object sums what its QPs do while they are bound to it, and goes with the last of them.
 * Its port counts the same events, bound or not. Listings show it as PRDMA_RES_COUNTER.
 */
enum prdma_counter_mode {
	PRDMA_COUNTER_MODE_NONE,
	PRDMA_COUNTER_MODE_AUTO,
	PRDMA_COUNTER_MODE_MANUAL, /**< Counters exist, and the mode is not automatic. */
};

/** Which QPs share a counter in the automatic mode, and what it keeps. */
enum prdma_counter_flag {
	PRDMA_COUNTER_BY_QP_TYPE = 1 << 0,
	PRDMA_COUNTER_BY_PID = 1 << 1,
	PRDMA_COUNTER_WITH_OPTIONAL = 1 << 2, /**< Also keep the optional counters that are on. */
};

/**
 * From now on binds each QP that enters INIT on the port, unless a component owns it.
 *
 * @param flags
 *   Bits of enum prdma_counter_flag, or 0 to stop.
 * @return
 *   0, or -EBUSY for a new grouping while counters exist.
 */
PRDMA_API int prdma_set_counter_mode(struct prdma_device *dev, uint8_t port, unsigned int flags);

/**
 * Returns an enum prdma_counter_mode, or a negative errno.
 *
 * @param flags
 *   If not NULL, gets what prdma_set_counter_mode() was last given.
 */
PRDMA_API int prdma_query_counter_mode(struct prdma_device *dev, uint8_t port, unsigned int *flags);

/**
 * Binds a QP by hand. Such a counter keeps the optional counters too.
 *
 * @param counter_id
 *   The counter; or 0 for a new one, whose id is then stored here.
 */
PRDMA_API int prdma_bind_counter(struct prdma_device *dev, uint8_t port, uint32_t qp_num,
				 uint32_t *counter_id);

/** Undoes prdma_bind_counter(). Both give -EINVAL while the mode is automatic. */
PRDMA_API int prdma_unbind_counter(struct prdma_device *dev, uint8_t port, uint32_t qp_num,
				   uint32_t counter_id);

/** Reads a counter as prdma_query_port_stats() does a port. It visits each of its QPs. */
PRDMA_API int prdma_query_counter(struct prdma_device *dev, uint32_t counter_id,
				  struct prdma_stat *stats, unsigned int room);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_STATS_H */
