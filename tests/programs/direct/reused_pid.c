/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The initiator is held just before a copy. Its target dies, and a stranger gets the pid, with
 * memory at the same address. It needs a pid namespace of its own, to choose the next pid.
 */

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum {
	STAMP_OF_STRANGER = 1,
	STAMP_OF_INITIATOR,
};

/* From the target to its parent, which has no device. */
static int to_supervisor;

static pid_t
start_stranger(pid_t wanted)
{
	pid_t stranger;

	put_text("/proc/sys/kernel/ns_last_pid", "%d", wanted - 1);
	stranger = fork();
	if (stranger == 0)
		for (;;)
			pause();
	CHECK(stranger == wanted);
	return stranger;
}

static _Noreturn void
supervise(pid_t victim, int from_victim, unsigned int system_call)
{
	pid_t initiator = getppid(), stranger;
	struct __ptrace_syscall_info info;
	void *memory;

	CHECK(read(from_victim, &memory, sizeof(memory)) == sizeof(memory));
	CHECK(mmap(memory, REGION, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == memory);
	fill(memory, REGION, STAMP_OF_STRANGER);
	info = hold_before_call(initiator, system_call);
	CHECK(kill(victim, SIGKILL) == 0 && waitpid(victim, NULL, 0) == victim);
	stranger = start_stranger((pid_t)info.entry.args[0]);
	/* Neither ESRCH nor EPERM: the kernel found the stranger, and would have let us in. */
	CHECK(step_to_next_call(initiator).exit.rval == -EFAULT);
	CHECK(ptrace(PTRACE_DETACH, initiator, 0L, 0L) == 0);
	meet();
	CHECK(is_filled(memory, REGION, STAMP_OF_STRANGER));
	CHECK(kill(stranger, SIGKILL) == 0);
	_exit(EXIT_SUCCESS);
}

static void
insert_supervisor(unsigned int system_call)
{
	pid_t victim;
	int ends[2];

	if (target)
		return;
	CHECK(pipe(ends) == 0 && (victim = fork()) >= 0);
	if (victim != 0) {
		close(ends[1]);
		supervise(victim, ends[0], system_call);
	}
	to_supervisor = ends[1];
}

static void
supervise_write(void)
{
	insert_supervisor(SYS_process_vm_writev);
}

static void
supervise_read(void)
{
	insert_supervisor(SYS_process_vm_readv);
}

/* The second request is posted when the stranger is already there. */
static void
meet_stranger(enum ibv_wr_opcode opcode)
{
	struct end ends[2];

	for (unsigned int i = 0; i < COUNT_OF(ends); i++)
		connect_end(&ends[i], mr, END_DEPTH, (struct retries){10, 2, 7});
	CHECK(target || write(to_supervisor, &mr->addr, sizeof(mr->addr)) == sizeof(mr->addr));
	while (!target)
		pause();
	fill(slot(0), REGION, STAMP_OF_INITIATOR);
	CHECK(read(partner, &(char){0}, 1) == 1);
	for (unsigned int i = 0; i < COUNT_OF(ends); i++) {
		post_request(&ends[i], opcode, part_of(mr, 0, REGION), 0, i);
		expect_on(&ends[i], i, IBV_WC_RETRY_EXC_ERR);
		end_destroy(&ends[i]);
	}
	CHECK(is_filled(slot(0), REGION, STAMP_OF_INITIATOR));
	meet();
}

CASE(write_to_reused_pid, .prepare = supervise_write)
{
	meet_stranger(IBV_WR_RDMA_WRITE);
}

CASE(read_from_reused_pid, .prepare = supervise_read)
{
	meet_stranger(IBV_WR_RDMA_READ);
}
