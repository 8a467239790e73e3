/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * syscall(), by which programs reach close_range() on an older libc, and by which UCX and Open MPI
 * unmap memory once they have replaced libc's functions with their own.
 */

#include <linux/bpf.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "preload/shim/descriptor.h"
#include "preload/shim/hook.h"
#include "preload/shim/hook_seccomp.h"
#include "preload/shim/loader.h"

enum {
	SYSCALL_ARGUMENTS = 6
};

static range_closer close_range_directly;

/* As libc does, it takes six however many there are. The last is then any word of the caller's. */
static __attribute__((noinline, no_sanitize_address)) void
take_arguments(long args[SYSCALL_ARGUMENTS], va_list more)
{
	for (unsigned int i = 0; i < SYSCALL_ARGUMENTS; i++)
		args[i] = va_arg(more, long);
}

HOOK(long, syscall, long number, ...)
{
	const struct engine_process *engine = engine_process;
	long args[SYSCALL_ARGUMENTS], result;
	va_list more;

	va_start(more, number);
	take_arguments(args, more);
	va_end(more);
	notice_seccomp_filter(number, args);
#define PASS_ON() NEXT(syscall)(number, args[0], args[1], args[2], args[3], args[4], args[5])

	switch (engine != NULL ? number : -1) {
	case -1:
		return PASS_ON();
	case SYS_close:
		return before_close((int)args[0]) ? PASS_ON() : 0;
	case SYS_close_range:
		return close_around_kept(close_range_directly, args[0], args[1], (int)args[2]);
#ifdef SYS_dup2
	case SYS_dup2:
#endif
	case SYS_dup3:
		if (!before_replace((int)args[0], (int)args[1]))
			return -1;
		return descriptor_copied((int)args[0], (int)PASS_ON());
	case SYS_bpf:
		return args[0] == BPF_LINK_CREATE ? descriptor_opened((int)PASS_ON()) : PASS_ON();
	default:
		return engine->intercept_unmapping(number, args, &result) ? result : PASS_ON();
	}
}

static int
close_range_directly(unsigned int first, unsigned int last, int flags)
{
	return (int)NEXT(syscall)(SYS_close_range, first, last, flags);
}
