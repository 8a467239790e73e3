/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "prdma/args.h"
#include "prdma/output.h"
#include "prdma/process.h"

int
socket_connect(const char *directory, const char *name, int type)
{
	int fd = telemetry_connect(directory, name, type, options.timeout_ms), error = errno;

	if (fd < 0)
		fail("cannot connect to %s/%s: %s", directory, name, strerror(error));
	errno = error;
	return fd;
}

static void
explain(struct telemetry_client *client, enum client_fault fault, const char *detail)
{
	int pid = container_of(client, struct process, client)->pid;

	switch (fault) {
	case CLIENT_TIMED_OUT:
		fail("process %d did not answer in %g s: if it is stopped, continue it, or else "
		     "raise --timeout",
		     pid, options.timeout_ms / 1000.0);
		break;
	case CLIENT_HUNG_UP:
		fail("process %d hung up: it has ended, or has too many telemetry clients", pid);
		break;
	case CLIENT_NO_MEMORY:
		fail("no memory for the answer of process %d", pid);
		break;
	case CLIENT_NOT_JSON:
		fail("process %d answered with something other than JSON", pid);
		break;
	case CLIENT_TOO_LONG:
		fail("the request is longer than DPDK's %d bytes", REQUEST_SIZE - 1);
		break;
	case CLIENT_UNKNOWN_COMMAND:
		fail("process %d does not know %.*s: its prdma is of another version", pid,
		     (int)strcspn(detail, ","), detail);
		break;
	case CLIENT_REFUSED:
		fail("%s", detail);
		break;
	}
}

void
process_free(struct process *process)
{
	close(process->client.fd);
	json_decref(process->info);
	free(process);
}

static int
greet(struct process *process)
{
	if (client_greet(&process->client) != 0)
		return -1;
	process->info = client_ask(&process->client, "/prdma/info");
	if (process->info == NULL)
		return -1;
	process->pid = (int)member_number(process->info, "pid");
	return 0;
}

struct search {
	struct discovery *found;
	char passed_over[FAILURE_SIZE]; /* What to say of a socket, if nothing better is found. */
};

static void
insert_by_pid(struct process **list, struct process *process)
{
	while (*list != NULL && (*list)->pid <= process->pid)
		list = &(*list)->next;
	process->next = *list;
	*list = process;
}

static void
note_refusal(struct search *search, const char *directory, const char *name, int error)
{
	if (error == ECONNREFUSED) {
		fail("%s/%s is stale: its process has ended", directory, name);
		failure_save(search->passed_over);
		return;
	}
	if (error == ENOENT)
		return;
	/* A stopped process accepts nobody, and its backlog is soon full. */
	if (error == EAGAIN)
		fail("the process at %s/%s did not answer in %g s: if it is stopped, continue it",
		     directory, name, options.timeout_ms / 1000.0);
	failure_save(search->found->gap);
}

static void
try_socket(void *arg, const char *directory, const char *name)
{
	struct search *search = arg;
	int fd = socket_connect(directory, name, SOCK_SEQPACKET);
	struct ucred peer = {};
	struct process *process;

	if (fd < 0) {
		note_refusal(search, directory, name, errno);
		return;
	}
	process = must_allocate(sizeof(*process) + strlen(directory) + 1);
	process->client = (struct telemetry_client){.fd = fd, .on_failure = explain};
	stpcpy(process->directory, directory);
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	process->pid = peer.pid;
	if (options.pid != 0 && peer.pid != (pid_t)options.pid) {
		process_free(process);
		return;
	}
	if (greet(process) == 0) {
		insert_by_pid(&search->found->processes, process);
		return;
	}
	if (process->client.error == ENOSYS) {
		fail("process %d uses DPDK, but not prdma", process->pid);
		failure_save(search->passed_over);
	} else {
		failure_save(search->found->gap);
	}
	process_free(process);
}

static int
fail_for_none(const struct search *search)
{
	const char *prefix = options.file_prefix;
	char which[32] = "";

	if (*search->found->gap != '\0')
		return fail("%s", search->found->gap);
	if (options.pid != 0)
		snprintf(which, sizeof(which), " with pid %" PRIu64, options.pid);
	if (*search->passed_over != '\0')
		return fail("found no prdma process%s: %s", which, search->passed_over);
	return fail("found no prdma process%s under %s/dpdk/%s: it must run as this user, with the "
		    "same RUNTIME_DIRECTORY, and without --no-telemetry",
		    which, telemetry_runtime_directory(), prefix != NULL ? prefix : "");
}

int
discover(struct discovery *found)
{
	struct search search = {.found = found};

	*found = (struct discovery){};
	telemetry_each_socket(options.file_prefix, try_socket, &search);
	if (found->processes == NULL)
		return fail_for_none(&search);
	if (options.pid != 0)
		*found->gap = '\0';
	return 0;
}
