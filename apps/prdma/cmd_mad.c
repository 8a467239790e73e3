/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma mad and prdma cm: the counters of the MAD layer and of the connection manager. */

#include "prdma/commands.h"
#include "prdma/output.h"

static int
show_service(void *arg __rte_unused, const struct device *dev, unsigned int port)
{
	json_t *stats = device_service_stats(dev, port), *row;

	if (stats == NULL)
		return -1;
	if (json_object_size(stats) > 0) {
		row = row_new(dev, port);
		json_object_update(row, json_object_get(stats, "gauges"));
		json_object_update(row, json_object_get(stats, "counters"));
		output_row(row);
	}
	json_decref(stats);
	return 0;
}

static int
run_mad(struct args *args)
{
	struct target target;

	if (args_parse_target(args, &target) < 0)
		return -1;
	return fleet_show_ports(&target, show_service, NULL);
}

static int
run_cm(struct args *args)
{
	struct target target;

	if (args_parse_target(args, &target) < 0)
		return -1;
	return fleet_show_devices(&target, show_service, NULL);
}

const struct command mad_command = {
	.name = "mad",
	.summary = "the pools and counters of management datagrams",
	.usage = "Usage: prdma mad [show] [DEV[/PORT]]\n"
		 "\n"
		 "A device that was made with mad=0 has no row. The agents are listed by\n"
		 "prdma resource show mad_agent.\n",
	.children = COMMANDS(&(const struct command){.name = "show", .run = run_mad}),
};

const struct command cm_command = {
	.name = "cm",
	.summary = "the connection manager's counters",
	.usage = "Usage: prdma cm [show] [DEV]\n"
		 "\n"
		 "A device that was made with mad=0 has no row. The ids are listed by\n"
		 "prdma resource show cm_id.\n",
	.children = COMMANDS(&(const struct command){.name = "show", .run = run_cm}),
};
