/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Address handles and multicast. */

#include <netinet/in.h>
#include <netinet/ip.h>
#include <string.h>

#include "verbs/core.h"

enum {
	REPLY_HOP_LIMIT = 64,
	GID_BITS = 128,
};

struct prdma_ah *
prdma_create_ah(struct prdma_pd *pd, const struct ibv_ah_attr *attr)
{
	struct prdma_ah *ah;

	if (pd == NULL || attr == NULL)
		return null_with_errno(REFUSE_MISSING("pd or attr"));
	if (prdma_check_port(pd->obj.dev, attr->port_num) != 0)
		return NULL;
	ah = object_alloc(pd->obj.dev, pd->obj.ctx, PRDMA_RES_AH);
	if (ah == NULL)
		return NULL;
	restrack_own_by_parent(&ah->obj.res, &pd->obj.res);
	object_use(&ah->obj, &pd->obj);
	ah->pd = pd;
	ah->ibv.pd = &pd->ibv;
	ah->port = attr->port_num;
	return object_publish(&ah->obj, pd->obj.dev->ops.create_ah(ah, attr));
}

int
prdma_destroy_ah(struct prdma_ah *ah)
{
	return ah == NULL ? REFUSE_MISSING("ah") : object_destroy(&ah->obj);
}

struct ibv_ah *
prdma_ah_for_wr(struct prdma_ah *ah)
{
	return &ah->ibv;
}

static int
destroy_ah(struct prdma_object *obj)
{
	return obj->dev->ops.destroy_ah(container_of(obj, struct prdma_ah, obj));
}

const struct object_kind ah_kind = {
	.name = "ah",
	.core_size = sizeof(struct prdma_ah),
	OBJECT_LIMIT(max_ah),
	.destroy = destroy_ah,
};

/* Fills in the way back, all but the GID to send from, and returns whom the packet was sent to. */
static union ibv_gid
reverse(const void *area, struct ibv_global_route *route)
{
	struct ibv_grh ipv6;
	struct iphdr ipv4;
	uint32_t first_word;

	memcpy(&ipv6, area, sizeof(ipv6));
	first_word = ntohl(ipv6.version_tclass_flow);
	route->hop_limit = REPLY_HOP_LIMIT;
	if (first_word >> 28 == 6) {
		route->dgid = ipv6.sgid;
		route->traffic_class = first_word >> 20;
		route->flow_label = first_word & IB_GRH_FLOWLABEL_MASK;
		return ipv6.dgid;
	}
	memcpy(&ipv4, RTE_PTR_ADD(area, sizeof(ipv6) - sizeof(ipv4)), sizeof(ipv4));
	route->dgid = gid_from_ipv4(ipv4.saddr);
	route->traffic_class = ipv4.tos;
	return gid_from_ipv4(ipv4.daddr);
}

static int
common_prefix_len(const union ibv_gid *one, const union ibv_gid *other)
{
	int bits = 0;

	while (bits < GID_BITS &&
	       ((one->raw[bits / 8] ^ other->raw[bits / 8]) & 0x80 >> bits % 8) == 0)
		bits++;
	return bits;
}

/*
 * How well a GID of ours suits a reply; or -1 if not at all. A group is answered from the one most
 * like the sender's, which is the one in its subnet and on its VLAN if there is such.
 */
static int
suitability(const union ibv_gid *ours, const union ibv_gid *recipient, const union ibv_gid *sender)
{
	if (!gid_is_multicast(recipient))
		return gid_equal(ours, recipient) ? 0 : -1;
	return gid_is_ipv4(ours) == gid_is_ipv4(recipient) ? common_prefix_len(ours, sender) : -1;
}

int
prdma_init_ah_from_wc(struct prdma_device *dev, uint8_t port, const struct ibv_wc *wc,
		      const struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
	union ibv_gid recipient, ours;
	int score, best = -1;

	if (dev == NULL || wc == NULL || grh == NULL || attr == NULL)
		return REFUSE_MISSING("dev, wc, grh or attr");
	if (prdma_check_port(dev, port) != 0)
		return -EINVAL;
	if ((wc->wc_flags & IBV_WC_GRH) == 0)
		return REFUSE(EINVAL, "%s: the completion lacks IBV_WC_GRH", dev->name);

	*attr = (struct ibv_ah_attr){.is_global = 1, .port_num = port};
	recipient = reverse(grh, &attr->grh);
	/* A congestion mark was about the way here. */
	attr->grh.traffic_class &= ~IPTOS_ECN_MASK;
	for (unsigned int index = 0; index < dev->gid_count; index++) {
		if (!port_gid(dev, port, index, &ours))
			continue;
		score = suitability(&ours, &recipient, &attr->grh.dgid);
		if (score > best) {
			best = score;
			attr->grh.sgid_index = index;
		}
	}
	if (best < 0)
		return REFUSE(ENOENT, "%s: the packet was not sent to a GID of port %u", dev->name,
			      port);
	return 0;
}

static int
change_membership(struct prdma_qp *qp, const union ibv_gid *group,
		  int (*change)(struct prdma_qp *qp, const union ibv_gid *group))
{
	const struct prdma_device *dev = qp->obj.dev;
	int ret;

	if (change == NULL)
		return REFUSE(EOPNOTSUPP, "%s: its driver has no multicast", dev->name);
	if (qp->ibv.qp_type != IBV_QPT_UD || qp->special_port != 0)
		return REFUSE(EINVAL, "%s: qp %u: only an ordinary UD QP joins groups", dev->name,
			      qp->ibv.qp_num);
	if (!gid_is_multicast(group))
		return REFUSE(EINVAL, "%s: a group's GID is in ff00::/8 or ::ffff:224.0.0.0/100",
			      dev->name);
	ret = object_lock(&qp->obj);
	if (ret != 0)
		return ret;
	ret = change(qp, group);
	restrack_unlock(&qp->obj.res);
	return ret;
}

int
prdma_attach_mcast(struct prdma_qp *qp, const union ibv_gid *group)
{
	if (qp == NULL || group == NULL)
		return REFUSE_MISSING("qp or group");
	return change_membership(qp, group, qp->obj.dev->ops.attach_mcast);
}

int
prdma_detach_mcast(struct prdma_qp *qp, const union ibv_gid *group)
{
	if (qp == NULL || group == NULL)
		return REFUSE_MISSING("qp or group");
	return change_membership(qp, group, qp->obj.dev->ops.detach_mcast);
}
