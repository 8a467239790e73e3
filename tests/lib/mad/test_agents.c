/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Registration, and a send's life. */

#include "lib/mad/fixture.h"

TestSuite(mad_agents, .init = mads_open, .fini = mads_close, .timeout = 60);

static struct witness other;

static void
ignore(struct prdma_mad_agent *agent __rte_unused, void *arg __rte_unused,
       const struct prdma_mad *mad __rte_unused)
{
}

Test(mad_agents, a_bad_registration_is_refused_with_its_reason)
{
	/* clang-format off */
	static const struct {
		struct prdma_mad_agent_attr attr;
		int error;
		const char *words;
	} cases[] = {
		{{.mgmt_class = 0}, EINVAL, "mgmt_class"},
		{{.mgmt_class = 0x50}, EINVAL, "mgmt_class"},
		{{.mgmt_class = 1}, EPROTONOSUPPORT, "no LIDs"},
		{{.mgmt_class = 9, .class_version = 0x83}, EINVAL, "class_version"},
		{{.mgmt_class = 9, .oui = 1}, EINVAL, "oui"},
		{{.mgmt_class = 0x4f}, EINVAL, "oui"},
		{{.mgmt_class = 0x4f, .oui = 1 << 24}, EINVAL, "oui"},
		{{PRDMA_MAD_AGENT_RMPP, .mgmt_class = 9}, EINVAL, "no RMPP"},
		{{1 << 5, .mgmt_class = 9}, EOPNOTSUPP, "comp_mask"},
		{{.mgmt_class = 4, .class_version = 1, .methods = {2}}, EINVAL, "\"performance\""},
	};
	/* clang-format on */
	struct prdma_mad_agent_attr attr;

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		attr = cases[i].attr;
		attr.port = 1;
		attr.receive = ignore;
		expect_null(prdma_mad_register_agent(near->ctx, &attr), cases[i].error,
			    cases[i].words);
	}
	attr = (struct prdma_mad_agent_attr){.port = 1, .mgmt_class = 9};
	expect_null(prdma_mad_register_agent(near->ctx, &attr), EINVAL, "receive function");
	expect_null(prdma_mad_register_agent(stranger->ctx, &attr), EOPNOTSUPP, "mad=0");
	attr.port = 2;
	expect_null(prdma_mad_register_agent(near->ctx, &attr), EINVAL, "no port 2");
	expect_null(prdma_mad_register_agent(near->ctx, NULL), EINVAL, "attr");
}

Test(mad_agents, a_class_has_eight_vendors_and_a_port_so_many_agents)
{
	struct prdma_mad_agent_attr attr = {
		.port = 1, .mgmt_class = 0x31, .methods = {2}, .receive = ignore};

	for (attr.oui = 1; attr.oui <= 8; attr.oui++)
		made(prdma_mad_register_agent(near->ctx, &attr));
	expect_null(prdma_mad_register_agent(near->ctx, &attr), ENOSPC, "8 vendors");
	attr.oui = 8;
	attr.methods[0] = 4;
	made(prdma_mad_register_agent(near->ctx, &attr));
	attr.methods[0] = 0;
	while (near->dev->services.mad_ports->agent_count < MAD_MAX_AGENTS)
		made(prdma_mad_register_agent(near->ctx, &attr));
	expect_null(prdma_mad_register_agent(near->ctx, &attr), ENOSPC, "at most 1024");
}

Test(mad_agents, a_request_goes_by_version_oui_and_method)
{
	static const struct prdma_mad_agent_attr rivals[] = {
		{.class_version = 2, .oui = TEST_OUI, .methods = {1 << 3}},
		{.class_version = 1, .oui = TEST_OUI + 1, .methods = {1 << 3}},
		{.class_version = 1, .oui = TEST_OUI, .methods = {0, UINT64_C(1) << 63}},
	};

	for (unsigned int i = 0; i < RTE_DIM(rivals); i++) {
		struct umad_vendor_packet *packet = plain_get(TEST_CLASS, 1);

		packet->mad_hdr.class_version = rivals[i].class_version;
		packet->mad_hdr.method = rivals[i].methods[0] != 0 ? 3 : 127;
		field_put(packet, VENDOR_OUI, rivals[i].oui);
		made(witness_register(&other, far, rivals[i]));
		inject(far, packet, sizeof(*packet));
		must(prdma_mad_unregister_agent(other.agent));
		inject(far, packet, sizeof(*packet));
		cr_assert(other.receives == 1 && answerer.receives == 0);
		expect_mad_stat(far, "drop_unclaimed", i + 1);
	}
}

Test(mad_agents, a_bad_send_is_refused_and_never_completes)
{
	struct umad_vendor_packet *packet = message(PRDMA_BY_REGULAR_MAD, 1, 256);
	struct prdma_mad_send_attr attr = {.data = packet, .length = 256};

	expect_refusal(prdma_mad_send(asker.agent, &attr), EINVAL, "a host's GID");
	attr.to.gid = gid_of("2001:db8::1");
	expect_refusal(prdma_mad_send(asker.agent, &attr), EINVAL, "no address to reach");
	expect_refusal(send_to(&asker, FAR_HOST, packet, 23, 0), EINVAL, "needs a header");
	expect_refusal(send_to(&asker, FAR_HOST, packet, 257, 0), EMSGSIZE, "over the 256");
	packet->mad_hdr.base_version = 2;
	expect_refusal(send_to(&asker, FAR_HOST, packet, 256, 0), EINVAL, "base version");
	expect_refusal(send_to(&asker, FAR_HOST, plain_get(9, 1), 256, 0), EINVAL, "class, 0x30");
	expect_refusal(ask_far(PRDMA_BY_JUMBO_MAD, 1, 2049), EMSGSIZE, "over the 2048");
	expect_refusal(ask_far(PRDMA_BY_RMPP, 1, PRDMA_RMPP_MAX_SIZE + 1), EMSGSIZE, "over");
	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	expect_refusal(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256), EEXIST, "under way");
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(asker.story, "c");
	expect_full_pools(near);
}

Test(mad_agents, a_response_is_received_before_its_request_completes)
{
	answerer.on_receive = mirror;
	must(ask_far(PRDMA_BY_REGULAR_MAD, 7, 256));
	expect_end(&asker, IBV_WC_SUCCESS);
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(asker.story, "rc");
	cr_assert_str_eq(answerer.story, "rc");
	cr_assert(asker.mad.wr_id == 7 && asker.completion.wr_id == 7);
	cr_assert_eq(asker.completion.retries, 0);
	cr_assert(answerer.mad.from.gid.raw[15] == NEAR_HOST && answerer.mad.from.qp_num == 1);
	expect_payload(&asker, 7, 256);
}

Test(mad_agents, a_response_must_match_in_tid_class_and_sender_and_counts_once)
{
	struct umad_vendor_packet response;

	record_start();
	made(witness_register(&other, near, (struct prdma_mad_agent_attr){0}));
	must(send_to(&asker, STRANGER, message(PRDMA_BY_REGULAR_MAD, 7, 256), 256, 1000));
	must(send_to(&other, STRANGER, message(PRDMA_BY_REGULAR_MAD, 7, 256), 256, 1000));
	sim_run_for(MILLISECONDS(1));
	response = *(const struct umad_vendor_packet *)take_mad(NULL);
	response.mad_hdr.method = UMAD_METHOD_GET_RESP;
	cr_assert_eq((uint32_t)be64toh(response.mad_hdr.tid), 7);

	/* The class, and each half of the transaction id. */
	for (const uint8_t *at = (const uint8_t[]){1, 8, 15, 0}; *at != 0; at++) {
		((uint8_t *)&response)[*at] ^= 1;
		inject(near, &response, sizeof(response));
		((uint8_t *)&response)[*at] ^= 1;
	}
	inject_only(near, FAR_HOST, &response, sizeof(response));
	sim_settle();
	expect_mad_stat(near, "drop_unsolicited", 4);
	cr_assert_str_empty(asker.story);

	inject(near, &response, sizeof(response));
	inject(near, &response, sizeof(response));
	expect_mad_stat(near, "drop_unsolicited", 5);
	cr_assert_str_eq(asker.story, "rc");
	cr_assert_str_empty(other.story);
}

Test(mad_agents, an_unanswered_request_is_sent_again_and_times_out)
{
	uint64_t start = sim.now;

	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	expect_end(&asker, IBV_WC_RESP_TIMEOUT_ERR);
	cr_assert_eq((sim.now - start) / MILLISECONDS(TEST_TIMEOUT_MS), 3);
	cr_assert(answerer.receives == 3 && asker.completion.retries == 2);
	expect_mad_stat(near, "retries", 2);
	expect_mad_stat(near, "timeouts", 1);

	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	sim_run_for(MILLISECONDS(5));
	answerer.on_receive = mirror;
	expect_end(&asker, IBV_WC_SUCCESS);
	cr_assert_eq(asker.completion.retries, 1);
	sim_run_for(SECONDS(1));
	cr_assert_str_eq(asker.story, "crc");
}

Test(mad_agents, a_timeout_can_be_changed_or_cancelled_in_flight)
{
	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	must(prdma_mad_set_timeout(asker.agent, 1, 500));
	sim_run_for(MILLISECONDS(900));
	cr_assert(answerer.receives == 2 && asker.completions == 0);
	expect_refusal(prdma_mad_cancel(asker.agent, 2), EINVAL, "no such MAD");
	must(prdma_mad_cancel(asker.agent, 1));
	expect_refusal(prdma_mad_cancel(asker.agent, 1), EINVAL, "no such MAD");
	expect_end(&asker, IBV_WC_WR_FLUSH_ERR);

	/* Once it is posted, so that its response comes too late. */
	answerer.on_receive = mirror;
	must(ask_far(PRDMA_BY_REGULAR_MAD, 2, 256));
	must(prdma_mad_cancel(asker.agent, 2));
	expect_end(&asker, IBV_WC_WR_FLUSH_ERR);
	sim_run_for(SECONDS(2));
	cr_assert_str_eq(asker.story, "cc");
	expect_mad_stat(near, "drop_unsolicited", 1);
}

Test(mad_agents, a_silent_next_hop_fails_its_own_sends_and_holds_up_no_other)
{
	answerer.on_receive = mirror;
	must(send_to(&asker, SILENT_HOST, message(PRDMA_BY_REGULAR_MAD, 1, 256), 256, 0));
	must(send_to(&asker, SILENT_HOST, message(PRDMA_BY_REGULAR_MAD, 2, 256), 256, 10));
	must(ask_far(PRDMA_BY_REGULAR_MAD, 3, 256));
	expect_end(&asker, IBV_WC_SUCCESS);
	expect_end(&asker, IBV_WC_RETRY_EXC_ERR);
	cr_assert_eq(asker.completion.wr_id, 2);
	expect_end(&asker, IBV_WC_RETRY_EXC_ERR);
	expect_mad_stat(near, "drop_no_neighbour", 1);

	must(send_to(&asker, SILENT_HOST + 1, message(PRDMA_BY_RMPP, 4, 999), 999, 10));
	expect_end(&asker, IBV_WC_RETRY_EXC_ERR);
}

static void
expect_next_in_order(struct witness *self, const struct prdma_mad *mad __rte_unused)
{
	cr_assert_eq(be64toh(self->header.tid), self->receives);
}

Test(mad_agents, more_sends_than_the_queue_holds_leave_in_order)
{
	answerer.on_receive = expect_next_in_order;
	for (unsigned int tid = 1; tid <= 400; tid++) {
		must(send_to(&asker, FAR_HOST, message(PRDMA_BY_REGULAR_MAD, tid, 256), 256, 0));
		if (tid % 16 == 0 && tid < 128)
			sim_step();
	}
	sim_run_for(MILLISECONDS(5));
	cr_assert(answerer.receives == 400 && asker.completions == 400);
}

static void
ask_again(struct witness *self)
{
	if (self->completions < 50)
		must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
}

Test(mad_agents, a_completion_may_send)
{
	answerer.on_receive = mirror;
	asker.on_complete = ask_again;
	ask_again(&asker);
	sim_run_for(MILLISECONDS(5));
	cr_assert(asker.receives == 50 && asker.completions == 50);
}

static void
cancel_the_second(struct witness *self, const struct prdma_mad *mad)
{
	expect_refusal(prdma_mad_cancel(self->agent, mad->wr_id), EINVAL, "no such MAD");
	must(prdma_mad_cancel(self->agent, 2));
}

Test(mad_agents, a_receive_may_cancel)
{
	answerer.on_receive = mirror;
	asker.on_receive = cancel_the_second;
	must(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256));
	must(ask_far(PRDMA_BY_REGULAR_MAD, 2, 256));
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(asker.story, "rcc");
	cr_assert(asker.completion.wr_id == 2 && asker.completion.status == IBV_WC_WR_FLUSH_ERR);
}

static void
leave(struct witness *self)
{
	self->on_complete = NULL;
	must(prdma_mad_unregister_agent(self->agent));
	strcat(self->story, "."); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy) */
}

static void
leave_on_receive(struct witness *self, const struct prdma_mad *mad __rte_unused)
{
	leave(self);
}

static void
ask_in_each_way(void)
{
	must(ask_far(PRDMA_BY_RMPP, 1, 1000));
	must(ask_far(PRDMA_BY_JUMBO_MAD, 2, 1000));
	must(ask_far(PRDMA_BY_REGULAR_MAD, 3, 256));
}

Test(mad_agents, any_callback_may_unregister_and_each_send_still_completes)
{
	asker.on_complete = leave;
	ask_in_each_way();
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(asker.story, "ccc.");

	made(witness_register(&asker, near, (struct prdma_mad_agent_attr){0}));
	answerer.on_receive = mirror;
	asker.on_receive = leave_on_receive;
	ask_in_each_way();
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(asker.story, "rccc.");

	made(witness_register(&asker, near, (struct prdma_mad_agent_attr){0}));
	answerer.on_receive = leave_on_receive;
	must(ask_far(PRDMA_BY_RMPP, 9, 1000));
	expect_end(&asker, IBV_WC_RESP_TIMEOUT_ERR);
	expect_full_pools(near);
	expect_full_pools(far);
}

static void
destroy_near(void)
{
	must(prdma_net_destroy(near->dev));
	near->dev = NULL;
}

Test(mad_agents, a_destroyed_device_flushes_its_agents_which_outlive_it)
{
	struct prdma_probe *started = made(prdma_start_probe(
		near->ctx,
		&(struct prdma_probe_attr){.port = 1, .peer = host_address(FAR_HOST).gid}));

	ask_in_each_way();
	destroy_near();
	cr_assert_str_eq(asker.story, "ccc");
	cr_assert_eq(asker.completion.status, IBV_WC_WR_FLUSH_ERR);
	expect_refusal(ask_far(PRDMA_BY_REGULAR_MAD, 1, 256), ENODEV, "gone");
	expect_refusal(prdma_mad_cancel(asker.agent, 1), EINVAL, "no such MAD");
	expect_null(witness_register(&other, near, (struct prdma_mad_agent_attr){0}), ENODEV,
		    "destroyed");
	expect_refusal(await_probe(started, &(struct prdma_probe_result){0}), EIO, "ended with");
	must(prdma_mad_unregister_agent(asker.agent));
}

Test(mad_agents, an_agent_that_leaves_during_that_flush_still_hears_of_each_send)
{
	asker.on_complete = leave;
	ask_in_each_way();
	destroy_near();
	cr_assert_str_eq(asker.story, "ccc.");
}

Test(mad_agents, closing_a_context_ends_its_agents_without_calling_them)
{
	ask_in_each_way();
	must(prdma_close_device(near->ctx));
	near->ctx = NULL;
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_empty(asker.story);
	expect_full_pools(near);
}
