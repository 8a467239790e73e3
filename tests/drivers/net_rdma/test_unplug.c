/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Link events, and ports that are removed. */

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>

#include <rte_alarm.h>
#include <rte_dev.h>
#include <rte_eth_ring.h>

#include <prdma_cm.h>
#include <prdma_embed.h>

#include "device.h"
#include "mimic/nodes.h"
#include "support/alloc_faults.h"

enum {
	REQUESTS = 5
};

TestSuite(unplug, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

static int
next_event(struct prdma_async_event *event)
{
	struct prdma_context *ctx = sim.nodes->ctx;

	fcntl(prdma_async_fd(ctx), F_SETFL, O_NONBLOCK);
	if (prdma_get_async_event(ctx, event, sizeof(*event)) != 0)
		return -1;
	cr_assert_eq(prdma_ack_async_event(event), 0);
	return (int)event->event_type;
}

static struct prdma_async_event
expect_event(enum ibv_event_type type)
{
	struct prdma_async_event event;
	int got = next_event(&event);

	cr_assert_eq(got, (int)type, "%s, where %s is due",
		     got < 0 ? "nothing" : prdma_event_type_str(got), prdma_event_type_str(type));
	return event;
}

static void
expect_no_event(void)
{
	struct prdma_async_event event;

	cr_assert_eq(next_event(&event), -1, "%s", prdma_event_type_str(event.event_type));
}

/* Events of different objects come in no fixed order. */
static void
expect_end_of(const struct prdma_qp *qp)
{
	struct prdma_async_event event;
	int first = next_event(&event);

	if (first == IBV_EVENT_DEVICE_FATAL)
		event = expect_event(IBV_EVENT_QP_FATAL);
	else
		expect_event(IBV_EVENT_DEVICE_FATAL);
	cr_assert(event.event_type == IBV_EVENT_QP_FATAL && event.qp == qp);
	expect_no_event();
}

static enum ibv_port_state
port_state(uint8_t number)
{
	struct ibv_port_attr attr;

	cr_assert_eq(prdma_query_port(sim.nodes->dev, number, &attr), 0);
	return attr.state;
}

static void
unplug(struct mimic *port)
{
	mimic_unplug(port);
	mimic_await_interrupts();
}

static bool
is_listed(const struct prdma_device *dev)
{
	struct prdma_device *found = prdma_get_device(prdma_device_name(dev));

	if (found != NULL)
		prdma_put_device(found);
	return found != NULL;
}

static void
change_link(bool up)
{
	mimic_set_link(nic, up);
	mimic_await_interrupts();
	sim_step();
}

Test(unplug, a_change_of_link_is_told_by_the_next_poll)
{
	mimic_make_devices(2, "");
	mimic_connect(1, GID_IPV4);
	change_link(false);
	cr_assert_eq(expect_event(IBV_EVENT_PORT_ERR).port_num, 1);
	cr_assert_eq(port_state(1), IBV_PORT_DOWN);
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 100));
	expect_no_completion(a);
	change_link(true);
	expect_event(IBV_EVENT_PORT_ACTIVE);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_stat(a->node, "link_downed", 1);
	expect_no_event();
}

Test(unplug, the_only_port_takes_its_device_with_it)
{
	const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = RTE_BE16(7471)};
	struct prdma_cm_channel *channel;
	struct prdma_cm_event cm_event;
	struct prdma_cm_id *listener;

	nic->habits.kernel_has_addresses = true;
	mimic_make_devices(2, "mad=1");
	mimic_connect(1, GID_IPV4);
	channel = prdma_cm_create_channel(a->node->ctx);
	listener = prdma_cm_create_id(channel, RDMA_PS_TCP, NULL);
	cr_assert_eq(prdma_cm_bind_addr(listener, (const void *)&any), 0);
	cr_assert_eq(prdma_cm_listen(listener, 0), 0);
	nic->habits.is_paused = true;
	for (unsigned int i = 0; i < REQUESTS; i++) {
		struct rte_mbuf *mbuf = sim_frame(a->memory, 2048);
		struct ibv_send_wr *wr = request(a, b, IBV_WR_RDMA_WRITE, 0);

		cr_assert_eq(prdma_post_send_mbufs(a->qp, wr, &mbuf, NULL), 0);
		post_receive(a, 0, 8);
	}
	sim_settle();
	cr_assert_neq(mimic_held(nic), 0);

	unplug(nic);
	cr_assert(!nic->is_started && !is_listed(a->node->dev));
	cr_assert(rte_mempool_full(sim.pool));
	for (unsigned int i = 0; i < 2 * REQUESTS; i++)
		expect_completion(a, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(a);
	expect_cause(a, "its port was unplugged");
	expect_event(IBV_EVENT_PORT_ERR);
	expect_end_of(a->qp);
	cr_assert_eq(prdma_cm_get_event(channel, &cm_event, sizeof(cm_event)), 0);
	cr_assert(cm_event.event == RDMA_CM_EVENT_DEVICE_REMOVAL && cm_event.id == listener);
	cr_assert_not_null(strstr(cm_event.reason, "was unplugged"), "%s", cm_event.reason);

	post(a, request(a, b, IBV_WR_SEND, 8));
	expect_completion(a, IBV_WC_WR_FLUSH_ERR);
	expect_refusal(prdma_net_start_port(a->node->dev, 1), ENODEV, "has gone");
}

Test(unplug, the_memory_goes_with_the_last_user)
{
	long before = alloc_live();
	struct prdma_device *dev = prdma_net_create(mimic_devargs(2, "mad=1"));
	struct prdma_context *ctx = prdma_open_device(dev, NULL);
	struct prdma_pd *pd = prdma_alloc_pd(ctx);

	unplug(nic);
	cr_assert_eq(prdma_net_destroy(dev), 0);
	cr_assert_gt(alloc_live(), before);
	cr_assert_eq(prdma_dealloc_pd(pd), 0);
	cr_assert_eq(prdma_close_device(ctx), 0);
	cr_assert_eq(alloc_live(), before);
}

Test(unplug, a_stopped_port_is_found_missing_at_its_start)
{
	mimic_make_devices(1, "");
	cr_assert_eq(prdma_net_stop_port(sim.nodes->dev, 1), 0);
	unplug(nic);
	cr_assert(is_listed(sim.nodes->dev));
	cr_assert_eq(prdma_net_start_port(sim.nodes->dev, 1), -EIO);
	mimic_await_interrupts();
	cr_assert_not(is_listed(sim.nodes->dev));
}

static void
wait_for_test(void *semaphore)
{
	sem_wait(semaphore);
}

/* As an application does that handles hot-plugging itself. */
Test(unplug, a_closed_port_is_never_touched_though_its_id_is_reused)
{
	struct node *node = sim.nodes;
	struct rte_eth_dev_info info;
	struct prdma_device *heir;
	static sem_t resume;

	nic->habits.kernel_has_addresses = true;
	mimic_make_devices(MIMIC_QUEUES, "");
	sem_init(&resume, 0, 0);
	cr_assert_eq(rte_eal_alarm_set(1, wait_for_test, &resume), 0);
	cr_assert_eq(rte_eth_dev_info_get(nic->id, &info), 0);
	cr_assert_eq(rte_eth_dev_stop(nic->id), 0);
	cr_assert_eq(rte_dev_remove(info.device), 0);
	cr_assert_eq(rte_eth_from_rings("anew", node->rx, node->lanes, node->tx, node->lanes, 0),
		     nic->id);
	nic = mimic_adopt(node->port, 1);
	heir = prdma_net_create(mimic_devargs(1, "name=heir"));
	cr_assert_not_null(heir, "%s", prdma_last_error());
	sem_post(&resume);
	mimic_await_interrupts();
	cr_assert(!is_listed(node->dev) && is_listed(heir) && nic->is_started);
	unplug(nic);
	cr_assert_not(is_listed(heir));
	cr_assert_eq(prdma_net_destroy(heir), 0);
}

Test(unplug, one_port_of_two_takes_only_its_own_qps)
{
	struct node *first = sim.nodes, *peer = sim_add_node(1, ""), *second = sim_add_port(1);
	struct mimic *second_nic = mimic_adopt(second->port, 3);
	struct endpoint *lost, *lost_peer;
	char devargs[128];

	snprintf(devargs, sizeof(devargs),
		 "port=%u,addr=192.0.2.1/24,mad=0,port=%u,addr=192.0.2.3/24", first->port,
		 second->port);
	first->lanes = 1;
	sim_make_device(first, devargs);
	second->dev = first->dev;
	second->ctx = first->ctx;
	second->pd = first->pd;
	second->first_lane = 1;
	second->port_num = 2;
	endpoints_connect(a = endpoint_open(second, NULL), b = endpoint_open(peer, NULL));
	endpoints_connect(lost = endpoint_open(first, NULL), lost_peer = endpoint_open(peer, NULL));
	expect_traffic(lost, lost_peer);
	post_receive(lost, 0, 8);

	unplug(nic);
	expect_completion(lost, IBV_WC_WR_FLUSH_ERR);
	cr_assert_eq(expect_event(IBV_EVENT_PORT_ERR).port_num, 1);
	cr_assert_eq(expect_event(IBV_EVENT_QP_FATAL).qp, lost->qp);
	expect_no_event();
	cr_assert(port_state(1) == IBV_PORT_DOWN && port_state(2) == IBV_PORT_ACTIVE);
	cr_assert(is_listed(first->dev));
	expect_traffic(a, b);
	expect_traffic(b, a);

	unplug(second_nic);
	cr_assert_eq(expect_event(IBV_EVENT_PORT_ERR).port_num, 2);
	expect_end_of(a->qp);
	cr_assert_not(is_listed(first->dev));
}

/* Each thread polls a lane, and writes on a UC QP of that lane to a peer that never listens. */

enum {
	WRITERS = 2,
	RACES = 12,
};

static struct writer {
	pthread_t thread;
	struct endpoint *end;
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	unsigned int lane;
	uint64_t posted;
	_Atomic uint64_t completed;
	uint64_t misordered;
} writers[WRITERS];

TestSuite(threads_unplug, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 120);

static void *
write_until_flushed(void *arg)
{
	struct writer *writer = arg;
	bool is_flushed = false;
	struct ibv_wc wc;

	while (!is_flushed || writer->completed != writer->posted) {
		writer->wr.wr_id = writer->posted;
		if (!is_flushed && writer->posted - writer->completed < QUEUE_DEPTH / 2)
			writer->posted += prdma_post_send(writer->end->qp, &writer->wr, NULL) == 0;
		prdma_poll_lane(writer->end->node->dev, writer->lane);
		while (prdma_poll_cq(writer->end->cq, 1, &wc) == 1) {
			writer->misordered += wc.wr_id != writer->completed++;
			is_flushed |= wc.status != IBV_WC_SUCCESS;
		}
		sched_yield();
	}
	return NULL;
}

static void
await_writes(void)
{
	for (struct writer *writer = writers; writer < writers + WRITERS; writer++)
		for (uint64_t goal = writer->completed + 3; writer->completed < goal;)
			sched_yield();
}

static void
start_writers(void)
{
	static const struct mimic stopped_port;

	nic->habits.kernel_has_addresses = true;
	nic->habits.cabled = &stopped_port;
	sim_make_device(sim.nodes, mimic_devargs(WRITERS, "mad=1"));
	for (unsigned int lane = 0; lane < WRITERS; lane++) {
		struct writer *writer = &writers[lane];
		struct endpoint *end = endpoint_open(
			sim.nodes, &(struct prdma_qp_init_attr){PRDMA_QP_INIT_LANE, .lane = lane,
								.qp_type = IBV_QPT_UC});

		endpoint_connect_to(end, 1, SCRIPT_QPN);
		*writer = (struct writer){.end = end, .lane = lane, .sge = sge_at(end, 0, 3000)};
		writer->wr = *request(end, end, IBV_WR_RDMA_WRITE, 0);
		writer->wr.sg_list = &writer->sge;
	}
	for (struct writer *writer = writers; writer < writers + WRITERS; writer++)
		cr_assert_eq(pthread_create(&writer->thread, NULL, write_until_flushed, writer), 0);
	await_writes();
}

static void
expect_each_completed_once(void)
{
	struct ibv_wc wc;

	for (struct writer *writer = writers; writer < writers + WRITERS; writer++) {
		pthread_join(writer->thread, NULL);
		mimic_await_interrupts();
		cr_assert_eq(writer->misordered, 0);
		cr_assert_eq(prdma_poll_cq(writer->end->cq, 1, &wc), 0);
	}
}

Test(threads_unplug, restarts_and_removal_under_busy_lanes)
{
	start_writers();
	for (unsigned int i = 0; i < 3; i++) {
		mimic_set_link(nic, i % 2 != 0);
		cr_assert_eq(prdma_net_stop_port(sim.nodes->dev, 1), 0);
		cr_assert_eq(prdma_net_start_port(sim.nodes->dev, 1), 0);
		await_writes();
	}
	mimic_unplug(nic);
	expect_each_completed_once();
	cr_assert_not(is_listed(sim.nodes->dev));
}

Test(threads_unplug, removal_races_with_destruction)
{
	for (unsigned int i = 0; i < RACES; i++) {
		struct prdma_device *dev = prdma_net_create(mimic_devargs(1, "mad=1,isolate=on"));

		cr_assert_not_null(dev, "%s", prdma_last_error());
		mimic_unplug(nic);
		/* From before the event is raised to after it has been dealt with. */
		rte_delay_us_block(i * i * 4);
		cr_assert_eq(prdma_net_destroy(dev), 0);
		cr_assert_not(nic->is_started);
		mimic_await_interrupts();
		nic->is_removed = false;
	}
}

Test(threads_unplug, both_race_with_busy_lanes)
{
	start_writers();
	mimic_unplug(nic);
	cr_assert_eq(prdma_net_destroy(sim.nodes->dev), 0);
	expect_each_completed_once();
	sim.nodes->dev = NULL;
}
