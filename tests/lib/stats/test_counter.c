/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The rules by which QPs are bound to counters. */

#include "lib/verbs/fixture.h"
#include "support/toy_stats.h"

enum {
	BY_TYPE = PRDMA_COUNTER_BY_QP_TYPE,
	BY_PID = PRDMA_COUNTER_BY_PID,
};

static struct family family;

static void
start_with(const struct prdma_driver_ops *ops)
{
	eal_start();
	family.dev = toy_create_with(ops, "toy0");
	cr_assert_not_null(family.dev, "%s", prdma_last_error());
	assert_ok(family_add_all(&family));
}

static void
start(void)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	start_with(&ops);
}

static void
stop(void)
{
	assert_ok(family_remove(&family, PRDMA_RES_CTX));
	cr_assert_eq(toy_stats.bound_qps, 0);
	family_end(&family);
}

TestSuite(counter, .init = start, .fini = stop, .timeout = 60);
TestSuite(counter_driver, .fini = stop, .timeout = 60);

static struct prdma_qp *
new_qp(enum ibv_qp_type type)
{
	struct prdma_qp_init_attr attr = small_qp(family.cq);
	struct prdma_qp *qp;

	attr.qp_type = type;
	qp = prdma_create_qp(family.pd, &attr);
	cr_assert_not_null(qp, "%s", prdma_last_error());
	return qp;
}

static struct prdma_qp *
init_on(struct prdma_qp *qp, uint8_t port)
{
	struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_INIT);

	attr.port_num = port;
	assert_ok(prdma_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
	return qp;
}

/* One that another process, or with 0 a component, had made. */
static struct prdma_qp *
owned_by(pid_t pid, enum ibv_qp_type type)
{
	struct prdma_qp *qp = new_qp(type);

	qp->obj.res.owner.pid = pid;
	return init_on(qp, 1);
}

static uint32_t
counter_of(struct prdma_qp *qp)
{
	return listed(&qp->obj).counter_id;
}

static int
bind_to(struct prdma_qp *qp, uint32_t id)
{
	return prdma_bind_counter(family.dev, 1, prdma_qp_num(qp), &id);
}

static int
unbind_from(struct prdma_qp *qp, uint32_t id)
{
	return prdma_unbind_counter(family.dev, 1, prdma_qp_num(qp), id);
}

#define expect_port(mode, counters)                                                     \
	do {                                                                            \
		cr_assert_eq(prdma_query_counter_mode(family.dev, 1, NULL),             \
			     PRDMA_COUNTER_MODE_##mode);                                \
		cr_assert_eq(prdma_res_count(family.dev, PRDMA_RES_COUNTER), counters); \
	} while (0)

Test(counter, qps_are_grouped_by_type_or_pid_or_both)
{
	for (unsigned int flags = BY_TYPE; flags <= (BY_TYPE | BY_PID); flags++) {
		struct prdma_qp *qps[4];

		assert_ok(prdma_set_counter_mode(family.dev, 1, flags));
		qps[0] = owned_by(100, IBV_QPT_RC);
		qps[1] = owned_by(100, IBV_QPT_RC);
		qps[2] = owned_by(100, IBV_QPT_UC);
		qps[3] = owned_by(200, IBV_QPT_RC);
		cr_assert(counter_of(qps[0]) != 0 && counter_of(qps[0]) == counter_of(qps[1]));
		cr_assert_eq(counter_of(qps[2]) != counter_of(qps[0]), (flags & BY_TYPE) != 0);
		cr_assert_eq(counter_of(qps[3]) != counter_of(qps[0]), (flags & BY_PID) != 0);
		cr_assert_eq(listed(&qps[0]->counter->obj).pid, 100);
		expect_port(AUTO, 1 + __builtin_popcount(flags));
		for (unsigned int i = 0; i < RTE_DIM(qps); i++)
			assert_ok(prdma_destroy_qp(qps[i]));
		expect_port(AUTO, 0);
	}
}

Test(counter, only_a_tasks_qp_that_enters_init_on_the_port_is_bound)
{
	struct prdma_qp *earlier = init_on(new_qp(IBV_QPT_RC), 1), *hidden;

	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	cr_assert_eq(counter_of(earlier), 0);
	cr_assert_eq(counter_of(new_qp(IBV_QPT_RC)), 0);
	cr_assert_eq(counter_of(init_on(new_qp(IBV_QPT_RC), 2)), 0);
	cr_assert_eq(counter_of(owned_by(0, IBV_QPT_RC)), 0);
	toy.hide = true;
	hidden = init_on(new_qp(IBV_QPT_RC), 1);
	cr_assert_null(hidden->counter);
	expect_port(AUTO, 0);
}

Test(counter, a_qp_that_changes_port_leaves_its_counter)
{
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	cr_assert_neq(counter_of(init_on(family.qp, 1)), 0);
	cr_assert_eq(counter_of(init_on(family.qp, 2)), 0);
	expect_port(AUTO, 0);
}

Test(counter, the_grouping_cannot_change_while_counters_exist)
{
	unsigned int flags;

	assert_refused(prdma_set_counter_mode(family.dev, 1, BY_TYPE | 8), EINVAL, "by type");
	assert_refused(prdma_set_counter_mode(family.dev, 1, PRDMA_COUNTER_WITH_OPTIONAL), EINVAL,
		       "by type");
	assert_refused(prdma_set_counter_mode(family.dev, 0, BY_TYPE), EINVAL, "no port 0");
	expect_port(NONE, 0);
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	init_on(family.qp, 1);
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	assert_refused(prdma_set_counter_mode(family.dev, 1, BY_PID), EBUSY, "has counters");
	assert_ok(prdma_set_counter_mode(family.dev, 2, BY_PID));
	cr_assert_eq(prdma_query_counter_mode(family.dev, 1, &flags), PRDMA_COUNTER_MODE_AUTO);
	cr_assert_eq(flags, BY_TYPE);

	assert_refused(unbind_from(family.qp, counter_of(family.qp)), EINVAL, "automatically");
	assert_refused(bind_to(family.qp, 0), EINVAL, "automatically");
	assert_ok(prdma_set_counter_mode(family.dev, 1, 0));
	expect_port(MANUAL, 1);
	assert_refused(prdma_set_counter_mode(family.dev, 1, BY_TYPE), EBUSY, "has counters");
	assert_ok(unbind_from(family.qp, counter_of(family.qp)));
	expect_port(NONE, 0);
}

Test(counter, a_counter_goes_with_its_last_qp)
{
	struct prdma_qp *other = init_on(new_qp(IBV_QPT_UC), 1);
	uint32_t id = 0;

	assert_ok(prdma_bind_counter(family.dev, 1, prdma_qp_num(init_on(family.qp, 1)), &id));
	assert_ok(bind_to(other, id));
	cr_assert(id != 0 && counter_of(other) == id);
	cr_assert_eq(listed(&other->counter->obj).users, 2);
	assert_ok(unbind_from(family.qp, id));
	expect_port(MANUAL, 1);
	assert_ok(prdma_destroy_qp(other));
	expect_port(NONE, 0);
	cr_assert_eq(prdma_query_counter(family.dev, id, NULL, 0), -ENOENT);
}

Test(counter, each_bad_binding_is_refused)
{
	struct prdma_qp *second = init_on(new_qp(IBV_QPT_RC), 1);
	struct prdma_qp *far = init_on(new_qp(IBV_QPT_RC), 2);
	uint32_t id, far_id = 0;

	assert_refused(bind_to(family.qp, 0), EINVAL, "until it enters INIT");
	assert_ok(bind_to(init_on(family.qp, 1), 0));
	assert_ok(prdma_bind_counter(family.dev, 2, prdma_qp_num(far), &far_id));
	id = counter_of(family.qp);

	assert_refused(bind_to(family.qp, 0), EBUSY, "already");
	assert_refused(bind_to(far, id), EINVAL, "another port");
	assert_refused(bind_to(second, far_id), EINVAL, "port 2's");
	assert_refused(bind_to(second, 999), ENOENT, "no counter 999");
	assert_refused(bind_to(owned_by(0, IBV_QPT_RC), id), EINVAL, "cannot share");
	cr_assert_eq(prdma_bind_counter(family.dev, 1, 99999, &id), -ENOENT);
	assert_refused(prdma_bind_counter(family.dev, 1, 2, NULL), EINVAL, "counter_id");
	assert_refused(unbind_from(second, id), EINVAL, "not bound");
	assert_refused(unbind_from(family.qp, far_id), EINVAL, "not bound");
	expect_port(MANUAL, 2);
	cr_assert_eq(toy_stats.bound_qps, 2);
}

Test(counter, a_binding_that_fails_at_any_step_is_rolled_back)
{
	long live = alloc_live();
	unsigned int n;

	init_on(family.qp, 1);
	for (enum toy_stats_hook hook = TOY_COUNTER_INIT; hook <= TOY_COUNTER_BIND; hook++) {
		toy_stats.error[hook] = EIO;
		assert_refused(bind_to(family.qp, 0), EIO, "told to fail");
		toy_stats.error[hook] = 0;
		expect_port(NONE, 0);
		cr_assert_eq(alloc_live(), live);
	}
	for (n = 1; alloc_fail_nth(n), bind_to(family.qp, 0) != 0; n++) {
		cr_assert(alloc_fault_fired() && rte_errno == ENOMEM);
		expect_port(NONE, 0);
		cr_assert_eq(alloc_live(), live);
	}
	alloc_fail_nth(0);
	cr_assert_eq(n, 4, "the container, the set and the driver's part");

	toy_stats.error[TOY_COUNTER_BIND] = EIO;
	cr_assert_eq(bind_to(init_on(new_qp(IBV_QPT_RC), 1), counter_of(family.qp)), -EIO);
	cr_assert_eq(listed(&family.qp->counter->obj).users, 1);
}

Test(counter, an_automatic_binding_that_fails_does_not_fail_the_qp)
{
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	for (unsigned int n = 1; n <= 3; n++) {
		struct prdma_qp *qp = new_qp(IBV_QPT_RC);
		long live = alloc_live();

		alloc_fail_nth(n);
		cr_assert_eq(counter_of(init_on(qp, 1)), 0);
		cr_assert(alloc_fault_fired() && alloc_live() == live);
	}
	toy_stats.error[TOY_COUNTER_BIND] = EIO;
	cr_assert_eq(counter_of(init_on(family.qp, 1)), 0);
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_PID));
}

static struct prdma_stat
stat_of(struct prdma_qp *qp, enum toy_stat stat)
{
	struct prdma_stat stats[TOY_STATS];

	cr_assert_eq(prdma_query_counter(family.dev, counter_of(qp), stats, TOY_STATS), TOY_STATS);
	return stats[stat];
}

Test(counter, it_is_cached_for_its_ports_lifespan)
{
	assert_ok(prdma_set_stats_lifespan(family.dev, 1, PRDMA_MAX_LIFESPAN_MS));
	assert_ok(bind_to(init_on(family.qp, 1), 0));
	toy_stats.readings[TOY_EVENTS] = 3;
	cr_assert_eq(stat_of(family.qp, TOY_EVENTS).value, 3);
	toy_stats.readings[TOY_EVENTS] = 4;
	cr_assert_eq(stat_of(family.qp, TOY_EVENTS).value, 3);
	assert_ok(prdma_set_stats_lifespan(family.dev, 1, 0));
	toy_stats.readings[TOY_EVENTS] = 5;
	cr_assert_eq(stat_of(family.qp, TOY_EVENTS).value, 5);
}

Test(counter, optional_counters_are_bound_along_if_asked_and_always_by_hand)
{
	struct prdma_qp *by_hand = init_on(new_qp(IBV_QPT_RC), 1);

	assert_ok(prdma_set_optional_stats(family.dev, 1, (const char *[]){"extra"}, 1));
	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE | PRDMA_COUNTER_WITH_OPTIONAL));
	init_on(family.qp, 1);
	cr_assert_not(stat_of(family.qp, TOY_EXTRA).flags & PRDMA_STAT_OFF);
	cr_assert(stat_of(family.qp, TOY_SPARE).flags & PRDMA_STAT_OFF);
	init_on(family.qp, 2);

	assert_ok(prdma_set_counter_mode(family.dev, 1, BY_TYPE));
	cr_assert(stat_of(init_on(family.qp, 1), TOY_EXTRA).flags & PRDMA_STAT_OFF);
	assert_ok(prdma_set_counter_mode(family.dev, 1, 0));
	assert_ok(bind_to(by_hand, 0));
	toy_stats.readings[TOY_EXTRA] = 6;
	assert_ok(prdma_set_optional_stats(family.dev, 1, (const char *[]){"spare"}, 1));
	cr_assert_eq(stat_of(by_hand, TOY_EXTRA).value, 6);
	cr_assert(stat_of(by_hand, TOY_EXTRA).flags & PRDMA_STAT_OFF);
	cr_assert_not(stat_of(by_hand, TOY_SPARE).flags & PRDMA_STAT_OFF);
	cr_assert(stat_of(family.qp, TOY_SPARE).flags & PRDMA_STAT_OFF);
}

Test(counter_driver, counter_init_is_optional)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	ops.counter_init = NULL;
	ops.counter_fini = NULL;
	start_with(&ops);
	assert_ok(bind_to(init_on(family.qp, 1), 0));
	expect_port(MANUAL, 1);
}

static int
alloc_no_set(struct prdma_device *dev __rte_unused, uint8_t port __rte_unused,
	     struct prdma_hw_stats **set)
{
	*set = NULL;
	return 0;
}

Test(counter_driver, a_port_without_a_set_has_no_counters)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	ops.alloc_stats = alloc_no_set;
	start_with(&ops);
	assert_refused(prdma_set_counter_mode(family.dev, 1, BY_PID), EOPNOTSUPP, "no counters");
	assert_refused(bind_to(init_on(family.qp, 1), 0), EOPNOTSUPP, "no counters");
}

Test(counter_driver, a_container_or_an_operation_that_falls_short_is_refused)
{
	struct prdma_driver_ops ops = toy_stats_ops();

	start_with(&toy_ops);
	assert_refused(bind_to(family.qp, 0), EOPNOTSUPP, "no counter objects");
	ops.counter_read = NULL;
	assert_refused_null(toy_create_with(&ops, "toy1"), EINVAL, "counter_read");
	ops = toy_stats_ops();
	ops.object_size[PRDMA_RES_COUNTER] = 8;
	assert_refused_null(toy_create_with(&ops, "toy1"), EINVAL, "8 bytes for a counter");
}
