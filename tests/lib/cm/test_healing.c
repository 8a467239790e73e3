/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each message of each exchange is lost, repeated or late in turn, and the events stay the same. */

#include <stdio.h>

#include "side.h"
#include "tap.h"

TestSuite(cm_healing, .init = sides_open, .fini = sides_stop, .timeout = 120);

static void
expect_both_disconnected(void)
{
	cr_assert_eq(side_expect(&server, DISCONNECTED)->status, 0, "%s", tap.plan);
	cr_assert_eq(side_expect(&client, DISCONNECTED)->status, 0, "%s", tap.plan);
	side_expect(&client, TIMEWAIT_EXIT);
	side_expect(&server, TIMEWAIT_EXIT);
}

static void
client_disconnects(void)
{
	sides_connect();
	sides_expect_traffic();
	MUST(prdma_cm_disconnect(client.id));
	expect_both_disconnected();
}

static void
both_disconnect(void)
{
	sides_connect();
	MUST(prdma_cm_disconnect(server.id));
	MUST(prdma_cm_disconnect(client.id));
	expect_both_disconnected();
}

/* Each for longer than all retries take, so that only an MRA saves the connection. */
static void
both_are_slow(void)
{
	sides_request();
	sim_run_for(18 * RESPONSE_TIME);
	side_accept(&server, NULL);
	sim_run_for(18 * RESPONSE_TIME);
	side_take_response(&client);
	side_expect(&server, ESTABLISHED);
	sides_expect_traffic();
	MUST(prdma_cm_disconnect(server.id));
	expect_both_disconnected();
}

static void
server_rejects(void)
{
	sides_request();
	MUST(prdma_cm_reject(server.id, "no", 3));
	cr_assert_str_eq(side_expect(&client, REJECTED)->param.conn.private_data, "no");
}

static void
client_rejects(void)
{
	client.moves_qp = true;
	sides_request();
	side_accept(&server, NULL);
	side_expect(&client, CONNECT_RESPONSE);
	MUST(prdma_cm_reject(client.id, "no", 3));
	cr_assert_str_eq(side_expect(&server, REJECTED)->param.conn.private_data, "no");
}

static void
client_withdraws(void)
{
	sides_request();
	side_clear(&client);
	side_accept(&server, NULL);
	side_expect(&server, REJECTED);
}

static void
nobody_listens(void)
{
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT + 1);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_NO_LISTENER, "no listener");
}

static void
ask_for_ud_qp(void)
{
	side_resolve(&client, RDMA_PS_UDP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_take_request(&server, RDMA_PS_UDP);
}

static void
sidr_is_answered(void)
{
	ask_for_ud_qp();
	side_accept(&server, NULL);
	cr_assert_eq(side_expect(&client, ESTABLISHED)->param.ud.qp_num,
		     prdma_qp_num(server.end.qp));
}

static void
sidr_is_refused(void)
{
	ask_for_ud_qp();
	MUST(prdma_cm_reject(server.id, NULL, 0));
	side_expect_end(&client, UNREACHABLE, SIDR_REJECTED, "refused");
}

/* clang-format off */
#define EXCHANGE(name) {#name, name}

static const struct exchange {
	const char *name;
	void (*run)(void);
} exchanges[] = {
	EXCHANGE(client_disconnects), EXCHANGE(both_disconnect), EXCHANGE(both_are_slow),
	EXCHANGE(server_rejects), EXCHANGE(client_rejects), EXCHANGE(client_withdraws),
	EXCHANGE(nobody_listens), EXCHANGE(sidr_is_answered), EXCHANGE(sidr_is_refused),
};
/* clang-format on */

static void
run(const struct exchange *exchange, bool moves_qp)
{
	client.moves_qp = server.moves_qp = moves_qp;
	snprintf(tap.plan, sizeof(tap.plan), "; in %s with moves_qp %d, losing %u, repeating %u",
		 exchange->name, moves_qp, tap.lose_nth, tap.repeat_nth);
	exchange->run();
	sides_expect_rest();
	/* A request that outlives time-wait cannot be told from a new one. */
	tap_echo(false);
	sides_expect_rest();
	side_clear(&client);
	side_clear(&server);
}

static void
disturb_each_message(unsigned int *nth)
{
	unsigned int disturbed = 0;

	side_listen(&server, RDMA_PS_UDP, SERVER_IP, SERVER_PORT, 0);
	for (unsigned int i = 0; i < 2 * RTE_DIM(exchanges); i++) {
		for (unsigned int n = 1; n == 1 || n <= tap.count; n++) {
			tap_start();
			*nth = n;
			run(&exchanges[i / 2], i % 2);
			disturbed |= tap.seen[n - 1].kind;
		}
	}
	cr_assert_eq(disturbed, EVERY_KIND);
	cr_assert_eq(side_stat(&client, "timeouts") + side_stat(&server, "timeouts"), 0);
}

Test(cm_healing, each_message_is_lost_in_turn)
{
	disturb_each_message(&tap.lose_nth);
}

Test(cm_healing, each_message_comes_twice_in_turn)
{
	disturb_each_message(&tap.repeat_nth);
}

Test(cm_healing, all_earlier_messages_come_again_after_each_event)
{
	side_listen(&server, RDMA_PS_UDP, SERVER_IP, SERVER_PORT, 0);
	for (unsigned int i = 0; i < 2 * RTE_DIM(exchanges); i++) {
		tap_start();
		tap.echoes = true;
		run(&exchanges[i / 2], i % 2);
	}
	cr_assert(side_stat(&client, "duplicates") != 0 && side_stat(&server, "duplicates") != 0);
}

Test(cm_healing, a_lossy_network_makes_one_connection_of_each_request)
{
	const unsigned int rounds = 200;

	sim.faults = (struct faults){.loss = 10, .duplication = 20, .reordering = 30};
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	for (unsigned int i = 0; i < rounds; i++) {
		side_clear(&client);
		side_clear(&server);
		client.id = side_new_id(&client, RDMA_PS_TCP);
		MUST(prdma_cm_resolve_addr(client.id, NULL, address_of(SERVER_IP, SERVER_PORT),
					   60000));
		side_expect(&client, ADDR_RESOLVED);
		side_give_qp(&client, RDMA_PS_TCP);
		side_connect(&client, NULL);
		sides_finish_connecting(NULL);
		MUST(prdma_cm_disconnect(i % 2 ? client.id : server.id));
		expect_both_disconnected();
	}
	sides_expect_rest();
	expect_cm_stat(&server, "requests_received", rounds);
	cr_assert_gt(side_stat(&client, "retries"), 0);
}

Test(cm_healing, a_disconnect_stands_in_for_a_lost_rtu)
{
	tap.lost_kinds = KIND(RTU);
	sides_request();
	side_accept(&server, NULL);
	side_take_response(&client);
	MUST(prdma_cm_disconnect(client.id));
	side_expect(&server, ESTABLISHED);
	expect_both_disconnected();
	sides_expect_rest();
}

Test(cm_healing, a_disconnect_after_a_lost_rep_brings_no_second_request)
{
	tap.lost_kinds = KIND(REP);
	sides_request();
	side_accept(&server, NULL);
	MUST(prdma_cm_disconnect(server.id));
	expect_both_disconnected();
	sides_expect_rest();
}

Test(cm_healing, data_stands_in_for_a_lost_rtu_once_the_program_says_so)
{
	tap.lost_kinds = KIND(RTU);
	sides_request();
	expect_refusal(prdma_cm_notify(server.id), EINVAL, "must be accepted");
	side_accept(&server, NULL);
	side_take_response(&client);
	sides_expect_traffic();
	side_expect_nothing(&server);
	MUST(prdma_cm_notify(server.id));
	side_expect(&server, ESTABLISHED);
	expect_refusal(prdma_cm_notify(server.id), EISCONN, "already");
	tap_inject(server.end.node, &tap_last(KIND(RTU))->frame);
	sim_run_for(2 * RESPONSE_TIME);
	side_expect_nothing(&server);
	cr_assert_eq(tap_count(KIND(REP)), 1);
}

Test(cm_healing, a_server_that_never_answers_cannot_extend_the_wait_for_ever)
{
	sides_request();
	side_expect_end(&client, UNREACHABLE, -ETIMEDOUT, "never answered");
	side_expect_end(&server, REJECTED, PRDMA_CM_REJECT_TIMEOUT, "gave up");
	expect_refusal(prdma_cm_accept(server.id, NULL), EINVAL, "not withdrawn");
	cr_assert_eq(tap_count(KIND(MRA)), 15);
	sides_expect_rest();
}

Test(cm_healing, a_server_gives_up_on_a_client_that_never_confirms)
{
	tap.lost_kinds = KIND(RTU);
	sides_request();
	side_accept(&server, NULL);
	side_take_response(&client);
	side_expect_end(&server, UNREACHABLE, -ETIMEDOUT, "never confirmed");
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_TIMEOUT, "gave up");
	cr_assert_eq(endpoint_state(&client.end), IBV_QPS_ERR);
	sides_expect_rest();
}

/* What a restart does to the peer's view: the connection is forgotten without a word. */
static void
forget_silently(struct side *side)
{
	tap.lost_kinds = EVERY_KIND;
	MUST(prdma_cm_destroy_id(side->id));
	sim_run_for(17 * RESPONSE_TIME);
	tap_start();
	endpoint_set_state(&side->end, IBV_QPS_RESET);
}

Test(cm_healing, a_request_from_a_qp_in_use_ends_the_stale_connection)
{
	struct prdma_cm_id *stale;

	client.moves_qp = true;
	sides_connect();
	stale = server.id;
	forget_silently(&client);
	client.id = side_new_id(&client, RDMA_PS_TCP);
	MUST(prdma_cm_resolve_addr(client.id, NULL, address_of(SERVER_IP, SERVER_PORT), 0));
	side_expect(&client, ADDR_RESOLVED);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_STALE, "try again");
	side_expect_end(&server, DISCONNECTED, 0, "forgotten");
	cr_assert_eq(side_expect(&server, TIMEWAIT_EXIT)->id, stale);
	expect_cm_stat(&server, "stale_connections", 1);

	client.id = side_new_id(&client, RDMA_PS_TCP);
	MUST(prdma_cm_resolve_addr(client.id, NULL, address_of(SERVER_IP, SERVER_PORT), 0));
	side_expect(&client, ADDR_RESOLVED);
	side_connect(&client, NULL);
	side_expect(&server, CONNECT_REQUEST);
}

Test(cm_healing, an_answer_from_a_qp_in_use_ends_the_stale_connection)
{
	struct rdma_conn_param same = {0};
	struct prdma_cm_id *stale;

	server.moves_qp = true;
	sides_connect();
	stale = client.id;
	same.qp_num = prdma_qp_num(server.end.qp);
	forget_silently(&server);
	sides_request();
	MUST(prdma_cm_accept(server.id, &same));
	cr_assert_eq(side_expect(&client, DISCONNECTED)->id, stale);
	side_expect_end(&client, CONNECT_ERROR, -ESTALE, "try again");
	side_expect_end(&server, REJECTED, PRDMA_CM_REJECT_STALE, "older connection");
	cr_assert_eq(side_expect(&client, TIMEWAIT_EXIT)->id, stale);
	sides_expect_rest();
}
