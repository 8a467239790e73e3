/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_mbuf.h>

#include "transport/received_mbuf.h"

enum {
	/* No message starts with fewer left in its pool: the port needs them for Rx and ACKs. */
	POOL_RESERVE = 4 * LINK_BURST,
};

int
received_mbuf_prepare(struct net_qp *qp)
{
	const struct prdma_device *dev = qp->core.obj.dev;

	if (dev->sharing != NULL)
		return REFUSE(EOPNOTSUPP,
			      "%s: frames on a fabric or a served port are not mbufs: post "
			      "receives, or give the program a port of its own",
			      dev->name);
	/* The lane reads a frame until it has parsed the next, so a poller must not have it yet. */
	lane_users_share(&qp->recv_cq->users);
	return 0;
}

bool
received_mbuf_is_full(const struct net_qp *qp)
{
	return qp->first_mbuf->nb_segs == qp->max_recv_sge;
}

/* rte_mempool_avail_count() reads every lcore's cache, and counts mbufs that we cannot get. */
static inline bool
pool_has(struct rte_mempool *pool, uint32_t wanted)
{
	const struct rte_mempool_cache *cache = rte_mempool_default_cache(pool, rte_lcore_id());
	uint32_t cached = cache != NULL ? cache->len : 0;

	return cached >= wanted ||
	       cached + rte_mempool_get_ops(pool->ops_index)->get_count(pool) >= wanted;
}

/*
 * A message that has begun cannot be put off, so it starts only if there is enough for its end, and
 * may then use half of the reserve.
 */
static inline bool
pool_can_spare(struct rte_mempool *pool, const struct net_qp *qp, const struct packet *pkt)
{
	uint32_t reserve = RTE_MIN(pool->size / 8, (uint32_t)POOL_RESERVE);

	if ((pkt->flags & IS_FIRST) == 0)
		return pool_has(pool, reserve / 2);
	if ((pkt->flags & IS_LAST) == 0)
		reserve += RTE_MIN(pool->size / 4, qp->max_recv_sge);
	return pool_has(pool, reserve);
}

/* The frame's own mbuf, unless others have a use for it as it is. */
static inline struct rte_mbuf *
mbuf_to_keep(const struct link *link, const struct packet *pkt)
{
	struct rte_mbuf *mbuf;

	if (!link->lends_mbufs || packet_qpn(pkt) == PRDMA_MULTICAST_QPN)
		return NULL;
	mbuf = pkt->frame->buffer;
	return mbuf != NULL && rte_mbuf_refcnt_read(mbuf) == 1 ? mbuf : NULL;
}

static struct rte_mbuf *
copy_frame(struct rte_mempool *pool, const struct packet *pkt)
{
	size_t len = RTE_PTR_DIFF(pkt->payload, pkt->eth) + pkt->payload_len;
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);

	if (mbuf == NULL || len > rte_pktmbuf_tailroom(mbuf)) {
		rte_pktmbuf_free(mbuf);
		return NULL;
	}
	memcpy(rte_pktmbuf_mtod(mbuf, void *), pkt->eth, len);
	return mbuf;
}

/* An mbuf whose data is the payload, with the frame's headers before it; or NULL. */
static inline struct rte_mbuf *
take_payload(const struct link *link, const struct net_qp *qp, const struct packet *pkt)
{
	struct rte_mbuf *mbuf = mbuf_to_keep(link, pkt);

	if (unlikely(!pool_can_spare(mbuf != NULL ? mbuf->pool : link->pool, qp, pkt)))
		return NULL;
	if (likely(mbuf != NULL))
		pkt->frame->buffer = NULL;
	else if ((mbuf = copy_frame(link->pool, pkt)) == NULL)
		return NULL;
	mbuf->data_off += RTE_PTR_DIFF(pkt->payload, pkt->eth);
	mbuf->pkt_len = mbuf->data_len = pkt->payload_len;
	/* They describe the frame. From a virtual port, some are even its sender's. */
	mbuf->packet_type = RTE_PTYPE_UNKNOWN;
	mbuf->ol_flags &= ~RTE_MBUF_F_TX_OFFLOAD_MASK;
	return mbuf;
}

bool
received_mbuf_append(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct rte_mbuf *mbuf = take_payload(lane->link, qp, pkt);

	if (unlikely(mbuf == NULL))
		return false;
	if (qp->first_mbuf == NULL) {
		qp->first_mbuf = mbuf;
	} else {
		qp->resp.last_mbuf->next = mbuf;
		qp->first_mbuf->nb_segs++;
		qp->first_mbuf->pkt_len += mbuf->data_len;
	}
	qp->resp.last_mbuf = mbuf;
	return true;
}

static __rte_always_inline void
complete(struct net_qp *qp, const struct packet *last, uint32_t src_qp, uint8_t sl)
{
	struct recv_wqe *wqe = work_queue_oldest(&qp->rq);
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = qp->first_mbuf->pkt_len,
		.src_qp = src_qp,
		.wc_flags = PRDMA_WC_WITH_MBUF,
		.sl = sl,
	};

	wqe->wr_id = (uintptr_t)qp->first_mbuf;
	qp->first_mbuf = NULL;
	qp_complete_recv(qp, &wc, last);
	wqe->wr_id = 0;
}

void
received_mbuf_complete(struct net_qp *qp, const struct packet *last)
{
	complete(qp, last, 0, 0);
}

enum net_stat
received_mbuf_datagram(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
		       uint32_t src_qp, uint8_t sl)
{
	if (unlikely(!received_mbuf_append(lane, qp, pkt)))
		return STAT_DROP_NO_BUFFER;
	qp->first_mbuf->tx_offload = rte_mbuf_tx_offload(RTE_PTR_DIFF(pkt->network, pkt->eth),
							 pkt->transport - pkt->network,
							 pkt->payload - pkt->transport, 0, 0, 0, 0);
	complete(qp, pkt, src_qp, sl);
	return STAT_NONE;
}

void
received_mbuf_drop(struct net_qp *qp)
{
	rte_pktmbuf_free(qp->first_mbuf);
	qp->first_mbuf = NULL;
}
