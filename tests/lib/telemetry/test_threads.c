/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Every command, while other threads use, create and destroy what it is about. */

#include <sched.h>

#include "client.h"
#include "lib/verbs/fixture.h"
#include "sim/pollers.h"
#include "support/toy_stats.h"

TestSuite(threads_telemetry, .init = pollers_start, .fini = pollers_stop, .timeout = 120);

static atomic_bool stopping;
static atomic_uint rounds, strange_replies, newest_qp;
static pthread_t clients[2];

/* What may come of asking about something that has just gone or changed. */
static json_int_t
try(const char *command, const char *dev, const char *rest)
{
	json_int_t error, counter;
	char request[128];
	json_t *reply;

	snprintf(request, sizeof(request), "%s,%s%s", command, dev, rest);
	reply = answer_to(request);
	error = number_in(reply, "errno");
	if (reply == NULL || (error != 0 && error != ENODEV && error != ENOENT && error != EINVAL &&
			      error != EBUSY && error != EOPNOTSUPP))
		strange_replies++;
	counter = number_in(reply, "cntn");
	json_decref(reply);
	return counter;
}

static void *
ask_everything(void *dev)
{
	while (!stopping) {
		unsigned int qpn = atomic_load_explicit(&newest_qp, memory_order_relaxed);
		char qp[32], rest[64];
		json_int_t counter;

		for (const struct command *cmd = telemetry_commands; cmd->name != NULL; cmd++)
			if (cmd->needs == 0 && strstr(cmd->name, "/set/") == NULL)
				try(cmd->name, dev, "");
		snprintf(qp, sizeof(qp), ",lqpn=%u", qpn);
		try("/prdma/set/counter_mode", dev, rounds % 4 == 0 ? ",by_type=1" : "");
		try("/prdma/set/lifespan", dev, ",ms=0");
		try("/prdma/set/optional", dev, ",on=");
		counter = try("/prdma/set/bind", dev, qp);
		counter = RTE_MAX(counter, try("/prdma/qp", dev, qp));
		snprintf(rest, sizeof(rest), ",cntn=%lld", counter);
		try("/prdma/counter", dev, rest);
		snprintf(rest, sizeof(rest), "%s,cntn=%lld", qp, counter);
		if (atomic_fetch_add_explicit(&rounds, 1, memory_order_relaxed) % 2 == 0)
			try("/prdma/set/unbind", dev, rest);
		sched_yield();
	}
	return NULL;
}

static void
start_clients(const char *dev)
{
	for (unsigned int i = 0; i < RTE_DIM(clients); i++)
		cr_assert_eq(pthread_create(&clients[i], NULL, ask_everything, (void *)dev), 0);
}

static void
stop_clients(void)
{
	stopping = true;
	for (unsigned int i = 0; i < RTE_DIM(clients); i++)
		pthread_join(clients[i], NULL);
	cr_assert_eq(strange_replies, 0);
}

static void
live_briefly(struct prdma_device *dev)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
	struct family family = {dev};

	assert_ok(family_add_all(&family));
	atomic_store_explicit(&newest_qp, prdma_qp_num(family.qp), memory_order_relaxed);
	assert_ok(prdma_modify_qp(family.qp, &attr,
				  IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
					  IBV_QP_ACCESS_FLAGS));
	sched_yield();
	assert_ok(family_remove_all(&family));
}

Test(threads_telemetry, objects_come_and_go_beside_traffic)
{
	unsigned int writes = 0;

	a = open_on_lane(0, NULL, NULL);
	b = open_on_lane(1, NULL, NULL);
	connect_both(a, b);
	start_clients("prdma0");
	for (; writes < 50 || rounds < 50; writes++) {
		post(a, request(a, b, IBV_WR_RDMA_WRITE, 4096));
		live_briefly(polled_node->dev);
		cr_assert_eq(wait_for(a->cq).status, IBV_WC_SUCCESS);
	}
	stop_clients();
	expect_stat(polled_node, "rx_write_requests", writes);
	cr_assert_eq(prdma_res_count(polled_node->dev, PRDMA_RES_COUNTER), 0);
}

Test(threads_telemetry, no_command_holds_a_device_once_it_is_destroyed)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	start_clients("toy0");
	for (unsigned int made = 1; made <= 50 || rounds < 50; made++) {
		struct prdma_device *dev = toy_create_with(&ops, "toy0");

		cr_assert_not_null(dev, "%s", prdma_last_error());
		live_briefly(dev);
		toy_destroy(dev);
		cr_assert_eq(toy.calls[TOY_RELEASE], made);
	}
	stop_clients();
	cr_assert_eq(toy_stats.bound_qps, 0);
}
