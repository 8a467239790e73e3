/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Each member joins its groups on its own socket, and so gets its own copy of what other hosts send
 * to them. What this host sends goes round the fabric, and a copy goes out of a socket.
 */

#include "ports/udp/udp.h"

/* Returns 0 or an errno. */
static int
tell_kernel(struct udp_port *udp, const struct udp_membership *membership, bool joins)
{
	USE_KEPT_FD(fd, &udp->uplink.socket);
	struct ipv6_mreq ipv6 = {.ipv6mr_interface = membership->interface};
	struct ip_mreqn ipv4 = {.imr_ifindex = (int)membership->interface};
	int ret;

	if (ip_is_ipv4(&membership->group)) {
		ipv4.imr_multiaddr.s_addr = ip_to_ipv4(&membership->group);
		ret = setsockopt(fd, SOL_IP, joins ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP, &ipv4,
				 sizeof(ipv4));
	} else {
		memcpy(&ipv6.ipv6mr_multiaddr, &membership->group, sizeof(membership->group));
		ret = setsockopt(fd, SOL_IPV6, joins ? IPV6_JOIN_GROUP : IPV6_LEAVE_GROUP, &ipv6,
				 sizeof(ipv6));
	}
	return ret == 0 ? 0 : errno;
}

/* The interface on which an entry of the address table would hear a group, or 0. */
static uint32_t
interface_for(const struct udp_port *udp, unsigned int index, const struct ip_address *group)
{
	const struct local_address *ours = address_table_at(&udp->lane->netif->addresses, index);

	if (ours == NULL || ip_is_ipv4(&ours->ip) != ip_is_ipv4(group) ||
	    !udp_serves(&udp->router, ours))
		return 0;
	return ours->interface;
}

static bool
is_wanted(struct udp_port *udp, const struct udp_membership *membership)
{
	struct netif *netif = udp->lane->netif;

	if (group_find(&netif->groups, &membership->group) == NULL)
		return false;
	for (unsigned int i = 0; i < netif->addresses.count; i++)
		if (interface_for(udp, i, &membership->group) == membership->interface)
			return true;
	return false;
}

/* Returns NULL, or why it cannot. */
static const char *
join(struct udp_port *udp, const struct udp_membership *wanted)
{
	struct udp_groups *groups = &udp->groups;
	int error;

	for (unsigned int i = 0; i < groups->count; i++)
		if (groups->joined[i].interface == wanted->interface &&
		    ip_equal(&groups->joined[i].group, &wanted->group))
			return NULL;
	if (udp->scope.has_address)
		return "a socket on one address hears no group, so give udp an interface";
	if (groups->count == UDP_MEMBERSHIPS)
		return "the process is in too many groups";
	error = tell_kernel(udp, wanted, true);
	if (error == ENOBUFS || error == ENOMEM)
		return "raise net.ipv4.igmp_max_memberships and net.core.optmem_max";
	if (error != 0)
		return strerror(error);
	groups->joined[groups->count++] = *wanted;
	return NULL;
}

/* A group still works within the host, so no call fails for this. It is said once, and loudly. */
static void
join_everywhere(struct udp_port *udp, const struct ip_address *group)
{
	for (unsigned int i = 0; i < udp->lane->netif->addresses.count; i++) {
		struct udp_membership wanted = {*group, interface_for(udp, i, group)};
		const char *obstacle = wanted.interface != 0 ? join(udp, &wanted) : NULL;

		if (obstacle != NULL && !udp->groups.logged_failure)
			PRDMA_LOG(CRIT, "udp: what other hosts send to %s may not arrive: %s",
				  IP_TEXT(group), obstacle);
		udp->groups.logged_failure |= obstacle != NULL;
	}
}

void
udp_follow_groups(struct udp_port *udp)
{
	struct group_table *table = &udp->lane->netif->groups;
	struct udp_groups *groups = &udp->groups;

	if (!udp->is_open)
		return;
	for (unsigned int i = groups->count; i-- != 0;) {
		if (!is_wanted(udp, &groups->joined[i])) {
			tell_kernel(udp, &groups->joined[i], false);
			groups->joined[i] = groups->joined[--groups->count];
		}
	}
	for (struct group *group = group_after(table, NULL); group != NULL;
	     group = group_after(table, group))
		join_everywhere(udp, &group->ip);
}

bool
udp_has_room_for_copies(const struct udp_output *out)
{
	return out->reserved + LINK_BURST <= UDP_QUEUED &&
	       out->used + (size_t)LINK_BURST * UDP_FRAME_ROOM <= sizeof(out->bytes);
}

void
udp_queue_copy(struct udp_port *udp, const struct frame *frame)
{
	const struct local_address *from;
	struct frame copy = *frame;
	struct ip_address source;
	struct packet pkt;

	if (frame->len == 0 || packet_parse(&pkt, frame) != STAT_NONE)
		return;
	source = packet_source(&pkt);
	from = netif_find_address(udp->lane->netif, &source, 0);
	if (from == NULL || !udp_serves(&udp->router, from) ||
	    !rte_is_multicast_ether_addr(&pkt.eth->dst_addr))
		return;
	if (!udp_reserve(udp, &copy)) {
		lane_count(udp->lane, STAT_DROP_NO_BUFFER);
		return;
	}
	memcpy(copy.data, frame->data, frame->len);
	udp_queue(udp, &copy);
}
