/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>

#include "cases.h"

#define POSTED_MBUFS 1023
#define POSTED_MBUF_ROOM 9216
#define SLOW_TIMEOUT 16 /* 268 ms */
#define NAME_SIZE 64

enum setup_bit {
	ONE_LANE = 1 << 0,
	LANES = 1 << 1,
	PLAIN = 1 << 2,
	UDP = 1 << 3,
	EVERY_ETHDEV = ONE_LANE | LANES | PLAIN,
	EVERY_SETUP = EVERY_ETHDEV | UDP,
};

static const struct setup {
	enum setup_bit bit;
	const char *name;
	unsigned int most_lanes;
	const char *devargs;
} setups[] = {
	{ONE_LANE, "one-lane", 1, ""},
	{LANES, "lanes", RIG_MAX_LANES, ""},
	{PLAIN, "plain", 1, ",offload=0,zero_copy=0"},
	{UDP, "udp", 1},
};

static int case_inspect(struct pair *pair, int unused);

static const struct test_case {
	const char *name;
	unsigned int setups;
	int (*run)(struct pair *pair, int argument);
	int argument;
	struct pair_options options;
} cases[] = {
	/* First, while no other QP can have frames on the way. */
	{"counters", EVERY_SETUP, case_counters},
	/* Before any loss, after which registered memory is copied for a while. */
	{"rc.dpdk-memory", EVERY_SETUP, case_dpdk_memory, 0, {.in_dpdk_memory = true}},
	{"rc.send", ONE_LANE | UDP, case_operation, TRAFFIC_SEND},
	{"rc.send-imm", ONE_LANE | UDP, case_operation, TRAFFIC_SEND_IMM},
	{"rc.write", ONE_LANE | UDP, case_operation, TRAFFIC_WRITE},
	{"rc.write-imm", ONE_LANE | UDP, case_operation, TRAFFIC_WRITE_IMM},
	{"rc.read", ONE_LANE | UDP, case_operation, TRAFFIC_READ},
	{"rc.fetch-add", ONE_LANE | UDP, case_operation, TRAFFIC_FETCH_ADD},
	{"rc.cmp-swap", ONE_LANE | UDP, case_operation, TRAFFIC_CMP_SWAP},
	{"rc.ipv6", EVERY_SETUP, case_every_operation, 0, {.network = NETWORK_IPV6}},
	{"rc.vlan", EVERY_ETHDEV, case_every_operation, 0, {.network = NETWORK_VLAN}},
	{"rc.all-lanes", LANES, case_all_lanes},
	{"uc.send", ONE_LANE | UDP, case_uc, IBV_WR_SEND, {IBV_QPT_UC}},
	{"uc.write-imm", EVERY_SETUP, case_uc, IBV_WR_RDMA_WRITE_WITH_IMM, {IBV_QPT_UC}},
	{"ud.ipv4", EVERY_SETUP, case_ud, NETWORK_IPV4, {IBV_QPT_UD}},
	{"ud.ipv6", ONE_LANE | UDP, case_ud, NETWORK_IPV6, {IBV_QPT_UD}},
	{"ud.vlan", ONE_LANE, case_ud, NETWORK_VLAN, {IBV_QPT_UD}},
	{"cm.ipv4", EVERY_SETUP, case_cm, NETWORK_IPV4},
	{"cm.ipv6", ONE_LANE | UDP, case_cm, NETWORK_IPV6},
	{"loss.send", ONE_LANE | LANES | UDP, case_loss, TRAFFIC_SEND, {.timeout = LOSS_TIMEOUT}},
	{"loss.write", ONE_LANE | UDP, case_loss, TRAFFIC_WRITE, {.timeout = LOSS_TIMEOUT}},
	{"loss.read", ONE_LANE | UDP, case_loss, TRAFFIC_READ, {.timeout = LOSS_TIMEOUT}},
	{"loss.fetch-add", ONE_LANE | UDP, case_loss, TRAFFIC_FETCH_ADD, {.timeout = LOSS_TIMEOUT}},
	{"mbufs.send", EVERY_SETUP, case_mbufs, IBV_WR_SEND},
	{"mbufs.write-imm", ONE_LANE | UDP, case_mbufs, IBV_WR_RDMA_WRITE_WITH_IMM},
	{"mbufs.ipv6", ONE_LANE | UDP, case_mbufs, IBV_WR_SEND, {.network = NETWORK_IPV6}},
	{"mbufs.vlan", ONE_LANE, case_mbufs, IBV_WR_SEND, {.network = NETWORK_VLAN}},
	{"mbufs.uc", ONE_LANE | UDP, case_mbufs, IBV_WR_SEND, {IBV_QPT_UC}},
	{"mbufs.loss",
	 ONE_LANE | UDP,
	 case_mbufs_under_loss,
	 IBV_WR_SEND,
	 {.timeout = LOSS_TIMEOUT}},
	{"restart.sender", ONE_LANE | LANES, case_restart, 0, {.timeout = RESTART_TIMEOUT}},
	{"restart.receiver", ONE_LANE | LANES, case_restart, 1, {.timeout = RESTART_TIMEOUT}},
	/* The ports' filters and rules must have come back. */
	{"restart.then-vlan", ONE_LANE | LANES, case_ud, NETWORK_VLAN, {IBV_QPT_UD}},
	{"mbufs.abandoned", ONE_LANE | LANES | UDP, case_mbufs_abandoned, 100},
	{"nothing-damaged", EVERY_SETUP, case_nothing_damaged},
	{"inspection", EVERY_SETUP, case_inspect},
};

static int
case_inspect(struct pair *pair, int unused __rte_unused)
{
	const struct suite *suite = pair->rig->suite;

	return suite->inspect(pair->rig->devices, suite->arg);
}

static bool
is_wanted(const struct suite *suite, const struct setup *setup, const struct test_case *test)
{
	char name[NAME_SIZE];

	if ((setup->bit == UDP) != (suite->create_on_udp != NULL))
		return false;
	if ((test->setups & setup->bit) == 0 || (test->run == case_inspect && !suite->inspect))
		return false;
	snprintf(name, sizeof(name), "%s.%s", setup->name, test->name);
	return suite->filter == NULL || strstr(name, suite->filter) != NULL;
}

static int
run_case(struct rig *rig, const struct test_case *test)
{
	struct pair_options options = test->options;
	struct pair pair;
	int result;

	options.lanes[0] = rig->lanes - 1;
	options.lanes[1] = (rig->lanes - 1) / 2;
	if (rig->suite->slow && options.timeout != 0)
		options.timeout = SLOW_TIMEOUT;
	result = pair_open(&pair, rig, &options);
	if (result == 0)
		result = test->run(&pair, test->argument);
	pair_close(&pair);
	return result;
}

static int
find_port(const char *name, uint16_t *id)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	if (rte_eth_dev_get_port_by_name(name, id) == 0)
		return 0;
	if (end == name || *end != '\0' || number >= RTE_MAX_ETHPORTS ||
	    !rte_eth_dev_is_valid_port(number))
		return fail("the EAL has no port \"%s\": see whether prdma doctor knows why", name);
	*id = number;
	return 0;
}

static int
choose_lanes(struct rig *rig, const struct setup *setup)
{
	rig->lanes = setup->most_lanes;
	if (rig->suite->one_queue)
		rig->lanes = 1;
	for (unsigned int side = 0; side < 2 && setup->bit != UDP; side++) {
		const char *port = rig->suite->sides[side].port;
		struct rte_eth_dev_info info;

		if (find_port(port, &rig->ports[side]) < 0)
			return -1;
		if (rte_eth_dev_info_get(rig->ports[side], &info) != 0)
			return fail("cannot query port %s", port);
		rig->lanes = RTE_MIN(rig->lanes, info.max_rx_queues);
		rig->lanes = RTE_MIN(rig->lanes, info.max_tx_queues);
		if (rig->lanes < 2 && setup->bit == LANES) {
			fail("port %s has only one pair of queues", port);
			return CASE_SKIPPED;
		}
	}
	return 0;
}

static struct prdma_device *
create_on_ethdev(const struct rig *rig, const struct setup *setup, unsigned int side)
{
	const struct suite_side *given = &rig->suite->sides[side];
	const char *extra = given->devargs != NULL ? given->devargs : "";
	struct prdma_device *device;
	char *devargs;

	if (asprintf(&devargs,
		     "port=%s,name=traffic%u,lanes=%u,addr=192.0.2.%u/24,addr=2001:db8::%u/64,"
		     "addr=198.51.100.%u/24@100%s%s%s",
		     given->port, side, rig->lanes, side + 1, side + 1, side + 1, setup->devargs,
		     extra[0] != '\0' ? "," : "", extra) < 0) {
		fail("no memory for the devargs");
		return NULL;
	}
	device = prdma_net_create(devargs);
	if (device == NULL)
		fail_as_prdma();
	free(devargs);
	return device;
}

static bool
has_gid(const struct rig *rig, unsigned int side, int index, const char *prefix)
{
	char text[INET6_ADDRSTRLEN];
	union ibv_gid wanted, gid;

	snprintf(text, sizeof(text), "%s%u", prefix, side + 1);
	return inet_pton(AF_INET6, text, wanted.raw) == 1 &&
	       prdma_query_gid(rig->devices[side], ENDPOINT_PORT, index, &gid) == 0 &&
	       memcmp(gid.raw, wanted.raw, sizeof(gid.raw)) == 0;
}

/* A device on UDP sockets has its host's other addresses too. */
static int
find_gids(struct rig *rig, enum network count)
{
	static const char *const prefixes[NETWORK_COUNT] = {
		[NETWORK_IPV4] = "::ffff:192.0.2.",
		[NETWORK_IPV6] = "2001:db8::",
		[NETWORK_VLAN] = "::ffff:198.51.100.",
	};

	for (enum network network = 0; network < count; network++) {
		const char *prefix = prefixes[network];
		int index = 0;

		while (!has_gid(rig, 0, index, prefix) || !has_gid(rig, 1, index, prefix))
			if (++index > UINT8_MAX)
				return fail("no GID index has %s1 and %s2", prefix, prefix);
		rig->gid_index[network] = index;
	}
	return 0;
}

static int
make_device(struct rig *rig, const struct setup *setup, unsigned int side)
{
	struct prdma_link_status link;
	struct ibv_port_attr port;

	rig->devices[side] = setup->bit == UDP ? rig->suite->create_on_udp(side, rig->suite->arg) :
						 create_on_ethdev(rig, setup, side);
	if (rig->devices[side] == NULL)
		return -1;
	if (prdma_query_port(rig->devices[side], ENDPOINT_PORT, &port) < 0 ||
	    prdma_query_link(rig->devices[side], ENDPOINT_PORT, &link, sizeof(link)) < 0)
		return fail_as_prdma();
	rig->path_mtu = RTE_MIN(rig->path_mtu, 256U << (port.active_mtu - IBV_MTU_256));
	printf("# %s: %s, MTU %u, %u lane(s), features: %s\n", link.netdev, link.pmd, link.mtu,
	       rig->lanes, link.features);
	return 0;
}

static int
set_up(struct rig *rig, const struct setup *setup)
{
	int result = choose_lanes(rig, setup);
	struct pair pair;

	if (result != 0)
		return result;
	rig->path_mtu = UINT32_MAX;
	if (make_device(rig, setup, 0) < 0 || make_device(rig, setup, 1) < 0 ||
	    find_gids(rig, setup->bit == UDP ? NETWORK_VLAN : NETWORK_COUNT) < 0 ||
	    (setup->bit != UDP && rig_await_links(rig) < 0))
		return -1;

	/* Without this, each case would wait out its patience for the same reason. */
	result = pair_open(&pair, rig, &(struct pair_options){0});
	if (result == 0 && pair_send(&pair, IBV_WR_SEND, rig->path_mtu) < 0)
		result = fail("are the ports cabled to each other? %s", failure_reason());
	pair_close(&pair);
	return result;
}

static void
run_setup(struct rig *rig, const struct setup *setup, struct tally *tally)
{
	bool wanted = false;
	int result;

	for (size_t i = 0; i < RTE_DIM(cases); i++)
		wanted |= is_wanted(rig->suite, setup, &cases[i]);
	if (!wanted)
		return;
	result = set_up(rig, setup);
	tally_report(tally, setup->name, "set-up", result);
	if (result == CASE_SKIPPED)
		return;
	for (size_t i = 0; i < RTE_DIM(cases) && result == 0; i++)
		if (is_wanted(rig->suite, setup, &cases[i]))
			tally_report(tally, setup->name, cases[i].name, run_case(rig, &cases[i]));
	tally_report(tally, setup->name, "no-leak", rig_tear_down(rig));
}

unsigned int
suite_run(const struct suite *suite)
{
	struct rig rig = {.suite = suite};
	struct tally tally = {0};

	rig.pool = rte_pktmbuf_pool_create("traffic_posted", POSTED_MBUFS, 0, 0,
					   RTE_PKTMBUF_HEADROOM + POSTED_MBUF_ROOM, SOCKET_ID_ANY);
	if (rig.pool == NULL)
		tally_report(&tally, "suite", "pool",
			     fail("cannot make a pool: %s", rte_strerror(rte_errno)));
	for (size_t i = 0; i < RTE_DIM(setups) && rig.pool != NULL; i++)
		run_setup(&rig, &setups[i], &tally);
	if (tally.count == 0)
		tally_report(&tally, "suite", "filter",
			     fail("no case has \"%s\" in its name", suite->filter));
	printf("1..%u\n", tally.count);
	/* After a leak, a port may still free into it. */
	if (rig.pool != NULL && rte_mempool_full(rig.pool))
		rte_mempool_free(rig.pool);
	return tally.failed;
}
