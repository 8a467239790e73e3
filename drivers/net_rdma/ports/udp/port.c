/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "link/wrapper.h"
#include "ports/udp/udp.h"

static struct udp_port *
udp_of_uplink(struct uplink *uplink)
{
	return container_of(uplink, struct udp_port, uplink);
}

static struct udp_port *
udp_of_port(const struct net_port *port)
{
	const struct fabric *fabric = port->state;

	return fabric != NULL && fabric->uplink != NULL ? udp_of_uplink(fabric->uplink) : NULL;
}

static int
check(struct port_config *config, const struct transport_config *transport)
{
	struct udp_scope scope;
	int ret = udp_parse_scope(&scope, config->udp);

	if (config->fabric[0] == '\0')
		strcpy(config->fabric, "default");
	return ret != 0 ? ret : fabric_port_check(config, transport);
}

/* Under the lane's lock. The fabric does the same whenever it adopts addresses. */
static void
follow_mtu(struct udp_port *udp)
{
	struct netif *netif = udp->lane->netif;
	uint32_t old = udp->uplink.mtu, mtu = udp_find_mtu(udp);

	udp->address_version = udp->fabric->address_version;
	udp->uplink.mtu = mtu;
	if (mtu < netif->mtu || netif->mtu == old)
		netif->mtu = mtu;
}

static void
close_uplink(struct uplink *uplink)
{
	struct udp_port *udp = udp_of_uplink(uplink);

	lane_lock(udp->lane);
	udp_send(udp);
	udp->is_open = false;
	udp->groups.count = 0;
	uplink->is_watched = false;
	udp_init_input(&udp->in);
	lane_unlock(udp->lane);
	kept_fd_close(&uplink->socket);
	for (unsigned int i = 0; i < UDP_SENDERS; i++)
		kept_fd_close(&udp->out.senders[i].socket);
}

static int
open_uplink(struct uplink *uplink)
{
	struct udp_port *udp = udp_of_uplink(uplink);
	int ret = udp_join_group(udp);

	if (ret == 0 && (ret = udp_open_sender(udp, udp->out.senders)) != 0) {
		close_uplink(uplink);
		return REFUSE(-ret, "udp: cannot open a socket to send from: %s", strerror(-ret));
	}
	if (ret != 0)
		return ret;
	lane_lock(udp->lane);
	udp->is_open = true;
	follow_mtu(udp);
	udp_follow_groups(udp);
	lane_unlock(udp->lane);
	return 0;
}

static void
note_listener(struct uplink *uplink)
{
	udp_steer(udp_of_uplink(uplink));
}

static void
send_mad(struct uplink *uplink, const struct envelope *envelope, const struct umad_packet *mad)
{
	struct udp_port *udp = udp_of_uplink(uplink);
	uint8_t room[UDP_MAD_FRAME];
	struct frame frame = udp_frame_mad(udp, envelope, mad, room);

	udp_send_at_once(udp, &frame);
}

static void
note_groups(struct netif *netif)
{
	struct udp_port *udp = udp_of_port(container_of(netif, struct net_port, base.netif));

	udp->groups.fabric_watcher(netif);
	udp_follow_groups(udp);
}

static int
open_port(struct net_port *port)
{
	struct fabric *fabric = fabric_port_join(port);
	struct udp_port *udp;
	int ret;

	if (fabric == NULL)
		return -rte_errno;
	/* Most of it is buffers, which cost nothing until they are touched. */
	udp = prdma_mem_alloc_array("UDP buffers", sizeof(*udp), port_core(port)->numa_node);
	if (udp == NULL)
		return -ENOMEM;
	udp->fabric = fabric;
	udp->lane = port->base.netif.lane;
	udp->uplink = (struct uplink){open_uplink, close_uplink, note_listener, send_mad,
				      .mtu = FABRIC_MTU};
	udp->router = (struct router){udp_serves, udp_find_route};
	udp->ids.next_expiry = UINT64_MAX;
	udp_init_input(&udp->in);
	fabric->uplink = &udp->uplink;
	fabric->sharing.wire = &udp->uplink.socket;
	port->base.netif.router = &udp->router;
	udp->groups.fabric_watcher = port->base.netif.groups.watcher;
	port->base.netif.groups.watcher = note_groups;

	lane_adopt_link(udp->lane, &fabric->link);
	lane_insert_link(udp->lane, &fabric->link);
	udp->link = link_wrapping(&fabric->link, &udp_link_ops);
	udp->link.traits |= LINK_TAKES_LONG_BURSTS;
	ret = udp_parse_scope(&udp->scope, port->config->udp);
	if (ret == 0)
		ret = open_uplink(&udp->uplink);
	return ret != 0 ? ret : port_give_link(port, udp->lane, &udp->link);
}

static void
describe(struct net_port *port, struct prdma_link_status *status)
{
	fabric_port_describe(port, status);
	if (!port->base.gone)
		rte_strscpy(status->pmd, "udp", sizeof(status->pmd));
}

/* It leaves the lane's clock alone: a later time would end the fabric's rest at the next poll. */
static void
watch(struct net_port *port, uint64_t now)
{
	struct udp_port *udp = udp_of_port(port);

	fabric_watch(port, now);
	lane_lock(udp->lane);
	if (udp->is_open) {
		udp_take_errors(udp);
		udp_check_place(udp, now);
		if (udp->address_version != udp->fabric->address_version) {
			follow_mtu(udp);
			udp_follow_groups(udp);
		}
	}
	lane_unlock(udp->lane);
}

static void
release(struct net_port *port)
{
	struct udp_port *udp = udp_of_port(port);

	fabric_release_membership(port);
	if (udp != NULL)
		prdma_mem_free_array(udp, sizeof(*udp));
}

const struct port_ops udp_port_ops = {
	.name = "udp port",
	.gid_count = NET_MAX_GIDS,
	.max_lanes = 1,
	.asks_for_watches = true,
	.check = check,
	.open = open_port,
	.link_state = fabric_port_link_state,
	.describe = describe,
	.watch = watch,
	.release = release,
};
