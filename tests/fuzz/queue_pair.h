/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_QUEUE_PAIR_H
#define TESTS_FUZZ_QUEUE_PAIR_H

/*
 * The program's side of one live QP. A request's buffer is lent to the device from its post to its
 * completion, and each request must complete exactly once, and in order.
 */

#include "guarded.h"
#include "sim/endpoint.h"
#include "steps.h"

/* In a setting's flags. */
enum queue_pair_flag {
	WITH_SRQ = 1 << 0,
	TINY_CQ = 1 << 1,
	REFILLING = 1 << 2,
	WITH_MBUFS = 1 << 3,
	CHOSEN_KEYS = 1 << 4, /* that differ only in their tags */
	FREE_WINDOW = 1 << 5,
	NO_HOLD = 1 << 6,
	SPRAYING = 1 << 7,
};

/* What a peer's request may name. */
enum area_name {
	OPEN,
	WINDOW, /* once it is bound */
	READ_ONLY,
	NOT_REMOTE,
	OTHER_PD,
	AREAS,
};

enum {
	AREA_SIZE = 8192
};

/* In the "how" of a POST or a RECEIVE. */
enum post_flag {
	SCATTERED = 1 << 0,
	FENCED = 1 << 1,
	INLINED = 1 << 2,
	BAD_LKEY = 1 << 3,
};

struct area {
	struct piece piece;
	struct prdma_mr *mr;
	uint64_t iova;
	uint32_t rkey;
};

extern struct subject {
	struct endpoint end;
	struct area areas[AREAS];
} subject;

/* The devargs that a setting asks for, before "more". They last until the next call. */
const char *queue_pair_devargs(const struct setting *setting, const char *more);
void queue_pair_open(const struct setting *setting, enum ibv_qp_type type);
void queue_pair_reap(void);
/* It closes the stage too. */
void queue_pair_close(void);

action_fn post_request, post_receives, move_state, renew, deregister, join_group;

/* packets.c. In the "how" of a PACKET. */
enum packet_flag {
	NO_ACK_REQUEST = 1 << 0,
	SOLICITED = 1 << 1,
	CONGESTED = 1 << 2,
	TO_GROUP = 1 << 3,
	FROM_START = 1 << 4, /* or else the request ends where its area does */
	KEPT = 1 << 5,
};

action_fn send_packet;
/* Of selective recovery. */
action_fn send_offer, send_report, send_selective_query;
void watch_queries(void);

#define QUEUE_PAIR_ACTIONS                                                        \
	[PACKET] = send_packet, [POST] = post_request, [RECEIVE] = post_receives, \
	[MOVE] = move_state, [RENEW] = renew, [DEREGISTER] = deregister

#endif /* TESTS_FUZZ_QUEUE_PAIR_H */
