/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "preload/engine.h"
#include "preload/shim/hook_seccomp.h"
#include "preload/shim/libraries.h"
#include "preload/shim/loader.h"

const struct engine_process *_Atomic engine_process;
atomic_bool follows_forks;

static struct {
	const char *name;
	const char *value;
} settings[] = {{ENV_DEVARGS}, {ENV_EAL}, {ENV_PCAP}, {ENV_LOG}};

static pthread_key_t main_key;
static atomic_bool main_has_ended;

enum {
	MAX_FORK_HANDLERS = 32
};

/*
 * The program's fork handlers may use verbs, so ours must run closer to the fork than they do. That
 * takes adding ours first, long before the engine is loaded, so one set stands in for them all.
 */
static struct fork_handlers {
	void (*before)(void);
	void (*in_parent)(void);
	void (*in_child)(void);
} fork_handlers[MAX_FORK_HANDLERS];
/* Setting its bit in the second publishes an entry to the load in run_before_fork(). */
static atomic_uint fork_handlers_claimed, fork_handlers_ready;
static _Thread_local unsigned int fork_handlers_begun;

/* On whose behalf this thread calls pthread_atfork(), which libc declares never to call back. */
static _Thread_local volatile enum registrant {
	FOR_PROGRAM,
	FOR_ENGINE, /* or a library that it brings in */
	FOR_SHIM,   /* or an allocator that it starts */
} registrant;

/* Those that are added during a fork have no part in it. */
static bool
takes_part(unsigned int index)
{
	return (fork_handlers_begun >> index & 1) != 0;
}

static void
run_before_fork(void)
{
	fork_handlers_begun = fork_handlers_ready;
	for (unsigned int i = MAX_FORK_HANDLERS; i-- > 0;)
		if (takes_part(i) && fork_handlers[i].before != NULL)
			fork_handlers[i].before();
}

static void
run_in_parent(void)
{
	for (unsigned int i = 0; i < MAX_FORK_HANDLERS; i++)
		if (takes_part(i) && fork_handlers[i].in_parent != NULL)
			fork_handlers[i].in_parent();
}

static void
run_in_child(void)
{
	for (unsigned int i = 0; i < MAX_FORK_HANDLERS; i++)
		if (takes_part(i) && fork_handlers[i].in_child != NULL)
			fork_handlers[i].in_child();
}

/* An allocator adds its handlers when it is first used. Ours use it, so its must be closer still.
 */
static void
add_fork_handlers(void)
{
	enum registrant outer = registrant;
	void *volatile block;

	registrant = FOR_SHIM;
	block = malloc(1);
	free(block);
	pthread_atfork(run_before_fork, run_in_parent, run_in_child);
	registrant = outer;
	follows_forks = true;
}

/* Another library's constructor may use verbs, and fork, before this has run as one. */
__attribute__((constructor)) static void
follow_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, add_fork_handlers);
}

bool
atfork_innermost(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	unsigned int index = fork_handlers_claimed++;

	follow_forks();
	if (index >= MAX_FORK_HANDLERS)
		return false;
	fork_handlers[index] = (struct fork_handlers){before, in_parent, in_child};
	fork_handlers_ready |= 1U << index;
	return true;
}

bool
adopt_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
	/* Another library's constructor may run before ours. */
	if (registrant == FOR_PROGRAM)
		follow_forks();
	return registrant == FOR_ENGINE && atfork_innermost(before, in_parent, in_child);
}

static const char *
original_setting(const char *name)
{
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (strcmp(settings[i].name, name) == 0)
			return settings[i].value;
	return NULL;
}

static void
note_end_of_main(void *value __attribute__((unused)))
{
	const struct engine_process *engine;

	/* engine_table() does these two the other way round, so one of us tells the engine. */
	main_has_ended = true;
	engine = engine_process;
	if (engine != NULL)
		engine->main_thread_exited();
}

static void
mark_main_thread(void)
{
	main_has_ended = false;
	pthread_setspecific(main_key, &main_key);
}

/* The engine may be loaded long after these have happened. */
__attribute__((constructor)) static void
watch_process(void)
{
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++) {
		const char *value = secure_getenv(settings[i].name);

		settings[i].value = value != NULL ? strdup(value) : NULL;
	}
	if (pthread_key_create(&main_key, note_end_of_main) == 0) {
		mark_main_thread();
		pthread_atfork(NULL, NULL, mark_main_thread);
	}
}

static void *
load_engine(void)
{
	const char *shim = shim_object()->l_name;
	enum registrant outer = registrant;
	char path[PATH_MAX];
	void *engine;

	snprintf(path, sizeof(path), "%.*s" ENGINE_LIBRARY, (int)(basename(shim) - shim), shim);
	follow_forks();
	registrant = FOR_ENGINE;
	engine = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	registrant = outer;
	return engine;
}

const void *
engine_table(const char *name)
{
	void *engine = load_engine();
	const void *table = engine != NULL ? dlsym(engine, name) : NULL;
	const struct engine_process *process;

	if (table == NULL) {
		fprintf(stderr, "prdma: cannot load its engine: %s; reinstall prdma\n", dlerror());
		errno = ELIBACC;
		return NULL;
	}
	process = dlsym(engine, ENGINE_PROCESS_TABLE);
	process->remember_settings(original_setting);
	engine_process = process;
	replay_seccomp_filters(process);
	if (main_has_ended)
		process->main_thread_exited();
	return table;
}
