/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Which QPs are attached to which groups. It changes under the locks of all lanes. */

#include "transport/datagram.h"

static struct membership *
find_membership(const struct net_qp *qp, const struct ip_address *ip)
{
	struct membership *membership;

	LIST_FOREACH(membership, &qp->memberships, in_qp)
		if (ip_equal(&membership->group->ip, ip))
			break;
	return membership;
}

static int
add_member(struct net_port *port, struct membership *membership, const struct ip_address *ip)
{
	const struct net_device *dev = port->dev;
	struct group *group = group_find(&port->groups, ip);

	if (group != NULL && group->attached == dev->config.max_mcast_qp_attach)
		return REFUSE(ENOSPC, "%s: group %s has the %u QPs that max_mcast_qp_attach allows",
			      dev->core.name, IP_TEXT(ip), group->attached);
	group = group_join(port, ip);
	if (group == NULL)
		return -rte_errno;
	group->attached++;
	membership->group = group;
	LIST_INSERT_HEAD(&group->members, membership, in_group);
	LIST_INSERT_HEAD(&membership->qp->memberships, membership, in_qp);
	membership->qp->core.groups++;
	return 0;
}

int
net_attach_mcast(struct prdma_qp *core, const union ibv_gid *gid)
{
	struct net_device *dev = net_device_of(core->obj.dev);
	struct net_port *port = net_qp_of(core)->lane->port;
	struct ip_address ip = ip_from_bytes(gid->raw);
	struct membership *membership;
	int ret;

	if (find_membership(net_qp_of(core), &ip) != NULL)
		return 0;
	if (!net_qp_of(core)->is_placed)
		return REFUSE(EINVAL,
			      "%s: qp %u has no port to join %s on: modify it to INIT first",
			      dev->core.name, core->ibv.qp_num, IP_TEXT(&ip));
	if (!netif_has_version_of(&port->netif, &ip))
		return REFUSE(EINVAL,
			      "%s: cannot join %s: the port has no address of that IP version",
			      dev->core.name, IP_TEXT(&ip));
	membership = prdma_mem_alloc("a group's member", sizeof(*membership), dev->core.numa_node);
	if (membership == NULL)
		return -ENOMEM;
	membership->qp = net_qp_of(core);

	net_lock_lanes(dev);
	ret = add_member(port, membership, &ip);
	net_unlock_lanes(dev);
	if (ret != 0)
		prdma_mem_free(membership);
	return ret;
}

static void
detach(struct membership *membership)
{
	struct net_device *dev = membership->qp->lane->dev;

	net_lock_lanes(dev);
	LIST_REMOVE(membership, in_group);
	LIST_REMOVE(membership, in_qp);
	membership->qp->core.groups--;
	membership->group->attached--;
	group_leave(membership->qp->lane->port, membership->group);
	net_unlock_lanes(dev);
	prdma_mem_free(membership);
}

int
net_detach_mcast(struct prdma_qp *core, const union ibv_gid *gid)
{
	struct ip_address ip = ip_from_bytes(gid->raw);
	struct membership *membership = find_membership(net_qp_of(core), &ip);

	if (membership == NULL)
		return REFUSE(EINVAL, "%s: qp %u is not attached to %s", core->obj.dev->name,
			      core->ibv.qp_num, IP_TEXT(&ip));
	detach(membership);
	return 0;
}

void
multicast_detach_all(struct net_qp *qp)
{
	while (!LIST_EMPTY(&qp->memberships))
		detach(LIST_FIRST(&qp->memberships));
}
