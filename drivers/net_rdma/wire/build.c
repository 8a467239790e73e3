/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "wire/build.h"

uint32_t
envelope_ethernet_len(const struct envelope *envelope)
{
	return RTE_ETHER_HDR_LEN + (envelope->vlan_tci != 0 ? sizeof(struct rte_vlan_hdr) : 0);
}

uint32_t
envelope_len(const struct envelope *envelope)
{
	return envelope_ethernet_len(envelope) + (ip_is_ipv4(&envelope->destination) ?
							  sizeof(struct rte_ipv4_hdr) :
							  sizeof(struct ipv6_header));
}

uint8_t *
build_ethernet(uint8_t *frame, const struct envelope *envelope, uint16_t ether_type)
{
	struct rte_ether_hdr *eth = (struct rte_ether_hdr *)frame;

	eth->dst_addr = envelope->destination_mac;
	eth->src_addr = envelope->source_mac;
	eth->ether_type = rte_cpu_to_be_16(ether_type);
	if (envelope->vlan_tci != 0) {
		struct rte_vlan_hdr *tag = (struct rte_vlan_hdr *)(eth + 1);

		tag->vlan_tci = rte_cpu_to_be_16(envelope->vlan_tci);
		tag->eth_proto = eth->ether_type;
		eth->ether_type = RTE_BE16(RTE_ETHER_TYPE_VLAN);
	}
	return frame + envelope_ethernet_len(envelope);
}

/* The ICRC covers the ID. With "don't fragment" it may stay 0 (RFC 6864). */
static uint8_t *
build_ipv4(uint8_t *at, const struct envelope *envelope, uint8_t protocol, uint32_t payload_len)
{
	struct rte_ipv4_hdr ip = {
		.version_ihl = RTE_IPV4_VHL_DEF,
		.type_of_service = envelope->traffic_class,
		.total_length = rte_cpu_to_be_16(sizeof(ip) + payload_len),
		.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG),
		.time_to_live = envelope->hop_limit,
		.next_proto_id = protocol,
		.src_addr = ip_to_ipv4(&envelope->source),
		.dst_addr = ip_to_ipv4(&envelope->destination),
	};

	ip.hdr_checksum = (uint16_t)~rte_raw_cksum(&ip, sizeof(ip));
	return mempcpy(at, &ip, sizeof(ip));
}

static uint8_t *
build_ipv6(uint8_t *at, const struct envelope *envelope, uint8_t protocol, uint32_t payload_len)
{
	struct ipv6_header ip = {
		.version_class_flow = rte_cpu_to_be_32(6U << 28 | envelope->traffic_class << 20 |
						       envelope->flow_label),
		.payload_len = rte_cpu_to_be_16(payload_len),
		.next_header = protocol,
		.hop_limit = envelope->hop_limit,
	};

	memcpy(ip.source, &envelope->source, sizeof(ip.source));
	memcpy(ip.destination, &envelope->destination, sizeof(ip.destination));
	return mempcpy(at, &ip, sizeof(ip));
}

uint8_t *
build_envelope(uint8_t *frame, const struct envelope *envelope, uint8_t protocol,
	       uint32_t payload_len)
{
	if (ip_is_ipv4(&envelope->destination))
		return build_ipv4(build_ethernet(frame, envelope, RTE_ETHER_TYPE_IPV4), envelope,
				  protocol, payload_len);
	return build_ipv6(build_ethernet(frame, envelope, RTE_ETHER_TYPE_IPV6), envelope, protocol,
			  payload_len);
}

void
template_init(struct header_template *template, const struct envelope *envelope)
{
	/* The ICRC does the UDP checksum's work, so RoCEv2 leaves that 0 on both IP versions. */
	struct rte_udp_hdr udp = {.dst_port = RTE_BE16(ROCE_UDP_PORT)};
	/* MigReq gives the state of path migration: with no alternate path, that is "migrated". */
	struct bth bth = {.flags = BTH_MIGRATED, .pkey = RTE_BE16(DEFAULT_PKEY)};
	uint8_t *at;

	*template = (struct header_template){
		.ip_offset = envelope_ethernet_len(envelope),
		.bth_offset = envelope_len(envelope) + sizeof(udp),
		.ipv6 = !ip_is_ipv4(&envelope->destination),
	};
	at = build_envelope(template->bytes, envelope, IPPROTO_UDP, 0);
	memcpy(mempcpy(at, &udp, sizeof(udp)), &bth, sizeof(bth));
	template_set_flow(template, envelope->flow_label);

	if (!template->ipv6) {
		struct rte_ipv4_hdr *ip = (void *)(template->bytes + template->ip_offset);

		ip->total_length = 0;
		ip->hdr_checksum = 0;
		template->ipv4_sum = rte_raw_cksum(ip, sizeof(*ip));
	}
}

static struct ip_address
header_destination(const void *ip, bool ipv6)
{
	if (ipv6)
		return ip_from_bytes(((const struct ipv6_header *)ip)->destination);
	return ip_from_ipv4(((const struct rte_ipv4_hdr *)ip)->dst_addr);
}

static struct ip_address
header_source(const void *ip, bool ipv6)
{
	if (ipv6)
		return ip_from_bytes(((const struct ipv6_header *)ip)->source);
	return ip_from_ipv4(((const struct rte_ipv4_hdr *)ip)->src_addr);
}

struct ip_address
template_source(const struct header_template *template)
{
	return header_source(template->bytes + template->ip_offset, template->ipv6);
}

struct ip_address
template_destination(const struct header_template *template)
{
	return header_destination(template->bytes + template->ip_offset, template->ipv6);
}

uint32_t
template_dest_qpn(const struct header_template *template)
{
	return rte_be_to_cpu_32(template_bth(template)->qpn);
}

struct ip_address
packet_destination(const struct packet *pkt)
{
	return header_destination(pkt->network, packet_is_ipv6(pkt));
}

struct ip_address
packet_source(const struct packet *pkt)
{
	return header_source(pkt->network, packet_is_ipv6(pkt));
}
