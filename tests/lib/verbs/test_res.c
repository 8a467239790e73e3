/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Listings: ids, owners, details, and what is left out. */

#include <sys/prctl.h>
#include <unistd.h>

#include "fixture.h"

TestSuite(core_res, .init = eal_start, .timeout = 60);

Test(core_res, the_owner_is_the_creating_task_but_a_regions_is_its_pds)
{
	static const char *const creators[FAMILY_TYPES] = {"t0", "t1", "t2", "t3", "t4"};
	struct family family = {.dev = toy_create("toy0")};

	FOREACH_TYPE(type) {
		prctl(PR_SET_NAME, creators[type]);
		assert_ok(family_add(&family, type));
	}
	FOREACH_TYPE(type) {
		const struct prdma_res_info info = listed(family_member(&family, type));

		cr_assert_eq(info.pid, getpid());
		cr_assert_str_eq(info.owner, creators[type == PRDMA_RES_MR ? PRDMA_RES_PD : type]);
	}
	family_end(&family);
}

Test(core_res, a_component_owns_all_that_is_made_in_its_context)
{
	struct family family = {.dev = toy_create("toy0")};
	char name[] = "cm";

	family.ctx = prdma_open_device(family.dev, name);
	name[0] = '\0';
	assert_ok(family_add_all(&family));
	FOREACH_TYPE(type) {
		const struct prdma_res_info info = listed(family_member(&family, type));

		cr_assert_eq(info.pid, 0);
		cr_assert_str_eq(info.owner, "cm");
	}
	family_end(&family);
}

Test(core_res, a_row_names_the_parents_and_counts_the_users)
{
	static const unsigned int users[FAMILY_TYPES] = {
		[PRDMA_RES_CTX] = 4, [PRDMA_RES_PD] = 2, [PRDMA_RES_CQ] = 2};
	struct family first = family_start(), second = {.dev = first.dev};

	assert_ok(prdma_dealloc_pd(prdma_alloc_pd(first.ctx)));
	assert_ok(family_add_all(&second));
	FOREACH_TYPE(type) {
		const struct prdma_res_info info = listed(family_member(&second, type));

		cr_assert_eq(info.users, users[type]);
		cr_assert_eq(info.ctx_id, 2);
		cr_assert_eq(info.pd_id, type == PRDMA_RES_QP || type == PRDMA_RES_MR ? 3 : 0);
		cr_assert_eq(info.cqe, type == PRDMA_RES_CQ ? 8 : 0);
		cr_assert_eq(info.length, type == PRDMA_RES_MR ? 1000 : 0);
	}
}

Test(core_res, a_qp_is_listed_by_its_number_as_it_is_now)
{
	struct family family = family_start();
	struct prdma_res_info info = listed(&family.qp->obj);

	cr_assert_eq(info.id, prdma_qp_num(family.qp));
	cr_assert_eq(info.qp_type, IBV_QPT_RC);
	cr_assert_eq(info.qp_state, IBV_QPS_RESET);
	cr_assert_eq(info.port, 0);

	assert_ok(family_add(&family, PRDMA_RES_QP));
	family.qp->attr = valid_qp_attr(IBV_QPS_RTS);
	toy_qp_of(family.qp)->state = IBV_QPS_ERR;
	info = listed(&family.qp->obj);
	cr_assert_eq(info.qp_state, IBV_QPS_ERR);
	cr_assert_eq(info.port, 1);
	cr_assert_eq(info.lane, 1);
	cr_assert_eq(info.rq_psn, 0x222222);
	cr_assert_eq(info.sq_psn, 0x333333);
	cr_assert_eq(info.dest_qp_num, 0x444444);
}

static int
count_rows(struct prdma_device *dev, enum prdma_res_type type)
{
	struct prdma_res_info info;
	uint64_t cursor = 0;
	int rows = 0, ret;

	while ((ret = prdma_res_next(dev, type, &cursor, &info, sizeof(info))) == 0)
		rows++;
	cr_assert_eq(ret, -ENOENT);
	return rows;
}

Test(core_res, hidden_objects_are_in_no_listing_and_no_total)
{
	struct family first = family_start(), hidden = {.dev = first.dev}, last = hidden;

	toy.hide = true;
	assert_ok(family_add_all(&hidden));
	toy.hide = false;
	assert_ok(family_add_all(&last));
	FOREACH_TYPE(type) {
		cr_assert_eq(prdma_res_count(first.dev, type), 2);
		cr_assert_eq(count_rows(first.dev, type), 2);
	}
	assert_refused(prdma_dealloc_pd(hidden.pd), EBUSY, "2 users");

	assert_ok(family_remove_all(&hidden));
	FOREACH_TYPE(type)
		cr_assert_eq(prdma_res_count(first.dev, type), 2);
	assert_ok(family_remove_all(&last));
	family_end(&first);
}

Test(core_res, each_device_has_tables_of_its_own)
{
	struct family family = family_start();
	struct prdma_device *other = toy_create("toy1");

	FOREACH_TYPE(type)
		cr_assert_eq(count_rows(other, type), 0);
	toy_destroy(other);
	family_end(&family);
}

static struct prdma_device *watched;

static void
assert_no_qp_listed(enum toy_hook hook __rte_unused)
{
	cr_assert_eq(prdma_res_count(watched, PRDMA_RES_QP), 0);
}

Test(core_res, an_object_appears_only_after_the_driver_has_built_it)
{
	struct family family = family_start();

	assert_ok(family_remove(&family, PRDMA_RES_QP));
	watched = family.dev;
	toy.observe = assert_no_qp_listed;
	assert_ok(family_add(&family, PRDMA_RES_QP));
	cr_assert_eq(prdma_res_count(family.dev, PRDMA_RES_QP), 1);
}

Test(core_res, a_row_fits_an_older_or_a_newer_struct)
{
	struct family family = family_start();
	struct {
		struct prdma_res_info info;
		uint64_t future;
	} row = {.info.length = 1, .future = 1};
	uint64_t cursor = 0;

	assert_ok(prdma_res_next(family.dev, PRDMA_RES_MR, &cursor, &row.info,
				 offsetof(struct prdma_res_info, length)));
	cr_assert(row.info.type == PRDMA_RES_MR && row.info.length == 1);
	cursor = 0;
	assert_ok(prdma_res_next(family.dev, PRDMA_RES_MR, &cursor, &row.info, sizeof(row)));
	cr_assert(row.info.length == 1000 && row.future == 0);
}

Test(core_res, a_failed_listing_holds_nothing)
{
	const enum prdma_res_type unknown = (enum prdma_res_type)PRDMA_RES_TYPES;
	struct family family = family_start();
	struct prdma_res_info info;
	uint64_t cursor = 0;

	cr_assert_null(prdma_res_type_str(unknown));
	assert_refused(prdma_res_count(family.dev, unknown), EINVAL, "no resource type");
	assert_refused(prdma_res_count(NULL, PRDMA_RES_QP), EINVAL, "is NULL");
	assert_refused(prdma_res_next(family.dev, -1, &cursor, &info, sizeof(info)), EINVAL,
		       "no resource type");
	assert_refused(prdma_res_next(family.dev, PRDMA_RES_QP, NULL, &info, sizeof(info)), EINVAL,
		       "is NULL");
	toy.error[TOY_QUERY_QP] = EIO;
	assert_refused(prdma_res_next(family.dev, PRDMA_RES_QP, &cursor, &info, sizeof(info)), EIO,
		       "told to fail");
	family_end(&family);
}
