/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_CQ_H
#define NET_RDMA_TRANSPORT_CQ_H

/*
 * A completion queue: a ring whose indices run free. While one lane fills it, that lane's lock is
 * all that the producer needs. Once it is shared, lanes stage their completions and publish them
 * under the producers' lock, a burst at a time. A CQ with a channel always works that way, so that
 * the same lock settles whether a completion came before or after the arming.
 *
 * As on hardware, it is polling a completion that frees its request's slot. So a CQ that is as
 * large as its work queues cannot overrun.
 */

#include "transport/context.h"

enum cq_arming {
	CQ_DISARMED,
	CQ_ARMED_FOR_SOLICITED,
	CQ_ARMED_FOR_ALL,
	/* An initiator of the direct path has disarmed it, and the event is yet to be raised. */
	CQ_OWED_EVENT = 0x100, /* which could not be sent, so that its owner must raise it */
	CQ_FIRING = 0x200,     /* and the member that is sending the event */
};

static inline bool
cq_arming_fires(uint32_t arming, bool solicited)
{
	return arming == CQ_ARMED_FOR_ALL || (solicited && arming == CQ_ARMED_FOR_SOLICITED);
}

struct cq_entry {
	struct ibv_wc wc;
	struct held_slots slots;
};

struct cq_ring {
	struct cq_entry *entries;
	uint64_t *times; /* NULL unless the CQ keeps them */
	uint32_t mask;
	uint32_t capacity;
};

struct net_cq {
	struct prdma_cq core;
	struct cq_ring ring;
	struct lane_users users;
	atomic_bool overrun;
	struct direct_cq *_Atomic direct; /* NULL unless initiators may leave it records */
	struct lane *side_lane;		  /* of the RC and UC QPs that receive into it, or NULL */

	alignas(RTE_CACHE_LINE_SIZE) atomic_uint produced;
	uint32_t known_consumed; /* spares the producer a look at the consumer's line */
	struct fair_lock producers;
	_Atomic uint32_t *arming; /* the next, or its place in shared memory */
	_Atomic uint32_t own_arming;

	alignas(RTE_CACHE_LINE_SIZE) atomic_uint consumed;
	struct fair_lock consumers;
};

static inline struct net_cq *
net_cq_of(struct prdma_cq *cq)
{
	return container_of(cq, struct net_cq, core);
}

int net_create_cq(struct prdma_cq *core);
int net_destroy_cq(struct prdma_cq *core);
int net_resize_cq(struct prdma_cq *core, uint32_t cqe);
int net_poll_cq(struct prdma_cq *core, int room, struct ibv_wc *wc, uint64_t *ns);
void net_discard_completions(struct prdma_cq *core, uint32_t qp_num);
int net_req_notify_cq(struct prdma_cq *core, bool solicited_only);

#define ANY_QP UINT32_MAX

/* Frees now what one QP's completions hold of a queue, which may then go before they are polled. */
void cq_free_slots(struct net_cq *cq, const atomic_uint *freed, uint32_t qp_num);

static inline void
slots_free(struct held_slots slots)
{
	/* Pairs with slots_taken(): whoever reuses a slot finds room in the CQ too. */
	if (likely(slots.freed != NULL))
		atomic_fetch_add_explicit(slots.freed, slots.count, memory_order_release);
}

/* How many of a queue's slots before the index "end" are not yet free. */
static inline uint32_t
slots_taken(uint32_t end, const atomic_uint *freed)
{
	return end - atomic_load_explicit(freed, memory_order_acquire);
}

/* For a completion that will never be polled: frees its slots, and its mbuf if it has one. */
__rte_cold void cq_forget(struct held_slots slots, struct rte_mbuf *mbuf);

/* For a ring that looks full. Returns false if it is, having failed the CQ and the QP. */
bool cq_make_room(struct lane *lane, struct net_cq *cq, struct net_qp *qp);

/* As a whole, it would be built on the stack and read back in wider words, which stalls. */
static __rte_always_inline void
copy_completion(struct ibv_wc *to, const struct ibv_wc *from)
{
	to->wr_id = from->wr_id;
	to->status = from->status;
	to->opcode = from->opcode;
	to->vendor_err = from->vendor_err;
	to->byte_len = from->byte_len;
	to->imm_data = from->imm_data;
	to->qp_num = from->qp_num;
	to->src_qp = from->src_qp;
	to->wc_flags = from->wc_flags;
	to->pkey_index = from->pkey_index;
	to->slid = from->slid;
	to->sl = from->sl;
	to->dlid_path_bits = from->dlid_path_bits;
}

static inline void
cq_store(struct lane *lane, struct net_cq *cq, struct net_qp *qp, const struct ibv_wc *wc,
	 struct held_slots slots)
{
	uint32_t produced = atomic_load_explicit(&cq->produced, memory_order_relaxed);
	const struct cq_ring *ring = &cq->ring;
	struct cq_entry *entry;

	if (unlikely(produced - cq->known_consumed >= ring->capacity) &&
	    !cq_make_room(lane, cq, qp)) {
		cq_forget(slots, prdma_wc_mbuf(wc));
		return;
	}
	entry = &ring->entries[produced & ring->mask];
	copy_completion(&entry->wc, wc);
	entry->slots = slots;
	if (unlikely(ring->times != NULL))
		ring->times[produced & ring->mask] = lane->now;
	/* Releases the entry, and the data that it tells of, to net_poll_cq(). */
	atomic_store_explicit(&cq->produced, produced + 1, memory_order_release);
}

static inline void
cq_push(struct lane *lane, struct net_cq *cq, struct net_qp *qp, const struct ibv_wc *wc,
	struct held_slots slots, bool solicited)
{
	struct staged_completion *staged;

	if (likely(!lane_users_are_many(&cq->users))) {
		cq_store(lane, cq, qp, wc, slots);
		return;
	}
	if (lane->staged_count == LANE_STAGED_COMPLETIONS)
		lane_publish_completions(lane);
	staged = &lane_state(lane)->staged[lane->staged_count++];
	staged->cq = cq;
	staged->qp = qp;
	copy_completion(&staged->wc, wc);
	staged->slots = slots;
	staged->solicited = solicited;
}

#endif /* NET_RDMA_TRANSPORT_CQ_H */
