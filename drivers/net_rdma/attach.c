/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "attach.h"
#include "fabric/fabric.h"
#include "link/ethdev.h"
#include "link/impair.h"
#include "transport/qp.h"

/* An ethdev has no doorbell, so it is looked at less often the longer it has been quiet. */
#define SHORTEST_NAP MICROSECONDS(20)
#define LONGEST_NAP MILLISECONDS(4)

enum {
	QUIET_TIME_PER_NAP = 16
};

/* Without the interrupt, asking runs the PMD, which the application may be reconfiguring. */
static bool
may_be_watched(const struct net_port *port)
{
	return !port->config->embed || port->ethdev->conf.intr_conf.lsc;
}

void
net_watch_link(struct net_device *dev, uint64_t now)
{
	struct fabric_changes changes = {0};

	atomic_store_explicit(&dev->link_check_at, now + LINK_CHECK_PERIOD, memory_order_relaxed);
	if (pthread_mutex_trylock(&dev->port_lock) != 0)
		return;
	FOREACH_PORT(port, dev)
		if (may_be_watched(port))
			net_check_link(port);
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
	if (dev->ports->ethdev != NULL) {
		uint64_t nap = (lane->now - lane->last_busy) / QUIET_TIME_PER_NAP;

		nap = RTE_MAX(nap, SHORTEST_NAP);
		nap = RTE_MIN(nap, LONGEST_NAP);
		due = RTE_MIN(due, lane->now + nap);
	}
	lane_unlock(lane);
	return due;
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
net_attach(struct net_device *dev)
{
	const struct net_config *config = &dev->config;
	bool on_fabric = config->fabric[0] != '\0';
	int ret = 0;

	FOREACH_PORT(port, dev)
		if (ret == 0 && !on_fabric)
			ret = net_port_open(port);
	if (ret == 0 && impairment_is_wanted(config) && !on_fabric)
		ret = impair(dev);
	if (ret == 0 && (on_fabric || config->serve[0] != '\0'))
		ret = net_join_fabric(dev);
	if (ret == 0 && impairment_is_wanted(config) && on_fabric)
		ret = impair(dev);
	FOREACH_PORT(port, dev)
		if (ret == 0)
			ret = net_port_fix_neighbours(port);
	return ret;
}

void
net_detach(struct net_device *dev)
{
	pthread_mutex_lock(&dev->port_lock);
	for (unsigned int i = 0; i < dev->core.lanes && dev->lanes != NULL; i++) {
		lane_lock(&dev->lanes[i]);
		lane_drop_link(&dev->lanes[i]);
		lane_unlock(&dev->lanes[i]);
	}
	net_leave_fabric(dev);
	if (dev->impairment != NULL)
		impairment_destroy(dev->impairment);
	dev->impairment = NULL;
	FOREACH_PORT(port, dev)
		net_port_close(port);
	pthread_mutex_unlock(&dev->port_lock);
}

void
net_end(struct net_device *dev, const char *cause)
{
	if (atomic_exchange(&dev->has_ended, true))
		return;
	net_detach(dev);
	qp_fail_all(dev, NULL, cause);
	prdma_raise_port_event(&dev->core, 0, IBV_EVENT_DEVICE_FATAL);
}
