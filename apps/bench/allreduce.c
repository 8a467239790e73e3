/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An MPI program, for compare.py. It sums vectors of 8 B and then of 1 MiB over all ranks, and
 * checks each sum between the timed calls. It prints the mean time of a call of each size in us.
 */

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <mpi.h>

#define MOST_ELEMENTS (1 << 17)
#define CALLS_PER_LOOK_AT_CLOCK 32

static uint64_t mine[MOST_ELEMENTS], sums[MOST_ELEMENTS];
static int rank, ranks;

static double
seconds_of_a_call(int elements)
{
	static uint64_t calls;
	const uint64_t weights = (uint64_t)ranks * (ranks + 1) / 2;
	double start, seconds;

	calls++;
	for (int i = 0; i < elements; i++)
		mine[i] = (rank + 1) * (calls + i);
	start = MPI_Wtime();
	MPI_Allreduce(mine, sums, elements, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	seconds = MPI_Wtime() - start;
	for (int i = 0; i < elements; i++)
		if (sums[i] != weights * (calls + i))
			errx(EXIT_FAILURE, "a sum is wrong");
	return seconds;
}

static double
mean_us(int elements, double seconds)
{
	double total = 0, calls = 0, start;
	int goes_on;

	/* The first calls connect, and register memory. */
	for (int i = 0; i < CALLS_PER_LOOK_AT_CLOCK; i++)
		seconds_of_a_call(elements);
	start = MPI_Wtime();
	do {
		for (int i = 0; i < CALLS_PER_LOOK_AT_CLOCK; i++)
			total += seconds_of_a_call(elements);
		calls += CALLS_PER_LOOK_AT_CLOCK;
		goes_on = MPI_Wtime() - start < seconds;
		MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
	} while (goes_on);
	return total / calls * 1e6;
}

int
main(int argc, char **argv)
{
	const double seconds = argc == 2 ? strtod(argv[1], NULL) : 0;
	double small, large;

	if (!(seconds > 0))
		errx(EXIT_FAILURE, "give the seconds to run");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	small = mean_us(1, seconds / 2);
	large = mean_us(MOST_ELEMENTS, seconds / 2);
	if (rank == 0)
		printf("%f %f\n", small, large);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
