/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The completer: retires requests as responses arrive, and starts the resending of lost ones. */

#include <inttypes.h>

#include "transport/direct.h"
#include "transport/flight.h"

#define SHORTEST_PEER_WAIT MICROSECONDS(10)
#define LONGEST_PEER_WAIT MILLISECONDS(50)

enum {
	RNR_RETRY_FOREVER = 7
};

/* What each code of an RNR NAK asks the requester to wait, in units of 10 us. */
static const uint32_t rnr_delays[SYNDROME_VALUE_MASK + 1] = {
	65536, 1,    2,	   3,	 4,    6,     8,     12,    16,	   24,	  32,
	48,    64,   96,   128,	 192,  256,   384,   512,   768,   1024,  1536,
	2048,  3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
};

enum requester_event {
	PSN_ACKNOWLEDGED,
	GAP_REPORTED,
	TIMED_OUT,
	RNR_NAK_RECEIVED,
	RNR_WAIT_OVER,
	STRAY_PSN_RECEIVED,
};

/* Every change of a requester's state, and of what it knows of its peer. */
static __rte_always_inline void
requester_note(struct requester *req, enum requester_event event)
{
	static const struct {
		enum requester_state next;
		enum peer_contact contact; /* at least */
		bool keeps_state;
	} transitions[] = {
		[PSN_ACKNOWLEDGED] = {REQUESTER_SENDING, PEER_ANSWERED},
		[GAP_REPORTED] = {REQUESTER_RESENDING, PEER_ANSWERED},
		[TIMED_OUT] = {REQUESTER_RESENDING},
		[RNR_NAK_RECEIVED] = {REQUESTER_RNR_WAIT, PEER_ANSWERED},
		[RNR_WAIT_OVER] = {REQUESTER_SENDING},
		[STRAY_PSN_RECEIVED] = {.contact = PEER_OUT_OF_SEQUENCE, .keeps_state = true},
	};

	if (!transitions[event].keeps_state)
		req->state = transitions[event].next;
	if (transitions[event].contact == PEER_ANSWERED ||
	    transitions[event].contact > req->contact)
		req->contact = transitions[event].contact;
}

static void
resume_from_oldest(struct net_qp *qp)
{
	qp->req.next_psn = qp->req.acked_psn;
	qp->req.next = qp->sq.completed;
	qp->req.fetches_in_flight = 0;
}

static void
go_back(struct net_qp *qp)
{
	if (qp_is_selective(qp)) {
		scoreboard_doubt_first(&qp->req.flight->board);
		qp->req.flight->query_due = qp->req.state != REQUESTER_RNR_WAIT;
		return;
	}
	if (qp->req.flight != NULL)
		flight_note_rewind(qp);
	resume_from_oldest(qp);
}

/* Completes the oldest request, and the local ones that were executed behind it. */
static inline void
retire(struct net_qp *qp)
{
	do
		qp_complete_send(qp, IBV_WC_SUCCESS);
	while (qp->sq.completed != qp->req.started &&
	       unlikely(((struct send_wqe *)work_queue_oldest(&qp->sq))->kind == VERB_LOCAL));
}

/*
 * Most requests end with nothing to do but be counted. It stops short of the last one before
 * "psn", and of any before a local one, so that retire() does the rest.
 */
static inline void
retire_quiet_run(struct net_qp *qp, uint64_t psn)
{
	const struct work_queue sq = qp->sq;
	uint32_t index = sq.completed, last = qp->req.started - 1;
	const struct send_wqe *wqe = work_queue_at(&sq, index);

	while (wqe->kind == VERB_STREAM && wqe->holds == 0 &&
	       (wqe->flags & IBV_SEND_SIGNALED) == 0) {
		const uint32_t manner = wqe->manner, first = index;
		bool are_sends = verb_table[wqe->opcode].completion == IBV_WC_SEND;

		while (index != last) {
			const struct send_wqe *next = work_queue_at(&sq, index + 1);

			if (next->psn >= psn ||
			    (next->manner != manner && next->kind == VERB_LOCAL))
				break;
			wqe = next;
			index++;
			if (wqe->manner != manner)
				break;
		}
		if (index == first)
			break;
		qp->sq.completed = index;
		qp->req.acked_psn = wqe->psn;
		qp_count(qp, STAT_RDMA_SENDS, are_sends ? index - first : 0);
	}
}

/* After acked_psn has moved by that many packets. */
static inline void
note_progress(struct lane *lane, struct net_qp *qp, uint32_t packets)
{
	struct requester *req = &qp->req;

	req->retries = 0;
	req->rnr_retries = 0;
	req->rnr_delay_us = 0;
	requester_note(req, PSN_ACKNOWLEDGED);
	if (unlikely(qp_is_wary(lane, qp)))
		recovery_note_acked(qp, packets);
	/* Answers to the first sending can overtake the second. */
	if (req->next_psn <= req->acked_psn)
		resume_from_oldest(qp);
	if (qp_needs_timer(qp))
		qp_start_timeout(lane, qp);
	else
		timer_stop(&req->timer);
	if (req->next != qp->sq.posted)
		lane_wake(lane, &req->task);
	qp_check_drained(qp);
}

/*
 * Takes every packet before "psn" as delivered. Returns false if that passes over a READ or atomic
 * whose response has not come, and which is therefore lost.
 */
static inline bool
acknowledge_before(struct lane *lane, struct net_qp *qp, uint64_t psn)
{
	struct requester *req = &qp->req;
	uint64_t before = req->acked_psn;

	retire_quiet_run(qp, psn);
	while (req->acked_psn < psn) {
		const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
		uint64_t end = wqe->psn + wqe->packets;

		if (wqe->kind == VERB_FETCH)
			break;
		req->acked_psn = RTE_MIN(psn, end);
		if (req->acked_psn == end)
			retire(qp);
	}
	if (req->acked_psn != before)
		note_progress(lane, qp, req->acked_psn - before);
	return req->acked_psn == psn;
}

void
completer_retire_executed(struct lane *lane, struct net_qp *qp)
{
	uint32_t packets =
		qp_packets_for(qp, ((struct send_wqe *)work_queue_oldest(&qp->sq))->length);
	struct requester *req = &qp->req;

	req->acked_psn += packets;
	req->fresh_psn = RTE_MAX(req->fresh_psn, req->acked_psn);
	req->started += req->started == qp->sq.completed;
	retire(qp);
	/* Any frames behind it may have met the responder while it was our turn. */
	req->next_psn = req->acked_psn;
	note_progress(lane, qp, packets);
}

void
completer_acknowledge(struct lane *lane, struct net_qp *qp, uint64_t psn)
{
	acknowledge_before(lane, qp, psn);
}

void
completer_note_arrival(struct lane *lane, struct net_qp *qp)
{
	struct requester *req = &qp->req;

	req->retries = 0;
	req->recovery.backoff = 0;
	if (req->state != REQUESTER_RNR_WAIT && qp_needs_timer(qp))
		qp_start_timeout(lane, qp);
}

/* A wrong address, PSN or MTU all end here, and what the peer did say tells them apart. */
static __rte_cold void
give_up(struct lane *lane, struct net_qp *qp, bool gap_reported)
{
	const struct requester *req = &qp->req;
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
	bool jumbo = RTE_MIN(wqe->length, qp->mtu) + ROCE_MTU_OVERHEAD > RTE_ETHER_MTU;
	const char *size_hint = jumbo ? "; does the whole path carry jumbo frames?" : "";
	const char *hint = req->contact == PEER_ANSWERED ?
				   "" :
				   "; it never answered: check its QP's number, state and peer";
	uint32_t psn = req->acked_psn & PSN_MASK;
	struct ip_text peer = path_peer(&qp->path);

	qp_count(qp, STAT_RETRY_EXCEEDED_ERR, 1);
	if (!atomic_load(&lane_port(lane)->link_up))
		qp_fail_request(qp, IBV_WC_RETRY_EXC_ERR,
				"our link is down, so PSN %u cannot reach %s", psn, peer.text);
	else if (req->contact == PEER_OUT_OF_SEQUENCE)
		qp_fail_request(qp, IBV_WC_RETRY_EXC_ERR,
				"%s expects PSN %u, not %u: our sq_psn must be its rq_psn",
				peer.text, req->stray_psn, psn);
	else if (gap_reported)
		qp_fail_request(
			qp, IBV_WC_RETRY_EXC_ERR,
			"%s answers, but PSN %u was lost more often than retry_cnt %u allows%s",
			peer.text, psn, req->retry_cnt, size_hint);
	else
		qp_fail_request(qp, IBV_WC_RETRY_EXC_ERR,
				"no answer from QP %u at %s since PSN %u, with retry_cnt %u%s%s",
				template_dest_qpn(&qp->path.header), peer.text, psn, req->retry_cnt,
				hint, size_hint);
}

/* A NAK that a probe may have drawn uses none of the program's retries. */
static bool
may_answer_probe(struct requester *req)
{
	if (req->recovery.probes == 0)
		return false;
	req->recovery.probes--;
	return true;
}

/* "sign" is the counter of what showed the loss. */
static void
retry(struct lane *lane, struct net_qp *qp, enum net_stat sign)
{
	struct requester *req = &qp->req;

	requester_note(req, sign == STAT_LOCAL_ACK_TIMEOUT_ERR ? TIMED_OUT : GAP_REPORTED);
	qp_count(qp, sign, 1);
	if (req->retries == 0)
		req->first_retry_at = lane->now;
	recovery_note_loss(qp, sign == STAT_LOCAL_ACK_TIMEOUT_ERR && req->retries == 0);
	if ((sign == STAT_LOCAL_ACK_TIMEOUT_ERR || !may_answer_probe(req)) &&
	    req->retries++ >= req->retry_cnt) {
		give_up(lane, qp,
			sign != STAT_LOCAL_ACK_TIMEOUT_ERR ||
				(qp_is_selective(qp) && qp->heard_at > req->first_retry_at));
		return;
	}
	prdma_trace_qp_retransmit(lane->device_name, qp->entry.id, req->acked_psn & PSN_MASK,
				  req->retries, net_stat_name(sign));
	req->rnr_delay_us = 0;
	/* If the last try fails too, its cause must know whether the link is down. */
	if (req->retries == req->retry_cnt)
		atomic_store_explicit(&lane_transport(lane)->link_check_at, 0,
				      memory_order_relaxed);
	go_back(qp);
	timer_stop(&req->timer);
	lane_wake(lane, &req->task);
}

/* Everything in flight behind a lost packet reports it, but one retry is enough. */
void
completer_retry(struct lane *lane, struct net_qp *qp, enum net_stat sign)
{
	if (qp->req.state == REQUESTER_SENDING)
		retry(lane, qp, sign);
	else
		lane_count(lane, STAT_DROP_EARLY_RESPONSE);
}

/*
 * A process of this host that is stopped, or has no CPU, has lost nothing. So a timeout counts only
 * once the peer has been through our frames. Nothing announces that, so the timer looks.
 */
static bool
wait_for_slow_peer(struct lane *lane, struct net_qp *qp)
{
	struct requester *req = &qp->req;
	uint64_t wait = RTE_MAX((lane->now - req->timeout_at) / 2, SHORTEST_PEER_WAIT);

	if (req->ticket_timeout_at != req->timeout_at)
		req->ticket = 0;
	req->ticket_timeout_at = req->timeout_at;
	if ((qp->path.frame_flags & FRAME_TO_SELF) == 0 ||
	    !link_peer_is_behind(lane->link, template_dest_qpn(&qp->path.header), &req->ticket))
		return false;
	lane_flush(lane);
	timer_start(&lane->timers, &req->timer, lane->now + RTE_MIN(wait, LONGEST_PEER_WAIT));
	return true;
}

/* The frames came before the peer's QP was ready, or its answers are behind many others. */
static void
resend_for_free(struct lane *lane, struct net_qp *qp)
{
	go_back(qp);
	lane_wake(lane, &qp->req.task);
	qp->req.timeout_at = lane->now + RTE_MAX(qp->req.timeout, LONGEST_PEER_WAIT);
	qp_await_answer(lane, qp);
}

void
completer_timeout(void *lane, struct timer *timer)
{
	struct net_qp *qp = container_of(timer, struct net_qp, req.timer);

	if (qp->req.state == REQUESTER_RNR_WAIT) {
		requester_note(&qp->req, RNR_WAIT_OVER);
		lane_wake(lane, &qp->req.task);
		return;
	}
	if (qp->direct != NULL && direct_take_over(lane, qp))
		return;
	if (qp->lane->now < qp->req.timeout_at) {
		if (qp_is_selective(qp) ||
		    (qp->req.timeout != 0 && (qp->direct == NULL || lane_is_lossy(lane)))) {
			qp->req.recovery.probe_due = true;
			qp->req.recovery.backoff++;
		}
		qp_await_answer(lane, qp);
		lane_wake(lane, &qp->req.task);
		return;
	}
	if (wait_for_slow_peer(lane, qp))
		return;
	if (qp->direct != NULL && direct_peer_is_sound(qp)) {
		resend_for_free(lane, qp);
		return;
	}
	if (qp->req.timeout == 0) {
		if (qp_needs_timer(qp))
			qp_start_timeout(lane, qp);
		return;
	}
	if (qp->req.retries != 0 && qp->path.next_hop != NULL)
		neighbour_doubt(qp->path.next_hop);
	retry(lane, qp, STAT_LOCAL_ACK_TIMEOUT_ERR);
}

static void
take_rnr_nak(struct lane *lane, struct net_qp *qp, uint8_t delay_code)
{
	uint32_t delay_us = 10 * rnr_delays[delay_code];
	struct requester *req = &qp->req;

	if (req->state == REQUESTER_RNR_WAIT) {
		lane_count(lane, STAT_DROP_STALE_RESPONSE);
		return;
	}
	qp_count(qp, STAT_RCVD_RNR_ERR, 1);
	if (req->rnr_retry != RNR_RETRY_FOREVER && !may_answer_probe(req) &&
	    req->rnr_retries++ >= req->rnr_retry) {
		qp_count(qp, STAT_RETRY_RNR_EXCEEDED_ERR, 1);
		qp_fail_request(qp, IBV_WC_RNR_RETRY_EXC_ERR,
				"QP %u at %s had no receive posted, with rnr_retry %u",
				template_dest_qpn(&qp->path.header), path_peer(&qp->path).text,
				req->rnr_retry);
		return;
	}
	requester_note(req, RNR_NAK_RECEIVED);
	req->retries = 0;
	req->recovery.probe_due = false;
	req->recovery.timed_until = 0;
	go_back(qp);
	req->rnr_delay_us = delay_us;
	qp_count(qp, STAT_RNR_WAIT_US, delay_us);
	prdma_trace_qp_rnr_wait(lane->device_name, qp->entry.id, req->acked_psn & PSN_MASK,
				delay_us);
	timer_start(&lane->timers, &req->timer, lane->now + MICROSECONDS(delay_us));
}

static __rte_cold void
take_fatal_nak(struct net_qp *qp, uint8_t syndrome)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
	struct ip_text peer = path_peer(&qp->path);

	switch (syndrome) {
	case SYNDROME_NAK_INVALID_REQUEST:
		qp_fail_request(
			qp, IBV_WC_REM_INV_REQ_ERR,
			"%s found it invalid: check that QP's path MTU (ours is %u), access "
			"flags, receive size and READ depth, an atomic's alignment and an SRQ's "
			"number",
			peer.text, qp->mtu);
		break;
	case SYNDROME_NAK_ACCESS:
		if (wqe->opcode == IBV_WR_SEND_WITH_INV)
			qp_fail_request(qp, IBV_WC_REM_ACCESS_ERR,
					"%s refused to invalidate key 0x%08x", peer.text,
					rte_be_to_cpu_32(wqe->last_word));
		else
			qp_fail_request(qp, IBV_WC_REM_ACCESS_ERR,
					"%s refused access at 0x%" PRIx64
					" with key 0x%08x: check the key, the range and its rights",
					peer.text, wqe->remote_addr, wqe->rkey);
		break;
	case SYNDROME_NAK_OPERATION:
		qp_fail_request(
			qp, IBV_WC_REM_OP_ERR,
			"%s failed on its own side, as it does for a receive with a bad key",
			peer.text);
		break;
	default:
		qp_fail_request(qp, IBV_WC_BAD_RESP_ERR, "%s answered with the unknown syndrome %u",
				peer.text, syndrome);
	}
}

static inline uint8_t
syndrome_of(const struct packet *pkt)
{
	return rte_be_to_cpu_32(((const struct aeth *)pkt->extension)->syndrome_msn) >> 24;
}

static inline void
take_ack(struct lane *lane, struct net_qp *qp, uint8_t syndrome, uint64_t psn)
{
	uint8_t kind = syndrome & SYNDROME_KIND_MASK;

	/* An ACK names the last packet that arrived, and a NAK the first that did not. */
	if (!acknowledge_before(lane, qp, kind == SYNDROME_KIND_ACK ? psn + 1 : psn))
		completer_retry(lane, qp, STAT_IMPLIED_NAK_SEQ_ERR);
	else if (likely(kind == SYNDROME_KIND_ACK))
		return;
	else if (kind == SYNDROME_KIND_RNR)
		take_rnr_nak(lane, qp, syndrome & SYNDROME_VALUE_MASK);
	else if (syndrome == SYNDROME_NAK_SEQUENCE)
		completer_retry(lane, qp, STAT_RCVD_SEQ_ERR);
	else
		take_fatal_nak(qp, syndrome);
}

/*
 * A response after a retry starts afresh with FIRST, and may mingle with the one before it, so
 * only the end and the length of each packet are certain.
 */
static inline bool
response_fits(const struct net_qp *qp, const struct send_wqe *wqe, const struct packet *pkt)
{
	uint32_t index = qp->req.acked_psn - wqe->psn;

	if (wqe->opcode == IBV_WR_ATOMIC_WRITE)
		return (pkt->bth->opcode & ~SERVICE_MASK) == OP_READ_RESPONSE_ONLY &&
		       pkt->payload_len == 0;
	if (wqe->opcode != IBV_WR_RDMA_READ)
		return wqe->kind == VERB_FETCH && (pkt->flags & IS_ATOMIC_ACK) != 0;
	return (pkt->flags & IS_READ_RESPONSE) != 0 &&
	       ((pkt->flags & IS_LAST) != 0) == (qp_left_in_part(qp, wqe, index) == 1) &&
	       pkt->payload_len == RTE_MIN(wqe->length - (index << qp->mtu_shift), qp->mtu);
}

static inline bool
map_response(struct lane *lane, const struct net_qp *qp, const struct send_wqe *wqe, uint32_t len,
	     struct spans *to)
{
	uint32_t offset = (qp->req.acked_psn - wqe->psn) << qp->mtu_shift;

	return region_map_list(lane, &qp->sending, wqe->sge, offset, len, IBV_ACCESS_LOCAL_WRITE,
			       to);
}

bool
completer_expects_middle(struct lane *lane, const struct net_qp *qp, const struct packet *pkt,
			 struct spans *to)
{
	const struct send_wqe *wqe;

	if (qp->req.acked_psn == qp->req.fresh_psn || pkt->psn != (qp->req.acked_psn & PSN_MASK))
		return false;
	wqe = work_queue_oldest(&qp->sq);
	return response_fits(qp, wqe, pkt) && map_response(lane, qp, wqe, pkt->payload_len, to);
}

static inline bool
place_response(struct lane *lane, struct net_qp *qp, const struct send_wqe *wqe,
	       const struct packet *pkt)
{
	const uint8_t *data = pkt->payload;
	uint32_t len = pkt->payload_len;
	uint64_t original;
	struct spans to;

	if (pkt->flags & IS_ATOMIC_ACK) {
		original = rte_be_to_cpu_64(((const struct atomic_ack *)pkt->extension)->original);
		data = (const uint8_t *)&original;
		len = sizeof(original);
	}
	return map_response(lane, qp, wqe, len, &to) && user_write(lane, &to, data);
}

/* The response for acked_psn. */
static inline void
take_data(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	const struct send_wqe *wqe = work_queue_oldest(&qp->sq);
	struct requester *req = &qp->req;

	if (unlikely(!response_fits(qp, wqe, pkt))) {
		qp_fail_request(qp, IBV_WC_BAD_RESP_ERR,
				"%s answered PSN %u with opcode %u and %u bytes, which do not fit: "
				"check that its path MTU is %u too",
				path_peer(&qp->path).text, pkt->psn, pkt->bth->opcode,
				pkt->payload_len, qp->mtu);
		return;
	}
	if (!pkt->placed && unlikely(!place_response(lane, qp, wqe, pkt))) {
		qp_fail_request(qp, IBV_WC_LOC_PROT_ERR, "%s", lane_state(lane)->refusal);
		return;
	}

	if ((pkt->flags & IS_LAST) && req->acked_psn < req->next_psn)
		req->fetches_in_flight--;
	if (++req->acked_psn == wqe->psn + wqe->packets)
		retire(qp);
	note_progress(lane, qp, 1);
}

void
completer_take_response(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	take_data(lane, qp, pkt);
}

void
completer_take_gap(struct lane *lane, struct net_qp *qp, uint64_t psn)
{
	take_ack(lane, qp, SYNDROME_NAK_SEQUENCE, psn);
}

static __rte_noinline void
receive_with_flight(struct lane *lane, struct net_qp *qp, const struct packet *pkt, uint64_t psn)
{
	bool is_ack = (pkt->flags & IS_ACK) != 0;
	uint64_t executed =
		psn + (is_ack && (syndrome_of(pkt) & SYNDROME_KIND_MASK) == SYNDROME_KIND_ACK);

	if (!acknowledge_before(lane, qp, executed))
		flight_take_early(lane, qp, pkt, psn);
	else if (!is_ack)
		take_data(lane, qp, pkt);
	else if (executed == psn)
		take_ack(lane, qp, syndrome_of(pkt), psn);
	flight_settle(lane, qp, executed);
}

static void
drop_stale(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	lane_count(lane, STAT_DROP_STALE_RESPONSE);
	if (qp->req.flight != NULL)
		flight_note_stale(qp, pkt);
	if ((pkt->flags & IS_ACK) != 0) {
		bool is_ack = (syndrome_of(pkt) & SYNDROME_KIND_MASK) == SYNDROME_KIND_ACK;

		requester_note(&qp->req, STRAY_PSN_RECEIVED);
		qp->req.stray_psn = (pkt->psn + is_ack) & PSN_MASK;
	}
}

void
completer_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct requester *req = &qp->req;
	uint64_t psn = req->acked_psn + ((pkt->psn - req->acked_psn) & PSN_MASK);

	if (unlikely(psn >= req->fresh_psn))
		drop_stale(lane, qp, pkt);
	else if (unlikely(req->flight != NULL))
		receive_with_flight(lane, qp, pkt, psn);
	else if (pkt->flags & IS_ACK)
		take_ack(lane, qp, syndrome_of(pkt), psn);
	else if (likely(acknowledge_before(lane, qp, psn)))
		take_data(lane, qp, pkt);
	else
		completer_retry(lane, qp, STAT_IMPLIED_NAK_SEQ_ERR);
}
