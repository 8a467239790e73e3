/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_RANDOM_H
#define PRDMA_BASE_RANDOM_H

/* Numbers that replay from a seed, and hide nothing. rte_rand()'s one seed is not ours to set. */

#include <stdint.h>

/* Knuth's 64-bit LCG. */
static inline uint32_t
random_draw(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state >> 32;
}

/* What a draw is below, in that percentage of cases. */
static inline uint64_t
random_share(double percent)
{
	return (uint64_t)(percent / 100 * 0x1p32);
}

#endif /* PRDMA_BASE_RANDOM_H */
