/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include <criterion/criterion.h>
#include <rte_malloc.h>

#include "base/mem.h"
#include "support/alloc_faults.h"
#include "support/log.h"
#include "support/memory_cap.h"

#ifdef MEMORY_CAP_HOLDS

enum {
	FOR_THE_TEST = 256 << 10
};

static struct rlimit uncapped;

/* The heap is mapped whole at the start, where no limit sees it. Taking it touches no page. */
static void
fill_eal_heap(void)
{
	for (size_t size = (size_t)1 << 30; size >= RTE_CACHE_LINE_SIZE; size /= 2)
		while (rte_malloc("ballast", size, 0) != NULL)
			continue;
	/* The library says once that the heap is full. */
	prdma_mem_free(prdma_mem_alloc("a first block", 1, SOCKET_ID_ANY));
}

static size_t
data_size(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	do
		cr_assert(status != NULL && fgets(line, sizeof(line), status) != NULL);
	while (strncmp(line, "VmData:", strlen("VmData:")) != 0);
	fclose(status);
	return strtoul(line + strlen("VmData:"), NULL, 10) * 1024;
}

void
memory_cap_set(size_t bytes)
{
	struct rlimit cap;

	fill_eal_heap();
	log_clear();
	malloc_trim(0);
	cr_assert_eq(getrlimit(RLIMIT_DATA, &uncapped), 0);
	cap = (struct rlimit){data_size() + bytes + FOR_THE_TEST, uncapped.rlim_max};
	cr_assert_eq(setrlimit(RLIMIT_DATA, &cap), 0);
}

void
memory_cap_lift(void)
{
	cr_assert_eq(setrlimit(RLIMIT_DATA, &uncapped), 0);
	cr_assert_eq(alloc_refused(), 0, "%lu allocations met the cap", alloc_refused());
}

#else

void
memory_cap_set(size_t bytes __rte_unused)
{
	log_clear();
}

void
memory_cap_lift(void)
{
	cr_assert_eq(alloc_refused(), 0);
}

#endif
