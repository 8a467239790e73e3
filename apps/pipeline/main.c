/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* prdma-pipeline: a forwarder that owns its ports and its loop, and gains RDMA by two calls. */

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_ethdev.h>

#include <prdma.h>

#include "mirror.h"
#include "options.h"
#include "port.h"
#include "protocol.h"

#define MAX_PORTS 3
#define FINISH_SECONDS 3

/* Enough that the Rx queues are refilled while the Tx queues and the mirror hold all they can. */
#define POOL_MBUFS (MAX_PORTS * 2 * DESCRIPTORS + MIRROR_MBUFS + 2047)
#define POOL_CACHE 256
#define FRAME_OVERHEAD (RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN)

_Static_assert(BURST <= MIRROR_BURST, "the mirror takes less than a burst");

struct input {
	uint16_t port;
	bool forwards; /* A third port's stray packets go nowhere. */
	uint16_t to;
	bool dry; /* It gave nothing when it was last read. */
	struct backlog backlog;
};

struct pipeline {
	struct options options;
	struct rte_mempool *pool;
	struct input inputs[MAX_PORTS];
	unsigned int input_count;

	uint16_t via;
	struct prdma_device *dev;
	struct backlog rdma;
	struct mirror *mirror;

	uint64_t received;
	uint64_t forwarded;
	uint64_t matching;
};

static volatile sig_atomic_t stopping, report_wanted;

static void
on_signal(int number)
{
	if (number == SIGUSR1)
		report_wanted = true;
	else
		stopping = true;
}

static void
report(const struct pipeline *p)
{
	static const char *const fates[FATE_COUNT] = {
		[FATE_MIRRORED] = "mirrored",	[FATE_NO_COLLECTOR] = "no_collector",
		[FATE_RING_FULL] = "ring_full", [FATE_QUEUE_FULL] = "queue_full",
		[FATE_TOO_LONG] = "too_long",	[FATE_UNCONFIRMED] = "unconfirmed",
		[FATE_IN_FLIGHT] = "in_flight",
	};

	printf("received %" PRIu64 "\nforwarded %" PRIu64 "\nmatching %" PRIu64 "\n", p->received,
	       p->forwarded, p->matching);
	for (enum mirror_fate fate = 0; fate < FATE_COUNT; fate++)
		printf("  %s %" PRIu64 "\n", fates[fate], mirror_count(p->mirror, fate));
	printf("connections %" PRIu64 "\n", mirror_connections(p->mirror));
	fflush(stdout);
}

static bool
matches(const struct bpf_program *filter, const struct rte_mbuf *pkt)
{
	static uint8_t joined[MAX_PACKET];
	const struct pcap_pkthdr lengths = {.caplen = RTE_MIN(pkt->pkt_len, sizeof(joined)),
					    .len = pkt->pkt_len};

	return pcap_offline_filter(filter, &lengths,
				   rte_pktmbuf_read(pkt, 0, lengths.caplen, joined)) != 0;
}

static void
mirror_matches(struct pipeline *p, struct rte_mbuf *const *pkts, uint16_t count)
{
	struct rte_mbuf *chosen[BURST];
	unsigned int found = 0;

	for (uint16_t i = 0; i < count; i++)
		if (matches(&p->options.filter, pkts[i]))
			chosen[found++] = pkts[i];
	p->matching += found;
	if (found > 0)
		mirror_packets(p->mirror, chosen, found);
}

/* How many packets to read now. The mirror has a say only if an option gives it one. */
static uint16_t
rx_budget(const struct pipeline *p, const struct input *input)
{
	if (input->backlog.count > 0)
		return 0;
	if (input->port == p->via)
		return BURST;
	if (stopping || (p->options.wait && mirror_connections(p->mirror) == 0))
		return 0;
	return p->options.replay ? RTE_MIN(mirror_room(p->mirror), (unsigned int)BURST) : BURST;
}

static void
receive(struct pipeline *p, struct input *input)
{
	struct rte_mbuf **pkts = input->backlog.pkts;
	uint16_t count = rx_budget(p, input);

	if (count == 0)
		return;
	count = rte_eth_rx_burst(input->port, 0, pkts, count);
	input->dry = count == 0;
	if (input->port == p->via)
		count = prdma_net_input(p->dev, 0, pkts, count);
	if (!input->forwards) {
		rte_pktmbuf_free_bulk(pkts, count);
		return;
	}
	p->received += count;
	mirror_matches(p, pkts, count);
	input->backlog.count = count;
}

static void
turn(struct pipeline *p)
{
	struct backlog *rdma = &p->rdma;

	for (struct input *input = p->inputs; input < p->inputs + p->input_count; input++) {
		receive(p, input);
		p->forwarded += port_send(input->to, &input->backlog);
	}
	rdma->count += prdma_net_output(p->dev, 0, rdma->pkts + rdma->count, BURST - rdma->count);
	port_send(p->via, rdma);
	mirror_poll(p->mirror);
}

static bool
replay_has_ended(const struct pipeline *p)
{
	for (const struct input *input = p->inputs; input < p->inputs + p->input_count; input++)
		if (input->port != p->via && !input->dry)
			return false;
	return mirror_count(p->mirror, FATE_IN_FLIGHT) == 0;
}

static void
run(struct pipeline *p)
{
	uint64_t deadline;

	while (!stopping && !(p->options.replay && replay_has_ended(p))) {
		turn(p);
		if (report_wanted) {
			report_wanted = false;
			report(p);
		}
	}
	stopping = true;
	deadline = rte_get_timer_cycles() + FINISH_SECONDS * rte_get_timer_hz();
	while (!(mirror_finish(p->mirror) && p->forwarded == p->received) &&
	       rte_get_timer_cycles() < deadline)
		turn(p);
	mirror_abandon(p->mirror);
}

static void
start_ports(struct pipeline *p)
{
	const struct options *options = &p->options;
	uint16_t left = port_find("--left", options->left);
	uint16_t right = port_find("--right", options->right);
	int room = RTE_MBUF_DEFAULT_DATAROOM;

	if (left == right)
		errx(EXIT_FAILURE, "--left and --right are both port %u; name two", left);
	p->via = port_find("--via", options->via);
	p->inputs[p->input_count++] = (struct input){left, true, right};
	p->inputs[p->input_count++] = (struct input){right, true, left};
	if (p->via != left && p->via != right)
		p->inputs[p->input_count++] = (struct input){p->via};

	for (unsigned int i = 0; i < p->input_count; i++)
		room = RTE_MAX(room, port_mtu(p->inputs[i].port, options->mtu) + FRAME_OVERHEAD);
	p->pool = rte_pktmbuf_pool_create("pipeline", POOL_MBUFS, POOL_CACHE, 0,
					  RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(room, 1024),
					  rte_socket_id());
	if (p->pool == NULL)
		errx(EXIT_FAILURE,
		     "cannot make %d mbufs: %s; give the EAL more memory, as with -m 256",
		     POOL_MBUFS, rte_strerror(rte_errno));
	for (unsigned int i = 0; i < p->input_count; i++)
		port_start(p->inputs[i].port, options->mtu, p->pool);
}

static void
embed(struct pipeline *p)
{
	const struct options *options = &p->options;
	char *devargs;

	if (asprintf(&devargs, "port=%u,embed=1,addr=%s%s%s", p->via, options->address,
		     options->devargs[0] != '\0' ? "," : "", options->devargs) < 0)
		err(EXIT_FAILURE, "cannot make the device's arguments");
	p->dev = prdma_net_create(devargs);
	free(devargs);
	if (p->dev == NULL)
		exit(EXIT_FAILURE); /* prdma has logged why. */
	if (prdma_lane_count(p->dev) != 1)
		errx(EXIT_FAILURE, "--devargs: this program runs one lane; ask for no more");
	p->mirror = mirror_create(p->dev, &options->collector);
}

/* The ports stop first, since their Tx queues may hold mbufs of prdma's pool. */
static void
tear_down(struct pipeline *p)
{
	mirror_destroy(p->mirror);
	rte_pktmbuf_free_bulk(p->rdma.pkts, p->rdma.count);
	for (struct input *input = p->inputs; input < p->inputs + p->input_count; input++) {
		rte_pktmbuf_free_bulk(input->backlog.pkts, input->backlog.count);
		rte_eth_dev_stop(input->port);
	}
	prdma_net_destroy(p->dev);
	for (unsigned int i = 0; i < p->input_count; i++)
		rte_eth_dev_close(p->inputs[i].port);
	rte_mempool_free(p->pool);
	pcap_freecode(&p->options.filter);
}

int
main(int argc, char **argv)
{
	static struct pipeline pipeline;

	options_parse(&pipeline.options, argc, argv);
	if (rte_eal_init(argc, argv) < 0)
		errx(EXIT_FAILURE, "the EAL did not start: %s", rte_strerror(rte_errno));
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	signal(SIGUSR1, on_signal);

	start_ports(&pipeline);
	embed(&pipeline);
	run(&pipeline);
	report(&pipeline);
	tear_down(&pipeline);
	rte_eal_cleanup();
	return EXIT_SUCCESS;
}
