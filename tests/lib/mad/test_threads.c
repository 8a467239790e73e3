/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Agents that come, send and go in several threads, while others poll on the real clock. */

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "lib/mad/fixture.h"

enum {
	POLLERS = 2,
	WORKERS = 3,
	ROUNDS = 60,
	SENDS = 6,
};

static atomic_bool stopping;

/* Both poll lane 0 too, so callbacks run in either. */
static void *
poll_lanes(void *arg __rte_unused)
{
	while (!atomic_load(&stopping))
		if (prdma_poll_lane(near->dev, 0) + prdma_poll_lane(near->dev, 1) == 0)
			sched_yield();
	return NULL;
}

static void
count_completion(struct prdma_mad_agent *agent __rte_unused, void *arg,
		 const struct prdma_mad_completion *completion)
{
	unsigned int *completions = arg;

	completions[completion->wr_id]++;
}

static void
send_and_leave(unsigned int round)
{
	unsigned int completions[SENDS] = {0};
	struct prdma_mad_agent_attr attr = {
		.comp_mask = PRDMA_MAD_AGENT_RMPP,
		.port = 1,
		.mgmt_class = ECHO_CLASS,
		.oui = ECHO_OUI,
		.complete = count_completion,
		.arg = completions,
	};
	struct prdma_mad_agent *agent = made(prdma_mad_register_agent(near->ctx, &attr));
	struct umad_vendor_packet get = {
		{UMAD_BASE_VERSION, ECHO_CLASS, ECHO_VERSION, UMAD_METHOD_GET,
		 .attr_id = htobe16(ECHO_PAYLOAD)},
		.oui = {ECHO_OUI >> 16, ECHO_OUI >> 8 & 0xff, ECHO_OUI & 0xff},
	};

	for (unsigned int i = 0; i < SENDS; i++) {
		get.mad_hdr.tid = htobe64(round * SENDS + i);
		get.mad_hdr.base_version = i % 2 ? PRDMA_JUMBO_BASE_VERSION : UMAD_BASE_VERSION;
		must(prdma_mad_send(agent, &(struct prdma_mad_send_attr){
						   .wr_id = i,
						   .to = host_address(NEAR_HOST),
						   .data = &get,
						   .length = sizeof(get),
						   .timeout_ms = 1,
					   }));
		prdma_mad_cancel(agent, round % SENDS);
	}
	if (round % 2 != 0)
		sched_yield();
	must(prdma_mad_unregister_agent(agent));
	for (unsigned int i = 0; i < SENDS; i++)
		cr_assert_eq(completions[i], 1);
}

static void
run_probe(unsigned int round)
{
	struct prdma_probe_attr attr = {
		.type = round % 4 == 3 ? PRDMA_PROBE_COUNTERS : PRDMA_PROBE_ECHO,
		.port = 1,
		.peer = host_address(NEAR_HOST).gid,
		.payload = round % 4 * 1500,
		.timeout_ms = 10000,
	};
	struct prdma_probe *started = made(prdma_start_probe(near->ctx, &attr));
	struct prdma_probe_result result;
	int ret;

	while ((ret = prdma_query_probe(started, &result, sizeof(result))) == -EINPROGRESS)
		sched_yield();
	cr_assert_eq(ret, 0, "%s", prdma_last_error());
	must(prdma_free_probe(started));
}

static void *
work(void *arg __rte_unused)
{
	for (unsigned int round = 0; round < ROUNDS; round++) {
		send_and_leave(round);
		run_probe(round);
		cr_assert_gt(mad_stat(near, "received"), round);
	}
	return NULL;
}

Test(threads_mad, each_send_completes_once_and_no_callback_is_late, .fini = mads_close,
     .timeout = 200)
{
	pthread_t pollers[POLLERS], workers[WORKERS];

	sim_start(1);
	near = sim_add_port(2);
	near->dev =
		made(prdma_net_create("port=0,lanes=2,addr=192.0.2.1/24,mtu=4200,rxd=256,txd=256"));
	near->ctx = made(prdma_open_device(near->dev, NULL));
	for (unsigned int i = 0; i < POLLERS; i++)
		must(pthread_create(&pollers[i], NULL, poll_lanes, NULL));
	for (unsigned int i = 0; i < WORKERS; i++)
		must(pthread_create(&workers[i], NULL, work, NULL));
	for (unsigned int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	atomic_store(&stopping, true);
	for (unsigned int i = 0; i < POLLERS; i++)
		pthread_join(pollers[i], NULL);
}
