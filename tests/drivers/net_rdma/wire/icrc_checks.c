/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rte_common.h>
#include <zlib.h>

#include "icrc_checks.h"

/* An emulator has time for only some of the alignments. */
#ifndef ALIGNMENT_STEP
#define ALIGNMENT_STEP 1
#endif

enum {
	MAX_LEN = 4200,
	ALIGNMENTS = 64,
	ROOM = MAX_LEN + 3 * ALIGNMENTS,
	UNTOUCHED = 0xa5,
};

struct ip_version {
	size_t ip_header;
	void (*set_variant_fields)(uint8_t *ip);
};

static void
set_ipv4_variant_fields(uint8_t *ip)
{
	ip[1] = ip[8] = ip[10] = ip[11] = 0xff;
}

static void
set_ipv6_variant_fields(uint8_t *ip)
{
	ip[0] |= 0x0f;
	ip[1] = ip[2] = ip[3] = ip[7] = 0xff;
}

static const struct ip_version ipv4 = {20, set_ipv4_variant_fields};
static const struct ip_version ipv6 = {40, set_ipv6_variant_fields};

static size_t
shortest_packet(const struct ip_version *version)
{
	return version->ip_header + 8 + 12;
}

/* zlib inverts the register on the way in and out. */
static uint32_t
zlib_sum(uint32_t crc, const uint8_t *data, size_t len)
{
	return ~(uint32_t)crc32_z(~crc, data, len);
}

static uint32_t
zlib_begin(const struct ip_version *version, const uint8_t *ip, size_t len)
{
	uint8_t pseudo[8 + MAX_LEN];
	uint8_t *udp = pseudo + 8 + version->ip_header;
	uint8_t *bth = udp + 8;

	memset(pseudo, 0xff, 8);
	memcpy(pseudo + 8, ip, len);
	version->set_variant_fields(pseudo + 8);
	udp[6] = udp[7] = bth[4] = 0xff;
	return zlib_sum(UINT32_MAX, pseudo, 8 + len);
}

static void
fill_randomly(uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)(random() >> 8);
}

static void
check_sum(uint32_t got, uint32_t expected, const char *function, const void *data, size_t len)
{
	if (got != expected)
		icrc_check_failed("%s of %zu bytes at %p gave %08x, and zlib %08x", function, len,
				  data, got, expected);
}

static void
check_copy(const struct icrc_kernel *kernel, uint32_t crc, uint8_t *dst, const uint8_t *src,
	   size_t len, uint32_t expected)
{
	memset(dst, UNTOUCHED, len);
	check_sum(kernel->copy(crc, dst, src, len), expected, "copy", src, len);
	if (memcmp(dst, src, len) != 0)
		icrc_check_failed("%zu bytes from %p to %p arrived changed", len, src, dst);
}

void
sums_every_length_and_alignment(const struct icrc_kernel *kernel)
{
	static uint8_t data[ROOM] __rte_cache_aligned;

	fill_randomly(data, sizeof(data));
	for (const uint8_t *start = data; start < data + ALIGNMENTS; start += ALIGNMENT_STEP) {
		const uint32_t crc = (uint32_t)mrand48();
		uint32_t expected = crc;

		for (size_t len = 0; len <= MAX_LEN; len++) {
			check_sum(kernel->sum(crc, start, len), expected, "sum", start, len);
			check_sum(kernel->sum_ahead(crc, start, len, start + len), expected,
				  "sum_ahead", start, len);
			expected = zlib_sum(expected, start + len, 1);
		}
	}
}

/* Each length meets every alignment of either side, and each pair of alignments many lengths. */
void
copies_every_length_and_alignment(const struct icrc_kernel *kernel)
{
	static uint8_t from[ROOM] __rte_cache_aligned, to[ROOM] __rte_cache_aligned;
	uint8_t margin[ALIGNMENTS];

	fill_randomly(from, sizeof(from));
	memset(margin, UNTOUCHED, sizeof(margin));
	for (size_t shift = 0; shift < ALIGNMENTS; shift += ALIGNMENT_STEP) {
		const uint32_t crc = (uint32_t)mrand48();
		const uint8_t *src = from + shift;
		uint32_t expected = crc;

		for (size_t len = 0; len <= MAX_LEN; len++) {
			uint8_t *dst = to + sizeof(margin) + (shift + len + len / 64) % ALIGNMENTS;

			memcpy(dst - sizeof(margin), margin, sizeof(margin));
			memcpy(dst + len, margin, sizeof(margin));
			check_copy(kernel, crc, dst, src, len, expected);
			if (memcmp(dst - sizeof(margin), margin, sizeof(margin)) != 0 ||
			    memcmp(dst + len, margin, sizeof(margin)) != 0)
				icrc_check_failed("%zu bytes to %p spilled over", len, dst);
			expected = zlib_sum(expected, src + len, 1);
		}
	}
}

static void
check_begin(uint32_t (*begin)(const uint8_t *, size_t), const struct ip_version *version)
{
	static uint8_t data[ROOM] __rte_cache_aligned;

	fill_randomly(data, sizeof(data));
	for (const uint8_t *ip = data; ip < data + ALIGNMENTS; ip += ALIGNMENT_STEP) {
		uint32_t expected = zlib_begin(version, ip, shortest_packet(version));

		for (size_t len = shortest_packet(version); len <= MAX_LEN; len++) {
			check_sum(begin(ip, len), expected, "begin", ip, len);
			expected = zlib_sum(expected, ip + len, 1);
		}
	}
}

static void
check_packets(const struct icrc_kernel *kernel, const struct ip_version *version,
	      uint8_t first_byte)
{
	static uint8_t data[3][ROOM];
	struct frame frames[3];
	uint32_t crcs[3];

	fill_randomly(*data, sizeof(data));
	for (unsigned int i = 0; i < 3; i++) {
		frames[i].data = data[i] + i;
		frames[i].data[1] = first_byte;
	}
	for (size_t len = shortest_packet(version); len <= MAX_LEN; len += ALIGNMENT_STEP) {
		kernel->sum_packets(frames, 3, 1, len, crcs);
		for (unsigned int i = 0; i < 3; i++)
			check_sum(crcs[i], zlib_begin(version, frames[i].data + 1, len),
				  "sum_packets", frames[i].data, len);
	}
}

void
begins_every_length_and_alignment(const struct icrc_kernel *kernel)
{
	check_begin(kernel->begin_ipv4, &ipv4);
	check_begin(kernel->begin_ipv6, &ipv6);
	check_packets(kernel, &ipv4, 0x45);
	check_packets(kernel, &ipv6, 0x60);
}

/* Random bytes between two pages that fault. The size is a multiple of the page size. */
static uint8_t *
map_guarded(size_t size)
{
	const size_t page = (size_t)getpagesize();
	uint8_t *area = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED || mprotect(area + page, size, PROT_READ | PROT_WRITE) != 0)
		icrc_check_failed("cannot map %zu bytes", size);
	fill_randomly(area + page, size);
	return area + page;
}

static void
check_every_function(const struct icrc_kernel *kernel, uint8_t *dst, const uint8_t *src, size_t len)
{
	const uint32_t expected = zlib_sum(1, src, len);

	check_sum(kernel->sum(1, src, len), expected, "sum", src, len);
	check_copy(kernel, 1, dst, src, len, expected);
	if (len >= shortest_packet(&ipv4) && len <= MAX_LEN)
		check_sum(kernel->begin_ipv4(src, len), zlib_begin(&ipv4, src, len), "begin_ipv4",
			  src, len);
	if (len >= shortest_packet(&ipv6) && len <= MAX_LEN)
		check_sum(kernel->begin_ipv6(src, len), zlib_begin(&ipv6, src, len), "begin_ipv6",
			  src, len);
}

void
stays_between_guard_pages(const struct icrc_kernel *kernel)
{
	const size_t size = 1 << 20;
	uint8_t *src = map_guarded(size), *dst = map_guarded(size);

	for (size_t len = 0; len <= MAX_LEN; len++) {
		check_every_function(kernel, dst, src, len);
		check_every_function(kernel, dst + size - len, src + size - len, len);
	}
	check_every_function(kernel, dst, src, size);
}

struct changing_source {
	volatile uint8_t bytes[MAX_LEN];
	atomic_size_t len;
	atomic_uint passes;
	atomic_bool stop;
};

/* Changes the last bytes, where a kernel's loads overlap, as fast as it can. */
static void *
keep_changing(void *arg)
{
	struct changing_source *source = arg;

	while (!source->stop) {
		const size_t len = source->len;

		for (size_t i = len > 64 ? len - 64 : 0; i < len; i++)
			source->bytes[i]++;
		source->passes++;
	}
	return NULL;
}

void
sums_what_it_stored_of_a_changing_source(const struct icrc_kernel *kernel)
{
	static const size_t lens[] = {1,   7,	12,  17,  31,  33,   47,  65,
				      100, 255, 257, 300, 513, 1025, 4097};
	struct changing_source source = {0};
	uint8_t dst[MAX_LEN];
	pthread_t thread;

	if (pthread_create(&thread, NULL, keep_changing, &source) != 0)
		icrc_check_failed("cannot start a thread");
	for (size_t i = 0; i < RTE_DIM(lens); i++) {
		const size_t len = lens[i];
		const unsigned int passes = source.passes;

		source.len = len;
		for (unsigned int n = 0; n < 20000 || source.passes - passes < 1000; n++) {
			const uint32_t crc = kernel->copy(n, dst, (const void *)source.bytes, len);

			check_sum(crc, zlib_sum(n, dst, len), "copy", dst, len);
		}
	}
	source.stop = true;
	pthread_join(thread, NULL);
}
