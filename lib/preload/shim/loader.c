/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

#include "preload/engine.h"
#include "preload/shim/loader.h"

const struct engine_process *_Atomic engine_process;

const void *
engine_table(const char *name)
{
	/* The shim's run path finds it beside itself. */
	void *engine = dlopen(ENGINE_LIBRARY, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	const void *table = engine != NULL ? dlsym(engine, name) : NULL;

	if (table == NULL) {
		fprintf(stderr, "prdma: cannot load its engine: %s; reinstall prdma\n", dlerror());
		errno = ELIBACC;
		return NULL;
	}
	engine_process = dlsym(engine, ENGINE_PROCESS_TABLE);
	return table;
}
