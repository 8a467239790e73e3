/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Troubles that users of other connection managers have reported. */

#include "side.h"
#include "support/alloc_faults.h"
#include "tap.h"

TestSuite(cm_field_reports, .fini = sides_stop, .timeout = 120);

/* How long a SEND takes whose receive is posted just after the first RNR NAK. */
static uint64_t
time_one_rnr(void)
{
	uint64_t start = sim.now;

	post(&client.end, request(&client.end, &server.end, IBV_WR_SEND, 8));
	sim_settle();
	post_receive(&server.end, 0, 8);
	expect_completion(&client.end, IBV_WC_SUCCESS);
	expect_completion(&server.end, IBV_WC_SUCCESS);
	return sim.now - start;
}

Test(cm_field_reports, the_default_rnr_wait_is_the_longest_and_shows, .init = sides_open)
{
	uint64_t waited;

	sides_connect();
	cr_assert_geq(time_one_rnr(), MICROSECONDS(655360));
	cr_assert_eq(endpoint_stat(&client.end, "rnr_wait_us"), 655360);

	MUST(prdma_modify_qp(server.end.qp, &(struct ibv_qp_attr){.min_rnr_timer = 12},
			     IBV_QP_MIN_RNR_TIMER));
	waited = time_one_rnr();
	cr_assert(waited >= MICROSECONDS(640) && waited < MILLISECONDS(1));
	cr_assert_eq(endpoint_stat(&client.end, "rnr_wait_us"), 655360 + 640);
}

static unsigned int reads_out, most_reads_out;

static bool
count_reads(struct node *from __rte_unused, struct rte_mbuf *frame)
{
	uint8_t opcode = *rte_pktmbuf_mtod_offset(frame, uint8_t *, AT_BTH);

	reads_out += (opcode == 0x0c) - (opcode == 0x10);
	most_reads_out = RTE_MAX(most_reads_out, reads_out);
	return true;
}

Test(cm_field_reports, reads_keep_to_the_depth_that_was_accepted)
{
	sides_open_with("", "max_qp_rd_atom=64");
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client,
		     &(struct rdma_conn_param){.responder_resources = 128, .initiator_depth = 128});
	sides_finish_connecting(&(struct rdma_conn_param){.responder_resources = 4});
	sim.filter = count_reads;
	for (unsigned int i = 0; i < 64; i++)
		post(&client.end, request(&client.end, &server.end, IBV_WR_RDMA_READ, 64));
	for (unsigned int i = 0; i < 64; i++)
		expect_completion(&client.end, IBV_WC_SUCCESS);
	cr_assert_eq(most_reads_out, 4);

	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client,
		     &(struct rdma_conn_param){.responder_resources = 128, .initiator_depth = 128});
	sides_finish_connecting(NULL);
	cr_assert(side_qp_attr(&client).max_rd_atomic == 64 &&
		  side_qp_attr(&server).max_rd_atomic == 64);
}

Test(cm_field_reports, each_rnr_retry_count_governs_the_peers_sends, .init = sides_open)
{
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, &(struct rdma_conn_param){.rnr_retry_count = 0});
	sides_finish_connecting(&(struct rdma_conn_param){.rnr_retry_count = 7});
	time_one_rnr();
	post(&server.end, request(&server.end, &client.end, IBV_WR_SEND, 8));
	expect_completion(&server.end, IBV_WC_RNR_RETRY_EXC_ERR);
}

static void
connect_write_and_disconnect(unsigned int round)
{
	sides_connect();
	memcpy(client.end.memory, &round, sizeof(round));
	post(&client.end, request(&client.end, &server.end, IBV_WR_RDMA_WRITE, sizeof(round)));
	expect_completion(&client.end, IBV_WC_SUCCESS);
	MUST(memcmp(server.end.memory, &round, sizeof(round)));
	MUST(prdma_cm_disconnect(client.id));
	side_expect(&server, DISCONNECTED);
	side_expect(&client, DISCONNECTED);
	side_clear(&client);
	side_clear(&server);
}

Test(cm_field_reports, ten_thousand_connections_leave_nothing_behind)
{
	const unsigned int rounds = 10000 / SHORTENED;
	long blocks;

	/* So few QP numbers that each comes round again within time-wait. */
	sides_open_with("max_qp=16", "max_qp=16");
	connect_write_and_disconnect(0);
	sides_expect_rest();
	blocks = alloc_live();

	for (unsigned int i = 1; i < rounds; i++)
		connect_write_and_disconnect(i);
	cr_assert_gt(side_stat(&server, "orphans"), 1000);
	sides_expect_rest();
	expect_cm_stat(&server, "established", rounds);
	expect_cm_stat(&client, "rejects_received", 0);
	expect_cm_stat(&client, "retries", 0);
	cr_assert_eq(prdma_res_count(client.end.node->dev, PRDMA_RES_CM_ID), 0);
	cr_assert_eq(prdma_res_count(server.end.node->dev, PRDMA_RES_CM_ID), 1);
	cr_assert_eq(alloc_live(), blocks, "%ld blocks more", alloc_live() - blocks);
}

Test(cm_field_reports, a_client_before_its_server_is_rejected_and_may_try_again, .init = sides_open)
{
	MUST(prdma_cm_destroy_id(server_listener));
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, 8, "192.0.2.2:7174 has no listener");
	expect_cm_stat(&server, "connections", 0);
	side_listen(&server, RDMA_PS_TCP, SERVER_IP, SERVER_PORT, 0);
	sides_connect();
}

Test(cm_field_reports, silence_makes_a_connect_unreachable, .init = sides_open)
{
	uint64_t start;

	tap.lost_kinds = EVERY_KIND;
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	start = sim.now;
	side_connect(&client, NULL);
	side_expect_end(&client, UNREACHABLE, -ETIMEDOUT, "UDP port 4791");
	cr_assert(sim.now - start >= 16 * RESPONSE_TIME && sim.now - start < 20 * RESPONSE_TIME);
	cr_assert_eq(tap_count(KIND(REQ)), 16);
	expect_cm_stat(&client, "retries", 15);
	expect_cm_stat(&client, "timeouts", 1);

	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	MUST(prdma_cm_set_option(client.id, PRDMA_CM_RESPONSE_TIMEOUT, 10));
	MUST(prdma_cm_set_option(client.id, PRDMA_CM_RETRIES, 2));
	start = sim.now;
	side_connect(&client, NULL);
	side_expect(&client, UNREACHABLE);
	cr_assert_eq((sim.now - start) / (UINT64_C(4096) << 10), 3);
	sides_expect_rest();
}

Test(cm_field_reports, silence_makes_a_disconnect_time_out, .init = sides_open)
{
	sides_connect();
	tap.lost_kinds = EVERY_KIND;
	MUST(prdma_cm_disconnect(client.id));
	side_expect_end(&client, DISCONNECTED, -ETIMEDOUT, "never answered");
	side_expect(&client, TIMEWAIT_EXIT);
	cr_assert_eq(tap_count(KIND(DREQ)), 16);
	expect_cm_stat(&client, "connections", 0);
}
