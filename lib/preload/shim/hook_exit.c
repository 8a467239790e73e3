/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A program that skips its exit handlers, as a forked worker does, may still owe its peers ACKs. */

#include <stdlib.h>

#include "preload/shim/hook.h"
#include "preload/shim/loader.h"

HOOK(void, _exit, int status)
{
	const struct engine_process *engine = engine_process;

	if (engine != NULL)
		engine->finish();
	NEXT(_exit)(status);
	abort();
}

HOOK_ALIAS(_Exit, _exit);
