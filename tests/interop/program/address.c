/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>

#include "address.h"
#include "control.h"

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

bool
address_is_ipv4(const union ibv_gid *gid)
{
	return memcmp(gid->raw, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

union ibv_gid
address_to_gid(const char *address)
{
	union ibv_gid gid;

	if (inet_pton(AF_INET, address, &gid.raw[sizeof(ipv4_prefix)]) == 1)
		memcpy(gid.raw, ipv4_prefix, sizeof(ipv4_prefix));
	else
		CHECK(inet_pton(AF_INET6, address, gid.raw) == 1, "%s is no IP address", address);
	return gid;
}

void
address_from_gid(const union ibv_gid *gid, char address[INET6_ADDRSTRLEN])
{
	if (address_is_ipv4(gid))
		inet_ntop(AF_INET, &gid->raw[sizeof(ipv4_prefix)], address, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, gid->raw, address, INET6_ADDRSTRLEN);
}

union socket_address
address_with_port(const union ibv_gid *gid, uint16_t port)
{
	union socket_address address = {0};

	if (address_is_ipv4(gid)) {
		address.ipv4 = (struct sockaddr_in){AF_INET, htons(port)};
		memcpy(&address.ipv4.sin_addr, &gid->raw[sizeof(ipv4_prefix)],
		       sizeof(struct in_addr));
	} else {
		address.ipv6 = (struct sockaddr_in6){AF_INET6, htons(port)};
		memcpy(&address.ipv6.sin6_addr, gid->raw, sizeof(gid->raw));
	}
	return address;
}

bool
address_same(const union socket_address *a, const union socket_address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return a->ipv4.sin_port == b->ipv4.sin_port &&
		       a->ipv4.sin_addr.s_addr == b->ipv4.sin_addr.s_addr;
	return a->ipv6.sin6_port == b->ipv6.sin6_port &&
	       IN6_ARE_ADDR_EQUAL(&a->ipv6.sin6_addr, &b->ipv6.sin6_addr);
}
