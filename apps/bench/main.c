/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>

#include "bench/allocations.h"
#include "bench/floor.h"
#include "bench/kernel.h"
#include "bench/lanes.h"
#include "bench/passing.h"
#include "bench/queries.h"
#include "bench/rows.h"
#include "common/failure.h"
#include "common/parse.h"
#include "common/private_eal.h"

#define MAX_PAIRS 1000
#define WARM_UP_SHARE 0.25
/* A cost of a few percent takes this much longer to resolve than the other rows. */
#define QUERIED_TIME_FACTOR 12
#define CELL_SIZE 32
#define LINE_FORMAT "%-15s %6s %7s %7s %-6s %6s %-13s %-8s%s\n"

struct options {
	uint64_t pairs;
	double seconds;
	bool ours_only;
	bool wants_help;
	char **patterns;
	int pattern_count;
};

struct ratio_style {
	const char *bound;
	const char *suffix;
	int decimals;
};

static const struct ratio_style ratio_styles[] = {
	[RATIO_COST] = {"<=", "x", 2}, [RATIO_SHARE] = {">=", "%", 0},
	[RATIO_KEPT] = {">=", "%", 1}, [RATIO_SPEEDUP] = {">=", "x", 2},
	[RATIO_GAIN] = {">=", "x", 2}, [RATIO_EXTRA] = {"<=", "ns", 1},
};

static void
print_help(void)
{
	printf("Usage: %s [OPTION]... [ROW]...\n"
	       "Measures prdma beside the floor on net_ring, on the first two CPUs that it may "
	       "use.\n"
	       "The exit status reports bad data, but not a missed target.\n\n"
	       "  --pairs N     how often prdma and the floor each run for a row (default 7)\n"
	       "  --seconds S   how long each of those runs lasts (default 0.15)\n"
	       "  --ours-only   leave out the floor, as when profiling\n\n"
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
parse_options(struct options *options, int argc, char **argv)
{
	static const struct option known[] = {
		{"pairs", required_argument, NULL, 'p'},
		{"seconds", required_argument, NULL, 's'},
		{"ours-only", no_argument, NULL, 'o'},
		{"help", no_argument, NULL, 'h'},
		{NULL},
	};
	int option, result = 0;

	while (result == 0 && (option = getopt_long(argc, argv, ":h", known, NULL)) != -1) {
		if (option == 'p')
			result = parse_integer("--pairs", optarg, 1, MAX_PAIRS, &options->pairs);
		else if (option == 's')
			result = parse_real("--seconds", optarg, 0.001, 3600, &options->seconds);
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
compare_figures(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;

	return (x > y) - (x < y);
}

/* Leaves the figures sorted. */
static double
median(double *figures, size_t count)
{
	qsort(figures, count, sizeof(*figures), compare_figures);
	return (figures[(count - 1) / 2] + figures[count / 2]) / 2;
}

static double
ratio_of(enum ratio_kind kind, double ours, double baseline)
{
	if (kind == RATIO_SPEEDUP)
		return baseline / ours;
	if (kind == RATIO_EXTRA)
		return ours - baseline;
	return ours / baseline * (kind == RATIO_SHARE || kind == RATIO_KEPT ? 100 : 1);
}

struct line {
	char size[CELL_SIZE];
	char ours[CELL_SIZE];
	char baseline[CELL_SIZE];
	char ratio[CELL_SIZE];
	char spread[CELL_SIZE];
	char target[CELL_SIZE];
	const char *verdict;
	double likely_least, likely_most; /* NAN if there are too few pairs to tell */
};

/* The sign test's 95% interval for the median, which assumes nothing of the noise's shape. */
static void
bound_median(struct line *line, const double *sorted, size_t count)
{
	double exactly = ldexp(1, -(int)count), at_most = exactly;

	for (size_t below = 0; at_most <= 0.025; below++) {
		line->likely_least = sorted[below];
		line->likely_most = sorted[count - 1 - below];
		exactly *= (double)(count - below) / (below + 1);
		at_most += exactly;
	}
}

static void
describe_comparison(struct line *line, const struct row *row, const double *ours, double *baseline,
		    size_t pairs)
{
	enum ratio_kind kind = row->metric->ratio;
	const struct ratio_style *style = &ratio_styles[kind];
	double ratios[MAX_PAIRS], ratio;

	for (size_t i = 0; i < pairs; i++)
		ratios[i] = ratio_of(kind, ours[i], baseline[i]);
	ratio = median(ratios, pairs);
	bound_median(line, ratios, pairs);

	snprintf(line->baseline, CELL_SIZE, "%.2f", median(baseline, pairs));
	snprintf(line->ratio, CELL_SIZE, "%.*f%s", style->decimals, ratio, style->suffix);
	snprintf(line->spread, CELL_SIZE, "(%.*f-%.*f)", style->decimals, ratios[0],
		 style->decimals, ratios[pairs - 1]);
	if (row->target != 0) {
		bool met = style->bound[0] == '<' ? ratio <= row->target : ratio >= row->target;

		snprintf(line->target, CELL_SIZE, "%s %g%s", style->bound, row->target,
			 style->suffix);
		line->verdict = met ? "met" : "missed";
	}
}

static void
judge_alone(struct line *line, const struct row *row, double *ours, size_t count)
{
	double figure = median(ours, count);

	snprintf(line->spread, CELL_SIZE, "(%.0f-%.0f)", ours[0], ours[count - 1]);
	snprintf(line->target, CELL_SIZE, ">= %g", row->target);
	line->verdict = figure >= row->target ? "met" : "missed";
}

static int
measure_pair(struct bench *bench, const struct options *options, const struct row *row,
	     double *ours, double *baseline)
{
	if (row->metric->ours(bench, row, ours) < 0 ||
	    (!options->ours_only && row->metric->baseline != NULL &&
	     row->metric->baseline(bench, row, baseline) < 0))
		return fail("%s: %s", row->name, failure_reason());
	return 0;
}

/* Returns how many pairs of figures it took. */
static int
measure_row(struct bench *bench, const struct options *options, const struct row *row, double *ours,
	    double *baseline)
{
	if (row->metric->queried) {
		double seconds = options->pairs * options->seconds * QUERIED_TIME_FACTOR;
		int rounds = fmin(ceil(seconds / QUERIES_ROUND_SECONDS), MAX_PAIRS);

		if (queries_measure(bench, row, ours, baseline, rounds) < 0)
			return fail("%s: %s", row->name, failure_reason());
		return rounds;
	}
	bench->seconds = options->seconds * WARM_UP_SHARE;
	if (measure_pair(bench, options, row, ours, baseline) < 0)
		return -1;
	bench->seconds = options->seconds;
	for (size_t i = 0; i < options->pairs; i++)
		if (measure_pair(bench, options, row, &ours[i], &baseline[i]) < 0)
			return -1;
	return options->pairs;
}

static int
show_row(struct bench *bench, const struct options *options, const struct row *row)
{
	double ours[MAX_PAIRS], baseline[MAX_PAIRS];
	struct line line = {.verdict = "", .likely_least = NAN, .likely_most = NAN};
	int pairs = measure_row(bench, options, row, ours, baseline);
	bool in_kib = row->size % 1024 == 0;

	if (pairs < 0)
		return -1;
	if (row->metric->baseline == NULL && !row->metric->queried)
		judge_alone(&line, row, ours, pairs);
	else if (!options->ours_only)
		describe_comparison(&line, row, ours, baseline, pairs);
	if (row->size != 0)
		snprintf(line.size, CELL_SIZE, "%u %s", in_kib ? row->size / 1024 : row->size,
			 in_kib ? "KiB" : "B");
	snprintf(line.ours, CELL_SIZE, "%.2f", median(ours, pairs));
	printf(LINE_FORMAT, row->name, line.size, line.ours, line.baseline, row->metric->unit,
	       line.ratio, line.spread, line.target, line.verdict);
	if (row->metric->queried && !isnan(line.likely_least))
		printf("  ten queries a second cost %.1f%% to %.1f%%, with 95%% confidence, over "
		       "%d rounds\n",
		       100 - line.likely_most, 100 - line.likely_least, pairs);
	return 0;
}

static void
show_allocations(const struct bench *bench)
{
	char count[CELL_SIZE];

	snprintf(count, sizeof(count), "%" PRIu64, bench->allocations);
	printf(LINE_FORMAT, "allocations", "", count, "", "calls", "", "", "0",
	       bench->allocations == 0 ? "met" : "missed");
}

static int
run(struct bench *bench, const struct options *options)
{
	if (allocations_init() < 0 || loopback_open(&bench->loopback) < 0 || floor_open() < 0)
		return -1;

	printf("prdma %s on net_ring, on %s: medians of %" PRIu64 " pairs of %g s runs\n\n",
	       prdma_version(), private_eal_cpus(), options->pairs, options->seconds);
	printf(LINE_FORMAT, "", "size", "prdma", "floor", "", "ratio", "(min-max)", "target", "");
	for (const struct row *row = rows; row->name != NULL; row++)
		if (is_selected(options, row) && show_row(bench, options, row) < 0)
			return -1;
	if (bench->messages > 0)
		show_allocations(bench);

	printf("\nThe floor moves raw frames of up to %d B with memcpy and ISA-L's CRC, and no\n"
	       "protocol. Latency is one way. copy-icrc is the %s kernel against those two.\n"
	       "For write-telemetry, the floor is the same stream between the queries.\n"
	       "For pass-through it is the same loop without prdma, and for two-lanes one lane.\n"
	       "connect-rounds has both ends on one lcore, and fails if anything is left over.\n"
	       "Allocations are from libc and the EAL heap, during %" PRIu64
	       " verified messages.\n",
	       FLOOR_MAX_PAYLOAD, kernel_name(), bench->messages);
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

	status = run(&bench, &options) < 0 ? failure_report() : EXIT_SUCCESS;
	lanes_close();
	passing_close();
	floor_close();
	loopback_close(&bench.loopback);
	rte_eal_cleanup();
	return status;
}
