/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_SECCOMP_H
#define PRDMA_BASE_SECCOMP_H

/*
 * Which of the system calls that we can do without a seccomp filter forbids. It may kill whoever
 * tries one, and the kernel shows no process its own filters.
 *
 *   seccomp.c         what is known of the filters, and who must hear of a new one
 *   seccomp_filter.c  runs a filter that the program has been seen to install
 *   seccomp_probe.c   has a child make the calls, for any other filter
 */

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

enum call_group {
	CALLS_SYSV_SHM = 1 << 0,
	CALLS_PROCESS_VM = 1 << 1,
	CALLS_OF_PROBE = 1 << 2, /* what it takes to try the others */
};

/* Those of the groups that are, or may be, forbidden to the calling thread. It may have to probe.
 */
unsigned int seccomp_find_forbidden(unsigned int groups);

/*
 * Around calls that are seldom made. False if a filter that seccomp_learn() was shown forbids them,
 * and otherwise a new one waits for seccomp_leave().
 */
bool seccomp_enter(enum call_group group);
void seccomp_leave(void);

/*
 * Before the program installs a filter, or with NULL one that cannot be shown. It may be shown a
 * filter again. "has_inherited" is whether the process had a filter before it installed any.
 */
void seccomp_learn(const struct sock_fprog *filter, bool has_inherited);

/*
 * For calls on a fast path. It is told of all the forbidden groups, at once and whenever there are
 * more, and returns when none of its calls is about to be made. There is one listener: only
 * "prdma run" sees filters, and it has one device.
 */
typedef void seccomp_listener(void *arg, unsigned int forbidden);
void seccomp_listen(seccomp_listener *listener, void *arg);
void seccomp_unlisten(const void *arg);

/* A wait for a call under way. A longer one is for a thread that is stopped, or is the caller. */
enum {
	SECCOMP_NAP_US = 50,
	SECCOMP_MOST_NAPS = 20000,
};

/* Between the three files. */

/* Its arguments are like those of real use, but it does nothing. */
struct trial_call {
	enum call_group group;
	int number;
	long args[6];
	int error; /* with which the kernel itself fails it; or 0, and then it returns 0 */
};

/* It ends with a group of 0. */
extern const struct trial_call seccomp_trial_calls[];

/* One of SECCOMP_RET_*, without its data. */
uint32_t seccomp_filter_action(const struct sock_fprog *filter, const struct trial_call *call);

/* Whether a child has made all of the group's calls, and got the kernel's own answers. */
bool seccomp_probe(enum call_group group);

#endif /* PRDMA_BASE_SECCOMP_H */
