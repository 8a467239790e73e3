/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The ICRC by table look-ups, eight bytes at a time ("slicing by 8"). */

#include "wire/icrc_kernel.h"

enum {
	SLICES = sizeof(uint64_t)
};

/* slices[n][b] is the sum of the byte b followed by n zeroes. */
static uint32_t slices[SLICES][256] __rte_cache_aligned;

RTE_INIT(fill_slices)
{
	for (unsigned int byte = 0; byte < RTE_DIM(slices[0]); byte++) {
		uint32_t crc = byte;

		for (unsigned int zeroes = 0; zeroes < SLICES; zeroes++) {
			for (unsigned int bit = 0; bit < 8; bit++)
				crc = icrc_times_x(crc);
			slices[zeroes][byte] = crc;
		}
	}
}

static __rte_always_inline uint32_t
add_word(uint32_t crc, uint64_t word)
{
	const uint32_t first = (uint32_t)word ^ crc;
	const uint32_t second = word >> 32;

	return slices[3][second & 0xff] ^ slices[2][(second >> 8) & 0xff] ^
	       slices[1][(second >> 16) & 0xff] ^ slices[0][second >> 24] ^
	       slices[7][first & 0xff] ^ slices[6][(first >> 8) & 0xff] ^
	       slices[5][(first >> 16) & 0xff] ^ slices[4][first >> 24];
}

static __rte_always_inline uint32_t
add_stream(uint32_t crc, struct icrc_stream stream, size_t len)
{
	size_t offset = 0;

	for (; len - offset >= SLICES; offset += SLICES)
		crc = add_word(crc, icrc_take(stream, offset, SLICES));
	for (; offset < len; offset++)
		crc = (crc >> 8) ^ slices[0][(crc ^ icrc_take(stream, offset, 1)) & 0xff];
	return crc;
}

static uint32_t
sum(uint32_t crc, const void *data, size_t len)
{
	return add_stream(crc, (struct icrc_stream){.src = data}, len);
}

/* It is slower than any memory. */
static uint32_t
sum_ahead(uint32_t crc, const void *data, size_t len, const void *next __rte_unused)
{
	return sum(crc, data, len);
}

static uint32_t
copy(uint32_t crc, void *dst, const void *src, size_t len)
{
	return add_stream(crc, (struct icrc_stream){.src = src, .dst = dst, .copying = true}, len);
}

/* The whole words of the headers take in every variant field. */
static __rte_always_inline uint32_t
begin(const uint8_t *ip, size_t len, const uint8_t *mask, size_t headers)
{
	const struct icrc_stream packet = {.src = ip}, ones = {.src = mask};
	uint32_t crc = ICRC_SEED;
	size_t offset = 0;

	for (; headers - offset >= SLICES; offset += SLICES)
		crc = add_word(crc,
			       icrc_take(packet, offset, SLICES) | icrc_take(ones, offset, SLICES));
	return sum(crc, ip + offset, len - offset);
}

static uint32_t
begin_ipv4(const uint8_t *ip, size_t len)
{
	return begin(ip, len, icrc_ipv4_mask, ICRC_IPV4_HEADERS);
}

static uint32_t
begin_ipv6(const uint8_t *ip, size_t len)
{
	return begin(ip, len, icrc_ipv6_mask, ICRC_IPV6_HEADERS);
}

static void
sum_packets(const struct frame *frames, unsigned int count, size_t ip_offset, size_t len,
	    uint32_t *crcs)
{
	for (unsigned int i = 0; i < count; i++) {
		const uint8_t *ip = frames[i].data + ip_offset;

		crcs[i] = ip[0] >> 4 == 4 ? begin_ipv4(ip, len) : begin_ipv6(ip, len);
	}
}

static bool
usable(void)
{
	return true;
}

const struct icrc_kernel icrc_portable_kernel = {
	.name = "portable",
	.usable = usable,
	.begin_ipv4 = begin_ipv4,
	.begin_ipv6 = begin_ipv6,
	.sum_packets = sum_packets,
	.sum = sum,
	.sum_ahead = sum_ahead,
	.copy = copy,
};
