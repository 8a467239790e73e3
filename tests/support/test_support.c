/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Other tests would pass without checking anything if these helpers did not work. */

#include <sched.h>
#include <string.h>
#include <unistd.h>

#include <criterion/criterion.h>
#include <rte_eal.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include "base/log.h"
#include "base/mem.h"
#include "support/alloc_faults.h"
#include "support/eal.h"
#include "support/log.h"
#include "support/memory_cap.h"

Test(support, the_eal_leaves_no_files_and_does_not_pin_the_thread)
{
	cpu_set_t before, after;

	cr_assert_eq(sched_getaffinity(0, sizeof(before), &before), 0);
	eal_start();
	eal_start();
	cr_assert_eq(sched_getaffinity(0, sizeof(after), &after), 0);
	cr_assert(CPU_EQUAL(&before, &after));
	cr_assert_neq(access(rte_eal_get_runtime_dir(), F_OK), 0);
}

Test(support, the_log_is_captured, .init = eal_start)
{
	PRDMA_LOG(ERR, "one");
	PRDMA_LOG(ERR, "two");
	cr_assert_str_eq(log_text(), "prdma: one\nprdma: two\n");
	log_clear();
	cr_assert_str_empty(log_text());
}

Test(support, each_kind_of_allocation_is_counted_and_can_fail, .init = eal_start)
{
	for (unsigned int n = 1; n <= 5; n++) {
		void *blocks[4];

		alloc_fail_nth(n);
		blocks[0] = prdma_mem_alloc("a block", 8, SOCKET_ID_ANY);
		blocks[1] = prdma_mem_alloc_array("an array", 8, SOCKET_ID_ANY);
		blocks[2] = rte_pktmbuf_pool_create("pool", 7, 0, 0, 256, SOCKET_ID_ANY);
		blocks[3] = rte_ring_create("ring", 8, SOCKET_ID_ANY, 0);
		for (unsigned int i = 0; i < RTE_DIM(blocks); i++)
			cr_assert_eq(blocks[i] == NULL, i + 1 == n);
		cr_assert_eq(alloc_fault_fired(), n <= 4);
		cr_assert_eq(alloc_live(), n <= 4 ? 3 : 4);

		prdma_mem_free(blocks[0]);
		prdma_mem_free_array(blocks[1], 8);
		rte_mempool_free(blocks[2]);
		rte_ring_free(blocks[3]);
		cr_assert_eq(alloc_live(), 0);
	}
	cr_assert_eq(alloc_total(), 4 * 3 + 4);
}

#ifdef MEMORY_CAP_HOLDS
Test(support, a_memory_cap_refuses_what_would_pass_it, .init = eal_start)
{
	static void *blocks[1024];
	unsigned int count = 0;

	memory_cap_set(1 << 20);
	while (count < RTE_DIM(blocks) &&
	       (blocks[count] = prdma_mem_alloc("a block", 16 << 10, SOCKET_ID_ANY)) != NULL)
		count++;
	for (unsigned int i = 0; i < count; i++)
		prdma_mem_free(blocks[i]);
	cr_assert(count >= 64 && count < 128, "%u blocks", count);
	cr_assert_eq(alloc_refused(), 1);
}
#endif
