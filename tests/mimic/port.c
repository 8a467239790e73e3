/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The port's control calls. Those that net_ring answers well enough are left to it. */

#include <stdlib.h>

#include <rte_string_fns.h>

#include "mimic/inside.h"
#include "ports/ethdev/kernel_interface.h"

enum {
	FIRST_INTERFACE = 1000, /* the index of port 0's */
	FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN,
};

WRAPPED(kernel_interface_has_roce);
WRAPPED(kernel_interface_with);
WRAPPED(rte_eth_dev_configure);
WRAPPED(rte_eth_dev_get_mtu);
WRAPPED(rte_eth_dev_info_get);
WRAPPED(rte_eth_dev_is_removed);
WRAPPED(rte_eth_dev_mac_addr_add);
WRAPPED(rte_eth_dev_mac_addr_remove);
WRAPPED(rte_eth_dev_set_mtu);
WRAPPED(rte_eth_dev_start);
WRAPPED(rte_eth_dev_stop);
WRAPPED(rte_eth_link_get_nowait);
WRAPPED(rte_eth_macaddr_get);
WRAPPED(rte_eth_rx_queue_setup);
WRAPPED(rte_eth_tx_queue_setup);

static const struct mimic_habits usual_habits = {
	.rule_room = MIMIC_MAX_RULES,
	.longest_burst = 11,
	.most_segments = 40,
	.rx_capabilities = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_STRIP,
	.tx_capabilities = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_VLAN_INSERT |
			   RTE_ETH_TX_OFFLOAD_MULTI_SEGS,
};

static struct mimic *ports[RTE_MAX_ETHPORTS];

int
mimic_begin(void)
{
	return mimic_create_pools();
}

bool
mimic_end(void)
{
	mimic_await_interrupts();
	for (unsigned int id = 0; id < RTE_DIM(ports); id++) {
		free(ports[id]);
		ports[id] = NULL;
	}
	return mimic_free_pools();
}

struct mimic *
mimic_adopt(uint16_t port_id, uint8_t host)
{
	struct mimic *nic = ports[port_id] = realloc(ports[port_id], sizeof(*nic));

	if (nic == NULL)
		return NULL;
	*nic = (struct mimic){
		.habits = usual_habits,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.id = port_id,
		.mac = {{2, 0, 0, 0, 0, host}},
		.mtu = RTE_ETHER_MTU,
		.has_link = true,
	};
	rte_eth_promiscuous_disable(port_id);
	rte_eth_allmulticast_disable(port_id);
	return nic;
}

struct mimic *
mimic_of(uint16_t port_id)
{
	return port_id < RTE_DIM(ports) ? ports[port_id] : NULL;
}

void
mimic_note_misuse(struct mimic *nic, const char *what)
{
	if (nic->misuse[0] == '\0')
		rte_strscpy(nic->misuse, what, sizeof(nic->misuse));
}

unsigned int
__wrap_kernel_interface_with(const struct ip_address *ip, const struct rte_ether_addr *mac)
{
	for (unsigned int id = 0; id < RTE_DIM(ports); id++)
		if (ports[id] != NULL && ports[id]->habits.kernel_has_addresses &&
		    rte_is_same_ether_addr(&ports[id]->mac, mac))
			return FIRST_INTERFACE + id;
	return __real_kernel_interface_with(ip, mac);
}

bool
__wrap_kernel_interface_has_roce(unsigned int index)
{
	const struct mimic *nic = mimic_of(index - FIRST_INTERFACE);

	return nic != NULL ? nic->habits.has_own_roce : __real_kernel_interface_has_roce(index);
}

int
__wrap_rte_eth_dev_info_get(uint16_t id, struct rte_eth_dev_info *info)
{
	static const uint32_t flags = RTE_ETH_DEV_INTR_LSC | RTE_ETH_DEV_INTR_RMV;
	const struct mimic *nic = mimic_of(id);
	int ret = __real_rte_eth_dev_info_get(id, info);

	if (nic == NULL || ret != 0)
		return ret;
	/* Not mlx5's, so that nothing can be chosen by that name. */
	info->driver_name = "net_mimic";
	info->if_index = FIRST_INTERFACE + id;
	info->speed_capa = RTE_ETH_LINK_SPEED_100G;
	info->dev_flags = &flags;
	info->max_mtu = MIMIC_MAX_MTU;
	info->max_rx_pktlen = MIMIC_MAX_MTU + FRAME_OVERHEAD;
	info->max_rx_queues = info->max_tx_queues = RTE_MIN(info->max_rx_queues, MIMIC_QUEUES);
	info->rx_offload_capa = nic->habits.rx_capabilities;
	info->tx_offload_capa = nic->habits.tx_capabilities;
	info->flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_TCP;
	info->tx_desc_lim.nb_seg_max = info->tx_desc_lim.nb_mtu_seg_max = nic->habits.most_segments;
	return 0;
}

int
__wrap_rte_eth_dev_get_mtu(uint16_t id, uint16_t *mtu)
{
	if (mimic_of(id) == NULL)
		return __real_rte_eth_dev_get_mtu(id, mtu);
	*mtu = mimic_of(id)->mtu;
	return 0;
}

int
__wrap_rte_eth_dev_set_mtu(uint16_t id, uint16_t mtu)
{
	struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_eth_dev_set_mtu(id, mtu);
	if (mtu > MIMIC_MAX_MTU)
		return -EINVAL;
	if (mtu != nic->mtu && (nic->habits.refusals & MIMIC_NO_MTU_CHANGE))
		return -EPERM;
	nic->mtu = mtu;
	return 0;
}

int
__wrap_rte_eth_dev_configure(uint16_t id, uint16_t rx_queues, uint16_t tx_queues,
			     const struct rte_eth_conf *conf)
{
	static const struct rte_eth_conf plain;
	struct mimic *nic = mimic_of(id);
	int ret;

	if (nic == NULL)
		return __real_rte_eth_dev_configure(id, rx_queues, tx_queues, conf);
	if (rx_queues != tx_queues || rx_queues > MIMIC_QUEUES ||
	    (conf->rxmode.offloads & ~nic->habits.rx_capabilities) != 0 ||
	    (conf->txmode.offloads & ~nic->habits.tx_capabilities) != 0)
		return -EINVAL;
	ret = __real_rte_eth_dev_configure(id, rx_queues, tx_queues, &plain);
	if (ret == 0)
		ret = rte_eth_dev_set_mtu(id,
					  conf->rxmode.mtu != 0 ? conf->rxmode.mtu : RTE_ETHER_MTU);
	if (ret != 0)
		return ret;
	nic->conf = *conf;
	nic->queue_count = rx_queues;
	return 0;
}

int
__wrap_rte_eth_rx_queue_setup(uint16_t id, uint16_t queue, uint16_t size, unsigned int node,
			      const struct rte_eth_rxconf *conf, struct rte_mempool *pool)
{
	struct mimic *nic = mimic_of(id);
	int ret = __real_rte_eth_rx_queue_setup(id, queue, size, node, conf, pool);

	if (nic == NULL || ret != 0)
		return ret;
	if (rte_pktmbuf_data_room_size(pool) < RTE_PKTMBUF_HEADROOM + nic->mtu + FRAME_OVERHEAD)
		return -ENOSPC;
	nic->rx[queue] = (struct mimic_rx_queue){nic, pool, .size = rte_align32pow2(size)};
	return 0;
}

int
__wrap_rte_eth_tx_queue_setup(uint16_t id, uint16_t queue, uint16_t size, unsigned int node,
			      const struct rte_eth_txconf *conf)
{
	struct mimic *nic = mimic_of(id);
	int ret = __real_rte_eth_tx_queue_setup(id, queue, size, node, conf);

	if (nic != NULL && ret == 0)
		nic->tx[queue] = (struct mimic_tx_queue){
			nic, .size = rte_align32pow2(RTE_MAX(size, MIMIC_FREE_BATCH + 1))};
	return ret;
}

int
__wrap_rte_eth_dev_start(uint16_t id)
{
	struct mimic *nic = mimic_of(id);
	int ret;

	if (nic == NULL || nic->is_started)
		return __real_rte_eth_dev_start(id);
	pthread_mutex_lock(&nic->lock);
	ret = nic->is_removed ? -EIO : mimic_start_queues(nic);
	if (ret == 0)
		ret = __real_rte_eth_dev_start(id);
	if (ret == 0) {
		nic->cable = rte_eth_fp_ops[id];
		mimic_divert_bursts(nic);
	}
	nic->is_started = ret == 0;
	pthread_mutex_unlock(&nic->lock);
	return ret;
}

int
__wrap_rte_eth_dev_stop(uint16_t id)
{
	struct mimic *nic = mimic_of(id);
	int ret;

	if (nic == NULL)
		return __real_rte_eth_dev_stop(id);
	pthread_mutex_lock(&nic->lock);
	if (!rte_eth_dev_is_valid_port(id))
		mimic_note_misuse(nic, "it was stopped after it had been closed");
	if (atomic_exchange(&nic->is_started, false)) {
		for (unsigned int i = 0; i < nic->queue_count; i++)
			if (nic->interrupts[i].is_added)
				mimic_note_misuse(nic,
						  "it was stopped with an Rx interrupt in use");
		mimic_forget_rules(nic);
		mimic_stop_queues(nic);
	}
	ret = __real_rte_eth_dev_stop(id);
	/* Again, so that a burst on the stopped port is noticed. */
	mimic_divert_bursts(nic);
	pthread_mutex_unlock(&nic->lock);
	return ret;
}

int
__wrap_rte_eth_macaddr_get(uint16_t id, struct rte_ether_addr *mac)
{
	if (mimic_of(id) == NULL)
		return __real_rte_eth_macaddr_get(id, mac);
	*mac = mimic_of(id)->mac;
	return 0;
}

int
__wrap_rte_eth_dev_mac_addr_add(uint16_t id, struct rte_ether_addr *mac, uint32_t pool)
{
	if (mimic_of(id) == NULL)
		return __real_rte_eth_dev_mac_addr_add(id, mac, pool);
	if (!rte_is_zero_ether_addr(&mimic_of(id)->added_mac))
		return -ENOSPC;
	mimic_of(id)->added_mac = *mac;
	return 0;
}

int
__wrap_rte_eth_dev_mac_addr_remove(uint16_t id, struct rte_ether_addr *mac)
{
	if (mimic_of(id) == NULL)
		return __real_rte_eth_dev_mac_addr_remove(id, mac);
	if (rte_is_same_ether_addr(&mimic_of(id)->added_mac, mac))
		mimic_of(id)->added_mac = (struct rte_ether_addr){0};
	return 0;
}

int
__wrap_rte_eth_link_get_nowait(uint16_t id, struct rte_eth_link *link)
{
	const struct mimic *nic = mimic_of(id);

	if (nic == NULL)
		return __real_rte_eth_link_get_nowait(id, link);
	/* It is cached, so a port that has been removed goes on saying that it is up. */
	*link = (struct rte_eth_link){.link_speed = nic->has_link ? MIMIC_MEGABITS : 0,
				      .link_status = nic->has_link};
	return 0;
}

int
__wrap_rte_eth_dev_is_removed(uint16_t id)
{
	return mimic_of(id) != NULL ? mimic_of(id)->is_removed : __real_rte_eth_dev_is_removed(id);
}
