/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_REJECT_H
#define NET_RDMA_TRANSPORT_REJECT_H

/* What follows when a connected QP will not execute a request. */

#include "transport/qp.h"

/*
 * The protocol sorts a responder's errors into classes, by what they cost a reliable QP. A gap in
 * the PSNs and a missing receive are class B, which costs only a NAK. The rest end the QP.
 */
enum rejection {
	REJECT_INVALID,		  /* class C: an invalid request */
	REJECT_WRONG_MTU,	  /* an invalid request, whose length does not suit the path MTU */
	REJECT_DENIED,		  /* class C: an R_Key violation */
	REJECT_RECEIVE_TOO_SHORT, /* class C: a length error */
	REJECT_BAD_RECEIVE,	  /* class A: a malformed WQE of our own */
	REJECT_DENIED_WITH_RECEIVE, /* an invalidation (class J), or a WRITE with immediate data */
};

/* Tells the peer and the program, and says why. Returns false, as a failed step does. */
__rte_cold __rte_format_printf(4, 5) bool reject(struct net_qp *qp, const struct packet *pkt,
						 enum rejection rejection, const char *format, ...);

#endif /* NET_RDMA_TRANSPORT_REJECT_H */
