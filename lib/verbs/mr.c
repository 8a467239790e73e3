/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Memory regions. */

#include "verbs/core.h"

enum {
	ACCESS_NEEDING_LOCAL_WRITE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	/* Hints, which a device is free to ignore. */
	ACCESS_IGNORED = IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE,
	REREG_FLAGS = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD |
		      IBV_REREG_MR_CHANGE_ACCESS,
};

static int
check_access(const struct prdma_device *dev, unsigned int access)
{
	if ((access & ~dev->mr_access) != 0)
		return REFUSE(EINVAL, "%s: access has the unsupported bits %#x", dev->name,
			      access & ~dev->mr_access);
	if ((access & ACCESS_NEEDING_LOCAL_WRITE) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0)
		return REFUSE(EINVAL,
			      "%s: access with REMOTE_WRITE or REMOTE_ATOMIC needs LOCAL_WRITE too",
			      dev->name);
	if ((access & IBV_ACCESS_ON_DEMAND) != 0 && !fault_guard_is_on())
		return REFUSE(EOPNOTSUPP,
			      "%s: on-demand paging needs the fault guard: call "
			      "prdma_enable_fault_guard() first",
			      dev->name);
	return 0;
}

/* Also puts the spec into the form that drivers get. */
static int
check_spec(struct prdma_mr_spec *spec)
{
	const struct prdma_device *dev = spec->pd->obj.dev;
	int ret;

	spec->access &= ~ACCESS_IGNORED;
	if ((spec->access & IBV_ACCESS_ZERO_BASED) != 0)
		spec->iova = 0;
	ret = check_access(dev, spec->access);
	if (ret != 0)
		return ret;
	if (spec->addr == NULL && spec->length != 0 && (spec->access & IBV_ACCESS_ON_DEMAND) == 0)
		return REFUSE(EFAULT, "%s: addr of a region is NULL", dev->name);
	if (spec->length > UINTPTR_MAX - (uintptr_t)spec->addr ||
	    spec->length > UINT64_MAX - spec->iova)
		return REFUSE(EINVAL, "%s: a length of %zu runs past the end of the address space",
			      dev->name, spec->length);
	return check_limit(dev, "length", spec->length, "max_mr_size", dev->attr.max_mr_size);
}

static void
set_spec(struct prdma_mr *mr, const struct prdma_mr_spec *spec)
{
	mr->spec = *spec;
	mr->ibv.pd = &spec->pd->ibv;
	mr->ibv.addr = mr->dm == NULL ? spec->addr : NULL;
	mr->ibv.length = spec->length;
}

struct prdma_mr *
mr_create(struct prdma_mr_spec spec, struct prdma_dm *dm)
{
	struct prdma_pd *pd = spec.pd;
	struct prdma_mr *mr;

	if (check_spec(&spec) != 0)
		return NULL;
	mr = object_alloc(pd->obj.dev, pd->obj.ctx, PRDMA_RES_MR);
	if (mr == NULL)
		return NULL;
	restrack_own_by_parent(&mr->obj.res, &pd->obj.res);
	object_use(&mr->obj, &pd->obj);
	if (dm != NULL)
		object_use(&mr->obj, &dm->obj);
	mr->dm = dm;
	set_spec(mr, &spec);
	return object_publish(&mr->obj, pd->obj.dev->ops.reg_mr(mr));
}

struct prdma_mr *
prdma_reg_mr(struct prdma_pd *pd, void *addr, size_t length, unsigned int access)
{
	if (pd == NULL)
		return null_with_errno(REFUSE_MISSING("pd"));
	return mr_create((struct prdma_mr_spec){pd, addr, length, (uintptr_t)addr, access}, NULL);
}

struct prdma_mr *
prdma_reg_mr_iova(struct prdma_pd *pd, void *addr, size_t length, uint64_t iova,
		  unsigned int access)
{
	if (pd == NULL)
		return null_with_errno(REFUSE_MISSING("pd"));
	return mr_create((struct prdma_mr_spec){pd, addr, length, iova, access}, NULL);
}

struct prdma_mr *
prdma_reg_mr_key(struct prdma_pd *pd, void *addr, size_t length, uint64_t iova, unsigned int access,
		 uint32_t key)
{
	if (pd == NULL)
		return null_with_errno(REFUSE_MISSING("pd"));
	if (!pd->obj.dev->serves_fixed_peers)
		return REFUSE_NULL(EOPNOTSUPP, "%s: its driver chooses all keys",
				   pd->obj.dev->name);
	return mr_create((struct prdma_mr_spec){pd, addr, length, iova, access, true, key}, NULL);
}

static int
rereg_locked(struct prdma_mr *mr, unsigned int flags, const struct prdma_mr_spec *given)
{
	struct prdma_mr_spec spec = mr->spec;
	int ret;

	if ((flags & IBV_REREG_MR_CHANGE_PD) != 0) {
		if (check_sibling(mr->obj.ctx, given->pd, "pd") != 0)
			return -EINVAL;
		spec.pd = given->pd;
	}
	if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0) {
		spec.addr = given->addr;
		spec.length = given->length;
		spec.iova = (uintptr_t)spec.addr;
	}
	if ((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0) {
		if ((spec.access & IBV_ACCESS_ZERO_BASED) != 0)
			spec.iova = (uintptr_t)spec.addr;
		spec.access = given->access;
	}

	ret = check_spec(&spec);
	if (ret == 0)
		ret = mr->obj.dev->ops.rereg_mr(mr, &spec, flags);
	if (ret != 0)
		return ret;
	object_replace_parent(&mr->obj, &mr->spec.pd->obj, &spec.pd->obj);
	set_spec(mr, &spec);
	return 0;
}

int
prdma_rereg_mr(struct prdma_mr *mr, unsigned int flags, struct prdma_pd *pd, void *addr,
	       size_t length, unsigned int access)
{
	const struct prdma_device *dev;
	int ret;

	if (mr == NULL)
		return REFUSE_MISSING("mr");
	dev = mr->obj.dev;
	if (dev->ops.rereg_mr == NULL)
		return REFUSE_UNSUPPORTED(dev);
	if (flags == 0 || (flags & ~REREG_FLAGS) != 0)
		return REFUSE(EINVAL, "%s: flags is %#x, not a set of IBV_REREG_MR_CHANGE_ bits",
			      dev->name, flags);
	if (mr->dm != NULL)
		return REFUSE(EINVAL, "%s: a region of device memory cannot be changed", dev->name);

	ret = object_lock(&mr->obj);
	if (ret != 0)
		return ret;
	ret = rereg_locked(mr, flags, &(struct prdma_mr_spec){pd, addr, length, 0, access});
	restrack_unlock(&mr->obj.res);
	return ret;
}

int
prdma_dereg_mr(struct prdma_mr *mr)
{
	return mr == NULL ? REFUSE_MISSING("mr") : object_destroy(&mr->obj);
}

uint32_t
prdma_mr_lkey(const struct prdma_mr *mr)
{
	return mr->ibv.lkey;
}

uint32_t
prdma_mr_rkey(const struct prdma_mr *mr)
{
	return mr->ibv.rkey;
}

struct ibv_mr *
prdma_mr_for_wr(struct prdma_mr *mr)
{
	return &mr->ibv;
}

int
prdma_advise_mr(struct prdma_pd *pd, enum ibv_advise_mr_advice advice, const struct ibv_sge *list,
		uint32_t count)
{
	const struct prdma_device *dev;
	int ret = 0;

	if (pd == NULL || list == NULL)
		return REFUSE_MISSING("pd or list");
	dev = pd->obj.dev;
	if (dev->ops.advise_mr == NULL)
		return REFUSE_UNSUPPORTED(dev);
	if ((unsigned int)advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return REFUSE(EOPNOTSUPP, "%s: advice %d is not supported", dev->name, advice);
	for (uint32_t i = 0; i < count && ret == 0; i++)
		if (list[i].length != 0)
			ret = dev->ops.advise_mr(pd, advice, &list[i]);
	return ret;
}

static int
destroy_mr(struct prdma_object *obj)
{
	return obj->dev->ops.dereg_mr(container_of(obj, struct prdma_mr, obj));
}

static int
describe_mr(struct prdma_object *obj, struct prdma_res_info *info)
{
	info->length = container_of(obj, struct prdma_mr, obj)->ibv.length;
	return 0;
}

const struct object_kind mr_kind = {
	.name = "mr",
	.core_size = sizeof(struct prdma_mr),
	OBJECT_LIMIT(max_mr),
	.destroy = destroy_mr,
	.describe = describe_mr,
};
