/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What foreign traffic pays to pass an embedded lane of a forwarding loop.
 *
 * The bare loop reads no packet, so the whole cost of fetching each mbuf and its headers from the
 * caches counts as prdma's. Packets fresh from a NIC are further away, for whichever code reads
 * them first. The row fails unless every packet is still there, unchanged and in order.
 */

#include <arpa/inet.h>
#include <stdio.h>

#include <rte_arp.h>
#include <rte_cycles.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_jhash.h>
#include <rte_random.h>
#include <rte_udp.h>

#include "bench/rows.h"
#include "common/failure.h"

#define BURST 32
#define PACKETS 2048
#define FRAME_SIZE 128
#define OWN_ADDRESS RTE_IPV4(192, 0, 2, 1)
#define OTHER_ADDRESS RTE_IPV4(192, 0, 2, 77)

/* All go to the port's own Ethernet address, as at a router, so that alone tells prdma nothing. */
static const struct kind {
	unsigned int percent;
	uint16_t ether_type;
	uint8_t protocol;
	uint16_t port;
	uint32_t address;
	bool tagged;
} mix[] = {
	{45, RTE_ETHER_TYPE_IPV4, IPPROTO_TCP, 443, OTHER_ADDRESS},
	{15, RTE_ETHER_TYPE_IPV4, IPPROTO_UDP, 443, OTHER_ADDRESS},
	{15, RTE_ETHER_TYPE_IPV6, IPPROTO_TCP, 443},
	{5, RTE_ETHER_TYPE_IPV6, IPPROTO_UDP, 443},
	{9, RTE_ETHER_TYPE_IPV4, IPPROTO_TCP, 443, OTHER_ADDRESS, .tagged = true},
	{5, RTE_ETHER_TYPE_IPV4, IPPROTO_TCP, 22, OWN_ADDRESS},
	{5, RTE_ETHER_TYPE_IPV4, IPPROTO_UDP, 4791, OTHER_ADDRESS},
	{1, RTE_ETHER_TYPE_ARP, .address = OTHER_ADDRESS},
};

/* The port's Tx ring is its Rx ring, so the same packets go round. */
static struct {
	struct rte_mempool *pool;
	struct rte_ring *ring;
	bool has_port;
	uint16_t port;
	struct prdma_device *dev;
	uint32_t digest;
} loop;

static const struct kind *
draw_kind(void)
{
	const struct kind *kind = mix;

	for (uint64_t left = rte_rand_max(100); left >= kind->percent; kind++)
		left -= kind->percent;
	return kind;
}

/* Returns where the next header starts. */
static void *
write_ip(void *at, uint16_t size, const struct kind *kind)
{
	struct rte_ipv4_hdr *ipv4 = at;
	struct rte_ipv6_hdr *ipv6 = at;

	if (kind->ether_type == RTE_ETHER_TYPE_IPV6) {
		*ipv6 = (struct rte_ipv6_hdr){
			.vtc_flow = RTE_BE32(6 << 28),
			.payload_len = rte_cpu_to_be_16(size - sizeof(*ipv6)),
			.proto = kind->protocol,
			.hop_limits = IPDEFTTL,
		};
		inet_pton(AF_INET6, "2001:db8::4e", &ipv6->src_addr);
		inet_pton(AF_INET6, "2001:db8::4d", &ipv6->dst_addr);
		return ipv6 + 1;
	}
	*ipv4 = (struct rte_ipv4_hdr){
		.version_ihl = RTE_IPV4_VHL_DEF,
		.total_length = rte_cpu_to_be_16(size),
		.time_to_live = IPDEFTTL,
		.next_proto_id = kind->protocol,
		.src_addr = RTE_BE32(OTHER_ADDRESS + 1),
		.dst_addr = rte_cpu_to_be_32(kind->address),
	};
	ipv4->hdr_checksum = rte_ipv4_cksum(ipv4);
	return ipv4 + 1;
}

static void
write_frame(uint8_t *frame, const struct kind *kind)
{
	struct rte_ether_hdr *ether = (void *)frame;
	uint8_t *end = frame + FRAME_SIZE, *next = (void *)(ether + 1);
	struct rte_udp_hdr *ports;

	memset(frame, 0, FRAME_SIZE);
	rte_eth_macaddr_get(loop.port, &ether->dst_addr);
	rte_eth_random_addr(ether->src_addr.addr_bytes);
	ether->ether_type = rte_cpu_to_be_16(kind->ether_type);
	if (kind->tagged) {
		*(struct rte_vlan_hdr *)next =
			(struct rte_vlan_hdr){RTE_BE16(100), ether->ether_type};
		ether->ether_type = RTE_BE16(RTE_ETHER_TYPE_VLAN);
		next += sizeof(struct rte_vlan_hdr);
	}
	if (kind->ether_type == RTE_ETHER_TYPE_ARP) {
		*(struct rte_arp_hdr *)next = (struct rte_arp_hdr){
			.arp_hardware = RTE_BE16(RTE_ARP_HRD_ETHER),
			.arp_protocol = RTE_BE16(RTE_ETHER_TYPE_IPV4),
			.arp_hlen = RTE_ETHER_ADDR_LEN,
			.arp_plen = sizeof(rte_be32_t),
			.arp_opcode = RTE_BE16(RTE_ARP_OP_REQUEST),
			.arp_data.arp_sha = ether->src_addr,
			.arp_data.arp_sip = RTE_BE32(OTHER_ADDRESS + 1),
			.arp_data.arp_tip = rte_cpu_to_be_32(kind->address),
		};
		return;
	}
	/* TCP's ports are where UDP's are. */
	ports = write_ip(next, end - next, kind);
	ports->src_port = rte_rand();
	ports->dst_port = rte_cpu_to_be_16(kind->port);
	ports->dgram_len = rte_cpu_to_be_16(end - (uint8_t *)ports);
}

/* Of the packets in the ring, and their order. */
static uint32_t
digest_ring(void)
{
	uint32_t digest = rte_ring_count(loop.ring);
	void *pkt;

	for (uint32_t left = digest; left > 0 && rte_ring_dequeue(loop.ring, &pkt) == 0; left--) {
		struct rte_mbuf *mbuf = pkt;

		digest = rte_jhash(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len, digest);
		rte_ring_enqueue(loop.ring, pkt);
	}
	return digest;
}

static int
start_port(void)
{
	int node = rte_socket_id(), port = -1;

	loop.pool =
		rte_pktmbuf_pool_create("passing", PACKETS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, node);
	if (loop.pool != NULL)
		loop.ring = rte_ring_create("passing", 2 * PACKETS, node,
					    RING_F_SP_ENQ | RING_F_SC_DEQ);
	if (loop.ring != NULL)
		port = rte_eth_from_ring(loop.ring);
	if (port < 0)
		return fail("cannot make a port: %s", rte_strerror(rte_errno));
	loop.has_port = true;
	loop.port = port;
	return floor_start_port(port, PACKETS, loop.pool);
}

static int
open_loop(const struct row *row __rte_unused)
{
	struct rte_mbuf *pkts[BURST], *pkt;
	char devargs[96];

	if (start_port() < 0)
		return -1;
	snprintf(devargs, sizeof(devargs), "port=%u,embed=1,addr=192.0.2.1/24,addr=2001:db8::1/64",
		 loop.port);
	loop.dev = prdma_net_create(devargs);
	if (loop.dev == NULL)
		return fail_as_prdma();
	/* A new device announces itself. */
	rte_pktmbuf_free_bulk(pkts, prdma_net_output(loop.dev, 0, pkts, BURST));

	while ((pkt = rte_pktmbuf_alloc(loop.pool)) != NULL) {
		write_frame((uint8_t *)rte_pktmbuf_append(pkt, FRAME_SIZE), draw_kind());
		rte_ring_enqueue(loop.ring, pkt);
	}
	loop.digest = digest_ring();
	return 0;
}

static void
close_loop(void)
{
	if (loop.dev != NULL)
		prdma_net_destroy(loop.dev);
	if (loop.has_port) {
		rte_eth_dev_stop(loop.port);
		rte_eth_dev_close(loop.port);
	}
	rte_ring_free(loop.ring);
	rte_mempool_free(loop.pool);
}

static void
forward_burst(bool embedded)
{
	struct rte_mbuf *pkts[BURST], *own[BURST];
	uint16_t count = rte_eth_rx_burst(loop.port, 0, pkts, BURST);

	if (embedded) {
		uint16_t own_count;

		count = prdma_net_input(loop.dev, 0, pkts, count);
		own_count = prdma_net_output(loop.dev, 0, own, BURST);
		if (own_count > 0)
			rte_pktmbuf_free_bulk(own, own_count);
	}
	rte_eth_tx_burst(loop.port, 0, pkts, count);
}

static int
measure(const struct trial *trial, struct figure *figure)
{
	uint64_t start, cycles, packets = 0;

	start = rte_rdtsc();
	do {
		for (unsigned int i = 0; i < PACKETS / BURST; i++)
			forward_burst(!trial->of_baseline);
		packets += PACKETS;
		cycles = rte_rdtsc() - start;
	} while (cycles < trial->seconds * rte_get_tsc_hz());

	if (digest_ring() != loop.digest)
		return fail("bad data: foreign packets were taken, changed or reordered");
	figure->value = cycles * 1e9 / rte_get_tsc_hz() / packets;
	return 0;
}

const struct metric passing_metric = {"ns", measure, .open = open_loop, .close = close_loop};
