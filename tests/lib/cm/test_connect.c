/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What two ends agree on when they connect, and what the calls refuse. */

#include "cm/cm.h"
#include "side.h"
#include "tap.h"

TestSuite(cm_connect, .fini = sides_stop, .timeout = 60);

Test(cm_connect, it_works_whoever_moves_the_qps, .init = sides_open)
{
	for (unsigned int i = 0; i < 4; i++) {
		client.moves_qp = i & 1;
		server.moves_qp = i & 2;
		tap_start();
		sides_connect();
		sides_expect_traffic();

		post_receive(&client.end, 0, 1);
		MUST(prdma_cm_disconnect(client.id));
		cr_assert_eq(endpoint_state(&client.end),
			     client.moves_qp ? IBV_QPS_RTS : IBV_QPS_ERR);
		if (!client.moves_qp)
			expect_completion(&client.end, IBV_WC_WR_FLUSH_ERR);
		side_expect_end(&server, DISCONNECTED, 0, "has disconnected");
		side_expect_end(&client, DISCONNECTED, 0, "192.0.2.2:7174 was disconnected");
		/* As programs do, to flush their own QP. */
		MUST(prdma_cm_disconnect(server.id));
		cr_assert_eq(endpoint_state(&server.end),
			     server.moves_qp ? IBV_QPS_RTS : IBV_QPS_ERR);
		side_expect(&client, TIMEWAIT_EXIT);
		side_expect(&server, TIMEWAIT_EXIT);
		sides_expect_rest();
		cr_assert_eq(tap.count, 5);
		side_clear(&client);
		side_clear(&server);
	}
	expect_cm_stat(&client, "requests_sent", 4);
	expect_cm_stat(&server, "established", 4);
	expect_cm_stat(&server, "disconnected", 4);
}

static uint8_t pattern[UINT8_MAX];

static struct rdma_conn_param *
with_data(uint8_t length)
{
	static struct rdma_conn_param param;

	fill(pattern, sizeof(pattern), 1);
	param = (struct rdma_conn_param){.private_data = pattern, .private_data_len = length};
	return &param;
}

static void
expect_data(const struct prdma_cm_event *event, uint8_t sent, uint8_t room)
{
	uint8_t padded[UINT8_MAX] = {0};

	memcpy(padded, pattern, sent);
	cr_assert_eq(event->param.conn.private_data_len, room);
	cr_assert_arr_eq(event->param.conn.private_data, padded, room);
}

static void
carry_private_data(enum rdma_port_space ps, uint8_t asks, uint8_t accepts, uint8_t rejects)
{
	/* The longest first, so that any of it would show in the padding of the shortest. */
	for (unsigned int i = 0; i < 4; i++) {
		bool is_full = i < 2;

		side_resolve(&client, ps, SERVER_IP, SERVER_PORT);
		expect_refusal(prdma_cm_connect(client.id, with_data(asks + 1)), EINVAL, "private");
		side_connect(&client, with_data(is_full ? asks : 1));
		expect_data(side_take_request(&server, ps), is_full ? asks : 1, asks);
		expect_refusal(prdma_cm_reject(server.id, pattern, rejects + 1), EINVAL, "private");
		if (i % 2 == 0) {
			side_accept(&server, with_data(is_full ? accepts : 0));
			expect_data(side_take_response(&client), is_full ? accepts : 0, accepts);
		} else {
			MUST(prdma_cm_reject(server.id, pattern, is_full ? rejects : 0));
			expect_data(ps == RDMA_PS_TCP ? side_expect(&client, REJECTED) :
							side_expect(&client, UNREACHABLE),
				    is_full ? rejects : 0, rejects);
		}
		side_clear(&client);
		side_clear(&server);
	}

	/* An accept that fails does not leave the client waiting. */
	side_resolve(&client, ps, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_take_request(&server, ps);
	expect_refusal(prdma_cm_accept(server.id, with_data(accepts + 1)), EINVAL, "private");
	cr_assert_eq(endpoint_state(&server.end), IBV_QPS_ERR);
	if (ps == RDMA_PS_TCP)
		side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_BY_PROGRAM, "program's choice");
	else
		side_expect_end(&client, UNREACHABLE, SIDR_REJECTED, "refused");
	expect_refusal(prdma_cm_accept(server.id, NULL), EINVAL, "cannot accept");
}

Test(cm_connect, private_data_fills_each_message_and_no_more, .init = sides_open)
{
	side_listen(&server, RDMA_PS_UDP, SERVER_IP, SERVER_PORT, 0);
	carry_private_data(RDMA_PS_TCP, 56, 196, 148);
	carry_private_data(RDMA_PS_UDP, 180, 136, 136);
}

static void
expect_offer(const struct rdma_conn_param *param, uint8_t depth)
{
	struct rdma_conn_param seen;

	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, param);
	seen = side_take_request(&server, RDMA_PS_TCP)->param.conn;
	cr_assert(seen.responder_resources == depth && seen.initiator_depth == depth);
}

#define DEPTHS(depth) \
	(&(struct rdma_conn_param){.responder_resources = (depth), .initiator_depth = (depth)})

Test(cm_connect, the_default_depth_is_one_that_a_connectx_takes, .init = sides_open)
{
	expect_offer(NULL, 16);
	expect_offer(DEPTHS(RDMA_MAX_RESP_RES), 16);
	expect_offer(DEPTHS(128), 128);
}

/* It asks for the device's limit when its caller has asked for nothing. */
Test(cm_connect, librdmacm_offers_that_depth_too, .init = sides_open)
{
	client.channel->serves_librdmacm = true;
	expect_offer(DEPTHS(128), 16);
	expect_offer(DEPTHS(64), 64);
}

Test(cm_connect, depths_and_retries_reach_the_right_qp, .init = sides_open)
{
	const struct rdma_conn_param asked = {
		.responder_resources = 9,
		.initiator_depth = 5,
		.retry_count = 3,
		.rnr_retry_count = 2,
	};
	const struct rdma_conn_param granted = {
		.responder_resources = 100,
		.initiator_depth = 6,
		.rnr_retry_count = 200,
	};
	struct ibv_qp_attr ours, theirs;
	struct rdma_conn_param seen;

	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, &asked);
	seen = side_take_request(&server, RDMA_PS_TCP)->param.conn;
	cr_assert(seen.responder_resources == 5 && seen.initiator_depth == 9);
	cr_assert(seen.retry_count == 3 && seen.rnr_retry_count == 2);
	cr_assert_eq(seen.qp_num, prdma_qp_num(client.end.qp));
	side_accept(&server, &granted);
	seen = side_take_response(&client)->param.conn;
	cr_assert(seen.responder_resources == 6 && seen.initiator_depth == 5);
	cr_assert_eq(seen.qp_num, prdma_qp_num(server.end.qp));

	ours = side_qp_attr(&client);
	theirs = side_qp_attr(&server);
	cr_assert(ours.max_rd_atomic == 5 && theirs.max_dest_rd_atomic == 5);
	cr_assert(theirs.max_rd_atomic == 6 && ours.max_dest_rd_atomic == 6);
	cr_assert(ours.retry_cnt == 3 && theirs.retry_cnt == 3);
	cr_assert(ours.rnr_retry == 7 && theirs.rnr_retry == 2);
	cr_assert(ours.timeout == 17 && theirs.timeout == 17);
}

Test(cm_connect, options_reach_the_qps_and_the_wire, .init = sides_open)
{
	MUST(prdma_cm_set_option(server_listener, PRDMA_CM_MIN_RNR_TIMER, 12));
	for (unsigned int i = 0; i < 2; i++) {
		side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
		MUST(prdma_cm_set_option(client.id, PRDMA_CM_TOS, 0x68));
		MUST(prdma_cm_set_option(client.id, PRDMA_CM_ACK_TIMEOUT, 14));
		side_connect(&client, NULL);
		sides_finish_connecting(NULL);
		cr_assert(side_qp_attr(&client).timeout == 14 &&
			  side_qp_attr(&server).timeout == (i == 0 ? 14 : 10));
		MUST(prdma_cm_set_option(server_listener, PRDMA_CM_ACK_TIMEOUT, 10));
	}
	cr_assert(side_qp_attr(&server).min_rnr_timer == 12 &&
		  side_qp_attr(&client).min_rnr_timer == 0);
	cr_assert(side_qp_attr(&client).ah_attr.grh.traffic_class == 0x68 &&
		  side_qp_attr(&server).ah_attr.grh.traffic_class == 0x68);
	for (unsigned int i = 0; i < tap.count; i++)
		cr_assert_eq(tap.seen[i].frame.bytes[AT_IP + 1] & 0xfc, 0x68);

	expect_refusal(prdma_cm_set_option(client.id, PRDMA_CM_RETRIES, 16), EINVAL, "0 to 15");
	expect_refusal(prdma_cm_set_option(client.id, 99, 0), ENOPROTOOPT, "no option 99");
}

Test(cm_connect, time_wait_follows_the_ack_timeout_within_bounds, .init = sides_open)
{
	static const uint8_t cases[][2] = {{14, 14}, {1, 8}, {31, 22}, {0, 17}};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		uint64_t due = UINT64_C(4096) << cases[i][1];

		side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
		MUST(prdma_cm_set_option(client.id, PRDMA_CM_ACK_TIMEOUT, cases[i][0]));
		side_connect(&client, NULL);
		sides_finish_connecting(NULL);
		MUST(prdma_cm_disconnect(client.id));
		side_expect(&server, DISCONNECTED);
		side_expect(&client, DISCONNECTED);
		sim_run_for(due * 9 / 10);
		cr_assert_eq(side_stat(&client, "connections") + side_stat(&server, "connections"),
			     2);
		sim_run_for(due * 2 / 10);
		cr_assert_eq(side_stat(&client, "connections") + side_stat(&server, "connections"),
			     0);
		side_clear(&client);
		side_clear(&server);
	}
}

static void
expect_smaller_mtu(unsigned int requests)
{
	sides_connect();
	cr_assert(side_qp_attr(&client).path_mtu == IBV_MTU_1024 &&
		  side_qp_attr(&server).path_mtu == IBV_MTU_1024);
	cr_assert_eq(route_of(client.id).path_mtu, IBV_MTU_1024);
	cr_assert_eq(tap_count(KIND(REQ)), requests);
	tap_echo(true);
	sides_expect_traffic();
	side_expect_nothing(&client);
	side_expect_nothing(&server);
	expect_cm_stat(&client, "connections", 1);
}

Test(cm_connect, a_client_falls_back_to_the_servers_mtu)
{
	sides_open_with("mtu=4200", "mtu=1500");
	expect_smaller_mtu(2);
}

Test(cm_connect, a_server_takes_the_clients_smaller_mtu)
{
	sides_open_with("mtu=1500", "mtu=4200");
	expect_smaller_mtu(1);
}

Test(cm_connect, calls_out_of_turn_are_refused_and_change_nothing, .init = sides_open)
{
	struct prdma_cm_id *idle = side_new_id(&client, RDMA_PS_TCP);
	struct prdma_qp_init_attr init = {.send_cq = client.end.cq, .recv_cq = client.end.cq};
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR};
	struct prdma_pd *pd = client.end.node->pd;
	int mask;

	expect_refusal(prdma_cm_connect(idle, NULL), EINVAL, "cannot connect in IDLE");
	expect_refusal(prdma_cm_resolve_route(idle), EINVAL, "must be ADDR_RESOLVED");
	expect_refusal(prdma_cm_disconnect(idle), EINVAL, "must be connected");
	expect_null(prdma_cm_create_qp(idle, pd, &init), EINVAL, "must be resolved");
	expect_refusal(prdma_cm_accept(server_listener, NULL), EINVAL, "cannot accept in LISTEN");
	expect_refusal(prdma_cm_reject(server_listener, NULL, 0), EINVAL, "cannot reject");

	sides_request();
	expect_refusal(prdma_cm_connect(client.id, NULL), EINVAL, "in REQ_SENT");
	expect_refusal(prdma_cm_establish(client.id), EINVAL, "CONNECT_RESPONSE");
	expect_refusal(prdma_cm_disconnect(client.id), EINVAL, "must be connected");
	expect_refusal(prdma_cm_init_qp_attr(client.id, &attr, &mask), EINVAL, "or answered");
	attr.qp_state = IBV_QPS_ERR;
	expect_refusal(prdma_cm_init_qp_attr(client.id, &attr, &mask), EINVAL, "RTS only");
	expect_null(prdma_cm_create_qp(client.id, pd, &init), EEXIST, "has a QP");
	side_accept(&server, NULL);
	expect_refusal(prdma_cm_accept(server.id, NULL), EINVAL, "in REP_SENT");
	side_take_response(&client);
	expect_refusal(prdma_cm_reject(client.id, NULL, 0), EINVAL, "in ESTABLISHED");
	sides_expect_traffic();
}

Test(cm_connect, bad_arguments_are_refused, .init = sides_open)
{
	struct rdma_conn_param param = {.qp_num = 1};

	expect_null(prdma_cm_create_channel(NULL), EINVAL, "ctx");
	expect_null(prdma_cm_create_channel(sim_add_node(1, "")->ctx), EOPNOTSUPP, "mad=0");
	expect_null(prdma_cm_create_id(client.channel, RDMA_PS_IPOIB, NULL), EPROTONOSUPPORT,
		    "space");
	expect_refusal(prdma_cm_connect(NULL, NULL), EINVAL, "id is NULL");
	expect_refusal(prdma_cm_get_event(client.channel, NULL, 0), EINVAL, "event");

	client.moves_qp = true;
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	expect_refusal(prdma_cm_connect(client.id, NULL), EINVAL, "qp_num");
	expect_refusal(prdma_cm_connect(client.id, &param), EINVAL, "qp_num");
	param = (struct rdma_conn_param){.qp_num = 2, .private_data_len = 1};
	expect_refusal(prdma_cm_connect(client.id, &param), EINVAL, "private_data is NULL");
	param = (struct rdma_conn_param){.qp_num = 2, .initiator_depth = 129};
	expect_refusal(prdma_cm_connect(client.id, &param), EINVAL, "max_qp_rd_atom of 128");
	sim_settle();
	cr_assert_eq(tap.count, 0);
}

Test(cm_connect, a_destroyed_qp_may_be_replaced_by_one_that_the_program_moves, .init = sides_open)
{
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	MUST(prdma_destroy_qp(client.end.qp));
	client.moves_qp = true;
	side_give_qp(&client, RDMA_PS_TCP);
	side_connect(&client, NULL);
	sides_finish_connecting(NULL);
	sides_expect_traffic();
}

Test(cm_connect, a_qp_destroyed_while_connecting_fails_both_ends, .init = sides_open)
{
	sides_request();
	MUST(prdma_destroy_qp(client.end.qp));
	side_accept(&server, NULL);
	side_expect_end(&client, CONNECT_ERROR, -ENOENT, "destroyed");
	side_expect_end(&server, REJECTED, PRDMA_CM_REJECT_NO_RESOURCES, "no resources");
	sides_expect_rest();
}
