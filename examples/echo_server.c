/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Accepts one RC connection, and sends each message back until the client disconnects.
 *
 *     echo_server EAL-OPTIONS -- port=0,addr=192.0.2.1/24 7471
 */

#include "echo.h"

#define DEPTH 8

static char buffers[DEPTH][MESSAGE_SIZE];

int
main(int argc, char **argv)
{
	struct prdma_device *dev = start(argc, argv, 2, "PORT");
	struct prdma_context *ctx = made(prdma_open_device(dev, NULL));
	struct prdma_pd *pd = made(prdma_alloc_pd(ctx));
	struct prdma_mr *mr =
		made(prdma_reg_mr(pd, buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE));
	struct prdma_cq *cq =
		made(prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = DEPTH}));
	struct prdma_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = {DEPTH, DEPTH, 1, 1}};
	struct prdma_cm_channel *channel = made(prdma_cm_create_channel(ctx));
	struct prdma_cm_id *listener = made(prdma_cm_create_id(channel, RDMA_PS_TCP, NULL)), *id;
	struct prdma_cm_event event;
	unsigned int echoed = 0;
	struct prdma_qp *qp;
	struct ibv_wc wc;

	check(prdma_cm_bind_addr(listener, parse_address("::", argv[argc - 1])));
	check(prdma_cm_listen(listener, 1));
	puts("listening");
	id = expect(dev, channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	check(prdma_cm_destroy_id(listener));

	qp = made(prdma_cm_create_qp(id, pd, &attr));
	for (unsigned int i = 0; i < DEPTH; i++)
		post_recv(qp, mr, buffers[i]);
	check(prdma_cm_accept(id, NULL));
	expect(dev, channel, RDMA_CM_EVENT_ESTABLISHED);

	/* Each buffer takes turns at being received into and sent from. */
	while (prdma_cm_get_event(channel, &event, sizeof(event)) != 0) {
		prdma_poll_lane(dev, 0);
		if (prdma_poll_cq(cq, 1, &wc) != 1)
			continue;
		if (wc.status != IBV_WC_SUCCESS)
			rte_exit(EXIT_FAILURE, "%s\n", prdma_wc_status_str(wc.status));
		if (wc.opcode == IBV_WC_RECV) {
			post_send(qp, mr, (void *)(uintptr_t)wc.wr_id, wc.byte_len);
			echoed++;
		} else {
			post_recv(qp, mr, (void *)(uintptr_t)wc.wr_id);
		}
	}
	printf("echoed %u messages; %s\n", echoed, event.reason);

	/* Meanwhile, a client that has missed our answer can ask again. */
	expect(dev, channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
	return EXIT_SUCCESS;
}
