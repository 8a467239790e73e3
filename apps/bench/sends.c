/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary libibverbs program, for compare.py. One process streams 8 B SENDs to another, which
 * checks each. It prints the millions that arrived in a second. The receiver answers each burst, as
 * UD would otherwise drop what finds no receive, and ib_send_bw then waits for ever.
 */

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

#define LAST_MESSAGE UINT64_MAX

enum {
	/* Two are in flight at once. */
	BURST = PLAIN_QUEUE_DEPTH / 4,
};

static struct plain_qp end;
static struct {
	uint64_t in[PLAIN_QUEUE_DEPTH], out[PLAIN_QUEUE_DEPTH];
} * slots;
static uint64_t sent, completed, arrived, received;

static void
take_completion(void)
{
	if (plain_cq_wait(end.cq).opcode == IBV_WC_RECV)
		arrived++;
	else
		completed++;
}

static void
send_count(uint64_t count)
{
	uint64_t *slot;

	while (sent - completed == PLAIN_QUEUE_DEPTH)
		take_completion();
	slot = &slots->out[sent++ % PLAIN_QUEUE_DEPTH];
	*slot = count;
	plain_qp_post(&end, IBV_WR_SEND, slot, sizeof(*slot));
}

/* Returns false after the last. Each of the others holds the count of those before it. */
static bool
receive(void)
{
	uint64_t *slot = &slots->in[received % PLAIN_QUEUE_DEPTH];

	while (arrived == received)
		take_completion();
	if (*slot == LAST_MESSAGE)
		return false;
	if (*slot != received++)
		errx(EXIT_FAILURE, "a message is wrong, lost or out of order");
	plain_qp_post_recv(&end, slot, sizeof(*slot));
	return true;
}

static void
send_burst(void)
{
	for (unsigned int i = 0; i < BURST; i++)
		send_count(sent);
}

static void
run_sender(double seconds)
{
	const double start = monotonic_seconds();

	send_burst();
	do {
		send_burst();
		receive();
	} while (monotonic_seconds() - start < seconds);
	receive();
	printf("%f\n", sent / (monotonic_seconds() - start) / 1e6);
	send_count(LAST_MESSAGE);
	while (completed < sent)
		take_completion();
}

int
main(int argc, char **argv)
{
	const char *kind_name = "rc";
	bool spins = false, is_receiver;
	double seconds = 1;
	const struct setting settings[] = {
		{"--qp", .text = &kind_name},
		{"--spin", .flag = &spins},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	enum plain_kind kind;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	kind = plain_kind_named(kind_name);
	is_receiver = peer_fork();
	peer_pin(is_receiver);
	plain_qp_create(&end, kind, plain_cq_create(1, !spins));
	slots = end.buffer;
	for (unsigned int i = 0; i < PLAIN_QUEUE_DEPTH; i++)
		plain_qp_post_recv(&end, &slots->in[i], sizeof(slots->in[i]));
	plain_qp_connect_to_peer(&end);
	if (!is_receiver)
		run_sender(seconds);
	while (is_receiver && receive())
		if (received % BURST == 0)
			send_count(sent);
	peer_finish();
	return EXIT_SUCCESS;
}
