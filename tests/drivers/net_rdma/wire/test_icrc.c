/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/criterion.h>

#include "icrc_checks.h"

void
icrc_check_failed(const char *format, ...)
{
	char reason[200];
	va_list args;

	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	cr_assert_fail("%s", reason);
	abort();
}

static const struct icrc_kernel *
kernel_or_skip(const char *name)
{
	for (const struct icrc_kernel *const *kernel = icrc_kernels; *kernel != NULL; kernel++)
		if (strcmp((*kernel)->name, name) == 0 && (*kernel)->usable())
			return *kernel;
	cr_skip_test("this CPU cannot run the %s kernel", name);
	return NULL;
}

#define TEST_KERNEL(name, check)              \
	Test(icrc_##name, check)              \
	{                                     \
		check(kernel_or_skip(#name)); \
	}

#ifdef RTE_ARCH_ARM64
#define TEST_EVERY_KERNEL(check) TEST_KERNEL(portable, check) TEST_KERNEL(pmull, check)
#else
#define TEST_EVERY_KERNEL(check)       \
	TEST_KERNEL(portable, check)   \
	TEST_KERNEL(pclmulqdq, check)  \
	TEST_KERNEL(vpclmulqdq, check) \
	TEST_KERNEL(avx512, check)
#endif

ICRC_CHECKS(TEST_EVERY_KERNEL)

Test(icrc, the_best_kernel_is_the_first_usable_one)
{
	const struct icrc_kernel *const *kernel = icrc_kernels;

	while (!(*kernel)->usable())
		kernel++;
	cr_assert_eq(icrc_best_kernel(), *kernel);
}

Test(icrc, the_trailer_is_the_inverted_sum_with_its_low_byte_first)
{
	const rte_le32_t trailer = icrc_finish(icrc_best_kernel()->sum(UINT32_MAX, "123456789", 9));

	/* The check value of CRC-32 is cbf43926. */
	cr_assert_arr_eq(&trailer, "\x26\x39\xf4\xcb", sizeof(trailer));
}
