/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_ICRC_CLMUL_H
#define NET_RDMA_WIRE_ICRC_CLMUL_H

/*
 * The ICRC by carry-less multiplication, for vectors of any width; icrc_weights.h has the
 * mathematics. Up to LONGEST_SHORT bytes, every word is multiplied by its own weight, so that
 * no product waits for another. Longer data is first folded down to that size.
 *
 * The file that includes this one gets the functions of a struct icrc_kernel. It defines:
 *
 *	KERNEL_TARGET		the attribute that enables its instructions
 *	vector, block		GCC vectors of 64-bit words: the widest, and one of 128 bits
 *	repeat()		a vector with a block in every lane
 *	narrow()		the XOR of a vector's lanes
 *	multiply()		in each lane, the XOR of the products of the two pairs of words
 *	multiply_first()	the product of the first words of two blocks
 */

#include <rte_branch_prediction.h>

#include "wire/icrc_kernel.h"
#include "wire/icrc_weights.h"

#define KERNEL_INLINE KERNEL_TARGET __rte_always_inline

#define WIDTH sizeof(vector)

/* Four chains of multiplications hide the latency of each. */
#define STRIDE (4 * WIDTH)

/* Folding needs more than two strides, and does not pay for under 256 bytes. */
#define LONGEST_SHORT (2 * STRIDE > 256 ? 2 * STRIDE : 256)

_Static_assert(LONGEST_SHORT <= ICRC_MAX_DISTANCE, "short data, and folded, must have weights");
_Static_assert(LONGEST_SHORT <= ICRC_MASK_SIZE, "a short packet is masked whole");
_Static_assert(STRIDE >= ICRC_IPV6_HEADERS, "of a long packet, only the first stride is masked");

static KERNEL_INLINE vector
load(const void *from)
{
	vector bytes;

	memcpy(&bytes, from, WIDTH);
	return bytes;
}

/* The vector with all but its last count bytes cleared. */
static KERNEL_INLINE vector
keep_last(vector bytes, size_t count)
{
	static const int64_t edge[] __rte_cache_aligned = {[8] = -1, -1, -1, -1, -1, -1, -1, -1};

	return bytes & load((const uint8_t *)edge + sizeof(edge) / 2 - WIDTH + count);
}

/* As icrc_take(), for a vector. */
static KERNEL_INLINE vector
take(struct icrc_stream stream, size_t offset)
{
	vector bytes = load(stream.src + offset);

	if (stream.copying) {
		__asm__("" : "+x"(bytes)); /* a vector register, on x86 and on Arm */
		memcpy(stream.dst + offset, &bytes, WIDTH);
	}
	return stream.mask != NULL ? bytes | load(stream.mask + offset) : bytes;
}

/* As icrc_take(), for a size under eight that is not a constant. */
static KERNEL_INLINE uint64_t
take_part_of_word(struct icrc_stream stream, size_t offset, size_t size)
{
	uint64_t word = 0;

	if ((size & 4) != 0)
		word = icrc_take(stream, offset, 4);
	for (size_t i = size & 4; i < size; i++)
		word |= icrc_take(stream, offset + i, 1) << (8 * i);
	return word;
}

static KERNEL_INLINE block
multiply_word(uint64_t word, uint64_t weight)
{
	return multiply_first((block){word}, (block){weight});
}

/* The remainder of 96 bits modulo P. */
static KERNEL_INLINE uint32_t
reduce(block total)
{
	const block quotient = multiply_first(total, (block){ICRC_BARRETT_RECIPROCAL});

	return (total ^ multiply_first(quotient, (block){ICRC_BARRETT_DIVISOR}))[1];
}

/* No more than one vector, a word at a time. */
static KERNEL_INLINE uint32_t
add_words(uint32_t crc, struct icrc_stream stream, size_t len)
{
	const uint64_t *weight = icrc_weights(len);
	block total = multiply_word(crc, *weight);
	size_t offset = 0;

	for (; len - offset >= 8; offset += 8)
		total ^= multiply_word(icrc_take(stream, offset, 8), *weight++);
	if (offset < len)
		total ^= multiply_word(take_part_of_word(stream, offset, len - offset), *weight);
	return reduce(total);
}

/*
 * The last vector may overlap the one before it. It is taken first, so that the bytes that the two
 * share end up in dst as that one read and summed them.
 */
static KERNEL_INLINE vector
weigh_last(struct icrc_stream stream, size_t len)
{
	const vector own = keep_last(take(stream, len - WIDTH), (len - 1) % WIDTH + 1);

	return multiply(own, load(icrc_weights(WIDTH)));
}

/* For WIDTH < len <= LONGEST_SHORT. */
static KERNEL_INLINE uint32_t
add_short(uint32_t crc, struct icrc_stream stream, size_t len)
{
	const uint8_t *weights = (const uint8_t *)icrc_weights(len);
	vector total = weigh_last(stream, len);

#pragma GCC unroll 16
	for (size_t offset = WIDTH; offset < LONGEST_SHORT - WIDTH; offset += WIDTH) {
		if (len <= offset + WIDTH)
			break;
		total ^= multiply(take(stream, offset), load(weights + offset));
	}
	/* The call before this one may still be working out the crc, so it is used last. */
	return reduce(narrow(total ^ multiply(take(stream, 0) ^ (vector){crc}, load(weights))));
}

/*
 * Spread over the sum, these keep the memory busy while the multipliers are. They are non-temporal,
 * so that what is read once does not push the mbufs out of the cache.
 */
static KERNEL_INLINE void
look_ahead(struct icrc_stream stream, size_t offset)
{
	if (!stream.prefetching)
		return;
#pragma GCC unroll 4
	for (size_t line = 0; line < STRIDE; line += RTE_CACHE_LINE_SIZE)
		__builtin_prefetch(stream.next + offset + line, 0, 0);
}

/* Folds whole strides while more than one is left, and weighs what remains. */
static KERNEL_INLINE uint32_t
add_long(uint32_t crc, struct icrc_stream stream, size_t len)
{
	const uint64_t *stride_weights = icrc_weights(STRIDE + 8);
	const vector onward = repeat((block){stride_weights[0], stride_weights[1]});
	vector a = take(stream, 0) ^ (vector) { crc };
	vector b = take(stream, WIDTH);
	vector c = take(stream, 2 * WIDTH);
	vector d = take(stream, 3 * WIDTH);
	const uint8_t *weights;
	size_t next = STRIDE;
	vector total;

	stream.mask = NULL;
	total = weigh_last(stream, len);
	/* In the order in which they will be read. */
	look_ahead(stream, len - STRIDE);
	look_ahead(stream, 0);
	do {
		look_ahead(stream, next);
		a = multiply(a, onward) ^ take(stream, next);
		b = multiply(b, onward) ^ take(stream, next + WIDTH);
		c = multiply(c, onward) ^ take(stream, next + 2 * WIDTH);
		d = multiply(d, onward) ^ take(stream, next + 3 * WIDTH);
		next += STRIDE;
	} while (next < len - STRIDE);

	weights = (const uint8_t *)icrc_weights(len - next + STRIDE);
	for (size_t offset = 0; offset < STRIDE - WIDTH; offset += WIDTH)
		if (next + offset < len - WIDTH)
			total ^= multiply(take(stream, next + offset),
					  load(weights + STRIDE + offset));
	total ^= multiply(a, load(weights)) ^ multiply(b, load(weights + WIDTH)) ^
		 multiply(c, load(weights + 2 * WIDTH)) ^ multiply(d, load(weights + 3 * WIDTH));
	return reduce(narrow(total));
}

static KERNEL_INLINE uint32_t
add_vectors(uint32_t crc, struct icrc_stream stream, size_t len)
{
	return likely(len <= LONGEST_SHORT) ? add_short(crc, stream, len) :
					      add_long(crc, stream, len);
}

static KERNEL_INLINE uint32_t
add_stream(uint32_t crc, struct icrc_stream stream, size_t len)
{
	return len <= WIDTH ? add_words(crc, stream, len) : add_vectors(crc, stream, len);
}

static KERNEL_TARGET uint32_t
sum(uint32_t crc, const void *data, size_t len)
{
	return add_stream(crc, (struct icrc_stream){.src = data}, len);
}

static KERNEL_TARGET uint32_t
sum_ahead(uint32_t crc, const void *data, size_t len, const void *next)
{
	return add_stream(crc, (struct icrc_stream){.src = data, .next = next, .prefetching = true},
			  len);
}

static KERNEL_TARGET uint32_t
copy(uint32_t crc, void *dst, const void *src, size_t len)
{
	return add_stream(crc, (struct icrc_stream){.src = src, .dst = dst, .copying = true}, len);
}

static KERNEL_TARGET uint32_t
begin_ipv4(const uint8_t *ip, size_t len)
{
	return add_vectors(ICRC_SEED, (struct icrc_stream){.src = ip, .mask = icrc_ipv4_mask}, len);
}

static KERNEL_TARGET uint32_t
begin_ipv6(const uint8_t *ip, size_t len)
{
	return add_vectors(ICRC_SEED, (struct icrc_stream){.src = ip, .mask = icrc_ipv6_mask}, len);
}

#endif /* NET_RDMA_WIRE_ICRC_CLMUL_H */

static KERNEL_TARGET void
sum_packets(const struct frame *frames, unsigned int count, size_t ip_offset, size_t len,
	    uint32_t *restrict crcs)
{
	const uint8_t *mask =
		count != 0 && frames->data[ip_offset] >> 4 == 4 ? icrc_ipv4_mask : icrc_ipv6_mask;

	for (unsigned int i = 0; i < count; i++)
		crcs[i] = add_vectors(
			ICRC_SEED,
			(struct icrc_stream){.src = frames[i].data + ip_offset, .mask = mask}, len);
}
