/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TESTS_QP_STATES_H
#define PRDMA_TESTS_QP_STATES_H

#include <infiniband/verbs.h>

/* Takes a connected QP from RESET to RTS, with what each step needs of "attr". 0 or an errno. */
static inline int
move_qp_to_rts(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	static const struct {
		enum ibv_qp_state state;
		int mask, reliable_mask;
	} steps[] = {
		{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
		{IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER},
		{IBV_QPS_RTS, IBV_QP_SQ_PSN,
		 IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC},
	};
	int error = 0;

	for (size_t i = 0; error == 0 && i < sizeof(steps) / sizeof(steps[0]); i++) {
		attr.qp_state = steps[i].state;
		error = ibv_modify_qp(
			qp, &attr,
			IBV_QP_STATE | steps[i].mask |
				(qp->qp_type != IBV_QPT_UC ? steps[i].reliable_mask : 0));
	}
	return error;
}

#endif /* PRDMA_TESTS_QP_STATES_H */
