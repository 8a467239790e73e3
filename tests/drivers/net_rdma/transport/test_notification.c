/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* CQs beyond polling: channels, resizing, timestamps, and what an overrun does to the sender. */

#include <fcntl.h>

#include "../shortcuts.h"

static struct prdma_comp_channel *channel;
static int fd;

static struct endpoint *
open_with_cq(struct node *node, uint32_t mask, uint32_t cqe)
{
	struct prdma_cq *cq = made(prdma_create_cq(
		node->ctx, &(struct prdma_cq_init_attr){mask, cqe, .channel = channel}));

	return endpoint_open(node, &(struct prdma_qp_init_attr){.send_cq = cq});
}

static void
start(void)
{
	struct node *node;

	sim_start(1);
	a = endpoint_open(sim_add_node(1, ""), NULL);
	node = sim_add_node(1, "");
	channel = made(prdma_create_comp_channel(node->ctx));
	fd = prdma_comp_channel_fd(channel);
	must(fcntl(fd, F_SETFL, O_NONBLOCK));
	b = open_with_cq(node, PRDMA_CQ_INIT_CHANNEL | PRDMA_CQ_INIT_TIMESTAMPS, 8);
	endpoints_connect(a, b);
}

TestSuite(notification, .init = start, .fini = endpoints_stop, .timeout = 60);

/* The receive's wr_id is "id". */
static void
deliver(enum ibv_wr_opcode opcode, unsigned int flags, size_t id)
{
	struct ibv_send_wr *wr = request(a, b, opcode, 3000);

	wr->send_flags |= flags;
	post_receive(b, id, 3000);
	carry_out(wr, IBV_WC_SUCCESS);
}

static void
take_notification(const struct prdma_cq *expected)
{
	struct prdma_cq *cq;

	cr_assert(is_readable(fd));
	must(prdma_get_cq_event(channel, &cq));
	cr_assert_eq(cq, expected);
}

static void
expect_no_notification(void)
{
	struct prdma_cq *cq;

	cr_assert_not(is_readable(fd));
	expect_refusal(prdma_get_cq_event(channel, &cq), EAGAIN, "no event");
}

Test(notification, arming_gives_one_event_for_the_next_completion)
{
	deliver(IBV_WR_SEND, 0, 0);
	must(prdma_req_notify_cq(b->cq, 0));
	must(prdma_req_notify_cq(b->cq, 0));
	sim_settle();
	expect_no_notification();

	deliver(IBV_WR_SEND, 0, 0);
	deliver(IBV_WR_SEND, 0, 0);
	take_notification(b->cq);
	expect_no_notification();

	must(prdma_req_notify_cq(b->cq, 0));
	post(b, request(b, a, IBV_WR_RDMA_WRITE, 8));
	sim_settle();
	take_notification(b->cq);
}

Test(notification, solicited_only_waits_for_the_flag_or_an_error)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM};

	for (unsigned int i = 0; i < RTE_DIM(opcodes); i++) {
		struct ibv_send_wr *own = request(b, a, IBV_WR_RDMA_WRITE, 8);

		must(prdma_req_notify_cq(b->cq, 1));
		own->send_flags |= IBV_SEND_SOLICITED;
		post(b, own);
		deliver(opcodes[i], 0, 0);
		expect_no_notification();
		deliver(opcodes[i], IBV_SEND_SOLICITED, 0);
		take_notification(b->cq);
	}
	must(prdma_req_notify_cq(b->cq, 1));
	post_receive(b, 0, 8);
	endpoint_set_state(b, IBV_QPS_ERR);
	take_notification(b->cq);
}

Test(notification, the_wider_of_two_armings_holds)
{
	for (int first = 0; first < 2; first++) {
		must(prdma_req_notify_cq(b->cq, first));
		must(prdma_req_notify_cq(b->cq, !first));
		deliver(IBV_WR_SEND, 0, 0);
		take_notification(b->cq);
	}
}

static void
notify_by_flush(struct endpoint *end)
{
	must(prdma_req_notify_cq(end->cq, 0));
	endpoint_set_state(end, IBV_QPS_ERR);
	post_receive(end, 0, 8);
}

Test(notification, a_cq_goes_only_once_its_events_are_acknowledged)
{
	struct endpoint *other = open_with_cq(b->node, PRDMA_CQ_INIT_CHANNEL, 8);

	endpoint_connect_to(other, 0, 99);
	for (unsigned int i = 0; i < 3; i++)
		notify_by_flush(b);
	notify_by_flush(other);
	take_notification(b->cq);
	take_notification(b->cq);
	must(prdma_destroy_qp(b->qp));

	expect_refusal(prdma_destroy_cq(b->cq), EBUSY, "2 event(s) taken but not acknowledged");
	expect_refusal(prdma_ack_cq_events(b->cq, 3), EINVAL, "fewer than 3");
	must(prdma_ack_cq_events(b->cq, 2));
	must(prdma_destroy_cq(b->cq));

	/* The event that was never taken went with its CQ; a refused destruction loses none. */
	expect_refusal(prdma_destroy_cq(other->cq), EBUSY, "users");
	take_notification(other->cq);
	expect_no_notification();
	must(prdma_ack_cq_events(other->cq, 1));
	expect_refusal(prdma_destroy_comp_channel(channel), EBUSY, "1 user");
	must(prdma_destroy_qp(other->qp));
	must(prdma_destroy_cq(other->cq));
	must(prdma_destroy_comp_channel(channel));
	cr_assert_eq(fcntl(fd, F_GETFD), -1);
}

Test(notification, misuse_is_refused)
{
	struct prdma_cq_init_attr attr = {PRDMA_CQ_INIT_CHANNEL, 1, .channel = channel};

	expect_null(prdma_create_cq(a->node->ctx, &attr), EINVAL, "another context");
	attr.channel = NULL;
	expect_null(prdma_create_cq(b->node->ctx, &attr), EINVAL, "needs a channel");
	expect_refusal(prdma_ack_cq_events(a->cq, 1), EINVAL, "channel");
	expect_refusal(prdma_poll_cq_timestamps(a->cq, 1, &(struct ibv_wc){0}, &(uint64_t){0}),
		       EINVAL, "PRDMA_CQ_INIT_TIMESTAMPS");
	expect_refusal(prdma_resize_cq(b->cq, 0), EINVAL, "cqe is 0");
}

Test(notification, resizing_keeps_completions_with_their_times)
{
	uint64_t began[21], times[20];
	struct ibv_wc wc[20];

	/* So that what waits wraps around the end of the ring. */
	for (size_t i = 0; i < 5; i++) {
		deliver(IBV_WR_SEND, 0, 0);
		expect_completion(b, IBV_WC_SUCCESS);
	}
	for (size_t i = 0; i < 20; i++) {
		if (i == 7) {
			expect_refusal(prdma_resize_cq(b->cq, 6), EINVAL, "holds 7 completions");
			cr_assert_eq(prdma_cq_size(b->cq), 8);
			must(prdma_resize_cq(b->cq, 7));
			must(prdma_resize_cq(b->cq, 20));
			cr_assert_eq(prdma_cq_size(b->cq), 20);
		}
		began[i] = sim.now;
		deliver(IBV_WR_SEND, 0, i);
	}
	began[20] = sim.now;
	cr_assert_eq(prdma_poll_cq_timestamps(b->cq, 20, wc, times), 20);
	for (size_t i = 0; i < 20; i++)
		cr_assert(wc[i].wr_id == i && times[i] >= began[i] && times[i] < began[i + 1]);
}

/* A CQ with a channel gets its completions at the end of a burst, and any other at once. */
static const uint32_t cq_masks[] = {0, PRDMA_CQ_INIT_CHANNEL};

static void
fill_a_new_cq(uint32_t mask)
{
	b = open_with_cq(b->node, mask, 2);
	pair_renew();
	deliver(IBV_WR_SEND, 0, 0);
	deliver(IBV_WR_SEND, 0, 1);
	post_receive(b, 2, 8);
}

Test(notification, the_message_that_overruns_a_cq_is_not_acknowledged)
{
	for (unsigned int i = 0; i < RTE_DIM(cq_masks); i++) {
		fill_a_new_cq(cq_masks[i]);
		expect_no_more_events(b->node);
		carry_out(request(a, b, IBV_WR_SEND, 8), IBV_WC_RETRY_EXC_ERR);
		expect_event_on(b->node, IBV_EVENT_CQ_ERR, b->cq);
		expect_event_on(b->node, IBV_EVENT_QP_FATAL, b->qp);
		expect_cause(b, "overran its 2 entries");
		expect_refusal(prdma_resize_cq(b->cq, 8), EINVAL, "has overrun");

		cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).wr_id, 0);
		cr_assert_eq(expect_completion(b, IBV_WC_SUCCESS).wr_id, 1);
		expect_refusal(prdma_poll_cq(b->cq, 1, &(struct ibv_wc){0}), EOVERFLOW, "overran");
	}
}

Test(notification, nor_is_it_by_the_nak_of_the_next_message)
{
	for (unsigned int i = 0; i < RTE_DIM(cq_masks); i++) {
		fill_a_new_cq(cq_masks[i]);
		post(a, request(a, b, IBV_WR_SEND, 8));
		carry_out(request_at(IBV_WR_RDMA_WRITE, 8, 0, b->key), IBV_WC_RETRY_EXC_ERR);
		expect_cause(b, "overran");
	}
}
