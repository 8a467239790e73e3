/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_PASSING_H
#define APPS_BENCH_PASSING_H

/* What foreign traffic pays to pass an embedded lane. doc/performance.md has the method. */

#include "bench/rows.h"

/* Each gives a forwarding loop's nanoseconds for a packet. The first call makes the port. */
int passing_measure_with(struct bench *bench, const struct row *row, struct figure *figure);
int passing_measure_without(struct bench *bench, const struct row *row, struct figure *figure);

void passing_close(void);

#endif /* APPS_BENCH_PASSING_H */
