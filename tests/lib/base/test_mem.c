/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Where the library's memory lies. */

#include <numa.h>
#include <numaif.h>
#include <string.h>
#include <sys/mman.h>

#include <criterion/criterion.h>
#include <rte_lcore.h>
#include <rte_memory.h>

#include <prdma_common.h>

#include "base/log.h"
#include "base/mem.h"
#include "support/eal.h"

enum {
	LARGE = 1 << 20
};

TestSuite(mem, .init = eal_start, .timeout = 60);

Test(mem, arrays_are_aligned_and_zeroed_at_any_size)
{
	static const uint8_t zeroes[LARGE];

	for (size_t size = 1; size <= LARGE; size *= 2) {
		for (int reuse = 0; reuse < 2; reuse++) {
			uint8_t *array = prdma_mem_alloc_array("an array", size, SOCKET_ID_ANY);

			cr_assert_eq((uintptr_t)array % RTE_CACHE_LINE_SIZE, 0);
			cr_assert_eq(memcmp(array, zeroes, size), 0);
			memset(array, 0xff, size);
			prdma_mem_free_array(array, size);
		}
		prdma_mem_free_array(NULL, size);
	}
}

Test(mem, a_block_is_in_the_eal_heap_of_its_node)
{
	const struct rte_memseg_list *segments;
	void *block;

#if defined(TEST_WITH_ASAN) || defined(TEST_WITH_TSAN)
	cr_skip_test("sanitizer builds take blocks from malloc()");
#endif
	block = prdma_mem_alloc("a block", 100, rte_socket_id_by_idx(0));
	segments = rte_mem_virt2memseg_list(block);
	cr_assert_not_null(segments);
	cr_assert_eq(segments->socket_id, rte_socket_id_by_idx(0));
	prdma_mem_free(block);
}

Test(mem, a_block_can_be_kept_out_of_the_eal_heap)
{
	void *block = prdma_mem_alloc("a block", 100, PRDMA_OUTSIDE_EAL_HEAP);

	cr_assert_not_null(block);
	cr_assert_null(rte_mem_virt2memseg_list(block));
	prdma_mem_free(block);
}

Test(mem, a_large_array_is_outside_the_heap_untouched_and_bound_to_its_node)
{
	const int node = (int)rte_socket_id();
	unsigned char resident;
	struct bitmask *nodes;
	void *array;
	int policy;

	if (numa_available() < 0)
		cr_skip_test("this system does not let programs use NUMA");
	array = prdma_mem_alloc_array("an array", LARGE, node);
	cr_assert_null(rte_mem_virt2memseg_list(array));
	cr_assert_eq(mincore(array, 1, &resident), 0);
	cr_assert_eq(resident & 1, 0);

	nodes = numa_allocate_nodemask();
	cr_assert_eq(get_mempolicy(&policy, nodes->maskp, nodes->size + 1, array, MPOL_F_ADDR), 0);
	cr_assert_eq(policy, MPOL_PREFERRED);
	cr_assert(numa_bitmask_weight(nodes) == 1 && numa_bitmask_isbitset(nodes, node));
	numa_free_nodemask(nodes);
	prdma_mem_free_array(array, LARGE);
}

Test(mem, a_failure_says_what_the_memory_was_for)
{
	cr_assert_null(prdma_mem_alloc_array("a vast queue", SIZE_MAX / 2, SOCKET_ID_ANY));
	cr_assert_eq(rte_errno, ENOMEM);
	cr_assert_not_null(strstr(prdma_last_error(), "no memory for a vast queue"));
}
