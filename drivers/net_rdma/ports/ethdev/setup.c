/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a port is configured with: its MTU, queues, offloads and pools. */

#include "base/log.h"
#include "ports/ethdev/ethdev.h"
#include "ports/ethdev/pool.h"
#include "wire/headers.h"

enum {
	/* Beyond the descriptors, what one link can hold at once. */
	MBUFS_PER_LINK = ETHDEV_BACKLOG + 2 * LINK_BURST,
	/* For mempool caches, and for PMDs such as AF_XDP that keep more than their descriptors. */
	DEFAULT_SPARE_MBUFS = 3072,
	DEFAULT_RXD = 512,
	/* 2 MiB at a path MTU of 1024, which a link of 100 Gb/s brings in 0.18 ms. */
	DEFAULT_RXD_OF_FAST_NIC = 2048,
	/* Headers, payload and trailer. */
	LEAST_SEGMENTS = 3,
	TRAILER_ROOM = 8,
};

#define MTU_NEEDS_PRIVILEGE "get CAP_NET_ADMIN, or set the MTU with \"ip link\" and leave out mtu"

int
ethdev_refuse(const struct ethdev_port *port, int ret, const char *step, const char *remedy)
{
	return REFUSE(-ret, "port %s: cannot %s: %s; %s", port->name, step, rte_strerror(-ret),
		      remedy);
}

static uint32_t
largest_mtu(const struct rte_eth_dev_info *info)
{
	uint32_t overhead = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;

	if (info->max_rx_pktlen <= overhead)
		return info->max_mtu;
	return RTE_MIN((uint32_t)info->max_mtu, info->max_rx_pktlen - overhead);
}

static int
choose_mtu(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	const struct port_config *config = port->config;
	uint16_t present = RTE_ETHER_MTU;

	rte_eth_dev_get_mtu(port->id, &present);
	port->mtu = config->mtu != 0 ? config->mtu : RTE_MIN(present, (uint16_t)LINK_MAX_MTU);
	if (port->mtu < 256 + ROCE_MTU_OVERHEAD)
		return REFUSE(EINVAL,
			      "port %s: an MTU of %u is too small for RoCE: set mtu=%u or more",
			      port->name, port->mtu, 256 + ROCE_MTU_OVERHEAD);
	if (config->embed && config->mtu > present && config->force_mtu == 0)
		return REFUSE(EINVAL,
			      "port %s: mtu=%u is over the %u that it is configured with: "
			      "raise that, or leave out mtu",
			      port->name, config->mtu, present);
	if (config->mtu > largest_mtu(info) && config->force_mtu == 0)
		return REFUSE(EINVAL,
			      "port %s: mtu=%u is over the %u that it carries: lower it, or add "
			      "force_mtu=1 if the PMD understates its limit",
			      port->name, config->mtu, largest_mtu(info));
	return 0;
}

static bool
has_vlan(const struct port_config *config)
{
	for (unsigned int i = 0; i < config->host.address_count; i++)
		if (config->host.addresses[i].vlan != 0)
			return true;
	return false;
}

/* Only what will be used, since each offload may cost the PMD a slower burst function. */
static void
choose_offloads(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	const struct port_config *config = port->config;
	uint64_t rx = 0, tx = config->zero_copy != 0 ? RTE_ETH_TX_OFFLOAD_MULTI_SEGS : 0;

	if (config->offload) {
		rx |= RTE_ETH_RX_OFFLOAD_IPV4_CKSUM;
		tx |= RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
	}
	if (config->offload && has_vlan(config)) {
		rx |= RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
		tx |= RTE_ETH_TX_OFFLOAD_VLAN_INSERT;
	}
	/*
	 * virtio filters tags whether or not it is asked to, and no capability says so. Others pass
	 * every tag while their filter is off.
	 */
	if (has_vlan(config) && strcmp(port->pmd, "net_virtio") == 0)
		rx |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
	port->conf.rxmode.offloads = rx & info->rx_offload_capa;
	port->conf.txmode.offloads = tx & info->tx_offload_capa;
}

static int
plan_our_port(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	unsigned int most_lanes = RTE_MIN(info->max_rx_queues, info->max_tx_queues);
	uint64_t hashes = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
	struct rte_eth_conf *conf = &port->conf;
	int ret;

	if (port->link_count > most_lanes)
		return REFUSE(EINVAL, "port %s: lanes=%u is over its %u pairs of queues: lower it",
			      port->name, port->link_count, most_lanes);
	conf->rxmode.mtu = RTE_MIN(port->mtu, largest_mtu(info));
	if (port->link_count > 1 && hashes != 0) {
		conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf->rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	/* With it the state of the link is cached, and a lane can afford to look. */
	conf->intr_conf.lsc = (*info->dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
	conf->intr_conf.rmv = (*info->dev_flags & RTE_ETH_DEV_INTR_RMV) != 0;
	conf->intr_conf.rxq = port->config->rx_intr;
	choose_offloads(port, info);
	ret = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &port->rxd, &port->txd);
	return ret != 0 ? ethdev_refuse(port, ret, "size its queues", "change rxd or txd") : 0;
}

static int
learn_embedded_port(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	if (info->nb_tx_queues == 0 || rte_eth_dev_conf_get(port->id, &port->conf) != 0)
		return REFUSE(EINVAL,
			      "port %s has no Tx queue: with embed=1, configure it before the "
			      "device is made",
			      port->name);
	port->rxd = 0;
	for (uint16_t queue = 0; queue < info->nb_tx_queues; queue++) {
		struct rte_eth_txq_info txq;

		if (rte_eth_tx_queue_info_get(port->id, queue, &txq) != 0)
			continue;
		port->txd = RTE_MAX(port->txd, txq.nb_desc);
		port->conf.txmode.offloads |= txq.conf.offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	}
	if ((port->conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0 &&
	    port->config->pool[0] == '\0')
		return REFUSE(
			EINVAL,
			"port %s has MBUF_FAST_FREE, so all that it sends must be of one pool: "
			"name that with pool=NAME, or turn the offload off",
			port->name);
	return 0;
}

static int
adopt_pool(struct ethdev_port *port)
{
	unsigned int room = RTE_PKTMBUF_HEADROOM +
			    RTE_ALIGN_CEIL(port->mtu + LINK_L2_OVERHEAD, LINK_BUFFER_UNIT);
	const char *name = port->config->pool;
	struct rte_mempool *pool = rte_mempool_lookup(name);

	if (pool == NULL)
		return REFUSE(ENOENT, "port %s: there is no mempool named \"%s\"", port->name,
			      name);
	if (pool->private_data_size < sizeof(struct rte_pktmbuf_pool_private) ||
	    (rte_pktmbuf_priv_flags(pool) & RTE_PKTMBUF_POOL_F_PINNED_EXT_BUF) != 0)
		return REFUSE(EINVAL,
			      "port %s: pool=%s: name one made by rte_pktmbuf_pool_create()",
			      port->name, name);
	if (rte_pktmbuf_data_room_size(pool) < room)
		return REFUSE(EINVAL,
			      "port %s: pool=%s has a data room of %u, and an MTU of %u needs %u: "
			      "enlarge it, or lower mtu",
			      port->name, name, rte_pktmbuf_data_room_size(pool), port->mtu, room);
	port->pool = pool;
	return 0;
}

static int
create_pool(struct ethdev_port *port)
{
	const struct port_config *config = port->config;
	unsigned int descriptors = port->rxd + port->txd;
	unsigned int least =
		config->lanes * (descriptors + MBUFS_PER_LINK) + (config->lanes - 1) * ETHDEV_INBOX;
	unsigned int count = config->mbufs != 0 ? config->mbufs : least + DEFAULT_SPARE_MBUFS;
	/* Some NICs count the CRC and two tags, and size their buffers in whole KiB. */
	unsigned int room = RTE_ALIGN_CEIL(port->mtu + LINK_L2_OVERHEAD + 8, 1024);
	/* It tells the kernel of as much memory as the mbufs would fill, and loses those beyond. */
	bool packed = strcmp(port->pmd, "net_af_xdp") == 0 && !rte_eal_has_hugepages();

	if (count < least)
		return REFUSE(EINVAL,
			      "port %s: mbufs=%u is too few for %u lane(s) of %u descriptors: give "
			      "at least %u, or lower rxd and txd",
			      port->name, count, config->lanes, descriptors, least);
	port->pool = mbuf_pool_create(count, count - least,
				      RTE_MAX(room, (unsigned int)RTE_MBUF_DEFAULT_DATAROOM),
				      packed, port->numa_node);
	return port->pool != NULL ? 0 : -rte_errno;
}

/* When these run out, payloads are copied, so a Tx ring's worth is enough. */
static int
create_pieces(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	const uint64_t relevant = RTE_ETH_TX_OFFLOAD_MULTI_SEGS | RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
	unsigned int count = port->link_count * (port->txd + 2 * ETHDEV_BACKLOG);

	port->most_segments =
		RTE_MIN(info->tx_desc_lim.nb_seg_max, info->tx_desc_lim.nb_mtu_seg_max);
	if (port->config->zero_copy == 0 || impairment_is_wanted(port->owner->impairment) ||
	    port->most_segments < LEAST_SEGMENTS ||
	    (port->conf.txmode.offloads & relevant) != RTE_ETH_TX_OFFLOAD_MULTI_SEGS)
		return 0;
	port->pieces = mbuf_pool_create(2 * count, count, TRAILER_ROOM, false, port->numa_node);
	return port->pieces != NULL ? 0 : -rte_errno;
}

/*
 * An RDMA NIC sends a whole message at the link's speed, with no window that heeds our ring. A pool
 * that the user has sized may have no room for the longer one.
 */
static uint16_t
default_rxd(const struct port_config *config, const struct rte_eth_dev_info *info)
{
	bool is_fast = info->speed_capa >= RTE_ETH_LINK_SPEED_25G;

	return is_fast && config->mbufs == 0 && config->pool[0] == '\0' ? DEFAULT_RXD_OF_FAST_NIC :
									  DEFAULT_RXD;
}

int
ethdev_plan(struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	const struct port_config *config = port->config;
	int ret = choose_mtu(port, info);

	port->rxd = config->rxd != 0 ? config->rxd : default_rxd(config, info);
	port->txd = config->txd;
	if (ret == 0)
		ret = config->embed ? learn_embedded_port(port, info) : plan_our_port(port, info);
	if (ret == 0)
		ret = config->pool[0] != '\0' ? adopt_pool(port) : create_pool(port);
	return ret == 0 ? create_pieces(port, info) : ret;
}

/* Some PMDs do not pass the MTU of their configuration on to the kernel's interface. */
static int
set_mtu(const struct ethdev_port *port)
{
	int ret;

	if (port->config->mtu == 0 || port->config->force_mtu != 0)
		return 0;
	ret = rte_eth_dev_set_mtu(port->id, port->config->mtu);
	if (ret == 0 || ret == -ENOTSUP)
		return 0;
	return ethdev_refuse(port, ret, "set its MTU",
			     ret == -EPERM ?
				     MTU_NEEDS_PRIVILEGE :
				     "lower mtu, or add force_mtu=1 if the link carries it anyway");
}

int
ethdev_configure(struct ethdev_port *port)
{
	int ret = rte_eth_dev_configure(port->id, port->link_count, port->link_count, &port->conf);

	if (ret == -EBUSY)
		return ethdev_refuse(port, ret, "configure it",
				     "stop the port first, or add embed=1");
	if (ret != 0)
		return ethdev_refuse(port, ret, "configure it",
				     ret == -EPERM ? MTU_NEEDS_PRIVILEGE : "see the PMD's log");
	ret = set_mtu(port);
	for (unsigned int i = 0; i < port->link_count && ret == 0; i++) {
		ret = rte_eth_rx_queue_setup(port->id, i, port->rxd, port->numa_node, NULL,
					     port->pool);
		if (ret == 0)
			ret = rte_eth_tx_queue_setup(port->id, i, port->txd, port->numa_node, NULL);
		if (ret != 0)
			return ethdev_refuse(port, ret, "set up its queues",
					     "try more mbufs, other rxd and txd, or an mtu that "
					     "suits the PMD's own frame size");
	}
	return ret;
}
