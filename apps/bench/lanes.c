/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include "bench/lanes.h"
#include "common/duet.h"
#include "common/failure.h"

#define LANES 2

/* Both ends of a connection, on the same lane of two devices. One lcore runs it all. */
static struct stream {
	struct endpoint ends[2];
	struct traffic *initiator;
	struct traffic *target;
} __rte_cache_aligned streams[LANES];

static struct ring_pair pair;

static int
open_devices(void)
{
	if (ring_pair_create(&pair, "lanes", LANES) < 0)
		return -1;
	for (unsigned int side = 0; side < 2; side++) {
		char devargs[96];

		snprintf(devargs, sizeof(devargs), "port=%u,addr=192.0.2.%u/24,mtu=4200,lanes=%u",
			 pair.ports[side], side + 1, LANES);
		pair.devices[side] = prdma_net_create(devargs);
		if (pair.devices[side] == NULL)
			return fail_as_prdma();
	}
	for (int lane = 0; lane < LANES; lane++) {
		struct endpoint *ends = streams[lane].ends;

		if (endpoint_open(&ends[0], pair.devices[0], lane, NULL) < 0 ||
		    endpoint_open(&ends[1], pair.devices[1], lane, NULL) < 0 ||
		    endpoint_connect_pair(&ends[0], &ends[1], 0,
					  &CONNECTION_OPTIONS(LOOPBACK_PATIENT_TIMEOUT)) < 0)
			return -1;
	}
	return 0;
}

void
lanes_close(void)
{
	for (unsigned int lane = 0; lane < LANES; lane++) {
		endpoint_close(&streams[lane].ends[0]);
		endpoint_close(&streams[lane].ends[1]);
	}
	ring_pair_destroy(&pair);
}

static bool
step_stream(void *arg)
{
	struct stream *stream = arg;
	bool busy;

	prdma_poll_lane(stream->ends[0].dev, stream->ends[0].lane);
	busy = traffic_step(stream->initiator);
	if (!busy)
		traffic_stop(stream->target);
	prdma_poll_lane(stream->ends[1].dev, stream->ends[1].lane);
	return traffic_step(stream->target) || busy;
}

static int
start_stream(struct stream *stream, const struct traffic_spec *spec)
{
	stream->target = traffic_serve(&stream->ends[1]);
	if (stream->target == NULL)
		return -1;
	stream->initiator = traffic_initiate(&stream->ends[0], spec, NULL);
	if (stream->initiator != NULL)
		return 0;
	traffic_finish(stream->target, NULL);
	return -1;
}

static int
measure(struct bench *bench, const struct row *row, unsigned int lanes, struct figure *figure)
{
	const struct traffic_spec spec = row_spec(bench, row, TRAFFIC_STREAM);
	unsigned int started = 0;
	int status;

	if (pair.queues == 0 && open_devices() < 0)
		return -1;
	while (started < lanes && start_stream(&streams[started], &spec) == 0)
		started++;
	status = started == lanes ? 0 : -1;

	if (started == LANES)
		duet_run(step_stream, &streams[0], &streams[1], false);
	while (started == 1 && step_stream(&streams[0]))
		continue;

	figure->value = 0;
	for (struct stream *stream = streams; stream < streams + started; stream++) {
		struct traffic_result result;

		if (traffic_finish_pair(stream->initiator, stream->target, &result) < 0)
			status = -1;
		else
			figure->value += result.mega_messages_per_second;
	}
	return status;
}

int
lanes_measure_two(struct bench *bench, const struct row *row, struct figure *figure)
{
	return measure(bench, row, LANES, figure);
}

int
lanes_measure_one(struct bench *bench, const struct row *row, struct figure *figure)
{
	return measure(bench, row, 1, figure);
}
