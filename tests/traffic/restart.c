/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A port that is stopped and started under traffic. */

#include "cases.h"

#define BUSY_SECONDS 0.005

static int
flow_awhile(struct pair *pair)
{
	uint64_t deadline = rig_deadline(BUSY_SECONDS);

	while (rig_poll_before(pair->rig, deadline))
		if (!pair_step(pair))
			return pairs_finish(pair, 1) < 0 ? -1 : fail("the stream ended early");
	return 0;
}

/* Messages that were finished before count for nothing, so it waits for two more. */
static int
await_progress(struct pair *pair)
{
	uint64_t deadline = rig_deadline(RIG_PATIENCE_SECONDS);
	uint64_t before = traffic_progress(pair->initiator);

	while (traffic_progress(pair->initiator) < before + 2) {
		if (flow_awhile(pair) < 0)
			return -1;
		if (!rig_poll_before(pair->rig, deadline))
			return fail("the stream stands still");
	}
	return 0;
}

static int
expect_state(struct prdma_device *dev, enum ibv_port_state wanted)
{
	struct ibv_port_attr port;

	if (prdma_query_port(dev, ENDPOINT_PORT, &port) < 0)
		return fail_as_prdma();
	return port.state == wanted ? 0 :
				      fail("the port is in state %d, not %d", port.state, wanted);
}

int
case_restart(struct pair *pair, int side)
{
	struct prdma_device *dev = pair->ends[side].dev;
	int result;

	if (pair_start(pair, TRAFFIC_WRITE_IMM, 2 * pair->rig->path_mtu + 3, 0) < 0 ||
	    await_progress(pair) < 0 || check_prdma(prdma_net_stop_port(dev, ENDPOINT_PORT)) < 0)
		return -1;
	result = flow_awhile(pair) < 0 ? -1 : expect_state(dev, IBV_PORT_DOWN);
	if (prdma_net_start_port(dev, ENDPOINT_PORT) < 0)
		return fail_as_prdma();
	if (result < 0 || rig_await_links(pair->rig) < 0 || await_progress(pair) < 0)
		return -1;
	traffic_stop(pair->initiator);
	return pairs_finish(pair, 1) < 0 ? -1 : expect_state(dev, IBV_PORT_ACTIVE);
}
