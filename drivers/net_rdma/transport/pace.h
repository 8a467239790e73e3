/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_PACE_H
#define NET_RDMA_TRANSPORT_PACE_H

/*
 * Holding a QP to a rate. While it has one, its two tasks run through a wrapper that gives them
 * only the frames that time has paid for. A QP that has none pays nothing.
 */

#include <stdbool.h>

#include <rte_common.h>

#include "base/timer.h"
#include "lane/task.h"
#include "transport/dcqcn.h"

struct net_qp;

struct pace {
	struct timer timer;
	uint64_t free_at;   /* when what it has sent is paid for */
	uint64_t notify_at; /* when it may next tell a sender of congestion */
	struct dcqcn dcqcn;
	uint32_t limit;
	bool waiting;
	bool replies_first;
};

void pace_init(struct pace *pace);
void pace_set_limit(struct net_qp *qp, uint32_t kbps);
void pace_slow_down(struct net_qp *qp);

/* Gives one of the QP's tasks what its rate allows, if it has one. */
enum task_result pace_run(struct net_qp *qp, struct task *task, task_run *run, unsigned int budget);

/* After its rate has changed, or what qp_sender() gives. */
void pace_choose_tasks(struct net_qp *qp);

/* Brings the rate of a QP that is not sending up to date. */
void pace_catch_up(struct net_qp *qp);

/* In kb/s; 0 for none. */
static inline uint32_t
pace_rate(const struct pace *pace)
{
	if (pace->limit == 0 || pace->dcqcn.rate == 0)
		return pace->limit | pace->dcqcn.rate;
	return RTE_MIN(pace->limit, pace->dcqcn.rate);
}

#endif /* NET_RDMA_TRANSPORT_PACE_H */
