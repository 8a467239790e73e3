/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/user_memory.h"

static void
perform(const void *access)
{
	user_perform(access);
}

static bool
any_is_lost(const struct spans *memory)
{
	for (const struct span *span = memory->piece; span < memory->piece + memory->count; span++)
		if (span->watch != NULL && memory_is_lost(span->watch, span->at, span->len))
			return true;
	return false;
}

bool
user_enter_gate(struct lane *lane, const struct spans *memory)
{
	if (likely(memory_gate_enter(&lane_state(lane)->gate)))
		return true;
	memory_gate_await_resume(&lane_state(lane)->gate);
	return !any_is_lost(memory);
}

static inline bool
perform_within_gate(const struct user_access *access)
{
	if (fault_guard_is_on())
		return fault_guard_run(perform, access);
	perform(access);
	return true;
}

bool
user_read_within_gate(uint8_t *to, const struct spans *from)
{
	return perform_within_gate(&(struct user_access){USER_READ, from, .to = to});
}

void
user_run(struct lane *lane, const struct memory_watch *watch, void (*access)(const void *arg),
	 const void *arg)
{
	struct memory_gate *gate = &lane_state(lane)->gate;

	if (unlikely(!memory_gate_enter(gate)))
		memory_gate_await_resume(gate);
	if (likely(watch == NULL || !watch->is_damaged)) {
		if (fault_guard_is_on())
			fault_guard_run(access, arg);
		else
			access(arg);
	}
	memory_gate_leave(gate);
}

/* Returns why the access failed, or NULL. */
static const char *
try_access(struct lane *lane, const struct user_access *access)
{
	if (unlikely(!user_enter_gate(lane, access->memory)))
		return "it was freed or unmapped after it was registered";
	return perform_within_gate(access) ? NULL : "it is unmapped or protected";
}

bool
user_perform_carefully(struct lane *lane, const struct user_access *access)
{
	const char *failure = try_access(lane, access);

	memory_gate_leave(&lane_state(lane)->gate);
	if (likely(failure == NULL))
		return true;
	lane_count(lane, STAT_MEMORY_FAULTS);
	return lane_refuse(lane, "the registered memory cannot be %s: %s",
			   access->to != NULL ? "read" : "written", failure);
}
