/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_LOAN_H
#define NET_RDMA_TRANSPORT_LOAN_H

/*
 * Sending registered memory without a copy. A loan is one payload that a link has been given to
 * read for itself. It must end before its request completes, and before its region goes.
 *
 * A link numbers its loans and reads them in order. Only the first sending of an RC or XRC packet
 * is lent, so its ACK proves that the loan and all before it are over, even if what arrived was a
 * later copy. A request that ends in any other way, and a deregistration, recall what is left.
 */

#include <stdbool.h>
#include <stdint.h>

struct lane;
struct loan_book;
struct net_qp;
struct outgoing;
struct region;
struct send_wqe;
struct spans;
struct transport;

/* For a region whose grant and watch are set. NULL if its memory is always to be copied. */
struct loan_book *loan_book_open(const struct transport *transport, const struct region *region);

/* Ends its loans. No lane can find it any more, and the caller holds no lane's lock. */
void loan_book_close(struct transport *transport, struct loan_book *book);

/* Returns false, having done nothing, if the payload is to be copied. */
bool emit_on_loan(struct lane *lane, struct net_qp *qp, const struct outgoing *out,
		  struct send_wqe *wqe, uint32_t offset, const struct spans *payload);

/* For a request with HOLDS_LOAN that is ending. */
void loan_end(struct net_qp *qp, const struct send_wqe *wqe);

#endif /* NET_RDMA_TRANSPORT_LOAN_H */
