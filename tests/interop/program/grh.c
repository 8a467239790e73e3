/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>

#include "address.h"
#include "control.h"
#include "grh.h"

#define LABEL "the GRH area"
/* UDP, BTH, DETH and ICRC */
#define DATAGRAM_OVERHEAD (8 + 12 + 8 + 4)

static void
check_address(const char *field, const void *address, size_t size, const union ibv_gid *gid)
{
	CHECK(memcmp(address, gid->raw + sizeof(*gid) - size, size) == 0,
	      LABEL ": the %s address is wrong", field);
}

/* prdma's packets are ECN-capable. Soft-RoCE's are so only when it answers one with its class. */
static void
check_class(const char *field, uint8_t class, const struct identity *source)
{
	uint8_t optional = source->stack == STACK_RXE ? IPTOS_ECN_ECT0 : 0;

	check_field(LABEL, field, class | optional, TRAFFIC_CLASS | IPTOS_ECN_ECT0);
}

static uint8_t
check_ipv4(const uint8_t *area, uint32_t payload, const struct identity *source,
	   const union ibv_gid *destination)
{
	const uint8_t *bytes = area + sizeof(struct ibv_grh) - sizeof(struct iphdr);
	struct iphdr ip;
	uint32_t sum = 0;

	memcpy(&ip, bytes, sizeof(ip));
	check_field(LABEL, "the version", ip.version, 4);
	check_class("the type of service", ip.tos, source);
	check_field(LABEL, "the total length", ntohs(ip.tot_len), sizeof(ip) + payload);
	check_field(LABEL, "the protocol", ip.protocol, IPPROTO_UDP);
	check_address("source", &ip.saddr, sizeof(ip.saddr), &source->gid);
	check_address("destination", &ip.daddr, sizeof(ip.daddr), destination);
	/* libibverbs tells IPv4 from IPv6 by the checksum. */
	for (size_t at = 0; at < sizeof(ip); at += 2)
		sum += bytes[at] << 8 | bytes[at + 1];
	CHECK(sum % UINT16_MAX == 0, LABEL ": the checksum is wrong");
	return ip.ttl;
}

static uint8_t
check_ipv6(const uint8_t *area, uint32_t payload, const struct identity *source,
	   const union ibv_gid *destination)
{
	struct ip6_hdr ip;

	memcpy(&ip, area, sizeof(ip));
	check_field(LABEL, "the version", ntohl(ip.ip6_flow) >> 28, 6);
	check_class("the traffic class", ntohl(ip.ip6_flow) >> 20 & 0xff, source);
	check_field(LABEL, "the payload length", ntohs(ip.ip6_plen), payload);
	check_field(LABEL, "the next header", ip.ip6_nxt, IPPROTO_UDP);
	check_address("source", &ip.ip6_src, sizeof(ip.ip6_src), &source->gid);
	check_address("destination", &ip.ip6_dst, sizeof(ip.ip6_dst), destination);
	return ip.ip6_hlim;
}

uint8_t
grh_check(const struct mailbox *box, const struct ibv_wc *wc, const struct message *message,
	  const union ibv_gid *destination)
{
	uint32_t padded = (message->length + 3) / 4 * 4;
	uint32_t payload = DATAGRAM_OVERHEAD + (message->immediate ? sizeof(uint32_t) : 0) + padded;

	return (address_is_ipv4(destination) ? check_ipv4 : check_ipv6)(
		box->slots[wc->wr_id], payload, &box->side->peer, destination);
}
