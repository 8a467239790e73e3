/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The fabric as a kind of port. */

#include <rte_string_fns.h>

#include "ports/fabric/fabric.h"

enum {
	FABRIC_MEGABITS = 100000
};

int
fabric_port_check(struct port_config *config, const struct transport_config *transport)
{
	if (config->port[0] != '\0' || config->serve[0] != '\0' ||
	    config->host.address_count != 0 || config->host.gateway_count != 0 ||
	    config->mtu != 0 || !rte_is_zero_ether_addr(&config->mac) || config->embed ||
	    transport->icrc != ICRC_CHECK)
		return REFUSE(EINVAL, "devargs: a fabric has its own link: leave out port, serve, "
				      "addr, gateway, mtu, mac, embed and icrc");
	return 0;
}

/* Under the lane's lock. */
static void
note_groups(struct netif *netif)
{
	struct fabric *fabric = net_port_of_lane(netif->lane)->state;

	if (fabric->state == FABRIC_JOINED)
		atomic_store(&fabric->directory->has_groups[fabric->tag], netif->groups.count != 0);
}

struct fabric *
fabric_port_join(struct net_port *port)
{
	struct fabric *fabric = port->state = fabric_join_port(port, port->config->fabric, NULL);
	struct netif *netif = &port->base.netif;

	if (fabric == NULL)
		return NULL;
	netif->mac = netif->own_mac = fabric->directory->mac;
	netif->groups.watcher = note_groups;
	fabric->netif = netif;
	fabric->addresses = &netif->addresses;
	fabric_adopt_addresses(fabric);
	atomic_store(&fabric->has_gid_change, false);
	return fabric_xrc_start(fabric) == 0 ? fabric : null_with_errno(-ENOMEM);
}

static int
open_port(struct net_port *port)
{
	struct fabric *fabric = fabric_port_join(port);

	return fabric != NULL ? port_give_link(port, port->base.netif.lane, &fabric->link) :
				-rte_errno;
}

bool
fabric_port_link_state(struct net_port *port __rte_unused, uint32_t *megabits)
{
	*megabits = FABRIC_MEGABITS;
	return true;
}

void
fabric_port_describe(struct net_port *port, struct prdma_link_status *status)
{
	rte_strscpy(status->netdev, port->config->fabric, sizeof(status->netdev));
	rte_strscpy(status->pmd, port->base.gone ? "" : "fabric", sizeof(status->pmd));
}

const struct port_ops fabric_port_ops = {
	.name = "fabric",
	.gid_count = NET_MAX_GIDS,
	.max_lanes = 1,
	.asks_for_watches = true,
	.check = fabric_port_check,
	.open = open_port,
	.link_state = fabric_port_link_state,
	.describe = fabric_port_describe,
	.watch = fabric_watch,
	.release = fabric_release_membership,
};
