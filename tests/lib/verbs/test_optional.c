/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* What a driver may lack. */

#include <fcntl.h>

#include "fixture.h"

TestSuite(core_optional, .init = eal_start, .timeout = 60);

Test(core_optional, a_missing_type_is_not_supported)
{
	static const enum ibv_qp_type qp_types[] = {IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
						    IBV_QPT_XRC_RECV, IBV_QPT_RAW_PACKET};
	struct ibv_xrcd_init_attr xrcd = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					  O_CREAT};
	struct prdma_srq_init_attr srq = {.attr = {1, 1}};
	struct ibv_ah_attr ah = {.is_global = 1, .port_num = 1};
	struct ibv_alloc_dm_attr dm = {8};
	struct family family = family_start();

	assert_refused_null(prdma_create_srq(family.pd, &srq), EOPNOTSUPP, "no srq");
	assert_refused_null(prdma_create_ah(family.pd, &ah), EOPNOTSUPP, "no ah");
	assert_refused_null(prdma_alloc_mw(family.pd, IBV_MW_TYPE_1), EOPNOTSUPP, "no mw");
	assert_refused_null(prdma_open_xrcd(family.ctx, &xrcd), EOPNOTSUPP, "no xrcd");
	assert_refused_null(prdma_alloc_dm(family.ctx, &dm), EOPNOTSUPP, "no dm");
	assert_refused_null(prdma_create_comp_channel(family.ctx), EOPNOTSUPP, "no comp_channel");
	for (unsigned int i = 0; i < RTE_DIM(qp_types); i++) {
		struct prdma_qp_init_attr qp = small_qp(family.cq);

		qp.qp_type = qp_types[i];
		assert_refused_null(prdma_create_qp(family.pd, &qp), EOPNOTSUPP, "qp_type");
	}
	for (enum prdma_res_type type = PRDMA_RES_SRQ; prdma_res_type_str(type) != NULL; type++)
		cr_assert_eq(prdma_res_count(family.dev, type), 0);
	family_end(&family);
}

Test(core_optional, a_missing_operation_is_not_supported)
{
	struct prdma_cq_init_attr timed = {PRDMA_CQ_INIT_TIMESTAMPS, 1};
	struct family family = family_start();
	union ibv_gid group = {.raw = {0xff}};
	struct ibv_sge range = {0};
	uint64_t now;

	assert_refused(prdma_resize_cq(family.cq, 1), EOPNOTSUPP, "prdma_resize_cq");
	assert_refused(prdma_rereg_mr(family.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
		       EOPNOTSUPP, "prdma_rereg_mr");
	assert_refused(prdma_advise_mr(family.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, &range, 1),
		       EOPNOTSUPP, "prdma_advise_mr");
	assert_refused(prdma_query_clock(family.dev, &now), EOPNOTSUPP, "prdma_query_clock");
	assert_refused(prdma_attach_mcast(family.qp, &group), EOPNOTSUPP, "no multicast");
	assert_refused_null(prdma_create_cq(family.ctx, &timed), EOPNOTSUPP, "timestamps");
	family_end(&family);
}
