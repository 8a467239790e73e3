/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary program, for compare.py. Two processes, on the first and the last of its CPUs, pass a
 * count back and forth in one of several ways. It prints the round trip's p50, p99 and p99.9 in us.
 */

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/histogram.h"
#include "common/parse.h"

#define LAST_MESSAGE UINT64_MAX
#define WARM_UP_SHARE 0.1

struct way {
	const char *name;
	void (*set_up)(void);
	void (*send)(uint64_t count);
	uint64_t (*receive)(uint64_t due);
};

static enum plain_kind kind;
static bool spins;
static struct plain_qp end;
/* In the QP's buffer. An answer shows that the message before it has left. */
static struct {
	uint64_t out, in;
} * slots;

static void
channel_set_up(void)
{
	plain_qp_create(&end, kind, plain_cq_create(1, !spins));
	slots = end.buffer;
	plain_qp_post_recv(&end, &slots->in, sizeof(slots->in));
	plain_qp_connect_to_peer(&end);
}

static void
channel_send(uint64_t count)
{
	slots->out = count;
	plain_qp_post(&end, IBV_WR_SEND, &slots->out, sizeof(slots->out));
}

static uint64_t
channel_receive(uint64_t due __rte_unused)
{
	uint64_t count;

	while (plain_cq_wait(end.cq).opcode != IBV_WC_RECV)
		continue;
	count = slots->in;
	plain_qp_post_recv(&end, &slots->in, sizeof(slots->in));
	return count;
}

static void
socket_send(uint64_t count)
{
	peer_write(&count, sizeof(count));
}

static uint64_t
socket_receive(uint64_t due __rte_unused)
{
	uint64_t count;

	peer_read(&count, sizeof(count));
	return count;
}

/* After the fork, it has the same address in both processes. */
static volatile uint64_t mailbox __attribute__((aligned(64)));
static pid_t peer;

static void
cma_set_up(void)
{
	pid_t self = getpid();

	peer_write(&self, sizeof(self));
	peer_read(&peer, sizeof(peer));
	/* Yama lets a child write to its parent only if invited. Without Yama, this fails. */
	prctl(PR_SET_PTRACER, peer);
}

static void
cma_send(uint64_t count)
{
	struct iovec from = {&count, sizeof(count)};
	struct iovec to = {(void *)(uintptr_t)&mailbox, sizeof(mailbox)};

	if (process_vm_writev(peer, &from, 1, &to, 1, 0) != sizeof(count))
		err(count == 1 ? EXIT_SKIPPED : EXIT_FAILURE, "cannot use process_vm_writev");
}

/* The kernel may copy byte by byte, so any other value is one that is still on its way. */
static uint64_t
cma_receive(uint64_t due)
{
	uint64_t count;

	do
		count = mailbox;
	while (count != due && count != LAST_MESSAGE);
	return count;
}

static const struct way ways[] = {
	{"channel", channel_set_up, channel_send, channel_receive},
	{"socket", NULL, socket_send, socket_receive},
	{"cma", cma_set_up, cma_send, cma_receive},
};

static void
trip(const struct way *way, uint64_t count)
{
	uint64_t answer;

	way->send(count);
	answer = way->receive(count);
	if (answer != count)
		errx(EXIT_FAILURE, "sent %" PRIu64 ", and got back %" PRIu64, count, answer);
}

static void
ping(const struct way *way, double seconds)
{
	static struct histogram nanoseconds;
	double start, before, now;
	uint64_t count = 1;

	start = monotonic_seconds() + WARM_UP_SHARE * seconds;
	do
		trip(way, count++);
	while (monotonic_seconds() < start);

	start = now = monotonic_seconds();
	do {
		before = now;
		trip(way, count++);
		now = monotonic_seconds();
		histogram_add(&nanoseconds, (now - before) * 1e9);
	} while (now - start < seconds);
	trip(way, LAST_MESSAGE);
	printf("%f %f %f\n", histogram_percentile(&nanoseconds, 50) / 1e3,
	       histogram_percentile(&nanoseconds, 99) / 1e3,
	       histogram_percentile(&nanoseconds, 99.9) / 1e3);
}

static void
pong(const struct way *way)
{
	uint64_t count = 0;

	do {
		count = way->receive(count + 1);
		way->send(count);
	} while (count != LAST_MESSAGE);
}

int
main(int argc, char **argv)
{
	const struct way *way = ways;
	const char *name = way->name, *kind_name = "rc";
	double seconds = 1;
	const struct setting settings[] = {
		{"--way", .text = &name},
		{"--qp", .text = &kind_name},
		{"--spin", .flag = &spins},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	bool is_child;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	while (strcmp(way->name, name) != 0)
		if (++way == ways + RTE_DIM(ways))
			errx(EXIT_FAILURE, "--way must be channel, socket or cma");

	kind = plain_kind_named(kind_name);
	is_child = peer_fork();
	peer_pin(is_child);
	if (way->set_up != NULL)
		way->set_up();
	if (is_child)
		pong(way);
	else
		ping(way, seconds);
	peer_finish();
	return EXIT_SUCCESS;
}
