/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_ICRC_PATCH_H
#define NET_RDMA_WIRE_ICRC_PATCH_H

/*
 * What a change to one 16-bit field does to a packet's ICRC. The CRC is linear, so that depends
 * only on the bits that change and on how far they lie from the trailer.
 */

#include <stdbool.h>
#include <stdint.h>

#include <rte_byteorder.h>

enum {
	ICRC_PATCH_REACH = 9216
};

/* To XOR into the sum. "distance" is from the field's start, a multiple of 4 within the reach. */
uint32_t icrc_patch(rte_be16_t change, uint32_t distance);

/* The other way round. Only one difference in 65,536 can come from that field. */
bool icrc_explain(uint32_t difference, uint32_t distance, rte_be16_t *change);

#endif /* NET_RDMA_WIRE_ICRC_PATCH_H */
