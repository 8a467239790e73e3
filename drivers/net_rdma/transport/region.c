/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <inttypes.h>

#include "transport/direct.h"

static struct net_mr *
net_mr_of(struct prdma_mr *mr)
{
	return container_of(mr, struct net_mr, core);
}

static void
name_region(struct id_entry *entry, uint8_t random)
{
	container_of(entry, struct region, entry)->grant.key = entry->id << KEY_TAG_BITS | random;
}

int
region_publish(struct transport *transport, struct region *region)
{
	return id_table_add(&transport->keys, &region->entry, ANY_ID, name_region);
}

/* A window may be bound under any tag. */
static bool
answers_to_key(const struct id_entry *holder, uint32_t key)
{
	const struct region *region = container_of(holder, const struct region, entry);

	return region->is_window || region->grant.key == key;
}

static int
publish_chosen(struct transport *transport, struct region *region, uint32_t key)
{
	int ret;

	/* The direct path finds a key by its id alone. */
	if (transport->core.sharing != NULL)
		return REFUSE(EOPNOTSUPP,
			      "%s: keys cannot be chosen on a fabric or a served port: give the "
			      "program a port of its own",
			      transport->core.name);
	region->grant.key = key;
	ret = id_table_add_chosen(&transport->keys, &region->entry, key, answers_to_key);
	if (ret == -EEXIST)
		return REFUSE(EEXIST, "%s: key 0x%08x is in use, by a region or a window",
			      transport->core.name, key);
	return ret;
}

static void
set_grant(struct region *region, const struct prdma_mr_spec *spec)
{
	region->grant.access = spec->access;
	region->grant.pd = spec->pd;
	region->grant.iova = spec->iova;
	region->grant.length = spec->length;
	region->grant.base = (uintptr_t)spec->addr;
}

static bool
is_written(const struct prdma_mr_spec *spec)
{
	/* The rights to write from afar need the first, and a window may grant them. */
	return (spec->access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0;
}

/* Whether a NIC would pin it. */
static bool
needs_watch(const struct prdma_mr *mr, const struct prdma_mr_spec *spec)
{
	return (spec->access & IBV_ACCESS_ON_DEMAND) == 0 && spec->length != 0 && mr->dm == NULL &&
	       !mr->obj.ctx->internal;
}

static int
check_pages(const struct prdma_mr *mr, const struct prdma_mr_spec *spec)
{
	struct address_range pages = pages_of((uintptr_t)spec->addr, spec->length);

	if (pages.start < pages.end && pages_are_usable(pages, is_written(spec)))
		return 0;
	return REFUSE(EFAULT, "%s: the %zu bytes at %p are not all mapped and %s",
		      mr->obj.dev->name, spec->length, spec->addr,
		      is_written(spec) ? "writable" : "readable");
}

/* Some of its pages are about to go. Only our own lanes can tell which, so others lose all. */
static void
stop_access(void *owner)
{
	struct prdma_mr *mr = owner;
	const struct transport *transport = transport_of(mr->obj.dev);

	direct_withdraw_mr(net_mr_of(mr));
	for (unsigned int i = 0; i < transport->lane_count; i++)
		memory_gate_wait(&transport_lane_at(transport, i)->gate);
}

static int
start_watch(struct prdma_mr *mr, const struct prdma_mr_spec *spec, struct memory_watch **watch)
{
	*watch = NULL;
	if (!needs_watch(mr, spec))
		return 0;
	if (check_pages(mr, spec) != 0)
		return -EFAULT;
	*watch = memory_watch_start(pages_of((uintptr_t)spec->addr, spec->length), stop_access, mr);
	return *watch != NULL ? 0 : -ENOMEM;
}

int
net_reg_mr(struct prdma_mr *mr)
{
	struct region *region = &net_mr_of(mr)->region;
	int ret = start_watch(mr, &mr->spec, &region->watch);

	set_grant(region, &mr->spec);
	region->loans = loan_book_open(transport_of(mr->obj.dev), region);
	if (ret == 0 && mr->spec.key_is_chosen)
		ret = publish_chosen(transport_of(mr->obj.dev), region, mr->spec.key);
	else if (ret == 0)
		ret = region_publish(transport_of(mr->obj.dev), region);
	if (ret != 0) {
		loan_book_close(transport_of(mr->obj.dev), region->loans);
		memory_watch_stop(region->watch);
	} else {
		direct_publish_mr(net_mr_of(mr));
	}
	mr->ibv.lkey = region->grant.key;
	mr->ibv.rkey = region->grant.key;
	return ret;
}

/* A lane may be about to bind a window, so looking at the count and closing it is one step. */
static int
seal(struct prdma_mr *mr)
{
	unsigned int windows = 0;

	if (!atomic_compare_exchange_strong(&net_mr_of(mr)->windows, &windows, REGION_SEALED))
		return REFUSE(EBUSY, "%s: mr %u still has %u window(s) bound to it",
			      mr->obj.dev->name, mr->obj.res.id, windows);
	return 0;
}

int
net_rereg_mr(struct prdma_mr *mr, const struct prdma_mr_spec *spec, unsigned int flags)
{
	struct transport *transport = transport_of(mr->obj.dev);
	struct region *region = &net_mr_of(mr)->region;
	/* New rights must not bring back to life the addresses that it has lost. */
	bool same_pages = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) == 0 && region->watch != NULL &&
			  needs_watch(mr, spec);
	struct memory_watch *other = NULL;
	struct loan_book *old_loans = NULL;
	int ret = 0;

	if (!same_pages)
		ret = start_watch(mr, spec, &other);
	else if (is_written(spec) && !is_written(&mr->spec))
		ret = check_pages(mr, spec);
	if (ret != 0)
		return ret;
	direct_close_mr(net_mr_of(mr));
	transport_lock_lanes(transport);
	ret = seal(mr);
	if (ret == 0) {
		set_grant(region, spec);
		if (!same_pages)
			RTE_SWAP(region->watch, other);
		old_loans = region->loans;
		region->loans = loan_book_open(transport, region);
		atomic_store(&net_mr_of(mr)->windows, 0);
	}
	transport_unlock_lanes(transport);
	loan_book_close(transport, old_loans);
	memory_watch_stop(other);
	direct_publish_mr(net_mr_of(mr));
	return ret;
}

int
net_dereg_mr(struct prdma_mr *mr)
{
	struct region *region = &net_mr_of(mr)->region;
	int ret = seal(mr);

	if (ret != 0)
		return ret;
	direct_close_mr(net_mr_of(mr));
	id_table_remove(&transport_of(mr->obj.dev)->keys, &region->entry);
	loan_book_close(transport_of(mr->obj.dev), region->loans);
	memory_watch_stop(region->watch);
	return 0;
}

int
net_advise_mr(struct prdma_pd *pd, enum ibv_advise_mr_advice advice, const struct ibv_sge *range)
{
	bool for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	unsigned int access = IBV_ACCESS_ON_DEMAND | (for_writing ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct lane *lane = transport_lane_of(pd->obj.dev, 0);
	char reason[sizeof(lane_state(lane)->refusal)];
	const struct region *region;
	uintptr_t at;

	lane_lock(lane);
	region = region_granting(lane, &(struct accessor){pd}, range, access);
	at = region != NULL ? grant_locate(&region->grant, range->addr) : 0;
	memcpy(reason, lane_state(lane)->refusal, sizeof(reason));
	lane_unlock(lane);
	if (at == 0)
		return REFUSE(EFAULT, "%s: cannot prefetch: %s", pd->obj.dev->name, reason);

	/* The stack uses the process's own page tables, so pages that are present need nothing. */
	if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
	    !pages_populate(pages_of(at, range->length), for_writing))
		return REFUSE(EFAULT, "%s: cannot prefetch: the range is not all mapped",
			      pd->obj.dev->name);
	return 0;
}

const char *
region_access_name(unsigned int access)
{
	static const struct {
		unsigned int bit;
		const char *name;
	} names[] = {
		{IBV_ACCESS_LOCAL_WRITE, "LOCAL_WRITE"},
		{IBV_ACCESS_REMOTE_WRITE, "REMOTE_WRITE"},
		{IBV_ACCESS_REMOTE_READ, "REMOTE_READ"},
		{IBV_ACCESS_REMOTE_ATOMIC, "REMOTE_ATOMIC"},
		{IBV_ACCESS_MW_BIND, "MW_BIND"},
		{IBV_ACCESS_ON_DEMAND, "ON_DEMAND"},
	};
	unsigned int i = 0;

	while (i + 1 < RTE_DIM(names) && (access & names[i].bit) == 0)
		i++;
	return names[i].name;
}

static bool
window_is_open_to(struct lane *lane, struct net_mw *mw, const struct accessor *by, uint32_t key,
		  unsigned int access)
{
	/* Only one lock is borrowed at a time, and a local list may name many keys. */
	if ((access & ACCESS_REMOTE) == 0)
		return lane_refuse(lane, "key 0x%08x is a window's, which is no lkey", key);
	lane_borrow(lane, &mw->lock);
	if (mw->bound_to == NULL || mw->region.grant.key != key)
		return lane_refuse(lane, "key 0x%08x is of a window that is not bound under it",
				   key);
	if (mw->core.ibv.type == IBV_MW_TYPE_2 && mw->qpn != by->qpn)
		return lane_refuse(lane, "key 0x%08x is of a window that serves only qp %u", key,
				   mw->qpn);
	return true;
}

/* The offset of a wild address would give the region's away, and telemetry hides only hex. */
static bool
refuse_outside(struct lane *lane, const struct region *region, const struct ibv_sge *range,
	       uint32_t key)
{
	const uint64_t near = 1 << 20, offset = range->addr - region->grant.iova;
	char where[32];

	if (offset + near <= region->grant.length + 2 * near)
		snprintf(where, sizeof(where), "offset %" PRId64, (int64_t)offset);
	else
		snprintf(where, sizeof(where), "0x%" PRIx64, range->addr);
	return lane_refuse(lane, "%u bytes at %s are outside the %" PRIu64 " bytes of key 0x%08x",
			   range->length, where, region->grant.length, key);
}

static bool
grants(struct lane *lane, struct region *region, const struct accessor *by,
       const struct ibv_sge *range, unsigned int access)
{
	uint32_t key = range->lkey;

	if (region == NULL || (!region->is_window && region->grant.key != key))
		return lane_refuse(lane, "key 0x%08x is not registered", key);
	if (region->is_window &&
	    !window_is_open_to(lane, container_of(region, struct net_mw, region), by, key, access))
		return false;
	if (region->grant.pd != by->pd)
		return lane_refuse(lane, "key 0x%08x belongs to pd %u, not to pd %u", key,
				   region->grant.pd->obj.res.id, by->pd->obj.res.id);
	if ((region->grant.access & access) != access)
		return lane_refuse(lane, "key 0x%08x lacks the right %s", key,
				   region_access_name(access & ~region->grant.access));
	if (!grant_contains(&region->grant, range->addr, range->length))
		return refuse_outside(lane, region, range, key);
	if (grant_locate(&region->grant, range->addr) == 0)
		return lane_refuse(lane, "the address used with key 0x%08x is NULL", key);
	return true;
}

const struct region *
region_granting_slowly(struct lane *lane, const struct accessor *by, const struct ibv_sge *range,
		       unsigned int access)
{
	struct region *region = region_named(lane_transport(lane), range->lkey);

	return grants(lane, region, by, range, access) ? region : NULL;
}
