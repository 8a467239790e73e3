/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LANE_LANE_H
#define NET_RDMA_LANE_LANE_H

/*
 * A lane: one link, its timers, and the tasks that send on it. Its lock guards all of these and
 * whatever its owner keeps beside them, and is taken once for each poll, post or control call.
 */

#include <rte_branch_prediction.h>
#include <rte_common.h>

#include <prdma_status.h>

#include "base/fair_lock.h"
#include "base/timer.h"
#include "lane/task.h"
#include "link/link.h"
#include "wire/icrc.h"
#include "wire/stats.h"

struct netif;

enum {
	/* Long frames go in shorter bursts, so that the peer can start on them, and be heard. */
	LANE_BURST_BYTES = 28 << 10,
	LANE_LONG_BURST = 4 * LINK_BURST, /* frames, for a link that takes them */
};

/* What a lane needs of its owner. */
struct lane_ops {
	void (*receive)(struct lane *lane, struct frame *frames, unsigned int count);
	/* Makes the results that it has staged visible, and sets staged_count to 0. */
	void (*publish)(struct lane *lane);
};

struct lane {
	struct fair_lock lock;
	atomic_uint missed_polls;
	/* Only a frame can give it work before that time, while the lock's ticket is this one. */
	atomic_uint idle_ticket;
	_Atomic uint64_t idle_until;
	uint16_t index; /* in its device */
	uint16_t queue; /* in its port */
	struct lane_ops ops;
	struct netif *netif; /* the IP host that it serves, which only the layers above look at */
	struct hub *hub;     /* if it is a side lane, or runs some */
	struct link *link;   /* the outermost; NULL once the lane is stopped */
	const struct icrc_kernel *icrc;
	uint64_t now;

	struct task_link ready;
	struct task_link late; /* ACKs that wait for the next poll, to go behind an answer */
	struct timer_set timers;

	/* Tasks whose next hop is unresolved run again when any is resolved, or at the recheck. */
	struct task_link unresolved;
	uint64_t unresolved_recheck;
	const atomic_uint *resolutions;
	unsigned int seen_resolutions;

	unsigned int frames_moved; /* in this poll */
	unsigned int tx_count;
	unsigned int tx_bytes;
	unsigned int staged_count;
	struct fair_lock *borrowed;
	struct sleeper *sleeper; /* while it is armed */
	uint64_t starved_since;	 /* 0 unless the link refused the last buffer asked of it */
	uint64_t first_poll;
	uint64_t last_busy;
	uint64_t distance_check_at;	/* in polls */
	struct prdma_lane_status usage; /* but for the times that depend on when it is asked */
	uint64_t stats[STAT_COUNT];

	struct frame rx[LINK_BURST];
	struct frame tx[LINK_BURST];
	/* Where the IP header is in each frame whose ICRC is yet to be computed; else 0. */
	uint8_t unsealed[LINK_BURST];

	uint64_t log_window_end;
	unsigned int logged_in_window;
	unsigned int unlogged;
	const char *device_name;
	int numa_node;	    /* of its port; -1 if it has none, or that has been warned of */
	struct link *links; /* the outermost, until they are freed */
	uint8_t sink[RTE_ALIGN_CEIL(LINK_MAX_MTU + LINK_L2_OVERHEAD,
				    LINK_BUFFER_UNIT)] __rte_cache_aligned;
} __rte_cache_aligned;

/* The caller has filled in who it is and whom it serves. */
void lane_init(struct lane *lane);

/* Gives a link the lane's counters and time. */
void lane_adopt_link(struct lane *lane, struct link *link);

/* Puts a wrapper directly in front of its inner link, or takes it out; or gives the first link. */
void lane_insert_link(struct lane *lane, struct link *link);
void lane_remove_link(struct lane *lane, struct link *link);

/* Sends what it owes. It moves no frame from then on, and its wrappers may be freed. */
void lane_stop(struct lane *lane);
void lane_free_links(struct lane *lane);

/* When it next has something to do, as far as it can tell; 0 for now. */
uint64_t lane_next_due(struct lane *lane);

/* One poll at the time "now". Returns the number of frames received and sent. */
int lane_poll(struct lane *lane, uint64_t now);

/* Its two halves. The first takes the lock, unless another thread has it and has not for long. */
bool lane_enter(struct lane *lane);
unsigned int lane_run(struct lane *lane, uint64_t now);

/*
 * A poll of a lane that the last one left idle, and that nobody has touched since, need only ask
 * its link. If the first of these returns true, it has the lock and the second must follow. If that
 * finds frames, it keeps the lock, and the third ends the poll.
 */
static inline bool
lane_enter_idle(struct lane *lane, uint64_t now)
{
	unsigned int ticket = fair_ticket(&lane->lock);

	return likely(ticket == atomic_load_explicit(&lane->idle_ticket, memory_order_relaxed) &&
		      now < atomic_load_explicit(&lane->idle_until, memory_order_relaxed) &&
		      fair_trylock_at(&lane->lock, ticket));
}

static inline void
lane_leave_idle(struct lane *lane)
{
	atomic_store_explicit(&lane->idle_ticket, fair_ticket(&lane->lock) + 1,
			      memory_order_relaxed);
	fair_unlock(&lane->lock);
}

static inline unsigned int
lane_look(struct lane *lane, uint64_t now)
{
	unsigned int count;

	lane->now = RTE_MAX(lane->now, now);
	lane->usage.polls++;
	count = lane->link->ops->receive(lane->link, lane->rx);
	if (count == 0)
		lane_leave_idle(lane);
	return count;
}

int lane_finish_poll(struct lane *lane, unsigned int received);

/* hub.c */
void hub_note_work(struct lane *lane);

/* sleeper.c */
__rte_cold void lane_wake_sleeper(struct lane *lane);

static inline void
lane_lock(struct lane *lane)
{
	fair_lock(&lane->lock);
}

static inline void
lane_unlock(struct lane *lane)
{
	if (unlikely(lane->staged_count != 0))
		lane->ops.publish(lane);
	if (unlikely(lane->borrowed != NULL)) {
		fair_unlock(lane->borrowed);
		lane->borrowed = NULL;
	}
	if (unlikely(lane->hub != NULL))
		hub_note_work(lane);
	if (unlikely(lane->sleeper != NULL))
		lane_wake_sleeper(lane);
	fair_unlock(&lane->lock);
}

/*
 * Holds the lock of something that lanes share, until the lane's own is dropped or another is
 * borrowed. So a burst takes it once, and no two are ever held together.
 */
static inline void
lane_borrow(struct lane *lane, struct fair_lock *lock)
{
	if (likely(lane->borrowed == lock))
		return;
	if (lane->borrowed != NULL)
		fair_unlock(lane->borrowed);
	fair_lock(lock);
	lane->borrowed = lock;
}

/* To another lane of its port. */
static inline enum net_stat
lane_hand_over(struct lane *lane, struct frame *frame, unsigned int queue)
{
	lane->link->ops->hand_over(lane->link, frame, queue);
	return STAT_HANDED_OVER_PKTS;
}

static inline void
lane_count(struct lane *lane, enum net_stat stat)
{
	lane->stats[stat]++;
}

static inline bool
lane_burst_is_long(const struct lane *lane)
{
	return lane->tx_bytes >= LANE_BURST_BYTES &&
	       (lane->link->traits & LINK_TAKES_LONG_BURSTS) == 0;
}

static inline void
lane_wake(struct lane *lane, struct task *task)
{
	if (!task_is_queued(task))
		task_insert_after(lane->ready.prev, task);
}

/* For a task with one short frame to send, on which a peer is waiting. */
static inline void
lane_wake_first(struct lane *lane, struct task *task)
{
	if (!task_is_queued(task))
		task_insert_after(&lane->ready, task);
}

static inline void
lane_wake_late(struct lane *lane, struct task *task)
{
	if (!task_is_queued(task))
		task_insert_after(lane->late.prev, task);
}

/* Seals the frames built so far and gives them to the link. */
void lane_flush(struct lane *lane);
struct frame *lane_frame_in_shortage(struct lane *lane, uint32_t len);

/* A frame of "len" bytes, to be filled in before the next is asked for; or NULL in a shortage. */
static inline struct frame *
lane_new_packet(struct lane *lane, uint32_t len, uint16_t flags, rte_be32_t dest_qpn)
{
	struct frame *frame;

	if (unlikely(lane->tx_count == LINK_BURST)) {
		lane->tx[LINK_BURST - 1].flags |= FRAME_MORE_FOLLOW;
		lane_flush(lane);
	}
	frame = &lane->tx[lane->tx_count];
	frame->len = len;
	frame->flags = flags;
	frame->dest_qpn = dest_qpn;
	lane->unsealed[lane->tx_count] = 0;
	if (unlikely(!lane->link->ops->reserve(lane->link, frame)))
		return lane_frame_in_shortage(lane, len);
	lane->starved_since = 0;
	lane->tx_count++;
	lane->tx_bytes += len;
	lane->frames_moved++;
	return frame;
}

/* Up to "count" more frames like the one just given, after it in lane->tx. Returns how many. */
unsigned int lane_repeat_packet(struct lane *lane, unsigned int count);

/* lane_new_packet() for what is not RoCE. */
static inline struct frame *
lane_new_frame(struct lane *lane, uint32_t len, uint16_t flags)
{
	return lane_new_packet(lane, len, flags, 0);
}

/* Leaves a frame's ICRC to lane_flush(). Summing bytes just stored would stall on each frame. */
static inline void
lane_seal_later(struct lane *lane, const struct frame *frame, uint8_t ip_offset)
{
	lane->unsealed[frame - lane->tx] = ip_offset;
}

static inline void
lane_discard_frame(struct frame *frame)
{
	frame->len = 0;
}

/* Whether an event may be logged now. Peers can cause events faster than a log takes them. */
bool lane_may_log(struct lane *lane);

#endif /* NET_RDMA_LANE_LANE_H */
