/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../qp_states.h"
#include "rig.h"

struct rig rig;

void
rig_abort(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not so: %s (errno: %s)\n", file, line, condition, strerror(errno));
	abort();
}

void
rig_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices != NULL && strcmp(ibv_get_device_name(devices[0]), "prdma0") == 0);
	rig.context = ibv_open_device(devices[0]);
	ibv_free_device_list(devices);
	CHECK(rig.context != NULL);
	rig.pd = ibv_alloc_pd(rig.context);
	CHECK(rig.pd != NULL);
	rig.path = (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
	CHECK(ibv_query_gid(rig.context, 1, 0, &rig.path.grh.dgid) == 0);
}

void
rig_connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = RIG_ACCESS,
		.ah_attr = rig.path,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.timeout = 18,
		.retry_cnt = 7,
	};

	CHECK(move_qp_to_rts(qp, attr) == 0);
	CHECK(qp->state == IBV_QPS_RTS);
}

void
rig_connect(void)
{
	struct ibv_cq_init_attr_ex cq = {
		.cqe = 2 * RIG_DEPTH,
		.cq_context = &rig,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK,
	};
	struct ibv_qp_init_attr_ex qp = {
		.qp_type = IBV_QPT_RC,
		.cap = {RIG_DEPTH, RIG_DEPTH, 2, 1, RIG_INLINE},
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = rig.pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};

	rig.mr = ibv_reg_mr(rig.pd, rig.memory, sizeof(rig.memory), RIG_ACCESS);
	cq.channel = rig.channel = ibv_create_comp_channel(rig.context);
	rig.cq_ex = ibv_create_cq_ex(rig.context, &cq);
	CHECK(rig.mr != NULL && rig.channel != NULL && rig.cq_ex != NULL);
	qp.send_cq = qp.recv_cq = rig.cq = ibv_cq_ex_to_cq(rig.cq_ex);
	rig.qp = ibv_create_qp_ex(rig.context, &qp);
	CHECK(rig.qp != NULL);
	rig_connect_qp(rig.qp, rig.qp);
}

void
rig_start(void)
{
	rig_open();
	rig_connect();
}

int
rig_write(uint32_t rkey)
{
	return rig_write_to((uintptr_t)rig.memory + 1, rkey);
}

int
rig_write_to(uint64_t addr, uint32_t rkey)
{
	struct ibv_sge sge = {(uintptr_t)rig.memory, 1, rig.mr->lkey};
	struct ibv_send_wr *bad = NULL;
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = {addr, rkey},
	};
	int ret = ibv_post_send(rig.qp, &wr, &bad);

	CHECK(ret == 0 || bad == &wr);
	return ret;
}

struct ibv_wc
rig_completion(void)
{
	struct ibv_wc wc;
	int count;

	do
		count = ibv_poll_cq(rig.cq, 1, &wc);
	while (count == 0);
	CHECK(count == 1);
	return wc;
}

void
rig_check_objects_are_stale(void)
{
	struct ibv_qp_init_attr init = {NULL, rig.cq, rig.cq, .qp_type = IBV_QPT_RC};
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(rig.qp);
	struct ibv_recv_wr recv = {0}, *bad;
	struct ibv_cq *cq;
	void *cq_context;

	CHECK(rig_write(rig.mr->rkey) == EBADF);
	CHECK(ibv_post_recv(rig.qp, &recv, &bad) == EBADF && bad == &recv);
	CHECK(ibv_poll_cq(rig.cq, 1, &(struct ibv_wc){0}) < 0);
	CHECK(ibv_start_poll(rig.cq_ex, &(struct ibv_poll_cq_attr){0}) == EBADF);
	CHECK(ibv_req_notify_cq(rig.cq, 0) == EBADF);
	CHECK(ibv_get_cq_event(rig.channel, &cq, &cq_context) == -1 && errno == EBADF);
	CHECK(ibv_modify_qp(rig.qp, &(struct ibv_qp_attr){IBV_QPS_ERR}, IBV_QP_STATE) == EBADF);
	CHECK(ibv_rereg_mr(rig.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) != 0);
	CHECK(ibv_create_qp(rig.pd, &init) == NULL && errno == EBADF);
	ibv_wr_start(qp);
	ibv_wr_rdma_write(qp, rig.mr->rkey, (uintptr_t)rig.memory);
	ibv_wr_set_sge(qp, rig.mr->lkey, (uintptr_t)rig.memory, 1);
	CHECK(ibv_wr_complete(qp) == EBADF);
}
