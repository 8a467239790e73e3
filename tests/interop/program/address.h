/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_ADDRESS_H
#define INTEROP_ADDRESS_H

/**
 * @file
 * IP addresses as text, as GIDs and as socket addresses.
 */

#include <arpa/inet.h>
#include <stdbool.h>

#include <infiniband/verbs.h>

bool address_is_ipv4(const union ibv_gid *gid);
union ibv_gid address_to_gid(const char *address);
void address_from_gid(const union ibv_gid *gid, char address[INET6_ADDRSTRLEN]);

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_storage storage;
};

union socket_address address_with_port(const union ibv_gid *gid, uint16_t port);

/** Compares the family, the address and the port. */
bool address_same(const union socket_address *a, const union socket_address *b);

#endif /* INTEROP_ADDRESS_H */
