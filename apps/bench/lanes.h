/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_LANES_H
#define APPS_BENCH_LANES_H

/* How streams add up over lanes. doc/performance.md has the method. */

#include "bench/rows.h"

/* Each gives the total rate in Mmsg/s. The first call makes the devices. */
int lanes_measure_two(struct bench *bench, const struct row *row, struct figure *figure);
int lanes_measure_one(struct bench *bench, const struct row *row, struct figure *figure);

void lanes_close(void);

#endif /* APPS_BENCH_LANES_H */
