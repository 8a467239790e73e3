/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * One RDMA WRITE that works and one that does not, on a QP that is connected to itself.
 * doc/guides/programming.md walks through it.
 *
 *     hello --no-huge --no-pci --vdev net_ring0
 */

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_common.h>
#include <rte_eal.h>

#include <prdma.h>

static struct {
	char from[16];
	char to[16];
} data = {.from = "hello, world"};

static void
must(bool succeeded)
{
	if (!succeeded)
		rte_exit(EXIT_FAILURE, "%s\n", prdma_last_error());
}

static void
connect_qp(struct prdma_qp *qp, union ibv_gid peer_gid, uint32_t peer_qp_num)
{
	const int to_init = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
	const int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = {.is_global = 1, .grh.dgid = peer_gid, .port_num = 1},
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer_qp_num,
		.timeout = 14, /* 67 ms */
		.retry_cnt = 7,
	};

	attr.qp_state = IBV_QPS_INIT;
	must(prdma_modify_qp(qp, &attr, to_init) == 0);
	attr.qp_state = IBV_QPS_RTR;
	must(prdma_modify_qp(qp, &attr, to_rtr) == 0);
	attr.qp_state = IBV_QPS_RTS;
	must(prdma_modify_qp(qp, &attr, to_rts) == 0);
}

static enum ibv_wc_status
write_and_wait(struct prdma_device *dev, struct prdma_qp *qp, struct prdma_cq *cq, uint32_t lkey,
	       uint32_t rkey)
{
	struct ibv_sge sge = {(uintptr_t)data.from, sizeof(data.from), lkey};
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = {(uintptr_t)data.to, rkey},
	};
	struct ibv_wc wc;

	must(prdma_post_send(qp, &wr, NULL) == 0);
	while (prdma_poll_cq(cq, 1, &wc) == 0)
		prdma_poll_lane(dev, 0);
	return wc.status;
}

int
main(int argc, char **argv)
{
	struct prdma_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1}};
	char cause[PRDMA_CAUSE_SIZE];
	enum ibv_wc_status status;
	struct prdma_device *dev;
	struct prdma_context *ctx;
	struct prdma_pd *pd;
	struct prdma_mr *mr;
	struct prdma_cq *cq;
	struct prdma_qp *qp;
	union ibv_gid gid;

	if (rte_eal_init(argc, argv) < 0)
		rte_exit(EXIT_FAILURE, "usage: hello EAL-OPTIONS\n");
	dev = prdma_net_create("port=0,addr=192.0.2.1/24");
	must(dev != NULL);
	ctx = prdma_open_device(dev, NULL);
	must(ctx != NULL);

	pd = prdma_alloc_pd(ctx);
	must(pd != NULL);
	mr = prdma_reg_mr(pd, &data, sizeof(data),
			  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	must(mr != NULL);
	cq = prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = 2});
	must(cq != NULL);
	attr.send_cq = attr.recv_cq = cq;
	qp = prdma_create_qp(pd, &attr);
	must(qp != NULL);

	must(prdma_query_gid(dev, 1, 0, &gid) == 0);
	connect_qp(qp, gid, prdma_qp_num(qp));

	status = write_and_wait(dev, qp, cq, prdma_mr_lkey(mr), prdma_mr_rkey(mr));
	printf("%s: %s\n", prdma_wc_status_str(status), data.to);

	write_and_wait(dev, qp, cq, prdma_mr_lkey(mr), prdma_mr_rkey(mr) + 1);
	prdma_qp_error_cause(qp, cause, sizeof(cause));
	printf("with a wrong key: %s\n", cause);

	prdma_destroy_qp(qp);
	prdma_destroy_cq(cq);
	prdma_dereg_mr(mr);
	prdma_dealloc_pd(pd);
	prdma_close_device(ctx);
	prdma_net_destroy(dev);
	rte_eal_cleanup();
	return EXIT_SUCCESS;
}
