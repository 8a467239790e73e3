/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Takes a stream on each lane from a sender whose settings are fixed, such as an FPGA. Stream s is
 * for QP 0x100 + s. Its event n has n as its immediate data and in each 32-bit word, and comes as a
 * SEND, or as a WRITE with key 1 + s to slot n % SLOTS of a ring.
 */

#include <stdatomic.h>
#include <string.h>

#include <rte_malloc.h>
#include <rte_mbuf.h>

#include "echo.h"

#define SLOTS 256
#define SLOT_SIZE 8192

static struct prdma_device *dev;
static struct prdma_pd *pd;
static struct stream {
	uint32_t (*ring)[SLOT_SIZE / 4];
	struct prdma_mr *mr;
	struct prdma_cq *cq;
	struct prdma_qp *qp;
} streams[RTE_MAX_LCORE];
static unsigned long events; /* in each stream */
static atomic_uint unfinished;

static void
open_stream(struct prdma_context *ctx, unsigned int lane, const char *sender, enum ibv_qp_type type)
{
	struct stream *s = &streams[lane];
	struct prdma_qp_init_attr init = {
		.comp_mask = PRDMA_QP_INIT_LANE | PRDMA_QP_INIT_QP_NUM | PRDMA_QP_INIT_MBUFS,
		.qp_type = type,
		.cap.max_recv_wr = SLOTS - 1,
		.lane = lane,
		.qp_num = 0x100 + lane,
	};
	const struct prdma_connect_attr peer = {
		.peer = sender,
		.dest_qp_num = 0x100 + lane,
		.path_mtu = 1024,
		.access = IBV_ACCESS_REMOTE_WRITE,
	};

	s->ring = rte_zmalloc(NULL, SLOTS * sizeof(*s->ring), 0);
	s->mr = made(prdma_reg_mr_key(pd, s->ring, SLOTS * sizeof(*s->ring), 0,
				      IBV_ACCESS_LOCAL_WRITE | peer.access, 1 + lane));
	s->cq = made(prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = SLOTS}));
	init.send_cq = init.recv_cq = s->cq;
	s->qp = made(prdma_create_qp(pd, &init));
	check(prdma_connect_qp(s->qp, &peer));
}

/* A pipeline would pass the mbuf on instead. */
static bool
event_is_intact(unsigned int lane, const struct ibv_wc *wc, uint32_t n)
{
	struct rte_mbuf *mbuf = prdma_wc_mbuf(wc);
	const uint32_t *words = streams[lane].ring[n % SLOTS];
	bool intact = wc->byte_len <= SLOT_SIZE;
	uint32_t flat[SLOT_SIZE / 4];

	if (intact && mbuf != NULL)
		words = rte_pktmbuf_read(mbuf, 0, wc->byte_len, flat);
	for (uint32_t i = 0; intact && i < wc->byte_len / 4; i++)
		intact = memcmp(&words[i], &n, sizeof(n)) == 0;
	rte_pktmbuf_free(mbuf);
	return intact;
}

/* Any lane may be given another's frames, so each is polled until all have their last event. */
static int
receive(void *arg __rte_unused)
{
	unsigned int lane = rte_lcore_index(-1);
	unsigned long came = 0, intact = 0, next = 0;
	struct ibv_wc wc[32];
	int count;

	while (unfinished != 0) {
		prdma_poll_lane(dev, lane);
		count = prdma_poll_cq(streams[lane].cq, RTE_DIM(wc), wc);
		for (int i = 0; i < count; i++) {
			uint32_t n = rte_be_to_cpu_32(wc[i].imm_data);

			if (wc[i].status != IBV_WC_SUCCESS)
				rte_exit(EXIT_FAILURE, "%s\n", prdma_wc_status_str(wc[i].status));
			/* UC delivers a duplicate as it would a new message. */
			if (n < next || n >= events) {
				rte_pktmbuf_free(prdma_wc_mbuf(&wc[i]));
				continue;
			}
			came++;
			intact += event_is_intact(lane, &wc[i], n);
			next = n + 1UL;
			if (next == events)
				unfinished--;
		}
	}
	printf("stream %u: %lu intact, %lu damaged, %lu missing\n", lane, intact, came - intact,
	       events - came);
	prdma_destroy_qp(streams[lane].qp);
	prdma_destroy_cq(streams[lane].cq);
	prdma_dereg_mr(streams[lane].mr);
	return 0;
}

int
main(int argc, char **argv)
{
	struct prdma_context *ctx;

	dev = start(argc, argv, 4, "SENDER rc|uc EVENTS");
	events = strtoul(argv[argc - 1], NULL, 0);
	if (events == 0 || (strcmp(argv[argc - 2], "rc") != 0 && strcmp(argv[argc - 2], "uc") != 0))
		rte_exit(EXIT_FAILURE, "the last two words are rc or uc, and a count\n");
	if (rte_lcore_count() != prdma_lane_count(dev))
		rte_exit(EXIT_FAILURE, "give it an lcore for each lane\n");
	ctx = made(prdma_open_device(dev, NULL));
	pd = made(prdma_alloc_pd(ctx));
	for (; unfinished < rte_lcore_count(); unfinished++)
		open_stream(ctx, unfinished, argv[argc - 3],
			    argv[argc - 2][0] == 'r' ? IBV_QPT_RC : IBV_QPT_UC);
	puts("ready");
	rte_eal_mp_remote_launch(receive, NULL, CALL_MAIN);
	rte_eal_mp_wait_lcore();
	prdma_dealloc_pd(pd);
	prdma_close_device(ctx);
	prdma_net_destroy(dev);
	return rte_eal_cleanup();
}
