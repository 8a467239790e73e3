/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PIPELINE_PORT_H
#define PIPELINE_PORT_H

/* Ethernet ports with one pair of queues, as any DPDK program has. */

#include <rte_mbuf.h>

#define BURST 32
#define DESCRIPTORS 1024

/* What a port has not taken yet. Its source gives no more meanwhile, so nothing is dropped. */
struct backlog {
	uint16_t count;
	struct rte_mbuf *pkts[BURST];
};

/* These three end the program if they fail. An "mtu" of 0 stands for the port's own. */
uint16_t port_find(const char *option, const char *name);
uint16_t port_mtu(uint16_t id, uint16_t mtu);
void port_start(uint16_t id, uint16_t mtu, struct rte_mempool *pool);

/* Returns how many packets the port took. */
uint16_t port_send(uint16_t id, struct backlog *backlog);

#endif /* PIPELINE_PORT_H */
