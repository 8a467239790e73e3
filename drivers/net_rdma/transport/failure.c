/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The error state: entering it, flushing, and remembering why. */

#include <stdarg.h>
#include <stdio.h>

#include <rte_string_fns.h>

#include "transport/direct.h"
#include "transport/received_mbuf.h"

static void
keep_cause(struct net_qp *qp, const char *text)
{
	if (qp->cause_room == NULL)
		qp->cause_room = prdma_mem_alloc("why a QP failed", PRDMA_CAUSE_SIZE,
						 PRDMA_OUTSIDE_EAL_HEAP);
	if (qp->cause_room == NULL) {
		PRDMA_LOG(WARNING, "qp %u: %s", qp->entry.id, text);
		qp->cause = "there was no memory to keep the cause: see the log";
		return;
	}
	rte_strscpy(qp->cause_room, text, PRDMA_CAUSE_SIZE);
	qp->cause = qp->cause_room;
}

void
qp_fail_receive(struct net_qp *qp, enum ibv_wc_status status)
{
	received_mbuf_drop(qp);
	qp_complete_recv(qp, &(struct ibv_wc){.status = status, .opcode = IBV_WC_RECV}, NULL);
}

void
qp_flush(struct net_qp *qp)
{
	while (!work_queue_empty(&qp->sq))
		qp_complete_send(qp, IBV_WC_WR_FLUSH_ERR);
	qp->req.next = qp->req.started = qp->sq.completed;
	qp->req.announce_drain = false;
	if (qp->state != IBV_QPS_ERR || work_queue_empty(&qp->rq))
		return;

	/* A receive from an XRC SRQ that has since been destroyed goes the way of its fellows. */
	if (!qp_aim_at(qp, qp->resp.srq_num))
		qp->rq.completed = qp->rq.posted;
	while (!work_queue_empty(&qp->rq))
		qp_fail_receive(qp, IBV_WC_WR_FLUSH_ERR);
}

/* The responder still sends what it owes, which may be the NAK that tells the peer. */
static void
enter_state(struct net_qp *qp, enum ibv_qp_state state)
{
	bool leaves_srq = state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR &&
			  (qp->core.srq != NULL || qp->core.xrcd != NULL);

	if (state == IBV_QPS_ERR && qp->direct != NULL)
		direct_close_qp(qp);
	/* If a CQ has no room for what is staged, that must show before any NAK acknowledges it. */
	lane_publish_completions(qp->lane);
	/* A program that only polls must hear of it, so a queue that fills itself flushes one. */
	if (state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR &&
	    qp->receives != PRDMA_RECEIVES_POSTED)
		qp->rq.posted = qp->rq.completed + 1;
	qp_set_state(qp, state);
	timer_stop(&qp->req.timer);
	if (qp->req.flight != NULL)
		flight_end_soon(qp);
	if (qp->resp.backlog != NULL)
		backlog_end_soon(qp);
	qp_flush(qp);
	if (leaves_srq) {
		lane_publish_completions(qp->lane);
		prdma_raise_qp_event(&qp->core, IBV_EVENT_QP_LAST_WQE_REACHED);
	}
}

static void
fail(struct net_qp *qp, enum ibv_qp_state state, enum ibv_wc_status failure)
{
	qp->failure = failure;
	qp_count(qp, STAT_QP_ERRORS, 1);
	prdma_trace_qp_error(qp->core.obj.dev->name, qp->entry.id, prdma_wc_status_str(failure));
	if (lane_may_log(qp->lane))
		PRDMA_LOG(WARNING, "%s: qp %u failed: %s", qp->core.obj.dev->name, qp->entry.id,
			  qp->cause);
	enter_state(qp, state);
}

void
qp_fail(struct net_qp *qp, const char *format, ...)
{
	char cause[PRDMA_CAUSE_SIZE];
	va_list args;

	if (qp->state == IBV_QPS_ERR)
		return;
	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	keep_cause(qp, cause);
	fail(qp, IBV_QPS_ERR, IBV_WC_GENERAL_ERR);
}

void
qp_fail_request(struct net_qp *qp, enum ibv_wc_status status, const char *format, ...)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
	char cause[PRDMA_CAUSE_SIZE];
	va_list args;
	int used;

	if (wqe->kind == VERB_LOCAL)
		used = snprintf(cause, sizeof(cause), "%s: ", verb_table[wqe->opcode].name);
	else
		used = snprintf(cause, sizeof(cause),
				"%s of %u bytes: ", verb_table[wqe->opcode].name, wqe->length);
	va_start(args, format);
	vsnprintf(cause + used, sizeof(cause) - used, format, args);
	va_end(args);
	keep_cause(qp, cause);
	qp_complete_send(qp, status);
	fail(qp, qp->reliable ? IBV_QPS_ERR : IBV_QPS_SQE, status);
}

void
qp_fail_unsupported(struct net_qp *qp)
{
	qp_fail_request(qp, IBV_WC_LOC_QP_OP_ERR, "%s has no such operation",
			prdma_qp_type_str(qp->core.ibv.qp_type));
}

void
qp_halt(struct net_qp *qp, const char *cause)
{
	reply_send_late(qp);
	if (qp->state != IBV_QPS_ERR) {
		qp->cause = cause;
		qp->failure = IBV_WC_WR_FLUSH_ERR;
	}
	enter_state(qp, IBV_QPS_ERR);
	reply_cancel_all(qp);
}

/* The caller is halfway through a change to the queues, so the requester's turn does the rest. */
void
qp_lost_completion(struct net_qp *qp, struct net_cq *cq)
{
	char cause[PRDMA_CAUSE_SIZE];

	if (qp->state == IBV_QPS_ERR || qp->overran)
		return;
	qp->overran = true;
	qp->failure = IBV_WC_FATAL_ERR;
	snprintf(cause, sizeof(cause), "cq %u overran its %u entries", cq->core.obj.res.id,
		 cq->ring.capacity);
	keep_cause(qp, cause);
	lane_wake(qp->lane, &qp->req.task);
}

/* An ACK would tell the peer of a message that the program will never hear of. */
void
qp_fail_for_overrun(struct net_qp *qp)
{
	reply_cancel_all(qp);
	if (qp->state == IBV_QPS_ERR)
		return;
	prdma_raise_qp_event(&qp->core, IBV_EVENT_QP_FATAL);
	fail(qp, IBV_QPS_ERR, IBV_WC_FATAL_ERR);
}

struct outage {
	const struct transport_port *port;
	const char *cause;
};

static void
fail_from_outside(struct prdma_object *obj, void *arg)
{
	struct net_qp *qp = container_of(obj, struct net_qp, core.obj);
	const struct outage *outage = arg;
	const struct transport_port *port = outage->port;

	if (port != NULL &&
	    (lane_port(qp->lane) != port || !qp->is_placed || qp->core.special_port != 0))
		return;
	/* In the error state even a QP that never had a port makes completions. */
	if (!qp->is_placed)
		qp_place(qp, lane_port(qp->lane)->number);
	lane_lock(qp->lane);
	if (port == NULL) {
		qp_halt(qp, outage->cause);
	} else if (qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR) {
		qp_halt(qp, outage->cause);
		prdma_raise_qp_event(&qp->core, IBV_EVENT_QP_FATAL);
	}
	lane_unlock(qp->lane);
}

void
qp_fail_all(struct transport *transport, const struct transport_port *port, const char *cause)
{
	prdma_visit_objects(&transport->core, PRDMA_RES_QP, fail_from_outside,
			    &(struct outage){port, cause});
}

int
net_qp_error_cause(struct prdma_qp *core, char *text, size_t size)
{
	struct net_qp *qp = net_qp_of(core);
	int length;

	qp_lock(qp);
	length = snprintf(text, size, "%s", qp->cause);
	lane_unlock(qp->lane);
	return length;
}
