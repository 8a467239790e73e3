/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Takes WRITEs with immediate data from 192.0.2.2 on port 0, for prdma why to look at.
 *
 *     sink EAL-OPTIONS -- rc|uc owned|embedded|hoarding RECEIVES DEVARGS
 *
 * Its path MTU is 512, and it expects the PSN 0xfffff0. It posts RECEIVES receives, once. Hoarding,
 * it is embedded, and runs its lane only when nothing has come for half a second. It prints its
 * QP's number and its rkey, and for each line of its input how many messages have come and how many
 * packets it has missed.
 */

#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_ethdev.h>

#include <prdma.h>

#include "common/failure.h"
#include "common/parse.h"

enum {
	BURST = 32,
	MOST_RECEIVES = 4096,
};

static struct prdma_device *dev;
static struct prdma_cq *cq;
static struct prdma_qp *qp;

static void
check(bool ok)
{
	if (ok)
		return;
	fail_as_prdma();
	exit(failure_report());
}

static void
start_port(void)
{
	struct rte_mempool *pool =
		rte_pktmbuf_pool_create("sink", 2047, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);

	if (pool == NULL || rte_eth_dev_configure(0, 1, 1, &(struct rte_eth_conf){0}) != 0 ||
	    rte_eth_rx_queue_setup(0, 0, 512, 0, NULL, pool) != 0 ||
	    rte_eth_tx_queue_setup(0, 0, 512, 0, NULL) != 0 || rte_eth_dev_start(0) != 0)
		rte_exit(EXIT_FAILURE, "cannot start port 0\n");
}

static void
open_qp(bool reliable, uint64_t receives)
{
	static char memory[8192];
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = {.is_global = 1, .port_num = 1},
		.path_mtu = IBV_MTU_512,
		.dest_qp_num = 0x100,
		.rq_psn = 0xfffff0,
	};
	struct prdma_context *ctx = prdma_open_device(dev, NULL);
	struct prdma_pd *pd = prdma_alloc_pd(ctx);
	struct prdma_mr *mr = prdma_reg_mr_iova(pd, memory, sizeof(memory), 0,
						IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

	cq = prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = MOST_RECEIVES});
	qp = prdma_create_qp(pd, &(struct prdma_qp_init_attr){
					 .qp_type = reliable ? IBV_QPT_RC : IBV_QPT_UC,
					 .send_cq = cq,
					 .recv_cq = cq,
					 .cap.max_recv_wr = MOST_RECEIVES,
				 });
	check(mr != NULL && qp != NULL);
	inet_pton(AF_INET6, "::ffff:192.0.2.2", &attr.ah_attr.grh.dgid);
	check(prdma_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
				      IBV_QP_ACCESS_FLAGS) == 0);
	while (receives-- != 0)
		check(prdma_post_recv(qp, &(struct ibv_recv_wr){0}, NULL) == 0);
	attr.qp_state = IBV_QPS_RTR;
	check(prdma_modify_qp(
		      qp, &attr,
		      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			      (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0)) ==
	      0);
	printf("qpn %u rkey %u\n", prdma_qp_num(qp), prdma_mr_rkey(mr));
}

static int
run_embedded(bool hoarding)
{
	static uint64_t last_arrival;
	struct rte_mbuf *pkts[BURST];
	uint16_t came = rte_eth_rx_burst(0, 0, pkts, BURST), count, sent;

	rte_pktmbuf_free_bulk(pkts, prdma_net_input(dev, 0, pkts, came));
	if (came != 0)
		last_arrival = rte_get_timer_cycles();
	if (hoarding && rte_get_timer_cycles() - last_arrival < rte_get_timer_hz() / 2)
		return came;
	count = prdma_net_output(dev, 0, pkts, BURST);
	sent = rte_eth_tx_burst(0, 0, pkts, count);
	rte_pktmbuf_free_bulk(pkts + sent, count - sent);
	return came;
}

int
main(int argc, char **argv)
{
	int eal_words = rte_eal_init(argc, argv);
	struct pollfd input = {STDIN_FILENO, POLLIN};
	char **words = argv + eal_words + 1, devargs[512];
	uint64_t receives, messages = 0;
	bool embedded;

	if (eal_words < 0 || argc - eal_words != 5) {
		fail("usage: sink EAL-OPTIONS -- rc|uc owned|embedded|hoarding RECEIVES DEVARGS");
		return failure_report();
	}
	if (parse_integer("RECEIVES", words[2], 0, MOST_RECEIVES, &receives) < 0)
		return failure_report();
	setvbuf(stdout, NULL, _IOLBF, 0);
	embedded = strcmp(words[1], "owned") != 0;
	if (embedded)
		start_port();
	snprintf(devargs, sizeof(devargs), "port=0,embed=%d,%s", embedded, words[3]);
	dev = prdma_net_create(devargs);
	check(dev != NULL);
	open_qp(strcmp(words[0], "rc") == 0, receives);

	for (;;) {
		int moved = embedded ? run_embedded(strcmp(words[1], "hoarding") == 0) :
				       prdma_poll_lane(dev, 0);
		struct prdma_qp_status status;
		struct ibv_wc wc;
		char key;

		while (prdma_poll_cq(cq, 1, &wc) == 1)
			messages += wc.status == IBV_WC_SUCCESS;
		if (moved != 0 || poll(&input, 1, 1) != 1)
			continue;
		if (read(STDIN_FILENO, &key, 1) != 1)
			return EXIT_SUCCESS;
		check(prdma_query_qp_status(qp, &status, sizeof(status)) == 0);
		printf("messages %" PRIu64 " missed %" PRIu64 "\n", messages,
		       status.packets_missed);
	}
}
