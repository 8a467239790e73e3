/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Executing one request as the peer's responder would. */

#include "transport/direct.h"

enum {
	/* A longer request takes several copies, so that its target never waits long for one. */
	LONGEST_COPY = 2 << 20,
	SHARED_COPY = 64 << 10, /* from here on, two threads are faster than one */
	TRIES = 4,
};

/* One copy of a request, or all of it. */
struct plan {
	struct send_wqe *wqe;
	uint32_t offset;
	uint32_t packets;
	uint64_t marks;
	union sequence sequence;
	uint64_t record; /* its index, if it takes a receive */
	bool takes_receive;
	bool met_unknown_memory;
	enum record_place place;
	struct shared_key *key; /* of the last piece, as is the grant */
	struct grant grant;
	struct spans local;
	struct direct_copy copy;
};

static_assert((int)NET_MAX_SGE <= (int)DIRECT_MAX_PIECES, "a list is one copy");

/* Looking things up. These read what may be changing, which direct_enter() then rules out. */

void
direct_find_peer(struct net_qp *qp)
{
	struct direct_view *view = &qp->direct->view;

	view->peer = direct_peer_get(lane_transport(qp->lane)->direct, qp->direct->terms.peer_qpn);
	if (view->peer != NULL)
		view->slot = direct_take_slot(view->peer, qp->lane->index);
}

static bool
is_our_counterpart(const struct net_qp *qp, const struct qp_terms *theirs)
{
	const struct qp_terms *ours = &qp->direct->terms;

	return theirs->peer_qpn == qp->entry.id && theirs->service == ours->service &&
	       theirs->mtu == ours->mtu && ip_equal(&theirs->address, &ours->peer) &&
	       ip_equal(&theirs->peer, &ours->address);
}

bool
direct_look_up_qp(struct net_qp *qp, uint64_t revocations)
{
	struct direct_view *view = &qp->direct->view;
	uint32_t qpn = qp->direct->terms.peer_qpn;
	direct_ref ref = direct_find(view->peer, TABLE_OF_QPS, qpn);
	struct shared_qp *shared = direct_at(view->peer, ref, sizeof(*shared));
	struct qp_terms *terms = &view->terms;

	view->qp = NULL;
	if (shared == NULL || shared->id != qpn)
		return false;
	read_unguarded(terms, &shared->terms, sizeof(*terms));
	view->cq = direct_at(view->peer, terms->cq, sizeof(*view->cq));
	view->cells = direct_at(view->peer, terms->cells, CELLS * CELL_SIZE);
	if (!is_our_counterpart(qp, terms) ||
	    direct_at(view->peer, ref, shared_qp_size(terms)) == NULL ||
	    (terms->record_limit != 0 &&
	     (view->cq == NULL || terms->max_sge > NET_MAX_SGE || terms->cq_bit >= 64 * CQ_WORDS ||
	      terms->receive_stride < recv_wqe_size(terms->max_sge))))
		return false;
	view->posted = shared->posted;
	view->reaped = shared->reaped;
	view->revocations = revocations;
	view->qp = shared;
	return true;
}

/* Adds "length" bytes from "offset" on of a range, if its key grants that access to all of it. */
static inline struct shared_key *
add_remote(const struct direct_view *view, struct plan *plan, const struct ibv_sge *range,
	   unsigned int access, uint32_t offset, uint32_t length)
{
	uint32_t id = range->lkey >> KEY_TAG_BITS;
	struct shared_key *key =
		direct_at(view->peer, direct_find(view->peer, TABLE_OF_KEYS, id), sizeof(*key));
	struct grant *grant = &plan->grant;

	if (unlikely(key == NULL || key->id != id))
		return NULL;
	read_unguarded(grant, &key->grant, sizeof(*grant));
	if (unlikely(!grant_covers(grant, (const struct prdma_pd *)view->terms.pd, range, access)))
		return NULL;
	plan->marks |= direct_mark(id);
	plan->key = key;
	plan->copy.remote[++plan->copy.remote_count] =
		(struct iovec){(void *)grant_locate(grant, range->addr + offset), length};
	return key;
}

static inline bool
plan_one_sided(const struct direct_view *view, struct plan *plan, unsigned int access)
{
	const struct send_wqe *wqe = plan->wqe;
	const struct ibv_sge range = {wqe->remote_addr, wqe->length, wqe->rkey};

	return (view->terms.access & access) != 0 &&
	       (wqe->length == 0 ||
		add_remote(view, plan, &range, access, plan->offset, plan->copy.length) != NULL);
}

/* Whether fewer than "limit" records wait. The peer's line is read only if they seem to. */
static inline bool
has_fewer_records(struct direct_view *view, const struct plan *plan, uint32_t limit)
{
	if (plan->record - view->reaped >= limit)
		view->reaped = view->qp->reaped;
	return plan->record - view->reaped < limit;
}

static inline const struct recv_wqe *
receive_at(const struct direct_view *view, uint32_t index)
{
	return (const void *)(shared_receives(view->qp, &view->terms) +
			      (size_t)(index & view->terms.receive_mask) *
				      view->terms.receive_stride);
}

static inline enum verdict
plan_record(struct direct_view *view, struct plan *plan)
{
	plan->takes_receive = true;
	plan->record = atomic_load_explicit(&view->qp->produced, memory_order_relaxed);
	/* Pairs with the peer's post: the receives before that index are whole. */
	if ((int32_t)(view->posted - plan->sequence.receive) <= 0)
		view->posted = atomic_load_explicit(&view->qp->posted, memory_order_acquire);
	if (unlikely((int32_t)(view->posted - plan->sequence.receive) <= 0))
		return VERDICT_NO_ROOM;
	return view->terms.record_limit > view->terms.receive_mask ||
			       has_fewer_records(view, plan, view->terms.record_limit) ?
		       VERDICT_DONE :
		       VERDICT_REFUSED;
}

static inline enum verdict
choose_place(struct direct_view *view, struct plan *plan, bool may_wait)
{
	bool can_copy = direct_peer_takes_copies(view->peer);
	uint32_t length = plan->wqe->length;

	if (length <= RTE_SIZEOF_FIELD(struct record, data)) {
		plan->place = DATA_IN_RECORD;
	} else if (length <= CELL_SIZE && view->cells != NULL &&
		   (!can_copy || !direct_peer_is_self(view->peer))) {
		if (has_fewer_records(view, plan, CELLS))
			plan->place = DATA_IN_CELL;
		else if (may_wait)
			return VERDICT_NO_ROOM;
	}
	return VERDICT_DONE;
}

static inline enum verdict
plan_send(struct direct_view *view, struct plan *plan, bool may_wait)
{
	uint32_t skip = plan->offset, left = plan->copy.length;
	enum verdict verdict = plan_record(view, plan);
	const struct recv_wqe *receive = receive_at(view, plan->sequence.receive);
	bool is_short = plan->wqe->length <= CELL_SIZE, is_shared = false;
	uint64_t room;

	if (unlikely(verdict != VERDICT_DONE))
		return verdict;
	read_unguarded(&room, &receive->length, sizeof(room));
	if (unlikely(room < plan->wqe->length))
		return VERDICT_REFUSED;
	for (uint32_t i = 0; left != 0; i++) {
		struct shared_key *key;
		struct ibv_sge sge;
		uint32_t piece;

		if (unlikely(i == view->terms.max_sge))
			return VERDICT_REFUSED;
		read_unguarded(&sge, &receive->sge[i], sizeof(sge));
		if (skip >= sge.length) {
			skip -= sge.length;
			continue;
		}
		piece = RTE_MIN(left, sge.length - skip);
		key = add_remote(view, plan, &sge, IBV_ACCESS_LOCAL_WRITE, skip, piece);
		if (unlikely(key == NULL))
			return VERDICT_REFUSED;
		/* If the block has been reused, this costs its next owner a needless look. */
		if (is_short && unlikely(!key->has_had_records))
			key->has_had_records = true;
		plan->met_unknown_memory |= is_short && key->memory == MEMORY_UNKNOWN;
		is_shared |= key->memory == MEMORY_SHARED;
		left -= piece;
		skip = 0;
	}
	if (is_shared || plan->met_unknown_memory)
		return VERDICT_DONE;
	return choose_place(view, plan, may_wait);
}

static inline struct address_range
remote_range(const struct direct_copy *copy)
{
	struct address_range range = {UINTPTR_MAX, 0};

	for (unsigned int i = 1; i <= copy->remote_count; i++) {
		uintptr_t start = (uintptr_t)copy->remote[i].iov_base;

		range.start = RTE_MIN(range.start, start);
		range.end = RTE_MAX(range.end, start + copy->remote[i].iov_len);
	}
	return range;
}

/* Whether it would overtake an earlier SEND to the same bytes, whose data is still in its record.
 */
static inline bool
overtakes_record(struct direct_view *view, const struct plan *plan)
{
	struct address_range range;

	if (likely(view->deferred_until == 0))
		return false;
	range = remote_range(&plan->copy);
	if (range.start >= view->deferred.end || view->deferred.start >= range.end)
		return false;
	if (view->qp->reaped < view->deferred_until && view->qp->reaped != view->qp->produced)
		return true;
	view->deferred_until = 0;
	return false;
}

static inline const struct alias *
find_alias(struct direct_view *view, const struct plan *plan)
{
	struct shared_key *key = plan->key;
	const struct extent extent = {&key->serial, key->serial, plan->grant.base,
				      plan->grant.length};
	const struct alias *alias = alias_find(view->peer, extent.serial);
	uint32_t length = plan->copy.length + view->bytes_to_come;

	view->bytes_to_come = 0;
	if (alias != NULL || extent.serial == 0 ||
	    likely(!alias_is_due(view->peer, &extent, length)))
		return alias;
	/* So far the grant and the serial are only guesses. */
	if (direct_revocations(view->peer) != view->revocations)
		return NULL;
	key->may_have_aliases = true;
	return alias_create(view->peer, &extent) ? alias_find(view->peer, extent.serial) : NULL;
}

static inline enum verdict
plan_remote(struct direct_view *view, struct plan *plan, bool may_wait)
{
	enum verdict verdict = VERDICT_REFUSED;

	switch (plan->wqe->opcode) {
	case IBV_WR_SEND:
	case IBV_WR_SEND_WITH_IMM:
		verdict = plan_send(view, plan, may_wait);
		break;
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		if (plan_one_sided(view, plan, IBV_ACCESS_REMOTE_WRITE))
			verdict = plan->wqe->opcode == IBV_WR_RDMA_WRITE ? VERDICT_DONE :
									   plan_record(view, plan);
		break;
	case IBV_WR_RDMA_READ:
		plan->copy.reads = true;
		if (view->terms.takes_reads && plan_one_sided(view, plan, IBV_ACCESS_REMOTE_READ))
			verdict = VERDICT_DONE;
		break;
	default:
		break;
	}
	if (verdict != VERDICT_DONE || plan->place != DATA_IN_PLACE || plan->copy.length == 0)
		return verdict;
	if (plan->copy.remote_count == 1 && plan->copy.guard != 0 &&
	    !direct_peer_is_self(view->peer))
		plan->copy.alias = find_alias(view, plan);
	view->has_used_alias = plan->copy.alias != NULL;
	if (unlikely(!direct_peer_takes_copies(view->peer)) && plan->copy.alias == NULL)
		return VERDICT_REFUSED;
	return overtakes_record(view, plan) ? VERDICT_NO_ROOM : VERDICT_DONE;
}

/* The whole list is checked for each copy, so that a bad one fails before any of it is sent. */
static inline bool
plan_local(struct lane *lane, struct net_qp *qp, struct plan *plan)
{
	struct send_wqe *wqe = plan->wqe;

	if (unlikely(wqe->length != plan->copy.length) &&
	    !qp_map_request(lane, qp, wqe, 0, wqe->length, &plan->local))
		return false;
	return qp_map_request(lane, qp, wqe, plan->offset, plan->copy.length, &plan->local);
}

/* Doing them. */

static inline bool
is_worth_sharing(const struct direct_view *view, const struct direct_copy *copy)
{
	return unlikely(copy->length >= SHARED_COPY) && !direct_peer_is_self(view->peer) &&
	       copy->alias == NULL;
}

static inline enum verdict
copy_in_place(struct direct_view *view, struct plan *plan, bool is_last)
{
	struct direct_copy *copy = &plan->copy;
	const struct iovec *end = &copy->remote[copy->remote_count];

	copy->local_count = plan->local.count;
	for (unsigned int i = 0; i < plan->local.count; i++)
		copy->local[i + 1] =
			(struct iovec){plan->local.piece[i].at, plan->local.piece[i].len};
	if (is_last && verb_table[plan->wqe->opcode].completion == IBV_WC_RDMA_WRITE)
		copy->tail = last_word_size((uintptr_t)end->iov_base + end->iov_len, end->iov_len);
	switch (is_worth_sharing(view, copy) ? copier_copy(view->peer, copy, view->terms.peer_qpn,
							   plan->marks, view->revocations) :
					       direct_copy(view->peer, copy)) {
	case COPY_DONE:
		return VERDICT_DONE;
	case COPY_GUARD_REPLACED:
		return VERDICT_STALE;
	default:
		return VERDICT_REFUSED;
	}
}

static inline bool
commit_record(struct direct_view *view, struct plan *plan)
{
	struct record *record = &view->qp->records[plan->record & view->terms.receive_mask];
	uint64_t unused = stamp_before(&view->terms, plan->record);
	const struct send_wqe *wqe = plan->wqe;
	uint8_t *data = plan->place == DATA_IN_CELL ?
				view->cells + plan->record % CELLS * CELL_SIZE :
				record->data;

	if (plan->place != DATA_IN_PLACE && unlikely(!user_read_within_gate(data, &plan->local)))
		return false;
	record->length = wqe->length;
	record->imm_data = wqe->opcode != IBV_WR_SEND ? wqe->last_word : 0;
	record->opcode = wqe->opcode;
	record->place = plan->place;
	record->met_unknown_memory = plan->met_unknown_memory;
	if (unlikely(!atomic_compare_exchange_strong(&record->stamp, &unused, plan->record + 1)))
		return false;
	atomic_store_explicit(&view->qp->produced, plan->record + 1, memory_order_relaxed);
	if (plan->place != DATA_IN_PLACE) {
		struct address_range range = remote_range(&plan->copy);

		if (view->deferred_until > view->reaped) {
			range.start = RTE_MIN(range.start, view->deferred.start);
			range.end = RTE_MAX(range.end, view->deferred.end);
		}
		view->deferred = range;
		view->deferred_until = plan->record + 1;
	}
	plan->sequence.receive++;
	return true;
}

static __rte_noinline void
send_event(struct direct_view *view, uint32_t armed)
{
	struct direct_node *node = view->peer->node;
	uint32_t firing = CQ_FIRING + node->self.member;
	bool is_sent;

	/* The program may raise the arming meanwhile, and another may disarm it. */
	while (!atomic_compare_exchange_strong(&view->cq->arming, &armed, firing))
		if (armed != CQ_ARMED_FOR_ALL)
			return;
	is_sent = event_send(&node->event_sender, &view->cq->channel);
	if (is_sent) {
		atomic_compare_exchange_strong(&view->cq->arming, &firing, CQ_DISARMED);
	} else {
		view->cq->arming = CQ_OWED_EVENT;
		direct_alert(view->peer);
	}
}

/* All sequentially consistent: either the peer's next look finds the record, or we find its arming.
 */
static inline void
announce_record(struct direct_view *view, const struct send_wqe *wqe)
{
	struct shared_cq *cq = view->cq;
	unsigned int word = view->terms.cq_bit / 64;
	uint32_t arming;

	if ((cq->words[word] & direct_mark(view->terms.cq_bit)) == 0)
		cq->words[word] |= direct_mark(view->terms.cq_bit);
	if ((cq->summary & direct_mark(word)) == 0)
		cq->summary |= direct_mark(word);
	arming = cq->arming;
	if (cq_arming_fires(arming, (wqe->flags & IBV_SEND_SOLICITED) != 0))
		send_event(view, arming);
}

static inline void
add_count(struct direct_view *view, enum direct_count which, uint64_t amount)
{
	_Atomic uint64_t *counts[] = {&view->qp->counts[which], &view->slot->counts[which]};

	for (unsigned int i = 0; i < RTE_DIM(counts); i++)
		atomic_store_explicit(
			counts[i], atomic_load_explicit(counts[i], memory_order_relaxed) + amount,
			memory_order_relaxed);
}

/* The bytes of a message's frames, whose first and last have these operations. */
static inline uint64_t
frame_bytes(const struct net_qp *qp, const struct plan *plan, const uint8_t operation[POSITIONS])
{
	const struct header_template *header = &qp->path.header;
	uint32_t length = plan->wqe->length;

	if (plan->packets == 1)
		return template_frame_len(header, qp->service | operation[POSITION_ONLY], length);
	return template_frame_len(header, qp->service | operation[POSITION_FIRST], 0) +
	       (uint64_t)(plan->packets - 2) *
		       template_frame_len(header, qp->service | operation[POSITION_MIDDLE], 0) +
	       template_frame_len(header, qp->service | operation[POSITION_LAST], length);
}

/* Both ends count the packets that it would have been, but for ACKs. */
static inline void
count(struct net_qp *qp, struct direct_view *view, const struct plan *plan)
{
	const struct verb *verb = &verb_table[plan->wqe->opcode];
	uint64_t packets = plan->packets, bytes;

	if (plan->copy.reads) {
		bytes = frame_bytes(qp, plan, read_responses);
		add_count(view, COUNT_READS, 1);
		add_count(view, COUNT_PACKETS_OUT, packets);
		add_count(view, COUNT_BYTES_OUT, bytes);
		qp_count(qp, STAT_RCVD_PKTS, packets);
		qp_count(qp, STAT_RCVD_BYTES, bytes);
		packets = 1;
		bytes = template_frame_len(&qp->path.header, qp->service | OP_READ, 0);
	} else {
		bytes = frame_bytes(qp, plan, verb->operation);
		if (verb->completion == IBV_WC_RDMA_WRITE)
			add_count(view, COUNT_WRITES, 1);
	}
	add_count(view, COUNT_PACKETS_IN, packets);
	add_count(view, COUNT_BYTES_IN, bytes);
	qp_count(qp, STAT_SENT_PKTS, packets);
	qp_count(qp, STAT_SENT_BYTES, bytes);
	lane_count(qp->lane, STAT_DIRECT_REQUESTS);
}

/* Between direct_enter() and direct_leave(). */
static inline enum verdict
perform(struct net_qp *qp, struct direct_view *view, struct plan *plan)
{
	bool is_last = plan->offset + plan->copy.length == plan->wqe->length;
	union sequence ours = plan->sequence, found = ours;
	enum verdict verdict = VERDICT_DONE;

	ours.turn = TURN_OF_INITIATOR;
	if (unlikely(!atomic_compare_exchange_strong(&view->qp->sequence, &found.bits, ours.bits)))
		return VERDICT_STALE;
	if (plan->place == DATA_IN_PLACE && plan->copy.length != 0)
		verdict = copy_in_place(view, plan, is_last);
	if (verdict == VERDICT_DONE && is_last && plan->takes_receive && !commit_record(view, plan))
		verdict = VERDICT_REFUSED;
	if (likely(verdict == VERDICT_DONE) && is_last) {
		plan->sequence.psn += plan->packets;
		count(qp, view, plan);
	}
	/* Pairs with the responder's take_turn(). */
	atomic_store_explicit(&view->qp->sequence, plan->sequence.bits, memory_order_release);
	if (verdict == VERDICT_DONE && is_last && plan->takes_receive) {
		announce_record(view, plan->wqe);
		__builtin_prefetch(receive_at(view, plan->sequence.receive));
	}
	return verdict;
}

/* Asked first, lest a request that must go as frames take a cache line from the responder. */
static inline bool
is_offered(const struct direct_view *view, enum ibv_wr_opcode opcode)
{
	if (opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_READ)
		return true;
	return view->terms.record_limit != 0 &&
	       (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
		opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
}

static inline enum verdict
try_part(struct lane *lane, struct net_qp *qp, struct plan *plan, bool may_wait)
{
	struct direct_view *view = &qp->direct->view;
	enum verdict verdict;

	if (unlikely(!direct_sees_peer(qp) || !is_offered(view, plan->wqe->opcode)))
		return VERDICT_REFUSED;
	plan->sequence.bits = view->qp->sequence;
	if (unlikely(plan->sequence.psn != (qp->req.acked_psn & PSN_MASK) ||
		     plan->sequence.turn != TURN_OF_NOBODY))
		return VERDICT_REFUSED;
	plan->marks = direct_mark(qp->direct->terms.peer_qpn);
	plan->takes_receive = plan->met_unknown_memory = plan->copy.reads = false;
	plan->place = DATA_IN_PLACE;
	plan->copy.tail = plan->copy.remote_count = 0;
	plan->copy.alias = NULL;
	plan->copy.length = RTE_MIN(plan->wqe->length - plan->offset, (uint32_t)LONGEST_COPY);
	plan->copy.guard = view->peer->header->guard;
	verdict = plan_remote(view, plan, may_wait);
	if (unlikely(verdict != VERDICT_DONE))
		return direct_revocations(view->peer) != view->revocations ? VERDICT_STALE :
									     verdict;
	if (unlikely(!plan_local(lane, qp, plan) || direct_peer_thread(view->peer) == 0))
		return VERDICT_REFUSED;
	/* The gate first: it may have to wait, and we must not keep our target waiting meanwhile.
	 */
	if (unlikely(!user_enter_gate(lane, &plan->local))) {
		verdict = VERDICT_REFUSED;
	} else if (unlikely(
			   !direct_enter(view->peer, view->slot, plan->marks, view->revocations))) {
		verdict = VERDICT_STALE;
	} else {
		verdict = perform(qp, view, plan);
		direct_leave(view->slot);
	}
	memory_gate_leave(&lane_state(lane)->gate);
	return verdict;
}

enum verdict
direct_execute(struct lane *lane, struct net_qp *qp, bool may_wait)
{
	struct plan whole, *plan = &whole;
	unsigned int tries = 0;

	plan->wqe = work_queue_oldest(&qp->sq);
	plan->packets = qp_packets_for(qp, plan->wqe->length);
	plan->offset = 0;
	/* Of a READ, the first parts may have been asked for and answered. */
	if (unlikely(plan->wqe->kind == VERB_LOCAL ||
		     (qp_has_started_requests(qp) && plan->wqe->psn != qp->req.acked_psn)))
		return VERDICT_REFUSED;
	for (;;) {
		enum verdict verdict = try_part(lane, qp, plan, may_wait);

		if (verdict == VERDICT_STALE && ++tries < TRIES)
			continue;
		if (verdict != VERDICT_DONE)
			return verdict == VERDICT_STALE ? VERDICT_REFUSED : verdict;
		plan->offset += plan->copy.length;
		if (plan->offset == plan->wqe->length)
			return VERDICT_DONE;
		tries = 0;
	}
}
