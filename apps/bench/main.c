/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>

#include "bench/allocations.h"
#include "bench/output.h"
#include "common/failure.h"
#include "common/parse.h"
#include "common/private_eal.h"

#define WARM_UP_SHARE 0.25
/* A cost of a few percent takes this much longer to resolve than the other rows. */
#define QUERIED_TIME_FACTOR 12

static struct wire wires[WIRE_KINDS];

struct options {
	uint64_t pairs;
	double seconds;
	uint64_t size; /* 0 for each row's own, as with the loss */
	double loss;
	bool ours_only;
	bool json;
	bool wants_help;
	char **patterns;
	int pattern_count;
};

static void
print_help(void)
{
	printf("Usage: %s [OPTION]... [ROW]...\n"
	       "Measures the native API in one process, on the first two CPUs that it may use.\n"
	       "\"./dev bench\" runs this and the other programs, and compares them.\n\n"
	       "  --pairs N       how often prdma and its baseline each run (default 7)\n"
	       "  --seconds S     how long each of those runs lasts (default 0.15)\n"
	       "  --ours-only     leave out the baseline, as when profiling\n"
	       "  --size BYTES    another size of message, which is a power of two\n"
	       "  --loss PERCENT  another loss, for the rows that have one\n"
	       "  --json          print every sample, as a line of JSON for each row\n\n"
	       "A ROW is one of these, or a pattern such as 'write-*'. The default is all.\n",
	       program_invocation_short_name);
	for (const struct row *row = rows; row->name != NULL; row++)
		printf("  %s\n", row->name);
}

static int
check_pattern(const char *pattern)
{
	for (const struct row *row = rows; row->name != NULL; row++)
		if (fnmatch(pattern, row->name, 0) == 0)
			return 0;
	return fail("no row matches \"%s\": --help lists them", pattern);
}

static int
parse_size(const struct setting *setting, const char *text)
{
	uint64_t *size = setting->other.value;

	if (parse_integer("--size", text, sizeof(uint64_t), TRAFFIC_SPAN * 8, size) < 0)
		return -1;
	return rte_is_power_of_2(*size) ? 0 : fail("--size must be a power of two, not %s", text);
}

static int
parse_command_line(struct options *options, int argc, char **argv)
{
	const struct setting settings[] = {
		{"--pairs", .number = {&options->pairs, 1, MAX_PAIRS}},
		{"--seconds", .real = {&options->seconds, 0.001, 3600}},
		{"--ours-only", .flag = &options->ours_only},
		{"--size", .other = {parse_size, &options->size}},
		{"--loss", .real = {&options->loss, 0.001, 10}},
		{"--json", .flag = &options->json},
		{"--help", 'h', &options->wants_help},
		{},
	};
	int result = parse_options(argc, argv, OPTIONS_ANYWHERE, settings);

	options->patterns = argv + optind;
	options->pattern_count = argc - optind;
	for (int i = 0; result == 0 && i < options->pattern_count; i++)
		result = check_pattern(options->patterns[i]);
	return result;
}

static bool
is_selected(const struct options *options, const struct row *row)
{
	for (int i = 0; i < options->pattern_count; i++)
		if (fnmatch(options->patterns[i], row->name, 0) == 0)
			return true;
	return options->pattern_count == 0;
}

static int
measure_pair(struct trial trial, struct samples *samples, size_t pair)
{
	if (trial.row->metric->measure(&trial, &samples->ours[pair]) < 0)
		return -1;
	trial.of_baseline = true;
	return samples->has_baseline ?
		       trial.row->metric->measure(&trial, &samples->baseline[pair]) :
		       0;
}

static int
measure_row(const struct options *options, const struct row *row, struct samples *samples)
{
	struct trial trial = {row, &wires[row->wire], .check = TRAFFIC_CHECK_STAMPS};

	if (row->metric == &queried_metric) {
		double seconds = options->pairs * options->seconds * QUERIED_TIME_FACTOR;

		samples->count = fmin(ceil(seconds / QUERIES_ROUND_SECONDS), MAX_PAIRS);
		samples->has_baseline = true;
		return queries_measure(&trial, samples->ours, samples->baseline, samples->count);
	}
	samples->count = options->pairs;
	samples->has_baseline = !options->ours_only && !row->metric->stands_alone;

	/* The warm-up is not timed, so it can afford to compare every byte of every message. */
	trial.seconds = options->seconds * WARM_UP_SHARE;
	trial.check = TRAFFIC_CHECK_ALL;
	if (measure_pair(trial, samples, 0) < 0)
		return -1;
	trial.seconds = options->seconds;
	trial.check = TRAFFIC_CHECK_STAMPS;
	for (size_t pair = 0; pair < samples->count; pair++)
		if (measure_pair(trial, samples, pair) < 0)
			return -1;
	return 0;
}

static int
show_row(const struct options *options, struct row row)
{
	struct samples samples = {0};
	int result = wire_open(&wires[row.wire], row.wire);

	if (options->size != 0)
		row.size = options->size;
	if (options->loss != 0)
		row.loss = options->loss;
	if (result == 0 && row.metric->open != NULL)
		result = row.metric->open(&row);
	if (result == 0)
		result = measure_row(options, &row, &samples);
	if (row.metric->close != NULL)
		row.metric->close();
	if (result < 0)
		return fail("%s: %s", row.name, failure_reason());
	output_row(&row, &samples, options->json);
	return 0;
}

static void
show_allocations(bool json)
{
	static const struct metric calls = {"calls", .details = {"messages"}};
	const struct samples samples = {1, .ours = {{totals.allocations, {totals.messages}}}};

	output_row(&(struct row){"allocations", &calls}, &samples, json);
}

static int
run(const struct options *options)
{
	if (allocations_init() < 0)
		return -1;
	output_setting(options->json);
	for (const struct row *row = rows; row->name != NULL; row++)
		if (is_selected(options, row) && show_row(options, *row) < 0)
			return -1;
	if (totals.messages > 0)
		show_allocations(options->json);
	return 0;
}

static int
start_eal(const struct options *options)
{
	for (const struct row *row = rows; row->name != NULL; row++)
		if (row->metric == &queried_metric && is_selected(options, row))
			return private_eal_init_with_telemetry(queries_connect);
	return private_eal_init();
}

int
main(int argc, char **argv)
{
	struct options options = {.pairs = 7, .seconds = 0.15};
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (parse_command_line(&options, argc, argv) < 0)
		return failure_report();
	if (options.wants_help) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (start_eal(&options) < 0)
		return failure_report();

	status = run(&options) < 0 || check_output() < 0 ? failure_report() : EXIT_SUCCESS;
	for (enum wire_kind kind = 0; kind < WIRE_KINDS; kind++)
		wire_close(&wires[kind], kind);
	rte_eal_cleanup();
	return status;
}
