/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdarg.h>
#include <stdio.h>

#include "transport/reject.h"

/* The program hears of it through the receive's completion if there is one, or else an event. */
static const struct consequence {
	uint8_t syndrome;
	enum ibv_wc_status receive_status;
	enum ibv_event_type event;
	enum net_stat
		uc_drop; /* UC loses only the message, unless the fault is the program's own */
} consequences[] = {
	[REJECT_INVALID] = {SYNDROME_NAK_INVALID_REQUEST, .event = IBV_EVENT_QP_REQ_ERR,
			    .uc_drop = STAT_DROP_INVALID_REQUEST},
	[REJECT_WRONG_MTU] = {SYNDROME_NAK_INVALID_REQUEST, .event = IBV_EVENT_QP_REQ_ERR,
			      .uc_drop = STAT_DROP_INVALID_REQUEST},
	[REJECT_DENIED] = {SYNDROME_NAK_ACCESS, .event = IBV_EVENT_QP_ACCESS_ERR,
			   .uc_drop = STAT_DROP_ACCESS_DENIED},
	[REJECT_RECEIVE_TOO_SHORT] = {SYNDROME_NAK_INVALID_REQUEST, IBV_WC_LOC_LEN_ERR,
				      .uc_drop = STAT_DROP_RECEIVE_TOO_SHORT},
	[REJECT_BAD_RECEIVE] = {SYNDROME_NAK_OPERATION, IBV_WC_LOC_PROT_ERR},
	[REJECT_DENIED_WITH_RECEIVE] = {SYNDROME_NAK_ACCESS, IBV_WC_LOC_ACCESS_ERR},
};

static const char *
request_name(const struct packet *pkt)
{
	if (pkt->flags & IS_SEND)
		return "a SEND";
	if (pkt->flags & IS_WRITE)
		return "a WRITE";
	return (pkt->flags & IS_READ) ? "a READ" : "an atomic";
}

bool
reject(struct net_qp *qp, const struct packet *pkt, enum rejection rejection, const char *format,
       ...)
{
	const struct consequence *consequence = &consequences[rejection];
	char text[PRDMA_CAUSE_SIZE];
	va_list args;
	int used;

	used = snprintf(text, sizeof(text), "refused %s from %s at PSN %u: ", request_name(pkt),
			path_peer(&qp->path).text, pkt->psn);
	va_start(args, format);
	vsnprintf(text + used, sizeof(text) - used, format, args);
	va_end(args);

	qp->odd_payload = rejection == REJECT_WRONG_MTU ? RTE_MAX(pkt->payload_len, 1U) : 0;
	qp_count(qp, STAT_PATH_MTU_ERR, rejection == REJECT_WRONG_MTU);
	if (consequence->receive_status != IBV_WC_SUCCESS)
		qp_fail_receive(qp, consequence->receive_status);
	if (!qp->reliable && consequence->uc_drop != STAT_NONE) {
		qp_drop_message(qp, consequence->uc_drop);
		drop_log_refusal(qp, consequence->uc_drop, text);
		if (lane_may_log(qp->lane))
			PRDMA_LOG(WARNING, "%s: qp %u %s", qp->core.obj.dev->name, qp->entry.id,
				  text);
		return false;
	}

	if (qp->reliable)
		reply_with_nak(qp, consequence->syndrome, pkt->psn);
	if (consequence->receive_status == IBV_WC_SUCCESS)
		prdma_raise_qp_event(&qp->core, consequence->event);
	qp_fail(qp, "%s", text);
	return false;
}
