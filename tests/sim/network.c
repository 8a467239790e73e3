/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include <criterion/criterion.h>
#include <rte_dev.h>
#include <rte_eth_ring.h>

#include "device.h"
#include "ports/ethdev/embed.h"
#include "sim/network.h"
#include "support/alloc_faults.h"
#include "support/eal.h"

struct network sim;
static long blocks_at_start;

uint32_t
sim_random(uint32_t below)
{
	/* SplitMix64 */
	uint64_t z = sim.random += 0x9e3779b97f4a7c15ULL;

	z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
	return (z ^ (z >> 31)) % below;
}

bool
sim_chance(double percent)
{
	return percent > 0 && sim_random(1000000) < percent * 10000;
}

void
sim_start(uint64_t seed)
{
	eal_start();
	blocks_at_start = alloc_live();
	sim = (struct network){.now = SECONDS(1), .random = seed, .ring_size = 256};
	sim.pool = rte_pktmbuf_pool_create("sim", 511, 0, 0, RTE_PKTMBUF_HEADROOM + SIM_FRAME_SIZE,
					   SOCKET_ID_ANY);
	cr_assert_not_null(sim.pool);
}

static struct rte_ring *
make_ring(const struct node *node, const char *direction, unsigned int lane)
{
	char name[RTE_RING_NAMESIZE];
	struct rte_ring *ring;

	snprintf(name, sizeof(name), "sim%u_%s%u", node->index, direction, lane);
	ring = rte_ring_create(name, sim.ring_size, SOCKET_ID_ANY, RING_F_EXACT_SZ);
	cr_assert_not_null(ring);
	return ring;
}

struct node *
sim_add_port(unsigned int lanes)
{
	struct node *node = &sim.nodes[sim.node_count];
	char name[16];
	int port;

	*node = (struct node){.index = sim.node_count++, .lanes = lanes, .port_num = 1};
	for (unsigned int i = 0; i < lanes; i++) {
		node->rx[i] = make_ring(node, "rx", i);
		node->tx[i] = make_ring(node, "tx", i);
	}
	snprintf(name, sizeof(name), "sim%u", node->index);
	port = rte_eth_from_rings(name, node->rx, lanes, node->tx, lanes, 0);
	cr_assert_geq(port, 0);
	node->port = port;
	return node;
}

static int
read_virtual_clock(struct prdma_device *dev __rte_unused, uint64_t *ns)
{
	*ns = sim.now;
	return 0;
}

static int
poll_on_virtual_clock(struct prdma_device *dev, unsigned int lane)
{
	return net_poll(net_device_of(dev), lane, sim.now);
}

void
sim_use_virtual_clock(struct prdma_device *dev)
{
	dev->ops.poll_lane = poll_on_virtual_clock;
}

void
sim_make_device(struct node *node, const char *devargs)
{
	node->dev = prdma_net_create(devargs);
	cr_assert_not_null(node->dev, "%s", prdma_last_error());
	node->dev->ops.query_clock = read_virtual_clock;
	if (node->lanes != 0)
		node->pool = ethdev_of(transport_lane_of(node->dev, 0))->pool;
	node->ctx = prdma_open_device(node->dev, NULL);
	node->pd = prdma_alloc_pd(node->ctx);
	cr_assert_not_null(node->pd);
}

static struct node *
add_ported_node(unsigned int lanes, const char *devargs, char *text, size_t size)
{
	struct node *node = sim_add_port(lanes);
	int used;

	used = snprintf(text, size, "port=%u,lanes=%u,mac=02:00:00:00:00:%02x,rxd=256,txd=256",
			node->port, lanes, node->index + 1);
	if (strstr(devargs, "addr=") == NULL)
		used += snprintf(text + used, size - used, ",addr=192.0.2.%u/24", node->index + 1);
	if (strstr(devargs, "mad=") == NULL)
		used += snprintf(text + used, size - used, ",mad=0");
	if (strstr(devargs, "mbufs=") == NULL)
		used += snprintf(text + used, size - used, ",mbufs=%u", 1152 * lanes);
	snprintf(text + used, size - used, "%s%s%s",
		 strstr(devargs, "mtu=") == NULL ? ",mtu=4200" : "", devargs[0] != '\0' ? "," : "",
		 devargs);
	return node;
}

struct node *
sim_add_node(unsigned int lanes, const char *devargs)
{
	struct node *node = &sim.nodes[sim.node_count];
	char text[512];

	if (strstr(devargs, "fabric=") == NULL) {
		add_ported_node(lanes, devargs, text, sizeof(text));
	} else {
		*node = (struct node){.index = sim.node_count++, .port_num = 1};
		snprintf(text, sizeof(text), "%s%s", devargs,
			 strstr(devargs, "mad=") == NULL ? ",mad=0" : "");
	}
	sim_make_device(node, text);
	return node;
}

struct node *
sim_add_two_port_node(unsigned int lanes, const char *devargs)
{
	char first_text[512], second_text[256], both[sizeof(first_text) + sizeof(second_text)];
	struct node *first = add_ported_node(lanes, devargs, first_text, sizeof(first_text));
	struct node *second = sim_add_port(lanes);

	snprintf(second_text, sizeof(second_text),
		 "port=%u,lanes=%u,mac=02:00:00:00:00:%02x,addr=192.0.2.%u/24,mtu=4200,mbufs=%u",
		 second->port, lanes, second->index + 1, second->index + 1, 1664 * lanes);
	snprintf(both, sizeof(both), "%s,%s", first_text, second_text);
	sim_make_device(first, both);
	second->dev = first->dev;
	second->ctx = first->ctx;
	second->pd = first->pd;
	second->first_lane = lanes;
	second->port_num = 2;
	return first;
}

static void
empty_ring(struct rte_ring *ring)
{
	void *mbuf;

	while (rte_ring_dequeue(ring, &mbuf) == 0)
		rte_pktmbuf_free(mbuf);
}

static void
remove_port(const struct node *node)
{
	struct rte_eth_dev_info info;

	cr_assert_eq(rte_eth_dev_info_get(node->port, &info), 0);
	cr_assert_eq(rte_dev_remove(info.device), 0);
}

/* A device's pool is freed only if it is whole, so a leaked mbuf shows as a leaked block. */
void
sim_stop(void)
{
	struct node *end = sim.nodes + sim.node_count;

	while (sim.flight_count != 0)
		rte_pktmbuf_free(sim.flights[--sim.flight_count].mbuf);
	for (struct node *node = sim.nodes; node < end; node++) {
		for (unsigned int i = 0; i < node->lanes; i++) {
			empty_ring(node->rx[i]);
			empty_ring(node->tx[i]);
		}
	}
	for (struct node *node = sim.nodes; node < end; node++) {
		if (node->ctx != NULL && node->port_num == 1)
			cr_assert_eq(prdma_close_device(node->ctx), 0);
		if (node->dev != NULL && node->port_num == 1)
			cr_assert_eq(prdma_net_destroy(node->dev), 0);
		if (node->lanes != 0)
			remove_port(node);
		for (unsigned int i = 0; i < node->lanes; i++) {
			rte_ring_free(node->rx[i]);
			rte_ring_free(node->tx[i]);
		}
	}
	cr_assert(rte_mempool_full(sim.pool), "%u mbufs leaked",
		  rte_mempool_in_use_count(sim.pool));
	rte_mempool_free(sim.pool);
	cr_assert_eq(alloc_live(), blocks_at_start, "%ld blocks or pools leaked",
		     alloc_live() - blocks_at_start);
}

struct rte_mbuf *
sim_frame(const void *bytes, uint32_t len)
{
	struct rte_mbuf *frame = rte_pktmbuf_alloc(sim.pool);

	if (frame != NULL)
		memcpy(rte_pktmbuf_append(frame, len), bytes, len);
	return frame;
}

/* To any queue, as a NIC that knows nothing of QPs may. */
static void
enqueue(struct node *to, unsigned int lane, struct rte_mbuf *frame)
{
	if (rte_ring_enqueue(to->rx[lane % to->lanes], frame) != 0) {
		sim.overflows++;
		rte_pktmbuf_free(frame);
	}
}

void
sim_deliver(struct node *to, struct rte_mbuf *frame)
{
	cr_assert_not_null(frame);
	enqueue(to, 0, frame);
}

static void
launch(struct node *to, struct rte_mbuf *frame)
{
	uint64_t delay = sim_chance(sim.faults.reordering) ? SIM_TICK * (1 + sim_random(20)) : 0;
	uint8_t *bytes;

	if (frame == NULL)
		return;
	if (sim_chance(sim.faults.loss) || sim.flight_count == SIM_IN_FLIGHT) {
		rte_pktmbuf_free(frame);
		return;
	}
	/* ARP has only Ethernet's own CRC to guard it, which a simulated frame has passed. */
	bytes = rte_pktmbuf_mtod(frame, uint8_t *);
	if (frame->data_len > RTE_ETHER_HDR_LEN + 32 && sim_chance(sim.faults.corruption)) {
		uint32_t reach = sim_chance(50) ? RTE_MIN(frame->data_len, 96) : frame->data_len;

		bytes[sim_random(reach)] ^= 1 + sim_random(255);
	}
	sim.flights[sim.flight_count++] =
		(struct flight){frame, to, sim.now + sim.faults.delay + delay};
}

static struct rte_mbuf *
copy_of(const struct rte_mbuf *frame)
{
	return sim_frame(rte_pktmbuf_mtod(frame, const void *), frame->data_len);
}

static void
forward(struct node *from, struct rte_mbuf *frame)
{
	const struct rte_ether_addr *mac;

	/* As a NIC gathers it. */
	if (frame->nb_segs > 1) {
		struct rte_mbuf *chain = frame;

		frame = rte_pktmbuf_copy(chain, sim.pool, 0, UINT32_MAX);
		rte_pktmbuf_free(chain);
		if (frame == NULL) {
			sim.overflows++;
			return;
		}
	}
	if (sim.filter != NULL && !sim.filter(from, frame)) {
		rte_pktmbuf_free(frame);
		return;
	}
	mac = rte_pktmbuf_mtod(frame, const struct rte_ether_addr *);
	for (struct node *to = sim.nodes; to < sim.nodes + sim.node_count; to++) {
		if (to == from || to->lanes == 0)
			continue;
		if (rte_is_multicast_ether_addr(mac)) {
			launch(to, copy_of(frame));
		} else if (mac->addr_bytes[5] == to->index + 1) {
			if (sim_chance(sim.faults.duplication))
				launch(to, copy_of(frame));
			launch(to, frame);
			return;
		}
	}
	rte_pktmbuf_free(frame);
}

/* By the UDP source port, as RSS does: blind to QPs, but in order. */
static unsigned int
flow_hash(const struct rte_mbuf *frame)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(frame, const uint8_t *);
	unsigned int ip = bytes[12] == 0x81 ? 18 : 14;
	unsigned int at = ip + (bytes[ip] >> 4 == 6 ? 40 : 20) + 1;

	return at < frame->data_len ? bytes[at] / 3 : 0;
}

static void
land_flights(void)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < sim.flight_count; i++) {
		struct flight flight = sim.flights[i];

		if (flight.arrives <= sim.now)
			enqueue(flight.to, flow_hash(flight.mbuf), flight.mbuf);
		else
			sim.flights[kept++] = flight;
	}
	sim.flight_count = kept;
}

bool
sim_step(void)
{
	bool moved = false;

	for (struct node *node = sim.nodes; node < sim.nodes + sim.node_count; node++) {
		if (node->dev == NULL || node->stopped)
			continue;
		if (node->lanes == 0)
			moved |= poll_on_virtual_clock(node->dev, 0) != 0;
		for (unsigned int i = 0; i < node->lanes; i++) {
			void *frame;

			if (node->run != NULL)
				moved |= node->run(node, i);
			else
				moved |=
					poll_on_virtual_clock(node->dev, node->first_lane + i) != 0;
			while (!node->tx_blocked && rte_ring_dequeue(node->tx[i], &frame) == 0) {
				forward(node, frame);
				moved = true;
			}
		}
	}
	moved |= sim.flight_count != 0;
	land_flights();
	sim.now += SIM_TICK;
	return moved;
}

void
sim_settle(void)
{
	for (unsigned int quiet = 0, steps = 0; quiet < 2; steps++) {
		if (steps == 10000000)
			cr_assert_fail("the network never goes quiet");
		quiet = sim_step() ? 0 : quiet + 1;
	}
}

void
sim_run_for(uint64_t ns)
{
	uint64_t end = sim.now + ns, quiet_since = sim.now;

	while (sim.now < end) {
		if (sim_step())
			quiet_since = sim.now;
		else
			sim.now += RTE_MIN((sim.now - quiet_since) / 64, ns / 1000);
	}
}

static uint64_t
sum_stats(const struct node *node, const char *name, size_t name_len)
{
	struct prdma_stat stats[256];
	bool found = false;
	uint64_t sum = 0;
	int count = 0;

	for (uint8_t port = PRDMA_WHOLE_DEVICE; port <= node->port_num; port += node->port_num) {
		cr_assert_eq(prdma_refresh_port_stats(node->dev, port), 0);
		count += prdma_query_port_stats(node->dev, port, stats + count,
						RTE_DIM(stats) - count);
	}
	for (int i = 0; i < count; i++) {
		if (strncmp(stats[i].name, name, name_len) == 0) {
			sum += stats[i].value;
			found = true;
		}
	}
	if (!found)
		cr_assert_fail("no counter is named %s", name);
	return sum;
}

uint64_t
node_stat(const struct node *node, const char *name)
{
	return sum_stats(node, name, strlen(name) + 1);
}

uint64_t
node_drops(const struct node *node)
{
	return sum_stats(node, "drop_", strlen("drop_"));
}
