/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_CONGESTION_H
#define NET_RDMA_TRANSPORT_CONGESTION_H

/* Congestion on the wire: a switch marks a packet, and its receiver sends a CNP to its sender. */

#include "transport/qp.h"

/* For a checked packet that bears the mark. */
__rte_cold void congestion_seen(struct lane *lane, struct net_qp *qp, const struct packet *pkt);

/* For a checked CNP. */
__rte_cold void congestion_notified(struct net_qp *qp);

#endif /* NET_RDMA_TRANSPORT_CONGESTION_H */
