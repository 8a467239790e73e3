/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The part of failure.h that needs libprdma and DPDK, which the prdma command does not link. */

#include <stdio.h>
#include <string.h>

#include <rte_log.h>

#include <prdma.h>

#include "common/failure.h"

int
fail_as_prdma(void)
{
	return fail("%s", prdma_last_error());
}

/* The stream is line-buffered, so this runs in the thread that logs, and sees that thread's error.
 */
static ssize_t
write_log_line(void *cookie __rte_unused, const char *line, size_t length)
{
	char refusal[FAILURE_SIZE];
	size_t refusal_length =
		snprintf(refusal, sizeof(refusal), "prdma: %s\n", prdma_last_error());

	if (length != refusal_length || memcmp(line, refusal, length) != 0)
		fwrite(line, 1, length, stderr);
	return length;
}

void
failure_filter_log(void)
{
	static char buffer[BUFSIZ];
	FILE *log = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_log_line});

	if (log == NULL)
		return;
	setvbuf(log, buffer, _IOLBF, sizeof(buffer));
	rte_openlog_stream(log);
}
