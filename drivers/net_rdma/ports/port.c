/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <prdma_net.h>

#include "ports/port.h"
#include "transport/trace.h"

/* Under the lane's lock. */
static void
place_tap(struct lane *lane, struct tap *tap)
{
	bool is_impaired = impairment_is_wanted(net_port_of_lane(lane)->impairment) ||
			   (tap->drop_below[0] | tap->drop_below[1]) != 0;

	if (lane->index == 0)
		transport_set_link_mode(lane_transport(lane), is_impaired	 ? LINK_IMPAIRED :
							      tap_is_active(tap) ? LINK_TAPPED :
										   LINK_PLAIN);
	if (tap_is_active(tap))
		lane_insert_link(lane, &tap->link);
	else
		lane_remove_link(lane, &tap->link);
}

int
port_give_link(struct net_port *port, struct lane *lane, struct link *link)
{
	const struct impairment_config *config = port->impairment;
	struct tap *tap = &port->taps[lane->queue];

	lane_adopt_link(lane, link);
	lane_insert_link(lane, link);
	if (impairment_is_wanted(config)) {
		link = impairment_create(link, config, port->impairments, lane->queue,
					 port_core(port)->numa_node);
		if (link == NULL)
			return -ENOMEM;
		port->impairments[lane->queue] = link;
		lane_insert_link(lane, link);
	}
	*tap = (struct tap){
		.random = (uint64_t)config->seed << 32 | lane->index,
		.lane = lane->index,
		.port = port->base.number,
	};
	tap_wrap(tap, link);
	tap_set_loss(tap, config->drop_rx, config->drop_tx);
	place_tap(lane, tap);
	return 0;
}

int
port_open(struct net_port *port, struct transport *transport, const struct port_config *config,
	  const struct impairment_config *impairment)
{
	const struct netif_config *host = &config->host;
	uint32_t megabits = 0;
	int ret;

	port->ops = config->kind;
	port->config = config;
	port->impairment = impairment;
	pthread_mutex_init(&port->lock, NULL);
	transport_add_port(transport, &port->base, host, config->lanes);
	port->taps = prdma_mem_alloc("a port's taps", config->lanes * sizeof(*port->taps),
				     transport->core.numa_node);
	ret = port->taps != NULL ? port->ops->open(port) : -ENOMEM;
	if (ret != 0)
		return ret;
	port->base.link_up = port->ops->link_state(port, &megabits);
	port->base.megabits = megabits;
	ret = group_join_solicited(&port->base.netif);
	for (unsigned int i = 0; i < host->neighbour_count && ret == 0; i++)
		ret = netif_fix_neighbour(&port->base.netif, &host->neighbours[i].ip,
					  &host->neighbours[i].mac);
	return ret;
}

void
port_close(struct net_port *port)
{
	if (atomic_exchange(&port->base.gone, true))
		return;
	atomic_store(&port->base.link_up, false);
	if (port->ops->close != NULL)
		port->ops->close(port);
}

void
port_fini(struct net_port *port)
{
	port->ops->release(port);
	prdma_mem_free(port->stat_descs);
	prdma_mem_free(port->taps);
	pthread_mutex_destroy(&port->lock);
}

bool
port_check_link(struct net_port *port)
{
	struct transport_port *base = &port->base;
	const char *name = port_core(port)->name;
	uint32_t megabits = 0;
	bool up;

	if (atomic_load(&base->gone))
		return false;
	up = port->ops->link_state(port, &megabits);
	atomic_store(&base->megabits, megabits);
	if (atomic_exchange(&base->link_up, up) == up)
		return up;
	PRDMA_LOG(INFO, "%s: the link of port %u is %s", name, base->number, up ? "up" : "down");
	prdma_trace_link(name, up);
	if (!up) {
		lane_lock(base->netif.lane);
		lane_count(base->netif.lane, STAT_LINK_DOWNED);
		lane_unlock(base->netif.lane);
	}
	prdma_raise_port_event(port_core(port), base->number,
			       up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	return up;
}

static bool
change_taps(struct net_port *port, bool (*change)(struct tap *tap, struct watcher watcher),
	    struct watcher watcher)
{
	bool changed = true;

	transport_lock_lanes(port->base.transport);
	FOREACH_LANE(lane, &port->base)
	{
		changed &= change(&port->taps[lane->queue], watcher);
		place_tap(lane, &port->taps[lane->queue]);
	}
	transport_unlock_lanes(port->base.transport);
	return changed;
}

int
port_add_tap(struct prdma_device *core, uint8_t number, prdma_tap_t show, void *arg)
{
	if (!change_taps(net_port_of(core, number), tap_add, (struct watcher){show, arg}))
		return REFUSE(ENOSPC, "%s: the port has %d taps already", core->name,
			      PRDMA_MAX_TAPS);
	return 0;
}

int
port_remove_tap(struct prdma_device *core, uint8_t number, prdma_tap_t show, void *arg)
{
	if (!change_taps(net_port_of(core, number), tap_remove, (struct watcher){show, arg}))
		return REFUSE(ENOENT, "%s: the port has no such tap", core->name);
	return 0;
}

int
net_check_device(const struct prdma_device *core)
{
	if (core != NULL && prdma_check_process(core) != 0)
		return -EINVAL;
	if (!net_is_our_device(core))
		return REFUSE(EINVAL, "%s is not a net_rdma device",
			      core != NULL ? core->name : "NULL");
	return 0;
}

static struct net_port *
find_port(struct prdma_device *core, unsigned int number)
{
	if (net_check_device(core) != 0 || prdma_check_port(core, number) != 0)
		return NULL;
	return net_port_of(core, number);
}

struct lane *
net_find_lane(struct prdma_device *core, unsigned int index)
{
	if (net_check_device(core) != 0 || prdma_check_lane(core, index) != 0)
		return NULL;
	return transport_lane_of(core, index);
}

static int
set_running(struct prdma_device *core, uint8_t number, bool running)
{
	struct net_port *port = find_port(core, number);
	int ret;

	if (port == NULL)
		return -EINVAL;
	if (port->ops->set_running == NULL || port->config->embed)
		return REFUSE(EINVAL, "%s: port %u has no ethdev of prdma's own", core->name,
			      number);
	pthread_mutex_lock(&port->lock);
	if (atomic_load(&port->base.gone) || atomic_load(&port->is_lost))
		ret = REFUSE(ENODEV, "%s: port %u has gone", core->name, number);
	else
		ret = port->ops->set_running(port, running);
	pthread_mutex_unlock(&port->lock);
	return ret;
}

int
prdma_net_stop_port(struct prdma_device *core, uint8_t number)
{
	return set_running(core, number, false);
}

int
prdma_net_start_port(struct prdma_device *core, uint8_t number)
{
	return set_running(core, number, true);
}

int
prdma_net_set_neighbour(struct prdma_device *core, uint8_t number, const union ibv_gid *address,
			const uint8_t *mac)
{
	struct net_port *port = find_port(core, number);
	struct rte_ether_addr copy;
	struct ip_address ip;

	if (port == NULL)
		return -EINVAL;
	if (address == NULL)
		return REFUSE(EINVAL, "%s: the neighbour's address is NULL", core->name);
	ip = ip_from_bytes(address->raw);
	return netif_fix_neighbour(&port->base.netif, &ip,
				   mac != NULL ? memcpy(&copy, mac, sizeof(copy)) : NULL);
}

int
prdma_net_set_loss(struct prdma_device *core, uint8_t number, double rx_percent, double tx_percent)
{
	struct net_port *port = find_port(core, number);

	if (port == NULL)
		return -EINVAL;
	if (!(rx_percent >= 0 && rx_percent <= 100 && tx_percent >= 0 && tx_percent <= 100))
		return REFUSE(EINVAL, "%s: a loss of %g%% in and %g%% out: each is from 0 to 100",
			      core->name, rx_percent, tx_percent);
	FOREACH_LANE(lane, &port->base)
	{
		lane_lock(lane);
		tap_set_loss(&port->taps[lane->queue], rx_percent, tx_percent);
		place_tap(lane, &port->taps[lane->queue]);
		lane_unlock(lane);
	}
	return 0;
}
