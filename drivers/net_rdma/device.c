/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "device.h"
#include "transport/qp.h"

static __rte_noinline void
watch_ports(struct net_device *dev, uint64_t now)
{
	uint64_t next = UINT64_MAX;

	FOREACH_PORT(port, dev)
		if (!port->ops->asks_for_watches)
			next = now + LINK_CHECK_PERIOD;
	/* Sequentially consistent: a request that this overwrites is seen by the watches below. */
	atomic_store(&dev->transport.link_check_at, next);
	FOREACH_PORT(port, dev)
		port->ops->watch(port, now);
}

/* Any port may be stopped or gone, and its lanes no longer polled, so each has a lane that leads.
 */
static inline bool
leads(const struct lane *lane)
{
	return lane->queue == 0;
}

static inline int
run_services(struct lane *lane, uint64_t now)
{
	/* Again, to send what they have posted. */
	return leads(lane) && unlikely(prdma_run_services(&lane_transport(lane)->core, now)) ?
		       lane_poll(lane, now) :
		       0;
}

static __rte_noinline int
poll_fully(struct net_device *dev, struct lane *lane, uint64_t now)
{
	int moved;

	if (leads(lane) && unlikely(now >= atomic_load_explicit(&dev->transport.link_check_at,
								memory_order_relaxed)))
		watch_ports(dev, now);
	moved = lane_poll(lane, now);
	return moved + run_services(lane, now);
}

static __rte_noinline int
finish_poll(struct lane *lane, unsigned int received)
{
	uint64_t now = lane->now;
	int moved = lane_finish_poll(lane, received);

	return moved + run_services(lane, now);
}

int
net_poll(struct net_device *dev, unsigned int index, uint64_t now)
{
	struct transport *transport = &dev->transport;
	struct lane *lane = &transport->lanes[index].lane;
	unsigned int received;

	if ((unlikely(
		     now >= atomic_load_explicit(&transport->link_check_at, memory_order_relaxed) ||
		     now >= atomic_load_explicit(&transport->core.services.due,
						 memory_order_relaxed)) &&
	     leads(lane)) ||
	    !lane_enter_idle(lane, now))
		return poll_fully(dev, lane, now);
	received = lane_look(lane, now);
	return received != 0 ? finish_poll(lane, received) : 0;
}

uint64_t
net_next_due(struct prdma_device *core)
{
	uint64_t due, check_at = atomic_load(&transport_of(core)->link_check_at);
	struct lane *lane = transport_lane_of(core, 0);

	lane_lock(lane);
	due = lane_next_due(lane);
	lane_unlock(lane);
	return RTE_MIN(due, check_at);
}

void
net_stop(struct net_device *dev)
{
	struct prdma_device *core = &dev->transport.core;

	if (core->sharing != NULL) {
		id_table_forget_source(&dev->transport.qps);
		core->sharing->ops->leave(core->sharing);
	}
	FOREACH_PORT(port, dev) {
		pthread_mutex_lock(&port->lock);
		lane_lock(port->base.netif.lane);
		transport_stop_side_lanes(&dev->transport);
		lane_unlock(port->base.netif.lane);
		transport_lock_lanes(&dev->transport);
		FOREACH_LANE(lane, &port->base)
		{
			lane_stop(lane);
			lane_free_links(lane);
		}
		transport_unlock_lanes(&dev->transport);
		port_close(port);
		pthread_mutex_unlock(&port->lock);
	}
}

void
net_end(struct net_device *dev, const char *cause)
{
	if (atomic_exchange(&dev->has_ended, true))
		return;
	net_stop(dev);
	qp_fail_all(&dev->transport, NULL, cause);
	prdma_raise_port_event(&dev->transport.core, 0, IBV_EVENT_DEVICE_FATAL);
}
