/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_MEM_H
#define PRDMA_BASE_MEM_H

/*
 * All of prdma's memory other than DPDK's pools and rings. A node is a NUMA node or SOCKET_ID_ANY.
 * "what" completes "no memory for ..." in the reason of a failure.
 */

#include <stddef.h>

/*
 * In place of a node, for small blocks that pile up and that no packet's path reads. They come
 * from the C library: the EAL searches its free lists linearly, so the holes that such blocks leave
 * would slow down every allocation.
 */
#define PRDMA_OUTSIDE_EAL_HEAP (-2)

/* Zeroed and cache-aligned: from the EAL heap, and from the C library once that is full. */
void *prdma_mem_alloc(const char *what, size_t size, int node);
void prdma_mem_free(void *block);

enum {
	PRDMA_MAPPED_ARRAY_MIN = 128 * 1024
};

/*
 * The same for queues and tables. From that size on they are mapped outside the EAL heap, whose
 * size may be fixed, and cost nothing until they are touched.
 */
void *prdma_mem_alloc_array(const char *what, size_t size, int node);
void prdma_mem_free_array(void *array, size_t size);

/* Tells AddressSanitizer, which cannot see into a pool, what is in use. */
void mem_mark_usable(void *start, size_t size);
void mem_mark_unusable(void *start, size_t size);

#endif /* PRDMA_BASE_MEM_H */
