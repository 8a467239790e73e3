/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_USER_MEMORY_H
#define NET_RDMA_TRANSPORT_USER_MEMORY_H

/*
 * Every access that the transport makes to registered memory. One to pages that the program has
 * unmapped returns false, with the reason in the lane's refusal. With the fault guard on, so does
 * one that faults.
 */

#include <string.h>

#include "base/fault_guard.h"
#include "lane/lane.h"
#include "transport/context.h"

/* The pieces of memory behind one packet's payload. None is empty. */
struct spans {
	unsigned int count;
	struct span {
		uint8_t *at;
		uint32_t len;
		const struct memory_watch *watch; /* NULL unless it is in a watched region */
	} piece[NET_MAX_SGE];
};

static inline void
spans_set(struct spans *spans, struct span span)
{
	spans->count = span.len != 0;
	spans->piece[0] = span;
}

enum user_operation {
	USER_READ,
	USER_READ_SUMMING,
	USER_WRITE,
	USER_WRITE_SUMMING,
	USER_WRITE_END_LAST,
	/* These three take one aligned word. */
	USER_FETCH_ADD,
	USER_COMPARE_SWAP,
	USER_STORE,
};

struct user_access {
	enum user_operation operation;
	const struct spans *memory;
	uint8_t *to;	     /* of a read */
	const uint8_t *from; /* of a write */
	const struct icrc_kernel *kernel;
	uint32_t *crc;
	uint64_t operand;
	uint64_t *original; /* on entry, what a swap compares with */
};

/* For a word or two, a call to memcpy() costs more than the copy. */
static __rte_always_inline void
copy_bytes(uint8_t *to, const uint8_t *from, uint32_t len)
{
	if (len >= 8 && len <= 16) {
		memcpy(to, from, 8);
		memcpy(to + len - 8, from + len - 8, 8);
	} else if (len != 0) {
		memcpy(to, from, len);
	}
}

#define COPY_WITH_LAST(type, to, from, len)                                      \
	do {                                                                     \
		uint32_t head = (len) - sizeof(type);                            \
		type tail;                                                       \
                                                                                 \
		if (head != 0)                                                   \
			memcpy(to, from, head);                                  \
		memcpy(&tail, (from) + head, sizeof(tail));                      \
		__atomic_store_n((type *)((to) + head), tail, __ATOMIC_RELEASE); \
	} while (0)

/*
 * Programs spin on the end of a WRITE and take it to mean that the rest is there. What they watch
 * is a byte or an aligned word, and a NIC would store that word whole.
 */
static __rte_always_inline unsigned int
last_word_size(uintptr_t end, size_t len)
{
	return end % 8 == 0 && len >= 8 ? 8 :
	       end % 4 == 0 && len >= 4 ? 4 :
	       end % 2 == 0 && len >= 2 ? 2 :
					  1;
}

static __rte_always_inline void
copy_end_last(uint8_t *to, const uint8_t *from, uint32_t len)
{
	unsigned int size = last_word_size((uintptr_t)to + len, len);

	if (size == 8)
		COPY_WITH_LAST(uint64_t, to, from, len);
	else if (size == 4)
		COPY_WITH_LAST(uint32_t, to, from, len);
	else if (size == 2)
		COPY_WITH_LAST(uint16_t, to, from, len);
	else
		COPY_WITH_LAST(uint8_t, to, from, len);
}

static __rte_always_inline void
user_perform_on(const struct user_access *access, const struct span *span, uint32_t done)
{
	uint64_t *word = (uint64_t *)span->at;

	switch (access->operation) {
	case USER_READ:
		copy_bytes(access->to + done, span->at, span->len);
		break;
	case USER_READ_SUMMING:
		*access->crc =
			access->kernel->copy(*access->crc, access->to + done, span->at, span->len);
		break;
	case USER_WRITE:
		copy_bytes(span->at, access->from + done, span->len);
		break;
	case USER_WRITE_SUMMING:
		*access->crc = access->kernel->copy(*access->crc, span->at, access->from + done,
						    span->len);
		break;
	case USER_WRITE_END_LAST:
		copy_end_last(span->at, access->from + done, span->len);
		break;
	case USER_FETCH_ADD:
		*access->original = __atomic_fetch_add(word, access->operand, __ATOMIC_SEQ_CST);
		break;
	case USER_COMPARE_SWAP:
		__atomic_compare_exchange_n(word, access->original, access->operand, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
		break;
	case USER_STORE:
		__atomic_store_n(word, access->operand, __ATOMIC_RELEASE);
		break;
	}
}

static __rte_always_inline void
user_perform(const struct user_access *access)
{
	const struct spans *memory = access->memory;

	if (likely(memory->count == 1)) {
		user_perform_on(access, memory->piece, 0);
		return;
	}
	for (uint32_t i = 0, done = 0; i < memory->count; done += memory->piece[i++].len)
		user_perform_on(access, &memory->piece[i], done);
}

/* For a caller that does more within the gate. It must leave the gate whatever these return. */
bool user_enter_gate(struct lane *lane, const struct spans *memory);
bool user_read_within_gate(uint8_t *to, const struct spans *from);

/*
 * Runs many accesses to one region as one. It does not if the region has lost any page, and a fault
 * abandons "access" where it stands. Neither is counted.
 */
void user_run(struct lane *lane, const struct memory_watch *watch, void (*access)(const void *arg),
	      const void *arg);

/* It leaves the lane's gate. */
bool user_perform_carefully(struct lane *lane, const struct user_access *access);

/* Unless care is needed, this folds down to the one operation. */
static __rte_always_inline bool
user_access(struct lane *lane, struct user_access access)
{
	if (!memory_gate_enter(&lane_state(lane)->gate) || fault_guard_is_on()) {
		struct user_access escaping = access;

		return user_perform_carefully(lane, &escaping);
	}
	user_perform(&access);
	memory_gate_leave(&lane_state(lane)->gate);
	return true;
}

static __rte_always_inline bool
user_read(struct lane *lane, uint8_t *to, const struct spans *from)
{
	return user_access(lane, (struct user_access){USER_READ, from, .to = to});
}

static __rte_always_inline bool
user_read_summing(struct lane *lane, uint32_t *crc, uint8_t *to, const struct spans *from)
{
	return user_access(lane, (struct user_access){USER_READ_SUMMING, from, .to = to,
						      .kernel = lane->icrc, .crc = crc});
}

static __rte_always_inline bool
user_write(struct lane *lane, const struct spans *to, const uint8_t *from)
{
	return user_access(lane, (struct user_access){USER_WRITE, to, .from = from});
}

static __rte_always_inline bool
user_write_summing(struct lane *lane, uint32_t *crc, const struct spans *to, const uint8_t *from)
{
	return user_access(lane, (struct user_access){USER_WRITE_SUMMING, to, .from = from,
						      .kernel = lane->icrc, .crc = crc});
}

static __rte_always_inline bool
user_write_end_last(struct lane *lane, const struct spans *to, const uint8_t *from)
{
	return user_access(lane, (struct user_access){USER_WRITE_END_LAST, to, .from = from});
}

static __rte_always_inline bool
user_atomic(struct lane *lane, enum user_operation operation, const struct spans *word,
	    uint64_t operand, uint64_t *original)
{
	return user_access(lane, (struct user_access){operation, word, .operand = operand,
						      .original = original});
}

#endif /* NET_RDMA_TRANSPORT_USER_MEMORY_H */
