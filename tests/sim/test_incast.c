/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Many hosts write to one, through a switch that marks and has no flow control. */

#include <stdio.h>
#include <stdlib.h>

#include "sim/bottleneck.h"
#include "sim/endpoint.h"

enum {
	SENDERS = 16,
	MESSAGE = 16 << 10,
	IN_FLIGHT = 16,
	MEGABITS = 10000,
};

#define WARM_UP MILLISECONDS(30)
#define MEASURED MILLISECONDS(70)

static struct endpoint *senders[SENDERS], *targets[SENDERS];
static uint64_t delivered[SENDERS];

struct outcome {
	double share; /* of the bottleneck's rate, in payload alone */
	double fairness;
};

static void
finish(void)
{
	bottleneck_stop();
	endpoints_stop();
}

TestSuite(sim_incast, .fini = finish, .timeout = 120);

static void
run_for(uint64_t ns)
{
	memset(delivered, 0, sizeof(delivered));
	for (uint64_t end = sim.now + ns; sim.now < end;) {
		bottleneck_step();
		for (unsigned int i = 0; i < SENDERS; i++) {
			struct ibv_wc wc;

			if (prdma_poll_cq(senders[i]->cq, 1, &wc) == 0 ||
			    wc.status != IBV_WC_SUCCESS)
				continue;
			delivered[i] += MESSAGE;
			post(senders[i],
			     request(senders[i], targets[i], IBV_WR_RDMA_WRITE, MESSAGE));
		}
	}
}

static void
start(uint64_t seed, const char *ecn)
{
	char devargs[64];
	struct node *sink;

	sim_start(seed);
	snprintf(devargs, sizeof(devargs), "mtu=1500,mbufs=640,%s", ecn);
	sink = sim_add_node(1, devargs);
	for (unsigned int i = 0; i < SENDERS; i++) {
		senders[i] = endpoint_open(sim_add_node(1, devargs), NULL);
		targets[i] = endpoint_open(sink, NULL);
		senders[i]->attr.timeout = 10;
		fill(senders[i]->memory, MESSAGE, i);
		endpoints_connect(senders[i], targets[i]);
	}
	/* The thresholds are those of the DCQCN paper. */
	bottleneck_start(&(struct bottleneck){
		.megabits = MEGABITS,
		.delays = {MICROSECONDS(3)},
		.mark_from = 5000,
		.mark_to = 200000,
		.mark_percent = 1,
		.capacity = 1 << 20,
	});
	/* One after another, so that the early ones have something to give up. */
	for (unsigned int i = 0; i < SENDERS; i++) {
		for (unsigned int j = 0; j < IN_FLIGHT; j++)
			post(senders[i],
			     request(senders[i], targets[i], IBV_WR_RDMA_WRITE, MESSAGE));
		run_for(MICROSECONDS(sim_random(1000)));
	}
}

static struct outcome
measure(void)
{
	double sum = 0, squares = 0;
	struct outcome outcome;

	run_for(WARM_UP);
	bottleneck.dropped = bottleneck.longest_queue = 0;
	run_for(MEASURED);
	for (unsigned int i = 0; i < SENDERS; i++) {
		sum += (double)delivered[i];
		squares += (double)delivered[i] * (double)delivered[i];
	}
	outcome =
		(struct outcome){sum * 8000 / MEASURED / MEGABITS, sum * sum / (SENDERS * squares)};
	cr_log_info("%.1f%% of the rate, Jain's index %.3f, queue up to %u bytes, %u dropped",
		    100 * outcome.share, outcome.fairness, bottleneck.longest_queue,
		    bottleneck.dropped);
	return outcome;
}

Test(sim_incast, sixteen_senders_share_a_bottleneck_fully_and_fairly)
{
	const char *seed = getenv("PRDMA_SIM_SEED");
	struct outcome outcome;

	start(seed != NULL ? strtoull(seed, NULL, 10) : 1, "ecn=1");
	outcome = measure();
	cr_assert_geq(outcome.share, 0.85, "%.3f of the rate", outcome.share);
	cr_assert_geq(outcome.fairness, 0.95, "Jain's index is %.3f", outcome.fairness);
	cr_assert_eq(bottleneck.dropped, 0);
	for (unsigned int i = 0; i < SENDERS; i++) {
		cr_assert_arr_eq(targets[i]->memory, senders[i]->memory, MESSAGE);
		cr_assert_gt(endpoint_stat(senders[i], "rp_cnp_handled"), 0);
	}
}

/* The overflow shows that the test above has DCQCN at work, and not a window that happens to fit.
 */
Test(sim_incast, without_ecn_they_find_their_shares_by_loss)
{
	struct outcome outcome;

	start(1, "ecn=0");
	outcome = measure();
	cr_assert_eq(bottleneck.marked, 0);
	cr_assert_gt(bottleneck.dropped, 0);
	cr_assert_geq(outcome.share, 0.88, "%.3f of the rate", outcome.share);
	cr_assert_geq(outcome.fairness, 0.9, "Jain's index is %.3f", outcome.fairness);
}
