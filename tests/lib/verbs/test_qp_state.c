/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * prdma_modify_qp(). The required attributes are those of ibv_modify_qp(3). That page does not
 * list the optional ones, which follow the Modify Queue Pair verb of the InfiniBand specification.
 */

#include "fixture.h"

enum {
	STATE = IBV_QP_STATE,
	CUR = IBV_QP_CUR_STATE,
	ACCESS = IBV_QP_ACCESS_FLAGS,
	PKEY = IBV_QP_PKEY_INDEX,
	PORT = IBV_QP_PORT,
	QKEY = IBV_QP_QKEY,
	AV = IBV_QP_AV,
	ALT = IBV_QP_ALT_PATH,
	MIG = IBV_QP_PATH_MIG_STATE,
	RNR_TIMER = IBV_QP_MIN_RNR_TIMER,
	RATE = IBV_QP_RATE_LIMIT,
	NOTIFY = IBV_QP_EN_SQD_ASYNC_NOTIFY,
	RETRIES = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,

	RC_INIT = PKEY | PORT | ACCESS,
	UC_RTR = AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RC_RTR = UC_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | RNR_TIMER,
	RC_RTS = IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | RETRIES,
};

struct rule {
	enum ibv_qp_state from, to;
	int required, optional;
};

/* Besides these, any state may go to RESET, and any other than RESET to ERR. */
static const struct rule rc_rules[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, RC_INIT, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, PKEY | PORT | ACCESS},
	{IBV_QPS_INIT, IBV_QPS_RTR, RC_RTR, ALT | ACCESS | PKEY | RATE},
	{IBV_QPS_RTR, IBV_QPS_RTS, RC_RTS, CUR | ALT | ACCESS | RNR_TIMER | MIG | RATE},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, CUR | ALT | ACCESS | RNR_TIMER | MIG | RATE},
	{IBV_QPS_RTS, IBV_QPS_SQD, 0, NOTIFY},
	{IBV_QPS_SQD, IBV_QPS_RTS, 0, CUR | ALT | ACCESS | RNR_TIMER | MIG | RATE},
	{IBV_QPS_SQD, IBV_QPS_SQD, 0,
	 PORT | AV | RETRIES | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | ALT | ACCESS |
		 PKEY | RNR_TIMER | MIG},
};

static const struct rule uc_rules[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, PKEY | PORT | ACCESS, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, PKEY | PORT | ACCESS},
	{IBV_QPS_INIT, IBV_QPS_RTR, UC_RTR, ALT | ACCESS | PKEY | RATE},
	{IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, CUR | ALT | ACCESS | MIG | RATE},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, CUR | ALT | ACCESS | MIG | RATE},
	{IBV_QPS_RTS, IBV_QPS_SQD, 0, NOTIFY},
	{IBV_QPS_SQD, IBV_QPS_RTS, 0, CUR | ALT | ACCESS | MIG | RATE},
	{IBV_QPS_SQD, IBV_QPS_SQD, 0, AV | ALT | ACCESS | PKEY | MIG},
	{IBV_QPS_SQE, IBV_QPS_RTS, 0, CUR | ACCESS},
};

static const struct rule ud_rules[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, PKEY | PORT | QKEY, 0},
	{IBV_QPS_INIT, IBV_QPS_INIT, 0, PKEY | PORT | QKEY},
	{IBV_QPS_INIT, IBV_QPS_RTR, 0, PKEY | QKEY | RATE},
	{IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, CUR | QKEY | RATE},
	{IBV_QPS_RTS, IBV_QPS_RTS, 0, CUR | QKEY | RATE},
	{IBV_QPS_RTS, IBV_QPS_SQD, 0, NOTIFY},
	{IBV_QPS_SQD, IBV_QPS_RTS, 0, CUR | QKEY | RATE},
	{IBV_QPS_SQD, IBV_QPS_SQD, 0, PKEY | QKEY},
	{IBV_QPS_SQE, IBV_QPS_RTS, 0, CUR | QKEY},
};

static struct prdma_qp *qp;

static void
set_up(void)
{
	eal_start();
	qp = family_start().qp;
}

TestSuite(core_qp_state, .init = set_up, .timeout = 60);

/* Puts the QP in a state, on port 1, with every other attribute zero. */
static void
force_state(enum ibv_qp_state state)
{
	qp->attr = (struct ibv_qp_attr){.qp_state = state, .port_num = 1, .cap = qp->attr.cap};
	toy_qp_of(qp)->state = state;
}

static void
assert_modify(enum ibv_qp_state from, enum ibv_qp_state to, int mask, int expected)
{
	const unsigned int driver_calls = toy.calls[TOY_MODIFY_QP];
	struct ibv_qp_attr attr = valid_qp_attr(to), after;
	int ret;

	force_state(from);
	attr.cur_qp_state = from;
	ret = prdma_modify_qp(qp, &attr, mask);
	cr_assert_eq(ret, expected, "%s to %s with mask %#x gave %d, not %d",
		     prdma_qp_state_str(from), prdma_qp_state_str(to), mask, ret, expected);
	assert_ok(prdma_query_qp(qp, &after));
	cr_assert_eq(after.qp_state, expected == 0 ? to : from);
	cr_assert_eq(toy.calls[TOY_MODIFY_QP], driver_calls + (expected == 0));
}

/* Tries the least and the greatest mask, and the least with each bit changed. */
static void
check_rule(const struct rule *rule)
{
	const int least = STATE | rule->required;

	assert_modify(rule->from, rule->to, least, 0);
	assert_modify(rule->from, rule->to, least | (rule->optional & ~ALT), 0);
	if (rule->from == rule->to)
		assert_modify(rule->from, rule->to, rule->optional & ~ALT, 0);

	for (unsigned int bit = STATE << 1; bit != 0; bit <<= 1) {
		int expected = -EINVAL;

		if ((bit & rule->optional) != 0)
			expected = bit == ALT ? -EOPNOTSUPP : 0;
		assert_modify(rule->from, rule->to, least ^ (int)bit, expected);
	}
}

static void
check_pair(const struct rule *rules, size_t count, enum ibv_qp_state from, enum ibv_qp_state to)
{
	const struct rule bare = {from, to, 0, 0}, *rule = NULL;

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		rule = &bare;
	for (size_t i = 0; i < count; i++)
		if (rules[i].from == from && rules[i].to == to)
			rule = &rules[i];

	if (rule != NULL) {
		check_rule(rule);
	} else {
		assert_modify(from, to, STATE, -EINVAL);
		assert_contains(prdma_last_error(), "cannot go from");
	}
}

/* The table does not depend on whether a QP of the type can be created. */
static void
check_table(enum ibv_qp_type type, const struct rule *rules, size_t count)
{
	qp->ibv.qp_type = type;
	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++)
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_UNKNOWN; to++)
			check_pair(rules, count, from, to);
}

Test(core_qp_state, every_transition_and_mask_of_rc)
{
	check_table(IBV_QPT_RC, rc_rules, RTE_DIM(rc_rules));
}

Test(core_qp_state, every_transition_and_mask_of_uc)
{
	check_table(IBV_QPT_UC, uc_rules, RTE_DIM(uc_rules));
}

Test(core_qp_state, every_transition_and_mask_of_ud)
{
	check_table(IBV_QPT_UD, ud_rules, RTE_DIM(ud_rules));
}

Test(core_qp_state, a_refusal_spells_out_the_bits)
{
	struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_INIT);

	assert_refused(prdma_modify_qp(qp, &attr, STATE | PKEY), EINVAL,
		       "RESET to INIT needs IBV_QP_ACCESS_FLAGS|IBV_QP_PORT");
	assert_refused(prdma_modify_qp(qp, &attr, STATE | RC_INIT | QKEY | 1 << 30), EINVAL,
		       "does not take IBV_QP_QKEY|0x40000000");
	assert_refused(prdma_modify_qp(qp, &attr, -1), EINVAL, "does not take IBV_QP_CUR_STATE|");
	attr.qp_state = 1000;
	assert_refused(prdma_modify_qp(qp, &attr, STATE), EINVAL, "from RESET to unknown");
}

static void
go_to(enum ibv_qp_state state, int mask)
{
	const struct ibv_qp_attr attr = valid_qp_attr(state);

	assert_ok(prdma_modify_qp(qp, &attr, STATE | mask));
}

#define ASSERT_SAME(member) cr_assert_eq(attr.member, given.member)

Test(core_qp_state, attributes_add_up_until_a_reset_forgets_them)
{
	const struct ibv_qp_attr given = valid_qp_attr(IBV_QPS_RTS);
	struct ibv_qp_attr attr;

	go_to(IBV_QPS_INIT, RC_INIT);
	go_to(IBV_QPS_RTR, RC_RTR);
	go_to(IBV_QPS_RTS, RC_RTS);
	assert_ok(prdma_query_qp(qp, &attr));
	ASSERT_SAME(qp_state);
	ASSERT_SAME(qp_access_flags);
	ASSERT_SAME(pkey_index);
	ASSERT_SAME(port_num);
	ASSERT_SAME(ah_attr.grh.hop_limit);
	ASSERT_SAME(path_mtu);
	ASSERT_SAME(dest_qp_num);
	ASSERT_SAME(rq_psn);
	ASSERT_SAME(max_dest_rd_atomic);
	ASSERT_SAME(min_rnr_timer);
	ASSERT_SAME(sq_psn);
	ASSERT_SAME(max_rd_atomic);
	ASSERT_SAME(retry_cnt);
	ASSERT_SAME(rnr_retry);
	ASSERT_SAME(timeout);
	cr_assert_eq(attr.cur_qp_state, IBV_QPS_RTS);
	cr_assert_eq(attr.qkey, 0, "no mask named it");

	go_to(IBV_QPS_RESET, 0);
	assert_ok(prdma_query_qp(qp, &attr));
	cr_assert(attr.port_num == 0 && attr.dest_qp_num == 0 && attr.timeout == 0);
	cr_assert_eq(attr.cap.max_recv_wr, 4);
}

static void
assert_changes_nothing(enum ibv_qp_state from, const struct ibv_qp_attr *attr, int mask, int error,
		       const char *words)
{
	struct ibv_qp_attr before;

	force_state(from);
	memcpy(&before, &qp->attr, sizeof(before));
	assert_refused(prdma_modify_qp(qp, attr, STATE | mask), error, words);
	cr_assert_arr_eq(&before, &qp->attr, sizeof(before));
	cr_assert_eq(toy_qp_of(qp)->state, from);
}

/* On the way from one state to the next, "good" is taken and "bad" is not. */
#define ASSERT_BOUND(from, to, member, good, bad, words)                               \
	do {                                                                           \
		struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_##to);                 \
		attr.member = (bad);                                                   \
		assert_changes_nothing(IBV_QPS_##from, &attr, RC_##to, EINVAL, words); \
		attr.member = (good);                                                  \
		assert_ok(prdma_modify_qp(qp, &attr, STATE | RC_##to));                \
	} while (0)

Test(core_qp_state, each_value_is_held_to_its_bounds)
{
	ASSERT_BOUND(RESET, INIT, port_num, 1, 0, "no port 0");
	ASSERT_BOUND(RESET, INIT, port_num, 2, 3, "no port 3");
	ASSERT_BOUND(RESET, INIT, pkey_index, TOY_PKEYS - 1, TOY_PKEYS, "pkey_index is 2");
	ASSERT_BOUND(RESET, INIT, qp_access_flags, 0xf, 1U << 31, "qp_access_flags");
	ASSERT_BOUND(INIT, RTR, path_mtu, IBV_MTU_256, 0, "path_mtu is 0");
	ASSERT_BOUND(INIT, RTR, path_mtu, IBV_MTU_4096, IBV_MTU_4096 + 1, "path_mtu is 6");
	ASSERT_BOUND(INIT, RTR, dest_qp_num, 0xffffff, 0x1000000, "dest_qp_num");
	ASSERT_BOUND(INIT, RTR, min_rnr_timer, 31, 32, "min_rnr_timer is 32");
	ASSERT_BOUND(INIT, RTR, max_dest_rd_atomic, 16, 17, "max_qp_rd_atom of 16");
	ASSERT_BOUND(INIT, RTR, ah_attr.port_num, 1, 2, "ah_attr.port_num is 2");
	ASSERT_BOUND(RTR, RTS, max_rd_atomic, 8, 9, "max_qp_init_rd_atom of 8");
	ASSERT_BOUND(RTR, RTS, timeout, 31, 32, "timeout is 32");
	ASSERT_BOUND(RTR, RTS, retry_cnt, 7, 8, "retry_cnt is 8");
	ASSERT_BOUND(RTR, RTS, rnr_retry, 7, 8, "rnr_retry is 8");
}

Test(core_qp_state, the_path_mtu_is_held_to_the_qps_own_port)
{
	struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_INIT);

	attr.port_num = attr.ah_attr.port_num = 2;
	assert_ok(prdma_modify_qp(qp, &attr, STATE | RC_INIT));
	attr.qp_state = IBV_QPS_RTR;
	attr.port_num = 1; /* not in the mask */
	attr.path_mtu = IBV_MTU_2048;
	assert_refused(prdma_modify_qp(qp, &attr, STATE | RC_RTR), EINVAL,
		       "path_mtu is 2048, over the port's active_mtu of 1024");
	attr.path_mtu = IBV_MTU_1024;
	assert_ok(prdma_modify_qp(qp, &attr, STATE | RC_RTR));
}

Test(core_qp_state, psns_keep_their_low_24_bits)
{
	struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_RTR);

	go_to(IBV_QPS_INIT, RC_INIT);
	attr.rq_psn = attr.sq_psn = 0xfedcba98;
	assert_ok(prdma_modify_qp(qp, &attr, STATE | RC_RTR));
	attr.qp_state = IBV_QPS_RTS;
	assert_ok(prdma_modify_qp(qp, &attr, STATE | RC_RTS));
	assert_ok(prdma_query_qp(qp, &attr));
	cr_assert(attr.rq_psn == 0xdcba98 && attr.sq_psn == 0xdcba98);
}

Test(core_qp_state, a_wrong_current_state_or_an_armed_path_changes_nothing)
{
	struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_RTS);

	attr.cur_qp_state = IBV_QPS_SQD;
	attr.path_mig_state = IBV_MIG_REARM;
	assert_changes_nothing(IBV_QPS_RTS, &attr, CUR | ACCESS, EINVAL, "cur_qp_state is SQD");
	assert_changes_nothing(IBV_QPS_RTS, &attr, MIG | ACCESS, EOPNOTSUPP, "alternate paths");
}

Test(core_qp_state, a_failure_in_the_driver_changes_nothing)
{
	static const enum toy_hook hooks[] = {TOY_QUERY_QP, TOY_QUERY_PORT, TOY_MODIFY_QP};
	const struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_RTR);

	for (unsigned int i = 0; i < RTE_DIM(hooks); i++) {
		toy.error[hooks[i]] = EIO;
		assert_changes_nothing(IBV_QPS_INIT, &attr, RC_RTR, EIO, "told to fail");
		toy.error[hooks[i]] = 0;
	}
}

static void
fail_just_before_the_modify(enum toy_hook hook)
{
	if (hook == TOY_MODIFY_QP)
		toy_qp_of(qp)->state = IBV_QPS_ERR;
}

Test(core_qp_state, a_qp_that_fails_meanwhile_is_judged_by_its_new_state)
{
	const struct ibv_qp_attr attr = valid_qp_attr(IBV_QPS_RTS);

	toy.observe = fail_just_before_the_modify;
	force_state(IBV_QPS_RTR);
	assert_refused(prdma_modify_qp(qp, &attr, STATE | RC_RTS), EINVAL, "from ERR to RTS");
	force_state(IBV_QPS_RTS);
	go_to(IBV_QPS_RESET, 0);
	cr_assert_eq(toy_qp_of(qp)->state, IBV_QPS_RESET);
}
