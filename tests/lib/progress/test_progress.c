/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Two members of a fabric, each with a progress thread, and a program that never polls a lane. */

#include <poll.h>
#include <unistd.h>

#include "base/doorbell.h"
#include "drivers/net_rdma/ports/fabric/members.h"
#include "progress/progress.h"
#include "support/log.h"

#define PATIENCE SECONDS(30)

static struct node nodes[2];

static void
start_with(const char *devargs)
{
	log_capture();
	for (struct node *node = nodes; node < nodes + RTE_DIM(nodes); node++) {
		node->dev = made(prdma_net_create(fabric_devargs("fabric", devargs)));
		node->ctx = made(prdma_open_device(node->dev, NULL));
		node->pd = made(prdma_alloc_pd(node->ctx));
		must(progress_start(node->dev));
	}
	a = member_endpoint(&nodes[0], IBV_QPT_RC, LOOPBACK);
	b = member_endpoint(&nodes[1], IBV_QPT_RC, LOOPBACK);
	a->attr.timeout = b->attr.timeout = 16;
	endpoints_connect(a, b);
}

static void
stop(void)
{
	for (struct node *node = nodes; node < nodes + RTE_DIM(nodes); node++) {
		progress_stop(node->dev);
		remove_member(node);
	}
	free(a->memory);
	free(b->memory);
}

static void
post_and_leave(struct endpoint *end, struct ibv_send_wr *wr)
{
	post(end, wr);
	progress_posted(end->node->dev);
}

/* With "drives" it polls as a verbs program does; without, it only looks. */
static void
await_success(struct endpoint *end, bool drives)
{
	uint64_t limit = system_time(CLOCK_MONOTONIC) + PATIENCE;
	struct ibv_wc wc;
	int count;

	do {
		if (drives)
			progress_drive(end->node->dev);
		else
			usleep(100);
		count = prdma_poll_cq(end->cq, 1, &wc);
		if (drives)
			progress_leave(end->node->dev,
				       count != 0 ? PROGRESS_WORKING : PROGRESS_POLLING);
	} while (count == 0 && system_time(CLOCK_MONOTONIC) < limit);
	cr_assert(count == 1 && wc.status == IBV_WC_SUCCESS, "%s", log_text());
}

static uint64_t
polls_of(const struct node *node)
{
	struct prdma_lane_status lane;

	must(prdma_query_lane(node->dev, 0, &lane, sizeof(lane)));
	return lane.polls;
}

TestSuite(threads_progress, .fini = stop);

Test(threads_progress, a_target_that_never_calls_is_written_and_read)
{
	start_with("direct=off");
	for (unsigned int i = 0; i < 100; i++) {
		fill(a->memory, 10000, i);
		post_and_leave(a, request(a, b, IBV_WR_RDMA_WRITE, 10000));
		await_success(a, true);
		memset(a->memory, 0, 10000);
		post_and_leave(a, request(a, b, IBV_WR_RDMA_READ, 10000));
		await_success(a, true);
		cr_assert_eq(a->memory[9999], (9999 + i) % 251);
	}
}

Test(threads_progress, what_a_program_posts_and_leaves_is_finished_for_it)
{
	start_with("direct=off");
	fill(a->memory, BUFFER_SIZE, 7);
	post_receive(b, 0, BUFFER_SIZE);
	post_and_leave(a, request(a, b, IBV_WR_SEND, BUFFER_SIZE));
	await_success(b, false);
	await_success(a, false);
	cr_assert_arr_eq(a->memory, b->memory, BUFFER_SIZE);
}

Test(threads_progress, a_program_that_stops_polling_without_a_word_is_taken_over_from)
{
	start_with("direct=off");
	for (unsigned int i = 0; i < 30; i++) {
		post_receive(b, 0, 8);
		for (unsigned int poll = 0; poll < 200 * i; poll++) {
			progress_drive(b->node->dev);
			progress_leave(b->node->dev, PROGRESS_POLLING);
		}
		post_and_leave(a, request(a, b, IBV_WR_SEND, 8));
		await_success(b, false);
		await_success(a, true);
	}
}

/* After such a spell, posts are held for a burst and ACKs for the next call. */
static void
play_ping_pong(unsigned int rounds)
{
	for (unsigned int i = 0; i < 2 * rounds; i++) {
		struct endpoint *from = i % 2 == 0 ? a : b, *to = i % 2 == 0 ? b : a;

		post_receive(to, 0, 8);
		post_and_leave(from, request(from, to, IBV_WR_SEND, 8));
		await_success(to, true);
		progress_drive(to->node->dev);
		progress_leave(to->node->dev, PROGRESS_POLLING);
		await_success(from, true);
	}
}

Test(threads_progress, what_is_left_for_a_next_call_that_never_comes_is_sent_all_the_same)
{
	start_with("direct=off");
	for (unsigned int posts = 1; posts < 24; posts++) {
		play_ping_pong(30);
		for (unsigned int i = 0; i < posts; i++) {
			post_receive(b, 0, 8);
			post_and_leave(a, request(a, b, IBV_WR_SEND, 8));
		}
		for (unsigned int i = 0; i < posts; i++)
			await_success(b, true);
		for (unsigned int i = 0; i < posts; i++)
			await_success(a, false);
	}
}

/* Polls, always getting to the doorbell before the thread, until it is trusted to come back. */
static void
earn_trust(struct prdma_device *dev)
{
	uint64_t limit = system_time(CLOCK_MONOTONIC) + PATIENCE;

	do {
		cr_assert_lt(system_time(CLOCK_MONOTONIC), limit);
		atomic_store(dev->sharing->ops->doorbell(dev->sharing), DOORBELL_RUNG);
		progress_drive(dev);
		progress_leave(dev, PROGRESS_POLLING);
		doorbell_wake(dev->sharing->ops->doorbell(dev->sharing));
	} while (!progress_expects_return(dev));
}

Test(threads_progress, held_posts_leave_before_their_qp_ends)
{
	const unsigned int posts = 8;

	start_with("direct=off");
	post_and_leave(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	await_success(a, true);
	for (unsigned int i = 0; i < posts; i++)
		post_receive(b, 0, 8);
	earn_trust(a->node->dev);
	for (unsigned int i = 0; i < posts; i++)
		post_and_leave(a, request(a, b, IBV_WR_SEND, 8));
	progress_send_due(a->node->dev);
	endpoint_set_state(a, IBV_QPS_ERR);
	for (unsigned int i = 0; i < posts; i++)
		await_success(b, false);
}

/* How many completions a program may take without a drive, at half a tick for each. */
static unsigned int
polls_without_a_drive(struct prdma_device *dev)
{
	unsigned int polls = 0;

	earn_trust(dev);
	while (progress_can_wait(dev))
		continue;
	progress_drive(dev);
	progress_leave(dev, PROGRESS_WORKING);
	for (; progress_can_wait(dev); polls++) {
		progress_leave(dev, PROGRESS_WORKING);
		usleep(500);
	}
	return polls;
}

Test(threads_progress, a_program_that_is_slow_over_its_completions_still_answers_its_peers)
{
	uint64_t limit = system_time(CLOCK_MONOTONIC) + PATIENCE;

	start_with("direct=off");
	/* On a busy machine the thread may get no turn in time, so one success will do. */
	while (polls_without_a_drive(b->node->dev) > 32)
		cr_assert_lt(system_time(CLOCK_MONOTONIC), limit);
}

Test(threads_progress, timers_fire_while_nobody_calls)
{
	start_with("direct=off,delay=3000");
	post_and_leave(a, request(a, b, IBV_WR_SEND, 8));
	while (endpoint_stat(a, "rcvd_rnr_err") < 3)
		usleep(1000);
	post_receive(b, 0, 8);
	await_success(a, false);
}

Test(threads_progress, an_idle_device_is_not_polled)
{
	uint64_t limit = system_time(CLOCK_MONOTONIC) + PATIENCE, polls;

	start_with("direct=off");
	post_and_leave(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	await_success(a, true);
	do {
		cr_assert_lt(system_time(CLOCK_MONOTONIC), limit);
		polls = polls_of(a->node) + polls_of(b->node);
		usleep(3 * LINK_CHECK_PERIOD / MICROSECONDS(1));
	} while (polls_of(a->node) + polls_of(b->node) != polls);
}
