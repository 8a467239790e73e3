/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Frames whose payload is an external buffer in registered memory, and getting that back. */

#include <string.h>

#include <rte_cycles.h>

#include "base/log.h"
#include "ports/ethdev/ethdev.h"

enum {
	/* References are taken so many at a time, since each taking is an atomic operation. */
	REFERENCE_BATCH = 64,
	PIECE_LINES = 3, /* the mbuf, and the start of its data */
	PAUSE_US = 20,
	/* At 25 Gb/s this empties a ring of the default size. */
	DRAIN_US = 1000,
	PORT_STOP_US = 2000000,
};

/*
 * The PMDs that send in order, and from which a frame can be got back. Others may hand it to
 * somebody else, as net_ring does, or have no way to empty one queue. None of these reads an IOVA.
 */
static const struct borrower {
	const char *pmd;
	bool by_cpu; /* it copies the frame within the burst */
} borrowers[] = {
	{"mlx5_pci"},
	{"mlx5_auxiliary"},
	{"net_af_packet", true},
};

void
ethdev_offer_loans(struct ethdev_link *eth)
{
	const struct port_config *config = eth->port->config;
	bool iova_is_va = rte_eal_iova_mode() == RTE_IOVA_VA;
	bool is_fit = config->zero_copy_mr == LOANS_ON && iova_is_va;

	for (const struct borrower *known = borrowers; known < borrowers + RTE_DIM(borrowers);
	     known++) {
		if (strcmp(known->pmd, eth->port->pmd) != 0)
			continue;
		is_fit = config->zero_copy_mr != LOANS_OFF;
		eth->link.traits |= known->by_cpu ? LINK_READS_BY_CPU : 0;
	}
	/* An application may keep the frames of an embedded port for as long as it likes. */
	if (!is_fit || config->embed || eth->link.least_attached == 0 || eth->link.least_lent != 0)
		return;
	eth->link.least_lent = RTE_MAX(eth->link.least_attached, (uint32_t)LINK_LEAST_LOAN);
	/* The link's own reference is never dropped, so there is nothing to call back. */
	rte_mbuf_ext_refcnt_set(&eth->loans, 1);
	eth->iova_is_va = iova_is_va;
}

/* Those that the next frame will get, which have been round a Tx ring since they were touched. */
static inline void
prefetch_pieces(const struct rte_mempool_cache *cache)
{
	if (cache == NULL || cache->len < 2)
		return;
	for (unsigned int i = cache->len - 2; i < cache->len; i++)
		for (unsigned int line = 0; line < PIECE_LINES; line++)
			__builtin_prefetch(RTE_PTR_ADD(cache->objs[i], line * RTE_CACHE_LINE_SIZE),
					   1);
}

uint8_t *
ethdev_borrow(struct link *link, struct frame *frame, const uint8_t *at, uint8_t *data,
	      uint32_t len)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	struct rte_mbuf *head = frame->buffer, *pieces[2], *payload, *trailer;
	struct rte_mempool *pool = eth->port->pieces;
	struct rte_mempool_cache *cache = rte_mempool_default_cache(pool, rte_lcore_id());
	uint32_t head_len = at - frame->data;

	if ((frame->flags & (FRAME_TO_SELF | FRAME_ALSO_TO_SELF)) != 0 || !eth->has_queues ||
	    rte_mempool_generic_get(pool, (void **)pieces, RTE_DIM(pieces), cache) != 0)
		return NULL;
	prefetch_pieces(cache);
	if (unlikely(eth->spare_references == 0)) {
		rte_mbuf_ext_refcnt_update(&eth->loans, REFERENCE_BATCH);
		eth->spare_references = REFERENCE_BATCH;
	}
	eth->spare_references--;
	eth->attached_last = true;
	link->loans++;

	payload = pieces[0];
	trailer = pieces[1];
	head->data_len = head_len;
	head->nb_segs = 3;
	head->next = payload;
	payload->ol_flags = 0;
	rte_pktmbuf_attach_extbuf(payload, data, eth->iova_is_va ? (uintptr_t)data : RTE_BAD_IOVA,
				  len, &eth->loans);
	payload->data_len = len;
	payload->next = trailer;
	trailer->ol_flags = 0;
	trailer->data_off = 0;
	trailer->data_len = frame->len - head_len - len;
	return trailer->buf_addr;
}

/* How many loans have been freed. They are freed in order, so it is also the last one's number. */
static uint64_t
loans_freed(const struct ethdev_link *eth)
{
	/* Pairs with rte_pktmbuf_detach(), in a thread that may be stopping the port. */
	uint16_t references = __atomic_load_n(&eth->loans.refcnt, __ATOMIC_ACQUIRE);

	return eth->link.loans - (references - 1 - eth->spare_references);
}

static bool
is_on_loan(const struct ethdev_link *eth, const struct rte_mbuf *frame)
{
	return frame->next != NULL && RTE_MBUF_HAS_EXTBUF(frame->next) &&
	       frame->next->shinfo == &eth->loans;
}

/* The backlog has the newest loans. Their QPs take these frames for lost. */
static void
drop_from_backlog(struct ethdev_link *eth, uint64_t last)
{
	uint64_t loan = eth->link.loans;
	unsigned int kept = 0;

	for (unsigned int i = 0; i < eth->backlog_count; i++)
		loan -= is_on_loan(eth, eth->backlog[i]);
	for (unsigned int i = 0; i < eth->backlog_count; i++) {
		if (is_on_loan(eth, eth->backlog[i]) && ++loan <= last) {
			rte_pktmbuf_free(eth->backlog[i]);
			eth->link.stats[STAT_DROP_TX_STALLED]++;
		} else {
			eth->backlog[kept++] = eth->backlog[i];
		}
	}
	eth->backlog_count = kept;
	eth->link.has_backlog = kept != 0;
}

static bool
await_free(struct ethdev_link *eth, uint64_t loan, unsigned int limit_us)
{
	uint64_t deadline = rte_get_timer_cycles() + limit_us * rte_get_timer_hz() / US_PER_S;

	while (loans_freed(eth) < loan) {
		if (rte_get_timer_cycles() > deadline)
			return false;
		/* mlx5 lacks the first, and frees what it knows to be sent in the second. */
		if (eth->has_queues && rte_eth_tx_done_cleanup(eth->port_id, eth->queue, 0) < 0)
			rte_eth_tx_descriptor_status(eth->port_id, eth->queue, 0);
		rte_delay_us_block(PAUSE_US);
	}
	return true;
}

/*
 * A PMD may never free the last frames of an idle queue, and a NIC that is paused never sends them.
 * Stopping the queue settles both. The wait before it lets a healthy NIC send what other QPs have
 * in the ring.
 */
void
ethdev_recall(struct link *link, uint64_t loan)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	struct ethdev_port *port = eth->port;
	int ret;

	if (!eth->has_queues) {
		/* The port has been stopped, or another thread is about to do that. */
		drop_from_backlog(eth, link->loans);
		if (!await_free(eth, link->loans, PORT_STOP_US))
			PRDMA_LOG(ERR, "port %s still refers to registered memory after its stop",
				  port->name);
		return;
	}
	drop_from_backlog(eth, loan);
	if (await_free(eth, loan, DRAIN_US))
		return;
	ret = rte_eth_dev_tx_queue_stop(eth->port_id, eth->queue);
	if (ret == 0)
		ret = rte_eth_dev_tx_queue_start(eth->port_id, eth->queue);
	if (ret == 0) {
		PRDMA_LOG(INFO, "port %s: restarted Tx queue %u to get registered memory back",
			  port->name, eth->queue);
		return;
	}
	PRDMA_LOG(ERR,
		  "port %s is given up: it cannot restart Tx queue %u to give registered memory "
		  "back: %s; set zero_copy_mr=off",
		  port->name, eth->queue, rte_strerror(-ret));
	link->least_lent = 0;
	ethdev_lose(port);
}
