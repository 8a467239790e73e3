/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Listings of a device's objects. */

#include <string.h>

#include "verbs/core.h"

const char *
prdma_res_type_str(enum prdma_res_type type)
{
	return (unsigned int)type < PRDMA_RES_TYPES ? object_kinds[type]->name : NULL;
}

static int
check_type(const struct prdma_device *dev, enum prdma_res_type type)
{
	if (prdma_res_type_str(type) == NULL)
		return REFUSE(EINVAL, "%s: there is no resource type %d", dev->name, type);
	return 0;
}

int
prdma_res_count(struct prdma_device *dev, enum prdma_res_type type)
{
	if (dev == NULL)
		return REFUSE_MISSING("dev");
	if (check_type(dev, type) != 0)
		return -EINVAL;
	return (int)restrack_count(&dev->tables[type], RESTRACK_LISTED);
}

void
object_unlock_put(struct prdma_object *obj)
{
	restrack_unlock(&obj->res);
	if (object_kinds[obj->type]->of_services)
		services_unlock(obj->dev);
	restrack_put(&obj->res);
}

/* Takes over the reference to an entry, which may be NULL or have died. */
static struct prdma_object *
lock_or_put(struct restrack_entry *entry)
{
	struct prdma_object *obj;
	bool of_services;

	if (entry == NULL)
		return NULL;
	obj = container_of(entry, struct prdma_object, res);
	of_services = object_kinds[obj->type]->of_services;
	if (of_services)
		services_lock(obj->dev);
	if (!entry->hidden && restrack_lock_live(entry))
		return obj;
	if (of_services)
		services_unlock(obj->dev);
	restrack_put(entry);
	return NULL;
}

struct prdma_object *
object_find_locked(struct prdma_device *dev, enum prdma_res_type type, uint32_t id)
{
	struct prdma_object *obj = lock_or_put(restrack_find(&dev->tables[type], id));

	if (obj == NULL)
		return null_with_errno(REFUSE_QUIETLY(ENOENT, "%s: there is no %s %u", dev->name,
						      object_kinds[type]->name, id));
	return obj;
}

struct prdma_qp *
qp_find_locked(struct prdma_device *dev, uint8_t port, uint32_t qp_num)
{
	struct restrack_table *table = &dev->tables[PRDMA_RES_QP];
	struct prdma_object *obj = lock_or_put(restrack_find(table, qp_id(port, qp_num)));

	if (obj == NULL)
		return null_with_errno(
			REFUSE_QUIETLY(ENOENT, "%s: there is no qp %u", dev->name, qp_num));
	return container_of(obj, struct prdma_qp, obj);
}

struct prdma_object *
object_next_locked(struct prdma_device *dev, enum prdma_res_type type, uint64_t *cursor)
{
	struct prdma_object *obj = NULL;
	struct restrack_entry *entry;

	while (obj == NULL &&
	       (entry = restrack_next(&dev->tables[type], cursor, RESTRACK_LISTED)) != NULL)
		obj = lock_or_put(entry);
	return obj;
}

/* While an object lives, so do its parents. */
int
object_describe(struct prdma_object *obj, struct prdma_res_info *info)
{
	const struct object_kind *kind = object_kinds[obj->type];

	*info = (struct prdma_res_info){
		.type = obj->type,
		.id = obj->res.id,
		.pid = obj->res.owner.pid,
		.users = atomic_load(&obj->users),
		.ctx_id = obj->ctx != NULL ? obj->ctx->obj.res.id : 0,
	};
	if (obj->type == PRDMA_RES_CTX)
		info->ctx_id = info->id;
	memcpy(info->owner, obj->res.owner.name, sizeof(info->owner));
	for (unsigned int i = 0; i < PRDMA_MAX_PARENTS; i++)
		if (obj->parents[i] != NULL && obj->parents[i]->type == PRDMA_RES_PD)
			info->pd_id = obj->parents[i]->res.id;
	return kind->describe != NULL ? kind->describe(obj, info) : 0;
}

int
prdma_res_next(struct prdma_device *dev, enum prdma_res_type type, uint64_t *cursor,
	       struct prdma_res_info *info, size_t size)
{
	struct prdma_res_info found;
	struct prdma_object *obj;
	int ret;

	if (dev == NULL || cursor == NULL || info == NULL)
		return REFUSE_MISSING("dev, cursor or info");
	if (check_type(dev, type) != 0)
		return -EINVAL;

	obj = object_next_locked(dev, type, cursor);
	if (obj == NULL)
		return -ENOENT;
	ret = object_describe(obj, &found);
	object_unlock_put(obj);
	if (ret == 0)
		copy_out(info, size, &found, sizeof(found));
	return ret;
}
