/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_ICRC_WEIGHTS_H
#define NET_RDMA_WIRE_ICRC_WEIGHTS_H

/*
 * The constants of the kernels that use carry-less multiplication.
 *
 * The sum of a message M is M * x^32 mod P, which is linear in M: a 64-bit word W that starts d
 * bytes before the end adds W * x^(8d - 64) * x^32, whatever the other words are. Multiplying two
 * reflected numbers yields their product times x, so the weight of that word is
 *
 *	weight(d) = x^(8d - 33) mod P
 *
 * The exponent is negative for a last word of under five bytes, which is sound because x has an
 * inverse modulo P. Each product has 96 bits, and the XOR of them all is congruent to the sum.
 *
 * Read as 16 bytes of message instead, a product is the same 96 bits followed by 32 zeroes. So
 * multiplying the two words of a block by weight(n + 8) and weight(n) gives a block that counts
 * for the same when it lies n bytes further on. That is how long messages are folded.
 */

#include <stddef.h>
#include <stdint.h>

/* P in all its 33 bits, and floor(x^95 / P): Barrett's reduction of 96 bits to 32. */
#define ICRC_BARRETT_DIVISOR UINT64_C(0x1db710641)
#define ICRC_BARRETT_RECIPROCAL UINT64_C(0xb4e5b025f7011641)

enum {
	ICRC_MAX_DISTANCE = 512,
	ICRC_WEIGHT_COLUMNS = 128, /* More than are used: a power of two is quick to index. */
};

/* A row for each distance modulo 8, farthest first. Packets use only rows 0 and 4. */
extern uint64_t icrc_weight_table[8][ICRC_WEIGHT_COLUMNS] __attribute__((visibility("hidden")));

/* weight(distance), followed in memory by the weights of the words that follow in the message. */
static inline uint64_t *
icrc_weights(size_t distance)
{
	return &icrc_weight_table[distance % 8][ICRC_MAX_DISTANCE / 8 - distance / 8];
}

#endif /* NET_RDMA_WIRE_ICRC_WEIGHTS_H */
