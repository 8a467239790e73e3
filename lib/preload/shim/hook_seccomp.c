/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The engine must hear of a seccomp filter before it takes effect, so as to stop making the calls
 * that it forbids. One that comes before the engine is kept, without malloc(), which an earlier
 * filter may have made fatal.
 */

#include <linux/seccomp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "preload/shim/hook.h"
#include "preload/shim/hook_seccomp.h"
#include "preload/shim/loader.h"

enum {
	PRCTL_ARGUMENTS = 5,
	MAX_FILTERS = 64,
	MAX_INSTRUCTIONS = 2 * BPF_MAXINSNS,
};

static struct sock_filter instructions[MAX_INSTRUCTIONS];
static struct {
	struct sock_fprog program;
	atomic_bool is_ready; /* setting it publishes the program to replay_seccomp_filters() */
} filters[MAX_FILTERS];
static atomic_size_t instructions_claimed, filters_claimed;
static atomic_bool has_overflowed;

static _Atomic enum {
	INHERITED_UNKNOWN,
	INHERITED_NONE,
	INHERITED_SOME
} inherited;

/* As libc does, it takes them all however many there are. */
static __attribute__((noinline, no_sanitize_address)) void
take_arguments(long args[PRCTL_ARGUMENTS], va_list more)
{
	for (unsigned int i = 1; i < PRCTL_ARGUMENTS; i++)
		args[i] = va_arg(more, long);
}

HOOK(int, prctl, int option, ...)
{
	long args[PRCTL_ARGUMENTS] = {option};
	va_list more;

	va_start(more, option);
	take_arguments(args, more);
	va_end(more);
	notice_seccomp_filter(SYS_prctl, args);
	return NEXT(prctl)(option, args[1], args[2], args[3], args[4]);
}

static void
keep(const struct sock_fprog *filter)
{
	size_t index = filters_claimed++;
	size_t first = atomic_fetch_add(&instructions_claimed, filter->len);

	if (index >= MAX_FILTERS || first + filter->len > MAX_INSTRUCTIONS) {
		has_overflowed = true;
		return;
	}
	memcpy(&instructions[first], filter->filter, filter->len * sizeof(*filter->filter));
	filters[index].program = (struct sock_fprog){filter->len, &instructions[first]};
	filters[index].is_ready = true;
}

static const struct sock_fprog *
filter_of_call(long number, const long *args)
{
	if (number == SYS_prctl && (int)args[0] == PR_SET_SECCOMP && args[1] == SECCOMP_MODE_FILTER)
		return (const struct sock_fprog *)args[2];
	if (number == SYS_seccomp && (unsigned int)args[0] == SECCOMP_SET_MODE_FILTER)
		return (const struct sock_fprog *)args[2];
	return NULL;
}

void
notice_seccomp_filter(long number, const long *args)
{
	const struct sock_fprog *filter = filter_of_call(number, args);
	const struct engine_process *engine;
	int error;

	/* With NULL, libseccomp and others ask which flags the kernel knows. */
	if (filter == NULL || filter->filter == NULL || filter->len == 0 ||
	    filter->len > BPF_MAXINSNS)
		return;
	error = errno;
	if (inherited == INHERITED_UNKNOWN)
		inherited = NEXT(prctl)(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) == 0 ? INHERITED_NONE :
									       INHERITED_SOME;
	if (engine_process == NULL)
		keep(filter);
	/* engine_table() does these two the other way round, so one of us tells the engine. */
	engine = engine_process;
	if (engine != NULL)
		engine->learn_filter(filter, inherited == INHERITED_SOME);
	errno = error;
}

void
replay_seccomp_filters(const struct engine_process *engine)
{
	for (size_t i = 0; i < MAX_FILTERS; i++)
		if (filters[i].is_ready)
			engine->learn_filter(&filters[i].program, inherited == INHERITED_SOME);
	if (has_overflowed)
		engine->learn_filter(NULL, inherited == INHERITED_SOME);
}
