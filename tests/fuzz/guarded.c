/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdalign.h>
#include <string.h>

#include <sanitizer/asan_interface.h>

#include "guarded.h"
#include "sim/endpoint.h"

enum {
	GUARD = 128,
	ARENA_SIZE = 1 << 20,
	ARENA_IOVA = 0x10000000,
};

static alignas(GUARD) uint8_t arena[ARENA_SIZE];
static size_t used = GUARD;

RTE_INIT(fill_arena)
{
	memset(arena, UNTOUCHED, sizeof(arena));
	ASAN_POISON_MEMORY_REGION(arena, sizeof(arena));
}

bool
guarded_lend(struct piece *piece, uint32_t length, bool writable)
{
	size_t end = RTE_ALIGN_CEIL(used + length, sizeof(uint64_t)) + GUARD;

	if (end > ARENA_SIZE)
		return false;
	*piece = (struct piece){arena + used, length, writable};
	ASAN_UNPOISON_MEMORY_REGION(piece->bytes, length);
	used = end;
	return true;
}

void
guarded_take_back(struct piece *piece)
{
	if (piece->bytes == NULL)
		return;
	if (piece->writable)
		memset(piece->bytes, UNTOUCHED, piece->length);
	ASAN_POISON_MEMORY_REGION(piece->bytes, piece->length);
	piece->bytes = NULL;
}

uint64_t
guarded_iova(const struct piece *piece)
{
	return ARENA_IOVA + (piece->bytes - arena);
}

struct prdma_mr *
guarded_register(struct prdma_pd *pd, const struct piece *piece, unsigned int access)
{
	const struct piece all = {arena, ARENA_SIZE};

	if (piece == NULL)
		piece = &all;
	return made(
		prdma_reg_mr_iova(pd, piece->bytes, piece->length, guarded_iova(piece), access));
}

void
guarded_check(void)
{
	ASAN_UNPOISON_MEMORY_REGION(arena, used);
	require(is_untouched(arena, used), "a stray write has changed registered memory");
	ASAN_POISON_MEMORY_REGION(arena, used);
	used = GUARD;
}
