/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Rounds of connecting and disconnecting, which must leave nothing behind after time-wait.
 *
 * In a round, each side creates an id and a QP, the two exchange REQ, REP, RTU, DREQ and DREP, and
 * each destroys them. One lcore polls both devices, so the figure is the work of both ends.
 */

#include <inttypes.h>
#include <string.h>

#include <netinet/in.h>

#include <rte_cycles.h>
#include <rte_ip.h>

#include "bench/rows.h"
#include "common/counters.h"
#include "common/failure.h"

#define PORT 7471
#define QUEUE_DEPTH 16
/* So that by default a run outlasts time-wait, which is 537 ms. */
#define TIME_FACTOR 5
#define SLEEP_US 100
#define PATIENCE_SECONDS 10
#define MAX_ITEMS 64

struct side {
	const struct endpoint *ep; /* lends its context, PD and CQ */
	struct prdma_cm_channel *channel;
	struct prdma_cm_id *id;
	struct prdma_qp *qp;
};

struct rig {
	struct side client, server;
	struct prdma_cm_id *listener;
	struct sockaddr_in address;
};

/* How much of everything the two devices hold. */
struct usage {
	unsigned int count;
	struct prdma_stat items[MAX_ITEMS];
};

static void
poll_both(const struct rig *rig)
{
	prdma_poll_lane(rig->client.ep->dev, 0);
	prdma_poll_lane(rig->server.ep->dev, 0);
}

static int
await(const struct rig *rig, struct side *side, enum rdma_cm_event_type type)
{
	double deadline = tsc_seconds() + PATIENCE_SECONDS;
	struct prdma_cm_event event;

	for (;;) {
		if (prdma_cm_get_event(side->channel, &event, sizeof(event)) == 0) {
			/* It comes this early only if the lcore has lost its CPU. */
			if (event.event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
				break;
		} else if (tsc_seconds() > deadline) {
			return fail("no %s came", prdma_cm_event_str(type));
		}
		poll_both(rig);
	}
	side->id = event.id;
	if (event.event != type)
		return fail("%s came in place of %s: %s", prdma_cm_event_str(event.event),
			    prdma_cm_event_str(type), event.reason);
	return 0;
}

static int
create_qp(struct side *side)
{
	struct prdma_qp_init_attr attr = {
		.send_cq = side->ep->cq,
		.recv_cq = side->ep->cq,
		.cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1},
	};

	side->qp = prdma_cm_create_qp(side->id, side->ep->pd, &attr);
	return side->qp != NULL ? 0 : fail_as_prdma();
}

static void
clear(struct side *side)
{
	if (side->qp != NULL)
		prdma_destroy_qp(side->qp);
	if (side->id != NULL)
		prdma_cm_destroy_id(side->id);
	side->qp = NULL;
	side->id = NULL;
}

static int
connect_and_disconnect(struct rig *rig)
{
	struct side *client = &rig->client, *server = &rig->server;

	client->id = prdma_cm_create_id(client->channel, RDMA_PS_TCP, NULL);
	if (client->id == NULL ||
	    prdma_cm_resolve_addr(client->id, NULL, (struct sockaddr *)&rig->address,
				  PATIENCE_SECONDS * MS_PER_S) < 0)
		return fail_as_prdma();
	if (await(rig, client, RDMA_CM_EVENT_ADDR_RESOLVED) < 0 || create_qp(client) < 0 ||
	    check_prdma(prdma_cm_connect(client->id, NULL)) < 0)
		return -1;
	if (await(rig, server, RDMA_CM_EVENT_CONNECT_REQUEST) < 0 || create_qp(server) < 0 ||
	    check_prdma(prdma_cm_accept(server->id, NULL)) < 0)
		return -1;
	if (await(rig, client, RDMA_CM_EVENT_ESTABLISHED) < 0 ||
	    await(rig, server, RDMA_CM_EVENT_ESTABLISHED) < 0 ||
	    check_prdma(prdma_cm_disconnect(client->id)) < 0 ||
	    await(rig, server, RDMA_CM_EVENT_DISCONNECTED) < 0 ||
	    await(rig, client, RDMA_CM_EVENT_DISCONNECTED) < 0)
		return -1;
	clear(client);
	clear(server);
	return 0;
}

static void
add_item(struct usage *usage, const char *name, uint64_t value)
{
	RTE_VERIFY(usage->count < MAX_ITEMS);
	usage->items[usage->count++] = (struct prdma_stat){name, value};
}

/* Frees the set. */
static void
add_gauges(struct usage *usage, struct counters *counters)
{
	for (unsigned int i = 0; i < counters->count; i++)
		if (counters->stats[i].flags & PRDMA_STAT_GAUGE)
			add_item(usage, counters->stats[i].name, counters->stats[i].value);
	counters_free(counters);
}

static int
read_usage(const struct rig *rig, struct usage *usage)
{
	struct prdma_device *devices[] = {rig->client.ep->dev, rig->server.ep->dev};
	struct counters counters;

	poll_both(rig);
	usage->count = 0;
	for (size_t i = 0; i < RTE_DIM(devices); i++) {
		for (enum prdma_res_type type = 0; prdma_res_type_str(type) != NULL; type++)
			add_item(usage, prdma_res_type_str(type),
				 prdma_res_count(devices[i], type));
		if (COUNTERS_READ(&counters, prdma_query_cm_stats, devices[i]) < 0)
			return -1;
		add_gauges(usage, &counters);
		if (COUNTERS_READ(&counters, prdma_query_mad_stats, devices[i], ENDPOINT_PORT) < 0)
			return -1;
		add_gauges(usage, &counters);
	}
	return 0;
}

static int
await_usage(const struct rig *rig, const struct usage *start)
{
	double deadline = tsc_seconds() + PATIENCE_SECONDS;
	struct usage end;

	while (read_usage(rig, &end) == 0) {
		unsigned int i = 0;

		while (i < end.count && end.items[i].value == start->items[i].value)
			i++;
		if (i == end.count)
			return 0;
		if (tsc_seconds() > deadline)
			return fail("after time-wait, %s is %" PRIu64 " and not %" PRIu64,
				    end.items[i].name, end.items[i].value, start->items[i].value);
		rte_delay_us_sleep(SLEEP_US);
	}
	return -1;
}

static int
time_rounds(struct rig *rig, double seconds, struct figure *figure)
{
	struct usage usage;
	uint64_t rounds = 0;
	double start;

	if (read_usage(rig, &usage) < 0)
		return -1;
	start = tsc_seconds();
	do {
		if (connect_and_disconnect(rig) < 0)
			return -1;
		rounds++;
	} while (tsc_seconds() < start + seconds);
	figure->value = rounds / (tsc_seconds() - start) / 1e3;
	return await_usage(rig, &usage);
}

static int
open_rig(struct rig *rig)
{
	rig->client.channel = prdma_cm_create_channel(rig->client.ep->ctx);
	if (rig->client.channel != NULL)
		rig->server.channel = prdma_cm_create_channel(rig->server.ep->ctx);
	if (rig->server.channel != NULL)
		rig->listener = prdma_cm_create_id(rig->server.channel, RDMA_PS_TCP, NULL);
	if (rig->listener == NULL ||
	    prdma_cm_bind_addr(rig->listener, (struct sockaddr *)&rig->address) < 0)
		return fail_as_prdma();
	return check_prdma(prdma_cm_listen(rig->listener, 0));
}

static void
close_side(struct side *side)
{
	clear(side);
	if (side->channel != NULL)
		prdma_cm_destroy_channel(side->channel);
}

static int
measure(const struct trial *trial, struct figure *figure)
{
	struct rig rig = {
		.client.ep = &trial->wire->loopback.ends[0],
		.server.ep = &trial->wire->loopback.ends[1],
		.address = {AF_INET, htons(PORT), {htonl(RTE_IPV4(192, 0, 2, 2))}},
	};
	int result =
		open_rig(&rig) < 0 ? -1 : time_rounds(&rig, trial->seconds * TIME_FACTOR, figure);

	if (rig.listener != NULL)
		prdma_cm_destroy_id(rig.listener);
	close_side(&rig.client);
	close_side(&rig.server);
	return result;
}

const struct metric connect_metric = {"k/s", measure, .stands_alone = true};
