/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * What a pipeline's ways of receiving cost, each beside the ordinary calls. One lcore runs both
 * ends of an RC stream in turns, so each end's time can be told apart. The frames and the buffers
 * are in that lcore's cache, so the copy that an mbuf saves is at its cheapest here.
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include "bench/rows.h"
#include "common/failure.h"

#define BURST 32
#define SLOTS 64U
#define PATIENCE_SECONDS 10
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

enum {
	SENDER,
	RECEIVER,
};

struct end {
	struct endpoint ep;
	struct prdma_mr *mr;
	uint8_t *slots;
	uint16_t port;
	uint64_t done; /* messages completed */
	uint16_t unsent_count;
	struct rte_mbuf *unsent[BURST];
};

struct stream {
	const struct trial *trial;
	uint32_t size;
	uint32_t receiver_mask;
	bool embedded;
	uint64_t posted;
	struct end ends[2];
};

static struct ring_pair owned, embedded;
static struct rte_mempool *rx_pool;

/* net_ring keeps the name of a port that has been closed. */
static int
create_ports(struct ring_pair *pair)
{
	static unsigned int serial;
	char name[16];

	snprintf(name, sizeof(name), "recv%u_", serial++);
	return ring_pair_create(pair, name, 1);
}

static int
open_owned(const struct row *row __rte_unused)
{
	if (create_ports(&owned) < 0)
		return -1;
	return ring_pair_add_devices_with(&owned, NULL, "");
}

static int
open_both(const struct row *row)
{
	/* net_ring takes nothing from it, but its mbufs say how long a frame may be. */
	rx_pool = rte_pktmbuf_pool_create("receiving", BURST, 0, 0, 4 * RTE_MBUF_DEFAULT_DATAROOM,
					  rte_socket_id());
	if (rx_pool == NULL)
		return fail("cannot make a pool: %s", rte_strerror(rte_errno));
	if (open_owned(row) < 0 || create_ports(&embedded) < 0)
		return -1;
	for (unsigned int side = 0; side < 2; side++)
		if (floor_start_port(embedded.ports[side], RING_PAIR_RING_SIZE, rx_pool) < 0)
			return -1;
	return ring_pair_add_devices_with(&embedded, NULL, ",embed=1,force_mtu=1");
}

static void
close_pairs(void)
{
	for (unsigned int side = 0; side < embedded.port_count; side++)
		rte_eth_dev_stop(embedded.ports[side]);
	ring_pair_destroy(&embedded);
	ring_pair_destroy(&owned);
	rte_mempool_free(rx_pool);
	rx_pool = NULL;
}

static uint8_t *
slot_of(const struct stream *stream, unsigned int side, uint64_t message)
{
	return stream->ends[side].slots + message % SLOTS * stream->size;
}

static int
post_receives(struct stream *stream, uint64_t first, unsigned int count)
{
	const struct end *end = &stream->ends[RECEIVER];
	struct ibv_recv_wr wrs[SLOTS];
	struct ibv_sge sges[SLOTS];

	if (stream->receiver_mask != 0 || count == 0)
		return 0;
	for (unsigned int i = 0; i < count; i++) {
		sges[i] = (struct ibv_sge){(uintptr_t)slot_of(stream, RECEIVER, first + i),
					   stream->size, prdma_mr_lkey(end->mr)};
		wrs[i] = (struct ibv_recv_wr){0, i + 1 < count ? &wrs[i + 1] : NULL, &sges[i],
					      stream->trial->row->op == TRAFFIC_SEND};
	}
	return check_prdma(prdma_post_recv(end->ep.qp, wrs, NULL));
}

static int
open_stream(struct stream *stream)
{
	const struct ring_pair *pair = stream->embedded ? &embedded : &owned;
	size_t span = (size_t)SLOTS * stream->size;

	for (unsigned int side = 0; side < 2; side++) {
		const struct prdma_qp_init_attr wish = {
			side == RECEIVER ? stream->receiver_mask : 0, IBV_QPT_RC};
		struct end *end = &stream->ends[side];

		end->port = pair->ports[side];
		end->slots = aligned_alloc(RTE_CACHE_LINE_SIZE, span);
		if (end->slots == NULL)
			return fail("no memory for %zu bytes of messages", span);
		for (size_t i = 0; i < span; i++)
			end->slots[i] = side == SENDER ? i % 251 : 0;
		if (endpoint_open_as(&end->ep, pair->devices[side], &wish, NULL) < 0)
			return -1;
		end->mr = prdma_reg_mr(end->ep.pd, end->slots, span, ACCESS);
		if (end->mr == NULL)
			return fail_as_prdma();
	}
	if (endpoint_connect_pair(&stream->ends[SENDER].ep, &stream->ends[RECEIVER].ep, 0,
				  &CONNECTION_OPTIONS(LOOPBACK_PATIENT_TIMEOUT)) < 0)
		return -1;
	return post_receives(stream, 0, SLOTS);
}

static void
close_stream(struct stream *stream)
{
	for (struct end *end = stream->ends; end < stream->ends + 2; end++) {
		rte_pktmbuf_free_bulk(end->unsent, end->unsent_count);
		if (end->mr != NULL)
			prdma_dereg_mr(end->mr);
		endpoint_close(&end->ep);
		free(end->slots);
	}
}

static void
run_lane(const struct stream *stream, struct end *end)
{
	struct rte_mbuf *pkts[BURST];
	uint16_t count;

	if (!stream->embedded) {
		prdma_poll_lane(end->ep.dev, 0);
		return;
	}
	count = rte_eth_rx_burst(end->port, 0, pkts, BURST);
	rte_pktmbuf_free_bulk(pkts, prdma_net_input(end->ep.dev, 0, pkts, count));
	end->unsent_count += prdma_net_output(end->ep.dev, 0, end->unsent + end->unsent_count,
					      BURST - end->unsent_count);
	count = rte_eth_tx_burst(end->port, 0, end->unsent, end->unsent_count);
	end->unsent_count -= count;
	memmove(end->unsent, end->unsent + count, end->unsent_count * sizeof(struct rte_mbuf *));
}

static int
post_burst(struct stream *stream)
{
	const struct end *end = &stream->ends[SENDER];
	struct ibv_send_wr wrs[BURST];
	struct ibv_sge sges[BURST];

	for (unsigned int i = 0; i < BURST; i++, stream->posted++) {
		uint8_t *slot = slot_of(stream, SENDER, stream->posted);

		memcpy(slot, &stream->posted, sizeof(stream->posted));
		sges[i] = (struct ibv_sge){(uintptr_t)slot, stream->size, prdma_mr_lkey(end->mr)};
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < BURST ? &wrs[i + 1] : NULL,
			.sg_list = &sges[i],
			.num_sge = 1,
			.opcode = traffic_ops[stream->trial->row->op].opcode,
			.send_flags = i + 1 < BURST ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = {(uintptr_t)slot_of(stream, RECEIVER, stream->posted),
				    prdma_mr_rkey(stream->ends[RECEIVER].mr)},
		};
	}
	return check_prdma(prdma_post_send(end->ep.qp, wrs, NULL));
}

static int
step_sender(struct stream *stream, bool posts)
{
	struct end *end = &stream->ends[SENDER];
	uint64_t oldest = RTE_MIN(end->done, stream->ends[RECEIVER].done);
	struct ibv_wc wc;

	if (posts && stream->posted + BURST <= oldest + SLOTS && post_burst(stream) < 0)
		return -1;
	run_lane(stream, end);
	if (prdma_poll_cq(end->ep.cq, 1, &wc) <= 0)
		return 0;
	end->done += BURST;
	return wc.status == IBV_WC_SUCCESS ? 0 : endpoint_fail(&end->ep, wc.status);
}

/* Its number is always compared, and in the warm-up the rest too. */
static bool
is_intact(const struct stream *stream, const struct ibv_wc *wc, uint64_t message)
{
	const struct rte_mbuf *part = prdma_wc_mbuf(wc);
	const uint8_t *sent = slot_of(stream, SENDER, message);
	const void *start =
		part != NULL ? rte_pktmbuf_mtod(part, void *) : slot_of(stream, RECEIVER, message);

	if (wc->byte_len != stream->size || memcmp(start, &message, sizeof(message)) != 0)
		return false;
	if (stream->trial->check != TRAFFIC_CHECK_ALL)
		return true;
	if (part == NULL)
		return memcmp(start, sent, stream->size) == 0;
	for (; part != NULL; sent += part->data_len, part = part->next)
		if (memcmp(rte_pktmbuf_mtod(part, void *), sent, part->data_len) != 0)
			return false;
	return true;
}

static int
step_receiver(struct stream *stream)
{
	struct end *end = &stream->ends[RECEIVER];
	struct rte_mbuf *mbufs[BURST];
	struct ibv_wc wc[BURST];
	int count, result = 0;

	run_lane(stream, end);
	count = prdma_poll_cq(end->ep.cq, BURST, wc);
	if (count < 0)
		return fail_as_prdma();
	for (int i = 0; i < count; i++) {
		mbufs[i] = prdma_wc_mbuf(&wc[i]);
		if (wc[i].status != IBV_WC_SUCCESS)
			result = endpoint_fail(&end->ep, wc[i].status);
		else if (!is_intact(stream, &wc[i], end->done + i))
			result = fail("bad data: a message is wrong, lost or out of order");
	}
	if (stream->receiver_mask == PRDMA_QP_INIT_MBUFS)
		rte_pktmbuf_free_bulk(mbufs, count);
	end->done += count;
	return result < 0 ? -1 : post_receives(stream, end->done - count, count);
}

/* Gives the ns that each end spends on a message. */
static int
run_stream(struct stream *stream, double ns[2])
{
	const double hz = rte_get_tsc_hz();
	uint64_t now = rte_rdtsc(), stop = now + stream->trial->seconds * hz, cycles[2] = {0};

	/* The first burst waits for ARP and for cold caches, and is not timed. */
	for (bool timed = false;; timed = stream->ends[SENDER].done != 0) {
		uint64_t start = now, middle;

		if (step_sender(stream, now < stop || stream->posted <= SLOTS) < 0)
			return -1;
		middle = rte_rdtsc();
		if (step_receiver(stream) < 0)
			return -1;
		now = rte_rdtsc();
		cycles[SENDER] += timed ? middle - start : 0;
		cycles[RECEIVER] += timed ? now - middle : 0;
		if (now >= stop && stream->posted > SLOTS &&
		    stream->ends[SENDER].done == stream->posted &&
		    stream->ends[RECEIVER].done == stream->posted)
			break;
		if (now > stop + PATIENCE_SECONDS * hz)
			return fail("the stream has stalled");
	}
	for (unsigned int side = 0; side < 2; side++)
		ns[side] = cycles[side] * 1e9 / hz / (stream->posted - BURST);
	return 0;
}

static int
measure(struct stream *stream, double ns[2])
{
	int result;

	stream->size = stream->trial->row->size;
	result = open_stream(stream) < 0 ? -1 : run_stream(stream, ns);
	close_stream(stream);
	return result;
}

static int
measure_self_filling(const struct trial *trial, struct figure *figure)
{
	struct stream stream = {trial};
	double ns[2] = {0};

	if (!trial->of_baseline)
		stream.receiver_mask =
			trial->row->op == TRAFFIC_SEND ? PRDMA_QP_INIT_MBUFS : PRDMA_QP_INIT_REFILL;
	if (measure(&stream, ns) < 0)
		return -1;
	figure->value = ns[RECEIVER];
	return 0;
}

static int
measure_embedded(const struct trial *trial, struct figure *figure)
{
	struct stream stream = {trial, .embedded = !trial->of_baseline};

	if (measure(&stream, figure->details) < 0)
		return -1;
	figure->value = figure->details[SENDER] + figure->details[RECEIVER];
	return 0;
}

const struct metric self_filling_metric = {"ns", measure_self_filling, .open = open_owned,
					   .close = close_pairs};
const struct metric embedded_metric = {"ns",
				       measure_embedded,
				       {"sender_ns", "receiver_ns"},
				       .open = open_both,
				       .close = close_pairs};
