/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_mbuf.h>

#include "transport/cq.h"
#include "transport/direct.h"

static size_t
ring_size(const struct prdma_cq *core, const struct cq_ring *ring)
{
	size_t entry = sizeof(*ring->entries) + (core->timestamps ? sizeof(*ring->times) : 0);

	return ((size_t)ring->mask + 1) * entry;
}

static int
make_ring(const struct prdma_cq *core, struct cq_ring *ring, uint32_t capacity)
{
	*ring = (struct cq_ring){.capacity = capacity, .mask = rte_align32pow2(capacity) - 1};
	ring->entries = prdma_mem_alloc_array("a CQ's entries", ring_size(core, ring),
					      core->obj.dev->numa_node);
	if (ring->entries == NULL)
		return -ENOMEM;
	if (core->timestamps)
		ring->times = (uint64_t *)(ring->entries + ring->mask + 1);
	return 0;
}

int
net_create_cq(struct prdma_cq *core)
{
	struct net_cq *cq = net_cq_of(core);

	atomic_init(&cq->users.many, core->notifies);
	cq->arming = &cq->own_arming;
	return make_ring(core, &cq->ring, core->ibv.cqe);
}

void
cq_forget(struct held_slots slots, struct rte_mbuf *mbuf)
{
	slots_free(slots);
	rte_pktmbuf_free(mbuf);
}

int
net_destroy_cq(struct prdma_cq *core)
{
	struct net_cq *cq = net_cq_of(core);

	if (cq->direct != NULL)
		direct_close_cq(cq);
	if (cq->side_lane != NULL) {
		lane_lock(transport_lane_of(core->obj.dev, 0));
		lane_state(cq->side_lane)->cq_count--;
		lane_unlock(transport_lane_of(core->obj.dev, 0));
	}
	for (uint32_t at = cq->consumed; at != cq->produced; at++)
		rte_pktmbuf_free(prdma_wc_mbuf(&cq->ring.entries[at & cq->ring.mask].wc));
	prdma_mem_free_array(cq->ring.entries, ring_size(core, &cq->ring));
	return 0;
}

static int
move_entries(struct net_cq *cq, struct cq_ring *to)
{
	const struct prdma_object *obj = &cq->core.obj;
	uint32_t first = atomic_load(&cq->consumed), end = atomic_load(&cq->produced);

	if (atomic_load(&cq->overrun))
		return REFUSE(EINVAL, "%s: cq %u has overrun, and can only be destroyed",
			      obj->dev->name, obj->res.id);
	if (end - first > to->capacity)
		return REFUSE(EINVAL, "%s: cq %u holds %u completions, more than a cqe of %u",
			      obj->dev->name, obj->res.id, end - first, to->capacity);
	for (uint32_t i = first; i != end; i++) {
		to->entries[i & to->mask] = cq->ring.entries[i & cq->ring.mask];
		if (to->times != NULL)
			to->times[i & to->mask] = cq->ring.times[i & cq->ring.mask];
	}
	RTE_SWAP(cq->ring, *to);
	return 0;
}

int
net_resize_cq(struct prdma_cq *core, uint32_t cqe)
{
	struct transport *transport = transport_of(core->obj.dev);
	struct net_cq *cq = net_cq_of(core);
	struct cq_ring other;
	int ret = make_ring(core, &other, cqe);

	if (ret != 0)
		return ret;
	transport_lock_lanes(transport);
	fair_lock(&cq->consumers);
	ret = move_entries(cq, &other);
	fair_unlock(&cq->consumers);
	transport_unlock_lanes(transport);
	prdma_mem_free_array(other.entries, ring_size(core, &other));
	return ret;
}

bool
cq_make_room(struct lane *lane, struct net_cq *cq, struct net_qp *qp)
{
	uint32_t produced = atomic_load_explicit(&cq->produced, memory_order_relaxed);

	/* After an overrun the ring always looks full, so no completion follows the gap. */
	if (!atomic_load_explicit(&cq->overrun, memory_order_relaxed)) {
		/* Pairs with consume(): the poller has finished with those entries. */
		cq->known_consumed = atomic_load_explicit(&cq->consumed, memory_order_acquire);
		if (produced - cq->known_consumed < cq->ring.capacity)
			return true;
		/* Pairs with the first load in net_poll_cq(). */
		atomic_store_explicit(&cq->overrun, true, memory_order_release);
		lane_count(lane, STAT_CQ_OVERRUNS);
		prdma_raise_cq_event(&cq->core, IBV_EVENT_CQ_ERR);
	}
	qp_lost_completion(qp, cq);
	return false;
}

int
net_req_notify_cq(struct prdma_cq *core, bool solicited_only)
{
	uint32_t wanted = solicited_only ? CQ_ARMED_FOR_SOLICITED : CQ_ARMED_FOR_ALL, was;
	struct net_cq *cq = net_cq_of(core);

	fair_lock(&cq->producers);
	was = *cq->arming;
	while (was != CQ_ARMED_FOR_ALL && !atomic_compare_exchange_weak(cq->arming, &was, wanted))
		;
	fair_unlock(&cq->producers);
	if (unlikely(was == CQ_OWED_EVENT))
		prdma_notify_cq(core);
	return 0;
}

/* Stores, in order, those of the staged completions that go to the same CQ as the first. */
static void
publish_to_one_cq(struct lane *lane, struct staged_completion *first, struct staged_completion *end)
{
	struct net_cq *cq = first->cq;
	bool solicited = false, notify;
	uint32_t arming;

	fair_lock(&cq->producers);
	for (struct staged_completion *staged = first; staged < end; staged++) {
		if (staged->cq != cq)
			continue;
		cq_store(lane, cq, staged->qp, &staged->wc, staged->slots);
		solicited |= staged->solicited || staged->wc.status != IBV_WC_SUCCESS;
		staged->cq = NULL;
	}
	arming = *cq->arming;
	notify = cq_arming_fires(arming, solicited) &&
		 atomic_compare_exchange_strong(cq->arming, &arming, CQ_DISARMED);
	fair_unlock(&cq->producers);
	if (notify)
		prdma_notify_cq(&cq->core);
}

void
lane_publish_completions(struct lane *lane)
{
	struct staged_completion *end = lane_state(lane)->staged + lane->staged_count;

	for (struct staged_completion *staged = lane_state(lane)->staged; staged < end; staged++)
		if (staged->cq != NULL)
			publish_to_one_cq(lane, staged, end);
	lane->staged_count = 0;
}

/*
 * Takes "count" entries from the index "first" on. Their slots are freed a run at a time, each only
 * once the ring has room for what may be posted in their place.
 */
static inline void
consume(struct net_cq *cq, uint32_t first, uint32_t count, struct ibv_wc *wc)
{
	const struct cq_entry *entries = cq->ring.entries;
	const uint32_t mask = cq->ring.mask, end = first + count;

	for (uint32_t at = first; at != end;) {
		const struct cq_entry *entry = &entries[at & mask];
		struct held_slots run = {entry->slots.freed};

		do {
			*wc++ = entry->wc;
			run.count += entry->slots.count;
			entry = &entries[++at & mask];
		} while (at != end && entry->slots.freed == run.freed);
		/* Pairs with cq_make_room(). */
		atomic_store_explicit(&cq->consumed, at, memory_order_release);
		slots_free(run);
	}
}

static __rte_noinline int
poll_ring(struct prdma_cq *core, int room, struct ibv_wc *wc, uint64_t *ns)
{
	struct net_cq *cq = net_cq_of(core);
	const struct cq_ring *ring = &cq->ring;
	/* Read first, so that an overrun is reported only after every entry before it. */
	bool overrun = atomic_load_explicit(&cq->overrun, memory_order_acquire);
	uint32_t consumed, count;

	if (atomic_load_explicit(&cq->produced, memory_order_relaxed) ==
	    atomic_load_explicit(&cq->consumed, memory_order_relaxed)) {
		if (likely(!overrun))
			return 0;
		return REFUSE_QUIETLY(
			EOVERFLOW,
			"%s: cq %u overran its %u entries: make it larger, or poll it "
			"sooner",
			core->obj.dev->name, core->obj.res.id, ring->capacity);
	}

	fair_lock(&cq->consumers);
	consumed = atomic_load_explicit(&cq->consumed, memory_order_relaxed);
	/* Pairs with cq_store(), as do the loads of the next two functions. */
	count = atomic_load_explicit(&cq->produced, memory_order_acquire) - consumed;
	count = RTE_MIN(count, (uint32_t)room);
	for (uint32_t i = 0; ns != NULL && i < count; i++)
		ns[i] = ring->times[(consumed + i) & ring->mask];
	consume(cq, consumed, count, wc);
	fair_unlock(&cq->consumers);
	return (int)count;
}

static __rte_noinline int
reap_and_poll(struct prdma_cq *core, int room, struct ibv_wc *wc, uint64_t *ns)
{
	struct net_cq *cq = net_cq_of(core);

	if (atomic_load_explicit(&cq->produced, memory_order_relaxed) -
		    atomic_load_explicit(&cq->consumed, memory_order_relaxed) <
	    (uint32_t)room)
		direct_reap(cq);
	return poll_ring(core, room, wc, ns);
}

int
net_poll_cq(struct prdma_cq *core, int room, struct ibv_wc *wc, uint64_t *ns)
{
	struct net_cq *cq = net_cq_of(core);

	if (unlikely(cq->direct != NULL))
		return reap_and_poll(core, room, wc, ns);
	if (atomic_load_explicit(&cq->produced, memory_order_relaxed) ==
		    atomic_load_explicit(&cq->consumed, memory_order_relaxed) &&
	    likely(!atomic_load_explicit(&cq->overrun, memory_order_relaxed)))
		return 0;
	return poll_ring(core, room, wc, ns);
}

void
cq_free_slots(struct net_cq *cq, const atomic_uint *freed, uint32_t qp_num)
{
	uint32_t at, end;

	fair_lock(&cq->consumers);
	end = atomic_load_explicit(&cq->produced, memory_order_acquire);
	for (at = atomic_load_explicit(&cq->consumed, memory_order_relaxed); at != end; at++) {
		struct cq_entry *entry = &cq->ring.entries[at & cq->ring.mask];

		if (entry->slots.freed == freed &&
		    (qp_num == ANY_QP || entry->wc.qp_num == qp_num)) {
			slots_free(entry->slots);
			entry->slots.freed = NULL;
		}
	}
	fair_unlock(&cq->consumers);
}

/* Those that stay move towards the newest, so to a producer this is only a poll. */
void
net_discard_completions(struct prdma_cq *core, uint32_t qp_num)
{
	struct net_cq *cq = net_cq_of(core);
	const struct cq_ring *ring = &cq->ring;
	uint32_t oldest, from, to;

	fair_lock(&cq->consumers);
	oldest = atomic_load_explicit(&cq->consumed, memory_order_relaxed);
	from = to = atomic_load_explicit(&cq->produced, memory_order_acquire);
	while (from-- != oldest) {
		const struct cq_entry *entry = &ring->entries[from & ring->mask];

		if (entry->wc.qp_num == qp_num)
			cq_forget(entry->slots, prdma_wc_mbuf(&entry->wc));
		if (entry->wc.qp_num == qp_num || --to == from)
			continue;
		ring->entries[to & ring->mask] = *entry;
		if (ring->times != NULL)
			ring->times[to & ring->mask] = ring->times[from & ring->mask];
	}
	atomic_store_explicit(&cq->consumed, to, memory_order_release);
	fair_unlock(&cq->consumers);
}
