/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <math.h>
#include <stdio.h>

#include "common/failure.h"
#include "testrdma/command.h"
#include "testrdma/connection.h"
#include "testrdma/devices.h"
#include "testrdma/format.h"
#include "testrdma/session.h"

/* The QP that the options name, which is made if there is none. */
static struct named_qp *
unconnected_qp(const struct args *args)
{
	struct prdma_device *dev = arg(args, "dev").dev;
	const char *name = arg(args, "qp").text;
	struct named_qp *qp = named_qp_find(name);

	if (qp == NULL)
		return named_qp_create(name, dev != NULL ? dev : device_at(0),
				       &(struct qp_wish){0});
	if (dev != NULL && dev != qp->ep.dev) {
		fail("%s is on %s: name another with \"qp NAME\"", name,
		     prdma_device_name(qp->ep.dev));
		return NULL;
	}
	if (qp->ep.type != IBV_QPT_RC) {
		fail("%s is not RC: use \"connect remote\"", name);
		return NULL;
	}
	return named_qp_check_unconnected(qp) == 0 ? qp : NULL;
}

/* Leaves the QP ready for another try. */
static int
give_up(struct named_qp *qp)
{
	named_qp_reset(qp);
	return -1;
}

static int
listen_on(const struct args *args)
{
	uint16_t port = arg(args, "PORT").integer;
	struct named_qp *qp = unconnected_qp(args);

	if (qp == NULL)
		return -1;
	if (connection_listen(qp, port, arg(args, "timeout").integer) < 0)
		return give_up(qp);
	printf("%s: listening on port %u of %s\n", qp->name, port, prdma_device_name(qp->ep.dev));
	return 0;
}

static int
connect_to(const struct args *args)
{
	const union value peer = arg(args, "ADDRESS:PORT");
	struct named_qp *qp = unconnected_qp(args);

	if (qp == NULL)
		return -1;
	if (connection_connect(qp, &peer.socket.any, arg(args, "timeout").integer) < 0 ||
	    session_await_connection(qp, INFINITY) < 0)
		return give_up(qp);
	return qp->local_peer != NULL ? session_await_connection(qp->local_peer, INFINITY) : 0;
}

static int
wait_connection(const struct args *args)
{
	return session_await_connection(arg(args, "QP").qp,
					monotonic_seconds() + arg(args, "seconds").real);
}

static int
disconnect(const struct args *args)
{
	struct named_qp *qp = arg(args, "QP").qp;

	if (qp->connection.state == CONNECTION_NONE)
		return fail("%s was not connected by address and port: \"modify qp %s reset\" "
			    "undoes any other connection",
			    qp->name, qp->name);
	connection_close(qp);
	while (qp->connection.state == CONNECTION_OPEN && session_wait_until(INFINITY))
		continue;
	return named_qp_reset(qp);
}

static int
show_cm(const struct args *args)
{
	return print_service(arg(args, "DEVICE").dev, PRDMA_RES_CM_ID);
}

/* clang-format off */
#define OWN_END \
	{"qp", &text_type, "the QP, which is made if need be", "q", .most = PRDMA_NAME_SIZE - 1}, \
	{"dev", &device_type, "the device of a new QP, if not the first"}, \
	ACK_TIMEOUT

static const struct command commands[] = {
	{"listen", listen_on, "Accept one connection, whenever it comes", {
		{"PORT", &integer_type, "on all addresses of the device", NULL, 1, UINT16_MAX},
		OWN_END,
	}},
	{"connect", connect_to, "Connect to a peer that listens", {
		{"ADDRESS:PORT", &socket_type, "as 192.0.2.1:7471 or [2001:db8::1]:7471"},
		OWN_END,
	}},
	{"wait connection", wait_connection, "Wait until a listening QP is connected", {
		QP,
		PATIENCE,
	}},
	{"disconnect", disconnect, "Disconnect or stop listening, and reset the QP", {QP}},
	{"show cm", show_cm, "Show the CM's ids and counters", {DEVICE}},
	{NULL},
};
/* clang-format on */

const struct topic cm_topic = {"Connecting by address and port", commands};
