/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_DIRECT_H
#define NET_RDMA_TRANSPORT_DIRECT_H

/*
 * The direct path: between processes of one host, an RC or UC requester does its peer's responder's
 * work too, so that the peer need not run.
 *
 * It takes only requests that will succeed. Any other goes as frames, and so meets the true
 * responder, whose errors and events are those of the wire. The two take turns by the PSN: a
 * request goes directly only if the peer expects just that one, and so has executed all before it.
 *
 *   direct_target.c     publishing QPs, CQs and keys, and taking in what initiators have done
 *   direct_initiator.c  executing one request
 *   direct_policy.c     choosing between that and frames, and judging a peer's silence
 */

#include "base/tsan.h"
#include "direct/direct.h"
#include "transport/qp.h"

enum {
	RECORD_SIZE = 128,
	/* A longer SEND waits in one of these, until its receiver polls. */
	CELLS = 32,
	CELL_SIZE = 4096,
	CQ_WORDS = 64,
};

/*
 * Data may wait in a record only if nobody but its receiver can see where it belongs. Finding that
 * out takes long, so it is done only for regions that get many short SENDs.
 */
enum memory_kind {
	MEMORY_UNKNOWN,
	MEMORY_PRIVATE,
	MEMORY_SHARED,
};

struct shared_key {
	_Atomic uint32_t id;
	_Atomic uint8_t memory;	     /* enum memory_kind */
	atomic_bool has_had_records; /* whose data may yet have to be placed in it */
	atomic_bool may_have_aliases;
	struct grant grant;
	_Atomic uint64_t serial; /* as a struct extent; 0 if its addresses may get other pages */
};

static_assert(sizeof(struct shared_key) <= DIRECT_LINE, "a key is one line");

struct shared_cq {
	_Atomic uint32_t arming;
	struct event_outlet channel;
	/* A bit for each word that has any, and in those for each QP that may have records. */
	alignas(DIRECT_LINE) _Atomic uint64_t summary;
	_Atomic uint64_t words[CQ_WORDS];
};

/* Where the data of a record is. */
enum record_place {
	DATA_IN_PLACE,
	DATA_IN_RECORD,
	DATA_IN_CELL,
};

#define RECORD_VOID UINT64_MAX

/* A receive that an initiator has used. Its completion is made when the CQ is polled. */
struct record {
	/*
	 * 1 more than its index, once it counts. An initiator commits it by a swap here, and a QP
	 * that closes puts RECORD_VOID in the next, so each message is received or not for both.
	 */
	_Atomic uint64_t stamp;
	uint32_t length;
	rte_be32_t imm_data;
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t place;
	bool met_unknown_memory;
	alignas(uint64_t) uint8_t data[RECORD_SIZE - 24];
};

static_assert(sizeof(struct record) == RECORD_SIZE, "records start on lines");

/* Who is executing a request. */
enum turn {
	TURN_OF_NOBODY,
	TURN_OF_RESPONDER,
	TURN_OF_INITIATOR,
};

union sequence {
	uint64_t bits;
	struct {
		uint32_t psn : 24; /* that is expected */
		uint32_t turn : 8;
		uint32_t receive; /* the index of the next */
	};
};

/* What does not change while a QP is published. */
struct qp_terms {
	struct ip_address address;
	struct ip_address peer;
	uint64_t pd;
	uint32_t peer_qpn;
	uint32_t mtu;
	uint32_t access;
	uint32_t service;
	uint32_t takes_reads;
	uint32_t record_limit; /* that may wait; 0 if every receive takes frames */
	uint32_t receive_mask;
	uint32_t receive_stride;
	uint32_t max_sge;
	uint32_t cq_bit;
	direct_ref cq;
	direct_ref cells;
};

/* Its records follow it, one for each slot of its receive queue, and then that queue. */
struct shared_qp {
	_Atomic uint32_t id;
	atomic_bool is_established; /* so that no COMM_EST is due */
	struct qp_terms terms;

	/* Written in turns. */
	alignas(DIRECT_LINE) _Atomic uint64_t sequence;
	_Atomic uint64_t produced; /* records */
	_Atomic uint64_t counts[DIRECT_COUNTS];

	/* Written by its owner. */
	alignas(DIRECT_LINE) _Atomic uint32_t posted;
	alignas(DIRECT_LINE) _Atomic uint64_t reaped;

	alignas(RECORD_SIZE) struct record records[];
};

static inline size_t
shared_qp_size(const struct qp_terms *terms)
{
	size_t slots = terms->record_limit != 0 ? (size_t)terms->receive_mask + 1 : 0;

	return sizeof(struct shared_qp) + slots * (RECORD_SIZE + terms->receive_stride);
}

static inline uint8_t *
shared_receives(struct shared_qp *shared, const struct qp_terms *terms)
{
	return (uint8_t *)(shared->records + terms->receive_mask + 1);
}

/* What a record's stamp is until it is committed. */
static inline uint64_t
stamp_before(const struct qp_terms *terms, uint64_t index)
{
	return index > terms->receive_mask ? index - terms->receive_mask : 0;
}

/* What a QP knows of its peer's. It is looked up again after any of the peer's revocations. */
struct direct_view {
	struct direct_peer *peer;
	struct direct_slot *slot;
	struct shared_qp *qp; /* NULL unless it is published, and connected to ours */
	struct shared_cq *cq;
	uint8_t *cells;
	uint64_t revocations;
	struct qp_terms terms;
	uint32_t posted; /* these two as last read */
	uint64_t reaped;
	/* Around the buffers whose data is still in records, which end before "deferred_until". */
	struct address_range deferred;
	uint64_t deferred_until;
	uint32_t bytes_to_come; /* as far as an alias is concerned, beyond those of the next copy */
	bool has_used_alias;	/* for its last copy */
};

/* When to prefer frames, and when to stop. */
struct direct_policy {
	uint64_t waiting_since; /* for a receive or a cell; or 0 */
	uint64_t last_copy_at;
	uint64_t streak_since;
	uint32_t streak;
	uint32_t copy_time;    /* of each request in the streak that began the stream */
	uint32_t stream_start; /* the requests that had been posted at "stream_since" */
	uint64_t stream_since; /* 0 unless short requests come faster than they can be copied */
	uint64_t no_stream_until;
	uint32_t framed_since; /* the request at which the send queue was last drained */
	uint32_t drain_after;
	uint64_t executed_until;   /* the PSN after our last direct request */
	uint64_t old_frames_limit; /* or 0 */
	uint32_t losses;
};

/* From RTR until ERR or RESET, of a QP whose peer is on this host. */
struct direct_qp {
	struct direct_view view;
	struct direct_policy policy;

	struct shared_qp *shared;
	direct_ref ref;
	struct qp_terms terms;
	uint8_t *cells;
	uint8_t *own_receives;
	uint64_t reaped;
	uint64_t sequence; /* as we last knew it */
	uint64_t counted[DIRECT_COUNTS];
	unsigned int empty_looks;
	bool looks_beforehand; /* at the memory of each receive */
	uint32_t index;	       /* among its CQ's */
};

/* Under its lane's lock, but for "shared". */
struct direct_cq {
	struct shared_cq *shared;
	direct_ref ref;
	bool is_exposed; /* to an initiator that was stopped, so that its block is never freed */
	struct net_cq *cq;
	LIST_ENTRY(direct_cq) in_lane;
	struct net_qp **qps;
	uint32_t room;
	uint32_t first_free;
};

/* direct_target.c */

/* Under the lane's lock: after each change of attributes, and before a flush or a reset. */
void direct_update_qp(struct net_qp *qp);
void direct_close_qp(struct net_qp *qp);

/* Under that lock: catches up with what initiators have done. */
void direct_sync(struct net_qp *qp);

/* In place of responder_receive(). */
void direct_receive(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/* Around responder_take_train(), which must not be called after false. */
bool direct_begin_train(struct lane *lane, struct net_qp *qp, unsigned int count);
void direct_end_train(struct net_qp *qp);

/* After the receives from that index on have been posted. */
void direct_offer_receives(struct net_qp *qp, uint32_t first);

/* Under no lock: makes the completions that wait as records. */
void direct_reap(struct net_cq *cq);
void direct_close_cq(struct net_cq *cq);

/* Under no lock. Withdrawing takes none, and may come from inside munmap(). */
void direct_publish_mr(struct net_mr *mr);
void direct_withdraw_mr(struct net_mr *mr);
void direct_close_mr(struct net_mr *mr);

void direct_add_stats(const struct transport *transport, uint64_t *totals);

/* direct_initiator.c */

enum verdict {
	VERDICT_DONE,
	VERDICT_STALE,	 /* something was withdrawn meanwhile */
	VERDICT_NO_ROOM, /* no receive, or no cell */
	VERDICT_REFUSED,
};

void direct_find_peer(struct net_qp *qp);
bool direct_look_up_qp(struct net_qp *qp, uint64_t revocations);

/* Brings the view up to date. Returns whether the peer's QP is there, and connected to ours. */
static inline bool
direct_sees_peer(struct net_qp *qp)
{
	struct direct_view *view = &qp->direct->view;
	uint64_t revocations;

	if (unlikely(view->peer == NULL))
		return false;
	revocations = direct_revocations(view->peer);
	return likely(view->qp != NULL && view->revocations == revocations) ||
	       direct_look_up_qp(qp, revocations);
}

/*
 * Executes the oldest request, and leaves it in its queue. What it has copied before a refusal,
 * frames will copy again. With "may_wait", a lack of cells is no reason to have the kernel copy.
 */
enum verdict direct_execute(struct lane *lane, struct net_qp *qp, bool may_wait);

/* direct_policy.c */

enum direct_outcome {
	DIRECT_IDLE,   /* there is nothing to send, for now */
	DIRECT_RETRY,  /* the peer will soon have room */
	DIRECT_FRAMES, /* the next request is for the requester */
};

/* Executes as many requests as it can. */
enum direct_outcome direct_run(struct lane *lane, struct net_qp *qp);

/* That, or what else a post needs. */
void direct_post(struct net_qp *qp);

/* When its timer fires: does what the peer has not. Returns whether that has moved it on. */
bool direct_take_over(struct lane *lane, struct net_qp *qp);

/* Whether the peer lives and is in step, so that its silence is no reason to use up a retry. */
bool direct_peer_is_sound(struct net_qp *qp);

/* Whether either end loses or delays frames on purpose. */
bool direct_is_impaired(const struct net_qp *qp);

#endif /* NET_RDMA_TRANSPORT_DIRECT_H */
