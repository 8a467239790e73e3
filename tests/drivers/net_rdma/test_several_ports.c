/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Nodes 0 and 1 are the two ports of one device, and node 2 is another host. */

#include "drivers/net_rdma/frames.h"
#include "lib/cm/side.h"
#include "sim/script.h"
#include "verbs/driver.h"

enum {
	LANES = 2
};

static struct node *const first = &sim.nodes[0], *const second = &sim.nodes[1],
			  *const other = &sim.nodes[2];

static void
set_up(void)
{
	sim_start(1);
	sim_add_two_port_node(LANES, "");
	sim_add_node(1, "");
}

TestSuite(several_ports, .init = set_up, .fini = endpoints_stop, .timeout = 60);

static int
name_port(struct endpoint *end, uint8_t port)
{
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = port};
	int mask = end->type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;

	return prdma_modify_qp(end->qp, &attr,
			       IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | mask);
}

Test(several_ports, each_has_its_own_addresses_lanes_and_counters)
{
	struct ibv_device_attr device;
	struct prdma_lane_status lane;
	union ibv_gid gid;

	cr_assert_eq(prdma_query_device(first->dev, &device), 0);
	cr_assert_eq(device.phys_port_cnt, 2);
	cr_assert_eq(prdma_lane_count(first->dev), 2 * LANES);
	cr_assert_eq(prdma_query_lane(first->dev, LANES, &lane, sizeof(lane)), 0);
	cr_assert_eq(lane.port, 2);
	cr_assert_eq(prdma_query_gid(first->dev, 2, 0, &gid), 0);
	cr_assert_eq(gid.raw[15], 2);

	a = endpoint_open(second, NULL);
	b = endpoint_open(other, NULL);
	endpoints_connect(a, b);
	expect_traffic(a, b);
	expect_stat(first, "sent_pkts", 0);
	expect_stat(second, "sent_pkts", endpoint_stat(a, "sent_pkts"));
}

Test(several_ports, one_cq_and_one_region_serve_both)
{
	a = endpoint_open(first, NULL);
	b = endpoint_open(second, &(struct prdma_qp_init_attr){.send_cq = a->cq});
	endpoints_connect(a, b);
	fill(a->memory, 5000, 1);
	post_receive(b, 0, 5000);
	post(a, request(a, b, IBV_WR_SEND, 5000));
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	cr_assert_eq(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	cr_assert_arr_eq(b->memory, a->memory, 5000);
}

Test(several_ports, qps_are_spread_over_the_lanes_of_their_port)
{
	unsigned int on_lane[2 * LANES] = {0};

	for (unsigned int i = 0; i < 4 * LANES; i++) {
		a = endpoint_open(first, NULL);
		cr_assert_eq(name_port(a, 1 + i % 2), 0);
		cr_assert_eq(prdma_qp_lane(a->qp) / LANES, i % 2);
		on_lane[prdma_qp_lane(a->qp)]++;
	}
	for (unsigned int lane = 0; lane < 2 * LANES; lane++)
		cr_assert_eq(on_lane[lane], 2);
}

Test(several_ports, a_qp_moves_with_its_receives_while_it_is_in_init)
{
	a = endpoint_open(second, NULL);
	b = endpoint_open(other, NULL);
	cr_assert_eq(name_port(a, 1), 0);
	post_receive(a, 0, 8);
	endpoints_connect(a, b);
	post(b, request(b, a, IBV_WR_SEND, 8));
	expect_completion(a, IBV_WC_SUCCESS);

	endpoint_set_state(a, IBV_QPS_SQD);
	expect_refusal(prdma_modify_qp(a->qp, &(struct ibv_qp_attr){.port_num = 1}, IBV_QP_PORT),
		       EINVAL, "moves only in RESET or INIT");
}

Test(several_ports, what_ties_a_qp_to_a_port_is_named)
{
	union ibv_gid group = gid_of("239.1.1.1");

	a = endpoint_open(first, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_LANE, .lane = 1});
	expect_refusal(name_port(a, 2), EINVAL, "its lane 1 serves port 1, and it was made for");

	a = open_typed(first, IBV_QPT_UD);
	expect_refusal(prdma_attach_mcast(a->qp, &group), EINVAL, "modify it to INIT first");
	cr_assert_eq(name_port(a, 1), 0);
	cr_assert_eq(prdma_attach_mcast(a->qp, &group), 0);
	expect_refusal(name_port(a, 2), EINVAL, "attached to a group");

	endpoint_connect_to(a, 2, 0);
	a->attr.ah_attr.port_num = 2;
	expect_refusal(prdma_post_send(a->qp, datagram(a, endpoint_ah(a), 99, 8), NULL), EINVAL,
		       "the address handle is of port 2");
}

Test(several_ports, a_packet_does_not_cross_to_a_qp_of_the_other)
{
	a = open_ud(first, 0);
	b = aim(open_ud(other, 0), "192.0.2.2", 0);
	post_receive(a, 0, 100);
	post(b, datagram(b, endpoint_ah(b), prdma_qp_num(a->qp), 8));
	expect_completion(b, IBV_WC_SUCCESS);
	sim_settle();
	expect_no_completion(a);
	expect_stat(second, "drop_wrong_port", 1);
}

Test(several_ports, stopping_one_leaves_the_other_running)
{
	struct endpoint *near = endpoint_open(second, NULL), *far = endpoint_open(other, NULL);

	a = endpoint_open(first, NULL);
	b = endpoint_open(other, NULL);
	endpoints_connect(a, b);
	endpoints_connect(near, far);
	cr_assert_eq(prdma_net_stop_port(first->dev, 2), 0);
	post(near, request(near, far, IBV_WR_RDMA_WRITE, 100000));
	expect_traffic(a, b);
	expect_no_completion(near);
	cr_assert_eq(prdma_net_start_port(first->dev, 2), 0);
	expect_completion(near, IBV_WC_SUCCESS);
	expect_stat(second, "link_downed", 1);
	expect_stat(first, "link_downed", 0);
}

static void
connect_to_second_port(void)
{
	sim_start(1);
	side_open(&client, "addr=192.0.2.9/24");
	server.end.node = sim_add_two_port_node(1, "mad=1");
}

Test(several_ports_cm, a_listener_hears_both_ports, .init = connect_to_second_port,
     .fini = sides_stop)
{
	server.channel = prdma_cm_create_channel(server.end.node->ctx);
	side_listen(&server, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);
	for (uint8_t port = 1; port <= 2; port++) {
		const struct prdma_cm_event *request;

		side_resolve(&client, RDMA_PS_TCP, port == 1 ? "192.0.2.2" : "192.0.2.3",
			     SERVER_PORT);
		side_connect(&client, NULL);
		request = side_expect(&server, CONNECT_REQUEST);
		cr_assert_eq(route_of(request->id).port_num, port);
		cr_assert_eq(prdma_cm_reject(request->id, NULL, 0), 0);
		side_expect(&client, REJECTED);
		side_clear(&client);
	}
}

static void
open_with_a_gateway_on_the_first(void)
{
	sim_start(1);
	sim_add_two_port_node(1, "mad=1,addr=198.51.100.1/24,gateway=198.51.100.9");
	client.end = *endpoint_open(first, NULL);
	side_clear(&client);
	client.channel = prdma_cm_create_channel(first->ctx);
	side_open(&server, "");
}

Test(several_ports_cm, an_id_takes_the_nearest_port_which_needs_no_other_polled,
     .init = open_with_a_gateway_on_the_first, .fini = sides_stop)
{
	first->stopped = true;
	side_listen(&server, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);
	side_resolve(&client, RDMA_PS_TCP, "192.0.2.3", SERVER_PORT);
	cr_assert_eq(route_of(client.id).port_num, 2);
	side_connect(&client, NULL);
	side_expect(&server, CONNECT_REQUEST);

	prdma_port_removed(first->dev, 1);
	side_expect_nothing(&client);
	prdma_port_removed(first->dev, 2);
	side_expect_end(&client, DEVICE_REMOVAL, -ENODEV, "was unplugged");
	first->stopped = false;
}
