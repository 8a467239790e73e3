/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Which devices exist, under which names, and the clients that follow them. */

#include <stdio.h>
#include <string.h>

#include <rte_memory.h>
#include <rte_string_fns.h>

#include "base/eal.h"
#include "verbs/core.h"
#include "verbs/port_stats.h"

/* A client that has accepted a device. */
struct prdma_client_binding {
	TAILQ_ENTRY(prdma_client_binding) link;
	struct prdma_client *client;
	void *data;
};

/*
 * change_lock is held through a whole registration or removal, callbacks included. lookup_lock
 * guards only the device list, so that those callbacks can look devices up.
 */
static pthread_mutex_t change_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t lookup_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(device_list, prdma_device) devices = TAILQ_HEAD_INITIALIZER(devices);
static TAILQ_HEAD(, prdma_client) clients = TAILQ_HEAD_INITIALIZER(clients);
static uint64_t last_serial;

static int
begin_change(void)
{
	if (pthread_mutex_lock(&change_lock) != 0)
		return REFUSE(EDEADLK,
			      "a client's callback cannot add or remove devices or clients");
	return 0;
}

static void
end_change(void)
{
	pthread_mutex_unlock(&change_lock);
}

/* Either lock is enough. */
static struct prdma_device *
find_device(const char *name)
{
	struct prdma_device *dev;

	TAILQ_FOREACH(dev, &devices, link)
		if (strcmp(dev->name, name) == 0)
			break;
	return dev;
}

struct prdma_device *
prdma_get_device(const char *name)
{
	struct prdma_device *dev;

	if (name == NULL)
		return null_with_errno(REFUSE_MISSING("name"));
	pthread_mutex_lock(&lookup_lock);
	dev = find_device(name);
	if (dev != NULL)
		device_get(dev);
	pthread_mutex_unlock(&lookup_lock);
	if (dev == NULL && eal_is_secondary())
		return REFUSE_NULL(
			ENODEV,
			"there is no device named \"%s\" in this DPDK secondary process, "
			"which cannot share the primary's",
			name);
	if (dev == NULL)
		return REFUSE_NULL(ENODEV, "there is no device named \"%s\"", name);
	return dev;
}

struct prdma_device *
prdma_next_device(struct prdma_device *prev)
{
	uint64_t after = prev != NULL ? prev->serial : 0;
	struct prdma_device *dev;

	/* By serial, because prev may have left the list. */
	pthread_mutex_lock(&lookup_lock);
	TAILQ_FOREACH(dev, &devices, link) {
		if (dev->serial > after) {
			device_get(dev);
			break;
		}
	}
	pthread_mutex_unlock(&lookup_lock);
	prdma_put_device(prev);
	return dev;
}

/* A program's client that declines is no failure. */
static int
bind_client(struct prdma_device *dev, struct prdma_client *client)
{
	struct prdma_client_binding *binding;
	int ret;

	binding = prdma_mem_alloc("a device's client", sizeof(*binding), dev->numa_node);
	if (binding == NULL)
		return -ENOMEM;
	binding->client = client;
	ret = client->add != NULL ? client->add(dev, client->arg, &binding->data) : 0;
	if (ret == 0) {
		TAILQ_INSERT_HEAD(&dev->clients, binding, link);
	} else {
		PRDMA_LOG(DEBUG, "%s: client %s declined the device", dev->name, client->name);
		prdma_mem_free(binding);
	}
	return client->rank != CLIENT_OF_PROGRAM ? ret : 0;
}

/* Removes one client, or with NULL all of them, newest first. */
static void
unbind_clients(struct prdma_device *dev, const struct prdma_client *only)
{
	struct prdma_client_binding *binding, *next;

	for (binding = TAILQ_FIRST(&dev->clients); binding != NULL; binding = next) {
		struct prdma_client *client = binding->client;

		next = TAILQ_NEXT(binding, link);
		if (only != NULL && client != only)
			continue;
		if (client->remove != NULL)
			client->remove(dev, client->arg, binding->data);
		TAILQ_REMOVE(&dev->clients, binding, link);
		prdma_mem_free(binding);
	}
}

/* Names end up in paths, commands and metrics, so they keep to characters that are safe in all. */
static bool
is_valid_name(const char *name)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_-.";

	return name[0] != '\0' && name[0] != '.' && name[0] != '-' &&
	       name[strspn(name, allowed)] == '\0';
}

static int
assign_name(struct prdma_device *dev, const char *pattern)
{
	const char *mark = strstr(pattern, "%d");
	char name[PRDMA_NAME_SIZE];
	unsigned int number = 0;
	int length;

	do {
		if (mark == NULL)
			length = snprintf(name, sizeof(name), "%s", pattern);
		else
			length = snprintf(name, sizeof(name), "%.*s%u%s", (int)(mark - pattern),
					  pattern, number++, mark + 2);
		if ((size_t)length >= sizeof(name) || !is_valid_name(name))
			return REFUSE(EINVAL,
				      "\"%s\" cannot name a device: use up to %zu letters, digits "
				      "and \"_-.\", not starting with \"-\" or \".\"",
				      pattern, sizeof(name) - 1);
	} while (mark != NULL && find_device(name) != NULL);

	if (find_device(name) != NULL)
		return REFUSE(EEXIST, "a device named %s exists already: choose another name",
			      name);
	memcpy(dev->name, name, sizeof(name));
	return 0;
}

static int
learn_limits(struct prdma_device *dev)
{
	int ret = dev->ops.query_device(dev, &dev->attr, &dev->limits);

	if (ret != 0)
		return ret;
	if (dev->attr.phys_port_cnt == 0)
		return REFUSE(EINVAL, "%s: the driver declares no port", dev->name);

	for (unsigned int type = 0; type < PRDMA_RES_TYPES; type++) {
		const struct object_kind *kind = object_kinds[type];

		if (kind->limit_name != NULL)
			dev->tables[type].limit = *(int *)RTE_PTR_ADD(dev, kind->limit_offset);
	}
	return 0;
}

static void
withdraw(struct prdma_device *dev)
{
	pthread_mutex_lock(&lookup_lock);
	TAILQ_REMOVE(&devices, dev, link);
	pthread_mutex_unlock(&lookup_lock);
	unbind_clients(dev, NULL);
	atomic_store(&dev->registered, false);
	device_stats_stop(dev);
	objects_report_leaks(dev, NULL);
	prdma_put_device(dev);
}

static int
publish(struct prdma_device *dev, const char *name)
{
	struct prdma_client *client;
	int ret;

	if (dev->serial != 0)
		return REFUSE(EINVAL, "%s has been registered before", dev->name);
	ret = device_check_driver(dev);
	if (ret == 0)
		ret = assign_name(dev, name);
	if (ret == 0)
		ret = learn_limits(dev);
	if (ret == 0)
		ret = device_stats_start(dev);
	if (ret != 0)
		return ret;

	device_get(dev); /* the list's */
	dev->serial = ++last_serial;
	atomic_store(&dev->registered, true);
	pthread_mutex_lock(&lookup_lock);
	TAILQ_INSERT_TAIL(&devices, dev, link);
	pthread_mutex_unlock(&lookup_lock);

	TAILQ_FOREACH(client, &clients, link) {
		ret = bind_client(dev, client);
		if (ret != 0) {
			withdraw(dev);
			break;
		}
	}
	return ret;
}

int
prdma_device_register(struct prdma_device *dev, const char *name)
{
	int ret = begin_change();

	if (ret != 0)
		return ret;
	ret = publish(dev, name);
	end_change();
	return ret;
}

int
prdma_device_unregister(struct prdma_device *dev)
{
	int ret = begin_change();

	if (ret != 0)
		return ret;
	if (atomic_load(&dev->registered))
		withdraw(dev);
	else
		ret = REFUSE(ENODEV, "device \"%s\" is not registered", dev->name);
	end_change();
	return ret;
}

void
registry_forget_parent(void)
{
	change_lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	lookup_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	TAILQ_INIT(&devices);
	last_serial = 0;
}

void
client_add_builtin(struct prdma_client *client)
{
	struct prdma_client *later;

	TAILQ_FOREACH(later, &clients, link)
		if (later->rank > client->rank)
			break;
	if (later != NULL)
		TAILQ_INSERT_BEFORE(later, client, link);
	else
		TAILQ_INSERT_TAIL(&clients, client, link);
}

static void
forget_client(struct prdma_client *client)
{
	struct prdma_device *dev;

	TAILQ_FOREACH_REVERSE(dev, &devices, device_list, link)
		unbind_clients(dev, client);
	TAILQ_REMOVE(&clients, client, link);
	prdma_mem_free(client);
}

struct prdma_client *
prdma_register_client(const char *name, prdma_client_add_t add, prdma_client_remove_t remove,
		      void *arg)
{
	struct prdma_client *client;
	struct prdma_device *dev;
	int ret;

	if (name == NULL || add == NULL)
		return null_with_errno(REFUSE_MISSING("name or add"));
	client = prdma_mem_alloc("a client", sizeof(*client), SOCKET_ID_ANY);
	if (client == NULL)
		return NULL;
	*client = (struct prdma_client){.add = add, .remove = remove, .arg = arg};
	rte_strscpy(client->name, name, sizeof(client->name));
	log_make_printable(client->name);

	ret = begin_change();
	if (ret != 0) {
		prdma_mem_free(client);
		return null_with_errno(ret);
	}
	TAILQ_INSERT_TAIL(&clients, client, link);
	TAILQ_FOREACH(dev, &devices, link) {
		ret = bind_client(dev, client);
		if (ret != 0) {
			forget_client(client);
			break;
		}
	}
	end_change();
	return ret == 0 ? client : null_with_errno(ret);
}

int
prdma_unregister_client(struct prdma_client *client)
{
	int ret = client == NULL ? REFUSE_MISSING("client") : begin_change();

	if (ret != 0)
		return ret;
	forget_client(client);
	end_change();
	return 0;
}
