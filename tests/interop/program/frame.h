/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_FRAME_H
#define INTEROP_FRAME_H

/**
 * @file
 * Telling management datagrams from other frames.
 */

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include <infiniband/umad_types.h>

/** The attribute of the MAD in a frame, or 0 if there is none. */
static inline uint16_t
frame_mad_attribute(const uint8_t *frame, uint32_t length)
{
	/* Counted from the end, so the headers before the BTH do not matter. */
	struct {
		uint8_t bth[12];
		uint8_t deth[8];
		struct umad_packet mad;
		uint8_t icrc[4];
	} __attribute__((packed)) tail;
	static const uint8_t ud_send_only = 0x64, qp1[] = {0, 0, 1};

	if (length < sizeof(tail))
		return 0;
	memcpy(&tail, frame + length - sizeof(tail), sizeof(tail));
	if (tail.bth[0] != ud_send_only || memcmp(&tail.bth[5], qp1, sizeof(qp1)) != 0)
		return 0;
	return be16toh(tail.mad.mad_hdr.attr_id);
}

#endif /* INTEROP_FRAME_H */
