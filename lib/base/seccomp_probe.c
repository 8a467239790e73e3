/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The child has no exit signal, so the program gets no SIGCHLD and its wait() does not see it. No
 * fork handler runs. Where that is safe it shares our memory, and so costs the same in any process.
 */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <sched.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <rte_common.h>

#include "base/seccomp.h"
#include "base/signals.h"

enum {
	CHILD_STACK_SIZE = 32 << 10,
	/* Too little for a file. Unlike 0, it also stops a dump to a program such as apport. */
	NO_CORE = 1,
};

struct probe {
	enum call_group group;
	bool shares_memory;
};

/* The child may die in any call, so it must not be inside a hook of ours or of a sanitizer's. */
static __typeof__(syscall) *libc_syscall = syscall;
static __typeof__(clone) *libc_clone = clone;

RTE_INIT(find_libc)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	if (libc == NULL)
		return;
	libc_syscall = dlsym(libc, "syscall");
	libc_clone = dlsym(libc, "clone");
}

static __attribute__((no_sanitize("address", "thread", "undefined"))) int
be_child(void *arg)
{
	static const struct rlimit no_core = {NO_CORE, NO_CORE};
	static const signal_mask all = ~(signal_mask)0;
	const struct probe *probe = arg;

	/* A trap then kills, and runs no handler of the program's. */
	if (libc_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, sizeof(all)) != 0)
		return EXIT_FAILURE;
	/* Whether a process is dumpable is a property of its memory. */
	if ((probe->shares_memory ? libc_syscall(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, NULL) :
				    libc_syscall(SYS_prctl, PR_SET_DUMPABLE, 0L, 0L, 0L, 0L)) != 0)
		return EXIT_FAILURE;
	for (const struct trial_call *call = seccomp_trial_calls; call->group != 0; call++) {
		const long *args = call->args;
		long result;

		if (call->group != probe->group)
			continue;
		result = libc_syscall(call->number, args[0], args[1], args[2], args[3], args[4],
				      args[5]);
		if ((result == -1 ? -errno : result) != -call->error)
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

/* The kernel sends a core to a socket whatever the limit. */
static bool
obeys_core_limit(void)
{
	int fd = open("/proc/sys/kernel/core_pattern", O_RDONLY | O_CLOEXEC);
	char first;
	bool obeys;

	if (fd < 0)
		return false;
	obeys = read(fd, &first, 1) == 1 && first != '@';
	close(fd);
	return obeys;
}

/* Before Linux 5.16, a signal that would dump core ends every process that shares the memory. */
static bool
may_share_memory(void)
{
	struct utsname kernel;
	struct rlimit core;

	return uname(&kernel) == 0 && strverscmp(kernel.release, "5.16") >= 0 &&
	       getrlimit(RLIMIT_CORE, &core) == 0 && core.rlim_max >= NO_CORE && obeys_core_limit();
}

bool
seccomp_probe(enum call_group group)
{
	struct probe probe = {group, may_share_memory()};
	alignas(max_align_t) char stack[CHILD_STACK_SIZE];
	int status = -1;
	signal_mask mask;
	pid_t child;

	/* No handler may run in the child. But if clone() itself traps, the program may cope. */
	mask = signals_change(SIG_BLOCK, ~SIGNAL_BIT(SIGSYS));
	child = libc_clone(be_child, stack + sizeof(stack),
			   probe.shares_memory ? CLONE_VM | CLONE_VFORK : 0, &probe);
	if (child > 0)
		libc_syscall(SYS_wait4, child, &status, __WCLONE, NULL);
	signals_restore(mask);
	return status == 0;
}
