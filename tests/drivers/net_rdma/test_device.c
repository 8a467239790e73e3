/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Making and destroying devices. */

#include <math.h>
#include <stdio.h>

#include <rte_ethdev.h>

#include "sim/script.h"
#include "support/alloc_faults.h"
#include "support/log.h"

static void
start(void)
{
	sim_start(1);
	sim_add_port(2);
}

TestSuite(net_device, .init = start, .fini = endpoints_stop, .timeout = 60);

#define GOOD "port=0,addr=192.0.2.1/24"
#define FOUR(text) text text text text
#define SIXTEEN(text) FOUR(FOUR(text))

Test(net_device, each_bad_devarg_gets_one_line_with_cause_and_remedy)
{
	static const struct {
		const char *devargs;
		int error;
		const char *words;
	} cases[] = {
		{NULL, EINVAL, "no port: add port="},
		{"", EINVAL, "no port: add port="},
		{"port=0", EINVAL, "no address: add one"},
		{"port=0,addr=192.0.2.1", EINVAL, "as in 192.0.2.1/24"},
		{"port=0,addr=192.0.2.1/33", EINVAL, "prefix length"},
		{"port=0,addr=192.0.2/24", EINVAL, "addr=192.0.2/24: give"},
		{"port=0,addr=224.0.0.1/24", EINVAL, "unicast"},
		{"port=7,addr=192.0.2.1/24", ENODEV,
		 "no port \"7\": choose from 0 (net_ring_sim0)"},
		{"port=65536,addr=192.0.2.1/24", ENODEV, "no port \"65536\""},
		{"port=eth\n0,addr=192.0.2.1/24", ENODEV, "no port \"eth?0\""},
		{GOOD ",lane=2", EINVAL, "unknown key \"lane\": try lanes, lid, late_ack, or"},
		{GOOD ",lanes", EINVAL, "write lanes=VALUE"},
		{GOOD ",lanes=", EINVAL, "write lanes=VALUE"},
		{GOOD ",lanes=0", EINVAL, "from 1 to 64"},
		{GOOD ",lanes=-1", EINVAL, "from 1 to 64"},
		{GOOD ",lanes=2x", EINVAL, "from 1 to 64"},
		{GOOD ",lanes=4294967297", EINVAL, "from 1 to 64"},
		{GOOD ",lanes=1,lanes=2", EINVAL, "given twice"},
		{GOOD ",lanes=3", EINVAL, "over its 2 pairs of queues: lower it"},
		{GOOD ",mtu=300", EINVAL, "from 352 to 9216"},
		{GOOD ",force_mtu=1", EINVAL, "add mtu="},
		{GOOD ",mbufs=100", EINVAL, "give at least 1152, or lower rxd and txd"},
		{GOOD ",mbufs=1000000", ENOMEM, "give the EAL more with -m"},
		{GOOD ",drop_rx=101", EINVAL, "from 0 to 100"},
		{GOOD ",drop_tx=nan", EINVAL, "from 0 to 100"},
		{GOOD ",mac=ff:ff:ff:ff:ff:ff", EINVAL, "unicast"},
		{GOOD ",addr=2001:db8::1/129", EINVAL, "2001:db8::1/64"},
		{GOOD ",addr=2001:db8::1/", EINVAL, "prefix length"},
		{GOOD ",addr=fe80::1%eth0/64", EINVAL, "prefix length"},
		{GOOD ",addr=192.0.2.2/24@", EINVAL, "for a VLAN add @1 to @4094"},
		{GOOD ",addr=192.0.2.2/24@0", EINVAL, "for a VLAN add @1 to @4094"},
		{GOOD ",addr=192.0.2.2/24@4095", EINVAL, "for a VLAN add @1 to @4094"},
		{GOOD ",addr=192.0.2.2@7/24", EINVAL, "for a VLAN add @1 to @4094"},
		{GOOD ",addr=ff02::1/64", EINVAL, "unicast"},
		{GOOD ",addr=::/0", EINVAL, "unicast"},
		{GOOD ",addr=192.0.2.1/25@7", EINVAL, "given twice: keep one"},
		{GOOD ",gateway=192.0.2.254/24", EINVAL, "as in 192.0.2.254"},
		{GOOD ",gateway=198.51.100.1", EINVAL, "in the subnet of an addr"},
		{GOOD ",gateway=fe80::1", EINVAL, "in the subnet of an addr"},
		{GOOD ",gateway=192.0.2.1", EINVAL, "that is our own address"},
		{GOOD SIXTEEN(",gateway=192.0.2.9") ",gateway=192.0.2.9", EINVAL,
		 "gateway is given more than 16 times"},
		{GOOD SIXTEEN(",seed=1,seed=1"), EINVAL, "write up to 32 of key=value"},
		{GOOD ",neighbour=192.0.2.9", EINVAL, "as in 192.0.2.9@02:00:00:00:00:09"},
		{GOOD ",neighbour=192.0.2.9@02:00", EINVAL, "as in 192.0.2.9@02:00:00:00:00:09"},
		{GOOD ",neighbour=192.0.2.9@ff:ff:ff:ff:ff:ff", EINVAL, "is not unicast"},
		{GOOD ",neighbour=198.51.100.1@02:00:00:00:00:09", ENETUNREACH,
		 "none of the port's subnets"},
		{GOOD ",icrc=off", EINVAL, "give check, ignore or absent"},
		{GOOD ",max_mcast_grp=0", EINVAL, "from 1 to 65536"},
		{GOOD ",vlan=7", EINVAL, "try one from doc/reference/devargs.md"},
		{GOOD ",max_qps=7", EINVAL, "try max_qp, max_qp_wr, max_qp_rd_atom, or one"},
		{GOOD ",arp=1", EINVAL, "give on, watch or off"},
		{GOOD ",isolate=on", ENOSYS, "cannot isolate it"},
		{GOOD ",embed=1,isolate=on", EINVAL, "leave out isolate"},
		{GOOD ",embed=1,serve=x", EINVAL, "leave out embed"},
		{GOOD ",pool=none", ENOENT, "no mempool named \"none\""},
		{GOOD ",pool=sim,mbufs=9999", EINVAL, "leave out mbufs"},
		{GOOD ",pool=sim,mtu=9000", EINVAL, "enlarge it, or lower mtu"},
		{GOOD ",port=1", EINVAL, "no address: add one after port=1"},
		{GOOD "," GOOD, EBUSY, "has a prdma device already"},
		{GOOD ",lanes=33," GOOD ",lanes=32", EINVAL, "65 lanes in all"},
		{GOOD FOUR(",port=0,port=0"), EINVAL, "at most 8 ports"},
		{GOOD ",name=a/b", EINVAL, "cannot name a device"},
		{GOOD ",name=%s%s%n", EINVAL, "cannot name a device"},
	};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		const char *ours;

		log_clear();
		expect_null(prdma_net_create(cases[i].devargs), cases[i].error, cases[i].words);
		ours = strstr(log_text(), "prdma: ");
		cr_assert(ours != NULL && strchr(ours, '\n')[1] == '\0', "%s", log_text());
	}
}

Test(net_device, a_port_that_cannot_carry_the_mtu_is_refused)
{
	struct prdma_device *dev;

	cr_assert_eq(rte_dev_probe("net_memif0,role=server,socket=prdma-test-mtu"), 0);
	expect_null(prdma_net_create("port=net_memif0,addr=192.0.2.1/24,mtu=4200"), EINVAL,
		    "mtu=4200 is over the 1500 that it carries: lower it, or add force_mtu=1");
	dev = prdma_net_create("port=net_memif0,addr=192.0.2.1/24,mtu=4200,force_mtu=1");
	cr_assert_not_null(dev, "%s", prdma_last_error());
	cr_assert_eq(prdma_net_destroy(dev), 0);
}

Test(net_device, a_port_serves_one_device_at_a_time)
{
	struct prdma_device *dev = prdma_net_create("port=net_ring_sim0,addr=192.0.2.1/24");

	cr_assert_str_eq(prdma_device_name(dev), "prdma0");
	expect_null(prdma_net_create(GOOD), EBUSY, "has a prdma device already");
	cr_assert_eq(prdma_net_destroy(dev), 0);

	cr_assert_eq(rte_eth_dev_start(0), 0);
	expect_null(prdma_net_create(GOOD), EBUSY, "stop the port first");
	cr_assert_eq(rte_eth_dev_stop(0), 0);
	cr_assert_eq(prdma_net_destroy(prdma_net_create(GOOD)), 0);
}

Test(net_device, the_path_mtu_follows_the_ports)
{
	static const unsigned int cases[][2] = {{352, IBV_MTU_256},
						{1500, IBV_MTU_1024},
						{4191, IBV_MTU_2048},
						{4192, IBV_MTU_4096},
						{9000, IBV_MTU_4096}};

	for (unsigned int i = 0; i < RTE_DIM(cases); i++) {
		struct prdma_device *dev;
		struct ibv_port_attr attr;
		char devargs[64];

		snprintf(devargs, sizeof(devargs), GOOD ",mtu=%u", cases[i][0]);
		dev = prdma_net_create(devargs);
		cr_assert_eq(prdma_query_port(dev, 1, &attr), 0);
		cr_assert(attr.active_mtu == cases[i][1] && attr.state == IBV_PORT_ACTIVE);
		prdma_net_destroy(dev);
	}

	a = endpoint_open(sim_add_node(1, "mtu=1500"), NULL);
	a->attr.path_mtu = IBV_MTU_4096;
	expect_refusal(endpoint_try_rtr(a, 0, 17), EINVAL, "over the port's active_mtu of 1024");
}

/* Returns false at the first failure, leaving the rest to the closing of the device. */
static bool
build_everything(struct node *node)
{
	struct prdma_qp_init_attr init = {.qp_type = IBV_QPT_RC, .cap = {4096, 8, 1, 1}};
	struct ibv_qp_attr attr = {
		IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_256, .max_dest_rd_atomic = 2,
		.ah_attr = {{gid_of("192.0.2.9")}, .is_global = 1, .port_num = 1}};
	struct prdma_qp *qp;

	if ((node->dev = prdma_net_create(GOOD ",lanes=2,mbufs=2900")) == NULL ||
	    (node->ctx = prdma_open_device(node->dev, NULL)) == NULL ||
	    (node->pd = prdma_alloc_pd(node->ctx)) == NULL)
		return false;
	/* Enough to grow the table of keys. */
	for (unsigned int i = 0; i < 34; i++)
		if (prdma_reg_mr(node->pd, &attr, sizeof(attr), 0) == NULL)
			return false;
	init.send_cq = init.recv_cq =
		prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = 8});
	if (init.send_cq == NULL || (qp = prdma_create_qp(node->pd, &init)) == NULL)
		return false;
	prdma_modify_qp(qp, &attr,
			IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	return prdma_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				       IBV_QP_MIN_RNR_TIMER) == 0;
}

Test(net_device, failing_each_allocation_in_turn_leaks_nothing)
{
	long live = alloc_live();
	unsigned int nth = 0;
	bool built;

	do {
		struct node node = {0};

		alloc_fail_nth(++nth);
		built = build_everything(&node);
		alloc_fail_nth(0);
		cr_assert_neq(built, alloc_fault_fired(), "allocation %u", nth);
		if (!built)
			expect_null(NULL, ENOMEM, "no memory for");
		cr_assert(node.ctx == NULL || prdma_close_device(node.ctx) == 0);
		cr_assert(node.dev == NULL || prdma_net_destroy(node.dev) == 0);
		cr_assert_eq(alloc_live(), live, "allocation %u", nth);
	} while (!built);
	cr_assert_gt(nth, 50);
}

Test(net_device, objects_outlive_their_destroyed_device)
{
	struct node *node = sim_add_node(1, "name=early");
	struct prdma_device *dev = node->dev;
	struct ibv_port_attr port;
	struct ibv_wc wc;

	a = endpoint_open(node, NULL);
	endpoint_connect_to(a, 2, 17);
	post(a, request(a, a, IBV_WR_SEND, 8));
	node->dev = NULL;
	cr_assert_eq(prdma_net_destroy(dev), 0);
	cr_assert_not_null(strstr(log_text(), "early: leaked qp 17, owned by"));

	cr_assert(prdma_poll_cq(a->cq, 1, &wc) == 1 && wc.status == IBV_WC_WR_FLUSH_ERR);
	expect_cause(a, "its device was destroyed");
	cr_assert_eq(prdma_poll_lane(dev, 0), 0);
	cr_assert(prdma_query_port(dev, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
	expect_null(prdma_alloc_pd(node->ctx), ENODEV, "not registered");
	expect_refusal(prdma_net_destroy(dev), ENODEV, "not registered");
}

Test(net_device, a_pool_waits_for_mbufs_that_a_peer_still_holds)
{
	struct node *node = sim_add_node(1, "");
	long live;
	void *held;

	a = endpoint_open(node, NULL);
	endpoint_connect_to(a, 2, 17);
	node->tx_blocked = true;
	sim_step();
	cr_assert_eq(rte_ring_dequeue(node->tx[0], &held), 0);
	prdma_close_device(node->ctx);
	prdma_net_destroy(node->dev);
	node->ctx = NULL;
	node->dev = NULL;

	live = alloc_live();
	rte_pktmbuf_free(held);
	prdma_net_destroy(prdma_net_create(GOOD));
	cr_assert_eq(alloc_live(), live - 1);
}

static void
count_frame(void *counts, const struct prdma_frame *frame)
{
	if (frame->length >= 58 && frame_icrc_holds(frame->data))
		((unsigned int *)counts)[frame->direction]++;
}

Test(net_device, injected_loss_is_counted_and_captures_show_the_rest)
{
	unsigned int counts[2] = {0};
	uint64_t sent, lost;

	a = endpoint_open(sim_add_node(2, "drop_tx=2.5"), NULL);
	b = endpoint_open(sim_add_node(1, ""), NULL);
	endpoints_connect(a, b);
	prdma_add_tap(a->node->dev, 1, count_frame, counts);
	for (unsigned int i = 0; i < 5; i++) {
		post(a, request(a, b, IBV_WR_RDMA_WRITE, BUFFER_SIZE));
		expect_completion(a, IBV_WC_SUCCESS);
	}
	sent = node_stat(a->node, "sent_pkts");
	lost = node_stat(a->node, "drop_injected_tx");
	cr_assert(lost > sent * 0.02 && lost < sent * 0.03, "%lu of %lu", lost, sent);
	cr_assert_eq(counts[PRDMA_TX], sent - lost);
	expect_stat(a->node, "rcvd_pkts", counts[PRDMA_RX]);

	cr_assert_eq(prdma_net_set_loss(a->node->dev, 1, 100, 0), 0);
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	expect_completion(a, IBV_WC_RETRY_EXC_ERR);
	cr_assert_geq(node_stat(a->node, "drop_injected_rx"), 8);
	expect_refusal(prdma_net_set_loss(a->node->dev, 1, NAN, 0), EINVAL, "from 0 to 100");
	expect_refusal(prdma_net_set_loss(a->node->dev, 2, 0, 0), EINVAL, "no port 2");
}

Test(net_device, the_only_partition_is_the_default)
{
	struct prdma_device *dev = sim_add_node(1, "")->dev;
	__be16 pkey = 0;

	cr_assert(prdma_query_pkey(dev, 1, 0, &pkey) == 0 && pkey == 0xffff);
	expect_refusal(prdma_query_pkey(dev, 1, 1, &pkey), EINVAL, "no P_Key 1");
}

Test(net_device, the_manual_explains_every_counter)
{
	static char manual[16384];
	FILE *file = fopen(TEST_DATA_DIR "/../../doc/reference/counters.md", "r");
	struct prdma_stat stats[128];
	struct prdma_device *dev = sim_add_node(1, "")->dev;
	int count = prdma_query_port_stats(dev, 1, stats, RTE_DIM(stats));

	count += prdma_query_port_stats(dev, PRDMA_WHOLE_DEVICE, stats + count,
					RTE_DIM(stats) - count);
	cr_assert(file != NULL && fread(manual, 1, sizeof(manual) - 1, file) != 0);
	fclose(file);
	cr_assert(count > 0 && count <= (int)RTE_DIM(stats));
	for (int i = 0; i < count; i++) {
		char quoted[64];

		snprintf(quoted, sizeof(quoted), "`%s`", stats[i].name);
		cr_expect(strstr(manual, quoted) != NULL || (stats[i].flags & PRDMA_STAT_PMD) != 0,
			  "%s", quoted);
	}
}
