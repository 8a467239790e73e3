/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>
#include <string.h>

#include <arpa/inet.h>

#include "testrdma/format.h"

bool
gid_is_ipv4(const union ibv_gid *gid)
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	return IN6_IS_ADDR_V4MAPPED(&address);
}

const char *
format_gid(char text[INET6_ADDRSTRLEN], const union ibv_gid *gid)
{
	if (gid_is_ipv4(gid))
		return inet_ntop(AF_INET, &gid->raw[12], text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, gid, text, INET6_ADDRSTRLEN);
}

const char *
format_mac(char text[MAC_TEXT_SIZE], const uint8_t *mac)
{
	snprintf(text, MAC_TEXT_SIZE, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
		 mac[3], mac[4], mac[5]);
	return text;
}
