/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>

#include "sim/endpoint.h"

static struct prdma_cm_event
next_event(struct prdma_cm_channel *channel, enum rdma_cm_event_type type)
{
	uint64_t end = sim.now + SECONDS(2);
	struct prdma_cm_event event;

	while (prdma_cm_get_event(channel, &event, sizeof(event)) != 0) {
		cr_assert_lt(sim.now, end, "no %s", prdma_cm_event_str(type));
		sim_run_for(MICROSECONDS(200));
	}
	cr_assert_eq(event.event, type, "%s: %s", prdma_cm_event_str(event.event), event.reason);
	return event;
}

static void
give_qp(struct prdma_cm_id *id, struct node *node)
{
	struct prdma_cq *cq = prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = 4});
	struct prdma_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {2, 2, 1, 1}};

	cr_assert_not_null(prdma_cm_create_qp(id, node->pd, &attr), "%s", prdma_last_error());
}

Test(cm_connect, a_connection_is_made_and_ended)
{
	struct sockaddr_in address = {AF_INET, htons(7471), {inet_addr("192.0.2.2")}};
	struct prdma_cm_channel *channels[2];
	struct prdma_cm_id *client, *server;

	sim_start(1);
	channels[0] = prdma_cm_create_channel(sim_add_node(1, "mad=1,mtu=4200")->ctx);
	channels[1] = prdma_cm_create_channel(sim_add_node(1, "mad=1,mtu=1500")->ctx);
	server = prdma_cm_create_id(channels[1], RDMA_PS_TCP, NULL);
	cr_assert_eq(prdma_cm_bind_addr(server, (struct sockaddr *)&address), 0);
	cr_assert_eq(prdma_cm_listen(server, 0), 0);

	client = prdma_cm_create_id(channels[0], RDMA_PS_TCP, NULL);
	cr_assert_eq(prdma_cm_resolve_addr(client, NULL, (struct sockaddr *)&address, 1000), 0);
	next_event(channels[0], RDMA_CM_EVENT_ADDR_RESOLVED);
	give_qp(client, &sim.nodes[0]);
	cr_assert_eq(prdma_cm_connect(client, NULL), 0);
	server = next_event(channels[1], RDMA_CM_EVENT_CONNECT_REQUEST).id;
	give_qp(server, &sim.nodes[1]);
	cr_assert_eq(prdma_cm_accept(server, NULL), 0, "%s", prdma_last_error());
	next_event(channels[0], RDMA_CM_EVENT_ESTABLISHED);
	next_event(channels[1], RDMA_CM_EVENT_ESTABLISHED);

	cr_assert_eq(prdma_cm_disconnect(client), 0);
	next_event(channels[1], RDMA_CM_EVENT_DISCONNECTED);
	next_event(channels[0], RDMA_CM_EVENT_DISCONNECTED);
	next_event(channels[0], RDMA_CM_EVENT_TIMEWAIT_EXIT);

	for (uint32_t size = 100; size < 200000; size *= 10) {
		struct prdma_probe_attr attr = {
			.port = 1, .peer = gid_of("192.0.2.2"), .payload = size};
		struct prdma_probe *probe = prdma_start_probe(sim.nodes[0].ctx, &attr);
		struct prdma_probe_result result;

		sim_settle();
		cr_assert_eq(prdma_probe_result(probe, &result, sizeof(result)), 0, "%u: %s", size,
			     prdma_last_error());
		cr_assert_eq(prdma_free_probe(probe), 0);
	}
	sim_stop();
}
