/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_QUERIES_H
#define APPS_BENCH_QUERIES_H

/* What telemetry queries cost a stream. doc/performance.md has the method. */

#include "bench/rows.h"

/* The length of a round, in which each kind of query is asked once. */
#define QUERIES_ROUND_SECONDS 0.4

/* Gives each round's rate in Mmsg/s, and that of its slices without a query as the baseline. */
int queries_measure(struct bench *bench, const struct row *row, struct figure *ours,
		    struct figure *baseline, size_t rounds);

#endif /* APPS_BENCH_QUERIES_H */
