/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma run, serve and demo. Each becomes its program, so signals and status need no passing on. */

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/failure.h"
#include "demo/usage.h"
#include "prdma/commands.h"
#include "prdma/executable.h"
#include "prdma/launch.h"
#include "prdma/output.h"

#define SHIM "libprdma-preload.so"
#define SERVER "prdma-serve"
#define DEMO "prdma-demo"

/* As in the shell. */
enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

static _Noreturn void
exec_program(char *const *argv)
{
	int error;

	execvp(argv[0], argv);
	error = errno;
	/* A directory in PATH that is closed to this user makes it EACCES too. */
	if (error == ENOENT || (error == EACCES && !executable_exists(argv[0]))) {
		fail("cannot find %s: install it, or give its path", argv[0]);
		exit_failed(EXIT_NOT_FOUND);
	}
	fail("cannot run %s: %s; name an executable file", argv[0], strerror(error));
	exit_failed(EXIT_CANNOT_RUN);
}

static int
join_variable(const char *name, const char *first, const char *second)
{
	struct list value = {':'};
	int result;

	/* An empty entry would mean the current directory. */
	if (first != NULL && *first != '\0')
		list_add(&value, "%s", first);
	if (second != NULL && *second != '\0')
		list_add(&value, "%s", second);
	result = set_variable(name, value.text != NULL ? value.text : "");
	free(value.text);
	return result;
}

static int
preload_shim(void)
{
	char path[PATH_MAX];

	if (launch_find_preloaded(path, SHIM) < 0)
		return -1;
	if (strpbrk(path, ":;") != NULL)
		return fail(
			"the loader cannot take %s: move prdma to a path without \":\" or \";\"",
			path);
	/* The user's come first, as a sanitizer must. A space would split the entry in two. */
	if (join_variable("LD_PRELOAD", getenv("LD_PRELOAD"), strchr(path, ' ') ? SHIM : path) < 0)
		return -1;
	/* A program built with ASan would refuse to start behind any preloaded library. */
	if (join_variable("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS")) < 0)
		return -1;
	if (strchr(path, ' ') == NULL)
		return 0;
	*strrchr(path, '/') = '\0';
	return join_variable("LD_LIBRARY_PATH", path, getenv("LD_LIBRARY_PATH"));
}

static const char *
fabric_of(void)
{
	return launch.fabric != NULL ? launch.fabric : "default";
}

static int
run(struct args *args)
{
	bool has_port;

	if (launch_parse(args) < 0)
		return -1;
	has_port = launch.iface != NULL || launch.port != NULL;
	if (has_port && launch.fabric != NULL)
		return fail("a program has a fabric or a port of its own: for both, give the port "
			    "to \"prdma serve --fabric %s\"",
			    launch.fabric);
	if (*args->words == NULL)
		return fail("run needs a program, as in \"prdma run -- ibv_devinfo\"");
	if (executable_check(*args->words) < 0)
		exit_failed(EXIT_CANNOT_RUN);

	if (!has_port)
		list_add(&launch.devargs, "fabric=%s", fabric_of());
	else if (launch_take_port() < 0)
		return -1;
	if (preload_shim() < 0 || launch_export() < 0)
		return -1;
	exec_program(args->words);
}

static int
serve(struct args *args)
{
	char path[PATH_MAX];
	struct list what = {' '};

	if (launch_parse(args) < 0)
		return -1;
	if (*args->words != NULL)
		return args_unexpected(args, *args->words);
	if (launch.iface == NULL && launch.port == NULL)
		return fail("serve needs a port: add --iface NAME or --port DEVARGS");

	list_add(&launch.devargs, "serve=%s", fabric_of());
	if (launch_find_program(path, SERVER) < 0 || launch_take_port() < 0 || launch_export() < 0)
		return -1;
	list_add(&what, "%s to fabric %s: %s", launch.iface != NULL ? launch.iface : launch.port,
		 fabric_of(), launch.addresses.text);
	exec_program((char *[]){path, what.text, NULL});
}

static int
demo(struct args *args)
{
	char path[PATH_MAX];
	char **argv = args->words - 1;

	if (launch_find_program(path, DEMO) < 0)
		return -1;
	argv[0] = path;
	exec_program(argv);
}

const struct command run_command = {
	.name = "run",
	.summary = "give an unmodified verbs program an RDMA device",
	.usage = "Usage: prdma run [OPTIONS] [--] PROGRAM [ARGUMENT...]\n"
		 "\n"
		 "Gives a program and its children the RoCE device prdma0. By default the device\n"
		 "is on a fabric: a network in shared memory that joins your programs on this\n"
		 "host. With --udp it reaches other hosts too. With --iface or --port, one\n"
		 "process has that network port to itself. Defaults are in parentheses.\n"
		 "\n"
		 "Options:\n",
	.more_help = launch_help_for_run,
	.has_own_options = true,
	.run = run,
};

const struct command serve_command = {
	.name = "serve",
	.summary = "share a network port among the programs under prdma run",
	.usage = "Usage: prdma serve {--iface NAME | --port DEVARGS} [OPTIONS]\n"
		 "\n"
		 "Connects a fabric, the shared-memory network of your programs under prdma run,\n"
		 "to a network port. Those programs get the port's addresses and MTU. It runs\n"
		 "until it is interrupted. Defaults are in parentheses.\n"
		 "\n"
		 "Options:\n",
	.more_help = launch_help_for_serve,
	.has_own_options = true,
	.run = serve,
};

const struct command demo_command = {
	.name = "demo",
	.summary = "try every RDMA operation, with no NIC or privileges",
	.usage = DEMO_USAGE,
	.has_own_options = true,
	.run = demo,
};
