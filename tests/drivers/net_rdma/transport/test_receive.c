/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What becomes of frames that are odd, damaged or not ours. */

#include "drivers/net_rdma/frames.h"

TestSuite(receive, .init = script_connect, .fini = endpoints_stop, .timeout = 60);

static struct raw_frame *
good_write(uint32_t psn)
{
	return script_build(
		&(struct script_packet){OP_WRITE_ONLY, psn, 7, (uintptr_t)a->memory, a->key, 7});
}

static void
expect_drop(const struct raw_frame *frame, const char *counter)
{
	expect_dropped(frame, counter);
	cr_assert(is_untouched(a->memory, 4096));
}

Test(receive, each_fault_raises_its_own_counter)
{
	static const struct {
		unsigned int at;
		uint8_t value;
		bool mend;
		const char *counter;
	} cases[] = {
		{5, 9, false, "drop_wrong_mac"},
		{AT_IP + 19, 9, true, "drop_not_ours"},
		{AT_IP + 15, 9, true, "drop_wrong_peer"},
		{12, 0x88, false, "drop_other_protocol"},
		{AT_IP + 9, 6, false, "drop_other_protocol"},
		{AT_UDP + 3, 0xb8, false, "drop_wrong_udp_port"},
		{AT_IP, 0x55, false, "drop_bad_header"},
		{AT_IP, 0x44, false, "drop_bad_header"},
		{AT_IP + 3, 19, false, "drop_bad_header"},
		{AT_BTH + 1, 0x11, true, "drop_bad_header"},
		{AT_IP + 3, 200, false, "drop_truncated"},
		{AT_IP + 6, 0x20, true, "drop_fragment"},
		{AT_IP + 7, 1, true, "drop_fragment"},
		{AT_UDP + 5, 44, false, "drop_bad_length"},
		{AT_BTH, OP_FETCH_ADD, true, "drop_bad_length"},
		{AT_BTH, OP_READ, true, "drop_bad_length"},
		{AT_BTH, 0x15, true, "drop_bad_opcode"},
		{AT_BTH, SERVICE_UC | OP_WRITE_ONLY, true, "drop_wrong_service"},
		{AT_BTH + 3, 0xfe, true, "drop_bad_pkey"},
		{AT_BTH + 7, 99, true, "drop_no_qp"},
		{AT_BTH + 7, 99, false, "drop_bad_icrc"},
		{AT_IP + 5, 1, false, "drop_bad_icrc"},
		{AT_EXTENSION + 7, 0x40, false, "drop_bad_icrc"},
		{AT_EXTENSION + 16, 0x40, false, "drop_bad_icrc"},
	};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct raw_frame *frame = good_write(FIRST_PSN);

		frame->bytes[cases[i].at] = cases[i].value;
		if (cases[i].mend)
			frame_mend_icrc(frame);
		expect_drop(frame, cases[i].counter);
	}
	expect_stat(a->node, "rcvd_pkts", 0);
}

Test(receive, a_frame_cut_anywhere_is_truncated)
{
	struct raw_frame *frame = good_write(FIRST_PSN);

	while (frame->len-- != 0)
		expect_drop(frame, "drop_truncated");
}

Test(receive, only_a_ready_qp_takes_packets)
{
	endpoint_set_state(a, IBV_QPS_ERR);
	expect_drop(good_write(FIRST_PSN), "drop_qp_state");
	endpoint_set_state(a, IBV_QPS_RESET);
	expect_drop(good_write(FIRST_PSN), "drop_qp_state");
	cr_assert_eq(endpoint_try_rtr(a, 1, SCRIPT_QPN), 0);
	script_inject(good_write(FIRST_PSN));
	expect_ack(SYNDROME_ACK, FIRST_PSN);
}

Test(receive, what_routers_and_hardware_change_is_accepted)
{
	static const struct {
		unsigned int at;
		uint8_t value;
		bool mend;
	} changes[] = {
		{AT_IP + 1, 0xb8, false},  /* DSCP */
		{AT_IP + 1, 0x01, false},  /* ECN */
		{AT_IP + 8, 1, false},	   /* TTL */
		{AT_UDP + 6, 0x5a, false}, /* UDP checksum */
		{AT_BTH + 4, 0xc0, false}, /* FECN and BECN */
		{AT_IP + 4, 0x77, true},   /* IP ID */
		{AT_IP + 6, 0, true},	   /* no "don't fragment" */
		{AT_BTH + 1, 0x50, true},  /* MigReq */
		{AT_BTH + 2, 0x7f, true},  /* a limited member of the partition */
	};

	for (uint32_t i = 0; i < RTE_DIM(changes); i++) {
		struct raw_frame *frame = good_write(FIRST_PSN + i);

		frame->bytes[changes[i].at] = changes[i].value;
		if (changes[i].mend)
			frame_mend_icrc(frame);
		script_inject(frame);
		expect_ack(SYNDROME_ACK, FIRST_PSN + i);
	}
	cr_assert_eq(node_drops(a->node), 0);
}

Test(receive, ethernet_padding_is_ignored)
{
	struct raw_frame *frame = script_build(&(struct script_packet){OP_SEND_ONLY, FIRST_PSN});

	cr_assert_eq(frame->len, 58);
	frame->len = 60;
	post_receive(a, 0, 8);
	script_inject(frame);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).byte_len, 0);
}

Test(receive, a_chain_of_mbufs_may_split_anywhere)
{
	for (uint32_t split = 1; split < good_write(0)->len; split++) {
		const struct raw_frame *frame = good_write(FIRST_PSN + split - 1);
		struct rte_mbuf *head = sim_frame(frame->bytes, split);

		rte_pktmbuf_chain(head, sim_frame(frame->bytes + split, frame->len - split));
		sim_deliver(a->node, head);
		expect_ack(SYNDROME_ACK, FIRST_PSN + split - 1);
	}
}

Test(receive, a_chain_longer_than_the_mtu_is_counted)
{
	const struct raw_frame *frame = good_write(FIRST_PSN);
	struct rte_mbuf *head = sim_frame(frame->bytes, 4000);

	rte_pktmbuf_chain(head, sim_frame(frame->bytes, 4000));
	sim_deliver(a->node, head);
	expect_silence();
	expect_stat(a->node, "drop_too_long", 1);
}

Test(receive, no_flipped_bit_changes_memory_unless_the_icrc_ignores_it)
{
	const uint32_t len = good_write(0)->len;
	uint32_t psn = FIRST_PSN;
	uint8_t expected[7];

	fill(expected, sizeof(expected), 0);
	for (uint32_t bit = 0; bit < 8 * len; bit++) {
		struct raw_frame *frame = good_write(psn);
		uint64_t drops = node_drops(a->node);

		frame->bytes[bit / 8] ^= 1 << bit % 8;
		script_inject(frame);
		if (node_drops(a->node) == drops) {
			expect_ack(SYNDROME_ACK, psn++);
			cr_assert_arr_eq(a->memory, expected, sizeof(expected));
			memset(a->memory, UNTOUCHED, sizeof(expected));
		}
		cr_assert(is_untouched(a->memory, BUFFER_SIZE), "bit %u", bit);
	}
	/* The source MAC, the group bit, and the seven bytes that the ICRC takes as ones. */
	cr_assert_eq(psn - FIRST_PSN, 48 + 1 + 7 * 8);
}
