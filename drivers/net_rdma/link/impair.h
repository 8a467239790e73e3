/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LINK_IMPAIR_H
#define NET_RDMA_LINK_IMPAIR_H

/* A link in front of another, which delays, reorders and damages the frames that come in. */

#include "config.h"
#include "link/link.h"

static inline bool
impairment_is_wanted(const struct net_config *config)
{
	return config->reorder > 0 || config->corrupt > 0 || config->delay != 0;
}

/* It takes its counters and its clock from "inner". */
struct link *impairment_create(struct link *inner, const struct net_config *config, int numa_node);
void impairment_destroy(struct link *link);

#endif /* NET_RDMA_LINK_IMPAIR_H */
