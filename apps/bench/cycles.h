/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_CYCLES_H
#define APPS_BENCH_CYCLES_H

/* What a packet of a stream costs each side. doc/performance.md has the method. */

#include "bench/rows.h"

/* In cycles of the TSC. The figure is that of the side which takes more. */
extern const struct metric cycles_metric;

#endif /* APPS_BENCH_CYCLES_H */
