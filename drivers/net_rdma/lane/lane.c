/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdarg.h>
#include <stdio.h>

#include "device.h"
#include "lane/lane.h"
#include "transport/receive.h"
#include "wire/packet.h"

enum {
	/* After this many polls that found the lock taken, the poller queues like anyone else. */
	MISSED_POLLS_BEFORE_WAITING = 64,
	LOG_LINES_PER_SECOND = 10,
	POLLS_PER_DISTANCE_CHECK = 1 << 20,
};

#define UNRESOLVED_RECHECK MILLISECONDS(5)
#define STALL_LIMIT MILLISECONDS(250)
#define LONGEST_POLL_GAP MILLISECONDS(10)
#define LONGEST_BUSY_POLL MILLISECONDS(1)

static_assert(LINK_BURST >> (PRDMA_BURST_SIZES - 1) == 1, "a full burst is the last size");

void
lane_init(struct lane *lane, struct net_port *port)
{
	lane->dev = port->dev;
	lane->port = port;
	lane->index = lane - port->dev->lanes;
	lane->queue = lane - port->lanes;
	lane->icrc = icrc_best_kernel();
	lane->timers.next_due = UINT64_MAX;
	task_queue_init(&lane->ready);
	task_queue_init(&lane->late);
	task_queue_init(&lane->unresolved);
}

struct link *
lane_adopt_link(struct lane *lane, struct link *link)
{
	link->stats = lane->stats;
	link->now = &lane->now;
	return link;
}

void
lane_drop_link(struct lane *lane)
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
	return task_queue_empty(&lane->unresolved) ? due : RTE_MIN(due, lane->unresolved_recheck);
}

void
lane_users_add(struct lane_users *users, struct lane *lane)
{
	struct lane *first = NULL;

	if (atomic_compare_exchange_strong(&users->first, &first, lane) || first == lane ||
	    atomic_load(&users->many))
		return;
	/* The first lane may be at work on it without a lock right now. */
	lane_lock(first);
	atomic_store(&users->many, true);
	lane_unlock(first);
}

bool
lane_refuse(struct lane *lane, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(lane->refusal, sizeof(lane->refusal), format, args);
	va_end(args);
	return false;
}

/* A tap sees what was on the wire, so a tag that the NIC took out is put back. */
bool
lane_tap_passes(struct lane *lane, enum prdma_direction direction, const struct frame *frame)
{
	const size_t macs = offsetof(struct rte_ether_hdr, ether_type);
	const rte_be16_t tag[] = {RTE_BE16(RTE_ETHER_TYPE_VLAN), rte_cpu_to_be_16(frame->vlan_tci)};
	struct prdma_frame seen = {
		.data = frame->data,
		.length = frame->len,
		.direction = direction,
		.ns = lane->now,
		.lane = lane->index,
		.port = lane->port->number,
	};

	if ((frame->flags & FRAME_VLAN_STRIPPED) && frame->len >= macs &&
	    frame->len + sizeof(tag) <= sizeof(lane->sink)) {
		memcpy(lane->sink, frame->data, macs);
		memcpy(mempcpy(lane->sink + macs, tag, sizeof(tag)), frame->data + macs,
		       frame->len - macs);
		seen.data = lane->sink;
		seen.length += sizeof(tag);
	}
	return tap_passes(&lane->tap, &seen);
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

void
lane_flush(struct lane *lane)
{
	count_burst(lane->usage.tx_bursts, lane->tx_count);
	for (unsigned int i = 0; i < lane->tx_count; i++) {
		struct frame *frame = &lane->tx[i];

		if (unlikely(frame->len == 0))
			continue;
		if (lane->unsealed[i] != 0)
			seal(lane, frame, lane->unsealed[i]);
		if (unlikely(lane->tap.active) && !lane_tap_passes(lane, PRDMA_TX, frame)) {
			lane_count(lane, STAT_DROP_INJECTED_TX);
			lane_discard_frame(frame);
		}
	}
	lane->link->ops->transmit(lane->link, lane->tx, lane->tx_count);
	lane->tx_count = 0;
	lane->tx_bytes = 0;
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
	if (lane->now < lane->starved_since + STALL_LIMIT)
		return NULL;
	lane_count(lane, STAT_DROP_TX_STALLED);
	lane->frames_moved++;
	*frame = (struct frame){.data = lane->sink, .len = len};
	return frame;
}

/* Gives tasks their turns, round robin, for one burst of frames. */
static void
run_tasks(struct lane *lane)
{
	unsigned int end = lane->frames_moved + LINK_BURST;

	for (unsigned int turns = 0; turns < 2 * LINK_BURST; turns++) {
		struct task *task = container_of(lane->ready.next, struct task, link);
		unsigned int before = lane->frames_moved;
		enum task_result result;

		if (task_queue_empty(&lane->ready) || before >= end || lane_burst_is_long(lane))
			return;
		task_cancel(task);
		result = task->run(lane, task, end - before);

		if (result == TASK_MORE) {
			lane_wake(lane, task);
		} else if (result == TASK_NO_BUFFER) {
			if (lane->frames_moved == before && !lane->link->is_short_by_peer)
				lane_wake_first(lane, task);
			else
				lane_wake(lane, task);
			return;
		} else if (result == TASK_UNRESOLVED && !task_is_queued(task)) {
			task_insert_after(lane->unresolved.prev, task);
		}
	}
}

static inline void
transmit(struct lane *lane)
{
	if (!task_queue_empty(&lane->ready))
		run_tasks(lane);
	if (lane->tx_count != 0)
		lane_flush(lane);
}

static __rte_noinline void
send_late_acks(struct lane *lane)
{
	task_queue_move(lane->ready.next, &lane->late);
	transmit(lane);
}

static void
recheck_unresolved(struct lane *lane)
{
	unsigned int resolutions = neighbour_resolutions(&lane->port->netif.neighbours);

	if (resolutions == lane->seen_resolutions && lane->now < lane->unresolved_recheck)
		return;
	lane->seen_resolutions = resolutions;
	lane->unresolved_recheck = lane->now + UNRESOLVED_RECHECK;
	task_queue_move(&lane->ready, &lane->unresolved);
}

static void
poll_locked(struct lane *lane)
{
	struct link *link = lane->link;
	struct frame frames[LINK_BURST];
	unsigned int count;

	/* First, lest a shortage that ended during a pause in polling be taken for a stall. */
	if (unlikely(link->has_backlog))
		lane_flush(lane);
	transmit(lane);
	if (!task_queue_empty(&lane->late))
		send_late_acks(lane);

	count = link->ops->receive(link, frames);
	count_burst(lane->usage.rx_bursts, count);
	if (count != 0)
		receive_frames(lane, frames, count);
	lane->frames_moved += count;
	/* Before any ACK, which must not go out for a completion that a full CQ then loses. */
	if (unlikely(lane->staged_count != 0))
		lane_publish_completions(lane);

	/* After receiving, so that an ACK that waited out a pause in polling is not a timeout. */
	if (unlikely(lane->now >= lane->timers.next_due))
		timer_set_run(&lane->timers, lane, lane->now);
	if (unlikely(!task_queue_empty(&lane->unresolved)))
		recheck_unresolved(lane);

	transmit(lane);
	if (count != 0)
		link->ops->release(link, frames, count);
}

static __rte_cold void
check_distance(struct lane *lane)
{
	int home = net_port_numa_node(lane->port);
	unsigned int cpu, node;

	if (lane->warned_of_distance || home < 0 || getcpu(&cpu, &node) != 0 || (int)node == home)
		return;
	lane->warned_of_distance = true;
	PRDMA_LOG(WARNING,
		  "%s: lane %u is polled on CPU %u of NUMA node %u, but its port is on node %d: "
		  "poll it from an lcore there",
		  lane->dev->core.name, lane->index, cpu, node, home);
}

/* A poll is timed to the start of the next, which spares a second look at the clock. */
static inline void
start_poll(struct lane *lane, uint64_t now)
{
	/* Two threads may take turns on a lane, each having read the clock before the lock. */
	uint64_t gap = now - RTE_MIN(now, lane->now);

	if (unlikely(lane->usage.polls % POLLS_PER_DISTANCE_CHECK == 0))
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

int
lane_poll(struct lane *lane, uint64_t now)
{
	unsigned int moved;

	if (unlikely(!fair_trylock(&lane->lock))) {
		if (atomic_fetch_add_explicit(&lane->missed_polls, 1, memory_order_relaxed) <
		    MISSED_POLLS_BEFORE_WAITING)
			return 0;
		lane_lock(lane);
	}
	atomic_store_explicit(&lane->missed_polls, 0, memory_order_relaxed);

	start_poll(lane, now);
	if (likely(lane->link != NULL))
		poll_locked(lane);
	moved = lane->frames_moved;
	if (moved != 0) {
		lane->usage.busy_polls++;
		lane->last_busy = lane->now;
	}
	lane_unlock(lane);
	return (int)moved;
}

bool
lane_may_log(struct lane *lane)
{
	if (lane->now >= lane->log_window_end) {
		if (lane->unlogged != 0)
			PRDMA_LOG(WARNING, "%s: %u more errors on lane %u were not logged",
				  lane->dev->core.name, lane->unlogged, lane->index);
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
