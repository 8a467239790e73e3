/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The fast path of an ethdev link. */

#include "ports/ethdev/ethdev.h"
#include "wire/stats.h"

/* In the pools that we take, the data follows the mbuf, so finding it reads nothing. */
static inline uint8_t *
data_of(const struct ethdev_link *eth, struct rte_mbuf *mbuf)
{
	return (uint8_t *)mbuf + eth->data_offset;
}

/* Replaces a chain by one mbuf. Returns NULL, having counted the drop, if it cannot. */
static __rte_noinline struct rte_mbuf *
flatten(struct ethdev_link *eth, struct rte_mbuf *chain)
{
	struct rte_mbuf *flat = NULL;

	if (chain->pkt_len + RTE_PKTMBUF_HEADROOM > rte_pktmbuf_data_room_size(eth->pool)) {
		eth->link.stats[STAT_DROP_TOO_LONG]++;
	} else {
		flat = rte_pktmbuf_copy(chain, eth->pool, 0, UINT32_MAX);
		if (flat == NULL)
			eth->link.stats[STAT_DROP_NO_BUFFER]++;
	}
	rte_pktmbuf_free(chain);
	return flat;
}

/* Returns false, having freed the mbuf, if the NIC found it damaged. */
static inline bool
heed_nic(struct ethdev_link *eth, struct rte_mbuf *mbuf, struct frame *frame)
{
	uint64_t ip_sum = mbuf->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK & eth->rx_verdicts;

	if (unlikely(ip_sum == RTE_MBUF_F_RX_IP_CKSUM_BAD) && ethdev_ip_sum_is_bad(mbuf)) {
		eth->link.stats[STAT_DROP_BAD_CHECKSUM]++;
		rte_pktmbuf_free(mbuf);
		return false;
	}
	if (ip_sum == RTE_MBUF_F_RX_IP_CKSUM_GOOD)
		frame->flags |= FRAME_IP_SUM_GOOD;
	if (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED)
		frame->flags |= FRAME_VLAN_STRIPPED;
	return true;
}

static __rte_noinline unsigned int
lend(struct ethdev_link *eth, struct rte_mbuf **mbufs, unsigned int count, struct frame *frames,
     uint16_t flags)
{
	unsigned int lent = 0;

	/* The first one's data is likely where ours would be, so it need not wait for the mbuf. */
	if (count != 0) {
		__builtin_prefetch(data_of(eth, mbufs[0]));
		__builtin_prefetch(data_of(eth, mbufs[0]) + RTE_CACHE_LINE_SIZE);
	}
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = mbufs[i];
		struct frame *frame = &frames[lent];

		if (unlikely(mbuf->nb_segs > 1) && (mbuf = flatten(eth, mbuf)) == NULL)
			continue;
		frame->data = rte_pktmbuf_mtod(mbuf, uint8_t *);
		frame->buffer = mbuf;
		frame->len = mbuf->data_len;
		frame->vlan_tci = mbuf->vlan_tci;
		frame->flags = flags;
		lent += (mbuf->ol_flags & eth->rx_verdicts) == 0 || heed_nic(eth, mbuf, frame);
	}
	return lent;
}

static inline unsigned int
take_from_wire(struct ethdev_link *eth, struct rte_mbuf **mbufs)
{
	if (likely(eth->has_queues))
		return rte_eth_rx_burst(eth->port_id, eth->queue, mbufs, LINK_BURST);
	if (eth->arrivals.ring == NULL)
		return 0;
	eth->link.stats[STAT_DROP_INPUT_FULL] += mailbox_take_losses(&eth->arrivals);
	return mailbox_take(&eth->arrivals, mbufs, LINK_BURST);
}

static __rte_noinline unsigned int
receive_from_any(struct ethdev_link *eth, struct frame *frames)
{
	struct rte_mbuf *mbufs[LINK_BURST];
	unsigned int count;

	if (mailbox_count(&eth->inbox) == 0)
		return lend(eth, mbufs, take_from_wire(eth, mbufs), frames, 0);

	/* The two sources take turns, so that neither starves the other. */
	eth->inbox_first = !eth->inbox_first;
	count = eth->inbox_first ? 0 : take_from_wire(eth, mbufs);
	if (count != 0)
		return lend(eth, mbufs, count, frames, 0);
	count = mailbox_take(&eth->inbox, mbufs, LINK_BURST);
	return lend(eth, mbufs, count, frames, FRAME_HANDED_OVER);
}

static unsigned int
receive(struct link *link, struct frame *frames)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	struct rte_mbuf *mbufs[LINK_BURST];
	unsigned int count;

	if (unlikely(mailbox_count(&eth->inbox) != 0 || !eth->has_queues))
		return receive_from_any(eth, frames);
	count = rte_eth_rx_burst(eth->port_id, eth->queue, mbufs, LINK_BURST);
	return count != 0 ? lend(eth, mbufs, count, frames, 0) : 0;
}

static void
hand_over(struct link *link, struct frame *frame, unsigned int lane)
{
	struct ethdev_link *eth = ethdev_link_of(link);

	eth->handover[eth->handover_count] = frame->buffer;
	eth->handover_to[eth->handover_count++] = lane;
	eth->handover_lanes |= UINT64_C(1) << lane;
	frame->buffer = NULL;
}

static void
post_to_inbox(struct ethdev_link *from, struct ethdev_link *to, struct rte_mbuf **mbufs,
	      unsigned int count)
{
	from->link.stats[STAT_DROP_HANDOVER_FULL] += mailbox_put(&to->inbox, mbufs, count);
}

static __rte_noinline void
deliver_handovers(struct ethdev_link *eth)
{
	for (; eth->handover_lanes != 0; eth->handover_lanes &= eth->handover_lanes - 1) {
		unsigned int lane = rte_bsf64(eth->handover_lanes), count = 0;
		struct rte_mbuf *mbufs[LINK_BURST];

		for (unsigned int i = 0; i < eth->handover_count; i++)
			if (eth->handover_to[i] == lane)
				mbufs[count++] = eth->handover[i];
		post_to_inbox(eth, &eth->port->links[lane], mbufs, count);
	}
	eth->handover_count = 0;
}

static void
release(struct link *link, struct frame *frames, unsigned int count)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	struct rte_mempool *pool = NULL;
	void *mbufs[LINK_BURST];
	unsigned int freed = 0;

	if (unlikely(eth->handover_count != 0))
		deliver_handovers(eth);
	/* rte_pktmbuf_free_bulk() for single segments, at half its cost. */
	for (unsigned int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf = frames[i].buffer;

		if (unlikely(mbuf == NULL || rte_pktmbuf_prefree_seg(mbuf) == NULL))
			continue;
		if (freed == 0)
			pool = mbuf->pool;
		if (likely(mbuf->pool == pool))
			mbufs[freed++] = mbuf;
		else
			rte_mbuf_raw_free(mbuf);
	}
	if (likely(freed != 0))
		rte_mempool_put_bulk(pool, mbufs, freed);
}

/*
 * An mbuf was last touched by whoever received it, so its lines are asked for a few frames before
 * they are written.
 */
static inline void
prefetch_for_building(const struct ethdev_link *eth, struct rte_mbuf *mbuf)
{
	uint8_t *data = data_of(eth, mbuf);

	__builtin_prefetch(mbuf, 1);
	__builtin_prefetch(data, 1);
	__builtin_prefetch(data + RTE_CACHE_LINE_SIZE, 1);
}

/* Spares are taken from the end, so new ones go beneath those that are already on their way. */
static __rte_noinline bool
restock(struct ethdev_link *eth)
{
	struct rte_mbuf *fresh[LINK_BURST];
	unsigned int count = RTE_MIN(RTE_DIM(eth->spares) - eth->spare_count, (size_t)LINK_BURST);

	if (rte_mempool_get_bulk(eth->pool, (void **)fresh, count) != 0) {
		count = 1;
		if (eth->spare_count != 0 || rte_mempool_get(eth->pool, (void **)fresh) != 0)
			return eth->spare_count != 0;
	}
	memmove(eth->spares + count, eth->spares, eth->spare_count * sizeof(struct rte_mbuf *));
	memcpy(eth->spares, fresh, count * sizeof(struct rte_mbuf *));
	eth->spare_count += count;
	return true;
}

/* Unlike rte_pktmbuf_reset(), this leaves alone the second cache line, which is as we need it. */
static inline void
prepare(struct rte_mbuf *mbuf, uint32_t len)
{
	mbuf->data_off = RTE_PKTMBUF_HEADROOM;
	mbuf->port = RTE_MBUF_PORT_INVALID;
	mbuf->ol_flags = 0;
	mbuf->packet_type = 0;
	mbuf->pkt_len = len;
	mbuf->data_len = len;
	mbuf->vlan_tci = 0;
}

static bool
reserve(struct link *link, struct frame *frame)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	struct rte_mbuf *mbuf;

	if (unlikely(frame->flags & FRAME_TO_SELF)) {
		/* Half of the inbox is left for what other lanes hand over. */
		if (mailbox_count(&eth->inbox) >= ETHDEV_INBOX / 2)
			return false;
	} else if (unlikely(eth->backlog_count + eth->reserved >=
			    ETHDEV_BACKLOG - ETHDEV_URGENT_ROOM)) {
		if ((frame->flags & FRAME_URGENT) == 0 ||
		    eth->backlog_count + eth->reserved >= ETHDEV_BACKLOG)
			return false;
	}
	if (unlikely(eth->spare_count <= ETHDEV_LOOKAHEAD) && !restock(eth))
		return false;

	mbuf = eth->spares[--eth->spare_count];
	if (likely(eth->spare_count >= ETHDEV_LOOKAHEAD))
		prefetch_for_building(eth, eth->spares[eth->spare_count - ETHDEV_LOOKAHEAD]);
	if (frame->len >= FRAME_HEAD_START && likely(eth->spare_count != 0)) {
		if (!eth->attached_last)
			frame_prefetch_body(data_of(eth, eth->spares[eth->spare_count - 1]), true);
		eth->attached_last = false;
	}
	prepare(mbuf, frame->len);
	frame->data = data_of(eth, mbuf);
	frame->buffer = mbuf;
	eth->reserved++;
	return true;
}

static unsigned int
reserve_alike(struct link *link, struct frame *frames, unsigned int count)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	const struct frame model = frames[-1];
	unsigned int left, data_offset = eth->data_offset;

	if (unlikely(eth->spare_count < count + ETHDEV_LOOKAHEAD))
		restock(eth);
	if (unlikely((model.flags & FRAME_TO_SELF) != 0 ||
		     eth->spare_count < count + ETHDEV_LOOKAHEAD ||
		     eth->backlog_count + eth->reserved + count >
			     ETHDEV_BACKLOG - ETHDEV_URGENT_ROOM))
		return link_reserve_one_by_one(link, frames, count);
	left = eth->spare_count;
	for (struct frame *frame = frames; frame < frames + count; frame++) {
		struct rte_mbuf *mbuf = eth->spares[--left];

		prefetch_for_building(eth, eth->spares[left - ETHDEV_LOOKAHEAD]);
		prepare(mbuf, model.len);
		*frame = model;
		frame->data = (uint8_t *)mbuf + data_offset;
		frame->buffer = mbuf;
	}
	eth->spare_count = left;
	eth->reserved += count;
	return count;
}

static __rte_noinline void
copy_to_first_lane(struct ethdev_link *eth, const struct rte_mbuf *mbuf)
{
	struct rte_mbuf *copy = rte_pktmbuf_copy(mbuf, eth->pool, 0, UINT32_MAX);

	if (copy != NULL)
		post_to_inbox(eth, &eth->port->links[0], &copy, 1);
	else
		eth->link.stats[STAT_DROP_NO_BUFFER]++;
}

void
ethdev_link_forget_sent(struct ethdev_link *eth, unsigned int sent)
{
	eth->backlog_count -= sent;
	eth->link.has_backlog = eth->backlog_count != 0;
	if (unlikely(eth->link.has_backlog))
		memmove(eth->backlog, eth->backlog + sent,
			eth->backlog_count * sizeof(struct rte_mbuf *));
}

static __rte_always_inline void
send_backlog(struct ethdev_link *eth, uint16_t queue)
{
	ethdev_link_forget_sent(
		eth, rte_eth_tx_burst(eth->port_id, queue, eth->backlog, eth->backlog_count));
}

void
ethdev_link_send(struct ethdev_link *eth, uint16_t queue)
{
	send_backlog(eth, queue);
}

static void
transmit(struct link *link, struct frame *frames, unsigned int count)
{
	struct ethdev_link *eth = ethdev_link_of(link);
	unsigned int waiting = eth->backlog_count, looped = 0;
	struct rte_mbuf *to_self[LINK_BURST];

	for (unsigned int i = 0; i < count; i++) {
		const struct frame *frame = &frames[i];

		if (likely(frame->len != 0 &&
			   (frame->flags & (FRAME_TO_SELF | FRAME_ALSO_TO_SELF)) == 0)) {
			eth->backlog[waiting++] = frame->buffer;
		} else if (frame->len == 0) {
			rte_pktmbuf_free(frame->buffer);
		} else if (frame->flags & FRAME_TO_SELF) {
			to_self[looped++] = frame->buffer;
		} else {
			copy_to_first_lane(eth, frame->buffer);
			eth->backlog[waiting++] = frame->buffer;
		}
	}
	if (eth->tx_offloads != 0)
		ethdev_ask_for_offloads(eth, eth->backlog + eth->backlog_count,
					waiting - eth->backlog_count);
	eth->backlog_count = waiting;
	eth->reserved = 0;
	if (unlikely(looped != 0))
		post_to_inbox(eth, eth, to_self, looped);
	if (likely(eth->has_queues))
		send_backlog(eth, eth->queue);
	else
		link->has_backlog = waiting != 0;
}

static const struct link_ops live_ops = {
	.receive = receive,
	.hand_over = hand_over,
	.release = release,
	.reserve = reserve,
	.reserve_alike = reserve_alike,
	.transmit = transmit,
	.attach = ethdev_attach,
	.borrow = ethdev_borrow,
	.recall = ethdev_recall,
};

int
ethdev_link_init(struct ethdev_link *eth, struct ethdev_port *port)
{
	eth->link.ops = &live_ops;
	eth->link.traits = LINK_MUST_BE_POLLED;
	eth->link.lends_mbufs = true;
	eth->link.pool = port->pool;
	eth->port = port;
	eth->pool = port->pool;
	eth->data_offset =
		sizeof(struct rte_mbuf) + rte_pktmbuf_priv_size(port->pool) + RTE_PKTMBUF_HEADROOM;
	eth->port_id = port->id;
	eth->queue = eth - port->links;
	if (port->config->embed &&
	    mailbox_init(&eth->arrivals, ETHDEV_ARRIVALS, port->numa_node) != 0)
		return -ENOMEM;
	return mailbox_init(&eth->inbox, ETHDEV_INBOX, port->numa_node);
}

static unsigned int
receive_nothing(struct link *link __rte_unused, struct frame *frames __rte_unused)
{
	return 0;
}

static bool
reserve_nothing(struct link *link __rte_unused, struct frame *frame __rte_unused)
{
	return false;
}

static void
transmit_nothing(struct link *link __rte_unused, struct frame *frames __rte_unused,
		 unsigned int count __rte_unused)
{
}

/* Its lane goes on running timers, so that what waits on it times out. */
static const struct link_ops dead_ops = {
	.receive = receive_nothing,
	.release = release,
	.reserve = reserve_nothing,
	.transmit = transmit_nothing,
	.recall = ethdev_recall,
};

void
ethdev_link_close(struct ethdev_link *eth)
{
	eth->link.ops = &dead_ops;
	eth->has_queues = false;
	rte_pktmbuf_free_bulk(eth->backlog, eth->backlog_count);
	ethdev_link_forget_sent(eth, eth->backlog_count);
	if (eth->spare_count != 0)
		rte_mempool_put_bulk(eth->pool, (void **)eth->spares, eth->spare_count);
	eth->spare_count = 0;
	mailbox_close(&eth->arrivals);
	mailbox_close(&eth->inbox);
}
