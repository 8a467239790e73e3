/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma stat qp: counter objects, each of which sums over the QPs of one process bound to it. */

#include <errno.h>
#include <string.h>

#include "prdma/commands.h"
#include "prdma/filter.h"
#include "prdma/inventory.h"

/* Notes the QPs that are bound to each counter of a process: arrays of lqpn, by cntn in decimal. */
static int
note_binding(const struct place *at, json_t *qp)
{
	char key[24];

	snprintf(key, sizeof(key), "%" PRIu64, member_number(qp, "cntn"));
	if (json_object_get(qp, "cntn") != NULL)
		append_under(at->arg, key, json_object_get(qp, "lqpn"));
	return 0;
}

static int
show_counter(const struct place *at, const char *cntn, json_t *qps)
{
	json_auto_t *counter = ask(at, "/prdma/counter,cntn=%s", cntn);
	json_auto_t *members = row_add_hyphenated(json_pack("{sO}", "lqpn", qps), counter);
	const struct place own = {at->dev, member_number(counter, "port")};
	json_t *row;

	if (counter == NULL) /* It may have gone with its last QP. */
		return process_at(at)->client.error == ENOENT ? 0 : -1;
	if (!target_has_port(own.port) || !filters_pass(at->arg, members))
		return 0;
	row = row_new(&own);
	row_copy(row, members, KEYS("cntn", "qp-type", "pid", "comm"));
	json_object_update(row, json_object_get(counter, "counters"));
	json_object_set(row, "lqpn", qps);
	return output_row(row);
}

static int
show_counters(const struct place *at)
{
	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_auto_t *bindings = json_object();
		const char *cntn;
		json_t *qps;

		if (process_each_row(&each, note_binding, bindings, "/prdma/res/qp") < 0)
			return -1;
		json_object_foreach(bindings, cntn, qps)
			if (show_counter(&each, cntn, qps) < 0)
				return -1;
	}
	return 0;
}

static int
run_show(struct args *args)
{
	static const struct field fields[] = {
		{"cntn", FIELD_NUMBER},	 {"lqpn", FIELD_NUMBER}, {"pid", FIELD_NUMBER},
		{"qp-type", FIELD_WORD}, {"comm", FIELD_NAME},	 {},
	};
	struct filters filters;

	if (filters_parse(&filters, args, fields) < 0)
		return -1;
	return inventory_show(EACH_DEVICE, show_counters, &filters);
}

/* Automatic mode is set in all processes, but only one that has a counter is in manual mode. */
static json_t *
read_mode(const struct place *at)
{
	for (struct place each = *at;; each.index++) {
		json_t *mode = ask(&each, "/prdma/counter_mode,port=%u", at->port);

		if (each.index + 1 == at->dev->process_count ||
		    strcmp(member_text(mode, "mode"), "none") != 0)
			return mode;
		json_decref(mode);
	}
}

static int
show_mode(const struct place *at)
{
	static const char *const flags[][2] = {
		{"type", "by_type"},
		{"pid", "by_pid"},
		{"optional-counters", "optional"},
	};
	json_auto_t *mode = read_mode(at);
	json_t *row;

	if (mode == NULL)
		return -1;
	row = row_new(at);
	json_object_set(row, "mode", json_object_get(mode, "mode"));
	for (size_t i = 0; strcmp(member_text(mode, "mode"), "auto") == 0 && i < RTE_DIM(flags);
	     i++)
		json_object_set_new(row, flags[i][0],
				    json_boolean(member_number(mode, flags[i][1])));
	return output_row(row);
}

struct grouping {
	bool by_type;
	bool by_pid;
	bool optional;
};

/* Reads "auto off", or "auto type,pid on". */
static int
parse_grouping(struct args *args, struct grouping *grouping)
{
	char criterion[ITEM_SIZE];
	const char *list;

	if (!args_accept(args, "auto"))
		return *args->words != NULL ?
			       args_unexpected(args, *args->words) :
			       fail("stat qp set needs auto: see prdma stat qp help");
	if (args_accept(args, "off"))
		return 0;
	list = args_value(args, "auto");
	if (list == NULL)
		return -1;
	while (take_item(&list, criterion)) {
		if (strcmp(criterion, "type") == 0)
			grouping->by_type = true;
		else if (strcmp(criterion, "pid") == 0)
			grouping->by_pid = true;
		else
			return fail(
				"auto takes off, or type, pid or type,pid and then on; not \"%s\"",
				criterion);
	}
	return args_accept(args, "on") ? 0 : fail("auto needs on after what to group by");
}

static int
set_grouping(const struct place *at)
{
	const struct grouping *grouping = at->arg;

	return device_tell(at, "/prdma/set/counter_mode,port=%u,by_type=%d,by_pid=%d,optional=%d",
			   at->port, grouping->by_type, grouping->by_pid, grouping->optional);
}

static int
run_set(struct args *args)
{
	struct grouping grouping = {};
	const struct setting keywords[] = {
		{"optional-counters", .other = {parse_switch, &grouping.optional}},
		{},
	};

	if (args_accept_target(args) < 0 || parse_grouping(args, &grouping) < 0 ||
	    args_parse(args, keywords) < 0)
		return -1;
	return inventory_change(set_grouping, &grouping);
}

struct binding {
	uint64_t lqpn;
	uint64_t cntn;
};

static int
parse_binding(struct args *args, struct binding *binding)
{
	const struct setting keywords[] = {
		{"lqpn", .number = {&binding->lqpn, 0, MAX_QPN}},
		{"cntn", .number = {&binding->cntn, 1, UINT32_MAX}},
		{},
	};

	*binding = (struct binding){.lqpn = NOT_GIVEN, .cntn = NOT_GIVEN};
	return args_parse(args, keywords);
}

/* Of the processes that share the device, finds the one that has the QP, or else the counter. */
static int
find_holder(const struct place *at, struct place *holder)
{
	const struct binding *binding = at->arg;
	bool found = false;

	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_auto_t *reply = NULL;

		if (binding->lqpn != NOT_GIVEN)
			reply = ask(&each, "/prdma/qp,port=%u,lqpn=%" PRIu64, at->port,
				    binding->lqpn);
		else
			reply = ask(&each, "/prdma/counter,cntn=%" PRIu64, binding->cntn);
		if (reply == NULL && process_at(&each)->client.error != ENOENT)
			return -1;
		if (reply == NULL)
			continue;
		if (found)
			return fail("processes %d and %d both have it: choose one with --pid",
				    process_at(holder)->pid, process_at(&each)->pid);
		*holder = each;
		found = true;
	}
	return found ? 0 : -1;
}

static json_t *
send_binding(const struct place *holder, const char *verb, uint64_t lqpn, uint64_t cntn)
{
	char counter[32] = "";

	if (cntn != NOT_GIVEN)
		snprintf(counter, sizeof(counter), ",cntn=%" PRIu64, cntn);
	return ask(holder, "/prdma/set/%s,port=%u,lqpn=%" PRIu64 "%s", verb, holder->port, lqpn,
		   counter);
}

static int
bind_qp(const struct place *at)
{
	const struct binding *binding = at->arg;
	json_auto_t *reply = NULL;
	struct place holder;
	json_t *row;

	if (find_holder(at, &holder) == 0)
		reply = send_binding(&holder, "bind", binding->lqpn, binding->cntn);
	if (reply == NULL)
		return -1;
	row = row_of_process(&holder);
	row_set_number(row, "lqpn", binding->lqpn);
	row_copy(row, reply, KEYS("cntn"));
	return output_end(output_row(row));
}

static int
run_bind(struct args *args)
{
	struct binding binding;

	if (parse_binding(args, &binding) < 0)
		return -1;
	if (binding.lqpn == NOT_GIVEN)
		return fail("stat qp bind needs lqpn: see prdma stat qp help");
	return inventory_change(bind_qp, &binding);
}

static int
unbind_qp(const struct place *holder, uint64_t lqpn, uint64_t cntn)
{
	json_auto_t *reply = send_binding(holder, "unbind", lqpn, cntn);

	return reply != NULL ? 0 : -1;
}

static int
unbind_qps(const struct place *at)
{
	const struct binding *binding = at->arg;
	json_auto_t *bindings = json_object();
	struct place holder;
	json_t *lqpn;
	char key[24];
	size_t i;

	if (find_holder(at, &holder) < 0)
		return -1;
	if (binding->lqpn != NOT_GIVEN)
		return unbind_qp(&holder, binding->lqpn, binding->cntn);
	if (process_each_row(&holder, note_binding, bindings, "/prdma/res/qp") < 0)
		return -1;
	snprintf(key, sizeof(key), "%" PRIu64, binding->cntn);
	json_array_foreach(json_object_get(bindings, key), i, lqpn)
		if (unbind_qp(&holder, json_integer_value(lqpn), binding->cntn) < 0)
			return -1;
	return 0;
}

static int
run_unbind(struct args *args)
{
	struct binding binding;

	if (parse_binding(args, &binding) < 0)
		return -1;
	if (binding.cntn == NOT_GIVEN)
		return fail("stat qp unbind needs cntn: see prdma stat qp help");
	return inventory_change(unbind_qps, &binding);
}

const struct command stat_qp_command = {
	.name = "qp",
	.usage = "Usage: prdma statistic qp [show] [link DEV[/PORT]] [FIELD VALUES]...\n"
		 "       prdma statistic qp mode [link DEV[/PORT]]\n"
		 "       prdma statistic qp set [link DEV/PORT] auto type|pid|type,pid on\n"
		 "                              [optional-counters on|off]\n"
		 "       prdma statistic qp set [link DEV/PORT] auto off\n"
		 "       prdma statistic qp bind [link DEV/PORT] lqpn QPN [cntn ID]\n"
		 "       prdma statistic qp unbind [link DEV/PORT] cntn ID [lqpn QPN]\n"
		 "\n"
		 "A counter sums the traffic of the QPs that are bound to it. It is deleted when\n"
		 "its last QP is unbound or destroyed.\n"
		 "\n"
		 "  show    prints the counters; a FIELD is cntn, lqpn, qp-type, pid or comm\n"
		 "  mode    tells how QPs are bound: none, auto or manual\n"
		 "  set     binds the QPs that enter INIT from now on, a counter for each group\n"
		 "  bind    binds a QP to a counter, or to a new one\n"
		 "  unbind  unbinds one QP of a counter, or all\n",
	.children = COMMANDS(SUBCOMMAND("show", run_show), VIEW("mode", EACH_PORT, show_mode),
			     SUBCOMMAND("set", run_set), SUBCOMMAND("bind", run_bind),
			     SUBCOMMAND("unbind", run_unbind)),
};
