/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LINK_LINK_H
#define NET_RDMA_LINK_LINK_H

/*
 * Where one lane's frames come from and go to. A link lends the buffers in both directions, so the
 * transport neither knows what they are nor copies them. It is used under the lane's lock.
 */

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

#include "wire/frame.h"

enum {
	LINK_BURST = 32,
	LINK_MAX_MTU = 9216,
	/* Less is cheaper to copy, and a PMD may inline it and free it out of turn. */
	LINK_LEAST_LOAN = 2048,
};

static inline void
frame_prefetch_headers(const struct frame *frame)
{
	__builtin_prefetch(frame->data);
	__builtin_prefetch(frame->data + RTE_CACHE_LINE_SIZE);
}

/*
 * The hardware's prefetcher needs a run of misses to find a stream, and a frame is over by then.
 * So while one long frame is worked on, the start of the next is asked for.
 */
#define FRAME_HEAD_START 1024

static inline void
frame_prefetch_body(const uint8_t *data, bool for_writing)
{
	for (unsigned int at = 2 * RTE_CACHE_LINE_SIZE; at < FRAME_HEAD_START;
	     at += RTE_CACHE_LINE_SIZE) {
		if (for_writing)
			__builtin_prefetch(data + at, 1);
		else
			__builtin_prefetch(data + at, 0);
	}
}

struct link;
struct rte_mbuf;
struct rte_mempool;

struct link_ops {
	/* Lends up to LINK_BURST frames, until release(). */
	unsigned int (*receive)(struct link *link, struct frame *frames);
	/* Makes release() pass a lent frame to another link of the port. */
	void (*hand_over)(struct link *link, struct frame *frame, unsigned int queue);
	void (*release)(struct link *link, struct frame *frames, unsigned int count);

	/* Lends a buffer for frame->len bytes, or returns false while there is a shortage. */
	bool (*reserve)(struct link *link, struct frame *frame);
	/* Optional, to be faster: link_reserve_one_by_one(). */
	unsigned int (*reserve_alike)(struct link *link, struct frame *frames, unsigned int count);
	/*
	 * Takes back, in order, all that was reserved: up to LINK_BURST frames. Those whose length
	 * is now 0 are not sent. What the port has no room for is kept, and tried on the next call.
	 */
	void (*transmit)(struct link *link, struct frame *frames, unsigned int count);

	/*
	 * For a link whose least_attached is not 0. It ends a reserved frame with "len" bytes of an
	 * mbuf chain, which it refers to for as long as it needs, in place of its own from "at" on.
	 * Returns where the rest of the frame goes, or NULL if the caller must copy after all.
	 */
	uint8_t *(*attach)(struct link *link, struct frame *frame, const uint8_t *at,
			   struct rte_mbuf *chain, uint32_t offset, uint32_t len);
	/*
	 * For a link whose least_lent is not 0: the same for bytes that it may have to give back.
	 * It adds one to "loans", which is then this loan's number.
	 */
	uint8_t *(*borrow)(struct link *link, struct frame *frame, const uint8_t *at, uint8_t *data,
			   uint32_t len);
	/*
	 * Returns, in bounded time, when nothing will read that loan or an earlier one. Their
	 * frames have been through transmit(). Those, and others that are queued, may be lost.
	 */
	void (*recall)(struct link *link, uint64_t loan);

	/* Optional: when it next has a frame to lend, as far as it can tell. */
	uint64_t (*due)(struct link *link);
	/*
	 * Optional, for a QP of this host: whether its process lives, but has yet to deal with all
	 * that was sent to it before the first call with this ticket, which starts as 0. The caller
	 * must then transmit, and may ask again later.
	 */
	bool (*peer_is_behind)(struct link *link, uint32_t qpn, uint64_t *ticket);
	/* Optional, for a wrapper that its lane is to free. */
	void (*destroy)(struct link *link);
};

enum link_trait {
	/* One peer's frame may find room where another's has not, and the link limits each wait. */
	LINK_SHORT_BY_PEER = 1 << 0,
	LINK_MUST_BE_POLLED = 1 << 1,	 /* nothing tells a sleeper that a frame has come */
	LINK_TAKES_LONG_BURSTS = 1 << 2, /* each transmit() costs far more than its frames */
	LINK_READS_BY_CPU = 1 << 7,	 /* so what it borrows need not be mapped for a NIC */
};

struct link {
	const struct link_ops *ops;
	uint64_t *stats; /* its lane's, as is the time */
	const uint64_t *now;
	uint32_t least_attached;
	bool has_backlog;
	uint8_t traits;
	/* A received frame's buffer is an mbuf of one segment. Whoever sets it to NULL keeps it. */
	bool lends_mbufs;
	struct link *inner;	  /* of a wrapper */
	struct rte_mempool *pool; /* the port's, if it has mbufs at all */
	uint32_t least_lent;
	uint64_t loans;
	uint64_t loans_ended; /* as far as the lender knows */
};

/* Lends up to "count" more buffers like the last, which is frames[-1]. Returns how many. */
static inline unsigned int
link_reserve_one_by_one(struct link *link, struct frame *frames, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		frames[i] = frames[-1];
		if (!link->ops->reserve(link, &frames[i]))
			return i;
	}
	return count;
}

static inline uint64_t
link_due(struct link *link)
{
	return link->ops->due != NULL ? link->ops->due(link) : UINT64_MAX;
}

/* Wrappers have no say in it. */
static inline bool
link_peer_is_behind(struct link *link, uint32_t qpn, uint64_t *ticket)
{
	while (link != NULL && link->ops->peer_is_behind == NULL)
		link = link->inner;
	return link != NULL && link->ops->peer_is_behind(link, qpn, ticket);
}

#endif /* NET_RDMA_LINK_LINK_H */
