/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Waiting for events as programs do: with signals, threads and descriptors. */

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "rig.h"

enum {
	A_WHILE_US = 50000
};

TestSuite(events, .init = rig_start, .timeout = RIG_TIMEOUT);

static atomic_int alarms;

static int
get_cq_event(void)
{
	struct ibv_cq *cq;
	void *cq_context;
	int ret = ibv_get_cq_event(rig.channel, &cq, &cq_context);

	CHECK(ret != 0 || (cq == rig.cq && cq_context == &rig));
	return ret;
}

static void
cause_cq_event(void)
{
	CHECK(ibv_req_notify_cq(rig.cq, 0) == 0);
	CHECK(rig_write(rig.mr->rkey) == 0);
}

static bool
is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){fd, POLLIN}, 1, milliseconds) == 1;
}

Test(events, descriptors_are_readable_while_an_event_waits)
{
	struct ibv_async_event event;

	fcntl(rig.channel->fd, F_SETFL, O_NONBLOCK);
	fcntl(rig.context->async_fd, F_SETFL, O_NONBLOCK);
	cr_assert(get_cq_event() == -1 && errno == EAGAIN);
	cr_assert(ibv_get_async_event(rig.context, &event) == -1 && errno == EAGAIN);

	cause_cq_event();
	cr_assert(is_readable(rig.channel->fd, -1));
	cr_assert_eq(get_cq_event(), 0);
	cr_assert_not(is_readable(rig.channel->fd, 0));

	cr_assert_eq(rig_write(~rig.mr->rkey), 0);
	cr_assert(is_readable(rig.context->async_fd, -1));
	cr_assert_eq(ibv_get_async_event(rig.context, &event), 0);
	cr_assert(event.event_type == IBV_EVENT_QP_ACCESS_ERR && event.element.qp == rig.qp);
}

static void
count_alarm(int signal)
{
	alarms += signal == SIGALRM;
}

static void
start_alarms(int flags)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_alarm, .sa_flags = flags}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
}

static void *
cause_event_after_alarms(void *arg)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
#ifdef __SANITIZE_THREAD__
	/* It puts off the handlers until the wait has ended. */
	usleep(10 * A_WHILE_US);
#else
	while (alarms < 5)
		usleep(1000);
#endif
	cause_cq_event();
	return arg;
}

Test(events, a_wait_survives_signals_that_restart)
{
	pthread_t thread;

	pthread_create(&thread, NULL, cause_event_after_alarms, NULL);
	start_alarms(SA_RESTART);
	cr_assert_eq(get_cq_event(), 0);
	pthread_join(thread, NULL);
}

Test(events, other_signals_end_a_wait)
{
	start_alarms(0);
	CHECK(get_cq_event() == -1 && errno == EINTR);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *
wait_for_completion(void *arg)
{
	get_cq_event();
	return arg;
}

static void *
wait_for_async_event(void *arg)
{
	ibv_get_async_event(rig.context, &(struct ibv_async_event){0});
	return arg;
}

static void
cancel(pthread_t thread)
{
	void *result;

	pthread_cancel(thread);
	pthread_join(thread, &result);
	cr_assert_eq(result, PTHREAD_CANCELED);
}

Test(events, a_wait_can_be_cancelled)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_for_completion, NULL);
	usleep(A_WHILE_US);
	cancel(thread);
	cause_cq_event();
	cr_assert_eq(get_cq_event(), 0);
}

Test(events, a_device_can_be_closed_under_a_wait)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_for_async_event, NULL);
	usleep(10 * A_WHILE_US);
	cr_assert_eq(ibv_close_device(rig.context), 0);
	cancel(thread);
}

/* Only for --udp in a network namespace, where port 4791 is this process's own. */
TestSuite(udp_events, .init = rig_start, .timeout = RIG_TIMEOUT);

enum {
	DATAGRAMS = 2000,
	DATAGRAMS_PER_BURST = 100,
	MOST_ROUNDS = 200,
};

static void
send_datagrams(void)
{
	const struct sockaddr_in to = {AF_INET, htons(4791), {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	CHECK(connect(fd, (const struct sockaddr *)&to, sizeof(to)) == 0);
	for (unsigned int i = 0; i < DATAGRAMS; i++) {
		CHECK(send(fd, rig.memory, 64, 0) == 64);
		if (i % DATAGRAMS_PER_BURST == 0)
			usleep(1000);
	}
	close(fd);
}

static void *
wait_and_succeed(void *id)
{
	*(_Atomic pid_t *)id = gettid();
	CHECK(get_cq_event() == 0);
	return NULL;
}

/* Whether it sleeps in a read of its events, and so does not watch the UDP socket. */
static bool
reads_events(pid_t thread)
{
	char text[128];
	FILE *file;

	snprintf(text, sizeof(text), "/proc/self/task/%d/syscall", thread);
	file = fopen(text, "r");
	CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL && fclose(file) == 0);
	return strtol(text, NULL, 10) == SYS_recvfrom;
}

/* Whenever it is awake, it would miss a signal that is meant to end its wait. */
Test(udp_events, datagrams_that_bring_no_event_soon_let_a_waiter_sleep)
{
	_Atomic pid_t id = 0;
	unsigned int rounds = 0;
	pthread_t thread;

	pthread_create(&thread, NULL, wait_and_succeed, &id);
	/* Only those count to which it beats the progress thread. */
	while (id == 0 || !reads_events(id)) {
		cr_assert_lt(rounds++, MOST_ROUNDS, "datagrams still wake it");
		send_datagrams();
	}
	cause_cq_event();
	pthread_join(thread, NULL);
}

static void *
tell_id_and_wait_for_async_event(void *id)
{
	*(_Atomic pid_t *)id = gettid();
	return wait_for_async_event(NULL);
}

Test(udp_events, a_wait_for_an_asynchronous_event_leaves_the_socket_alone)
{
	_Atomic pid_t id = 0;
	pthread_t thread;

	pthread_create(&thread, NULL, tell_id_and_wait_for_async_event, &id);
	for (unsigned int rounds = 0; id == 0 || !reads_events(id); rounds++) {
		cr_assert_lt(rounds, MOST_ROUNDS);
		usleep(A_WHILE_US);
	}
	cancel(thread);
}

Test(udp_events, a_device_can_be_closed_under_a_wait_for_a_completion)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_for_completion, NULL);
	usleep(10 * A_WHILE_US);
	cr_assert_eq(ibv_close_device(rig.context), 0);
	rig_start();
	send_datagrams();
	cause_cq_event();
	cr_assert_eq(get_cq_event(), 0);
	cancel(thread);
}

/* Raising the event and destroying its CQ each make a system call under a lock. */
static void *
work_while_cancelled(void *finished)
{
	pthread_cancel(pthread_self());
	cause_cq_event();
	CHECK(rig_completion().status == IBV_WC_SUCCESS);
	CHECK(ibv_destroy_qp(rig.qp) == 0 && ibv_destroy_cq(rig.cq) == 0);
	CHECK(ibv_destroy_comp_channel(rig.channel) == 0 && ibv_close_device(rig.context) == 0);
	*(bool *)finished = true;
	pthread_testcancel();
	return NULL;
}

Test(events, no_other_call_is_cancelled)
{
	bool finished = false;
	pthread_t thread;

	pthread_create(&thread, NULL, work_while_cancelled, &finished);
	cancel(thread);
	cr_assert(finished);
}

static atomic_bool acknowledging;

static void *
acknowledge_late(void *async_event)
{
	usleep(A_WHILE_US);
	acknowledging = true;
	if (async_event != NULL)
		ibv_ack_async_event(async_event);
	else
		ibv_ack_cq_events(rig.cq, 1);
	return NULL;
}

Test(events, destroying_a_cq_waits_for_acknowledgements)
{
	pthread_t thread;

	cause_cq_event();
	cr_assert_eq(get_cq_event(), 0);
	cr_assert_eq(ibv_destroy_cq(rig.cq), EBUSY, "its QP is a reason to fail, and at once");
	cr_assert_eq(ibv_destroy_qp(rig.qp), 0);
	pthread_create(&thread, NULL, acknowledge_late, NULL);
	cr_assert_eq(ibv_destroy_cq(rig.cq), 0);
	cr_assert(acknowledging);
	pthread_join(thread, NULL);
}

Test(events, destroying_a_qp_waits_for_acknowledgements)
{
	struct ibv_async_event event;
	pthread_t thread;

	cr_assert_eq(rig_write(~rig.mr->rkey), 0);
	cr_assert_eq(ibv_get_async_event(rig.context, &event), 0);
	pthread_create(&thread, NULL, acknowledge_late, &event);
	cr_assert_eq(ibv_destroy_qp(rig.qp), 0);
	cr_assert(acknowledging);
	pthread_join(thread, NULL);
}
