/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a forked child may do with its parent's objects. */

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../quiet_threads.h"
#include "rig.h"

TestSuite(forks, .init = rig_start, .timeout = RIG_TIMEOUT);

static void
check_traffic(void)
{
	rig.memory[0]++;
	CHECK(rig_write(rig.mr->rkey) == 0);
	CHECK(rig_completion().status == IBV_WC_SUCCESS && rig.memory[1] == rig.memory[0]);
}

/* Whatever the child does, the parent's objects still work. */
static void
in_child(void (*deeds)(void))
{
	pid_t child;
	int status;

	await_quiet_threads();
	child = fork();
	if (child == 0) {
		deeds();
		exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	check_traffic();
}

static void
tear_down(const struct rig *old)
{
	CHECK(ibv_destroy_qp(old->qp) == 0);
	CHECK(ibv_destroy_cq(old->cq) == 0);
	CHECK(ibv_destroy_comp_channel(old->channel) == 0);
	CHECK(ibv_dereg_mr(old->mr) == 0);
}

static void
destroy_all(void)
{
	tear_down(&rig);
	CHECK(ibv_dealloc_pd(rig.pd) == 0);
	CHECK(ibv_close_device(rig.context) == 0);
}

Test(forks, destroying_does_nothing)
{
	in_child(destroy_all);
}

Test(forks, a_child_that_ran_no_fork_handlers_may_exit)
{
	pid_t child;
	int status;

	await_quiet_threads();
	child = _Fork();
	if (child == 0)
		exit(0);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
	check_traffic();
}

Test(forks, other_uses_fail)
{
	in_child(rig_check_objects_are_stale);
}

static void
reuse_context_and_pd(void)
{
	static int depth;
	struct rig inherited = rig;

	rig_connect();
	CHECK(rig.qp->qp_num != inherited.qp->qp_num);
	tear_down(&inherited);
	check_traffic();
	CHECK(ibv_get_async_event(rig.context, &(struct ibv_async_event){0}) == -1);
	CHECK(errno == EAGAIN);
	if (++depth < 2)
		in_child(reuse_context_and_pd);
	CHECK(ibv_dealloc_pd(rig.pd) == EBUSY);
	destroy_all();
}

Test(forks, a_context_and_a_pd_serve_children_and_grandchildren)
{
	fcntl(rig.context->async_fd, F_SETFL, O_NONBLOCK);
	in_child(reuse_context_and_pd);
}

static void
poll_for_nothing(void)
{
	int ends[2];

	CHECK(pipe(ends) == 0);
	CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1) == 0);
}

/* A wait just after arming begins with busy polling, which uses the fabric's memory. */
Test(forks, a_child_may_wait_just_after_its_parent_armed_a_cq)
{
	pid_t child;
	int status;

	for (int runs_handlers = 0; runs_handlers < 2; runs_handlers++) {
		await_quiet_threads();
		CHECK(ibv_req_notify_cq(rig.cq, 0) == 0);
		child = runs_handlers ? fork() : _Fork();
		if (child == 0) {
			poll_for_nothing();
			_exit(0);
		}
		CHECK(waitpid(child, &status, 0) == child && status == 0);
	}
}
