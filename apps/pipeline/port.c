/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <rte_ethdev.h>

#include "port.h"

uint16_t
port_find(const char *option, const char *name)
{
	char *end;
	unsigned long number = strtoul(name, &end, 10);
	uint16_t id;

	if (end != name && *end == '\0' && number < RTE_MAX_ETHPORTS &&
	    rte_eth_dev_is_valid_port(number))
		return number;
	if (rte_eth_dev_get_port_by_name(name, &id) != 0)
		errx(EXIT_FAILURE,
		     "%s: there is no port \"%s\" among the EAL's %u; add it with -a or --vdev",
		     option, name, rte_eth_dev_count_avail());
	return id;
}

static void
check(int result, uint16_t id, const char *step)
{
	if (result < 0 && result != -ENOTSUP)
		errx(EXIT_FAILURE, "port %u: cannot %s: %s", id, step, rte_strerror(-result));
}

/* Configuring always sets an MTU, 1500 unless told. On mlx5 that is the kernel interface's too. */
uint16_t
port_mtu(uint16_t id, uint16_t mtu)
{
	if (mtu == 0)
		check(rte_eth_dev_get_mtu(id, &mtu), id, "read its MTU");
	return mtu;
}

void
port_start(uint16_t id, uint16_t mtu, struct rte_mempool *pool)
{
	uint16_t rx_size = DESCRIPTORS, tx_size = DESCRIPTORS;
	struct rte_eth_conf conf = {.rxmode.mtu = port_mtu(id, mtu)};
	int node = rte_eth_dev_socket_id(id);
	struct rte_eth_dev_info info;

	check(rte_eth_dev_info_get(id, &info), id, "query it");
	/* No MBUF_FAST_FREE: a mirrored packet has two references. */
	conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
	check(rte_eth_dev_configure(id, 1, 1, &conf), id, "configure it for this --mtu");
	check(rte_eth_dev_adjust_nb_rx_tx_desc(id, &rx_size, &tx_size), id, "size its queues");
	check(rte_eth_rx_queue_setup(id, 0, rx_size, node, NULL, pool), id, "make its Rx queue");
	check(rte_eth_tx_queue_setup(id, 0, tx_size, node, NULL), id, "make its Tx queue");
	check(rte_eth_promiscuous_enable(id), id, "make it promiscuous");
	check(rte_eth_dev_start(id), id, "start it");
}

uint16_t
port_send(uint16_t id, struct backlog *backlog)
{
	uint16_t sent;

	if (backlog->count == 0)
		return 0;
	sent = rte_eth_tx_burst(id, 0, backlog->pkts, backlog->count);
	backlog->count -= sent;
	for (uint16_t i = 0; i < backlog->count; i++)
		backlog->pkts[i] = backlog->pkts[sent + i];
	return sent;
}
