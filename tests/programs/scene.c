/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Objects for the prdma command to list, of the kinds and in the numbers that testrdma cannot make.
 *
 *     scene EAL-OPTIONS -- QPS OWNER
 *
 * On ring0, a task called OWNER makes one object of each type and QPS queue pairs, which are RC, UC
 * and UD in turn. On ring1, a component of that name makes a PD. It prints "ready", and ends with
 * its standard input.
 */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include <rte_eal.h>

#include <prdma.h>

#include "common/failure.h"
#include "common/parse.h"
#include "common/ring_pair.h"

static void *
made(void *object)
{
	if (object == NULL) {
		fail_as_prdma();
		exit(failure_report());
	}
	return object;
}

static void
make_qps(struct prdma_pd *pd, struct prdma_cq *cq, uint64_t count)
{
	static const enum ibv_qp_type types[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};

	for (uint64_t i = 0; i < count; i++) {
		struct prdma_qp_init_attr attr = {
			.qp_type = types[i % RTE_DIM(types)],
			.send_cq = cq,
			.recv_cq = cq,
			.cap = {.max_send_wr = 1, .max_recv_wr = 1},
		};

		made(prdma_create_qp(pd, &attr));
	}
}

static void
make_objects(struct prdma_context *ctx, uint64_t qp_count)
{
	static char memory[12345];
	struct prdma_pd *pd = made(prdma_alloc_pd(ctx));
	struct prdma_srq_init_attr srq = {.attr = {.max_wr = 64, .max_sge = 1}};
	struct ibv_ah_attr ah = {.is_global = 1, .port_num = 1, .grh.hop_limit = 64};
	struct ibv_xrcd_init_attr xrcd = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};

	prdma_query_gid(prdma_context_device(ctx), 1, 0, &ah.grh.dgid);
	made(prdma_create_ah(pd, &ah));
	made(prdma_reg_mr(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE));
	made(prdma_alloc_mw(pd, IBV_MW_TYPE_1));
	made(prdma_alloc_dm(ctx, &(struct ibv_alloc_dm_attr){.length = 512}));
	made(prdma_create_srq(pd, &srq));
	made(prdma_open_xrcd(ctx, &xrcd));
	made(prdma_create_comp_channel(ctx));
	make_qps(pd, made(prdma_create_cq(ctx, &(struct prdma_cq_init_attr){.cqe = 16})), qp_count);
}

int
main(int argc, char **argv)
{
	int eal_words = rte_eal_init(argc, argv);
	struct ring_pair pair;
	uint64_t qp_count;
	const char *owner;

	if (eal_words < 0 || argc - eal_words != 3) {
		fail("usage: scene EAL-OPTIONS -- QPS OWNER");
		return failure_report();
	}
	owner = argv[argc - 1];
	prctl(PR_SET_NAME, owner);
	if (parse_integer("QPS", argv[argc - 2], 0, UINT32_MAX, &qp_count) < 0 ||
	    ring_pair_create(&pair, "scene", 1) < 0 || ring_pair_add_devices(&pair) < 0)
		return failure_report();
	make_objects(made(prdma_open_device(pair.devices[0], NULL)), qp_count);
	made(prdma_alloc_pd(made(prdma_open_device(pair.devices[1], owner))));

	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return EXIT_SUCCESS;
}
