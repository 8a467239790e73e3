/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_FLIGHT_H
#define NET_RDMA_TRANSPORT_FLIGHT_H

/*
 * What a requester keeps only while its path calls for it: from when its window is full or a
 * packet goes missing, until it has been idle for a while. Its task then runs through flight_run().
 *
 *   flight.c          sizes the window, spaces the packets, and holds responses that come early
 *   selective.c       offers selective recovery to the peer, and sends what that calls for
 *   scoreboard.c      knows what has arrived, once the peer has agreed
 *   window_control.c  the arithmetic of the window
 *
 * backlog.h is the responder's counterpart.
 */

#include "transport/gap.h"
#include "transport/qp.h"
#include "transport/scoreboard.h"
#include "transport/store.h"

enum flight_mode {
	FLIGHT_PLAIN,	 /* it goes back after a loss, as the standard has it */
	FLIGHT_OFFERING, /* likewise, but it would rather not */
	FLIGHT_CHANGING, /* the peer has agreed, and older READs and atomics must end first */
	FLIGHT_SELECTIVE,
};

struct flight {
	struct net_qp *qp;
	struct timer timer;
	enum flight_mode mode;
	struct window_control control;
	uint64_t release_at; /* of the next packet */
	uint64_t used_at;
	uint64_t cut_psn; /* fresh_psn, when going back last narrowed the window */

	struct store early;
	uint64_t executed; /* as far as the peer's answers show */
	struct gap gap;
	uint64_t reread_until; /* the PSN after the READ request that a probe last repeated */

	uint64_t offer_from; /* the acked_psn from which an offer may be made */
	uint64_t offer_at;
	uint64_t plain_until; /* the PSN after the last response that the peer does not keep */

	struct scoreboard board;
	uint64_t kept_until; /* the PSN after the last response that it does */
	uint64_t released;   /* the PSN of our last query */
	uint64_t confirmed;  /* and of the last that was answered */
	uint64_t query_stamp;
	uint32_t peer_room; /* as it last reported */
	uint32_t turns;
	uint8_t last_queries;
	bool query_due;
	bool wants_witness; /* of the last repair */
};

static inline bool
qp_is_selective(const struct net_qp *qp)
{
	return qp->req.flight != NULL && qp->req.flight->mode == FLIGHT_SELECTIVE;
}

/*
 * Whether new READs and atomics must wait for the older ones to end. On a path that reorders, going
 * back would otherwise ask for them twice too, and none could ever be held.
 */
static inline bool
flight_drains_fetches(const struct flight *flight)
{
	return flight->mode == FLIGHT_CHANGING ||
	       (flight->gap.wait != 0 && flight->qp->req.acked_psn < flight->reread_until);
}

/* flight.c */

/* The QP's own, or a new one; NULL if it can have none. */
struct flight *flight_of(struct net_qp *qp);
void flight_end(struct net_qp *qp);

/* The window or the READ depth has held a request back, in a turn that may have sent new ones. */
__rte_cold void flight_note_limit(struct net_qp *qp, bool has_sent);

/* The completer is about to go back, unless it is selective. */
void flight_note_loss(struct net_qp *qp, bool may_be_stall);
void flight_note_rewind(struct net_qp *qp);

/* The requester is about to repeat its oldest packet. Returns false if it is not to. */
bool flight_allow_probe(struct net_qp *qp);

void flight_note_acked(struct net_qp *qp, uint32_t packets);
void flight_note_trip(struct flight *flight, uint64_t sent_at);
void flight_note_stale(struct net_qp *qp, const struct packet *pkt);

/* For an answer that is ahead of a missing response. */
void flight_take_early(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
		       uint64_t psn);

/* After each answer. "executed" is the PSN before which it shows the peer to have dealt with all.
 */
void flight_settle(struct lane *lane, struct net_qp *qp, uint64_t executed);

/* selective.c */

void selective_want(struct flight *flight);

/* Offers, or changes over, as the mode calls for. */
void selective_negotiate(struct lane *lane, struct flight *flight);

/* Sends again what is lost, within *budget, which it lowers. Returns false in a shortage. */
bool selective_repair(struct lane *lane, struct flight *flight, unsigned int *budget);

/* After a turn of the requester, which may have sent new packets. */
void selective_record(struct lane *lane, struct flight *flight, uint32_t request);

/* Sends a query if one is due. Returns false in a shortage. */
bool selective_ask(struct lane *lane, struct flight *flight);

void selective_take_report(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

#endif /* NET_RDMA_TRANSPORT_FLIGHT_H */
