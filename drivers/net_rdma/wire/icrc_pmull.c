/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The ICRC on Arm's 128-bit vectors, with PMULL. */

#include <arm_neon.h>
#include <sys/auxv.h>

#include "wire/icrc_kernel.h"

#ifdef __clang__
#define KERNEL_TARGET __attribute__((target("crypto")))
#else
#define KERNEL_TARGET __attribute__((target("+crypto")))
#endif

typedef uint64_t block __attribute__((vector_size(16)));
typedef block vector;

static inline KERNEL_TARGET vector
repeat(block lane)
{
	return lane;
}

static inline KERNEL_TARGET block
narrow(vector lanes)
{
	return lanes;
}

static inline KERNEL_TARGET block
multiply_first(block one, block other)
{
	return (block)vreinterpretq_u64_p128(vmull_p64(one[0], other[0]));
}

static inline KERNEL_TARGET vector
multiply(vector words, vector weights)
{
	return multiply_first(words, weights) ^ (vector)vreinterpretq_u64_p128(vmull_high_p64(
							(poly64x2_t)words, (poly64x2_t)weights));
}

#include "wire/icrc_clmul.h"

static bool
usable(void)
{
	return (getauxval(AT_HWCAP) & HWCAP_PMULL) != 0;
}

const struct icrc_kernel icrc_pmull_kernel = {
	.name = "pmull",
	.usable = usable,
	.begin_ipv4 = begin_ipv4,
	.begin_ipv6 = begin_ipv6,
	.sum_packets = sum_packets,
	.sum = sum,
	.sum_ahead = sum_ahead,
	.copy = copy,
};
