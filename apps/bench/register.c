/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary program, for compare.py. It registers and deregisters resident memory, or locks and
 * unlocks it, as a NIC's driver would have to pin it. It prints the mean of each in us.
 */

#include <sys/mman.h>

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

int
main(int argc, char **argv)
{
	double seconds = 1, start, now, taking = 0;
	uint64_t size = 4096, count = 0;
	bool locks = false;
	const struct setting settings[] = {
		{"--size", .number = {&size, 1, UINT64_C(1) << 40}},
		{"--mlock", .flag = &locks},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	struct ibv_pd *pd;
	void *memory;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (memory == MAP_FAILED)
		err(EXIT_SKIPPED, "cannot map so much memory");
	pd = locks ? NULL : plain_pd();

	start = now = monotonic_seconds();
	do {
		struct ibv_mr *mr = NULL;

		if (!locks)
			mr = made(ibv_reg_mr(pd, memory, size, PLAIN_ACCESS), "register");
		else if (mlock(memory, size) != 0)
			err(EXIT_SKIPPED, "cannot lock so much memory (see ulimit -l)");
		taking += monotonic_seconds() - now;
		check(locks ? munlock(memory, size) : ibv_dereg_mr(mr), "release the memory");
		now = monotonic_seconds();
		count++;
	} while (now - start < seconds);
	printf("%f %f\n", taking / count * 1e6, (now - start - taking) / count * 1e6);
	return EXIT_SUCCESS;
}
