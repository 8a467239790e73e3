/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "net/netif.h"
#include "verbs/driver.h"

void
netif_init(struct netif *netif, const struct netif_config *config,
	   const struct netif_limits *limits, struct lane *first, int numa_node)
{
	netif->config = config;
	netif->lane = first;
	netif->numa_node = numa_node;
	group_table_init(&netif->groups, limits->max_mcast_grp);
	pthread_mutex_init(&netif->lock, NULL);
	address_table_load(&netif->addresses, config->addresses, config->address_count,
			   ADDRESSES_OF_PORT);
	netif->gateway_count = config->gateway_count;
	memcpy(netif->gateways, config->gateways, sizeof(netif->gateways));
	neighbour_table_init(&netif->neighbours, limits->max_neighbours, numa_node);
}

void
netif_fini(struct netif *netif)
{
	group_table_fini(&netif->groups);
	neighbour_table_fini(&netif->neighbours);
	pthread_mutex_destroy(&netif->lock);
}

static enum ibv_mtu
path_mtu_within(uint32_t ip_mtu)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && prdma_mtu_bytes(mtu) + ROCE_MTU_OVERHEAD > ip_mtu)
		mtu--;
	return mtu;
}

enum ibv_mtu
netif_path_mtu(const struct netif *netif)
{
	return path_mtu_within(netif->mtu);
}

enum ibv_mtu
netif_path_mtu_to(struct netif *netif, const struct ip_address *to)
{
	struct route route;

	if (netif->router == NULL || netif->router->find(netif->router, NULL, to, &route) != 0)
		return netif_path_mtu(netif);
	return path_mtu_within(RTE_MIN(route.mtu, atomic_load(&netif->mtu)));
}

const struct local_address *
netif_first_address(const struct netif *netif, bool ipv4, uint16_t vlan)
{
	for (unsigned int i = 0; i < netif->addresses.leader_count; i++) {
		const struct local_address *leader = netif->addresses.leaders[i];

		if (leader->vlan == vlan && ip_is_ipv4(&leader->ip) == ipv4)
			return leader;
	}
	return NULL;
}

bool
netif_has_version_of(struct netif *netif, const struct ip_address *ip)
{
	bool found = false;

	netif_lock(netif);
	for (unsigned int i = 0; i < netif->addresses.leader_count; i++)
		found |= ip_is_ipv4(&netif->addresses.leaders[i]->ip) == ip_is_ipv4(ip);
	netif_unlock(netif);
	return found;
}

const struct ip_address *
netif_next_hop(const struct netif *netif, const struct local_address *from,
	       const struct ip_address *to)
{
	if (is_neighbour_of(from, to))
		return to;
	for (unsigned int i = 0; i < netif->gateway_count; i++)
		if (is_neighbour_of(from, &netif->gateways[i]))
			return &netif->gateways[i];
	return NULL;
}

/* How well an address of ours reaches a group or another host: 0 for not at all. */
static unsigned int
reach(const struct netif *netif, const struct local_address *from, const struct ip_address *to)
{
	bool same_scope = ip_is_link_local(&from->ip) == ip_is_link_local(to);
	const struct ip_address *hop;

	if (ip_is_ipv4(&from->ip) != ip_is_ipv4(to) || from->tentative)
		return 0;
	if (ip_is_multicast(to))
		return 1 + same_scope + 2 * (!from->local_only || netif_routes_from(netif, from));
	hop = ip_is_unicast(to) ? netif_next_hop(netif, from, to) : NULL;
	if (hop == to)
		return 2 + from->prefix_len + same_scope * IP_ADDRESS_BITS;
	return hop != NULL && same_scope;
}

/* As Linux does, a host reaches its secondary address from the first of that subnet. */
static const struct local_address *
primary_of(const struct address_table *table, const struct local_address *address)
{
	for (unsigned int i = 0; address->secondary && i < table->count; i++) {
		const struct local_address *other = &table->entries[i];

		if (!other->secondary && other->interface == address->interface &&
		    other->prefix_len == address->prefix_len &&
		    ip_same_prefix(&other->ip, &address->ip, address->prefix_len))
			return other;
	}
	return address;
}

/* The index of the address that the host would send from, or -1. */
static int
ask_router(const struct netif *netif, const struct ip_address *to)
{
	const struct address_table *table = &netif->addresses;
	const struct local_address *from;
	struct route route;

	if (netif->router == NULL || netif->router->find(netif->router, NULL, to, &route) != 0)
		return -1;
	from = address_table_find(table, &route.source, 0);
	if (from == NULL || !netif_routes_from(netif, from) ||
	    address_table_sender(table, from) != from)
		return -1;
	return (int)(from - table->entries);
}

int
netif_choose_source(const struct netif *netif, const struct ip_address *to, unsigned int *best)
{
	const struct address_table *table = &netif->addresses;
	const struct local_address *own = address_table_find_on(table, to, 0);
	int chosen = -1, routed;

	*best = own != NULL ? UINT_MAX : 0;
	if (own != NULL)
		return (int)(address_table_sender(table, primary_of(table, own)) - table->entries);
	for (unsigned int i = 0; i < RTE_MIN(table->count, (unsigned int)PRDMA_SOURCE_GIDS); i++) {
		const struct local_address *from = address_table_at(table, i);
		unsigned int score = from != NULL ? reach(netif, from, to) : 0;

		if (score > *best) {
			*best = score;
			chosen = (int)i;
		}
	}
	/* Any address would do for a group, but the host may have a route for it. */
	if ((chosen < 0 || (ip_is_multicast(to) && table->entries[chosen].local_only)) &&
	    (routed = ask_router(netif, to)) >= 0) {
		*best = RTE_MAX(*best, 1U);
		return routed;
	}
	return chosen;
}

int
netif_fix_neighbour(struct netif *netif, const struct ip_address *ip,
		    const struct rte_ether_addr *mac)
{
	bool found = false;
	int ret = 0;

	if (mac != NULL && !rte_is_valid_assigned_ether_addr(mac))
		return REFUSE(EINVAL, "the Ethernet address of neighbour %s is not unicast",
			      IP_TEXT(ip));
	netif_lock(netif);
	for (unsigned int i = 0; i < netif->addresses.count && ip_is_unicast(ip) && ret == 0; i++) {
		const struct local_address *from = address_table_at(&netif->addresses, i);

		if (from == NULL || !is_neighbour_of(from, ip))
			continue;
		found = true;
		ret = neighbour_fix(&netif->neighbours, ip, from, mac);
	}
	netif_unlock(netif);
	if (!found)
		return REFUSE(ENETUNREACH,
			      "%s is no neighbour: it is in none of the port's subnets",
			      IP_TEXT(ip));
	return ret;
}

const struct local_address *
netif_recipient(const struct netif *netif, const struct packet *pkt)
{
	struct ip_address destination = packet_destination(pkt);

	/* An IPv6 header must not pass for IPv4 by holding a mapped address. */
	if (ip_is_ipv4(&destination) == packet_is_ipv6(pkt))
		return NULL;
	return netif_find_address(netif, &destination, pkt->vlan);
}

struct envelope
netif_envelope(const struct netif *netif, const struct local_address *from,
	       const struct ip_address *to)
{
	struct envelope envelope = {
		.source_mac = netif->mac,
		.source = from->ip,
		.destination = *to,
		.vlan_tci = from->vlan,
		.hop_limit = DEFAULT_HOP_LIMIT,
	};

	if (ip_is_multicast(to))
		envelope.destination_mac = ip_group_mac(to);
	return envelope;
}
