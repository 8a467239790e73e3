/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_ICRC_H
#define NET_RDMA_WIRE_ICRC_H

/*
 * The invariant CRC that ends every RoCEv2 packet: Ethernet's CRC-32 over eight bytes of ones and
 * the packet from its IP header on, with the fields that routers may change taken as ones.
 *
 * A sum in progress is the bare shift register. It starts in one of the begin functions, passes
 * through any number of sum and copy calls, and becomes the trailer in icrc_finish().
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_byteorder.h>

#include "wire/frame.h"

struct icrc_kernel {
	const char *name;
	bool (*usable)(void);

	/*
	 * Sum the first len bytes of a packet, which take in at least its IP header (without
	 * options), UDP header and BTH.
	 */
	uint32_t (*begin_ipv4)(const uint8_t *ip, size_t len);
	uint32_t (*begin_ipv6)(const uint8_t *ip, size_t len);

	/* A begin function for each of some frames, whose IP headers are of one version. */
	void (*sum_packets)(const struct frame *frames, unsigned int count, size_t ip_offset,
			    size_t len, uint32_t *crcs);

	uint32_t (*sum)(uint32_t crc, const void *data, size_t len);
	/* The same, while as many bytes at "next" are prefetched. Those need not be mapped. */
	uint32_t (*sum_ahead)(uint32_t crc, const void *data, size_t len, const void *next);

	/*
	 * Copy and sum in one pass. The sum is of the bytes that dst is left with, even while
	 * another thread changes src. No byte outside either range is read or written.
	 * The stores come in no particular order: the last byte may well land first.
	 */
	uint32_t (*copy)(uint32_t crc, void *dst, const void *src, size_t len);
};

/* Every kernel of this build, fastest first, and then NULL. The last one runs on any CPU. */
extern const struct icrc_kernel *const icrc_kernels[];

/* The fastest kernel that this CPU runs. */
const struct icrc_kernel *icrc_best_kernel(void);

static inline rte_le32_t
icrc_finish(uint32_t crc)
{
	return rte_cpu_to_le_32(~crc);
}

#endif /* NET_RDMA_WIRE_ICRC_H */
