/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_WIRE_H
#define INTEROP_WIRE_H

/**
 * @file
 * prdma only: what the frames of one RC connection over untagged IPv4 show. It follows
 * doc/internals/selective.md, and shares no code with prdma.
 */

#include <stdbool.h>
#include <stdint.h>

struct wire {
	unsigned int offers;
	uint32_t most_in_flight; /**< PSNs from the oldest unanswered to the newest request. */
	bool has_sent;
	uint32_t unanswered;
};

/** Until backend_watch(NULL), fails the case if prdma sends what only a selective peer knows. */
void wire_watch(struct wire *wire);

#endif /* INTEROP_WIRE_H */
