/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The ICRC on 256-bit vectors, with VPCLMULQDQ. */

#include <immintrin.h>

#include "wire/icrc_kernel.h"

#define KERNEL_TARGET __attribute__((target("avx2,pclmul,vpclmulqdq")))

typedef uint64_t block __attribute__((vector_size(16)));
typedef uint64_t vector __attribute__((vector_size(32)));

static inline KERNEL_TARGET vector
repeat(block lane)
{
	return (vector)_mm256_broadcastsi128_si256((__m128i)lane);
}

static inline KERNEL_TARGET block
narrow(vector lanes)
{
	return (block)(_mm256_castsi256_si128((__m256i)lanes) ^
		       _mm256_extracti128_si256((__m256i)lanes, 1));
}

static inline KERNEL_TARGET block
multiply_first(block one, block other)
{
	return (block)_mm_clmulepi64_si128((__m128i)one, (__m128i)other, 0x00);
}

static inline KERNEL_TARGET vector
multiply(vector words, vector weights)
{
	return (vector)(_mm256_clmulepi64_epi128((__m256i)words, (__m256i)weights, 0x00) ^
			_mm256_clmulepi64_epi128((__m256i)words, (__m256i)weights, 0x11));
}

#include "wire/icrc_clmul.h"

/* Unlike rte_cpu_get_flag_enabled(), this reports AVX2 only if the OS saves its registers. */
static bool
usable(void)
{
	__builtin_cpu_init();
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("pclmul") &&
	       __builtin_cpu_supports("vpclmulqdq");
}

const struct icrc_kernel icrc_vpclmul_kernel = {
	.name = "vpclmulqdq",
	.usable = usable,
	.begin_ipv4 = begin_ipv4,
	.begin_ipv6 = begin_ipv6,
	.sum_packets = sum_packets,
	.sum = sum,
	.sum_ahead = sum_ahead,
	.copy = copy,
};
