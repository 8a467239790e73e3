/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/failure.h"
#include "prdma/output.h"
#include "prdma/process.h"

/* DPDK reads no more of a request than this. */
#define REQUEST_SIZE 1024
#define GREETING_SIZE 1024
#define MAX_REPLY_SIZE (1 << 20)

int
socket_connect(const char *directory, const char *name, int type)
{
	struct timeval limit = {options.timeout_ms / 1000, options.timeout_ms % 1000 * 1000};
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
	int error;

	if ((size_t)snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", directory,
			     name) >= sizeof(address.sun_path))
		errno = ENAMETOOLONG;
	else if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) == 0 &&
		 setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) == 0 &&
		 connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	error = errno;
	if (fd >= 0)
		close(fd);
	fail("cannot connect to %s/%s: %s", directory, name, strerror(error));
	errno = error;
	return -1;
}

struct process *
process_new(int fd, const char *directory)
{
	struct process *process = must_allocate(sizeof(*process));
	size_t size = strlen(directory) + 1;

	process->fd = fd;
	process->directory = memcpy(must_allocate(size), directory, size);
	process->max_reply = GREETING_SIZE;
	return process;
}

void
process_free(struct process *process)
{
	close(process->fd);
	json_decref(process->info);
	free(process->directory);
	free(process);
}

/* A late reply would be taken for that of the next request, so the connection ends here. */
static json_t *
lose(struct process *process, int error)
{
	shutdown(process->fd, SHUT_RDWR);
	process->error = error == EAGAIN ? ETIMEDOUT : EPIPE;
	if (error == EAGAIN)
		fail("process %d did not answer in %g s: if it is stopped, continue it, or else "
		     "raise --timeout",
		     process->pid, options.timeout_ms / 1000.0);
	else
		fail("process %d hung up: it has ended, or has too many telemetry clients",
		     process->pid);
	return NULL;
}

static json_t *
receive(struct process *process)
{
	char *text = must_allocate(process->max_reply);
	ssize_t length = TEMP_FAILURE_RETRY(recv(process->fd, text, process->max_reply, 0));
	json_t *reply;

	if (length <= 0) {
		reply = lose(process, length < 0 ? errno : EPIPE);
	} else if ((reply = json_loadb(text, length, 0, NULL)) == NULL) {
		process->error = EBADMSG;
		fail("process %d answered with something other than JSON", process->pid);
	}
	free(text);
	return reply;
}

static json_t *
unwrap(struct process *process, const json_t *envelope, const char *request)
{
	int command_length = (int)strcspn(request, ",");
	json_t *reply = json_object_getn(envelope, request, command_length);

	if (!json_is_object(reply)) {
		process->error = ENOSYS;
		fail("process %d does not know %.*s: its prdma is of another version", process->pid,
		     command_length, request);
		return NULL;
	}
	if (json_object_get(reply, "error") != NULL) {
		process->error = (int)member_number(reply, "errno");
		fail("%s", member_text(reply, "error"));
		return NULL;
	}
	return json_incref(reply);
}

json_t *
process_ask(struct process *process, const char *format, ...)
{
	char request[REQUEST_SIZE];
	json_t *envelope, *reply;
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(request, sizeof(request), format, args);
	va_end(args);
	if (length >= REQUEST_SIZE) {
		process->error = E2BIG;
		fail("the request is longer than DPDK's %d bytes", REQUEST_SIZE - 1);
		return NULL;
	}
	if (TEMP_FAILURE_RETRY(send(process->fd, request, length, MSG_NOSIGNAL)) < 0)
		return lose(process, errno);
	envelope = receive(process);
	if (envelope == NULL)
		return NULL;
	reply = unwrap(process, envelope, request);
	json_decref(envelope);
	return reply;
}

int
process_greet(struct process *process)
{
	json_t *greeting = receive(process);
	uint64_t max_reply = member_number(greeting, "max_output_len");

	if (greeting == NULL)
		return -1;
	json_decref(greeting);
	process->max_reply = RTE_MIN(max_reply, (uint64_t)MAX_REPLY_SIZE);
	process->info = process_ask(process, "/prdma/info");
	if (process->info == NULL)
		return -1;
	process->pid = (int)member_number(process->info, "pid");
	process->comm = member_text(process->info, "comm");
	return 0;
}

int
process_each_page(struct process *process, const char *request, visit_t visit, void *arg)
{
	json_t *page = process_ask(process, "%s", request);

	while (page != NULL) {
		bool more = json_object_get(page, "next") != NULL;
		uint64_t next = member_number(page, "next");
		int result = visit(arg, page);

		json_decref(page);
		if (result < 0 || !more)
			return result;
		page = process_ask(process, "%s,from=%" PRIu64, request, next);
	}
	return -1;
}

struct row_visitor {
	visit_t visit;
	void *arg;
};

static int
visit_rows(void *arg, json_t *page)
{
	const struct row_visitor *visitor = arg;
	const char *id;
	json_t *row;

	json_object_foreach(json_object_get(page, "rows"), id, row)
		if (visitor->visit(visitor->arg, row) < 0)
			return -1;
	return 0;
}

int
process_each_row(struct process *process, const char *request, visit_t visit, void *arg)
{
	return process_each_page(process, request, visit_rows, &(struct row_visitor){visit, arg});
}

uint64_t
member_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

const char *
member_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text != NULL ? text : "";
}
