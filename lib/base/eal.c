/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_cycles.h>

#include "base/clock.h"
#include "base/eal.h"
#include "base/log.h"
#include "base/mem.h"

enum {
	CALIBRATION_US = 2000,
	READINGS = 8,
};

struct instant {
	uint64_t ticks;
	uint64_t ns;
};

/* The reading that was least disturbed. */
static struct instant
read_both_clocks(void)
{
	uint64_t narrowest = UINT64_MAX;
	struct instant best = {0};

	for (unsigned int i = 0; i < READINGS; i++) {
		uint64_t before = rte_rdtsc_precise(), ns = system_time(CLOCK_MONOTONIC_RAW);
		uint64_t width = rte_rdtsc_precise() - before;

		if (width < narrowest) {
			narrowest = width;
			best = (struct instant){before + width / 2, ns};
		}
	}
	return best;
}

uint64_t
eal_tsc_hz(void)
{
	struct instant start, end;

	if (eal_is_running())
		return rte_get_tsc_hz();
	start = read_both_clocks();
	do {
		usleep(CALIBRATION_US);
		end = read_both_clocks();
	} while (end.ns - start.ns < MICROSECONDS(CALIBRATION_US));
	return (unsigned __int128)(end.ticks - start.ticks) * SECONDS(1) / (end.ns - start.ns);
}

/* A mempool in ordinary memory, whose driver is a stack. */
struct private_pool {
	struct rte_mempool pool;
	struct rte_mempool_memhdr chunk;
	unsigned int depth;
	void *stack[];
};

static struct private_pool *
private_pool_of(const struct rte_mempool *pool)
{
	return pool->pool_data;
}

static int
prepare_stack(struct rte_mempool *pool __rte_unused)
{
	return -ENOTSUP; /* only create_private_pool() makes these */
}

static int
push(struct rte_mempool *pool, void *const *objects, unsigned int count)
{
	struct private_pool *own = private_pool_of(pool);

	if (own->depth + count > pool->size)
		return -ENOBUFS;
	memcpy(own->stack + own->depth, objects, count * sizeof(*objects));
	own->depth += count;
	return 0;
}

static int
pop(struct rte_mempool *pool, void **objects, unsigned int count)
{
	struct private_pool *own = private_pool_of(pool);

	if (count > own->depth)
		return -ENOENT;
	own->depth -= count;
	memcpy(objects, own->stack + own->depth, count * sizeof(*objects));
	return 0;
}

static unsigned int
count_stack(const struct rte_mempool *pool)
{
	return private_pool_of(pool)->depth;
}

static int stack_index = -1;

/* Only when it is needed: DPDK has room for few of these, and its own drivers nearly fill it. */
static void
register_stack(void)
{
	stack_index = rte_mempool_register_ops(&(struct rte_mempool_ops){
		.name = "prdma_private",
		.alloc = prepare_stack,
		.enqueue = push,
		.dequeue = pop,
		.get_count = count_stack,
	});
}

static struct rte_mempool *
create_private_pool(unsigned int count, unsigned int size, int numa_node)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t stride = RTE_CACHE_LINE_ROUNDUP(size);
	struct private_pool *own;

	pthread_once(&once, register_stack);
	if (stack_index < 0)
		return null_with_errno(stack_index);
	own = prdma_mem_alloc("a pool", sizeof(*own) + count * sizeof(*own->stack), numa_node);
	if (own == NULL)
		return NULL;
	own->chunk.len = count * stride;
	own->chunk.addr = prdma_mem_alloc_array("a pool", own->chunk.len, numa_node);
	if (own->chunk.addr == NULL) {
		prdma_mem_free(own);
		return NULL;
	}
	own->pool.pool_data = own;
	own->pool.ops_index = stack_index;
	own->pool.size = own->pool.populated_size = count;
	own->pool.elt_size = size;
	STAILQ_INIT(&own->pool.mem_list);
	STAILQ_INSERT_TAIL(&own->pool.mem_list, &own->chunk, next);
	while (own->depth < count) {
		own->stack[own->depth] = RTE_PTR_ADD(own->chunk.addr, own->depth * stride);
		own->depth++;
	}
	return &own->pool;
}

struct rte_mempool *
eal_pool_create(unsigned int count, unsigned int size, int numa_node)
{
	static atomic_uint serial;
	char name[RTE_MEMPOOL_NAMESIZE];

	if (!eal_is_running())
		return create_private_pool(count, size, numa_node);
	snprintf(name, sizeof(name), "prdma_%d_p%u", getpid(), atomic_fetch_add(&serial, 1));
	return rte_mempool_create(name, count, size, 0, 0, NULL, NULL, NULL, NULL, numa_node,
				  RTE_MEMPOOL_F_SP_PUT | RTE_MEMPOOL_F_SC_GET |
					  RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

void
eal_pool_free(struct rte_mempool *pool)
{
	if (pool->mz != NULL) {
		rte_mempool_free(pool);
		return;
	}
	prdma_mem_free_array(private_pool_of(pool)->chunk.addr, private_pool_of(pool)->chunk.len);
	prdma_mem_free(private_pool_of(pool));
}
