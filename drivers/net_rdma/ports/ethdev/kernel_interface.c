/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <sys/socket.h>

#include "ports/ethdev/kernel_interface.h"

const char *kernel_interface_directory = "/sys/class/net";

static bool
is_entry_for(const struct ifaddrs *entry, const struct ip_address *ip)
{
	const struct sockaddr_in6 *ipv6 = (const void *)entry->ifa_addr;
	const struct sockaddr_in *ipv4 = (const void *)entry->ifa_addr;
	struct ip_address theirs;

	if (ipv4 != NULL && ipv4->sin_family == AF_INET)
		theirs = ip_from_ipv4(ipv4->sin_addr.s_addr);
	else if (ipv6 != NULL && ipv6->sin6_family == AF_INET6)
		theirs = ip_from_bytes(ipv6->sin6_addr.s6_addr);
	else
		return false;
	return ip_equal(&theirs, ip);
}

static bool
has_mac(const struct ifaddrs *list, unsigned int index, const struct rte_ether_addr *mac)
{
	for (const struct ifaddrs *at = list; at != NULL; at = at->ifa_next) {
		const struct sockaddr_ll *link = (const void *)at->ifa_addr;

		if (link != NULL && link->sll_family == AF_PACKET &&
		    link->sll_ifindex == (int)index)
			return memcmp(link->sll_addr, mac, sizeof(*mac)) == 0;
	}
	return false;
}

unsigned int
kernel_interface_with(const struct ip_address *ip, const struct rte_ether_addr *mac)
{
	unsigned int found = 0;
	struct ifaddrs *list;

	if (getifaddrs(&list) != 0)
		return 0;
	for (const struct ifaddrs *at = list; at != NULL && found == 0; at = at->ifa_next) {
		unsigned int index = is_entry_for(at, ip) ? if_nametoindex(at->ifa_name) : 0;

		if (has_mac(list, index, mac))
			found = index;
	}
	freeifaddrs(list);
	return found;
}

/* With its RoCE off, mlx5 keeps an RDMA device for raw Ethernet queues, but that has no GIDs. */
bool
kernel_interface_has_roce(unsigned int index)
{
	char name[IF_NAMESIZE], pattern[PATH_MAX];
	glob_t found;

	if (if_indextoname(index, name) == NULL)
		return false;
	snprintf(pattern, sizeof(pattern), "%s/%s/device/infiniband/*/ports/*/gids/0",
		 kernel_interface_directory, name);
	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return false;
	globfree(&found);
	return true;
}
