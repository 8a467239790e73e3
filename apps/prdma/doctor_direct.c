/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A trial of what drivers/net_rdma/direct asks of the kernel. Two children make it: Yama lets a
 * parent do what it refuses to a sibling, and a seccomp filter may kill whoever tries.
 */

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "prdma/doctor.h"

#define SEGMENT_SIZE (2 << 20)

/* All three processes map it, and take turns. */
struct shared_trial {
	struct trial result;
	pid_t target;
	int segment;
	bool is_target_ready;
};

/* At the same address in both children. */
static char target_byte;

static void
require(struct shared_trial *shared, bool has_worked)
{
	if (has_worked)
		return;
	shared->result.error = errno;
	_exit(EXIT_FAILURE);
}

static pid_t
start_child(void)
{
	pid_t child = fork();

	/* Too little for a file. Unlike 0, it also stops a dump to a program such as apport. */
	if (child == 0)
		setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
	return child;
}

static void
await_child(struct shared_trial *shared, pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		shared->result.signal = WTERMSIG(status);
}

static void
await_hangup(int fd)
{
	char byte;

	while (read(fd, &byte, 1) < 0 && errno == EINTR)
		;
}

/* As with an arena, the segment is marked for removal before the other attaches it. */
static __rte_noreturn void
be_target(struct shared_trial *shared, int parent)
{
	void *start;
	int error;

	shared->result.step = TRIAL_SHARED_MEMORY;
	/* First on no segment, so that a filter cannot make us leave one behind. */
	require(shared, shmctl(-1, IPC_RMID, NULL) < 0 && errno == EINVAL);
	require(shared, shmat(-1, NULL, 0) == MAP_FAILED && errno == EINVAL);
	shared->segment = shmget(IPC_PRIVATE, SEGMENT_SIZE, SHM_NORESERVE | SHM_R | SHM_W);
	require(shared, shared->segment >= 0);
	start = shmat(shared->segment, NULL, 0);
	error = errno;
	require(shared, shmctl(shared->segment, IPC_RMID, NULL) == 0);
	errno = error;
	require(shared, start != MAP_FAILED);
	shared->is_target_ready = true;
	shutdown(parent, SHUT_WR);
	await_hangup(parent);
	_exit(EXIT_SUCCESS);
}

static bool
proc_shows_our_pids(void)
{
	char self[16] = "";
	struct stat status;

	return readlink("/proc/self", self, sizeof(self) - 1) >= 0 &&
	       strtol(self, NULL, 10) == getpid() && stat("/proc/self/ns/pid", &status) == 0;
}

static __rte_noreturn void
be_initiator(struct shared_trial *shared)
{
	char byte = 0;
	const struct iovec local = {&byte, 1}, remote = {&target_byte, 1};

	require(shared, shmat(shared->segment, NULL, 0) != MAP_FAILED);
	shared->result.step = TRIAL_PROC;
	require(shared, proc_shows_our_pids());
	/* With nothing to copy, the kernel returns before it asks who may reach whom. */
	shared->result.step = TRIAL_CALLS;
	require(shared, process_vm_writev(shared->target, NULL, 0, NULL, 0, 0) == 0 &&
				process_vm_readv(shared->target, NULL, 0, NULL, 0, 0) == 0);
	shared->result.step = TRIAL_COPIES;
	require(shared, process_vm_writev(shared->target, &local, 1, &remote, 1, 0) == 1 &&
				process_vm_readv(shared->target, &local, 1, &remote, 1, 0) == 1);
	shared->result.step = TRIAL_PASSED;
	_exit(EXIT_SUCCESS);
}

static void
run_initiator(struct shared_trial *shared)
{
	pid_t initiator = start_child();

	if (initiator == 0)
		be_initiator(shared);
	if (initiator > 0)
		await_child(shared, initiator);
	else
		shared->result = (struct trial){.step = TRIAL_START, .error = errno};
}

static void
run_children(struct shared_trial *shared)
{
	pid_t target;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
		shared->result.error = errno;
		return;
	}
	target = start_child();
	if (target == 0) {
		close(ends[0]);
		be_target(shared, ends[1]);
	}
	if (target < 0)
		shared->result.error = errno;
	shared->target = target;
	close(ends[1]);
	await_hangup(ends[0]);
	if (shared->is_target_ready)
		run_initiator(shared);
	close(ends[0]);
	if (target > 0)
		await_child(shared, target);
}

struct trial
try_direct_path(void)
{
	struct shared_trial *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct trial result;

	if (shared == MAP_FAILED)
		return (struct trial){.step = TRIAL_START, .error = errno};
	/* If our own parent ignored it, the children would leave no status. */
	signal(SIGCHLD, SIG_DFL);
	run_children(shared);
	result = shared->result;
	munmap(shared, sizeof(*shared));
	return result;
}
