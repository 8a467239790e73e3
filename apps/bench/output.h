/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_OUTPUT_H
#define APPS_BENCH_OUTPUT_H

/* What prdma-bench prints: a line of text, or of JSON, for each row. */

#include "bench/rows.h"

#define MAX_PAIRS 1000

struct samples {
	size_t count;
	bool has_baseline;
	struct figure ours[MAX_PAIRS];
	struct figure baseline[MAX_PAIRS];
};

/* The first line, which says what is measured where. */
void output_setting(bool json);

/* Text gives the medians, and JSON every sample. */
void output_row(const struct row *row, const struct samples *samples, bool json);

#endif /* APPS_BENCH_OUTPUT_H */
