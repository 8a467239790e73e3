/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TESTS_DIRECT_RIG_H
#define PRDMA_TESTS_DIRECT_RIG_H

/*
 * What the cases of direct-cases share. Each runs in two processes at once. The parent is the
 * initiator and its child the target, but where the child is caught in mid-request.
 *
 * A family of cases is a file in meson.build's list. test_run_direct.py says in which ways each
 * case is run.
 */

#include <sys/ptrace.h>
#include <sys/types.h>

#include "end.h"

struct test_case {
	const char *name;
	void (*run)(void);
	void (*prepare)(void);
	const struct test_case *next;
};

void register_case(struct test_case *added);

/*
 * Followed by a body, which both processes run between open_all() and close_all(). With
 * ".prepare = function", both run that before they have a device.
 */
#define CASE(name, ...)                                                     \
	static void name(void);                                             \
	__attribute__((constructor)) static void register_##name(void)      \
	{                                                                   \
		static struct test_case entry = {#name, name, __VA_ARGS__}; \
                                                                            \
		register_case(&entry);                                      \
	}                                                                   \
	static void name(void)

enum {
	SLOT = 3 << 20, /* more than one copy takes */
	SLOTS = 4,
	MEMORY_SIZE = SLOTS * SLOT,
	REGION = 8192, /* the size of one that a case maps for itself */
	/* After so many, a SEND may go through a cell. */
	WARM_UP = 20,
	SIZES = 7,
};

/* Either side of each length at which a request goes another way. */
extern const uint32_t sizes[SIZES];
extern const struct retries hasty, patient;

extern pid_t target; /* 0 in the target itself, and -1 once it is reaped */
extern int partner;  /* a socket to the other process */
extern struct ibv_comp_channel *channel;
extern struct ibv_mr *mr; /* of SLOTS slots */
extern struct end end;

void open_all(void);
void close_all(void);
uint8_t *slot(size_t index);

/* Both processes call these, and each waits for the other. */
struct card exchange(struct card card);
void meet(void);
void meet_after_traffic(void);
void connect_end(struct end *which, const struct ibv_mr *region, int cq_size,
		 struct retries retries);
void start(struct retries retries); /* connects "end", for "mr" */
void warm_up(void);

/* The next completion must be this one. */
struct ibv_wc expect_on(struct end *which, uint32_t id, enum ibv_wc_status status);
struct ibv_wc expect(uint32_t id, enum ibv_wc_status status);

/* Posts a request on "end", and waits for its success. */
void perform(enum ibv_wr_opcode opcode, size_t local_slot, uint32_t length, size_t remote_slot);

/* One of the port's, which are those of both processes. */
uint64_t read_counter(const char *name);

/* Each in turn sends, writes and reads every size. Returns how many requests went directly. */
enum {
	TRADED_REQUESTS = 2 * 3 * SIZES,
	TRADED_SHORT_SENDS = 2 * 4,
};
uint64_t trade_all_sizes(void);

/* By the same traffic, the initiator prints "copies", "short SENDs" or "rings". */
void print_way(void);

bool is_readable(int fd, int milliseconds);
void stop_target(void);
int reap_target(void); /* gives its wait status */

/* Traces the thread, sends it a byte to start on, and holds it as it enters that system call. */
struct __ptrace_syscall_info hold_before_call(pid_t thread, unsigned int number);
struct __ptrace_syscall_info step_to_next_call(pid_t thread); /* or to the end of this one */

enum change {
	DEREGISTER,
	MAP_OVER,
	DESTROY_QP,
	MODIFY_QP, /* which the connection survives */
	CHANGES,
};

void make_change(enum change change, struct ibv_mr **region);

/* Posts a request, and meets the handler in place of that system call. */
_Noreturn void post_into_trap(enum ibv_wr_opcode opcode, unsigned int system_call,
			      void (*handler)(int));

#endif /* PRDMA_TESTS_DIRECT_RIG_H */
