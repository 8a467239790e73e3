/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_CONNECT_H
#define APPS_BENCH_CONNECT_H

/* Connecting and disconnecting through the connection manager. doc/performance.md has the method.
 */

#include "bench/rows.h"

/* Gives thousands of rounds a second, and fails if they leave anything behind after time-wait. */
int connect_measure(struct bench *bench, const struct row *row, struct figure *figure);

#endif /* APPS_BENCH_CONNECT_H */
