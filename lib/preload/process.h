/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_PROCESS_H
#define PRDMA_PRELOAD_PROCESS_H

/* What the engine needs to know of calls that concern the whole process. */

#include <signal.h>
#include <stdbool.h>

struct engine_process {
	/*
	 * sigaction() for SIGSEGV or SIGBUS, on the action behind the fault guard. Returns false if
	 * the call is the kernel's to serve. A signal handler may call it.
	 */
	bool (*exchange_action)(int number, const struct sigaction *action, struct sigaction *old);
	/* Does for the device what exit() would. A signal handler may call it too. */
	void (*finish)(void);
};

#define ENGINE_PROCESS_TABLE "prdma_engine_process"

#endif /* PRDMA_PRELOAD_PROCESS_H */
