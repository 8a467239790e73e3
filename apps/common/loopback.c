/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "common/loopback.h"
#include "common/duet.h"
#include "common/failure.h"

struct side {
	struct prdma_device *dev;
	struct traffic *traffic;
	struct traffic *dependant; /* has no reason to go on once this side has ended */
} __rte_cache_aligned;

int
loopback_open(struct loopback *loopback)
{
	*loopback = (struct loopback){0};
	if (ring_pair_create(&loopback->pair, "pair", 1) < 0 ||
	    ring_pair_add_devices(&loopback->pair) < 0)
		return -1;
	return loopback_connect(loopback, LOOPBACK_PATIENT_TIMEOUT);
}

void
loopback_close(struct loopback *loopback)
{
	endpoint_close(&loopback->ends[0]);
	endpoint_close(&loopback->ends[1]);
	ring_pair_destroy(&loopback->pair);
}

int
loopback_connect(struct loopback *loopback, uint8_t timeout)
{
	struct endpoint *ends = loopback->ends;

	for (unsigned int side = 0; side < 2; side++) {
		endpoint_close(&ends[side]);
		if (endpoint_open(&ends[side], loopback->pair.devices[side], 0, NULL) < 0)
			return -1;
	}
	return endpoint_connect_pair(&ends[0], &ends[1], 0, &CONNECTION_OPTIONS(timeout));
}

static bool
step_side(void *arg)
{
	struct side *side = arg;

	prdma_poll_lane(side->dev, 0);
	if (traffic_step(side->traffic))
		return true;
	if (side->dependant != NULL)
		traffic_stop(side->dependant);
	return false;
}

int
loopback_run(struct loopback *loopback, const struct traffic_spec *spec,
	     const struct traffic_observer *observer, struct traffic_result *result)
{
	struct side initiator = {.dev = loopback->ends[0].dev};
	struct side target = {.dev = loopback->ends[1].dev};

	target.traffic = traffic_serve(&loopback->ends[1]);
	if (target.traffic == NULL)
		return -1;
	initiator.traffic = traffic_initiate(&loopback->ends[0], spec, observer);
	if (initiator.traffic == NULL) {
		traffic_finish(target.traffic, NULL);
		return -1;
	}
	initiator.dependant = target.traffic;
	loopback->initiator = initiator.traffic;
	duet_run(step_side, &initiator, &target, loopback->one_lcore);
	loopback->initiator = NULL;
	return traffic_finish_pair(initiator.traffic, target.traffic, result);
}
