/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_NAMED_QP_H
#define APPS_TESTRDMA_NAMED_QP_H

/* The QPs that the user has made, each with a buffer for single operations. */

#include <stdbool.h>

#include <sys/queue.h>

#include <rte_byteorder.h>

#include "common/endpoint.h"

#define NAMED_QP_BUFFER_SIZE (1 << 20)

/* As "exchange" and the connection manager send it. */
struct buffer_key {
	rte_be64_t addr;
	rte_be32_t rkey;
	rte_be32_t size;
};

enum connection_state {
	CONNECTION_NONE,
	CONNECTION_LISTENING,
	CONNECTION_OPENING,
	CONNECTION_OPEN,
	CONNECTION_ENDED,
};

struct connection {
	enum connection_state state;
	struct prdma_cm_channel *channel;
	struct prdma_cm_id *id;	       /* the listener, until a request takes its place */
	bool is_served;		       /* so the end of the connection is for "serve" to act on */
	char reason[PRDMA_CAUSE_SIZE]; /* why it has ended */
};

enum receive_kind {
	RECEIVES_POSTED,
	RECEIVES_REFILLED,
	RECEIVES_MBUFS,
};

/* How a QP is to differ from the usual one, for which all of this is 0. */
struct qp_wish {
	enum ibv_qp_type type;
	enum receive_kind receives;
	const char *owner;
	bool has_lane, has_qp_num, has_rkey, has_address;
	uint32_t lane, qp_num, rkey, qkey;
	uint64_t address; /* by which the buffer's key reaches it */
};

struct named_qp {
	TAILQ_ENTRY(named_qp) link;
	char name[PRDMA_NAME_SIZE];
	struct endpoint ep;
	struct connection connection;
	enum receive_kind receives;
	struct prdma_mr *mr;
	uint64_t address;     /* of the buffer, for its key */
	uint64_t requests;    /* posted so far, which numbers them */
	uint32_t outstanding; /* of those, how many have a completion still to be polled */
	struct named_qp *local_peer;
	struct buffer_key peer_key; /* its size is 0 while it is unknown */
	uint8_t buffer[NAMED_QP_BUFFER_SIZE] __rte_cache_aligned;
	struct buffer_key key_inbox; /* after the buffer, and in the same region */
};

struct named_qp *named_qp_create(const char *name, struct prdma_device *dev,
				 const struct qp_wish *wish);
void named_qp_destroy(struct named_qp *qp);

struct named_qp *named_qp_find(const char *name);

/* In the order of their creation, and then NULL. */
struct named_qp *named_qp_at(unsigned int index);

struct buffer_key named_qp_key(const struct named_qp *qp);

/* The id of the counter that the QP is bound to, or 0. */
uint32_t named_qp_counter(const struct named_qp *qp);

/* Takes the QP back to how it was made, but for the contents of its buffer. */
int named_qp_reset(struct named_qp *qp);

int named_qp_check_unconnected(const struct named_qp *qp);

/* Fails unless the QP is RC with posted receives, is connected and has nothing outstanding. */
int named_qp_check_idle(const struct named_qp *qp);

#endif /* APPS_TESTRDMA_NAMED_QP_H */
