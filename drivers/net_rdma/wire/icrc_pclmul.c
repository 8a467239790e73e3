/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The ICRC on 128-bit vectors, with PCLMULQDQ. */

#include <immintrin.h>

#include "wire/icrc_kernel.h"

#define KERNEL_TARGET __attribute__((target("sse4.1,pclmul")))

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
	return (block)_mm_clmulepi64_si128((__m128i)one, (__m128i)other, 0x00);
}

static inline KERNEL_TARGET vector
multiply(vector words, vector weights)
{
	return multiply_first(words, weights) ^
	       (vector)_mm_clmulepi64_si128((__m128i)words, (__m128i)weights, 0x11);
}

#include "wire/icrc_clmul.h"

static bool
usable(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("sse4.1") && __builtin_cpu_supports("pclmul");
}

const struct icrc_kernel icrc_pclmul_kernel = {
	.name = "pclmulqdq",
	.usable = usable,
	.begin_ipv4 = begin_ipv4,
	.begin_ipv6 = begin_ipv6,
	.sum_packets = sum_packets,
	.sum = sum,
	.sum_ahead = sum_ahead,
	.copy = copy,
};
