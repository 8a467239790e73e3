/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each limit that the device reports can be reached, with nothing configured. */

#include "rig.h"

static struct ibv_device_attr limits;

static void
start(void)
{
	rig_open();
	CHECK(ibv_query_device(rig.context, &limits) == 0);
}

TestSuite(limits, .init = start, .timeout = RIG_TIMEOUT);

#define REACH(limit, create)                                                                   \
	do {                                                                                   \
		int count = 0;                                                                 \
                                                                                               \
		while (count <= (limit) && (create) != NULL)                                   \
			count++;                                                               \
		cr_assert(count == (limit) && errno == ENOMEM, "made %d of %d", count, limit); \
	} while (0)

Test(limits, max_pd)
{
	REACH(limits.max_pd - 1, ibv_alloc_pd(rig.context));
}

Test(limits, max_mr)
{
	REACH(limits.max_mr, ibv_reg_mr(rig.pd, rig.memory, sizeof(rig.memory), RIG_ACCESS));
}

Test(limits, max_mw)
{
	REACH(limits.max_mw, ibv_alloc_mw(rig.pd, IBV_MW_TYPE_2));
}

Test(limits, max_ah)
{
	REACH(limits.max_ah, ibv_create_ah(rig.pd, &rig.path));
}

Test(limits, max_cq)
{
	REACH(limits.max_cq, ibv_create_cq(rig.context, 1, NULL, NULL, 0));
}

Test(limits, max_srq)
{
	REACH(limits.max_srq, ibv_create_srq(rig.pd, &(struct ibv_srq_init_attr){.attr = {1, 1}}));
}

Test(limits, max_qp)
{
	struct ibv_cq *cq = ibv_create_cq(rig.context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {NULL, cq, cq, NULL, {1, 1, 1, 1}, IBV_QPT_RC};

	REACH(limits.max_qp, ibv_create_qp(rig.pd, &init));
}

Test(limits, the_largest_queues)
{
	struct ibv_cq *cq = ibv_create_cq(rig.context, limits.max_cqe, NULL, NULL, 0);
	struct ibv_srq_init_attr srq = {.attr = {limits.max_srq_wr, limits.max_srq_sge}};
	struct ibv_qp_init_attr qp = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {limits.max_qp_wr, limits.max_qp_wr, limits.max_sge, limits.max_sge},
		.qp_type = IBV_QPT_RC,
	};

	cr_assert_not_null(cq);
	cr_assert_not_null(ibv_create_srq(rig.pd, &srq));
	cr_assert_not_null(ibv_create_qp(rig.pd, &qp));
}
