/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The responder of RC, XRC and UC: checks the peer's requests and executes them, in order. */

#include <inttypes.h>

#include "transport/backlog.h"
#include "transport/received_mbuf.h"
#include "transport/reject.h"
#include "transport/train.h"

#define INVALID(qp, pkt, ...) reject(qp, pkt, REJECT_INVALID, __VA_ARGS__)
#define DENIED(lane, qp, pkt) reject(qp, pkt, REJECT_DENIED, "%s", lane_state(lane)->refusal)

/* Opcode sequence and packet length: a message is FIRST, MIDDLEs and LAST, all but that full. */
static inline bool
check_shape(struct net_qp *qp, const struct packet *pkt)
{
	uint16_t continues = (pkt->flags & IS_FIRST) ? 0 : pkt->flags & IS_REQUEST;

	if (unlikely(continues != qp->resp.in_message))
		return INVALID(qp, pkt, "opcode %u %s", pkt->bth->opcode,
			       continues == 0 ? "starts a message inside another" :
						"continues a message that was not started");
	if (unlikely(pkt->payload_len > qp->mtu))
		return reject(qp, pkt, REJECT_WRONG_MTU,
			      "a packet of %u bytes is larger than the path MTU of %u",
			      pkt->payload_len, qp->mtu);
	if (unlikely((pkt->flags & IS_LAST) == 0 && pkt->payload_len != qp->mtu))
		return reject(qp, pkt, REJECT_WRONG_MTU,
			      "it comes in packets of %u bytes, but the path MTU is %u",
			      pkt->payload_len, qp->mtu);
	return true;
}

/* A message's first packet chooses the SRQ, and with it the PD, for all of it. */
static inline bool
check_xrc_target(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (likely(qp->xrc_domain == 0))
		return true;
	if (pkt->flags & IS_FIRST)
		qp->resp.srq_num = srq_named_by(pkt);
	return qp_aim_at(qp, qp->resp.srq_num) || INVALID(qp, pkt, "%s", lane_state(lane)->refusal);
}

/* Unsupported opcode: the QP must have enabled the operation, whatever the key allows. */
static inline bool
check_qp_access(struct net_qp *qp, const struct packet *pkt, unsigned int access)
{
	if (unlikely((qp->resp.access & access) == 0))
		return INVALID(qp, pkt, "qp_access_flags lacks %s", region_access_name(access));
	return true;
}

/* Receiver not ready: an RNR NAK on RC (class B), and on UC the message is dropped (class D). */
static bool
not_ready(struct lane *lane, struct net_qp *qp, enum net_stat cause)
{
	struct responder *resp = &qp->resp;

	if (!qp->reliable) {
		qp_drop_message(qp, cause);
		return false;
	}
	qp_count(qp, STAT_SEND_RNR_ERR, 1);
	resp->gap_seen_at = lane->now;
	resp->state = RESPONDER_AFTER_NAK;
	reply_with_nak(qp, SYNDROME_KIND_RNR | resp->min_rnr_timer, resp->expected_psn);
	return false;
}

static inline bool
check_receive(struct lane *lane, struct net_qp *qp)
{
	return likely(qp_has_receive(lane, qp)) || not_ready(lane, qp, STAT_DROP_NO_RECEIVE);
}

static inline const struct recv_wqe *
receive_of(const struct net_qp *qp)
{
	return work_queue_oldest(&qp->rq);
}

static inline bool
receive_has_room(const struct net_qp *qp, uint32_t len)
{
	return (uint64_t)qp->resp.received + len <= receive_of(qp)->length;
}

static inline bool
invalidate_if_asked(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (unlikely(pkt->flags & HAS_IETH) &&
	    !window_invalidate(lane, &qp->serving, rte_be_to_cpu_32(packet_last_word(pkt))))
		return reject(qp, pkt, REJECT_DENIED_WITH_RECEIVE, "cannot invalidate: %s",
			      lane_state(lane)->refusal);
	return true;
}

static __rte_noinline bool
execute_send_as_mbuf(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (pkt->flags & IS_FIRST) {
		if (unlikely(qp->first_mbuf != NULL))
			received_mbuf_drop(qp);
		if (unlikely(!check_receive(lane, qp)))
			return false;
	} else if (unlikely(received_mbuf_is_full(qp))) {
		return reject(qp, pkt, REJECT_RECEIVE_TOO_SHORT,
			      "it has more packets than the max_recv_sge of %u", qp->max_recv_sge);
	}
	if (!invalidate_if_asked(lane, qp, pkt))
		return false;
	if (unlikely(!received_mbuf_append(lane, qp, pkt))) {
		if (!qp->reliable)
			received_mbuf_drop(qp);
		else if ((pkt->flags & IS_FIRST) == 0) {
			/* An RNR NAK is for a SEND's first packet, so this one is as if lost. */
			lane_count(lane, qp_note_drop(qp, STAT_DROP_NO_BUFFER));
			return false;
		}
		return not_ready(lane, qp, STAT_DROP_NO_BUFFER);
	}
	if (pkt->flags & IS_LAST)
		received_mbuf_complete(qp, pkt);
	return true;
}

static __rte_always_inline bool
execute_send(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;

	if (unlikely(qp->receives == PRDMA_RECEIVES_MBUFS))
		return execute_send_as_mbuf(lane, qp, pkt);
	if (pkt->flags & IS_FIRST) {
		if (unlikely(!check_receive(lane, qp)))
			return false;
		resp->received = 0;
	}
	if (unlikely(!receive_has_room(qp, pkt->payload_len)))
		return reject(qp, pkt, REJECT_RECEIVE_TOO_SHORT,
			      "it is longer than the receive's %" PRIu64 " bytes",
			      receive_of(qp)->length);
	if (!pkt->placed &&
	    unlikely(!region_scatter(lane, &qp->receiving, receive_of(qp)->sge, resp->received,
				     pkt->payload, pkt->payload_len)))
		return reject(qp, pkt, REJECT_BAD_RECEIVE, "in the receive, %s",
			      lane_state(lane)->refusal);
	if (!invalidate_if_asked(lane, qp, pkt))
		return false;

	resp->received += pkt->payload_len;
	if (pkt->flags & IS_LAST)
		qp_complete_recv(
			qp, &(struct ibv_wc){.opcode = IBV_WC_RECV, .byte_len = resp->received},
			pkt);
	return true;
}

static inline struct ibv_sge
range_of(const struct packet *pkt)
{
	const struct reth *reth = pkt->extension;

	return (struct ibv_sge){
		.addr = rte_be_to_cpu_64(reth->addr),
		.length = rte_be_to_cpu_32(reth->length),
		.lkey = rte_be_to_cpu_32(reth->rkey),
	};
}

/* Length error: the RETH's DMA length is within the largest message. */
static inline bool
check_range_length(struct net_qp *qp, const struct packet *pkt, const struct ibv_sge *range)
{
	if (unlikely(range->length > NET_MAX_MESSAGE))
		return INVALID(qp, pkt, "its %u bytes are over the max_msg_sz of %u", range->length,
			       NET_MAX_MESSAGE);
	return true;
}

/* Length error: each packet but the last leaves something for the last, and that one leaves
 * nothing. */
static inline bool
write_length_fits(const struct net_qp *qp, const struct packet *pkt)
{
	uint32_t left = qp->resp.target.length - qp->resp.received;

	return (pkt->flags & IS_LAST) ? pkt->payload_len == left : pkt->payload_len < left;
}

/* R_Key violation: the key must grant the whole of the RETH's range, for each packet anew. */
static inline bool
map_write(struct lane *lane, const struct net_qp *qp, uint32_t len, struct spans *to)
{
	const struct ibv_sge *target = &qp->resp.target;
	const struct region *region =
		region_granting(lane, &qp->serving, target, IBV_ACCESS_REMOTE_WRITE);

	if (unlikely(region == NULL))
		return false;
	spans_set(to, region_span(region, target->addr + qp->resp.received, len));
	return true;
}

/* Only the last packet tells of immediate data, so only that one has a receive to fail. */
static __rte_cold bool
deny_write(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	bool has_receive = (pkt->flags & HAS_IMM) && qp->reliable;

	return reject(qp, pkt, has_receive ? REJECT_DENIED_WITH_RECEIVE : REJECT_DENIED, "%s",
		      lane_state(lane)->refusal);
}

static __rte_always_inline bool
execute_write(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;
	struct spans to;

	if (pkt->flags & IS_FIRST) {
		resp->target = range_of(pkt);
		resp->received = 0;
		if (unlikely(!check_qp_access(qp, pkt, IBV_ACCESS_REMOTE_WRITE) ||
			     !check_range_length(qp, pkt, &resp->target)))
			return false;
	}
	if (unlikely(!write_length_fits(qp, pkt)))
		return INVALID(qp, pkt, "its packets do not add up to its length of %u bytes",
			       resp->target.length);
	if ((pkt->flags & HAS_IMM) && unlikely(!check_receive(lane, qp)))
		return false;
	if (!pkt->placed && pkt->payload_len != 0 &&
	    unlikely(!map_write(lane, qp, pkt->payload_len, &to) ||
		     !user_write_end_last(lane, &to, pkt->payload)))
		return deny_write(lane, qp, pkt);

	resp->received += pkt->payload_len;
	qp_count(qp, STAT_RX_WRITE_REQUESTS, (pkt->flags & IS_LAST) != 0);
	if (pkt->flags & HAS_IMM)
		qp_complete_recv(qp,
				 &(struct ibv_wc){.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
						  .byte_len = resp->received},
				 pkt);
	return true;
}

bool
responder_expects_middle(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
			 struct spans *to)
{
	const struct responder *resp = &qp->resp;

	/* Without retransmission, nothing would overwrite what a damaged packet leaves. */
	if (!qp->reliable || pkt->psn != resp->expected_psn || pkt->payload_len != qp->mtu ||
	    (pkt->flags & IS_REQUEST) != resp->in_message || !qp_aim_at(qp, resp->srq_num))
		return false;
	if (pkt->flags & IS_WRITE)
		return write_length_fits(qp, pkt) && map_write(lane, qp, qp->mtu, to);
	return receive_has_room(qp, qp->mtu) &&
	       region_map_list(lane, &qp->receiving, receive_of(qp)->sge, resp->received, qp->mtu,
			       IBV_ACCESS_LOCAL_WRITE, to);
}

/*
 * Too many READ or atomic requests: each needs one of the responder resources. Those of a selective
 * peer wait for one.
 */
static inline bool
check_depth(struct net_qp *qp, const struct packet *pkt)
{
	if (likely(reply_has_room(qp)))
		return true;
	if (!reply_is_to_be_kept(qp, pkt) || qp->resp.reply_room == 0)
		return INVALID(
			qp, pkt,
			"more READs and atomics are in flight than the max_dest_rd_atomic of %u",
			qp->resp.max_dest_rd_atomic);
	backlog_defer(qp->lane, qp, pkt);
	return false;
}

/* The data is read as the responses are sent. Returns how many PSNs they take, or 0. */
static uint32_t
execute_read(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct ibv_sge range = range_of(pkt);
	uint32_t packets = qp_packets_for(qp, range.length);

	if (!check_qp_access(qp, pkt, IBV_ACCESS_REMOTE_READ) ||
	    !check_range_length(qp, pkt, &range) || !check_depth(qp, pkt))
		return 0;
	if (range.length != 0 &&
	    region_granting(lane, &qp->serving, &range, IBV_ACCESS_REMOTE_READ) == NULL)
		return DENIED(lane, qp, pkt);
	reply_new(qp, pkt, packets)->unread = range;
	qp_count(qp, STAT_RX_READ_REQUESTS, 1);
	return packets;
}

/* One operation on a word. Misalignment makes an invalid request, before any R_Key violation. */
static __rte_always_inline bool
change_word(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
	    enum user_operation operation, uint64_t operand, uint64_t *original)
{
	unsigned int access =
		operation == USER_STORE ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC;
	struct ibv_sge range = range_of(pkt); /* an AtomicETH starts as a RETH does */
	const struct region *region;
	struct spans word;

	if (!check_qp_access(qp, pkt, access) || !check_depth(qp, pkt))
		return false;
	range.length = ATOMIC_LEN;
	region = region_granting(lane, &qp->serving, &range, access);
	spans_set(&word,
		  region != NULL ? region_span(region, range.addr, ATOMIC_LEN) : (struct span){0});
	if ((range.addr | (uintptr_t)word.piece->at) % ATOMIC_LEN != 0)
		return INVALID(qp, pkt, "its address is not a multiple of %d", ATOMIC_LEN);
	if (region == NULL || !user_atomic(lane, operation, &word, operand, original))
		return DENIED(lane, qp, pkt);
	qp_count(qp, STAT_RX_ATOMIC_REQUESTS, 1);
	return true;
}

static bool
execute_atomic(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	const struct atomic_eth *eth = pkt->extension;
	bool adds = (pkt->bth->opcode & ~SERVICE_MASK) == OP_FETCH_ADD;
	uint64_t original = rte_be_to_cpu_64(eth->compare);

	if (!change_word(lane, qp, pkt, adds ? USER_FETCH_ADD : USER_COMPARE_SWAP,
			 rte_be_to_cpu_64(eth->swap_or_add), &original))
		return false;
	reply_new(qp, pkt, 1)->original = original;
	return true;
}

/* It is answered as a READ of nothing would be. */
static bool
execute_atomic_write(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	uint64_t value;

	if (pkt->payload_len != sizeof(value) || range_of(pkt).length != sizeof(value))
		return INVALID(qp, pkt, "it is not of %zu bytes", sizeof(value));
	memcpy(&value, pkt->payload, sizeof(value));
	if (!change_word(lane, qp, pkt, USER_STORE, value, NULL))
		return false;
	reply_new(qp, pkt, 1);
	return true;
}

/*
 * The ACK stops short of the READs and atomics that came last: Linux Soft-RoCE takes a plain ACK
 * with the PSN of one for its reply, and completes it with no data.
 */
static void
ack_duplicate(struct lane *lane, struct net_qp *qp, uint32_t psn)
{
	struct responder *resp = &qp->resp;

	/* A stray packet may come when ack_psn is unset, or so old that it lies ahead. */
	if (((resp->ack_psn - psn) & PSN_MASK) >= ((resp->expected_psn - psn) & PSN_MASK))
		resp->ack_psn = psn;
	reply_with_ack(lane, qp);
}

/* Duplicate request: the peer missed an answer. Nothing is executed again but a READ, which changes
 * nothing. */
static void
take_duplicate(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	qp_count(qp, STAT_DUPLICATE_REQUEST, 1);
	backlog_note_duplicate(lane, qp, pkt);
	if (reply_is_to_be_kept(qp, pkt))
		return;
	if (pkt->flags & IS_READ) {
		struct ibv_sge range = range_of(pkt);
		struct reply *reply = reply_again(qp, pkt, qp_packets_for(qp, range.length));

		if (reply != NULL)
			reply->unread = range;
	} else if (pkt->flags & GETS_REPLY) {
		reply_again(qp, pkt, 1);
	} else if (!qp->resp.ack_owed) {
		ack_duplicate(lane, qp, pkt->psn);
	}
}

static __rte_noinline void
take_out_of_sequence(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	bool is_behind = psn_distance(pkt->psn, qp->resp.expected_psn) < 0;

	if (is_behind && report_take_offer(lane, qp, pkt))
		return;
	sequence_note_stray(qp, pkt);
	if (is_behind) {
		take_duplicate(lane, qp, pkt);
	} else {
		qp_count(qp, STAT_OUT_OF_SEQ_REQUEST, 1);
		backlog_take_early(lane, qp, pkt);
	}
}

static inline bool
is_next(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (likely(pkt->psn == qp->resp.expected_psn))
		return true;
	take_out_of_sequence(lane, qp, pkt);
	return false;
}

/* On UC a gap costs its message (class D), whose receive serves the next. Any message may start
 * afresh. */
static inline bool
resumes(struct net_qp *qp, const struct packet *pkt)
{
	const struct responder *resp = &qp->resp;

	return likely(pkt->psn == resp->expected_psn &&
		      ((pkt->flags & IS_FIRST) != 0) == (resp->in_message == 0)) ||
	       sequence_resume(qp, pkt);
}

void
responder_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;
	uint32_t psns;

	if (unlikely(!resp->established))
		sequence_begin(qp, pkt);
	if (unlikely(!(qp->reliable ? is_next(lane, qp, pkt) : resumes(qp, pkt)) ||
		     !check_shape(qp, pkt) || !check_xrc_target(lane, qp, pkt)))
		return;

	if (pkt->flags & IS_WRITE)
		psns = execute_write(lane, qp, pkt);
	else if (pkt->flags & IS_SEND)
		psns = execute_send(lane, qp, pkt);
	else if (pkt->flags & IS_READ)
		psns = execute_read(lane, qp, pkt);
	else if (pkt->flags & IS_ATOMIC)
		psns = execute_atomic(lane, qp, pkt);
	else
		psns = execute_atomic_write(lane, qp, pkt);
	if (unlikely(psns == 0))
		return;

	resp->expected_psn = (resp->expected_psn + psns) & PSN_MASK;
	resp->state = RESPONDER_IN_SEQUENCE;
	resp->in_message = (pkt->flags & IS_LAST) ? 0 : pkt->flags & IS_REQUEST;
	resp->msn += (pkt->flags & IS_LAST) != 0;

	/* A reply acknowledges all before it. Otherwise a NAK still unsent becomes an ACK. */
	if (pkt->flags & GETS_REPLY) {
		resp->ack_owed = false;
		return;
	}
	resp->ack_psn = pkt->psn;
	if ((packet_wants_ack(pkt) || resp->ack_owed) && qp->reliable)
		reply_with_ack(lane, qp);
}

/* Trains. Each function returns how many of the frames it has dealt with. */

struct write_train {
	const struct frame *frames;
	unsigned int count;
	const struct packet *model;
	const struct grant *grant;
	unsigned int
		*written; /* It is in memory, since a fault may end the copying at any point. */
};

static void
place_writes(const void *arg)
{
	const struct write_train train = *(const struct write_train *)arg;
	const size_t reth_at = RTE_PTR_DIFF(train.model->extension, train.model->eth);
	const uint32_t len = train.model->payload_len;
	const struct grant grant = *train.grant;
	const struct reth expected = {.rkey = rte_cpu_to_be_32(grant.key),
				      .length = rte_cpu_to_be_32(len)};

	for (unsigned int i = 0; i < train.count; *(volatile unsigned int *)train.written = ++i) {
		const struct reth *reth = (const struct reth *)(train.frames[i].data + reth_at);
		uint64_t addr = rte_be_to_cpu_64(reth->addr);

		if (reth->rkey != expected.rkey || reth->length != expected.length ||
		    !grant_contains(&grant, addr, len) || grant_locate(&grant, addr) == 0)
			return;
		copy_end_last((uint8_t *)grant_locate(&grant, addr), (const uint8_t *)(reth + 1),
			      len);
	}
}

/* Plain WRITEs with the model's key. It leaves whatever would fail to the ordinary path. */
static unsigned int
take_writes(struct lane *lane, struct net_qp *qp, const struct packet *model,
	    const struct frame *frames, unsigned int count)
{
	struct ibv_sge range = range_of(model);
	const struct region *region;
	unsigned int written = 0;

	if (model->payload_len == 0 || (qp->resp.access & IBV_ACCESS_REMOTE_WRITE) == 0 ||
	    (region = region_granting(lane, &qp->serving, &range, IBV_ACCESS_REMOTE_WRITE)) == NULL)
		return 0;
	user_run(lane, region->watch, place_writes,
		 &(struct write_train){frames, count, model, &region->grant, &written});
	qp_count(qp, STAT_RX_WRITE_REQUESTS, written);
	qp->resp.msn += written;
	return written;
}

/* Messages that take a receive. "kind" is a constant, so that most tests of the flags fall away. */
static __rte_always_inline unsigned int
take_messages(struct lane *lane, struct net_qp *qp, const struct packet *model,
	      struct frame *frames, unsigned int count, uint16_t kind)
{
	struct responder *resp = &qp->resp;
	uint16_t flags = POSITION_ONLY | kind | (model->flags & HAS_IMM);
	struct packet pkt = *model;

	for (unsigned int i = 0; i < count; i++) {
		packet_move(&pkt, &frames[i]);
		pkt.frame = &frames[i];
		pkt.flags = flags;
		if (unlikely(!(kind == IS_SEND ? execute_send(lane, qp, &pkt) :
						 execute_write(lane, qp, &pkt))))
			return i + 1;
		resp->ack_psn = pkt.psn;
		resp->expected_psn = (pkt.psn + 1) & PSN_MASK;
		resp->msn++;
		if (unlikely(qp->overran))
			return i + 1;
	}
	return count;
}

unsigned int
responder_take_train(struct lane *lane, struct net_qp *qp, const struct packet *model,
		     struct frame *frames, unsigned int count)
{
	/* Before its frame, which may have become a receive's, can reach the program. */
	bool wants_ack = packet_wants_ack(model);
	struct responder *resp = &qp->resp;

	if (model->flags & IS_SEND) {
		count = take_messages(lane, qp, model, frames, count, IS_SEND);
	} else if (model->flags & HAS_IMM) {
		count = take_messages(lane, qp, model, frames, count,
				      IS_WRITE | HAS_RETH | HAS_IMM);
	} else if ((count = take_writes(lane, qp, model, frames, count)) != 0) {
		resp->ack_psn = (model->psn + count) & PSN_MASK;
		resp->expected_psn = (resp->ack_psn + 1) & PSN_MASK;
	}
	/* Unless the last was refused, and has its NAK. */
	if (count != 0 && resp->ack_psn == ((model->psn + count) & PSN_MASK) && qp->reliable &&
	    (wants_ack || resp->ack_owed))
		reply_with_ack(lane, qp);
	return count;
}
