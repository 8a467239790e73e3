/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary libibverbs program, for compare.py. It opens prdma0, makes a QP and sleeps, and
 * prints the seconds that opening took, the share of a core used meanwhile, the resident KiB, and
 * how often in a second its other threads woke.
 */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "bench/plain.h"

/* The timers that follow any activity have ended by then. */
#define SETTLING_US 500000

static void
make_qp(struct ibv_context *context)
{
	struct ibv_cq *cq = ibv_create_cq(context, 256, NULL, NULL, 0);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {128, 128, 1, 1},
		.qp_type = IBV_QPT_RC,
	};

	if (cq == NULL || pd == NULL || ibv_create_qp(pd, &init) == NULL)
		err(EXIT_FAILURE, "cannot make a QP");
}

/* A thread that wakes goes to sleep again, which the kernel counts. */
static long
sleeps_of_other_threads(void)
{
	struct rusage all, own;

	if (getrusage(RUSAGE_SELF, &all) != 0 || getrusage(RUSAGE_THREAD, &own) != 0)
		err(EXIT_FAILURE, "cannot count context switches");
	return all.ru_nvcsw - own.ru_nvcsw;
}

int
main(int argc, char **argv)
{
	double start = monotonic_seconds(), opening, cpu, elapsed;
	struct ibv_context *context;
	unsigned long resident;
	long wakes;

	if (argc != 2)
		errx(EXIT_FAILURE, "give the microseconds to stay idle");
	context = open_prdma0();
	opening = monotonic_seconds() - start;
	if (context == NULL)
		err(EXIT_FAILURE, "cannot open prdma0, which takes prdma run");
	make_qp(context);
	usleep(SETTLING_US);

	start = monotonic_seconds();
	wakes = sleeps_of_other_threads();
	cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
	usleep(strtoul(argv[1], NULL, 10));
	cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	wakes = sleeps_of_other_threads() - wakes;
	elapsed = monotonic_seconds() - start;
	resident = status_kib("VmRSS:");
	if (resident == 0)
		errx(EXIT_FAILURE, "/proc/self/status has no VmRSS:");
	printf("%f %f %lu %f\n", opening, cpu / elapsed, resident, wakes / elapsed);
	return EXIT_SUCCESS;
}
