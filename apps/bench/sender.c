/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The cycles that a packet costs a sender that is alone, without a copy and with one. Behind its
 * port is a sink which, like a NIC, costs the CPU no pass over the payload: it only acknowledges
 * frames and frees them. It reads payloads only in the warm-up, to check them and their ICRCs.
 *
 * Part of the gain from a cold source is that the sum prefetches a later packet's payload, which
 * the copy does not.
 */

#include <stdio.h>
#include <time.h>

#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <rte_ip.h>
#include <rte_malloc.h>
#include <rte_random.h>
#include <rte_udp.h>

#include "bench/rows.h"
#include "common/failure.h"
#include "wire/icrc.h"

#define BURST 32
#define PATH_MTU 4096U
#define LIST 16
#define IN_FLIGHT (4 * LIST)
#define HOT_BYTES (64U << 10)
#define COLD_BYTES (64U << 20)
/* The segments that the sink keeps when it is cold, as a Tx ring that is cleaned lazily does. */
#define COLD_RING 8192U
#define USUAL_RING 512U
#define SOURCE_MBUFS 15
#define PEER_QPN 0x42
#define RC_ACKNOWLEDGE 0x11
#define PSN_MASK 0xffffff
#define AETH_ACK 0x1f000000 /* with no count of credits */
#define AETH_LEN 4
#define ICRC_LEN 4

struct headers {
	struct rte_ether_hdr ether;
	struct rte_ipv4_hdr ip;
	struct rte_udp_hdr udp;
	struct {
		uint8_t opcode, flags;
		rte_be16_t pkey;
		rte_be32_t qpn, psn;
	} bth;
} __attribute__((packed, aligned(2)));

struct sender {
	struct rte_ring *rx, *tx;
	struct rte_ring *kept;
	unsigned int kept_segments;
	bool has_port;
	uint16_t port;
	struct prdma_device *dev;
	struct endpoint end;
	struct prdma_mr *mr;
	uint64_t posted, completed; /* messages */
	uint64_t checked;	    /* bytes */
};

static struct {
	struct sender senders[2]; /* the second copies */
	struct rte_mempool *acks, *pool;
	struct rte_mbuf *mbufs[SOURCE_MBUFS]; /* if there is a pool */
	uint8_t *memory;		      /* if there is none */
	uint32_t size, slots, ring_size;
} rig;

static uint8_t *
source_of(uint64_t message)
{
	return rig.pool != NULL ? rte_pktmbuf_mtod(rig.mbufs[message % SOURCE_MBUFS], uint8_t *) :
				  rig.memory + (message & (rig.slots - 1)) * rig.size;
}

static void
randomize(uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t))
		memcpy(bytes + at, &(uint64_t){rte_rand()}, sizeof(uint64_t));
}

static int
open_sender(struct sender *sender, unsigned int index)
{
	const struct connection_options options = CONNECTION_OPTIONS(LOOPBACK_PATIENT_TIMEOUT);
	const struct endpoint_address peer = {{.raw = {[10] = 0xff, 0xff, 192, 0, 2, 2}}, PEER_QPN};
	struct rte_ring **rings[] = {&sender->rx, &sender->tx, &sender->kept};
	static unsigned int serial; /* closing a port does not free its name */
	char text[256];
	int port;

	for (unsigned int i = 0; i < RTE_DIM(rings); i++) {
		snprintf(text, sizeof(text), "sender%u", serial++);
		*rings[i] = rte_ring_create(text, i < 2 ? 4 * BURST : 2 * COLD_RING,
					    rte_socket_id(), RING_F_SP_ENQ | RING_F_SC_DEQ);
		if (*rings[i] == NULL)
			return fail("cannot make a ring: %s", rte_strerror(rte_errno));
	}
	port = rte_eth_from_rings(text, &sender->rx, 1, &sender->tx, 1, rte_socket_id());
	if (port < 0)
		return fail("cannot make a port: %s", rte_strerror(rte_errno));
	sender->has_port = true;
	sender->port = port;
	snprintf(text, sizeof(text),
		 "port=%d,addr=192.0.2.1/24,neighbour=192.0.2.2@02:00:00:00:00:02,arp=off,mad=0,"
		 "mtu=4200,icrc=ignore,txd=%u,%s",
		 port, rig.ring_size + 512, index == 0 ? "zero_copy_mr=on" : "zero_copy=0");
	sender->dev = prdma_net_create(text);
	if (sender->dev == NULL)
		return fail_as_prdma();
	if (endpoint_open(&sender->end, sender->dev, 0, NULL) < 0 ||
	    endpoint_connect(&sender->end, 0, &peer, &options) < 0)
		return -1;
	if (rig.memory == NULL)
		return 0;
	sender->mr = prdma_reg_mr(sender->end.pd, rig.memory, (size_t)rig.slots * rig.size, 0);
	return sender->mr != NULL ? 0 : fail_as_prdma();
}

static int
open_senders(void)
{
	rig.acks = rte_pktmbuf_pool_create("acks", 16 * BURST - 1, BURST, 0,
					   RTE_PKTMBUF_HEADROOM + 128, rte_socket_id());
	if (rig.acks == NULL)
		return fail("cannot make the sink's mbufs: %s", rte_strerror(rte_errno));
	return open_sender(&rig.senders[0], 0) < 0 ? -1 : open_sender(&rig.senders[1], 1);
}

static int
open_region(uint32_t size, uint32_t bytes)
{
	rig.size = size;
	rig.slots = RTE_MAX(bytes / size, 1U);
	rig.memory = rte_malloc(NULL, (size_t)rig.slots * size, PATH_MTU);
	if (rig.memory == NULL)
		return fail("no memory for the source");
	randomize(rig.memory, (size_t)rig.slots * size);
	return open_senders();
}

static int
open_hot(const struct row *row)
{
	return open_region(row->size, HOT_BYTES);
}

static int
open_cold(const struct row *row)
{
	rig.ring_size = COLD_RING;
	return open_region(row->size, COLD_BYTES);
}

static int
open_fresh(const struct row *row)
{
	rig.ring_size = COLD_RING;
	return open_region(row->size, HOT_BYTES);
}

static int
open_mbufs(const struct row *row)
{
	if (row->size > UINT16_MAX - RTE_PKTMBUF_HEADROOM)
		return fail("an mbuf cannot hold %u bytes", row->size);
	rig.size = row->size;
	rig.ring_size = USUAL_RING;
	rig.pool = rte_pktmbuf_pool_create("sources", SOURCE_MBUFS, 0, 0,
					   RTE_PKTMBUF_HEADROOM + row->size, rte_socket_id());
	if (rig.pool == NULL || rte_pktmbuf_alloc_bulk(rig.pool, rig.mbufs, SOURCE_MBUFS) != 0)
		return fail("cannot make the source's mbufs: %s", rte_strerror(rte_errno));
	for (unsigned int i = 0; i < SOURCE_MBUFS; i++)
		randomize((uint8_t *)rte_pktmbuf_append(rig.mbufs[i], row->size), row->size);
	return open_senders();
}

static void
empty_ring(struct rte_ring *ring)
{
	void *mbuf;

	while (ring != NULL && rte_ring_dequeue(ring, &mbuf) == 0)
		rte_pktmbuf_free(mbuf);
}

static void
close_rig(void)
{
	for (struct sender *sender = rig.senders; sender < rig.senders + 2; sender++) {
		empty_ring(sender->tx);
		empty_ring(sender->kept);
		if (sender->mr != NULL)
			prdma_dereg_mr(sender->mr);
		endpoint_close(&sender->end);
		if (sender->dev != NULL)
			prdma_net_destroy(sender->dev);
		if (sender->has_port)
			rte_eth_dev_close(sender->port);
		rte_ring_free(sender->rx);
		rte_ring_free(sender->tx);
		rte_ring_free(sender->kept);
	}
	rte_mempool_free(rig.acks);
	rte_mempool_free(rig.pool);
	rte_free(rig.memory);
	memset(&rig, 0, sizeof(rig));
}

static int
post_list(struct sender *sender)
{
	uint32_t key = sender->mr != NULL ? prdma_mr_lkey(sender->mr) : 0;
	struct ibv_send_wr list[LIST], *bad;
	struct rte_mbuf *mbufs[LIST];
	struct ibv_sge sges[LIST];

	for (unsigned int i = 0; i < LIST; i++, sender->posted++) {
		list[i].wr_id = 0;
		list[i].next = i + 1 < LIST ? &list[i + 1] : NULL;
		list[i].sg_list = &sges[i];
		list[i].num_sge = rig.pool == NULL;
		list[i].opcode = IBV_WR_RDMA_WRITE;
		list[i].send_flags = i + 1 < LIST ? 0 : IBV_SEND_SIGNALED;
		list[i].wr.rdma.remote_addr = 0;
		list[i].wr.rdma.rkey = 0;
		if (rig.pool == NULL) {
			sges[i] = (struct ibv_sge){(uintptr_t)source_of(sender->posted), rig.size,
						   key};
		} else {
			mbufs[i] = rig.mbufs[sender->posted % SOURCE_MBUFS];
			rte_mbuf_refcnt_update(mbufs[i], 1);
		}
	}
	return check_prdma(rig.pool != NULL ?
				   prdma_post_send_mbufs(sender->end.qp, list, mbufs, &bad) :
				   prdma_post_send(sender->end.qp, list, &bad));
}

static bool
is_roce(const struct rte_mbuf *frame)
{
	const struct headers *headers = rte_pktmbuf_mtod(frame, const struct headers *);

	return headers->ether.ether_type == RTE_BE16(RTE_ETHER_TYPE_IPV4) &&
	       headers->ip.next_proto_id == IPPROTO_UDP;
}

static int
check_frame(struct sender *sender, const struct rte_mbuf *frame)
{
	static uint8_t room[2 * PATH_MTU];
	const uint8_t *bytes = rte_pktmbuf_read(frame, 0, frame->pkt_len, room);
	const uint8_t *trailer = bytes + frame->pkt_len - ICRC_LEN, *ip = bytes + RTE_ETHER_HDR_LEN;
	const uint8_t *source = source_of(sender->checked / rig.size) + sender->checked % rig.size;
	rte_le32_t icrc = icrc_finish(icrc_best_kernel()->begin_ipv4(ip, trailer - ip));
	uint32_t len = RTE_MIN(rig.size, PATH_MTU);

	sender->checked += len;
	if (memcmp(trailer - len, source, len) != 0 || memcmp(trailer, &icrc, ICRC_LEN) != 0)
		return fail("bad data: a frame has the wrong payload or ICRC");
	return 0;
}

static int
acknowledge(struct sender *sender, const struct rte_mbuf *frame)
{
	const uint16_t len = sizeof(struct headers) + AETH_LEN + ICRC_LEN;
	const struct headers *request = rte_pktmbuf_mtod(frame, const struct headers *);
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rig.acks);
	struct headers *ack;

	if (mbuf == NULL)
		return fail("the sender has kept its ACKs");
	ack = (struct headers *)rte_pktmbuf_append(mbuf, len);
	*ack = *request;
	ack->ether.dst_addr = request->ether.src_addr;
	ack->ether.src_addr = request->ether.dst_addr;
	ack->ip.dst_addr = request->ip.src_addr;
	ack->ip.src_addr = request->ip.dst_addr;
	ack->ip.total_length = rte_cpu_to_be_16(len - RTE_ETHER_HDR_LEN);
	ack->ip.hdr_checksum = 0;
	ack->ip.hdr_checksum = rte_ipv4_cksum((void *)((uint8_t *)ack + RTE_ETHER_HDR_LEN));
	ack->udp.dgram_len = rte_cpu_to_be_16(len - offsetof(struct headers, udp));
	ack->bth.opcode = RC_ACKNOWLEDGE;
	ack->bth.qpn = rte_cpu_to_be_32(prdma_qp_num(sender->end.qp));
	ack->bth.psn &= RTE_BE32(PSN_MASK);
	memcpy(ack + 1, &(rte_be32_t){RTE_BE32(AETH_ACK)}, AETH_LEN);
	return rte_ring_enqueue(sender->rx, mbuf) == 0 ? 0 : fail("the sender takes no ACKs");
}

static int
run_sink(struct sender *sender, bool checks)
{
	struct rte_mbuf *frames[2 * BURST];
	unsigned int count = rte_ring_dequeue_burst(sender->tx, (void **)frames, 2 * BURST, NULL);

	for (unsigned int i = 0; i < count; i++) {
		if (checks && is_roce(frames[i]) && check_frame(sender, frames[i]) < 0)
			return -1;
		sender->kept_segments += frames[i]->nb_segs;
	}
	if (count != 0 && is_roce(frames[count - 1]) && acknowledge(sender, frames[count - 1]) < 0)
		return -1;
	rte_ring_enqueue_bulk(sender->kept, (void **)frames, count, NULL);
	while (sender->kept_segments > rig.ring_size + BURST) {
		count = rte_ring_dequeue_burst(sender->kept, (void **)frames, BURST / 2, NULL);
		for (unsigned int i = 0; i < count; i++)
			sender->kept_segments -= frames[i]->nb_segs;
		rte_pktmbuf_free_bulk(frames, count);
	}
	return 0;
}

/* Of the TSC, while this thread ran: it never waits, so time off the CPU is somebody else's. */
static double
own_cycles(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return ((double)used.tv_sec + (double)used.tv_nsec / NS_PER_S) * rte_get_tsc_hz();
}

static int
measure(const struct trial *trial, struct figure *figure)
{
	struct sender *sender = &rig.senders[trial->of_baseline];
	uint64_t first = sender->posted, now = rte_rdtsc();
	uint64_t end = now + (uint64_t)(trial->seconds * rte_get_tsc_hz());
	double start = own_cycles();
	struct ibv_wc wc;

	sender->checked = first * rig.size;
	do {
		if (now <= end && sender->posted - sender->completed < IN_FLIGHT &&
		    post_list(sender) < 0)
			return -1;
		prdma_poll_lane(sender->dev, 0);
		if (run_sink(sender, trial->check == TRAFFIC_CHECK_ALL) < 0)
			return -1;
		if (prdma_poll_cq(sender->end.cq, 1, &wc) == 1) {
			if (wc.status != IBV_WC_SUCCESS)
				return endpoint_fail(&sender->end, wc.status);
			sender->completed += LIST;
			now = rte_rdtsc();
		}
	} while (now <= end || sender->completed != sender->posted);

	figure->value = (own_cycles() - start) / (sender->posted - first) *
			RTE_MIN(rig.size, PATH_MTU) / rig.size;
	return 0;
}

const struct metric hot_sender_metric = {"cycles", measure, .open = open_hot, .close = close_rig};
const struct metric cold_sender_metric = {"cycles", measure, .open = open_cold, .close = close_rig};
const struct metric fresh_sender_metric = {"cycles", measure, .open = open_fresh,
					   .close = close_rig};
const struct metric mbuf_sender_metric = {"cycles", measure, .open = open_mbufs,
					  .close = close_rig};
