/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma metrics: Prometheus's text format, which wants each family's samples together. */

#include <string.h>

#include "prdma/commands.h"
#include "prdma/inventory.h"

struct family {
	const char *name; /* After "prdma_" and the scope. A counter's ends in "_total". */
	const char *help;
	const char *source; /* The member of a reply that has the value. */
	int decimals;	    /* The value is in 10^-decimals of the base unit. */
};

/* clang-format off */
static const struct family counter_families[] = {
	{"sent_packets_total", "RoCE packets sent.", "sent_pkts"},
	{"sent_bytes_total", "Bytes of RoCE packets sent, with headers.", "sent_bytes"},
	{"received_packets_total", "RoCE packets that reached a QP.", "rcvd_pkts"},
	{"received_bytes_total", "Bytes of RoCE packets that reached a QP, with headers.",
	 "rcvd_bytes"},
	{"retransmitted_packets_total", "Requests sent again.", "retransmitted_pkts"},
	{"rnr_wait_seconds_total", "Time that requests waited for the peer to post a receive.",
	 "rnr_wait_us", 6},
	{"failures_total", "Times that a QP failed.", "qp_errors"},
	{"ack_timeouts_total", "Times that no acknowledgement came in time.",
	 "local_ack_timeout_err"},
	{"link_downs_total", "Times that the link went down.", "link_downed"},
	{"cq_overruns_total", "CQs that overran.", "cq_overruns"},
	{"memory_faults_total", "Faults caught in registered memory.", "memory_faults"},
	{},
};

static const struct family lane_families[] = {
	{"polls_total", "Polls of the lane.", "polls"},
	{"busy_polls_total", "Polls that moved a frame.", "busy_polls"},
	{"busy_seconds_total", "Time spent on polls that moved a frame.", "busy_ns", 9},
	{"last_poll_age_seconds", "Time since the lane was last polled.", "last_poll_ms", 3},
	{},
};

static const struct family service_gauges[] = {
	{"receives_posted", "Buffers that wait for a MAD.", "receives_posted"},
	{"rmpp_sending", "RMPP transfers being sent.", "rmpp_sending"},
	{"rmpp_receiving", "RMPP transfers being received.", "rmpp_receiving"},
	{"connections", "Connections in any state, with those in time-wait.", "connections"},
	{"orphans", "Connections that have outlived their ids.", "orphans"},
	{},
};

/* The source of each is the regular pool's. */
static const struct family pool_families[] = {
	{"pool_buffers", "The size of a pool of MAD buffers.", "pool_size"},
	{"pool_free_buffers", "Buffers that are in the pool.", "pool_free"},
	{"pool_empty_total", "Times that the pool had no buffer.", "pool_empty"},
	{},
};

static const struct family
	process_info = {"info", "A process that answered, and its version of prdma."},
	device_info = {"info", "A device's identity."},
	resources = {"resources", "Objects that exist, by type."},
	port_info = {"info", "What lies beneath a port."},
	port_up = {"up", "1 if the port is ACTIVE."},
	port_mtu = {"mtu_bytes", "The largest path MTU that the port allows now."},
	port_speed = {"speed_bytes_per_second", "The link's speed."},
	drops = {"dropped_packets_total", "Frames that prdma dropped, by reason."},
	events = {"events_total", "prdma's other counters, by name."},
	pmd_counters = {"pmd_xstats_total", "The PMD's extended statistics that only rise."},
	pmd_gauges = {"pmd_xstats_level", "The PMD's extended statistics that rise and fall."},
	troubled_qps = {"troubled_qps", "QPs that need attention; prdma why says why."},
	troubles = {"troubles", "The troubled QPs, by condition."},
	bursts = {"bursts_total", "Bursts, by direction and by how many frames they had."},
	qp_info = {"info", "A QP's type, peer and owner."},
	qp_troubled = {"troubled", "1 if the QP needs attention."};
/* clang-format on */

struct scrape {
	json_t *families; /* By full name: its help, and its samples as [labels, value]. */
	bool per_qp;
};

/* What samples are about. */
struct subject {
	struct scrape *scrape;
	const char *scope;
	json_t *labels;
};

/* Integers are scaled as text, since a double would round a large counter. */
static json_t *
format_value(uint64_t value, int decimals)
{
	uint64_t unit = 1;

	for (int i = 0; i < decimals; i++)
		unit *= 10;
	if (decimals == 0)
		return json_sprintf("%" PRIu64, value);
	return json_sprintf("%" PRIu64 ".%0*" PRIu64, value / unit, decimals, value % unit);
}

/* Frees @more_labels, which may be NULL. */
static void
add_sample(const struct subject *subject, const struct family *family, json_t *more_labels,
	   uint64_t value)
{
	json_t *families = subject->scrape->families, *labels = json_copy(subject->labels);
	char name[128];

	snprintf(name, sizeof(name), "prdma_%s_%s", subject->scope, family->name);
	if (json_object_get(families, name) == NULL)
		json_object_set_new(families, name,
				    json_pack("{sss[]}", "help", family->help, "samples"));
	if (more_labels != NULL)
		json_object_update_new(labels, more_labels);
	json_array_append_new(json_object_get(json_object_get(families, name), "samples"),
			      json_pack("[oo]", labels, format_value(value, family->decimals)));
}

/* Takes the members that have a family of their own out of @reply. */
static void
move_samples(const struct subject *subject, const struct family *families, json_t *reply)
{
	for (const struct family *family = families; family->name != NULL; family++) {
		if (json_object_get(reply, family->source) == NULL)
			continue;
		add_sample(subject, family, NULL, member_number(reply, family->source));
		json_object_del(reply, family->source);
	}
}

static void
add_labelled(const struct subject *subject, const struct family *family, const char *label,
	     json_t *values)
{
	const char *key;
	json_t *value;

	json_object_foreach(values, key, value)
		add_sample(subject, family, json_pack("{ss}", label, key),
			   member_number(values, key));
}

static void
add_info(const struct subject *subject, const struct family *family, const json_t *reply,
	 const char *const *keys)
{
	json_t *labels = json_object();

	row_copy(labels, reply, keys);
	add_sample(subject, family, labels, 1);
}

static void
add_drops_and_events(const struct subject *subject, json_t *counters)
{
	static const char drop[] = "drop_";
	const char *name;
	json_t *value;

	json_object_foreach(counters, name, value) {
		uint64_t number = member_number(counters, name);

		if (strncmp(name, drop, strlen(drop)) == 0)
			add_sample(subject, &drops,
				   json_pack("{ss}", "reason", name + strlen(drop)), number);
		else
			add_sample(subject, &events, json_pack("{ss}", "name", name), number);
	}
}

static void
move_pool(const struct subject *subject, const char *pool, const char *prefix, json_t *values)
{
	for (const struct family *family = pool_families; family->name != NULL; family++) {
		char key[32];

		snprintf(key, sizeof(key), "%s%s", prefix, family->source);
		if (json_object_get(values, key) != NULL)
			add_sample(subject, family, json_pack("{ss}", "pool", pool),
				   member_number(values, key));
		json_object_del(values, key);
	}
}

/* A port's MAD layer, or a device's connection manager. */
static int
add_service(const struct subject *owner, const struct place *at)
{
	const struct subject service = {owner->scrape, at->port != 0 ? "mad" : "cm", owner->labels};
	json_auto_t *stats = device_service_stats(at);
	const char *name;
	json_t *group;

	if (stats == NULL)
		return -1;
	json_object_foreach(stats, name, group) {
		move_pool(&service, "regular", "", group);
		move_pool(&service, "jumbo", "jumbo_", group);
	}
	move_samples(&service, service_gauges, json_object_get(stats, "gauges"));
	add_drops_and_events(&service, json_object_get(stats, "counters"));
	return 0;
}

static int
add_stats(const struct subject *subject, const struct place *at)
{
	json_auto_t *stats = device_stats(at);

	if (stats == NULL)
		return -1;
	move_samples(subject, counter_families, json_object_get(stats, "counters"));
	add_drops_and_events(subject, json_object_get(stats, "counters"));
	add_labelled(subject, &pmd_counters, "name", json_object_get(stats, "pmd_counters"));
	add_labelled(subject, &pmd_gauges, "name", json_object_get(stats, "pmd_gauges"));
	return add_service(subject, at);
}

static int
add_lane(const struct place *at, json_t *row)
{
	static const char *const sizes[] = {"1", "2-3", "4-7", "8-15", "16-31", "32+"};
	struct subject lane = {at->arg, "lane", row_of_process(at)};

	row_copy(lane.labels, row, KEYS("lane"));
	move_samples(&lane, lane_families, row);
	for (const char *const *way = KEYS("rx", "tx"); *way != NULL; way++) {
		for (unsigned int i = 0; i < RTE_DIM(sizes); i++) {
			char key[32];

			snprintf(key, sizeof(key), "%s_burst_%u", *way, 1U << i);
			add_sample(&lane, &bursts,
				   json_pack("{ssss}", "direction", *way, "frames", sizes[i]),
				   member_number(row, key));
		}
	}
	json_decref(lane.labels);
	return 0;
}

static int
add_device(const struct place *at)
{
	json_auto_t *counts = device_resources(at), *labels = row_new(at);
	const struct subject device = {at->arg, "device", labels};

	if (counts == NULL)
		return -1;
	add_info(&device, &device_info, at->dev->attributes, KEYS("node_guid", "fw"));
	add_labelled(&device, &resources, "type", counts);
	if (add_stats(&device, at) < 0)
		return -1;
	return device_each_row(at, add_lane, at->arg, "/prdma/lanes");
}

struct tally {
	struct scrape *scrape;
	uint64_t troubled;
	json_t *by_condition;
};

static int
add_qp(const struct place *at, json_t *row)
{
	const char *condition = member_text(row, "condition");
	uint64_t troubled = member_number(row, "troubled");
	struct tally *tally = at->arg;
	struct subject qp = {tally->scrape, "qp"};

	if (troubled) {
		row_set_number(tally->by_condition, condition,
			       member_number(tally->by_condition, condition) + 1);
		tally->troubled++;
	}
	if (!tally->scrape->per_qp)
		return 0;
	qp.labels = row_of_process(at);
	row_copy(qp.labels, row, KEYS("lqpn"));
	add_info(&qp, &qp_info, row, KEYS("type", "peer", "rqpn", "pid", "comm"));
	add_sample(&qp, &qp_troubled, NULL, troubled);
	move_samples(&qp, counter_families, row);
	json_decref(qp.labels);
	return 0;
}

static int
add_qps(const struct subject *subject, const struct place *at)
{
	struct tally tally = {subject->scrape, .by_condition = json_object()};
	int result = port_each_qp(at, add_qp, &tally,
				  tally.scrape->per_qp ? "/prdma/activity" :
							 "/prdma/activity,only=troubled");

	add_sample(subject, &troubled_qps, NULL, tally.troubled);
	add_labelled(subject, &troubles, "condition", tally.by_condition);
	json_decref(tally.by_condition);
	return result;
}

static int
add_port(const struct place *at)
{
	json_auto_t *link = ask(at, "/prdma/port,port=%u", at->port), *labels = row_new(at);
	uint64_t megabits = member_number(link, "megabits");
	const struct subject subject = {at->arg, "port", labels};

	if (link == NULL)
		return -1;
	add_info(&subject, &port_info, link, KEYS("netdev", "pmd", "mac"));
	add_sample(&subject, &port_up, NULL, strcmp(member_text(link, "state"), "ACTIVE") == 0);
	add_sample(&subject, &port_mtu, NULL, member_number(link, "active_mtu"));
	if (megabits != 0)
		add_sample(&subject, &port_speed, NULL, megabits * (1000000 / 8));
	return add_stats(&subject, at) < 0 ? -1 : add_qps(&subject, at);
}

static void
add_processes(struct scrape *scrape, const struct inventory *inventory)
{
	struct subject subject = {scrape, "process", json_object()};

	for (const struct process *each = inventory->found.processes; each != NULL;
	     each = each->next)
		add_info(&subject, &process_info, each->info, KEYS("pid", "comm", "version"));
	json_decref(subject.labels);
}

/* Jansson holds only valid UTF-8, which the format takes whatever the locale. */
static void
print_label_value(const json_t *value)
{
	const unsigned char *c = (const unsigned char *)json_string_value(value);

	if (c == NULL) {
		printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
		return;
	}
	for (; *c != '\0'; c++) {
		if (*c == '"' || *c == '\\')
			printf("\\%c", *c);
		else if (*c < ' ' || *c == 0x7f)
			printf("\\\\x%02x", *c);
		else if (*c == 0xc2 && c[1] < 0xa0) /* The C1 control characters. */
			printf("\\\\xc2\\\\x%02x", *++c);
		else
			putchar(*c);
	}
}

static void
print_sample(const char *name, const json_t *sample)
{
	const char *label, *separator = "";
	json_t *value;

	printf("%s{", name);
	json_object_foreach(json_array_get(sample, 0), label, value) {
		/* node_exporter's name for it, so that dashboards can be shared. */
		printf("%s%s=\"", separator, strcmp(label, "ifname") == 0 ? "device" : label);
		print_label_value(value);
		putchar('"');
		separator = ",";
	}
	printf("} %s\n", json_string_value(json_array_get(sample, 1)));
}

static void
print_families(json_t *families)
{
	json_t *family, *sample;
	const char *name;
	size_t i;

	json_object_foreach(families, name, family) {
		bool is_counter = strcmp(strrchr(name, '_'), "_total") == 0;

		printf("# HELP %s %s\n", name, member_text(family, "help"));
		printf("# TYPE %s %s\n", name, is_counter ? "counter" : "gauge");
		json_array_foreach(json_object_get(family, "samples"), i, sample)
			print_sample(name, sample);
	}
}

static int
run_metrics(struct args *args)
{
	struct scrape scrape = {};
	const struct setting keywords[] = {
		{"per-qp", .other = {parse_switch, &scrape.per_qp}},
		{},
	};
	struct inventory inventory;
	int result;

	if (args_parse(args, keywords) < 0)
		return -1;
	if (options.json)
		return fail("metrics has no JSON form: use prdma -j statistic");
	if (inventory_open(&inventory) < 0)
		return -1;
	scrape.families = json_object();
	add_processes(&scrape, &inventory);
	result = inventory_walk(&inventory, EACH_DEVICE, add_device, &scrape);
	if (result == 0)
		result = inventory_walk(&inventory, EACH_PORT, add_port, &scrape);
	if (result == 0)
		print_families(scrape.families);
	json_decref(scrape.families);
	return inventory_close(&inventory, result);
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "counters in Prometheus's text format",
	.usage = "Usage: prdma metrics [link DEV[/PORT]] [per-qp on]\n"
		 "\n"
		 "Prints counters for Prometheus. per-qp on adds series for each QP.\n",
	.run = run_metrics,
};
