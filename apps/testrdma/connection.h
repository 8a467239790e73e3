/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_CONNECTION_H
#define APPS_TESTRDMA_CONNECTION_H

/* Connecting a named QP through the connection manager. Buffer keys travel as private data. */

#include <stdbool.h>

#include <prdma.h>

struct named_qp;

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

/* These only begin. The timeout is the QP's. */
int connection_listen(struct named_qp *qp, uint16_t port, uint8_t timeout);
int connection_connect(struct named_qp *qp, const struct sockaddr *peer, uint8_t timeout);

/* Waits until the connection is open, and fails if it ends or the wait does. */
int connection_await(struct named_qp *qp, double deadline);

/* Asks the peer of an open connection to end it. The state changes when it has answered. */
void connection_close(struct named_qp *qp);

/* Takes any state back to CONNECTION_NONE, and waits for nobody. */
void connection_drop(struct connection *connection);

/* Acts on the events of all QPs. */
void connections_step(void);

#endif /* APPS_TESTRDMA_CONNECTION_H */
