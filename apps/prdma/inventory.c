/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "prdma/inventory.h"

/* What is cut short is still too long for a request. */
#define FORMATTED_SIZE (REQUEST_SIZE + 1)

static void
add_device(struct inventory *inventory, struct process *process, json_t *attributes)
{
	const char *name = member_text(attributes, "ifname");
	struct device **place = &inventory->devices, *dev;
	bool has_namesake = false;
	size_t room = 0;

	for (; (dev = *place) != NULL && strverscmp(dev->name, name) <= 0; place = &dev->next) {
		if (strcmp(dev->name, name) != 0)
			continue;
		if (json_equal(json_object_get(dev->attributes, "node_guid"),
			       json_object_get(attributes, "node_guid"))) {
			dev->processes[dev->process_count++] = process;
			return;
		}
	}
	for (dev = inventory->devices; dev != NULL; dev = dev->next)
		if (strcmp(dev->name, name) == 0)
			has_namesake = dev->has_namesake = true;
	for (const struct process *later = process; later != NULL; later = later->next)
		room++;

	dev = must_allocate(sizeof(*dev));
	*dev = (struct device){
		.name = name,
		.attributes = json_incref(attributes),
		.port_count = member_number(attributes, "ports"),
		.has_namesake = has_namesake,
		.process_count = 1,
		.processes = must_allocate(room * sizeof(struct process *)),
		.next = *place,
	};
	dev->processes[0] = process;
	*place = dev;
}

static json_t *
ask_about(struct process *process, const char *request, const char *dev)
{
	char addressed[2 * FORMATTED_SIZE];

	snprintf(addressed, sizeof(addressed), "%s,dev=%s", request, dev);
	return client_ask(&process->client, addressed);
}

static void
add_devices_of(struct inventory *inventory, struct process *process)
{
	json_t *name;
	size_t i;

	json_array_foreach(json_object_get(process->info, "devices"), i, name) {
		const char *text = json_string_value(name);
		json_auto_t *attributes = NULL;

		if (text == NULL ||
		    (options.target.dev != NULL && strcmp(text, options.target.dev) != 0))
			continue;
		attributes = ask_about(process, "/prdma/dev", text);
		if (attributes != NULL)
			add_device(inventory, process, attributes);
		else if (process->client.error != ENODEV)
			failure_save(inventory->found.gap);
	}
}

static int
check_target(const struct inventory *inventory)
{
	const struct target *target = &options.target;

	if (target->dev != NULL && inventory->devices == NULL) {
		if (*inventory->found.gap != '\0')
			return fail("%s", inventory->found.gap);
		return fail("there is no device \"%s\": prdma dev lists them", target->dev);
	}
	for (const struct device *dev = inventory->devices; dev != NULL; dev = dev->next)
		if (target->port > dev->port_count)
			return fail("%s has no port %u: prdma link lists them", dev->name,
				    target->port);
	return 0;
}

int
inventory_open(struct inventory *inventory)
{
	*inventory = (struct inventory){};
	if (discover(&inventory->found) < 0)
		return -1;
	for (struct process *each = inventory->found.processes; each != NULL; each = each->next)
		add_devices_of(inventory, each);
	return check_target(inventory) < 0 ? inventory_close(inventory, -1) : 0;
}

static int
check_single(const struct inventory *inventory)
{
	const struct device *dev = inventory->devices;

	if (*inventory->found.gap != '\0')
		return fail("nothing was done; choose a process with --pid: %s",
			    inventory->found.gap);
	if (dev == NULL)
		return fail("no process has a device yet");
	if (dev->next != NULL && strcmp(dev->name, dev->next->name) == 0)
		return fail("processes %d and %d each have a device %s: choose one with --pid",
			    dev->processes[0]->pid, dev->next->processes[0]->pid, dev->name);
	if (dev->next != NULL)
		return fail("there are several devices: choose one, as in link %s/1", dev->name);
	if (options.target.port == 0 && dev->port_count > 1)
		return fail("%s has several ports: choose one, as in link %s/1", dev->name,
			    dev->name);
	return 0;
}

int
inventory_close(struct inventory *inventory, int result)
{
	while (inventory->devices != NULL) {
		struct device *dev = inventory->devices;

		inventory->devices = dev->next;
		json_decref(dev->attributes);
		free(dev->processes);
		free(dev);
	}
	while (inventory->found.processes != NULL) {
		struct process *process = inventory->found.processes;

		inventory->found.processes = process->next;
		process_free(process);
	}
	if (result == 0 && *inventory->found.gap != '\0')
		return fail("this may be incomplete: %s", inventory->found.gap);
	return result;
}

int
inventory_walk(const struct inventory *inventory, enum walk walk, place_visit_t visit, void *arg)
{
	for (const struct device *dev = inventory->devices; dev != NULL; dev = dev->next) {
		if (walk == EACH_DEVICE && visit(&(struct place){dev, .arg = arg}) < 0)
			return -1;
		for (unsigned int port = 1; walk == EACH_PORT && port <= dev->port_count; port++)
			if (target_has_port(port) &&
			    visit(&(struct place){dev, port, .arg = arg}) < 0)
				return -1;
	}
	return 0;
}

int
inventory_show(enum walk walk, place_visit_t show, void *arg)
{
	struct inventory inventory;

	if (inventory_open(&inventory) < 0)
		return -1;
	return inventory_close(&inventory, output_end(inventory_walk(&inventory, walk, show, arg)));
}

int
inventory_change(place_visit_t change, void *arg)
{
	struct place at = {.port = RTE_MAX(options.target.port, 1u), .arg = arg};
	struct inventory inventory;

	if (inventory_open(&inventory) < 0)
		return -1;
	at.dev = inventory.devices;
	return inventory_close(&inventory, check_single(&inventory) < 0 ? -1 : change(&at));
}

int
run_view(struct args *args)
{
	const struct view *view = args->data;

	return args_parse_target(args) < 0 ? -1 : inventory_show(view->walk, view->show, NULL);
}

json_t *
row_new(const struct place *at)
{
	json_t *row = json_pack("{ss}", "ifname", at->dev->name);

	if (at->port != 0)
		row_set_number(row, "port", at->port);
	if (at->dev->has_namesake)
		row_set_number(row, "process", at->dev->processes[0]->pid);
	return row;
}

json_t *
row_of_process(const struct place *at)
{
	json_t *row = row_new(at);

	if (at->dev->process_count > 1)
		row_set_number(row, "process", process_at(at)->pid);
	return row;
}

json_t *
row_of_qp(const struct place *at, const json_t *qp)
{
	json_t *row = row_of_process(at);

	row_copy(row, qp,
		 KEYS("lqpn", "type", "state", "peer", "rqpn", "pid", "comm", "condition"));
	json_object_set_new(row, "troubled", json_boolean(member_number(qp, "troubled")));
	return row;
}

json_t *
ask(const struct place *at, const char *format, ...)
{
	char request[FORMATTED_SIZE];

	FORMAT_ARGUMENTS(request, format);
	return ask_about(process_at(at), request, at->dev->name);
}

int
device_tell(const struct place *at, const char *format, ...)
{
	char request[FORMATTED_SIZE];

	FORMAT_ARGUMENTS(request, format);
	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_auto_t *reply = ask(&each, "%s", request);

		if (reply == NULL && each.index > 0)
			return fail("the change stopped at process %d, so only some have it: %s",
				    process_at(&each)->pid, failure_reason());
		if (reply == NULL)
			return -1;
	}
	return 0;
}

struct row_walk {
	struct place at;
	row_visit_t visit;
	bool only_of_port;
};

static int
visit_row(void *arg, json_t *row)
{
	const struct row_walk *walk = arg;

	if (walk->only_of_port && RTE_MAX(member_number(row, "port"), UINT64_C(1)) != walk->at.port)
		return 0;
	return walk->visit(&walk->at, row);
}

static int
walk_process(struct row_walk walk, void *arg, const char *request)
{
	char addressed[2 * FORMATTED_SIZE];

	walk.at.arg = arg;
	snprintf(addressed, sizeof(addressed), "%s,dev=%s", request, walk.at.dev->name);
	return client_each_row(&process_at(&walk.at)->client, addressed, visit_row, &walk);
}

static int
walk_device(struct row_walk walk, void *arg, const char *request)
{
	for (; walk.at.index < walk.at.dev->process_count; walk.at.index++) {
		struct telemetry_client *client = &process_at(&walk.at)->client;

		client->error = 0;
		if (walk_process(walk, arg, request) < 0 && client->error != ENOSYS)
			return -1;
	}
	return 0;
}

int
process_each_row(const struct place *at, row_visit_t visit, void *arg, const char *request)
{
	return walk_process((struct row_walk){*at, visit}, arg, request);
}

int
device_each_row(const struct place *at, row_visit_t visit, void *arg, const char *request)
{
	return walk_device((struct row_walk){*at, visit}, arg, request);
}

int
port_each_qp(const struct place *at, row_visit_t visit, void *arg, const char *request)
{
	return walk_device((struct row_walk){*at, visit, .only_of_port = true}, arg, request);
}

static void
add_numbers(json_t *sums, json_t *terms)
{
	const char *key;
	json_t *term;

	json_object_foreach(terms, key, term) {
		uint64_t sum = member_number(sums, key) + member_number(terms, key);

		if (json_object_get(sums, key) == NULL)
			json_object_set(sums, key, term);
		else if (json_is_integer(term))
			row_set_number(sums, key, sum);
	}
}

json_t *
device_resources(const struct place *at)
{
	json_auto_t *sums = json_object();

	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_auto_t *reply = ask(&each, "/prdma/res");

		if (reply == NULL)
			return NULL;
		add_numbers(sums, reply);
	}
	return json_incref(sums);
}

static int
add_stats_page(void *stats, json_t *page)
{
	const char *key;
	json_t *sums;

	json_object_set(stats, "lifespan_ms", json_object_get(page, "lifespan_ms"));
	json_object_foreach(stats, key, sums)
		if (json_is_object(sums))
			add_numbers(sums, json_object_get(page, key));
	return 0;
}

json_t *
device_stats(const struct place *at)
{
	json_auto_t *stats = json_pack("{s{}s{}s{}}", "counters", "pmd_counters", "pmd_gauges");
	char request[FORMATTED_SIZE];

	snprintf(request, sizeof(request), "/prdma/stats,dev=%s,port=%u", at->dev->name, at->port);
	for (struct place each = *at; each.index < at->dev->process_count; each.index++)
		if (client_each_page(&process_at(&each)->client, request, add_stats_page, stats) <
		    0)
			return NULL;
	return json_incref(stats);
}

json_t *
device_service_stats(const struct place *at)
{
	json_auto_t *sums = json_object();

	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_auto_t *reply = at->port != 0 ? ask(&each, "/prdma/mad,port=%u", at->port) :
						     ask(&each, "/prdma/cm");
		int error = process_at(&each)->client.error;
		const char *name;
		json_t *group;

		if (reply == NULL && error != EOPNOTSUPP && error != ENOSYS)
			return NULL;
		json_object_foreach(reply, name, group) {
			if (json_object_get(sums, name) == NULL)
				json_object_set_new(sums, name, json_object());
			add_numbers(json_object_get(sums, name), group);
		}
	}
	return json_incref(sums);
}
