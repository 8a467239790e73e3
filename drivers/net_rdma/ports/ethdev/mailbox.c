/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "ports/ethdev/mailbox.h"
#include "base/mem.h"

int
mailbox_init(struct mailbox *box, unsigned int size, int numa_node)
{
	box->ring = prdma_mem_alloc("a lane's inbox", rte_ring_get_memsize(size), numa_node);
	if (box->ring == NULL)
		return -ENOMEM;
	return rte_ring_init(box->ring, "prdma_inbox", size, RING_F_SP_ENQ | RING_F_SC_DEQ);
}

void
mailbox_close(struct mailbox *box)
{
	struct rte_mbuf *mbuf;

	fair_lock(&box->producers);
	box->closed = true;
	fair_unlock(&box->producers);
	while (box->ring != NULL && mailbox_take(box, &mbuf, 1) != 0)
		rte_pktmbuf_free(mbuf);
}

void
mailbox_fini(struct mailbox *box)
{
	prdma_mem_free(box->ring);
}

void
mailbox_set_sleeper(struct mailbox *box, struct sleeper *sleeper)
{
	fair_lock(&box->producers);
	box->sleeper = sleeper;
	fair_unlock(&box->producers);
}

unsigned int
mailbox_put(struct mailbox *box, struct rte_mbuf **mbufs, unsigned int count)
{
	struct sleeper *sleeper;
	unsigned int taken = 0;

	fair_lock(&box->producers);
	if (likely(!box->closed))
		taken = rte_ring_sp_enqueue_burst(box->ring, (void **)mbufs, count, NULL);
	sleeper = box->sleeper;
	fair_unlock(&box->producers);
	if (unlikely(sleeper != NULL))
		sleeper_wake_by(sleeper, 0);
	if (unlikely(taken != count))
		rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
	return count - taken;
}

unsigned int
mailbox_put_copy(struct mailbox *box, const struct rte_mbuf *mbuf, struct rte_mempool *pool)
{
	struct rte_mbuf *copy = NULL;

	fair_lock(&box->producers);
	if (!box->closed)
		copy = rte_pktmbuf_copy(mbuf, pool, 0, UINT32_MAX);
	fair_unlock(&box->producers);
	return copy != NULL ? mailbox_put(box, &copy, 1) : 1;
}
