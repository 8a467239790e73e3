/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_SELECTIVE_H
#define NET_RDMA_WIRE_SELECTIVE_H

/* The packets of selective recovery, which doc/internals/selective.md specifies. */

#include "wire/packet.h"

/* "prdma", and the version. It is the address of an offer, which is an empty WRITE. */
#define OFFER_ADDRESS UINT64_C(0x7072646d61000001)

/* Beside BTH_ACK_REQUEST, on a READ or atomic: the responder is to keep what it answers. */
#define BTH_KEEP 0x40000000U

enum {
	BLOCK_PSNS = 32,
	MOST_BLOCKS = 24, /* in a packet, which then fits the least path MTU */
};

/* Bit i stands for the PSN "first" + i, and "first" is a multiple of BLOCK_PSNS. */
struct psn_block {
	rte_be32_t first;
	rte_be32_t bits;
} WIRE_PACKED;

enum report_flag {
	REPORT_GAP = 1 << 0, /* the expected request has not come */
};

/* From the responder. Its BTH has the PSN that is expected, and its blocks those that are held. */
struct report {
	rte_be64_t echo;     /* of a query that it answers; else 0 */
	rte_be32_t answered; /* every response before this PSN has been sent */
	rte_be32_t room;     /* how many packets it can hold or keep, those that it has included */
	rte_be16_t duplicates;
	uint8_t flags;
	uint8_t reserved;
} WIRE_PACKED;

/* From the requester. Its BTH has the oldest PSN in flight, and its blocks the lost responses. */
struct query {
	rte_be64_t stamp;
} WIRE_PACKED;

static inline bool
packet_is_offer(const struct packet *pkt)
{
	const struct reth *reth = pkt->extension;

	return (pkt->bth->opcode & ~SERVICE_MASK) == OP_WRITE_ONLY && pkt->payload_len == 0 &&
	       reth->length == 0 && reth->addr == rte_cpu_to_be_64(OFFER_ADDRESS);
}

static inline bool
packet_asks_to_keep(const struct packet *pkt)
{
	return (pkt->bth->psn & RTE_BE32(BTH_KEEP)) != 0;
}

/* Of a report or a query. */
static inline bool
packet_has_whole_blocks(const struct packet *pkt)
{
	return pkt->payload_len % sizeof(struct psn_block) == 0 &&
	       pkt->payload_len <= MOST_BLOCKS * sizeof(struct psn_block);
}

static inline unsigned int
packet_block_count(const struct packet *pkt)
{
	return pkt->payload_len / sizeof(struct psn_block);
}

static inline uint32_t
block_start(uint32_t psn)
{
	return psn & PSN_MASK & -BLOCK_PSNS;
}

#endif /* NET_RDMA_WIRE_SELECTIVE_H */
