/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "attach.h"
#include "counters.h"
#include "fabric/fabric.h"
#include "link/ethdev.h"
#include "link/impair.h"
#include "trace.h"

/* An ethdev has no doorbell, so it is looked at less often the longer it has been quiet. */
#define SHORTEST_NAP MICROSECONDS(20)
#define LONGEST_NAP MILLISECONDS(4)

enum {
	QUIET_TIME_PER_NAP = 16,
	FABRIC_MEGABITS = 100000,
};

bool
net_check_link(struct net_device *dev, uint32_t *megabits)
{
	bool up = dev->port != NULL && ethdev_link_state(dev->port, megabits);

	if (dev->port == NULL && dev->fabric != NULL) {
		*megabits = FABRIC_MEGABITS;
		return true;
	}
	if (atomic_exchange(&dev->link_up, up) == up || dev->port == NULL)
		return up;
	PRDMA_LOG(INFO, "%s: the link is %s", dev->core.name, up ? "up" : "down");
	prdma_trace_link(dev->core.name, up);
	if (!up) {
		lane_lock(dev->lanes);
		lane_count(dev->lanes, STAT_LINK_DOWNED);
		lane_unlock(dev->lanes);
	}
	prdma_raise_port_event(&dev->core, 1, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	return up;
}

void
net_watch_link(struct net_device *dev, uint64_t now)
{
	struct fabric_changes changes = {0};
	uint32_t megabits;

	atomic_store_explicit(&dev->link_check_at, now + LINK_CHECK_PERIOD, memory_order_relaxed);
	if (pthread_mutex_trylock(&dev->port_lock) != 0)
		return;
	net_check_link(dev, &megabits);
	if (dev->fabric != NULL)
		changes = net_watch_fabric(dev, now);
	pthread_mutex_unlock(&dev->port_lock);
	net_tell_of_changes(dev, changes);
}

uint64_t
net_next_due(struct prdma_device *core)
{
	struct net_device *dev = net_device_of(core);
	uint64_t due = atomic_load(&dev->link_check_at);
	struct lane *lane = dev->lanes;

	lane_lock(lane);
	due = RTE_MIN(due, lane_next_due(lane));
	if (dev->config.port[0] != '\0') {
		uint64_t nap = (lane->now - lane->last_busy) / QUIET_TIME_PER_NAP;

		nap = RTE_MAX(nap, SHORTEST_NAP);
		nap = RTE_MIN(nap, LONGEST_NAP);
		due = RTE_MIN(due, lane->now + nap);
	}
	lane_unlock(lane);
	return due;
}

/* A switch that snoops passes solicitations only to those who have joined their group. */
static int
join_solicited_groups(struct net_device *dev)
{
	const struct net_config *config = &dev->config;

	dev->groups.limit = NET_MAX_ADDRESSES;
	for (unsigned int i = 0; i < config->address_count; i++) {
		struct ip_address group = ip_solicited_node(&config->addresses[i].ip);

		if (!ip_is_ipv4(&config->addresses[i].ip) && group_join(dev, &group) == NULL)
			return -rte_errno;
	}
	return 0;
}

static int
attach_ethdev(struct net_device *dev, uint16_t port_id)
{
	uint32_t megabits;

	dev->port = ethdev_open(port_id, &dev->config, dev->core.numa_node);
	if (dev->port == NULL)
		return -rte_errno;
	if (xstats_open(&dev->xstats, port_id, net_has_stat_named, dev->core.numa_node) != 0)
		return -ENOMEM;
	for (unsigned int i = 0; i < dev->core.lanes; i++)
		dev->lanes[i].link = lane_adopt_link(&dev->lanes[i], &dev->port->links[i].link);
	dev->netif.mac = dev->netif.own_mac = dev->port->mac;
	dev->netif.mtu = dev->port->mtu;
	dev->link_up = ethdev_link_state(dev->port, &megabits);
	return join_solicited_groups(dev);
}

static int
impair(struct net_device *dev)
{
	dev->impairment = impairment_create(dev->lanes->link, &dev->config, dev->core.numa_node);
	if (dev->impairment == NULL)
		return -ENOMEM;
	dev->lanes->link = dev->impairment;
	return 0;
}

int
net_attach(struct net_device *dev, uint16_t port_id)
{
	const struct net_config *config = &dev->config;
	int ret = config->port[0] != '\0' ? attach_ethdev(dev, port_id) : 0;

	dev->groups.limit = dev->groups.count + config->max_mcast_grp;
	if (ret == 0 && impairment_is_wanted(config) && dev->port != NULL)
		ret = impair(dev);
	if (ret == 0 && (config->fabric[0] != '\0' || config->serve[0] != '\0'))
		ret = net_join_fabric(dev);
	if (ret == 0 && impairment_is_wanted(config) && dev->port == NULL)
		ret = impair(dev);
	for (unsigned int i = 0; i < config->neighbour_count && ret == 0; i++)
		ret = netif_fix_neighbour(&dev->netif, &config->neighbours[i].ip,
					  &config->neighbours[i].mac);
	return ret;
}

void
net_detach(struct net_device *dev)
{
	xstats_close(&dev->xstats);
	pthread_mutex_lock(&dev->port_lock);
	for (unsigned int i = 0; i < dev->core.lanes && dev->lanes != NULL; i++) {
		lane_lock(&dev->lanes[i]);
		lane_drop_link(&dev->lanes[i]);
		lane_unlock(&dev->lanes[i]);
	}
	net_leave_fabric(dev);
	if (dev->impairment != NULL)
		impairment_destroy(dev->impairment);
	if (dev->port != NULL)
		ethdev_close(dev->port);
	dev->impairment = NULL;
	dev->port = NULL;
	pthread_mutex_unlock(&dev->port_lock);
}
