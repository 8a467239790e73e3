/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_PLAIN_H
#define APPS_BENCH_PLAIN_H

/* What the benchmark's programs share that needs neither DPDK nor libprdma. */

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "common/clock.h"

/* With this status, compare.py skips the row. */
#define EXIT_SKIPPED 77

static inline void *
made(void *object, const char *what)
{
	if (object == NULL)
		err(EXIT_FAILURE, "cannot %s", what);
	return object;
}

static inline void
check(int error, const char *what)
{
	if (error != 0)
		errx(EXIT_FAILURE, "cannot %s: %s", what, strerror(error > 0 ? error : errno));
}

/* A line of /proc/self/status, or 0 without it. */
static inline unsigned long
status_kib(const char *label)
{
	FILE *status = fopen("/proc/self/status", "r");
	unsigned long kib = 0;
	char line[256];

	if (status == NULL)
		return 0;
	while (fgets(line, sizeof(line), status) != NULL)
		if (strncmp(line, label, strlen(label)) == 0)
			kib = strtoul(line + strlen(label), NULL, 10);
	fclose(status);
	return kib;
}

/* NULL if it is not listed either. */
static inline struct ibv_context *
open_prdma0(void)
{
	for (struct ibv_device **list = ibv_get_device_list(NULL); list != NULL && *list != NULL;
	     list++)
		if (strcmp(ibv_get_device_name(*list), "prdma0") == 0)
			return ibv_open_device(*list);
	return NULL;
}

#endif /* APPS_BENCH_PLAIN_H */
