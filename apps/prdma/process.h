/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_PROCESS_H
#define APPS_PRDMA_PROCESS_H

/* A connection to one process's telemetry socket. doc/telemetry.md has the protocol. */

#include <inttypes.h>
#include <stdbool.h>

#include <jansson.h>

#include <rte_common.h>

struct process {
	int fd;
	int pid;
	const char *comm;
	json_t *info;
	char *directory; /* The one that holds its socket. */
	size_t max_reply;
	/*
	 * The errno of the last call that failed: the process's own, ENOSYS for a command that it
	 * lacks, ETIMEDOUT if it is silent, or EPIPE if it has gone. After those two it is lost.
	 */
	int error;
	struct process *next;
};

/* Connects to the socket @name in @directory, within the timeout. On failure errno is set too. */
int socket_connect(const char *directory, const char *name, int type);

/* Takes over a connected socket. process_greet() must follow. */
struct process *process_new(int fd, const char *directory);
int process_greet(struct process *process);
void process_free(struct process *process);

/* Sends a request such as "/prdma/port,dev=prdma0". The caller frees the reply. */
json_t *process_ask(struct process *process, const char *format, ...) __rte_format_printf(2, 3);

/* Is lent a page or a row. A result of -1 ends the listing. */
typedef int (*visit_t)(void *arg, json_t *item);

/* @request must have a parameter already. */
int process_each_page(struct process *process, const char *request, visit_t visit, void *arg);
int process_each_row(struct process *process, const char *request, visit_t visit, void *arg);

/* A member of an object, or 0 or "" if there is none. */
uint64_t member_number(const json_t *object, const char *key);
const char *member_text(const json_t *object, const char *key);

#endif /* APPS_PRDMA_PROCESS_H */
