/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary libibverbs program, for compare.py. One process streams WRITEs into the device memory
 * of another, which then compares it with what was sent. It prints the Gb/s.
 */

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

#define WARM_UP_SHARE 0.1

enum pass {
	WARM_UP = 1,
	TIMED,
};

static struct plain_qp end;
static uint64_t *words, size = 64 << 10;

static uint64_t
word_at(size_t index, enum pass pass)
{
	return (index + 1) * pass * UINT64_C(0x9e3779b97f4a7c15);
}

static double
stream(enum pass pass, double seconds)
{
	uint64_t posted = 0, completed = 0;
	double start, rate;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		words[i] = word_at(i, pass);
	start = monotonic_seconds();
	do {
		for (; posted < completed + PLAIN_QUEUE_DEPTH / 2; posted++)
			plain_qp_post(&end, IBV_WR_RDMA_WRITE, words, size);
		for (unsigned int i = 0; i < PLAIN_QUEUE_DEPTH / 4; i++, completed++)
			plain_cq_wait(end.cq);
	} while (monotonic_seconds() - start < seconds);
	for (; completed < posted; completed++)
		plain_cq_wait(end.cq);
	rate = completed * size * 8 / (monotonic_seconds() - start);
	peer_write(&pass, sizeof(pass));
	peer_read(&pass, sizeof(pass));
	return rate;
}

static void
run_source(double seconds)
{
	end.mr = made(ibv_reg_mr(plain_pd(), words, size, 0), "register the source");
	plain_qp_connect_to_peer(&end);
	stream(WARM_UP, WARM_UP_SHARE * seconds);
	printf("%f\n", stream(TIMED, seconds) / 1e9);
}

static void
run_target(void)
{
	struct ibv_alloc_dm_attr attr = {.length = size};
	struct ibv_dm *dm =
		made(ibv_alloc_dm(plain_pd()->context, &attr), "allocate device memory");
	enum pass pass;

	end.mr = made(ibv_reg_dm_mr(plain_pd(), dm, 0, size, PLAIN_ACCESS | IBV_ACCESS_ZERO_BASED),
		      "register device memory");
	end.local.buffer = 0;
	end.local.rkey = end.mr->rkey;
	plain_qp_connect_to_peer(&end);
	do {
		peer_read(&pass, sizeof(pass));
		check(ibv_memcpy_from_dm(words, dm, 0, size), "copy from device memory");
		for (size_t i = 0; i < size / sizeof(*words); i++)
			if (words[i] != word_at(i, pass))
				errx(EXIT_FAILURE, "word %zu is not what was written", i);
		peer_write(&pass, sizeof(pass));
	} while (pass != TIMED);
}

int
main(int argc, char **argv)
{
	double seconds = 1;
	const struct setting settings[] = {
		{"--size", .number = {&size, PLAIN_BUFFER_SIZE, 1 << 30}},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	bool is_target;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	if (size % PLAIN_BUFFER_SIZE != 0)
		errx(EXIT_FAILURE, "--size must be a multiple of %d", PLAIN_BUFFER_SIZE);
	is_target = peer_fork();
	peer_pin(is_target);
	words = made(aligned_alloc(PLAIN_BUFFER_SIZE, size), "allocate a buffer");
	plain_qp_create(&end, PLAIN_RC, plain_cq_create(1, false));
	if (is_target)
		run_target();
	else
		run_source(seconds);
	peer_finish();
	return EXIT_SUCCESS;
}
