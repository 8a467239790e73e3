/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_STREAMS_H
#define APPS_BENCH_STREAMS_H

/* One connection beside the floor, and under loss. doc/performance.md has the method. */

#include "bench/rows.h"

extern const struct metric latency_metric;
extern const struct metric rate_metric;
extern const struct metric bandwidth_metric;
extern const struct metric goodput_metric;

#endif /* APPS_BENCH_STREAMS_H */
