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
#include "bench/passing.h"
#include "bench/queries.h"
#include "common/failure.h"
#include "common/parse.h"
#include "common/private_eal.h"

#define WARM_UP_SHARE 0.25
/* A cost of a few percent takes this much longer to resolve than the other rows. */
#define QUERIED_TIME_FACTOR 12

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
	       "\"./dev bench\" runs this and the other programs, and judges the figures.\n\n"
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
parse_size(const char *text, uint64_t *size)
{
	if (parse_integer("--size", text, sizeof(uint64_t), TRAFFIC_SPAN * 8, size) < 0)
		return -1;
	return rte_is_power_of_2(*size) ? 0 : fail("--size must be a power of two, not %s", text);
}

static int
parse_options(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"pairs", required_argument, NULL, 'p'}, {"seconds", required_argument, NULL, 's'},
		{"ours-only", no_argument, NULL, 'o'},	 {"size", required_argument, NULL, 'z'},
		{"loss", required_argument, NULL, 'l'},	 {"json", no_argument, NULL, 'j'},
		{"help", no_argument, NULL, 'h'},	 {NULL},
	};
	int option, result = 0;

	while (result == 0 && (option = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (option == 'p')
			result = parse_integer("--pairs", optarg, 1, MAX_PAIRS, &options->pairs);
		else if (option == 's')
			result = parse_real("--seconds", optarg, 0.001, 3600, &options->seconds);
		else if (option == 'z')
			result = parse_size(optarg, &options->size);
		else if (option == 'l')
			result = parse_real("--loss", optarg, 0.001, 10, &options->loss);
		else if (option == 'j')
			options->json = true;
		else if (option == 'o')
			options->ours_only = true;
		else if (option == 'h')
			options->wants_help = true;
		else
			result = fail_option(option, argv);
	}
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
measure_pair(struct bench *bench, const struct row *row, struct samples *samples, size_t pair)
{
	if (row->metric->ours(bench, row, &samples->ours[pair]) < 0)
		return -1;
	return samples->has_baseline ? row->metric->baseline(bench, row, &samples->baseline[pair]) :
				       0;
}

static int
measure_row(struct bench *bench, const struct options *options, const struct row *row,
	    struct samples *samples)
{
	if (row->metric->queried) {
		double seconds = options->pairs * options->seconds * QUERIED_TIME_FACTOR;

		samples->count = fmin(ceil(seconds / QUERIES_ROUND_SECONDS), MAX_PAIRS);
		samples->has_baseline = true;
		return queries_measure(bench, row, samples->ours, samples->baseline,
				       samples->count);
	}
	samples->count = options->pairs;
	samples->has_baseline = !options->ours_only && row->metric->baseline != NULL;

	/* The warm-up is not timed, so it can afford to compare every byte of every message. */
	bench->seconds = options->seconds * WARM_UP_SHARE;
	bench->check = TRAFFIC_CHECK_ALL;
	if (measure_pair(bench, row, samples, 0) < 0)
		return -1;
	bench->seconds = options->seconds;
	bench->check = TRAFFIC_CHECK_STAMPS;
	for (size_t pair = 0; pair < samples->count; pair++)
		if (measure_pair(bench, row, samples, pair) < 0)
			return -1;
	return 0;
}

static int
show_row(struct bench *bench, const struct options *options, struct row row)
{
	struct samples samples = {0};
	int result = wire_open(&bench->wires[row.wire], row.wire);

	if (options->size != 0)
		row.size = options->size;
	if (options->loss != 0)
		row.loss = options->loss;
	if (result == 0 && row.metric->open != NULL)
		result = row.metric->open(&row);
	if (result == 0)
		result = measure_row(bench, options, &row, &samples);
	if (row.metric->close != NULL)
		row.metric->close();
	if (result < 0)
		return fail("%s: %s", row.name, failure_reason());
	output_row(&row, &samples, options->json);
	return 0;
}

static void
show_allocations(const struct bench *bench, bool json)
{
	static const struct metric calls = {"calls", .details = {"messages"}};
	const struct samples samples = {1, .ours = {{bench->allocations, {bench->messages}}}};

	output_row(&(struct row){"allocations", &calls}, &samples, json);
}

static int
run(struct bench *bench, const struct options *options)
{
	if (allocations_init() < 0)
		return -1;
	output_setting(options->json);
	for (const struct row *row = rows; row->name != NULL; row++)
		if (is_selected(options, row) && show_row(bench, options, *row) < 0)
			return -1;
	if (bench->messages > 0)
		show_allocations(bench, options->json);
	return 0;
}

static int
start_eal(struct bench *bench, const struct options *options)
{
	for (const struct row *row = rows; row->name != NULL; row++) {
		if (row->metric->queried && is_selected(options, row)) {
			bench->telemetry = private_eal_init_with_telemetry();
			return bench->telemetry < 0 ? -1 : 0;
		}
	}
	return private_eal_init();
}

int
main(int argc, char **argv)
{
	struct options options = {.pairs = 7, .seconds = 0.15};
	struct bench bench = {0};
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (parse_options(&options, argc, argv) < 0)
		return failure_report();
	if (options.wants_help) {
		print_help();
		return EXIT_SUCCESS;
	}
	if (start_eal(&bench, &options) < 0)
		return failure_report();

	status = run(&bench, &options) < 0 || check_output() < 0 ? failure_report() : EXIT_SUCCESS;
	passing_close();
	for (enum wire_kind kind = 0; kind < WIRE_KINDS; kind++)
		wire_close(&bench.wires[kind], kind);
	rte_eal_cleanup();
	return status;
}
