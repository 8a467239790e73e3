/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The rules that an application makes for its own port. With none, queue 0 gets everything. */

#include "mimic/nodes.h"
#include "ports/ethdev/steering.h"

enum {
	LANE = 2
};

static const struct rte_flow_attr second_group = {.group = 1, .ingress = 1};

TestSuite(qp_rules, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

/* As mlx5 needs: everything goes on to group 1, where queue 0 gets what no other rule takes. */
static void
add_jump(void)
{
	const struct rte_flow_item all[] = {{RTE_FLOW_ITEM_TYPE_ETH}, {RTE_FLOW_ITEM_TYPE_END}};
	const struct rte_flow_action jump[] = {
		{RTE_FLOW_ACTION_TYPE_JUMP, &(struct rte_flow_action_jump){1}},
		{RTE_FLOW_ACTION_TYPE_END}};
	const struct rte_flow_action first[] = {
		{RTE_FLOW_ACTION_TYPE_QUEUE, &(struct rte_flow_action_queue){0}},
		{RTE_FLOW_ACTION_TYPE_END}};
	const struct rte_flow_attr root = {.ingress = 1};
	const struct rte_flow_attr rest = {.group = 1, .priority = 1, .ingress = 1};
	struct rte_flow_error error;

	cr_assert_not_null(rte_flow_create(nic->id, &root, all, jump, &error));
	cr_assert_not_null(rte_flow_create(nic->id, &rest, all, first, &error));
}

static bool
traffic_is_handed_over(void)
{
	uint64_t before = node_stat(sim.nodes, "handed_over_pkts");

	expect_traffic(a, b);
	expect_traffic(b, a);
	return node_stat(sim.nodes, "handed_over_pkts") != before;
}

static void
expect_rules_to_steer(enum prdma_steer_by by, const struct rte_flow_attr *attr)
{
	for (unsigned int gid = GID_IPV4; gid <= GID_VLAN; gid++) {
		struct rte_flow_error error;
		struct rte_flow *rule;

		mimic_connect(LANE, gid);
		rule = prdma_net_steer_qp(a->qp, by, attr, LANE);
		cr_assert_not_null(rule, "%s", prdma_last_error());
		cr_assert_not(traffic_is_handed_over());
		cr_assert_eq(rte_flow_destroy(nic->id, rule, &error), 0);
		cr_assert(traffic_is_handed_over());
	}
}

Test(qp_rules, a_rule_by_number_takes_that_qp_alone)
{
	mimic_embed_devices(MIMIC_QUEUES);
	add_jump();
	expect_rules_to_steer(PRDMA_STEER_BY_QPN, &second_group);
	cr_assert_not_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_QPN, &second_group, LANE));
	mimic_connect(0, GID_VLAN);
	cr_assert_not(traffic_is_handed_over());
}

Test(qp_rules, a_rule_by_peer_needs_no_bth_item_and_takes_that_peer_alone)
{
	uint64_t before;

	steering_bth_item = RTE_FLOW_ITEM_TYPE_END;
	mimic_embed_devices(MIMIC_QUEUES);
	expect_rules_to_steer(PRDMA_STEER_BY_PEER, NULL);
	expect_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_QPN, NULL, LANE), ENOTSUP, "23.07");

	mimic_connect(LANE, GID_IPV4);
	cr_assert_not_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_PEER, NULL, LANE));
	before = nic->counts.to_queue[0];
	script_inject(roce_between("192.0.2.9", "192.0.2.1", ud_frame(7, TEST_QKEY, 8)));
	cr_assert_eq(nic->counts.to_queue[0], before + 1);
}

Test(qp_rules, a_ud_qp_is_steered_by_its_number)
{
	mimic_embed_devices(MIMIC_QUEUES);
	add_jump();
	a = open_ud(sim.nodes, LANE);
	expect_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_PEER, NULL, LANE), EINVAL, "is UD");
	cr_assert_not_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_QPN, &second_group, LANE));
	post_receive(a, 0, 64);
	script_inject(ud_frame(prdma_qp_num(a->qp), TEST_QKEY, 8));
	expect_completion(a, IBV_WC_SUCCESS);
	cr_assert_eq(nic->counts.to_queue[LANE], 1);
}

Test(qp_rules, each_refusal_says_why)
{
	mimic_embed_devices(MIMIC_QUEUES);
	expect_null(prdma_net_steer_qp(NULL, PRDMA_STEER_BY_QPN, NULL, 0), EINVAL, "qp");
	expect_null(
		prdma_net_steer_qp(endpoint_open(sim.nodes, NULL)->qp, PRDMA_STEER_BY_QPN, NULL, 0),
		EINVAL, "RTR");
	mimic_connect(LANE, GID_IPV4);
	expect_null(prdma_net_steer_qp(b->qp, PRDMA_STEER_BY_PEER, NULL, 0), EINVAL,
		    "not embedded");
	expect_null(prdma_net_steer_qp(a->qp, 7, NULL, 0), EINVAL, "prdma_steer_by");
	expect_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_QPN, NULL, 0), ENOTSUP,
		    "a BTH cannot be matched here");
	expect_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_PEER, NULL, MIMIC_QUEUES), ENOTSUP,
		    "no such queue");
	nic->habits.refusals = MIMIC_NO_RULES;
	expect_null(prdma_net_steer_qp(a->qp, PRDMA_STEER_BY_PEER, NULL, 0), ENOTSUP,
		    "no more rules");
	cr_assert(traffic_is_handed_over());
}
