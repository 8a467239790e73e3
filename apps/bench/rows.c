/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "bench/rows.h"
#include "bench/allocations.h"

#define BULK (64 << 10)

struct totals totals;

static void
count_allocations(void *arg __rte_unused, bool flowing)
{
	if (flowing)
		totals.allocations -= allocations_so_far();
	else
		totals.allocations += allocations_so_far();
}

struct traffic_spec
trial_spec(const struct trial *trial, enum traffic_mode mode)
{
	return (struct traffic_spec){
		.op = trial->row->op,
		.mode = mode,
		.check = trial->check,
		.size = trial->row->size,
		.seconds = trial->seconds,
	};
}

int
trial_run(const struct trial *trial, struct loopback *loopback, enum traffic_mode mode,
	  struct traffic_result *result)
{
	const struct traffic_observer observer = {count_allocations};
	const struct traffic_spec spec = trial_spec(trial, mode);

	/* Under loss a QP copies packets, and that takes memory. */
	if (loopback_run(loopback, &spec, trial->row->loss == 0 ? &observer : NULL, result) < 0)
		return -1;
	totals.messages += result->messages;
	return 0;
}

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
	{"copy-icrc-64", &kernel_metric, 64},
	{"copy-icrc-256", &kernel_metric, 256},
	{"copy-icrc-1024", &kernel_metric, 1024},
	{"copy-icrc-4096", &kernel_metric, 4096},
	{"no-copy-cold", &cold_sender_metric, BULK},
	{"no-copy-fresh", &fresh_sender_metric, BULK},
	{"no-copy-hot", &hot_sender_metric, BULK},
	{"post-mbufs-64", &mbuf_sender_metric, 64},
	{"post-mbufs-1024", &mbuf_sender_metric, 1024},
	{"post-mbufs-4096", &mbuf_sender_metric, 4096},
	{"pass-through", &passing_metric},
	{"recv-mbufs-64", &self_filling_metric, 64, TRAFFIC_SEND},
	{"recv-mbufs-1024", &self_filling_metric, 1024, TRAFFIC_SEND},
	{"recv-mbufs-4096", &self_filling_metric, 4096, TRAFFIC_SEND},
	{"recv-mbufs-65536", &self_filling_metric, 65536, TRAFFIC_SEND},
	{"recv-refill-64", &self_filling_metric, 64, TRAFFIC_WRITE_IMM},
	{"embedded-64", &embedded_metric, 64, TRAFFIC_SEND},
	{"embedded-1024", &embedded_metric, 1024, TRAFFIC_SEND},
	{"embedded-4096", &embedded_metric, 4096, TRAFFIC_SEND},
	{"embedded-65536", &embedded_metric, 65536, TRAFFIC_SEND},
	{"two-lanes", &lanes_metric, 8, TRAFFIC_WRITE},
	{"connect-rounds", &connect_metric},
	{"write-telemetry", &queried_metric, 8, TRAFFIC_WRITE},
	{NULL},
};
