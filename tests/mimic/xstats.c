/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Some of the names that mlx5 gives its counters. */

#include <rte_string_fns.h>

#include "mimic/mimic.h"

#define COUNT(member) offsetof(struct mimic_counts, member)
#define NEVER_RISES SIZE_MAX

static const struct {
	const char *name;
	size_t offset;
} xstats[] = {
	{"rx_good_packets", COUNT(received)},
	{"tx_good_packets", COUNT(sent)},
	{"rx_good_bytes", COUNT(received_bytes)},
	{"tx_good_bytes", COUNT(sent_bytes)},
	{"rx_missed_errors", COUNT(out_of_buffer)},
	{"rx_errors", NEVER_RISES},
	{"tx_errors", NEVER_RISES},
	{"rx_q0_packets", COUNT(to_queue[0])},
	{"rx_wqe_errors", NEVER_RISES},
	{"rx_phy_packets", COUNT(arrived)},
	{"tx_phy_packets", COUNT(sent)},
	{"rx_phy_crc_errors", NEVER_RISES},
	{"rx_phy_symbol_errors", NEVER_RISES},
	{"rx_phy_discard_packets", NEVER_RISES},
	{"rx_prio3_buf_discard_packets", NEVER_RISES},
	{"rx_out_of_buffer", COUNT(out_of_buffer)},
	{"tx_pp_missed_interrupt_errors", NEVER_RISES},
	{"tx_pp_jitter", NEVER_RISES},
};

int
mimic_xstats_get(struct mimic *nic, struct rte_eth_xstat *values, unsigned int room)
{
	if (nic->is_removed)
		return -EIO;
	pthread_mutex_lock(&nic->lock);
	for (unsigned int i = 0; i < RTE_DIM(xstats) && room >= RTE_DIM(xstats); i++) {
		values[i] = (struct rte_eth_xstat){.id = i};
		if (xstats[i].offset != NEVER_RISES)
			values[i].value = *(uint64_t *)RTE_PTR_ADD(&nic->counts, xstats[i].offset);
	}
	pthread_mutex_unlock(&nic->lock);
	return RTE_DIM(xstats);
}

int
mimic_xstats_get_names(struct rte_eth_xstat_name *names, unsigned int room)
{
	for (unsigned int i = 0; i < RTE_DIM(xstats) && room >= RTE_DIM(xstats); i++)
		rte_strscpy(names[i].name, xstats[i].name, sizeof(names[i].name));
	return RTE_DIM(xstats);
}
