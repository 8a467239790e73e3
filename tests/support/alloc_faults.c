/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdatomic.h>

#include <rte_mbuf.h>
#include <rte_ring.h>

#include "base/log.h"
#include "base/mem.h"
#include "support/alloc_faults.h"

/* Relaxed throughout: ordering threads here would hide the library's races from the sanitizer. */
#define GET(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define SET(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)
#define ADD(variable, value) atomic_fetch_add_explicit(&(variable), value, memory_order_relaxed)

static atomic_long countdown;
static atomic_bool fired;
static atomic_long live;
static atomic_ulong total;
static atomic_ulong refused;
static _Thread_local struct alloc_request last_request;

void
alloc_fail_nth(unsigned int n)
{
	if (n != 0)
		SET(fired, false);
	SET(countdown, n);
}

bool
alloc_fault_fired(void)
{
	return GET(fired);
}

long
alloc_live(void)
{
	return GET(live);
}

unsigned long
alloc_total(void)
{
	return GET(total);
}

unsigned long
alloc_refused(void)
{
	return GET(refused);
}

struct alloc_request
alloc_last_request(void)
{
	return last_request;
}

static bool
must_fail(void)
{
	if (GET(countdown) <= 0 || ADD(countdown, -1) != 1)
		return false;
	SET(fired, true);
	return true;
}

static void *
count_allocation(void *block)
{
	if (block != NULL) {
		ADD(live, 1);
		ADD(total, 1);
	} else {
		ADD(refused, 1);
	}
	return block;
}

static void
count_free(const void *block)
{
	if (block != NULL)
		ADD(live, -1);
}

/* The linker's --wrap sends calls of f to __wrap_f, and calls of __real_f to f. */
#define WRAPPED(function) extern __typeof__(function) __real_##function, __wrap_##function

WRAPPED(prdma_mem_alloc);
WRAPPED(prdma_mem_free);
WRAPPED(prdma_mem_alloc_array);
WRAPPED(prdma_mem_free_array);
WRAPPED(rte_pktmbuf_pool_create);
WRAPPED(rte_mempool_create);
WRAPPED(rte_mempool_free);
WRAPPED(rte_ring_create);
WRAPPED(rte_ring_free);

void *
__wrap_prdma_mem_alloc(const char *what, size_t size, int node)
{
	if (must_fail())
		return REFUSE_NULL(ENOMEM, "no memory for %s (injected)", what);
	last_request = (struct alloc_request){__real_prdma_mem_alloc(what, size, node), size, node};
	return count_allocation(last_request.block);
}

void
__wrap_prdma_mem_free(void *block)
{
	count_free(block);
	__real_prdma_mem_free(block);
}

void *
__wrap_prdma_mem_alloc_array(const char *what, size_t size, int node)
{
	if (must_fail())
		return REFUSE_NULL(ENOMEM, "no memory for %s (injected)", what);
	return count_allocation(__real_prdma_mem_alloc_array(what, size, node));
}

void
__wrap_prdma_mem_free_array(void *array, size_t size)
{
	count_free(array);
	__real_prdma_mem_free_array(array, size);
}

struct rte_mempool *
__wrap_rte_pktmbuf_pool_create(const char *name, unsigned int n, unsigned int cache_size,
			       uint16_t priv_size, uint16_t data_room_size, int socket_id)
{
	if (must_fail())
		return null_with_errno(-ENOMEM);
	return count_allocation(__real_rte_pktmbuf_pool_create(name, n, cache_size, priv_size,
							       data_room_size, socket_id));
}

struct rte_mempool *
__wrap_rte_mempool_create(const char *name, unsigned int n, unsigned int elt_size,
			  unsigned int cache_size, unsigned int private_data_size,
			  rte_mempool_ctor_t *mp_init, void *mp_init_arg,
			  rte_mempool_obj_cb_t *obj_init, void *obj_init_arg, int socket_id,
			  unsigned int flags)
{
	if (must_fail())
		return null_with_errno(-ENOMEM);
	return count_allocation(
		__real_rte_mempool_create(name, n, elt_size, cache_size, private_data_size, mp_init,
					  mp_init_arg, obj_init, obj_init_arg, socket_id, flags));
}

void
__wrap_rte_mempool_free(struct rte_mempool *pool)
{
	count_free(pool);
	__real_rte_mempool_free(pool);
}

struct rte_ring *
__wrap_rte_ring_create(const char *name, unsigned int count, int socket_id, unsigned int flags)
{
	if (must_fail())
		return null_with_errno(-ENOMEM);
	return count_allocation(__real_rte_ring_create(name, count, socket_id, flags));
}

void
__wrap_rte_ring_free(struct rte_ring *ring)
{
	count_free(ring);
	__real_rte_ring_free(ring);
}
