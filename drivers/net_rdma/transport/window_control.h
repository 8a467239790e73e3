/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_WINDOW_CONTROL_H
#define NET_RDMA_TRANSPORT_WINDOW_CONTROL_H

/*
 * How many packets a QP may have in flight, as arithmetic on what was delivered, lost and timed.
 * It decides once in each round trip, and only the delay tells it of congestion: a loss with no
 * queue behind it is taken for noise, unless there are more than noise would explain.
 */

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

enum window_phase {
	WINDOW_OPENING,
	/* The window is halved for a round, so that the trip is timed without our own queue. */
	WINDOW_DRAINING,
	WINDOW_SEARCHING, /* it doubles until a queue shows */
	WINDOW_STEADY,
};

/* Amounts are in packets, and times in ns. */
struct window_control {
	uint32_t window;
	uint32_t start; /* delay alone never takes it below this */
	uint32_t most;
	uint32_t step;	   /* by which it next grows */
	uint32_t pipe;	   /* what the path holds when nothing queues */
	uint32_t shortest; /* trip; 0 until one is timed */
	uint64_t shortest_at;
	uint64_t cut_at; /* losses among what was sent before then are accounted for */
	uint32_t credit; /* delivered since it last grew by one */
	uint32_t rounds;
	enum window_phase phase;
	bool has_met_queue;
	uint32_t last_trip;
	uint32_t spread;      /* of the trips, by reordering; its owner keeps it */
	uint32_t calm_rounds; /* in a row: limited, and with no queue */
	uint64_t queue_since; /* while searching, since when every trip has shown one; or 0 */

	/* Over the last few hundred packets or the last round, whichever is more. */
	uint32_t counted;
	uint32_t lost;

	uint64_t last_round_time;
	struct {
		uint64_t began_at;
		uint32_t delivered;
		uint32_t closing_trip; /* the shortest towards its end */
		bool is_limited;       /* there was more to send */
		bool has_loss;
		bool has_stall;
	} round;
};

void window_control_init(struct window_control *control, uint32_t start, uint32_t most,
			 uint64_t now);

/* Undoes what going back has cost, once losses are repaired singly. */
void window_control_forgive(struct window_control *control, uint64_t now);

void window_control_delivered(struct window_control *control, uint32_t packets);

/* For a packet that was sent once. Returns whether that ends a round. */
bool window_control_timed(struct window_control *control, uint64_t sent_at, uint64_t now);

/* One packet is to be sent again; and, that some were for nothing. */
void window_control_lost(struct window_control *control, uint64_t sent_at);
void window_control_found(struct window_control *control, uint32_t packets);

/* All that is in flight is to be sent again. */
void window_control_rewound(struct window_control *control, uint32_t in_flight, uint64_t now);

static inline uint32_t
window_control_allows(const struct window_control *control)
{
	return control->phase == WINDOW_DRAINING && control->window >= control->start ?
		       RTE_MAX(control->window / 2, 2U) :
		       control->window;
}

/* The time over which to spread so many packets. A window that has not grown is sent at once. */
static inline uint64_t
window_control_spacing(const struct window_control *control, uint32_t packets)
{
	return control->window > control->start ?
		       (uint64_t)packets * control->shortest / control->window :
		       0;
}

#endif /* NET_RDMA_TRANSPORT_WINDOW_CONTROL_H */
