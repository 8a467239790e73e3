/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DIRECT_LAYOUT_H
#define NET_RDMA_DIRECT_LAYOUT_H

/*
 * What a process publishes, so that others on its host can do the work of its responders. It lies
 * in the process's arena, which they map. Any change here needs a new FABRIC_LAYOUT.
 *
 * An initiator may be stopped or killed at any instruction. So it holds no lock of the target's,
 * and all that it reads here is a guess until direct_enter() has confirmed it.
 */

#include <pthread.h>

#include "verbs/driver.h"

enum {
	DIRECT_MEMBERS = 128,
	DIRECT_LANES = 64,
	DIRECT_LINE = 64,
	/* Each segment of an arena is twice as long as the last. */
	DIRECT_SEGMENTS = 14,
	DIRECT_FIRST_SEGMENT = 2 << 20,
	DIRECT_SEGMENT_SHIFT = 28,
};

/* A block of an arena: its segment, above its offset in lines. 0 is none. */
typedef uint32_t direct_ref;

/* How to find an arena. It is the one part that lies in the fabric's file. */
struct direct_card {
	_Atomic uint64_t life; /* random, and also the first word of each segment; 0 for no arena */
	atomic_int segment;
};

/* What a member's link does to frames, from the least to the most. */
enum link_mode {
	LINK_PLAIN,
	LINK_TAPPED,   /* somebody wants to see them, so requests must become frames */
	LINK_IMPAIRED, /* and they may be lost, so that silence is a reason to retry */
};

/* What a target would have counted. */
enum direct_count {
	COUNT_PACKETS_IN,
	COUNT_BYTES_IN,
	COUNT_PACKETS_OUT,
	COUNT_BYTES_OUT,
	COUNT_WRITES,
	COUNT_READS,
	DIRECT_COUNTS,
};

/* Where one lane of one member says what it is working on. Only that lane writes it. */
struct direct_slot {
	alignas(DIRECT_LINE) _Atomic uint64_t
		marks; /* direct_mark() of its QP and keys; 0 if idle */
	_Atomic uint32_t serial;
	_Atomic pid_t thread; /* 0 if it is of another pid namespace */
	_Atomic uint64_t counts[DIRECT_COUNTS];
};

enum direct_table {
	TABLE_OF_QPS,
	TABLE_OF_KEYS,
	DIRECT_TABLES,
};

enum job_state {
	JOB_WITHOUT_THREAD,
	JOB_WANTS_THREAD,
	JOB_FREE,
	JOB_ABANDONED, /* while it was taken; the copier frees it */
	/* These have their initiator's number above them. */
	JOB_RESERVED,
	JOB_OFFERED,
	JOB_TAKEN,
	JOB_DONE,
	JOB_FAILED,
};

/* Half of a long copy, for the target's copier. */
struct direct_job {
	alignas(DIRECT_LINE) _Atomic uint32_t state;
	_Atomic uint32_t doorbell;
	struct job_terms {
		uint32_t qpn; /* the initiator's, as is the guard */
		uint32_t length : 31;
		uint32_t is_inbound : 1;
		uintptr_t guard;
		uintptr_t initiator_at;
		uintptr_t target_at;
		uint64_t marks;
		uint64_t initiator_revocations;
		uint64_t target_revocations;
	} terms;
};

/* The start of the first segment. */
struct direct_header {
	uint64_t life;
	uint64_t pid_namespace;		      /* 0 if it cannot be told */
	atomic_int segments[DIRECT_SEGMENTS]; /* their ids */
	atomic_bool is_alerted;		      /* some CQ is owed its event */
	_Atomic uint32_t losses; /* rises when it has had to drop a frame to a member */
	_Atomic uint64_t mappers[DIRECT_MEMBERS / 64]; /* that have mapped any of its memory */
	_Atomic uint64_t refused[DIRECT_MEMBERS / 64]; /* for which the kernel copies none of it */
	_Atomic uint64_t lanes_used;
	_Atomic uint64_t slots_used[DIRECT_LANES][DIRECT_MEMBERS / 64];

	/* Robust, and held by a thread. So the kernel itself says when the process ends or execs.
	 */
	alignas(DIRECT_LINE) pthread_mutex_t alive;
	_Atomic enum link_mode mode;
	/* Rises after anything is withdrawn, and before its block is used again. */
	alignas(DIRECT_LINE) _Atomic uint64_t revocations;
	/*
	 * A page at a random address, or 0. Each copy by the kernel starts with a byte of it, and
	 * so fails at once in any other process, and in this one after the page has been replaced.
	 */
	_Atomic uintptr_t guard;
	/* An array of blocks by the low bits of their ids: its mask, above its direct_ref. */
	_Atomic uint64_t tables[DIRECT_TABLES];

	struct direct_job job;
	struct direct_slot slots[DIRECT_LANES][DIRECT_MEMBERS];
};

static inline uint64_t
direct_mark(uint32_t id)
{
	return UINT64_C(1) << id % 64;
}

static inline size_t
direct_segment_size(unsigned int segment)
{
	return (size_t)DIRECT_FIRST_SEGMENT << segment;
}

#endif /* NET_RDMA_DIRECT_LAYOUT_H */
