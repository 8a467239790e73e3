/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "prdma/args.h"
#include "prdma/discover.h"
#include "prdma/output.h"

/* Processes that share a file prefix, as --in-memory lets them, number their sockets. */
#define SOCKET_PATTERN "dpdk_telemetry.v2?(:+([0-9]))"

struct search {
	struct discovery *found;
	char passed_over[FAILURE_SIZE]; /* What to say of a socket, if nothing better is found. */
};

static void
note(char text[FAILURE_SIZE])
{
	snprintf(text, FAILURE_SIZE, "%s", failure_reason());
}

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
		fail("%s/%s is stale, left by one that has ended", directory, name);
		note(search->passed_over);
		return;
	}
	if (error == ENOENT)
		return;
	/* A stopped process accepts nobody, and its backlog is soon full. */
	if (error == EAGAIN)
		fail("the process at %s/%s did not answer in %g s: if it is stopped, continue it",
		     directory, name, options.timeout_ms / 1000.0);
	note(search->found->gap);
}

static void
try_socket(struct search *search, const char *directory, const char *name)
{
	int fd = socket_connect(directory, name, SOCK_SEQPACKET);
	struct ucred peer = {};
	struct process *process;

	if (fd < 0) {
		note_refusal(search, directory, name, errno);
		return;
	}
	process = process_new(fd, directory);
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	process->pid = peer.pid;
	if (options.pid != 0 && peer.pid != options.pid) {
		process_free(process);
		return;
	}
	if (process_greet(process) == 0) {
		insert_by_pid(&search->found->processes, process);
		return;
	}
	if (process->error == ENOSYS) {
		fail("process %d uses DPDK, but not prdma", process->pid);
		note(search->passed_over);
	} else {
		note(search->found->gap);
	}
	process_free(process);
}

/* /tmp/dpdk is anybody's, but root may look at what it is pointed to. */
static bool
is_own_socket(DIR *directory, const char *name)
{
	struct stat status;

	return fnmatch(SOCKET_PATTERN, name, FNM_EXTMATCH) == 0 &&
	       fstatat(dirfd(directory), name, &status, 0) == 0 && S_ISSOCK(status.st_mode) &&
	       (geteuid() == 0 || status.st_uid == geteuid());
}

static void
search_prefix(struct search *search, const char *base, const char *prefix)
{
	const struct dirent *entry;
	char path[PATH_MAX];
	DIR *directory;

	if (snprintf(path, sizeof(path), "%s/%s", base, prefix) >= PATH_MAX)
		return;
	directory = opendir(path);
	if (directory == NULL)
		return;
	while ((entry = readdir(directory)) != NULL)
		if (is_own_socket(directory, entry->d_name))
			try_socket(search, path, entry->d_name);
	closedir(directory);
}

static void
search_all_prefixes(struct search *search, const char *base)
{
	DIR *directory = opendir(base);
	const struct dirent *entry;

	if (directory == NULL)
		return;
	while ((entry = readdir(directory)) != NULL)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			search_prefix(search, base, entry->d_name);
	closedir(directory);
}

static void
search_base(struct search *search, const char *base)
{
	if (options.file_prefix != NULL)
		search_prefix(search, base, options.file_prefix);
	else
		search_all_prefixes(search, base);
}

/* The choice that the EAL would make in this environment. */
static const char *
runtime_directory(void)
{
	const char *directory = getenv("RUNTIME_DIRECTORY");

	if (directory == NULL)
		directory = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
	return directory != NULL ? directory : "/tmp";
}

static int
fail_for_none(const struct search *search, const char *base)
{
	const char *prefix = options.file_prefix;
	char which[32] = "";

	if (*search->found->gap != '\0')
		return fail("%s", search->found->gap);
	if (options.pid != 0)
		snprintf(which, sizeof(which), " with pid %d", options.pid);
	if (*search->passed_over != '\0')
		return fail("found no prdma process%s: %s", which, search->passed_over);
	return fail("found no prdma process%s under %s/%s: it must run as this user, with the same "
		    "RUNTIME_DIRECTORY, and without --no-telemetry",
		    which, base, prefix != NULL ? prefix : "");
}

int
discover(struct discovery *found)
{
	struct search search = {.found = found};
	char base[PATH_MAX];

	*found = (struct discovery){};
	/* "prdma run" uses this one where the usual one is another user's. */
	snprintf(base, sizeof(base), "%s/dpdk-%u", runtime_directory(), geteuid());
	search_base(&search, base);
	snprintf(base, sizeof(base), "%s/dpdk", runtime_directory());
	search_base(&search, base);
	if (found->processes == NULL)
		return fail_for_none(&search, base);
	if (options.pid != 0)
		*found->gap = '\0';
	return 0;
}
