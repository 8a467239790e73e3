/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary program, for compare.py. In each round, each of many processes sends 64 B to every
 * other, and sleeps until it has checked as many. It prints the thousands of messages in a second.
 */

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

enum {
	MAX_PROCESSES = 128,
	/* No process gets more than one round ahead of another. */
	LIVE_ROUNDS = 2,
};

struct message {
	uint64_t round, from, to;
	uint64_t is_last; /* Process 0 alone sets it. */
	uint64_t filling[4];
};

struct slots {
	struct message in[LIVE_ROUNDS], out[PLAIN_QUEUE_DEPTH / 2];
};

static struct {
	pthread_barrier_t barrier;
	struct plain_address addresses[MAX_PROCESSES][MAX_PROCESSES];
} * shared;
static uint64_t processes = 16, self;
static bool over_sockets;
/* One socket to read from spares a process epoll, as one CQ does. */
static int inboxes[MAX_PROCESSES][2];
static struct plain_qp ends[MAX_PROCESSES];
static struct ibv_cq *cq;

static struct message
message_of(uint64_t round, uint64_t from, uint64_t to, bool is_last)
{
	return (struct message){round, from, to, is_last, {~round, ~from, ~to, round * from + to}};
}

static void
connect_all(void)
{
	cq = plain_cq_create(processes, true);
	for (unsigned int peer = 0; peer < processes; peer++) {
		struct slots *slots;

		if (peer == self)
			continue;
		plain_qp_create(&ends[peer], PLAIN_RC, cq);
		slots = ends[peer].buffer;
		for (unsigned int i = 0; i < LIVE_ROUNDS; i++)
			plain_qp_post_recv(&ends[peer], &slots->in[i], sizeof(slots->in[i]));
		shared->addresses[self][peer] = ends[peer].local;
	}
	pthread_barrier_wait(&shared->barrier);
	for (unsigned int peer = 0; peer < processes; peer++)
		if (peer != self)
			plain_qp_connect(&ends[peer], &shared->addresses[peer][self]);
	pthread_barrier_wait(&shared->barrier);
}

static void
send_message(struct message message)
{
	struct slots *slots = ends[message.to].buffer;
	struct message *slot;

	if (over_sockets) {
		if (write(inboxes[message.to][1], &message, sizeof(message)) != sizeof(message))
			err(EXIT_FAILURE, "cannot write to a socket");
		return;
	}
	slot = &slots->out[message.round % RTE_DIM(slots->out)];
	*slot = message;
	plain_qp_post(&ends[message.to], IBV_WR_SEND, slot, sizeof(*slot));
}

static struct message
receive_message(void)
{
	struct message message, due, *slot = NULL;
	struct ibv_wc wc;

	if (over_sockets) {
		if (read(inboxes[self][0], &message, sizeof(message)) != sizeof(message))
			err(EXIT_FAILURE, "cannot read from a socket");
	} else {
		do
			wc = plain_cq_wait(cq);
		while (wc.opcode != IBV_WC_RECV);
		slot = (struct message *)(uintptr_t)wc.wr_id;
		message = *slot;
	}
	due = message_of(message.round, message.from % processes, self, message.is_last);
	if (memcmp(&message, &due, sizeof(due)) != 0)
		errx(EXIT_FAILURE, "a message is not what was sent");
	if (slot != NULL)
		plain_qp_post_recv(&ends[message.from], slot, sizeof(*slot));
	return message;
}

/* Returns false after the last round. */
static bool
exchange(uint64_t round, bool is_last)
{
	static uint64_t next_rounds[MAX_PROCESSES], arrived[LIVE_ROUNDS], last_round = UINT64_MAX;

	if (is_last)
		last_round = round;
	for (unsigned int i = 1; i < processes; i++)
		send_message(message_of(round, self, (self + i) % processes, is_last));
	while (arrived[round % LIVE_ROUNDS] < processes - 1) {
		const struct message message = receive_message();

		if (message.round != next_rounds[message.from]++)
			errx(EXIT_FAILURE, "a message is lost or out of order");
		if (message.is_last)
			last_round = message.round;
		arrived[message.round % LIVE_ROUNDS]++;
	}
	arrived[round % LIVE_ROUNDS] = 0;
	return round != last_round;
}

static void
take_part(double seconds)
{
	uint64_t round = 0;
	double start;

	if (!over_sockets)
		connect_all();
	exchange(round, false);
	pthread_barrier_wait(&shared->barrier);
	start = monotonic_seconds();
	while (exchange(++round, self == 0 && monotonic_seconds() - start > seconds))
		continue;
	pthread_barrier_wait(&shared->barrier);
	if (self == 0)
		printf("%f\n",
		       round * processes * (processes - 1) / (monotonic_seconds() - start) / 1e3);
}

int
main(int argc, char **argv)
{
	double seconds = 1;
	const struct setting settings[] = {
		{"--processes", .number = {&processes, 2, MAX_PROCESSES}},
		{"--sockets", .flag = &over_sockets},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	pthread_barrierattr_t attr;
	int status;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map shared memory");
	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->barrier, &attr, processes);
	for (unsigned int i = 0; over_sockets && i < processes; i++)
		check(socketpair(AF_UNIX, SOCK_DGRAM, 0, inboxes[i]), "make a socket pair");

	for (self = 0; self < processes; self++) {
		const pid_t child = fork();

		if (child < 0)
			err(EXIT_FAILURE, "cannot fork");
		if (child == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			take_part(seconds);
			return EXIT_SUCCESS;
		}
	}
	while (wait(&status) > 0)
		if (status != 0)
			errx(EXIT_FAILURE, "a process failed");
	return EXIT_SUCCESS;
}
