/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Why a QP has failed or is not moving: a list of conditions, of which the first that holds is it.
 */

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include <rte_string_fns.h>

#include "transport/backlog.h"
#include "transport/direct.h"

#define LONG_UNPOLLED SECONDS(1)
#define LONG_UNANSWERED MILLISECONDS(200)
/* Light loss heals sooner than this, and is no trouble. */
#define LONG_UNHEALED MILLISECONDS(20)
#define LATELY SECONDS(1)
/* Longer than the longest wait that an RNR NAK can ask for. */
#define LONG_AFTER_RNR SECONDS(1)

#define THEN_RESET "; then reset the QP, or make a new one"

struct subject {
	const struct net_qp *qp;
	uint64_t now;
	struct ip_text peer;
	struct prdma_qp_status *status;
};

/* clang-format off */
static const char *const failure_advice[IBV_WC_GENERAL_ERR + 1] = {
	[IBV_WC_LOC_LEN_ERR] = "send less in one datagram",
	[IBV_WC_LOC_PROT_ERR] = "check the request's lkey, range and access flags, and that its "
				"region outlives it" THEN_RESET,
	[IBV_WC_MW_BIND_ERR] = "check the window's key, and that its region allows binding"
			       THEN_RESET,
	[IBV_WC_BAD_RESP_ERR] = "give both ends the same path MTU" THEN_RESET,
	[IBV_WC_REM_INV_REQ_ERR] = "run prdma why at the peer, and compare the two QPs' attributes"
				   THEN_RESET,
	[IBV_WC_REM_ACCESS_ERR] = "check that the rkey and address are the peer's present ones, and "
				  "that its region has the remote right" THEN_RESET,
	[IBV_WC_REM_OP_ERR] = "check the keys and ranges of the peer's receives" THEN_RESET,
	[IBV_WC_RETRY_EXC_ERR] = "check that the peer is alive and reachable, and compare the two "
				 "ports' drop counters" THEN_RESET,
	[IBV_WC_RNR_RETRY_EXC_ERR] = "have the peer post its receives sooner, or set rnr_retry to 7"
				     THEN_RESET,
	[IBV_WC_FATAL_ERR] = "make the CQ larger or poll it sooner; then make a new CQ and QP",
	[IBV_WC_GENERAL_ERR] = "check the peer's rkey, address and length, and the memory or "
			       "receive that its request met here"
			       THEN_RESET,
};

#define ADVICE_FOR_FULL_REFILL "poll its CQ sooner, or raise max_recv_wr"

static const struct drop_cause {
	const char *because;
	const char *advice;
} drop_causes[STAT_COUNT] = {
	[STAT_DROP_QP_STATE] = {"it is not ready for them", "modify it to RTR before the peer sends"},
	[STAT_DROP_WRONG_PEER] = {"they do not come from its peer's address to its own",
				  "check dgid and sgid_index at both ends"},
	[STAT_DROP_WRONG_SERVICE] = {"they are of another transport",
				     "check the sender's QP type and dest_qp_num"},
	[STAT_DROP_BAD_PKEY] = {"they are for another partition", "have the sender use the default P_Key, 65535"},
	[STAT_DROP_BAD_QKEY] = {"they have another Q_Key", "give the sender this QP's qkey"},
	[STAT_DROP_BAD_ICRC] = {"their ICRC is wrong", ADVICE_FOR_BAD_ICRC},
	[STAT_DROP_BAD_CHECKSUM] = {"their IP checksum is wrong", "look for a bad link"},
	[STAT_DROP_TOO_LONG] = {"they are longer than the port's path MTU",
				"raise the mtu devarg, or send less"},
	[STAT_DROP_NO_RECEIVE] = {"no receive is posted", "post receives sooner, or more of them"},
	[STAT_DROP_NO_BUFFER] = {"there is no mbuf to hold them",
				 "free received mbufs sooner, or make their pool larger"},
	[STAT_DROP_RECEIVE_TOO_SHORT] = {"they do not fit its receives",
					 "post larger receives; on UD they need 40 bytes more"},
	[STAT_DROP_BROKEN_MESSAGE] = {"their messages are incomplete", ADVICE_FOR_BROKEN_MESSAGE},
	[STAT_DROP_INVALID_REQUEST] = {"they are invalid requests",
				       "compare the sender's requests with this QP's attributes"},
	[STAT_DROP_ACCESS_DENIED] = {"they have a bad rkey, range or access right",
				     "check the sender's rkey and address"},
};

/* In place of those, for a QP whose receive queue fills itself. */
static const struct drop_cause refill_drop_causes[STAT_COUNT] = {
	[STAT_DROP_NO_RECEIVE] = {"max_recv_wr completions were not yet polled", ADVICE_FOR_FULL_REFILL},
	[STAT_DROP_RECEIVE_TOO_SHORT] = {"they are SENDs that it has no room for",
					 "make it with PRDMA_QP_INIT_MBUFS, and a max_recv_sge for all their packets"},
};
/* clang-format on */

static __rte_format_printf(3, 4) bool find(const struct subject *subject, const char *advice,
					   const char *format, ...)
{
	struct prdma_qp_status *status = subject->status;
	va_list args;

	va_start(args, format);
	vsnprintf(status->reason, sizeof(status->reason), format, args);
	va_end(args);
	rte_strscpy(status->advice, advice != NULL ? advice : "", sizeof(status->advice));
	return true;
}

/* Another thread may have read the clock later, and still have had the lane first. */
static uint64_t
since(const struct subject *subject, uint64_t then)
{
	return subject->now - RTE_MIN(then, subject->now);
}

static bool
has_sends(const struct net_qp *qp)
{
	return !work_queue_empty(&qp->sq);
}

static bool
is_stopped(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	return qp->state == IBV_QPS_ERR && qp->failure == IBV_WC_WR_FLUSH_ERR &&
	       find(subject, NULL, "%s", qp->cause);
}

/* For a QP whose last refusal was of a packet that did not suit its path MTU. */
static void
advise_on_mtu(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;
	enum icrc_policy icrc = lane_state(qp->lane)->icrc;
	uint32_t theirs = qp->odd_payload;
	char remedy[160];

	if (icrc == ICRC_ABSENT && rte_is_power_of_2(theirs - ICRC_LEN))
		rte_strscpy(remedy, "the sender does append an ICRC: leave out icrc=absent",
			    sizeof(remedy));
	else if (icrc == ICRC_IGNORE && rte_is_power_of_2(theirs + ICRC_LEN))
		rte_strscpy(remedy, "the sender appends no ICRC: give icrc=absent", sizeof(remedy));
	else
		snprintf(remedy, sizeof(remedy),
			 "give both ends the same path MTU: this QP's is %u, and the sender's is "
			 "%s%u",
			 qp->mtu, rte_is_power_of_2(theirs) ? "" : "no less than ", theirs);
	snprintf(subject->status->advice, sizeof(subject->status->advice), "%s%s", remedy,
		 qp->reliable ? THEN_RESET : "");
}

static bool
has_failed(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	if (qp->cause[0] == '\0')
		return false;
	find(subject, failure_advice[qp->failure], "%s", qp->cause);
	if (qp->reliable && qp->odd_payload != 0)
		advise_on_mtu(subject);
	return true;
}

static bool
has_ever_worked(const struct net_qp *qp)
{
	return qp->req.contact == PEER_ANSWERED || qp->stats[STAT_RDMA_RECVS] != 0 ||
	       qp->stats[STAT_RX_WRITE_REQUESTS] != 0 || qp->stats[STAT_RX_READ_REQUESTS] != 0 ||
	       qp->stats[STAT_RX_ATOMIC_REQUESTS] != 0;
}

/* What the port's log knows of the QP's last drop, if no other QP's has replaced it. */
static void
detail_drop(const struct subject *subject, char *text, size_t size)
{
	const struct net_qp *qp = subject->qp;
	struct drop_log *log = &lane_port(qp->lane)->drops;
	const struct drop_record *last = &log->records[qp->last_drop];

	fair_lock(&log->lock);
	if (log->refused_qpn == qp->entry.id && log->refused_as == qp->last_drop)
		snprintf(text, size, "; it %.200s", log->refusal);
	else if (last->at != 0 && last->qpn == qp->entry.id)
		snprintf(text, size, "; the last was from %s", IP_TEXT(&last->source));
	fair_unlock(&log->lock);
}

/*
 * A drop matters if nothing good has come since, or if it has cost a UC stream some data. It fades,
 * unless nothing good ever came.
 */
static bool
is_dropping(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;
	bool wrong_mtu = qp->last_drop == STAT_DROP_INVALID_REQUEST && qp->odd_payload != 0;
	const struct drop_cause *cause = &refill_drop_causes[qp->last_drop];
	char detail[PRDMA_CAUSE_SIZE] = "";

	if (qp->receives == PRDMA_RECEIVES_POSTED || cause->because == NULL)
		cause = &drop_causes[qp->last_drop];
	if (cause->because == NULL ||
	    (qp->dropped_at < qp->heard_at && qp->service != SERVICE_UC) ||
	    (has_ever_worked(qp) && since(subject, qp->dropped_at) > LOSS_REMEMBERED))
		return false;
	detail_drop(subject, detail, sizeof(detail));
	find(subject, cause->advice, "packets for it are dropped (%s), because %s%s",
	     net_stat_name(wrong_mtu ? STAT_PATH_MTU_ERR : qp->last_drop),
	     wrong_mtu ? "they do not suit its path MTU" : cause->because, detail);
	if (wrong_mtu)
		advise_on_mtu(subject);
	return true;
}

static bool
is_unconnected(const struct subject *subject)
{
	return subject->qp->state < IBV_QPS_RTR &&
	       find(subject, "to use it, modify it to RTR and RTS",
		    "it is in %s, where it neither sends nor receives",
		    prdma_qp_state_str(subject->qp->state));
}

static bool
is_not_polled(const struct subject *subject)
{
	static const char advice[] = "keep calling prdma_poll_lane() on every lane";
	const struct lane *lane = subject->qp->lane;

	if (lane_is_side(lane))
		return false;
	if (lane->usage.polls == 0)
		return find(subject, advice, "its lane, %u, has never been polled", lane->index);
	return since(subject, lane->now) >= LONG_UNPOLLED &&
	       find(subject, advice, "its lane, %u, was last polled %u s ago", lane->index,
		    (unsigned int)(since(subject, lane->now) / SECONDS(1)));
}

static bool
has_no_link(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	return !atomic_load(&lane_port(qp->lane)->link_up) &&
	       (qp->path.frame_flags & FRAME_TO_SELF) == 0 &&
	       find(subject, "check the cable and the other end's port", "the port's link is down");
}

/* Every connection starts with one question for its next hop, so only a second is a bad sign. */
static bool
is_held_up(const struct net_qp *qp, const struct neighbour *hop)
{
	return neighbour_is_silent(hop) ||
	       ((has_sends(qp) || qp->resp.ack_owed) && atomic_load(&hop->unanswered) > 1);
}

static bool
has_no_neighbour(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;
	const struct path *path = &qp->path;

	if (qp->service == SERVICE_UD && has_sends(qp))
		path = datagram_path(qp, work_queue_oldest(&qp->sq));
	return path->next_hop != NULL && atomic_load(&path->next_hop->mac) == 0 &&
	       is_held_up(qp, path->next_hop) &&
	       find(subject,
		    "check the peer's address, subnet and VLAN; if it does not answer "
		    "ARP or ND, give its MAC with the neighbour devarg",
		    "there is %s", path_silence(subject->qp->lane, path).text);
}

static bool
has_no_buffer(const struct subject *subject)
{
	return has_sends(subject->qp) && subject->qp->lane->starved_since != 0 &&
	       since(subject, subject->qp->lane->starved_since) >= MILLISECONDS(10) &&
	       find(subject, "check that the port transmits, or raise the mbufs and txd devargs",
		    "its lane has no mbuf, or the port takes no more frames");
}

static bool
waits_for_receive(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	return qp->req.rnr_delay_us != 0 &&
	       find(subject, "have the peer post receives sooner, and lower its min_rnr_timer",
		    "QP %u at %s has no receive posted, and asks it to wait %g ms between tries",
		    template_dest_qpn(&qp->path.header), subject->peer.text,
		    qp->req.rnr_delay_us / 1e3);
}

static bool
is_retrying(const struct subject *subject)
{
	const struct requester *req = &subject->qp->req;

	return req->retries != 0 && since(subject, req->first_retry_at) >= LONG_UNHEALED &&
	       find(subject,
		    req->contact == PEER_ANSWERED ?
			    "look for loss: compare the two ports' drop counters, and try a "
			    "smaller window devarg" :
			    "the peer has never answered: check its QP's number, state, dgid and "
			    "rq_psn",
		    "%s has not acknowledged PSN %u, which is on retry %u of %u",
		    subject->peer.text, subject->status->acked_psn, req->retries, req->retry_cnt);
}

static bool
is_unanswered(const struct subject *subject)
{
	const struct requester *req = &subject->qp->req;
	uint64_t silence = since(subject, RTE_MAX(req->sent_at, subject->qp->heard_at));

	return subject->status->packets_in_flight != 0 && silence >= LONG_UNANSWERED &&
	       find(subject,
		    req->timeout == 0 ? "give it a timeout: with 0 it never sends a packet again" :
					"check the peer, or give the QP a shorter timeout",
		    "%s has not acknowledged PSN %u for %u ms", subject->peer.text,
		    subject->status->acked_psn, (unsigned int)(silence / MILLISECONDS(1)));
}

/* For a queue that fills itself, whose last word to its peer was an RNR NAK. */
static bool
is_backed_up(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	/* It has taken a receive for the message, so what it lacked was an mbuf. */
	if (!work_queue_empty(&qp->rq))
		return find(subject, drop_causes[STAT_DROP_NO_BUFFER].advice,
			    "%s is sending to it, but the pool has no mbuf to spare",
			    subject->peer.text);
	return qp_refills_left(qp) == 0 &&
	       find(subject, ADVICE_FOR_FULL_REFILL,
		    "%s is sending to it, but its last %u completions have not been polled",
		    subject->peer.text, qp->rq.depth);
}

static bool
has_no_receive(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	if (!responder_is_unready(&qp->resp))
		return false;
	if (qp->receives != PRDMA_RECEIVES_POSTED)
		return is_backed_up(subject);
	return work_queue_empty(&qp->rq) &&
	       find(subject, qp->srq != NULL ? "post receives to its SRQ" : "post receives",
		    "%s is sending to it, but it has no receive posted", subject->peer.text);
}

static bool
lost_lately(const struct subject *subject)
{
	const struct sequence_faults *faults = subject->qp->watch.faults;

	return faults != NULL && faults->lost_at != 0 &&
	       since(subject, faults->lost_at) <= LOSS_REMEMBERED;
}

static bool
has_restarted_peer(const struct subject *subject)
{
	const struct sequence_faults *faults = subject->qp->watch.faults;

	return subject->qp->reliable && lost_lately(subject) &&
	       find(subject, ADVICE_FOR_RESTART,
		    "%s started %sat PSN %u when PSN %u was due (peer_restarts), so %u of its "
		    "packets were taken for %s and dropped",
		    subject->peer.text, subject->qp->resp.msn != 0 ? "again " : "",
		    faults->lost_psn, faults->rc.stuck_psn, faults->lost_packets,
		    psn_distance(faults->lost_psn, faults->rc.stuck_psn) < 0 ? "duplicates" :
									       "later ones");
}

static bool
is_losing(const struct subject *subject)
{
	const struct sequence_faults *faults = subject->qp->watch.faults;

	return !subject->qp->reliable && lost_lately(subject) &&
	       find(subject, ADVICE_FOR_GAP,
		    "it has missed %" PRIu64 " of the packets from %s (missed_pkts); the last gap, "
		    "of %u at PSN %u, %s",
		    subject->status->packets_missed, subject->peer.text, faults->lost_packets,
		    faults->lost_psn,
		    faults->uc.gap_broke_message ? "broke a message, which was dropped" :
						   "took whole messages");
}

static bool
misses_packet(const struct subject *subject)
{
	const struct responder *resp = &subject->qp->resp;

	/* It has come, and waits for the responses before it to be sent. */
	if (resp->backlog != NULL && resp->backlog->lacks_depth)
		return false;
	return (resp->state == RESPONDER_HOLDING ||
		(resp->state == RESPONDER_AFTER_NAK && resp->syndrome == SYNDROME_NAK_SEQUENCE)) &&
	       since(subject, resp->gap_seen_at) >= LONG_UNHEALED &&
	       find(subject,
		    resp->msn == 0 ? "check that its rq_psn is the peer's sq_psn" :
				     "look for loss, and check that the peer's QP has not failed",
		    "it is waiting for PSN %u, and %s has sent only later ones", resp->expected_psn,
		    subject->peer.text);
}

/* A sender that never listens goes on with later packets, and they are all dropped. */
static bool
misses_refused_packet(const struct subject *subject)
{
	const struct responder *resp = &subject->qp->resp;

	return responder_is_unready(resp) && since(subject, resp->gap_seen_at) >= LONG_AFTER_RNR &&
	       find(subject,
		    "post receives sooner, or more of them; if the sender never retries, reset "
		    "both ends, or use UC",
		    "it refused PSN %u because no receive was posted (send_rnr_err), and %s has "
		    "not sent it again",
		    resp->expected_psn, subject->peer.text);
}

static bool
is_paused(const struct subject *subject)
{
	return subject->qp->state == IBV_QPS_SQD &&
	       find(subject, "to send again, modify it to RTS",
		    "it is in SQD, where it starts no request; %u are queued",
		    subject->status->sends_queued);
}

static bool
is_congested(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;

	return qp->pace.waiting && qp->pace.dcqcn.rate == subject->status->rate_kbps &&
	       find(subject, "look for other senders on its path",
		    "the network reports congestion, so it sends at %g Mb/s",
		    subject->status->rate_kbps / 1e3);
}

static bool
is_rate_limited(const struct subject *subject)
{
	return subject->qp->pace.waiting &&
	       find(subject, NULL, "it sends at its rate_limit of %g Mb/s",
		    subject->status->rate_kbps / 1e3);
}

static bool
is_moving(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;
	uint64_t last = RTE_MAX(qp->req.sent_at, qp->heard_at);

	return (has_sends(qp) || (last != 0 && since(subject, last) < LATELY)) &&
	       find(subject, NULL, "it is moving packets, and nothing is wrong");
}

/* What a NIC filters out, or an application keeps, we never see. So this says what would pass. */
static bool
is_unheard(const struct subject *subject)
{
	const struct net_qp *qp = subject->qp;
	struct ip_address ours;
	char advice[PRDMA_CAUSE_SIZE], vlan[16] = "no VLAN tag";

	if (qp->heard_at != 0 || qp->req.sent_at != 0 || qp->path.header.ip_offset == 0 ||
	    qp->service == SERVICE_UD || qp->service == SERVICE_XRC ||
	    (qp->reliable && qp->state != IBV_QPS_RTR))
		return false;
	ours = template_source(&qp->path.header);
	if (qp->path.vlan != 0)
		snprintf(vlan, sizeof(vlan), "VLAN %u", qp->path.vlan);
	snprintf(advice, sizeof(advice),
		 "if it is sending, check that it uses MAC " RTE_ETHER_ADDR_PRT_FMT
		 ", %s, address %s, UDP port %u and an MTU of at most %u: a NIC drops other frames "
		 "silently",
		 RTE_ETHER_ADDR_BYTES(&qp->lane->netif->mac), vlan, IP_TEXT(&ours), ROCE_UDP_PORT,
		 (unsigned int)qp->lane->netif->mtu);
	return find(subject, advice, "it is in %s, and nothing has ever come from %s",
		    prdma_qp_state_str(qp->state), subject->peer.text);
}

static bool
is_idle(const struct subject *subject)
{
	return find(subject, NULL, "%s, and nothing is arriving",
		    subject->qp->state == IBV_QPS_RTR ? "it is in RTR, where it only receives" :
							"it has nothing to send");
}

static const struct {
	const char *name;
	bool (*holds)(const struct subject *subject);
	bool troubled;
} conditions[] = {
	{"stopped", is_stopped},
	{"failed", has_failed, true},
	{"dropping", is_dropping, true},
	{"unconnected", is_unconnected},
	{"not_polled", is_not_polled, true},
	{"link_down", has_no_link, true},
	{"no_neighbour", has_no_neighbour, true},
	{"no_buffer", has_no_buffer, true},
	{"rnr_wait", waits_for_receive, true},
	{"retrying", is_retrying, true},
	{"unanswered", is_unanswered, true},
	{"no_receive", has_no_receive, true},
	{"restarted", has_restarted_peer, true},
	{"out_of_sequence", misses_packet, true},
	{"not_resent", misses_refused_packet, true},
	{"losing", is_losing, true},
	{"paused", is_paused},
	{"congested", is_congested},
	{"rate_limited", is_rate_limited},
	{"moving", is_moving},
	{"unheard", is_unheard},
	{"idle", is_idle},
};

static void
measure(const struct net_qp *qp, struct subject *subject)
{
	struct prdma_qp_status *status = subject->status;
	const struct requester *req = &qp->req;

	if (qp->path.header.ip_offset != 0) {
		struct ip_address peer = template_destination(&qp->path.header);

		memcpy(status->peer.raw, &peer, sizeof(status->peer));
		subject->peer = ip_format(&peer);
	}
	status->acked_psn = (qp->reliable ? req->acked_psn : req->fresh_psn) & PSN_MASK;
	status->next_psn = (qp->reliable ? req->next_psn : req->fresh_psn) & PSN_MASK;
	status->packets_missed = qp->stats[STAT_MISSED_PKTS];
	status->rate_kbps = pace_rate(&qp->pace);
	status->sends_queued = qp->sq.posted - qp->sq.completed;
	status->receives_posted = qp->receives == PRDMA_RECEIVES_POSTED ?
					  qp->rq.posted - qp->rq.completed :
					  qp_refills_left(qp);
	status->retries = RTE_MIN(req->retries, req->retry_cnt);
	status->rnr_retries = RTE_MIN(req->rnr_retries, req->rnr_retry);
	if (qp_has_started_requests(qp)) {
		status->sends_in_flight = req->started - qp->sq.completed;
		status->packets_in_flight = req->fresh_psn - req->acked_psn;
		status->fetches_in_flight = req->fetches_in_flight;
	}
}

void
net_query_qp_status(struct prdma_qp *core, struct prdma_qp_status *status)
{
	struct net_qp *qp = net_qp_of(core);
	struct subject subject = {.qp = qp, .status = status};
	unsigned int i = 0;

	prdma_query_clock(core->obj.dev, &subject.now);
	qp_lock(qp);
	direct_sync(qp);
	pace_catch_up(qp);
	measure(qp, &subject);
	while (!conditions[i].holds(&subject))
		i++;
	lane_unlock(qp->lane);
	rte_strscpy(status->condition, conditions[i].name, sizeof(status->condition));
	status->troubled = conditions[i].troubled;
}
