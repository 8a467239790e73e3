/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "support/toy_stats.h"

struct toy_counter {
	struct prdma_counter core;
	void *heavy;
};

struct toy_stats_controls toy_stats;

static const struct prdma_stat_desc descs[TOY_STATS] = {
	[TOY_EVENTS] = {"events"},
	[TOY_PMD_EVENTS] = {"pmd_events", PRDMA_STAT_PMD},
	[TOY_PMD_LEVEL] = {"pmd_level", PRDMA_STAT_PMD | PRDMA_STAT_GAUGE},
	[TOY_EXTRA] = {"extra", PRDMA_STAT_OPTIONAL},
	[TOY_SPARE] = {"spare", PRDMA_STAT_OPTIONAL},
};

/* Relaxed, so that the driver orders nothing that the core should. */
static int
enter(enum toy_stats_hook hook)
{
	atomic_fetch_add_explicit(&toy_stats.calls[hook], 1, memory_order_relaxed);
	return toy_stats.error[hook] != 0 ? REFUSE(toy_stats.error[hook], "toy: told to fail") : 0;
}

static int
read_part(enum toy_stats_hook hook, uint64_t *readings)
{
	for (unsigned int i = 0; i < TOY_STATS; i++)
		if (((descs[i].flags & PRDMA_STAT_PMD) != 0) == (hook == TOY_READ_PMD))
			readings[i] =
				atomic_load_explicit(&toy_stats.readings[i], memory_order_relaxed);
	return enter(hook);
}

static int
alloc_stats(struct prdma_device *dev, uint8_t port __rte_unused, struct prdma_hw_stats **set)
{
	*set = prdma_hw_stats_alloc(descs, TOY_STATS, PRDMA_DEFAULT_LIFESPAN_MS, dev->numa_node);
	return *set != NULL ? 0 : -ENOMEM;
}

static int
read_stats(struct prdma_device *dev __rte_unused, uint8_t port __rte_unused, uint64_t *readings)
{
	return read_part(TOY_READ, readings);
}

static int
read_pmd_stats(struct prdma_device *dev __rte_unused, uint8_t port __rte_unused, uint64_t *readings)
{
	if (toy_stats.in_pmd != NULL)
		toy_stats.in_pmd();
	return read_part(TOY_READ_PMD, readings);
}

static int
counter_alloc_stats(struct prdma_counter *counter, struct prdma_hw_stats **set)
{
	return alloc_stats(counter->obj.dev, counter->port, set);
}

static int
counter_init(struct prdma_counter *core)
{
	struct toy_counter *counter = container_of(core, struct toy_counter, core);
	int ret = enter(TOY_COUNTER_INIT);

	if (ret != 0)
		return ret;
	if (core->set == NULL || counter->heavy != NULL)
		return REFUSE(EFAULT, "toy: the counter has no set, or is not zeroed");
	counter->heavy = prdma_mem_alloc("a toy's counter", 1, core->obj.dev->numa_node);
	return counter->heavy != NULL ? 0 : -ENOMEM;
}

static void
counter_fini(struct prdma_counter *core)
{
	prdma_mem_free(container_of(core, struct toy_counter, core)->heavy);
}

static int
counter_bind_qp(struct prdma_counter *counter __rte_unused, struct prdma_qp *qp __rte_unused)
{
	int ret = enter(TOY_COUNTER_BIND);

	atomic_fetch_add_explicit(&toy_stats.bound_qps, ret == 0, memory_order_relaxed);
	return ret;
}

static void
counter_unbind_qp(struct prdma_counter *counter __rte_unused, struct prdma_qp *qp __rte_unused)
{
	atomic_fetch_sub_explicit(&toy_stats.bound_qps, 1, memory_order_relaxed);
}

static int
counter_read(struct prdma_counter *counter __rte_unused, uint64_t *readings)
{
	return read_part(TOY_COUNTER_READ, readings);
}

struct prdma_driver_ops
toy_stats_ops(void)
{
	struct prdma_driver_ops ops = toy_ops;

	ops.object_size[PRDMA_RES_COUNTER] = PRDMA_CONTAINER_SIZE(struct toy_counter, core);
	ops.alloc_stats = alloc_stats;
	ops.read_stats = read_stats;
	ops.read_pmd_stats = read_pmd_stats;
	ops.counter_alloc_stats = counter_alloc_stats;
	ops.counter_init = counter_init;
	ops.counter_fini = counter_fini;
	ops.counter_bind_qp = counter_bind_qp;
	ops.counter_unbind_qp = counter_unbind_qp;
	ops.counter_read = counter_read;
	return ops;
}

struct prdma_device *
toy_create_with(const struct prdma_driver_ops *ops, const char *name)
{
	struct prdma_device *dev = toy_alloc(ops, -1);

	if (dev == NULL)
		return NULL;
	dev->qp_types |= 1U << IBV_QPT_UC;
	if (prdma_device_register(dev, name) == 0)
		return dev;
	prdma_put_device(dev);
	return NULL;
}
