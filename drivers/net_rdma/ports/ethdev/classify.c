/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip_icmp.h>

#include <rte_arp.h>

#include "ports/ethdev/classify.h"

enum {
	/* Ethernet, a tag, IPv6, and a neighbour solicitation: the most that is looked at. */
	LONGEST_LOOK = 96,
	ROUTER_ALERT_LEN = 8,
};

static enum ownership
by_arp_policy(const struct netif *netif)
{
	static const enum ownership owners[] = {
		[ARP_ON] = FRAME_IS_OURS,
		[ARP_WATCH] = FRAME_IS_FOR_BOTH,
		[ARP_OFF] = FRAME_IS_THEIRS,
	};

	return owners[netif->config->arp];
}

/* A neighbour that tells everybody of its address. */
static enum ownership
of_announcement(const struct netif *netif)
{
	return netif->config->arp != ARP_OFF ? FRAME_IS_FOR_BOTH : FRAME_IS_THEIRS;
}

/* An application that answers ARP has the address too, and so answers pings. */
static enum ownership
of_ping(const struct netif *netif, const struct packet *pkt)
{
	return netif->config->ping && netif->config->arp == ARP_ON &&
			       netif_recipient(netif, pkt) != NULL ?
		       FRAME_IS_OURS :
		       FRAME_IS_THEIRS;
}

static enum ownership
of_arp(const struct netif *netif, const struct packet *pkt)
{
	struct ip_address target;
	struct rte_arp_hdr arp;

	if (pkt->network_len < sizeof(arp))
		return FRAME_IS_THEIRS;
	memcpy(&arp, pkt->network, sizeof(arp));
	target = ip_from_ipv4(arp.arp_data.arp_tip);
	if (netif_find_address(netif, &target, pkt->vlan) != NULL)
		return by_arp_policy(netif);
	return arp.arp_data.arp_sip == arp.arp_data.arp_tip ? of_announcement(netif) :
							      FRAME_IS_THEIRS;
}

static enum ownership
of_icmp6(const struct netif *netif, const struct packet *pkt)
{
	struct ip_address address = packet_destination(pkt);

	if (packet_transport_len(pkt) < sizeof(struct icmp6_hdr))
		return FRAME_IS_THEIRS;
	switch (pkt->transport[0]) {
	case ICMP6_ECHO_REQUEST:
		return of_ping(netif, pkt);
	case ND_NEIGHBOR_ADVERT:
		if (netif_recipient(netif, pkt) != NULL)
			return by_arp_policy(netif);
		return ip_is_multicast(&address) ? of_announcement(netif) : FRAME_IS_THEIRS;
	case ND_NEIGHBOR_SOLICIT:
		if (packet_transport_len(pkt) < sizeof(struct nd_neighbor_solicit))
			return FRAME_IS_THEIRS;
		address = ip_from_bytes(pkt->transport +
					offsetof(struct nd_neighbor_solicit, nd_ns_target));
		if (!ip_is_ipv4(&address) && netif_find_address(netif, &address, pkt->vlan) != NULL)
			return by_arp_policy(netif);
		return FRAME_IS_THEIRS;
	default:
		return FRAME_IS_THEIRS;
	}
}

static enum ownership
of_roce(struct lane *lane, const struct frame *frame, const struct packet *pkt)
{
	struct ip_address to = packet_destination(pkt);
	const struct group *group;
	bool wanted;

	if (likely(netif_recipient(lane->netif, pkt) != NULL))
		return FRAME_IS_OURS;
	if (!ip_is_multicast(&to)) {
		drop_log_passing(lane, frame, pkt);
		return FRAME_IS_THEIRS;
	}
	lane_lock(lane);
	group = group_find(&lane->netif->groups, &to);
	wanted = group != NULL && group->attached != 0;
	lane_unlock(lane);
	/* Other members may lie behind an application that forwards. */
	return wanted ? FRAME_IS_FOR_BOTH : FRAME_IS_THEIRS;
}

static bool
is_roce(const struct packet *pkt)
{
	const struct rte_udp_hdr *udp = (const void *)pkt->transport;

	return pkt->protocol == IPPROTO_UDP && packet_transport_len(pkt) >= sizeof(*udp) &&
	       udp->dst_port == RTE_BE16(ROCE_UDP_PORT);
}

static enum ownership
of_ip(struct lane *lane, const struct frame *frame, const struct packet *pkt)
{
	uint32_t len = packet_transport_len(pkt);
	bool ipv6 = packet_is_ipv6(pkt);

	if (len < sizeof(struct rte_udp_hdr))
		return FRAME_IS_THEIRS;
	if (is_roce(pkt))
		return of_roce(lane, frame, pkt);
	if (ipv6 && pkt->protocol == IPPROTO_ICMPV6)
		return of_icmp6(lane->netif, pkt);
	if (!ipv6 && pkt->protocol == IPPROTO_ICMP && pkt->transport[0] == ICMP_ECHO)
		return of_ping(lane->netif, pkt);
	if (!ipv6 && pkt->protocol == IPPROTO_IGMP && pkt->transport[0] == IGMP_MEMBERSHIP_QUERY)
		return FRAME_IS_FOR_BOTH;
	if (ipv6 && pkt->protocol == IPPROTO_HOPOPTS && len > ROUTER_ALERT_LEN &&
	    pkt->transport[0] == IPPROTO_ICMPV6 &&
	    pkt->transport[ROUTER_ALERT_LEN] == MLD_LISTENER_QUERY)
		return FRAME_IS_FOR_BOTH;
	return FRAME_IS_THEIRS;
}

/* What cannot be parsed cannot be shown to be ours, and is left to the application. */
enum ownership
classify_closely(struct lane *lane, const struct rte_mbuf *mbuf)
{
	uint8_t gathered[LONGEST_LOOK] __rte_aligned(sizeof(uint16_t));
	struct frame frame = {
		.data = (uint8_t *)(uintptr_t)rte_pktmbuf_read(
			mbuf, 0, RTE_MIN(mbuf->pkt_len, (uint32_t)LONGEST_LOOK), gathered),
		.len = mbuf->pkt_len,
		.vlan_tci = mbuf->vlan_tci,
		.flags = (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) ? FRAME_VLAN_STRIPPED : 0,
	};
	enum net_stat verdict;
	struct packet pkt;

	if (frame.data == NULL || parse_ethernet(&pkt, &frame) != STAT_NONE)
		return FRAME_IS_THEIRS;
	if (!netif_takes_frame(lane->netif, &pkt)) {
		if (parse_ip(&pkt) == STAT_NONE && is_roce(&pkt))
			drop_log_passing(lane, &frame, &pkt);
		return FRAME_IS_THEIRS;
	}
	if (pkt.ether_type == RTE_ETHER_TYPE_ARP)
		return of_arp(lane->netif, &pkt);
	verdict = parse_ip(&pkt);
	if (likely(verdict == STAT_NONE))
		return of_ip(lane, &frame, &pkt);
	if (verdict == STAT_DROP_TRUNCATED || verdict == STAT_DROP_FRAGMENT)
		drop_log_unparsed(lane, &frame, verdict);
	return FRAME_IS_THEIRS;
}
