/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>

#include "transport/flight.h"
#include "transport/recovery.h"

enum {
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
recovery_note_loss(struct net_qp *qp, bool may_be_stall)
{
	struct requester *req = &qp->req;

	lane_note_loss(qp->lane);
	flight_note_loss(qp, may_be_stall);
	req->recovery.timed_until = 0;
	req->recovery.probe_due = false;
}

void
recovery_note_sent(struct net_qp *qp)
{
	struct requester *req = &qp->req;

	if (req->recovery.timed_until != 0 || qp_is_selective(qp))
		return;
	req->recovery.timed_until = req->fresh_psn;
	req->recovery.timed_at = qp->lane->now;
}

/* The gains are TCP's (RFC 6298). */
static void
smooth(struct recovery *state, uint32_t trip)
{
	state->jitter += ((int32_t)abs((int32_t)(trip - state->trip)) - (int32_t)state->jitter) / 4;
	state->trip += (int32_t)(trip - state->trip) / 8;
}

void
recovery_note_trip(struct net_qp *qp, uint64_t sent_at)
{
	struct recovery *state = &qp->req.recovery;
	uint64_t trip = 1 + qp->lane->now - sent_at;

	if (qp->req.flight != NULL)
		flight_note_trip(qp->req.flight, sent_at);
	if (trip > LONGEST_TRIP)
		return;
	if (!state->is_measured) {
		state->trip = trip;
		state->jitter = trip / 2;
		state->is_measured = true;
	}
	smooth(state, trip);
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

	if (req->flight != NULL)
		flight_note_acked(qp, packets);
	state->backoff = 0;
	state->probe_due = false;
	if (req->acked_psn == req->fresh_psn)
		state->probes = 0;
	if (state->timed_until != 0 && req->acked_psn >= state->timed_until) {
		recovery_note_trip(qp, state->timed_at);
		state->timed_until = 0;
		state->probes = 0;
	}
}

uint64_t
recovery_patience(const struct net_qp *qp)
{
	const struct recovery *state = &qp->req.recovery;
	uint64_t patience =
		state->trip != 0 ? state->trip + RTE_MAX(4 * (uint64_t)state->jitter, state->trip) :
				   PATIENCE_UNMEASURED;

	if (state->backoff >= MOST_PROBES || (!lane_is_lossy(qp->lane) && !qp_is_selective(qp)))
		return UINT64_MAX;
	patience = RTE_MAX(patience, LEAST_PATIENCE);
	patience = RTE_MAX(patience, qp->lane->timers.count * PATIENCE_PER_TIMER);
	return patience << (BACKOFF_SHIFT * state->backoff);
}
