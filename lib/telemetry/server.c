/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A telemetry socket of our own, for a process that has no EAL to serve one. It speaks DPDK's
 * protocol, in the place where DPDK's clients look: dpdk/prdma-PID under the runtime directory.
 */

#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_eal.h>
#include <rte_version.h>

#include "base/thread.h"
#include "telemetry/reply.h"

#define SOCKET_NAME "dpdk_telemetry.v2"
#define PREFIX "prdma-"

enum {
	MOST_CLIENTS = 10,
	MAX_OUTPUT = 16384,
	/* A neighbour that has not begun to listen after this long never will. */
	STALE_SECONDS = 2,
};

/* The first is the listener. */
static struct pollfd sockets[1 + MOST_CLIENTS];
static unsigned int socket_count;
static struct sockaddr_un address;
static char directory[sizeof(address.sun_path) - sizeof(SOCKET_NAME)];

const char *
telemetry_directory(void)
{
	return directory[0] != '\0' ? directory : rte_eal_get_runtime_dir();
}

static json_t *
describe_process(void)
{
	return json_pack("{s:s, s:i, s:i}", "version", rte_version(), "pid", getpid(),
			 "max_output_len", MAX_OUTPUT);
}

static json_t *
list_commands(void)
{
	json_t *names = json_pack("[s, s, s]", "/", "/help", "/info");

	for (const struct command *command = telemetry_commands; command->name != NULL; command++)
		append_text(names, command->name);
	return names;
}

static json_t *
answer(const char *name, const char *params)
{
	const struct command *command = telemetry_find(name);

	if (command != NULL)
		return telemetry_answer(command, params);
	if (strcmp(name, "/") == 0)
		return list_commands();
	if (strcmp(name, "/info") == 0)
		return describe_process();
	command = strcmp(name, "/help") == 0 && params != NULL ? telemetry_find(params) : NULL;
	return command != NULL ? json_pack("{s:s}", command->name, command->help) : NULL;
}

/* A client that does not read its replies is dropped, and holds up nobody. */
static bool
send_json(int fd, json_t *message)
{
	char text[MAX_OUTPUT];
	size_t length = json_dumpb(message, text, sizeof(text), JSON_COMPACT);

	json_decref(message);
	return length != 0 && length <= sizeof(text) &&
	       send(fd, text, length, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool
telemetry_serve(int fd)
{
	char request[REQUEST_SIZE], *params = request;
	ssize_t length = recv(fd, request, sizeof(request) - 1, MSG_DONTWAIT);
	json_t *reply;

	if (length <= 0)
		return false;
	request[length] = '\0';
	strsep(&params, ",");
	reply = answer(request, params);
	for (char *c = request; *c != '\0'; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	return send_json(fd, json_pack("{s:o?}", request, reply));
}

static void
admit(void)
{
	int fd = accept4(sockets[0].fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0)
		poll(NULL, 0, 100); /* the process may be out of descriptors */
	else if (socket_count < RTE_DIM(sockets) && send_json(fd, describe_process()))
		sockets[socket_count++] = (struct pollfd){fd, POLLIN};
	else
		close(fd);
}

static void *
run(void *arg __rte_unused)
{
	/* It ends if the program closes descriptors that are not its own. */
	while ((poll(sockets, socket_count, -1) >= 0 || errno == EINTR) &&
	       (sockets[0].revents & POLLNVAL) == 0) {
		for (unsigned int i = socket_count; i-- > 1;) {
			int fd = sockets[i].fd;

			if (sockets[i].revents != 0 && !telemetry_serve(fd)) {
				sockets[i] = sockets[--socket_count];
				close(fd);
			}
		}
		if (sockets[0].revents != 0)
			admit();
	}
	return NULL;
}

/* A process that was killed leaves its socket behind. */
static void
remove_if_stale(const char *parent, const char *name)
{
	struct sockaddr_un other = {AF_UNIX};
	struct stat status;
	int fd;

	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0 ||
	    name[strlen(PREFIX) + strspn(name + strlen(PREFIX), "0123456789")] != '\0' ||
	    (size_t)snprintf(other.sun_path, sizeof(other.sun_path), "%s/%s/" SOCKET_NAME, parent,
			     name) >= sizeof(other.sun_path) ||
	    stat(other.sun_path, &status) != 0 || time(NULL) - status.st_mtime < STALE_SECONDS)
		return;
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return;
	if (connect(fd, &other, sizeof(other)) != 0 && errno == ECONNREFUSED) {
		unlink(other.sun_path);
		*strrchr(other.sun_path, '/') = '\0';
		rmdir(other.sun_path);
	}
	close(fd);
}

static void
remove_stale_sockets(const char *parent)
{
	DIR *listing = opendir(parent);
	const struct dirent *entry;

	if (listing == NULL)
		return;
	while ((entry = readdir(listing)) != NULL)
		remove_if_stale(parent, entry->d_name);
	closedir(listing);
}

/* The choice that the EAL would make. */
static const char *
runtime_directory(void)
{
	const char *chosen = getenv("RUNTIME_DIRECTORY");

	if (chosen == NULL)
		chosen = getuid() == 0 ? "/var/run" : getenv("XDG_RUNTIME_DIR");
	return chosen != NULL ? chosen : "/tmp";
}

/* Whoever can reach the socket can capture our frames. */
static int
make_own_directory(const char *path, mode_t forbidden)
{
	struct stat status;

	if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
		return errno;
	if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
	    (status.st_mode & forbidden) != 0)
		return EACCES;
	return 0;
}

static int
make_directory(void)
{
	const char *base = runtime_directory();
	char parent[sizeof(directory) - sizeof("/" PREFIX "4194304")];
	int error;

	if (strlen(base) + sizeof("/dpdk-4294967295") > sizeof(parent))
		return ENAMETOOLONG;
	snprintf(parent, sizeof(parent), "%s/dpdk", base);
	error = make_own_directory(parent, S_IWGRP | S_IWOTH);
	/* In /tmp, the usual one is its first user's. */
	if (error == EACCES) {
		snprintf(parent, sizeof(parent), "%s/dpdk-%u", base, geteuid());
		error = make_own_directory(parent, S_IWGRP | S_IWOTH);
	}
	if (error != 0)
		return error;
	remove_stale_sockets(parent);
	if ((size_t)snprintf(directory, sizeof(directory), "%s/" PREFIX "%d", parent, getpid()) >=
	    sizeof(directory))
		return ENAMETOOLONG;
	return make_own_directory(directory, S_IRWXG | S_IRWXO);
}

static int
start_listening(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), error;

	if (fd < 0)
		return errno;
	address.sun_family = AF_UNIX;
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SOCKET_NAME, directory);
	unlink(address.sun_path); /* ours from before an exec, or an earlier process's */
	if (bind(fd, &address, sizeof(address)) == 0 && listen(fd, MOST_CLIENTS) == 0) {
		sockets[socket_count++] = (struct pollfd){fd, POLLIN};
		return 0;
	}
	error = errno;
	close(fd);
	return error;
}

int
telemetry_start_server(void)
{
	int error = make_directory();
	pthread_t thread;

	if (error == 0)
		error = start_listening();
	if (error != 0) {
		directory[0] = '\0';
		return REFUSE(error,
			      "no telemetry socket under %s: %s; set RUNTIME_DIRECTORY to a short "
			      "path of your own",
			      runtime_directory(), strerror(error));
	}
	error = -thread_start(&thread, "prdma-telemetry", run, NULL);
	if (error == 0)
		pthread_detach(thread);
	else
		telemetry_remove_socket();
	return -error;
}

void
telemetry_remove_socket(void)
{
	if (directory[0] == '\0')
		return;
	unlink(address.sun_path);
	rmdir(directory);
}

void
telemetry_forget_parent(void)
{
	while (socket_count != 0)
		close(sockets[--socket_count].fd);
	directory[0] = '\0';
	commands_forget_parent();
	captures_forget_parent();
}
