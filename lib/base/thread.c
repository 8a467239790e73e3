/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <signal.h>
#include <string.h>

#include <rte_lcore.h>

#include "base/log.h"
#include "base/thread.h"

/* The caller may be a pinned lcore, so it is the affinity from before the EAL's start that counts.
 */
static cpu_set_t process_cpus;

RTE_INIT(remember_process_cpus)
{
	sched_getaffinity(0, sizeof(process_cpus), &process_cpus);
}

static cpu_set_t
spare_cpus(void)
{
	cpu_set_t spare = process_cpus;
	unsigned int lcore;

	RTE_LCORE_FOREACH(lcore)
	{
		cpu_set_t taken = rte_lcore_cpuset(lcore);

		CPU_AND(&taken, &taken, &spare);
		CPU_XOR(&spare, &spare, &taken);
	}
	return CPU_COUNT(&spare) != 0 ? spare : process_cpus;
}

int
thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg)
{
	cpu_set_t cpus = spare_cpus();
	sigset_t blocked, before;
	int error;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	error = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error != 0)
		return REFUSE(error, "cannot start the thread %s: %s", name, strerror(error));
	pthread_setname_np(*thread, name);
	pthread_setaffinity_np(*thread, sizeof(cpus), &cpus);
	return 0;
}
