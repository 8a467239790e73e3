/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* An MPI program: sums vectors from one element to 1 MiB over all ranks, and checks each sum. */

#include <stdint.h>
#include <stdio.h>

#include <mpi.h>

#define MOST_ELEMENTS (1 << 17)

static uint64_t mine[MOST_ELEMENTS], sums[MOST_ELEMENTS];

static uint64_t
element(int rank, int count, int index)
{
	return (rank + 1) * UINT64_C(0x9e3779b97f4a7c15) * (count + index);
}

static int
count_wrong_sums(int rank, int ranks, int count)
{
	int wrong = 0;

	for (int i = 0; i < count; i++)
		mine[i] = element(rank, count, i);
	MPI_Allreduce(mine, sums, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		for (int other = 0; other < ranks; other++)
			sums[i] -= element(other, count, i);
		wrong += sums[i] != 0;
	}
	return wrong;
}

int
main(int argc, char **argv)
{
	char host[MPI_MAX_PROCESSOR_NAME];
	int rank, ranks, length, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Get_processor_name(host, &length);
	for (int count = 1; count <= MOST_ELEMENTS; count *= 2)
		wrong += count_wrong_sums(rank, ranks, count);
	printf("rank %d of %d on %s: %d wrong\n", rank, ranks, host, wrong);
	MPI_Finalize();
	return wrong != 0;
}
