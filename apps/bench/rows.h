/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_ROWS_H
#define APPS_BENCH_ROWS_H

/* What prdma-bench measures. The targets are in compare/rows.py. */

#include "bench/wire.h"

#define FIGURE_DETAILS 2

struct bench {
	struct wire wires[WIRE_KINDS];
	double seconds;		  /* of one measurement */
	enum traffic_check check; /* of its data */
	int telemetry;		  /* a connection to this process, if a row needs one */

	/* Totals over prdma's traffic so far */
	uint64_t messages;
	uint64_t allocations;
};

struct figure {
	double value;
	double details[FIGURE_DETAILS];
};

struct row;

typedef int (*measure_t)(struct bench *bench, const struct row *row, struct figure *figure);

struct metric {
	const char *unit;
	measure_t ours;
	measure_t baseline; /* NULL if the figure stands alone */
	const char *details[FIGURE_DETAILS];
	bool queried; /* in place of ours and baseline, queries_measure() gives both figures */

	/* Optional: what the row's measurements share. close() also follows a failure. */
	int (*open)(const struct row *row);
	void (*close)(void);
};

struct row {
	const char *name;
	const struct metric *metric;
	uint32_t size;
	enum traffic_op op;
	enum wire_kind wire;
	double loss;	    /* percent, in each direction */
	unsigned int batch; /* requests in a post */
	enum ibv_mtu path_mtu;
};

/* Ends with a row that has no name. */
extern const struct row rows[];

/* The connection that the row runs on. */
static inline struct loopback *
row_loopback(struct bench *bench, const struct row *row)
{
	return &bench->wires[row->wire].loopback;
}

struct traffic_spec row_spec(const struct bench *bench, const struct row *row,
			     enum traffic_mode mode);

/* Makes one run, and adds its messages and allocations to the totals. */
int row_run(struct bench *bench, struct loopback *loopback, const struct traffic_spec *spec,
	    struct traffic_result *result);

#endif /* APPS_BENCH_ROWS_H */
