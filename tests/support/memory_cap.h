/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SUPPORT_MEMORY_CAP_H
#define TESTS_SUPPORT_MEMORY_CAP_H

/* A limit on the memory that a test's process may take from now on, which the kernel enforces. */

#include <stddef.h>

/* A sanitizer's allocator maps far more than it hands out, so under one these only clear the log.
 */
#if !defined(TEST_WITH_ASAN) && !defined(TEST_WITH_TSAN)
#define MEMORY_CAP_HOLDS
#endif

/*
 * Allows that many more bytes, and 256 KiB for the test itself. It fills the EAL heap for good, so
 * no pool or ring can be made afterwards. It clears the log.
 */
void memory_cap_set(size_t bytes);

/* Asserts that none of the library's allocations has failed. */
void memory_cap_lift(void);

#endif /* TESTS_SUPPORT_MEMORY_CAP_H */
