/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_COMMON_COUNTERS_H
#define APPS_COMMON_COUNTERS_H

#include <prdma.h>

/* A set of counters at one moment. After a read that succeeds, counters_free() must follow. */
struct counters {
	unsigned int count;
	struct prdma_stat *stats;
};

/* Reads a port's set, or that of PRDMA_WHOLE_DEVICE, afresh. It may wait for the PMD. */
int counters_read_port(struct counters *counters, struct prdma_device *dev, uint8_t port);
int counters_read_qp(struct counters *counters, struct prdma_qp *qp);
int counters_read_object(struct counters *counters, struct prdma_device *dev, uint32_t counter_id);
/* The MAD layer's of the first port, and the connection manager's. */
int counters_read_mad(struct counters *counters, struct prdma_device *dev);
int counters_read_cm(struct counters *counters, struct prdma_device *dev);
void counters_free(struct counters *counters);

/* One counter of a device's first port, or 0 if it has none of that name. */
uint64_t counter_value(struct prdma_device *dev, const char *name);

#endif /* APPS_COMMON_COUNTERS_H */
