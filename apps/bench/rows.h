/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_ROWS_H
#define APPS_BENCH_ROWS_H

/* What prdma-bench measures. compare/rows.py gives each row its title and its table. */

#include <rte_cycles.h>

#include "bench/wire.h"

#define FIGURE_DETAILS 2
#define SCALE_MAX_BATCH 16
/* The length of a round, in which each kind of query is asked once. */
#define QUERIES_ROUND_SECONDS 0.4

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

/* One measurement of a row. */
struct trial {
	const struct row *row;
	struct wire *wire;
	bool of_baseline;
	double seconds;
	enum traffic_check check;
};

struct figure {
	double value;
	double details[FIGURE_DETAILS];
};

struct metric {
	const char *unit;
	int (*measure)(const struct trial *trial, struct figure *figure);
	const char *details[FIGURE_DETAILS];
	bool stands_alone; /* It has no baseline. */

	/* Optional: what the row's trials share. close() also follows a failure. */
	int (*open)(const struct row *row);
	void (*close)(void);
};

extern const struct metric latency_metric, rate_metric, bandwidth_metric, goodput_metric,
	active_qps_metric, idle_qps_metric, qp_memory_metric, qp_create_metric, qp_destroy_metric,
	mr_create_metric, mr_destroy_metric, cycles_metric, kernel_metric, passing_metric,
	lanes_metric, connect_metric, queried_metric;
extern const struct metric hot_sender_metric, cold_sender_metric, fresh_sender_metric,
	mbuf_sender_metric;
extern const struct metric self_filling_metric, embedded_metric;

/* Of prdma's traffic so far. */
extern struct totals {
	uint64_t messages;
	uint64_t allocations;
} totals;

struct traffic_spec trial_spec(const struct trial *trial, enum traffic_mode mode);

/* Makes one run, and adds it to the totals. */
int trial_run(const struct trial *trial, struct loopback *loopback, enum traffic_mode mode,
	      struct traffic_result *result);

/* Connects to the telemetry socket in @directory, for queried_metric. */
int queries_connect(const char *directory);

/* That metric's only trial. The baseline of each round is the rate of its slices without a query.
 */
int queries_measure(const struct trial *trial, struct figure *ours, struct figure *baseline,
		    size_t rounds);

static inline double
tsc_seconds(void)
{
	return (double)rte_rdtsc() / rte_get_tsc_hz();
}

#endif /* APPS_BENCH_ROWS_H */
