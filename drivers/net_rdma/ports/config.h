/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_CONFIG_H
#define NET_RDMA_PORTS_CONFIG_H

/* A port's settings. doc/reference/devargs.md describes each, and its kind checks them. */

#include <rte_mempool.h>

#include "net/config.h"

enum {
	NET_PORT_NAME_SIZE = 64,
	NET_FABRIC_NAME_SIZE = 33,
};

enum isolation_policy {
	ISOLATE_AUTO,
	ISOLATE_ON,
	ISOLATE_OFF,
};

enum loan_policy {
	LOANS_AUTO,
	LOANS_ON,
	LOANS_OFF,
};

struct port_config {
	const struct port_ops *kind;
	struct netif_config host;
	uint32_t lanes;
	uint32_t mtu; /* 0 for the port's own */

	/* Of an ethdev. */
	char port[NET_PORT_NAME_SIZE];
	struct rte_ether_addr mac; /* zero for the port's own */
	uint32_t force_mtu;
	uint32_t embed;
	uint32_t isolate; /* enum isolation_policy */
	uint32_t offload;
	uint32_t zero_copy;
	uint32_t zero_copy_mr; /* enum loan_policy */
	char pool[RTE_MEMPOOL_NAMESIZE];
	uint32_t mbufs; /* 0 to work it out */
	uint32_t rxd;	/* the same */
	uint32_t txd;
	uint32_t rx_intr;

	/* The fabric that it is, or that it serves. */
	char fabric[NET_FABRIC_NAME_SIZE];
	char serve[NET_FABRIC_NAME_SIZE];
	char udp[NET_PORT_NAME_SIZE]; /* "any", an interface or an address; or empty */
	uint32_t udp_buffer;
};

#endif /* NET_RDMA_PORTS_CONFIG_H */
