/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/net_rdma/frames.h"
#include "peer.h"
#include "stage.h"
#include "wire/address.h"

enum {
	MOST_PATCHES = 16,
	TAG_LEN = 4,
	AT_CHECKSUM = 2, /* in ICMP, IGMP and ICMPv6 alike */
	OPTION_UNIT = 8,
};

/* What is to be done to the next frame. */
static struct damage {
	struct fuzz_step patches[MOST_PATCHES];
	unsigned int patch_count;
	struct fuzz_step resize;
	bool unmended;
} damage;

static struct raw_frame last;
static size_t last_focus;
static bool has_lied;
static void (*diverted)(const struct raw_frame *frame);

const char *
address_of(unsigned int host)
{
	static const char *const addresses[HOSTS][2] = {
		[PEER] = {"192.0.2.2", "2001:db8::2"},
		[STRANGER] = {"192.0.2.3", "2001:db8::3"},
		[US] = {"192.0.2.1", "2001:db8::1"},
		[DISTANT] = {"198.51.100.9", "2001:db8:1::9"},
		[GATEWAY] = {"192.0.2.254", "2001:db8::fe"},
		[LINK_LOCAL] = {"169.254.0.2", "fe80::2"},
		[GROUP] = {"239.1.1.1", "ff0e::1"},
		[NOBODY] = {"0.0.0.0", "::"},
	};

	return addresses[host % HOSTS][our_gid_index()];
}

union ibv_gid
gid_of_host(unsigned int host)
{
	return gid_of(address_of(host));
}

uint8_t
our_gid_index(void)
{
	return (stage.flags & ON_IPV6) != 0;
}

uint8_t *
put_field(uint8_t *at, uint64_t value, unsigned int bytes)
{
	while (bytes-- != 0)
		*at++ = value >> (8 * bytes);
	return at;
}

size_t
offset_of_bth(void)
{
	return ((stage.flags & ON_IPV6) ? AT_IP6_PAYLOAD : AT_UDP) + sizeof(struct rte_udp_hdr);
}

struct raw_frame *
roce_frame(unsigned int from, unsigned int to, const void *packet, size_t len)
{
	static uint8_t datagram[SIM_FRAME_SIZE];
	size_t pad = -len & 3, udp_len = sizeof(struct rte_udp_hdr) + len + pad + ICRC_LEN;
	uint8_t *bth =
		put_field(put_field(datagram, 0xc000U << 16 | ROCE_UDP_PORT, 4), udp_len << 16, 4);

	memset(mempcpy(bth, packet, len), 0, pad + ICRC_LEN);
	bth[offsetof(struct bth, flags)] |= pad << BTH_PAD_SHIFT;
	return ip_frame(address_of(from), address_of(to), IPPROTO_UDP, datagram, udp_len);
}

/* Up to four bytes of "value", by "length", replace those at "offset" from the frame's focus. */
void
peer_patch(const struct fuzz_step *step)
{
	if (damage.patch_count < MOST_PATCHES)
		damage.patches[damage.patch_count++] = *step;
	damage.unmended |= step->how & UNMENDED;
}

/* The frame grows by "offset" bytes, and comes in two mbufs if "length" lies within it. */
void
peer_resize(const struct fuzz_step *step)
{
	damage.resize = *step;
}

void
peer_again(const struct fuzz_step *step __rte_unused)
{
	if (last.len != 0)
		peer_send(&last, last_focus);
}

static void
resize(struct raw_frame *frame, const struct fuzz_step *step)
{
	uint8_t *ip = frame->bytes + AT_IP;
	bool ipv6 = ip[0] >> 4 == 6;
	size_t transport = ipv6 ? AT_IP6_PAYLOAD : AT_UDP;
	int len = RTE_MAX((int)frame->len + step->offset, 0);

	frame->len = RTE_MIN(len, SIM_FRAME_SIZE - TAG_LEN);
	if ((step->how & UNMENDED) || (!ipv6 && ip[0] >> 4 != 4))
		return;
	if (ipv6)
		put_field(ip + offsetof(struct ipv6_header, payload_len), frame->len - transport,
			  2);
	else
		put_field(ip + offsetof(struct iphdr, tot_len), frame->len - AT_IP, 2);
	if (ip[ipv6 ? offsetof(struct ipv6_header, next_header) :
		      offsetof(struct iphdr, protocol)] == IPPROTO_UDP)
		put_field(frame->bytes + transport + offsetof(struct rte_udp_hdr, dgram_len),
			  frame->len - transport, 2);
}

static void
patch(struct raw_frame *frame, size_t focus, const struct fuzz_step *step)
{
	int len = (int)frame->len;

	for (int i = 0; i <= step->length % 4 && len != 0; i++)
		frame->bytes[(((int)focus + step->offset + i) % len + len) % len] =
			step->value >> 8 * i;
}

/* "start" is the sum of a pseudo-header. */
static void
mend_sum(const uint8_t *bytes, size_t len, size_t at, uint32_t start)
{
	uint8_t *field = (uint8_t *)(uintptr_t)bytes + at;
	uint16_t sum = 0;

	if (len < at + sizeof(sum))
		return;
	memcpy(field, &sum, sizeof(sum));
	start += rte_raw_cksum(bytes, len);
	sum = ~rte_raw_cksum(&start, sizeof(start));
	memcpy(field, &sum, sizeof(sum));
}

static void
mend_icmp6(const struct packet *pkt)
{
	const uint8_t *addresses = pkt->network + offsetof(struct ipv6_header, source);
	uint32_t len = packet_transport_len(pkt), skipped = 0;

	if (pkt->protocol == IPPROTO_HOPOPTS && len >= OPTION_UNIT)
		skipped = (pkt->transport[1] + 1) * OPTION_UNIT;
	if (skipped <= len)
		mend_sum(pkt->transport + skipped, len - skipped, AT_CHECKSUM,
			 rte_raw_cksum(addresses, 2 * sizeof(struct ip_address)) +
				 rte_cpu_to_be_16(len - skipped) + RTE_BE16(IPPROTO_ICMPV6));
}

/* Whatever the damage has made of the frame, its sums are put right, so that it gets past them. */
static void
mend(struct raw_frame *frame)
{
	struct packet pkt = {0};
	enum net_stat verdict =
		packet_parse(&pkt, &(struct frame){frame->bytes, .len = frame->len});

	if (pkt.transport == NULL)
		return;
	if (!packet_is_ipv6(&pkt))
		mend_sum(pkt.network, pkt.transport - pkt.network, offsetof(struct iphdr, check),
			 0);
	if (verdict == STAT_NONE)
		frame_mend_icrc(frame);
	else if (pkt.protocol != IPPROTO_UDP && packet_is_ipv6(&pkt))
		mend_icmp6(&pkt);
	else if (pkt.protocol != IPPROTO_UDP)
		mend_sum(pkt.transport, packet_transport_len(&pkt), AT_CHECKSUM, 0);
}

static void
free_buffer(void *buffer, void *info)
{
	free(buffer);
	free(info);
}

/* In a block of just its size, so that ASan sees any access past it, or after its release. */
static struct rte_mbuf *
exact_mbuf(const uint8_t *bytes, uint16_t len)
{
	struct rte_mbuf_ext_shared_info *info = made(malloc(sizeof(*info)));
	struct rte_mbuf *mbuf = made(rte_pktmbuf_alloc(sim.pool));
	uint8_t *buffer = memcpy(made(malloc(len)), bytes, len);

	*info = (struct rte_mbuf_ext_shared_info){free_buffer, info, 1};
	rte_pktmbuf_attach_extbuf(mbuf, buffer, RTE_BAD_IOVA, len, info);
	mbuf->pkt_len = mbuf->data_len = len;
	return mbuf;
}

static void
deliver(const struct raw_frame *frame, uint32_t split)
{
	uint32_t head = split != 0 ? RTE_MIN(split, frame->len) : frame->len;
	struct rte_mbuf *mbuf;

	/* An embedded port that is not polled keeps more frames than the pool has. */
	if (rte_mempool_avail_count(sim.pool) < 2)
		return;
	mbuf = exact_mbuf(frame->bytes, head);
	if (head != frame->len)
		must(rte_pktmbuf_chain(mbuf, exact_mbuf(frame->bytes + head, frame->len - head)));
	if ((stage.flags & EMBEDDED) == 0)
		sim_deliver(stage.node, mbuf);
	else if (prdma_net_input(stage.node->dev, 0, &mbuf, 1) != 0)
		rte_pktmbuf_free(mbuf);
}

void
peer_send(const struct raw_frame *frame, size_t focus)
{
	static struct raw_frame sent;

	sent = last = *frame;
	last_focus = focus;
	has_lied |= damage.patch_count != 0 || damage.resize.offset != 0;
	if (damage.resize.offset != 0)
		resize(&sent, &damage.resize);
	if ((stage.flags & ON_VLAN) && sent.len >= RTE_ETHER_HDR_LEN) {
		with_tag(&sent, STAGE_VLAN);
		focus += TAG_LEN;
	}
	for (unsigned int i = 0; i < damage.patch_count; i++)
		patch(&sent, focus, &damage.patches[i]);
	if (!damage.unmended)
		mend(&sent);

	if (diverted != NULL)
		diverted(&sent);
	else
		deliver(&sent, damage.resize.length);
	damage = (struct damage){0};
}

void
peer_divert(void (*to)(const struct raw_frame *frame))
{
	diverted = to;
}

bool
peer_has_lied(void)
{
	return has_lied;
}

void
peer_reset(void)
{
	damage = (struct damage){0};
	last.len = 0;
	has_lied = false;
	diverted = NULL;
}
