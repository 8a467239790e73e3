/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "wire/opcode.h"
#include "wire/selective.h"

#define SIZE_IF(flags, flag, type) (((flags) & (flag)) != 0 ? sizeof(struct type) : 0)

#define PREFIX_LEN(flags) (SIZE_IF(flags, HAS_DETH, deth) + SIZE_IF(flags, HAS_XRCETH, xrceth))

#define EXTENSION_LEN(flags)                                                                   \
	(PREFIX_LEN(flags) + SIZE_IF(flags, HAS_RETH, reth) + SIZE_IF(flags, HAS_AETH, aeth) + \
	 SIZE_IF(flags, IS_ATOMIC, atomic_eth) +                                               \
	 (((flags)&IS_ATOMIC_ACK) != 0 ? sizeof(uint64_t) : 0) +                               \
	 SIZE_IF(flags, HAS_IMM | HAS_IETH, last_word))

/* clang-format off */
#define ROW(service, operation, flags) \
	[(service) | (operation)] = {flags, PREFIX_LEN(flags), EXTENSION_LEN(flags)}

#define ONLY (IS_FIRST | IS_LAST)

/* In these groups, "with" is the header that the service adds to each request. */
#define SINGLE_SENDS(service, with) \
	ROW(service, OP_SEND_ONLY,		(with) | IS_SEND | ONLY), \
	ROW(service, OP_SEND_ONLY_IMM,		(with) | IS_SEND | ONLY | HAS_IMM)

#define CONNECTED_OPERATIONS(service, with) \
	SINGLE_SENDS(service, with), \
	ROW(service, OP_SEND_FIRST,		(with) | IS_SEND | IS_FIRST), \
	ROW(service, OP_SEND_MIDDLE,		(with) | IS_SEND), \
	ROW(service, OP_SEND_LAST,		(with) | IS_SEND | IS_LAST), \
	ROW(service, OP_SEND_LAST_IMM,		(with) | IS_SEND | IS_LAST | HAS_IMM), \
	ROW(service, OP_WRITE_FIRST,		(with) | IS_WRITE | IS_FIRST | HAS_RETH), \
	ROW(service, OP_WRITE_MIDDLE,		(with) | IS_WRITE), \
	ROW(service, OP_WRITE_LAST,		(with) | IS_WRITE | IS_LAST), \
	ROW(service, OP_WRITE_LAST_IMM,		(with) | IS_WRITE | IS_LAST | HAS_IMM), \
	ROW(service, OP_WRITE_ONLY,		(with) | IS_WRITE | ONLY | HAS_RETH), \
	ROW(service, OP_WRITE_ONLY_IMM,		(with) | IS_WRITE | ONLY | HAS_RETH | HAS_IMM)

#define RELIABLE_OPERATIONS(service, with) \
	CONNECTED_OPERATIONS(service, with), \
	ROW(service, OP_SEND_LAST_INVALIDATE,	(with) | IS_SEND | IS_LAST | HAS_IETH), \
	ROW(service, OP_SEND_ONLY_INVALIDATE,	(with) | IS_SEND | ONLY | HAS_IETH), \
	ROW(service, OP_READ,			(with) | IS_READ | ONLY | HAS_RETH), \
	ROW(service, OP_COMPARE_SWAP,		(with) | IS_ATOMIC | ONLY), \
	ROW(service, OP_FETCH_ADD,		(with) | IS_ATOMIC | ONLY), \
	ROW(service, OP_ATOMIC_WRITE,		(with) | IS_ATOMIC_WRITE | ONLY | HAS_RETH), \
	ROW(service, OP_READ_RESPONSE_FIRST,	IS_READ_RESPONSE | IS_FIRST | HAS_AETH), \
	ROW(service, OP_READ_RESPONSE_MIDDLE,	IS_READ_RESPONSE), \
	ROW(service, OP_READ_RESPONSE_LAST,	IS_READ_RESPONSE | IS_LAST | HAS_AETH), \
	ROW(service, OP_READ_RESPONSE_ONLY,	IS_READ_RESPONSE | ONLY | HAS_AETH), \
	ROW(service, OP_ACK,			IS_ACK | ONLY | HAS_AETH), \
	ROW(service, OP_ATOMIC_ACK,		IS_ATOMIC_ACK | ONLY | HAS_AETH)

const struct opcode_info opcode_table[256] = {
	RELIABLE_OPERATIONS(SERVICE_RC, 0),
	RELIABLE_OPERATIONS(SERVICE_XRC, HAS_XRCETH),
	CONNECTED_OPERATIONS(SERVICE_UC, 0),
	SINGLE_SENDS(SERVICE_UD, HAS_DETH),
	[OPCODE_CNP] = {ONLY, 0, sizeof(struct cnp)},
	[OPCODE_REPORT] = {ONLY, 0, sizeof(struct report)},
	[OPCODE_QUERY] = {ONLY, 0, sizeof(struct query)},
};
/* clang-format on */
