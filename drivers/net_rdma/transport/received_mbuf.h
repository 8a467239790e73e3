/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_RECEIVED_MBUF_H
#define NET_RDMA_TRANSPORT_RECEIVED_MBUF_H

/*
 * SENDs that are given to the program as mbufs, a segment for each packet. A chain is its QP's
 * until its last packet, then its completion's, and the program's once that is polled.
 */

#include "transport/qp.h"

/* For a new QP: a refusal if its port has no mbufs. */
int received_mbuf_prepare(struct net_qp *qp);

/* Whether the message that has begun has as many packets as it may. */
bool received_mbuf_is_full(const struct net_qp *qp);

/* Adds a packet's payload to the message, unless its pool cannot spare an mbuf. */
bool received_mbuf_append(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/* qp_complete_recv(), with the message and its length. */
void received_mbuf_complete(struct net_qp *qp, const struct packet *last);

/* Both of those for a datagram, which has a receive. Returns STAT_NONE, or why it is dropped. */
enum net_stat received_mbuf_datagram(struct lane *lane, struct net_qp *qp, const struct packet *pkt,
				     uint32_t src_qp, uint8_t sl);

/* Frees what there is of an unfinished message, on a QP of any kind. */
void received_mbuf_drop(struct net_qp *qp);

#endif /* NET_RDMA_TRANSPORT_RECEIVED_MBUF_H */
