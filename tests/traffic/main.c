/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Runs the traffic suite between two ports of the EAL's, or two net_ring ports of its own. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_errno.h>

#include "common/failure.h"
#include "common/private_eal.h"
#include "common/ring_pair.h"
#include "suite.h"

#define RING_QUEUES 4

static int
usage(void)
{
	fputs("Usage: traffic EAL-OPTION... -- [--slow] [--one-queue]\n"
	      "               PORT[,DEVARGS] PORT[,DEVARGS] [FILTER]\n"
	      "       traffic --rings [FILTER]\n",
	      stderr);
	return 2;
}

static int
run_on_rings(const char *filter)
{
	const struct suite suite = {
		.sides = {{"net_ring_pair0", "mtu=4200"}, {"net_ring_pair1", "mtu=4200"}},
		.filter = filter,
	};
	struct ring_pair rings;
	unsigned int failed;

	if (private_eal_init() < 0 || ring_pair_create(&rings, "pair", RING_QUEUES) < 0)
		return failure_report();
	failed = suite_run(&suite);
	ring_pair_destroy(&rings);
	return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int
run_on_ports(int argc, char **argv)
{
	struct suite suite = {.may_replug = true};
	int taken = rte_eal_init(argc, argv);

	if (taken < 0) {
		fail("the EAL did not start: %s", rte_strerror(rte_errno));
		return failure_report();
	}
	for (; taken + 1 < argc && argv[taken + 1][0] == '-'; taken++) {
		if (strcmp(argv[taken + 1], "--slow") == 0)
			suite.slow = true;
		else if (strcmp(argv[taken + 1], "--one-queue") == 0)
			suite.one_queue = true;
		else
			return usage();
	}
	argc -= taken;
	argv += taken;
	if (argc != 3 && argc != 4)
		return usage();
	for (unsigned int side = 0; side < 2; side++) {
		char *rest = argv[side + 1];

		suite.sides[side].port = strsep(&rest, ",");
		suite.sides[side].devargs = rest;
	}
	suite.filter = argc == 4 ? argv[3] : NULL;
	return suite_run(&suite) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int
main(int argc, char **argv)
{
	if (argc < 2)
		return usage();
	if (strcmp(argv[1], "--rings") != 0)
		return run_on_ports(argc, argv);
	return argc <= 3 ? run_on_rings(argv[2]) : usage();
}
