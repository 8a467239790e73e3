/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_PACKET_H
#define NET_RDMA_WIRE_PACKET_H

/* Parsing a received frame. Nothing here trusts it, and nothing changes it. */

#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

#include <rte_branch_prediction.h>
#include <rte_ether.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include "wire/frame.h"
#include "wire/headers.h"
#include "wire/icrc.h"
#include "wire/opcode.h"
#include "wire/stats.h"

enum {
	VLAN_ID_MASK = 0x0fff
};

struct packet {
	/* Set for any frame that has an Ethernet header. */
	const struct rte_ether_hdr *eth;
	const uint8_t *network;
	uint32_t network_len; /* to the end of the frame; for IP, of the datagram */
	uint16_t ether_type;
	uint16_t vlan; /* 0 if untagged */

	/* Set for IP. */
	const uint8_t *transport;
	uint8_t protocol;
	bool ip_sum_good; /* the NIC has checked it */
	bool met_congestion;

	/* Set for RoCE. */
	uint8_t pad;
	uint16_t flags; /* enum opcode_flag */
	uint32_t psn;
	const struct bth *bth;
	const void *extension; /* the RETH, AtomicETH or AETH */
	const uint8_t *payload;
	uint32_t payload_len;
	bool placed;	     /* the payload was copied to its destination while it was checked */
	struct frame *frame; /* set by whoever delivers it to a QP, unless it is for a group */
};

static inline bool
packet_is_ipv6(const struct packet *pkt)
{
	return pkt->ether_type == RTE_ETHER_TYPE_IPV6;
}

static inline uint32_t
packet_qpn(const struct packet *pkt)
{
	return rte_be_to_cpu_32(pkt->bth->qpn) & QPN_MASK;
}

static inline bool
packet_wants_ack(const struct packet *pkt)
{
	return (pkt->bth->psn & RTE_BE32(BTH_ACK_REQUEST)) != 0;
}

static inline bool
packet_is_notice(const struct packet *pkt)
{
	return (pkt->flags & (IS_REQUEST | IS_RESPONSE)) == 0;
}

/* The immediate data or the key to invalidate. */
static inline rte_be32_t
packet_last_word(const struct packet *pkt)
{
	return ((const struct last_word *)pkt->payload - 1)->value;
}

static inline enum net_stat
parse_ethernet(struct packet *pkt, const struct frame *frame)
{
	uint32_t header_len = RTE_ETHER_HDR_LEN;

	/* No frame that we take is shorter than a tagged header. */
	if (unlikely(frame->len < LINK_L2_OVERHEAD))
		return (frame->flags & FRAME_LOST) ? STAT_DROP_INJECTED_RX : STAT_DROP_TRUNCATED;
	pkt->eth = (const struct rte_ether_hdr *)frame->data;
	pkt->ether_type = rte_be_to_cpu_16(pkt->eth->ether_type);
	pkt->vlan = 0;
	pkt->ip_sum_good = (frame->flags & FRAME_IP_SUM_GOOD) != 0;
	if (unlikely(frame->flags & FRAME_VLAN_STRIPPED)) {
		pkt->vlan = frame->vlan_tci & VLAN_ID_MASK;
	} else if (pkt->ether_type == RTE_ETHER_TYPE_VLAN) {
		const struct rte_vlan_hdr *tag = (const void *)(pkt->eth + 1);

		pkt->vlan = rte_be_to_cpu_16(tag->vlan_tci) & VLAN_ID_MASK;
		pkt->ether_type = rte_be_to_cpu_16(tag->eth_proto);
		header_len += sizeof(*tag);
	}
	pkt->network = frame->data + header_len;
	pkt->network_len = frame->len - header_len;
	return STAT_NONE;
}

/* Short frames arrive padded, so the IP header says where the datagram ends. */
static inline enum net_stat
parse_ipv4(struct packet *pkt)
{
	const struct rte_ipv4_hdr *ip = (const void *)pkt->network;
	uint32_t header_len, total_len;

	if (unlikely(pkt->network_len < sizeof(*ip)))
		return STAT_DROP_TRUNCATED;
	header_len = rte_ipv4_hdr_len(ip);
	total_len = rte_be_to_cpu_16(ip->total_length);
	if (unlikely(ip->version_ihl >> 4 != 4 || header_len < sizeof(*ip) ||
		     total_len < header_len))
		return STAT_DROP_BAD_HEADER;
	if (unlikely(total_len > pkt->network_len))
		return STAT_DROP_TRUNCATED;
	if (unlikely(ip->fragment_offset &
		     RTE_BE16(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)))
		return STAT_DROP_FRAGMENT;
	pkt->network_len = total_len;
	pkt->transport = pkt->network + header_len;
	pkt->protocol = ip->next_proto_id;
	pkt->met_congestion = (ip->type_of_service & ECN_MASK) == ECN_CONGESTED;
	return STAT_NONE;
}

static inline enum net_stat
parse_ipv6(struct packet *pkt)
{
	const struct ipv6_header *ip = (const void *)pkt->network;
	uint32_t total_len;

	if (unlikely(pkt->network_len < sizeof(*ip)))
		return STAT_DROP_TRUNCATED;
	if (unlikely(pkt->network[0] >> 4 != 6))
		return STAT_DROP_BAD_HEADER;
	total_len = sizeof(*ip) + rte_be_to_cpu_16(ip->payload_len);
	if (unlikely(total_len > pkt->network_len))
		return STAT_DROP_TRUNCATED;
	if (unlikely(ip->next_header == IPPROTO_FRAGMENT))
		return STAT_DROP_FRAGMENT;
	pkt->network_len = total_len;
	pkt->transport = (const uint8_t *)(ip + 1);
	pkt->protocol = ip->next_header;
	pkt->met_congestion = (pkt->network[1] >> 4 & ECN_MASK) == ECN_CONGESTED;
	return STAT_NONE;
}

static inline enum net_stat
parse_ip(struct packet *pkt)
{
	if (pkt->ether_type == RTE_ETHER_TYPE_IPV4)
		return parse_ipv4(pkt);
	return packet_is_ipv6(pkt) ? parse_ipv6(pkt) : STAT_DROP_OTHER_PROTOCOL;
}

static inline uint32_t
packet_transport_len(const struct packet *pkt)
{
	return pkt->network + pkt->network_len - pkt->transport;
}

static inline bool
packet_ipv4_checksum_holds(const struct packet *pkt)
{
	return pkt->ip_sum_good ||
	       rte_raw_cksum(pkt->network, pkt->transport - pkt->network) == UINT16_MAX;
}

static inline enum net_stat
parse_roce(struct packet *pkt, uint32_t trailer_len)
{
	const struct rte_udp_hdr *udp = (const void *)pkt->transport;
	uint32_t len = packet_transport_len(pkt);
	uint32_t overhead = sizeof(*udp) + sizeof(struct bth) + trailer_len;
	struct opcode_info opcode;

	if (unlikely(pkt->protocol != IPPROTO_UDP || len < sizeof(*udp) ||
		     udp->dst_port != RTE_BE16(ROCE_UDP_PORT)))
		return STAT_DROP_OTHER_PROTOCOL;
	if (unlikely(len < overhead || rte_be_to_cpu_16(udp->dgram_len) != len || len % 4 != 0))
		return STAT_DROP_BAD_LENGTH;
	pkt->bth = (const void *)(udp + 1);
	/* RoCEv2 allows no IP options. */
	if (unlikely((pkt->bth->flags & BTH_VERSION_MASK) != 0 ||
		     (!packet_is_ipv6(pkt) && pkt->network[0] != RTE_IPV4_VHL_DEF)))
		return STAT_DROP_BAD_HEADER;

	opcode = opcode_table[pkt->bth->opcode];
	if (unlikely(opcode.flags == 0))
		return STAT_DROP_BAD_OPCODE;
	pkt->pad = (pkt->bth->flags & BTH_PAD_MASK) >> BTH_PAD_SHIFT;
	overhead += opcode.extension_len + pkt->pad;
	if (unlikely(len < overhead || (len > overhead && (opcode.flags & HAS_PAYLOAD) == 0 &&
					pkt->bth->opcode < OPCODE_REPORT)))
		return STAT_DROP_BAD_LENGTH;

	pkt->flags = opcode.flags;
	pkt->psn = rte_be_to_cpu_32(pkt->bth->psn) & PSN_MASK;
	pkt->extension = (const uint8_t *)(pkt->bth + 1) + opcode.prefix_len;
	pkt->payload = (const uint8_t *)(pkt->bth + 1) + opcode.extension_len;
	pkt->payload_len = len - overhead;
	pkt->placed = false;
	return STAT_NONE;
}

/*
 * Returns STAT_NONE for a well-formed RoCEv2 packet, whose ICRC is yet to be checked, or the reason
 * to drop the frame. After STAT_DROP_OTHER_PROTOCOL, the layers below RoCE are filled in.
 */
static inline enum net_stat
packet_parse(struct packet *pkt, const struct frame *frame)
{
	enum net_stat verdict = parse_ethernet(pkt, frame);

	if (unlikely(verdict != STAT_NONE))
		return verdict;
	verdict = parse_ip(pkt);
	if (unlikely(verdict != STAT_NONE))
		return verdict;
	return parse_roce(pkt, (frame->flags & FRAME_WITHOUT_ICRC) ? 0 : ICRC_LEN);
}

typedef uint64_t sixteen_bytes __attribute__((vector_size(16), aligned(1)));

static inline sixteen_bytes
sixteen_at(const uint8_t *data, size_t offset)
{
	return *(const sixteen_bytes *)(data + offset);
}

/* Packets come in runs whose headers differ only from the PSN on, and in the IPv4 ID and checksum.
 */
struct likeness {
	sixteen_bytes bytes[5];
	sixteen_bytes compared; /* of the second sixteen */
	size_t psn_at;
	struct frame frame;
	bool is_ipv6;
};

/* Of a RoCE packet, and the frame that it was parsed from. */
static __rte_always_inline struct likeness
likeness_of(const struct packet *pkt, const struct frame *frame)
{
	/* By whether there is a tag. IPv6 has no such bytes to overlook. */
	static const uint8_t compared[][16] = {
		{0xff, 0xff, 0, 0, 0xff, 0xff, 0xff, 0xff, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff,
		 0xff},
		{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0xff, 0xff, 0xff, 0xff, 0, 0, 0xff,
		 0xff},
	};
	const uint8_t *data = frame->data;
	struct likeness like = {
		.bytes = {sixteen_at(data, 0), sixteen_at(data, 16), sixteen_at(data, 32)},
		.compared = {UINT64_MAX, UINT64_MAX},
		.psn_at = RTE_PTR_DIFF(&pkt->bth->psn, data),
		.frame = *frame,
		.is_ipv6 = packet_is_ipv6(pkt),
	};

	like.bytes[3] = sixteen_at(data, like.psn_at - 16);
	if (like.is_ipv6)
		like.bytes[4] = sixteen_at(data, 48);
	else
		like.compared = sixteen_at(compared[pkt->network != data + RTE_ETHER_HDR_LEN], 0);
	return like;
}

static __rte_always_inline bool
frame_is_alike(const struct likeness *like, const struct frame *frame)
{
	const uint8_t *data = frame->data;
	sixteen_bytes differences;

	if (frame->len != like->frame.len || frame->flags != like->frame.flags ||
	    frame->vlan_tci != like->frame.vlan_tci)
		return false;
	differences = (sixteen_at(data, 0) ^ like->bytes[0]) |
		      ((sixteen_at(data, 16) ^ like->bytes[1]) & like->compared) |
		      (sixteen_at(data, 32) ^ like->bytes[2]) |
		      (sixteen_at(data, like->psn_at - 16) ^ like->bytes[3]);
	if (like->is_ipv6)
		differences |= sixteen_at(data, 48) ^ like->bytes[4];
	return (differences[0] | differences[1]) == 0;
}

/* Makes a parsed packet that of a frame which is alike. */
static __rte_always_inline void
packet_move(struct packet *pkt, const struct frame *frame)
{
	uintptr_t shift = (uintptr_t)frame->data - (uintptr_t)pkt->eth;

	pkt->eth = RTE_PTR_ADD(pkt->eth, shift);
	pkt->network = RTE_PTR_ADD(pkt->network, shift);
	pkt->transport = RTE_PTR_ADD(pkt->transport, shift);
	pkt->bth = RTE_PTR_ADD(pkt->bth, shift);
	pkt->extension = RTE_PTR_ADD(pkt->extension, shift);
	pkt->payload = RTE_PTR_ADD(pkt->payload, shift);
	pkt->psn = rte_be_to_cpu_32(pkt->bth->psn) & PSN_MASK;
	pkt->placed = false;
}

/* If "frame" continues the run, this moves "pkt" on to it, for a fraction of what parsing costs. */
static __rte_always_inline bool
packet_parse_alike(struct packet *pkt, const struct likeness *like, const struct frame *frame)
{
	if (!frame_is_alike(like, frame))
		return false;
	packet_move(pkt, frame);
	return true;
}

/* Starts the sum of a packet of either IP version, over all of it that lies before "end". */
static inline uint32_t
icrc_begin(const struct icrc_kernel *kernel, const uint8_t *ip, const uint8_t *end)
{
	return ip[0] >> 4 == 4 ? kernel->begin_ipv4(ip, end - ip) :
				 kernel->begin_ipv6(ip, end - ip);
}

/* Whether a sum up to the end of the padding matches the packet's trailer. */
static inline bool
packet_icrc_equals(const struct packet *pkt, uint32_t crc)
{
	rte_le32_t trailer;

	memcpy(&trailer, pkt->payload + pkt->payload_len + pkt->pad, sizeof(trailer));
	return trailer == icrc_finish(crc);
}

static inline bool
packet_icrc_holds(const struct packet *pkt, const struct icrc_kernel *kernel)
{
	const uint8_t *end = pkt->payload + pkt->payload_len + pkt->pad;

	return packet_icrc_equals(pkt, icrc_begin(kernel, pkt->network, end));
}

#endif /* NET_RDMA_WIRE_PACKET_H */
