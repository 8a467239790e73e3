/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Channels, and what telemetry and the manual say of the connection manager. */

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lib/telemetry/client.h"
#include "side.h"
#include "support/alloc_faults.h"
#include "tap.h"
#include "verbs/services.h"

TestSuite(cm_events, .init = sides_open, .fini = sides_stop, .timeout = 60);

static bool
is_readable(struct prdma_cm_channel *channel)
{
	struct pollfd waiter = {prdma_cm_channel_fd(channel), POLLIN};

	cr_assert_geq(waiter.fd, 0);
	return poll(&waiter, 1, 0) == 1;
}

static void
leave_request_untaken(void)
{
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	sim_settle();
}

Test(cm_events, the_descriptor_is_readable_just_while_an_event_waits)
{
	leave_request_untaken();
	cr_assert(is_readable(server.channel) && !is_readable(client.channel));
	leave_request_untaken();
	side_expect(&server, CONNECT_REQUEST);
	cr_assert(is_readable(server.channel));
	side_expect(&server, CONNECT_REQUEST);
	cr_assert_not(is_readable(server.channel));
	leave_request_untaken();
	cr_assert(is_readable(server.channel));
	MUST(prdma_cm_destroy_id(server_listener));
	cr_assert_not(is_readable(server.channel));
}

Test(cm_events, each_event_is_an_edge_while_older_ones_are_unread)
{
	struct epoll_event edge = {EPOLLIN | EPOLLET};
	int poller = epoll_create1(0);

	MUST(epoll_ctl(poller, EPOLL_CTL_ADD, prdma_cm_channel_fd(server.channel), &edge));
	for (unsigned int i = 0; i < 3; i++) {
		leave_request_untaken();
		cr_assert_eq(epoll_wait(poller, &edge, 1, 0), 1);
		cr_assert_eq(epoll_wait(poller, &edge, 1, 0), 0);
	}
	for (unsigned int i = 0; i < 3; i++)
		side_expect(&server, CONNECT_REQUEST);
	cr_assert_not(is_readable(server.channel));
	close(poller);
}

static void
leave_outcome_unread(struct prdma_cm_id *id, const char *ip)
{
	MUST(prdma_cm_resolve_addr(id, NULL, address_of(ip, 1), 10));
	sim_run_for(MILLISECONDS(30));
}

Test(cm_events, an_unread_address_error_is_not_displaced)
{
	struct prdma_cm_id *id = side_new_id(&client, RDMA_PS_TCP);
	struct prdma_cm_id *doomed = side_new_id(&client, RDMA_PS_TCP);

	leave_outcome_unread(id, "192.0.2.8");
	leave_outcome_unread(doomed, "192.0.2.7");
	leave_outcome_unread(doomed, "192.0.2.7");
	leave_outcome_unread(id, "192.0.2.9");
	alloc_fail_nth(1);
	cr_assert_eq(prdma_cm_resolve_addr(id, NULL, address_of(SERVER_IP, 1), 10), -ENOMEM);
	leave_outcome_unread(id, SERVER_IP);
	MUST(prdma_cm_destroy_id(doomed));
	client.channel = prdma_cm_create_channel(client.end.node->ctx);
	MUST(prdma_cm_migrate_id(id, client.channel));
	side_expect_end(&client, ADDR_ERROR, -ETIMEDOUT, "192.0.2.8:1 cannot");
	side_expect_end(&client, ADDR_ERROR, -ETIMEDOUT, "192.0.2.9:1 cannot");
	side_expect(&client, ADDR_RESOLVED);
	side_expect_nothing(&client);
}

static void *
ask_for_event(void *result)
{
	struct prdma_cm_event event;

	*(int *)result = prdma_cm_get_event(server.channel, &event, sizeof(event));
	return NULL;
}

Test(cm_events, an_empty_channel_answers_while_the_services_are_busy)
{
	pthread_t thread;
	int result = 0;

	services_lock(server.end.node->dev);
	MUST(pthread_create(&thread, NULL, ask_for_event, &result));
	MUST(pthread_join(thread, NULL));
	services_unlock(server.end.node->dev);
	cr_assert_eq(result, -EAGAIN);
}

Test(cm_events, an_id_takes_its_events_and_requests_to_another_channel)
{
	struct prdma_cm_channel *old = server.channel;
	struct prdma_cm_channel *fresh = prdma_cm_create_channel(server.end.node->ctx);

	leave_request_untaken();
	cr_assert(is_readable(old) && !is_readable(fresh));
	expect_refusal(prdma_cm_migrate_id(server_listener, client.channel), EINVAL,
		       "another context");
	expect_refusal(prdma_cm_destroy_channel(old), EBUSY, "2 users");
	MUST(prdma_cm_migrate_id(server_listener, fresh));
	cr_assert(!is_readable(old) && is_readable(fresh));
	server.channel = fresh;
	sides_finish_connecting(NULL);

	MUST(prdma_cm_disconnect(client.id));
	sim_run_for(2 * TIME_WAIT);
	MUST(prdma_cm_migrate_id(server.id, old));
	side_expect_nothing(&server);
	MUST(prdma_cm_destroy_id(server_listener));
	MUST(prdma_cm_destroy_channel(fresh));
	server.channel = old;
	side_expect(&server, DISCONNECTED);
	side_expect(&server, TIMEWAIT_EXIT);
}

Test(cm_events, a_request_has_its_listeners_context_until_it_is_given_another)
{
	const struct prdma_cm_event *event;

	leave_request_untaken();
	event = side_take_request(&server, RDMA_PS_TCP);
	cr_assert(event->context == &server && event->listen_id == server_listener);
	prdma_cm_set_context(server.id, &tap);
	side_accept(&server, NULL);
	side_take_response(&client);
	event = side_expect(&server, ESTABLISHED);
	cr_assert(event->context == &tap && event->listen_id == NULL);
	cr_assert_eq(prdma_cm_context(server_listener), &server);
}

Test(cm_events, a_response_that_was_taken_back_readies_no_qp)
{
	sides_request();
	side_accept(&server, NULL);
	side_clear(&server);
	sim_settle();
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_BY_PROGRAM, "its program's choice");
	cr_assert_eq(tap_count(KIND(RTU)), 0);
}

Test(cm_events, a_shorter_struct_is_not_overrun_and_each_event_has_a_name)
{
	size_t size = offsetof(struct prdma_cm_event, reason);
	struct prdma_cm_event event;

	leave_request_untaken();
	memset(&event, UNTOUCHED, sizeof(event));
	MUST(prdma_cm_get_event(server.channel, &event, size));
	cr_assert(is_untouched((uint8_t *)&event + size, sizeof(event) - size));
	cr_assert_str_eq(prdma_cm_event_str(event.event), "CONNECT_REQUEST");
	for (unsigned int i = 0; i <= RDMA_CM_EVENT_TIMEWAIT_EXIT; i++)
		cr_assert_str_neq(prdma_cm_event_str(i), "unknown");
	cr_assert_str_eq(prdma_cm_event_str(99), "unknown");
}

static json_t *
last_row(const char *device)
{
	json_t *rows = json_object_get(ask("/prdma/res/cm_id,%s", device), "rows"), *row = NULL;

	for (void *at = json_object_iter(rows); at != NULL; at = json_object_iter_next(rows, at))
		row = json_object_iter_value(at);
	return row;
}

Test(cm_events, telemetry_follows_an_id_through_its_life)
{
	expect_members(last_row("prdma1"), "{'state':'LISTEN','ps':'TCP','src_addr':'[::]:7174'}");
	leave_request_untaken();
	expect_members(last_row("prdma0"),
		       "{'state':'CONNECT','step':'REQ_SENT','dst_addr':'192.0.2.2:7174'}");
	cr_assert_not_null(strstr(
		json_string_value(json_object_get(last_row("prdma1"), "dst_addr")), "192.0.2.1:"));
	sides_finish_connecting(NULL);
	expect_members(last_row("prdma1"),
		       "{'step':'ESTABLISHED','port':1,'lqpn':%u,'qp_type':'RC',"
		       "'src_addr':'192.0.2.2:7174'}",
		       prdma_qp_num(server.end.qp));
	MUST(prdma_cm_disconnect(client.id));
	sim_settle();
	expect_members(last_row("prdma1"), "{'state':'DISCONNECT','step':'TIMEWAIT'}");
	side_clear(&server);
	expect_members(ask("/prdma/res,prdma1"), "{'cm_id':1,'cm_channel':1}");
	expect_members(ask("/prdma/cm,prdma1"),
		       "{'counters':{'requests_received':1,'established':1,'disconnected':1},"
		       "'gauges':{'connections':1,'orphans':1}}");
	sim_add_node(1, "");
	expect_error("/prdma/cm,prdma2", EOPNOTSUPP, "mad=0");
}

Test(cm_events, the_manual_explains_every_counter)
{
	static char manual[16384];
	FILE *file = fopen(TEST_DATA_DIR "/../../doc/reference/connecting.md", "r");
	struct prdma_stat stats[32];
	int count = prdma_query_cm_stats(client.end.node->dev, stats, RTE_DIM(stats));

	cr_assert(file != NULL && fread(manual, 1, sizeof(manual) - 1, file) != 0);
	fclose(file);
	cr_assert(count > 0 && count <= (int)RTE_DIM(stats));
	for (int i = 0; i < count; i++) {
		char quoted[64];

		snprintf(quoted, sizeof(quoted), "`%s`", stats[i].name);
		cr_expect_not_null(strstr(manual, quoted), "%s", quoted);
	}
}
