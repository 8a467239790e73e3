/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <prdma_net.h>

#include "counters.h"
#include "link/ethdev.h"
#include "net/kernel_neighbours.h"
#include "trace.h"

void
net_port_init(struct net_port *port, struct net_device *dev)
{
	port->dev = dev;
	port->number = port - dev->ports + 1;
	port->config = &dev->config.ports[port->number - 1];
	port->lane_count = port->config->lanes;
	pthread_mutex_init(&port->xstats.lock, NULL);
	netif_init(&port->netif, port->config, dev->config.max_neighbours, dev->core.numa_node);
	group_table_init(&port->groups);
	port->groups.limit = dev->config.max_mcast_grp;
}

void
net_port_fini(struct net_port *port)
{
	if (port->ethdev != NULL)
		ethdev_free(port->ethdev);
	xstats_fini(&port->xstats);
	prdma_mem_free(port->stat_descs);
	group_table_fini(&port->groups);
	netif_fini(&port->netif);
}

int
net_port_numa_node(const struct net_port *port)
{
	return port->ethdev != NULL ? port->ethdev->numa_node : -1;
}

uint32_t
net_port_steering_mask(const struct net_port *port)
{
	return port->ethdev != NULL ? atomic_load(&port->ethdev->steering.qpn_mask) : 0;
}

bool
net_check_link(struct net_port *port)
{
	const char *name = port->dev->core.name;
	uint32_t megabits = 0;
	bool up;

	if (port->ethdev == NULL || atomic_load(&port->gone))
		return atomic_load(&port->link_up);
	up = ethdev_link_state(port->ethdev, &megabits);
	atomic_store(&port->megabits, megabits);
	if (atomic_exchange(&port->link_up, up) == up)
		return up;
	PRDMA_LOG(INFO, "%s: the link of port %u is %s", name, port->number, up ? "up" : "down");
	prdma_trace_link(name, up);
	if (!up) {
		lane_lock(port->lanes);
		lane_count(port->lanes, STAT_LINK_DOWNED);
		lane_unlock(port->lanes);
	}
	prdma_raise_port_event(&port->dev->core, port->number,
			       up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	return up;
}

/* A switch that snoops passes solicitations only to those who have joined their group. */
static int
join_solicited_groups(struct net_port *port)
{
	const struct port_config *config = port->config;
	unsigned int for_programs = port->groups.limit;

	port->groups.limit = NET_MAX_ADDRESSES;
	for (unsigned int i = 0; i < config->address_count && config->arp == ARP_ON; i++) {
		struct ip_address group = ip_solicited_node(&config->addresses[i].ip);

		if (!ip_is_ipv4(&config->addresses[i].ip) && group_join(port, &group) == NULL)
			return -rte_errno;
	}
	port->groups.limit = port->groups.count + for_programs;
	return 0;
}

static void
lend_queues(struct net_port *port, bool lent)
{
	net_lock_lanes(port->dev);
	for (unsigned int i = 0; i < port->lane_count; i++)
		port->ethdev->links[i].has_queues = lent;
	port->is_isolated = port->ethdev->steering.isolated;
	net_unlock_lanes(port->dev);
}

int
net_port_open(struct net_port *port)
{
	struct ethdev_port *ethdev = port->ethdev = ethdev_open(port->config);
	uint32_t megabits = 0;

	if (ethdev == NULL)
		return -rte_errno;
	if (xstats_open(&port->xstats, ethdev->id, net_has_stat_named, ethdev->numa_node) != 0)
		return -ENOMEM;
	if (ethdev->steering.isolated) {
		port->kernel_neighbours = kernel_neighbours_open(port);
		if (port->kernel_neighbours == NULL)
			return -rte_errno;
	}
	for (unsigned int i = 0; i < port->lane_count; i++)
		port->lanes[i].link = lane_adopt_link(&port->lanes[i], &ethdev->links[i].link);
	lend_queues(port, ethdev->started);
	port->netif.mac = port->netif.own_mac = ethdev->mac;
	port->netif.mtu = ethdev->mtu;
	port->link_up = ethdev_link_state(ethdev, &megabits);
	port->megabits = megabits;
	return join_solicited_groups(port);
}

int
net_port_fix_neighbours(struct net_port *port)
{
	const struct port_config *config = port->config;
	int ret = 0;

	for (unsigned int i = 0; i < config->neighbour_count && ret == 0; i++)
		ret = netif_fix_neighbour(&port->netif, &config->neighbours[i].ip,
					  &config->neighbours[i].mac);
	return ret;
}

void
net_port_close(struct net_port *port)
{
	if (atomic_exchange(&port->gone, true))
		return;
	atomic_store(&port->link_up, false);
	xstats_close(&port->xstats);
	if (port->ethdev == NULL)
		return;
	net_lock_lanes(port->dev);
	for (unsigned int i = 0; i < port->lane_count; i++) {
		if (port->lanes[i].tx_count != 0)
			lane_flush(&port->lanes[i]);
	}
	for (unsigned int i = 0; i < port->lane_count; i++)
		ethdev_link_close(&port->ethdev->links[i]);
	port->is_isolated = false;
	net_unlock_lanes(port->dev);
	if (port->kernel_neighbours != NULL)
		kernel_neighbours_close(port->kernel_neighbours);
	port->kernel_neighbours = NULL;
	ethdev_close(port->ethdev);
}

static int
set_running(struct net_port *port, bool running)
{
	const char *name = port->dev->core.name;
	int ret = 0;

	if (port->ethdev == NULL || port->config->embed)
		return REFUSE(EINVAL, "%s: port %u has no ethdev of prdma's own", name,
			      port->number);
	if (atomic_load(&port->gone) || port->ethdev->lost)
		return REFUSE(ENODEV, "%s: port %u has gone", name, port->number);
	if (running == port->ethdev->started)
		return 0;
	lend_queues(port, false);
	if (running)
		ret = ethdev_start(port->ethdev);
	else
		ethdev_stop(port->ethdev);
	lend_queues(port, port->ethdev->started);
	net_check_link(port);
	return ret;
}

static int
change_state(struct prdma_device *core, uint8_t number, bool running)
{
	struct net_port *port = net_find_port(core, number);
	int ret;

	if (port == NULL)
		return -EINVAL;
	pthread_mutex_lock(&port->dev->port_lock);
	ret = set_running(port, running);
	pthread_mutex_unlock(&port->dev->port_lock);
	return ret;
}

int
prdma_net_stop_port(struct prdma_device *core, uint8_t number)
{
	return change_state(core, number, false);
}

int
prdma_net_start_port(struct prdma_device *core, uint8_t number)
{
	return change_state(core, number, true);
}

int
prdma_net_set_neighbour(struct prdma_device *core, uint8_t number, const union ibv_gid *address,
			const uint8_t *mac)
{
	struct net_port *port = net_find_port(core, number);
	struct rte_ether_addr copy;
	struct ip_address ip;

	if (port == NULL)
		return -EINVAL;
	if (address == NULL)
		return REFUSE(EINVAL, "%s: the neighbour's address is NULL", core->name);
	ip = ip_from_bytes(address->raw);
	return netif_fix_neighbour(&port->netif, &ip,
				   mac != NULL ? memcpy(&copy, mac, sizeof(copy)) : NULL);
}

int
prdma_net_set_loss(struct prdma_device *core, uint8_t number, double rx_percent, double tx_percent)
{
	struct net_port *port = net_find_port(core, number);

	if (port == NULL)
		return -EINVAL;
	if (!(rx_percent >= 0 && rx_percent <= 100 && tx_percent >= 0 && tx_percent <= 100))
		return REFUSE(EINVAL, "%s: a loss of %g%% in and %g%% out: each is from 0 to 100",
			      core->name, rx_percent, tx_percent);
	for (struct lane *lane = port->lanes; lane < port->lanes + port->lane_count; lane++) {
		lane_lock(lane);
		tap_set_loss(&lane->tap, rx_percent, tx_percent);
		lane_unlock(lane);
	}
	return 0;
}
