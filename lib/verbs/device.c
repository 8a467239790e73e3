/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A device's memory and its lanes, and the checks that calls on it share. */

#include <inttypes.h>
#include <numa.h>
#include <string.h>
#include <unistd.h>

#include <rte_branch_prediction.h>

#include "verbs/core.h"
#include "verbs/port_stats.h"

/* clang-format off */
#define OPERATION(type, member) {PRDMA_RES_##type, #member, offsetof(struct prdma_driver_ops, member)}

/* What a driver needs for each type of object that it has. */
static const struct {
	enum prdma_res_type type;
	const char *name;
	size_t offset;
} required_operations[] = {
	OPERATION(CTX, query_device), OPERATION(CTX, query_port),
	OPERATION(MR, reg_mr), OPERATION(MR, dereg_mr),
	OPERATION(CQ, create_cq), OPERATION(CQ, destroy_cq), OPERATION(CQ, poll_cq),
	OPERATION(QP, create_qp), OPERATION(QP, destroy_qp), OPERATION(QP, modify_qp),
	OPERATION(QP, query_qp), OPERATION(QP, post_send), OPERATION(QP, post_recv),
	OPERATION(SRQ, create_srq), OPERATION(SRQ, destroy_srq), OPERATION(SRQ, modify_srq),
	OPERATION(SRQ, query_srq), OPERATION(SRQ, post_srq_recv),
	OPERATION(AH, create_ah), OPERATION(AH, destroy_ah),
	OPERATION(MW, alloc_mw), OPERATION(MW, dealloc_mw),
	OPERATION(DM, alloc_dm), OPERATION(DM, free_dm),
	OPERATION(COMP_CHANNEL, req_notify_cq),
	OPERATION(COUNTER, alloc_stats), OPERATION(COUNTER, counter_alloc_stats),
	OPERATION(COUNTER, counter_bind_qp), OPERATION(COUNTER, counter_unbind_qp),
	OPERATION(COUNTER, counter_read),
};
/* clang-format on */

_Atomic pid_t prdma_local_creator;

static bool
has_type(const struct prdma_device *dev, enum prdma_res_type type)
{
	return type <= PRDMA_RES_MR || dev->ops.object_size[type] != 0;
}

static bool
has_operation(const struct prdma_device *dev, size_t offset)
{
	void (*operation)(void);

	memcpy(&operation, (const char *)&dev->ops + offset, sizeof(operation));
	return operation != NULL;
}

int
device_check_driver(const struct prdma_device *dev)
{
	for (unsigned int i = 0; i < RTE_DIM(required_operations); i++)
		if (has_type(dev, required_operations[i].type) &&
		    !has_operation(dev, required_operations[i].offset))
			return REFUSE(EINVAL, "the driver lacks the required operation %s",
				      required_operations[i].name);

	for (unsigned int type = 0; type < PRDMA_RES_TYPES; type++) {
		const struct object_kind *kind = object_kinds[type];

		if (has_type(dev, type) && dev->ops.object_size[type] < kind->core_size)
			return REFUSE(EINVAL,
				      "the driver declares %zu bytes for a %s, less than the "
				      "core's part of %zu",
				      dev->ops.object_size[type], kind->name, kind->core_size);
	}
	if (dev->ops.alloc_stats != NULL && dev->ops.read_stats == NULL)
		return REFUSE(EINVAL, "the driver lacks the required operation read_stats");
	if (dev->lanes == 0)
		return REFUSE(EINVAL, "the driver declares no lane");
	return 0;
}

struct prdma_device *
prdma_device_alloc(size_t size, int numa_node, const struct prdma_driver_ops *ops)
{
	struct prdma_device *dev;

	if (size < sizeof(*dev))
		return REFUSE_NULL(EINVAL,
				   "the driver declares %zu bytes for a device, less than the "
				   "core's part of %zu",
				   size, sizeof(*dev));
	dev = prdma_mem_alloc("a device", size, numa_node);
	if (dev == NULL)
		return NULL;

	atomic_compare_exchange_strong(&prdma_local_creator, &(pid_t){0}, getpid());
	dev->creator = prdma_local_creator;
	dev->ops = *ops;
	dev->lanes = 1;
	services_init(&dev->services);
	dev->qp_types = 1U << IBV_QPT_RC;
	dev->mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
			 IBV_ACCESS_REMOTE_ATOMIC;
	dev->numa_node = numa_node;
	atomic_init(&dev->refs, 1);
	TAILQ_INIT(&dev->clients);
	for (unsigned int type = 0; type < PRDMA_RES_TYPES; type++)
		restrack_table_init(&dev->tables[type]);
	return dev;
}

void
device_get(struct prdma_device *dev)
{
	atomic_fetch_add_explicit(&dev->refs, 1, memory_order_relaxed);
}

void
prdma_put_device(struct prdma_device *dev)
{
	int saved_errno = rte_errno; /* this call unwinds failures, whose cause must survive it */

	if (dev == NULL || atomic_fetch_sub_explicit(&dev->refs, 1, memory_order_acq_rel) != 1)
		return;
	device_stats_free(dev);
	if (dev->ops.release != NULL)
		dev->ops.release(dev);
	for (unsigned int type = 0; type < PRDMA_RES_TYPES; type++)
		restrack_table_fini(&dev->tables[type]);
	services_fini(&dev->services);
	prdma_mem_free(dev->progress);
	prdma_mem_free(dev);
	rte_errno = saved_errno;
}

const char *
prdma_device_name(const struct prdma_device *dev)
{
	return dev->name;
}

int
prdma_device_numa_node(const struct prdma_device *dev)
{
	return dev->numa_node;
}

int
prdma_run_near_device(const struct prdma_device *dev)
{
	int error;

	if (dev == NULL)
		return REFUSE_MISSING("dev");
	if (dev->numa_node < 0 || numa_available() < 0 || numa_run_on_node(dev->numa_node) == 0)
		return 0;
	error = errno;
	return REFUSE(error, "%s: cannot run on NUMA node %d: %s", dev->name, dev->numa_node,
		      strerror(error));
}

unsigned int
prdma_lane_count(const struct prdma_device *dev)
{
	return dev->lanes;
}

int
prdma_check_process(const struct prdma_device *dev)
{
	if (unlikely(!prdma_is_local(dev)))
		return REFUSE(
			EINVAL,
			"%s belongs to process %d, and a DPDK secondary process cannot share a "
			"device: pass the data to that process in a ring",
			dev->name, dev->creator);
	return 0;
}

int
prdma_check_lane(const struct prdma_device *dev, unsigned int lane)
{
	if (prdma_check_process(dev) != 0)
		return -EINVAL;
	if (unlikely(lane >= dev->lanes))
		return REFUSE(EINVAL, "%s: there is no lane %u; the last is %u", dev->name, lane,
			      dev->lanes - 1);
	return 0;
}

int
prdma_poll_lane(struct prdma_device *dev, unsigned int lane)
{
	if (unlikely(prdma_check_lane(dev, lane) != 0))
		return -EINVAL;
	if (unlikely(dev->ops.poll_lane == NULL))
		return REFUSE_UNSUPPORTED(dev);
	return dev->ops.poll_lane(dev, lane);
}

int
prdma_check_port(const struct prdma_device *dev, unsigned int port)
{
	if (prdma_check_process(dev) != 0)
		return -EINVAL;
	if (port < 1 || port > dev->attr.phys_port_cnt)
		return REFUSE(EINVAL, "%s: there is no port %u; ports are numbered from 1 to %u",
			      dev->name, port, dev->attr.phys_port_cnt);
	return 0;
}

int
check_limit(const struct prdma_device *dev, const char *field, uint64_t value,
	    const char *limit_name, uint64_t limit)
{
	if (value > limit)
		return REFUSE(EINVAL, "%s: %s is %" PRIu64 ", over the device's %s of %" PRIu64,
			      dev->name, field, value, limit_name, limit);
	return 0;
}

void
copy_out(void *theirs, size_t their_size, const void *ours, size_t our_size)
{
	memset(theirs, 0, their_size);
	memcpy(theirs, ours, RTE_MIN(their_size, our_size));
}

void
prdma_device_add_ops(struct prdma_device *dev, const struct prdma_driver_ops *more)
{
	const uintptr_t *from = (const uintptr_t *)more;
	uintptr_t *to = (uintptr_t *)&dev->ops;

	for (size_t i = 0; i < sizeof(*more) / sizeof(*from); i++)
		if (from[i] != 0)
			to[i] = from[i];
}
