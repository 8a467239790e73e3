/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "sim/pollers.h"

struct node *polled_node;
static pthread_t pollers[POLLED_LANES];
static atomic_bool stopping;

static void *
poll_lane(void *lane)
{
	while (!atomic_load(&stopping))
		if (prdma_poll_lane(polled_node->dev, (uintptr_t)lane) == 0)
			sched_yield();
	return NULL;
}

void
pollers_start(void)
{
	sim_start(1);
	polled_node = sim_add_node(POLLED_LANES, "");
	for (uintptr_t i = 0; i < POLLED_LANES; i++)
		cr_assert_eq(pthread_create(&pollers[i], NULL, poll_lane, (void *)i), 0);
}

void
pollers_stop(void)
{
	atomic_store(&stopping, true);
	for (unsigned int i = 0; i < POLLED_LANES; i++)
		pthread_join(pollers[i], NULL);
	endpoints_stop();
}

struct endpoint *
open_on_lane(uint32_t lane, struct prdma_cq *cq, struct prdma_srq *srq)
{
	struct endpoint *end = endpoint_open(
		polled_node, &(struct prdma_qp_init_attr){
				     PRDMA_QP_INIT_LANE | (srq != NULL ? PRDMA_QP_INIT_SRQ : 0),
				     .send_cq = cq, .lane = lane, .srq = srq});

	end->attr.timeout = 18;
	end->attr.min_rnr_timer = 1;
	return end;
}

void
connect_both(struct endpoint *one, struct endpoint *other)
{
	endpoint_connect_to(one, 0, prdma_qp_num(other->qp));
	endpoint_connect_to(other, 0, prdma_qp_num(one->qp));
}

struct ibv_wc
wait_for(struct prdma_cq *cq)
{
	struct ibv_wc wc;

	while (prdma_poll_cq(cq, 1, &wc) == 0)
		sched_yield();
	return wc;
}
