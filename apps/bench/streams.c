/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "bench/streams.h"
#include "common/counters.h"
#include "common/failure.h"

#define LOSS_QP_TIMEOUT 14 /* 67 ms */
/* So that a run under loss has room for several timeouts. */
#define LOSS_TIME_FACTOR 2

static double
gigabits(double mega_messages, const struct row *row)
{
	return mega_messages * row->size * 8 / 1e3;
}

static int
our_latency(struct bench *bench, const struct row *row, struct figure *figure)
{
	const struct traffic_spec spec = row_spec(bench, row, TRAFFIC_LATENCY);
	struct traffic_result result;

	if (row_run(bench, row_loopback(bench, row), &spec, &result) < 0)
		return -1;
	*figure = (struct figure){result.p50_us, {result.p99_us, result.p999_us}};
	return 0;
}

static int
our_rate(struct bench *bench, const struct row *row, struct figure *figure)
{
	const struct traffic_spec spec = row_spec(bench, row, TRAFFIC_STREAM);
	struct loopback *loopback = row_loopback(bench, row);
	struct prdma_device *source = loopback->ends[traffic_ops[row->op].pushes ? 0 : 1].dev;
	uint64_t bytes = counter_value(source, "sent_bytes");
	uint64_t frames = counter_value(source, "sent_pkts");
	struct traffic_result result;

	if (row_run(bench, loopback, &spec, &result) < 0)
		return -1;
	bytes = counter_value(source, "sent_bytes") - bytes;
	frames = counter_value(source, "sent_pkts") - frames;
	*figure = (struct figure){result.mega_messages_per_second, {(double)bytes / frames}};
	return 0;
}

static int
our_bandwidth(struct bench *bench, const struct row *row, struct figure *figure)
{
	if (our_rate(bench, row, figure) < 0)
		return -1;
	figure->value = gigabits(figure->value, row);
	return 0;
}

static int
baseline_latency(struct bench *bench, const struct row *row, struct figure *figure)
{
	struct traffic_result result;

	floor_ping_pong(bench->wires[row->wire].floor, row->op, row->size, bench->seconds, &result);
	*figure = (struct figure){result.p50_us, {result.p99_us, result.p999_us}};
	return 0;
}

static int
baseline_rate(struct bench *bench, const struct row *row, struct figure *figure)
{
	figure->value = floor_stream(bench->wires[row->wire].floor, row->op, row->size,
				     bench->seconds, &figure->details[0]);
	return 0;
}

static int
baseline_bandwidth(struct bench *bench, const struct row *row, struct figure *figure)
{
	baseline_rate(bench, row, figure);
	figure->value = gigabits(figure->value, row);
	return 0;
}

static uint64_t
count_both(const struct loopback *loopback, const char *name)
{
	return counter_value(loopback->ends[0].dev, name) +
	       counter_value(loopback->ends[1].dev, name);
}

/* Frames are lost as they arrive, so each has one chance of it, and its sender has paid in full. */
static int
set_loss(struct loopback *loopback, double percent, uint8_t timeout)
{
	for (unsigned int side = 0; side < 2; side++)
		if (prdma_net_set_loss(loopback->ends[side].dev, ENDPOINT_PORT, percent, 0) < 0)
			return fail_as_prdma();
	return loopback_connect(loopback, timeout);
}

static int
goodput_at(struct bench *bench, const struct row *row, double percent, struct figure *figure)
{
	struct traffic_spec spec = row_spec(bench, row, TRAFFIC_STREAM);
	struct loopback *loopback = row_loopback(bench, row);
	uint64_t lost = count_both(loopback, "drop_injected_rx");
	uint64_t sent = count_both(loopback, "sent_pkts");
	uint64_t timeouts = count_both(loopback, "local_ack_timeout_err");
	struct traffic_result result;

	spec.seconds *= LOSS_TIME_FACTOR;
	if (set_loss(loopback, percent, LOSS_QP_TIMEOUT) < 0 ||
	    row_run(bench, loopback, &spec, &result) < 0)
		return -1;
	lost = count_both(loopback, "drop_injected_rx") - lost;
	sent = count_both(loopback, "sent_pkts") - sent;
	timeouts = count_both(loopback, "local_ack_timeout_err") - timeouts;
	*figure = (struct figure){result.gigabits_per_second, {100.0 * lost / sent, timeouts}};
	return set_loss(loopback, 0, LOOPBACK_PATIENT_TIMEOUT);
}

static int
lossy_goodput(struct bench *bench, const struct row *row, struct figure *figure)
{
	return goodput_at(bench, row, row->loss, figure);
}

static int
lossless_goodput(struct bench *bench, const struct row *row, struct figure *figure)
{
	return goodput_at(bench, row, 0, figure);
}

const struct metric latency_metric = {"us", our_latency, baseline_latency, {"p99", "p99.9"}};
const struct metric rate_metric = {"Mmsg/s", our_rate, baseline_rate, {"frame_bytes"}};
const struct metric bandwidth_metric = {"Gb/s", our_bandwidth, baseline_bandwidth, {"frame_bytes"}};
const struct metric goodput_metric = {
	"Gb/s", lossy_goodput, lossless_goodput, {"lost_percent", "timeouts"}};
