/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_OPCODE_H
#define NET_RDMA_WIRE_OPCODE_H

/* What each BTH opcode means. An opcode is a service in its top 3 bits and an operation below. */

#include <stdint.h>

enum service {
	SERVICE_RC = 0x00,
	SERVICE_UC = 0x20,
	SERVICE_UD = 0x60,
	SERVICE_XRC = 0xa0,
	SERVICE_MASK = 0xe0,
};

enum operation {
	OP_SEND_FIRST = 0x00,
	OP_SEND_MIDDLE = 0x01,
	OP_SEND_LAST = 0x02,
	OP_SEND_LAST_IMM = 0x03,
	OP_SEND_ONLY = 0x04,
	OP_SEND_ONLY_IMM = 0x05,
	OP_WRITE_FIRST = 0x06,
	OP_WRITE_MIDDLE = 0x07,
	OP_WRITE_LAST = 0x08,
	OP_WRITE_LAST_IMM = 0x09,
	OP_WRITE_ONLY = 0x0a,
	OP_WRITE_ONLY_IMM = 0x0b,
	OP_READ = 0x0c,
	OP_READ_RESPONSE_FIRST = 0x0d,
	OP_READ_RESPONSE_MIDDLE = 0x0e,
	OP_READ_RESPONSE_LAST = 0x0f,
	OP_READ_RESPONSE_ONLY = 0x10,
	OP_ACK = 0x11,
	OP_ATOMIC_ACK = 0x12,
	OP_COMPARE_SWAP = 0x13,
	OP_FETCH_ADD = 0x14,
	OP_SEND_LAST_INVALIDATE = 0x16,
	OP_SEND_ONLY_INVALIDATE = 0x17,
	OP_ATOMIC_WRITE = 0x1d,
};

/* Notices: of no service, and neither requests nor responses. */
enum {
	OPCODE_CNP = 0x81,
	/* From here on the standard leaves opcodes to manufacturers. See selective.h. */
	OPCODE_REPORT = 0xc0,
	OPCODE_QUERY = 0xc1,
};

/* Where a packet lies in its message. */
enum position {
	POSITION_MIDDLE = 0,
	POSITION_FIRST = 1 << 0,
	POSITION_LAST = 1 << 1,
	POSITION_ONLY = POSITION_FIRST | POSITION_LAST,
	POSITIONS,
};

enum opcode_flag {
	IS_FIRST = POSITION_FIRST,
	IS_LAST = POSITION_LAST,

	IS_SEND = 1 << 2,
	IS_WRITE = 1 << 3,
	IS_READ = 1 << 4,
	IS_ATOMIC = 1 << 5,
	IS_ATOMIC_WRITE = 1 << 6,
	IS_READ_RESPONSE = 1 << 7,
	IS_ACK = 1 << 8,
	IS_ATOMIC_ACK = 1 << 9,
	IS_REQUEST = IS_SEND | IS_WRITE | IS_READ | IS_ATOMIC | IS_ATOMIC_WRITE,
	IS_RESPONSE = IS_READ_RESPONSE | IS_ACK | IS_ATOMIC_ACK,
	GETS_REPLY = IS_READ | IS_ATOMIC | IS_ATOMIC_WRITE, /* of its own, not a shared ACK */
	HAS_PAYLOAD = IS_SEND | IS_WRITE | IS_ATOMIC_WRITE | IS_READ_RESPONSE,

	HAS_DETH = 1 << 10,
	HAS_XRCETH = 1 << 11,
	HAS_RETH = 1 << 12,
	HAS_AETH = 1 << 13,
	HAS_IMM = 1 << 14,
	HAS_IETH = 1 << 15,
};

struct opcode_info {
	uint16_t flags;	       /* 0 for an opcode that does not exist */
	uint8_t prefix_len;    /* of the DETH or XRCETH */
	uint8_t extension_len; /* of all that lies between the BTH and the payload */
};

extern const struct opcode_info opcode_table[256];

#endif /* NET_RDMA_WIRE_OPCODE_H */
