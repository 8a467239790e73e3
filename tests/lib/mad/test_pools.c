/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Buffers go back to their own pools, whatever fails. */

#include <stdio.h>

#include <infiniband/umad_sm.h>

#include "lib/mad/fixture.h"
#include "support/alloc_faults.h"
#include "support/log.h"

TestSuite(mad_pools, .fini = mads_close, .timeout = 120);

#define SMALL "mad_send_queue=4,mad_recv_queue=16,mad_pool=48,mad_jumbo_pool=48"

static struct witness manager;
static struct prdma_driver_ops real;
static unsigned int accepted;

static void
open_small(void)
{
	mads_open_with(SMALL, SMALL);
	made(witness_register(&manager, near, (struct prdma_mad_agent_attr){.mgmt_class = 0x81}));
	answerer.on_receive = mirror;
	real = near->dev->ops;
}

static int
refuse_some_sends(struct prdma_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return sim_chance(30) ? -ENOMEM : real.post_send(qp, wr, bad);
}

static int
spoil_some_sends(struct prdma_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	wr->sg_list->lkey ^= sim_chance(30);
	return real.post_send(qp, wr, bad);
}

static int
refuse_some_receives(struct prdma_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return sim_chance(70) ? -ENOMEM : real.post_recv(qp, wr, bad);
}

static unsigned int
decide_at_random(struct prdma_device *dev __rte_unused, uint8_t port __rte_unused,
		 const struct prdma_mad *mad, void *reply, uint32_t *length)
{
	struct umad_hdr *header = memcpy(reply, mad->data, sizeof(*header));

	header->method = UMAD_METHOD_GET_RESP;
	*length = sim_random(*length + 100);
	return sim_random(8);
}

/* Regular, jumbo, RMPP and local MADs, to a peer and to nobody, and some that are too long. */
static void
send_a_mixture(bool cancel)
{
	static uint64_t tid;

	for (unsigned int i = 0; i < 12; i++) {
		enum prdma_mad_carrier carrier = i % 3;
		uint32_t length = carrier == PRDMA_BY_REGULAR_MAD ? 256 : 40 + sim_random(2009);
		struct umad_smp *smp;

		tid++;
		accepted += send_to(&asker, i < 9 ? FAR_HOST : SILENT_HOST,
				    message(carrier, tid, length), length, i % 2 * 10) == 0;
		smp = smp_get(UMAD_SM_ATTR_NODE_INFO);
		smp->tid = htobe64(tid);
		smp->base_version = i % 2 ? PRDMA_JUMBO_BASE_VERSION : UMAD_BASE_VERSION;
		accepted += send_to(&manager, 0, smp, sizeof(*smp), 10) == 0;
		if (sim_chance(50)) {
			inject_only(far, STRANGER, message(carrier, tid, 3000), 3000);
			sim_step();
		}
		if (cancel) {
			prdma_mad_cancel(asker.agent, tid - sim_random(3));
			prdma_mad_cancel(manager.agent, tid);
		}
	}
}

static void
expect_recovery(void)
{
	unsigned int before;

	sim_run_for(MILLISECONDS(100));
	near->dev->ops = far->dev->ops = real;
	sim.faults = (struct faults){0};
	sim_run_for(SECONDS(7));
	cr_assert_eq(asker.completions + manager.completions, accepted);
	expect_full_pools(near);
	expect_full_pools(far);

	before = asker.receives;
	for (enum prdma_mad_carrier carrier = 0; carrier <= PRDMA_BY_RMPP; carrier++) {
		must(ask_far(carrier, (1 << 20) + ++accepted, 256));
		expect_end(&asker, IBV_WC_SUCCESS);
	}
	cr_assert_eq(asker.receives, before + 3);
}

static void
suffer(bool cancel)
{
	for (unsigned int i = 0; i < 8; i++) {
		send_a_mixture(cancel);
		sim_run_for(MILLISECONDS(3));
	}
	expect_recovery();
}

/* Sends to the stranger until the pool is empty, and returns how many that took. */
static unsigned int
exhaust(struct witness *witness, enum prdma_mad_carrier carrier)
{
	unsigned int count = 0;
	int ret;

	while ((ret = send_to(witness, STRANGER, message(carrier, carrier * 100 + count, 256), 256,
			      100)) == 0)
		count++;
	expect_refusal(ret, ENOBUFS, "pool of MADs is empty");
	return count;
}

Test(mad_pools, after_a_failure_on_each_path_both_are_full_of_their_own, .init = open_small)
{
	suffer(false);
	suffer(true);

	sim.faults.loss = 50;
	suffer(false);
	cr_assert_gt(mad_stat(near, "timeouts"), 0);

	near->dev->ops.post_send = far->dev->ops.post_send = refuse_some_sends;
	suffer(false);
	cr_assert(mad_stat(near, "drop_post_failed") > 0 && mad_stat(far, "drop_post_failed") > 0);

	near->dev->ops.post_recv = far->dev->ops.post_recv = refuse_some_receives;
	suffer(false);
	near->dev->ops.process_mad = far->dev->ops.process_mad = decide_at_random;
	suffer(false);
	cr_assert(mad_stat(far, "drop_oversized") > 0 && mad_stat(near, "drop_no_neighbour") > 0);

	accepted += exhaust(&asker, PRDMA_BY_REGULAR_MAD) + exhaust(&asker, PRDMA_BY_JUMBO_MAD);
	suffer(false);
	cr_assert(mad_stat(near, "pool_empty") > 0 && mad_stat(near, "jumbo_pool_empty") > 0);

	/* For the teardown: some are posted, some wait, and some are local. */
	near->tx_blocked = true;
	send_a_mixture(false);
}

Test(mad_pools, qp_1_outlives_a_send_that_completes_in_error, .init = open_small)
{
	near->dev->ops.post_send = far->dev->ops.post_send = spoil_some_sends;
	suffer(false);
	cr_assert_gt(mad_stat(near, "drop_post_failed"), 0);
}

Test(mad_pools, teardown_at_any_moment_returns_every_buffer)
{
	for (unsigned int steps = 0; steps < 12; steps++) {
		if (steps != 0)
			mads_close();
		open_small();
		accepted = 0;
		must(ask_far(PRDMA_BY_REGULAR_MAD, 0, 256));
		expect_end(&asker, IBV_WC_SUCCESS);
		send_a_mixture(steps % 2);
		for (unsigned int i = 0; i < steps; i++)
			sim_step();
		log_clear();
		must(prdma_net_destroy(near->dev));
		near->dev = NULL;
		cr_assert_null(strstr(log_text(), "never freed"), "%s", log_text());
		cr_assert_eq(asker.completions + manager.completions, accepted + 1);
	}
}

Test(mad_pools, an_empty_pool_drops_counts_and_recovers, .init = open_small)
{
	static const char *const counters[] = {"pool_empty", "jumbo_pool_empty"};

	for (enum prdma_mad_carrier carrier = 0; carrier <= PRDMA_BY_JUMBO_MAD; carrier++) {
		struct prdma_probe_attr attr = {.payload = carrier * 1000, .timeout_ms = 5};
		struct prdma_probe_result result;

		cr_assert_eq(exhaust(&answerer, carrier), carrier == PRDMA_BY_JUMBO_MAD ? 32 : 48);
		expect_mad_stat(far, counters[carrier], 1);
		cr_assert_eq(probe(attr, FAR_HOST, &result), -ETIMEDOUT);
		expect_mad_stat(far, counters[carrier], 1 + 4);
		sim_run_for(MILLISECONDS(400));
		must(probe(attr, FAR_HOST, &result));
		sim_settle();
		expect_full_pools(far);
	}
}

static int
refuse_receives(struct prdma_qp *qp __rte_unused, struct ibv_recv_wr *wr __rte_unused,
		struct ibv_recv_wr **bad __rte_unused)
{
	return -ENOMEM;
}

Test(mad_pools, a_want_of_receives_does_not_put_off_the_look_for_a_next_hop, .init = open_small)
{
	near->dev->ops.post_recv = refuse_receives;
	inject(near, plain_get(9, 1), 10);
	must(send_to(&asker, FAR_HOST, plain_get(TEST_CLASS, 1), 256, 0));
	for (unsigned int i = 0; i < 1000; i++) {
		services_wake(near->dev);
		sim_step();
	}
	cr_assert_eq(answerer.receives, 1);
}

Test(mad_pools, each_allocation_of_an_exchange_may_fail)
{
	struct prdma_probe_result result;
	unsigned int nth = 0;

	mads_open();
	do {
		int ret;

		alloc_fail_nth(++nth);
		ret = probe((struct prdma_probe_attr){.payload = 2100}, FAR_HOST, &result);
		alloc_fail_nth(0);
		cr_assert(ret == 0 || alloc_fault_fired(), "%s", prdma_last_error());
		sim_run_for(SECONDS(2));
		expect_full_pools(near);
		expect_full_pools(far);
	} while (alloc_fault_fired());
	cr_assert_gt(nth, 10);
}

static struct prdma_device *
create_on(const struct node *node, const char *devargs)
{
	char text[256];

	snprintf(text, sizeof(text), "port=%u,addr=192.0.2.1/24,mtu=4200,rxd=32,txd=32,%s",
		 node->port, devargs);
	return prdma_net_create(text);
}

Test(mad_pools, so_may_each_of_a_devices_creation)
{
	struct node *node;
	unsigned int nth = 0;

	sim_start(1);
	node = sim_add_port(1);
	do {
		long blocks = alloc_live();

		alloc_fail_nth(++nth);
		node->dev = create_on(node, SMALL);
		alloc_fail_nth(0);
		cr_assert_eq(node->dev == NULL, alloc_fault_fired(), "allocation %u", nth);
		cr_assert(node->dev != NULL || (rte_errno == ENOMEM && alloc_live() == blocks),
			  "allocation %u: %s", nth, prdma_last_error());
	} while (node->dev == NULL);
	cr_assert_null(strstr(log_text(), "never freed"));
}

Test(mad_pools, a_pool_must_be_larger_than_the_receive_queue)
{
	struct node *node;

	sim_start(1);
	node = sim_add_port(1);
	expect_null(create_on(node, "mad_jumbo_pool=512"), EINVAL, "mad_jumbo_pool must be more");
	expect_null(create_on(node, "mad_jumbo_pool=0,mad_pool=512"), EINVAL, "mad_pool must be");
}

Test(mad_pools, the_manual_explains_every_counter, .init = mads_open)
{
	static char manual[32768];
	FILE *file = fopen(TEST_DATA_DIR "/../../doc/reference/management.md", "r");
	struct prdma_stat stats[64];
	int count = prdma_query_mad_stats(near->dev, 1, stats, RTE_DIM(stats));

	cr_assert(file != NULL && fread(manual, 1, sizeof(manual) - 1, file) != 0);
	fclose(file);
	cr_assert(count > 0 && count <= (int)RTE_DIM(stats));
	for (int i = 0; i < count; i++) {
		char quoted[64];

		snprintf(quoted, sizeof(quoted), "`%s`", stats[i].name);
		cr_expect_not_null(strstr(manual, quoted), "%s", quoted);
	}
}
