/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_MAD_FIELD_H
#define PRDMA_MAD_FIELD_H

/* The fields of management messages, which are big-endian and seldom whole bytes. */

#include <stdint.h>

/* Where the specification's tables put one: a byte, a bit of it counted from the top, a width. */
#define FIELD(byte, bit, width) (((byte)*8 + (bit)) << 8 | (width))

static inline unsigned int
field_start(unsigned int field)
{
	return field >> 8;
}

static inline unsigned int
field_width(unsigned int field)
{
	return field & 0xff;
}

/* No field spans more than eight bytes. */
static inline uint64_t
field_mask(unsigned int field)
{
	return UINT64_MAX >> (64 - field_width(field));
}

static inline uint64_t
field_get(const void *message, unsigned int field)
{
	unsigned int end = field_start(field) + field_width(field);
	const uint8_t *bytes = message;
	uint64_t word = 0;

	for (unsigned int i = field_start(field) / 8; i * 8 < end; i++)
		word = word << 8 | bytes[i];
	return word >> (-end % 8) & field_mask(field);
}

static inline void
field_put(void *message, unsigned int field, uint64_t value)
{
	unsigned int end = field_start(field) + field_width(field);
	uint64_t mask = field_mask(field) << (-end % 8), word = value << (-end % 8);
	uint8_t *bytes = message;

	for (unsigned int i = (end + 7) / 8; i-- > field_start(field) / 8; mask >>= 8, word >>= 8)
		bytes[i] = (bytes[i] & ~mask) | (word & mask);
}

#endif /* PRDMA_MAD_FIELD_H */
