/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Backlogs, floods, and messages that are wrong or from the wrong host. */

#include "cm/cm.h"
#include "side.h"
#include "support/alloc_faults.h"
#include "support/log.h"
#include "support/memory_cap.h"
#include "tap.h"

enum {
	BYTES_PER_REQUEST = 2048,
	BYTES_PER_ORPHAN = 768,
};

TestSuite(cm_limits, .fini = sides_stop, .timeout = 240);

Test(cm_limits, a_request_beyond_the_backlog_gets_in_on_a_retry, .init = sides_open)
{
	side_listen(&server, RDMA_PS_TCP, SERVER_IP, 80, 2);
	for (unsigned int i = 0; i < 3; i++) {
		side_resolve(&client, RDMA_PS_TCP, SERVER_IP, 80);
		side_connect(&client, NULL);
	}
	sim_settle();
	expect_cm_stat(&server, "drop_backlog_full", 1);
	side_expect(&server, CONNECT_REQUEST);
	side_expect(&server, CONNECT_REQUEST);
	side_expect_nothing(&server);
	sides_finish_connecting(NULL);
	sides_expect_traffic();
}

/* The REQ of a connection that stands, as another request from another QP. */
static struct raw_frame *
forged_request(uint32_t number)
{
	static struct raw_frame frame;

	if (frame.len == 0)
		frame = tap_last(KIND(REQ))->frame;
	field_put(body_in(&frame), MSG_SENDER_ID, number);
	field_put(body_in(&frame), REQ_QPN, 0x800000 | number);
	return &frame;
}

static struct raw_frame *
forged_sidr_request(uint32_t number)
{
	static struct raw_frame frame;

	if (frame.len == 0)
		frame = tap_last(KIND(SIDR_REQ))->frame;
	field_put(body_in(&frame), MSG_SENDER_ID, number);
	return &frame;
}

static void
flood(struct raw_frame *(*forge)(uint32_t number), uint32_t count, bool from_silent_hosts)
{
	memory_cap_set(CM_MAX_BACKLOG * BYTES_PER_REQUEST);
	for (uint32_t i = 1; i <= count; i++) {
		struct raw_frame *frame = forge(i);

		if (from_silent_hosts)
			frame_set_source(frame, 10 + i % 200);
		frame_mend_icrc(frame);
		sim_deliver(server.end.node, sim_frame(frame->bytes, frame->len));
		if (i % 16 == 0)
			sim_step();
		if (i % 1000 == 0)
			sides_expect_traffic();
	}
	sim_settle();
	memory_cap_lift();
}

Test(cm_limits, a_flood_fills_the_backlog_and_no_more, .init = sides_open)
{
	long blocks;

	sides_connect();
	sides_expect_traffic();
	blocks = alloc_live();
	flood(forged_request, 10 * CM_MAX_BACKLOG, false);
	expect_cm_stat(&server, "drop_backlog_full", 9 * CM_MAX_BACKLOG);
	cr_assert_eq(alloc_live() - blocks, 2 * CM_MAX_BACKLOG);

	MUST(prdma_cm_destroy_id(server_listener));
	MUST(prdma_cm_disconnect(client.id));
	side_expect(&server, DISCONNECTED);
	side_expect(&client, DISCONNECTED);
	side_clear(&client);
	side_clear(&server);
	sides_expect_rest();
}

Test(cm_limits, sidr_requests_have_a_backlog_too, .init = sides_open)
{
	struct side asker;

	sides_connect();
	side_listen(&server, RDMA_PS_UDP, SERVER_IP, SERVER_PORT, 0);
	asker = client;
	side_resolve(&asker, RDMA_PS_UDP, SERVER_IP, SERVER_PORT);
	side_connect(&asker, NULL);
	sim_settle();
	flood(forged_sidr_request, 10 * CM_MAX_BACKLOG - 1, false);
	expect_cm_stat(&server, "drop_backlog_full", 9 * CM_MAX_BACKLOG);
	expect_cm_stat(&server, "connections", 1 + CM_MAX_BACKLOG);
}

Test(cm_limits, a_flood_stops_at_the_devices_limit_on_ids)
{
	sides_open_with("", "max_cm_id=100");
	sides_connect();
	flood(forged_request, 1000, false);
	expect_cm_stat(&server, "drop_no_room", 1000 - 98);
	expect_cm_stat(&server, "connections", 99);
	cr_assert_str_empty(log_text());
	expect_null(prdma_cm_create_id(server.channel, RDMA_PS_TCP, NULL), ENOSPC, "max_cm_id");
}

Test(cm_limits, rejections_for_silent_hosts_hold_up_nobody, .init = sides_open)
{
	uint64_t start;
	long blocks;

	sides_connect();
	blocks = alloc_live();
	flood(forged_request, 10 * CM_MAX_BACKLOG, true);
	expect_cm_stat(&server, "rejects_sent", 10 * CM_MAX_BACKLOG);
	cr_assert_lt(alloc_live() - blocks, 500);
	cr_assert_str_empty(log_text());
	start = sim.now;
	sides_connect();
	cr_assert_lt(sim.now - start, MILLISECONDS(10));
}

/* Past the wire, through which so many would take too long. */
static void
refuse_one_request(struct cm *cm, uint32_t number)
{
	static struct prdma_mad_address from;
	struct umad_packet packet;

	if (number == 1)
		from.gid = gid_of("192.0.2.1");
	memcpy(&packet, mad_in(forged_request(number)), sizeof(packet));
	services_lock(cm->dev);
	cm_take_req(&(struct cm_message){cm, 1, &from, &packet, packet.data});
	services_unlock(cm->dev);
	MUST(prdma_cm_destroy_id(side_expect(&server, CONNECT_REQUEST)->id));
}

Test(cm_limits, the_oldest_rejections_are_forgotten_to_bound_the_rest, .init = sides_open)
{
	const uint32_t count = 10 * CM_MAX_ORPHANS / SHORTENED;
	long blocks;

	sides_connect();
	sides_expect_traffic();
	blocks = alloc_live();
	memory_cap_set(CM_MAX_ORPHANS * BYTES_PER_ORPHAN);
	for (uint32_t i = 1; i <= count; i++)
		refuse_one_request(server.end.node->dev->services.cm, i);
	memory_cap_lift();
	tap.lost_kinds = KIND(REJ);
	sim_settle();
	expect_cm_stat(&server, "orphans", CM_MAX_ORPHANS);
	expect_cm_stat(&server, "forgotten_early", count - CM_MAX_ORPHANS);
	cr_assert_eq(alloc_live() - blocks, CM_MAX_ORPHANS);
	sides_expect_traffic();
	sim.now += 5 * RESPONSE_TIME;
	/* A poll runs only so many timers. */
	for (unsigned int i = 0; i < CM_MAX_ORPHANS / 8; i++)
		sim_step();
	expect_cm_stat(&server, "connections", 1);
}

Test(cm_limits, a_bad_request_is_rejected_with_its_reason, .init = sides_open)
{
	static const struct {
		uint64_t value;
		unsigned int field;
		uint16_t reason;
	} cases[] = {
		{1, REQ_TRANSPORT, PRDMA_CM_REJECT_TRANSPORT},
		{0, REQ_MTU, PRDMA_CM_REJECT_MTU},
		{6, REQ_MTU, PRDMA_CM_REJECT_MTU},
		{1, REQ_QPN, PRDMA_CM_REJECT_UNSUPPORTED},
		{9, FIELD(REQ_SENDER_GID_AT + 15, 0, 8), PRDMA_CM_REJECT_GID},
		{9, FIELD(REQ_RECIPIENT_GID_AT + 15, 0, 8), PRDMA_CM_REJECT_GID},
		{1, FIELD(REQ_PRIVATE_AT, 0, 4), PRDMA_CM_REJECT_NO_LISTENER},
		{0x101060000 | SERVER_PORT, REQ_SERVICE, PRDMA_CM_REJECT_NO_LISTENER},
	};

	sides_connect();
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct raw_frame frame = *forged_request(i + 1);

		field_put(body_in(&frame), cases[i].field, cases[i].value);
		tap_start();
		tap_inject(server.end.node, &frame);
		cr_expect_eq(field_get(body_in(&tap_last(KIND(REJ))->frame), REJ_REASON),
			     cases[i].reason, "case %u", i);
	}
	side_expect_nothing(&server);
	expect_cm_stat(&server, "connections", 1);
}

/* Every kind of message but a request, with the ids of this one, goes unheeded. */
static void
expect_no_effect(struct side *to, struct raw_frame frame)
{
	uint64_t dropped = side_stat(to, "drop_unexpected");

	for (unsigned int kind = UMAD_CM_ATTR_MRA; kind <= UMAD_CM_ATTR_DREP; kind++) {
		mad_in(&frame)[AT_MAD_ATTRIBUTE + 1] = kind;
		field_put(body_in(&frame), DREQ_RECIPIENT_QPN, prdma_qp_num(to->end.qp));
		tap_inject(to->end.node, &frame);
	}
	expect_cm_stat(to, "drop_unexpected", dropped + 6);
	side_expect_nothing(to);
}

Test(cm_limits, only_the_peer_can_answer_or_end_a_connection, .init = sides_open)
{
	struct raw_frame frame;

	sides_request();
	tap.lost_kinds = KIND(REP);
	side_accept(&server, NULL);
	sim_run_for(MILLISECONDS(2));
	frame = tap_last(KIND(REP))->frame;
	frame_set_source(&frame, 3);
	expect_no_effect(&client, frame);
	tap.lost_kinds = 0;
	side_take_response(&client);
	side_expect(&server, ESTABLISHED);
	expect_no_effect(&client, frame);

	frame = tap_last(KIND(RTU))->frame;
	frame_set_source(&frame, 3);
	expect_no_effect(&server, frame);
	frame = tap_last(KIND(RTU))->frame;
	body_in(&frame)[0] ^= 0x40;
	expect_no_effect(&server, frame);
	sides_expect_traffic();
	side_expect_nothing(&client);
}

Test(cm_limits, a_dreq_for_another_qp_and_an_unknown_message_are_counted, .init = sides_open)
{
	struct raw_frame frame;

	sides_connect();
	frame = tap_last(KIND(RTU))->frame;
	mad_in(&frame)[AT_MAD_ATTRIBUTE + 1] = UMAD_CM_ATTR_DREQ;
	tap_inject(server.end.node, &frame);
	expect_cm_stat(&server, "drop_unexpected", 1);
	mad_in(&frame)[AT_MAD_ATTRIBUTE + 1] = UMAD_CM_ATTR_LAP;
	tap_inject(server.end.node, &frame);
	expect_cm_stat(&server, "drop_unsupported", 1);
	side_expect_nothing(&server);
	side_expect_nothing(&client);
}

static void
take_any_event(struct side *side)
{
	struct prdma_cm_event event;

	if (prdma_cm_get_event(side->channel, &event, sizeof(event)) != 0 ||
	    event.event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return;
	if (sim_chance(50))
		prdma_cm_accept(event.id, &(struct rdma_conn_param){.qp_num = 0x900000});
	if (sim_chance(50))
		MUST(prdma_cm_destroy_id(event.id));
}

Test(cm_limits, garbled_messages_in_any_state_do_no_lasting_harm, .init = sides_open)
{
	for (unsigned int round = 0; round < 100; round++) {
		tap_start();
		client.moves_qp = server.moves_qp = round % 2;
		sides_request();
		if (round % 3 != 0)
			side_accept(&server, NULL);
		for (unsigned int i = 0; i < 40; i++) {
			struct tapped seen = tap.seen[sim_random(RTE_MIN(tap.count, 8U))];

			if (sim_chance(50))
				mad_in(&seen.frame)[AT_MAD_ATTRIBUTE + 1] =
					UMAD_CM_ATTR_REQ + sim_random(9);
			body_in(&seen.frame)[sim_random(96)] = sim_random(256);
			tap_inject(&sim.nodes[!seen.from->index], &seen.frame);
			take_any_event(sim_chance(50) ? &client : &server);
			sim.now += sim_chance(10) ? RESPONSE_TIME : 0;
		}
		side_clear(&client);
		side_clear(&server);
		/* Ids that were left to themselves keep their events, on the old channel. */
		server.channel = prdma_cm_create_channel(server.end.node->ctx);
		MUST(prdma_cm_destroy_id(server_listener));
		sim_settle();
		server_listener = side_listen(&server, RDMA_PS_TCP, SERVER_IP, SERVER_PORT, 0);
	}
	sides_connect();
	sides_expect_traffic();
}
