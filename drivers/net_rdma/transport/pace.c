/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/pace.h"
#include "transport/backlog.h"

enum {
	NS_KBPS_PER_BYTE = 8 * 1000 * 1000,
	UNKNOWN_MEGABITS = 100 * 1000,
	MOST_MEGABITS = UINT32_MAX / 1000,
};

/* A lane that comes late may make up for this much, so that a poller which naps keeps the rate. */
#define MOST_ARREARS MICROSECONDS(250)

/* What congestion control starts from and returns to. */
static uint32_t
line_rate(const struct net_qp *qp)
{
	uint32_t megabits =
		atomic_load_explicit(&lane_port(qp->lane)->megabits, memory_order_relaxed);
	uint32_t kbps = 1000 * (megabits != 0 ? RTE_MIN(megabits, (uint32_t)MOST_MEGABITS) :
						UNKNOWN_MEGABITS);

	return qp->pace.limit != 0 ? RTE_MIN(kbps, qp->pace.limit) : kbps;
}

static void
wake_both(void *lane, struct timer *timer)
{
	struct net_qp *qp = container_of(timer, struct net_qp, pace.timer);

	/* All else that the peer reads waits for these. */
	if (qp->resp.backlog != NULL && qp->resp.backlog->repair_count != 0)
		lane_wake(lane, &qp->resp.backlog->task);
	/* The first may use up all that has been paid for, so they take turns at being it. */
	qp->pace.replies_first = !qp->pace.replies_first;
	if (qp->resp.serving != qp->resp.accepted && qp->pace.replies_first)
		lane_wake(lane, &qp->resp.task);
	lane_wake(lane, &qp->req.task);
	if (qp->resp.serving != qp->resp.accepted || qp->resp.ack_owed)
		lane_wake(lane, &qp->resp.task);
}

void
pace_init(struct pace *pace)
{
	*pace = (struct pace){.timer.fire = wake_both};
}

static void
advance(struct net_qp *qp, uint32_t bytes_sent)
{
	if (qp->pace.dcqcn.rate != 0)
		dcqcn_advance(&qp->pace.dcqcn, &lane_transport(qp->lane)->config.dcqcn,
			      line_rate(qp), qp->lane->now, bytes_sent);
}

enum task_result
pace_run(struct net_qp *qp, struct task *task, task_run *run, unsigned int budget)
{
	uint64_t before = qp->stats[STAT_SENT_BYTES], rate, arrears, sent;
	struct pace *pace = &qp->pace;
	struct lane *lane = qp->lane;
	enum task_result result;

	advance(qp, 0);
	rate = pace_rate(pace);
	if (rate == 0) {
		pace_choose_tasks(qp);
		return run(lane, task, budget);
	}
	if (lane->now < pace->free_at && !qp->overran) {
		pace->waiting = true;
		timer_start(&lane->timers, &pace->timer, pace->free_at);
		return TASK_IDLE;
	}

	/* Time in which it had nothing to send buys nothing. */
	arrears = pace->waiting ? RTE_MIN(lane->now - pace->free_at, MOST_ARREARS) : 0;
	result = run(lane, task,
		     RTE_MIN((uint64_t)budget, 1 + arrears * rate / NS_KBPS_PER_BYTE / qp->mtu));
	sent = qp->stats[STAT_SENT_BYTES] - before;
	if (sent != 0)
		pace->free_at = lane->now - arrears + (sent * NS_KBPS_PER_BYTE + rate - 1) / rate;
	pace->waiting = result == TASK_MORE || task_is_queued(&qp->req.task) ||
			task_is_queued(&qp->resp.task);
	advance(qp, sent);
	return result;
}

static enum task_result
run_requests(struct lane *lane __rte_unused, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, req.task);

	return pace_run(qp, task, qp_sender(qp), budget);
}

/* An ACK alone is never held back, which would only slow the peer. */
static enum task_result
run_replies(struct lane *lane, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, resp.task);

	if (qp->resp.serving == qp->resp.accepted)
		return reply_run(lane, task, budget);
	return pace_run(qp, task, reply_run, budget);
}

void
pace_choose_tasks(struct net_qp *qp)
{
	bool paced = pace_rate(&qp->pace) != 0;

	qp->req.task.run = paced ? run_requests : qp_sender(qp);
	qp->resp.task.run = paced ? run_replies : reply_run;
	qp->pace.waiting &= paced;
}

void
pace_set_limit(struct net_qp *qp, uint32_t kbps)
{
	struct pace *pace = &qp->pace;

	if (kbps == pace->limit)
		return;
	pace->limit = kbps;
	/* What was sent at the old rate must not hold up the new one. */
	pace->free_at = RTE_MIN(pace->free_at, qp->lane->now);
	pace_choose_tasks(qp);
	if (pace->timer.deadline != 0)
		wake_both(qp->lane, &pace->timer);
}

void
pace_slow_down(struct net_qp *qp)
{
	dcqcn_cut(&qp->pace.dcqcn, &lane_transport(qp->lane)->config.dcqcn, line_rate(qp),
		  qp->lane->now);
	pace_choose_tasks(qp);
}

void
pace_catch_up(struct net_qp *qp)
{
	advance(qp, 0);
}
