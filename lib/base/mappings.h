/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_MAPPINGS_H
#define PRDMA_BASE_MAPPINGS_H

/* What the kernel says about a process's address space. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The addresses from "start" up to, but not including, "end". */
struct address_range {
	uintptr_t start;
	uintptr_t end;
};

struct mapping {
	struct address_range range;
	bool is_writable;
	bool is_shared;
	uint64_t offset;
	dev_t device;
	uint64_t inode;
	char name[256]; /* cut short if it is longer */
};

/* The mapping of another process that holds all of those pages, if one does. */
bool mapping_find(pid_t thread, struct address_range pages, struct mapping *mapping);

/* The rest is about this process. */

/* The pages that hold those bytes. */
struct address_range pages_of(uintptr_t addr, size_t length);

/* Faults the pages in. False if one is not mapped, lacks the right, or has no memory behind it. */
bool pages_populate(struct address_range pages, bool for_writing);

/* Whether pages_populate() would succeed, as Linux's pinning would. It spares a large range. */
bool pages_are_usable(struct address_range pages, bool for_writing);

/* Whether one may be the process's own, which discarding loses, and not a file's or a shared one.
 */
bool pages_may_be_copies(struct address_range pages);

/* Whether another process or a file may have one too. */
bool pages_may_be_shared(struct address_range pages);

/* Those before the first that is mapped. */
struct address_range pages_unmapped_at_start(struct address_range pages);

/*
 * The pages of the System V segment at that address. Without /proc, or a descriptor to read it by,
 * it returns false, and gives all that are mapped from there on without a gap.
 */
bool segment_find(uintptr_t start, struct address_range *pages);

#endif /* PRDMA_BASE_MAPPINGS_H */
