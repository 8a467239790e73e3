/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Taking over an ethdev, starting and stopping it, and giving it back. */

#include <rte_string_fns.h>

#include "base/log.h"
#include "base/mem.h"
#include "ports/ethdev/ethdev.h"
#include "ports/ethdev/kernel_interface.h"
#include "ports/ethdev/pool.h"

enum {
	DRAIN_BURSTS = 1024
};

static void
choose_mac(struct ethdev_port *port)
{
	port->mac = port->config->mac;
	if (rte_is_zero_ether_addr(&port->mac))
		rte_eth_macaddr_get(port->id, &port->mac);
	if (!rte_is_valid_assigned_ether_addr(&port->mac))
		rte_eth_random_addr(port->mac.addr_bytes);
}

static bool
has_own_mac(const struct ethdev_port *port)
{
	struct rte_ether_addr own;

	return rte_eth_macaddr_get(port->id, &own) == 0 && rte_is_same_ether_addr(&own, &port->mac);
}

static void
admit_vlans(const struct ethdev_port *port, bool admit)
{
	if ((port->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) == 0)
		return;
	for (unsigned int i = 0; i < port->config->host.address_count; i++) {
		uint16_t vlan = port->config->host.addresses[i].vlan;
		int ret = vlan != 0 ? rte_eth_dev_vlan_filter(port->id, vlan, admit) : 0;

		if (ret != 0 && admit)
			PRDMA_LOG(WARNING, "port %s may not receive on VLAN %u: %s", port->name,
				  vlan, rte_strerror(-ret));
	}
}

/* A PMD that lacks a call has no such filter to open. */
static int
open_filters(struct ethdev_port *port)
{
	int ret;

	/* For neighbour discovery and groups. */
	port->opened_multicast = rte_eth_allmulticast_get(port->id) != 1;
	ret = rte_eth_allmulticast_enable(port->id);
	if (ret != 0 && ret != -ENOTSUP)
		PRDMA_LOG(WARNING,
			  "port %s takes no multicast, so IPv6 and groups may not work: %s",
			  port->name, rte_strerror(-ret));
	admit_vlans(port, true);
	if (has_own_mac(port))
		return 0;
	port->added_mac = rte_eth_dev_mac_addr_add(port->id, &port->mac, 0) == 0;
	if (port->added_mac || rte_eth_promiscuous_get(port->id) == 1)
		return 0;
	ret = rte_eth_promiscuous_enable(port->id);
	port->made_promiscuous = ret == 0;
	if (ret != 0 && ret != -ENOTSUP)
		return ethdev_refuse(port, ret, "receive for that MAC address", "leave out mac");
	return 0;
}

static void
close_filters(struct ethdev_port *port)
{
	/* A port that had no address has made ours its first, which cannot be removed. */
	if (port->added_mac && !has_own_mac(port))
		rte_eth_dev_mac_addr_remove(port->id, &port->mac);
	admit_vlans(port, false);
	if (port->made_promiscuous)
		rte_eth_promiscuous_disable(port->id);
	if (port->opened_multicast)
		rte_eth_allmulticast_disable(port->id);
	port->added_mac = port->made_promiscuous = port->opened_multicast = false;
}

static int
start_once(struct ethdev_port *port)
{
	int ret = rte_eth_dev_start(port->id);

	if (ret != 0)
		return ethdev_refuse(port, ret, "start it",
				     port->config->rx_intr ?
					     "see the PMD's log, and try without rx_intr" :
					     "see the PMD's log");
	port->started = true;
	if (!port->steering.isolated)
		ret = open_filters(port);
	return ret == 0 ? steering_install(port) : ret;
}

int
ethdev_start(struct ethdev_port *port)
{
	int ret = start_once(port);

	/* Without its rules, an isolated port would receive nothing. */
	if (ret != 0 && port->started && port->steering.isolated &&
	    port->config->isolate == ISOLATE_AUTO) {
		ethdev_stop(port);
		ret = steering_end_isolation(port);
		if (ret == 0)
			ret = ethdev_configure(port);
		if (ret == 0)
			ret = start_once(port);
	}
	if (ret == 0)
		ret = sleep_add_interrupts(port);
	if (ret != 0)
		ethdev_stop(port);
	/* A stopped port is told of no removal. */
	if (ret != 0 && rte_eth_dev_is_removed(port->id) == 1)
		ethdev_lose(port);
	return ret;
}

void
ethdev_stop(struct ethdev_port *port)
{
	int ret;

	if (!port->started)
		return;
	port->started = false;
	sleep_remove_interrupts(port);
	steering_remove(port);
	close_filters(port);
	ret = rte_eth_dev_stop(port->id);
	if (ret != 0)
		PRDMA_LOG(WARNING, "port %s did not stop: %s", port->name, rte_strerror(-ret));
}

static void
warn_of_hardware_roce(const struct ethdev_port *port, const struct rte_eth_dev_info *info)
{
	if (info->if_index != 0 && kernel_interface_has_roce(info->if_index))
		PRDMA_LOG(
			WARNING,
			"port %s: the NIC's own RoCE is on, and may keep UDP port 4791 from DPDK: "
			"\"prdma doctor\" gives the commands that turn it off",
			port->name);
}

static int
take_over(struct ethdev_port *port)
{
	struct rte_eth_dev_info info;
	int ret = ethdev_claim(port);

	if (ret != 0)
		return ret;
	ret = rte_eth_dev_info_get(port->id, &info);
	if (ret != 0)
		return ethdev_refuse(port, ret, "query it", "see the PMD's log");
	strlcpy(port->pmd, info.driver_name != NULL ? info.driver_name : "", sizeof(port->pmd));
	ret = ethdev_plan(port, &info);
	for (unsigned int i = 0; i < port->link_count && ret == 0; i++)
		ret = ethdev_link_init(&port->links[i], port);
	if (ret == 0)
		ret = sleep_open(port);
	if (ret != 0)
		return ret;
	warn_of_hardware_roce(port, &info);
	ethdev_share_offloads(port);
	choose_mac(port);
	if (port->config->embed)
		return 0;
	ret = steering_begin_isolation(port, &info);
	if (ret == 0)
		ret = ethdev_configure(port);
	return ret == 0 ? ethdev_start(port) : ret;
}

struct ethdev_port *
ethdev_open(struct net_port *owner)
{
	const struct port_config *config = owner->config;
	struct ethdev_port *port;
	int numa_node, ret;
	uint16_t id;

	if (ethdev_find(config->port, &id, &numa_node) != 0)
		return NULL;
	port = prdma_mem_alloc("a port", sizeof(*port) + config->lanes * sizeof(port->links[0]),
			       numa_node);
	if (port == NULL)
		return NULL;
	port->owner = owner;
	port->config = config;
	pthread_mutex_init(&port->xstats.lock, NULL);
	pthread_mutex_init(&port->hooks_lock, NULL);
	port->id = id;
	port->numa_node = numa_node;
	port->link_count = config->lanes;
	rte_eth_dev_get_name_by_port(id, port->name);

	ret = take_over(port);
	if (ret != 0) {
		ethdev_close(port);
		ethdev_free(port);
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

void
ethdev_close(struct ethdev_port *port)
{
	if (port->claimed && port->presence != ETHDEV_RELEASED) {
		for (unsigned int i = 0; i < port->link_count; i++)
			if (port->started && port->presence == ETHDEV_PRESENT)
				drain_rx_queue(port->id, i);
		ethdev_stop(port);
		steering_end_isolation(port);
	}
	port->started = false;
	ethdev_unclaim(port);
	if (port->pool != NULL && port->config->pool[0] == '\0')
		mbuf_pool_retire(port->pool);
	if (port->pieces != NULL)
		mbuf_pool_retire(port->pieces);
	port->pool = port->pieces = NULL;
}

void
ethdev_free(struct ethdev_port *port)
{
	for (unsigned int i = 0; i < port->link_count; i++) {
		mailbox_fini(&port->links[i].inbox);
		mailbox_fini(&port->links[i].arrivals);
	}
	sleep_free(port);
	xstats_fini(&port->xstats);
	pthread_mutex_destroy(&port->hooks_lock);
	prdma_mem_free(port);
}
