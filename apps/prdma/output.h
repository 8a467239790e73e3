/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_OUTPUT_H
#define APPS_PRDMA_OUTPUT_H

/* Rows, printed as rdma(8) prints them: a line of names and values each, or an array in JSON. */

#include <stdio.h>

#include <jansson.h>

#include <rte_common.h>

#include "prdma/fleet.h"

/*
 * Starts a row with "ifname", "port" unless that is 0, and for a device that has a namesake, the
 * "process" that tells them apart.
 */
json_t *row_new(const struct device *dev, unsigned int port);

/* The same for what belongs to one process, which is named too if several share the device. */
json_t *row_of_process(const struct device *dev, unsigned int port, const struct process *process);

/* Copies the members of a reply, with hyphens in their names for underscores. */
void row_add_hyphenated(json_t *row, json_t *members);

/* Prints a row and frees it. */
void output_row(json_t *row);

/* Ends the rows of a command whose @result is 0 or -1, and returns that. */
int output_end(int result);

/* Prints text that may be anybody's, with \xNN for what a terminal would not simply show. */
void output_text(FILE *file, const char *text);

/* Prints "prdma: TEXT" on standard error, as safely. */
void output_notice(const char *format, ...) __rte_format_printf(1, 2);

/* Returns zeroed memory, or exits. Jansson uses it too, so its calls do not fail for memory. */
void *must_allocate(size_t size);

#endif /* APPS_PRDMA_OUTPUT_H */
