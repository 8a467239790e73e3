/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What arrives: the checks, the driver's hook, the standard answer, and jumbo MADs. */

#include "lib/mad/fixture.h"

TestSuite(mad_receive, .fini = mads_close, .timeout = 60);

/* The near port has no jumbo MADs. */
static void
open_unequal(void)
{
	mads_open_with("mtu=1500", "");
}

Test(mad_receive, a_bad_mad_is_dropped_and_counted, .init = open_unequal)
{
	/* clang-format off */
	static const struct {
		struct node **to;
		uint8_t base_version, mgmt_class, method;
		uint32_t length;
		const char *counter;
	} cases[] = {
		{&far,	1,	TEST_CLASS,	1,	0,	"drop_short"},
		{&far,	1,	TEST_CLASS,	1,	255,	"drop_short"},
		{&far,	0x80,	9,		1,	23,	"drop_short"},
		{&far,	0x80,	TEST_CLASS,	1,	39,	"drop_short"},
		{&far,	1,	TEST_CLASS,	1,	257,	"drop_oversized"},
		{&far,	0x80,	TEST_CLASS,	1,	2049,	"drop_oversized"},
		{&near,	1,	TEST_CLASS,	1,	257,	"drop_oversized"},
		{&near,	0x80,	TEST_CLASS,	1,	1000,	"drop_oversized"},
		{&far,	2,	TEST_CLASS,	1,	256,	"drop_bad_version"},
		{&near,	0x80,	TEST_CLASS,	1,	256,	"drop_bad_version"},
		{&far,	1,	0x01,		1,	256,	"drop_bad_class"},
		{&far,	1,	0x81,		1,	256,	"drop_bad_class"},
		{&far,	1,	UMAD_CLASS_CM,	1,	256,	"drop_bad_class"},
		{&far,	1,	9,		3,	256,	"drop_unclaimed"},
		{&far,	1,	0xff,		5,	256,	"drop_unclaimed"},
		{&far,	1,	9,		7,	256,	"drop_unsolicited"},
		{&far,	1,	TEST_CLASS,	0x81,	256,	"drop_unsolicited"},
	};
	/* clang-format on */

	record_start();
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct umad_hdr *header = &message(PRDMA_BY_REGULAR_MAD, i, 4096)->mad_hdr;
		struct node *to = *cases[i].to;
		uint64_t before = mad_stat(to, cases[i].counter);

		header->base_version = cases[i].base_version;
		header->mgmt_class = cases[i].mgmt_class;
		header->method = cases[i].method;
		inject(to, header, cases[i].length);
		cr_assert_eq(mad_stat(to, cases[i].counter), before + 1, "case %u", i);
		expect_full_pools(to);
	}
	cr_assert(take_mad(NULL) == NULL && answerer.receives == 0);
	answerer.on_receive = mirror;
	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	expect_end(&asker, IBV_WC_SUCCESS);
}

Test(mad_receive, random_mads_harm_nothing, .init = mads_open)
{
	static const uint8_t classes[] = {TEST_CLASS, TEST_CLASS, ECHO_CLASS, 3, 4};

	answerer.on_receive = mirror;
	for (unsigned int i = 0; i < 20000; i++) {
		uint32_t number = 1 + sim_random(3);
		struct umad_vendor_packet *packet =
			segment(sim_random(30), number,
				(number == 1 ? RMPP_FIRST : 0) | (sim_chance(30) ? RMPP_LAST : 0),
				sim_random(230));
		bool jumbo = sim_chance(10);

		packet->mad_hdr.mgmt_class = classes[sim_random(sizeof(classes))];
		if (packet->mad_hdr.mgmt_class == ECHO_CLASS)
			field_put(packet, VENDOR_OUI, ECHO_OUI);
		if (jumbo)
			packet->mad_hdr.base_version = PRDMA_JUMBO_BASE_VERSION;
		while (sim_chance(50))
			((uint8_t *)packet)[sim_random(MAD_VENDOR_HEADER)] = sim_random(5);
		inject_only(far, STRANGER, packet, jumbo ? sim_random(300) : PRDMA_MAD_SIZE);
		sim_step();
	}
	sim_run_for(SECONDS(45));
	cr_assert_gt(mad_stat(far, "rmpp_received"), 0);
	cr_assert_eq(far->dev->services.mad_ports->receiver_count, 0);
	expect_full_pools(far);
}

Test(mad_receive, an_unclaimed_get_or_set_has_the_standard_answer, .init = mads_open)
{
	record_start();
	for (int method = UMAD_METHOD_GET; method <= UMAD_METHOD_SET; method++) {
		struct umad_vendor_packet *request = message(PRDMA_BY_REGULAR_MAD, 77, 256);
		const struct umad_vendor_packet *answer;

		request->mad_hdr.method = method;
		inject(near, request, sizeof(*request));
		answer = take_mad(NULL);
		cr_assert_not_null(answer);
		request->mad_hdr.method = UMAD_METHOD_GET_RESP;
		request->mad_hdr.status = htobe16(0x000c);
		cr_assert_arr_eq(answer, request, MAD_VENDOR_HEADER);
		cr_assert(is_zero(answer->data, sizeof(answer->data)));
	}
	expect_mad_stat(near, "unclaimed_answered", 2);
}

Test(mad_receive, but_not_an_rmpp_acknowledgement_that_looks_like_one, .init = mads_open)
{
	struct umad_vendor_packet *ack = segment(1, 1, 0, 65);

	record_start();
	ack->rmpp_hdr.rmpp_type = RMPP_ACK;
	inject(near, ack, sizeof(*ack));
	cr_assert_null(take_mad(NULL));
	expect_mad_stat(near, "drop_unclaimed", 1);
}

static struct {
	unsigned int result;
	uint8_t base_version;
	uint32_t length;
} hook;

static unsigned int
process_mad(struct prdma_device *dev __rte_unused, uint8_t port, const struct prdma_mad *mad,
	    void *reply, uint32_t *length)
{
	struct umad_hdr *header = reply;

	cr_assert(port == 1 && is_zero(reply, *length));
	*header = *(const struct umad_hdr *)mad->data;
	header->base_version = hook.base_version;
	header->method = UMAD_METHOD_GET_RESP;
	*length = hook.length;
	return hook.result;
}

Test(mad_receive, the_driver_decides_first, .init = mads_open)
{
	enum {
		OK = PRDMA_MAD_SUCCESS,
		REPLY = PRDMA_MAD_REPLY,
		CONSUMED = PRDMA_MAD_CONSUMED
	};
	/* clang-format off */
	static const struct {
		unsigned int result;
		bool agent_gets_it;
		int status_if_unclaimed; /* -1 for no answer */
	} cases[] = {
		{OK,			true,	0x000c},
		{OK | REPLY,		false,	0},
		{OK | CONSUMED,		false,	-1},
		{OK | REPLY | CONSUMED,	false,	-1},
		{0,			true,	-1},
		{REPLY | CONSUMED,	true,	-1},
	};
	/* clang-format on */

	far->dev->ops.process_mad = process_mad;
	hook.base_version = UMAD_BASE_VERSION;
	hook.length = 100;
	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		const struct umad_hdr *answer;

		hook.result = cases[i].result;
		answerer.receives = 0;
		inject(far, plain_get(TEST_CLASS, 1), 256);
		cr_assert_eq(answerer.receives, cases[i].agent_gets_it, "case %u", i);
		record_start();
		inject(far, plain_get(9, 1), 256);
		answer = take_mad(NULL);
		cr_assert_eq(answer != NULL ? be16toh(answer->status) : -1,
			     cases[i].status_if_unclaimed, "case %u", i);
		expect_full_pools(far);
	}
}

/* Returns the length of the driver's reply, in which all but the header must be zero. */
static uint32_t
reply_length(enum prdma_mad_carrier carrier, uint8_t base_version, uint32_t length)
{
	const struct umad_hdr *answer;

	hook = (__typeof__(hook)){PRDMA_MAD_SUCCESS | PRDMA_MAD_REPLY, base_version, length};
	record_start();
	inject(far, message(carrier, 1, 256), 256);
	answer = take_mad(&length);
	if (answer == NULL)
		return 0;
	cr_assert(is_zero(answer + 1, RTE_ALIGN_CEIL(length, 4) - sizeof(*answer)));
	return length;
}

Test(mad_receive, old_bytes_never_leave_in_a_short_reply)
{
	const struct umad_vendor_packet *answer;
	uint32_t length;

	mads_open_with("", "mad_recv_queue=2,mad_pool=4,mad_jumbo_pool=4");
	answerer.on_receive = mirror;
	for (unsigned int i = 0; i < 16; i++) {
		must(ask_far(i % 2 ? PRDMA_BY_JUMBO_MAD : PRDMA_BY_REGULAR_MAD, i,
			     i % 2 ? 2048 : 256));
		expect_end(&asker, IBV_WC_SUCCESS);
	}

	record_start();
	must(send_to(&answerer, STRANGER, message(PRDMA_BY_REGULAR_MAD, 1, 256), 40, 0));
	must(send_to(&answerer, STRANGER, message(PRDMA_BY_JUMBO_MAD, 1, 256), 41, 0));
	must(send_to(&answerer, STRANGER, message(PRDMA_BY_RMPP, 1, 256), 41, 0));
	sim_run_for(MILLISECONDS(1));
	answer = take_mad(&length);
	cr_assert(length == 256 && is_zero(answer->data, sizeof(answer->data)));
	answer = take_mad(&length);
	cr_assert(length == 41 && is_zero(answer->data + 1, 3));
	answer = take_mad(&length);
	cr_assert(length == 256 && is_zero(answer->data + 1, sizeof(answer->data) - 1));

	answerer.on_receive = NULL;
	far->dev->ops.process_mad = process_mad;
	cr_assert_eq(reply_length(PRDMA_BY_REGULAR_MAD, 1, 24), 256);
	cr_assert_eq(reply_length(PRDMA_BY_REGULAR_MAD, 1, 2048), 256);
	cr_assert_eq(reply_length(PRDMA_BY_JUMBO_MAD, 0x80, 25), 25);
	cr_assert_eq(reply_length(PRDMA_BY_JUMBO_MAD, 0x80, 2048), 2048);
	cr_assert_eq(reply_length(PRDMA_BY_JUMBO_MAD, 0x80, 2049), 0);
	cr_assert_eq(reply_length(PRDMA_BY_JUMBO_MAD, 0x80, 23), 0);
	cr_assert_eq(reply_length(PRDMA_BY_REGULAR_MAD, 0x80, 300), 0, "it did not ask for jumbo");
}

Test(mad_receive, a_jumbo_mad_keeps_its_length, .init = mads_open)
{
	answerer.on_receive = mirror;
	for (uint32_t length = 40; length <= 2048; length += 251) {
		must(ask_far(PRDMA_BY_JUMBO_MAD, length, length));
		expect_end(&asker, IBV_WC_SUCCESS);
		expect_payload(&asker, length, length);
		cr_assert(answerer.mad.from.takes_jumbo);
	}
	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	expect_end(&asker, IBV_WC_SUCCESS);
	cr_assert(!answerer.mad.from.takes_jumbo);
}

Test(mad_receive, jumbo_needs_the_port_and_the_peer, .init = open_unequal)
{
	struct prdma_mad_send_attr attr = {
		.to = {host_address(NEAR_HOST).gid},
		.data = message(PRDMA_BY_JUMBO_MAD, 1, 300),
		.length = 300,
	};

	expect_refusal(prdma_mad_send(answerer.agent, &attr), EOPNOTSUPP, "has not said");
	expect_refusal(ask_far(PRDMA_BY_JUMBO_MAD, 1, 300), EOPNOTSUPP, "MTU of 2048");
	expect_mad_stat(near, "jumbo_pool_size", 0);
}
