/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_ENDPOINT_H
#define INTEROP_ENDPOINT_H

/**
 * @file
 * One end of a connection that the connection manager makes: an id, its QP and some memory.
 */

#include "backend_cm.h"
#include "connection.h"

/** The port on which rping and udaddy meet by default. */
#define SERVICE_PORT 7174
#define ENDPOINT_DEPTH 64
#define ENDPOINT_BYTES (256 * 1024)

struct endpoint {
	enum rdma_port_space ps;
	struct backend_id *listener;
	struct backend_id *id;
	struct backend_pd *pd;
	struct backend_cq *send_cq;
	struct backend_cq *recv_cq;
	struct backend_qp *qp;
	uint8_t *memory; /**< The peer may read and write it. */
	struct backend_mr mr;
};

void endpoint_open(struct endpoint *end, enum rdma_port_space ps);
void endpoint_close(struct endpoint *end);

void endpoint_listen(struct endpoint *end, const struct side *side);

/** Waits for a request, and gives its id a QP. */
struct backend_event endpoint_take_request(struct endpoint *end);

/** Makes an id and a QP that are ready to connect to the peer. */
void endpoint_resolve(struct endpoint *end, const struct side *side);

/** The next event, which must be this one. */
struct backend_event endpoint_await(enum rdma_cm_event_type type, int status);

/** Ends the connection, or else waits for the peer to end it and answers. */
void endpoint_disconnect(struct endpoint *end, bool first);

void endpoint_post_recv(struct endpoint *end, void *buffer, uint32_t length);

/** Posts @p wr, signalled and with this buffer. */
void endpoint_post_send(struct endpoint *end, struct ibv_send_wr wr, void *buffer, uint32_t length);

#endif /* INTEROP_ENDPOINT_H */
