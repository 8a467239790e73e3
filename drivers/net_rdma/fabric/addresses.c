/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <ifaddrs.h>
#include <net/if.h>

#include "fabric/fabric.h"

enum {
	/* The rest is kept for the addresses of a port. */
	MOST_HOST_ADDRESSES = NET_MAX_ADDRESSES - 4
};

/* The order in the table. Programs that are not told a GID mostly take the first. */
enum kind {
	IPV4,
	IPV4_LOOPBACK,
	IPV6,
	IPV6_LOOPBACK,
	IPV6_LINK_LOCAL,
	KINDS,
};

static struct local_address *
find(struct fabric_addresses *addresses, const struct ip_address *ip)
{
	for (unsigned int i = 0; i < RTE_MIN(addresses->count, (uint32_t)NET_MAX_ADDRESSES); i++)
		if (ip_equal(&addresses->list[i].ip, ip))
			return &addresses->list[i];
	return NULL;
}

static void
add_own(struct fabric_addresses *addresses, struct ip_address ip, unsigned int limit)
{
	if (addresses->count < limit && ip_is_unicast(&ip) && find(addresses, &ip) == NULL)
		addresses->list[addresses->count++] = (struct local_address){
			.ip = ip, .prefix_len = IP_ADDRESS_BITS, .local_only = true};
}

/* KINDS for what is no address of a working interface. */
static enum kind
read_interface(const struct ifaddrs *interface, struct ip_address *ip)
{
	const struct sockaddr *address = interface->ifa_addr;

	if (address == NULL || (interface->ifa_flags & IFF_UP) == 0)
		return KINDS;
	if (address->sa_family == AF_INET) {
		*ip = ip_from_ipv4(((const struct sockaddr_in *)address)->sin_addr.s_addr);
		return ip->bytes[12] == IN_LOOPBACKNET ? IPV4_LOOPBACK : IPV4;
	}
	if (address->sa_family != AF_INET6)
		return KINDS;
	*ip = ip_from_bytes(((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr);
	if (ip_is_link_local(ip))
		return IPV6_LINK_LOCAL;
	return memcmp(ip, &in6addr_loopback, sizeof(*ip)) == 0 ? IPV6_LOOPBACK : IPV6;
}

bool
fabric_add_host_addresses(struct fabric_addresses *addresses)
{
	uint32_t before = addresses->count;
	struct ifaddrs *interfaces = NULL;

	if (getifaddrs(&interfaces) != 0)
		PRDMA_LOG(NOTICE, "the host's addresses are unknown: %s", strerror(errno));
	for (enum kind kind = 0; kind < KINDS; kind++) {
		/* The two loopback addresses work whatever the interfaces have, and always find
		 * room. */
		unsigned int limit =
			MOST_HOST_ADDRESSES - (kind < IPV4_LOOPBACK) - (kind < IPV6_LOOPBACK);
		struct ip_address ip;

		if (kind == IPV4_LOOPBACK)
			add_own(addresses, ip_from_ipv4(htonl(INADDR_LOOPBACK)), NET_MAX_ADDRESSES);
		else if (kind == IPV6_LOOPBACK)
			add_own(addresses, ip_from_bytes(in6addr_loopback.s6_addr),
				NET_MAX_ADDRESSES);
		for (const struct ifaddrs *one = interfaces; one != NULL; one = one->ifa_next)
			if (read_interface(one, &ip) == kind)
				add_own(addresses, ip, limit);
	}
	if (interfaces != NULL)
		freeifaddrs(interfaces);
	return addresses->count != before;
}

int
fabric_add_served_addresses(struct fabric *fabric, const struct fabric_addresses *serving)
{
	struct fabric_addresses merged = fabric->directory->addresses;

	merged.count = RTE_MIN(merged.count, (uint32_t)NET_MAX_ADDRESSES);
	for (unsigned int i = 0; i < merged.count; i++) {
		merged.list[i].local_only = true;
		merged.list[i].prefix_len = IP_ADDRESS_BITS;
	}
	for (unsigned int i = 0; i < serving->count; i++) {
		struct local_address *entry = find(&merged, &serving->list[i].ip);

		if (entry == NULL && merged.count == NET_MAX_ADDRESSES)
			return REFUSE(
				ENOSPC,
				"fabric %s: its %d GIDs leave no room for %s: serve it before "
				"its programs start",
				fabric->name, NET_MAX_ADDRESSES, IP_TEXT(&serving->list[i].ip));
		*(entry != NULL ? entry : &merged.list[merged.count++]) = serving->list[i];
	}
	merged.served_mac = serving->served_mac;
	merged.mtu = RTE_MIN(serving->mtu, (uint32_t)FABRIC_MTU);
	merged.gateway_count = serving->gateway_count;
	memcpy(merged.gateways, serving->gateways, sizeof(merged.gateways));
	fabric->directory->addresses = merged;
	return 0;
}
