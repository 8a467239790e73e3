/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SUPPORT_TOY_STATS_H
#define TESTS_SUPPORT_TOY_STATS_H

/* The toy driver with counters. All of its sets have the same ones, and read what a test sets. */

#include "support/toy_driver.h"

enum toy_stat {
	TOY_EVENTS,
	TOY_PMD_EVENTS,
	TOY_PMD_LEVEL, /* a gauge */
	TOY_EXTRA,     /* "extra" and "spare" are optional */
	TOY_SPARE,
	TOY_STATS,
};

enum toy_stats_hook {
	TOY_READ,
	TOY_READ_PMD,
	TOY_COUNTER_INIT, /* it allocates, and counter_fini frees */
	TOY_COUNTER_BIND,
	TOY_COUNTER_READ,
	TOY_STATS_HOOKS,
};

extern struct toy_stats_controls {
	_Atomic uint64_t readings[TOY_STATS];
	int error[TOY_STATS_HOOKS]; /* if not 0, the operation fails with this errno */
	void (*in_pmd)(void);	    /* if set, called while the PMD is read */
	atomic_uint calls[TOY_STATS_HOOKS];
	atomic_int bound_qps;
} toy_stats;

struct prdma_driver_ops toy_stats_ops(void);

/* A registered device, or NULL. */
struct prdma_device *toy_create_with(const struct prdma_driver_ops *ops, const char *name);

#endif /* TESTS_SUPPORT_TOY_STATS_H */
