/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Which ethdevs have a device, and passing their events on to it. */

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/eal.h"
#include "base/log.h"
#include "ports/ethdev/ethdev.h"

static const struct {
	enum rte_eth_event_type type;
	bool loses_port;
	bool unless_embedded; /* whoever owns the port may reset it and carry on */
} events[] = {
	{RTE_ETH_EVENT_INTR_LSC},
	{RTE_ETH_EVENT_INTR_RMV, true},
	{RTE_ETH_EVENT_RECOVERY_FAILED, true},
	{RTE_ETH_EVENT_DESTROY, true},
	{RTE_ETH_EVENT_INTR_RESET, true, true},
};

/* rte_eth_dev_owner_set() would also hide the port from the application's own listings. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ethdev_port *claims[RTE_MAX_ETHPORTS];

static int
refuse_missing_port(const char *wanted)
{
	char names[256] = "", name[RTE_ETH_NAME_MAX_LEN];
	size_t used = 0;
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
		if (used < sizeof(names) && rte_eth_dev_get_name_by_port(id, name) == 0)
			used += snprintf(names + used, sizeof(names) - used, " %u (%s)", id, name);
	if (used == 0)
		return REFUSE(
			ENODEV,
			"there is no port \"%s\", nor any other: give the EAL a NIC with -a, or "
			"a virtual port with --vdev",
			wanted);
	return REFUSE(ENODEV, "there is no port \"%s\": choose from%s", wanted, names);
}

int
ethdev_find(const char *name, uint16_t *id, int *numa_node)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);

	/* Only the primary may configure a port, and only it knows which ports have a device. */
	if (eal_is_secondary())
		return REFUSE(
			ENOTSUP,
			"port %s belongs to the primary process, and this is a DPDK secondary "
			"process: make the device there",
			name);
	if (isdigit((unsigned char)name[0]) && *end == '\0') {
		if (number >= RTE_MAX_ETHPORTS || !rte_eth_dev_is_valid_port(number))
			return refuse_missing_port(name);
		*id = number;
	} else if (rte_eth_dev_get_port_by_name(name, id) != 0) {
		return refuse_missing_port(name);
	}
	*numa_node = rte_eth_dev_socket_id(*id);
	return 0;
}

/* This and the next are under the lock. */
static void
note_loss(struct ethdev_port *port)
{
	if (port->presence == ETHDEV_PRESENT)
		port->presence = ETHDEV_LOST;
}

static void
tell_listener(const struct ethdev_port *port)
{
	if (port->listener != NULL)
		port->listener(port->owner, port->presence != ETHDEV_PRESENT);
}

/* A callback cannot be taken from a port that has gone, so it finds its device by the table. */
static int
pass_on(uint16_t id, enum rte_eth_event_type type, void *arg __rte_unused, void *out __rte_unused)
{
	struct ethdev_port *port;
	unsigned int row = 0;

	while (events[row].type != type)
		row++;
	pthread_mutex_lock(&lock);
	port = claims[id];
	if (port != NULL) {
		if (type == RTE_ETH_EVENT_DESTROY) {
			port->presence = ETHDEV_RELEASED;
			claims[id] = NULL;
		}
		if (events[row].loses_port && !(events[row].unless_embedded && port->config->embed))
			note_loss(port);
		tell_listener(port);
	}
	pthread_mutex_unlock(&lock);
	return 0;
}

void
ethdev_lose(struct ethdev_port *port)
{
	pthread_mutex_lock(&lock);
	note_loss(port);
	tell_listener(port);
	pthread_mutex_unlock(&lock);
}

int
ethdev_claim(struct ethdev_port *port)
{
	int ret = 0;

	pthread_mutex_lock(&lock);
	port->claimed = claims[port->id] == NULL;
	if (port->claimed)
		claims[port->id] = port;
	pthread_mutex_unlock(&lock);
	if (!port->claimed)
		return REFUSE(EBUSY, "port %s has a prdma device already: choose another port",
			      port->name);
	for (unsigned int row = 0; row < RTE_DIM(events) && ret == 0; row++)
		ret = rte_eth_dev_callback_register(port->id, events[row].type, pass_on, NULL);
	if (ret != 0)
		return ethdev_refuse(port, ret, "follow its events", "give the EAL more memory");
	return 0;
}

void
ethdev_unclaim(struct ethdev_port *port)
{
	if (!port->claimed)
		return;
	for (unsigned int row = 0; row < RTE_DIM(events) && port->presence != ETHDEV_RELEASED;
	     row++)
		rte_eth_dev_callback_unregister(port->id, events[row].type, pass_on, NULL);
	pthread_mutex_lock(&lock);
	if (claims[port->id] == port)
		claims[port->id] = NULL;
	pthread_mutex_unlock(&lock);
	port->claimed = false;
}

void
ethdev_listen(struct ethdev_port *port, port_listener *listener)
{
	pthread_mutex_lock(&lock);
	port->listener = listener;
	if (port->presence != ETHDEV_PRESENT)
		tell_listener(port);
	pthread_mutex_unlock(&lock);
}
