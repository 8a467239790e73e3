/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Checking work requests and queueing them. Keys are checked later, as each packet uses them. */

#include <inttypes.h>

#include <rte_mbuf.h>

#include "transport/datagram.h"
#include "transport/direct.h"

enum {
	KNOWN_SEND_FLAGS =
		IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE,
};

static __rte_cold int
refuse_full(const struct net_qp *qp, const char *limit_name, uint32_t limit)
{
	return REFUSE_QUIETLY(ENOMEM,
			      "%s: qp %u: the queue is full until its CQ is polled: %s is %u",
			      qp->core.obj.dev->name, qp->entry.id, limit_name, limit);
}

static inline void
copy_inline_data(uint8_t *to, const struct ibv_send_wr *wr)
{
	if (likely(wr->num_sge == 1)) {
		copy_bytes(to, (const uint8_t *)(uintptr_t)wr->sg_list->addr, wr->sg_list->length);
		return;
	}
	for (int i = 0; i < wr->num_sge; i++) {
		uint32_t len = wr->sg_list[i].length;

		copy_bytes(to, (const uint8_t *)(uintptr_t)wr->sg_list[i].addr, len);
		to += len;
	}
}

static int
describe_fetch(const struct net_qp *qp, const struct ibv_send_wr *wr, struct send_wqe *wqe)
{
	const struct verb *verb = &verb_table[wr->opcode];

	if (qp->req.max_fetches == 0 && qp->state != IBV_QPS_ERR)
		return REFUSE_POST(qp, "%s needs a max_rd_atomic above 0", verb->name);
	/* The flag means nothing without data, and programs that set it on everything abound. */
	if (!verb->carries)
		wqe->flags &= ~IBV_SEND_INLINE;
	if (wr->opcode != IBV_WR_RDMA_READ && unlikely(wqe->length != ATOMIC_LEN)) {
		if (wqe->length < ATOMIC_LEN || verb->carries || !qp->core.obj.ctx->posts_as_nic)
			return REFUSE_POST(qp, "%s works on %d bytes, but sg_list has %u",
					   verb->name, ATOMIC_LEN, wqe->length);
		wqe->length = ATOMIC_LEN;
	}

	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->swap_or_add = wr->wr.atomic.swap;
		wqe->compare = wr->wr.atomic.compare_add;
	} else if (wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->swap_or_add = wr->wr.atomic.compare_add;
		wqe->compare = 0;
	}
	return 0;
}

/* Keys stand for the window and the region, either of which may be gone when its turn comes. */
static int
describe_local(const struct net_qp *qp, const struct ibv_send_wr *wr, struct send_wqe *wqe)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	unsigned int known = ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_LOCAL_WRITE;

	wqe->length = 0;
	wqe->rkey = wr->invalidate_rkey;
	if (wr->opcode == IBV_WR_LOCAL_INV)
		return 0;

	if (wr->bind_mw.mw == NULL || (info->mr == NULL && info->length != 0))
		return REFUSE_POST(qp, "a bind needs an mw, and unless its length is 0 an mr");
	if ((info->mw_access_flags & ~known) != 0)
		return REFUSE_POST(qp, "mw_access_flags has the unsupported bits %#x",
				   info->mw_access_flags & ~known);
	wqe->rkey = (wr->bind_mw.mw->rkey & ~KEY_TAG_MASK) | (wr->bind_mw.rkey & KEY_TAG_MASK);
	wqe->remote_addr = info->addr;
	wqe->binding = (struct window_binding){
		.length = info->length,
		.region_key = info->mr != NULL ? info->mr->lkey : 0,
		.access = info->mw_access_flags,
	};
	return 0;
}

/*
 * Only a completion frees the slots of unsignalled requests. If the queue is full and none will
 * ever come, hardware would be stuck for good, so then those of the finished requests are freed.
 */
static __rte_noinline bool
free_unsignalled_slots(struct net_qp *qp)
{
	uint32_t finished = qp->sq.completed - qp->sq_reported;
	uint32_t unfinished = qp->sq.posted - qp->sq.completed;

	if (finished == 0 || slots_taken(qp->sq_reported, &qp->sq_freed) != 0 ||
	    qp->sq.posted - qp->sq_signalled < unfinished)
		return false;
	qp->sq_reported += finished;
	slots_free((struct held_slots){&qp->sq_freed, finished});
	return true;
}

static inline bool
has_send_slot(struct net_qp *qp)
{
	return likely(slots_taken(qp->sq.posted, &qp->sq_freed) < qp->sq.depth) ||
	       free_unsignalled_slots(qp);
}

/* A NIC's provider does not look, so the request is queued, and fails when its turn comes. */
static __rte_cold int
queue_unsupported(struct net_qp *qp, const struct ibv_send_wr *wr)
{
	struct send_wqe *wqe = work_queue_at(&qp->sq, qp->sq.posted);

	if (!qp->core.obj.ctx->posts_as_nic || (unsigned int)wr->opcode >= VERBS ||
	    verb_table[wr->opcode].name == NULL)
		return REFUSE_POST(qp, "opcode %d is not supported on %s", wr->opcode,
				   prdma_qp_type_str(qp->core.ibv.qp_type));
	if (!has_send_slot(qp))
		return refuse_full(qp, "max_send_wr", qp->sq.depth);
	memset(wqe, 0, qp->sq.stride);
	wqe->wr_id = wr->wr_id;
	wqe->opcode = wr->opcode;
	wqe->kind = VERB_LOCAL;
	qp->sq_signalled = ++qp->sq.posted;
	return 0;
}

static inline int
check_send(struct net_qp *qp, const struct ibv_send_wr *wr)
{
	if (unlikely((wr->send_flags & ~KNOWN_SEND_FLAGS) != 0) && !qp->core.obj.ctx->posts_as_nic)
		return REFUSE_POST(qp, "send_flags has the unsupported bits %#x",
				   wr->send_flags & ~KNOWN_SEND_FLAGS);
	if (unlikely((unsigned int)wr->num_sge > qp->max_send_sge))
		return REFUSE_POST(qp, "num_sge is %d, but max_send_sge is %u", wr->num_sge,
				   qp->max_send_sge);
	if (!has_send_slot(qp))
		return refuse_full(qp, "max_send_wr", qp->sq.depth);
	return 0;
}

static __rte_always_inline int
describe_send(struct net_qp *qp, const struct ibv_send_wr *wr, struct send_wqe *wqe)
{
	uint64_t length;

	wqe->wr_id = wr->wr_id;
	wqe->opcode = wr->opcode;
	wqe->kind = verb_table[wr->opcode].kind;
	wqe->flags = wr->send_flags | qp->send_flags;
	if (unlikely(wqe->kind == VERB_LOCAL))
		return describe_local(qp, wr, wqe);

	length = list_length(wr->sg_list, wr->num_sge);
	if (unlikely(length > NET_MAX_MESSAGE))
		return REFUSE_POST(qp, "sg_list has %" PRIu64 " bytes, over the max_msg_sz of %u",
				   length, NET_MAX_MESSAGE);
	wqe->length = length;
	wqe->remote_addr = wr->wr.rdma.remote_addr;
	wqe->rkey = wr->wr.rdma.rkey;
	wqe->last_word = wr->opcode == IBV_WR_SEND_WITH_INV ?
				 rte_cpu_to_be_32(wr->invalidate_rkey) :
				 wr->imm_data;
	if (wqe->kind == VERB_FETCH && describe_fetch(qp, wr, wqe) != 0)
		return -EINVAL;

	if ((wqe->flags & IBV_SEND_INLINE) == 0)
		list_copy(wqe->sge, wr->sg_list, wr->num_sge);
	else if (likely(length <= qp->max_inline))
		copy_inline_data((uint8_t *)wqe->sge, wr);
	else
		return REFUSE_POST(qp, "%u bytes are inline, over its max_inline_data of %u",
				   wqe->length, qp->max_inline);

	if (unlikely(qp->service == SERVICE_XRC)) {
		wqe->srq_num = wr->qp_type.xrc.remote_srqn;
		if (wqe->srq_num > QPN_MASK)
			return REFUSE_POST(qp, "remote_srqn is %#x, over %#x", wqe->srq_num,
					   QPN_MASK);
	}
	return qp->service == SERVICE_UD ? datagram_address(qp, wr, wqe) : 0;
}

/* The request's own list is taken as inline data, which the mbuf follows. */
static int
describe_with_mbuf(struct net_qp *qp, const struct ibv_send_wr *wr, struct rte_mbuf *mbuf,
		   struct send_wqe *wqe)
{
	const char *flaw = posted_mbuf_flaw(mbuf);
	struct ibv_send_wr head = *wr;
	int ret;

	if (verb_table[wr->opcode].kind != VERB_STREAM)
		return REFUSE_POST(qp, "only a SEND or a WRITE carries an mbuf, and no %s",
				   verb_table[wr->opcode].name);
	if (flaw != NULL)
		return REFUSE_POST(qp, "the mbuf %s", flaw);
	head.send_flags |= IBV_SEND_INLINE;
	ret = describe_send(qp, &head, wqe);
	if (ret != 0)
		return ret;
	wqe->holds |= HOLDS_MBUF;
	wqe->mbuf = mbuf;
	wqe->inline_len = wqe->length;
	wqe->length += mbuf->pkt_len;
	return 0;
}

/*
 * Lists mostly hold requests that differ only in their addresses and ids, and so pass the same
 * checks. Queues those after "wr", which has just become "model". Returns the last that is queued.
 */
static __rte_noinline struct ibv_send_wr *
queue_alike(struct net_qp *qp, struct ibv_send_wr *wr, const struct send_wqe *model)
{
	const struct work_queue sq = qp->sq;
	const uint32_t end = sq.posted + sq.depth - slots_taken(sq.posted, &qp->sq_freed);
	const uint32_t length = model->length, manner = model->manner, flags = wr->send_flags;
	const enum ibv_wr_opcode opcode = wr->opcode;
	const bool is_inline = (model->flags & IBV_SEND_INLINE) != 0;
	uint32_t posted = sq.posted;

	for (struct ibv_send_wr *next = wr->next; next != NULL && posted != end;
	     next = next->next) {
		struct send_wqe *wqe = work_queue_at(&sq, posted);

		if (next->opcode != opcode || next->send_flags != flags || next->num_sge != 1 ||
		    next->sg_list->length != length)
			break;
		wqe->wr_id = next->wr_id;
		wqe->manner = manner;
		wqe->length = length;
		wqe->remote_addr = next->wr.rdma.remote_addr;
		wqe->rkey = next->wr.rdma.rkey;
		wqe->last_word = next->imm_data;
		if (is_inline)
			copy_bytes((uint8_t *)wqe->sge,
				   (const uint8_t *)(uintptr_t)next->sg_list->addr, length);
		else
			wqe->sge[0] = *next->sg_list;
		posted++;
		wr = next;
	}
	qp->sq.posted = posted;
	return wr;
}

static inline bool
may_be_model(const struct net_qp *qp, const struct ibv_send_wr *wr, const struct send_wqe *wqe)
{
	return wr->next->opcode == wr->opcode && wr->next->send_flags == wr->send_flags &&
	       wr->num_sge == 1 && wqe->kind == VERB_STREAM && wr->opcode != IBV_WR_SEND_WITH_INV &&
	       (qp->service == SERVICE_RC || qp->service == SERVICE_UC);
}

static __rte_always_inline int
queue_sends(struct net_qp *qp, struct ibv_send_wr **wr, struct rte_mbuf *const *mbufs)
{
	if (unlikely(qp->send_cq == NULL))
		return REFUSE_POST(qp, "an XRC_RECV QP does not send");
	if (unlikely(qp->state < IBV_QPS_RTS))
		return REFUSE_POST(qp, "cannot send in %s: modify it to RTS first",
				   prdma_qp_state_str(qp->state));
	for (; *wr != NULL; *wr = (*wr)->next) {
		struct rte_mbuf *mbuf = mbufs != NULL ? *mbufs++ : NULL;
		struct send_wqe *wqe;
		int ret;

		if (unlikely(!qp_has_verb(qp, (*wr)->opcode))) {
			ret = queue_unsupported(qp, *wr);
			if (ret != 0)
				return ret;
			continue;
		}
		ret = check_send(qp, *wr);
		if (unlikely(ret != 0))
			return ret;
		wqe = work_queue_at(&qp->sq, qp->sq.posted);
		ret = mbuf != NULL ? describe_with_mbuf(qp, *wr, mbuf, wqe) :
				     describe_send(qp, *wr, wqe);
		if (unlikely(ret != 0))
			return ret;
		qp->sq.posted++;
		if ((*wr)->next != NULL && mbufs == NULL && may_be_model(qp, *wr, wqe))
			*wr = queue_alike(qp, *wr, wqe);
		if (wqe->flags & IBV_SEND_SIGNALED)
			qp->sq_signalled = qp->sq.posted;
	}
	return 0;
}

void
qp_release_holdings(struct net_qp *qp, struct send_wqe *wqe)
{
	if (wqe->holds & HOLDS_NEXT_HOP)
		qp_release_next_hop(qp, wqe);
	if (wqe->holds & HOLDS_MBUF)
		rte_pktmbuf_free(wqe->mbuf);
	if (wqe->holds & HOLDS_LOAN)
		loan_end(qp, wqe);
	wqe->holds = 0;
}

/*
 * A program with many QPs tends to go round them in one order. So each remembers which came a few
 * posts after it the last time, and fetches that one ahead.
 */
static __rte_noinline void
look_ahead(struct lane *lane, struct net_qp *qp)
{
	struct net_qp *leader;

	if (qp->follower != NULL) {
		__builtin_prefetch(&qp->follower->core.obj.dev);
		qp_prefetch(qp->follower);
		__builtin_prefetch(qp->follower_slot, 1);
		__builtin_prefetch((const uint8_t *)qp->follower_slot + RTE_CACHE_LINE_SIZE, 1);
	}
	lane_state(lane)->last_poster =
		(lane_state(lane)->last_poster + 1) % RTE_DIM(lane_state(lane)->posters);
	leader = lane_state(lane)->posters[lane_state(lane)->last_poster];
	lane_state(lane)->posters[lane_state(lane)->last_poster] = qp;
	if (leader != NULL) {
		leader->follower = qp;
		leader->follower_slot = work_queue_at(&qp->sq, qp->sq.posted);
	}
}

/* Without "bad_wr" to tell how far it came, it queues all or none. */
static __rte_always_inline int
post_sends(struct net_qp *qp, struct ibv_send_wr *wr, struct rte_mbuf *const *mbufs,
	   struct ibv_send_wr **bad_wr)
{
	uint32_t first, signalled;
	bool is_newcomer;
	int ret;

	qp_lock(qp);
	is_newcomer = lane_state(qp->lane)->posters[lane_state(qp->lane)->last_poster] != qp;
	if (unlikely(is_newcomer))
		qp_prefetch(qp);
	first = qp->sq.posted;
	signalled = qp->sq_signalled;
	ret = queue_sends(qp, &wr, mbufs);
	if (unlikely(ret != 0)) {
		if (bad_wr != NULL)
			*bad_wr = wr;
		else
			qp->sq_signalled = signalled;
		/* The lane has not seen them, since its lock has been held from the first. */
		while (bad_wr == NULL && qp->sq.posted != first)
			qp_release_holdings(qp, work_queue_at(&qp->sq, --qp->sq.posted));
	}
	if (unlikely(qp->state >= IBV_QPS_SQE))
		qp_flush(qp);
	else if (qp->direct != NULL)
		direct_post(qp);
	else if (likely(qp->state >= IBV_QPS_RTS))
		lane_wake(qp->lane, &qp->req.task);
	if (unlikely(is_newcomer) && ret == 0)
		look_ahead(qp->lane, qp);
	lane_unlock(qp->lane);
	return ret;
}

int
net_post_send(struct prdma_qp *core, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	return post_sends(net_qp_of(core), wr, NULL, bad_wr);
}

int
net_post_send_bulk(struct prdma_qp *core, struct ibv_send_wr *wr)
{
	return net_post_send(core, wr, NULL);
}

int
net_post_send_mbufs(struct prdma_qp *core, struct ibv_send_wr *wr, struct rte_mbuf *const *mbufs,
		    struct ibv_send_wr **bad_wr)
{
	return post_sends(net_qp_of(core), wr, mbufs, bad_wr);
}

static inline int
queue_receives(struct net_qp *qp, struct ibv_recv_wr **wr)
{
	if (unlikely(qp->srq != NULL || qp->service == SERVICE_XRC))
		return REFUSE_POST(qp, "it has no receive queue of its own: post to an SRQ");
	if (unlikely(qp->receives != PRDMA_RECEIVES_POSTED))
		return REFUSE_POST(qp, "its receive queue fills itself: post nothing");
	if (unlikely(qp->state == IBV_QPS_RESET))
		return REFUSE_POST(qp, "cannot receive in RESET: modify it to INIT first");
	for (; *wr != NULL; *wr = (*wr)->next) {
		if (unlikely((unsigned int)(*wr)->num_sge > qp->max_recv_sge))
			return REFUSE_POST(qp, "num_sge is %d, but max_recv_sge is %u",
					   (*wr)->num_sge, qp->max_recv_sge);
		if (unlikely(slots_taken(qp->rq.posted, &qp->rq_freed) == qp->rq.depth))
			return refuse_full(qp, "max_recv_wr", qp->rq.depth);
		recv_wqe_fill(work_queue_at(&qp->rq, qp->rq.posted++), *wr);
	}
	return 0;
}

int
net_post_recv(struct prdma_qp *core, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct net_qp *qp = net_qp_of(core);
	uint32_t first;
	int ret;

	qp_lock(qp);
	first = qp->rq.posted;
	ret = queue_receives(qp, &wr);
	if (qp->direct != NULL)
		direct_offer_receives(qp, first);
	else if (unlikely(qp->state == IBV_QPS_ERR))
		qp_flush(qp);
	lane_unlock(qp->lane);

	if (unlikely(ret != 0))
		*bad_wr = wr;
	return ret;
}
