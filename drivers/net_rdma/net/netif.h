/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_NET_NETIF_H
#define NET_RDMA_NET_NETIF_H

/* A port as an IP host: its addresses, gateways and neighbours. An address's index is its GID's. */

#include <infiniband/verbs.h>

#include "net/address_table.h"
#include "net/group.h"
#include "net/neighbour.h"
#include "wire/build.h"

/* Who is asked for neighbours where the port does not hear ARP itself. It must not block. */
struct resolver {
	void (*ask)(struct resolver *resolver, const struct neighbour *neighbour);
};

struct route {
	struct ip_address source;
	uint32_t mtu;
};

/* The host's own IP stack, where that carries packets from its addresses to other hosts. */
struct router {
	bool (*serves)(const struct router *router, const struct local_address *from);
	/* "from" may be NULL. Returns 0 or a bare negative errno. */
	int (*find)(const struct router *router, const struct local_address *from,
		    const struct ip_address *to, struct route *route);
};

struct netif_limits {
	uint32_t max_neighbours;
	uint32_t max_mcast_grp;
};

struct netif {
	const struct netif_config *config;
	struct lane *lane; /* the first, which speaks for the groups */
	int numa_node;
	bool marks_ecn;
	struct resolver *resolver;   /* or NULL; it changes under the locks of all lanes */
	const struct router *router; /* or NULL */
	struct group_table groups;
	struct rte_ether_addr mac;
	struct rte_ether_addr own_mac; /* for frames to itself; it stays if the other changes */
	_Atomic uint32_t mtu;
	struct neighbour_table neighbours;
	/* The rest may change under both this and the lanes' locks. Readers hold either. */
	pthread_mutex_t lock;
	unsigned int gateway_count;
	struct ip_address gateways[NET_MAX_ADDRESSES];
	struct address_table addresses;
};

void netif_init(struct netif *netif, const struct netif_config *config,
		const struct netif_limits *limits, struct lane *first, int numa_node);
void netif_fini(struct netif *netif);

/* The largest path MTU that the port carries; and that reaches an address. */
enum ibv_mtu netif_path_mtu(const struct netif *netif);
enum ibv_mtu netif_path_mtu_to(struct netif *netif, const struct ip_address *to);

static inline bool
netif_routes_from(const struct netif *netif, const struct local_address *from)
{
	return netif->router != NULL && netif->router->serves(netif->router, from);
}

static inline void
netif_lock(struct netif *netif)
{
	pthread_mutex_lock(&netif->lock);
}

static inline void
netif_unlock(struct netif *netif)
{
	pthread_mutex_unlock(&netif->lock);
}

static inline const struct local_address *
netif_find_address(const struct netif *netif, const struct ip_address *ip, uint16_t vlan)
{
	return address_table_find(&netif->addresses, ip, vlan);
}

/* Our first address of an IP version on a VLAN, and for choice one that reaches others; or NULL. */
const struct local_address *netif_first_address(const struct netif *netif, bool ipv4,
						uint16_t vlan);
/* It takes the lock, as netif_fix_neighbour() does. */
bool netif_has_version_of(struct netif *netif, const struct ip_address *ip);

/* "to" itself if it is a neighbour of "from"; else the gateway that is, or NULL. */
const struct ip_address *netif_next_hop(const struct netif *netif, const struct local_address *from,
					const struct ip_address *to);

/* The index of the address that best reaches a host or a group, or -1; and how well. */
int netif_choose_source(const struct netif *netif, const struct ip_address *to, unsigned int *best);

/* neighbour_fix(), on each VLAN where the address is a neighbour. */
int netif_fix_neighbour(struct netif *netif, const struct ip_address *ip,
			const struct rte_ether_addr *mac);

/* The address of ours that an IP packet is sent to, or NULL. */
const struct local_address *netif_recipient(const struct netif *netif, const struct packet *pkt);

/* The envelope of a frame from one of our addresses. Only a group's MAC is filled in. */
struct envelope netif_envelope(const struct netif *netif, const struct local_address *from,
			       const struct ip_address *to);

static inline bool
netif_sent_frame(const struct netif *netif, const struct frame *frame)
{
	return frame->len >= RTE_ETHER_HDR_LEN &&
	       rte_is_same_ether_addr(&((const struct rte_ether_hdr *)frame->data)->src_addr,
				      &netif->mac);
}

static inline bool
netif_takes_frame(const struct netif *netif, const struct packet *pkt)
{
	return rte_is_same_ether_addr(&pkt->eth->dst_addr, &netif->mac) ||
	       rte_is_same_ether_addr(&pkt->eth->dst_addr, &netif->own_mac) ||
	       rte_is_multicast_ether_addr(&pkt->eth->dst_addr);
}

#endif /* NET_RDMA_NET_NETIF_H */
