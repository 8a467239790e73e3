/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_HEADERS_H
#define NET_RDMA_WIRE_HEADERS_H

/*
 * The headers of a RoCEv2 packet:
 *
 *   Ethernet [VLAN] IP UDP BTH [DETH|XRCETH] [RETH|AtomicETH|AETH [AtomicAckETH]] [ImmDt|IETH]
 *   payload pad ICRC
 *
 * They follow a 14-byte Ethernet header, so none is aligned.
 */

#include <stdint.h>

#include <rte_byteorder.h>

#define WIRE_PACKED __attribute__((packed))

/* Four bytes anywhere in a frame. DPDK's unaligned types are aligned on x86. */
typedef uint32_t wire_word __attribute__((aligned(1)));

enum {
	ROCE_UDP_PORT = 4791,
	ICRC_LEN = 4,
	DEFAULT_PKEY = 0xffff,
	PKEY_FULL_MEMBER = 0x8000,
	PSN_MASK = 0xffffff,
	QPN_MASK = 0xffffff,
	/* What a path MTU is less than the link's, as Linux reckons it, so that both agree. */
	ROCE_MTU_OVERHEAD = 96,
};

enum {
	VLAN_PRIORITY_SHIFT = 13,
	DSCP_SHIFT = 2,
	/* Below the DSCP, in a traffic class. */
	ECN_MASK = 0x03,
	ECN_CAPABLE = 0x02,
	ECN_CONGESTED = 0x03,
};

#define NET_MAX_MESSAGE (UINT32_C(1) << 31)

/* DPDK's IPv6 header changes type between releases. */
struct ipv6_header {
	rte_be32_t version_class_flow;
	rte_be16_t payload_len;
	uint8_t next_header;
	uint8_t hop_limit;
	uint8_t source[16];
	uint8_t destination[16];
} WIRE_PACKED;

/* Base transport header. */
struct bth {
	uint8_t opcode;
	uint8_t flags;
	rte_be16_t pkey;
	rte_be32_t qpn; /* below the congestion bits */
	rte_be32_t psn; /* below BTH_ACK_REQUEST */
} WIRE_PACKED;

enum {
	BTH_SOLICITED = 0x80,
	BTH_MIGRATED = 0x40,
	BTH_PAD_SHIFT = 4,
	BTH_PAD_MASK = 0x30,
	BTH_VERSION_MASK = 0x0f,
};
#define BTH_ACK_REQUEST 0x80000000U
#define BTH_BACKWARD_ECN 0x40000000U

/* All that follows the BTH of a congestion notification packet. */
struct cnp {
	uint8_t reserved[16];
} WIRE_PACKED;

/* Datagram header. */
struct deth {
	rte_be32_t qkey;
	rte_be32_t source_qpn;
} WIRE_PACKED;

struct xrceth {
	rte_be32_t srq_num;
} WIRE_PACKED;

/* Where a WRITE or READ goes. */
struct reth {
	rte_be64_t addr;
	rte_be32_t rkey;
	rte_be32_t length;
} WIRE_PACKED;

struct atomic_eth {
	rte_be64_t addr;
	rte_be32_t rkey;
	rte_be64_t swap_or_add;
	rte_be64_t compare;
} WIRE_PACKED;

/* Acknowledgement: a syndrome above a 24-bit count of messages. */
struct aeth {
	rte_be32_t syndrome_msn;
} WIRE_PACKED;

struct atomic_ack {
	struct aeth aeth;
	rte_be64_t original;
} WIRE_PACKED;

/* Immediate data, or the key to invalidate. */
struct last_word {
	rte_be32_t value;
} WIRE_PACKED;

enum syndrome {
	SYNDROME_KIND_MASK = 0x60,
	SYNDROME_VALUE_MASK = 0x1f,

	SYNDROME_KIND_ACK = 0x00,
	SYNDROME_KIND_RNR = 0x20, /* with the code of a delay */
	SYNDROME_KIND_NAK = 0x60,

	SYNDROME_ACK = 0x1f, /* "no credit count": RNR NAKs do the flow control */
	SYNDROME_NAK_SEQUENCE = 0x60,
	SYNDROME_NAK_INVALID_REQUEST = 0x61,
	SYNDROME_NAK_ACCESS = 0x62,
	SYNDROME_NAK_OPERATION = 0x63,
};

/* How far one PSN is ahead of another, within half of the PSN space either way. */
static inline int32_t
psn_distance(uint32_t psn, uint32_t from)
{
	return (int32_t)((psn - from) << 8) >> 8;
}

#endif /* NET_RDMA_WIRE_HEADERS_H */
