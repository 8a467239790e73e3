/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "address.h"
#include "command.h"
#include "control.h"

struct job {
	pid_t pid; /* Also its process group; 0 once it has ended. */
	int input;
	const char *command;
};

static struct job background, foreground;

static void
kill_jobs(void)
{
	if (background.pid > 0)
		kill(-background.pid, SIGKILL);
	if (foreground.pid > 0)
		kill(-foreground.pid, SIGKILL);
}

/* A terminal's signals do not reach other process groups. */
static void
pass_on(int number)
{
	kill_jobs();
	signal(number, SIG_DFL);
	raise(number);
}

static void
describe(const struct side *side)
{
	char address[INET6_ADDRSTRLEN], mac[sizeof("00:00:00:00:00:00")];
	const uint8_t *octets = side->peer.mac.ether_addr_octet, *gid = side->self.gid.raw;

	for (size_t i = 0; i < sizeof(side->self.gid.raw) / 2; i++)
		snprintf(address + 5 * i, sizeof(address) - 5 * i, ":%02x%02x", gid[2 * i],
			 gid[2 * i + 1]);
	setenv("self_gid", address + 1, 1);
	address_from_gid(&side->self.gid, address);
	setenv("self", address, 1);
	address_from_gid(&side->peer.gid, address);
	setenv("peer", address, 1);
	snprintf(mac, sizeof(mac), "%02x:%02x:%02x:%02x:%02x:%02x", octets[0], octets[1], octets[2],
		 octets[3], octets[4], octets[5]);
	setenv("mac", mac, 1);
	setenv("dev", side->self.netdev, 1);
}

static void
start(struct job *job, const struct side *side, const char *command)
{
	static const int endings[] = {SIGHUP, SIGINT, SIGTERM, SIGALRM};
	int ends[2];

	describe(side);
	atexit(kill_jobs);
	for (size_t i = 0; i < sizeof(endings) / sizeof(endings[0]); i++)
		signal(endings[i], pass_on);
	CHECK(pipe2(ends, O_CLOEXEC) == 0, "pipe2: %s", strerror(errno));
	*job = (struct job){fork(), ends[1], command};
	CHECK(job->pid >= 0, "fork: %s", strerror(errno));
	/* Both processes do this, since either may run first. */
	setpgid(job->pid, job->pid);
	if (job->pid == 0) {
		dup2(ends[0], STDIN_FILENO);
		execl("/bin/sh", "sh", "-c", command, NULL);
		_exit(127);
	}
	close(ends[0]);
}

static void
finish(struct job *job)
{
	int status;
	pid_t ended;

	close(job->input);
	while ((ended = waitpid(job->pid, &status, WNOHANG)) == 0)
		control_wait("%s", job->command);
	CHECK(ended > 0 && status == 0, "this failed: %s", job->command);
	job->pid = 0;
}

void
command_run(const struct side *side, const char *command)
{
	start(&foreground, side, command);
	finish(&foreground);
}

void
command_meet(const struct side *side, const char *server, const char *ready, const char *client)
{
	if (side->requester) {
		control_barrier();
		command_run(side, client);
		control_barrier();
		return;
	}
	start(&background, side, server);
	setenv("ready", ready, 1);
	/* The guest has one slow CPU, which the server needs for starting. */
	command_run(side, "until sleep 0.2 && eval \"$ready\"; do :; done");
	control_barrier();
	control_barrier();
	finish(&background);
}
