/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_REGION_H
#define NET_RDMA_TRANSPORT_REGION_H

/*
 * From keys to memory. What is found holds only until the lane drops its lock or borrows another,
 * so each packet looks again. A refusal leaves its reason in the lane's refusal.
 */

#include <limits.h>

#include "direct/layout.h"
#include "transport/context.h"
#include "transport/loan.h"
#include "transport/user_memory.h"

enum {
	KEY_TAG_BITS = 8,
	KEY_TAG_MASK = (1 << KEY_TAG_BITS) - 1,
	ACCESS_LOCAL_READ = 0, /* every region allows it */
	ACCESS_REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* On whose behalf a key is used. */
struct accessor {
	const struct prdma_pd *pd;
	uint32_t qpn;
};

/* What a key grants. */
struct grant {
	uint32_t key;
	unsigned int access;
	const struct prdma_pd *pd;
	uint64_t iova;
	uint64_t length;
	uintptr_t base;
};

/* A key is its entry's id, above a tag. Unless it was chosen, all 32 bits are random. */
struct region {
	struct id_entry entry;
	bool is_window; /* and so the rest may be read only under the window's lock */
	struct grant grant;
	struct memory_watch *watch; /* NULL if it follows the mapping, or is of our own memory */
	struct loan_book *loans;    /* NULL if it is always copied */
};

/* As the count of a region's windows: none, and none may be bound. */
#define REGION_SEALED UINT_MAX

struct net_mr {
	struct prdma_mr core;
	struct region region;
	atomic_uint windows;
	atomic_uint short_sends;   /* that have asked what kind of memory it is */
	_Atomic direct_ref shared; /* 0 unless other processes can see its grant */
};

struct net_mw {
	struct prdma_mw core;
	struct region region;
	struct fair_lock lock;
	struct net_mr *bound_to; /* NULL while it grants nothing */
	uint32_t qpn;		 /* for type 2, the QP that bound it */
};

struct window_binding {
	uint64_t length;
	uint32_t region_key;
	uint32_t access;
};

int net_reg_mr(struct prdma_mr *mr);
int net_rereg_mr(struct prdma_mr *mr, const struct prdma_mr_spec *spec, unsigned int flags);
int net_dereg_mr(struct prdma_mr *mr);
int net_advise_mr(struct prdma_pd *pd, enum ibv_advise_mr_advice advice,
		  const struct ibv_sge *range);
int region_publish(struct transport *transport, struct region *region);

/* window.c */
int net_alloc_mw(struct prdma_mw *mw);
int net_dealloc_mw(struct prdma_mw *mw);
bool window_bind(struct lane *lane, const struct accessor *by, uint32_t new_key, uint64_t addr,
		 const struct window_binding *binding);
bool window_invalidate(struct lane *lane, const struct accessor *by, uint32_t key);

const char *region_access_name(unsigned int access);

/* region_granting() for windows, for displaced keys, and for whatever is to be refused. */
const struct region *region_granting_slowly(struct lane *lane, const struct accessor *by,
					    const struct ibv_sge *range, unsigned int access);

/* Whatever has a key's index, unless it is displaced. The tag is yet to be compared. */
static inline struct region *
region_at(struct transport *transport, uint32_t key)
{
	return (struct region *)id_table_find_in_slot(&transport->keys, key >> KEY_TAG_BITS);
}

/* The same, but a displaced region with that very key comes first. */
static inline struct region *
region_named(struct transport *transport, uint32_t key)
{
	struct id_entry *entry = id_table_find_displaced(&transport->keys, key);

	return entry != NULL ? (struct region *)entry : region_at(transport, key);
}

/* An address below the region wraps to a huge offset, and no sum here can overflow. */
static inline bool
grant_contains(const struct grant *grant, uint64_t addr, uint64_t length)
{
	uint64_t offset = addr - grant->iova;

	return offset <= grant->length && length <= grant->length - offset;
}

static inline uintptr_t
grant_locate(const struct grant *grant, uint64_t addr)
{
	return grant->base + (addr - grant->iova);
}

/* The whole check of a range that is not empty, for the wire and for the direct path. */
static inline bool
grant_covers(const struct grant *grant, const struct prdma_pd *pd, const struct ibv_sge *range,
	     unsigned int access)
{
	return grant->key == range->lkey && grant->pd == pd && (grant->access & access) == access &&
	       grant_contains(grant, range->addr, range->length) &&
	       grant_locate(grant, range->addr) != 0;
}

static inline struct span
region_span(const struct region *region, uint64_t addr, uint32_t len)
{
	return (struct span){(uint8_t *)grant_locate(&region->grant, addr), len, region->watch};
}

/* The region of a range that is not empty, or NULL if its key does not grant this access to it. */
static inline const struct region *
region_granting(struct lane *lane, const struct accessor *by, const struct ibv_sge *range,
		unsigned int access)
{
	const struct region *region = region_at(lane_transport(lane), range->lkey);

	if (likely(region != NULL && !region->is_window &&
		   grant_covers(&region->grant, by->pd, range, access)))
		return region;
	return region_granting_slowly(lane, by, range, access);
}

/* Maps "len" bytes from "offset" on, of a list that has them. An empty range needs no key. */
static inline bool
region_map_list(struct lane *lane, const struct accessor *by, const struct ibv_sge *list,
		uint32_t offset, uint32_t len, unsigned int access, struct spans *spans)
{
	spans->count = 0;
	for (const struct ibv_sge *sge = list; len != 0; sge++) {
		const struct region *region;
		uint32_t piece;

		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}
		region = region_granting(lane, by, sge, access);
		if (unlikely(region == NULL))
			return false;
		piece = RTE_MIN(len, sge->length - offset);
		spans->piece[spans->count++] = region_span(region, sge->addr + offset, piece);
		len -= piece;
		offset = 0;
	}
	return true;
}

/* Copies "len" bytes into a local list, from "offset" on. */
static inline bool
region_scatter(struct lane *lane, const struct accessor *by, const struct ibv_sge *list,
	       uint32_t offset, const void *data, uint32_t len)
{
	struct spans to;

	return region_map_list(lane, by, list, offset, len, IBV_ACCESS_LOCAL_WRITE, &to) &&
	       user_write(lane, &to, data);
}

#endif /* NET_RDMA_TRANSPORT_REGION_H */
