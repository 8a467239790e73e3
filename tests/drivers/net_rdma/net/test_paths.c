/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Addresses, VLANs, gateways, fixed neighbours, and what a path puts in the headers. */

#include "drivers/net_rdma/frames.h"

#define FIXED_PEER "neighbour=192.0.2.2@02:00:00:00:00:02"
#define ON_VLAN "addr=192.0.2.1/24@100"

enum {
	AT_TAG = 12,
	TAG_LEN = 4,
	VLAN_100 = 0x81000064,
};

TestSuite(paths, .fini = endpoints_stop, .timeout = 60);

static void
open_with(unsigned int lanes, const char *devargs)
{
	sim_start(1);
	a = endpoint_open(sim_add_node(lanes, devargs), NULL);
	sim_run_for(SECONDS(2));
	record_start();
}

/* Connects "a" afresh, and returns its first packet. */
static const struct raw_frame *
first_packet(void)
{
	const struct raw_frame *frame;

	endpoint_set_state(a, IBV_QPS_RESET);
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	post(a, request(a, a, IBV_WR_SEND, 8));
	sim_settle();
	frame = record_take();
	cr_assert(frame_icrc_holds(frame->bytes));
	return frame;
}

#define MANY(host)                                            \
	DUAL_STACK(host)                                      \
	",addr=192.0.2.1" #host "/24,addr=fe80::" #host "/64" \
	",addr=198.51.100." #host "/24@100,addr=2001:db8:1::" #host "/64@4094"

Test(paths, every_listed_gid_carries_traffic_and_an_empty_one_is_refused)
{
	struct node *near, *far;
	union ibv_gid gid;
	uint8_t index;

	sim_start(1);
	near = sim_add_node(2, MANY(1));
	far = sim_add_node(3, MANY(2));
	for (index = 0; prdma_query_gid(near->dev, 1, index, &gid) == 0; index++) {
		a = endpoint_open(near, NULL);
		b = endpoint_open(far, NULL);
		a->attr.path_mtu = b->attr.path_mtu = IBV_MTU_4096;
		a->attr.ah_attr.grh.sgid_index = b->attr.ah_attr.grh.sgid_index = index;
		b->attr.ah_attr.grh.dgid = gid;
		cr_assert_eq(prdma_query_gid(far->dev, 1, index, &a->attr.ah_attr.grh.dgid), 0);
		endpoints_connect(a, b);
		expect_traffic(a, b);
	}
	cr_assert_eq(index, 6);
	expect_stat(near, "retransmitted_pkts", 0);

	expect_refusal(prdma_query_gid(near->dev, 1, index, &gid), ENODATA, "GID 6 is empty");
	expect_refusal(prdma_query_gid(near->dev, 1, 16, &gid), EINVAL, "has 16 entries");
	a = aim(endpoint_open(near, NULL), "192.0.2.2", index);
	expect_refusal(endpoint_try_rtr(a, 1, 17), EINVAL, "the port's last GID is 5");
	expect_null(prdma_create_ah(near->pd, &a->attr.ah_attr), EINVAL, "last GID is 5");
}

Test(paths, two_addresses_of_one_port_reach_each_other)
{
	open_with(2, MANY(1));
	b = endpoint_open(a->node, NULL);
	endpoints_connect(aim(a, "192.0.2.11", 0), aim(b, "192.0.2.1", 2));
	expect_traffic(a, b);
	expect_silence();
}

static struct raw_frame *
write_at(uint32_t psn)
{
	return script_build(
		&(struct script_packet){OP_WRITE_ONLY, psn, 7, (uintptr_t)a->memory, a->key, 7});
}

/* As a PMD that strips tags gives it, in two mbufs unless "split" is 0. */
static struct rte_mbuf *
stripped(const struct raw_frame *frame, uint16_t tci, uint32_t split)
{
	struct rte_mbuf *mbuf = sim_frame(frame->bytes, split != 0 ? split : frame->len);

	if (split != 0)
		rte_pktmbuf_chain(mbuf, sim_frame(frame->bytes + split, frame->len - split));
	mbuf->ol_flags |= RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
	mbuf->vlan_tci = tci;
	return mbuf;
}

static void
expect_tagged_ack(uint32_t psn)
{
	struct packet ack = expect_packet(OP_ACK, psn);

	cr_assert(ack.eth->ether_type == RTE_BE16(RTE_ETHER_TYPE_VLAN) && ack.vlan == 100);
}

Test(paths, a_tag_may_be_in_the_frame_or_stripped_on_any_queue)
{
	uint32_t psn = FIRST_PSN;

	open_with(2, ON_VLAN "," FIXED_PEER);
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	for (unsigned int lane = 0; lane < 2; lane++) {
		const struct raw_frame *frame = with_tag(write_at(psn), 0xe000 | 100);

		rte_ring_enqueue(a->node->rx[lane], sim_frame(frame->bytes, frame->len));
		expect_tagged_ack(psn++);
		for (uint32_t split = 0; split < 60; split += 13) {
			rte_ring_enqueue(a->node->rx[lane],
					 stripped(write_at(psn), 0x6000 | 100, split));
			expect_tagged_ack(psn++);
		}
	}
	expect_stat(a->node, "handed_over_pkts", 6);
	cr_assert_eq(node_drops(a->node), 0);
}

Test(paths, another_vlan_is_dropped)
{
	open_with(1, ON_VLAN "," FIXED_PEER);
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	expect_dropped(write_at(FIRST_PSN), "drop_wrong_vlan");
	expect_dropped(with_tag(write_at(FIRST_PSN), 101), "drop_wrong_vlan");
	expect_dropped(with_tag(with_tag(write_at(FIRST_PSN), 100), 100), "drop_other_protocol");
	sim_deliver(a->node, stripped(write_at(FIRST_PSN), 101, 0));
	expect_silence();
	expect_stat(a->node, "drop_wrong_vlan", 3);
	for (struct raw_frame *frame = with_tag(write_at(FIRST_PSN), 100); frame->len-- != 0;)
		expect_dropped(frame, "drop_truncated");
	cr_assert(is_untouched(a->memory, 8));
}

Test(paths, a_tag_with_only_a_priority_is_no_vlan, .init = script_connect)
{
	script_inject(with_tag(write_at(FIRST_PSN), 0x6000));
	cr_assert_eq(expect_packet(OP_ACK, FIRST_PSN).eth->ether_type,
		     RTE_BE16(RTE_ETHER_TYPE_IPV4));
}

Test(paths, a_tag_carries_the_service_level_and_changes_nothing_else)
{
	struct raw_frame plain;
	const struct raw_frame *tagged;

	open_with(1, FIXED_PEER);
	a->attr.ah_attr.sl = 5;
	plain = *first_packet();
	a = endpoint_open(sim_add_node(1, ON_VLAN "," FIXED_PEER), NULL);
	a->attr.ah_attr.sl = 5;
	tagged = first_packet();
	cr_assert(field_at(tagged, AT_TAG, TAG_LEN) == (VLAN_100 | 5 << 13) &&
		  tagged->len == plain.len + TAG_LEN);
	cr_assert_arr_eq(tagged->bytes + AT_TAG + TAG_LEN, plain.bytes + AT_TAG,
			 plain.len - AT_TAG);
}

Test(paths, pings_and_questions_are_tagged_too)
{
	static const uint8_t ping[8] = {8, 0, 0xf7, 0xff}, ping6[8] = {128};

	open_with(1, ON_VLAN ",addr=2001:db8::1/64@100");
	sim_deliver(a->node,
		    stripped(ip_frame("192.0.2.2", "192.0.2.1", IPPROTO_ICMP, ping, 8), 100, 0));
	script_inject(with_tag(icmp6_frame("2001:db8::2", "2001:db8::1", false, ping6, 8), 100));
	expect_stat(a->node, "ping_replies_sent", 2);

	endpoint_connect_to(a, 1, SCRIPT_QPN);
	post(a, request(a, a, IBV_WR_SEND, 8));
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_cause(a, "no ARP answer from 192.0.2.2 on VLAN 100");
	while (record_count() != 0)
		cr_assert_eq(field_at(record_take(), AT_TAG, TAG_LEN), VLAN_100);
}

Test(paths, class_hop_limit_and_flow_label_reach_the_headers)
{
	struct ibv_global_route *route;
	const struct raw_frame *frame;

	open_with(1, DUAL_STACK(1) "," FIXED_PEER ",neighbour=2001:db8::2@02:00:00:00:00:02");
	cr_assert_eq(first_packet()->bytes[AT_IP + 8], 64);

	route = &a->attr.ah_attr.grh;
	route->traffic_class = 0xba;
	route->hop_limit = 1;
	route->flow_label = 0xabcde;
	frame = first_packet();
	cr_assert(frame->bytes[AT_IP + 1] == 0xba && frame->bytes[AT_IP + 8] == 1 &&
		  field_at(frame, AT_UDP, 2) == ibv_flow_label_to_udp_sport(0xabcde) &&
		  rte_raw_cksum(frame->bytes + AT_IP, 20) == UINT16_MAX);

	aim(a, "2001:db8::2", 1);
	route->hop_limit = 200;
	frame = first_packet();
	cr_assert(field_at(frame, AT_IP, 4) == 0x6baabcde &&
		  frame->bytes[AT_IP6_HOP_LIMIT] == 200 &&
		  field_at(frame, AT_IP6_PAYLOAD, 2) == ibv_flow_label_to_udp_sport(0xabcde));

	route->flow_label = 1 << 20;
	expect_null(prdma_create_ah(a->node->pd, &a->attr.ah_attr), EINVAL, "flow_label");
	route->flow_label = 0;
	a->attr.ah_attr.sl = 16;
	expect_null(prdma_create_ah(a->node->pd, &a->attr.ah_attr), EINVAL, "sl is 16");
}

Test(paths, each_qp_keeps_a_source_port_of_its_own)
{
	static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};
	static bool used[UINT16_MAX + 1];
	struct prdma_ah *ah;

	open_with(1, FIXED_PEER);
	ah = endpoint_ah(aim(a, "192.0.2.2", 0));
	for (unsigned int i = 0; i < 4 * RTE_DIM(types); i++) {
		struct endpoint *end = open_typed(a->node, types[i % RTE_DIM(types)]);
		uint32_t port;

		endpoint_connect_to(end, 1, SCRIPT_QPN);
		post(end, datagram(end, ah, SCRIPT_QPN, 8));
		post(end, datagram(end, ah, SCRIPT_QPN, 8));
		sim_settle();
		port = field_at(record_take(), AT_UDP, 2);
		cr_assert(port >= 0xc000 && !used[port] &&
			  field_at(record_take(), AT_UDP, 2) == port);
		used[port] = true;
	}
}

/* Node 2 answers for the gateways, and this does their forwarding. */
static bool
route_frame(struct node *from, struct rte_mbuf *mbuf)
{
	uint8_t *bytes = rte_pktmbuf_mtod(mbuf, uint8_t *);
	bool ipv6 = bytes[AT_TAG] == 0x86;

	if (bytes[ipv6 ? AT_IP6_NEXT_HEADER : AT_IP + 9] != IPPROTO_UDP)
		return true;
	cr_assert_eq(bytes[5], 3);
	bytes[5] = from->index == 0 ? 2 : 1;
	bytes[11] = 3;
	return --bytes[ipv6 ? AT_IP6_HOP_LIMIT : AT_IP + 8] != 0;
}

Test(paths, other_subnets_are_reached_through_the_gateway)
{
	static const char *const ends[][2] = {{"192.0.2.1", "198.51.100.2"},
					      {"2001:db8::1", "2001:db8:1::2"}};
	struct node *near, *far;

	sim_start(1);
	near = sim_add_node(1, DUAL_STACK(1) ",gateway=fe80::fe,gateway=192.0.2.254");
	far = sim_add_node(1, "addr=198.51.100.2/24,addr=2001:db8:1::2/64,"
			      "gateway=198.51.100.254,gateway=2001:db8:1::fe");
	sim_add_node(1, "addr=192.0.2.254/24,addr=198.51.100.254/24,addr=fe80::fe/64,"
			"addr=2001:db8:1::fe/64");
	sim.filter = route_frame;
	for (unsigned int gid = 0; gid < RTE_DIM(ends); gid++) {
		a = aim(endpoint_open(near, NULL), ends[gid][1], gid);
		b = aim(endpoint_open(far, NULL), ends[gid][0], gid);
		/* As ibv_rc_pingpong asks. */
		a->attr.ah_attr.grh.hop_limit = 1;
		endpoints_connect(a, b);
		expect_traffic(a, b);
	}
}

Test(paths, a_gateway_serves_only_its_subnet_and_is_named_when_silent)
{
	open_with(1, "addr=192.0.2.1/24,addr=198.51.100.1/24,gateway=192.0.2.254");
	expect_refusal(endpoint_try_rtr(aim(a, "203.0.113.1", 1), 0, 17), ENETUNREACH,
		       "subnet of 198.51.100.1, which has no gateway");
	endpoint_connect_to(aim(a, "203.0.113.1", 0), 0, 17);
	post(a, request(a, a, IBV_WR_SEND, 8));
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	expect_cause(a, "no ARP answer from the gateway 192.0.2.254");
}

static int
fix(const char *address, const char *mac)
{
	union ibv_gid gid = gid_of(address);

	return prdma_net_set_neighbour(a->node->dev, 1, &gid, (const uint8_t *)mac);
}

static uint8_t
next_mac(uint32_t psn)
{
	post(a, request(a, a, IBV_WR_SEND, 8));
	return expect_packet(OP_SEND_ONLY, psn).eth->dst_addr.addr_bytes[5];
}

Test(paths, a_fixed_neighbour_is_never_asked_nor_believed_until_it_is_released)
{
	open_with(1, "neighbour=192.0.2.2@02:00:00:00:00:42");
	a->attr.timeout = 0;
	script_connect();
	sim.now += SECONDS(100);
	cr_assert_eq(next_mac(FIRST_PSN), 0x42);
	cr_assert_eq(fix("192.0.2.2", "\x02\0\0\0\0\x43"), 0);
	cr_assert_eq(next_mac(FIRST_PSN + 1), 0x43);
	expect_stat(a->node, "neighbour_requests_sent", 0);

	cr_assert_eq(fix("192.0.2.2", NULL), 0);
	endpoint_set_state(a, IBV_QPS_RESET);
	script_connect();
	expect_stat(a->node, "neighbour_requests_sent", 1);
	cr_assert_eq(next_mac(FIRST_PSN), 2);
}

Test(paths, fixing_a_neighbour_frees_the_requests_that_wait_for_it)
{
	open_with(1, "max_neighbours=1");
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	post(a, request(a, a, IBV_WR_SEND, 8));
	sim_settle();
	record_start();
	cr_assert_eq(fix("192.0.2.2", "\x02\0\0\0\0\x42"), 0);
	expect_packet(OP_SEND_ONLY, FIRST_PSN);

	endpoint_set_state(a, IBV_QPS_RESET);
	expect_refusal(fix("192.0.2.3", "\x02\0\0\0\0\x43"), ENOSPC, "max_neighbours is 1");
	expect_refusal(fix("192.0.2.2", "\x01\0\0\0\0\x43"), EINVAL, "not unicast");
	expect_refusal(fix("2001:db8::2", "\x02\0\0\0\0\x43"), ENETUNREACH, "is no neighbour");
	cr_assert_eq(fix("192.0.2.2", NULL), 0);
	cr_assert_eq(fix("192.0.2.3", "\x02\0\0\0\0\x43"), 0);
}
