/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>

#include "transport/qp.h"
#include "transport/recovery.h"

enum {
	NARROWEST_WINDOW = 12,
	/* Each waits four times as long as the last, so a peer that stalls gets few. */
	MOST_PROBES = 6,
	BACKOFF_SHIFT = 2,
};

#define LEAST_PATIENCE MICROSECONDS(20)
#define PATIENCE_UNMEASURED MILLISECONDS(1)
/* A timer that comes due costs its lane a little even if it has been pushed back. */
#define PATIENCE_PER_TIMER MICROSECONDS(2)
#define LONGEST_TRIP SECONDS(1)

void
recovery_note_loss(struct net_qp *qp)
{
	struct requester *req = &qp->req;
	uint32_t flight = RTE_MIN(req->fresh_psn - req->acked_psn, (uint64_t)req->window);
	uint32_t least = RTE_MAX(2 * req->recovery.pipe, (uint32_t)NARROWEST_WINDOW);

	lane_note_loss(qp->lane);
	req->window = RTE_MIN(req->window, RTE_MAX(flight / 2, least));
	req->recovery.acked = 0;
	req->recovery.timed_until = 0;
	req->recovery.probe_due = false;
}

void
recovery_note_sent(struct net_qp *qp)
{
	struct requester *req = &qp->req;

	if (req->recovery.timed_until != 0)
		return;
	req->recovery.timed_until = req->fresh_psn;
	req->recovery.timed_at = qp->lane->now;
	req->recovery.timed_flight = req->fresh_psn - req->acked_psn;
}

/* The gains are TCP's (RFC 6298). */
static void
smooth(struct recovery *state, uint32_t trip)
{
	state->jitter += ((int32_t)abs((int32_t)(trip - state->trip)) - (int32_t)state->jitter) / 4;
	state->trip += (int32_t)(trip - state->trip) / 8;
}

static void
take_sample(struct recovery *state, uint32_t trip)
{
	if (state->shortest_trip == 0) {
		state->trip = state->shortest_trip = trip;
		state->jitter = trip / 2;
	}
	smooth(state, trip);
	state->shortest_trip = RTE_MIN(state->shortest_trip, trip);
	/* By Little's law: those in flight took "trip", of which only the shortest was the path. */
	state->pipe = RTE_MAX((uint64_t)state->timed_flight * state->shortest_trip / trip,
			      (uint64_t)state->pipe * 7 / 8);
}

/*
 * A probe spoils the timing, so a peer that is always slower than our patience would never be
 * measured, and be probed for ever. The wait so far counts instead: the trip takes no less.
 */
void
recovery_note_probe(struct net_qp *qp)
{
	struct recovery *state = &qp->req.recovery;
	uint64_t waited = qp->lane->now - state->timed_at;

	state->probes = RTE_MIN(state->probes + 1, UINT8_MAX);
	if (state->timed_until != 0 && waited > state->trip && waited < LONGEST_TRIP) {
		/* One silence may well be a loss, so the first leaves the patience as it is. */
		if (state->trip == 0)
			state->trip = PATIENCE_UNMEASURED / 2;
		else
			smooth(state, waited);
	}
	state->timed_until = 0;
}

void
recovery_note_acked(struct net_qp *qp, uint32_t packets)
{
	struct requester *req = &qp->req;
	struct recovery *state = &req->recovery;

	state->backoff = 0;
	state->probe_due = false;
	if (req->acked_psn == req->fresh_psn)
		state->probes = 0;
	if (state->timed_until != 0 && req->acked_psn >= state->timed_until) {
		if (qp->lane->now - state->timed_at < LONGEST_TRIP)
			take_sample(state, 1 + qp->lane->now - state->timed_at);
		state->timed_until = 0;
		state->probes = 0;
	}
	for (state->acked += packets;
	     state->acked >= req->window && req->window < req->widest_window; req->window++)
		state->acked -= req->window;
}

uint64_t
recovery_patience(const struct net_qp *qp)
{
	const struct recovery *state = &qp->req.recovery;
	uint64_t patience =
		state->trip != 0 ? state->trip + RTE_MAX(4 * (uint64_t)state->jitter, state->trip) :
				   PATIENCE_UNMEASURED;

	if (state->backoff >= MOST_PROBES)
		return UINT64_MAX;
	patience = RTE_MAX(patience, LEAST_PATIENCE);
	patience = RTE_MAX(patience, qp->lane->timers.count * PATIENCE_PER_TIMER);
	return patience << (BACKOFF_SHIFT * state->backoff);
}
