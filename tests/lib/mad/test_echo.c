/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "lib/mad/fixture.h"

TestSuite(mad_echo, .fini = mads_close, .timeout = 60);

static struct prdma_probe_result result;

static int
echo(uint8_t host, uint32_t payload)
{
	return probe((struct prdma_probe_attr){.payload = payload}, host, &result);
}

static void
expect_carrier(uint8_t host, uint32_t payload, enum prdma_mad_carrier carrier)
{
	must(echo(host, payload));
	cr_assert_eq(result.carrier, carrier, "%u bytes", payload);
	cr_assert_gt(result.round_trip_ns, 0);
}

Test(mad_echo, it_takes_the_smallest_carrier_to_a_peer_or_to_itself, .init = mads_open)
{
	for (int host = NEAR_HOST; host <= FAR_HOST; host++) {
		expect_carrier(host, 0, PRDMA_BY_REGULAR_MAD);
		expect_carrier(host, 216, PRDMA_BY_REGULAR_MAD);
		expect_carrier(host, 217, PRDMA_BY_JUMBO_MAD);
		expect_carrier(host, 2008, PRDMA_BY_JUMBO_MAD);
		expect_carrier(host, 2009, PRDMA_BY_RMPP);
		expect_carrier(host, PRDMA_ECHO_MAX_PAYLOAD, PRDMA_BY_RMPP);
	}
	expect_refusal(echo(FAR_HOST, PRDMA_ECHO_MAX_PAYLOAD + 1), EMSGSIZE, "over the limit");
}

static bool
lose_jumbo(struct node *from __rte_unused, struct rte_mbuf *frame)
{
	return mad_length_in(rte_pktmbuf_mtod(frame, uint8_t *)) <= PRDMA_MAD_SIZE;
}

Test(mad_echo, jumbo_is_used_only_if_both_ends_have_it)
{
	static const char *const ends[][2] = {
		{"mtu=1500", ""}, {"", "mtu=1500"}, {"", "mad_jumbo_pool=0"}};

	for (unsigned int i = 0; i < RTE_DIM(ends); i++) {
		if (i != 0)
			mads_close();
		mads_open_with(ends[i][0], ends[i][1]);
		sim.filter = lose_jumbo;
		expect_carrier(FAR_HOST, 217, PRDMA_BY_RMPP);
	}
}

Test(mad_echo, it_works_over_ipv6)
{
	struct prdma_probe_attr attr = {.port = 1, .peer = gid_of("2001:db8::2"), .payload = 5000};

	mads_open_with("addr=2001:db8::1/64", "addr=2001:db8::2/64");
	must(await_probe(made(prdma_start_probe(near->ctx, &attr)), &result));
	sim_settle();
}

static void
answer_wrongly(struct witness *self, const struct prdma_mad *mad)
{
	self->bytes[MAD_VENDOR_HEADER + 5] ^= 1;
	mirror(self, mad);
}

Test(mad_echo, a_failure_says_what_is_wrong, .init = mads_open)
{
	struct prdma_mad_agent *agent;

	expect_refusal(echo(SILENT_HOST, 8), EHOSTUNREACH, "next hop to 192.0.2.10");
	expect_refusal(echo(STRANGER, 8), ETIMEDOUT, "4 tries of 250 ms");
	sim.filter = lose_jumbo;
	expect_refusal(echo(FAR_HOST, 1000), ETIMEDOUT, "may not carry jumbo frames");

	LIST_FOREACH(agent, &far->dev->services.mad_ports->agents, link)
		if (agent->attr.mgmt_class == ECHO_CLASS)
			break;
	must(prdma_mad_unregister_agent(agent));
	expect_refusal(echo(FAR_HOST, 8), EOPNOTSUPP, "no prdma echo agent");
	made(witness_register(&answerer, far,
			      (struct prdma_mad_agent_attr){
				      .mgmt_class = ECHO_CLASS, .oui = ECHO_OUI, .methods = {2}}));
	answerer.on_receive = answer_wrongly;
	expect_refusal(echo(FAR_HOST, 8), EBADMSG, "byte 5");
}

Test(mad_echo, its_wire_format_is_the_manuals, .init = mads_open)
{
	uint8_t get[256] = {1, 0x3e, 1, 0x01, [17] = 0x01, [37] = 0x02, 0x70, 0x72};
	const uint8_t *answer;

	record_start();
	inject(far, get, sizeof(get));
	answer = take_mad(NULL);
	cr_assert_arr_eq(answer + 40, ((uint8_t[]){1, 1, 0x01, 0x00}), 4);

	get[17] = 0x10;
	fill(get + 40, 216, 1);
	inject(far, get, sizeof(get));
	get[3] = 0x81;
	cr_assert_arr_eq(take_mad(NULL), get, sizeof(get));

	inject(far, plain_get(ECHO_CLASS, 0x11), 256);
	answer = take_mad(NULL);
	cr_assert_eq(answer[5], 0x0c);
}
