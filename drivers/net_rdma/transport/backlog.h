/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_BACKLOG_H
#define NET_RDMA_TRANSPORT_BACKLOG_H

/*
 * What a responder keeps only while its path calls for it: requests that have come early, which it
 * executes in order when their turn comes.
 *
 * For a selective peer it also keeps the responses that it has sent, until they are known to have
 * arrived. Reading the memory again for a lost one would not do: later READs have been answered,
 * and a program may rely on their having seen the same or newer data.
 *
 *   backlog.c  holding and executing
 *   report.c   all that it says to a selective peer
 */

#include "transport/gap.h"
#include "transport/qp.h"
#include "transport/store.h"
#include "wire/selective.h"

struct outgoing;

enum {
	BACKLOG_REPAIRS = 4 * MOST_BLOCKS
};

/* A block of PSNs that has changed, and in how many more reports it is to be. */
struct news {
	uint32_t first;
	uint32_t reports;
};

struct repair {
	uint32_t first;
	uint32_t bits;
};

struct backlog {
	struct net_qp *qp;
	struct task task;
	struct timer timer;
	uint64_t used_at;

	struct store early;
	uint32_t front;	  /* expected_psn, when it last looked */
	uint32_t horizon; /* the PSN after the last that is held */
	struct gap gap;
	bool can_execute;
	bool lacks_depth; /* the expected request is held until a reply has been sent */

	struct store kept;
	bool is_full; /* and a reply waits for room */
	bool report_owed;
	uint16_t duplicates;
	uint64_t echo;
	uint64_t unresolved_since;
	unsigned int news_count;
	unsigned int repair_count;
	struct news news[MOST_BLOCKS];
	struct repair repairs[BACKLOG_REPAIRS];
};

static inline bool
reply_is_to_be_kept(const struct net_qp *qp, const struct packet *request)
{
	return unlikely(qp->resp.is_selective) && packet_asks_to_keep(request) &&
	       (request->flags & GETS_REPLY) != 0;
}

/* backlog.c */

/* The QP's own, or a new one; NULL if it can have none. */
struct backlog *backlog_of(struct net_qp *qp);
void backlog_end(struct net_qp *qp);

void backlog_take_early(struct lane *lane, struct net_qp *qp, const struct packet *pkt);
void backlog_note_duplicate(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/* For the expected request, when there is no room for its reply yet. */
void backlog_defer(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/* After each request that has come: executes those whose turn that has brought. */
void backlog_advance(struct lane *lane, struct net_qp *qp);

/* report.c */

/* Returns whether a duplicate is an offer, which it then accepts. */
bool report_take_offer(struct lane *lane, struct net_qp *qp, const struct packet *pkt);
void report_take_query(struct lane *lane, struct net_qp *qp, const struct packet *pkt);
void report_note_held(struct backlog *backlog, uint32_t psn);

static inline void
report_soon(struct lane *lane, struct backlog *backlog)
{
	backlog->report_owed = true;
	lane_wake_first(lane, &backlog->task);
}

/* Sends the responses that were asked for again, and then any report that is owed. */
enum task_result report_run(struct lane *lane, struct backlog *backlog, unsigned int budget);

/* Before and after building a response that is to be kept. With NULL it must wait, to be woken. */
struct stored *report_make_room(struct lane *lane, struct net_qp *qp, uint32_t psn,
				uint32_t payload_len);
void report_keep(struct lane *lane, struct net_qp *qp, struct stored *room,
		 const struct outgoing *out);

#endif /* NET_RDMA_TRANSPORT_BACKLOG_H */
