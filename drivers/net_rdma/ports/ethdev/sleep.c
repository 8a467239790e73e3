/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "ports/ethdev/embed.h"

/* So that it fits in the milliseconds of poll(). */
#define LONGEST_SLEEP SECONDS(3600)

static void
wake_first_lanes(struct prdma_device *core, uint64_t due)
{
	for (unsigned int number = 1; number <= transport_of(core)->port_count; number++) {
		const struct net_port *port = net_port_of(core, number);
		struct ethdev_port *ethdev = port->state;

		if (port->ops == &ethdev_port_ops)
			sleeper_wake_by(&ethdev->links[0].sleep.sleeper, due);
	}
}

static int
open_descriptors(struct link_sleep *sleep)
{
	sleep->is_open = true;
	sleep->sleeper.event_fd = -1;
	sleep->wake_event.epdata.event = EPOLLIN;
	sleep->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (sleep->epoll_fd >= 0)
		sleep->sleeper.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (sleep->sleeper.event_fd < 0 ||
	    rte_epoll_ctl(sleep->epoll_fd, EPOLL_CTL_ADD, sleep->sleeper.event_fd,
			  &sleep->wake_event) != 0)
		return -errno;
	return 0;
}

int
sleep_open(struct ethdev_port *port)
{
	if (!port->config->embed && !port->config->rx_intr)
		return 0;
	for (unsigned int i = 0; i < port->link_count; i++) {
		int ret = open_descriptors(&port->links[i].sleep);

		if (ret != 0)
			return ethdev_refuse(port, ret, "make a lane's descriptors",
					     "raise the limit on open files");
	}
	port_core(port->owner)->services.wake_pollers = wake_first_lanes;
	return 0;
}

void
sleep_free(struct ethdev_port *port)
{
	for (unsigned int i = 0; i < port->link_count; i++) {
		const struct link_sleep *sleep = &port->links[i].sleep;

		if (sleep->is_open && sleep->epoll_fd >= 0)
			close(sleep->epoll_fd);
		if (sleep->is_open && sleep->sleeper.event_fd >= 0)
			close(sleep->sleeper.event_fd);
	}
}

/* No capability tells of Rx interrupts. A PMD without them takes intr_conf.rxq, and fails here. */
int
sleep_add_interrupts(struct ethdev_port *port)
{
	bool is_tap = strcmp(port->pmd, "net_tap") == 0 || strcmp(port->pmd, "net_tun") == 0;

	for (unsigned int i = 0; i < port->link_count && port->config->rx_intr; i++) {
		struct link_sleep *sleep = &port->links[i].sleep;

		if (rte_eth_dev_rx_intr_ctl_q(port->id, i, sleep->epoll_fd, RTE_INTR_EVENT_ADD,
					      NULL) != 0)
			return REFUSE(ENOTSUP,
				      "port %s: %s has no Rx interrupt for queue %u, so that lane "
				      "cannot sleep: leave out rx_intr, and keep polling",
				      port->name, port->pmd, i);
		sleep->interrupt_is_added = true;
		sleep->tap_fd = is_tap ? rte_eth_dev_rx_intr_ctl_q_get_fd(port->id, i) : -1;
	}
	return 0;
}

void
sleep_remove_interrupts(struct ethdev_port *port)
{
	for (unsigned int i = 0; i < port->link_count; i++) {
		struct link_sleep *sleep = &port->links[i].sleep;

		if (sleep->interrupt_is_enabled)
			rte_eth_dev_rx_intr_disable(port->id, i);
		if (sleep->interrupt_is_added)
			rte_eth_dev_rx_intr_ctl_q(port->id, i, sleep->epoll_fd, RTE_INTR_EVENT_DEL,
						  NULL);
		sleep->interrupt_is_added = sleep->interrupt_is_enabled = false;
	}
}

void
sleep_wake_all(struct ethdev_port *port)
{
	for (unsigned int i = 0; i < port->link_count; i++)
		sleeper_wake_by(&port->links[i].sleep.sleeper, 0);
}

/*
 * Leaves the descriptor unreadable, and the interrupt off. On mlx5, disabling only collects an
 * event that has come. One may come later, and the queue raises no other until that is collected.
 */
static void
take_events(struct ethdev_link *eth)
{
	struct link_sleep *sleep = &eth->sleep;
	bool must_disable = eth->has_queues && sleep->interrupt_is_enabled;
	bool was_woken = !eth->has_queues;
	struct rte_epoll_event events[2];
	int count =
		eth->has_queues ? rte_epoll_wait(sleep->epoll_fd, events, RTE_DIM(events), 0) : 0;
	eventfd_t wakes;

	for (int i = 0; i < count; i++) {
		if (events[i].fd == sleep->sleeper.event_fd)
			was_woken = true;
		else
			must_disable = true;
	}
	if (was_woken)
		eventfd_read(sleep->sleeper.event_fd, &wakes);
	if (must_disable) {
		rte_eth_dev_rx_intr_disable(eth->port_id, eth->queue);
		sleep->interrupt_is_enabled = false;
	}
}

static int
enable_interrupt(struct ethdev_link *eth)
{
	int ret;

	if (!eth->has_queues)
		return 0;
	ret = rte_eth_dev_rx_intr_enable(eth->port_id, eth->queue);
	eth->sleep.interrupt_is_enabled = ret == 0;
	/* A PMD that lacks the call, as net_tap does, has its interrupts always on. */
	if (ret == 0 || ret == -ENOTSUP)
		return 0;
	return ethdev_refuse(eth->port, ret, "enable an Rx interrupt", "poll the lane instead");
}

/* net_tap reads nothing until some thread has handled a signal, which may be after the event. */
static bool
tap_has_frames(const struct ethdev_link *eth)
{
	return eth->has_queues && eth->sleep.tap_fd >= 0 &&
	       poll(&(struct pollfd){eth->sleep.tap_fd, POLLIN}, 1, 0) > 0;
}

static void
set_sleeper(struct lane *lane, struct ethdev_link *eth, struct sleeper *sleeper)
{
	atomic_store(&eth->sleep.sleeper.until, sleeper != NULL ? UINT64_MAX : 0);
	lane->sleeper = sleeper;
	mailbox_set_sleeper(&eth->inbox, sleeper);
	mailbox_set_sleeper(&eth->arrivals, sleeper);
}

static uint64_t
next_due(struct lane *lane)
{
	struct transport *transport = lane_transport(lane);
	uint64_t due = lane_next_due(lane), services_due, check_at;

	if (lane->queue != 0)
		return due;
	services_due = atomic_load(&transport->core.services.due);
	check_at = atomic_load(&transport->link_check_at);
	due = RTE_MIN(due, services_due);
	return RTE_MIN(due, check_at);
}

/*
 * What came before the arming has woken nobody, so the lane runs once more. It must fire no timer,
 * since that could complete a request and move no frame, and the caller would sleep on that.
 */
static uint64_t
look_once_more(struct lane *lane, const struct ethdev_link *eth, uint64_t now)
{
	if (next_due(lane) <= now || lane_run(lane, now) != 0 || tap_has_frames(eth))
		return 0;
	return next_due(lane);
}

static int
find_link(struct prdma_device *core, unsigned int index, struct ethdev_link **eth)
{
	struct lane *lane = net_find_lane(core, index);

	if (lane == NULL)
		return -EINVAL;
	if (net_port_of_lane(lane)->ops != &ethdev_port_ops)
		return REFUSE(ENOTSUP, "%s: lane %u takes frames from a fabric, and cannot sleep",
			      core->name, index);
	*eth = &ethdev_of(lane)->links[lane->queue];
	if (!(*eth)->sleep.is_open)
		return REFUSE(ENOTSUP, "%s: lane %u has no Rx interrupt: give its port rx_intr=1",
			      core->name, index);
	return 0;
}

int
prdma_net_arm_lane(struct prdma_device *core, unsigned int index, struct timespec *timeout)
{
	uint64_t unknown = UINT64_MAX, now, due, ns;
	struct ethdev_link *eth;
	struct lane *lane;
	int ret = find_link(core, index, &eth);

	if (ret != 0)
		return ret;
	if (timeout == NULL)
		return REFUSE(EINVAL, "%s: timeout is NULL", core->name);
	lane = transport_lane_of(core, index);
	lane_lock(lane);
	take_events(eth);
	ret = enable_interrupt(eth);
	set_sleeper(lane, eth, ret == 0 ? &eth->sleep.sleeper : NULL);
	now = services_time(core);
	now = RTE_MAX(now, lane->now);
	due = ret == 0 ? look_once_more(lane, eth, now) : 0;
	/* It fails if the lane has been woken meanwhile. */
	atomic_compare_exchange_strong(&eth->sleep.sleeper.until, &unknown, due);
	lane_unlock(lane);

	ns = due > now ? RTE_MIN(due - now, LONGEST_SLEEP) : 0;
	*timeout = (struct timespec){(time_t)(ns / SECONDS(1)), (long)(ns % SECONDS(1))};
	return ret == 0 ? eth->sleep.epoll_fd : ret;
}

int
prdma_net_disarm_lane(struct prdma_device *core, unsigned int index)
{
	struct ethdev_link *eth;
	struct lane *lane;
	int ret = find_link(core, index, &eth);

	if (ret != 0)
		return ret;
	lane = transport_lane_of(core, index);
	lane_lock(lane);
	set_sleeper(lane, eth, NULL);
	take_events(eth);
	lane_unlock(lane);
	return 0;
}
