/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Shared receive queues. */

#include "verbs/core.h"

static int
check_depth(const struct prdma_device *dev, uint32_t max_wr)
{
	if (max_wr == 0)
		return REFUSE(EINVAL, "%s: max_wr is 0; an SRQ holds at least 1", dev->name);
	return check_limit(dev, "max_wr", max_wr, "max_srq_wr", dev->attr.max_srq_wr);
}

static int
check_init_attr(const struct prdma_context *ctx, const struct prdma_srq_init_attr *attr)
{
	const struct prdma_device *dev = ctx->obj.dev;

	if (dev->ops.create_srq == NULL)
		return REFUSE(EOPNOTSUPP, "%s: its driver has no srq objects", dev->name);
	if ((attr->comp_mask & ~PRDMA_SRQ_INIT_XRC) != 0)
		return REFUSE(EOPNOTSUPP, "%s: an SRQ's comp_mask has the unknown bits %#x",
			      dev->name, attr->comp_mask & ~PRDMA_SRQ_INIT_XRC);
	if ((attr->comp_mask & PRDMA_SRQ_INIT_XRC) != 0 &&
	    (check_sibling(ctx, attr->xrcd, "xrcd") != 0 ||
	     check_sibling(ctx, attr->cq, "cq") != 0))
		return -EINVAL;
	if (check_depth(dev, attr->attr.max_wr) != 0)
		return -EINVAL;
	return check_limit(dev, "max_sge", attr->attr.max_sge, "max_srq_sge",
			   dev->attr.max_srq_sge);
}

struct prdma_srq *
prdma_create_srq(struct prdma_pd *pd, struct prdma_srq_init_attr *attr)
{
	struct prdma_srq *srq;

	if (pd == NULL || attr == NULL)
		return null_with_errno(REFUSE_MISSING("pd or attr"));
	if (check_init_attr(pd->obj.ctx, attr) != 0)
		return NULL;
	srq = object_alloc(pd->obj.dev, pd->obj.ctx, PRDMA_RES_SRQ);
	if (srq == NULL)
		return NULL;

	restrack_own_by_parent(&srq->obj.res, &pd->obj.res);
	object_use(&srq->obj, &pd->obj);
	srq->pd = pd;
	srq->ibv.pd = &pd->ibv;
	srq->ibv.srq_context = attr->srq_context;
	srq->attr.max_wr = attr->attr.max_wr;
	srq->attr.max_sge = attr->attr.max_sge;
	srq->async_events.object = &srq->obj;
	if ((attr->comp_mask & PRDMA_SRQ_INIT_XRC) != 0) {
		srq->xrcd = attr->xrcd;
		srq->cq = attr->cq;
		object_use(&srq->obj, &srq->xrcd->obj);
		object_use(&srq->obj, &srq->cq->obj);
	}
	if (object_publish(&srq->obj, pd->obj.dev->ops.create_srq(srq)) == NULL)
		return NULL;
	attr->attr.max_wr = srq->attr.max_wr;
	attr->attr.max_sge = srq->attr.max_sge;
	return srq;
}

int
prdma_destroy_srq(struct prdma_srq *srq)
{
	int ret;

	if (srq == NULL)
		return REFUSE_MISSING("srq");
	ret = withhold_events(&srq->obj, &srq->obj.ctx->async_events, &srq->async_events);
	if (ret == 0)
		ret = object_destroy(&srq->obj);
	if (ret != 0)
		event_queue_restore(&srq->obj.ctx->async_events, &srq->async_events);
	return ret;
}

static int
modify_locked(struct prdma_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	const struct prdma_device *dev = srq->obj.dev;
	uint32_t max_wr = (mask & IBV_SRQ_MAX_WR) != 0 ? attr->max_wr : srq->attr.max_wr;
	int ret;

	if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0)
		return REFUSE(EINVAL, "%s: an SRQ's mask of %#x has unknown bits", dev->name, mask);
	if (check_depth(dev, max_wr) != 0)
		return -EINVAL;
	if ((mask & IBV_SRQ_LIMIT) != 0 && attr->srq_limit > max_wr)
		return REFUSE(EINVAL, "%s: srq_limit is %u, over the SRQ's max_wr of %u", dev->name,
			      attr->srq_limit, max_wr);
	ret = dev->ops.modify_srq(srq, attr, mask);
	if (ret == 0)
		srq->attr.max_wr = max_wr;
	return ret;
}

int
prdma_modify_srq(struct prdma_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	int ret = srq == NULL || attr == NULL ? REFUSE_MISSING("srq or attr") :
						object_lock(&srq->obj);

	if (ret != 0)
		return ret;
	ret = modify_locked(srq, attr, mask);
	restrack_unlock(&srq->obj.res);
	return ret;
}

int
prdma_query_srq(struct prdma_srq *srq, struct ibv_srq_attr *attr)
{
	int ret = srq == NULL || attr == NULL ? REFUSE_MISSING("srq or attr") :
						object_lock(&srq->obj);

	if (ret != 0)
		return ret;
	*attr = srq->attr;
	ret = srq->obj.dev->ops.query_srq(srq, attr);
	restrack_unlock(&srq->obj.res);
	return ret;
}

int
prdma_post_srq_recv(struct prdma_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct ibv_recv_wr *ignored;

	return srq->obj.dev->ops.post_srq_recv(srq, wr, bad_wr != NULL ? bad_wr : &ignored);
}

uint32_t
prdma_srq_num(const struct prdma_srq *srq)
{
	return srq->srq_num;
}

void *
prdma_srq_context(const struct prdma_srq *srq)
{
	return srq->ibv.srq_context;
}

static int
destroy_srq(struct prdma_object *obj)
{
	struct prdma_srq *srq = container_of(obj, struct prdma_srq, obj);
	int ret = obj->dev->ops.destroy_srq(srq);

	if (ret == 0)
		event_queue_forget(&obj->ctx->async_events, &srq->async_events);
	return ret;
}

static int
describe_srq(struct prdma_object *obj, struct prdma_res_info *info)
{
	const struct prdma_srq *srq = container_of(obj, struct prdma_srq, obj);

	info->max_wr = srq->attr.max_wr;
	info->srq_num = srq->srq_num;
	info->recv_cq_id = srq->cq != NULL ? srq->cq->obj.res.id : 0;
	return 0;
}

const struct object_kind srq_kind = {
	.name = "srq",
	.core_size = sizeof(struct prdma_srq),
	OBJECT_LIMIT(max_srq),
	.destroy = destroy_srq,
	.describe = describe_srq,
};
