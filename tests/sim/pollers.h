/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_POLLERS_H
#define TESTS_SIM_POLLERS_H

/* A fixture of one node whose lanes real threads poll, on the real clock. */

#include "sim/endpoint.h"

enum {
	POLLED_LANES = 2
};

extern struct node *polled_node;

void pollers_start(void);
void pollers_stop(void);

/* An RC endpoint, whose ACK timeout outlasts a wait for the CPU. "cq" and "srq" may be NULL. */
struct endpoint *open_on_lane(uint32_t lane, struct prdma_cq *cq, struct prdma_srq *srq);
void connect_both(struct endpoint *one, struct endpoint *other);

/* Yields the CPU until the CQ has a completion. */
struct ibv_wc wait_for(struct prdma_cq *cq);

#endif /* TESTS_SIM_POLLERS_H */
