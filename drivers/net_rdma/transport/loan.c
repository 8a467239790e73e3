/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_eal.h>
#include <rte_memory.h>

#include "base/mem.h"
#include "transport/emit.h"

/* The sum of one packet is over sooner than the memory can answer for the next. */
enum {
	PACKETS_AHEAD = 2
};

/* What a region in DPDK's memory knows of its loans. */
struct loan_book {
	uintptr_t page_mask; /* a NIC may have been given each hugepage apart */
	bool is_external;
	struct {
		alignas(RTE_CACHE_LINE_SIZE) uint64_t newest;
	} lanes[]; /* each under its lane's lock */
};

struct loan_book *
loan_book_open(const struct transport *transport, const struct region *region)
{
	const uint8_t *start = (const uint8_t *)region->grant.base;
	const struct rte_memseg_list *list;
	struct loan_book *book;

	/* Without a watch, the pages need not be there at all. */
	if (region->watch == NULL || region->grant.length < LINK_LEAST_LOAN)
		return NULL;
	list = rte_mem_virt2memseg_list(start);
	if (list == NULL || region->grant.length > list->len - RTE_PTR_DIFF(start, list->base_va))
		return NULL;
	book = prdma_mem_alloc("a region's loans",
			       sizeof(*book) + transport->core.lanes * sizeof(book->lanes[0]),
			       PRDMA_OUTSIDE_EAL_HEAP);
	if (book == NULL)
		return NULL;
	book->is_external = list->external;
	book->page_mask = !list->external && rte_eal_has_hugepages() ? ~(list->page_sz - 1) : 0;
	return book;
}

/* A tap may have been put in front since the loan was made. NULL once the links are freed. */
static inline struct link *
borrower_of(const struct lane *lane)
{
	struct link *link = lane->links;

	while (link != NULL && link->inner != NULL)
		link = link->inner;
	return link;
}

static void
recall(struct lane *lane, uint64_t loan)
{
	struct link *link = borrower_of(lane);

	if (link == NULL || loan <= link->loans_ended)
		return;
	if (lane->link != NULL && lane->tx_count != 0)
		lane_flush(lane);
	link->ops->recall(link, loan);
	link->loans_ended = loan;
}

void
loan_book_close(struct transport *transport, struct loan_book *book)
{
	if (book == NULL)
		return;
	for (unsigned int i = 0; i < transport->core.lanes; i++) {
		struct lane *lane = &transport->lanes[i].lane;

		if (book->lanes[i].newest == 0)
			continue;
		lane_lock(lane);
		recall(lane, book->lanes[i].newest);
		lane_unlock(lane);
	}
	prdma_mem_free(book);
}

void
loan_end(struct net_qp *qp, const struct send_wqe *wqe)
{
	struct link *link = borrower_of(qp->lane);

	if (unlikely(qp->req.acked_psn < wqe->psn + wqe->packets))
		recall(qp->lane, wqe->newest_loan);
	else if (likely(link != NULL))
		link->loans_ended = RTE_MAX(link->loans_ended, wqe->newest_loan);
}

/*
 * If the source changes between the sum and the port's reading it, the peer drops the packet. So
 * the QP must be able to send it again, which it does by copy. The loss also stops loans for a
 * while, or a source that keeps changing would cost a timeout for each request.
 */
static inline bool
survives_a_change(const struct lane *lane, const struct net_qp *qp)
{
	const struct requester *req = &qp->req;

	return qp->reliable && req->next_psn == req->fresh_psn && req->retry_cnt != 0 &&
	       req->timeout != 0 && !lane_is_lossy(lane);
}

/* For a payload of one span, which has just been mapped. */
static inline struct loan_book *
book_for(const struct lane *lane, const struct send_wqe *wqe, uint32_t offset)
{
	const struct ibv_sge *sge = wqe->sge;
	const struct region *region;

	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	/* A deregistration may have unpublished the key since, and be waiting for this lane. */
	region = region_at(lane_transport(lane), sge->lkey);
	return region != NULL && !region->is_window && region->grant.key == sge->lkey ?
		       region->loans :
		       NULL;
}

static inline bool
is_within_reach(const struct link *link, const struct loan_book *book, const struct span *span)
{
	uintptr_t first = (uintptr_t)span->at, last = first + span->len - 1;

	return book != NULL && (!book->is_external || (link->traits & LINK_READS_BY_CPU)) &&
	       ((first ^ last) & book->page_mask) == 0;
}

/* A guess at a later payload of the QP, which takes each list for one run of virtual addresses. */
static inline const void *
later_source(const struct net_qp *qp, const struct send_wqe *wqe, uint32_t offset,
	     const struct span *span)
{
	uint32_t left = wqe->length - offset, index = qp->req.next;
	uintptr_t at = (uintptr_t)span->at;

	for (unsigned int i = 0; i < PACKETS_AHEAD; i++) {
		if (left > qp->mtu) {
			at += qp->mtu;
			left -= qp->mtu;
			continue;
		}
		wqe = work_queue_at(&qp->sq, ++index);
		if (index == qp->sq.posted || wqe->kind != VERB_STREAM ||
		    wqe->length < LINK_LEAST_LOAN || (wqe->flags & IBV_SEND_INLINE))
			break;
		at = wqe->sge->addr;
		left = wqe->length;
	}
	return (const void *)at;
}

bool
emit_on_loan(struct lane *lane, struct net_qp *qp, const struct outgoing *out, struct send_wqe *wqe,
	     uint32_t offset, const struct spans *payload)
{
	struct memory_gate *gate = &lane_state(lane)->gate;
	const struct span *span = payload->piece;
	uint32_t pad = pad_for(span->len), crc;
	struct link *link = lane->link;
	uint8_t *trailer = NULL;
	struct loan_book *book;
	rte_le32_t icrc;

	/* The sink is no frame of the link's. */
	if (out->payload_len < link->least_lent || payload->count != 1 ||
	    (wqe->flags & IBV_SEND_INLINE) || out->frame->buffer == NULL ||
	    !survives_a_change(lane, qp))
		return false;
	book = book_for(lane, wqe, offset);
	if (!is_within_reach(link, book, span))
		return false;

	/* Only a copy can be refused or guarded, so memory that may be gone is left to that. */
	if (memory_gate_enter(gate) && !fault_guard_is_on())
		trailer = link->ops->borrow(link, out->frame, out->payload, span->at, span->len);
	if (trailer == NULL) {
		memory_gate_leave(gate);
		return false;
	}
	crc = icrc_begin(lane->icrc, out->frame->data + qp->path.header.ip_offset, out->payload);
	crc = lane->icrc->sum_ahead(crc, span->at, span->len, later_source(qp, wqe, offset, span));
	memory_gate_leave(gate);

	/* One store for any pad: what it overshoots is the ICRC's place. */
	memset(trailer, 0, ICRC_LEN);
	icrc = icrc_finish(pad != 0 ? lane->icrc->sum(crc, trailer, pad) : crc);
	memcpy(trailer + pad, &icrc, sizeof(icrc));
	wqe->holds |= HOLDS_LOAN;
	wqe->newest_loan = book->lanes[lane->index].newest = link->loans;
	lane_count(lane, STAT_ZERO_COPY_PKTS);
	return true;
}
