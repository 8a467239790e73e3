/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SUPPORT_ALLOC_FAULTS_H
#define TESTS_SUPPORT_ALLOC_FAULTS_H

/*
 * Counts allocations, and fails one on demand. It sees every block from base/mem.h, mbuf pool and
 * ring that the library or a test makes, but none that DPDK makes for itself.
 */

#include <stdbool.h>
#include <stddef.h>

/* The nth allocation from now, counting from 1, fails as the real one would. 0 disarms. */
void alloc_fail_nth(unsigned int n);

/* Whether the failure that was last asked for has happened. Disarming does not change it. */
bool alloc_fault_fired(void);

/* Allocations not yet freed, and all that ever succeeded. */
long alloc_live(void);
unsigned long alloc_total(void);

/* Allocations that failed without being told to. */
unsigned long alloc_refused(void);

/* What this thread last asked of prdma_mem_alloc(), and got. */
struct alloc_request {
	void *block;
	size_t size;
	int node;
};

struct alloc_request alloc_last_request(void);

#endif /* TESTS_SUPPORT_ALLOC_FAULTS_H */
