/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The cycles of the TSC that a packet costs each side. The figure is the greater.
 *
 * A side's cycles are those of all its polls, posts and checks, ACKs included, over the data
 * packets.
 */

#include <stdatomic.h>

#include "bench/rows.h"
#include "common/failure.h"
#include "common/lcore_pair.h"

struct side {
	struct prdma_device *dev;
	struct traffic *traffic;
	struct side *peer;
	bool busy;
	uint64_t cycles;
	/* The peer's store pairs with this side's load, and hands over the flag below too. */
	atomic_bool has_turn __rte_cache_aligned;
};

/* While the messages flow. The initiator sets it in its turn. */
static bool timing __rte_cache_aligned;

static void
follow_stream(void *arg __rte_unused, bool flowing)
{
	timing = flowing;
}

/* The sides take turns, so that neither is charged for waiting on the other. */
static bool
step_in_turn(void *arg)
{
	struct side *side = arg;
	uint64_t start;

	if (!side->has_turn)
		return side->busy;
	side->has_turn = false;
	start = rte_rdtsc_precise();
	prdma_poll_lane(side->dev, 0);
	side->busy = traffic_step(side->traffic);
	if (timing)
		side->cycles += rte_rdtsc_precise() - start;
	if (!side->busy)
		traffic_stop(side->peer->traffic);
	side->peer->has_turn = true;
	return side->busy;
}

static int
reconnect(struct endpoint *ends, enum ibv_mtu path_mtu)
{
	struct connection_options options = CONNECTION_OPTIONS(LOOPBACK_PATIENT_TIMEOUT);

	options.path_mtu = path_mtu;
	if (endpoint_set_state(&ends[0], IBV_QPS_RESET) < 0 ||
	    endpoint_set_state(&ends[1], IBV_QPS_RESET) < 0)
		return -1;
	return endpoint_connect_pair(&ends[0], &ends[1], 0, &options);
}

static int
measure(const struct trial *trial, struct figure *figure)
{
	const struct row *row = trial->row;
	const struct traffic_spec spec = trial_spec(trial, TRAFFIC_STREAM);
	const struct traffic_observer observer = {follow_stream};
	struct endpoint *ends = trial->wire->loopback.ends;
	struct side sides[2] = {
		{ends[0].dev, .peer = &sides[1], .busy = true, .has_turn = true},
		{ends[1].dev, .peer = &sides[0], .busy = true},
	};
	uint32_t payload = RTE_MIN(row->size, 128u << row->path_mtu);
	struct traffic_result result;
	struct traffic *run[2];
	double packets;

	if (reconnect(ends, row->path_mtu) < 0 ||
	    traffic_start_pair(run, &ends[0], &ends[1], &spec, &observer) < 0)
		return -1;
	sides[0].traffic = run[0];
	sides[1].traffic = run[1];
	lcore_pair_run(step_in_turn, &sides[0], &sides[1], false);
	if (traffic_finish_pair(run[0], run[1], &result) < 0)
		return -1;

	packets = (double)result.messages * row->size / payload;
	figure->details[0] = sides[0].cycles / packets;
	figure->details[1] = sides[1].cycles / packets;
	figure->value = RTE_MAX(figure->details[0], figure->details[1]);
	return reconnect(ends, 0);
}

const struct metric cycles_metric = {
	"cycles", measure, {"sender", "receiver"}, .stands_alone = true};
