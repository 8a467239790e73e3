/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Connects to echo_server, sends it messages of many sizes, and checks that each comes back.
 *
 *     echo_client EAL-OPTIONS -- port=0,addr=192.0.2.2/24 192.0.2.1 7471
 */

#include <string.h>

#include <rte_random.h>

#include "echo.h"

#define MESSAGES 64
#define RESOLVE_MS 5000

static struct {
	char sent[MESSAGE_SIZE];
	char echo[MESSAGE_SIZE];
} data;

int
main(int argc, char **argv)
{
	struct prdma_device *dev = start(argc, argv, 3, "ADDRESS PORT");
	struct sockaddr *server = parse_address(argv[argc - 2], argv[argc - 1]);
	struct prdma_context *ctx = made(prdma_open_device(dev, NULL));
	struct prdma_pd *pd = made(prdma_alloc_pd(ctx));
	struct prdma_mr *mr = made(prdma_reg_mr(pd, &data, sizeof(data), IBV_ACCESS_LOCAL_WRITE));
	struct prdma_cq *cq = made(prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = 2}));
	struct prdma_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}};
	struct prdma_cm_channel *channel = made(prdma_cm_create_channel(ctx));
	struct prdma_cm_id *id = made(prdma_cm_create_id(channel, RDMA_PS_TCP, NULL));
	struct prdma_qp *qp;
	struct ibv_wc wc;

	check(prdma_cm_resolve_addr(id, NULL, server, RESOLVE_MS));
	expect(dev, channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	qp = made(prdma_cm_create_qp(id, pd, &attr));
	check(prdma_cm_connect(id, NULL));
	expect(dev, channel, RDMA_CM_EVENT_ESTABLISHED);

	for (unsigned int message = 1; message <= MESSAGES; message++) {
		uint32_t length = message * MESSAGE_SIZE / MESSAGES;

		for (uint32_t i = 0; i < length; i++)
			data.sent[i] = (char)rte_rand();
		post_recv(qp, mr, data.echo);
		post_send(qp, mr, data.sent, length);
		for (unsigned int pending = 2; pending > 0; pending--) {
			while (prdma_poll_cq(cq, 1, &wc) == 0)
				prdma_poll_lane(dev, 0);
			if (wc.status != IBV_WC_SUCCESS)
				rte_exit(EXIT_FAILURE, "%s\n", prdma_wc_status_str(wc.status));
			if (wc.opcode == IBV_WC_RECV &&
			    (wc.byte_len != length || memcmp(data.sent, data.echo, length) != 0))
				rte_exit(EXIT_FAILURE, "message %u came back changed\n", message);
		}
	}
	printf("%d messages came back intact\n", MESSAGES);

	check(prdma_cm_disconnect(id));
	expect(dev, channel, RDMA_CM_EVENT_DISCONNECTED);
	return EXIT_SUCCESS;
}
