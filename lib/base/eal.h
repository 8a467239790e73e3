/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_EAL_H
#define PRDMA_BASE_EAL_H

/*
 * What the EAL provides, with stand-ins for a process that has not started it. A device that has
 * no ethdev needs nothing more of it, and so opens in milliseconds and works in a forked child.
 */

#include <stdbool.h>

#include <rte_eal.h>
#include <rte_lcore.h>

static inline bool
eal_is_running(void)
{
	return rte_lcore_count() != 0;
}

static inline bool
eal_is_secondary(void)
{
	return eal_is_running() && rte_eal_process_type() == RTE_PROC_SECONDARY;
}

uint64_t eal_tsc_hz(void);

#endif /* PRDMA_BASE_EAL_H */
