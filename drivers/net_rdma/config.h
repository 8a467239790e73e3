/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_CONFIG_H
#define NET_RDMA_CONFIG_H

/* A device's settings, as read from its devargs. doc/devargs.md describes each. */

#include <rte_ether.h>

#include <prdma_common.h>

#include "wire/address.h"

enum {
	NET_MAX_LANES = 64,
	NET_MAX_SGE = 32,
	NET_MAX_ADDRESSES = 16,
	NET_PORT_NAME_SIZE = 64,
	NET_FABRIC_NAME_SIZE = 33,
};

/* An address of ours. For IPv4, the prefix counts the 96 bits that map it. */
struct local_address {
	struct ip_address ip;
	uint8_t prefix_len;
	bool local_only; /* on a fabric, one that no port serves */
	uint16_t vlan;	 /* 0 for untagged */
};

static inline bool
is_neighbour_of(const struct local_address *us, const struct ip_address *ip)
{
	return !us->local_only && ip_is_ipv4(ip) == ip_is_ipv4(&us->ip) &&
	       (ip_is_link_local(ip) || ip_same_prefix(ip, &us->ip, us->prefix_len));
}

struct fixed_neighbour {
	struct ip_address ip;
	struct rte_ether_addr mac;
};

/* What to make of the ICRC of received packets. We always send a true one. */
enum icrc_policy {
	ICRC_CHECK,
	ICRC_IGNORE, /* its four bytes may hold anything */
	ICRC_ABSENT, /* packets end without them */
};

struct net_config {
	char name[2 * PRDMA_NAME_SIZE];
	char port[NET_PORT_NAME_SIZE];
	char fabric[NET_FABRIC_NAME_SIZE];
	char serve[NET_FABRIC_NAME_SIZE];
	struct rte_ether_addr mac; /* zero for the port's own */
	struct local_address addresses[NET_MAX_ADDRESSES];
	uint32_t address_count;
	struct ip_address gateways[NET_MAX_ADDRESSES];
	uint32_t gateway_count;
	struct fixed_neighbour neighbours[NET_MAX_ADDRESSES];
	uint32_t neighbour_count;
	enum icrc_policy icrc;

	uint32_t lanes;
	uint32_t mtu; /* 0 for the port's own */
	uint32_t force_mtu;
	uint32_t ping;
	uint32_t mbufs; /* 0 to work it out */
	uint32_t rxd;
	uint32_t txd;
	uint32_t window;
	uint32_t lid;

	double drop_rx;
	double drop_tx;
	double reorder;
	double corrupt;
	uint32_t delay;
	uint32_t seed;

	uint32_t max_qp;
	uint32_t max_mr;
	uint32_t max_cq;
	uint32_t max_pd;
	uint32_t max_cqe;
	uint32_t max_qp_wr;
	uint32_t max_sge;
	uint32_t max_inline;
	uint32_t max_rd_atomic;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_ah;
	uint32_t max_mw;
	uint32_t max_dm;
	uint32_t max_mcast_grp;
	uint32_t max_mcast_qp_attach;
	uint32_t max_neighbours;
	uint32_t max_cm_id;

	uint32_t mad;
	uint32_t mad_send_queue;
	uint32_t mad_recv_queue;
	uint32_t mad_pool;
	uint32_t mad_jumbo_pool;
};

int net_config_parse(struct net_config *config, const char *devargs);

#endif /* NET_RDMA_CONFIG_H */
