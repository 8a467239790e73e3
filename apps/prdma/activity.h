/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_ACTIVITY_H
#define APPS_PRDMA_ACTIVITY_H

/* How a port's QPs are doing, from /prdma/activity. */

#include "prdma/fleet.h"

/* @only is "active", "troubled" or NULL. A QP that has no port yet counts as the first port's. */
int activity_each_qp(const struct device *dev, unsigned int port, const char *only,
		     row_visit_t visit, void *arg);

/* Starts a row with a QP's identity, peer, owner and condition. */
json_t *activity_row(const struct device *dev, unsigned int port, const struct process *process,
		     const json_t *qp);

#endif /* APPS_PRDMA_ACTIVITY_H */
