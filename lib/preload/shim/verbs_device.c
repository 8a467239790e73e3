/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The list of devices, with ours at its head, and the calls that take a device. */

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "preload/engine.h"
#include "preload/shim/loader.h"
#include "preload/shim/verbs.h"

/* Programs reorder a list, so the one that keeps the real devices alive is remembered apart. */
struct device_list {
	struct ibv_device **stock;
	struct ibv_device *devices[];
};

struct shim_device shim_device = {
	.ibv.node_type = IBV_NODE_CA,
	.ibv.transport_type = IBV_TRANSPORT_IB,
	.ibv.name = ENGINE_DEVICE_NAME,
	.ibv.dev_name = ENGINE_UVERBS_NAME,
	.ibv.dev_path = "/sys/class/infiniband_verbs/" ENGINE_UVERBS_NAME,
	.ibv.ibdev_path = "/sys/class/infiniband/" ENGINE_DEVICE_NAME,
};

const struct engine_verbs *_Atomic engine_verbs;

void *
find_stock_verb(const char *name, const char *version)
{
	void *verb = version != NULL ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);

	/* The loader would have done the same, had our definition not satisfied it. */
	if (verb == NULL) {
		fprintf(stderr, "prdma: libibverbs lacks %s; install a newer rdma-core\n", name);
		abort();
	}
	return verb;
}

static bool
load_engine(void)
{
	const struct engine_verbs *table = engine_verbs;

	if (table == NULL && (table = engine_table(ENGINE_VERBS_TABLE)) != NULL)
		engine_verbs = table;
	return table != NULL;
}

VERBS_EXPORT struct ibv_device **
ibv_get_device_list(int *num_devices)
{
	int real = 0, saved_errno = errno;
	/* It fails where the kernel has no RDMA. */
	struct ibv_device **stock = STOCK(ibv_get_device_list, "IBVERBS_1.1")(&real);
	struct device_list *list;

	if (stock == NULL)
		real = 0;
	list = calloc(1, sizeof(*list) + (real + 2) * sizeof(struct ibv_device *));
	if (list == NULL) {
		if (stock != NULL)
			STOCK(ibv_free_device_list, "IBVERBS_1.1")(stock);
		errno = ENOMEM;
		return NULL;
	}
	list->stock = stock;
	list->devices[0] = &shim_device.ibv;
	for (int i = 0; i < real; i++)
		list->devices[i + 1] = stock[i];
	if (num_devices != NULL)
		*num_devices = real + 1;
	errno = saved_errno;
	return list->devices;
}

VERBS_EXPORT void
ibv_free_device_list(struct ibv_device **list)
{
	struct device_list *whole;

	if (list == NULL)
		return;
	whole = (void *)((char *)list - offsetof(struct device_list, devices));
	if (whole->stock != NULL)
		STOCK(ibv_free_device_list, "IBVERBS_1.1")(whole->stock);
	free(whole);
}

VERBS_EXPORT __be64
ibv_get_device_guid(struct ibv_device *device)
{
	if (device != &shim_device.ibv)
		return STOCK(ibv_get_device_guid, "IBVERBS_1.1")(device);
	return load_engine() ? engine_verbs->get_device_guid(device) : 0;
}

/* The index is the kernel's. Without one, librdmacm goes by the GUID. */
VERBS_EXPORT int
ibv_get_device_index(struct ibv_device *device)
{
	return device != &shim_device.ibv ? STOCK(ibv_get_device_index, "IBVERBS_1.9")(device) : -1;
}

VERBS_EXPORT struct ibv_context *
ibv_open_device(struct ibv_device *device)
{
	if (device != &shim_device.ibv)
		return STOCK(ibv_open_device, "IBVERBS_1.1")(device);
	return load_engine() ? engine_verbs->open_device(device) : NULL;
}

/* A kernel's context is a character device. Ours lives in its process, and cannot be shared. */
VERBS_EXPORT struct ibv_context *
ibv_import_device(int cmd_fd)
{
	struct stat file;

	if (fstat(cmd_fd, &file) != 0 || S_ISCHR(file.st_mode))
		return STOCK(ibv_import_device, "IBVERBS_1.10")(cmd_fd);
	errno = EOPNOTSUPP;
	return NULL;
}
