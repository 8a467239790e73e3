/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include <rte_ether.h>

#include "sim/soak/soak.h"

enum {
	POOL_SIZE = 511,
	MBUF_ROOM = RTE_PKTMBUF_HEADROOM + 5120,
};

struct host {
	struct node *node;
	char devargs[256];
	uint32_t last_uc_number;

	const struct outage *outage;
	uint64_t outage_ends;
	unsigned int unreachable; /* a bit for each host that its frames do not get to */
	bool deaf;
	unsigned int hoarded;
	void *hoard[POOL_SIZE];
};

static struct host hosts[SOAK_HOSTS];

/* They outlive the seeds, since making one takes as long as a seed does. */
static struct rte_mempool *pools[SOAK_HOSTS];

static bool
crosses_no_partition(struct node *from, struct rte_mbuf *frame)
{
	const struct rte_ether_addr *mac = rte_pktmbuf_mtod(frame, const struct rte_ether_addr *);
	unsigned int to = mac->addr_bytes[5] - 1;

	if (rte_is_multicast_ether_addr(mac) || to >= SOAK_HOSTS)
		return hosts[from->index].unreachable == 0;
	return !hosts[to].deaf && (hosts[from->index].unreachable & (1U << to)) == 0;
}

static void
partition(struct host *host)
{
	host->unreachable = sim_random(1U << SOAK_HOSTS);
	host->deaf = host->unreachable == 0 || sim_chance(50);
}

static void
heal(struct host *host)
{
	host->unreachable = 0;
	host->deaf = false;
}

static void
toggle_polling(struct host *host)
{
	host->node->stopped = !host->node->stopped;
}

static void
toggle_tx_queues(struct host *host)
{
	host->node->tx_blocked = !host->node->tx_blocked;
}

static void
stop_port(struct host *host)
{
	SOAK_MUST(prdma_net_stop_port(host->node->dev, 1));
}

static void
start_port(struct host *host)
{
	SOAK_MUST(prdma_net_start_port(host->node->dev, 1));
}

static void
hoard_mbufs(struct host *host)
{
	unsigned int count = rte_mempool_avail_count(host->node->pool);

	if (count != 0)
		SOAK_MUST(
			rte_mempool_get_bulk(host->node->pool, host->hoard + host->hoarded, count));
	host->hoarded += count;
}

static void
return_mbufs(struct host *host)
{
	if (host->hoarded != 0)
		rte_mempool_put_bulk(host->node->pool, host->hoard, host->hoarded);
	host->hoarded = 0;
}

static void
for_sides_on(const struct node *node, void (*visit)(struct side *side))
{
	FOREACH_CONNECTION(connection)
		FOREACH_SIDE(side, connection)
			if (connection->open && side->end.node == node && side->end.cq != NULL)
				visit(side);
}

static void
doom(struct side *side)
{
	judge_completions(side->connection);
	excuse(side->connection, 0);
}

/* The context goes with all its objects, before or after the device. */
static void
shut_down(struct host *host)
{
	struct node *node = host->node;
	bool device_first = sim_chance(50);

	for_sides_on(node, doom);
	if (device_first) {
		SOAK_MUST(prdma_net_destroy(node->dev));
		for_sides_on(node, judge_flush);
	}
	SOAK_MUST(prdma_close_device(node->ctx));
	for_sides_on(node, side_forget_objects);
	if (!device_first)
		SOAK_MUST(prdma_net_destroy(node->dev));
	node->dev = NULL;
	node->ctx = NULL;
}

static void
boot(struct host *host)
{
	sim_make_device(host->node, host->devargs);
}

static const struct outage {
	const char *name;
	void (*begin)(struct host *host);
	void (*end)(struct host *host);
	void (*keep_up)(struct host *host);
} outages[] = {
	{"partitions", partition, heal},
	{"pauses in polling", toggle_polling, toggle_polling},
	{"blocked Tx queues", toggle_tx_queues, toggle_tx_queues},
	{"stopped ports", stop_port, start_port},
	{"pools nearly exhausted", hoard_mbufs, return_mbufs},
	{"pools exhausted", hoard_mbufs, return_mbufs, hoard_mbufs},
	{"restarts", shut_down, boot},
};

/* Within a timeout, around the last retry, past a lane's patience and past ARP's. */
static uint64_t
draw_duration(void)
{
	if (sim_chance(10))
		return MILLISECONDS(sim_random(sim_chance(75) ? 600 : 5000));
	return MICROSECONDS(sim_random(sim_chance(60) ? 250 : 4000));
}

void
hosts_begin_outage(void)
{
	struct host *host = &hosts[sim_random(sim.node_count)];
	uint64_t duration = draw_duration();

	if (host->outage != NULL)
		return;
	host->outage = &SOAK_PICK(outages);
	host->outage_ends = sim.now + duration;
	soak_count(host->outage->name);
	soak_tell(NULL, "host %u, for %" PRIu64 " us: %s", host->node->index, duration / 1000,
		  host->outage->name);
	host->outage->begin(host);
}

static void
end_outage(struct host *host)
{
	soak_tell(NULL, "host %u is back", host->node->index);
	host->outage->end(host);
	host->outage = NULL;
}

bool
hosts_step(void)
{
	bool any = false;

	for (struct host *host = hosts; host < hosts + sim.node_count; host++) {
		if (host->outage == NULL)
			continue;
		any = true;
		if (sim.now >= host->outage_ends)
			end_outage(host);
		else if (host->outage->keep_up != NULL)
			host->outage->keep_up(host);
	}
	return any;
}

bool
host_claim_uc_number(const struct node *node, uint32_t qpn)
{
	struct host *host = &hosts[node->index];

	if (qpn <= host->last_uc_number)
		return false;
	host->last_uc_number = qpn;
	return true;
}

void
hosts_make_pools(void)
{
	for (unsigned int i = 0; i < SOAK_HOSTS; i++) {
		char name[RTE_MEMPOOL_NAMESIZE];

		snprintf(name, sizeof(name), "soak%u", i);
		pools[i] = rte_pktmbuf_pool_create(name, POOL_SIZE, 0, 0, MBUF_ROOM, SOCKET_ID_ANY);
		cr_assert_not_null(pools[i]);
	}
}

static void
add_host(struct host *host)
{
	static const unsigned int windows[] = {0, 0, 0, 2, 5, 32, 128};
	/* Mostly none, and sometimes a peer that is not selective, or has little room, or sprays.
	 */
	static const char *const manners[] = {
		"", "", "", ",selective=0", ",selective=0,hold=0", ",hold=0", ",spray=8"};
	unsigned int window = SOAK_PICK(windows);
	size_t used;
	unsigned int late_ack = sim_random(2);
	unsigned int zero_copy = sim_chance(25) ? 256 : 0;
	unsigned int number = sim.node_count + 1;

	sim.ring_size = sim_chance(25) ? 24 : 128;
	*host = (struct host){.node = sim_add_port(1 + sim_random(2))};
	used = snprintf(host->devargs, sizeof(host->devargs),
			"port=%u,lanes=%u,mac=02:00:00:00:00:%02x,addr=192.0.2.%u/24,"
			"addr=2001:db8::%u/64@100,mtu=4200,pool=%s,txd=32,zero_copy=%u,mad=0,"
			"late_ack=%u%s",
			host->node->port, host->node->lanes, number, number, number,
			pools[host->node->index]->name, zero_copy, late_ack, SOAK_PICK(manners));
	if (window != 0)
		snprintf(host->devargs + used, sizeof(host->devargs) - used, ",window=%u", window);
	soak_tell(NULL, "host %u has rings of %u, and %s", host->node->index, sim.ring_size,
		  host->devargs);
	boot(host);
}

void
hosts_start(void)
{
	unsigned int count = sim_chance(75) ? 2 : SOAK_HOSTS;

	memset(hosts, 0, sizeof(hosts));
	for (unsigned int i = 0; i < count; i++)
		add_host(&hosts[i]);
	sim.filter = crosses_no_partition;
}

/* Closing the device would free these whatever their counts say. */
static void
check_references(const struct node *node)
{
	struct prdma_neighbour_status neighbour;
	uint64_t cursor = 0;

	while (prdma_neighbour_next(node->dev, 1, &cursor, &neighbour, sizeof(neighbour)) == 0)
		SOAK_CHECK(neighbour.users == 0, "a reference to a neighbour leaked");
	SOAK_MUST(prdma_dealloc_pd(node->pd));
}

static void
tally_recovery(const struct node *node)
{
	if (node_stat(node, "held_pkts") != 0)
		soak_count("hosts that held packets");
	if (node_stat(node, "kept_pkts") != 0)
		soak_count("hosts that kept responses");
	if (node_stat(node, "selective_losses") != 0)
		soak_count("hosts that recovered selectively");
}

void
hosts_stop(void)
{
	for (struct host *host = hosts; host < hosts + sim.node_count; host++) {
		if (host->outage != NULL)
			end_outage(host);
		check_references(host->node);
		tally_recovery(host->node);
	}
	sim_stop();
	for (unsigned int i = 0; i < SOAK_HOSTS; i++)
		SOAK_CHECK(rte_mempool_full(pools[i]), "%u mbufs leaked",
			   rte_mempool_in_use_count(pools[i]));
}
