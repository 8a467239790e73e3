/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Contexts and protection domains: the objects that only group others. */

#include <string.h>

#include "verbs/core.h"

static struct prdma_context *
open_context(struct prdma_device *dev, const char *component, bool has_events)
{
	struct prdma_context *ctx;
	int ret;

	if (dev == NULL)
		return null_with_errno(REFUSE_MISSING("dev"));
	if (component != NULL && (component[0] == '\0' || strlen(component) >= PRDMA_NAME_SIZE))
		return REFUSE_NULL(EINVAL, "%s: a component's name has 1 to %d bytes", dev->name,
				   PRDMA_NAME_SIZE - 1);
	ctx = object_alloc(dev, NULL, PRDMA_RES_CTX);
	if (ctx == NULL)
		return NULL;
	if (component != NULL)
		restrack_own_by_component(&ctx->obj.res, component);
	ctx->port_events.object = &ctx->obj;
	ret = event_queue_init(&ctx->async_events, has_events);
	if (ret == 0 && dev->ops.open_context != NULL) {
		ret = dev->ops.open_context(ctx);
		if (ret != 0)
			event_queue_fini(&ctx->async_events);
	}
	return object_publish(&ctx->obj, ret);
}

struct prdma_context *
prdma_open_device(struct prdma_device *dev, const char *component)
{
	return open_context(dev, component, true);
}

struct prdma_context *
context_open_without_events(struct prdma_device *dev)
{
	return open_context(dev, NULL, false);
}

struct prdma_context *
context_open_internal(struct prdma_device *dev, const char *component)
{
	struct prdma_context *ctx = open_context(dev, component, false);

	if (ctx != NULL)
		ctx->internal = true;
	return ctx;
}

int
prdma_close_device(struct prdma_context *ctx)
{
	if (ctx == NULL)
		return REFUSE_MISSING("ctx");
	if (prdma_check_process(ctx->obj.dev) != 0)
		return -EINVAL;

	/* A QP left behind would go on letting its peer write to the program's memory. */
	if (atomic_load(&ctx->obj.users) != 0) {
		int ret;

		/* Under their lock, so that no listener gets a new request meanwhile. */
		services_lock(ctx->obj.dev);
		objects_report_leaks(ctx->obj.dev, ctx);
		ret = objects_destroy_all(ctx);
		services_unlock(ctx->obj.dev);
		if (ret != 0)
			return ret;
	}
	return object_destroy(&ctx->obj);
}

struct prdma_device *
prdma_context_device(const struct prdma_context *ctx)
{
	return ctx->obj.dev;
}

static int
destroy_context(struct prdma_object *obj)
{
	struct prdma_context *ctx = container_of(obj, struct prdma_context, obj);
	int ret = obj->dev->ops.close_context != NULL ? obj->dev->ops.close_context(ctx) : 0;

	if (ret != 0)
		return ret;
	event_queue_forget(&ctx->async_events, &ctx->port_events);
	event_queue_fini(&ctx->async_events);
	return 0;
}

const struct object_kind context_kind = {
	.name = "ctx",
	.core_size = sizeof(struct prdma_context),
	.destroy = destroy_context,
};

struct prdma_pd *
prdma_alloc_pd(struct prdma_context *ctx)
{
	struct prdma_device *dev;
	struct prdma_pd *pd;

	if (ctx == NULL)
		return null_with_errno(REFUSE_MISSING("ctx"));
	dev = ctx->obj.dev;
	pd = object_alloc(dev, ctx, PRDMA_RES_PD);
	if (pd == NULL)
		return NULL;
	return object_publish(&pd->obj, dev->ops.alloc_pd != NULL ? dev->ops.alloc_pd(pd) : 0);
}

int
prdma_dealloc_pd(struct prdma_pd *pd)
{
	return pd == NULL ? REFUSE_MISSING("pd") : object_destroy(&pd->obj);
}

static int
destroy_pd(struct prdma_object *obj)
{
	struct prdma_pd *pd = container_of(obj, struct prdma_pd, obj);

	return obj->dev->ops.dealloc_pd != NULL ? obj->dev->ops.dealloc_pd(pd) : 0;
}

const struct object_kind pd_kind = {
	.name = "pd",
	.core_size = sizeof(struct prdma_pd),
	OBJECT_LIMIT(max_pd),
	.destroy = destroy_pd,
};
