/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/window_control.h"
#include "base/clock.h"

enum {
	NARROWEST = 4,
	/* Going back wastes a round trip, in which a narrower window would do nothing. */
	NARROWEST_REWOUND = 8,
	SLACK = 16, /* for the bursts in which packets and ACKs come */
	/* One packet in so many may be lost, and the path still be merely noisy. */
	NOISE = 12,
	LEAST_COUNTED = 256,
	/* From so many to twice as many, it dares more and more beyond what has been carried. */
	CALM_ROUNDS = 8,
	ROUNDS_OF_SHARING = 4,
};

/* After this a route may have changed. */
#define SHORTEST_REMEMBERED SECONDS(10)
/* Polling, batching and unequal routes add so much to a trip without any congestion. */
#define JITTER MICROSECONDS(30)
#define SHORTEST_STALL MICROSECONDS(200)

void
window_control_init(struct window_control *control, uint32_t start, uint32_t most, uint64_t now)
{
	*control = (struct window_control){
		.window = start,
		.start = start,
		.most = most,
		.step = 1,
		.cut_at = now,
		.phase = start < most ? WINDOW_OPENING : WINDOW_STEADY,
		.round.began_at = now,
	};
}

void
window_control_forgive(struct window_control *control, uint64_t now)
{
	control->window = RTE_MAX(control->window, control->start);
	control->cut_at = now;
	if (control->phase == WINDOW_STEADY && !control->has_met_queue)
		control->phase = WINDOW_SEARCHING;
}

void
window_control_delivered(struct window_control *control, uint32_t packets)
{
	control->round.delivered += packets;
	control->counted += packets;
	if (control->window >= control->start)
		return;
	for (control->credit += packets;
	     control->credit >= control->window && control->window < control->start;
	     control->window++)
		control->credit -= control->window;
}

void
window_control_lost(struct window_control *control, uint64_t sent_at)
{
	if (sent_at <= control->cut_at)
		return;
	control->lost++;
	control->counted++;
	control->round.has_loss = true;
}

void
window_control_found(struct window_control *control, uint32_t packets)
{
	control->lost -= RTE_MIN(packets, control->lost);
	control->round.has_loss &= control->lost != 0;
}

static void
narrow_to(struct window_control *control, uint32_t window)
{
	control->window = RTE_MIN(control->window, RTE_MAX(window, (uint32_t)NARROWEST));
	control->step = control->window / 64 + 1;
	control->calm_rounds = 0;
	if (control->phase == WINDOW_SEARCHING)
		control->phase = WINDOW_STEADY;
}

static void
back_off(struct window_control *control, uint32_t window, uint64_t now)
{
	narrow_to(control, window);
	control->credit = control->lost = control->counted = 0;
	control->cut_at = now;
}

static inline bool
shows_queue(const struct window_control *control, uint32_t trip)
{
	return trip > control->shortest + control->shortest / 16 + JITTER;
}

/* Growing needs better evidence, since a peer's ring may overflow within that jitter. */
static inline bool
shows_room(const struct window_control *control, uint32_t trip)
{
	return trip <= control->shortest + control->shortest / 16 +
			       RTE_MIN((uint64_t)control->shortest / 8 + control->spread, JITTER);
}

/* A window that keeps the path full, and a queue that just shows. */
static inline uint32_t
enough(const struct window_control *control)
{
	uint64_t jitter = control->pipe * JITTER / RTE_MAX((uint64_t)control->shortest, JITTER);

	return RTE_MIN(control->pipe + control->pipe / 8 + jitter + SLACK, (uint64_t)control->most);
}

void
window_control_rewound(struct window_control *control, uint32_t in_flight, uint64_t now)
{
	uint32_t least =
		shows_queue(control, control->last_trip) ? control->pipe / 2 : 2 * control->pipe;

	least = RTE_MAX(RTE_MIN(least, control->start), (uint32_t)NARROWEST_REWOUND);
	in_flight = RTE_MIN(in_flight, control->window);
	back_off(control, RTE_MAX(in_flight / 2, least), now);
}

/* By more than three standard deviations. */
static bool
loses_too_much(const struct window_control *control)
{
	int64_t allowed = control->counted / NOISE, excess = control->lost - allowed;

	return excess > 2 && excess * excess > 9 * allowed;
}

/* Below "start", QPs that share a queue grow by one packet a round, which evens their shares. */
static void
widen(struct window_control *control)
{
	uint32_t window = control->window;

	if (++control->calm_rounds < ROUNDS_OF_SHARING && window < control->start)
		return;
	if (control->phase == WINDOW_SEARCHING) {
		window = RTE_MIN(2 * window, 4 * enough(control));
	} else {
		uint32_t calm = RTE_MIN(RTE_MAX(control->calm_rounds, (uint32_t)CALM_ROUNDS),
					2U * CALM_ROUNDS);

		window = RTE_MIN(window + control->step, enough(control) * calm / CALM_ROUNDS);
		control->step = RTE_MIN(2 * control->step, window);
	}
	control->window = RTE_MIN(RTE_MAX(control->window, window), control->most);
}

/* "carried" is the pipe by this round alone. */
static void
decide(struct window_control *control, uint32_t carried, uint64_t now)
{
	bool has_queue = shows_queue(control, control->round.closing_trip);
	uint32_t most = control->window - control->window / 4;

	control->has_met_queue |= has_queue;
	if (has_queue && control->round.is_limited)
		control->pipe -= control->pipe / 4;
	control->pipe = RTE_MAX(control->pipe, carried);

	if (loses_too_much(control)) {
		control->pipe = carried;
		back_off(control, RTE_MAX(RTE_MIN(carried, most), control->window / 2), now);
	} else if (has_queue && control->round.has_loss && control->window <= 2 * control->start) {
		/* A QP that has joined a standing queue takes it for path, so "carried" is too
		 * much. */
		back_off(control, RTE_MAX(control->window / 2, carried - carried / 4), now);
	} else if (has_queue) {
		narrow_to(control, RTE_MAX(enough(control), control->start));
	} else if (!shows_room(control, control->round.closing_trip)) {
		narrow_to(control, control->window);
	} else if (control->round.is_limited && control->cut_at <= control->round.began_at) {
		widen(control);
	}
}

/* Two more doublings could pass before the end of a round showed the queue. */
static void
watch_search(struct window_control *control, uint32_t trip, uint64_t now)
{
	if (shows_room(control, trip)) {
		control->queue_since = 0;
	} else if (control->queue_since == 0) {
		control->queue_since = now;
	} else if (now - control->queue_since > control->shortest / 16) {
		uint32_t window =
			RTE_MIN(control->window / 2, RTE_MAX(enough(control), control->window / 4));

		control->has_met_queue = true;
		back_off(control, RTE_MAX(window, control->start), now);
	}
}

static void
end_round(struct window_control *control, uint64_t now)
{
	uint64_t time = RTE_MAX(now - control->round.began_at, (uint64_t)control->shortest);

	if (control->phase == WINDOW_OPENING) {
		control->phase = WINDOW_DRAINING;
	} else if (control->phase == WINDOW_DRAINING) {
		if (!control->round.has_stall)
			control->shortest = control->round.closing_trip;
		control->shortest_at = now;
		control->phase = control->rounds == 1 ? WINDOW_SEARCHING : WINDOW_STEADY;
	} else if (!control->round.has_stall) {
		decide(control, (uint64_t)control->round.delivered * control->shortest / time, now);
		if (now - control->shortest_at > SHORTEST_REMEMBERED)
			control->phase = WINDOW_DRAINING;
	}
	if (control->counted > 2 * LEAST_COUNTED) {
		control->lost = (uint64_t)control->lost * LEAST_COUNTED / control->counted;
		control->counted = LEAST_COUNTED;
	}
	control->rounds++;
	control->last_round_time = time;
	control->round = (__typeof__(control->round)){.began_at = now};
}

bool
window_control_timed(struct window_control *control, uint64_t sent_at, uint64_t now)
{
	uint32_t trip = RTE_MIN(1 + now - sent_at, UINT32_MAX / 2UL);
	bool ends_round = sent_at >= control->round.began_at;

	control->last_trip = trip;
	if (control->shortest == 0 || trip <= control->shortest) {
		control->shortest = trip;
		control->shortest_at = now;
	}
	/* No queue grows so fast. One end had no CPU, and what overflowed meanwhile means nothing.
	 */
	if (control->rounds != 0 && trip > 3 * control->last_round_time + SHORTEST_STALL) {
		control->round.has_stall = true;
		control->cut_at = now;
	}
	/* A round's first answers are to packets that left before the last decision could show. */
	if ((ends_round || now - control->round.began_at >= control->shortest * 3UL / 4) &&
	    (control->round.closing_trip == 0 || trip < control->round.closing_trip))
		control->round.closing_trip = trip;
	if (control->phase == WINDOW_SEARCHING && !control->round.has_stall)
		watch_search(control, trip, now);
	if (ends_round)
		end_round(control, now);
	return ends_round;
}
