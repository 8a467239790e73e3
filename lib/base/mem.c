/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <limits.h>
#include <numaif.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_malloc.h>
#include <rte_memory.h>

#include "base/eal.h"
#include "base/log.h"
#include "base/mem.h"

/* The sanitizers see neither a use after rte_free() nor that a block has changed hands. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define USE_LIBC_HEAP 1
#elif defined(__has_feature)
#define USE_LIBC_HEAP (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define USE_LIBC_HEAP 0
#endif

#if USE_LIBC_HEAP
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#endif

static void *
libc_zalloc(const char *what, size_t size)
{
	void *block;

	if (posix_memalign(&block, RTE_CACHE_LINE_SIZE, size) != 0)
		return REFUSE_NULL(ENOMEM, "no memory for %s (%zu bytes)", what, size);
	return memset(block, 0, size);
}

/* Without hugepages the EAL heap is fixed, by default at room for a fraction of our limits. */
static void *
heap_zalloc(const char *what, size_t size, int node)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;

	if (!USE_LIBC_HEAP && node != PRDMA_OUTSIDE_EAL_HEAP && eal_is_running()) {
		void *block = rte_zmalloc_socket("prdma", size, RTE_CACHE_LINE_SIZE, node);

		if (block != NULL)
			return block;
		if (!atomic_flag_test_and_set(&warned))
			PRDMA_LOG(NOTICE,
				  "the EAL heap is full, so objects now come from malloc() and may "
				  "be on any NUMA node: give it more with -m or --socket-mem");
	}
	return libc_zalloc(what, size);
}

static void
heap_free(void *block)
{
	if (!USE_LIBC_HEAP && eal_is_running() && block != NULL &&
	    rte_mem_virt2memseg_list(block) != NULL)
		rte_free(block);
	else
		free(block);
}

void *
prdma_mem_alloc(const char *what, size_t size, int node)
{
	return heap_zalloc(what, size, node);
}

void
prdma_mem_free(void *block)
{
	heap_free(block);
}

/*
 * Containers may forbid mbind(), and the memory works wherever it lies. libnuma's own allocators
 * would print the refusal.
 */
static void
prefer_node(void *pages, size_t size, int node)
{
	unsigned long mask;

	if (node < 0 || (size_t)node >= sizeof(mask) * CHAR_BIT)
		return;
	mask = 1UL << node;
	if (mbind(pages, size, MPOL_PREFERRED, &mask, sizeof(mask) * CHAR_BIT + 1, 0) != 0)
		PRDMA_LOG(DEBUG, "cannot place memory on NUMA node %d: %s", node, strerror(errno));
}

void *
prdma_mem_alloc_array(const char *what, size_t size, int node)
{
	void *pages;

	if (size < PRDMA_MAPPED_ARRAY_MIN)
		return heap_zalloc(what, size, node);
	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pages == MAP_FAILED)
		return REFUSE_NULL(ENOMEM, "no memory for %s (%zu bytes): mmap: %s", what, size,
				   strerror(errno));
	prefer_node(pages, size, node);
	return pages;
}

void
prdma_mem_free_array(void *array, size_t size)
{
	if (size < PRDMA_MAPPED_ARRAY_MIN)
		heap_free(array);
	else if (array != NULL)
		munmap(array, size);
}

void
mem_mark_usable(void *start, size_t size)
{
	ASAN_UNPOISON_MEMORY_REGION(start, size);
}

void
mem_mark_unusable(void *start, size_t size)
{
	ASAN_POISON_MEMORY_REGION(start, size);
}
