/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/receive.h"
#include "net/host.h"
#include "transport/backlog.h"
#include "transport/congestion.h"
#include "transport/datagram.h"
#include "transport/direct.h"
#include "transport/flight.h"
#include "transport/train.h"

enum {
	LOOKAHEAD = 4,
	RUNS_OF_A_SCATTERED_BURST = 2,
	CACHED_QPS = 512, /* about what stays in a second-level cache */
};

static inline bool
checks_icrc(const struct lane *lane)
{
	return lane_state(lane)->icrc == ICRC_CHECK;
}

/* STAT_NONE, or the counter of the check that failed. */
static inline enum net_stat
check_integrity(const struct lane *lane, const struct packet *pkt)
{
	if (likely(checks_icrc(lane)))
		return likely(packet_icrc_holds(pkt, lane->icrc)) ? STAT_NONE : STAT_DROP_BAD_ICRC;
	/* The ICRC makes this one needless; without it, this is what guards the addresses. */
	return packet_is_ipv6(pkt) || packet_ipv4_checksum_holds(pkt) ? STAT_NONE :
									STAT_DROP_BAD_CHECKSUM;
}

/* Damage in transit can look like any other fault, so it is ruled out before that one is named. */
static __rte_cold enum net_stat
true_cause(struct lane *lane, const struct packet *pkt, enum net_stat apparent)
{
	const struct netif *netif = lane->netif;
	enum net_stat damage;

	if (!netif_takes_frame(netif, pkt) || netif_recipient(netif, pkt) == NULL)
		return STAT_DROP_NOT_OURS;
	damage = check_integrity(lane, pkt);
	return damage != STAT_NONE ? damage : apparent;
}

static inline bool
is_receiving(const struct net_qp *qp)
{
	return qp->state >= IBV_QPS_RTR && qp->state != IBV_QPS_ERR && !qp->overran;
}

static inline enum net_stat
check_qp(const struct net_qp *qp, const struct packet *pkt)
{
	if (unlikely(!is_receiving(qp)))
		return STAT_DROP_QP_STATE;
	if (unlikely((pkt->bth->opcode & SERVICE_MASK) != qp->service ||
		     (pkt->flags & qp->takes) == 0) &&
	    !packet_is_notice(pkt))
		return STAT_DROP_WRONG_SERVICE;
	/* We are a full member of the default partition, so a limited one is welcome too. */
	if (unlikely((pkt->bth->pkey | RTE_BE16(PKEY_FULL_MEMBER)) != RTE_BE16(DEFAULT_PKEY)))
		return STAT_DROP_BAD_PKEY;
	return STAT_NONE;
}

static inline bool
addresses_suit(const struct lane *lane, const struct net_qp *qp, const struct packet *pkt)
{
	const struct netif *netif = lane->netif;

	if (unlikely(!netif_takes_frame(netif, pkt)))
		return false;
	return qp->service == SERVICE_UD ? netif_recipient(netif, pkt) != NULL :
					   path_leads_from(&qp->path, pkt);
}

/*
 * A MIDDLE packet that is next in its message is copied into place in the pass that checks it: the
 * place comes from the QP's state, and if the check fails, nothing records that it was filled, so
 * the retransmission fills it again. Any other packet is checked before it is believed.
 */
static __rte_always_inline enum net_stat
verify(struct lane *lane, struct net_qp *qp, struct packet *pkt)
{
	struct spans to;
	uint32_t crc;

	if ((pkt->flags & POSITION_ONLY) != POSITION_MIDDLE || pkt->pad != 0 ||
	    !checks_icrc(lane) ||
	    !((pkt->flags & IS_RESPONSE) ? completer_expects_middle(lane, qp, pkt, &to) :
					   responder_expects_middle(lane, qp, pkt, &to)))
		return check_integrity(lane, pkt);

	crc = icrc_begin(lane->icrc, pkt->network, pkt->payload);
	if (unlikely(!user_write_summing(lane, &crc, &to, pkt->payload)))
		return check_integrity(lane, pkt);
	pkt->placed = true;
	return packet_icrc_equals(pkt, crc) ? STAT_NONE : STAT_DROP_BAD_ICRC;
}

static __rte_noinline enum net_stat
take_notice(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	bool is_report = pkt->bth->opcode == OPCODE_REPORT;

	if (pkt->bth->opcode == OPCODE_CNP)
		congestion_notified(qp);
	else if (!qp->reliable || (qp->takes & (is_report ? IS_RESPONSE : IS_REQUEST)) == 0)
		return STAT_DROP_WRONG_SERVICE;
	else if (!packet_has_whole_blocks(pkt))
		return STAT_DROP_BAD_LENGTH;
	else if (is_report)
		selective_take_report(lane, qp, pkt);
	else
		report_take_query(lane, qp, pkt);
	return STAT_NONE;
}

static inline void
take_request(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (qp->direct != NULL)
		direct_receive(lane, qp, pkt);
	else
		responder_receive(lane, qp, pkt);
	if (unlikely(qp->resp.backlog != NULL))
		backlog_advance(lane, qp);
}

static inline enum net_stat
deliver(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	qp_count(qp, STAT_RCVD_PKTS, 1);
	qp_count(qp, STAT_RCVD_BYTES, pkt->network + pkt->network_len - (const uint8_t *)pkt->eth);
	qp->heard_at = lane->now;
	if (unlikely(pkt->met_congestion))
		congestion_seen(lane, qp, pkt);
	if (pkt->flags & IS_RESPONSE)
		completer_receive(lane, qp, pkt);
	else if (pkt->flags & HAS_DETH)
		return datagram_receive(lane, qp, pkt);
	else if (unlikely((pkt->flags & IS_REQUEST) == 0))
		return take_notice(lane, qp, pkt);
	else
		take_request(lane, qp, pkt);
	return STAT_NONE;
}

/* A group's packet starts at the first lane, and goes on to each later one that has a member. */
static __rte_noinline enum net_stat
receive_multicast(struct lane *lane, struct frame *frame, const struct packet *pkt)
{
	struct ip_address to = packet_destination(pkt);
	const struct group *group = group_find(&lane->netif->groups, &to);
	unsigned int next_lane = NET_MAX_LANES;
	const struct membership *member;
	enum net_stat damage;

	if (group == NULL || group->attached == 0 || packet_is_notice(pkt) ||
	    !netif_takes_frame(lane->netif, pkt) || ip_is_ipv4(&to) == packet_is_ipv6(pkt) ||
	    netif_first_address(lane->netif, ip_is_ipv4(&to), pkt->vlan) == NULL)
		return true_cause(lane, pkt, STAT_DROP_NO_QP);
	if (lane->queue != 0 && (frame->flags & FRAME_HANDED_OVER) == 0)
		return lane_hand_over(lane, frame, 0);
	damage = check_integrity(lane, pkt);
	if (damage != STAT_NONE)
		return damage;

	LIST_FOREACH(member, &group->members, in_group) {
		struct net_qp *qp = member->qp;

		if (qp->lane == lane) {
			enum net_stat verdict = check_qp(qp, pkt);

			lane_count(lane, verdict != STAT_NONE ? verdict : deliver(lane, qp, pkt));
		} else if (qp->lane->queue > lane->queue) {
			next_lane = RTE_MIN(next_lane, (unsigned int)qp->lane->queue);
		}
	}
	return next_lane != NET_MAX_LANES ? lane_hand_over(lane, frame, next_lane) : STAT_NONE;
}

static inline struct net_qp *
find_qp(const struct lane *lane, const struct frame *frame, uint32_t qpn)
{
	struct id_entry *entry = id_table_find(&lane_transport(lane)->qps, qpn);

	if (likely(entry != NULL))
		return container_of(entry, struct net_qp, entry);
	/* Nothing from the wire is ever handed over for QP 0, so such a frame is the port's own. */
	if (qpn == 1 || (qpn == 0 && (frame->flags & FRAME_HANDED_OVER) != 0))
		return atomic_load(&lane_port(lane)->special_qps[qpn]);
	return lane_state(lane)->shadow;
}

static __rte_noinline enum net_stat
receive_without_qp(struct lane *lane, struct frame *frame, const struct packet *pkt)
{
	enum net_stat verdict = STAT_DROP_NO_QP;

	if (packet_qpn(pkt) == PRDMA_MULTICAST_QPN)
		return receive_multicast(lane, frame, pkt);
	if (lane_port(lane)->receive_shared != NULL)
		verdict = lane_port(lane)->receive_shared(lane, frame, pkt);
	return verdict == STAT_DROP_NO_QP ? true_cause(lane, pkt, verdict) : verdict;
}

/* The last frame that reached a QP, parsed. All of a burst stays lent until its end. */
struct run {
	struct packet pkt;
	struct likeness like;
	struct net_qp *qp;  /* NULL before the first, and after one that did not */
	unsigned int count; /* of runs in this burst */
};

/* Starts a run if the frame is for a QP of this lane; else returns what became of it. */
static __rte_always_inline enum net_stat
admit(struct lane *lane, struct frame *frame, struct run *run)
{
	struct packet *pkt = &run->pkt;
	enum net_stat verdict = packet_parse(pkt, frame);
	struct net_qp *qp;

	run->qp = NULL;
	if (unlikely(verdict != STAT_NONE))
		return verdict == STAT_DROP_OTHER_PROTOCOL ? host_receive(lane, frame, pkt) :
							     verdict;

	qp = find_qp(lane, frame, packet_qpn(pkt));
	if (unlikely(qp == NULL))
		return receive_without_qp(lane, frame, pkt);
	if (qp->lane != lane)
		return likely(lane_port(qp->lane) == lane_port(lane)) ?
			       lane_hand_over(lane, frame, qp->lane->queue) :
			       true_cause(lane, pkt, STAT_DROP_WRONG_PORT);

	verdict = check_qp(qp, pkt);
	if (likely(verdict == STAT_NONE) && unlikely(!addresses_suit(lane, qp, pkt)))
		verdict = STAT_DROP_WRONG_PEER;
	if (unlikely(verdict != STAT_NONE))
		return qp_note_drop(qp, true_cause(lane, pkt, verdict));
	run->qp = qp;
	run->count++;
	return STAT_NONE;
}

/* Returns the counter that says what became of the frame, or STAT_NONE if it needs none. */
static __rte_always_inline enum net_stat
receive_frame(struct lane *lane, struct frame *frame, struct run *run, bool may_have_followers)
{
	enum net_stat verdict;

	/* What the port sends itself has an ICRC, whatever its peers do. */
	if (unlikely(lane_state(lane)->icrc == ICRC_ABSENT) &&
	    !netif_sent_frame(lane->netif, frame))
		frame->flags |= FRAME_WITHOUT_ICRC;

	if (run->qp == NULL || !is_receiving(run->qp) ||
	    !packet_parse_alike(&run->pkt, &run->like, frame)) {
		verdict = admit(lane, frame, run);
		if (unlikely(run->qp == NULL))
			return verdict;
		if (may_have_followers)
			run->like = likeness_of(&run->pkt, frame);
	}
	run->pkt.frame = frame;
	verdict = verify(lane, run->qp, &run->pkt);
	if (likely(verdict == STAT_NONE))
		verdict = deliver(lane, run->qp, &run->pkt);
	return likely(verdict == STAT_NONE) ? STAT_NONE : qp_note_drop(run->qp, verdict);
}

/* For the rest of a burst whose packets are for many QPs, if their headers are as long as these. */
static __rte_noinline void
prefetch_qps(struct lane *lane, const struct frame *frames, unsigned int count, size_t bth_at)
{
	if (id_table_room(&lane_transport(lane)->qps) <= CACHED_QPS)
		return;
	for (unsigned int i = 0; i < count; i++)
		frame_prefetch_headers(&frames[i]);
	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		const struct packet pkt = {.bth = RTE_PTR_ADD(frame->data, bth_at)};
		struct id_entry *entry;

		if (frame->len < bth_at + sizeof(struct bth))
			continue;
		entry = id_table_guess(&lane_transport(lane)->qps, packet_qpn(&pkt));
		if (entry != NULL)
			qp_prefetch(container_of(entry, struct net_qp, entry));
	}
}

static inline bool
is_train(const struct run *run, const struct frame *next)
{
	return next->len < FRAME_HEAD_START && train_can_follow(run->pkt.flags) &&
	       frame_is_alike(&run->like, next);
}

static __rte_noinline void
receive_burst(struct lane *lane, struct frame *frames, unsigned int count)
{
	struct run run;

	run.qp = NULL;
	run.count = 0;
	for (unsigned int i = 0; i < RTE_MIN(count, (unsigned int)LOOKAHEAD); i++)
		frame_prefetch_headers(&frames[i]);
	for (unsigned int i = 0; i < count; i++) {
		enum net_stat outcome;

		if (i + LOOKAHEAD < count)
			frame_prefetch_headers(&frames[i + LOOKAHEAD]);
		if (i + 1 < count && frames[i + 1].len >= FRAME_HEAD_START)
			frame_prefetch_body(frames[i + 1].data, false);
		outcome = receive_frame(lane, &frames[i], &run, true);
		if (unlikely(outcome != STAT_NONE))
			lane_count(lane, drop_log_outcome(lane, &frames[i], outcome));
		else if (i + 1 < count && run.qp != NULL && is_train(&run, frames + i + 1))
			i += train_receive(lane, run.qp, &run.pkt, &run.like, frames + i + 1,
					   count - i - 1);
		if (unlikely(run.count == RUNS_OF_A_SCATTERED_BURST) && run.qp != NULL) {
			run.count++;
			prefetch_qps(lane, frames + i + 1, count - i - 1,
				     RTE_PTR_DIFF(run.pkt.bth, run.pkt.eth));
		}
	}
}

/* A frame that comes alone is waited for, and has nothing to fetch ahead or be compared with. */
void
receive_frames(struct lane *lane, struct frame *frames, unsigned int count)
{
	enum net_stat outcome;
	struct run run;

	if (count != 1) {
		receive_burst(lane, frames, count);
		return;
	}
	run.qp = NULL;
	run.count = 0;
	outcome = receive_frame(lane, frames, &run, false);
	if (unlikely(outcome != STAT_NONE))
		lane_count(lane, drop_log_outcome(lane, frames, outcome));
}
