/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma why: the processes diagnose their own QPs, and this gathers and condenses what they say. */

#include <errno.h>
#include <string.h>

#include "prdma/commands.h"
#include "prdma/inventory.h"

#define MAX_KINDS 20
#define MAX_NAMED 8
#define SENTENCE_SIZE 1024

struct qp_key {
	char text[sizeof("18446744073709551615")];
};

struct inquiry {
	uint64_t qpn;
	size_t findings; /* Of QPs and ports. */
	json_t *kinds;	 /* The port's troubled QPs: an array of rows for each kind of trouble. */
	size_t kinds_shown; /* On all ports. */
	size_t qps_unshown;
	json_t *explained; /* The port's QPs that have been explained, by number. */
	size_t past_losses;
};

static void
print_member(const char *before, const json_t *row, const char *key)
{
	fputs(before, stdout);
	output_text(stdout, member_text(row, key));
}

static void
print_finding(const json_t *row)
{
	print_member("", row, "ifname");
	printf("/%" PRIu64, member_number(row, "port"));
	if (json_object_get(row, "process") != NULL)
		printf(" of process %" PRIu64, member_number(row, "process"));
	if (json_object_get(row, "lqpn") != NULL) {
		bool is_component = json_object_get(row, "pid") == NULL;

		printf(" QP %" PRIu64, member_number(row, "lqpn"));
		print_member(" (", row, "type");
		print_member(is_component ? ", [" : ", ", row, "comm");
		print_member(is_component ? "]) " : ") ", row, "condition");
	}
	print_member(": ", row, "reason");
	puts(".");
	if (*member_text(row, "advice") != '\0') {
		print_member("    Try: ", row, "advice");
		puts(".");
	}
}

/* Frees the row. */
static void
report(struct inquiry *inquiry, json_t *row)
{
	inquiry->findings++;
	if (options.json) {
		output_row(row);
		return;
	}
	print_finding(row);
	json_decref(row);
}

/* A text that may be long comes in pieces. */
static json_t *
joined(json_t *pieces)
{
	json_t *whole = json_is_string(pieces) ? json_incref(pieces) : NULL, *piece;
	size_t i;

	json_array_foreach(pieces, i, piece) {
		json_t *longer = whole == NULL ? json_incref(piece) :
						 json_sprintf("%s %s", json_string_value(whole),
							      json_string_value(piece));

		json_decref(whole);
		whole = longer;
	}
	return whole;
}

/* Sets @row to NULL if the process has no such QP. */
static int
diagnose(const struct place *at, uint64_t qpn, json_t **row)
{
	json_auto_t *qp = ask(at, "/prdma/qp,port=%u,lqpn=%" PRIu64, at->port, qpn);

	*row = NULL;
	if (qp == NULL)
		return process_at(at)->client.error == ENOENT ? 0 : -1;
	*row = row_of_qp(at, qp);
	json_object_set_new(*row, "reason", joined(json_object_get(qp, "reason")));
	json_object_set_new(*row, "advice", joined(json_object_get(qp, "advice")));
	return 0;
}

/* Troubles are of one kind if their reasons and advice differ only in words that have digits. */
static void
file_by_kind(json_t *kinds, json_t *row)
{
	char text[SENTENCE_SIZE], kind[SENTENCE_SIZE + 1] = "", *rest = text, *end = kind;
	const char *word;

	snprintf(text, sizeof(text), "%s %s", member_text(row, "reason"),
		 member_text(row, "advice"));
	while ((word = strsep(&rest, " ")) != NULL)
		if (strpbrk(word, "0123456789") == NULL)
			end = stpcpy(stpcpy(end, word), " ");
	append_under(kinds, kind, row);
}

static struct qp_key
key_of(uint64_t qpn)
{
	struct qp_key key;

	snprintf(key.text, sizeof(key.text), "%" PRIu64, qpn);
	return key;
}

static int
examine_qp(const struct place *at, json_t *activity)
{
	struct inquiry *inquiry = at->arg;
	json_auto_t *row = NULL;

	if (diagnose(at, member_number(activity, "lqpn"), &row) < 0)
		return -1;
	/* It may have gone or recovered since it was listed. */
	if (!json_is_true(json_object_get(row, "troubled")))
		return 0;
	json_object_set(inquiry->explained, key_of(member_number(row, "lqpn")).text, row);
	if (options.json || options.details)
		report(inquiry, json_incref(row));
	else
		file_by_kind(inquiry->kinds, row);
	return 0;
}

static void
report_kind(struct inquiry *inquiry, const json_t *rows)
{
	size_t others = json_array_size(rows) - 1;

	if (inquiry->kinds_shown == MAX_KINDS) {
		inquiry->findings++;
		inquiry->qps_unshown += others + 1;
		return;
	}
	inquiry->kinds_shown++;
	report(inquiry, json_incref(json_array_get(rows, 0)));
	if (others == 0)
		return;
	printf("    Likewise %zu more:", others);
	for (size_t i = 1; i <= others && i <= MAX_NAMED; i++)
		printf("%s %" PRIu64, i > 1 ? "," : " QP",
		       member_number(json_array_get(rows, i), "lqpn"));
	if (others > MAX_NAMED)
		fputs(json_is_true(json_object_get(json_array_get(rows, 0), "troubled")) ?
			      ", ... (-d lists all)" :
			      ", ...",
		      stdout);
	puts(".");
}

/* Frees @reason. */
static json_t *
port_finding(const struct place *at, const char *condition, json_t *reason, const char *advice)
{
	json_t *row = row_new(at);

	json_object_update_new(row, json_pack("{sssoss}", "condition", condition, "reason", reason,
					      "advice", advice));
	return row;
}

static int
examine_link(struct inquiry *inquiry, const struct place *at)
{
	json_auto_t *link = ask(at, "/prdma/port,port=%u", at->port);

	if (link == NULL)
		return -1;
	if (strcmp(member_text(link, "state"), "ACTIVE") != 0)
		report(inquiry, port_finding(at, "link_down", json_string("the link is down"),
					     "check the cable and the other end's port"));
	return 0;
}

/* Whether a QP's own finding has said it: the QP has failed, or names the same counter. */
static bool
is_explained(const struct inquiry *inquiry, const json_t *loss)
{
	const json_t *qp =
		json_object_get(inquiry->explained, key_of(member_number(loss, "dest_qpn")).text);
	const char *counter = member_text(loss, "counter"), *reason;

	if (qp == NULL)
		return false;
	reason = member_text(qp, "reason");
	return strcmp(member_text(qp, "condition"), "failed") == 0 ||
	       strstr(reason, counter) != NULL ||
	       (strcmp(counter, "drop_invalid_request") == 0 &&
		strstr(reason, "path_mtu_err") != NULL);
}

static int
examine_loss(const struct place *at, json_t *loss)
{
	static const char *const copied[] = {"count", "age_ms", "dest_qpn", "source"};
	struct inquiry *inquiry = at->arg;
	bool troubled = member_number(loss, "troubled") != 0;
	json_auto_t *advice = joined(json_object_get(loss, "advice"));
	json_auto_t *reason = joined(json_object_get(loss, "reason"));
	json_t *row;

	if (inquiry->qpn != NOT_GIVEN && member_number(loss, "dest_qpn") != inquiry->qpn)
		return 0;
	if (reason == NULL || advice == NULL || (!options.details && is_explained(inquiry, loss)))
		return 0;
	if (!options.details && !troubled) {
		inquiry->past_losses++;
		return 0;
	}
	row = port_finding(at, member_text(loss, "counter"),
			   troubled ? json_incref(reason) :
				      json_sprintf("%s; that ended %" PRIu64 " s ago",
						   json_string_value(reason),
						   member_number(loss, "age_ms") / 1000),
			   json_string_value(advice));
	json_object_set_new(row, "troubled", json_boolean(troubled));
	for (unsigned int i = 0; i < RTE_DIM(copied); i++)
		if (json_object_get(loss, copied[i]) != NULL)
			json_object_set(row, copied[i], json_object_get(loss, copied[i]));
	report(inquiry, row);
	return 0;
}

static int
examine_losses(const struct place *at)
{
	char request[sizeof("/prdma/losses,port=4294967295")];

	snprintf(request, sizeof(request), "/prdma/losses,port=%u", at->port);
	return device_each_row(at, examine_loss, at->arg, request);
}

/* Packets that name it may be lost before they reach it, and then only its port knows. */
static int
explain_qp(const struct place *at)
{
	json_auto_t *explained = json_object();
	struct inquiry *inquiry = at->arg;

	inquiry->explained = explained;
	for (struct place each = *at; each.index < at->dev->process_count; each.index++) {
		json_t *row;

		if (diagnose(&each, inquiry->qpn, &row) < 0)
			return -1;
		if (row == NULL)
			continue;
		json_object_set(explained, key_of(inquiry->qpn).text, row);
		report(inquiry, row);
	}
	return json_object_size(explained) != 0 ? examine_losses(at) : 0;
}

static int
report_qps(const struct place *at, row_visit_t examine, const char *request)
{
	struct inquiry *inquiry = at->arg;
	const char *kind;
	json_t *rows;
	int result;

	inquiry->kinds = json_object();
	result = port_each_qp(at, examine, inquiry, request);
	json_object_foreach(inquiry->kinds, kind, rows)
		report_kind(inquiry, rows);
	json_decref(inquiry->kinds);
	return result;
}

static int
examine_port(const struct place *at)
{
	json_auto_t *explained = json_object();
	struct inquiry *inquiry = at->arg;

	inquiry->explained = explained;
	if (report_qps(at, examine_qp, "/prdma/activity,only=troubled") < 0)
		return -1;
	if ((json_object_size(explained) == 0 || options.details) && examine_link(inquiry, at) < 0)
		return -1;
	return examine_losses(at);
}

static int
examine_silence(const struct place *at, json_t *activity)
{
	struct inquiry *inquiry = at->arg;
	json_auto_t *row = NULL;

	if (strcmp(member_text(activity, "condition"), "unheard") != 0)
		return 0;
	if (diagnose(at, member_number(activity, "lqpn"), &row) < 0)
		return -1;
	if (strcmp(member_text(row, "condition"), "unheard") == 0)
		file_by_kind(inquiry->kinds, row);
	return 0;
}

/* A stream that a NIC filters out leaves no trace, but for a receiver that stays silent. */
static int
report_silence(const struct place *at)
{
	return report_qps(at, examine_silence, "/prdma/activity");
}

static int
explain_one(struct inquiry *inquiry, const struct inventory *inventory)
{
	if (inventory_walk(inventory, EACH_PORT, explain_qp, inquiry) < 0)
		return -1;
	if (inquiry->findings > 0 || *inventory->found.gap != '\0')
		return 0;
	return fail("there is no QP %" PRIu64 ": prdma res show qp lists them", inquiry->qpn);
}

static int
explain_all(struct inquiry *inquiry, const struct inventory *inventory)
{
	bool is_well;

	if (inventory_walk(inventory, EACH_PORT, examine_port, inquiry) < 0)
		return -1;
	is_well = inquiry->findings == 0 && !options.json && *inventory->found.gap == '\0';
	if (is_well && inventory_walk(inventory, EACH_PORT, report_silence, inquiry) < 0)
		return -1;
	if (inquiry->qps_unshown > 0)
		printf("%s QPs not shown: %zu%s.\n", is_well ? "Silent" : "Troubled",
		       inquiry->qps_unshown, is_well ? "" : " (-d lists all)");
	if (is_well)
		printf("%s: no QP is in trouble, no link is down, and no recent drop needs "
		       "attention.\n",
		       inquiry->findings == 0 ? "All is well" : "Otherwise all is well");
	if (inquiry->past_losses > 0 && !options.json)
		puts("Packets were lost earlier, more than 10 s ago (-d says how).");
	return 0;
}

static int
run_why(struct args *args)
{
	struct inquiry inquiry = {.qpn = NOT_GIVEN};
	const struct setting keywords[] = {
		{"lqpn", .number = {&inquiry.qpn, 0, MAX_QPN}},
		{},
	};
	struct inventory inventory;
	int result;

	if (*args->words != NULL && strspn(*args->words, "0123456789") > 0 &&
	    parse_integer("the QPN", args_take(args), 0, MAX_QPN, &inquiry.qpn) < 0)
		return -1;
	if (args_parse(args, keywords) < 0 || inventory_open(&inventory) < 0)
		return -1;
	result = (inquiry.qpn == NOT_GIVEN ? explain_all : explain_one)(&inquiry, &inventory);
	return inventory_close(&inventory, output_end(result));
}

const struct command why_command = {
	.name = "why",
	.summary = "why a QP failed or is not moving, and what to try",
	.usage = "Usage: prdma why [[lqpn] QPN] [link DEV[/PORT]]\n"
		 "\n"
		 "Explains the state of a QP. Without a QPN, it explains one QP for each kind of\n"
		 "trouble, and reports links that are down and packets lost in the last 10 s. If\n"
		 "all is well, it lists the QPs that are waiting for their first packet.\n"
		 "With -d, explains every troubled QP, and earlier losses too.\n",
	.run = run_why,
};
