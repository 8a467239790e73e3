/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Processes that the kernel keeps apart. Those that make namespaces need the capabilities of a user
 * namespace, which test_run_direct.py gives them.
 */

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

/* The caller stays outside, and ends as its children do. */
static void
enter_pid_namespace(void)
{
	pid_t inner;
	int status;

	CHECK(unshare(CLONE_NEWPID) == 0 && (inner = fork()) >= 0);
	if (inner != 0) {
		close(partner);
		CHECK(waitpid(inner, &status, 0) == inner && status == 0);
		CHECK(!target || reap_target() == 0);
		_exit(EXIT_SUCCESS);
	}
	CHECK(getpid() == 1 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
	if (target)
		target = -1;
}

static void
enter_container(void)
{
	enter_pid_namespace();
	CHECK(unshare(CLONE_NEWNS) == 0 && mount("proc", "/proc", "proc", 0, NULL) == 0);
}

static void
contain_target(void)
{
	if (!target)
		enter_container();
}

/* The fabric goes by the user's id, so that stays the same. */
static void
enter_user_namespace(void)
{
	uid_t user = geteuid();

	CHECK(unshare(CLONE_NEWUSER) == 0);
	put_text("/proc/self/uid_map", "%u %u 1", user, user);
}

static void
demote_target(void)
{
	if (!target)
		enter_user_namespace();
}

static void
close_target(void)
{
	CHECK(target || prctl(PR_SET_DUMPABLE, 0L) == 0);
}

/* Prints how many requests went directly. Then the target ends without a word. */
static void
trade_and_part(void)
{
	uint64_t direct;

	start((struct retries){10, 2, 7});
	direct = trade_all_sizes();
	if (!target)
		syscall(SYS_exit_group, EXIT_SUCCESS);
	printf("%u\n", (unsigned int)direct);
	CHECK(read(partner, &(char){0}, 1) == 0);
	post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, 8), 0, 1);
	expect(1, IBV_WC_RETRY_EXC_ERR);
}

/* Each has the pids of the other, and its memory at the same addresses. */
CASE(sibling_pid_namespaces, .prepare = enter_container)
{
	trade_and_part();
}

CASE(pid_namespaces_without_proc, .prepare = enter_pid_namespace)
{
	trade_and_part();
}

CASE(nested_pid_namespace, .prepare = contain_target)
{
	trade_and_part();
}

CASE(sibling_user_namespaces, .prepare = enter_user_namespace)
{
	trade_and_part();
}

/* The kernel lets only the outer process copy. */
CASE(nested_user_namespace, .prepare = demote_target)
{
	trade_and_part();
}

CASE(undumpable_target, .prepare = close_target)
{
	trade_and_part();
}

CASE(target_becomes_undumpable)
{
	start(patient);
	CHECK(trade_all_sizes() == TRADED_REQUESTS);
	close_target();
	end_destroy(&end);
	trade_and_part();
}
