/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "bench/rows.h"
#include "bench/allocations.h"
#include "bench/connect.h"
#include "bench/floor.h"
#include "bench/kernel.h"
#include "bench/lanes.h"
#include "bench/passing.h"

static void
count_allocations(void *arg, bool flowing)
{
	struct bench *bench = arg;

	if (flowing)
		bench->allocations -= allocations_so_far();
	else
		bench->allocations += allocations_so_far();
}

static int
run_traffic(struct bench *bench, const struct row *row, enum traffic_mode mode,
	    struct traffic_result *result)
{
	const struct traffic_observer observer = {count_allocations, bench};
	const struct traffic_spec spec = {
		.op = row->op,
		.mode = mode,
		.check = TRAFFIC_CHECK_STAMPS,
		.size = row->size,
		.seconds = bench->seconds,
	};

	if (loopback_run(&bench->loopback, &spec, &observer, result) < 0)
		return -1;
	bench->messages += result->messages;
	return 0;
}

static int
our_latency(struct bench *bench, const struct row *row, double *figure)
{
	struct traffic_result result;

	if (run_traffic(bench, row, TRAFFIC_LATENCY, &result) < 0)
		return -1;
	*figure = result.p50_us;
	return 0;
}

static int
our_rate(struct bench *bench, const struct row *row, double *figure)
{
	struct traffic_result result;

	if (run_traffic(bench, row, TRAFFIC_STREAM, &result) < 0)
		return -1;
	*figure = result.mega_messages_per_second;
	return 0;
}

static int
our_bandwidth(struct bench *bench, const struct row *row, double *figure)
{
	struct traffic_result result;

	if (run_traffic(bench, row, TRAFFIC_STREAM, &result) < 0)
		return -1;
	*figure = result.gigabits_per_second;
	return 0;
}

static int
our_kernel(struct bench *bench, const struct row *row, double *figure)
{
	return kernel_time_ours(row->size, bench->seconds, figure);
}

static int
baseline_latency(struct bench *bench, const struct row *row, double *figure)
{
	*figure = floor_latency(row->size, bench->seconds);
	return 0;
}

static int
baseline_rate(struct bench *bench, const struct row *row, double *figure)
{
	*figure = floor_rate(row->size, bench->seconds) / 1e6;
	return 0;
}

static int
baseline_bandwidth(struct bench *bench, const struct row *row, double *figure)
{
	uint32_t payload = RTE_MIN(row->size, (uint32_t)FLOOR_MAX_PAYLOAD);

	*figure = floor_rate(payload, bench->seconds) * payload * 8 / 1e9;
	return 0;
}

static int
baseline_kernel(struct bench *bench, const struct row *row, double *figure)
{
	return kernel_time_isal(row->size, bench->seconds, figure);
}

static const struct metric latency = {"us", RATIO_COST, our_latency, baseline_latency};
static const struct metric rate = {"Mmsg/s", RATIO_SHARE, our_rate, baseline_rate};
static const struct metric bandwidth = {"Gb/s", RATIO_SHARE, our_bandwidth, baseline_bandwidth};
static const struct metric queried_rate = {"Mmsg/s", RATIO_KEPT, .queried = true};
static const struct metric rounds = {"k/s", .ours = connect_measure};
static const struct metric kernel = {"ns", RATIO_SPEEDUP, our_kernel, baseline_kernel};
static const struct metric passing = {"ns", RATIO_EXTRA, passing_measure_with,
				      passing_measure_without};
static const struct metric scaling = {"Mmsg/s", RATIO_GAIN, lanes_measure_two, lanes_measure_one};

const struct row rows[] = {
	{"write-latency", &latency, 8, TRAFFIC_WRITE, .target = 2.5},
	{"send-latency", &latency, 8, TRAFFIC_SEND, .target = 2.5},
	{"write-rate", &rate, 8, TRAFFIC_WRITE, .target = 40},
	{"send-rate", &rate, 8, TRAFFIC_SEND},
	{"write-bandwidth", &bandwidth, 64 << 10, TRAFFIC_WRITE, .target = 90},
	{"read-bandwidth", &bandwidth, 64 << 10, TRAFFIC_READ},
	{"send-bandwidth", &bandwidth, 64 << 10, TRAFFIC_SEND},
	{"copy-icrc", &kernel, 4 << 10, .target = 1.5},
	{"pass-through", &passing, .target = 10},
	{"two-lanes", &scaling, 8, TRAFFIC_WRITE, .target = 1.8},
	{"connect-rounds", &rounds, .target = 20},
	{"write-telemetry", &queried_rate, 8, TRAFFIC_WRITE, .target = 97},
	{NULL},
};
