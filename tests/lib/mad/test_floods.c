/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Requests from addresses that never answer, beside an RC connection and a real echo. */

#include "lib/mad/fixture.h"
#include "support/alloc_faults.h"
#include "support/log.h"
#include "support/memory_cap.h"

enum {
	NEIGHBOURS = 160,
	SILENT_HOSTS = 240,
	UNRESOLVED = 128,
	FLOOD = 10 * RMPP_MAX_FINISHED,
};

static void
open_connected(void)
{
	mads_open_with("", "max_neighbours=160");
	a = endpoint_open(near, NULL);
	b = endpoint_open(far, NULL);
	endpoints_connect(a, b);
}

TestSuite(mad_floods, .init = open_connected, .fini = mads_close, .timeout = 120);

static struct prdma_probe *
start_echo(void)
{
	struct prdma_probe_attr attr = {
		.port = 1, .peer = host_address(FAR_HOST).gid, .payload = 20000};

	return made(prdma_start_probe(near->ctx, &attr));
}

/* "transfers" is the most blocks that the flood may hold, besides those for its next hops. */
static void
withstand(void *(*make)(unsigned int serial), unsigned int hosts, long transfers)
{
	long bound = alloc_live() + transfers + NEIGHBOURS + UNRESOLVED + 16;
	unsigned int echoes = 0, writes = 0;
	struct prdma_probe_result result;
	struct prdma_probe *echo;

	must(probe((struct prdma_probe_attr){0}, FAR_HOST, &result));
	memory_cap_set(512 << 10);
	echo = start_echo();
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 4096));
	for (unsigned int i = 0; i < FLOOD; i++) {
		struct ibv_wc wc;

		inject_only(far, SILENT_HOST + i % hosts, make(i), PRDMA_MAD_SIZE);
		if (i % 2 == 0)
			sim_step();
		if (alloc_live() > bound + echoes * 2)
			cr_assert_fail("%ld blocks too many", alloc_live() - bound);
		if (prdma_poll_cq(a->cq, 1, &wc) == 1) {
			cr_assert_eq(wc.status, IBV_WC_SUCCESS);
			post(a, request(a, b, IBV_WR_RDMA_WRITE, 4096));
			writes++;
		}
		if (prdma_query_probe(echo, &result, sizeof(result)) != -EINPROGRESS) {
			must(await_probe(echo, &result));
			echo = start_echo();
			echoes++;
		}
	}
	must(await_probe(echo, &result));
	memory_cap_lift();
	cr_assert(echoes > 10 && writes > 100, "%u echoes and %u writes", echoes, writes);
	cr_assert_str_empty(log_text(), "%s", log_text());

	sim_run_for(SECONDS(45));
	expect_mad_stat(far, "rmpp_receiving", 0);
	expect_mad_stat(far, "rmpp_sending", 0);
	expect_mad_stat(far, "pool_empty", 0);
	expect_full_pools(far);
}

static void *
for_the_echo_agent(struct umad_vendor_packet *packet)
{
	packet->mad_hdr.mgmt_class = ECHO_CLASS;
	field_put(packet, VENDOR_OUI, ECHO_OUI);
	return packet;
}

static void *
first_of_many(unsigned int serial)
{
	cr_assert_leq(mad_stat(far, "rmpp_receiving"), RMPP_MAX_RECEIVERS);
	return for_the_echo_agent(segment(serial, 1, RMPP_FIRST, PRDMA_RMPP_MAX_SIZE / 2));
}

Test(mad_floods, half_sent_transfers_from_many)
{
	withstand(first_of_many, SILENT_HOSTS, RMPP_MAX_RECEIVERS);
	expect_mad_stat(far, "rmpp_abandoned", FLOOD);
}

Test(mad_floods, half_sent_transfers_from_one)
{
	withstand(first_of_many, 1, RMPP_MAX_RECEIVERS_OF_PEER - NEIGHBOURS + 2);
}

static void *
whole_transfer(unsigned int serial)
{
	return for_the_echo_agent(segment(serial, 1, RMPP_FIRST | RMPP_LAST, 100));
}

Test(mad_floods, transfers_whose_echoes_are_never_acknowledged)
{
	withstand(whole_transfer, SILENT_HOSTS, RMPP_MAX_FINISHED + RMPP_MAX_SENDERS / 4);
}

static void *
any_get(unsigned int serial)
{
	static const uint8_t classes[] = {ECHO_CLASS, UMAD_CLASS_PERF_MGMT, 9};

	return plain_get(classes[serial % sizeof(classes)], UMAD_ATTR_CLASS_PORT_INFO);
}

Test(mad_floods, requests_whose_answers_have_no_next_hop)
{
	withstand(any_get, SILENT_HOSTS, 0);
	expect_mad_stat(far, "drop_no_neighbour", FLOOD);
}

Test(mad_floods, a_transfer_that_never_ends)
{
	const uint32_t count = 10 * PRDMA_RMPP_MAX_SIZE / (PRDMA_MAD_SIZE - MAD_VENDOR_HEADER);

	/* Growing the message may take room for its old and new places. */
	memory_cap_set(2 * PRDMA_RMPP_MAX_SIZE);
	for (uint32_t i = 1; i <= count; i++) {
		inject_only(far, STRANGER, segment(1, i, i == 1 ? RMPP_FIRST : 0, 0),
			    PRDMA_MAD_SIZE);
		if (i % 16 == 0)
			sim_step();
	}
	sim_settle();
	memory_cap_lift();
	expect_mad_stat(far, "rmpp_abandoned", 1);
	expect_mad_stat(far, "rmpp_receiving", 0);
	cr_assert_geq(mad_stat(far, "drop_stray_segment"), count / 10 * 9 - 1);
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, 4096), IBV_WC_SUCCESS);
}
