/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_GUARDED_H
#define TESTS_FUZZ_GUARDED_H

/*
 * Memory to register. Every byte that the device has no right to write holds a known value, and
 * every byte that it has no right to read is poisoned too. So ASan stops a stray access where it
 * happens, and the values show a write that ASan did not see.
 */

#include <prdma.h>

#include "fuzz.h"

struct piece {
	uint8_t *bytes; /* NULL unless it is lent */
	uint32_t length;
	bool writable;
};

/* False when there is none left. No byte is lent twice for one input. */
bool guarded_lend(struct piece *piece, uint32_t length, bool writable);
void guarded_take_back(struct piece *piece);

/* The address by which keys reach it, which is the same in every run. */
uint64_t guarded_iova(const struct piece *piece);
/* With NULL, all of the memory, as programs register a pool. */
struct prdma_mr *guarded_register(struct prdma_pd *pd, const struct piece *piece,
				  unsigned int access);

/* After all has been taken back: requires that no other byte has changed. */
void guarded_check(void);

#endif /* TESTS_FUZZ_GUARDED_H */
