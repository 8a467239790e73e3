/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_PROCESS_H
#define PRDMA_PRELOAD_PROCESS_H

/* What the engine needs to know of calls that concern the whole process. */

#include <linux/filter.h>
#include <signal.h>
#include <stdbool.h>

/* A signal handler may call all but the first three. */
struct engine_process {
	/* The launcher's variables as the process found them, since a program may clear its own. */
	void (*remember_settings)(const char *(*setting)(const char *name));

	/* The main thread has ended, and left the process to its others. */
	void (*main_thread_exited)(void);

	/* seccomp_learn() of base/seccomp.h. */
	void (*learn_filter)(const struct sock_fprog *filter, bool has_inherited);

	/*
	 * sigaction() for SIGSEGV or SIGBUS, on the action behind the fault guard. Returns false if
	 * the call is the kernel's to serve.
	 */
	bool (*exchange_action)(int number, const struct sigaction *action, struct sigaction *old);

	/* The handler that the kernel is to have for a signal while the program's is SIG_DFL. */
	sighandler_t (*stand_in)(int number);

	/* Does for the device what exit() would. */
	void (*finish)(void);

	/* The kept_fd_ calls of base/kept_fd.h. */
	bool (*allow_close)(int fd);
	bool (*allow_replace)(int fd);
	int (*next_kept)(unsigned int first);
	int (*opened)(int fd);

	/* Before a wait for descriptors: busy_poll(), if the thread has lately armed a CQ. */
	bool (*poll_busily)(bool (*look)(void *arg), void *arg);

	/* unmapping_intercept() of base/unmapping.h. */
	bool (*intercept_unmapping)(long number, const long *args, long *result);
};

#define ENGINE_PROCESS_TABLE "prdma_engine_process"

#endif /* PRDMA_PRELOAD_PROCESS_H */
