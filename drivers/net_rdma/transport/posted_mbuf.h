/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_POSTED_MBUF_H
#define NET_RDMA_TRANSPORT_POSTED_MBUF_H

/* A request whose payload is its inline data and then an mbuf chain. */

#include "transport/work.h"

/* What keeps a chain from being posted, in words that follow "the mbuf"; or NULL. */
const char *posted_mbuf_flaw(const struct rte_mbuf *chain);

void posted_mbuf_map(struct send_wqe *wqe, uint32_t offset, uint32_t len, struct spans *payload);

#endif /* NET_RDMA_TRANSPORT_POSTED_MBUF_H */
