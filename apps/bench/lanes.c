/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * How streams add up over lanes: two, and as the baseline one.
 *
 * The two lcores share the devices, their tables and their pools, but no queue. For the baseline,
 * the second lcore is idle.
 */

#include "bench/rows.h"
#include "common/lcore_pair.h"

#define LANES 2

/* Both ends of a connection, on the same lane of two devices. One lcore runs it all. */
static struct stream {
	struct endpoint ends[2];
	struct traffic *sides[2];
} __rte_cache_aligned streams[LANES];

static struct ring_pair pair;

static int
open_devices(const struct row *row __rte_unused)
{
	if (ring_pair_create(&pair, "lanes", LANES) < 0 ||
	    ring_pair_add_devices_with(&pair, NULL, "") < 0)
		return -1;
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

static void
close_devices(void)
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
	busy = traffic_step(stream->sides[0]);
	if (!busy)
		traffic_stop(stream->sides[1]);
	prdma_poll_lane(stream->ends[1].dev, stream->ends[1].lane);
	return traffic_step(stream->sides[1]) || busy;
}

static int
measure(const struct trial *trial, struct figure *figure)
{
	const struct traffic_spec spec = trial_spec(trial, TRAFFIC_STREAM);
	unsigned int lanes = trial->of_baseline ? 1 : LANES, started = 0;
	int status;

	for (struct stream *next = streams; started < lanes; next++, started++)
		if (traffic_start_pair(next->sides, &next->ends[0], &next->ends[1], &spec, NULL) <
		    0)
			break;
	status = started == lanes ? 0 : -1;

	if (started == LANES)
		lcore_pair_run(step_stream, &streams[0], &streams[1], false);
	while (started == 1 && step_stream(&streams[0]))
		continue;

	figure->value = 0;
	for (struct stream *stream = streams; stream < streams + started; stream++) {
		struct traffic_result result;

		if (traffic_finish_pair(stream->sides[0], stream->sides[1], &result) < 0)
			status = -1;
		else
			figure->value += result.mega_messages_per_second;
	}
	return status;
}

const struct metric lanes_metric = {"Mmsg/s", measure, .open = open_devices,
				    .close = close_devices};
