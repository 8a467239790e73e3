/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The kernel copies between processes at a fraction of the memory's speed, so a thread of the
 * target's takes half of each long copy. That is worth having only on an idle CPU. So the thread
 * takes no CPU from a running one, a job that it is late for is taken back, and lateness makes
 * offers rarer.
 *
 * For its half it is an initiator in reverse, with a slot at each end. So either end can get its
 * memory back from it in the usual way.
 */

#include <sched.h>

#include "base/doorbell.h"
#include "base/thread.h"
#include "direct/direct.h"

enum {
	/* That of the first lane, which executes no requests. */
	COPIER_SLOT = 0,
	/* A sleeper misses about so many of the shortest copies while it wakes. */
	MISSES_BEFORE_PAUSE = 16,
	LONGEST_PAUSE = 4096, /* in copies */
	OWNER_SHIFT = 8,
	/* A word that must come last takes a third system call, which only so long a copy repays.
	 */
	LEAST_WITH_TAIL = 256 << 10,
	/* Our half of this takes longer than waking a sleeper. */
	LEAST_FOR_A_SLEEPER = 1 << 20,
};

#define SPIN MICROSECONDS(50)
#define PATIENCE MICROSECONDS(100)

static uint32_t
owned(enum job_state state, unsigned int member)
{
	return state | member << OWNER_SHIFT;
}

static enum job_state
state_of(uint32_t word)
{
	return word & ((1U << OWNER_SHIFT) - 1);
}

static bool
change(struct direct_job *job, uint32_t from, uint32_t to)
{
	/* Sequentially consistent: each change hands the job over. */
	return job->state == from && atomic_compare_exchange_strong(&job->state, &from, to);
}

static void
describe(struct direct_copy *copy, bool reads, uintptr_t guard, uintptr_t local, uintptr_t remote,
	 uint32_t length)
{
	copy->reads = reads;
	copy->guard = guard;
	copy->alias = NULL;
	copy->tail = 0;
	copy->length = length;
	copy->local_count = copy->remote_count = 1;
	copy->local[1] = (struct iovec){(void *)local, length};
	copy->remote[1] = (struct iovec){(void *)remote, length};
}

/* The target's side. */

static bool
do_job(struct direct_node *node, struct direct_peer *initiator, const struct job_terms *terms)
{
	struct direct_slot *ours = direct_take_slot(&node->self, COPIER_SLOT);
	struct direct_slot *theirs = direct_take_slot(initiator, COPIER_SLOT);
	struct direct_copy copy;
	bool is_done = false;

	if (!direct_enter(&node->self, ours, terms->marks, terms->target_revocations))
		return false;
	if (direct_enter(initiator, theirs, direct_mark(terms->qpn),
			 terms->initiator_revocations)) {
		describe(&copy, terms->is_inbound, terms->guard, terms->target_at,
			 terms->initiator_at, terms->length);
		is_done = direct_copy(initiator, &copy) == COPY_DONE;
		direct_leave(theirs);
	}
	direct_leave(ours);
	return is_done;
}

static void
take_job(struct direct_node *node, struct direct_job *job, unsigned int member)
{
	struct direct_peer *initiator;
	struct job_terms terms;
	bool is_done;

	if (!change(job, owned(JOB_OFFERED, member), owned(JOB_TAKEN, member)))
		return;
	terms = job->terms;
	initiator = direct_peer_get(node, terms.qpn);
	is_done = initiator != NULL && initiator->member == member &&
		  !direct_peer_is_self(initiator) && direct_peer_takes_copies(initiator) &&
		  do_job(node, initiator, &terms);
	if (!change(job, owned(JOB_TAKEN, member), owned(is_done ? JOB_DONE : JOB_FAILED, member)))
		job->state = JOB_FREE;
	if (initiator != NULL)
		direct_peer_put(initiator);
}

static void *
run(void *arg)
{
	struct direct_node *node = arg;
	struct direct_job *job = &node->self.header->job;
	uint64_t limit = 0;

	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
	while (node->copier_state == COPIER_RUNNING) {
		uint32_t word = job->state;

		if (state_of(word) == JOB_OFFERED) {
			take_job(node, job, word >> OWNER_SHIFT);
		} else if (system_time(CLOCK_MONOTONIC) < limit) {
			sched_yield();
			continue;
		} else {
			job->doorbell = DOORBELL_ARMED;
			if (node->copier_state == COPIER_RUNNING &&
			    state_of(job->state) != JOB_OFFERED)
				doorbell_wait(&job->doorbell, UINT64_MAX);
			job->doorbell = DOORBELL_OFF;
		}
		limit = system_time(CLOCK_MONOTONIC) + SPIN;
	}
	return NULL;
}

void
copier_watch(struct direct_node *node)
{
	struct direct_job *job = &node->self.header->job;
	uint32_t word = job->state;
	unsigned int member = word >> OWNER_SHIFT;

	if (member != 0 && state_of(word) != JOB_TAKEN && !node->host->is_alive(node->host, member))
		change(job, word, JOB_FREE);
	if (word != JOB_WANTS_THREAD)
		return;
	pthread_mutex_lock(&node->lock);
	if (node->copier_state == COPIER_ALLOWED) {
		node->copier_state = COPIER_RUNNING;
		if (thread_start(&node->copier, "prdma-copy", run, node) == 0)
			job->state = JOB_FREE;
		else
			node->copier_state = COPIER_FORBIDDEN;
	}
	pthread_mutex_unlock(&node->lock);
}

void
copier_allow(struct direct_node *node)
{
	node->self.header->job.state = JOB_WITHOUT_THREAD;
	node->copier_state = COPIER_ALLOWED;
}

void
copier_forbid(struct direct_node *node)
{
	bool is_running;

	pthread_mutex_lock(&node->lock);
	is_running = atomic_exchange(&node->copier_state, COPIER_FORBIDDEN) == COPIER_RUNNING;
	pthread_mutex_unlock(&node->lock);
	if (!is_running)
		return;
	node->self.header->job.doorbell = DOORBELL_RUNG;
	doorbell_wake(&node->self.header->job.doorbell);
	pthread_join(node->copier, NULL);
}

/* The initiator's side. Threads may lose each other's counts, which only makes a guess wrong. */

static void
judge(struct direct_peer *peer, bool has_helped)
{
	if (has_helped) {
		peer->copier_misses = 0;
		peer->copier_pause -= peer->copier_pause != 0;
	} else if (++peer->copier_misses >= MISSES_BEFORE_PAUSE) {
		peer->copier_misses = 0;
		peer->copier_pause =
			RTE_MIN(2 * peer->copier_pause + MISSES_BEFORE_PAUSE, (int)LONGEST_PAUSE);
		peer->copies_to_pass = peer->copier_pause;
	}
}

static bool
reserve(struct direct_peer *peer, struct direct_job *job, const struct direct_copy *copy)
{
	if (copy->local_count != 1 || copy->remote_count != 1 ||
	    (copy->tail != 0 && copy->length < LEAST_WITH_TAIL))
		return false;
	if (peer->copies_to_pass > 0) {
		peer->copies_to_pass--;
		return false;
	}
	if (change(job, JOB_WITHOUT_THREAD, JOB_WANTS_THREAD))
		direct_alert(peer);
	if (job->doorbell == DOORBELL_OFF || copy->length >= LEAST_FOR_A_SLEEPER)
		return change(job, JOB_FREE, owned(JOB_RESERVED, peer->node->self.member));
	doorbell_ring(&job->doorbell);
	judge(peer, false);
	return false;
}

/* Returns whether its half is done. Either way it has let go of our memory. */
static bool
await_job(struct direct_peer *peer, struct direct_job *job, uint64_t limit)
{
	struct direct_node *node = peer->node;
	unsigned int member = node->self.member;
	bool is_done;

	if (change(job, owned(JOB_OFFERED, member), JOB_FREE))
		return false;
	while (job->state == owned(JOB_TAKEN, member)) {
		if (system_time(CLOCK_MONOTONIC) >= limit &&
		    change(job, owned(JOB_TAKEN, member), JOB_ABANDONED)) {
			direct_expel(node, COPIER_SLOT, peer->member);
			return false;
		}
	}
	is_done = job->state == owned(JOB_DONE, member);
	job->state = JOB_FREE;
	return is_done;
}

enum copy_result
copier_copy(struct direct_peer *peer, struct direct_copy *copy, uint32_t qpn, uint64_t marks,
	    uint64_t revocations)
{
	uintptr_t local = (uintptr_t)copy->local[1].iov_base,
		  remote = (uintptr_t)copy->remote[1].iov_base;
	uint32_t half = RTE_ALIGN_FLOOR(copy->length / 2, DIRECT_LINE),
		 end = copy->length - copy->tail;
	struct direct_peer *self = &peer->node->self;
	struct direct_job *job = &peer->header->job;
	struct direct_copy part;
	enum copy_result result;
	uint64_t start, now;
	bool has_helped;

	if (!reserve(peer, job, copy))
		return direct_copy(peer, copy);
	job->terms = (struct job_terms){
		.qpn = qpn,
		.is_inbound = !copy->reads,
		.length = half,
		.initiator_at = local,
		.target_at = remote,
		.guard = self->header->guard,
		.marks = marks,
		.initiator_revocations = direct_revocations(self),
		.target_revocations = revocations,
	};
	job->state = owned(JOB_OFFERED, self->member);
	doorbell_ring(&job->doorbell);
	start = system_time(CLOCK_MONOTONIC);
	describe(&part, copy->reads, copy->guard, local + half, remote + half, end - half);
	result = direct_copy(peer, &part);
	now = system_time(CLOCK_MONOTONIC);
	has_helped = await_job(peer, job, now + 2 * (now - start) + PATIENCE);
	judge(peer, has_helped);
	if (result == COPY_DONE && !has_helped) {
		describe(&part, copy->reads, copy->guard, local, remote, half);
		result = direct_copy(peer, &part);
	}
	if (result != COPY_DONE || copy->tail == 0)
		return result;
	describe(&part, copy->reads, copy->guard, local + end, remote + end, copy->tail);
	return direct_copy(peer, &part);
}
