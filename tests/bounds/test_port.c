/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What anyone who reaches a port can fill. */

#include <fcntl.h>
#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <unistd.h>

#include "bounds/flood.h"
#include "device.h"
#include "ports/ethdev/ethdev.h"
#include "verbs/event_queue.h"

TestSuite(bounds_port, .fini = endpoints_stop, .timeout = 120);

enum {
	AT_ARP_SENDER = 28,
	RING_SIZE = 256, /* of each queue of a simulated port */
	MAX_NEIGHBOURS = 4096,
};

static const struct raw_frame *
arp_request(unsigned int serial)
{
	/* clang-format off */
	static struct raw_frame frame = {60, {
		255, 255, 255, 255, 255, 255, 2, 0, 0, 0, 0, 9, 0x08, 0x06,
		0, 1, 8, 0, 6, 4, 0, 1,
		2, 0, 0, 0, 0, 9, 0, 0, 0, 0,
		0, 0, 0, 0, 0, 0, 192, 0, 2, 1,
	}};
	/* clang-format on */

	inet_pton(AF_INET, stranger_address(serial), frame.bytes + AT_ARP_SENDER);
	return &frame;
}

static const struct raw_frame *
solicitation(unsigned int serial)
{
	uint8_t message[32] = {ND_NEIGHBOR_SOLICIT, [24] = ND_OPT_SOURCE_LINKADDR, 1, 2, [31] = 9};
	char from[INET6_ADDRSTRLEN];

	snprintf(from, sizeof(from), "2001:db8::1:%x", serial & 0xffff);
	inet_pton(AF_INET6, "2001:db8::1", message + 8);
	return icmp6_frame(from, "2001:db8::1", false, message, sizeof(message));
}

static const struct raw_frame *
question(unsigned int serial)
{
	return serial % 8 != 0 ? arp_request(serial) : solicitation(serial);
}

Test(bounds_port, those_who_ask_for_our_address_are_not_remembered)
{
	uint64_t before;

	flood_open(1, "");
	before = node_stat(target, "neighbour_replies_sent");
	flood_begin(0);
	flood_with(question, TIMES * MAX_NEIGHBOURS);
	flood_end();
	expect_stat(target, "neighbour_replies_sent", before + TIMES * MAX_NEIGHBOURS);
	cr_assert_eq(transport_port_of(target->dev, 1)->netif.neighbours.count, 1);
}

static const struct raw_frame *
question_or_ping(unsigned int serial)
{
	static const uint8_t ping[8] = {ICMP6_ECHO_REQUEST};

	return serial % 2 != 0 ?
		       question(serial / 2) :
		       icmp6_frame("2001:db8::2", "2001:db8::1", false, ping, sizeof(ping));
}

static uint64_t
replies_sent(void)
{
	return node_stat(target, "neighbour_replies_sent") + node_stat(target, "ping_replies_sent");
}

Test(bounds_port, replies_that_the_port_cannot_take_are_dropped)
{
	const unsigned int room = RING_SIZE + ETHDEV_BACKLOG;
	uint64_t before, sent;

	flood_open(1, "");
	before = replies_sent();
	flood_begin(0);
	target->tx_blocked = true;
	flood_with(question_or_ping, TIMES * room);
	sent = replies_sent() - before;
	cr_assert(sent > RING_SIZE && sent <= room, "%lu replies", sent);
	expect_stat(target, "drop_no_buffer", TIMES * room - sent);
	target->tx_blocked = false;
	flood_end();
}

static bool
poll_only_first_lane(struct node *node, unsigned int lane)
{
	void *frame;

	while (lane != 0 && rte_ring_dequeue(node->rx[lane], &frame) == 0)
		sim_deliver(node, frame);
	return lane == 0 && net_poll(net_device_of(node->dev), 0, sim.now) != 0;
}

static const struct raw_frame *
datagram_for_a(unsigned int serial __rte_unused)
{
	static struct raw_frame frame;

	if (frame.len == 0)
		frame = *ud_frame(prdma_qp_num(a->qp), TEST_QKEY, 1000);
	return &frame;
}

Test(bounds_port, a_lane_that_is_not_polled_holds_only_its_inbox)
{
	const unsigned int room = ETHDEV_INBOX - 1;

	flood_open(2, "");
	a = open_ud(target, 1);
	target->run = poll_only_first_lane;
	flood_begin(0);
	flood_with(datagram_for_a, TIMES * room);
	expect_stat(target, "drop_handover_full", (TIMES - 1) * room);
	flood_end();
	target->run = NULL;
	sim_settle();
	expect_stat(target, "drop_no_receive", room);
}

static const struct raw_frame *
general_query(unsigned int serial __rte_unused)
{
	struct igmp query = {IGMP_MEMBERSHIP_QUERY};

	query.igmp_cksum = ~rte_raw_cksum(&query, sizeof(query));
	return ip_frame("192.0.2.254", "224.0.0.1", IPPROTO_IGMP, &query, sizeof(query));
}

Test(bounds_port, a_group_has_one_report_waiting_however_often_it_is_asked)
{
	const unsigned int groups = 64, room = RING_SIZE + ETHDEV_BACKLOG + groups;
	union ibv_gid group = gid_of("239.1.1.0");
	uint64_t before;

	flood_open(1, "max_mcast_grp=64");
	a = open_ud(target, 0);
	for (group.raw[15] = 0; group.raw[15] < groups; group.raw[15]++)
		must(prdma_attach_mcast(a->qp, &group));
	sim_run_for(SECONDS(2));
	before = node_stat(target, "group_reports_sent");
	flood_begin(0);
	target->tx_blocked = true;
	flood_with(general_query, TIMES * room);
	target->tx_blocked = false;
	flood_end();
	sim_settle();
	cr_assert_gt(node_stat(target, "group_reports_sent"), before + groups);
	cr_assert_leq(node_stat(target, "group_reports_sent"), before + room);
}

Test(bounds_port, every_event_of_a_link_that_flaps_is_kept)
{
	const unsigned int flaps = TIMES * EVENT_RUNS_PER_SOURCE / 2;
	unsigned int downs = 0, events = 0;
	struct prdma_async_event event;

	flood_open(1, "");
	flood_begin(2 * EVENT_RUNS_PER_SOURCE * sizeof(struct event_run));
	for (unsigned int i = 0; i < flaps; i++) {
		must(rte_eth_dev_set_link_down(target->port));
		port_check_link(net_device_of(target->dev)->ports);
		must(rte_eth_dev_set_link_up(target->port));
		port_check_link(net_device_of(target->dev)->ports);
		flood_step();
	}
	flood_end();
	expect_stat(target, "link_downed", flaps);
	/* Past the bound they are grouped by kind, and the last still tells how the link is. */
	for (; is_readable(prdma_async_fd(target->ctx)); events++) {
		must(prdma_get_async_event(target->ctx, &event, sizeof(event)));
		downs += event.event_type == IBV_EVENT_PORT_ERR;
		cr_assert(events >= EVENT_RUNS_PER_SOURCE - 2 || downs == events / 2 + 1);
	}
	cr_assert(events == 2 * flaps && downs == flaps);
	cr_assert_eq(event.event_type, IBV_EVENT_PORT_ACTIVE);
}

Test(bounds_port, a_capture_that_is_not_read_misses_frames)
{
	const unsigned int room = (4 << 20) / 1000;
	struct prdma_capture *capture;
	uint64_t missed;
	int ends[2];

	flood_open(1, "");
	a = open_ud(target, 0);
	must(pipe(ends));
	capture = made(prdma_start_capture(target->dev, 1, ends[1], 0));
	flood_begin(0);
	flood_with(datagram_for_a, TIMES * room);
	flood_end();
	close(ends[0]);
	expect_refusal(prdma_stop_capture(capture, &missed), EPIPE, "cut short");
	cr_assert_geq(missed, (TIMES - 1) * room);
}

/* The rest is left to the port, whose Rx queue overflows. */
Test(bounds_port, a_delay_holds_only_so_many_frames)
{
	const unsigned int room = 1 << 16;

	flood_open(1, "delay=20000");
	a = open_ud(target, 0);
	flood_begin((size_t)room * 2048);
	flood_with(datagram_for_a, 2 * room);
	flood_end();
	cr_assert_leq(node_stat(target, "drop_no_receive"), room + RING_SIZE);
	cr_assert_geq(sim.overflows, room - RING_SIZE, "%u overflowed", sim.overflows);
}
