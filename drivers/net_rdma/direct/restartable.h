/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DIRECT_RESTARTABLE_H
#define NET_RDMA_DIRECT_RESTARTABLE_H

/*
 * Stores that are made only while a word keeps its value, however long their thread is stopped
 * among them. They are restartable sequences (rseq): the kernel sends a thread that has been off
 * its CPU, or has had a signal, back to the look at the word.
 *
 * Each returns false if the word has changed, and may have stored any part by then.
 */

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct proviso {
	const _Atomic uintptr_t *word;
	uintptr_t value;
};

/* On x86-64 with glibc 2.35 or later, and not under Valgrind. */
bool restartable_is_available(void);

bool restartable_copy(struct proviso proviso, void *to, const void *from, size_t length);

/* Of 1, 2, 4 or 8 aligned bytes, whole, and after all that went before. */
bool restartable_store(struct proviso proviso, void *to, uint64_t word, unsigned int size);

#endif /* NET_RDMA_DIRECT_RESTARTABLE_H */
