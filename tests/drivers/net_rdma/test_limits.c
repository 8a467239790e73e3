/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The limits of doc/reference/devargs.md, and what is left when memory runs out or a program leaks.
 */

#include <stdio.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_malloc.h>

#include "shortcuts.h"
#include "support/alloc_faults.h"
#include "support/log.h"

static struct node *node;
static struct prdma_cq *cq;
static struct prdma_xrcd *xrcd;
static uint8_t memory[8];

static void
start_with(const char *devargs)
{
	sim_start(1);
	node = sim_add_node(1, devargs);
	cq = cq_of_size(node, 1);
	xrcd = made(private_xrcd(node->ctx));
}

TestSuite(limits, .timeout = 120);

static int
outcome(const void *object)
{
	return object != NULL ? 0 : -rte_errno;
}

static struct prdma_qp *
create_qp(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	return prdma_create_qp(node->pd, &(struct prdma_qp_init_attr){0, type, cq, cq, cap});
}

/* Each of these asks for n of something; or for the nth, where those before it exist. */
#define ATTEMPT(name, object)                    \
	static int name(uint32_t n __rte_unused) \
	{                                        \
		return outcome(object);          \
	}

ATTEMPT(add_pd, prdma_alloc_pd(node->ctx))
ATTEMPT(add_qp, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){1, 1}))
ATTEMPT(add_mr, prdma_reg_mr(node->pd, memory, sizeof(memory), 0))
ATTEMPT(add_mw, prdma_alloc_mw(node->pd, IBV_MW_TYPE_2))
ATTEMPT(add_channel, prdma_create_comp_channel(node->ctx))
ATTEMPT(add_xrcd, private_xrcd(node->ctx))
ATTEMPT(add_ah, prdma_create_ah(node->pd, &(struct ibv_ah_attr){.grh.dgid = gid_of("192.0.2.9"),
								.is_global = 1,
								.port_num = 1}))
ATTEMPT(add_xrc_qp,
	prdma_create_qp(NULL, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_XRCD, IBV_QPT_XRC_RECV,
							   .xrcd = xrcd}))
ATTEMPT(add_xrc_srq,
	prdma_create_srq(node->pd, &(struct prdma_srq_init_attr){
					   PRDMA_SRQ_INIT_XRC, {1, 1}, .xrcd = xrcd, .cq = cq}))
ATTEMPT(size_cq, prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = n}))
ATTEMPT(size_srq, srq_of_depth(node->pd, n))
ATTEMPT(size_dm, prdma_alloc_dm(node->ctx, &(struct ibv_alloc_dm_attr){n}))
ATTEMPT(size_sq, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){.max_send_wr = n}))
ATTEMPT(size_rq, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){.max_recv_wr = n}))
ATTEMPT(size_send_list, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){.max_send_sge = n}))
ATTEMPT(size_recv_list, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){.max_recv_sge = n}))
ATTEMPT(size_inline, create_qp(IBV_QPT_RC, (struct ibv_qp_cap){.max_inline_data = n}))
ATTEMPT(size_srq_list, prdma_create_srq(node->pd, &(struct prdma_srq_init_attr){.attr = {1, n}}))

static int
resize_cq(uint32_t n)
{
	return prdma_resize_cq(cq, n);
}

static int
resize_srq(uint32_t n)
{
	struct prdma_srq *srq = srq_of_depth(node->pd, 1);
	int ret;

	if (srq == NULL)
		return -rte_errno;
	ret = prdma_modify_srq(srq, &(struct ibv_srq_attr){n}, IBV_SRQ_MAX_WR);
	must(prdma_destroy_srq(srq));
	return ret;
}

static int
serve_reads(uint32_t n)
{
	struct endpoint *end = endpoint_open(node, NULL);

	end->attr.max_dest_rd_atomic = n;
	return endpoint_try_rtr(end, 1, 99);
}

static int
issue_reads(uint32_t n)
{
	struct endpoint *end = endpoint_open(node, NULL);

	endpoint_connect_to(end, 1, 99);
	endpoint_set_state(end, IBV_QPS_SQD);
	end->attr.max_rd_atomic = n;
	return prdma_modify_qp(end->qp, &end->attr, IBV_QP_MAX_QP_RD_ATOMIC);
}

static int
add_group(uint32_t n)
{
	union ibv_gid group = gid_of("239.0.0.0");

	group.raw[15] = n;
	return prdma_attach_mcast(made(create_qp(IBV_QPT_UD, (struct ibv_qp_cap){0})), &group);
}

static int
add_member(uint32_t n __rte_unused)
{
	return add_group(1);
}

static int
add_neighbour(uint32_t n)
{
	struct ibv_ah_attr attr = {
		.grh.dgid = gid_of("192.0.2.100"), .is_global = 1, .port_num = 1};

	attr.grh.dgid.raw[15] += n;
	return outcome(prdma_create_ah(node->pd, &attr));
}

struct report {
	struct ibv_device_attr_ex ex;
	struct prdma_device_limits limits;
};

#define AT(member) offsetof(struct report, member), RTE_SIZEOF_FIELD(struct report, member)
#define DEVICE(member) AT(ex.orig_attr.member)

static const struct limit {
	const char *key;
	uint32_t usual;
	size_t offset;
	size_t size; /* 0 if no query has it */
	int (*attempt)(uint32_t n);
	int error;	   /* ENOSPC where things are counted */
	uint32_t existing; /* of those, from the start */
	const char *named; /* if not by its key */
} limits[] = {
	{"max_qp", 262144, DEVICE(max_qp), add_qp, ENOSPC},
	{"max_qp", 262144, DEVICE(max_qp), add_xrc_qp, ENOSPC},
	{"max_mr", 1048576, DEVICE(max_mr), add_mr, ENOSPC},
	{"max_cq", 524288, DEVICE(max_cq), size_cq, ENOSPC, 1},
	{"max_pd", 262144, DEVICE(max_pd), add_pd, ENOSPC, 1},
	{"max_cqe", 4194304, DEVICE(max_cqe), size_cq, EINVAL},
	{"max_cqe", 4194304, DEVICE(max_cqe), resize_cq, EINVAL},
	{"max_qp_wr", 32768, DEVICE(max_qp_wr), size_sq, EINVAL},
	{"max_qp_wr", 32768, DEVICE(max_qp_wr), size_rq, EINVAL},
	{"max_sge", 32, DEVICE(max_sge), size_send_list, EINVAL},
	{"max_sge", 32, DEVICE(max_sge_rd), size_recv_list, EINVAL},
	{"max_sge", 32, DEVICE(max_srq_sge), size_srq_list, EINVAL, .named = "max_srq_sge"},
	{"max_inline_data", 1024, AT(limits.max_inline_data), size_inline, EINVAL},
	{"max_qp_rd_atom", 128, DEVICE(max_qp_rd_atom), serve_reads, EINVAL},
	{"max_qp_rd_atom", 128, DEVICE(max_qp_init_rd_atom), issue_reads, EINVAL,
	 .named = "max_qp_init_rd_atom"},
	{"max_srq", 65536, DEVICE(max_srq), size_srq, ENOSPC},
	{"max_srq", 65536, DEVICE(max_srq), add_xrc_srq, ENOSPC},
	{"max_srq_wr", 65536, DEVICE(max_srq_wr), size_srq, EINVAL},
	{"max_srq_wr", 65536, DEVICE(max_srq_wr), resize_srq, EINVAL},
	{"max_ah", 1048576, DEVICE(max_ah), add_ah, ENOSPC},
	{"max_mw", 1048576, DEVICE(max_mw), add_mw, ENOSPC},
	{"max_dm_size", 16777216, AT(ex.max_dm_size), size_dm, ENOMEM},
	{"max_mcast_grp", 1024, DEVICE(max_mcast_grp), add_group, ENOSPC},
	{"max_mcast_qp_attach", 64, DEVICE(max_mcast_qp_attach), add_member, ENOSPC},
	{"max_neighbours", 4096, 0, 0, add_neighbour, ENOSPC},
};

static void
expect_reported(const struct limit *limit, uint32_t value)
{
	struct report report;
	const void *member = RTE_PTR_ADD(&report, limit->offset);

	if (limit->size == 0)
		return;
	must(prdma_query_device_ex(node->dev, &report.ex, sizeof(report.ex)));
	must(prdma_query_limits(node->dev, &report.limits, sizeof(report.limits)));
	cr_assert_eq(limit->size == 8 ? *(const uint64_t *)member : *(const uint32_t *)member,
		     value, "%s is not reported as %u", limit->key, value);
}

Test(limits, the_queries_report_the_defaults)
{
	start_with("");
	for (unsigned int i = 0; i < RTE_DIM(limits); i++)
		expect_reported(&limits[i], limits[i].usual);
	endpoints_stop();
}

Test(limits, each_can_be_set_and_reached_but_not_passed)
{
	const uint32_t value = 5;

	for (const struct limit *limit = limits; limit < limits + RTE_DIM(limits); limit++) {
		bool counted = limit->error == ENOSPC;
		char devargs[64];

		snprintf(devargs, sizeof(devargs), "mtu=1500,%s=%u", limit->key, value);
		start_with(devargs);
		expect_reported(limit, value);
		for (uint32_t n = counted ? limit->existing + 1 : value; n <= value; n++)
			cr_assert_eq(limit->attempt(n), 0, "%s: %s", devargs, prdma_last_error());
		expect_refusal(limit->attempt(value + 1), limit->error,
			       limit->named != NULL ? limit->named : limit->key);
		endpoints_stop();
	}
}

/* Under a sanitizer no object comes from the EAL heap, and each costs several times as much. */
#if !defined(TEST_WITH_ASAN) && !defined(TEST_WITH_TSAN)
Test(limits, the_defaults_hold_when_the_eal_heap_runs_out)
{
	enum {
		QPS = 65536,
		MRS = 1000000
	};
	void **objects = calloc(QPS + MRS, sizeof(*objects));

	start_with("");
	while (rte_malloc("ballast", 1 << 20, 0) != NULL)
		continue;
	for (unsigned int i = 0; i < QPS; i++)
		objects[i] = made(create_qp(IBV_QPT_RC, (struct ibv_qp_cap){1, 1, 1, 1}));
	for (unsigned int i = QPS; i < QPS + MRS; i++)
		objects[i] = made(prdma_reg_mr(node->pd, memory, sizeof(memory), 0));
	cr_assert_not_null(strstr(log_text(), "the EAL heap is full"));
	cr_assert_eq(prdma_res_count(node->dev, PRDMA_RES_QP), QPS);
	cr_assert_eq(prdma_res_count(node->dev, PRDMA_RES_MR), MRS);

	a = endpoint_open(node, NULL);
	b = endpoint_open(node, NULL);
	endpoints_connect(a, b);
	carry_out(request(a, b, IBV_WR_RDMA_WRITE, 5000), IBV_WC_SUCCESS);
	for (unsigned int i = 0; i < QPS + MRS; i++)
		if ((i < QPS ? prdma_destroy_qp(objects[i]) : prdma_dereg_mr(objects[i])) != 0)
			cr_assert_fail("%s", prdma_last_error());
	free(objects);
	endpoints_stop();
}
#endif

static int
count_objects(void)
{
	int count = 0;

	for (enum prdma_res_type type = 0; prdma_res_type_str(type) != NULL; type++)
		count += prdma_res_count(node->dev, type);
	return count;
}

Test(limits, any_allocation_may_fail_and_leaves_nothing_behind)
{
	static int (*const attempts[])(uint32_t n) = {
		add_xrc_srq, add_xrc_qp, add_mw,  add_channel, add_xrcd,
		add_ah,	     size_srq,	 size_dm, resize_cq,   resize_srq,
	};

	start_with("");
	for (unsigned int i = 0; i < RTE_DIM(attempts); i++) {
		const int objects = count_objects();

		for (unsigned int nth = 1;; nth++) {
			int ret;

			alloc_fail_nth(nth);
			ret = attempts[i](4);
			alloc_fail_nth(0);
			if (!alloc_fault_fired()) {
				cr_assert(ret == 0 && nth > 1, "attempt %u: %s", i,
					  prdma_last_error());
				break;
			}
			expect_refusal(ret, ENOMEM, "no memory for");
			cr_assert_eq(count_objects(), objects);
		}
	}
	/* It fails if a block or a use of some object is left over. */
	endpoints_stop();
}

Test(limits, closing_a_context_destroys_one_leak_of_every_type)
{
	const unsigned int access = ACCESS_ALL | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_MW_BIND;
	struct prdma_cq_init_attr cq_attr = {PRDMA_CQ_INIT_CHANNEL, 8};
	struct ibv_mw_bind bind = {0, IBV_SEND_SIGNALED, {.length = 8}};
	struct prdma_async_event event;
	struct prdma_dm *dm;

	start_with("");
	cq_attr.channel = made(prdma_create_comp_channel(node->ctx));
	cq = made(prdma_create_cq(node->ctx, &cq_attr));
	a = endpoint_open(node, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_SRQ, .send_cq = cq,
							     .srq = srq_of_depth(node->pd, 1)});
	endpoint_connect_to(a, 0, prdma_qp_num(a->qp));
	dm = made(prdma_alloc_dm(node->ctx, &(struct ibv_alloc_dm_attr){8}));
	bind.bind_info.mr = prdma_mr_for_wr(made(prdma_reg_dm_mr(node->pd, dm, 0, 8, access)));
	must(prdma_req_notify_cq(cq, 0));
	must(prdma_bind_mw(a->qp, made(prdma_alloc_mw(node->pd, IBV_MW_TYPE_1)), &bind));
	expect_completion(a, IBV_WC_SUCCESS);
	must(add_xrc_srq(1) | add_ah(1) | add_group(1));
	b = endpoint_open(node, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_XRCD, IBV_QPT_XRC_RECV,
							     .xrcd = xrcd});
	made(prdma_open_qp(xrcd, prdma_qp_num(b->qp)));

	/* Nor do events that were never acknowledged stand in the way. */
	must(prdma_get_cq_event(cq_attr.channel, &cq));
	endpoint_set_state(a, IBV_QPS_ERR);
	must(prdma_get_async_event(node->ctx, &event, sizeof(event)));

	log_clear();
	must(prdma_close_device(node->ctx));
	node->ctx = NULL;
	cr_assert_eq(count_objects(), 0);
	for (enum prdma_res_type type = PRDMA_RES_PD; type <= PRDMA_RES_COMP_CHANNEL; type++) {
		char words[32];

		snprintf(words, sizeof(words), " %s ", prdma_res_type_str(type));
		cr_assert_not_null(strstr(log_text(), words), "no%sin %s", words, log_text());
	}
	endpoints_stop();
}

Test(limits, a_read_depth_of_3_serves_4_and_no_more, .init = pair_open, .fini = endpoints_stop)
{
	b->attr.max_dest_rd_atomic = 3;
	for (unsigned int depth = 4; depth <= 5; depth++) {
		a->attr.max_rd_atomic = depth;
		pair_renew();
		for (unsigned int i = 0; i < depth; i++)
			post(a, request(a, b, IBV_WR_RDMA_READ, 3000));
		for (unsigned int i = 0; i < 4; i++)
			expect_completion(a, IBV_WC_SUCCESS);
	}
	expect_completion(a, IBV_WC_REM_INV_REQ_ERR);
	expect_cause(b, "max_dest_rd_atomic of 3");
}
