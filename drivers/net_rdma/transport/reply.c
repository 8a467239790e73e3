/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What the responder sends, in the order of its PSNs: replies to fetches, then one ACK or NAK. */

#include "transport/backlog.h"
#include "transport/emit.h"

enum {
	MSN_MASK = 0xffffff
};

const uint8_t read_responses[POSITIONS] = {
	[POSITION_FIRST] = OP_READ_RESPONSE_FIRST,
	[POSITION_MIDDLE] = OP_READ_RESPONSE_MIDDLE,
	[POSITION_LAST] = OP_READ_RESPONSE_LAST,
	[POSITION_ONLY] = OP_READ_RESPONSE_ONLY,
};

static inline struct reply *
reply_at(const struct responder *resp, uint64_t index)
{
	return &resp->replies[index & (resp->reply_room - 1)];
}

static inline uint64_t
oldest_kept(const struct responder *resp)
{
	return resp->accepted - RTE_MIN(resp->accepted, (uint64_t)resp->reply_room);
}

/* The peer cannot have finished with a reply that was never sent in full. */
bool
reply_has_room(const struct net_qp *qp)
{
	const struct responder *resp = &qp->resp;

	return resp->accepted < resp->reply_room ||
	       (resp->reply_room != 0 && reply_at(resp, oldest_kept(resp))->given);
}

struct reply *
reply_change_ring(struct net_qp *qp, struct reply *ring, uint32_t max_dest_rd_atomic)
{
	struct responder *resp = &qp->resp;
	uint32_t room = reply_room_for(max_dest_rd_atomic);
	uint64_t kept = RTE_MIN(resp->accepted - oldest_kept(resp), (uint64_t)room);
	struct reply *old = resp->replies;

	for (uint64_t i = 0; i < kept; i++)
		ring[i] = *reply_at(resp, resp->accepted - kept + i);
	resp->serving = kept - RTE_MIN(resp->accepted - resp->serving, kept);
	resp->accepted = kept;
	resp->replies = ring;
	resp->reply_room = room;
	resp->max_dest_rd_atomic = max_dest_rd_atomic;
	return old;
}

struct reply *
reply_new(struct net_qp *qp, const struct packet *request, uint32_t packets)
{
	struct responder *resp = &qp->resp;
	struct reply *reply = reply_at(resp, resp->accepted++);

	*reply = (struct reply){
		.kind = request->flags & GETS_REPLY,
		.srq_num = resp->srq_num,
		.psn = request->psn,
		.packets = packets,
		.msn = resp->msn + 1,
		.next_psn = request->psn,
		.state = REPLY_STARTING,
		.is_kept = reply_is_to_be_kept(qp, request),
	};
	resp->serving = RTE_MAX(resp->serving, oldest_kept(resp));
	lane_wake(qp->lane, &resp->task);
	return reply;
}

struct reply *
reply_again(struct net_qp *qp, const struct packet *request, uint32_t packets)
{
	struct responder *resp = &qp->resp;

	/* Newest first: an old reply may cover the same PSN from before a wrap. */
	for (uint64_t index = resp->accepted; index-- > oldest_kept(resp);) {
		struct reply *reply = reply_at(resp, index);
		uint32_t skipped = (request->psn - reply->psn) & PSN_MASK;

		if (skipped >= reply->packets)
			continue;
		if (reply->kind != (request->flags & GETS_REPLY) || reply->is_kept ||
		    packets > reply->packets - skipped)
			break;
		/* A refused repeat spares the QP, so it must not be a way to try out keys. */
		if (reply->kind == IS_READ &&
		    rte_be_to_cpu_32(((const struct reth *)request->extension)->rkey) !=
			    reply->unread.lkey) {
			lane_count(qp->lane, qp_note_drop(qp, STAT_DROP_ACCESS_DENIED));
			return NULL;
		}
		reply->next_psn = request->psn;
		reply->state = REPLY_STARTING;
		resp->serving = RTE_MIN(resp->serving, index);
		lane_wake(qp->lane, &resp->task);
		return reply;
	}
	lane_count(qp->lane, STAT_DROP_STALE_REQUEST);
	return NULL;
}

uint32_t
reply_first_owed(const struct net_qp *qp)
{
	const struct responder *resp = &qp->resp;

	for (uint64_t index = resp->serving; index != resp->accepted; index++)
		if (reply_at(resp, index)->state != REPLY_SENT)
			return reply_at(resp, index)->next_psn & PSN_MASK;
	return resp->expected_psn;
}

void
reply_with_nak(struct net_qp *qp, uint8_t syndrome, uint32_t psn)
{
	qp->resp.ack_owed = true;
	qp->resp.syndrome = syndrome;
	qp->resp.nak_psn = psn;
	lane_wake_first(qp->lane, &qp->resp.task);
}

void
reply_cancel_all(struct net_qp *qp)
{
	qp->resp.serving = qp->resp.accepted;
	qp->resp.ack_owed = false;
	task_cancel(&qp->resp.task);
}

static inline void
fill_aeth(struct aeth *aeth, uint8_t syndrome, uint32_t msn)
{
	aeth->syndrome_msn = rte_cpu_to_be_32((uint32_t)syndrome << 24 | (msn & MSN_MASK));
}

/* The send functions return false in a shortage of buffers. */
static inline bool
send_ack(struct lane *lane, struct net_qp *qp, uint8_t syndrome, uint32_t psn)
{
	struct outgoing out;

	if (unlikely(!emit_begin(lane, &qp->path, &out, qp->service | OP_ACK, psn, 0)))
		return false;
	fill_aeth(out.extension, syndrome, qp->resp.msn);
	emit_end(lane, qp, &qp->path, &out, NULL);
	return true;
}

static inline void
settle(struct reply *reply)
{
	reply->state = REPLY_SENT;
	reply->given = true;
}

static bool
send_atomic_result(struct lane *lane, struct net_qp *qp, struct reply *reply, struct stored *room)
{
	struct atomic_ack *ack;
	struct outgoing out;

	if (unlikely(
		    !emit_begin(lane, &qp->path, &out, qp->service | OP_ATOMIC_ACK, reply->psn, 0)))
		return false;
	ack = out.extension;
	fill_aeth(&ack->aeth, SYNDROME_ACK, reply->msn);
	ack->original = rte_cpu_to_be_64(reply->original);
	emit_end(lane, qp, &qp->path, &out, NULL);
	if (room != NULL)
		report_keep(lane, qp, room, &out);
	settle(reply);
	return true;
}

/* Its memory went away after the READ was accepted. */
static __rte_cold bool
abandon_read(struct lane *lane, struct net_qp *qp, struct reply *reply)
{
	if (!send_ack(lane, qp, SYNDROME_NAK_ACCESS, reply->next_psn))
		return false;
	reply->state = REPLY_SENT;
	/* A repeat may be a stray copy of a READ long finished: the peer alone can tell. */
	if (!reply->given) {
		reply_cancel_all(qp);
		if (qp->state != IBV_QPS_ERR)
			prdma_raise_qp_event(&qp->core, IBV_EVENT_QP_ACCESS_ERR);
		qp_fail(qp, "gave up a READ from %s at PSN %u: %s", path_peer(&qp->path).text,
			reply->next_psn & PSN_MASK, lane_state(lane)->refusal);
	}
	return true;
}

static inline bool
send_read_response(struct lane *lane, struct net_qp *qp, struct reply *reply, struct stored *room)
{
	uint32_t len = RTE_MIN(reply->unread.length, qp->mtu);
	bool last = len == reply->unread.length;
	unsigned int position =
		(reply->state == REPLY_STARTING ? POSITION_FIRST : 0) | (last ? POSITION_LAST : 0);
	struct outgoing out;
	struct spans data;

	if (unlikely(!qp_aim_at(qp, reply->srq_num) ||
		     !region_map_list(lane, &qp->serving, &reply->unread, 0, len,
				      IBV_ACCESS_REMOTE_READ, &data)))
		return abandon_read(lane, qp, reply);
	if (unlikely(!emit_begin(lane, &qp->path, &out, qp->service | read_responses[position],
				 reply->next_psn, len)))
		return false;
	if (position != POSITION_MIDDLE)
		fill_aeth(out.extension, SYNDROME_ACK, reply->msn);
	if (unlikely(!emit_end(lane, qp, &qp->path, &out, &data)))
		return abandon_read(lane, qp, reply);
	if (unlikely(room != NULL))
		report_keep(lane, qp, room, &out);

	reply->unread.addr += len;
	reply->unread.length -= len;
	reply->next_psn++;
	reply->state = REPLY_CONTINUING;
	if (last)
		settle(reply);
	return true;
}

static __rte_cold enum task_result
wait_for_next_hop(struct lane *lane, struct net_qp *qp)
{
	struct responder *resp = &qp->resp;

	if (!resp->ack_owed && resp->serving == resp->accepted)
		return TASK_IDLE;
	if (!path_wait_is_over(lane, &resp->unresolved_since))
		return TASK_UNRESOLVED;

	/* As if they had been lost on the way: the peer may ask again. */
	lane_count(lane, STAT_DROP_NO_NEIGHBOUR);
	for (; resp->serving != resp->accepted && !reply_at(resp, resp->serving)->is_kept;
	     resp->serving++)
		settle(reply_at(resp, resp->serving));
	resp->ack_owed = false;
	resp->unresolved_since = 0;
	return TASK_IDLE;
}

enum task_result
reply_run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct net_qp *qp = container_of(task, struct net_qp, resp.task);
	struct responder *resp = &qp->resp;

	if (unlikely(qp->overran)) {
		qp_fail_for_overrun(qp);
		return TASK_IDLE;
	}
	if (unlikely(!path_is_ready(lane, &qp->path)))
		return wait_for_next_hop(lane, qp);

	while (resp->serving != resp->accepted) {
		struct reply *reply = reply_at(resp, resp->serving);
		struct stored *room = NULL;

		if (reply->state == REPLY_SENT) {
			resp->serving++;
			continue;
		}
		if (budget-- == 0 || lane_burst_is_long(lane))
			return TASK_MORE;
		if (unlikely(reply->is_kept) && qp->state != IBV_QPS_ERR) {
			room = report_make_room(lane, qp, reply->next_psn,
						reply->kind == IS_READ ?
							RTE_MIN(reply->unread.length, qp->mtu) :
							0);
			if (room == NULL)
				return TASK_IDLE;
		}
		if (unlikely(!(reply->kind == IS_ATOMIC ?
				       send_atomic_result(lane, qp, reply, room) :
				       send_read_response(lane, qp, reply, room))))
			return TASK_NO_BUFFER;
	}

	if (resp->ack_owed) {
		uint32_t psn = resp->syndrome == SYNDROME_ACK ? resp->ack_psn : resp->nak_psn;

		if (unlikely(!send_ack(lane, qp, resp->syndrome, psn)))
			return TASK_NO_BUFFER;
		resp->ack_owed = false;
	}
	return TASK_IDLE;
}

/* Only this task is run: others could use up the burst, or start what is about to be dropped. */
void
reply_send_late(struct net_qp *qp)
{
	struct responder *resp = &qp->resp;
	struct lane *lane = qp->lane;
	/* A reply acknowledges too, and may have taken the place of a late ACK. */
	bool owes =
		resp->serving == resp->accepted ? resp->ack_owed : !task_queue_empty(&lane->late);

	if (!owes || qp->overran || lane->link == NULL)
		return;
	reply_run(lane, &resp->task, LINK_BURST);
	if (lane->tx_count != 0)
		lane_flush(lane);
	/* Publishing can wake the QP, which must come before its tasks are cancelled. */
	lane_publish_completions(lane);
}
