/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Real threads again, on what lanes share with each other and with the program's sleepers. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "../shortcuts.h"
#include "sim/pollers.h"

TestSuite(threads_sharing, .init = pollers_start, .fini = pollers_stop, .timeout = 200);

static struct ibv_wc
wait_for_success(struct prdma_cq *cq)
{
	struct ibv_wc wc = wait_for(cq);

	if (wc.status != IBV_WC_SUCCESS)
		cr_assert_fail("%s", prdma_wc_status_str(wc.status));
	return wc;
}

Test(threads_sharing, each_receive_of_an_srq_is_taken_once_while_it_is_resized)
{
	enum {
		BATCH = 100,
		SIZE = 2048
	};
	struct prdma_srq *srq = made(srq_of_depth(polled_node->pd, BATCH));
	struct endpoint *senders[POLLED_LANES];

	a = senders[0] = open_on_lane(0, NULL, NULL);
	senders[1] = open_on_lane(1, a->cq, NULL);
	b = open_on_lane(1, NULL, srq);
	connect_both(senders[0], b);
	connect_both(senders[1], open_on_lane(0, b->cq, srq));
	for (unsigned int round = 0; round < 20; round++) {
		bool taken[BATCH] = {false};

		for (unsigned int lane = 0; lane < POLLED_LANES; lane++)
			memset(senders[lane]->memory, (int)(round * POLLED_LANES + lane), SIZE);
		for (size_t i = 0; i < BATCH; i++) {
			post(senders[i % POLLED_LANES],
			     request(senders[i % POLLED_LANES], b, IBV_WR_SEND, SIZE));
			post_receive(b, i * SIZE, SIZE);
		}
		must(prdma_modify_srq(srq, &(struct ibv_srq_attr){BATCH + round * 9},
				      IBV_SRQ_MAX_WR));
		must(prdma_resize_cq(b->cq, BATCH + round * 9));
		for (unsigned int i = 0; i < BATCH; i++) {
			struct ibv_wc wc = wait_for_success(b->cq);
			const struct endpoint *from = senders[wc.qp_num != prdma_qp_num(b->qp)];

			if (taken[wc.wr_id / SIZE] ||
			    memcmp(b->memory + wc.wr_id, from->memory, SIZE) != 0)
				cr_assert_fail("the receive at %lu went to two messages", wc.wr_id);
			taken[wc.wr_id / SIZE] = true;
			wait_for_success(a->cq);
		}
	}
}

/* Lane 0 binds the window, and lane 1 serves WRITEs through it. */
Test(threads_sharing, nothing_passes_a_window_once_another_lane_has_unbound_it)
{
	struct endpoint *binder = open_on_lane(0, NULL, NULL);
	struct prdma_mw *mw = made(prdma_alloc_mw(polled_node->pd, IBV_MW_TYPE_1));
	const struct ibv_mw_bind unbind = {0, IBV_SEND_SIGNALED};

	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(binder, open_on_lane(0, NULL, NULL));
	fill(a->memory, BUFFER_SIZE, 0);
	for (unsigned int round = 0; round < 20; round++) {
		struct prdma_mr *mr = made(prdma_reg_mr(polled_node->pd, b->memory, BUFFER_SIZE,
							ACCESS_ALL | IBV_ACCESS_MW_BIND));
		struct ibv_mw_bind bind = {0,
					   IBV_SEND_SIGNALED,
					   {prdma_mr_for_wr(mr), (uintptr_t)b->memory, BUFFER_SIZE,
					    IBV_ACCESS_REMOTE_WRITE}};
		uint64_t before = node_stat(polled_node, "rcvd_pkts");
		enum ibv_wc_status status;

		connect_both(a, b);
		must(prdma_bind_mw(binder->qp, mw, &bind));
		wait_for_success(binder->cq);
		post(a, request_at(IBV_WR_RDMA_WRITE, BUFFER_SIZE, (uintptr_t)b->memory,
				   prdma_mw_rkey(mw)));
		while (node_stat(polled_node, "rcvd_pkts") < before + 10)
			sched_yield();
		must(prdma_bind_mw(binder->qp, mw, &unbind));
		wait_for_success(binder->cq);
		memset(b->memory, UNTOUCHED, BUFFER_SIZE);

		status = wait_for(a->cq).status;
		cr_assert(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR);
		cr_assert(is_untouched(b->memory, BUFFER_SIZE));
		must(prdma_dereg_mr(mr));
		endpoint_set_state(a, IBV_QPS_RESET);
		endpoint_set_state(b, IBV_QPS_RESET);
		/* Packets of this round may still be on their way. */
		a->attr.sq_psn = b->attr.rq_psn += 0x10000;
	}
}

enum {
	MESSAGES = 300
};

/* The loop of ibv_get_cq_event(3). It would sleep for good if a wake-up were lost. */
static void *
sleep_for_messages(void *channel)
{
	for (unsigned int received = 0; received < MESSAGES;) {
		struct prdma_cq *cq;
		struct ibv_wc wc;

		must(prdma_get_cq_event(channel, &cq));
		must(prdma_ack_cq_events(cq, 1));
		must(prdma_req_notify_cq(cq, 0));
		for (; prdma_poll_cq(cq, 1, &wc) == 1; received++)
			post_receive(b, 0, 8);
	}
	return NULL;
}

Test(threads_sharing, a_thread_that_sleeps_on_a_channel_misses_nothing)
{
	struct prdma_cq_init_attr attr = {
		PRDMA_CQ_INIT_CHANNEL, 8,
		.channel = made(prdma_create_comp_channel(polled_node->ctx))};
	pthread_t sleeper;

	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, made(prdma_create_cq(polled_node->ctx, &attr)), NULL);
	connect_both(a, b);
	post_receive(b, 0, 8);
	must(prdma_req_notify_cq(b->cq, 0));
	must(pthread_create(&sleeper, NULL, sleep_for_messages, attr.channel));
	for (unsigned int i = 0; i < MESSAGES; i++) {
		post(a, request(a, b, IBV_WR_SEND, 8));
		if (i % 20 == 19)
			for (unsigned int j = 0; j < 20; j++)
				wait_for_success(a->cq);
	}
	must(pthread_join(sleeper, NULL));
}

Test(threads_sharing, an_aligned_write_of_8_bytes_is_never_seen_torn)
{
	const uint64_t every_byte = UINT64_MAX / 0xff;
	uint64_t *word;

	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(a, b);
	word = (uint64_t *)b->memory;
	for (unsigned int round = 0; round < 40; round++) {
		uint64_t value = 0, seen;

		for (unsigned int i = 1; i <= 100; i++) {
			struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 8);

			value = every_byte * (i + round % 2 * 100);
			wr->sg_list->addr = (uintptr_t)&value;
			wr->send_flags = IBV_SEND_INLINE | (i == 100 ? IBV_SEND_SIGNALED : 0);
			post(a, wr);
		}
		for (unsigned int looks = 1;
		     (seen = __atomic_load_n(word, __ATOMIC_ACQUIRE)) != value; looks++) {
			if (seen != every_byte * (seen & 0xff))
				cr_assert_fail("saw %#lx", seen);
			if (looks % 1000 == 0)
				sched_yield();
		}
		wait_for_success(a->cq);
	}
}
