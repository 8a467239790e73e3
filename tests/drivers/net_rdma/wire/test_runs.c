/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The short way to parse a packet that is like the last must never differ from the long way. */

#include "drivers/net_rdma/frames.h"

TestSuite(runs, .init = script_connect, .fini = endpoints_stop, .timeout = 60);

static void
expect_same(const struct packet *got, const struct packet *parsed)
{
	cr_assert(got->eth == parsed->eth && got->network == parsed->network &&
		  got->transport == parsed->transport && got->bth == parsed->bth &&
		  got->extension == parsed->extension && got->payload == parsed->payload);
	cr_assert(got->network_len == parsed->network_len && got->vlan == parsed->vlan &&
		  got->payload_len == parsed->payload_len && got->pad == parsed->pad &&
		  got->flags == parsed->flags && got->psn == parsed->psn &&
		  got->met_congestion == parsed->met_congestion);
}

static void
try_each_bit(const struct raw_frame *original)
{
	static struct raw_frame first, second;
	const struct frame last = {.data = first.bytes, .len = original->len};
	const struct frame next = {.data = second.bytes, .len = original->len};

	first = *original;
	for (unsigned int bit = 0; bit < 8 * first.len; bit++) {
		const uint8_t *changed = &first.bytes[bit / 8];
		struct packet pkt, parsed;
		struct likeness like;
		bool may_differ;

		second = first;
		second.bytes[bit / 8] ^= 1 << bit % 8;
		cr_assert_eq(packet_parse(&pkt, &last), STAT_NONE);
		like = likeness_of(&pkt, &last);
		may_differ = changed >= (const uint8_t *)&pkt.bth->psn;
		if (!packet_is_ipv6(&pkt) && changed >= pkt.network) {
			size_t field = (changed - pkt.network) / 2 * 2;

			may_differ |= field == offsetof(struct rte_ipv4_hdr, packet_id) ||
				      field == offsetof(struct rte_ipv4_hdr, hdr_checksum);
		}
		cr_assert_eq(packet_parse_alike(&pkt, &like, &next), may_differ, "byte %u",
			     bit / 8);
		if (!may_differ)
			continue;
		cr_assert_eq(packet_parse(&parsed, &next), STAT_NONE);
		expect_same(&pkt, &parsed);
	}
}

Test(runs, only_the_psn_what_follows_it_and_the_ipv4_id_and_checksum_may_differ)
{
	static const struct script_packet packets[] = {
		{OP_WRITE_ONLY, FIRST_PSN, 7, .length = 7},
		{OP_SEND_ONLY, FIRST_PSN},
		{OP_READ, FIRST_PSN, .length = 100},
		{OP_ACK, FIRST_PSN},
	};

	for (const struct script_packet *packet = packets; packet < packets + RTE_DIM(packets);
	     packet++) {
		try_each_bit(script_build(packet));
		try_each_bit(with_tag(script_build(packet), 100));
		try_each_bit(roce_between("2001:db8::2", "2001:db8::1", script_build(packet)));
		try_each_bit(with_tag(
			roce_between("2001:db8::2", "2001:db8::1", script_build(packet)), 100));
	}
	try_each_bit(ud_frame(5, TEST_QKEY, 8));
}
