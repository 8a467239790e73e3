/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include <rte_string_fns.h>

#include "mimic/mimic.h"
#include "support/fake_xstats.h"

struct fake_xstats fake_xstats;

/* The linker's --wrap gives these their meaning. */
typeof(rte_eth_xstats_get) __real_rte_eth_xstats_get, __wrap_rte_eth_xstats_get;
typeof(rte_eth_xstats_get_names) __real_rte_eth_xstats_get_names, __wrap_rte_eth_xstats_get_names;

int
__wrap_rte_eth_xstats_get(uint16_t port_id, struct rte_eth_xstat *values, unsigned int room)
{
	if (mimic_of(port_id) != NULL)
		return mimic_xstats_get(mimic_of(port_id), values, room);
	if (fake_xstats.count == 0)
		return __real_rte_eth_xstats_get(port_id, values, room);
	if (fake_xstats.before_read != NULL)
		fake_xstats.before_read();
	if (fake_xstats.error != 0)
		return -fake_xstats.error;
	for (unsigned int i = 0; i < fake_xstats.count && fake_xstats.count <= room; i++)
		values[i] = (struct rte_eth_xstat){i, fake_xstats.list[i].value};
	return (int)fake_xstats.count;
}

int
__wrap_rte_eth_xstats_get_names(uint16_t port_id, struct rte_eth_xstat_name *names,
				unsigned int room)
{
	if (mimic_of(port_id) != NULL)
		return mimic_xstats_get_names(names, room);
	if (fake_xstats.count == 0)
		return __real_rte_eth_xstats_get_names(port_id, names, room);
	for (unsigned int i = 0; i < fake_xstats.count && fake_xstats.count <= room; i++)
		rte_strscpy(names[i].name, fake_xstats.list[i].name, sizeof(names[i].name));
	return (int)fake_xstats.count;
}

void
fake_xstat_add(const char *name, uint64_t value)
{
	struct fake_xstat *xstat = &fake_xstats.list[fake_xstats.count++];

	rte_strscpy(xstat->name, name, sizeof(xstat->name));
	xstat->value = value;
}

void
fake_xstats_add_longest(unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		char name[RTE_ETH_XSTATS_NAME_SIZE];

		snprintf(name, sizeof(name), "x%062u", i);
		fake_xstat_add(name, INT64_MAX - i);
	}
}
