/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each condition of a QP, provoked. */

#include <rte_ethdev.h>

#include "drivers/net_rdma/frames.h"
#include "drivers/net_rdma/shortcuts.h"

TestSuite(diagnosis, .fini = endpoints_stop, .timeout = 60);

enum {
	WELL,
	TROUBLED,
};

static struct prdma_qp_status
status_of(const struct endpoint *end)
{
	struct prdma_qp_status status;

	must(prdma_query_qp_status(end->qp, &status, sizeof(status)));
	return status;
}

static struct prdma_qp_status
expect_condition(const struct endpoint *end, const char *name, bool troubled, const char *words)
{
	struct prdma_qp_status status = status_of(end);

	cr_assert_str_eq(status.condition, name, "%s, not %s: %s", status.condition, name,
			 status.reason);
	cr_assert_eq(status.troubled, troubled);
	cr_assert_not_null(strstr(status.reason, words), "\"%s\" lacks \"%s\"", status.reason,
			   words);
	cr_assert(!troubled || status.advice[0] != '\0');
	cr_assert_lt(strlen(status.advice), sizeof(status.advice) - 1, "%s", status.advice);
	return status;
}

static void
start_send(uint32_t length)
{
	post(a, request(a, a, IBV_WR_SEND, length));
	sim_settle();
}

Test(diagnosis, a_healthy_life, .init = pair_open)
{
	expect_condition(a, "unconnected", WELL, "in RESET");
	must(endpoint_try_rtr(b, 0, prdma_qp_num(a->qp)));
	sim_settle();
	expect_condition(b, "unheard", WELL, "in RTR");
	pair_renew();
	expect_condition(a, "idle", WELL, "nothing to send");
	expect_traffic(a, b);
	expect_condition(a, "moving", WELL, "nothing is wrong");
	expect_condition(b, "moving", WELL, "nothing is wrong");
	sim_run_for(SECONDS(2));
	expect_condition(a, "idle", WELL, "nothing is arriving");
	endpoint_set_state(a, IBV_QPS_SQD);
	start_send(8);
	expect_condition(a, "paused", WELL, "1 are queued");
	endpoint_set_state(a, IBV_QPS_ERR);
	expect_condition(a, "stopped", WELL, "error state");
}

static void
expect_no_alarm(struct endpoint *from, struct endpoint *to, struct ibv_send_wr *wr)
{
	sim_run_for(SECONDS(1));
	post_receive(to, 0, BUFFER_SIZE);
	post(from, wr);
	do {
		cr_assert_not(status_of(from).troubled, "%s", status_of(from).reason);
		cr_assert_not(status_of(to).troubled, "%s", status_of(to).reason);
	} while (sim_step());
	expect_completion(from, IBV_WC_SUCCESS);
	sim_run_for(SECONDS(2));
	cr_assert_eq(expect_condition(from, "idle", WELL, "").packets_in_flight, 0);
	expect_condition(to, "idle", WELL, "");
}

Test(diagnosis, healthy_traffic_raises_no_alarm, .init = pair_connect)
{
	struct endpoint *uc = open_typed(a->node, IBV_QPT_UC), *ud = open_ud(a->node, 0);
	struct endpoint *uc_peer = open_typed(b->node, IBV_QPT_UC), *ud_peer = open_ud(b->node, 0);

	expect_no_alarm(a, b, request(a, b, IBV_WR_SEND, 400000));
	expect_no_alarm(a, b, request(a, b, IBV_WR_RDMA_WRITE, 400000));
	expect_no_alarm(a, b, request(a, b, IBV_WR_RDMA_READ, 400000));
	expect_no_alarm(a, b, request(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD, 8));
	endpoints_connect(uc, uc_peer);
	expect_no_alarm(uc, uc_peer, request(uc, uc_peer, IBV_WR_SEND, 100000));
	expect_no_alarm(
		ud, ud_peer,
		datagram(ud, endpoint_ah(aim(ud, "192.0.2.2", 0)), prdma_qp_num(ud_peer->qp), 100));
}

Test(diagnosis, a_next_hop_that_is_about_to_answer_raises_no_alarm, .init = pair_open)
{
	endpoint_connect_to(b, 0, prdma_qp_num(a->qp));
	endpoint_connect_to(a, 1, prdma_qp_num(b->qp));
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	while (sim_step())
		cr_assert_not(status_of(a).troubled, "%s", status_of(a).reason);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(diagnosis, a_failure_is_told_at_both_ends, .init = pair_connect)
{
	carry_out(request_at(IBV_WR_RDMA_WRITE, 8, 8, b->key + 1), IBV_WC_REM_ACCESS_ERR);
	cr_assert(strstr(expect_condition(a, "failed", TROUBLED, "refused access").advice, "rkey"));
	expect_condition(b, "failed", TROUBLED, "key");
	pair_renew();
	cr_assert_not(status_of(a).troubled || status_of(b).troubled);
}

Test(diagnosis, a_lane_that_is_not_polled, .init = pair_open)
{
	endpoint_connect_to(a, 1, prdma_qp_num(b->qp));
	expect_condition(a, "not_polled", TROUBLED, "has never been polled");
	sim_settle();
	sim.now += SECONDS(3);
	expect_condition(a, "not_polled", TROUBLED, "last polled 3 s ago");
}

Test(diagnosis, a_link_that_is_down, .init = pair_connect)
{
	cr_assert_eq(rte_eth_dev_set_link_down(a->node->port), 0);
	sim_run_for(MILLISECONDS(250));
	expect_condition(a, "link_down", TROUBLED, "link is down");
}

Test(diagnosis, a_next_hop_that_does_not_answer, .init = pair_open)
{
	struct endpoint *ud = open_ud(a->node, 0);

	endpoint_connect_to(a, 76, 17);
	post(ud, datagram(ud, endpoint_ah(aim(ud, "192.0.2.78", 0)), 17, 8));
	start_send(8);
	sim_run_for(MILLISECONDS(250));
	expect_condition(a, "no_neighbour", TROUBLED, "no ARP answer from 192.0.2.77");
	expect_condition(ud, "no_neighbour", TROUBLED, "no ARP answer from 192.0.2.78");
}

Test(diagnosis, a_lane_without_buffers, .init = pair_connect)
{
	static struct rte_mbuf *hoard[2048];
	unsigned int count = 0;

	while ((hoard[count] = rte_pktmbuf_alloc(a->node->pool)) != NULL)
		count++;
	a->node->tx_blocked = true;
	a->attr.timeout = 0;
	pair_renew();
	post(a, request(a, b, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
	sim_run_for(MILLISECONDS(20));
	expect_condition(a, "no_buffer", TROUBLED, "no mbuf");
	rte_pktmbuf_free_bulk(hoard, count);
	a->node->tx_blocked = false;
	expect_completion(a, IBV_WC_SUCCESS);
	expect_condition(a, "moving", WELL, "");
}

Test(diagnosis, a_missing_receive_is_told_at_both_ends, .init = pair_connect)
{
	start_send(8);
	expect_condition(a, "rnr_wait", TROUBLED, "192.0.2.2 has no receive posted");
	expect_condition(a, "rnr_wait", TROUBLED, "0.64 ms");
	expect_condition(b, "no_receive", TROUBLED, "192.0.2.1 is sending to it");
	post_receive(b, 0, 8);
	cr_assert_eq(expect_condition(b, "moving", WELL, "").receives_posted, 1);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_condition(a, "moving", WELL, "");
}

Test(diagnosis, a_silent_peer_is_retried, .init = script_open)
{
	struct prdma_qp_status status;

	a->attr.timeout = 12; /* 16.8 ms */
	script_connect();
	start_send(3000);
	post(a, request(a, a, IBV_WR_RDMA_READ, 8));
	sim_run_for(MILLISECONDS(35));
	cr_assert_eq(expect_condition(a, "moving", WELL, "").retries, 2);
	sim_run_for(MILLISECONDS(5));
	status = expect_condition(a, "retrying", TROUBLED, "PSN 256, which is on retry 2 of 7");
	cr_assert_not_null(strstr(status.advice, "never answered"));
	cr_assert(status.acked_psn == FIRST_PSN && status.next_psn == FIRST_PSN + 4);
	cr_assert(status.sends_queued == 2 && status.sends_in_flight == 2);
	cr_assert(status.packets_in_flight == 4 && status.fetches_in_flight == 1);
	cr_assert(status.retries == 2 && has_address_at(&status.peer, 12, "192.0.2.2"));
}

Test(diagnosis, without_a_timeout_it_is_only_unanswered, .init = script_open)
{
	a->attr.timeout = 0;
	script_connect();
	start_send(8);
	expect_condition(a, "moving", WELL, "");
	sim_run_for(MILLISECONDS(300));
	cr_assert(strstr(expect_condition(a, "unanswered", TROUBLED, "PSN 256 for 300 ms").advice,
			 "give it a timeout"));
}

Test(diagnosis, a_gap_in_the_sequence, .init = script_connect)
{
	script_send(OP_WRITE_ONLY, FIRST_PSN + 5);
	sim_run_for(MILLISECONDS(15));
	script_send(OP_WRITE_ONLY, FIRST_PSN + 6);
	expect_condition(a, "moving", WELL, "");
	sim_run_for(MILLISECONDS(10));
	cr_assert(strstr(expect_condition(a, "out_of_sequence", TROUBLED, "for PSN 256").advice,
			 "rq_psn"));
	script_send(OP_WRITE_ONLY, FIRST_PSN);
	expect_condition(a, "moving", WELL, "");
}

Test(diagnosis, light_loss_is_never_trouble, .init = pair_connect)
{
	uint64_t end = sim.now + MILLISECONDS(60);

	sim.faults.loss = 3;
	while (sim.now < end) {
		struct ibv_wc wc;

		post(a, request(a, b, IBV_WR_RDMA_WRITE, 16384));
		for (; prdma_poll_cq(a->cq, 1, &wc) == 0; sim_step())
			if (status_of(a).troubled || status_of(b).troubled)
				cr_assert_fail("%s; %s", status_of(a).reason, status_of(b).reason);
		cr_assert_eq(wc.status, IBV_WC_SUCCESS);
	}
	cr_assert_gt(node_stat(b->node, "out_of_seq_request"), 0);
}

static void
send_damaged(void)
{
	struct raw_frame *frame = script_build(&(struct script_packet){OP_WRITE_ONLY, FIRST_PSN});

	frame->bytes[frame->len - 1] ^= 1;
	script_inject(frame);
}

Test(diagnosis, a_drop_stands_until_something_good_comes_and_then_fades, .init = script_connect)
{
	send_damaged();
	sim_run_for(SECONDS(11));
	expect_condition(a, "dropping", TROUBLED, "(drop_bad_icrc), because their ICRC is wrong");
	script_send(OP_READ, FIRST_PSN, .addr = (uintptr_t)a->memory, .rkey = a->key, .length = 8);
	expect_condition(a, "moving", WELL, "");
	send_damaged();
	expect_condition(a, "dropping", TROUBLED, "drop_bad_icrc");
	sim_run_for(SECONDS(11));
	expect_condition(a, "idle", WELL, "");
}

Test(diagnosis, each_kind_of_drop_is_named, .init = script_open)
{
	struct endpoint *ud = open_ud(a->node, 0);
	uint32_t qpn = prdma_qp_num(ud->qp);
	struct script_packet send = {OP_SEND_ONLY, FIRST_PSN};

	script_inject(script_build(&send));
	expect_condition(a, "dropping", TROUBLED, "drop_qp_state");
	script_connect();
	expect_condition(a, "idle", WELL, "");
	script_inject(roce_between("192.0.2.9", "192.0.2.1", script_build(&send)));
	expect_condition(a, "dropping", TROUBLED, "drop_wrong_peer");
	script_inject(ud_frame(prdma_qp_num(a->qp), TEST_QKEY, 8));
	expect_condition(a, "dropping", TROUBLED, "drop_wrong_service");

	script_inject(ud_frame(qpn, TEST_QKEY + 1, 8));
	expect_condition(ud, "dropping", TROUBLED, "drop_bad_qkey");
	script_inject(ud_frame(qpn, TEST_QKEY, 8));
	expect_condition(ud, "dropping", TROUBLED, "drop_no_receive");
	post_receive(ud, 0, 8);
	script_inject(ud_frame(qpn, TEST_QKEY, 8));
	expect_condition(ud, "dropping", TROUBLED, "drop_receive_too_short");
	post_receive(ud, 0, 8 + GRH_LEN);
	script_inject(ud_frame(qpn, TEST_QKEY, 8));
	expect_condition(ud, "moving", WELL, "");
}
