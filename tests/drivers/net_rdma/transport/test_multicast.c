/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Datagrams to groups, and what IGMP and MLD say of them. */

#include "drivers/net_rdma/frames.h"

#define GROUP4 "239.129.2.3"
#define GROUP6 "ff0e::102:304"

enum {
	AT_IGMP = AT_UDP + 4,
	AT_MLD = AT_IP6_PAYLOAD + 8,
	IGMP_QUERY = 0x11,
	IGMP_REPORT = 0x16,
	IGMP_LEAVE = 0x17,
	MLD_QUERY = 130,
	MLD_REPORT = 131,
	MLD_DONE = 132,
};

static void
start_with(const char *devargs)
{
	sim_start(1);
	a = open_ud(sim_add_node(4, devargs), 2);
	sim_run_for(SECONDS(2));
	record_start();
}

static void
start(void)
{
	start_with(DUAL_STACK(1));
}

TestSuite(multicast, .fini = endpoints_stop, .timeout = 60);

static int
try_join(struct endpoint *end, const char *group)
{
	union ibv_gid gid = gid_of(group);

	return prdma_attach_mcast(end->qp, &gid);
}

static int
try_leave(struct endpoint *end, const char *group)
{
	union ibv_gid gid = gid_of(group);

	return prdma_detach_mcast(end->qp, &gid);
}

static void
join(struct endpoint *end, const char *group)
{
	cr_assert_eq(try_join(end, group), 0, "%s", prdma_last_error());
	sim_settle();
}

static void
leave(struct endpoint *end, const char *group)
{
	cr_assert_eq(try_leave(end, group), 0, "%s", prdma_last_error());
	sim_settle();
}

static void
send_to(struct endpoint *from, const char *group, uint8_t gid)
{
	struct ibv_send_wr *wr =
		datagram(from, endpoint_ah(aim(from, group, gid)), PRDMA_MULTICAST_QPN, 300);

	wr->send_flags = 0;
	fill(from->memory, 300, gid);
	post(from, wr);
	sim_settle();
}

static struct ibv_wc
expect_one_copy(struct endpoint *end, const struct endpoint *sender)
{
	struct ibv_wc wc = expect_completion(end, IBV_WC_SUCCESS);

	cr_assert(wc.byte_len == GRH_LEN + 300 && wc.src_qp == prdma_qp_num(sender->qp));
	cr_assert_arr_eq(end->memory + wc.wr_id + GRH_LEN, sender->memory, 300);
	expect_no_completion(end);
	return wc;
}

static struct raw_frame *
group_frame(const char *from, const char *group, uint32_t qkey)
{
	return roce_between(from, group, ud_frame(PRDMA_MULTICAST_QPN, qkey, 8));
}

Test(multicast, each_member_on_each_lane_of_each_port_gets_one_copy, .init = start)
{
	struct node *far = sim_add_node(3, DUAL_STACK(2));
	struct endpoint *outsider = open_ud(far, 1);
	struct endpoint *members[] = {
		a,
		open_ud(a->node, 0),
		open_ud(a->node, 3),
		open_ud(a->node, 2),
		open_ud(far, 2),
		open_ud(far, 1),
	};

	post_receive(outsider, 4096, 1000);
	for (unsigned int i = 0; i < RTE_DIM(members); i++) {
		join(members[i], GROUP4);
		join(members[i], GROUP4);
		join(members[i], GROUP6);
		for (unsigned int receives = 0; receives < 20; receives++)
			post_receive(members[i], 4096, 1000);
	}
	for (unsigned int turn = 0; turn < 2 * RTE_DIM(members); turn++) {
		send_to(members[turn / 2], turn % 2 == 0 ? GROUP4 : GROUP6, turn % 2);
		for (unsigned int i = 0; i < RTE_DIM(members); i++)
			expect_one_copy(members[i], members[turn / 2]);
	}
	expect_no_completion(outsider);
}

Test(multicast, a_datagram_from_any_queue_passes_members_that_cannot_take_it, .init = start)
{
	struct endpoint *starved = open_ud(a->node, 0), *failed = open_ud(a->node, 1);
	const struct raw_frame *frame = group_frame("192.0.2.2", GROUP4, TEST_QKEY);

	join(starved, GROUP4);
	join(a, GROUP4);
	join(failed, GROUP4);
	endpoint_set_state(failed, IBV_QPS_ERR);
	for (unsigned int lane = 0; lane < a->node->lanes; lane++) {
		post_receive(a, 0, 100);
		rte_ring_enqueue(a->node->rx[lane], sim_frame(frame->bytes, frame->len));
		expect_completion(a, IBV_WC_SUCCESS);
	}
	sim_settle();
	expect_stat(a->node, "drop_no_receive", 4);
	expect_stat(a->node, "drop_qp_state", 4);
	cr_assert_eq(node_drops(a->node), 8);
}

Test(multicast, what_is_not_for_a_member_is_counted, .init = start)
{
	struct raw_frame *frame;

	join(a, GROUP4);
	post_receive(a, 0, 100);
	record_start();
	expect_dropped(group_frame("192.0.2.2", "239.1.2.3", TEST_QKEY), "drop_not_ours");
	expect_dropped(group_frame("2001:db8::2", "::ffff:" GROUP4, TEST_QKEY), "drop_not_ours");
	expect_dropped(with_tag(group_frame("192.0.2.2", GROUP4, TEST_QKEY), 7), "drop_not_ours");
	expect_dropped(group_frame("192.0.2.2", "192.0.2.1", TEST_QKEY), "drop_no_qp");
	expect_dropped(group_frame("192.0.2.2", GROUP4, 7), "drop_bad_qkey");
	frame = group_frame("192.0.2.2", GROUP4, TEST_QKEY);
	memset(frame->bytes, 0x42, RTE_ETHER_ADDR_LEN); /* another host's */
	expect_dropped(frame, "drop_not_ours");
	frame = group_frame("192.0.2.2", GROUP4, TEST_QKEY);
	frame->bytes[frame->len - 1] ^= 1;
	expect_dropped(frame, "drop_bad_icrc");
	leave(a, GROUP4);
	record_start();
	expect_dropped(group_frame("192.0.2.2", GROUP4, TEST_QKEY), "drop_not_ours");
	expect_no_completion(a);
}

Test(multicast, a_sender_needs_no_membership_and_uses_the_groups_mac, .init = start)
{
	send_to(a, GROUP4, 0);
	cr_assert_arr_eq(record_take()->bytes, "\x01\x00\x5e\x01\x02\x03", 6);
	send_to(a, GROUP6, 1);
	cr_assert_arr_eq(record_take()->bytes, "\x33\x33\x01\x02\x03\x04", 6);
	expect_silence();
	cr_assert_eq(node_drops(a->node), 0);
}

Test(multicast, a_reply_to_a_group_leaves_from_the_senders_subnet)
{
	struct ibv_wc wc;

	start_with(DUAL_STACK(1) ",addr=198.51.100.1/24@100");
	b = open_ud(sim_add_node(1, "addr=198.51.100.2/24@100"), 0);
	join(a, GROUP4);
	post_receive(a, 0, 1000);
	send_to(b, GROUP4, 0);
	wc = expect_one_copy(a, b);
	cr_assert_eq(
		prdma_init_ah_from_wc(a->node->dev, 1, &wc, (void *)a->memory, &a->attr.ah_attr),
		0);
	cr_assert_eq(a->attr.ah_attr.grh.sgid_index, 2);
	post_receive(b, 0, 100);
	post(a, datagram(a, endpoint_ah(a), wc.src_qp, 8));
	expect_completion(b, IBV_WC_SUCCESS);
}

static void
expect_igmp(uint8_t type, const char *group)
{
	const struct raw_frame *frame = record_take();

	cr_assert(frame->bytes[AT_IP] == 0x46 && field_at(frame, AT_IP + 8, 2) == 0x0102 &&
		  field_at(frame, AT_UDP, 4) == 0x94040000 && frame->bytes[AT_IGMP] == type);
	cr_assert(has_address_at(frame->bytes, AT_IP + 12, "192.0.2.1") &&
		  has_address_at(frame->bytes, AT_IP + 16,
				 type == IGMP_LEAVE ? "224.0.0.2" : group) &&
		  has_address_at(frame->bytes, AT_IGMP + 4, group));
	cr_assert(rte_raw_cksum(frame->bytes + AT_IP, AT_IGMP - AT_IP) == UINT16_MAX &&
		  rte_raw_cksum(frame->bytes + AT_IGMP, 8) == UINT16_MAX);
}

static void
expect_mld(uint8_t type, const char *group)
{
	const struct raw_frame *frame = record_take();

	cr_assert(field_at(frame, AT_IP6_NEXT_HEADER, 2) == 1 &&
		  field_at(frame, AT_IP6_PAYLOAD, 4) == 0x3a000502 && frame->bytes[AT_MLD] == type);
	cr_assert(has_address_at(frame->bytes, AT_IP6_SOURCE, "fe80::ff:fe00:1") &&
		  has_address_at(frame->bytes, AT_IP6_DESTINATION,
				 type == MLD_DONE ? "ff02::2" : group) &&
		  has_address_at(frame->bytes, AT_MLD + 8, group));
	cr_assert(icmp6_checksum_holds(frame));
}

Test(multicast, the_first_join_is_reported_twice_and_the_last_leave_once, .init = start)
{
	struct endpoint *second = open_ud(a->node, 0);

	join(a, GROUP4);
	join(a, GROUP6);
	join(second, GROUP4);
	join(second, "224.0.0.1");
	join(second, "ff02::1");
	cr_assert_eq(record_count(), 2);
	sim_run_for(SECONDS(20));
	for (unsigned int round = 0; round < 2; round++) {
		expect_igmp(IGMP_REPORT, GROUP4);
		expect_mld(MLD_REPORT, GROUP6);
	}
	leave(a, GROUP4);
	leave(second, "224.0.0.1");
	leave(second, "ff02::1");
	expect_silence();
	leave(second, GROUP4);
	expect_igmp(IGMP_LEAVE, GROUP4);
	leave(a, GROUP6);
	expect_mld(MLD_DONE, GROUP6);
	sim_run_for(SECONDS(5));
	expect_silence();
}

Test(multicast, quick_changes_end_with_the_truth, .init = start)
{
	cr_assert(try_join(a, GROUP4) == 0 && try_leave(a, GROUP4) == 0);
	expect_silence();

	join(a, GROUP4);
	expect_igmp(IGMP_REPORT, GROUP4);
	cr_assert_eq(try_leave(a, GROUP4), 0);
	join(a, GROUP4);
	expect_igmp(IGMP_LEAVE, GROUP4);
	expect_igmp(IGMP_REPORT, GROUP4);

	leave(a, GROUP4);
	sim_run_for(SECONDS(5));
	expect_igmp(IGMP_LEAVE, GROUP4);
	expect_silence();

	/* The device goes with this leave unsent. */
	join(a, GROUP6);
	cr_assert_eq(try_leave(a, GROUP6), 0);
}

Test(multicast, a_join_is_reported_once_on_each_vlan)
{
	start_with(DUAL_STACK(1) ",addr=192.0.2.11/24,addr=198.51.100.1/24@100");
	join(a, GROUP4);
	expect_igmp(IGMP_REPORT, GROUP4);
	cr_assert_eq(field_at(record_take(), 12, 4), 0x81000000 | 100);
	expect_silence();
}

static struct raw_frame *
igmp_query(const char *group, size_t len)
{
	uint8_t query[12] = {IGMP_QUERY, 100};
	uint16_t checksum;

	memcpy(query + 4, gid_of(group).raw + 12, 4);
	checksum = ~rte_raw_cksum(query, len);
	memcpy(query + 2, &checksum, sizeof(checksum));
	return ip_frame("192.0.2.254", "224.0.0.1", IPPROTO_IGMP, query, len);
}

static struct raw_frame *
mld_query(const char *group, size_t len, bool alerting)
{
	uint8_t query[28] = {MLD_QUERY};

	memcpy(query + 8, gid_of(group).raw, 16);
	return icmp6_frame("fe80::fe", "ff02::1", alerting, query, len);
}

static void
deliver_to_last_lane(const struct raw_frame *frame)
{
	rte_ring_enqueue(a->node->rx[a->node->lanes - 1], sim_frame(frame->bytes, frame->len));
	sim_settle();
}

Test(multicast, queries_of_either_version_are_answered_from_any_queue, .init = start)
{
	join(a, GROUP4);
	join(a, "239.200.0.1");
	join(a, GROUP6);
	sim_run_for(SECONDS(2));
	record_start();

	/* IGMPv3 and MLDv2 add four bytes. */
	for (size_t more = 0; more <= 4; more += 4) {
		deliver_to_last_lane(igmp_query("0.0.0.0", 8 + more));
		expect_igmp(IGMP_REPORT, GROUP4);
		expect_igmp(IGMP_REPORT, "239.200.0.1");
		deliver_to_last_lane(igmp_query(GROUP4, 8 + more));
		expect_igmp(IGMP_REPORT, GROUP4);
		deliver_to_last_lane(igmp_query("239.9.9.9", 8 + more));

		deliver_to_last_lane(mld_query("::", 24 + more, true));
		expect_mld(MLD_REPORT, "ff02::1:ff00:1");
		expect_mld(MLD_REPORT, GROUP6);
		deliver_to_last_lane(mld_query(GROUP6, 24 + more, true));
		expect_mld(MLD_REPORT, GROUP6);
		deliver_to_last_lane(mld_query("ff0e::9", 24 + more, true));
		sim_run_for(SECONDS(2));
		expect_silence();
	}
}

Test(multicast, malformed_queries_are_counted, .init = start)
{
	struct raw_frame *frame;

	join(a, GROUP4);
	record_start();
	for (size_t len = 0; len < 8; len++) {
		expect_dropped(igmp_query(GROUP4, len), "drop_truncated");
		expect_dropped(
			ip_frame("fe80::fe", "ff02::1", IPPROTO_HOPOPTS, "\x3a\0\0\0\0\0\0", len),
			"drop_truncated");
	}
	for (size_t len = 0; len < 24; len++)
		expect_dropped(mld_query("::", len, true), "drop_truncated");
	expect_dropped(mld_query("::", 24, false), "drop_bad_header");

	frame = igmp_query(GROUP4, 8);
	frame->bytes[AT_UDP + 1]++;
	expect_dropped(frame, "drop_bad_checksum");
	frame = mld_query("::", 24, true);
	frame->bytes[AT_MLD + 4]++;
	expect_dropped(frame, "drop_bad_checksum");
	frame->bytes[AT_IP6_PAYLOAD + 1] = 255;
	expect_dropped(frame, "drop_truncated");
	frame->bytes[AT_IP6_PAYLOAD] = IPPROTO_UDP;
	expect_dropped(frame, "drop_other_protocol");
}

Test(multicast, limits_are_named_and_leaving_makes_room)
{
	struct endpoint *second, *third;

	start_with(DUAL_STACK(1) ",max_mcast_grp=2,max_mcast_qp_attach=2");
	second = open_ud(a->node, 0);
	third = open_ud(a->node, 1);
	join(a, GROUP4);
	join(a, GROUP6);
	expect_refusal(try_join(second, "239.9.9.9"), ENOSPC, "max_mcast_grp is 2");
	join(second, GROUP4);
	expect_refusal(try_join(third, GROUP4), ENOSPC, "2 QPs that max_mcast_qp_attach allows");
	leave(a, GROUP4);
	join(third, GROUP4);
	leave(a, GROUP6);
	join(second, "239.9.9.9");
}

Test(multicast, misuse_is_refused)
{
	start_with("");
	expect_refusal(try_join(a, "192.0.2.2"), EINVAL, "a group's GID is in");
	expect_refusal(try_join(a, GROUP6), EINVAL, "no address of that IP version");
	expect_refusal(try_join(endpoint_open(a->node, NULL), GROUP4), EINVAL, "ordinary UD QP");
	expect_refusal(try_leave(a, GROUP4), EINVAL, "not attached to " GROUP4);
	join(a, GROUP4);
	expect_refusal(prdma_destroy_qp(a->qp), EBUSY, "group");
	leave(a, GROUP4);
	cr_assert_eq(prdma_destroy_qp(a->qp), 0);
}
