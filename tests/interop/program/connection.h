/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_CONNECTION_H
#define INTEROP_CONNECTION_H

/**
 * @file
 * A QP on each side, connected to the other.
 */

#include "backend.h"

#define MAX_SGE 8
#define MAX_INLINE 512
#define QKEY 0x1badcafe
#define HOP_LIMIT 64
#define TRAFFIC_CLASS 0x68

/** One of the two processes of a case. */
struct side {
	bool leads; /**< It goes through the cases: prdma, or the guest in its place. */
	bool requester;
	unsigned int routers; /**< Between the two. */
	struct identity self;
	struct identity peer;
};

/** A member left at 0 gets the default that is given in brackets. */
struct connection_params {
	enum ibv_qp_type type; /**< [RC] */
	enum ibv_mtu mtu;      /**< [1024] */
	uint32_t psn;	       /**< The requester's first [an arbitrary one]. */
	uint8_t read_depth;    /**< READs and atomics in flight [16]. */
	uint8_t timeout;       /**< [69 s] */
	uint8_t rnr_retry;     /**< [7, without end] */
};

struct connection {
	struct backend_pd *pd;
	struct backend_cq *cq;
	struct backend_qp *qp;
};

uint32_t connection_mtu_bytes(const struct connection_params *params);

struct ibv_ah_attr connection_address(const struct side *side, const union ibv_gid *destination);

/** Takes a new QP to RTS while the peer does the same, and returns the number of the peer's. */
uint32_t connection_pair(struct backend_qp *qp, const struct side *side,
			 const struct connection_params *params);

/** The next completion, which must come and have @p status. @p label goes into the reason. */
struct ibv_wc connection_await(struct backend_cq *cq, enum ibv_wc_status status, const char *label);

/** Returns when both QPs are ready to send. Each queue holds @p depth requests. */
void connection_open(struct connection *conn, const struct side *side,
		     const struct connection_params *params, uint32_t depth);
void connection_close(struct connection *conn);

#endif /* INTEROP_CONNECTION_H */
