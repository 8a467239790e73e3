/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_CROWD_H
#define APPS_BENCH_CROWD_H

/* Two devices of their own on a ring pair, with many RC connections between them. */

#include "common/loopback.h"

struct crowd {
	struct loopback loopback; /* Its endpoints lend the others their PDs and CQs. */
	unsigned int count;
	struct prdma_qp *(*connections)[2];
};

/* Makes the devices, with room for so many connections. crowd_close() also follows a failure. */
int crowd_open(struct crowd *crowd, unsigned int room);
void crowd_close(struct crowd *crowd);

/* Adds connections whose QPs have send queues of that depth, and no receive queues. */
int crowd_connect(struct crowd *crowd, unsigned int count, unsigned int depth);

/* A QP like those, in RESET. */
struct prdma_qp *crowd_create_qp(const struct endpoint *ep, unsigned int depth);

#endif /* APPS_BENCH_CROWD_H */
