/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The ICRC on 512-bit vectors. Headers and short payloads are left to the 256-bit kernel. */

#include <immintrin.h>

#include "wire/icrc_kernel.h"

#define KERNEL_TARGET __attribute__((target("avx512f,pclmul,vpclmulqdq")))

typedef uint64_t block __attribute__((vector_size(16)));
typedef uint64_t vector __attribute__((vector_size(64)));

static inline KERNEL_TARGET vector
repeat(block lane)
{
	return (vector)_mm512_broadcast_i32x4((__m128i)lane);
}

static inline KERNEL_TARGET block
narrow(vector lanes)
{
	const __m256i half = _mm512_castsi512_si256((__m512i)lanes) ^
			     _mm512_extracti64x4_epi64((__m512i)lanes, 1);

	return (block)(_mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1));
}

static inline KERNEL_TARGET block
multiply_first(block one, block other)
{
	return (block)_mm_clmulepi64_si128((__m128i)one, (__m128i)other, 0x00);
}

static inline KERNEL_TARGET vector
multiply(vector words, vector weights)
{
	return (vector)(_mm512_clmulepi64_epi128((__m512i)words, (__m512i)weights, 0x00) ^
			_mm512_clmulepi64_epi128((__m512i)words, (__m512i)weights, 0x11));
}

#include "wire/icrc_clmul.h"

/* Wide vectors gain nothing on less, and on some CPUs they lower the clock. */
#define SHORTEST_WIDE 192

_Static_assert(SHORTEST_WIDE > WIDTH, "the begin functions need more than one vector");

static uint32_t
either_begin_ipv4(const uint8_t *ip, size_t len)
{
	return len < SHORTEST_WIDE ? icrc_vpclmul_kernel.begin_ipv4(ip, len) : begin_ipv4(ip, len);
}

static uint32_t
either_begin_ipv6(const uint8_t *ip, size_t len)
{
	return len < SHORTEST_WIDE ? icrc_vpclmul_kernel.begin_ipv6(ip, len) : begin_ipv6(ip, len);
}

static void
either_sum_packets(const struct frame *frames, unsigned int count, size_t ip_offset, size_t len,
		   uint32_t *crcs)
{
	(len < SHORTEST_WIDE ? icrc_vpclmul_kernel.sum_packets : sum_packets)(frames, count,
									      ip_offset, len, crcs);
}

static uint32_t
either_sum(uint32_t crc, const void *data, size_t len)
{
	return len < SHORTEST_WIDE ? icrc_vpclmul_kernel.sum(crc, data, len) : sum(crc, data, len);
}

static uint32_t
either_copy(uint32_t crc, void *dst, const void *src, size_t len)
{
	return len < SHORTEST_WIDE ? icrc_vpclmul_kernel.copy(crc, dst, src, len) :
				     copy(crc, dst, src, len);
}

static bool
usable(void)
{
	return icrc_vpclmul_kernel.usable() && __builtin_cpu_supports("avx512f");
}

const struct icrc_kernel icrc_avx512_kernel = {
	.name = "avx512",
	.usable = usable,
	.begin_ipv4 = either_begin_ipv4,
	.begin_ipv6 = either_begin_ipv6,
	.sum_packets = either_sum_packets,
	.sum = either_sum,
	.sum_ahead = sum_ahead,
	.copy = either_copy,
};
