/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_SCALE_H
#define APPS_BENCH_SCALE_H

/* What many connections cost. doc/performance.md has the method. */

#include "bench/rows.h"

#define SCALE_MAX_BATCH 16

extern const struct metric active_qps_metric;
extern const struct metric idle_qps_metric;
extern const struct metric qp_memory_metric;

#endif /* APPS_BENCH_SCALE_H */
