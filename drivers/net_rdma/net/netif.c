/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "net/netif.h"
#include "verbs/driver.h"

void
netif_init(struct netif *netif, const struct port_config *config, unsigned int max_neighbours,
	   int numa_node)
{
	netif->address_count = config->address_count;
	memcpy(netif->addresses, config->addresses, sizeof(netif->addresses));
	netif->gateway_count = config->gateway_count;
	memcpy(netif->gateways, config->gateways, sizeof(netif->gateways));
	neighbour_table_init(&netif->neighbours, max_neighbours, numa_node);
}

void
netif_fini(struct netif *netif)
{
	neighbour_table_fini(&netif->neighbours);
}

enum ibv_mtu
netif_path_mtu(const struct netif *netif)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && prdma_mtu_bytes(mtu) + ROCE_MTU_OVERHEAD > netif->mtu)
		mtu--;
	return mtu;
}

const struct local_address *
netif_find_address(const struct netif *netif, const struct ip_address *ip, uint16_t vlan)
{
	for (unsigned int i = 0; i < netif->address_count; i++)
		if (netif->addresses[i].vlan == vlan && ip_equal(&netif->addresses[i].ip, ip))
			return &netif->addresses[i];
	return NULL;
}

const struct local_address *
netif_first_address(const struct netif *netif, bool ipv4, uint16_t vlan)
{
	const struct local_address *first = NULL;

	for (unsigned int i = 0; i < netif->address_count; i++) {
		const struct local_address *address = &netif->addresses[i];

		if (address->vlan == vlan && ip_is_ipv4(&address->ip) == ipv4 &&
		    (first == NULL || (first->local_only && !address->local_only)))
			first = address;
	}
	return first;
}

bool
netif_has_version_of(const struct netif *netif, const struct ip_address *ip)
{
	for (unsigned int i = 0; i < netif->address_count; i++)
		if (ip_is_ipv4(&netif->addresses[i].ip) == ip_is_ipv4(ip))
			return true;
	return false;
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

/* How well an address of ours reaches another: 0 for not at all. */
static unsigned int
reach(const struct netif *netif, const struct local_address *from, const struct ip_address *to)
{
	bool same_scope = ip_is_link_local(&from->ip) == ip_is_link_local(to);
	const struct ip_address *hop;

	if (ip_is_ipv4(&from->ip) != ip_is_ipv4(to))
		return 0;
	if (ip_is_multicast(to))
		return 1 + same_scope + 2 * !from->local_only;
	if (ip_equal(&from->ip, to))
		return UINT_MAX;
	hop = ip_is_unicast(to) ? netif_next_hop(netif, from, to) : NULL;
	if (hop == to)
		return 2 + from->prefix_len + same_scope * IP_ADDRESS_BITS;
	return hop != NULL && same_scope;
}

int
netif_choose_source(const struct netif *netif, const struct ip_address *to, unsigned int *best)
{
	int chosen = -1;

	*best = 0;
	for (unsigned int i = 0; i < netif->address_count; i++) {
		unsigned int score = reach(netif, &netif->addresses[i], to);

		if (score > *best) {
			*best = score;
			chosen = (int)i;
		}
	}
	return chosen;
}

int
netif_fix_neighbour(struct netif *netif, const struct ip_address *ip,
		    const struct rte_ether_addr *mac)
{
	bool found = false;

	if (mac != NULL && !rte_is_valid_assigned_ether_addr(mac))
		return REFUSE(EINVAL, "the Ethernet address of neighbour %s is not unicast",
			      IP_TEXT(ip));
	for (unsigned int i = 0; i < netif->address_count && ip_is_unicast(ip); i++) {
		int ret;

		if (!is_neighbour_of(&netif->addresses[i], ip))
			continue;
		found = true;
		ret = neighbour_fix(&netif->neighbours, ip, &netif->addresses[i], mac);
		if (ret != 0)
			return ret;
	}
	if (!found)
		return REFUSE(ENETUNREACH,
			      "%s is no neighbour: it is in none of the port's subnets",
			      IP_TEXT(ip));
	return 0;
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
