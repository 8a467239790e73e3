/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * While no frames move, the thread sleeps with the doorbell armed, and the program's calls leave
 * the lane alone unless the driver asks for a poll.
 *
 * While they do, the hard part is knowing whether the program is coming back. Waking the thread
 * costs the sender a system call and the program its CPU, so a program that keeps polling should
 * have the doorbell off. But one that spins on its own memory waits for the thread, and needs the
 * doorbell armed.
 *
 * So it is learnt. The doorbell starts out armed whenever a call returns. If the program
 * keeps getting there before the thread that was woken, it is left off; and if the thread, which
 * then looks every TICK, finds frames that waited for it, it is armed again.
 *
 * For a program that keeps coming back, the posts of a long streak are held, and go in bursts.
 */

#include <sched.h>
#include <semaphore.h>
#include <sys/prctl.h>

#include "base/busy_poll.h"
#include "base/doorbell.h"
#include "base/relaxed.h"
#include "base/thread.h"
#include "progress/progress.h"
#include "progress/tsan_ops.h"
#include "verbs/core.h"

#define TICK MILLISECONDS(1)
#define BLOCKED_NAP MICROSECONDS(30)
#define SPIN MICROSECONDS(30)
#define LONGEST_HOLD MICROSECONDS(50)
#define TIME_SLICE MICROSECONDS(100)

enum {
	NEEDLESS_WAKES = 4,
	/* A program that finds nothing this often may be keeping its peer off the CPU. */
	POLLS_BEFORE_YIELD = 512,
	CALLS_PER_DRIVE = 64,
	POSTS_SENT_AT_ONCE = 2,
	POSTS_PER_BURST = 16,
	POSTS_PER_SYSTEM_CALL = 64, /* where frames leave by a socket */
	POSTS_UNHELD_AFTER_DELAY = 4096,
	LAST_POLLS = 64,
};

/* What the program does after a call that gave it work. */
enum habit {
	HABIT_COMPUTING, /* it may stay away, so the doorbell is armed whenever a call returns */
	HABIT_POLLING,	 /* from NEEDLESS_WAKES in a row, until frames have waited for the thread */
};

/* When it last showed that it sleeps. Its calls raise this, and each tick lowers it by one. */
enum last_sleep {
	SLEPT_LONG_AGO,
	SLEPT_IN_LAST_TICK,
	SLEPT_IN_THIS_TICK,
};

enum thread_state {
	THREAD_NONE,
	THREAD_RUNNING,
	THREAD_STOPPING,
};

struct progress {
	/* Written by the program's calls. A lost update only makes a guess wrong. */
	atomic_uint calls; /* that drove the lane */
	atomic_uint spared_drives;
	atomic_int streak; /* of posts with no poll between; below 0 while none may be held */
	_Atomic uint64_t held_since; /* 0 unless a post waits for a drive */
	atomic_bool heard_doorbell;
	atomic_bool streaks_are_long; /* so even the first posts of the next are held */
	int last_of_burst;	      /* the streak at which the held posts go; constant */

	alignas(RTE_CACHE_LINE_SIZE) _Atomic uint32_t *_Atomic doorbell;
	_Atomic enum habit habit;
	_Atomic enum last_sleep last_sleep;
	atomic_bool is_stirred;	   /* by frames or a control call, since the last tick */
	atomic_bool ticking;	   /* the program is active, so the thread looks every TICK */
	_Atomic uint64_t wakes_at; /* by itself, while the doorbell is armed; or later than that */
	_Atomic enum thread_state thread_state;
	progress_exit_handler *_Atomic exit_handler;
	_Atomic uint32_t finished; /* a doorbell */

	/* The thread's own. */
	alignas(RTE_CACHE_LINE_SIZE) struct prdma_device *dev;
	pthread_t thread;
	sem_t started;
	unsigned int seen_calls;
	uint64_t next_tick;
	unsigned int needless_wakes;
	struct poll_budget budget;
	_Atomic uint32_t own_doorbell;
};

static _Thread_local unsigned int empty_polls __attribute__((tls_model("initial-exec")));

static uint64_t
next_due(struct prdma_device *dev)
{
	uint64_t due = dev->ops.next_due(dev);

	return RTE_MIN(due, atomic_load(&dev->services.due));
}

static void
wake(struct progress *progress)
{
	if (atomic_exchange(progress->doorbell, DOORBELL_RUNG) != DOORBELL_RUNG)
		doorbell_wake(progress->doorbell);
}

static inline bool
may_sleep(const struct progress *progress)
{
	return PEEK(progress->last_sleep) != SLEPT_LONG_AGO;
}

static inline bool
is_running(const struct progress *progress)
{
	return atomic_load(&progress->thread_state) == THREAD_RUNNING;
}

bool
progress_expects_return(const struct prdma_device *dev)
{
	const struct progress *progress = dev->progress;

	return PEEK(progress->habit) == HABIT_POLLING && !may_sleep(progress);
}

static inline void
end_hold(struct progress *progress)
{
	uint64_t since = PEEK(progress->held_since);

	if (since == 0)
		return;
	POKE(progress->held_since, 0);
	if (services_time(progress->dev) - since > LONGEST_HOLD)
		POKE(progress->streak, -POSTS_UNHELD_AFTER_DELAY);
}

static inline void
end_streak(struct progress *progress)
{
	int streak = PEEK(progress->streak);

	if (streak <= 0)
		return;
	POKE(progress->streaks_are_long, streak > POSTS_PER_BURST + POSTS_SENT_AT_ONCE);
	POKE(progress->streak, 0);
}

static inline bool
is_dozing(const struct prdma_device *dev, const struct progress *progress)
{
	return !PEEK(dev->needs_poll) && !PEEK(progress->ticking) && !PEEK(progress->is_stirred);
}

static inline void
stir(struct progress *progress)
{
	if (!PEEK(progress->is_stirred))
		progress->is_stirred = true;
}

static inline bool
poll_lane(struct prdma_device *dev, struct progress *progress)
{
	if (dev->ops.poll_lane(dev, 0) == 0)
		return false;
	stir(progress);
	return true;
}

static void
drive(struct prdma_device *dev, struct progress *progress)
{
	int cancel_state;

	POKE(progress->calls, PEEK(progress->calls) + 1);
	end_hold(progress);
	if (PEEK(dev->needs_poll))
		stir(progress);
	if (unlikely(PEEK(*progress->doorbell) == DOORBELL_RUNG))
		POKE(progress->heard_doorbell, true);
	/* A poll may write a capture or read the host's addresses, under the lane's lock. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (poll_lane(dev, progress))
		empty_polls = 0;
	pthread_setcancelstate(cancel_state, NULL);
	/* A poll that moved nothing may still have set a timer, after the thread last looked. */
	if (unlikely(is_dozing(dev, progress)) &&
	    atomic_load(progress->doorbell) == DOORBELL_ARMED &&
	    next_due(dev) < atomic_load(&progress->wakes_at))
		wake(progress);
}

bool
progress_drive(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;

	if (is_dozing(dev, progress) && PEEK(*progress->doorbell) == DOORBELL_ARMED)
		return false;
	end_streak(progress);
	drive(dev, progress);
	return true;
}

void
progress_kick(struct prdma_device *dev)
{
	stir(dev->progress);
	progress_prepare_sleep(dev);
}

/*
 * Not for long, lest a program with many completions to take leave its peers unanswered. These
 * polls do not count as calls, so the thread takes over from a program that is slow over them.
 */
bool
progress_can_wait(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;
	unsigned int spared = PEEK(progress->spared_drives) + 1;

	if (is_dozing(dev, progress))
		return true;
	POKE(progress->spared_drives, spared);
	if (spared % CALLS_PER_DRIVE == 0 || PEEK(progress->held_since) != 0 ||
	    !PEEK(progress->ticking))
		return false;
	end_streak(progress);
	return true;
}

void
progress_posted(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;
	int streak = PEEK(progress->streak) + 1, last = progress->last_of_burst;

	if (dev->sharing != NULL && unlikely(PEEK(dev->sharing->is_at_rest)))
		dev->sharing->ops->end_rest(dev->sharing);
	if (is_dozing(dev, progress))
		return;
	POKE(progress->streak, streak < last ? streak : POSTS_SENT_AT_ONCE);
	if (streak <= (PEEK(progress->streaks_are_long) ? 0 : POSTS_SENT_AT_ONCE) ||
	    streak >= last || !progress_expects_return(dev))
		drive(dev, progress);
	else if (PEEK(progress->held_since) == 0)
		POKE(progress->held_since, services_time(dev));
	progress_leave(dev, PROGRESS_WORKING);
}

void
progress_send_due(struct prdma_device *dev)
{
	for (unsigned int i = 0; i < LAST_POLLS && dev->ops.next_due(dev) == 0; i++)
		if (dev->ops.poll_lane(dev, 0) == 0)
			sched_yield();
}

static __rte_noinline void
hand_over(struct prdma_device *dev, struct progress *progress)
{
	struct prdma_sharing *sharing = dev->sharing;

	if (sharing != NULL && unlikely(PEEK(sharing->needless_wakes) >= NEEDLESS_WAKES)) {
		POKE(sharing->needless_wakes, 0);
		POKE(progress->habit, HABIT_POLLING);
	}
	/* While it is armed, nothing can have come unannounced; but our own work rings no doorbell.
	 */
	doorbell_change(progress->doorbell, DOORBELL_OFF, DOORBELL_ARMED);
	if (next_due(dev) == 0)
		wake(progress);
}

static void
leave_doorbell(struct prdma_device *dev, struct progress *progress, enum progress_outlook outlook)
{
	if (unlikely(outlook == PROGRESS_WAITING))
		POKE(progress->last_sleep, SLEPT_IN_THIS_TICK);
	if (unlikely(may_sleep(progress)) ||
	    (outlook == PROGRESS_WORKING && PEEK(progress->habit) == HABIT_COMPUTING))
		hand_over(dev, progress);
	else
		doorbell_change(progress->doorbell, DOORBELL_ARMED, DOORBELL_OFF);
	/* Last, as it may have gone to sleep for long while we were off the CPU. */
	if (unlikely(!atomic_load(&progress->ticking)))
		wake(progress);
}

void
progress_leave(struct prdma_device *dev, enum progress_outlook outlook)
{
	if (!is_dozing(dev, dev->progress))
		leave_doorbell(dev, dev->progress, outlook);
	if (outlook != PROGRESS_POLLING) {
		empty_polls = 0;
	} else if (unlikely(++empty_polls == POLLS_BEFORE_YIELD)) {
		empty_polls = 0;
		sched_yield();
	}
}

void
progress_stand_in(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;

	/* Only while the thread ticks, since it must take over if we lose the CPU. */
	if (PEEK(progress->ticking))
		doorbell_change(progress->doorbell, DOORBELL_ARMED, DOORBELL_OFF);
	progress_drive(dev);
}

void
progress_stand_down(struct prdma_device *dev, enum progress_outlook outlook)
{
	struct progress *progress = dev->progress;

	if (outlook == PROGRESS_WAITING)
		progress_drive(dev);
	if (!is_dozing(dev, progress) || PEEK(*progress->doorbell) == DOORBELL_OFF)
		leave_doorbell(dev, progress, outlook);
}

void
progress_take_frames(struct prdma_device *dev)
{
	stir(dev->progress);
	progress_drive(dev);
	progress_leave(dev, PROGRESS_WORKING);
}

void
progress_end_sleep(struct prdma_device *dev)
{
	POKE(dev->progress->last_sleep, SLEPT_LONG_AGO);
}

/*
 * Until there is nothing to do, or the program is doing it. Returns whether anything moved.
 * Spinning pays while frames keep coming, and harms a program that needs this CPU to answer them.
 */
static bool
work(struct progress *progress)
{
	struct prdma_device *dev = progress->dev;
	unsigned int calls = PEEK(progress->calls);
	uint64_t spin_until = 0;
	bool moved = false;

	do {
		if (poll_lane(dev, progress)) {
			if (spin_until != 0)
				poll_budget_settle(&progress->budget, SPIN, 1);
			spin_until = 0;
			moved = true;
		} else if (spin_until == 0) {
			if (!moved || !poll_budget_allows(&progress->budget, services_time(dev)))
				return moved;
			spin_until = services_time(dev) + SPIN;
		} else if (services_time(dev) >= spin_until) {
			break;
		}
	} while (PEEK(progress->calls) == calls && is_running(progress));
	if (spin_until != 0)
		poll_budget_settle(&progress->budget, SPIN, 0);
	return moved;
}

static void
judge_wake(struct progress *progress)
{
	if (!atomic_exchange(&progress->heard_doorbell, false))
		progress->needless_wakes = 0;
	else if (++progress->needless_wakes >= NEEDLESS_WAKES)
		POKE(progress->habit, HABIT_POLLING);
}

/* Calls count at once, and their absence only after a whole tick. */
static void
watch_program(struct progress *progress, uint64_t now)
{
	unsigned int calls = PEEK(progress->calls);
	enum last_sleep slept = PEEK(progress->last_sleep);
	bool is_active = calls != progress->seen_calls, is_stirred;

	if (now < progress->next_tick && PEEK(progress->ticking))
		return;
	is_stirred = atomic_exchange(&progress->is_stirred, false);
	is_active &= is_stirred;
	progress->seen_calls = calls;
	progress->next_tick = now + TICK;
	if (is_active && slept != SLEPT_LONG_AGO)
		atomic_compare_exchange_strong(&progress->last_sleep, &slept, slept - 1);
	atomic_store(&progress->ticking, is_active);
	/* A call may have begun in between, and still have seen us ticking. */
	if (!is_active && (is_stirred || progress->is_stirred) &&
	    atomic_load(&progress->calls) != calls)
		atomic_store(&progress->ticking, true);
}

/* Returns how long to sleep, which is UINT64_MAX if nothing is due. */
static uint64_t
take_turn(struct progress *progress)
{
	struct prdma_device *dev = progress->dev;
	bool was_active = PEEK(progress->ticking), moved;
	uint32_t doorbell = atomic_load(progress->doorbell);
	uint64_t now = services_time(dev), due;

	if (doorbell == DOORBELL_RUNG)
		judge_wake(progress);
	watch_program(progress, now);
	if (PEEK(progress->ticking) && !may_sleep(progress) &&
	    (doorbell == DOORBELL_OFF || PEEK(progress->habit) == HABIT_POLLING)) {
		doorbell_change(progress->doorbell, DOORBELL_RUNG, DOORBELL_OFF);
		return progress->next_tick - now;
	}

	atomic_store(progress->doorbell, DOORBELL_OFF);
	moved = work(progress);
	if (moved && was_active && !PEEK(progress->ticking)) {
		progress->needless_wakes = 0;
		POKE(progress->habit, HABIT_COMPUTING);
	}
	atomic_store(&progress->wakes_at, UINT64_MAX);
	doorbell_change(progress->doorbell, DOORBELL_OFF, DOORBELL_ARMED);
	due = next_due(dev);
	POKE(progress->wakes_at, due);
	now = services_time(dev);
	if (due <= now)
		return moved || due != 0 ? 0 : BLOCKED_NAP;
	if (PEEK(progress->ticking))
		due = RTE_MIN(due, RTE_MAX(progress->next_tick, now));
	return due != UINT64_MAX ? due - now : UINT64_MAX;
}

/* From Linux 6.12 on, a thread with a short slice takes the CPU from a spinning one when it wakes.
 */
static void
ask_for_quick_wakes(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime, deadline, period;
	} attr = {0};

	prctl(PR_SET_TIMERSLACK, MICROSECONDS(1));
	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) == 0 &&
	    attr.policy == SCHED_OTHER) {
		attr.runtime = TIME_SLICE;
		syscall(SYS_sched_setattr, 0, &attr, 0);
	}
}

static void *
run(void *arg)
{
	struct progress *progress = arg;
	struct prdma_sharing *sharing = progress->dev->sharing;
	progress_exit_handler *exit_handler;

	ask_for_quick_wakes();
	if (sharing != NULL)
		sharing->ops->begin_attending(sharing);
	sem_post(&progress->started);
	while (is_running(progress)) {
		uint64_t sleep = take_turn(progress);

		if (sleep != 0 && is_running(progress))
			doorbell_wait(progress->doorbell, sleep);
	}
	exit_handler = atomic_load(&progress->exit_handler);
	if (exit_handler == NULL && sharing != NULL)
		sharing->ops->end_attending(sharing);
	if (exit_handler != NULL) {
		pthread_detach(pthread_self());
		exit_handler(progress->dev);
		atomic_store(&progress->finished, DOORBELL_RUNG);
		doorbell_wake(&progress->finished);
	}
	return NULL;
}

int
progress_start(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;
	int ret;

	if (dev->lanes != 1 || dev->ops.next_due == NULL)
		return REFUSE(EINVAL, "%s: a progress thread serves a device of one lane",
			      dev->name);
	if (progress == NULL)
		progress = prdma_mem_alloc("a progress thread", sizeof(*progress), dev->numa_node);
	if (progress == NULL)
		return -ENOMEM;
	tsan_wrap_ops(&dev->ops);
	progress->dev = dev;
	progress->doorbell = dev->sharing != NULL ? dev->sharing->ops->doorbell(dev->sharing) :
						    &progress->own_doorbell;
	progress->last_of_burst =
		POSTS_SENT_AT_ONCE + (dev->sharing != NULL && dev->sharing->wire != NULL ?
					      POSTS_PER_SYSTEM_CALL :
					      POSTS_PER_BURST);
	progress->habit = HABIT_COMPUTING;
	progress->thread_state = THREAD_RUNNING;
	dev->progress = progress;
	dev->needs_poll = true;
	sem_init(&progress->started, 0, 0);
	ret = thread_start(&progress->thread, "prdma-progress", run, progress);
	if (ret != 0)
		progress->thread_state = THREAD_NONE;
	while (ret == 0 && sem_wait(&progress->started) != 0)
		;
	return ret;
}

static void
ask_to_stop(struct progress *progress)
{
	atomic_store(&progress->thread_state, THREAD_STOPPING);
	/* Not wake(): a signal may have come between a ring and its system call. */
	atomic_store(progress->doorbell, DOORBELL_RUNG);
	doorbell_wake(progress->doorbell);
}

void
progress_finish(struct prdma_device *dev, progress_exit_handler *exit_handler, uint64_t patience)
{
	uint64_t now = system_time(CLOCK_MONOTONIC), limit = now + patience;
	struct progress *progress = dev->progress;

	atomic_store(&progress->exit_handler, exit_handler);
	ask_to_stop(progress);
	while (atomic_load(&progress->finished) != DOORBELL_RUNG && now < limit) {
		doorbell_wait(&progress->finished, limit - now);
		now = system_time(CLOCK_MONOTONIC);
	}
}

void
progress_stop(struct prdma_device *dev)
{
	struct progress *progress = dev->progress;

	if (progress == NULL)
		return;
	if (progress->thread_state != THREAD_NONE) {
		ask_to_stop(progress);
		pthread_join(progress->thread, NULL);
	}
	progress->thread_state = THREAD_NONE;
	/* The device's may soon be another process's. */
	progress->doorbell = &progress->own_doorbell;
}
