/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * One connection beside the floor, and under loss.
 *
 * Under loss, each run has new QPs, and its goodput counts completed messages up to the end of the
 * last. The lossless runs take turns with them on the same devices, which therefore time their
 * round trips and may probe, as a lane does for a while after a loss.
 */

#include "bench/rows.h"
#include "common/counters.h"
#include "common/failure.h"

#define LOSS_QP_TIMEOUT 14 /* 67 ms */
/* So that a run under loss has room for several timeouts. */
#define LOSS_TIME_FACTOR 2

static int
measure_latency(const struct trial *trial, struct figure *figure)
{
	struct traffic_result result;

	if (trial->of_baseline)
		floor_ping_pong(trial->wire->floor, trial->row->op, trial->row->size,
				trial->seconds, &result);
	else if (trial_run(trial, &trial->wire->loopback, TRAFFIC_LATENCY, &result) < 0)
		return -1;
	*figure = (struct figure){result.p50_us, {result.p99_us, result.p999_us}};
	return 0;
}

static int
our_rate(const struct trial *trial, struct figure *figure)
{
	struct loopback *loopback = &trial->wire->loopback;
	struct prdma_device *source =
		loopback->ends[traffic_ops[trial->row->op].pushes ? 0 : 1].dev;
	uint64_t bytes = counter_value(source, "sent_bytes");
	uint64_t frames = counter_value(source, "sent_pkts");
	struct traffic_result result;

	if (trial_run(trial, loopback, TRAFFIC_STREAM, &result) < 0)
		return -1;
	bytes = counter_value(source, "sent_bytes") - bytes;
	frames = counter_value(source, "sent_pkts") - frames;
	*figure = (struct figure){result.mega_messages_per_second, {(double)bytes / frames}};
	return 0;
}

static int
measure_rate(const struct trial *trial, struct figure *figure)
{
	if (!trial->of_baseline)
		return our_rate(trial, figure);
	figure->value = floor_stream(trial->wire->floor, trial->row->op, trial->row->size,
				     trial->seconds, &figure->details[0]);
	return 0;
}

static int
measure_bandwidth(const struct trial *trial, struct figure *figure)
{
	if (measure_rate(trial, figure) < 0)
		return -1;
	figure->value *= trial->row->size * 8 / 1e3;
	return 0;
}

/* Frames are lost as they arrive, so each has one chance of it, and its sender has paid in full. */
static int
set_loss(struct loopback *loopback, double percent, uint8_t timeout)
{
	return loopback_set_loss(loopback, percent, 0) < 0 ? -1 :
							     loopback_connect(loopback, timeout);
}

static int
measure_goodput(const struct trial *trial, struct figure *figure)
{
	struct loopback *loopback = &trial->wire->loopback;
	uint64_t lost = loopback_counter(loopback, "drop_injected_rx");
	uint64_t sent = loopback_counter(loopback, "sent_pkts");
	uint64_t timeouts = loopback_counter(loopback, "local_ack_timeout_err");
	struct traffic_result result;
	struct trial longer = *trial;

	longer.seconds *= LOSS_TIME_FACTOR;
	if (set_loss(loopback, trial->of_baseline ? 0 : trial->row->loss, LOSS_QP_TIMEOUT) < 0 ||
	    trial_run(&longer, loopback, TRAFFIC_STREAM, &result) < 0)
		return -1;
	lost = loopback_counter(loopback, "drop_injected_rx") - lost;
	sent = loopback_counter(loopback, "sent_pkts") - sent;
	timeouts = loopback_counter(loopback, "local_ack_timeout_err") - timeouts;
	*figure = (struct figure){result.gigabits_per_second, {100.0 * lost / sent, timeouts}};
	return set_loss(loopback, 0, LOOPBACK_PATIENT_TIMEOUT);
}

const struct metric latency_metric = {"us", measure_latency, {"p99", "p99.9"}};
const struct metric rate_metric = {"Mmsg/s", measure_rate, {"frame_bytes"}};
const struct metric bandwidth_metric = {"Gb/s", measure_bandwidth, {"frame_bytes"}};
const struct metric goodput_metric = {"Gb/s", measure_goodput, {"lost_percent", "timeouts"}};
