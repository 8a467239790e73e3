/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Making queue pairs. */

#include "verbs/core.h"

enum {
	BITS_OF_ANY_TYPE = PRDMA_QP_INIT_LANE | PRDMA_QP_INIT_QP_NUM,
	SELF_FILLING_BITS = PRDMA_QP_INIT_REFILL | PRDMA_QP_INIT_MBUFS,
	KNOWN_INIT_BITS = BITS_OF_ANY_TYPE | SELF_FILLING_BITS | PRDMA_QP_INIT_SRQ |
			  PRDMA_QP_INIT_XRCD | PRDMA_QP_INIT_SPECIAL,
};

/* What each type of QP is made of. */
static const struct anatomy {
	bool sends;    /* and so has a PD and a send CQ */
	bool receives; /* through a queue of its own or an SRQ, into a receive CQ */
	uint32_t allowed_bits;
	uint32_t required_bits;
} anatomies[] = {
	[IBV_QPT_RC] = {true, true, PRDMA_QP_INIT_SRQ | SELF_FILLING_BITS},
	[IBV_QPT_UC] = {true, true, PRDMA_QP_INIT_SRQ | SELF_FILLING_BITS},
	[IBV_QPT_UD] = {true, true,
			PRDMA_QP_INIT_SRQ | PRDMA_QP_INIT_SPECIAL | PRDMA_QP_INIT_MBUFS},
	[IBV_QPT_XRC_SEND] = {true, false},
	[IBV_QPT_XRC_RECV] = {false, false, PRDMA_QP_INIT_XRCD, PRDMA_QP_INIT_XRCD},
};

static int
check_capacities(const struct prdma_device *dev, const struct ibv_qp_cap *cap, bool for_mbufs)
{
	const struct {
		const char *field;
		uint32_t value;
		const char *limit_name;
		uint32_t limit;
	} rules[] = {
		{"max_send_wr", cap->max_send_wr, "max_qp_wr", dev->attr.max_qp_wr},
		{"max_recv_wr", cap->max_recv_wr, "max_qp_wr", dev->attr.max_qp_wr},
		{"max_send_sge", cap->max_send_sge, "max_sge", dev->attr.max_sge},
		{"max_recv_sge", cap->max_recv_sge, for_mbufs ? "largest nb_segs" : "max_sge",
		 for_mbufs ? UINT16_MAX : dev->attr.max_sge},
		{"max_inline_data", cap->max_inline_data, "max_inline_data",
		 dev->limits.max_inline_data},
	};

	for (unsigned int i = 0; i < RTE_DIM(rules); i++)
		if (check_limit(dev, rules[i].field, rules[i].value, rules[i].limit_name,
				rules[i].limit) != 0)
			return -EINVAL;
	return 0;
}

static int
check_type(const struct prdma_device *dev, const struct prdma_qp_init_attr *attr)
{
	const char *type_name = prdma_qp_type_str(attr->qp_type);
	const struct anatomy *anatomy;
	uint32_t misfits;

	if ((attr->comp_mask & ~KNOWN_INIT_BITS) != 0)
		return REFUSE(EOPNOTSUPP, "%s: a QP's comp_mask has the unknown bits %#x",
			      dev->name, attr->comp_mask & ~KNOWN_INIT_BITS);
	if ((unsigned int)attr->qp_type >= RTE_DIM(anatomies) ||
	    (dev->qp_types & 1U << attr->qp_type) == 0)
		return REFUSE(EOPNOTSUPP, "%s: qp_type %d (%s) is not supported", dev->name,
			      attr->qp_type, type_name);

	anatomy = &anatomies[attr->qp_type];
	misfits = attr->comp_mask & ~(anatomy->allowed_bits | BITS_OF_ANY_TYPE);
	if (misfits != 0)
		return REFUSE(EINVAL, "%s: a QP of type %s does not take the comp_mask bits %#x",
			      dev->name, type_name, misfits);
	if ((anatomy->required_bits & ~attr->comp_mask) != 0)
		return REFUSE(EINVAL, "%s: a QP of type %s needs an xrcd", dev->name, type_name);
	return 0;
}

static int
check_placement(const struct prdma_device *dev, const struct prdma_qp_init_attr *attr)
{
	if ((attr->comp_mask & PRDMA_QP_INIT_LANE) != 0 &&
	    check_limit(dev, "lane", attr->lane, "last lane", dev->lanes - 1) != 0)
		return -EINVAL;
	if ((attr->comp_mask & PRDMA_QP_INIT_SPECIAL) == 0)
		return 0;
	if (attr->special_qp_num > 1)
		return REFUSE(EINVAL, "%s: special_qp_num is %u, not 0 or 1", dev->name,
			      attr->special_qp_num);
	return prdma_check_port(dev, attr->special_port);
}

static int
check_number(const struct prdma_device *dev, const struct prdma_qp_init_attr *attr)
{
	if ((attr->comp_mask & PRDMA_QP_INIT_QP_NUM) == 0)
		return 0;
	if (!dev->serves_fixed_peers)
		return REFUSE(EOPNOTSUPP, "%s: its driver chooses all QP numbers", dev->name);
	if ((attr->comp_mask & PRDMA_QP_INIT_SPECIAL) != 0)
		return REFUSE(EINVAL, "%s: a special QP has its special_qp_num, and no qp_num",
			      dev->name);
	if (attr->qp_num <= 1 || attr->qp_num >= PRDMA_MULTICAST_QPN)
		return REFUSE(EINVAL,
			      "%s: qp_num is %#x, not from 2 to %#x: 0 and 1 are for management, "
			      "and %#x for groups",
			      dev->name, attr->qp_num, PRDMA_MULTICAST_QPN - 1,
			      PRDMA_MULTICAST_QPN);
	return 0;
}

static int
check_self_filling(const struct prdma_device *dev, const struct prdma_qp_init_attr *attr)
{
	if ((attr->comp_mask & SELF_FILLING_BITS) == 0)
		return 0;
	if (!dev->serves_fixed_peers)
		return REFUSE(EOPNOTSUPP, "%s: its driver has only posted receives", dev->name);
	if ((attr->comp_mask & PRDMA_QP_INIT_SRQ) != 0)
		return REFUSE(EINVAL, "%s: a QP that fills its own receive queue takes no srq",
			      dev->name);
	if (attr->cap.max_recv_wr == 0)
		return REFUSE(EINVAL,
			      "%s: max_recv_wr is 0: say how many messages may wait to be polled",
			      dev->name);
	return 0;
}

static int
check_relatives(const struct prdma_context *ctx, const struct prdma_pd *pd,
		const struct prdma_qp_init_attr *attr)
{
	const struct anatomy *anatomy = &anatomies[attr->qp_type];

	if (anatomy->sends && (check_sibling(ctx, pd, "pd") != 0 ||
			       check_sibling(ctx, attr->send_cq, "send_cq") != 0))
		return -EINVAL;
	if (anatomy->receives && check_sibling(ctx, attr->recv_cq, "recv_cq") != 0)
		return -EINVAL;
	if ((attr->comp_mask & PRDMA_QP_INIT_XRCD) != 0)
		return check_sibling(ctx, attr->xrcd, "xrcd");
	if ((attr->comp_mask & PRDMA_QP_INIT_SRQ) == 0)
		return 0;
	if (check_sibling(ctx, attr->srq, "srq") != 0)
		return -EINVAL;
	if (attr->srq->xrcd != NULL)
		return REFUSE(EINVAL,
			      "%s: an XRC SRQ is reached through its domain, not as a QP's srq",
			      ctx->obj.dev->name);
	return 0;
}

/* The capacities of queues that the QP lacks are ignored. */
static struct ibv_qp_cap
relevant_capacities(const struct prdma_qp_init_attr *attr)
{
	const struct anatomy *anatomy = &anatomies[attr->qp_type];
	struct ibv_qp_cap cap = anatomy->sends ? attr->cap : (struct ibv_qp_cap){0};

	if (!anatomy->receives || (attr->comp_mask & PRDMA_QP_INIT_SRQ) != 0) {
		cap.max_recv_wr = 0;
		cap.max_recv_sge = 0;
	}
	if ((attr->comp_mask & PRDMA_QP_INIT_MBUFS) != 0 && cap.max_recv_sge == 0)
		cap.max_recv_sge = PRDMA_MAX_MBUF_SEGMENTS;
	return cap;
}

static void *
adopt(struct prdma_qp *qp, void *parent)
{
	object_use(&qp->obj, parent);
	return parent;
}

static void
describe(struct prdma_qp *qp, struct prdma_pd *pd, const struct prdma_qp_init_attr *attr)
{
	struct prdma_device *dev = qp->obj.dev;

	if (anatomies[attr->qp_type].sends) {
		qp->pd = adopt(qp, pd);
		qp->send_cq = adopt(qp, attr->send_cq);
	}
	if (anatomies[attr->qp_type].receives)
		qp->recv_cq = adopt(qp, attr->recv_cq);
	if ((attr->comp_mask & PRDMA_QP_INIT_SRQ) != 0)
		qp->srq = adopt(qp, attr->srq);
	if ((attr->comp_mask & PRDMA_QP_INIT_XRCD) != 0)
		qp->xrcd = adopt(qp, attr->xrcd);
	if ((attr->comp_mask & PRDMA_QP_INIT_SPECIAL) != 0) {
		qp->special_port = attr->special_port;
		qp->ibv.qp_num = attr->special_qp_num;
	}
	qp->number_is_chosen = (attr->comp_mask & PRDMA_QP_INIT_QP_NUM) != 0;
	if (qp->number_is_chosen)
		qp->ibv.qp_num = attr->qp_num;
	if ((attr->comp_mask & PRDMA_QP_INIT_MBUFS) != 0)
		qp->receives = PRDMA_RECEIVES_MBUFS;
	else if ((attr->comp_mask & PRDMA_QP_INIT_REFILL) != 0)
		qp->receives = PRDMA_RECEIVES_REFILLED;
	qp->lane_is_chosen = (attr->comp_mask & PRDMA_QP_INIT_LANE) != 0;
	if (qp->lane_is_chosen)
		qp->lane = attr->lane;
	else if (qp->special_port != 0)
		qp->lane = 0;
	else
		qp->lane = atomic_fetch_add(&dev->next_lane, 1) % dev->lanes;
	qp->sq_sig_all = attr->sq_sig_all != 0;
	qp->ibv.qp_type = attr->qp_type;
	qp->ibv.qp_context = attr->qp_context;
	qp->async_events.object = &qp->obj;
}

struct prdma_qp *
qp_create(struct prdma_pd *pd, struct prdma_qp_init_attr *attr, uint32_t shared_qp_num)
{
	struct prdma_context *ctx;
	struct prdma_device *dev;
	struct ibv_qp_cap cap;
	struct prdma_qp *qp;
	int ret;

	if (attr != NULL && pd != NULL)
		ctx = pd->obj.ctx;
	else if (attr != NULL && (attr->comp_mask & PRDMA_QP_INIT_XRCD) != 0 && attr->xrcd != NULL)
		ctx = attr->xrcd->obj.ctx;
	else
		return null_with_errno(REFUSE(EINVAL, "prdma_create_qp: pd or attr is NULL"));
	dev = ctx->obj.dev;
	if (check_type(dev, attr) != 0 || check_placement(dev, attr) != 0 ||
	    check_number(dev, attr) != 0 || check_self_filling(dev, attr) != 0 ||
	    check_relatives(ctx, pd, attr) != 0)
		return NULL;
	cap = relevant_capacities(attr);
	if (!ctx->internal &&
	    check_capacities(dev, &cap, (attr->comp_mask & PRDMA_QP_INIT_MBUFS) != 0) != 0)
		return NULL;

	qp = object_alloc(dev, ctx, PRDMA_RES_QP);
	if (qp == NULL)
		return NULL;
	qp->ibv.qp_num = shared_qp_num;
	describe(qp, pd, attr);
	qp->attr.cap = cap;
	ret = dev->ops.create_qp(qp);
	restrack_set_id(&qp->obj.res, qp_id(qp->special_port, qp->ibv.qp_num));
	if (object_publish(&qp->obj, ret) == NULL)
		return NULL;
	attr->cap = qp->attr.cap;
	return qp;
}

struct prdma_qp *
prdma_create_qp(struct prdma_pd *pd, struct prdma_qp_init_attr *attr)
{
	return qp_create(pd, attr, 0);
}
