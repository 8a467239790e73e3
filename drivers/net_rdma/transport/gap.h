/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_GAP_H
#define NET_RDMA_TRANSPORT_GAP_H

/*
 * How long to wait before a gap counts as a loss, where the peer will then go back and send all
 * again. At first it is not waited for at all. If the missing packet then comes twice, its first
 * copy was only late, and that shows how long the wait should have been.
 */

#include <stdbool.h>

#include <rte_common.h>

#include "base/clock.h"

#define GAP_LONGEST_WAIT MILLISECONDS(1)

enum gap_state {
	GAP_NONE,
	GAP_OPEN,
	GAP_BLAMED,
};

struct gap {
	uint64_t opened_at;
	uint32_t wait;
	uint32_t blamed_psn;
	uint32_t lateness; /* of that packet, once it has come; else 0 */
	enum gap_state state;
};

static inline void
gap_open(struct gap *gap, uint64_t now)
{
	if (gap->state != GAP_NONE)
		return;
	gap->state = GAP_OPEN;
	gap->opened_at = now;
}

static inline uint64_t
gap_deadline(const struct gap *gap)
{
	return gap->state == GAP_OPEN ? gap->opened_at + gap->wait : UINT64_MAX;
}

/* Each loss shortens the wait, which is only a delay on a path that no longer reorders. */
static inline void
gap_blame(struct gap *gap, uint32_t psn)
{
	gap->state = GAP_BLAMED;
	gap->blamed_psn = psn;
	gap->lateness = 0;
	gap->wait -= gap->wait / 8;
}

static inline void
gap_allow_for(struct gap *gap, uint32_t lateness)
{
	gap->wait = RTE_MAX(gap->wait, (uint32_t)RTE_MIN(2 * (uint64_t)lateness, GAP_LONGEST_WAIT));
}

/* The missing packet has come. */
static inline void
gap_close(struct gap *gap, uint64_t now)
{
	uint32_t lateness = 1 + RTE_MIN(now - gap->opened_at, GAP_LONGEST_WAIT);

	if (gap->state == GAP_OPEN)
		gap_allow_for(gap, lateness);
	else if (gap->state == GAP_BLAMED)
		gap->lateness = lateness;
	gap->state = GAP_NONE;
}

static inline void
gap_note_duplicate(struct gap *gap, uint32_t psn)
{
	if (psn == gap->blamed_psn)
		gap_allow_for(gap, gap->lateness);
}

#endif /* NET_RDMA_TRANSPORT_GAP_H */
