/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <limits.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "counters.h"
#include "query.h"
#include "transport/qp.h"

enum {
	ODP_ATOMIC_WRITE = 1 << 7, /* older headers lack it */
	PHYS_STATE_DISABLED = 3,
	PHYS_STATE_LINK_UP = 5,
	/* As an exponent of 4.096 us: how long a lane's burst and a pause in polling may take. */
	ACK_DELAY = 8,
};

/* Verbs gives a rate as a number of lanes and the speed of each, both encoded. Slowest first. */
static const struct {
	uint32_t megabits;
	uint8_t width;
	uint8_t speed;
} rates[] = {
	{2500, 1, 1},	{10000, 1, 8},	 {25000, 1, 32},  {40000, 2, 8},
	{50000, 1, 64}, {100000, 2, 32}, {200000, 2, 64}, {400000, 2, 128},
};

int
net_query_device(struct prdma_device *core, struct ibv_device_attr *attr,
		 struct prdma_device_limits *limits)
{
	const struct net_device *dev = net_device_of(core);
	const struct net_config *config = &dev->config;
	uint64_t fetches = (uint64_t)config->max_qp * config->max_qp_rd_atom;

	*attr = (struct ibv_device_attr){
		.node_guid = mac_to_eui64(&dev->ports->base.netif.own_mac),
		.sys_image_guid = mac_to_eui64(&dev->ports->base.netif.own_mac),
		.vendor_id = PRDMA_OUI,
		.max_mr_size = SIZE_MAX,
		.page_size_cap = ~((uint64_t)sysconf(_SC_PAGESIZE) - 1),
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_BAD_PKEY_CNTR |
				    IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_PORT_ACTIVE_EVENT |
				    IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
				    IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_XRC,
		.max_qp = (int)config->max_qp,
		.max_qp_wr = (int)config->max_qp_wr,
		.max_sge = (int)config->transport.max_sge,
		.max_sge_rd = (int)config->transport.max_sge,
		.max_cq = (int)config->max_cq,
		.max_cqe = (int)config->max_cqe,
		.max_mr = (int)config->max_mr,
		.max_pd = (int)config->max_pd,
		.max_qp_rd_atom = (int)config->max_qp_rd_atom,
		.max_qp_init_rd_atom = (int)config->max_qp_rd_atom,
		.max_res_rd_atom = (int)RTE_MIN(fetches, (uint64_t)INT_MAX),
		.max_srq = (int)config->max_srq,
		.max_srq_wr = (int)config->max_srq_wr,
		.max_srq_sge = (int)config->transport.max_sge,
		.max_ah = (int)config->max_ah,
		.max_mw = (int)config->max_mw,
		.max_mcast_grp = (int)config->transport.hosts.max_mcast_grp,
		.max_mcast_qp_attach = (int)config->transport.max_mcast_qp_attach,
		.max_total_mcast_qp_attach = (int)(config->transport.hosts.max_mcast_grp *
						   config->transport.max_mcast_qp_attach),
		.atomic_cap = IBV_ATOMIC_GLOB,
		.max_pkeys = 1,
		.local_ca_ack_delay = ACK_DELAY,
		.phys_port_cnt = config->port_count,
	};
	rte_strscpy(attr->fw_ver, prdma_version(), sizeof(attr->fw_ver));
	limits->max_inline_data = config->max_inline_data;
	return 0;
}

int
net_query_device_ex(struct prdma_device *core, struct ibv_device_attr_ex *attr)
{
	const uint32_t datagrams =
		IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
	const uint32_t reliable = datagrams | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
				  IBV_ODP_SUPPORT_ATOMIC | ODP_ATOMIC_WRITE;

	attr->max_dm_size = net_device_of(core)->config.transport.max_dm_size;
	attr->completion_timestamp_mask = UINT64_MAX;
	attr->hca_core_clock = SECONDS(1) / 1000; /* in kHz */
	attr->packet_pacing_caps = (struct ibv_packet_pacing_caps){
		.qp_rate_limit_min = 1,
		.qp_rate_limit_max = UINT32_MAX,
		.supported_qpts = core->qp_types,
	};
	if (fault_guard_is_on()) {
		attr->odp_caps = (struct ibv_odp_caps){
			.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
			.per_transport_caps.rc_odp_caps = reliable,
			.per_transport_caps.uc_odp_caps = datagrams | IBV_ODP_SUPPORT_WRITE,
			.per_transport_caps.ud_odp_caps = datagrams,
		};
		attr->xrc_odp_caps = reliable & ~IBV_ODP_SUPPORT_RECV;
	}
	return 0;
}

int
net_query_port(struct prdma_device *core, uint8_t number, struct ibv_port_attr *attr)
{
	struct net_port *port = net_port_of(core, number);
	uint64_t totals[STAT_COUNT];
	unsigned int rate = 0;
	bool up;

	pthread_mutex_lock(&port->lock);
	up = port_check_link(port);
	pthread_mutex_unlock(&port->lock);
	while (rate + 1 < RTE_DIM(rates) &&
	       rates[rate + 1].megabits <= atomic_load(&port->base.megabits))
		rate++;
	net_sum_lanes(port->base.lanes, port->base.lane_count, totals);

	*attr = (struct ibv_port_attr){
		.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.phys_state = up ? PHYS_STATE_LINK_UP : PHYS_STATE_DISABLED,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = netif_path_mtu(&port->base.netif),
		.gid_tbl_len = (int)core->gid_count,
		.pkey_tbl_len = 1,
		.port_cap_flags =
			IBV_PORT_IP_BASED_GIDS | (core->services.cm != NULL ? IBV_PORT_CM_SUP : 0),
		.max_msg_sz = NET_MAX_MESSAGE,
		.bad_pkey_cntr = RTE_MIN(totals[STAT_DROP_BAD_PKEY], (uint64_t)UINT32_MAX),
		.qkey_viol_cntr = RTE_MIN(totals[STAT_DROP_BAD_QKEY], (uint64_t)UINT32_MAX),
		.lid = net_device_of(core)->config.lid,
		.max_vl_num = 1,
		.active_width = rates[rate].width,
		.active_speed = rates[rate].speed,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.flags = IBV_QPF_GRH_REQUIRED,
	};
	return 0;
}

enum ibv_mtu
net_active_mtu(struct prdma_device *core, uint8_t number, const union ibv_gid *to)
{
	struct netif *netif = &transport_port_of(core, number)->netif;
	struct ip_address peer;

	if (to == NULL)
		return netif_path_mtu(netif);
	peer = ip_from_bytes(to->raw);
	return netif_path_mtu_to(netif, &peer);
}

bool
net_query_gid(struct prdma_device *core, uint8_t number, unsigned int index, union ibv_gid *gid,
	      uint32_t *interface)
{
	struct netif *netif = &transport_port_of(core, number)->netif;
	const struct local_address *entry;

	netif_lock(netif);
	entry = address_table_at(&netif->addresses, index);
	if (entry != NULL) {
		memcpy(gid->raw, &entry->ip, sizeof(gid->raw));
		*interface = entry->interface;
	}
	netif_unlock(netif);
	return entry != NULL;
}

bool
net_find_gid(struct prdma_device *core, uint8_t number, const union ibv_gid *address,
	     uint32_t interface, struct prdma_gid_match *match)
{
	struct netif *netif = &transport_port_of(core, number)->netif;
	struct ip_address ip = ip_from_bytes(address->raw);
	const struct local_address *entry;

	netif_lock(netif);
	entry = address_table_find_on(&netif->addresses, &ip, interface);
	if (entry != NULL) {
		const struct local_address *sender = address_table_sender(&netif->addresses, entry);

		memcpy(match->gid.raw, &sender->ip, sizeof(match->gid.raw));
		match->index = sender - netif->addresses.entries;
		match->is_tentative = entry->tentative;
	}
	netif_unlock(netif);
	return entry != NULL;
}

/* The nearer way counts first, and then a link that is up. */
int
net_route(struct prdma_device *core, uint8_t number, const union ibv_gid *destination,
	  uint64_t *merit)
{
	struct net_port *port = net_port_of(core, number);
	struct ip_address to = ip_from_bytes(destination->raw);
	unsigned int reach;
	int index;

	netif_lock(&port->base.netif);
	index = netif_choose_source(&port->base.netif, &to, &reach);
	netif_unlock(&port->base.netif);
	*merit = (uint64_t)reach << 1 | atomic_load(&port->base.link_up);
	return atomic_load(&port->base.gone) ? -1 : index;
}

int
net_query_pkey(struct prdma_device *core, uint8_t number __rte_unused, unsigned int index,
	       __be16 *pkey)
{
	if (index != 0)
		return REFUSE(EINVAL, "%s: there is no P_Key %u: the table has one entry",
			      core->name, index);
	*pkey = RTE_BE16(DEFAULT_PKEY);
	return 0;
}

int
net_query_link(struct prdma_device *core, uint8_t number, struct prdma_link_status *status)
{
	struct net_port *port = net_port_of(core, number);

	memcpy(status->mac, &port->base.netif.mac, sizeof(status->mac));
	status->mtu = port->base.netif.mtu;
	pthread_mutex_lock(&port->lock);
	port_check_link(port);
	status->megabits = atomic_load(&port->base.megabits);
	port->ops->describe(port, status);
	pthread_mutex_unlock(&port->lock);
	return 0;
}

bool
net_next_neighbour(struct prdma_device *core, uint8_t number, uint64_t *cursor,
		   struct prdma_neighbour_status *status)
{
	return neighbour_next(&transport_port_of(core, number)->netif.neighbours, cursor, status);
}

void
net_query_lane(struct prdma_device *core, unsigned int index, struct prdma_lane_status *status)
{
	struct lane *lane = transport_lane_of(core, index);
	uint64_t now;

	lane_lock(lane);
	prdma_query_clock(core, &now);
	*status = lane->usage;
	status->port = lane_port(lane)->number;
	if (status->polls != 0) {
		now = RTE_MAX(now, lane->now);
		status->elapsed_ns = now - lane->first_poll;
		status->last_poll_ns = now - lane->now;
	}
	lane_unlock(lane);
}
