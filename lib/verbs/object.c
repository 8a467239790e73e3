/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The life of a verbs object, whatever its type. */

#include "verbs/core.h"

static_assert(RESTRACK_OWNER_SIZE == PRDMA_NAME_SIZE, "listings show an owner's whole name");

/* clang-format off */
const struct object_kind *const object_kinds[PRDMA_RES_TYPES] = {
	[PRDMA_RES_CTX] = &context_kind,
	[PRDMA_RES_PD] = &pd_kind,
	[PRDMA_RES_CQ] = &cq_kind,
	[PRDMA_RES_QP] = &qp_kind,
	[PRDMA_RES_MR] = &mr_kind,
	[PRDMA_RES_SRQ] = &srq_kind,
	[PRDMA_RES_AH] = &ah_kind,
	[PRDMA_RES_MW] = &mw_kind,
	[PRDMA_RES_XRCD] = &xrcd_kind,
	[PRDMA_RES_DM] = &dm_kind,
	[PRDMA_RES_COMP_CHANNEL] = &comp_channel_kind,
	[PRDMA_RES_COUNTER] = &counter_kind,
	[PRDMA_RES_MAD_AGENT] = &mad_agent_kind,
	[PRDMA_RES_CM_CHANNEL] = &cm_channel_kind,
	[PRDMA_RES_CM_ID] = &cm_id_kind,
};
/* clang-format on */

/* Users come before what they use. */
static const enum prdma_res_type teardown_order[] = {
	PRDMA_RES_CM_ID,	PRDMA_RES_CM_CHANNEL, PRDMA_RES_MAD_AGENT, PRDMA_RES_QP,
	PRDMA_RES_COUNTER,	PRDMA_RES_SRQ,	      PRDMA_RES_XRCD,	   PRDMA_RES_AH,
	PRDMA_RES_MW,		PRDMA_RES_MR,	      PRDMA_RES_DM,	   PRDMA_RES_CQ,
	PRDMA_RES_COMP_CHANNEL, PRDMA_RES_PD,	      PRDMA_RES_CTX,
};
static_assert(RTE_DIM(teardown_order) == PRDMA_RES_TYPES, "every type has its turn");

static void
release(struct restrack_entry *entry)
{
	struct prdma_object *obj = container_of(entry, struct prdma_object, res);
	struct prdma_device *dev = obj->dev;

	prdma_mem_free(obj);
	prdma_put_device(dev);
}

void *
object_alloc(struct prdma_device *dev, struct prdma_context *ctx, enum prdma_res_type type)
{
	const char *kind = object_kinds[type]->name;
	size_t size = object_kinds[type]->of_services ? object_kinds[type]->core_size :
							dev->ops.object_size[type];
	struct prdma_object *obj;

	if (prdma_check_process(dev) != 0)
		return NULL;
	if (size == 0)
		return REFUSE_NULL(EOPNOTSUPP, "%s: its driver has no %s objects", dev->name, kind);
	if (!atomic_load(&dev->registered))
		return REFUSE_NULL(ENODEV, "%s: no new %s: the device is not registered", dev->name,
				   kind);
	obj = prdma_mem_alloc(kind, size, dev->numa_node);
	if (obj == NULL)
		return NULL;

	restrack_entry_init(&obj->res, release);
	if (ctx != NULL && ctx->obj.res.owner.pid == 0)
		restrack_own_by_parent(&obj->res, &ctx->obj.res);
	else
		restrack_own_by_task(&obj->res);
	device_get(dev);
	obj->dev = dev;
	obj->type = type;
	obj->ctx = ctx;
	obj->res.exempt = ctx != NULL && ctx->internal;
	if (ctx != NULL)
		atomic_fetch_add(&ctx->obj.users, 1);
	return obj;
}

void
object_use(struct prdma_object *obj, struct prdma_object *parent)
{
	unsigned int slot = 0;

	while (obj->parents[slot] != NULL)
		slot++;
	obj->parents[slot] = parent;
	atomic_fetch_add(&parent->users, 1);
}

void
object_replace_parent(struct prdma_object *obj, struct prdma_object *old,
		      struct prdma_object *parent)
{
	unsigned int slot = 0;

	while (obj->parents[slot] != old)
		slot++;
	obj->parents[slot] = parent;
	atomic_fetch_add(&parent->users, 1);
	atomic_fetch_sub(&old->users, 1);
}

int
check_sibling(const struct prdma_context *ctx, const void *other, const char *field)
{
	const struct prdma_object *obj = other;

	if (obj == NULL)
		return REFUSE(EINVAL, "%s: it needs a %s", ctx->obj.dev->name, field);
	if (obj->ctx != ctx)
		return REFUSE(EINVAL, "%s: %s belongs to another context", ctx->obj.dev->name,
			      field);
	return 0;
}

int
object_lock(struct prdma_object *obj)
{
	if (prdma_check_process(obj->dev) != 0)
		return -EINVAL;
	if (!restrack_lock_live(&obj->res))
		return REFUSE(ENOENT, "%s: %s %u is already destroyed", obj->dev->name,
			      object_kinds[obj->type]->name, obj->res.id);
	return 0;
}

/* Lets go of an object that neither the driver nor the table knows. */
static void
discard(struct prdma_object *obj)
{
	for (unsigned int i = 0; i < PRDMA_MAX_PARENTS; i++)
		if (obj->parents[i] != NULL)
			atomic_fetch_sub(&obj->parents[i]->users, 1);
	if (obj->ctx != NULL)
		atomic_fetch_sub(&obj->ctx->obj.users, 1);
	restrack_put(&obj->res);
}

void *
object_publish(struct prdma_object *obj, int driver_result)
{
	const struct object_kind *kind = object_kinds[obj->type];
	struct prdma_device *dev = obj->dev;
	struct restrack_table *table = &dev->tables[obj->type];
	bool undone;
	int ret;

	if (driver_result != 0) {
		discard(obj);
		return null_with_errno(driver_result);
	}
	ret = restrack_add(table, &obj->res);
	if (ret == 0)
		return obj;

	undone = kind->destroy(obj) == 0;
	if (ret == -ENOSPC)
		ret = REFUSE(ENOSPC, "%s: no new %s: %s is %u, and that many exist", dev->name,
			     kind->name, kind->limit_name, table->limit);
	else
		ret = REFUSE(EEXIST, "%s: the driver gave a new %s the id %u, which is in use",
			     dev->name, kind->name, obj->res.id);
	/* A driver that will not let go still points at the container, which must then stay. */
	if (undone)
		discard(obj);
	return null_with_errno(ret);
}

static int
destroy(struct prdma_object *obj)
{
	const struct object_kind *kind = object_kinds[obj->type];
	unsigned int users;
	int ret = object_lock(obj);

	if (ret != 0)
		return ret;
	users = atomic_load(&obj->users);
	if (users != 0)
		ret = REFUSE(EBUSY, "%s: %s %u still has %u user%s", obj->dev->name, kind->name,
			     obj->res.id, users, users == 1 ? "" : "s");
	else
		ret = kind->destroy(obj);
	if (ret == 0)
		restrack_remove(&obj->dev->tables[obj->type], &obj->res);
	restrack_unlock(&obj->res);

	if (ret == 0)
		discard(obj);
	return ret;
}

int
object_destroy(struct prdma_object *obj)
{
	struct prdma_device *dev = obj->dev;
	int ret;

	if (prdma_check_process(dev) != 0)
		return -EINVAL;
	if (!object_kinds[obj->type]->of_services)
		return destroy(obj);
	/* Its context keeps the device, and so the lock, alive. */
	services_lock(dev);
	ret = destroy(obj);
	services_unlock(dev);
	return ret;
}

void
prdma_visit_objects(struct prdma_device *dev, enum prdma_res_type type,
		    void (*visit)(struct prdma_object *obj, void *arg), void *arg)
{
	struct restrack_entry *entry;
	uint64_t cursor = 0;

	while ((entry = restrack_next(&dev->tables[type], &cursor, RESTRACK_ALL)) != NULL) {
		if (restrack_lock_live(entry)) {
			visit(container_of(entry, struct prdma_object, res), arg);
			restrack_unlock(entry);
		}
		restrack_put(entry);
	}
}

/* Visits a context's objects, or with NULL all, in an order in which they can be destroyed. */
static int
visit_all(struct prdma_device *dev, const struct prdma_context *ctx,
	  int (*action)(struct prdma_object *obj))
{
	int ret = 0;

	for (unsigned int i = 0; i < RTE_DIM(teardown_order); i++) {
		struct restrack_table *table = &dev->tables[teardown_order[i]];
		struct restrack_entry *entry;
		uint64_t cursor = 0;

		while (ret == 0 && (entry = restrack_next(table, &cursor, RESTRACK_ALL)) != NULL) {
			struct prdma_object *obj = container_of(entry, struct prdma_object, res);

			if (ctx == NULL || obj->ctx == ctx)
				ret = action(obj);
			restrack_put(entry);
		}
	}
	return ret;
}

static int
report_leak(struct prdma_object *obj)
{
	restrack_report_leak(&obj->res, obj->dev->name, object_kinds[obj->type]->name);
	return 0;
}

void
objects_report_leaks(struct prdma_device *dev, const struct prdma_context *ctx)
{
	visit_all(dev, ctx, report_leak);
}

int
objects_destroy_all(struct prdma_context *ctx)
{
	return visit_all(ctx->obj.dev, ctx, object_destroy);
}
