/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Waiting for a completion channel, which begins with a busy poll. */

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "rig.h"

enum way {
	BY_GET_CQ_EVENT,
	BY_POLL,
	BY_PPOLL,
	BY_EPOLL_WAIT,
	BY_EPOLL_PWAIT,
	WAYS,
};

enum {
	ROUNDS = 400,
	SHORT_TIMEOUT_MS = 3,
};

static int epoll;

static void
set_blocking(bool blocks)
{
	CHECK(fcntl(channel->fd, F_SETFL, blocks ? 0 : O_NONBLOCK) == 0);
}

static void
open_epoll(void)
{
	epoll = epoll_create1(0);
	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, channel->fd,
			&(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = 7}}) == 0);
}

static int
wait_by(enum way way, int ms, const sigset_t *mask)
{
	struct timespec timeout = {ms / 1000, ms % 1000 * 1000000L};
	struct pollfd item = {channel->fd, POLLIN};
	struct epoll_event event = {0};
	int count = way == BY_POLL	 ? poll(&item, 1, ms) :
		    way == BY_PPOLL	 ? ppoll(&item, 1, &timeout, mask) :
		    way == BY_EPOLL_WAIT ? epoll_wait(epoll, &event, 1, ms) :
					   epoll_pwait(epoll, &event, 1, ms, mask);

	CHECK(count != 1 || item.revents == POLLIN || event.data.u64 == 7);
	return count;
}

static void
take_answer(enum way way, uint32_t id)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *cq_context;

	CHECK(way == BY_GET_CQ_EVENT || wait_by(way, PATIENCE_MS, NULL) == 1);
	CHECK(ibv_get_cq_event(channel, &cq, &cq_context) == 0 && cq == end.cq);
	ibv_ack_cq_events(cq, 1);
	CHECK(ibv_poll_cq(cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS && wc.imm_data == id);
	post_receive(&end, part_of(mr, 0, 8), 0);
}

/* Now and then it comes just as the other gives up and sleeps. */
static void
ask(uint32_t id)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = id}, *bad;

	if (id % 4 == 0)
		usleep(id / 4 % 40);
	wr.send_flags = IBV_SEND_SOLICITED | IBV_SEND_SIGNALED;
	CHECK(ibv_req_notify_cq(end.cq, 1) == 0 && ibv_post_send(end.qp, &wr, &bad) == 0);
}

/* Each answer is one event, whether it is handed over or sent, and is never found twice. */
CASE(one_event_for_each_answer)
{
	struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC, .cap = {END_DEPTH, END_DEPTH, 1, 1}};
	struct end sending = {0};

	alarm(PATIENCE_MS / 1000 * 3);
	open_epoll();
	init.recv_cq = end.cq = ibv_create_cq(context, END_DEPTH, NULL, channel, 0);
	init.send_cq = sending.cq = ibv_create_cq(context, END_DEPTH, NULL, NULL, 0);
	end.qp = ibv_create_qp(pd, &init);
	CHECK(end.qp != NULL);
	end_connect(&end, exchange((struct card){.qpn = end.qp->qp_num}), patient);
	post_receive(&end, part_of(mr, 0, 8), 0);
	CHECK(ibv_req_notify_cq(end.cq, 1) == 0);
	set_blocking(true);
	meet();
	for (uint32_t id = 0; id < WAYS * ROUNDS; id++) {
		if (!target)
			take_answer(id / ROUNDS, id);
		ask(id);
		if (target)
			take_answer(id / ROUNDS, id);
		expect_on(&sending, 0, IBV_WC_SUCCESS);
	}
	meet();
	set_blocking(false);
	CHECK(!is_readable(channel->fd, 0));
	CHECK(ibv_get_cq_event(channel, &(struct ibv_cq *){0}, &(void *){0}) != 0 &&
	      errno == EAGAIN);
	end_destroy(&end);
	end_destroy(&sending);
	close(epoll);
}

static void
ignore(int signal __attribute__((unused)))
{
}

CASE(waits_keep_timeouts_and_signals)
{
	static const struct timespec bad_timeouts[] = {{-1, 5000000}, {1, -1}, {0, 1000000000}};
	sigset_t none, one;

	start(patient);
	/* First, while the thread's budget for looking is whole. */
	for (unsigned int i = 0; i < sizeof(bad_timeouts) / sizeof(bad_timeouts[0]); i++) {
		struct pollfd ready = {partner, POLLOUT};

		CHECK(ibv_req_notify_cq(end.cq, 0) == 0);
		CHECK(ppoll(&ready, 1, &bad_timeouts[i], NULL) == -1 && errno == EINVAL);
	}
	open_epoll();
	sigemptyset(&none);
	sigemptyset(&one);
	sigaddset(&one, SIGUSR1);
	CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
	CHECK(pthread_sigmask(SIG_BLOCK, &one, NULL) == 0);
	for (enum way way = BY_POLL; way < WAYS; way++) {
		uint64_t before = now_ms();

		CHECK(ibv_req_notify_cq(end.cq, 0) == 0 &&
		      wait_by(way, SHORT_TIMEOUT_MS, &none) == 0);
		CHECK(now_ms() - before >= SHORT_TIMEOUT_MS);
		if (way != BY_PPOLL && way != BY_EPOLL_PWAIT)
			continue;
		CHECK(raise(SIGUSR1) == 0 && ibv_req_notify_cq(end.cq, 0) == 0);
		CHECK(wait_by(way, PATIENCE_MS, &none) == -1 && errno == EINTR);
	}
	close(epoll);
	CHECK(ibv_req_notify_cq(end.cq, 0) == 0 &&
	      wait_by(BY_EPOLL_WAIT, PATIENCE_MS, NULL) == -1 && errno == EBADF);
	meet();
}

static void *
take_events(void *unused __attribute__((unused)))
{
	struct ibv_cq *cq;

	while (ibv_get_cq_event(channel, &cq, &(void *){0}) == 0)
		ibv_ack_cq_events(cq, 1);
	fail("the wait has failed");
}

/* The thread is still looking at the CQ's shared memory when that goes. */
CASE(cq_destroyed_under_a_waiter)
{
	pthread_t waiter;

	set_blocking(true);
	CHECK(pthread_create(&waiter, NULL, take_events, NULL) == 0);
	for (unsigned int round = 0; round < 100; round++) {
		start(patient);
		post_receive(&end, part_of(mr, 0, 8), 0);
		CHECK(ibv_req_notify_cq(end.cq, 0) == 0);
		meet();
		if (target)
			perform(IBV_WR_SEND, 0, 8, 0);
		else
			expect(0, IBV_WC_SUCCESS);
		end_destroy(&end);
	}
	CHECK(pthread_cancel(waiter) == 0 && pthread_join(waiter, NULL) == 0);
	CHECK(!is_readable(channel->fd, 0));
}
