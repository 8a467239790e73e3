/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Criterion gives its verdict before a test's .fini runs, and a failed assertion there changes
 * neither the report nor the exit status. That is where the checks for leaks are.
 */

#include <stdio.h>

#include <criterion/criterion.h>
#include <criterion/hooks.h>

static size_t overturned;

ReportHook(POST_FINI)(struct criterion_test_stats *test)
{
	if (test->failed_asserts == 0 || test->test_status != CR_STATUS_PASSED)
		return;
	fprintf(stderr, "[FAIL] %s::%s: in its teardown\n", test->test->category, test->test->name);
	test->test_status = CR_STATUS_FAILED;
	overturned++;
}

ReportHook(POST_ALL)(struct criterion_global_stats *run)
{
	run->tests_passed -= overturned;
	run->tests_failed += overturned;
}
