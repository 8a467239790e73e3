/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/device_memory.h"
#include "direct/direct.h"
#include "transport/context.h"

enum {
	LEAST_ALIGNMENT = 8 /* for atomics */
};

/* A mapped array starts on a page, which satisfies any alignment. */
static size_t
mapped_size(const struct dm_arena *arena)
{
	return RTE_MAX(arena->size, (size_t)PRDMA_MAPPED_ARRAY_MIN);
}

void
dm_arena_init(struct dm_arena *arena, size_t size)
{
	pthread_mutex_init(&arena->lock, NULL);
	TAILQ_INIT(&arena->blocks);
	arena->size = size;
}

void
dm_arena_fini(struct dm_arena *arena)
{
	pthread_mutex_destroy(&arena->lock);
}

/* In the direct path's arena if there is one, where other processes can map it. */
static void
open_memory(struct transport *transport)
{
	struct dm_arena *arena = &transport->arena;
	size_t size = mapped_size(arena);

	arena->shared = transport->direct != NULL ? direct_alloc(transport->direct, size) : 0;
	arena->memory =
		arena->shared != 0 ?
			direct_at(&transport->direct->self, arena->shared, size) :
			prdma_mem_alloc_array("device memory", size, transport->core.numa_node);
}

static void
close_memory(struct transport *transport)
{
	struct dm_arena *arena = &transport->arena;

	if (arena->shared != 0)
		direct_free(transport->direct, arena->shared, mapped_size(arena));
	else
		prdma_mem_free_array(arena->memory, mapped_size(arena));
	arena->memory = NULL;
}

static int
place(struct dm_arena *arena, struct net_dm *dm, size_t alignment)
{
	const struct prdma_device *dev = dm->core.obj.dev;
	size_t length = dm->core.length, offset = 0;
	struct net_dm *next;

	TAILQ_FOREACH(next, &arena->blocks, link) {
		if (offset <= next->offset && length <= next->offset - offset)
			break;
		offset = RTE_ALIGN_CEIL(next->offset + next->core.length, alignment);
	}
	if (offset > arena->size || length > arena->size - offset)
		return REFUSE(ENOMEM,
			      "%s: no room for %zu bytes of device memory: max_dm_size is %zu",
			      dev->name, length, arena->size);
	if (arena->memory == NULL)
		open_memory(transport_of(dm->core.obj.dev));
	if (arena->memory == NULL)
		return -ENOMEM;

	dm->offset = offset;
	dm->core.memory = memset(arena->memory + offset, 0, length);
	if (next != NULL)
		TAILQ_INSERT_BEFORE(next, dm, link);
	else
		TAILQ_INSERT_TAIL(&arena->blocks, dm, link);
	return 0;
}

int
net_alloc_dm(struct prdma_dm *core, size_t alignment)
{
	struct dm_arena *arena = &transport_of(core->obj.dev)->arena;
	int ret;

	pthread_mutex_lock(&arena->lock);
	ret = place(arena, container_of(core, struct net_dm, core),
		    RTE_MAX(alignment, (size_t)LEAST_ALIGNMENT));
	pthread_mutex_unlock(&arena->lock);
	return ret;
}

int
net_free_dm(struct prdma_dm *core)
{
	struct dm_arena *arena = &transport_of(core->obj.dev)->arena;
	struct net_dm *dm = container_of(core, struct net_dm, core);

	pthread_mutex_lock(&arena->lock);
	TAILQ_REMOVE(&arena->blocks, dm, link);
	if (TAILQ_EMPTY(&arena->blocks))
		close_memory(transport_of(core->obj.dev));
	pthread_mutex_unlock(&arena->lock);
	return 0;
}
