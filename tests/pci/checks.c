/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What only a machine with two NUMA nodes and an emulator's monitor can show.
 *
 *     pci-checks EAL-OPTION... -- PORT-ON-NODE-0 PORT-ON-NODE-1 MONITOR NETDEV
 *
 * Lcore 0 is on node 0, and lcore 1 on node 1. NETDEV is QEMU's name for the second port's link.
 */

#include <fcntl.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_launch.h>

#include "common/counters.h"
#include "rig.h"

#define MAPPED_CQ_SIZE 65536
#define POLLS 100000
#define STREAM_SIZE 3000

static int
make_device(struct rig *rig, unsigned int side)
{
	const char *port = rig->suite->sides[side].port;
	char devargs[128];

	snprintf(devargs, sizeof(devargs), "port=%s,addr=192.0.2.%u/24", port, side + 1);
	rig->devices[side] = prdma_net_create(devargs);
	if (rig->devices[side] == NULL)
		return fail_as_prdma();
	return rte_eth_dev_get_port_by_name(port, &rig->ports[side]);
}

/* The kernel is asked, since the EAL would only repeat what it was told. */
static int
expect_node(const char *what, void *address, int wanted)
{
	int node = -1;

	if (address == NULL)
		return fail_as_prdma();
	if (get_mempolicy(&node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR) != 0 ||
	    node != wanted)
		return fail("%s lies on node %d, not %d", what, node, wanted);
	return 0;
}

struct pool_check {
	int node;
	unsigned int chunks;
	int result;
};

static void
check_pool(struct rte_mempool *pool, void *arg)
{
	struct pool_check *check = arg;
	struct rte_mempool_memhdr *chunk;

	STAILQ_FOREACH(chunk, &pool->mem_list, next)
	{
		check->chunks++;
		check->result |= expect_node(pool->name, chunk->addr, check->node);
	}
}

/* How many mappings outside the EAL's heap ask for a node. */
static unsigned int
mappings_that_prefer(int node)
{
	FILE *maps = fopen("/proc/self/numa_maps", "re");
	char line[512], policy[32];
	unsigned int count = 0;

	snprintf(policy, sizeof(policy), " prefer:%d", node);
	while (maps != NULL && fgets(line, sizeof(line), maps) != NULL)
		count += strstr(line, policy) != NULL && strstr(line, "huge") == NULL;
	if (maps != NULL)
		fclose(maps);
	return count;
}

static int
check_large_queue(struct endpoint *ep, int node)
{
	unsigned int others = mappings_that_prefer(!node);
	struct prdma_cq *cq =
		prdma_create_cq(ep->ctx, &(struct prdma_cq_init_attr){.cqe = MAPPED_CQ_SIZE});
	bool placed = mappings_that_prefer(node) > 0 && mappings_that_prefer(!node) == others;

	if (cq == NULL)
		return fail_as_prdma();
	prdma_destroy_cq(cq);
	return placed ? 0 : fail("a large CQ is not mapped on node %d", node);
}

/* The calling thread is on node 0 for both, so what lies on node 1 was put there. */
static int
check_placement(struct rig *rig, int node)
{
	struct pool_check pools = {.node = node};
	struct endpoint ep = {0};
	int result = -1;

	if (make_device(rig, node) < 0)
		return -1;
	if (prdma_device_numa_node(rig->devices[node]) != node)
		return fail("the device is on node %d", prdma_device_numa_node(rig->devices[node]));
	rte_mempool_walk(check_pool, &pools);
	if (pools.result < 0)
		return -1;
	if (pools.chunks == 0)
		return fail("the device has no pool");
	if (endpoint_open(&ep, rig->devices[node], 0, NULL) == 0 &&
	    expect_node("the device", ep.dev, node) == 0 &&
	    expect_node("a context", ep.ctx, node) == 0 && expect_node("a PD", ep.pd, node) == 0 &&
	    expect_node("a CQ", ep.cq, node) == 0 && expect_node("a QP", ep.qp, node) == 0)
		result = check_large_queue(&ep, node);
	endpoint_close(&ep);
	return result;
}

static int
poll_awhile(void *device)
{
	for (unsigned int i = 0; i < POLLS; i++)
		prdma_poll_lane(device, 0);
	return 0;
}

/* The port is that of node 1. */
static int
check_warning(struct rig *rig, int lcore)
{
	unsigned int warnings = 0;
	char *text = NULL;
	size_t size;
	FILE *log;

	if (make_device(rig, 1) < 0)
		return -1;
	log = open_memstream(&text, &size);
	if (log == NULL)
		return fail("no memory for the log");
	rte_openlog_stream(log);
	if (lcore == 0)
		poll_awhile(rig->devices[1]);
	else if (rte_eal_remote_launch(poll_awhile, rig->devices[1], lcore) == 0)
		rte_eal_wait_lcore(lcore);
	else
		warnings = UINT_MAX;
	rte_openlog_stream(stderr);
	fclose(log);

	for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;) {
		if (strstr(line, "NUMA") == NULL)
			continue;
		printf("# %s\n", line);
		warnings++;
	}
	free(text);
	return warnings == (lcore == 0) ? 0 : fail("%u warnings were logged", warnings);
}

static const char *monitor_path, *netdev;

static int
set_link(struct pair *pair, bool up)
{
	enum ibv_event_type wanted = up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR;
	uint64_t deadline = rig_deadline(RIG_PATIENCE_SECONDS);
	int monitor = open(monitor_path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	struct prdma_async_event event;
	struct ibv_port_attr port;

	if (monitor < 0)
		return fail("cannot open %s: %s", monitor_path, strerror(errno));
	/* The port may have echoed the monitor's prompt back to it, so this begins a new line. */
	dprintf(monitor, "\nset_link %s %s\n", netdev, up ? "on" : "off");
	close(monitor);
	while (prdma_get_async_event(pair->ends[1].ctx, &event, sizeof(event)) != 0)
		if (!rig_poll_before(pair->rig, deadline))
			return fail("there was no %s", prdma_event_type_str(wanted));
	prdma_ack_async_event(&event);
	if (event.event_type != wanted)
		return fail("there was %s in place of %s", prdma_event_type_str(event.event_type),
			    prdma_event_type_str(wanted));
	if (prdma_query_port(pair->ends[1].dev, ENDPOINT_PORT, &port) < 0)
		return fail_as_prdma();
	return (port.state == IBV_PORT_ACTIVE) == up ? 0 : fail("the port's state did not follow");
}

/* What is posted while the cable is out arrives once it is back. */
static int
pull_cable(struct pair *pair)
{
	struct message message = {.opcode = IBV_WR_SEND, .size = STREAM_SIZE};

	fcntl(prdma_async_fd(pair->ends[1].ctx), F_SETFL, O_NONBLOCK);
	if (pair_send(pair, IBV_WR_SEND, STREAM_SIZE) < 0 || set_link(pair, false) < 0 ||
	    pair_expect(pair, &message) < 0 ||
	    check_prdma(prdma_post_send(pair->ends[0].qp, &message.wr, NULL)) < 0 ||
	    set_link(pair, true) < 0 || pair_verify(pair, &message) < 0)
		return -1;
	if (counter_value(pair->ends[1].dev, "link_downed") != 1)
		return fail("link_downed is not 1");
	return pair_stream(pair, TRAFFIC_READ, STREAM_SIZE, 32);
}

static int
check_link(struct rig *rig, int unused __rte_unused)
{
	struct pair pair;
	int result;

	if (make_device(rig, 0) < 0 || make_device(rig, 1) < 0 || rig_await_links(rig) < 0)
		return -1;
	result = pair_open(&pair, rig, &(struct pair_options){0});
	if (result == 0)
		result = pull_cable(&pair);
	pair_close(&pair);
	return result;
}

int
main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(struct rig *rig, int argument);
		int argument;
	} checks[] = {
		{"placed-on-node-0", check_placement, 0},
		{"placed-on-node-1", check_placement, 1},
		{"far-lane-warns-once", check_warning, 0},
		{"near-lane-is-quiet", check_warning, 1},
		{"cable-pulled", check_link},
	};
	struct suite suite = {.may_replug = true};
	struct rig rig = {.suite = &suite, .lanes = 1};
	struct tally tally = {0};
	int taken = rte_eal_init(argc, argv);

	if (taken < 0 || argc - taken != 5)
		rte_exit(2, "Usage: pci-checks EAL-OPTION... -- PORT PORT MONITOR NETDEV\n");
	suite.sides[0].port = argv[taken + 1];
	suite.sides[1].port = argv[taken + 2];
	monitor_path = argv[taken + 3];
	netdev = argv[taken + 4];
	for (size_t i = 0; i < RTE_DIM(checks); i++) {
		int result = checks[i].run(&rig, checks[i].argument);

		tally_report(&tally, "machine", checks[i].name, result);
		if (rig_tear_down(&rig) < 0)
			tally_report(&tally, "machine", "no-leak", -1);
	}
	return tally.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
