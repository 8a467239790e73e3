/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Rx interrupts. As on mlx5, each fires once, and disabling it only collects its event. */

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "mimic/inside.h"

WRAPPED(rte_eth_dev_rx_intr_ctl_q);
WRAPPED(rte_eth_dev_rx_intr_disable);
WRAPPED(rte_eth_dev_rx_intr_enable);

void
mimic_raise_rx_interrupt(struct mimic *nic, unsigned int queue)
{
	struct mimic_interrupt *interrupt = &nic->interrupts[queue];

	if (interrupt->state != MIMIC_INTERRUPT_ARMED)
		return;
	interrupt->state = MIMIC_INTERRUPT_RAISED;
	eventfd_write(interrupt->event.fd, 1);
}

static int
control(struct mimic *nic, struct mimic_interrupt *interrupt, int epoll_fd, int op)
{
	int fd = interrupt->event.fd, ret;

	if (!nic->is_started || !nic->conf.intr_conf.rxq ||
	    interrupt->is_added == (op == RTE_INTR_EVENT_ADD))
		return -EPERM;
	if (op == RTE_INTR_EVENT_ADD) {
		*interrupt = (struct mimic_interrupt){.is_added = true};
		interrupt->event.epdata.event = EPOLLIN | EPOLLET;
		return rte_epoll_ctl(epoll_fd, EPOLL_CTL_ADD, eventfd(0, EFD_NONBLOCK),
				     &interrupt->event);
	}
	ret = rte_epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, &interrupt->event);
	close(fd);
	*interrupt = (struct mimic_interrupt){0};
	return ret;
}

int
__wrap_rte_eth_dev_rx_intr_ctl_q(uint16_t id, uint16_t queue, int epoll_fd, int op, void *data)
{
	struct mimic *nic = mimic_of(id);
	int ret;

	if (nic == NULL)
		return __real_rte_eth_dev_rx_intr_ctl_q(id, queue, epoll_fd, op, data);
	pthread_mutex_lock(&nic->lock);
	ret = control(nic, &nic->interrupts[queue], epoll_fd, op);
	pthread_mutex_unlock(&nic->lock);
	return ret;
}

int
__wrap_rte_eth_dev_rx_intr_enable(uint16_t id, uint16_t queue)
{
	struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_eth_dev_rx_intr_enable(id, queue);
	pthread_mutex_lock(&nic->lock);
	if (!nic->interrupts[queue].is_added)
		mimic_note_misuse(nic, "an Rx interrupt was enabled that nobody waits for");
	else if (nic->interrupts[queue].state == MIMIC_INTERRUPT_IDLE)
		nic->interrupts[queue].state = MIMIC_INTERRUPT_ARMED;
	pthread_mutex_unlock(&nic->lock);
	return 0;
}

int
__wrap_rte_eth_dev_rx_intr_disable(uint16_t id, uint16_t queue)
{
	struct mimic *nic = mimic_of(id);
	int ret = -EAGAIN;

	if (nic == NULL)
		return __real_rte_eth_dev_rx_intr_disable(id, queue);
	pthread_mutex_lock(&nic->lock);
	if (nic->interrupts[queue].state == MIMIC_INTERRUPT_RAISED) {
		nic->interrupts[queue].state = MIMIC_INTERRUPT_IDLE;
		ret = eventfd_read(nic->interrupts[queue].event.fd, &(eventfd_t){0});
	}
	pthread_mutex_unlock(&nic->lock);
	return ret;
}
