/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The target takes its memory or its QP back while the initiator is copying. */

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rig.h"

/* As a debugger would, holds the child's main thread just before its next copy, or just after. */
static void
hold_child_at_copy(bool is_after)
{
	hold_before_call(target, SYS_process_vm_writev);
	if (is_after)
		step_to_next_call(target);
}

/* Here the child is the initiator, since a parent may always trace it. */
static void
change_under_copy(enum change change, bool is_after, enum ibv_wr_opcode opcode)
{
	const uint32_t size = 8192;
	struct ibv_mr *region = map_region(size, END_ACCESS);
	void *memory = region->addr;

	connect_end(&end, region, END_DEPTH, (struct retries){10, 2, 7});
	fill(memory, size, target != 0);
	if (target) {
		post_receive(&end, part_of(region, 0, size), 0);
		hold_child_at_copy(is_after);
		make_change(change, &region);
		if (change != MODIFY_QP)
			fill(memory, size, 2);
		CHECK(ptrace(PTRACE_DETACH, target, 0L, 0L) == 0);
	} else {
		struct ibv_wc wc;

		CHECK(read(partner, &(char){0}, 1) == 1);
		post_request(&end, opcode, part_of(region, 0, size), 0, 0);
		while (ibv_poll_cq(end.cq, 1, &wc) == 0)
			usleep(50);
		if (change == MODIFY_QP) {
			CHECK(wc.status == IBV_WC_SUCCESS);
			perform(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, 0);
		} else {
			CHECK(is_after || wc.status != IBV_WC_SUCCESS);
		}
	}
	meet_after_traffic();
	if (target && change == MODIFY_QP) {
		--*(uint64_t *)memory;
		if (opcode == IBV_WR_SEND)
			expect(0, IBV_WC_SUCCESS);
	}
	CHECK(is_filled(memory, size, target && change != MODIFY_QP ? 2 : 0));
	end_destroy(&end);
	CHECK((region == NULL || ibv_dereg_mr(region) == 0) && munmap(memory, size) == 0);
}

CASE(held_in_mid_copy)
{
	for (enum change change = 0; change < CHANGES; change++) {
		for (unsigned int is_after = 0; is_after < 2; is_after++) {
			change_under_copy(change, is_after, IBV_WR_RDMA_WRITE);
			change_under_copy(change, is_after, IBV_WR_SEND);
		}
	}
}

/* The copies are long, and the end that each reaches last is taken back first. */
static void
change_under_stream(enum change change)
{
	const uint32_t size = 2 << 20, tail = 64;
	struct ibv_mr *region = map_region(size, END_ACCESS);
	uint8_t *memory = region->addr;
	struct ibv_wc wc = {0};

	connect_end(&end, region, END_DEPTH, (struct retries){8, 1, 7});
	if (target)
		perform(IBV_WR_RDMA_WRITE, 0, size, 0);
	meet();
	while (target && wc.status == IBV_WC_SUCCESS) {
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, size), 0, 0);
		while (ibv_poll_cq(end.cq, 1, &wc) == 0)
			sched_yield();
	}
	if (!target) {
		usleep(1000);
		make_change(change, &region);
		fill(memory + size - tail, tail, 1);
	}
	meet();
	CHECK(target || is_filled(memory + size - tail, tail, 1));
	end_destroy(&end);
	CHECK((region == NULL || ibv_dereg_mr(region) == 0) && munmap(memory, size) == 0);
}

CASE(running_in_mid_copy)
{
	for (unsigned int round = 0; round < 30; round++)
		change_under_stream(round % MODIFY_QP);
}

static void
exec_spinner(int signal __attribute__((unused)))
{
	execl("/proc/self/exe", "direct-cases", "spin", NULL);
}

/* The new program has the id of the thread that was copying, and is always running. */
CASE(exec_in_mid_copy)
{
	CHECK(fcntl(partner, F_SETFD, FD_CLOEXEC) == 0);
	start(patient);
	if (!target)
		post_into_trap(IBV_WR_RDMA_WRITE, SYS_process_vm_writev, exec_spinner);
	CHECK(read(partner, &(char){0}, 1) == 0);
	alarm(PATIENCE_MS / 1000);
	end_destroy(&end);
	CHECK(kill(target, SIGKILL) == 0 && reap_target() == SIGKILL);
}
