/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>

#include "common/counters.h"
#include "common/failure.h"

int
counters_read(struct counters *counters, struct prdma_device *dev, uint8_t port)
{
	int count = prdma_refresh_port_stats(dev, port);

	if (count == 0)
		count = prdma_query_port_stats(dev, port, counters->stats, COUNTERS_MAX);
	counters->count = count < 0 ? 0 : RTE_MIN(count, COUNTERS_MAX);
	return check_prdma(count);
}

uint64_t
counter_value(struct prdma_device *dev, const char *name)
{
	struct counters counters;

	counters_read(&counters, dev, 1);
	for (unsigned int i = 0; i < counters.count; i++)
		if (strcmp(counters.stats[i].name, name) == 0)
			return counters.stats[i].value;
	return 0;
}
