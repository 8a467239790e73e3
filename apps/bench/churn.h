/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_CHURN_H
#define APPS_BENCH_CHURN_H

/* Creating and destroying objects among many. doc/performance.md has the method. */

#include "bench/rows.h"

extern const struct metric qp_create_metric;
extern const struct metric qp_destroy_metric;
extern const struct metric mr_create_metric;
extern const struct metric mr_destroy_metric;

#endif /* APPS_BENCH_CHURN_H */
