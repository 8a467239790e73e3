/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Taking over an ethdev, and giving it back. */

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/mem.h"
#include "link/ethdev.h"
#include "link/pool.h"
#include "wire/headers.h"

enum {
	/* Beyond the descriptors, what one link can hold at once. */
	MBUFS_PER_LINK = ETHDEV_BACKLOG + 2 * LINK_BURST,
	/* For mempool caches, and for PMDs such as AF_XDP that keep more than their descriptors. */
	DEFAULT_SPARE_MBUFS = 3072,
	DRAIN_BURSTS = 1024,
};

/* rte_eth_dev_owner_set() would also hide the port from the application's own listings. */
static pthread_mutex_t claims_lock = PTHREAD_MUTEX_INITIALIZER;
static bool claims[RTE_MAX_ETHPORTS];

static bool
swap_claim(uint16_t id, bool claim)
{
	bool was_claimed;

	pthread_mutex_lock(&claims_lock);
	was_claimed = claims[id];
	claims[id] = claim;
	pthread_mutex_unlock(&claims_lock);
	return was_claimed;
}

static int
refuse_missing_port(const char *wanted)
{
	char names[256] = "", name[RTE_ETH_NAME_MAX_LEN];
	size_t used = 0;
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
		if (used < sizeof(names) && rte_eth_dev_get_name_by_port(id, name) == 0)
			used += snprintf(names + used, sizeof(names) - used, " %u (%s)", id, name);
	if (used == 0)
		return REFUSE(
			ENODEV,
			"there is no port \"%s\", nor any other: give the EAL a NIC with -a, or "
			"a virtual port with --vdev",
			wanted);
	return REFUSE(ENODEV, "there is no port \"%s\": choose from%s", wanted, names);
}

int
ethdev_find(const char *name, uint16_t *id, int *numa_node)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (isdigit((unsigned char)name[0]) && *end == '\0') {
		if (number >= RTE_MAX_ETHPORTS || !rte_eth_dev_is_valid_port(number))
			return refuse_missing_port(name);
		*id = number;
	} else if (rte_eth_dev_get_port_by_name(name, id) != 0) {
		return refuse_missing_port(name);
	}
	*numa_node = rte_eth_dev_socket_id(*id);
	return 0;
}

static int
refuse_step(const struct ethdev_port *port, int ret, const char *step, const char *remedy)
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
choose_mtu(struct ethdev_port *port, const struct net_config *config,
	   const struct rte_eth_dev_info *info)
{
	uint16_t present = RTE_ETHER_MTU;

	rte_eth_dev_get_mtu(port->id, &present);
	port->mtu = config->mtu != 0 ? config->mtu : RTE_MIN(present, (uint16_t)LINK_MAX_MTU);
	if (port->mtu < 256 + ROCE_MTU_OVERHEAD)
		return REFUSE(EINVAL,
			      "port %s: an MTU of %u is too small for RoCE: set mtu=%u or more",
			      port->name, port->mtu, 256 + ROCE_MTU_OVERHEAD);
	if (config->mtu > largest_mtu(info) && config->force_mtu == 0)
		return REFUSE(EINVAL,
			      "port %s: mtu=%u is over the %u that it carries: lower it, or add "
			      "force_mtu=1 if the PMD understates its limit",
			      port->name, config->mtu, largest_mtu(info));
	return 0;
}

static int
configure(struct ethdev_port *port, const struct net_config *config,
	  const struct rte_eth_dev_info *info)
{
	unsigned int most_lanes = RTE_MIN(info->max_rx_queues, info->max_tx_queues);
	struct rte_eth_conf conf = {.rxmode.mtu = RTE_MIN(port->mtu, largest_mtu(info))};
	uint64_t hashes = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
	int ret;

	if (config->lanes > most_lanes)
		return REFUSE(EINVAL, "port %s: lanes=%u is over its %u pairs of queues: lower it",
			      port->name, config->lanes, most_lanes);
	if (config->lanes > 1 && hashes != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	/* With it the state of the link is cached, and a lane can afford to look. */
	conf.intr_conf.lsc = (*info->dev_flags & RTE_ETH_DEV_INTR_LSC) != 0;
	ret = rte_eth_dev_configure(port->id, config->lanes, config->lanes, &conf);
	if (ret != 0)
		return refuse_step(port, ret, "configure it",
				   ret == -EBUSY ? "stop the port first" : "see the PMD's log");

	/* Where the kernel shares the port, only this call changes the interface. */
	if (config->mtu == 0 || config->force_mtu != 0)
		return 0;
	ret = rte_eth_dev_set_mtu(port->id, config->mtu);
	if (ret != 0 && ret != -ENOTSUP)
		return refuse_step(
			port, ret, "set its MTU",
			ret == -EPERM ?
				"get CAP_NET_ADMIN, or use \"ip link\" and leave out mtu" :
				"lower mtu, or add force_mtu=1 if the link carries it anyway");
	return 0;
}

static int
create_pool(struct ethdev_port *port, const struct net_config *config, unsigned int descriptors,
	    int numa_node)
{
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
	port->pool = pool_create(count, count - least,
				 RTE_MAX(room, (unsigned int)RTE_MBUF_DEFAULT_DATAROOM), packed,
				 numa_node);
	return port->pool != NULL ? 0 : -rte_errno;
}

static int
set_up_links(struct ethdev_port *port, const struct net_config *config, int numa_node)
{
	uint16_t rxd = config->rxd, txd = config->txd;
	int ret = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rxd, &txd);

	if (ret != 0)
		return refuse_step(port, ret, "size its queues", "change rxd or txd");
	ret = create_pool(port, config, rxd + txd, numa_node);
	if (ret != 0)
		return ret;

	for (unsigned int i = 0; i < port->link_count; i++) {
		struct ethdev_link *link = &port->links[i];

		*link = (struct ethdev_link){
			.link.ops = &ethdev_link_ops,
			.port = port,
			.pool = port->pool,
			.port_id = port->id,
			.queue = i,
		};
		link->inbox = prdma_mem_alloc("a lane's inbox", rte_ring_get_memsize(ETHDEV_INBOX),
					      numa_node);
		if (link->inbox == NULL)
			return -ENOMEM;
		rte_ring_init(link->inbox, "prdma_inbox", ETHDEV_INBOX,
			      RING_F_SP_ENQ | RING_F_SC_DEQ);

		ret = rte_eth_rx_queue_setup(port->id, i, rxd, numa_node, NULL, port->pool);
		if (ret == 0)
			ret = rte_eth_tx_queue_setup(port->id, i, txd, numa_node, NULL);
		if (ret != 0)
			return refuse_step(port, ret, "set up its queues",
					   "try more mbufs, other rxd and txd, or an mtu that "
					   "suits the PMD's own frame size");
	}
	return 0;
}

static int
choose_mac(struct ethdev_port *port, const struct net_config *config)
{
	if (rte_is_zero_ether_addr(&config->mac)) {
		if (rte_eth_macaddr_get(port->id, &port->mac) == 0 &&
		    rte_is_valid_assigned_ether_addr(&port->mac))
			return 0;
		rte_eth_random_addr(port->mac.addr_bytes);
	} else {
		port->mac = config->mac;
	}

	/* A PMD that has neither call has no filter. */
	port->added_mac = rte_eth_dev_mac_addr_add(port->id, &port->mac, 0) == 0;
	if (!port->added_mac && rte_eth_promiscuous_get(port->id) != 1) {
		int ret = rte_eth_promiscuous_enable(port->id);

		port->made_promiscuous = ret == 0;
		if (ret != 0 && ret != -ENOTSUP)
			return refuse_step(port, ret, "receive for that MAC address",
					   "leave out mac");
	}
	return 0;
}

static int
start(struct ethdev_port *port, const struct net_config *config, int numa_node)
{
	struct rte_eth_dev_info info;
	int ret;

	if (swap_claim(port->id, true))
		return REFUSE(EBUSY, "port %s has a prdma device already: choose another port",
			      port->name);
	port->claimed = true;

	ret = rte_eth_dev_info_get(port->id, &info);
	if (ret != 0)
		return refuse_step(port, ret, "query it", "see the PMD's log");
	port->pmd = info.driver_name != NULL ? info.driver_name : "";
	ret = choose_mtu(port, config, &info);
	if (ret == 0)
		ret = configure(port, config, &info);
	if (ret == 0)
		ret = set_up_links(port, config, numa_node);
	if (ret != 0)
		return ret;

	if (strstr(port->pmd, "mlx5") != NULL)
		PRDMA_LOG(NOTICE,
			  "port %s: its unicast traffic now bypasses the kernel's interface, and "
			  "RoCE "
			  "may not arrive unless the NIC's own is off (devlink's enable_roce)",
			  port->name);
	ret = rte_eth_dev_start(port->id);
	if (ret != 0)
		return refuse_step(port, ret, "start it", "see the PMD's log");
	port->started = true;

	/* For neighbour discovery and groups. A PMD without the call has no filter to open. */
	port->opened_multicast = rte_eth_allmulticast_get(port->id) != 1;
	ret = rte_eth_allmulticast_enable(port->id);
	if (ret != 0 && ret != -ENOTSUP)
		PRDMA_LOG(WARNING,
			  "port %s takes no multicast, so IPv6 and groups may not work: %s",
			  port->name, rte_strerror(-ret));
	return choose_mac(port, config);
}

struct ethdev_port *
ethdev_open(uint16_t id, const struct net_config *config, int numa_node)
{
	struct ethdev_port *port;
	int ret;

	port = prdma_mem_alloc("a port", sizeof(*port) + config->lanes * sizeof(port->links[0]),
			       numa_node);
	if (port == NULL)
		return NULL;
	port->id = id;
	port->link_count = config->lanes;
	rte_eth_dev_get_name_by_port(id, port->name);

	ret = start(port, config, numa_node);
	if (ret != 0) {
		ethdev_close(port);
		return null_with_errno(ret);
	}
	return port;
}

/* A virtual port's queue may hold another port's mbufs, which stopping it would not free. */
static void
drain_rx_queue(uint16_t id, uint16_t queue)
{
	for (unsigned int i = 0; i < DRAIN_BURSTS; i++) {
		struct rte_mbuf *mbufs[LINK_BURST];
		uint16_t count = rte_eth_rx_burst(id, queue, mbufs, LINK_BURST);

		if (count == 0)
			return;
		rte_pktmbuf_free_bulk(mbufs, count);
	}
}

static void
close_filters(struct ethdev_port *port)
{
	struct rte_ether_addr first;

	/* A port that had no address has made ours its first, which cannot be removed. */
	if (port->added_mac && rte_eth_macaddr_get(port->id, &first) == 0 &&
	    !rte_is_same_ether_addr(&first, &port->mac))
		rte_eth_dev_mac_addr_remove(port->id, &port->mac);
	if (port->made_promiscuous)
		rte_eth_promiscuous_disable(port->id);
	if (port->opened_multicast)
		rte_eth_allmulticast_disable(port->id);
}

void
ethdev_close(struct ethdev_port *port)
{
	for (unsigned int i = 0; i < port->link_count; i++) {
		if (port->started)
			drain_rx_queue(port->id, i);
		ethdev_link_drain(&port->links[i]);
		prdma_mem_free(port->links[i].inbox);
	}
	close_filters(port);
	if (port->started && rte_eth_dev_stop(port->id) != 0)
		PRDMA_LOG(WARNING, "port %s did not stop", port->name);
	if (port->pool != NULL)
		pool_retire(port->pool);
	if (port->claimed)
		swap_claim(port->id, false);
	prdma_mem_free(port);
}

bool
ethdev_link_state(const struct ethdev_port *port, uint32_t *megabits)
{
	struct rte_eth_link state = {0};

	if (rte_eth_link_get_nowait(port->id, &state) != 0)
		return false;
	*megabits = state.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : state.link_speed;
	return state.link_status == RTE_ETH_LINK_UP;
}
