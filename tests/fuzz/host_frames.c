/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include <rte_arp.h>

#include "drivers/net_rdma/frames.h"
#include "host_frames.h"
#include "peer.h"
#include "stage.h"

enum {
	AT_SUBJECT = 8, /* of neighbour discovery and MLD */
	AT_IPV4_IN_GID = 12,
	MAC_PREFIX = 0x0200,
};

static uint8_t *
put_mac(uint8_t *at, const struct fuzz_step *step)
{
	return put_field(put_field(at, MAC_PREFIX, 2), step->value + 2, 4);
}

static uint8_t *
put_address(uint8_t *at, unsigned int host)
{
	size_t skipped = (stage.flags & ON_IPV6) ? 0 : AT_IPV4_IN_GID;
	union ibv_gid gid = gid_of_host(host);

	return mempcpy(at, gid.raw + skipped, sizeof(gid) - skipped);
}

static void
send_ip(const struct fuzz_step *step, uint8_t protocol, bool alerting, const void *message,
	size_t len)
{
	const char *from = address_of(step->host), *to = address_of(US + step->code);

	if (stage.flags & ON_IPV6)
		peer_send(icmp6_frame(from, to, alerting, message, len), AT_IP6_PAYLOAD);
	else
		peer_send(ip_frame(from, to, protocol, message, len), AT_UDP);
}

static void
send_arp(const struct fuzz_step *step, bool asking)
{
	static struct raw_frame frame;
	uint8_t *at;

	frame = (struct raw_frame){.bytes = {2, 0, 0, 0, 0, 1}};
	at = put_field(put_mac(frame.bytes + RTE_ETHER_ADDR_LEN, step), RTE_ETHER_TYPE_ARP, 2);
	at = put_field(put_field(at, RTE_ARP_HRD_ETHER, 2), RTE_ETHER_TYPE_IPV4, 2);
	at = put_field(put_field(at, RTE_ETHER_ADDR_LEN, 1), sizeof(rte_be32_t), 1);
	at = put_field(at, asking ? RTE_ARP_OP_REQUEST : RTE_ARP_OP_REPLY, 2);
	at = put_address(put_mac(at, step), step->host);
	frame.len = put_address(at + RTE_ETHER_ADDR_LEN, US + step->which) - frame.bytes;
	peer_send(&frame, AT_IP);
}

/* ARP or neighbour discovery: it tells of itself, or asks for us. "value" changes its MAC. */
void
send_resolution(const struct fuzz_step *step)
{
	uint8_t message[sizeof(struct nd_neighbor_advert) + 8] = {0}, *at;
	bool asking = step->what % 2 == ASKING;

	if ((stage.flags & ON_IPV6) == 0) {
		send_arp(step, asking);
		return;
	}
	message[0] = asking ? ND_NEIGHBOR_SOLICIT : ND_NEIGHBOR_ADVERT;
	at = put_address(message + AT_SUBJECT, (asking ? US : step->host) + step->which);
	at = put_field(at, asking ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR, 1);
	put_mac(put_field(at, 1, 1), step);
	send_ip(step, IPPROTO_ICMPV6, false, message, sizeof(message));
}

/* With "length" bytes of data. */
void
send_ping(const struct fuzz_step *step)
{
	static uint8_t message[sizeof(struct icmphdr) + MOST_PAYLOAD];

	message[0] = (stage.flags & ON_IPV6) ? ICMP6_ECHO_REQUEST : ICMP_ECHO;
	send_ip(step, IPPROTO_ICMP, false, message,
		sizeof(struct icmphdr) + step->length % MOST_PAYLOAD);
}

/* IGMP or MLD. */
void
send_query(const struct fuzz_step *step)
{
	bool ipv6 = stage.flags & ON_IPV6;
	uint8_t message[sizeof(struct mld_hdr)] = {ipv6 ? MLD_LISTENER_QUERY :
							  IGMP_MEMBERSHIP_QUERY};
	const uint8_t *end =
		put_address(message + (ipv6 ? AT_SUBJECT : offsetof(struct igmp, igmp_group)),
			    GROUP + step->which);

	send_ip(step, IPPROTO_IGMP, true, message, end - message);
}
