/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* RC traffic between two net_ring ports, whose sides take turns in one thread. */

#include <string.h>

#include "common/endpoint.h"
#include "common/failure.h"
#include "common/ring_pair.h"
#include "meter.h"

enum side {
	REQUESTER,
	RESPONDER,
	NEITHER,
};

enum {
	PATH_MTU = 4096,
	LARGE = 64 << 10,
	BATCH = 32,
	ACK_TIMEOUT = 14,
	MOST_TURNS = 1000, /* in a round */
	IDLE_POLLS = 10000,
};

/* A round posts one list of requests, of which the last is signalled, and sees them through. */
static const struct workload {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t size;
	unsigned int batch;
	unsigned int rounds;
	bool echoed; /* The responder answers each message with one like it. */
} workloads[] = {
	{"write-8", IBV_WR_RDMA_WRITE, 8, BATCH, 128},
	{"send-8", IBV_WR_SEND, 8, BATCH, 128},
	{"ping-pong-8", IBV_WR_SEND, 8, 1, 1024, .echoed = true},
	{"write-64k", IBV_WR_RDMA_WRITE, LARGE, 4, 16},
	{"read-64k", IBV_WR_RDMA_READ, LARGE, 4, 16},
	{"send-64k", IBV_WR_SEND, LARGE, 4, 16},
};

static struct party {
	uint8_t source[LARGE] __rte_aligned(PATH_MTU);
	uint8_t sink[LARGE];
	struct endpoint ep;
	struct prdma_mr *mr;
	struct ibv_sge send_sge, recv_sge;
	struct ibv_send_wr sends[BATCH];
	struct ibv_recv_wr receives[BATCH];
	bool must_post;
	unsigned int awaited; /* completions */
} parties[2];

static void
prepare_lists(struct party *self, const struct party *peer, const struct workload *work)
{
	const bool reads = work->opcode == IBV_WR_RDMA_READ;
	const uint32_t key = prdma_mr_lkey(self->mr);

	self->send_sge =
		(struct ibv_sge){(uintptr_t)(reads ? self->sink : self->source), work->size, key};
	self->recv_sge = (struct ibv_sge){(uintptr_t)self->sink, work->size, key};
	for (unsigned int i = 0; i < work->batch; i++) {
		const bool last = i + 1 == work->batch;

		self->sends[i] = (struct ibv_send_wr){
			.next = last ? NULL : &self->sends[i + 1],
			.sg_list = &self->send_sge,
			.num_sge = 1,
			.opcode = work->opcode,
			.send_flags = (last ? IBV_SEND_SIGNALED : 0) |
				      (work->size <= ENDPOINT_INLINE_SIZE ? IBV_SEND_INLINE : 0),
			.wr.rdma.remote_addr = (uintptr_t)(reads ? peer->source : peer->sink),
			.wr.rdma.rkey = prdma_mr_rkey(peer->mr),
		};
		self->receives[i] = (struct ibv_recv_wr){
			.next = last ? NULL : &self->receives[i + 1],
			.sg_list = &self->recv_sge,
			.num_sge = 1,
		};
	}
}

static int
take_turn(struct party *self, const struct workload *work)
{
	struct ibv_wc wc[BATCH];
	int count;

	if (self->must_post && prdma_post_send(self->ep.qp, self->sends, NULL) < 0)
		return fail_as_prdma();
	self->must_post = false;
	prdma_poll_lane(self->ep.dev, 0);
	count = prdma_poll_cq(self->ep.cq, BATCH, wc);
	for (int i = 0; i < count; i++) {
		if (wc[i].status != IBV_WC_SUCCESS)
			return endpoint_fail(&self->ep, wc[i].status);
		if (work->echoed && self == &parties[RESPONDER] && wc[i].opcode == IBV_WC_RECV)
			self->must_post = true;
	}
	self->awaited -= count;
	return check_prdma(count);
}

static int
start_round(struct party *self, const struct workload *work)
{
	const bool leads = self == &parties[REQUESTER];

	self->must_post = leads;
	self->awaited = leads || work->echoed;
	if (work->opcode != IBV_WR_SEND || (leads && !work->echoed))
		return 0;
	self->awaited += work->batch;
	return check_prdma(prdma_post_recv(self->ep.qp, self->receives, NULL));
}

static int
run_step(int (*step)(struct party *, const struct workload *), const struct workload *work,
	 enum side counted)
{
	int result = 0;

	for (enum side side = REQUESTER; side <= RESPONDER && result == 0; side++) {
		meter_toggle(side == counted);
		result = step(&parties[side], work);
		meter_toggle(side == counted);
	}
	meter_tick();
	return result;
}

static int
run_round(const struct workload *work, enum side counted)
{
	if (run_step(start_round, work, counted) < 0)
		return -1;
	for (unsigned int turns = 0; turns < MOST_TURNS; turns++) {
		if (run_step(take_turn, work, counted) < 0)
			return -1;
		if (parties[REQUESTER].awaited == 0 && parties[RESPONDER].awaited == 0)
			return 0;
	}
	return fail("%s: a round did not end in %d turns", work->name, MOST_TURNS);
}

static int
run_rounds(const struct workload *work, enum side counted)
{
	const enum side to = work->opcode == IBV_WR_RDMA_READ ? REQUESTER : RESPONDER;

	memset(parties[to].sink, 0, LARGE);
	for (unsigned int round = 0; round < work->rounds; round++)
		if (run_round(work, counted) < 0)
			return -1;
	if (memcmp(parties[to].sink, parties[!to].source, work->size) != 0)
		return fail("%s: the data did not arrive", work->name);
	return 0;
}

/* The first run is not counted: it pays for ARP, the dynamic linker and empty mempool caches. */
static int
count_workload(const struct workload *work)
{
	static const char *const side_names[] = {"requester", "responder"};
	const unsigned int packets = RTE_ALIGN_CEIL(work->size, PATH_MTU) / PATH_MTU;

	for (enum side side = REQUESTER; side <= RESPONDER; side++)
		prepare_lists(&parties[side], &parties[!side], work);
	if (run_rounds(work, NEITHER) < 0)
		return -1;
	for (enum side side = REQUESTER; side <= RESPONDER; side++) {
		if (run_rounds(work, side) < 0)
			return -1;
		meter_report(work->name, side_names[side], work->rounds * work->batch * packets);
	}
	return 0;
}

static void
poll_idly(bool counted)
{
	const struct endpoint *ep = &parties[REQUESTER].ep;
	struct ibv_wc wc;

	meter_toggle(counted);
	for (unsigned int i = 0; i < IDLE_POLLS; i++) {
		meter_tick();
		prdma_poll_lane(ep->dev, 0);
		prdma_poll_cq(ep->cq, 1, &wc);
	}
	meter_toggle(counted);
}

static int
open_party(struct party *party, struct prdma_device *dev)
{
	if (meter_adopt(dev) < 0 || endpoint_open(&party->ep, dev, 0, NULL) < 0)
		return -1;
	for (size_t i = 0; i < LARGE; i++)
		party->source[i] = 1 + i % 251;
	party->mr = prdma_reg_mr(party->ep.pd, party, offsetof(struct party, ep), ENDPOINT_ACCESS);
	return party->mr != NULL ? 0 : fail_as_prdma();
}

/* On new devices, so that a case counts the same whichever ran before it. NULL is the idle one. */
static int
count_case(const struct workload *work)
{
	struct ring_pair rings;

	if (ring_pair_create(&rings, work != NULL ? work->name : "idle", 1) < 0 ||
	    ring_pair_add_devices(&rings) < 0 || open_party(&parties[0], rings.devices[0]) < 0 ||
	    open_party(&parties[1], rings.devices[1]) < 0 ||
	    endpoint_connect_pair(&parties[0].ep, &parties[1].ep, 0,
				  &CONNECTION_OPTIONS(ACK_TIMEOUT)) < 0)
		return -1;
	CALLGRIND_START_INSTRUMENTATION;
	if (work == NULL) {
		poll_idly(false);
		poll_idly(true);
		meter_report("idle", "poll", IDLE_POLLS);
	} else if (count_workload(work) < 0) {
		return -1;
	}
	CALLGRIND_STOP_INSTRUMENTATION;
	for (enum side side = REQUESTER; side <= RESPONDER; side++) {
		prdma_dereg_mr(parties[side].mr);
		endpoint_close(&parties[side].ep);
	}
	ring_pair_destroy(&rings);
	return 0;
}

int
count_verbs(const char *prefix)
{
	for (size_t i = 0; i < RTE_DIM(workloads); i++)
		if (meter_wants(workloads[i].name, prefix) && count_case(&workloads[i]) < 0)
			return -1;
	return meter_wants("idle", prefix) ? count_case(NULL) : 0;
}
