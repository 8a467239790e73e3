/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma stat: the counters of ports and devices, and their settings. */

#include <fnmatch.h>
#include <string.h>

#include "prdma/commands.h"
#include "prdma/filter.h"
#include "prdma/output.h"

#define MAX_LIFESPAN_MS 10000
#define NAMES_SIZE 900

static bool
is_wanted(const char *patterns, const char *name)
{
	char pattern[ITEM_SIZE];

	if (patterns == NULL)
		return true;
	while (take_item(&patterns, pattern))
		if (fnmatch(pattern, name, 0) == 0)
			return true;
	return false;
}

static int
show_stats(void *patterns, const struct device *dev, unsigned int port)
{
	json_t *stats = device_stats(dev, port);
	const char *group_name, *name;
	json_t *row, *group, *value;

	if (stats == NULL)
		return -1;
	row = row_new(dev, port);
	if (options.details)
		json_object_set(row, "lifespan", json_object_get(stats, "lifespan_ms"));
	json_object_foreach(stats, group_name, group)
		json_object_foreach(group, name, value)
			if (is_wanted(*(const char **)patterns, name))
				json_object_set(row, name, value);
	output_row(row);
	json_decref(stats);
	return 0;
}

static int
parse_show(struct args *args, struct target *target, const char **patterns)
{
	const struct keyword keywords[] = {
		TARGET_KEYWORDS(target),
		{"counters", .text = patterns},
		{},
	};

	return args_parse(args, keywords);
}

static int
run_show(struct args *args)
{
	struct target target = {};
	const char *patterns = NULL;

	if (parse_show(args, &target, &patterns) < 0)
		return -1;
	return fleet_show_ports(&target, show_stats, &patterns);
}

static int
run_global(struct args *args)
{
	struct target target = {};
	const char *patterns = NULL;

	if (parse_show(args, &target, &patterns) < 0)
		return -1;
	return fleet_show_devices(&target, show_stats, &patterns);
}

static void
append(char *names, char separator, const char *name)
{
	size_t length = strlen(names);

	snprintf(names + length, NAMES_SIZE - length, "%.*s%s", length > 0, &separator, name);
}

static int
show_mode(void *arg, const struct device *dev, unsigned int port)
{
	json_t *optional = device_ask(dev, "/prdma/stats/optional,port=%u", port);
	bool supported = *(bool *)arg;
	json_t *row, *list, *on;
	char text[NAMES_SIZE] = "";
	const char *name;

	if (optional == NULL)
		return -1;
	list = json_array();
	json_object_foreach(optional, name, on) {
		if (supported || json_integer_value(on) != 0) {
			json_array_append_new(list, json_string(name));
			append(text, ',', name);
		}
	}
	row = row_new(dev, port);
	if (options.json)
		json_object_set(row, "optional-counters", list);
	else if (*text != '\0')
		json_object_set_new(row, "optional-counters", json_string(text));
	output_row(row);
	json_decref(list);
	json_decref(optional);
	return 0;
}

static int
run_mode(struct args *args)
{
	bool supported = args_accept(args, "supported");
	struct target target;

	if (args_parse_target(args, &target) < 0)
		return -1;
	return fleet_show_ports(&target, show_mode, &supported);
}

/* Only names that the port has are passed on, so nothing that a user types can be a parameter. */
static int
set_optional(const struct device *dev, unsigned int port, const char *list)
{
	json_t *optional = device_ask(dev, "/prdma/stats/optional,port=%u", port);
	char names[NAMES_SIZE] = "", name[ITEM_SIZE];
	int result = optional != NULL ? 0 : -1;

	while (result == 0 && take_item(&list, name)) {
		if (json_object_get(optional, name) == NULL)
			result = fail("%s/%u has no optional counter \"%s\": prdma stat mode "
				      "supported lists them",
				      dev->name, port, name);
		append(names, '+', name);
	}
	json_decref(optional);
	if (result < 0)
		return -1;
	return device_tell(dev, "/prdma/set/optional,port=%u,on=%s", port, names);
}

static int
run_set(struct args *args)
{
	uint64_t lifespan = NOT_GIVEN;
	struct target target = {};
	const char *names = NULL;
	const struct keyword keywords[] = {
		TARGET_KEYWORDS(&target),
		{"optional-counters", .text = &names},
		{"lifespan", .number = &lifespan, .most = MAX_LIFESPAN_MS},
		{},
	};
	struct fleet fleet;
	int result = 0;

	if (args_parse(args, keywords) < 0)
		return -1;
	if (names == NULL && lifespan == NOT_GIVEN)
		return fail("stat set needs optional-counters or lifespan: see prdma stat help");
	if (fleet_open_one(&fleet, &target) < 0)
		return -1;
	if (names != NULL)
		result = set_optional(fleet.devices, fleet.target.port, names);
	if (result == 0 && lifespan != NOT_GIVEN)
		result = device_tell(fleet.devices, "/prdma/set/lifespan,port=%u,ms=%" PRIu64,
				     fleet.target.port, lifespan);
	return fleet_close(&fleet, result);
}

static int
run_unset(struct args *args)
{
	struct target target = {};
	struct fleet fleet;
	bool named;

	if (args_accept_target(args, &target) < 0)
		return -1;
	named = args_accept(args, "optional-counters");
	if (args_parse(args, (const struct keyword[]){TARGET_KEYWORDS(&target), {}}) < 0)
		return -1;
	if (!named)
		return fail("stat unset needs optional-counters: see prdma stat help");
	if (fleet_open_one(&fleet, &target) < 0)
		return -1;
	return fleet_close(&fleet, set_optional(fleet.devices, fleet.target.port, NULL));
}

const struct command stat_command = {
	.name = "statistic",
	.summary = "counters of ports and of groups of QPs",
	.usage = "Usage: prdma statistic [show] [link DEV[/PORT]] [counters PATTERN,...]\n"
		 "       prdma statistic global [dev DEV] [counters PATTERN,...]\n"
		 "       prdma statistic mode [supported] [link DEV[/PORT]]\n"
		 "       prdma statistic set [link DEV/PORT] [optional-counters NAME,...]\n"
		 "                           [lifespan MS]\n"
		 "       prdma statistic unset [link DEV/PORT] optional-counters\n"
		 "       prdma statistic qp ...\n"
		 "\n"
		 "  show    prints each port's counters, or those that match, as 'drop_*' does\n"
		 "  global  prints the counters that belong to a device and to none of its ports\n"
		 "  mode    lists the optional counters that are on, or all that there are\n"
		 "  set     turns on just these optional counters, or sets how long counters are\n"
		 "          cached: 0 to 10000 ms, which show prints with -d\n"
		 "  unset   turns the optional counters off\n"
		 "  qp      counts for groups of QPs: see prdma statistic qp help\n",
	.children = COMMANDS(&(const struct command){.name = "show", .run = run_show},
			     &(const struct command){.name = "global", .run = run_global},
			     &(const struct command){.name = "mode", .run = run_mode},
			     &(const struct command){.name = "set", .run = run_set},
			     &(const struct command){.name = "unset", .run = run_unset},
			     &stat_qp_command),
};
