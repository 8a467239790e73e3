/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Link and removal events, raised as a PMD raises them. */

#include <semaphore.h>

#include <rte_alarm.h>

#include "mimic/inside.h"

enum {
	/* An event, the alarm that it sets, and one that this may set. */
	INTERRUPT_ROUNDS = 3
};

/* DPDK exports these to drivers, but Debian does not ship their header. */
struct rte_eth_dev *rte_eth_dev_allocated(const char *name);
int rte_eth_dev_callback_process(struct rte_eth_dev *dev, enum rte_eth_event_type event, void *out);

static void
raise_event(struct mimic *nic, enum rte_eth_event_type event)
{
	char name[RTE_ETH_NAME_MAX_LEN];
	bool wanted;

	pthread_mutex_lock(&nic->lock);
	wanted = nic->is_started && (event == RTE_ETH_EVENT_INTR_LSC ? nic->conf.intr_conf.lsc :
								       nic->conf.intr_conf.rmv);
	pthread_mutex_unlock(&nic->lock);
	if (wanted && rte_eth_dev_get_name_by_port(nic->id, name) == 0)
		rte_eth_dev_callback_process(rte_eth_dev_allocated(name), event, NULL);
}

static void
raise_link_change(void *nic)
{
	raise_event(nic, RTE_ETH_EVENT_INTR_LSC);
}

static void
raise_removal(void *nic)
{
	raise_event(nic, RTE_ETH_EVENT_INTR_RMV);
}

/* The lock orders the two threads where ThreadSanitizer can see it, which DPDK's does not. */
static void
interrupt(struct mimic *nic, rte_eal_alarm_callback handler)
{
	pthread_mutex_lock(&nic->lock);
	if (rte_eal_alarm_set(1, handler, nic) != 0)
		mimic_note_misuse(nic, "the EAL took no alarm");
	pthread_mutex_unlock(&nic->lock);
}

void
mimic_set_link(struct mimic *nic, bool up)
{
	if (atomic_exchange(&nic->has_link, up) != up)
		interrupt(nic, raise_link_change);
}

void
mimic_unplug(struct mimic *nic)
{
	if (!atomic_exchange(&nic->is_removed, true))
		interrupt(nic, raise_removal);
}

static void
post(void *semaphore)
{
	sem_post(semaphore);
}

void
mimic_await_interrupts(void)
{
	static sem_t reached;
	static bool is_ready;

	if (!is_ready)
		is_ready = sem_init(&reached, 0, 0) == 0;
	for (unsigned int i = 0; i < INTERRUPT_ROUNDS; i++)
		if (rte_eal_alarm_set(2, post, &reached) == 0)
			sem_wait(&reached);
}
