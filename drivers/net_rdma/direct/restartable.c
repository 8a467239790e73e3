/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_common.h>

#include "direct/restartable.h"

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)

#include <dlfcn.h>
#include <sys/rseq.h>

enum {
	/* A debugger that steps restarts it at every instruction. */
	MOST_RESTARTS_IN_VAIN = 64,
};

enum outcome {
	OUTCOME_DONE,
	OUTCOME_CHANGED,
	OUTCOME_RESTARTED,
};

static ptrdiff_t area_offset;
static bool has_area;

/* By name, since linking to them would keep these binaries from running on a glibc before 2.35. */
RTE_INIT(find_area)
{
	const unsigned int *size = dlsym(RTLD_DEFAULT, "__rseq_size");
	const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");

	has_area = size != NULL && offset != NULL && *size != 0;
	if (has_area)
		area_offset = *offset;
}

static inline struct rseq *
our_rseq(void)
{
	return RTE_PTR_ADD(__builtin_thread_pointer(), area_offset);
}

bool
restartable_is_available(void)
{
	return has_area;
}

/*
 * Labels 1 and 2 bracket the sequence, and 3 is its struct rseq_cs. The kernel restarts at 4,
 * before which it wants the signature.
 */
/* clang-format off */
#define SEQUENCE(instruction)						\
	".pushsection __rseq_cs, \"aw\"\n"				\
	".balign 32\n"							\
	"3: .long 0, 0\n"						\
	".quad 1f, 2f - 1f, 4f\n"					\
	".popsection\n"							\
	"lea 3b(%%rip), %q[outcome]\n"					\
	"mov %q[outcome], %[current]\n"					\
	"1: mov %[changed], %[outcome]\n"				\
	"cmp %[value], %[word]\n"					\
	"jne 5f\n"							\
	instruction "\n"						\
	"2: mov %[done], %[outcome]\n"					\
	"jmp 5f\n"							\
	".long " RTE_STR(RSEQ_SIG) "\n"					\
	"4: mov %[restarted], %[outcome]\n"				\
	"5: movq $0, %[current]\n"

#define OUTPUTS [outcome] "=&r"(outcome), [current] "=m"(our_rseq()->rseq_cs)

#define INPUTS [word] "m"(*(const uintptr_t *)proviso.word), [value] "r"(proviso.value),	\
	[done] "i"(OUTCOME_DONE), [changed] "i"(OUTCOME_CHANGED),			\
	[restarted] "i"(OUTCOME_RESTARTED)

#define STORE(type)							\
	__asm__ volatile(SEQUENCE("mov %[from], (%[to])")		\
			 : OUTPUTS					\
			 : INPUTS, [from] "r"((type)word), [to] "r"(to)	\
			 : "memory", "cc")
/* clang-format on */

/* A thread that glibc could not register has a negative CPU number. */
static inline bool
is_registered(void)
{
	return (int32_t)our_rseq()->cpu_id >= 0;
}

/* The instruction keeps its progress in its registers, so a restart copies nothing twice. */
bool
restartable_copy(struct proviso proviso, void *to, const void *from, size_t length)
{
	uint32_t outcome = OUTCOME_RESTARTED;

	for (unsigned int in_vain = 0;
	     outcome == OUTCOME_RESTARTED && in_vain < MOST_RESTARTS_IN_VAIN && is_registered();) {
		size_t before = length;

		__asm__ volatile(SEQUENCE("rep movsb")
				 : OUTPUTS, "+D"(to), "+S"(from), "+c"(length)
				 : INPUTS
				 : "memory", "cc");
		in_vain = length == before ? in_vain + 1 : 0;
	}
	return outcome == OUTCOME_DONE;
}

bool
restartable_store(struct proviso proviso, void *to, uint64_t word, unsigned int size)
{
	uint32_t outcome = OUTCOME_RESTARTED;

	for (unsigned int i = 0;
	     outcome == OUTCOME_RESTARTED && i < MOST_RESTARTS_IN_VAIN && is_registered(); i++) {
		if (size == sizeof(uint64_t))
			STORE(uint64_t);
		else if (size == sizeof(uint32_t))
			STORE(uint32_t);
		else if (size == sizeof(uint16_t))
			STORE(uint16_t);
		else
			STORE(uint8_t);
	}
	return outcome == OUTCOME_DONE;
}

#else

bool
restartable_is_available(void)
{
	return false;
}

bool
restartable_copy(struct proviso proviso __rte_unused, void *to __rte_unused,
		 const void *from __rte_unused, size_t length __rte_unused)
{
	return false;
}

bool
restartable_store(struct proviso proviso __rte_unused, void *to __rte_unused,
		  uint64_t word __rte_unused, unsigned int size __rte_unused)
{
	return false;
}

#endif
