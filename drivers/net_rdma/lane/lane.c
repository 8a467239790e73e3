/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "lane/lane.h"
#include "wire/packet.h"

enum {
	/* After this many polls that found the lock taken, the poller queues like anyone else. */
	MISSED_POLLS_BEFORE_WAITING = 64,
	LOG_LINES_PER_SECOND = 10,
	POLLS_PER_DISTANCE_CHECK = 1 << 20,
	/* A link that must be polled is looked at less often the longer it has been quiet. */
	QUIET_TIME_PER_NAP = 16,
};

#define UNRESOLVED_RECHECK MILLISECONDS(5)
#define SHORTEST_NAP MICROSECONDS(20)
#define LONGEST_NAP MILLISECONDS(4)
#define STALL_LIMIT MILLISECONDS(250)
#define LONGEST_POLL_GAP MILLISECONDS(10)
/* Far too short for the lock's tickets to come round again. */
#define LONGEST_IDLENESS MILLISECONDS(1)
#define LONGEST_BUSY_POLL MILLISECONDS(1)

static_assert(LINK_BURST >> (PRDMA_BURST_SIZES - 1) == 1, "a full burst is the last size");

void
lane_init(struct lane *lane)
{
	lane->numa_node = -1;
	lane->icrc = icrc_best_kernel();
	lane->timers.next_due = UINT64_MAX;
	task_queue_init(&lane->ready);
	task_queue_init(&lane->late);
	task_queue_init(&lane->unresolved);
}

void
lane_adopt_link(struct lane *lane, struct link *link)
{
	link->stats = lane->stats;
	link->now = &lane->now;
}

/* It does nothing if that has been done already, or the links are freed. */
static void
replace_link(struct lane *lane, const struct link *old, struct link *link)
{
	bool is_running = lane->link == lane->links;
	struct link **place = &lane->links;

	while (*place != NULL && *place != old && *place != link)
		place = &(*place)->inner;
	if (*place == old)
		*place = link;
	if (is_running)
		lane->link = lane->links;
}

void
lane_insert_link(struct lane *lane, struct link *link)
{
	link->has_backlog = link->inner != NULL && link->inner->has_backlog;
	replace_link(lane, link->inner, link);
}

void
lane_remove_link(struct lane *lane, struct link *link)
{
	replace_link(lane, link, link->inner);
}

void
lane_free_links(struct lane *lane)
{
	while (lane->links != NULL) {
		struct link *link = lane->links;

		lane->links = link->inner;
		if (link->ops->destroy != NULL)
			link->ops->destroy(link);
	}
}

void
lane_stop(struct lane *lane)
{
	while (lane->link != NULL && !task_queue_empty(&lane->late)) {
		struct task *task = container_of(lane->late.next, struct task, link);

		task_cancel(task);
		task->run(lane, task, LINK_BURST);
	}
	if (lane->link != NULL && lane->tx_count != 0)
		lane_flush(lane);
	lane->link = NULL;
}

uint64_t
lane_next_due(struct lane *lane)
{
	uint64_t due;

	if (lane->link == NULL)
		return UINT64_MAX;
	if (!task_queue_empty(&lane->ready) || !task_queue_empty(&lane->late) ||
	    lane->tx_count != 0 || lane->link->has_backlog)
		return 0;
	due = RTE_MIN(lane->timers.next_due, link_due(lane->link));
	if ((lane->link->traits & LINK_MUST_BE_POLLED) && lane->sleeper == NULL) {
		uint64_t nap =
			RTE_MAX((lane->now - lane->last_busy) / QUIET_TIME_PER_NAP, SHORTEST_NAP);

		due = RTE_MIN(due, lane->now + (nap < LONGEST_NAP ? nap : LONGEST_NAP));
	}
	return task_queue_empty(&lane->unresolved) ? due : RTE_MIN(due, lane->unresolved_recheck);
}

static void
seal(const struct lane *lane, const struct frame *frame, uint8_t ip_offset)
{
	uint8_t *trailer = frame->data + frame->len - ICRC_LEN;
	rte_le32_t icrc = icrc_finish(icrc_begin(lane->icrc, frame->data + ip_offset, trailer));

	memcpy(trailer, &icrc, sizeof(icrc));
}

static inline void
count_burst(uint64_t *sizes, unsigned int frames)
{
	if (frames != 0)
		sizes[rte_fls_u32(frames) - 1]++;
}

static __rte_always_inline void
flush(struct lane *lane)
{
	count_burst(lane->usage.tx_bursts, lane->tx_count);
	for (unsigned int i = 0; i < lane->tx_count; i++) {
		struct frame *frame = &lane->tx[i];

		if (lane->unsealed[i] != 0 && likely(frame->len != 0))
			seal(lane, frame, lane->unsealed[i]);
	}
	lane->link->ops->transmit(lane->link, lane->tx, lane->tx_count);
	lane->tx_count = 0;
	lane->tx_bytes = 0;
}

void
lane_flush(struct lane *lane)
{
	flush(lane);
}

/*
 * A shortage is waited out. But behind a port that takes nothing at all, requests would wait for
 * ever, with no timer running. So after a while their frames are built into a sink and lost, and
 * they time out as they would on a cut cable.
 */
struct frame *
lane_frame_in_shortage(struct lane *lane, uint32_t len)
{
	struct frame *frame = &lane->tx[lane->tx_count];

	if (lane->starved_since == 0) {
		lane->starved_since = lane->now;
		lane_count(lane, STAT_TX_SHORTAGES);
	}
	if (lane->now < lane->starved_since + STALL_LIMIT ||
	    (lane->link->traits & LINK_SHORT_BY_PEER))
		return NULL;
	lane_count(lane, STAT_DROP_TX_STALLED);
	lane->frames_moved++;
	*frame = (struct frame){.data = lane->sink, .len = len};
	return frame;
}

unsigned int
lane_repeat_packet(struct lane *lane, unsigned int count)
{
	struct frame *frames = lane->tx + lane->tx_count;
	struct link *link = lane->link;

	/* That frame was the sink. */
	if (unlikely(lane->starved_since != 0))
		return 0;
	count = RTE_MIN(count, LINK_BURST - lane->tx_count);
	count = link->ops->reserve_alike != NULL ? link->ops->reserve_alike(link, frames, count) :
						   link_reserve_one_by_one(link, frames, count);
	memset(lane->unsealed + lane->tx_count, 0, count);
	lane->tx_count += count;
	lane->tx_bytes += count * frames[-1].len;
	lane->frames_moved += count;
	return count;
}

/* Gives tasks their turns, round robin, for one burst of frames. */
static __rte_always_inline void
run_tasks(struct lane *lane)
{
	unsigned int end =
		lane->frames_moved +
		((lane->link->traits & LINK_TAKES_LONG_BURSTS) != 0 ? LANE_LONG_BURST : LINK_BURST);

	for (unsigned int turns = 0; turns < 2 * LINK_BURST && !task_queue_empty(&lane->ready);
	     turns++) {
		struct task *task = container_of(lane->ready.next, struct task, link);
		unsigned int before = lane->frames_moved;
		enum task_result result;

		if (before >= end || lane_burst_is_long(lane))
			return;
		task_cancel(task);
		result = task->run(lane, task, end - before);

		if (result == TASK_MORE) {
			lane_wake(lane, task);
		} else if (result == TASK_NO_BUFFER) {
			if (lane->frames_moved == before &&
			    !(lane->link->traits & LINK_SHORT_BY_PEER))
				lane_wake_first(lane, task);
			else
				lane_wake(lane, task);
			return;
		} else if (result == TASK_UNRESOLVED && !task_is_queued(task)) {
			task_insert_after(lane->unresolved.prev, task);
		}
	}
}

static __rte_noinline void
send_burst(struct lane *lane)
{
	run_tasks(lane);
	if (lane->tx_count != 0)
		flush(lane);
}

static inline void
transmit(struct lane *lane)
{
	if (!task_queue_empty(&lane->ready) || unlikely(lane->tx_count != 0))
		send_burst(lane);
}

static __rte_noinline void
send_late_acks(struct lane *lane)
{
	/* They go behind the answers, and in the same batch where each batch is dear. */
	if ((lane->link->traits & LINK_TAKES_LONG_BURSTS) != 0) {
		task_queue_move(&lane->ready, &lane->late);
	} else {
		transmit(lane);
		task_queue_move(lane->ready.next, &lane->late);
	}
	transmit(lane);
}

static void
recheck_unresolved(struct lane *lane)
{
	/* Pairs with whoever resolves a next hop, and then raises this. */
	unsigned int resolutions = atomic_load_explicit(lane->resolutions, memory_order_acquire);

	if (resolutions == lane->seen_resolutions && lane->now < lane->unresolved_recheck)
		return;
	lane->seen_resolutions = resolutions;
	lane->unresolved_recheck = lane->now + UNRESOLVED_RECHECK;
	task_queue_move(&lane->ready, &lane->unresolved);
}

/* All that follows asking the link for frames. */
static __rte_always_inline void
take_in(struct lane *lane, unsigned int count)
{
	struct frame *frames = lane->rx;
	struct link *link = lane->link;

	count_burst(lane->usage.rx_bursts, count);
	if (count != 0)
		lane->ops.receive(lane, frames, count);
	lane->frames_moved += count;
	/* Before any ACK, which must not go out for a completion that a full CQ then loses. */
	if (unlikely(lane->staged_count != 0))
		lane->ops.publish(lane);

	/* After receiving, so that an ACK that waited out a pause in polling is not a timeout. */
	if (unlikely(lane->now >= lane->timers.next_due))
		timer_set_run(&lane->timers, lane, lane->now);
	if (unlikely(!task_queue_empty(&lane->unresolved)))
		recheck_unresolved(lane);

	transmit(lane);
	if (count != 0)
		link->ops->release(link, frames, count);
}

static __rte_always_inline void
poll_locked(struct lane *lane)
{
	/* First, lest a shortage that ended during a pause in polling be taken for a stall. */
	if (unlikely(lane->link->has_backlog))
		lane_flush(lane);
	if (task_queue_empty(&lane->late))
		transmit(lane);
	else
		send_late_acks(lane);
	take_in(lane, lane->link->ops->receive(lane->link, lane->rx));
}

static __rte_cold void
check_distance(struct lane *lane)
{
	int home = lane->numa_node;
	unsigned int cpu, node;

	lane->distance_check_at = lane->usage.polls + POLLS_PER_DISTANCE_CHECK;
	if (home < 0 || getcpu(&cpu, &node) != 0 || (int)node == home)
		return;
	lane->numa_node = -1;
	PRDMA_LOG(WARNING,
		  "%s: lane %u is polled on CPU %u of NUMA node %u, but its port is on node %d: "
		  "poll it from an lcore there",
		  lane->device_name, lane->index, cpu, node, home);
}

/* A poll is timed to the start of the next, which spares a second look at the clock. */
static __rte_always_inline void
start_poll(struct lane *lane, uint64_t now)
{
	/* Two threads may take turns on a lane, each having read the clock before the lock. */
	uint64_t gap = now - RTE_MIN(now, lane->now);

	if (unlikely(lane->usage.polls >= lane->distance_check_at))
		check_distance(lane);
	if (unlikely(lane->usage.polls++ == 0))
		lane->first_poll = now;
	else if (lane->frames_moved != 0)
		lane->usage.busy_ns += RTE_MIN(gap, LONGEST_BUSY_POLL);
	/* Buffers may come back only as we poll, so a pause does not make a shortage a stall. */
	if (unlikely(lane->starved_since != 0) && gap > LONGEST_POLL_GAP)
		lane->starved_since += gap - LONGEST_POLL_GAP;
	lane->now += gap;
	lane->frames_moved = 0;
}

static __rte_always_inline bool
enter(struct lane *lane)
{
	if (unlikely(!fair_trylock(&lane->lock))) {
		if (atomic_fetch_add_explicit(&lane->missed_polls, 1, memory_order_relaxed) <
		    MISSED_POLLS_BEFORE_WAITING)
			return false;
		lane_lock(lane);
	}
	atomic_store_explicit(&lane->missed_polls, 0, memory_order_relaxed);
	return true;
}

bool
lane_enter(struct lane *lane)
{
	return enter(lane);
}

static inline unsigned int
end_poll(struct lane *lane)
{
	if (lane->frames_moved != 0) {
		lane->usage.busy_polls++;
		lane->last_busy = lane->now;
	}
	return lane->frames_moved;
}

static __rte_always_inline unsigned int
run(struct lane *lane, uint64_t now)
{
	start_poll(lane, now);
	if (likely(lane->link != NULL))
		poll_locked(lane);
	return end_poll(lane);
}

/* A link that has a wrapper, or that rings a doorbell, may find work without finding a frame. */
static bool
is_idle(const struct lane *lane)
{
	const struct link *link = lane->link;

	return link != NULL && link->inner == NULL && (link->traits & LINK_MUST_BE_POLLED) != 0 &&
	       !link->has_backlog && task_queue_empty(&lane->ready) &&
	       task_queue_empty(&lane->late) && task_queue_empty(&lane->unresolved) &&
	       lane->starved_since == 0 && lane->staged_count == 0 && lane->borrowed == NULL;
}

unsigned int
lane_run(struct lane *lane, uint64_t now)
{
	return run(lane, now);
}

int
lane_poll(struct lane *lane, uint64_t now)
{
	unsigned int moved;

	if (!enter(lane))
		return 0;
	moved = run(lane, now);
	if (moved == 0 && is_idle(lane)) {
		atomic_store_explicit(&lane->idle_until,
				      RTE_MIN(lane->timers.next_due, now + LONGEST_IDLENESS),
				      memory_order_relaxed);
		lane_leave_idle(lane);
	} else {
		lane_unlock(lane);
	}
	return (int)moved;
}

int
lane_finish_poll(struct lane *lane, unsigned int received)
{
	unsigned int moved;

	take_in(lane, received);
	moved = end_poll(lane);
	lane_unlock(lane);
	return (int)moved;
}

bool
lane_may_log(struct lane *lane)
{
	if (lane->now >= lane->log_window_end) {
		if (lane->unlogged != 0)
			PRDMA_LOG(WARNING, "%s: %u more errors on lane %u were not logged",
				  lane->device_name, lane->unlogged, lane->index);
		lane->log_window_end = lane->now + SECONDS(1);
		lane->logged_in_window = 0;
		lane->unlogged = 0;
	}
	if (lane->logged_in_window == LOG_LINES_PER_SECOND) {
		lane->unlogged++;
		return false;
	}
	lane->logged_in_window++;
	return true;
}
