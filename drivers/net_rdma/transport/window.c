/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Memory windows. One lane may bind a window while another serves an access through it, so each
 * has a lock, which a lane borrows for the rest of its burst.
 */

#include <inttypes.h>

#include "transport/region.h"

static struct net_mw *
net_mw_of(struct prdma_mw *mw)
{
	return container_of(mw, struct net_mw, core);
}

int
net_alloc_mw(struct prdma_mw *mw)
{
	struct region *region = &net_mw_of(mw)->region;
	int ret;

	region->is_window = true;
	region->grant.pd = mw->pd;
	ret = region_publish(transport_of(mw->obj.dev), region);
	mw->ibv.rkey = region->grant.key;
	return ret;
}

static void
unbind(struct net_mw *mw)
{
	if (mw->bound_to != NULL)
		atomic_fetch_sub(&mw->bound_to->windows, 1);
	mw->bound_to = NULL;
}

int
net_dealloc_mw(struct prdma_mw *mw)
{
	id_table_remove(&transport_of(mw->obj.dev)->keys, &net_mw_of(mw)->region.entry);
	unbind(net_mw_of(mw));
	return 0;
}

/* The locked window with a key's index, or NULL. */
static struct net_mw *
take_window(struct lane *lane, const struct accessor *by, uint32_t key)
{
	struct region *region = region_at(lane_transport(lane), key);
	struct net_mw *mw;

	if (region == NULL || !region->is_window) {
		lane_refuse(lane, "key 0x%08x is not a window's", key);
		return NULL;
	}
	if (region->grant.pd != by->pd) {
		lane_refuse(lane, "the window of key 0x%08x belongs to pd %u, not to pd %u", key,
			    region->grant.pd->obj.res.id, by->pd->obj.res.id);
		return NULL;
	}
	mw = container_of(region, struct net_mw, region);
	lane_borrow(lane, &mw->lock);
	return mw;
}

static bool
add_window(struct net_mr *mr)
{
	unsigned int windows = atomic_load(&mr->windows);

	do
		if (windows == REGION_SEALED)
			return false;
	while (!atomic_compare_exchange_weak(&mr->windows, &windows, windows + 1));
	return true;
}

/* Finds the region of a binding, and counts one more window on it. */
static bool
take_region(struct lane *lane, const struct accessor *by, uint64_t addr,
	    const struct window_binding *binding, struct net_mr **taken)
{
	bool writes = (binding->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
	unsigned int needed = IBV_ACCESS_MW_BIND | (writes ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct region *region = region_named(lane_transport(lane), binding->region_key);
	struct net_mr *mr;

	if (region == NULL || region->is_window || region->grant.key != binding->region_key)
		return lane_refuse(lane, "its region is no longer registered");
	if (region->grant.pd != by->pd)
		return lane_refuse(lane, "its region belongs to pd %u, not to pd %u",
				   region->grant.pd->obj.res.id, by->pd->obj.res.id);
	if ((region->grant.access & needed) != needed)
		return lane_refuse(lane, "its region lacks the right %s",
				   region_access_name(needed & ~region->grant.access));
	if (!grant_contains(&region->grant, addr, binding->length))
		return lane_refuse(lane,
				   "%" PRIu64 " bytes at offset %" PRId64
				   " are outside its region's %" PRIu64,
				   binding->length, (int64_t)(addr - region->grant.iova),
				   region->grant.length);
	mr = container_of(region, struct net_mr, region);
	if (!add_window(mr))
		return lane_refuse(lane, "its region is no longer registered");
	*taken = mr;
	return true;
}

bool
window_bind(struct lane *lane, const struct accessor *by, uint32_t new_key, uint64_t addr,
	    const struct window_binding *binding)
{
	struct net_mw *mw = take_window(lane, by, new_key);
	bool zero_based = (binding->access & IBV_ACCESS_ZERO_BASED) != 0;
	struct net_mr *mr = NULL;

	if (mw == NULL)
		return false;
	if (mw->core.ibv.type == IBV_MW_TYPE_1 && zero_based)
		return lane_refuse(lane, "a window of type 1 cannot be zero-based");
	if (mw->core.ibv.type == IBV_MW_TYPE_2 && mw->bound_to != NULL)
		return lane_refuse(
			lane, "a window of type 2 must be invalidated before it is bound again");
	if (mw->core.ibv.type == IBV_MW_TYPE_2 && binding->length == 0)
		return lane_refuse(lane, "a window of type 2 cannot be bound to 0 bytes");
	if (binding->length != 0 && !take_region(lane, by, addr, binding, &mr))
		return false;

	unbind(mw);
	mw->region.grant.key = new_key;
	if (mr != NULL) {
		mw->bound_to = mr;
		mw->qpn = by->qpn;
		mw->region.grant.access = binding->access & ACCESS_REMOTE;
		mw->region.grant.iova = zero_based ? 0 : addr;
		mw->region.grant.length = binding->length;
		mw->region.grant.base = grant_locate(&mr->region.grant, addr);
		mw->region.watch = mr->region.watch;
	}
	return true;
}

bool
window_invalidate(struct lane *lane, const struct accessor *by, uint32_t key)
{
	struct net_mw *mw = take_window(lane, by, key);

	if (mw == NULL)
		return false;
	if (mw->core.ibv.type != IBV_MW_TYPE_2)
		return lane_refuse(lane,
				   "key 0x%08x is of a window of type 1, which only a bind changes",
				   key);
	if (mw->region.grant.key != key)
		return lane_refuse(lane, "key 0x%08x is not its window's present one", key);
	if (mw->bound_to != NULL && mw->qpn != by->qpn)
		return lane_refuse(lane, "key 0x%08x is of a window that serves only qp %u", key,
				   mw->qpn);
	unbind(mw);
	return true;
}
