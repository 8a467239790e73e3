/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Runs in the kernel: RoCEv2 goes to the AF_XDP socket, and everything else stays the kernel's. */

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define ROCE_UDP_PORT 4791
#define VLAN_TAG_LEN 4
#define IPV4_FRAGMENT_BITS 0x3fff

/* The PMD finds it by this name. */
struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} xsks_map SEC(".maps");

static __always_inline const struct udphdr *
find_udp(const void *frame, const void *end)
{
	const __be16 *type = frame + 2 * ETH_ALEN;
	const struct ipv6hdr *ipv6;
	const struct iphdr *ipv4;

	if (frame + ETH_HLEN + VLAN_TAG_LEN + sizeof(*ipv6) > end)
		return NULL;
	if (*type == bpf_htons(ETH_P_8021Q))
		type += VLAN_TAG_LEN / sizeof(*type);
	ipv4 = (const void *)(type + 1);
	ipv6 = (const void *)(type + 1);
	if (*type == bpf_htons(ETH_P_IP) && ipv4->protocol == IPPROTO_UDP &&
	    ipv4->ihl == sizeof(*ipv4) / 4 && (ipv4->frag_off & bpf_htons(IPV4_FRAGMENT_BITS)) == 0)
		return (const void *)(ipv4 + 1);
	if (*type == bpf_htons(ETH_P_IPV6) && ipv6->nexthdr == IPPROTO_UDP)
		return (const void *)(ipv6 + 1);
	return NULL;
}

SEC("xdp")
int
prdma_roce(struct xdp_md *packet)
{
	const void *end = (void *)(long)packet->data_end;
	const struct udphdr *udp = find_udp((void *)(long)packet->data, end);

	if (udp == NULL || (const void *)(udp + 1) > end || udp->dest != bpf_htons(ROCE_UDP_PORT))
		return XDP_PASS;
	return bpf_redirect_map(&xsks_map, packet->rx_queue_index, XDP_PASS);
}
