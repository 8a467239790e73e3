/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* QP 0. Offsets are written out, so that they check the library's tables. */

#include <infiniband/umad_sm.h>

#include "lib/mad/fixture.h"

static struct witness manager;
static const struct umad_smp *const answer = (const void *)manager.bytes;

static void
open_with(const char *devargs)
{
	mads_open_with(devargs, "");
	made(witness_register(&manager, near, (struct prdma_mad_agent_attr){.mgmt_class = 0x81}));
	record_start();
}

static void
open_jumbo(void)
{
	open_with("");
}

static void
close_unheard(void)
{
	cr_assert_eq(record_count(), 0, "an SMP has reached the wire");
	mads_close();
}

TestSuite(mad_local, .fini = close_unheard, .timeout = 60);

static int
submit(const void *smp)
{
	return send_to(&manager, 0, smp, PRDMA_MAD_SIZE, TEST_TIMEOUT_MS);
}

/* Returns the status. */
static uint16_t
query(const void *smp)
{
	memset(manager.story, 0, sizeof(manager.story));
	must(submit(smp));
	cr_assert_str_empty(manager.story, "callbacks wait for a poll");
	expect_end(&manager, IBV_WC_SUCCESS);
	cr_assert_str_eq(manager.story, "rc");
	cr_assert_eq(answer->method, UMAD_METHOD_GET_RESP);
	return be16toh(answer->status) ^ UMAD_SMP_DIRECTION;
}

Test(mad_local, the_node_and_its_port_describe_themselves, .init = open_jumbo)
{
	struct umad_smp *smp;

	cr_assert_eq(query(smp_get(UMAD_SM_ATTR_NODE_DESC)), 0);
	cr_assert_str_eq((const char *)answer->data, "prdma prdma0");
	cr_assert_eq(query(smp_get(UMAD_SM_ATTR_NODE_INFO)), 0);
	cr_assert_arr_eq(answer->data, ((uint8_t[]){0x80, 1, 1, 1}), 4);
	cr_assert_arr_eq(answer->data + 12, &near->dev->attr.node_guid, 8);
	cr_assert_eq(answer->data[36], 1);
	cr_assert_eq(query(smp_get(UMAD_SM_ATTR_PORT_INFO)), 0);
	cr_assert(answer->data[28] == 1 && (answer->data[32] & 15) == IBV_PORT_ACTIVE);
	cr_assert_eq(answer->data[36] >> 4, IBV_MTU_4096);

	smp = smp_get(UMAD_SM_ATTR_PORT_INFO);
	smp->attr_mod = htobe32(2);
	cr_assert_eq(query(smp), UMAD_STATUS_INVALID_ATTR_VALUE);
	smp->method = UMAD_METHOD_SET;
	cr_assert_eq(query(smp), UMAD_STATUS_ATTR_NOT_SUPPORTED);
	cr_assert_eq(query(smp_get(UMAD_SM_ATTR_SWITCH_INFO)), UMAD_STATUS_ATTR_NOT_SUPPORTED);
	expect_full_pools(near);
}

Test(mad_local, smps_come_from_the_jumbo_pool, .init = open_jumbo)
{
	uint64_t spare = mad_stat(near, "jumbo_pool_free");

	must(submit(smp_get(UMAD_SM_ATTR_NODE_INFO)));
	expect_mad_stat(near, "jumbo_pool_free", spare - 2);
	expect_mad_stat(near, "pool_free", mad_stat(near, "pool_size"));
}

Test(mad_local, unless_the_port_has_none)
{
	open_with("mad_jumbo_pool=0");
	cr_assert_eq(query(smp_get(UMAD_SM_ATTR_NODE_INFO)), 0);
	cr_assert_eq(answer->data[0], UMAD_BASE_VERSION);
	expect_full_pools(near);
}

Test(mad_local, a_route_that_leaves_is_refused, .init = open_jumbo)
{
	/* The hop pointer and count, and the two LIDs. */
	for (const uint8_t *at = (const uint8_t[]){6, 7, 32, 34, 0}; *at != 0; at++) {
		uint8_t *smp = smp_get(UMAD_SM_ATTR_NODE_INFO);

		smp[*at] ^= 1;
		expect_refusal(submit(smp), EINVAL, "must end here");
	}
}

static unsigned int verdict;

static unsigned int
process_mad(struct prdma_device *dev __rte_unused, uint8_t port __rte_unused,
	    const struct prdma_mad *mad, void *reply, uint32_t *length __rte_unused)
{
	struct umad_smp *smp = memcpy(reply, mad->data, sizeof(*smp));

	smp->method = UMAD_METHOD_GET_RESP;
	smp->status = htobe16(UMAD_SMP_DIRECTION | 0x100);
	return verdict;
}

Test(mad_local, the_driver_decides_first, .init = open_jumbo)
{
	void *smp = smp_get(UMAD_SM_ATTR_NODE_INFO);

	near->dev->ops.process_mad = process_mad;
	expect_refusal(submit(smp), EINVAL, "driver refused");
	verdict = PRDMA_MAD_SUCCESS;
	cr_assert_eq(query(smp), 0);
	verdict = PRDMA_MAD_SUCCESS | PRDMA_MAD_REPLY;
	cr_assert_eq(query(smp), 0x100);
	verdict = PRDMA_MAD_SUCCESS | PRDMA_MAD_CONSUMED;
	must(submit(smp));
	sim_run_for(MILLISECONDS(100));
	cr_assert_str_eq(manager.story, "rcc");
	cr_assert_eq(manager.completion.status, IBV_WC_SUCCESS);
	expect_full_pools(near);
}

Test(mad_local, a_local_agent_gets_each_try_until_the_driver_takes_one, .init = open_jumbo)
{
	struct umad_smp *smp = smp_get(UMAD_SM_ATTR_NODE_INFO);

	made(witness_register(
		&answerer, near,
		(struct prdma_mad_agent_attr){.mgmt_class = 0x81, .methods = {MAD_METHOD(SET)}}));
	smp->method = UMAD_METHOD_SET;
	must(submit(smp));
	expect_end(&manager, IBV_WC_RESP_TIMEOUT_ERR);
	cr_assert_str_eq(answerer.story, "rrr");

	must(submit(smp));
	near->dev->ops.process_mad = process_mad;
	verdict = PRDMA_MAD_SUCCESS | PRDMA_MAD_CONSUMED;
	expect_end(&manager, IBV_WC_SUCCESS);
	cr_assert_eq(manager.completion.retries, 1);
}

static void
ask_on(struct witness *self, const struct prdma_mad *mad __rte_unused)
{
	if (self->receives < 2000)
		must(submit(smp_get(UMAD_SM_ATTR_NODE_DESC)));
}

Test(mad_local, an_endless_conversation_does_not_hold_back_completions, .init = open_jumbo)
{
	manager.on_receive = ask_on;
	ask_on(&manager, NULL);
	sim_run_for(MILLISECONDS(5));
	cr_assert(manager.receives == 2000 && manager.completions == 2000);
}
