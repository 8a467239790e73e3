/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>

#include "common/counters.h"
#include "common/failure.h"
#include "common/loopback.h"
#include "common/parse.h"
#include "common/private_eal.h"
#include "demo/sample.h"
#include "demo/usage.h"

#define SMALL_SIZE 8
#define LARGE_SIZE (64 << 10)

struct pass {
	const char *title;
	double loss_percent;
	uint8_t timeout;
	bool one_lcore;
};

/*
 * A lost NAK or last packet costs a QP timeout, so the lossy pass wants a short one. Eight in a row
 * fail the QP, and that can only be ruled out if neither end can lose its CPU without the other.
 */
static const struct pass passes[] = {
	{"No loss", 0, LOOPBACK_PATIENT_TIMEOUT, false},
	{"1% of frames lost each way (both ends on one CPU, QP timeout 0.26 ms)", 1, 6, true},
};

struct demo {
	const char *pcap_path;
	double seconds;
	bool wants_help;
	struct loopback loopback;
	uint64_t messages;
	uint64_t bytes;
};

static int
parse_options(struct demo *demo, int argc, char **argv)
{
	static const struct option options[] = {
		{"pcap", required_argument, NULL, 'p'},
		{"seconds", required_argument, NULL, 's'},
		{"help", no_argument, NULL, 'h'},
		{NULL},
	};
	int option;

	while ((option = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
		switch (option) {
		case 'p':
			if (strcmp(optarg, "-") == 0)
				return fail("--pcap needs a file, as the table goes to standard "
					    "output");
			demo->pcap_path = optarg;
			break;
		case 's':
			if (parse_real("--seconds", optarg, 0.001, 3600, &demo->seconds) < 0)
				return -1;
			break;
		case 'h':
			demo->wants_help = true;
			break;
		default:
			return fail_option(option, argv);
		}
	}
	return optind < argc ? fail("unexpected argument \"%s\": see --help", argv[optind]) : 0;
}

static int
measure(struct demo *demo, enum traffic_op op, enum traffic_mode mode, uint32_t size,
	struct traffic_result *result)
{
	const struct traffic_spec spec = {
		.op = op,
		.mode = mode,
		.check = TRAFFIC_CHECK_ALL,
		.size = size,
		.seconds = demo->seconds,
	};

	if (loopback_run(&demo->loopback, &spec, NULL, result) < 0)
		return fail("%s of %u bytes: %s", traffic_ops[op].name, size, failure_reason());
	demo->messages += result->messages;
	demo->bytes += result->messages * size;
	return 0;
}

static uint64_t
count_on_both_ends(const struct demo *demo, const char *counter)
{
	struct prdma_device *const *devices = demo->loopback.pair.devices;

	return counter_value(devices[0], counter) + counter_value(devices[1], counter);
}

static int
show_operation(struct demo *demo, enum traffic_op op)
{
	uint64_t dropped = count_on_both_ends(demo, "drop_injected_tx");
	uint64_t resent = count_on_both_ends(demo, "retransmitted_pkts");
	struct traffic_result latency, small, large;
	char bandwidth[16] = "-";

	if (measure(demo, op, TRAFFIC_LATENCY, SMALL_SIZE, &latency) < 0 ||
	    measure(demo, op, TRAFFIC_STREAM, SMALL_SIZE, &small) < 0)
		return -1;
	if (!traffic_ops[op].atomic) {
		if (measure(demo, op, TRAFFIC_STREAM, LARGE_SIZE, &large) < 0)
			return -1;
		snprintf(bandwidth, sizeof(bandwidth), "%.1f", large.gigabits_per_second);
	}
	printf("  %-10s %7.2f %8.2f %8.2f %10.2f %9s %9" PRIu64 " %9" PRIu64 "\n",
	       traffic_ops[op].name, latency.p50_us, latency.p99_us, latency.p999_us,
	       small.mega_messages_per_second, bandwidth,
	       count_on_both_ends(demo, "drop_injected_tx") - dropped,
	       count_on_both_ends(demo, "retransmitted_pkts") - resent);
	return 0;
}

static int
show_pass(struct demo *demo, const struct pass *pass)
{
	struct loopback *loopback = &demo->loopback;

	loopback->one_lcore = pass->one_lcore;
	if (loopback_connect(loopback, pass->timeout) < 0)
		return -1;
	for (unsigned int side = 0; side < 2; side++)
		if (prdma_net_set_loss(loopback->ends[side].dev, ENDPOINT_PORT, 0,
				       pass->loss_percent) < 0)
			return fail_as_prdma();

	printf("\n%s\n", pass->title);
	printf("  %-10s %25s %10s %9s %19s\n", "", "8 B latency, us", "8 B", "64 KiB", "packets");
	printf("  %-10s %7s %8s %8s %10s %9s %9s %9s\n", "operation", "p50", "p99", "p99.9",
	       "Mmsg/s", "Gb/s", "dropped", "resent");
	for (enum traffic_op op = 0; op < TRAFFIC_OP_COUNT; op++)
		if (show_operation(demo, op) < 0)
			return -1;
	return 0;
}

static int
run(struct demo *demo)
{
	int frames = 0;

	if (loopback_open(&demo->loopback) < 0)
		return -1;
	if (demo->pcap_path != NULL) {
		frames = sample_save(&demo->loopback, demo->pcap_path);
		if (frames < 0)
			return -1;
	}

	printf("prdma %s: RoCEv2 between two endpoints on a net_ring pair, on %s\n",
	       prdma_version(), private_eal_cpus());
	for (size_t i = 0; i < RTE_DIM(passes); i++)
		if (show_pass(demo, &passes[i]) < 0)
			return -1;

	printf("\nLatency is one way for send and write, and a round trip for the others.\n");
	printf("Every byte was verified: %" PRIu64 " messages, %.1f GB.\n", demo->messages,
	       demo->bytes / 1e9);
	if (demo->pcap_path != NULL)
		printf("Saved %d frames in %s.\n", frames, demo->pcap_path);
	return 0;
}

int
main(int argc, char **argv)
{
	struct demo demo = {.seconds = 0.2};
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (parse_options(&demo, argc, argv) < 0)
		return failure_report();
	if (demo.wants_help) {
		fputs(DEMO_USAGE, stdout);
		return EXIT_SUCCESS;
	}
	if (private_eal_init() < 0)
		return failure_report();

	status = run(&demo) < 0 || check_output() < 0 ? failure_report() : EXIT_SUCCESS;
	loopback_close(&demo.loopback);
	rte_eal_cleanup();
	return status;
}
