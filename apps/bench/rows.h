/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_ROWS_H
#define APPS_BENCH_ROWS_H

/* What the benchmark compares. */

#include "common/loopback.h"

struct bench {
	struct loopback loopback;
	double seconds; /* of one measurement */
	int telemetry;	/* a connection to this process, if a row needs one */

	/* Totals over prdma's traffic so far */
	uint64_t messages;
	uint64_t allocations;
};

struct row;

typedef int (*measure_t)(struct bench *bench, const struct row *row, double *figure);

enum ratio_kind {
	RATIO_COST,    /* ours over the baseline's; less is better */
	RATIO_SHARE,   /* the same as a percentage; more is better */
	RATIO_KEPT,    /* a share that is close to 100% */
	RATIO_SPEEDUP, /* the baseline's over ours; more is better */
	RATIO_GAIN,    /* ours over the baseline's; more is better */
	RATIO_EXTRA,   /* no ratio, but ours less the baseline's; less is better */
};

struct metric {
	const char *unit;
	enum ratio_kind ratio;
	measure_t ours;
	measure_t baseline; /* NULL if the figure stands alone */
	bool queried;	    /* in place of those two, queries_measure() gives both figures */
};

struct row {
	const char *name;
	const struct metric *metric;
	uint32_t size;
	enum traffic_op op;
	double target; /* for the ratio, or the least for a lone figure; 0 if there is none */
};

/* Ends with a row that has no name. */
extern const struct row rows[];

#endif /* APPS_BENCH_ROWS_H */
