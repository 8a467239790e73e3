/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <inttypes.h>
#include <stdio.h>

#include <rte_time.h>

#include "common/counters.h"
#include "common/failure.h"
#include "testrdma/command.h"
#include "testrdma/format.h"
#include "testrdma/lanes.h"
#include "testrdma/named_qp.h"

static int
show_qp_counters(const struct named_qp *qp)
{
	uint32_t counter_id = named_qp_counter(qp);
	struct counters counters;

	if (COUNTERS_READ(&counters, prdma_query_qp_stats, qp->ep.qp) < 0)
		return -1;
	if (counter_id != 0)
		printf("  bound to  counter %u\n", counter_id);
	for (unsigned int i = 0; i < counters.count; i++)
		if (counters.stats[i].value != 0)
			printf("  counter   %s %" PRIu64 "\n", counters.stats[i].name,
			       counters.stats[i].value);
	counters_free(&counters);
	return 0;
}

static void
show_connection(const struct ibv_qp_attr *attr, const struct prdma_qp_status *status)
{
	printf("  peer      QP %u at %s\n", attr->dest_qp_num, GID_TEXT(&attr->ah_attr.grh.dgid));
	printf("  path MTU  %u\n", mtu_in_bytes(attr->path_mtu));
	printf("  PSN       send %u, receive %u, oldest unacknowledged %u, next out %u\n",
	       attr->sq_psn, attr->rq_psn, status->acked_psn, status->next_psn);
	printf("  retries   timeout %u, retry %u (%u used), rnr-retry %u (%u used)\n",
	       attr->timeout, attr->retry_cnt, status->retries, attr->rnr_retry,
	       status->rnr_retries);
}

static int
show_qp(const struct args *args)
{
	const struct named_qp *qp = arg(args, "QP").qp;
	struct prdma_qp_status status;
	struct ibv_qp_attr attr;

	if (prdma_query_qp(qp->ep.qp, &attr) < 0 ||
	    prdma_query_qp_status(qp->ep.qp, &status, sizeof(status)) < 0)
		return fail_as_prdma();
	printf("%s: QP %u on %s, lane %u\n", qp->name, prdma_qp_num(qp->ep.qp),
	       prdma_device_name(qp->ep.dev), qp->ep.lane);
	printf("  type      %s\n", prdma_qp_type_str(qp->ep.type));
	printf("  condition %s\n", status.condition);
	printf("  state     %s\n", prdma_qp_state_str(attr.qp_state));
	printf("  %-9s %s\n", attr.qp_state == IBV_QPS_ERR ? "cause" : "reason", status.reason);
	if (status.advice[0] != '\0')
		printf("  advice    %s\n", status.advice);
	if (attr.ah_attr.is_global)
		show_connection(&attr, &status);
	printf("  queued    sends %u, receives %u\n", status.sends_queued, status.receives_posted);
	printf("  in flight sends %u, packets %u, READs and atomics %u\n", status.sends_in_flight,
	       status.packets_in_flight, status.fetches_in_flight);
	if (show_qp_counters(qp) < 0)
		return -1;
	printf("  buffer    %zu bytes at %#" PRIx64 ", rkey %#x\n", sizeof(qp->buffer), qp->address,
	       prdma_mr_rkey(qp->mr));
	printf("  requests  %u outstanding\n", qp->outstanding);
	return 0;
}

static int
why(const struct args *args)
{
	const struct named_qp *wanted = arg_given(args, "QP") ? arg(args, "QP").qp : NULL, *qp;
	bool explained = false;

	for (unsigned int i = 0; (qp = named_qp_at(i)) != NULL; i++) {
		struct prdma_qp_status status;

		if (prdma_query_qp_status(qp->ep.qp, &status, sizeof(status)) < 0)
			return fail_as_prdma();
		if (wanted != NULL ? qp != wanted : !status.troubled)
			continue;
		printf("%s: %s: %s\n", qp->name, status.condition, status.reason);
		if (status.advice[0] != '\0')
			printf("  advice: %s\n", status.advice);
		explained = true;
	}
	if (!explained)
		printf("no QP is in trouble\n");
	return 0;
}

static int
show_neighbours(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;
	struct prdma_neighbour_status entry;
	uint64_t cursor = 0;

	printf("%-26s %-17s %4s %-10s %5s\n", "address", "mac", "vlan", "state", "users");
	while (prdma_neighbour_next(dev, ENDPOINT_PORT, &cursor, &entry, sizeof(entry)) == 0)
		printf("%-26s %-17s %4u %-10s %5u\n", GID_TEXT(&entry.address), MAC_TEXT(entry.mac),
		       entry.vlan, prdma_neighbour_state_str(entry.state), entry.users);
	return 0;
}

static void
show_bursts(const char *direction, const uint64_t *bursts)
{
	printf("  %s bursts", direction);
	for (unsigned int i = 0; i < PRDMA_BURST_SIZES; i++) {
		printf("  %u", 1u << i);
		if (i == PRDMA_BURST_SIZES - 1)
			putchar('+');
		else if (i > 0)
			printf("-%u", (2u << i) - 1);
		printf(": %" PRIu64, bursts[i]);
	}
	putchar('\n');
}

static int
show_lanes(const struct args *args)
{
	struct prdma_device *dev = arg(args, "DEVICE").dev;

	for (unsigned int lane = 0; lane < prdma_lane_count(dev); lane++) {
		struct prdma_lane_status status;

		if (prdma_query_lane(dev, lane, &status, sizeof(status)) < 0)
			return fail_as_prdma();
		printf("lane %u on lcore %u: %.1f%% busy over %.1f s\n", lane,
		       lanes_lcore(dev, lane),
		       100.0 * status.busy_ns / RTE_MAX(status.elapsed_ns, UINT64_C(1)),
		       (double)status.elapsed_ns / NSEC_PER_SEC);
		printf("  polls      %" PRIu64 ", %" PRIu64 " of them busy, the last %.1f ms ago\n",
		       status.polls, status.busy_polls, status.last_poll_ns / 1e6);
		show_bursts("rx", status.rx_bursts);
		show_bursts("tx", status.tx_bursts);
	}
	return 0;
}

/* clang-format off */
static const struct command commands[] = {
	{"show qp", show_qp, "Show a QP's state, work and counters", {QP}},
	{"why", why, "Say why a QP failed or is not moving", {
		{"QP", &qp_type, "which, if not all that are in trouble", ""},
	}},
	{"show neighbours", show_neighbours, "List the port's neighbours", {DEVICE}},
	{"show lanes", show_lanes, "Show the lanes' busy shares and burst sizes", {DEVICE}},
	{NULL},
};
/* clang-format on */

const struct topic status_topic = {"Status", commands};
