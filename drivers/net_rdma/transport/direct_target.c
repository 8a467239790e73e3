/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/direct.h"

enum {
	/* A QP that has had records stays marked for so many polls, which spares its sender a miss.
	 */
	EMPTY_LOOKS = 256,
	MOST_KEPT_MARKED = 4,
	CQ_BITS = 64 * CQ_WORDS,
	FIRST_ROOM = 8,
	SENDS_BEFORE_LOOKING_AT_MEMORY = 16,
};

static const enum net_stat stat_of_count[DIRECT_COUNTS] = {
	[COUNT_PACKETS_IN] = STAT_RCVD_PKTS,	 [COUNT_BYTES_IN] = STAT_RCVD_BYTES,
	[COUNT_PACKETS_OUT] = STAT_SENT_PKTS,	 [COUNT_BYTES_OUT] = STAT_SENT_BYTES,
	[COUNT_WRITES] = STAT_RX_WRITE_REQUESTS, [COUNT_READS] = STAT_RX_READ_REQUESTS,
};

static struct direct_node *
node_of(const struct prdma_object *obj)
{
	return transport_of(obj->dev)->direct;
}

void
direct_add_stats(const struct transport *transport, uint64_t *totals)
{
	uint64_t counts[DIRECT_COUNTS];

	direct_sum_counts(transport->direct, counts);
	for (unsigned int i = 0; i < DIRECT_COUNTS; i++)
		totals[stat_of_count[i]] += counts[i];
}

/* Records. */

static inline struct record *
next_record(const struct direct_qp *direct)
{
	return &direct->shared->records[direct->reaped & direct->terms.receive_mask];
}

static inline bool
has_record(const struct direct_qp *direct)
{
	/* Pairs with the initiator's swap: the record, and any data in place, are whole. */
	return direct->terms.record_limit != 0 &&
	       atomic_load(&next_record(direct)->stamp) == direct->reaped + 1;
}

static inline bool
place_data(struct net_qp *qp, const struct direct_qp *direct, const struct record *record,
	   uint32_t length)
{
	const struct recv_wqe *wqe = work_queue_oldest(&qp->rq);
	bool in_cell = record->place == DATA_IN_CELL && direct->cells != NULL;

	if (record->place == DATA_IN_PLACE)
		return true;
	if (length > wqe->length || length > (in_cell ? CELL_SIZE : sizeof(record->data)))
		return lane_refuse(qp->lane, "another process has damaged its record");
	return region_scatter(qp->lane, &qp->receiving, wqe->sge, 0,
			      in_cell ? direct->cells + direct->reaped % CELLS * CELL_SIZE :
					record->data,
			      length);
}

static struct shared_key *
shared_key_of(const struct net_mr *mr, direct_ref ref)
{
	return direct_at(&node_of(&mr->core.obj)->self, ref, sizeof(struct shared_key));
}

/* Finds out what kind of memory a receive has, once it has been asked so many times. */
static __rte_noinline void
look_at_memory(struct net_qp *qp, const struct recv_wqe *wqe, unsigned int times)
{
	uint64_t left = RTE_MIN(wqe->length, (uint64_t)CELL_SIZE);

	for (const struct ibv_sge *sge = wqe->sge; left != 0;
	     left -= RTE_MIN(left, sge->length), sge++) {
		struct region *region = region_at(lane_transport(qp->lane), sge->lkey);
		struct shared_key *key;
		struct net_mr *mr;

		if (region == NULL || region->is_window)
			continue;
		mr = container_of(region, struct net_mr, region);
		key = shared_key_of(mr, mr->shared);
		if (key != NULL && key->memory == MEMORY_UNKNOWN && ++mr->short_sends >= times)
			key->memory = region->watch != NULL &&
						      !pages_may_be_shared(region->watch->pages) ?
					      MEMORY_PRIVATE :
					      MEMORY_SHARED;
	}
}

/* A peer that cannot copy has only records, and so needs to know their memory beforehand. */
static inline void
look_beforehand(struct net_qp *qp, uint32_t first)
{
	struct direct_qp *direct = qp->direct;

	if (likely(direct->view.peer == NULL || direct_peer_makes_copies(direct->view.peer)) ||
	    direct->terms.record_limit == 0)
		return;
	for (uint32_t i = direct->looks_beforehand ? first : qp->rq.completed; i != qp->rq.posted;
	     i++)
		look_at_memory(qp, work_queue_at(&qp->rq, i), 1);
	direct->looks_beforehand = true;
}

void
direct_offer_receives(struct net_qp *qp, uint32_t first)
{
	const struct direct_qp *direct = qp->direct;

	look_beforehand(qp, first);
	/* Pairs with the initiator's look: the receives before that index are whole. */
	atomic_store_explicit(&direct->shared->posted, qp->rq.posted, memory_order_release);
}

/* Returns false if some data could not be placed, with the reason in the lane. */
static bool
reap_records(struct net_qp *qp, struct direct_qp *direct)
{
	struct lane *lane = qp->lane;
	bool is_whole = true;

	/* Their initiators have dealt with the arming, and these are not to meet it again. */
	lane_publish_completions(lane);
	fair_lock(&qp->recv_cq->producers);
	for (; is_whole && has_record(direct) && !work_queue_empty(&qp->rq); direct->reaped++) {
		const struct record *record = next_record(direct);
		struct ibv_wc wc = {
			.opcode = record->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ?
					  IBV_WC_RECV_RDMA_WITH_IMM :
					  IBV_WC_RECV,
			.byte_len = record->length,
			.imm_data = record->imm_data,
			.wc_flags = record->opcode != IBV_WR_SEND ? IBV_WC_WITH_IMM : 0,
			.wr_id = ((struct recv_wqe *)work_queue_oldest(&qp->rq))->wr_id,
			.qp_num = qp->entry.id,
		};

		if (unlikely(record->met_unknown_memory))
			look_at_memory(qp, work_queue_oldest(&qp->rq),
				       SENDS_BEFORE_LOOKING_AT_MEMORY);
		if (unlikely(!place_data(qp, direct, record, wc.byte_len))) {
			wc = (struct ibv_wc){wc.wr_id, IBV_WC_LOC_PROT_ERR, IBV_WC_RECV,
					     .qp_num = wc.qp_num};
			is_whole = false;
		}
		cq_store(lane, qp->recv_cq, qp, &wc, (struct held_slots){&qp->rq_freed, 1});
		qp_count(qp, STAT_RDMA_RECVS, wc.status == IBV_WC_SUCCESS);
		qp->rq.completed++;
	}
	fair_unlock(&qp->recv_cq->producers);
	/* No success may follow an error, so any later records are left to be flushed. */
	if (unlikely(!is_whole))
		next_record(direct)->stamp = RECORD_VOID;
	/* Pairs with the initiator's look: those cells are free, and their data is in place. */
	atomic_store_explicit(&direct->shared->reaped, direct->reaped, memory_order_release);
	return is_whole;
}

/* It may close the QP. */
static void
reap_qp(struct net_qp *qp)
{
	if (has_record(qp->direct) && unlikely(!reap_records(qp, qp->direct)))
		qp_fail(qp, "in a receive, %s", lane_state(qp->lane)->refusal);
}

static void
follow_sequence(struct net_qp *qp, struct direct_qp *direct, union sequence sequence)
{
	struct responder *resp = &qp->resp;

	sequence.turn = TURN_OF_NOBODY;
	if (sequence.bits == direct->sequence)
		return;
	direct->sequence = sequence.bits;
	resp->expected_psn = sequence.psn;
	resp->ack_psn = (sequence.psn - 1) & PSN_MASK;
	resp->state = RESPONDER_IN_SEQUENCE;
	/* A NAK that is still owed is of a request that has since been executed. */
	resp->syndrome = SYNDROME_ACK;
}

/* The port's counters come from the slots. */
static void
take_counts(struct net_qp *qp, struct direct_qp *direct)
{
	for (unsigned int i = 0; i < DIRECT_COUNTS; i++) {
		uint64_t count =
			atomic_load_explicit(&direct->shared->counts[i], memory_order_relaxed);

		if (count != direct->counted[i])
			qp->heard_at = lane_read_clock(qp->lane);
		qp->stats[stat_of_count[i]] += count - direct->counted[i];
		direct->counted[i] = count;
	}
}

void
direct_sync(struct net_qp *qp)
{
	struct direct_qp *direct = qp->direct;
	union sequence sequence;

	if (lane_is_side(qp->lane))
		lane_read_clock(qp->lane);
	if (direct == NULL)
		return;
	sequence.bits = direct->shared->sequence;
	if (sequence.turn != TURN_OF_RESPONDER)
		follow_sequence(qp, direct, sequence);
	take_counts(qp, direct);
	reap_qp(qp);
}

/* With false, an initiator is executing the request, or the QP has failed. */
static bool
take_turn(struct net_qp *qp)
{
	struct direct_qp *direct = qp->direct;
	union sequence found = {direct->shared->sequence}, ours = found;

	if (found.turn == TURN_OF_RESPONDER)
		return true;
	ours.turn = TURN_OF_RESPONDER;
	if (found.turn != TURN_OF_NOBODY ||
	    !atomic_compare_exchange_strong(&direct->shared->sequence, &found.bits, ours.bits))
		return false;
	if (likely(found.bits == direct->sequence))
		return true;
	follow_sequence(qp, direct, found);
	reap_qp(qp);
	return qp->direct != NULL;
}

/* The turn lasts for a whole message. */
static void
end_turn(struct net_qp *qp)
{
	struct direct_qp *direct = qp->direct;

	if (qp->resp.in_message != 0)
		return;
	direct->sequence =
		(union sequence){.psn = qp->resp.expected_psn, .receive = qp->rq.completed}.bits;
	atomic_store_explicit(&direct->shared->is_established, true, memory_order_relaxed);
	/* Pairs with the initiator's swap: all before that PSN has taken effect. */
	atomic_store_explicit(&direct->shared->sequence, direct->sequence, memory_order_release);
}

/* Its completion is only staged, so whoever sees that can be sure that the sequence shows it. */
void
direct_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	if (unlikely(!take_turn(qp))) {
		qp_count(qp, STAT_DUPLICATE_REQUEST, 1);
		return;
	}
	look_beforehand(qp, qp->rq.posted);
	responder_receive(lane, qp, pkt);
	if (likely(qp->direct != NULL))
		end_turn(qp);
}

/* Likewise, so all of its completions must find room there. */
bool
direct_begin_train(struct lane *lane, struct net_qp *qp, unsigned int count)
{
	if (lane->staged_count + count > LANE_STAGED_COMPLETIONS)
		lane_publish_completions(lane);
	return take_turn(qp);
}

void
direct_end_train(struct net_qp *qp)
{
	end_turn(qp);
}

/* CQs. */

/* Returns whether the bit is worth keeping. */
static bool
reap_bit(struct direct_cq *cq, unsigned int bit)
{
	bool is_busy = false;

	for (uint32_t i = bit; i < cq->room; i += CQ_BITS) {
		struct net_qp *qp = cq->qps[i];

		if (qp == NULL)
			continue;
		if (has_record(qp->direct)) {
			qp->direct->empty_looks = 0;
			reap_qp(qp);
			is_busy = true;
		} else {
			is_busy |= qp->direct->empty_looks++ < EMPTY_LOOKS;
		}
	}
	return is_busy;
}

/* Each mark is cleared before a last look, and an initiator sets it after its record. */
static void
reap_cq(struct direct_cq *cq)
{
	struct shared_cq *shared = cq->shared;
	unsigned int kept = 0;

	for (uint64_t words = shared->summary; words != 0; words &= words - 1) {
		unsigned int word = rte_bsf64(words);

		for (uint64_t bits = shared->words[word]; bits != 0; bits &= bits - 1) {
			unsigned int bit = word * 64 + rte_bsf64(bits);

			if (reap_bit(cq, bit) && kept++ < MOST_KEPT_MARKED)
				continue;
			shared->words[word] &= ~direct_mark(bit);
			reap_bit(cq, bit);
		}
		if (shared->words[word] != 0)
			continue;
		shared->summary &= ~direct_mark(word);
		if (shared->words[word] != 0)
			shared->summary |= direct_mark(word);
	}
}

void
direct_reap(struct net_cq *cq)
{
	struct direct_cq *direct = cq->direct;
	struct lane *lane = cq->side_lane;

	/* A program that has armed it will sleep if it finds nothing, so then it must find all. */
	if (direct->shared->arming == CQ_DISARMED && direct->shared->summary == 0)
		return;
	/* And one that has had an event counts on its completion. Any other will poll again. */
	if (cq->core.channel != NULL)
		lane_lock(lane);
	else if (!lane_enter(lane))
		return;
	reap_cq(direct);
	lane_unlock(lane);
}

static struct direct_cq *
open_cq(struct net_cq *cq)
{
	struct direct_node *node = node_of(&cq->core.obj);
	struct direct_cq *direct = prdma_mem_alloc("a CQ", sizeof(*direct), PRDMA_OUTSIDE_EAL_HEAP);

	if (direct == NULL || (direct->ref = direct_alloc(node, sizeof(*direct->shared))) == 0) {
		prdma_mem_free(direct);
		return NULL;
	}
	direct->shared = direct_at(&node->self, direct->ref, sizeof(*direct->shared));
	if (cq->core.channel != NULL &&
	    !event_queue_admit(&cq->core.channel->events, &cq->core.notifications,
			       &direct->shared->channel)) {
		direct_free(node, direct->ref, sizeof(*direct->shared));
		prdma_mem_free(direct);
		return NULL;
	}
	direct->cq = cq;
	LIST_INSERT_HEAD(&lane_state(cq->side_lane)->direct_cqs, direct, in_lane);
	fair_lock(&cq->producers);
	direct->shared->arming = *cq->arming;
	cq->arming = &direct->shared->arming;
	fair_unlock(&cq->producers);
	cq->direct = direct;
	return direct;
}

void
direct_close_cq(struct net_cq *cq)
{
	struct direct_cq *direct = cq->direct;

	lane_lock(cq->side_lane);
	LIST_REMOVE(direct, in_lane);
	lane_unlock(cq->side_lane);
	if (cq->core.channel != NULL)
		event_queue_close_outlet(&cq->core.channel->events, &direct->shared->channel);
	if (!direct->is_exposed)
		direct_free(node_of(&cq->core.obj), direct->ref, sizeof(*direct->shared));
	prdma_mem_free(direct->qps);
	prdma_mem_free(direct);
}

static bool
make_room_in_cq(struct direct_cq *cq)
{
	uint32_t room = cq->room != 0 ? 2 * cq->room : FIRST_ROOM;
	struct net_qp **qps;

	while (cq->first_free < cq->room && cq->qps[cq->first_free] != NULL)
		cq->first_free++;
	if (cq->first_free < cq->room)
		return true;
	qps = prdma_mem_alloc("a CQ's QPs", room * sizeof(struct net_qp *), PRDMA_OUTSIDE_EAL_HEAP);
	if (qps == NULL)
		return false;
	if (cq->room != 0)
		memcpy(qps, cq->qps, cq->room * sizeof(struct net_qp *));
	prdma_mem_free(cq->qps);
	cq->qps = qps;
	cq->room = room;
	return true;
}

static void
for_each_cq(struct transport *transport, void (*visit)(struct direct_cq *cq))
{
	for (unsigned int i = transport->core.lanes; i < transport->lane_count; i++) {
		struct transport_lane *side = transport_lane_at(transport, i);
		struct direct_cq *cq;

		lane_lock(&side->lane);
		LIST_FOREACH(cq, &side->direct_cqs, in_lane)
			visit(cq);
		lane_unlock(&side->lane);
	}
}

static void
raise_if_owed(struct direct_cq *cq)
{
	uint32_t arming = cq->shared->arming;
	bool is_owed = arming == CQ_OWED_EVENT ||
		       (arming >= CQ_FIRING &&
			!direct_member_is_busy(node_of(&cq->cq->core.obj), arming - CQ_FIRING));

	if (is_owed && atomic_compare_exchange_strong(&cq->shared->arming, &arming, CQ_DISARMED))
		prdma_notify_cq(&cq->cq->core);
}

void
transport_watch_direct(struct transport *transport)
{
	struct alias_list stale = LIST_HEAD_INITIALIZER(stale);

	if (transport->direct == NULL)
		return;
	if (direct_watch(transport->direct))
		for_each_cq(transport, raise_if_owed);
	alias_collect_stale(transport->direct, &stale);
	if (!LIST_EMPTY(&stale))
		transport_pass_lanes(transport);
	alias_destroy_all(&stale);
}

/* QPs. */

/* A completion that is timed, or from an SRQ or a refill, is the responder's to make. */
static void
offer_receives(struct net_qp *qp, struct qp_terms *terms)
{
	struct net_cq *cq = qp->recv_cq;

	if (qp->srq != NULL || qp->receives != PRDMA_RECEIVES_POSTED || qp->rq.depth == 0 ||
	    cq->core.timestamps || (cq->direct == NULL && open_cq(cq) == NULL) ||
	    !make_room_in_cq(cq->direct))
		return;
	/* With more, the CQ would have overrun, which its program is to hear of. */
	terms->record_limit = RTE_MIN(qp->rq.mask + 1, cq->ring.capacity);
	terms->receive_mask = qp->rq.mask;
	terms->receive_stride = qp->rq.stride;
	terms->max_sge = qp->max_recv_sge;
	terms->cq = cq->direct->ref;
	terms->cq_bit = cq->direct->first_free % CQ_BITS;
}

static void
state_terms(const struct net_qp *qp, struct qp_terms *terms)
{
	terms->address = template_source(&qp->path.header);
	terms->peer = template_destination(&qp->path.header);
	terms->peer_qpn = template_dest_qpn(&qp->path.header);
	terms->pd = (uintptr_t)qp->serving.pd;
	terms->mtu = qp->mtu;
	terms->access = qp->resp.access;
	terms->service = qp->service;
	terms->takes_reads = qp->resp.reply_room != 0;
}

/* Only those that wait, since the pages of a deep queue cost nothing until they are touched. */
static void
move_receives(struct work_queue *rq, uint8_t *slots)
{
	for (uint32_t i = rq->completed; i != rq->posted; i++)
		memcpy(slots + (size_t)(i & rq->mask) * rq->stride, work_queue_at(rq, i),
		       rq->stride);
	rq->slots = slots;
}

static void
open_qp(struct net_qp *qp)
{
	struct direct_node *node = node_of(&qp->core.obj);
	struct direct_qp *direct = prdma_mem_alloc("a QP", sizeof(*direct), PRDMA_OUTSIDE_EAL_HEAP);
	union sequence sequence = {.psn = qp->resp.expected_psn, .receive = qp->rq.completed};
	struct qp_terms *terms;
	struct shared_qp *shared;

	if (direct == NULL)
		return;
	terms = &direct->terms;
	state_terms(qp, terms);
	offer_receives(qp, terms);
	direct->ref = direct_alloc(node, shared_qp_size(terms));
	if (direct->ref == 0) {
		prdma_mem_free(direct);
		return;
	}
	shared = direct->shared = direct_at(&node->self, direct->ref, shared_qp_size(terms));
	if (terms->record_limit != 0) {
		terms->cells = direct_alloc(node, CELLS * CELL_SIZE);
		direct->cells = direct_at(&node->self, terms->cells, CELLS * CELL_SIZE);
		direct->index = qp->recv_cq->direct->first_free;
		qp->recv_cq->direct->qps[direct->index] = qp;
		direct->own_receives = qp->rq.slots;
		move_receives(&qp->rq, shared_receives(shared, terms));
	}
	direct->sequence = sequence.bits;
	if (qp->resp.in_message != 0)
		sequence.turn = TURN_OF_RESPONDER;
	shared->terms = *terms;
	shared->sequence = sequence.bits;
	shared->posted = qp->rq.posted;
	shared->id = qp->entry.id;
	qp->direct = direct;
	direct_publish(node, TABLE_OF_QPS, direct->ref);
	direct_find_peer(qp);
	direct_offer_receives(qp, qp->rq.completed);
}

/* The block stays, since a stopped initiator may yet advance its sequence or commit a record. */
static void
change_terms(struct net_qp *qp, const struct qp_terms *terms)
{
	struct direct_node *node = node_of(&qp->core.obj);
	struct direct_qp *direct = qp->direct;

	direct_withdraw(node, direct->ref);
	direct_quiesce(node, direct_mark(qp->entry.id));
	direct->shared->terms = direct->terms = *terms;
	direct_unlist(node, TABLE_OF_QPS, qp->entry.id, direct->ref);
	direct->shared->id = qp->entry.id;
	direct_publish(node, TABLE_OF_QPS, direct->ref);
	direct->view.qp = NULL;
}

void
direct_update_qp(struct net_qp *qp)
{
	if (qp->direct != NULL) {
		struct qp_terms terms = qp->direct->terms;

		state_terms(qp, &terms);
		if (terms.peer_qpn != qp->direct->terms.peer_qpn ||
		    (qp->path.frame_flags & FRAME_TO_SELF) == 0)
			direct_close_qp(qp);
		else if (memcmp(&terms, &qp->direct->terms, sizeof(terms)) != 0)
			change_terms(qp, &terms);
	}
	if (qp->direct == NULL && lane_is_side(qp->lane) &&
	    (qp->path.frame_flags & FRAME_TO_SELF) != 0 && qp->state >= IBV_QPS_RTR &&
	    qp->state != IBV_QPS_ERR)
		open_qp(qp);
	if (qp->direct != NULL)
		qp->direct->shared->is_established =
			qp->state != IBV_QPS_RTR || qp->resp.established;
}

static void
close_records(struct net_qp *qp, struct direct_qp *direct, bool is_clean)
{
	struct direct_cq *cq = qp->recv_cq->direct;
	uint64_t unused;

	do {
		reap_records(qp, direct);
		unused = stamp_before(&direct->terms, direct->reaped);
	} while (!is_clean &&
		 !atomic_compare_exchange_strong(&next_record(direct)->stamp, &unused,
						 RECORD_VOID) &&
		 has_record(direct) && !work_queue_empty(&qp->rq));
	move_receives(&qp->rq, direct->own_receives);
	cq->qps[direct->index] = NULL;
	cq->first_free = RTE_MIN(cq->first_free, direct->index);
	cq->is_exposed |= !is_clean;
}

void
direct_close_qp(struct net_qp *qp)
{
	struct direct_node *node = node_of(&qp->core.obj);
	struct direct_qp *direct = qp->direct;
	union sequence sequence;
	bool is_clean;

	qp->direct = NULL;
	direct_withdraw(node, direct->ref);
	is_clean = direct_quiesce(node, direct_mark(qp->entry.id));
	sequence.bits = direct->shared->sequence;
	if (sequence.turn != TURN_OF_RESPONDER)
		follow_sequence(qp, direct, sequence);
	take_counts(qp, direct);
	if (direct->terms.record_limit != 0)
		close_records(qp, direct, is_clean);
	direct_unlist(node, TABLE_OF_QPS, qp->entry.id, direct->ref);
	if (is_clean)
		direct_free(node, direct->ref, shared_qp_size(&direct->terms));
	if (is_clean && direct->cells != NULL)
		direct_free(node, direct->terms.cells, CELLS * CELL_SIZE);
	if (direct->view.peer != NULL)
		direct_peer_put(direct->view.peer);
	prdma_mem_free(direct);
}

/* Regions. */

void
direct_publish_mr(struct net_mr *mr)
{
	struct direct_node *node = node_of(&mr->core.obj);
	const struct memory_watch *watch = mr->region.watch;
	struct shared_key *key;
	direct_ref ref;

	if (node == NULL || mr->core.obj.ctx->internal ||
	    (ref = direct_alloc(node, sizeof(*key))) == 0)
		return;
	key = direct_at(&node->self, ref, sizeof(*key));
	key->grant = mr->region.grant;
	key->serial = watch != NULL || mr->core.dm != NULL ? ++node->last_serial : 0;
	key->id = mr->region.entry.id;
	mr->shared = ref;
	/* An unmapping that is under way may have found nothing to withdraw. */
	memory_watch_pass();
	/* Only the responder knows which of its pages have been lost. */
	if (watch != NULL && watch->is_damaged)
		direct_withdraw(node, ref);
	else
		direct_publish(node, TABLE_OF_KEYS, ref);
}

void
direct_withdraw_mr(struct net_mr *mr)
{
	struct direct_node *node = node_of(&mr->core.obj);
	direct_ref ref = mr->shared;
	struct shared_key *key = ref != 0 ? shared_key_of(mr, ref) : NULL;

	if (key == NULL)
		return;
	direct_withdraw(node, ref);
	key->serial = 0;
	if (key->may_have_aliases)
		alias_alert_holders(node);
	direct_quiesce(node, direct_mark(mr->region.entry.id));
}

void
direct_close_mr(struct net_mr *mr)
{
	struct direct_node *node = node_of(&mr->core.obj);
	direct_ref ref = mr->shared;

	if (ref == 0)
		return;
	direct_withdraw_mr(mr);
	mr->shared = 0;
	/* Either waits for any lane that is looking at its memory. */
	if (shared_key_of(mr, ref)->has_had_records)
		for_each_cq(transport_of(mr->core.obj.dev), reap_cq);
	else
		transport_pass_lanes(transport_of(mr->core.obj.dev));
	/* An unmapping may have been about to withdraw it too. */
	memory_watch_pass();
	direct_unlist(node, TABLE_OF_KEYS, mr->region.entry.id, ref);
	direct_free(node, ref, sizeof(struct shared_key));
}
