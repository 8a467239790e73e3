/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Classic BPF, as far as seccomp takes it. The kernel has yet to check the program. */

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <string.h>

#include "base/seccomp.h"

#if defined(__x86_64__)
#define OUR_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OUR_ARCH AUDIT_ARCH_AARCH64
#else
#define OUR_ARCH 0 /* which a filter that looks takes for a foreign one, and forbids */
#endif

struct machine {
	struct seccomp_data data;
	uint32_t a, x;
	uint32_t scratch[BPF_MEMWORDS];
	size_t next;
};

/* Each of these returns false for an instruction that the kernel would not run. */

static bool
load(const struct machine *machine, const struct sock_filter *insn, uint32_t *to)
{
	if (BPF_MODE(insn->code) == BPF_IMM)
		*to = insn->k;
	else if (BPF_MODE(insn->code) == BPF_LEN)
		*to = sizeof(machine->data);
	else if (BPF_MODE(insn->code) == BPF_MEM && insn->k < BPF_MEMWORDS)
		*to = machine->scratch[insn->k];
	else if (BPF_MODE(insn->code) == BPF_ABS && insn->k <= sizeof(machine->data) - sizeof(*to))
		memcpy(to, (const char *)&machine->data + insn->k, sizeof(*to));
	else
		return false;
	return true;
}

static bool
compute(uint32_t *a, unsigned int operation, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		*a += operand;
		return true;
	case BPF_SUB:
		*a -= operand;
		return true;
	case BPF_MUL:
		*a *= operand;
		return true;
	case BPF_DIV:
		*a /= operand != 0 ? operand : 1;
		return operand != 0;
	case BPF_AND:
		*a &= operand;
		return true;
	case BPF_OR:
		*a |= operand;
		return true;
	case BPF_XOR:
		*a ^= operand;
		return true;
	case BPF_LSH:
		*a <<= operand % 32;
		return true;
	case BPF_RSH:
		*a >>= operand % 32;
		return true;
	case BPF_NEG:
		*a = -*a;
		return true;
	default:
		return false;
	}
}

static bool
jump(struct machine *machine, const struct sock_filter *insn, uint32_t operand)
{
	bool holds;

	switch (BPF_OP(insn->code)) {
	case BPF_JA:
		machine->next += insn->k;
		return true;
	case BPF_JEQ:
		holds = machine->a == operand;
		break;
	case BPF_JGT:
		holds = machine->a > operand;
		break;
	case BPF_JGE:
		holds = machine->a >= operand;
		break;
	case BPF_JSET:
		holds = (machine->a & operand) != 0;
		break;
	default:
		return false;
	}
	machine->next += holds ? insn->jt : insn->jf;
	return true;
}

static bool
step(struct machine *machine, const struct sock_filter *insn)
{
	uint32_t operand = BPF_SRC(insn->code) == BPF_X ? machine->x : insn->k;

	switch (BPF_CLASS(insn->code)) {
	case BPF_LD:
		return load(machine, insn, &machine->a);
	case BPF_LDX:
		return load(machine, insn, &machine->x);
	case BPF_ST:
	case BPF_STX:
		if (insn->k >= BPF_MEMWORDS)
			return false;
		machine->scratch[insn->k] = insn->code == BPF_ST ? machine->a : machine->x;
		return true;
	case BPF_ALU:
		return compute(&machine->a, BPF_OP(insn->code), operand);
	case BPF_JMP:
		return jump(machine, insn, operand);
	default:
		if (BPF_MISCOP(insn->code) == BPF_TAX)
			machine->x = machine->a;
		else
			machine->a = machine->x;
		return true;
	}
}

uint32_t
seccomp_filter_action(const struct sock_fprog *filter, const struct trial_call *call)
{
	struct machine machine = {.data = {.nr = call->number, .arch = OUR_ARCH}};

	for (size_t i = 0; i < sizeof(call->args) / sizeof(call->args[0]); i++)
		machine.data.args[i] = call->args[i];
	while (machine.next < filter->len) {
		const struct sock_filter *insn = &filter->filter[machine.next++];

		if (BPF_CLASS(insn->code) == BPF_RET)
			return (BPF_RVAL(insn->code) == BPF_A ? machine.a : insn->k) &
			       SECCOMP_RET_ACTION_FULL;
		if (!step(&machine, insn))
			break;
	}
	return SECCOMP_RET_KILL_THREAD;
}
