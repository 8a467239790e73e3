/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_SCOREBOARD_H
#define NET_RDMA_TRANSPORT_SCOREBOARD_H

/*
 * What has become of each PSN that a selective requester has in flight. A packet is lost when one
 * that was sent after it has arrived, and a little more time has passed (RFC 8985). A response is
 * lost when a later one has overtaken it by that much.
 *
 * It sends nothing, and knows of requests only their indices.
 */

#include <sys/queue.h>

#include "transport/window_control.h"

enum fate {
	FATE_ARRIVED,	 /* a SEND's or WRITE's packet at the peer, or a response here */
	FATE_TRAVELLING, /* its request */
	FATE_LOST,	 /* likewise */
	FATE_AWAITED,	 /* its response, as are the rest */
	FATE_OVERTAKEN,
	FATE_UNANSWERED,
	FATE_ASKED,
};

enum psn_role {
	ROLE_STREAM,
	ROLE_FETCH,    /* the first PSN of a READ or atomic, which its request bears */
	ROLE_RESPONSE, /* a later one */
};

struct psn_record {
	TAILQ_ENTRY(psn_record) link;
	uint64_t stamp; /* when it was last sent or asked for, or was overtaken */
	uint32_t request;
	uint8_t fate;
	uint8_t role;
	uint8_t tries; /* 0 if it was sent before there was a scoreboard */
};

TAILQ_HEAD(psn_records, psn_record);

enum record_list {
	LIST_SENT, /* in the order of their stamps, as is the next */
	LIST_OVERTAKEN,
	LIST_LOST,
	LIST_UNANSWERED,
	LIST_NONE,
};

/* first <= answered <= executed <= end */
struct scoreboard {
	struct psn_record *records;
	uint32_t room;
	uint32_t in_flight;  /* that take room on the path, or will when they are answered */
	uint32_t travelling; /* those of them that are requests */
	uint64_t first;
	uint64_t answered; /* the peer has sent every response before this one */
	uint64_t executed;
	uint64_t end;
	struct psn_records lists[LIST_NONE];
	struct window_control *control;

	uint64_t last_stamp; /* stamps are times, raised a little so that no two are equal */
	uint64_t evidence;   /* the newest stamp that is known to have arrived */
	uint64_t evidence_trip;
	uint64_t news;	     /* these two are of the packet being taken, and may be 0 */
	uint64_t timed_news; /* only of what was sent once */
	uint64_t held_at;    /* when the peer last told of a packet that it holds */
	uint64_t leeway;     /* for reordering, as learnt */
	uint64_t doubled_at;
	bool has_doubted; /* so the next duplicate is no sign of reordering */
};

void scoreboard_init(struct scoreboard *board, uint64_t psn, struct window_control *control);
void scoreboard_fini(struct scoreboard *board);

/* Makes room for so many PSNs from "first" on, if there is memory. */
bool scoreboard_reserve(struct scoreboard *board, uint32_t psns);

static inline struct psn_record *
scoreboard_at(const struct scoreboard *board, uint64_t psn)
{
	return &board->records[psn & (board->room - 1)];
}

static inline uint64_t
scoreboard_psn_of(const struct scoreboard *board, const struct psn_record *record)
{
	return board->first + ((record - board->records - board->first) & (board->room - 1));
}

static inline uint64_t
scoreboard_stamp(struct scoreboard *board, uint64_t now)
{
	return board->last_stamp = RTE_MAX(now, board->last_stamp + 1);
}

static inline struct psn_record *
scoreboard_next(const struct scoreboard *board, enum record_list list)
{
	return TAILQ_FIRST(&board->lists[list]);
}

/* The PSN "end" has been sent, or asked for. */
struct psn_record *scoreboard_append(struct scoreboard *board, uint32_t request, enum psn_role role,
				     uint64_t now);

/* The next to send or ask for again, from LIST_LOST or LIST_UNANSWERED; NULL if none may go. */
struct psn_record *scoreboard_next_repair(const struct scoreboard *board, enum record_list list);

/* It has been. */
void scoreboard_repeat(struct scoreboard *board, struct psn_record *record, uint64_t now);

/* What the peer has said. Any PSN may be out of date, but none lies beyond "end". */
void scoreboard_held(struct scoreboard *board, uint64_t psn, uint64_t now);
void scoreboard_response(struct scoreboard *board, uint64_t psn, uint64_t now);
void scoreboard_executed(struct scoreboard *board, uint64_t psn, uint64_t now);
void scoreboard_answered(struct scoreboard *board, uint64_t psn, uint64_t now);
void scoreboard_echo(struct scoreboard *board, uint64_t stamp);
void scoreboard_duplicates(struct scoreboard *board, uint32_t count, uint64_t now);

/* In answer to a query with that stamp, the peer lacks the request that it expects. */
void scoreboard_lacks(struct scoreboard *board, uint64_t psn, uint64_t stamp);

/* All before that PSN is done with. */
void scoreboard_advance(struct scoreboard *board, uint64_t psn, uint64_t now);

/* Has the first PSN repeated, whatever is known of it. That is no sign of congestion. */
void scoreboard_doubt_first(struct scoreboard *board);

/* After each packet of the peer's: returns the newest stamp that it times, or 0. */
uint64_t scoreboard_take_news(struct scoreboard *board, uint64_t now);

/* After each round. */
void scoreboard_forget_some(struct scoreboard *board);

/* Finds what is lost by now, and returns how many. The second says when there may be more. */
unsigned int scoreboard_judge(struct scoreboard *board, uint64_t now);
uint64_t scoreboard_deadline(const struct scoreboard *board);

#endif /* NET_RDMA_TRANSPORT_SCOREBOARD_H */
