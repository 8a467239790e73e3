/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A server, two clients and a watcher on threads of their own, while two more poll the lanes. */

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>

#include "lib/telemetry/client.h"
#include "side.h"

enum {
	LANES = 2,
	CLIENTS = 2,
	ROUNDS = 50,
};

static struct node *node;
static struct sockaddr address;
static atomic_bool stopping;
static atomic_uint served;

static void *
poll_lane(void *lane)
{
	while (!atomic_load(&stopping))
		if (prdma_poll_lane(node->dev, (uintptr_t)lane) == 0)
			sched_yield();
	return NULL;
}

static void *
watch(void *arg __rte_unused)
{
	while (!atomic_load(&stopping)) {
		json_decref(answer_to("/prdma/res/cm_id"));
		json_decref(answer_to("/prdma/res/qp"));
		json_decref(answer_to("/prdma/cm"));
		sched_yield();
	}
	return NULL;
}

static struct prdma_cm_event
sleep_for_event(struct prdma_cm_channel *channel)
{
	struct pollfd waiter = {prdma_cm_channel_fd(channel), POLLIN};
	struct prdma_cm_event event;

	while (prdma_cm_get_event(channel, &event, sizeof(event)) != 0)
		MUST(poll(&waiter, 1, 60000) != 1);
	return event;
}

static struct prdma_qp *
make_qp(struct prdma_cm_id *id, struct prdma_cq *cq, uint32_t lane)
{
	struct prdma_qp_init_attr attr = {
		PRDMA_QP_INIT_LANE, .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .lane = lane,
	};
	struct prdma_qp *qp = prdma_cm_create_qp(id, node->pd, &attr);

	MUST(qp == NULL);
	return qp;
}

static struct prdma_cq *
make_cq(void)
{
	return prdma_create_cq(node->ctx, &(struct prdma_cq_init_attr){.cqe = 16});
}

static void *
serve(void *channel)
{
	struct prdma_cq *cq = make_cq();

	while (atomic_load(&served) < CLIENTS * ROUNDS) {
		struct prdma_cm_event event = sleep_for_event(channel);

		if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
			prdma_cm_set_context(event.id, make_qp(event.id, cq, 0));
			MUST(prdma_cm_accept(event.id, NULL));
		} else if (event.event != RDMA_CM_EVENT_ESTABLISHED) {
			MUST(event.event != RDMA_CM_EVENT_DISCONNECTED);
			MUST(prdma_destroy_qp(event.context));
			MUST(prdma_cm_destroy_id(event.id));
			atomic_fetch_add(&served, 1);
		}
	}
	return NULL;
}

static void
write_nothing(struct prdma_qp *qp, struct prdma_cq *cq)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
	struct ibv_wc wc;

	MUST(prdma_post_send(qp, &wr, NULL));
	while (prdma_poll_cq(cq, 1, &wc) == 0)
		sched_yield();
	MUST(wc.status);
}

static void *
connect_often(void *lane)
{
	struct prdma_cm_channel *channel = prdma_cm_create_channel(node->ctx);
	struct prdma_cq *cq = make_cq();

	for (unsigned int i = 0; i < ROUNDS; i++) {
		struct prdma_cm_id *id = prdma_cm_create_id(channel, RDMA_PS_TCP, NULL);
		struct prdma_qp *qp;

		MUST(prdma_cm_resolve_addr(id, NULL, &address, 0));
		MUST(sleep_for_event(channel).event != RDMA_CM_EVENT_ADDR_RESOLVED);
		qp = make_qp(id, cq, (uintptr_t)lane);
		MUST(prdma_cm_connect(id, NULL));
		MUST(sleep_for_event(channel).event != RDMA_CM_EVENT_ESTABLISHED);
		write_nothing(qp, cq);
		if (i % 2 == 0) {
			MUST(prdma_cm_disconnect(id));
			MUST(sleep_for_event(channel).event != RDMA_CM_EVENT_DISCONNECTED);
		}
		MUST(prdma_cm_destroy_id(id));
		MUST(prdma_destroy_qp(qp));
	}
	return NULL;
}

/* Unlike the simulator's nodes, it keeps the real clock. */
static void
open_node(void)
{
	char devargs[64];

	sim_start(1);
	node = sim_add_port(LANES);
	snprintf(devargs, sizeof(devargs), "port=%u,lanes=%d,addr=192.0.2.1/24", node->port, LANES);
	node->dev = prdma_net_create(devargs);
	MUST(node->dev == NULL);
	node->ctx = prdma_open_device(node->dev, NULL);
	node->pd = prdma_alloc_pd(node->ctx);
}

Test(threads_cm, connections_come_and_go_beside_pollers, .fini = sim_stop, .timeout = 240)
{
	pthread_t users[CLIENTS + 1], others[LANES + 1];

	open_node();
	address = *address_of("192.0.2.1", SERVER_PORT);
	server.end.node = node;
	server.channel = prdma_cm_create_channel(node->ctx);
	side_listen(&server, RDMA_PS_TCP, "0.0.0.0", SERVER_PORT, 0);

	for (uintptr_t i = 0; i <= LANES; i++)
		MUST(pthread_create(&others[i], NULL, i < LANES ? poll_lane : watch, (void *)i));
	for (uintptr_t i = 0; i < CLIENTS; i++)
		MUST(pthread_create(&users[i], NULL, connect_often, (void *)i));
	MUST(pthread_create(&users[CLIENTS], NULL, serve, server.channel));
	for (unsigned int i = 0; i < RTE_DIM(users); i++)
		pthread_join(users[i], NULL);
	atomic_store(&stopping, true);
	for (unsigned int i = 0; i < RTE_DIM(others); i++)
		pthread_join(others[i], NULL);

	expect_cm_stat(&server, "established", 2 * CLIENTS * ROUNDS);
	expect_cm_stat(&server, "rejects_sent", 0);
	cr_assert_eq(prdma_res_count(node->dev, PRDMA_RES_CM_ID), 1);
}
