/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "mad/buffer.h"
#include "base/eal.h"

static_assert(offsetof(struct mad_buffer, data) ==
		      offsetof(struct mad_buffer, grh) + sizeof(struct ibv_grh),
	      "a receive fills the two as one");

static const struct {
	const char *name;
	const char *setting;
	uint32_t room;
} kinds[MAD_POOLS] = {
	[MAD_POOL_REGULAR] = {"regular", "mad_pool", PRDMA_MAD_SIZE},
	[MAD_POOL_JUMBO] = {"jumbo", "mad_jumbo_pool", PRDMA_JUMBO_MAD_SIZE},
};

static int
create(struct mad_pools *pools, enum mad_pool pool, uint32_t count, int numa_node)
{
	int error;

	pools->pools[pool] =
		eal_pool_create(count, sizeof(struct mad_buffer) + kinds[pool].room, numa_node);
	if (pools->pools[pool] != NULL)
		return 0;
	error = rte_errno;
	if (error == ENOMEM)
		return REFUSE(ENOMEM,
			      "no memory for %u %s MADs: give the EAL more with -m, or lower %s",
			      count, kinds[pool].name, kinds[pool].setting);
	return REFUSE(error, "cannot make a pool of MADs: %s", rte_strerror(error));
}

int
mad_pools_create(struct mad_pools *pools, const struct prdma_mad_config *config, bool jumbo,
		 int numa_node)
{
	int ret = create(pools, MAD_POOL_REGULAR, config->pool, numa_node);

	return ret == 0 && jumbo ? create(pools, MAD_POOL_JUMBO, config->jumbo_pool, numa_node) :
				   ret;
}

static void
reveal_chunk(struct rte_mempool *pool __rte_unused, void *arg __rte_unused,
	     struct rte_mempool_memhdr *chunk, unsigned int index __rte_unused)
{
	mem_mark_usable(chunk->addr, chunk->len);
}

void
mad_pools_free(struct mad_pools *pools)
{
	for (enum mad_pool kind = 0; kind < MAD_POOLS; kind++) {
		struct rte_mempool *pool = pools->pools[kind];

		if (pool == NULL)
			continue;
		if (!rte_mempool_full(pool))
			PRDMA_LOG(ERR, "%u %s MADs were never freed",
				  rte_mempool_in_use_count(pool), kinds[kind].name);
		rte_mempool_mem_iter(pool, reveal_chunk, NULL);
		eal_pool_free(pool);
	}
}

static void
widen(struct rte_mempool *pool __rte_unused, void *arg, struct rte_mempool_memhdr *chunk,
      unsigned int index __rte_unused)
{
	uintptr_t *bounds = arg;

	bounds[0] = RTE_MIN(bounds[0], (uintptr_t)chunk->addr);
	bounds[1] = RTE_MAX(bounds[1], (uintptr_t)chunk->addr + chunk->len);
}

void
mad_pools_span(struct mad_pools *pools, void **start, size_t *length)
{
	uintptr_t bounds[] = {UINTPTR_MAX, 0};

	for (enum mad_pool kind = 0; kind < MAD_POOLS; kind++)
		if (pools->pools[kind] != NULL)
			rte_mempool_mem_iter(pools->pools[kind], widen, bounds);
	*start = (void *)bounds[0];
	*length = bounds[1] - bounds[0];
}

struct mad_buffer *
mad_buffer_alloc(struct mad_pools *pools, enum mad_pool pool)
{
	struct mad_buffer *buffer;

	if (rte_mempool_get(pools->pools[pool], (void **)&buffer) != 0) {
		pools->found_empty[pool]++;
		return NULL;
	}
	mem_mark_usable(buffer, sizeof(*buffer) + kinds[pool].room);
	*buffer = (struct mad_buffer){.jumbo = pool == MAD_POOL_JUMBO};
	return buffer;
}

bool
mad_pool_has_buffer(const struct mad_pools *pools, enum mad_pool pool)
{
	return !rte_mempool_empty(pools->pools[pool]);
}

void
mad_buffer_free(struct mad_pools *pools, struct mad_buffer *buffer)
{
	enum mad_pool pool = buffer->jumbo ? MAD_POOL_JUMBO : MAD_POOL_REGULAR;

	mad_buffer_move(buffer, NULL);
	if (buffer->ah != NULL)
		prdma_destroy_ah(buffer->ah);
	mem_mark_unusable(buffer, sizeof(*buffer) + kinds[pool].room);
	rte_mempool_put(pools->pools[pool], buffer);
}

void
mad_buffer_fill(struct mad_buffer *buffer, const void *mad, uint32_t length)
{
	memcpy(buffer->data, mad, length);
	buffer->length = length;
	if (mad_header(buffer)->base_version != PRDMA_JUMBO_BASE_VERSION) {
		memset(buffer->data + length, 0, PRDMA_MAD_SIZE - length);
		buffer->length = PRDMA_MAD_SIZE;
	}
}
