/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_EMBED_HOOKS_H
#define NET_RDMA_EMBED_HOOKS_H

/* The Rx callbacks and services through which DPDK drives a device's lanes. */

#include "device.h"

void hooks_remove_all(struct net_device *dev);

#endif /* NET_RDMA_EMBED_HOOKS_H */
