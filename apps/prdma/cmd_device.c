/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The commands that show a device and its parts: dev, link, gid, neigh, lane, mad and cm. */

#include "prdma/commands.h"
#include "prdma/inventory.h"

/* Copies all members, or without --details only those in @brief. Returns @row. */
static json_t *
add_members(json_t *row, json_t *reply, const char *const *brief)
{
	row_copy(row, reply, brief);
	if (options.details)
		json_object_update_missing(row, reply);
	return row;
}

static int
show_dev(const struct place *at)
{
	json_t *row =
		add_members(row_new(at), at->dev->attributes,
			    KEYS("ifindex", "node_type", "fw", "node_guid", "sys_image_guid"));

	if (options.details) {
		json_t *pids = json_array();

		for (unsigned int i = 0; i < at->dev->process_count; i++)
			json_array_append_new(pids, json_integer(at->dev->processes[i]->pid));
		json_object_set_new(row, "pids", pids);
	}
	return output_row(row);
}

static int
show_link(const struct place *at)
{
	json_auto_t *reply = ask(at, "/prdma/port,port=%u", at->port);

	if (reply == NULL)
		return -1;
	return output_row(
		add_members(row_new(at), reply, KEYS("state", "physical_state", "netdev")));
}

static int
show_gid(const struct place *at, json_t *gid)
{
	return output_row(row_add_hyphenated(row_new(at), gid));
}

static int
show_gids(const struct place *at)
{
	char request[64];

	snprintf(request, sizeof(request), "/prdma/gids,port=%u", at->port);
	return process_each_row(at, show_gid, NULL, request);
}

static int
show_neighbour(const struct place *at, json_t *neighbour)
{
	return output_row(row_add_hyphenated(row_of_process(at), neighbour));
}

static int
show_neighbours(const struct place *at)
{
	char request[64];

	snprintf(request, sizeof(request), "/prdma/neighbours,port=%u", at->port);
	return device_each_row(at, show_neighbour, NULL, request);
}

static json_t *
busy_percent(const json_t *lane)
{
	double elapsed = (double)member_number(lane, "elapsed_ns");
	double busy = (double)member_number(lane, "busy_ns");

	return json_real(elapsed > 0 ? (double)(uint64_t)(1000 * busy / elapsed + 0.5) / 10 : 0);
}

static int
show_lane(const struct place *at, json_t *lane)
{
	json_auto_t *members = add_members(json_object(), lane,
					   KEYS("lane", "polls", "busy_polls", "last_poll_ms"));

	json_object_set_new(members, "busy_percent", busy_percent(lane));
	return output_row(row_add_hyphenated(row_of_process(at), members));
}

static int
show_lanes(const struct place *at)
{
	return device_each_row(at, show_lane, NULL, "/prdma/lanes");
}

static int
show_service(const struct place *at)
{
	json_auto_t *stats = device_service_stats(at);
	json_t *row;

	if (json_object_size(stats) == 0)
		return stats != NULL ? 0 : -1;
	row = row_new(at);
	json_object_update(row, json_object_get(stats, "gauges"));
	json_object_update(row, json_object_get(stats, "counters"));
	return output_row(row);
}

const struct command dev_command = {
	.name = "dev",
	.summary = "devices",
	.usage = "Usage: prdma dev [show] [DEV]\n"
		 "\n"
		 "With -d, also shows the capabilities, the limits and the processes.\n",
	.children = COMMANDS(VIEW("show", EACH_DEVICE, show_dev)),
};

const struct command link_command = {
	.name = "link",
	.summary = "ports and their state",
	.usage = "Usage: prdma link [show] [DEV[/PORT]]\n"
		 "\n"
		 "With -d, also shows the MTUs, the PMD, the MAC address and the speed.\n",
	.children = COMMANDS(VIEW("show", EACH_PORT, show_link)),
};

const struct command gid_command = {
	.name = "gid",
	.summary = "the addresses of each port",
	.usage = "Usage: prdma gid [show] [DEV[/PORT]]\n",
	.children = COMMANDS(VIEW("show", EACH_PORT, show_gids)),
};

const struct command neigh_command = {
	.name = "neighbour",
	.summary = "what ARP and neighbour discovery have found",
	.usage = "Usage: prdma neighbour [show] [DEV[/PORT]]\n",
	.children = COMMANDS(VIEW("show", EACH_PORT, show_neighbours)),
};

const struct command lane_command = {
	.name = "lane",
	.summary = "how busy each lane (poll loop) has been",
	.usage = "Usage: prdma lane [show] [DEV]\n"
		 "\n"
		 "A lane is one poll loop with its own Rx and Tx queue. This shows its polls, and\n"
		 "the share of its time spent moving frames since it started.\n"
		 "With -d, also shows how many bursts had at least 1, 2, 4, ... frames.\n",
	.children = COMMANDS(VIEW("show", EACH_DEVICE, show_lanes)),
};

const struct command mad_command = {
	.name = "mad",
	.summary = "the pools and counters of management datagrams",
	.usage = "Usage: prdma mad [show] [DEV[/PORT]]\n"
		 "\n"
		 "A device that was made with mad=0 has no row. The agents are listed by\n"
		 "prdma resource show mad_agent.\n",
	.children = COMMANDS(VIEW("show", EACH_PORT, show_service)),
};

const struct command cm_command = {
	.name = "cm",
	.summary = "the connection manager's counters",
	.usage = "Usage: prdma cm [show] [DEV]\n"
		 "\n"
		 "A device that was made with mad=0 has no row. The ids are listed by\n"
		 "prdma resource show cm_id.\n",
	.children = COMMANDS(VIEW("show", EACH_DEVICE, show_service)),
};
