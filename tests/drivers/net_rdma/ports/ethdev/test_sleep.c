/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * One thread plays both the sleeper and whoever wakes it, so that each order of events is met.
 * tests/programs/sleeper.c has real threads, on a real PMD.
 */

#include <poll.h>

#include "mimic/nodes.h"
#include "verbs/driver.h"

TestSuite(sleep, .init = mimic_sim_start, .fini = mimic_sim_stop, .timeout = 60);

static struct pollfd descriptor = {.events = POLLIN};

static bool
is_woken(void)
{
	return poll(&descriptor, 1, 0) == 1;
}

/* Returns the timeout. */
static uint64_t
arm(unsigned int lane)
{
	struct timespec timeout;

	descriptor.fd = prdma_net_arm_lane(sim.nodes->dev, lane, &timeout);
	cr_assert_geq(descriptor.fd, 0, "%s", prdma_last_error());
	return SECONDS(timeout.tv_sec) + timeout.tv_nsec;
}

static uint64_t
fall_asleep(unsigned int lane)
{
	uint64_t timeout;

	sim_settle();
	timeout = arm(lane);
	cr_assert_neq(timeout, 0);
	cr_assert_not(is_woken());
	return timeout;
}

static void
disarm(unsigned int lane)
{
	cr_assert_eq(prdma_net_disarm_lane(sim.nodes->dev, lane), 0);
	cr_assert_not(is_woken());
}

static void
expect_wake(unsigned int lane)
{
	cr_assert(is_woken());
	disarm(lane);
}

static void
open_sleeper(unsigned int lanes, unsigned int lane, const char *devargs)
{
	mimic_make_devices(lanes, devargs);
	mimic_connect(lane, GID_IPV4);
	expect_traffic(a, b);
}

/* It reaches the NIC, and no lane of node 0 is polled. */
static void
write_from_peer(void)
{
	sim.nodes->stopped = true;
	post(b, request(b, a, IBV_WR_RDMA_WRITE, 8));
	sim_run_for(4 * SIM_TICK);
	mimic_work(nic);
	sim.nodes->stopped = false;
}

Test(sleep, each_frame_wakes_the_lane_of_its_queue)
{
	open_sleeper(2, 1, "rx_intr=1");
	expect_features("qp-steering,rx-interrupt," ALL_OFFLOADS);
	for (unsigned int i = 0; i < 3; i++) {
		fall_asleep(1);
		write_from_peer();
		expect_wake(1);
		expect_completion(b, IBV_WC_SUCCESS);
	}
}

Test(sleep, a_frame_that_came_just_before_the_arming_is_not_slept_on)
{
	open_sleeper(1, 0, "rx_intr=1");
	sim_settle();
	write_from_peer();
	cr_assert_eq(arm(0), 0);
	expect_completion(b, IBV_WC_SUCCESS);
}

Test(sleep, an_interrupt_that_fires_after_the_disarming_does_not_block_the_next)
{
	open_sleeper(1, 0, "rx_intr=1");
	fall_asleep(0);
	disarm(0);
	expect_traffic(b, a);
	cr_assert_eq(nic->interrupts[0].state, MIMIC_INTERRUPT_RAISED);
	fall_asleep(0);
	write_from_peer();
	expect_wake(0);
	expect_completion(b, IBV_WC_SUCCESS);
}

Test(sleep, a_frame_from_another_lane_wakes_it)
{
	nic->habits.kernel_has_addresses = true;
	nic->habits.refusals = MIMIC_NO_BTH | MIMIC_NO_RSS_RULES;
	open_sleeper(2, 1, "rx_intr=1");
	fall_asleep(1);
	write_from_peer();
	cr_assert_not(is_woken());
	prdma_poll_lane(sim.nodes->dev, 0);
	expect_wake(1);
	expect_completion(b, IBV_WC_SUCCESS);

	write_from_peer();
	prdma_poll_lane(sim.nodes->dev, 0);
	cr_assert_not(is_woken());
	cr_assert_eq(arm(1), 0);
	expect_completion(b, IBV_WC_SUCCESS);
}

Test(sleep, a_post_wakes_it_only_if_it_is_armed_and_has_something_to_send)
{
	open_sleeper(2, 1, "rx_intr=1");
	fall_asleep(1);
	post_receive(a, 0, 8);
	cr_assert_not(is_woken());
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	expect_wake(1);
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	cr_assert_not(is_woken());
	cr_assert_eq(arm(1), 0);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
}

Test(sleep, the_timeout_is_that_of_the_next_timer)
{
	uint64_t timeout;

	open_sleeper(2, 1, "rx_intr=1");
	sim_run_for(SECONDS(20));
	cr_assert_leq(fall_asleep(0), MILLISECONDS(100), "the first lane watches the link");
	cr_assert_eq(fall_asleep(1), SECONDS(3600));

	sim.faults.loss = 100;
	post(a, request(a, b, IBV_WR_RDMA_WRITE, 8));
	timeout = fall_asleep(1);
	cr_assert(timeout > TEST_TIMEOUT / 2 && timeout <= 4 * TEST_TIMEOUT);
	sim.now += timeout - 1;
	cr_assert_eq(arm(1), 1);
	sim.now++;
	cr_assert_eq(arm(1), 0);
	cr_assert_eq(endpoint_stat(a, "retransmitted_pkts"), 0, "arming fires no timer");
	cr_assert_eq(prdma_poll_lane(sim.nodes->dev, 1), 1);
}

Test(sleep, a_timer_of_the_services_wakes_the_first_lane_if_it_is_sooner)
{
	struct timer timer = {0};
	struct prdma_device *dev;
	uint64_t timeout;

	open_sleeper(1, 0, "rx_intr=1,mad=1");
	dev = sim.nodes->dev;
	sim_run_for(SECONDS(20));
	timeout = fall_asleep(0);
	services_start_timer(dev, &timer, timeout + 1);
	cr_assert_not(is_woken());
	services_stop_timer(dev, &timer);
	services_start_timer(dev, &timer, timeout - 1);
	expect_wake(0);
	cr_assert_eq(arm(0), timeout - 1);
	services_stop_timer(dev, &timer);
}

Test(sleep, the_descriptor_outlasts_a_restart_of_the_port)
{
	int fd;

	open_sleeper(1, 0, "rx_intr=1");
	fall_asleep(0);
	fd = descriptor.fd;
	cr_assert_eq(prdma_net_stop_port(sim.nodes->dev, 1), 0);
	expect_wake(0);
	fall_asleep(0);
	cr_assert_eq(prdma_net_start_port(sim.nodes->dev, 1), 0);
	expect_wake(0);
	fall_asleep(0);
	cr_assert_eq(descriptor.fd, fd);
	write_from_peer();
	expect_wake(0);
	expect_completion(b, IBV_WC_SUCCESS);
}

Test(sleep, the_removal_of_its_port_wakes_it)
{
	open_sleeper(2, 1, "rx_intr=1");
	fall_asleep(1);
	mimic_unplug(nic);
	mimic_await_interrupts();
	expect_wake(1);
}

Test(sleep, an_embedded_lane_is_woken_by_input_and_stays_up_for_output)
{
	struct rte_mbuf *frame;

	mimic_embed_devices(2);
	mimic_connect(1, GID_IPV4);
	fall_asleep(1);
	write_from_peer();
	cr_assert_eq(rte_eth_rx_burst(nic->id, 0, &frame, 1), 1);
	cr_assert_not(is_woken());
	cr_assert_eq(prdma_net_input(sim.nodes->dev, 1, &frame, 1), 0);
	expect_wake(1);
	cr_assert_eq(prdma_net_output(sim.nodes->dev, 1, &frame, 0), 0);
	cr_assert_eq(arm(1), 0, "the ACK is yet to be collected");
	expect_completion(b, IBV_WC_SUCCESS);
	fall_asleep(1);
}

Test(sleep, a_lane_that_nothing_could_wake_is_refused)
{
	struct timespec timeout;
	char devargs[128];

	snprintf(devargs, sizeof(devargs), "port=%u,addr=192.0.2.9/24,rx_intr=1,embed=1", nic->id);
	expect_null(prdma_net_create(devargs), EINVAL, "leave out rx_intr");
	open_sleeper(1, 0, "rx_intr=1");
	expect_refusal(prdma_net_arm_lane(b->node->dev, 0, &timeout), ENOTSUP, "rx_intr=1");
	expect_refusal(prdma_net_disarm_lane(b->node->dev, 0), ENOTSUP, "rx_intr=1");
	expect_refusal(prdma_net_arm_lane(a->node->dev, 1, &timeout), EINVAL, "no lane 1");
	expect_refusal(prdma_net_arm_lane(a->node->dev, 0, NULL), EINVAL, "timeout");
	expect_refusal(prdma_net_arm_lane(NULL, 0, &timeout), EINVAL, "NULL");

	snprintf(devargs, sizeof(devargs), "port=%u,addr=192.0.2.9/24,rx_intr=1",
		 sim_add_port(1)->port);
	expect_null(prdma_net_create(devargs), ENOTSUP, "net_ring has no Rx interrupt");
}
