/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary libibverbs program, for compare.py. Each thread WRITEs on a QP of its own, READs the
 * bytes back and compares them. It prints the thousands of such rounds that all made in a second.
 */

#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

enum {
	MAX_THREADS = 256,
	MESSAGE_WORDS = 8,
};

struct worker {
	struct plain_qp end;
	pthread_t thread;
	uint64_t rounds;
};

static struct worker workers[MAX_THREADS];
static pthread_barrier_t barrier;
static atomic_bool stopping;

static void
write_and_read_back(struct plain_qp *end, uint64_t round)
{
	uint64_t *written = end->buffer, *read_back = written + MESSAGE_WORDS;
	const uint32_t size = MESSAGE_WORDS * sizeof(*written);

	for (unsigned int i = 0; i < MESSAGE_WORDS; i++)
		written[i] = ((uint64_t)end->local.qp_num << 40) + round * MESSAGE_WORDS + i;
	plain_qp_post(end, IBV_WR_RDMA_WRITE, written, size);
	plain_qp_post(end, IBV_WR_RDMA_READ, read_back, size);
	if (plain_cq_wait(end->cq).opcode != IBV_WC_RDMA_WRITE)
		errx(EXIT_FAILURE, "the first completion is not the WRITE's");
	if (plain_cq_wait(end->cq).opcode != IBV_WC_RDMA_READ)
		errx(EXIT_FAILURE, "the second completion is not the READ's");
	if (memcmp(written, read_back, size) != 0)
		errx(EXIT_FAILURE, "a READ did not return what was written");
}

static void *
work(void *arg)
{
	struct worker *worker = arg;
	uint64_t rounds = 0;

	write_and_read_back(&worker->end, rounds);
	pthread_barrier_wait(&barrier); /* All are warm. */
	pthread_barrier_wait(&barrier); /* The clock runs. */
	do
		write_and_read_back(&worker->end, ++rounds);
	while (!atomic_load_explicit(&stopping, memory_order_relaxed));
	worker->rounds = rounds;
	return NULL;
}

static double
rounds_a_second(unsigned int threads, double seconds)
{
	uint64_t rounds = 0;
	double start;

	pthread_barrier_init(&barrier, NULL, threads + 1);
	for (unsigned int i = 0; i < threads; i++)
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
			errx(EXIT_FAILURE, "cannot start a thread");
	pthread_barrier_wait(&barrier);
	/* Once the workers spin, this thread may wait long for a CPU. */
	start = monotonic_seconds();
	pthread_barrier_wait(&barrier);
	usleep(seconds * 1e6);
	atomic_store_explicit(&stopping, true, memory_order_relaxed);
	for (unsigned int i = 0; i < threads; i++) {
		pthread_join(workers[i].thread, NULL);
		rounds += workers[i].rounds;
	}
	return rounds / (monotonic_seconds() - start);
}

static void
connect_within_process(struct plain_qp *end)
{
	struct plain_qp target;

	plain_qp_create(&target, PLAIN_RC, plain_cq_create(1, false));
	plain_qp_connect(&target, &end->local);
	plain_qp_connect(end, &target.local);
}

int
main(int argc, char **argv)
{
	bool asleep = false, one_process = false, is_target;
	uint64_t threads = 1;
	double seconds = 1;
	const struct setting settings[] = {
		{"--threads", .number = {&threads, 1, MAX_THREADS}},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{"--asleep", .flag = &asleep},
		{"--one-process", .flag = &one_process},
		{0},
	};

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	is_target = !one_process && peer_fork();
	for (unsigned int i = 0; i < threads; i++) {
		plain_qp_create(&workers[i].end, PLAIN_RC,
				plain_cq_create(1, asleep && !is_target));
		if (one_process)
			connect_within_process(&workers[i].end);
		else
			plain_qp_connect_to_peer(&workers[i].end);
	}
	if (!is_target)
		printf("%f\n", rounds_a_second(threads, seconds) / 1e3);
	if (!one_process)
		peer_finish();
	return EXIT_SUCCESS;
}
