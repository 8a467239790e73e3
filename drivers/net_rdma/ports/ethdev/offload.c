/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a NIC does to a frame for us: its IPv4 checksum, its VLAN tag, and gathering its pieces. */

#include <rte_ip.h>

#include <prdma_embed.h>

#include "ports/ethdev/ethdev.h"

void
ethdev_share_offloads(struct ethdev_port *port)
{
	const uint64_t asked_per_frame =
		RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_VLAN_INSERT;
	bool offload = port->config->offload;

	for (struct ethdev_link *eth = port->links; eth < port->links + port->link_count; eth++) {
		/* Some PMDs strip tags unasked. */
		eth->rx_verdicts = RTE_MBUF_F_RX_VLAN_STRIPPED;
		if (offload && (port->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_IPV4_CKSUM))
			eth->rx_verdicts |= RTE_MBUF_F_RX_IP_CKSUM_MASK;
		eth->tx_offloads = offload ? port->conf.txmode.offloads & asked_per_frame : 0;
		eth->link.least_attached = port->pieces != NULL ? port->config->zero_copy : 0;
		ethdev_offer_loans(eth);
	}
}

/* The frame's IPv4 header, or NULL if it has none in its first segment. */
static inline struct rte_ipv4_hdr *
ipv4_header_of(const struct rte_mbuf *mbuf)
{
	const rte_be16_t *type = &rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *)->ether_type;
	struct rte_ipv4_hdr *ip;
	size_t start;

	if (mbuf->data_len < RTE_ETHER_HDR_LEN + sizeof(*ip))
		return NULL;
	if (*type == RTE_BE16(RTE_ETHER_TYPE_VLAN))
		type += sizeof(struct rte_vlan_hdr) / sizeof(*type);
	ip = (struct rte_ipv4_hdr *)(uintptr_t)(type + 1);
	start = RTE_PTR_DIFF(ip, rte_pktmbuf_mtod(mbuf, void *));
	if (*type != RTE_BE16(RTE_ETHER_TYPE_IPV4) || rte_ipv4_hdr_len(ip) < sizeof(*ip) ||
	    start + rte_ipv4_hdr_len(ip) > mbuf->data_len)
		return NULL;
	return ip;
}

/* Some NICs say so of every frame that is not IPv4. */
bool
ethdev_ip_sum_is_bad(const struct rte_mbuf *mbuf)
{
	const struct rte_ipv4_hdr *ip = ipv4_header_of(mbuf);

	return ip != NULL && rte_raw_cksum(ip, rte_ipv4_hdr_len(ip)) != UINT16_MAX;
}

static inline void
leave_tag_to_nic(struct rte_mbuf *mbuf)
{
	struct rte_ether_hdr *eth = rte_pktmbuf_mtod(mbuf, struct rte_ether_hdr *);

	if (eth->ether_type != RTE_BE16(RTE_ETHER_TYPE_VLAN))
		return;
	mbuf->vlan_tci = rte_be_to_cpu_16(((const struct rte_vlan_hdr *)(eth + 1))->vlan_tci);
	mbuf->ol_flags |= RTE_MBUF_F_TX_VLAN;
	memmove(rte_pktmbuf_adj(mbuf, sizeof(struct rte_vlan_hdr)), eth, 2 * sizeof(eth->dst_addr));
}

static inline void
leave_sum_to_nic(struct rte_mbuf *mbuf)
{
	struct rte_ipv4_hdr *ip = ipv4_header_of(mbuf);

	if (ip == NULL)
		return;
	ip->hdr_checksum = 0;
	mbuf->ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM;
	mbuf->tx_offload = rte_mbuf_tx_offload(RTE_PTR_DIFF(ip, rte_pktmbuf_mtod(mbuf, void *)),
					       rte_ipv4_hdr_len(ip), 0, 0, 0, 0, 0);
}

/* The ICRC covers neither. Frames are built whole, so that taps and other links see them so. */
void
ethdev_ask_for_offloads(const struct ethdev_link *eth, struct rte_mbuf **mbufs, unsigned int count)
{
	uint64_t offloads = eth->tx_offloads;

	for (unsigned int i = 0; i < count; i++) {
		if (offloads & RTE_ETH_TX_OFFLOAD_VLAN_INSERT)
			leave_tag_to_nic(mbufs[i]);
		if (offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM)
			leave_sum_to_nic(mbufs[i]);
	}
	/* A port of ours that is stopped may be in the hands of another thread. */
	if (!eth->has_queues && !eth->port->config->embed)
		return;
	/*
	 * Some PMDs do their part only here, as virtio does with tags, and an application that
	 * sends our frames may not know to call it. It stops at a frame that it objects to, which
	 * is then left for the NIC to judge.
	 */
	for (unsigned int done = 0; done < count; done++)
		done += rte_eth_tx_prepare(eth->port_id, eth->port->config->embed ? 0 : eth->queue,
					   mbufs + done, count - done);
}

/* An external buffer may be anywhere, and a NIC reaches only what has been mapped for it. */
static inline bool
is_within_reach(const struct rte_mbuf *segment)
{
	const struct rte_memseg_list *list;

	if (!RTE_MBUF_HAS_EXTBUF(segment))
		return true;
	list = rte_mem_virt2memseg_list(segment->buf_addr);
	return list != NULL && !list->external;
}

/* Those that hold the first "end" bytes; or 0 if the NIC cannot read them all. */
static unsigned int
count_segments(const struct rte_mbuf *segment, uint32_t end)
{
	unsigned int count = 0;

	for (uint32_t passed = 0; passed < end; segment = segment->next) {
		if (!is_within_reach(segment))
			return 0;
		count += segment->data_len != 0;
		passed += segment->data_len;
	}
	return count;
}

/*
 * The pieces hold references to the chain's segments, so the PMD may free them as late as it likes:
 * no completion waits for that.
 */
uint8_t *
ethdev_attach(struct link *link, struct frame *frame, const uint8_t *at, struct rte_mbuf *chain,
	      uint32_t offset, uint32_t len)
{
	const struct ethdev_port *port = ethdev_link_of(link)->port;
	struct rte_mbuf *pieces[PRDMA_MAX_MBUF_SEGMENTS + 1], *head = frame->buffer, *last = head;
	uint32_t head_len = at - frame->data, trailer_len = frame->len - head_len - len;
	unsigned int count;

	for (; offset >= chain->data_len; chain = chain->next)
		offset -= chain->data_len;
	count = count_segments(chain, offset + len);
	if ((frame->flags & (FRAME_TO_SELF | FRAME_ALSO_TO_SELF)) != 0 || count == 0 ||
	    count + 2 > port->most_segments ||
	    rte_pktmbuf_alloc_bulk(port->pieces, pieces, count + 1) != 0)
		return NULL;

	ethdev_link_of(link)->attached_last = true;
	head->data_len = head_len;
	head->nb_segs = count + 2;
	for (unsigned int i = 0; i < count; chain = chain->next) {
		if (chain->data_len == 0)
			continue;
		last = last->next = pieces[i++];
		rte_pktmbuf_attach(last, chain);
		last->data_off += offset;
		last->data_len = RTE_MIN(len, chain->data_len - offset);
		len -= last->data_len;
		offset = 0;
	}
	last = last->next = pieces[count];
	last->data_len = trailer_len;
	return rte_pktmbuf_mtod(last, uint8_t *);
}
