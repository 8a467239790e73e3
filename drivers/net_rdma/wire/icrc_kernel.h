/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_ICRC_KERNEL_H
#define NET_RDMA_WIRE_ICRC_KERNEL_H

/*
 * What the ICRC kernels share. Polynomials are held as the CRC sends them, reflected: bit 0 of a
 * word is the coefficient of its highest power.
 */

#include <string.h>

#include <rte_common.h>

#include "wire/icrc.h"

/* P, the generator of CRC-32, without its x^32. */
#define ICRC_POLYNOMIAL UINT32_C(0xedb88320)

/* The register, preset to ones, after the eight bytes of ones that stand in for the LRH. */
#define ICRC_SEED UINT32_C(0xdebb20e3)

enum {
	ICRC_IPV4_HEADERS = 20 + 8 + 12, /* IP, UDP and BTH */
	ICRC_IPV6_HEADERS = 40 + 8 + 12,
	ICRC_MASK_SIZE = 512,
};

/* To OR over a packet: ones in the fields that may change on the way, then zeroes. */
extern const uint8_t icrc_ipv4_mask[ICRC_MASK_SIZE] __attribute__((visibility("hidden")));
extern const uint8_t icrc_ipv6_mask[ICRC_MASK_SIZE] __attribute__((visibility("hidden")));

extern const struct icrc_kernel icrc_portable_kernel;
extern const struct icrc_kernel icrc_pclmul_kernel;
extern const struct icrc_kernel icrc_vpclmul_kernel;
extern const struct icrc_kernel icrc_avx512_kernel;
extern const struct icrc_kernel icrc_pmull_kernel;

static inline uint32_t
icrc_times_x(uint32_t remainder)
{
	return (remainder >> 1) ^ ((remainder & 1) != 0 ? ICRC_POLYNOMIAL : 0);
}

/*
 * The bytes that a kernel sums, and where it copies them. Each kernel has one body for both of its
 * sum and copy functions; "copying" is a constant once that body is inlined.
 */
struct icrc_stream {
	const uint8_t *src;
	uint8_t *dst;
	const uint8_t *next;
	bool prefetching;
	bool copying;
	const uint8_t *mask; /* or NULL. Only whole vectors heed it. */
};

/* Reads up to eight bytes as a little-endian number, and copies them if the stream does. */
static __rte_always_inline uint64_t
icrc_take(struct icrc_stream stream, size_t offset, size_t size)
{
	rte_le64_t word = 0;

	memcpy(&word, stream.src + offset, size);
	if (stream.copying) {
		/* Hides where the word came from, so that the compiler cannot load it again. */
		__asm__("" : "+r"(word));
		memcpy(stream.dst + offset, &word, size);
	}
	return rte_le_to_cpu_64(word);
}

#endif /* NET_RDMA_WIRE_ICRC_KERNEL_H */
