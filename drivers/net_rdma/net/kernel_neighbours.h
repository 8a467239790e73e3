/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_NET_KERNEL_NEIGHBOURS_H
#define NET_RDMA_NET_KERNEL_NEIGHBOURS_H

/*
 * Resolving neighbours through the kernel, for an isolated port, whose ARP and neighbour discovery
 * go there. Netlink may block, so a lane only leaves its question for the EAL's interrupt thread.
 */

struct kernel_neighbours;
struct neighbour;
struct net_port;

struct kernel_neighbours *kernel_neighbours_open(struct net_port *port);

/* No lane asks any more. */
void kernel_neighbours_close(struct kernel_neighbours *kernel);

void kernel_neighbours_ask(struct kernel_neighbours *kernel, const struct neighbour *neighbour);

#endif /* NET_RDMA_NET_KERNEL_NEIGHBOURS_H */
