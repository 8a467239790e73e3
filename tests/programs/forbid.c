/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* forbid HOW CALL PROGRAM...: runs a program under a seccomp filter for one system call. */

#include <err.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/seccomp.h>

struct choice {
	const char *name;
	uint32_t value;
	uint32_t least_third_argument;
};

static const struct choice ways[] = {
	{"refuse", SECCOMP_RET_ERRNO | EPERM, 0},
	{"kill", SECCOMP_RET_KILL_PROCESS, 0},
	{"kill-thread", SECCOMP_RET_KILL_THREAD, 0},
	{"trap", SECCOMP_RET_TRAP, 0},
	{"log", SECCOMP_RET_LOG, 0},
	/* The call does nothing, and seems to succeed. */
	{"pretend", SECCOMP_RET_ERRNO, 0},
	/* As a security module does, which never hears of a copy that has no pieces. */
	{"refuse-unless-empty", SECCOMP_RET_ERRNO | EPERM, 1},
	{},
};

static const struct choice calls[] = {
	{"process_vm_readv", SYS_process_vm_readv, 0},
	{"process_vm_writev", SYS_process_vm_writev, 0},
	{"shmget", SYS_shmget, 0},
	{"shmat", SYS_shmat, 0},
	{"shmctl", SYS_shmctl, 0},
	{"shmdt", SYS_shmdt, 0},
	/* prdma has no use for this one. */
	{"acct", SYS_acct, 0},
	{},
};

static const struct choice *
choose(const struct choice *choices, const char *name)
{
	for (; choices->name != NULL; choices++)
		if (strcmp(choices->name, name) == 0)
			return choices;
	errx(2, "\"%s\" is not known", name);
}

static void
forbid(const struct choice *way, const struct choice *call)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->value, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, way->least_third_argument, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, way->value),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {.len = sizeof(code) / sizeof(code[0]), .filter = code};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		err(2, "cannot install the filter");
}

int
main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: forbid HOW CALL PROGRAM...");
	forbid(choose(ways, argv[1]), choose(calls, argv[2]));
	execvp(argv[3], argv + 3);
	err(127, "cannot run %s", argv[3]);
}
