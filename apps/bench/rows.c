/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "bench/rows.h"
#include "bench/allocations.h"
#include "bench/churn.h"
#include "bench/connect.h"
#include "bench/cycles.h"
#include "bench/kernel.h"
#include "bench/lanes.h"
#include "bench/passing.h"
#include "bench/scale.h"
#include "bench/streams.h"

#define BULK (64 << 10)

static void
count_allocations(void *arg, bool flowing)
{
	struct bench *bench = arg;

	if (flowing)
		bench->allocations -= allocations_so_far();
	else
		bench->allocations += allocations_so_far();
}

struct traffic_spec
row_spec(const struct bench *bench, const struct row *row, enum traffic_mode mode)
{
	return (struct traffic_spec){
		.op = row->op,
		.mode = mode,
		.check = bench->check,
		.size = row->size,
		.seconds = bench->seconds,
	};
}

int
row_run(struct bench *bench, struct loopback *loopback, const struct traffic_spec *spec,
	struct traffic_result *result)
{
	const struct traffic_observer observer = {count_allocations, bench};

	if (loopback_run(loopback, spec, &observer, result) < 0)
		return -1;
	bench->messages += result->messages;
	return 0;
}

static int
our_kernel(struct bench *bench, const struct row *row, struct figure *figure)
{
	return kernel_time_ours(row->size, bench->seconds, &figure->value);
}

static int
baseline_kernel(struct bench *bench, const struct row *row, struct figure *figure)
{
	return kernel_time_isal(row->size, bench->seconds, &figure->value);
}

static const struct metric kernel = {"ns", our_kernel, baseline_kernel};
static const struct metric queried_rate = {"Mmsg/s", .queried = true};
static const struct metric rounds = {"k/s", connect_measure};
static const struct metric passing = {"ns", passing_measure_with, passing_measure_without};
static const struct metric scaling = {"Mmsg/s", lanes_measure_two, lanes_measure_one,
				      .close = lanes_close};

const struct row rows[] = {
	{"write-latency", &latency_metric, 8, TRAFFIC_WRITE},
	{"send-latency", &latency_metric, 8, TRAFFIC_SEND},
	{"write-latency-late", &latency_metric, 8, TRAFFIC_WRITE, WIRE_LATE_RING},
	{"send-latency-late", &latency_metric, 8, TRAFFIC_SEND, WIRE_LATE_RING},
	{"write-rate", &rate_metric, 8, TRAFFIC_WRITE},
	{"send-rate", &rate_metric, 8, TRAFFIC_SEND},
	{"write-bandwidth", &bandwidth_metric, BULK, TRAFFIC_WRITE},
	{"read-bandwidth", &bandwidth_metric, BULK, TRAFFIC_READ},
	{"send-bandwidth", &bandwidth_metric, BULK, TRAFFIC_SEND},
	{"memif-write-latency", &latency_metric, 8, TRAFFIC_WRITE, WIRE_MEMIF},
	{"memif-send-latency", &latency_metric, 8, TRAFFIC_SEND, WIRE_MEMIF},
	{"memif-write-latency-late", &latency_metric, 8, TRAFFIC_WRITE, WIRE_LATE_MEMIF},
	{"memif-send-latency-late", &latency_metric, 8, TRAFFIC_SEND, WIRE_LATE_MEMIF},
	{"memif-write-rate", &rate_metric, 8, TRAFFIC_WRITE, WIRE_MEMIF},
	{"memif-send-rate", &rate_metric, 8, TRAFFIC_SEND, WIRE_MEMIF},
	{"memif-write-bandwidth", &bandwidth_metric, BULK, TRAFFIC_WRITE, WIRE_MEMIF},
	{"memif-read-bandwidth", &bandwidth_metric, BULK, TRAFFIC_READ, WIRE_MEMIF},
	{"memif-send-bandwidth", &bandwidth_metric, BULK, TRAFFIC_SEND, WIRE_MEMIF},
	{"write-loss-0.1", &goodput_metric, BULK, TRAFFIC_WRITE, .loss = 0.1},
	{"write-loss-1", &goodput_metric, BULK, TRAFFIC_WRITE, .loss = 1},
	{"read-loss-0.1", &goodput_metric, BULK, TRAFFIC_READ, .loss = 0.1},
	{"read-loss-1", &goodput_metric, BULK, TRAFFIC_READ, .loss = 1},
	{"active-qps", &active_qps_metric, .batch = 1},
	{"active-qps-batched", &active_qps_metric, .batch = SCALE_MAX_BATCH},
	{"idle-qps", &idle_qps_metric, 8, TRAFFIC_WRITE},
	{"qp-memory", &qp_memory_metric},
	{"qp-create", &qp_create_metric},
	{"qp-destroy", &qp_destroy_metric},
	{"mr-create", &mr_create_metric},
	{"mr-destroy", &mr_destroy_metric},
	{"cycles-4096", &cycles_metric, BULK, TRAFFIC_WRITE, .path_mtu = IBV_MTU_4096},
	{"cycles-1024", &cycles_metric, BULK, TRAFFIC_WRITE, .path_mtu = IBV_MTU_1024},
	{"copy-icrc-64", &kernel, 64},
	{"copy-icrc-256", &kernel, 256},
	{"copy-icrc-1024", &kernel, 1024},
	{"copy-icrc-4096", &kernel, 4096},
	{"pass-through", &passing},
	{"two-lanes", &scaling, 8, TRAFFIC_WRITE},
	{"connect-rounds", &rounds},
	{"write-telemetry", &queried_rate, 8, TRAFFIC_WRITE},
	{NULL},
};
