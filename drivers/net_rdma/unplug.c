/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_alarm.h>

#include "attach.h"
#include "link/ethdev.h"
#include "transport/qp.h"
#include "unplug.h"

#define CAUSE "its port was unplugged"

static bool
has_a_port_left(struct net_device *dev)
{
	FOREACH_PORT(port, dev)
		if (!atomic_load(&port->gone))
			return true;
	return false;
}

static bool
close_if_lost(struct net_port *port)
{
	bool closes;

	pthread_mutex_lock(&port->dev->port_lock);
	closes = port->ethdev->lost && !atomic_load(&port->gone);
	if (closes) {
		PRDMA_LOG(WARNING, "%s: port %u (%s) was unplugged, or needs a reset",
			  port->dev->core.name, port->number, port->ethdev->name);
		net_check_link(port);
		net_port_close(port);
	}
	pthread_mutex_unlock(&port->dev->port_lock);
	return closes;
}

/* On the EAL's interrupt thread, but outside the PMD's handler, which stopping the port removes. */
static void
deal_with_losses(void *arg)
{
	struct net_device *dev = arg;
	enum device_fate live = DEVICE_LIVE;

	/* A client that is told may destroy the device. */
	device_get(&dev->core);
	FOREACH_PORT(port, dev) {
		if (close_if_lost(port) && has_a_port_left(dev)) {
			qp_fail_all(dev, port, CAUSE);
			prdma_port_removed(&dev->core, port->number);
		}
	}
	if (!has_a_port_left(dev) &&
	    atomic_compare_exchange_strong(&dev->fate, &live, DEVICE_UNPLUGGED)) {
		FOREACH_PORT(port, dev)
			qp_fail_all(dev, port, CAUSE);
		prdma_port_removed(&dev->core, PRDMA_WHOLE_DEVICE);
		prdma_device_unregister(&dev->core);
		net_end(dev, CAUSE);
	}
	prdma_put_device(&dev->core);
}

static void
take_event(void *arg, bool lost)
{
	struct net_device *dev = arg;

	atomic_store_explicit(&dev->link_check_at, 0, memory_order_relaxed);
	if (lost && rte_eal_alarm_set(1, deal_with_losses, dev) != 0)
		PRDMA_LOG(ERR, "%s: a port is lost, and the EAL takes no alarm to deal with that",
			  dev->core.name);
}

void
net_follow_ethdevs(struct net_device *dev)
{
	FOREACH_PORT(port, dev)
		if (port->ethdev != NULL)
			ethdev_listen(port->ethdev, take_event, dev);
}

void
net_unfollow_ethdevs(struct net_device *dev)
{
	if (dev->ports->ethdev == NULL)
		return;
	FOREACH_PORT(port, dev)
		ethdev_listen(port->ethdev, NULL, NULL);
	rte_eal_alarm_cancel(deal_with_losses, dev);
}
