/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include <rte_cycles.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include "common/counters.h"
#include "rig.h"

void
tally_report(struct tally *tally, const char *group, const char *name, int result)
{
	tally->count++;
	tally->failed += result < 0;
	printf("%sok - %s.%s", result < 0 ? "not " : "", group, name);
	if (result != 0)
		printf("%s%s", result < 0 ? "\n# " : " # SKIP ", failure_reason());
	putchar('\n');
	fflush(stdout);
}

void
rig_poll(struct rig *rig)
{
	for (unsigned int side = 0; side < 2; side++)
		for (unsigned int lane = 0; lane < rig->lanes; lane++)
			prdma_poll_lane(rig->devices[side], lane);
}

uint64_t
rig_deadline(double seconds)
{
	return rte_get_timer_cycles() + (uint64_t)(seconds * (double)rte_get_timer_hz());
}

bool
rig_poll_before(struct rig *rig, uint64_t deadline)
{
	rig_poll(rig);
	return rte_get_timer_cycles() < deadline;
}

int
rig_await_links(struct rig *rig)
{
	uint64_t deadline = rig_deadline(RIG_PATIENCE_SECONDS);

	for (unsigned int side = 0; side < 2; side++) {
		struct rte_eth_link link;

		while (rte_eth_link_get_nowait(rig->ports[side], &link) != 0 ||
		       link.link_status != RTE_ETH_LINK_UP) {
			if (rte_get_timer_cycles() > deadline)
				return fail("port %s has no link after %d s: check the cable",
					    rig->suite->sides[side].port, RIG_PATIENCE_SECONDS);
			rte_delay_us_sleep(10000);
		}
	}
	return 0;
}

static void
find_leak(struct rte_mempool *pool, void *result)
{
	if (!rte_mempool_full(pool))
		*(int *)result = fail("pool %s lacks %u of its %u objects", pool->name,
				      rte_mempool_in_use_count(pool), pool->size);
}

static int
check_pools(void)
{
	int result = 0;

	rte_mempool_walk(find_leak, &result);
	return result;
}

static int
replug(uint16_t port)
{
	const struct rte_devargs *given;
	struct rte_eth_dev_info info;
	char devargs[512];

	if (rte_eth_dev_info_get(port, &info) != 0)
		return fail("cannot query port %u", port);
	given = rte_dev_devargs(info.device);
	snprintf(devargs, sizeof(devargs), "%s,%s", rte_dev_name(info.device),
		 given != NULL && given->args != NULL ? given->args : "");
	if (rte_eth_dev_close(port) != 0 || rte_dev_remove(info.device) != 0 ||
	    rte_dev_probe(devargs) != 0)
		return fail("cannot close port %u and probe it again", port);
	return 0;
}

int
rig_tear_down(struct rig *rig)
{
	bool used[2] = {rig->devices[0] != NULL, rig->devices[1] != NULL};
	int result = 0;

	for (unsigned int side = 0; side < 2; side++) {
		if (used[side] && prdma_net_destroy(rig->devices[side]) < 0)
			result = fail_as_prdma();
		rig->devices[side] = NULL;
	}
	if (result == 0 && rig->suite->may_replug && check_pools() < 0) {
		printf("# closing the ports, since %s\n", failure_reason());
		for (unsigned int side = 0; side < 2 && result == 0; side++)
			result = used[side] ? replug(rig->ports[side]) : 0;
	}
	return result < 0 ? -1 : check_pools();
}

uint64_t
rig_counter(struct rig *rig, const char *name)
{
	return counter_value(rig->devices[0], name) + counter_value(rig->devices[1], name);
}
