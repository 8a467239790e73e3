/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma doctor: is this host, or this NIC, ready for prdma? */

#include <errno.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"
#include "prdma/commands.h"
#include "prdma/doctor.h"
#include "prdma/output.h"

static const char *const verdict_names[] = {
	[VERDICT_OK] = "ok",
	[VERDICT_SKIP] = "skip",
	[VERDICT_WARN] = "warn",
	[VERDICT_FAIL] = "fail",
};

/* A name may be any bytes, and JSON holds only UTF-8. */
static json_t *
ascii_string(const char *text)
{
	char escaped[ESCAPED_SIZE(DOCTOR_LINE_SIZE)];

	return json_string(escape_text(escaped, text, ""));
}

static void
print_json(const struct subject *subject, const struct rule *rule, const struct finding *finding)
{
	json_t *row = json_object(), *commands = json_array();

	if (subject->address[0] != '\0')
		json_object_set_new(row, "pci", json_string(subject->address));
	if (subject->interface[0] != '\0')
		json_object_set_new(row, "netdev", ascii_string(subject->interface));
	for (unsigned int i = 0; i < finding->command_count; i++)
		json_array_append_new(commands, json_string(finding->commands[i]));
	json_object_update_new(row, json_pack("{ss ss so so}", "check", rule->name, "result",
					      verdict_names[finding->verdict], "text",
					      ascii_string(finding->text), "commands", commands));
	output_row(row);
}

static void
print_heading(const struct subject *subject)
{
	fputs(subject->kind == SUBJECT_HOST ? "host" : subject->address, stdout);
	if (subject->address[0] != '\0' && subject->interface[0] != '\0')
		putchar(' ');
	output_text(stdout, subject->interface);
	putchar('\n');
}

static void
print_text(const struct rule *rule, const struct finding *finding)
{
	printf("  %-4s  %-12s  ", verdict_names[finding->verdict], rule->name);
	output_text(stdout, finding->text);
	putchar('\n');
	for (unsigned int i = 0; i < finding->command_count; i++)
		printf("          %s\n", finding->commands[i]);
}

/* Returns how many checks failed. */
static unsigned int
examine(struct subject *subject, bool live)
{
	unsigned int failed = 0;

	subject->live = live;
	if (!options.json)
		print_heading(subject);
	for (const struct rule *rule = doctor_rules; rule->name != NULL; rule++) {
		struct finding finding = {0};

		if ((rule->kinds & subject->kind) == 0)
			continue;
		rule->check(subject, &finding);
		failed += finding.verdict == VERDICT_FAIL;
		if (options.json)
			print_json(subject, rule, &finding);
		else
			print_text(rule, &finding);
	}
	return failed;
}

static unsigned int
examine_all(bool live)
{
	struct subject subject = {.kind = SUBJECT_HOST, .node = -1};
	unsigned int failed = examine(&subject, live);
	glob_t devices = {0};

	glob(PCI_DEVICES "/*", 0, NULL, &devices);
	for (size_t i = 0; i < devices.gl_pathc; i++)
		if (subject_describe(&subject, basename(devices.gl_pathv[i]), false))
			failed += examine(&subject, live);
	globfree(&devices);
	return failed;
}

static int
run_doctor(struct args *args)
{
	const char *name = NULL, *root = NULL, *word;
	struct subject nic;
	unsigned int failed;

	while ((word = args_take(args)) != NULL) {
		if (strcmp(word, "root") == 0) {
			root = args_value(args, word);
			if (root == NULL)
				return -1;
		} else if (name == NULL && strcmp(word, "help") != 0) {
			name = word;
		} else {
			return args_unexpected(args, word);
		}
	}
	if (chdir(root != NULL ? root : "/") < 0 || access("sys/class", F_OK) < 0)
		return fail("cannot read %s/sys/class: %s; sysfs must be there",
			    root != NULL ? root : "", strerror(errno));
	if (name != NULL && subject_find(&nic, name) < 0)
		return -1;
	failed = name != NULL ? examine(&nic, root == NULL) : examine_all(root == NULL);
	output_end(0);
	return failed == 0 ? 0 : fail("%u check%s failed", failed, failed == 1 ? "" : "s");
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "check that a host and its NICs are ready",
	.usage = "Usage: prdma doctor [PCI-ADDRESS | INTERFACE] [root DIRECTORY]\n"
		 "\n"
		 "Checks a NIC, or the host and all of its NICs: the driver, hugepages,\n"
		 "capabilities, NUMA placement, link, MTU, the NIC's own RoCE, and an address\n"
		 "to share. It changes nothing, and prints the commands that would. The status\n"
		 "is 1 if a check fails.\n"
		 "\n"
		 "For the host it also tests whether programs under prdma run can reach each\n"
		 "other's memory directly, and if not, says why.\n"
		 "\n"
		 "With root DIRECTORY, it reads copies of /sys, /proc and /dev from there.\n",
	.run = run_doctor,
};
