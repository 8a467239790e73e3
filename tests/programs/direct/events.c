/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Completion events, which the initiator raises in the target's channel. */

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "rig.h"

static void
expect_no_event(void)
{
	struct ibv_cq *cq;
	void *cq_context;

	CHECK(!is_readable(channel->fd, 0));
	CHECK(ibv_get_cq_event(channel, &cq, &cq_context) != 0 && errno == EAGAIN);
}

static void
send_to_armed(struct end *which)
{
	if (!target) {
		post_receive(which, part_of(mr, 0, 8), 0);
		CHECK(ibv_req_notify_cq(which->cq, 0) == 0);
	}
	meet();
	if (target) {
		post_request(which, IBV_WR_SEND, part_of(mr, 0, 8), 0, 0);
		expect_on(which, 0, IBV_WC_SUCCESS);
	}
	meet();
}

/* Its completion must be there at the first poll. */
static struct end *
take_event(void)
{
	struct ibv_cq *cq;
	void *cq_context;

	CHECK(is_readable(channel->fd, PATIENCE_MS));
	CHECK(ibv_get_cq_event(channel, &cq, &cq_context) == 0);
	ibv_ack_cq_events(cq, 1);
	CHECK(ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 1);
	return cq_context;
}

/* More than a datagram socket queues. */
CASE(many_events)
{
	struct end ends[80];

	for (unsigned int i = 0; i < COUNT_OF(ends); i++)
		connect_end(&ends[i], mr, 4, patient);
	for (unsigned int round = 0; round < 3; round++) {
		bool has_fired[COUNT_OF(ends)] = {0};

		for (unsigned int i = 0; i < COUNT_OF(ends); i++)
			send_to_armed(&ends[i]);
		for (unsigned int i = 0; !target && i < COUNT_OF(ends); i++) {
			bool *fired = &has_fired[take_event() - ends];

			CHECK(!*fired);
			*fired = true;
		}
		expect_no_event();
	}
	for (unsigned int i = 0; i < COUNT_OF(ends); i++)
		end_destroy(&ends[i]);
}

/* The socket is our own channel's, and its name is no secret. */
CASE(stray_datagrams)
{
	int stranger = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un name;
	socklen_t length = sizeof(name);
	uint8_t noise[64] = {0};

	start(patient);
	CHECK(stranger >= 0 && getsockname(channel->fd, (struct sockaddr *)&name, &length) == 0);
	for (size_t size = 0; size <= sizeof(noise); size++)
		CHECK(sendto(stranger, noise, size, 0, (struct sockaddr *)&name, length) ==
		      (ssize_t)size);
	close(stranger);
	expect_no_event();
	send_to_armed(&end);
	CHECK(target || take_event() == &end);
	expect_no_event();
}

CASE(unread_event)
{
	struct end other;

	start(patient);
	for (unsigned int keeps_one = 0; keeps_one < 2; keeps_one++) {
		connect_end(&other, mr, 4, patient);
		send_to_armed(&other);
		if (keeps_one)
			send_to_armed(&end);
		CHECK(target || is_readable(channel->fd, PATIENCE_MS));
		end_destroy(&other);
		CHECK(target || !keeps_one || take_event() == &end);
		expect_no_event();
	}
}

static void
die(int signal __attribute__((unused)))
{
	raise(SIGKILL);
}

/* The child has disarmed the CQ by then. */
CASE(killed_before_event)
{
	start(patient);
	post_receive(&end, part_of(mr, 0, 8), 0);
	CHECK(ibv_req_notify_cq(end.cq, 0) == 0);
	meet();
	if (!target)
		post_into_trap(IBV_WR_SEND, SYS_sendto, die);
	CHECK(reap_target() == SIGKILL);
	CHECK(take_event() == &end);
	expect_no_event();
}
