/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <rte_common.h>

#include "base/seccomp.h"

static struct shmid_ds no_status;
static const struct iovec empty[2];

/* No process has the pid INT_MAX, so a filter that allows copies within one forbids these. */
const struct trial_call seccomp_trial_calls[] = {
	{CALLS_SYSV_SHM, SYS_shmget, {IPC_PRIVATE, 0, SHM_NORESERVE | SHM_R | SHM_W}, EINVAL},
	{CALLS_SYSV_SHM, SYS_shmat, {-1}, EINVAL},
	{CALLS_SYSV_SHM, SYS_shmctl, {-1, IPC_RMID}, EINVAL},
	{CALLS_SYSV_SHM, SYS_shmctl, {-1, IPC_STAT, (long)&no_status}, EINVAL},
	{CALLS_PROCESS_VM, SYS_process_vm_readv, {INT_MAX, (long)empty, 2, (long)empty, 2}},
	{CALLS_PROCESS_VM, SYS_process_vm_writev, {INT_MAX, (long)empty, 2, (long)empty, 2}},
	/* These are only ever shown to a filter. */
	{CALLS_OF_PROBE, SYS_prctl, {PR_GET_SECCOMP}},
	{CALLS_OF_PROBE, SYS_prctl, {PR_SET_DUMPABLE}},
	{CALLS_OF_PROBE, SYS_uname},
	{CALLS_OF_PROBE, SYS_prlimit64},
	{CALLS_OF_PROBE, SYS_clone},
	{CALLS_OF_PROBE, SYS_clone, {CLONE_VM | CLONE_VFORK}},
	{CALLS_OF_PROBE, SYS_wait4},
	{0},
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static seccomp_listener *listener;
static void *listener_arg;

/* Sequentially consistent: either seccomp_enter() sees the first, or seccomp_learn() the second. */
static atomic_uint known_forbidden, callers;
static atomic_bool knows_every_filter;

/* A child keeps the filters, but not the device. */
static void
forget_parent(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	listener = NULL;
	callers = 0;
}

RTE_INIT(follow_forks)
{
	pthread_atfork(NULL, NULL, forget_parent);
}

bool
seccomp_enter(enum call_group group)
{
	callers++;
	if ((known_forbidden & group) == 0)
		return true;
	seccomp_leave();
	return false;
}

void
seccomp_leave(void)
{
	callers--;
}

/* A kernel without seccomp does not know the question. Any other refusal is a filter's. */
static bool
has_filter(void)
{
	int mode = prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L);

	return mode > 0 || (mode < 0 && errno != EINVAL);
}

unsigned int
seccomp_find_forbidden(unsigned int groups)
{
	unsigned int forbidden = known_forbidden;

	if ((forbidden & CALLS_OF_PROBE) != 0)
		return knows_every_filter ? forbidden & groups : groups;
	if (!has_filter())
		return forbidden & groups;
	for (unsigned int group = 1; group <= groups; group <<= 1)
		if ((group & groups & ~forbidden) != 0 && !seccomp_probe(group))
			forbidden |= group;
	return forbidden & groups;
}

static bool
lets_through(const struct sock_fprog *filter, const struct trial_call *call)
{
	uint32_t action = seccomp_filter_action(filter, call);

	return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

void
seccomp_learn(const struct sock_fprog *filter, bool has_inherited)
{
	unsigned int forbidden = 0;

	for (const struct trial_call *call = seccomp_trial_calls; call->group != 0; call++)
		if (filter == NULL || !lets_through(filter, call))
			forbidden |= call->group;
	pthread_mutex_lock(&lock);
	knows_every_filter = !has_inherited;
	if ((forbidden & ~atomic_fetch_or(&known_forbidden, forbidden)) != 0 && listener != NULL)
		listener(listener_arg, known_forbidden);
	pthread_mutex_unlock(&lock);
	for (unsigned int naps = 0; forbidden != 0 && callers != 0 && naps < SECCOMP_MOST_NAPS;
	     naps++)
		usleep(SECCOMP_NAP_US);
}

void
seccomp_listen(seccomp_listener *new_listener, void *arg)
{
	pthread_mutex_lock(&lock);
	listener = new_listener;
	listener_arg = arg;
	listener(arg, known_forbidden);
	pthread_mutex_unlock(&lock);
}

void
seccomp_unlisten(const void *arg)
{
	pthread_mutex_lock(&lock);
	if (listener_arg == arg)
		listener = NULL;
	pthread_mutex_unlock(&lock);
}
