/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* An ethdev as a kind of port. */

#include <rte_string_fns.h>

#include "ports/ethdev/ethdev.h"
#include "ports/ethdev/kernel_neighbours.h"

static int
check_gateway(const struct netif_config *config, const struct ip_address *gateway)
{
	bool reachable = false;

	for (unsigned int i = 0; i < config->address_count; i++) {
		if (ip_equal(&config->addresses[i].ip, gateway))
			return REFUSE(
				EINVAL,
				"devargs: gateway=%s: that is our own address: give the router's",
				IP_TEXT(gateway));
		reachable |= is_neighbour_of(&config->addresses[i], gateway);
	}
	if (!reachable)
		return REFUSE(EINVAL, "devargs: gateway=%s: give one in the subnet of an addr",
			      IP_TEXT(gateway));
	return 0;
}

int
ethdev_port_check(struct port_config *port, const struct transport_config *transport __rte_unused)
{
	int ret = 0;

	if (port->port[0] == '\0')
		return REFUSE(
			EINVAL,
			"devargs: no port: add port=NAME, the ethdev's name or id, or fabric=NAME");
	if (port->host.address_count == 0)
		return REFUSE(EINVAL,
			      "devargs: no address: add one after port=%s, as in addr=192.0.2.1/24",
			      port->port);
	if (port->force_mtu != 0 && port->mtu == 0)
		return REFUSE(EINVAL, "devargs: force_mtu has no MTU to force: add mtu=BYTES");
	if (port->embed && port->isolate == ISOLATE_ON)
		return REFUSE(EINVAL, "devargs: an embedded port's flow rules are the "
				      "application's: leave out isolate");
	if (port->embed && port->rx_intr)
		return REFUSE(EINVAL, "devargs: an embedded port's Rx interrupts are the "
				      "application's: leave out rx_intr");
	if (port->pool[0] != '\0' && port->mbufs != 0)
		return REFUSE(EINVAL, "devargs: pool=%s has its own size: leave out mbufs",
			      port->pool);
	for (unsigned int i = 0; i < port->host.gateway_count && ret == 0; i++)
		ret = check_gateway(&port->host, &port->host.gateways[i]);
	return ret;
}

int
ethdev_port_locate(const struct port_config *config, int *numa_node)
{
	uint16_t id;

	return ethdev_find(config->port, &id, numa_node);
}

static void
lend_queues(struct net_port *port, bool lent)
{
	struct ethdev_port *ethdev = port->state;

	transport_lock_lanes(port->base.transport);
	for (unsigned int i = 0; i < ethdev->link_count; i++)
		ethdev->links[i].has_queues = lent;
	port->base.netif.resolver = ethdev->steering.isolated ?
					    kernel_neighbours_resolver(ethdev->kernel_neighbours) :
					    NULL;
	port->base.steering_mask = ethdev->steering.qpn_mask;
	transport_unlock_lanes(port->base.transport);
	sleep_wake_all(ethdev);
}

int
ethdev_port_open(struct net_port *port)
{
	struct ethdev_port *ethdev = port->state = ethdev_open(port);

	if (ethdev == NULL)
		return -rte_errno;
	if (xstats_open(&ethdev->xstats, ethdev->id, ethdev->numa_node) != 0)
		return -ENOMEM;
	port->own_stat_count = ethdev->xstats.count;
	if (ethdev->steering.isolated) {
		ethdev->kernel_neighbours = kernel_neighbours_open(&port->base, ethdev->numa_node);
		if (ethdev->kernel_neighbours == NULL)
			return -rte_errno;
	}
	FOREACH_LANE(lane, &port->base)
	{
		lane->numa_node = ethdev->numa_node;
		if (port_give_link(port, lane, &ethdev->links[lane->queue].link) != 0)
			return -ENOMEM;
	}
	lend_queues(port, ethdev->started);
	port->base.netif.mac = port->base.netif.own_mac = ethdev->mac;
	port->base.netif.mtu = ethdev->mtu;
	return 0;
}

bool
ethdev_port_link_state(struct net_port *owner, uint32_t *megabits)
{
	const struct ethdev_port *port = owner->state;
	struct rte_eth_link state = {0};

	if (port->presence != ETHDEV_PRESENT || !(port->started || port->config->embed) ||
	    rte_eth_link_get_nowait(port->id, &state) != 0)
		return false;
	*megabits = state.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : state.link_speed;
	return state.link_status == RTE_ETH_LINK_UP;
}

void
ethdev_port_describe(struct net_port *owner, struct prdma_link_status *status)
{
	const struct ethdev_port *port = owner->state;
	const struct ethdev_link *link = port->links;
	const struct {
		const char *name;
		bool used;
	} features[] = {
		{"embedded", port->config->embed},
		{"isolated", port->steering.isolated},
		{"rss", port->steering.spread == SPREAD_BY_HASH},
		{"qp-steering", port->steering.spread == SPREAD_BY_QP},
		{"rx-interrupt", port->config->rx_intr},
		{"rx-checksum", link->rx_verdicts & RTE_MBUF_F_RX_IP_CKSUM_MASK},
		{"tx-checksum", link->tx_offloads & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM},
		{"vlan-strip", port->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_VLAN_STRIP},
		{"vlan-insert", link->tx_offloads & RTE_ETH_TX_OFFLOAD_VLAN_INSERT},
		{"zero-copy", link->link.least_attached != 0},
		{"zero-copy-mr", link->link.least_lent != 0},
	};

	rte_strscpy(status->netdev, port->name, sizeof(status->netdev));
	rte_strscpy(status->pmd, port->pmd, sizeof(status->pmd));
	status->features[0] = '\0';
	for (unsigned int i = 0; i < RTE_DIM(features); i++) {
		if (!features[i].used)
			continue;
		if (status->features[0] != '\0')
			strlcat(status->features, ",", sizeof(status->features));
		strlcat(status->features, features[i].name, sizeof(status->features));
	}
}

void
ethdev_port_watch(struct net_port *port, uint64_t now __rte_unused)
{
	const struct ethdev_port *ethdev = port->state;

	/* Without the interrupt, asking runs the PMD, which the application may be reconfiguring.
	 */
	if ((port->config->embed && !ethdev->conf.intr_conf.lsc) ||
	    pthread_mutex_trylock(&port->lock) != 0)
		return;
	port_check_link(port);
	pthread_mutex_unlock(&port->lock);
}

int
ethdev_port_set_running(struct net_port *port, bool running)
{
	struct ethdev_port *ethdev = port->state;
	int ret = 0;

	if (running == ethdev->started)
		return 0;
	lend_queues(port, false);
	if (running)
		ret = ethdev_start(ethdev);
	else
		ethdev_stop(ethdev);
	lend_queues(port, ethdev->started);
	port_check_link(port);
	return ret;
}

void
ethdev_port_listen(struct net_port *port, port_listener *listener)
{
	ethdev_listen(port->state, listener);
	if (listener == NULL)
		hooks_remove_all(port->state);
}

void
ethdev_port_describe_stats(struct net_port *port, struct prdma_stat_desc *descs)
{
	const struct xstats *xstats = &((struct ethdev_port *)port->state)->xstats;

	for (unsigned int i = 0; i < xstats->count; i++)
		descs[i] = (struct prdma_stat_desc){
			.name = xstats->list[i].name,
			.flags = PRDMA_STAT_PMD | (xstats->list[i].is_gauge ? PRDMA_STAT_GAUGE : 0),
		};
}

int
ethdev_port_read_stats(struct net_port *port, uint64_t *readings)
{
	return xstats_read(&((struct ethdev_port *)port->state)->xstats, readings);
}

void
ethdev_port_close(struct net_port *port)
{
	struct ethdev_port *ethdev = port->state;

	if (ethdev == NULL)
		return;
	xstats_close(&ethdev->xstats);
	transport_lock_lanes(port->base.transport);
	FOREACH_LANE(lane, &port->base)
	if (lane->tx_count != 0)
		lane_flush(lane);
	for (unsigned int i = 0; i < ethdev->link_count; i++)
		ethdev_link_close(&ethdev->links[i]);
	port->base.netif.resolver = NULL;
	transport_unlock_lanes(port->base.transport);
	sleep_wake_all(ethdev);
	if (ethdev->kernel_neighbours != NULL)
		kernel_neighbours_close(ethdev->kernel_neighbours);
	ethdev_close(ethdev);
}

void
ethdev_port_release(struct net_port *port)
{
	if (port->state != NULL)
		ethdev_free(port->state);
}

const struct port_ops ethdev_port_ops = {
	.name = "ethdev",
	.gid_count = NET_MAX_ADDRESSES,
	.max_lanes = NET_MAX_LANES,
	.check = ethdev_port_check,
	.open = ethdev_port_open,
	.link_state = ethdev_port_link_state,
	.describe = ethdev_port_describe,
	.watch = ethdev_port_watch,
	.release = ethdev_port_release,
	.locate = ethdev_port_locate,
	.close = ethdev_port_close,
	.set_running = ethdev_port_set_running,
	.listen = ethdev_port_listen,
	.describe_stats = ethdev_port_describe_stats,
	.read_stats = ethdev_port_read_stats,
};
