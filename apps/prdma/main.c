/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma: shows and steers what is inside running prdma processes, as rdma(8) does for a kernel. */

#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/failure.h"
#include "prdma/commands.h"
#include "prdma/output.h"

/* An abbreviation means the first that it fits. */
/* clang-format off */
static const struct command *const commands[] = {
	&dev_command,
	&link_command,
	&gid_command,
	&neigh_command,
	&lane_command,
	&res_command,
	&stat_command,
	&top_command,
	&why_command,
	&metrics_command,
	&capture_command,
	&run_command,
	&serve_command,
	&mad_command,
	&cm_command,
	&doctor_command,
	&demo_command,
	NULL,
};
/* clang-format on */

static void
list_commands(void)
{
	for (const struct command *const *command = commands; *command != NULL; command++)
		printf("  %-10s %s\n", (*command)->name, (*command)->summary);
	puts("\nCommands may be abbreviated. For the syntax of one, run prdma COMMAND help.");
}

static const struct command root = {
	.name = "prdma",
	.usage = "Usage: prdma [OPTIONS] COMMAND ...\n"
		 "\n"
		 "Runs verbs programs on prdma, and looks into your running prdma processes.\n"
		 "\n"
		 "Options:\n"
		 "  -j, --json              print JSON\n"
		 "  -p, --pretty            indent the JSON\n"
		 "  -d, --details           print more fields\n"
		 "      --pid PID           ask only this process\n"
		 "      --file-prefix NAME  ask only processes with this EAL file prefix\n"
		 "      --timeout SECONDS   wait this long for an answer (default 3)\n"
		 "  -V, --version           print the version\n"
		 "  -h, --help              print the help of a command\n"
		 "\n"
		 "Commands:\n",
	.more_help = list_commands,
	.children = commands,
};

static int
print_version(const struct setting *option __rte_unused, const char *text __rte_unused)
{
	puts("prdma " PRDMA_VERSION);
	exit(EXIT_SUCCESS);
}

/* Options may follow the command's words too, unless it has its own. */
static int
parse_command_line(int argc, char **argv)
{
	double timeout = 3;
	const struct setting settings[] = {
		{"--json", 'j', &options.json},
		{"--pretty", 'p', &options.pretty},
		{"--details", 'd', &options.details},
		{"--pid", .number = {&options.pid, 1, INT_MAX}},
		{"--file-prefix", .text = &options.file_prefix},
		{"--timeout", .real = {&timeout, 0.01, 3600}},
		{"--version", 'V', .other = {print_version}},
		{"--help", 'h', &options.help},
		{},
	};
	const struct command *command;

	if (parse_options(argc, argv, OPTIONS_FIRST, settings) < 0)
		return -1;
	command = args_find_child(&root, argv[optind]);
	if (command != NULL && command->has_own_options)
		return 0;
	if (parse_options(argc, argv, OPTIONS_ANYWHERE, settings) < 0)
		return -1;
	options.timeout_ms = (int)(timeout * 1000);
	return 0;
}

int
main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");
	json_set_alloc_funcs(must_allocate, free);
	if (parse_command_line(argc, argv) < 0 ||
	    args_dispatch(&(struct args){.words = argv + optind}, &root) < 0 || check_output() < 0)
		exit_failed(EXIT_FAILURE);
	return EXIT_SUCCESS;
}
