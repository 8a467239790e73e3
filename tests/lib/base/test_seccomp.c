/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Our reading of a filter, beside the kernel's. */

#include <errno.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <criterion/criterion.h>
#include <rte_common.h>

#include "base/seccomp.h"

enum {
	PROGRAMS = 100,
	RANDOM_STEPS = 24,
	PROLOGUE = 7,
	EPILOGUE = 4,
};

TestSuite(seccomp, .timeout = 60);

static struct sock_filter
random_step(unsigned int *seed, unsigned int steps_left)
{
	static const uint16_t codes[] = {
		BPF_LD | BPF_W | BPF_ABS,
		BPF_LD | BPF_W | BPF_LEN,
		BPF_LDX | BPF_W | BPF_LEN,
		BPF_LD | BPF_IMM,
		BPF_LDX | BPF_IMM,
		BPF_LD | BPF_MEM,
		BPF_LDX | BPF_MEM,
		BPF_ST,
		BPF_STX,
		BPF_MISC | BPF_TAX,
		BPF_MISC | BPF_TXA,
		BPF_ALU | BPF_NEG,
		BPF_ALU | BPF_DIV,
		BPF_ALU | BPF_LSH,
		BPF_ALU | BPF_RSH,
		BPF_JMP | BPF_JA,
	};
	static const uint16_t binary_codes[] = {
		BPF_ALU | BPF_ADD, BPF_ALU | BPF_SUB,  BPF_ALU | BPF_MUL, BPF_ALU | BPF_AND,
		BPF_ALU | BPF_OR,  BPF_ALU | BPF_XOR,  BPF_JMP | BPF_JEQ, BPF_JMP | BPF_JGT,
		BPF_JMP | BPF_JGE, BPF_JMP | BPF_JSET,
	};
	unsigned int reach = RTE_MIN(steps_left, 2U) + 1;
	struct sock_filter step = {codes[rand_r(seed) % RTE_DIM(codes)], 0, 0,
				   1 + rand_r(seed) % 31};

	if (rand_r(seed) % 2 == 0)
		step.code = binary_codes[rand_r(seed) % RTE_DIM(binary_codes)] |
			    (rand_r(seed) % 2 == 0 ? BPF_X : BPF_K);
	if (step.code == (BPF_LD | BPF_W | BPF_ABS))
		step.k = offsetof(struct seccomp_data, args) + step.k % 12 * sizeof(uint32_t);
	else if (step.code == (BPF_JMP | BPF_JA))
		step.k %= reach;
	else if (BPF_CLASS(step.code) == BPF_JMP)
		step.jt = rand_r(seed) % reach, step.jf = rand_r(seed) % reach;
	else if (step.code == BPF_ST || step.code == BPF_STX ||
		 (BPF_CLASS(step.code) <= BPF_LDX && BPF_MODE(step.code) == BPF_MEM))
		step.k = 0;
	return step;
}

/* It gives the call one bit of what the steps computed, as a choice of two actions. */
static void
make_program(struct sock_filter *code, unsigned int *seed)
{
	const struct sock_filter prologue[PROLOGUE] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_STMT(BPF_ST, 0),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
	};
	const struct sock_filter epilogue[EPILOGUE] = {
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1U << rand_r(seed) % 6, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_LD | BPF_IMM, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_A, 0),
	};

	memcpy(code, prologue, sizeof(prologue));
	for (unsigned int i = 0; i < RANDOM_STEPS; i++)
		code[PROLOGUE + i] = random_step(seed, RANDOM_STEPS - 1 - i);
	memcpy(code + PROLOGUE + RANDOM_STEPS, epilogue, sizeof(epilogue));
}

static bool
kernel_agrees(const struct sock_fprog *filter, unsigned int seed)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
	    prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, filter) != 0)
		return false;
	for (unsigned int round = 0; round < 50; round++) {
		struct trial_call call = {.number = SYS_getppid};
		long *args = call.args, result;

		for (unsigned int i = 0; i < RTE_DIM(call.args); i++)
			args[i] = (long)rand_r(&seed) << 32 | rand_r(&seed) % 64;
		result = syscall(call.number, args[0], args[1], args[2], args[3], args[4], args[5]);
		if (seccomp_filter_action(filter, &call) !=
		    (result < 0 ? SECCOMP_RET_ERRNO : SECCOMP_RET_ALLOW))
			return false;
	}
	return true;
}

Test(seccomp, random_filters_are_read_as_the_kernel_reads_them)
{
	struct sock_filter code[PROLOGUE + RANDOM_STEPS + EPILOGUE];
	unsigned int seed = 1;

	for (unsigned int i = 0; i < PROGRAMS; i++) {
		pid_t child;
		int status;

		make_program(code, &seed);
		child = fork();
		if (child == 0)
			_exit(!kernel_agrees(&(struct sock_fprog){RTE_DIM(code), code}, seed));
		cr_assert_eq(waitpid(child, &status, 0), child);
		cr_assert_eq(status, 0, "program %u", i);
	}
}

Test(seccomp, a_malformed_filter_allows_nothing)
{
	static const struct sock_filter mistakes[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data) - 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, UINT32_MAX),
		BPF_STMT(BPF_LD | BPF_W | BPF_IND, 0),
		BPF_STMT(BPF_LDX | BPF_MEM, BPF_MEMWORDS),
		BPF_STMT(BPF_ST, BPF_MEMWORDS),
		BPF_STMT(BPF_ALU | BPF_DIV | BPF_X, 0),
		BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 1),
	};

	for (unsigned int i = 0; i < RTE_DIM(mistakes); i++) {
		struct sock_filter code[] = {mistakes[i],
					     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

		cr_assert_eq(seccomp_filter_action(&(struct sock_fprog){RTE_DIM(code), code},
						   seccomp_trial_calls),
			     SECCOMP_RET_KILL_THREAD, "mistake %u", i);
	}
}
