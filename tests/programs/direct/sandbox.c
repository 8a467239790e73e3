/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Seccomp filters that kill: inherited, or the program's own from before or after it has a device.
 */

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum {
	MANY_REGIONS = 40000, /* more than an arena's first segment holds */
};

static atomic_bool has_noticed;

/* For all threads, as libseccomp installs it. The call is allowed with one of those flags. */
static void
kill_for(unsigned int number, uint32_t unless_flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, unless_flags, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL) < 0 &&
	      errno == EFAULT);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		      &(struct sock_fprog){COUNT_OF(code), code}) == 0);
}

static void
kill_for_copies(void)
{
	kill_for(SYS_process_vm_writev, 0);
	kill_for(SYS_process_vm_readv, 0);
}

/* As QEMU's "-sandbox on,spawn=deny" does, it allows only threads. */
static void
kill_for_spawning(void)
{
	kill_for(SYS_clone, CLONE_THREAD);
}

static void
notice(void)
{
	has_noticed = true;
}

static void
notice_signal(int signal __attribute__((unused)))
{
	notice();
}

static void
watch_for_children(void)
{
	struct sigaction action = {.sa_handler = notice_signal, .sa_flags = SA_RESTART};

	CHECK(sigaction(SIGCHLD, &action, NULL) == 0 && sigaction(SIGSYS, &action, NULL) == 0);
	CHECK(pthread_atfork(notice, notice, notice) == 0);
}

/* The filter is the caller's. */
CASE(unnoticed_probe, .prepare = watch_for_children)
{
	start(patient);
	CHECK(!has_noticed && prctl(PR_GET_DUMPABLE) == 1);
	CHECK(target ? waitpid(-1, NULL, WNOHANG | __WALL) == 0 :
		       waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
	print_way();
}

CASE(early_filter_on_copies, .prepare = kill_for_copies)
{
	start(patient);
	print_way();
}

CASE(early_filter_on_spawning, .prepare = kill_for_spawning)
{
	start(patient);
	print_way();
}

CASE(late_filter_on_spawning)
{
	start(patient);
	kill_for_spawning();
	CHECK(trade_all_sizes() == TRADED_REQUESTS);
}

/* One process after the other, and by prctl() too. */
CASE(late_filter_on_copies)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	uint64_t direct;

	start(patient);
	CHECK(trade_all_sizes() == TRADED_REQUESTS);
	if (!target)
		kill_for_copies();
	direct = trade_all_sizes();
	CHECK(direct >= TRADED_REQUESTS / 2 &&
	      direct <= (TRADED_REQUESTS + TRADED_SHORT_SENDS) / 2);
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
	CHECK(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER,
		    &(struct sock_fprog){COUNT_OF(code), code}) == 0);
	CHECK(trade_all_sizes() <= TRADED_SHORT_SENDS);
}

/* What is mapped stays in use. Our arena cannot grow, nor the peer's new segment be mapped. */
CASE(late_filter_on_shared_memory)
{
	static const unsigned int calls[] = {SYS_shmget, SYS_shmat, SYS_shmctl, SYS_shmdt};
	static struct ibv_mr *regions[MANY_REGIONS];

	start(patient);
	for (unsigned int i = 0; target && i < COUNT_OF(calls); i++)
		kill_for(calls[i], 0);
	CHECK(trade_all_sizes() == TRADED_REQUESTS);
	for (unsigned int i = 0; i < MANY_REGIONS; i++)
		CHECK((regions[i] = ibv_reg_mr(pd, mr->addr, REGION, END_ACCESS)) != NULL);
	end_destroy(&end);
	start(patient);
	CHECK(trade_all_sizes() < TRADED_REQUESTS);
	for (unsigned int i = 0; i < MANY_REGIONS; i++)
		CHECK(ibv_dereg_mr(regions[i]) == 0);
	/* The initiator lets go of the arena of a peer that has left. */
	meet();
	CHECK(!target || (reap_target() == 0 && usleep(150 * 1000) == 0));
}

static void *
filter_soon(void *is_done)
{
	usleep(2000);
	kill_for_copies();
	*(atomic_bool *)is_done = true;
	return NULL;
}

/* Another thread installs it, while this one and the copier make one copy after another. */
CASE(filter_in_mid_stream)
{
	atomic_bool is_done = false;
	pthread_t thread;

	start(patient);
	CHECK(pthread_create(&thread, NULL, filter_soon, &is_done) == 0);
	for (unsigned int i = 0; !atomic_load(&is_done); i++)
		perform(IBV_WR_RDMA_WRITE, 0, i % 16 == 0 ? 1 << 20 : 8, 1);
	CHECK(pthread_join(thread, NULL) == 0);
	meet_after_traffic();
	CHECK(trade_all_sizes() <= TRADED_SHORT_SENDS);
}
