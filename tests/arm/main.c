/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Runs the ICRC checks on every kernel of the build, and prints TAP. A failure ends the run. */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../drivers/net_rdma/wire/icrc_checks.h"

static char running[100];

void
icrc_check_failed(const char *format, ...)
{
	va_list args;

	printf("not ok - %s: ", running);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	exit(EXIT_FAILURE);
}

static void
run(const struct icrc_kernel *kernel, const char *name, void (*check)(const struct icrc_kernel *))
{
	snprintf(running, sizeof(running), "%s/%s", kernel->name, name);
	check(kernel);
	printf("ok - %s\n", running);
	fflush(stdout);
}

static void
is_pmull(const struct icrc_kernel *kernel)
{
	if (strcmp(kernel->name, "pmull") != 0)
		icrc_check_failed("the CPU has PMULL, but that kernel was not chosen");
}

int
main(void)
{
	run(icrc_best_kernel(), "is_the_best_kernel", is_pmull);
	for (const struct icrc_kernel *const *kernel = icrc_kernels; *kernel != NULL; kernel++) {
#define RUN(check) run(*kernel, #check, check);
		ICRC_CHECKS(RUN)
	}
	return EXIT_SUCCESS;
}
