/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>
#include <string.h>

#include "common/counters.h"
#include "common/failure.h"

/* @count is the result of a query that had no room. */
static int
make_room(struct counters *counters, int count)
{
	*counters = (struct counters){0};
	if (count < 0)
		return fail_as_prdma();
	counters->stats = calloc(RTE_MAX(count, 1), sizeof(*counters->stats));
	if (counters->stats == NULL)
		return fail("no memory for %d counters", count);
	counters->count = count;
	return 0;
}

/* @count is the result of the query that filled the room. */
static int
settle(struct counters *counters, int count)
{
	if (count < 0) {
		counters_free(counters);
		return fail_as_prdma();
	}
	counters->count = RTE_MIN(counters->count, (unsigned int)count);
	return 0;
}

int
counters_read_port(struct counters *counters, struct prdma_device *dev, uint8_t port)
{
	if (check_prdma(prdma_refresh_port_stats(dev, port)) < 0 ||
	    make_room(counters, prdma_query_port_stats(dev, port, NULL, 0)) < 0)
		return -1;
	return settle(counters,
		      prdma_query_port_stats(dev, port, counters->stats, counters->count));
}

int
counters_read_qp(struct counters *counters, struct prdma_qp *qp)
{
	if (make_room(counters, prdma_query_qp_stats(qp, NULL, 0)) < 0)
		return -1;
	return settle(counters, prdma_query_qp_stats(qp, counters->stats, counters->count));
}

int
counters_read_object(struct counters *counters, struct prdma_device *dev, uint32_t counter_id)
{
	if (make_room(counters, prdma_query_counter(dev, counter_id, NULL, 0)) < 0)
		return -1;
	return settle(counters,
		      prdma_query_counter(dev, counter_id, counters->stats, counters->count));
}

int
counters_read_mad(struct counters *counters, struct prdma_device *dev)
{
	if (make_room(counters, prdma_query_mad_stats(dev, 1, NULL, 0)) < 0)
		return -1;
	return settle(counters, prdma_query_mad_stats(dev, 1, counters->stats, counters->count));
}

int
counters_read_cm(struct counters *counters, struct prdma_device *dev)
{
	if (make_room(counters, prdma_query_cm_stats(dev, NULL, 0)) < 0)
		return -1;
	return settle(counters, prdma_query_cm_stats(dev, counters->stats, counters->count));
}

void
counters_free(struct counters *counters)
{
	free(counters->stats);
	*counters = (struct counters){0};
}

uint64_t
counter_value(struct prdma_device *dev, const char *name)
{
	struct counters counters = {0};
	uint64_t value = 0;

	counters_read_port(&counters, dev, 1);
	for (unsigned int i = 0; i < counters.count; i++)
		if (strcmp(counters.stats[i].name, name) == 0)
			value = counters.stats[i].value;
	counters_free(&counters);
	return value;
}
