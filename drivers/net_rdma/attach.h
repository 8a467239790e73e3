/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_ATTACH_H
#define NET_RDMA_ATTACH_H

/* What lies beneath a device's lanes: ethdevs, the local fabric, or one that serves the other. */

#include "device.h"

int net_attach(struct net_device *dev);

/* The lanes do nothing from here on. It may be called again, and after net_attach() has failed. */
void net_detach(struct net_device *dev);

/* net_detach(), and the end of every QP, which the program is told of once. */
void net_end(struct net_device *dev, const char *cause);

/* Now and then, from a port's first lane, with no lock held. */
void net_watch_link(struct net_device *dev, uint64_t now);

/* When a poll is next needed, unless the doorbell rings. */
uint64_t net_next_due(struct prdma_device *core);

#endif /* NET_RDMA_ATTACH_H */
