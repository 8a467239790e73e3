/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Completion queues. */

#include "verbs/core.h"

static int
check_size(const struct prdma_device *dev, uint32_t cqe)
{
	if (cqe == 0)
		return REFUSE(EINVAL, "%s: cqe is 0; a CQ holds at least 1", dev->name);
	return check_limit(dev, "cqe", cqe, "max_cqe", dev->attr.max_cqe);
}

static int
check_init_attr(const struct prdma_context *ctx, const struct prdma_cq_init_attr *attr)
{
	const struct prdma_device *dev = ctx->obj.dev;
	uint32_t unknown = attr->comp_mask & ~(PRDMA_CQ_INIT_CHANNEL | PRDMA_CQ_INIT_TIMESTAMPS);

	if (unknown != 0)
		return REFUSE(EOPNOTSUPP, "%s: a CQ's comp_mask has the unknown bits %#x",
			      dev->name, unknown);
	if ((attr->comp_mask & PRDMA_CQ_INIT_TIMESTAMPS) != 0 && dev->ops.query_clock == NULL)
		return REFUSE(EOPNOTSUPP, "%s: its driver keeps no timestamps", dev->name);
	if ((attr->comp_mask & PRDMA_CQ_INIT_CHANNEL) != 0 &&
	    check_sibling(ctx, attr->channel, "channel") != 0)
		return -EINVAL;
	return ctx->internal ? 0 : check_size(dev, attr->cqe);
}

struct prdma_cq *
prdma_create_cq(struct prdma_context *ctx, const struct prdma_cq_init_attr *attr)
{
	struct prdma_cq *cq;

	if (ctx == NULL || attr == NULL)
		return null_with_errno(REFUSE_MISSING("ctx or attr"));
	if (check_init_attr(ctx, attr) != 0)
		return NULL;
	cq = object_alloc(ctx->obj.dev, ctx, PRDMA_RES_CQ);
	if (cq == NULL)
		return NULL;

	cq->ibv.cqe = (int)attr->cqe;
	cq->ibv.cq_context = attr->cq_context;
	cq->timestamps = (attr->comp_mask & PRDMA_CQ_INIT_TIMESTAMPS) != 0;
	cq->notifications.object = &cq->obj;
	cq->async_events.object = &cq->obj;
	if ((attr->comp_mask & PRDMA_CQ_INIT_CHANNEL) != 0) {
		cq->channel = attr->channel;
		object_use(&cq->obj, &cq->channel->obj);
	}
	cq->notifies = cq->channel != NULL || ctx->internal;
	return object_publish(&cq->obj, ctx->obj.dev->ops.create_cq(cq));
}

int
prdma_destroy_cq(struct prdma_cq *cq)
{
	int ret;

	if (cq == NULL)
		return REFUSE_MISSING("cq");
	ret = withhold_events(&cq->obj, &cq->obj.ctx->async_events, &cq->async_events);
	if (ret == 0 && cq->channel != NULL)
		ret = withhold_events(&cq->obj, &cq->channel->events, &cq->notifications);
	if (ret == 0)
		ret = object_destroy(&cq->obj);
	if (ret == 0)
		return 0;

	event_queue_restore(&cq->obj.ctx->async_events, &cq->async_events);
	if (cq->channel != NULL)
		event_queue_restore(&cq->channel->events, &cq->notifications);
	return ret;
}

int
prdma_resize_cq(struct prdma_cq *cq, uint32_t cqe)
{
	struct prdma_device *dev;
	int ret;

	if (cq == NULL)
		return REFUSE_MISSING("cq");
	dev = cq->obj.dev;
	if (dev->ops.resize_cq == NULL)
		return REFUSE_UNSUPPORTED(dev);
	ret = check_size(dev, cqe);
	if (ret == 0)
		ret = object_lock(&cq->obj);
	if (ret != 0)
		return ret;
	ret = dev->ops.resize_cq(cq, cqe);
	if (ret == 0)
		cq->ibv.cqe = (int)cqe;
	restrack_unlock(&cq->obj.res);
	return ret;
}

uint32_t
prdma_cq_size(const struct prdma_cq *cq)
{
	return cq->ibv.cqe;
}

void *
prdma_cq_context(const struct prdma_cq *cq)
{
	return cq->ibv.cq_context;
}

static inline int
poll_cq(struct prdma_cq *cq, int room, struct ibv_wc *wc, uint64_t *ns)
{
	if (room < 0)
		return REFUSE(EINVAL, "%s: room for %d completions", cq->obj.dev->name, room);
	return cq->obj.dev->ops.poll_cq(cq, room, wc, ns);
}

int
prdma_poll_cq(struct prdma_cq *cq, int room, struct ibv_wc *wc)
{
	return poll_cq(cq, room, wc, NULL);
}

int
prdma_poll_cq_timestamps(struct prdma_cq *cq, int room, struct ibv_wc *wc, uint64_t *ns)
{
	if (!cq->timestamps)
		return REFUSE(EINVAL, "%s: cq %u was made without PRDMA_CQ_INIT_TIMESTAMPS",
			      cq->obj.dev->name, cq->obj.res.id);
	return poll_cq(cq, room, wc, ns);
}

static int
destroy_cq(struct prdma_object *obj)
{
	struct prdma_cq *cq = container_of(obj, struct prdma_cq, obj);
	int ret = obj->dev->ops.destroy_cq(cq);

	if (ret != 0)
		return ret;
	event_queue_forget(&obj->ctx->async_events, &cq->async_events);
	if (cq->channel != NULL)
		event_queue_forget(&cq->channel->events, &cq->notifications);
	return 0;
}

static int
describe_cq(struct prdma_object *obj, struct prdma_res_info *info)
{
	info->cqe = container_of(obj, struct prdma_cq, obj)->ibv.cqe;
	return 0;
}

const struct object_kind cq_kind = {
	.name = "cq",
	.core_size = sizeof(struct prdma_cq),
	OBJECT_LIMIT(max_cq),
	.destroy = destroy_cq,
	.describe = describe_cq,
};
