/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/datagram.h"
#include "transport/direct.h"
#include "transport/receive.h"

const struct prdma_driver_ops transport_ops = {
	.object_size =
		{
			[PRDMA_RES_CTX] = sizeof(struct prdma_context),
			[PRDMA_RES_PD] = sizeof(struct prdma_pd),
			[PRDMA_RES_CQ] = PRDMA_CONTAINER_SIZE(struct net_cq, core),
			[PRDMA_RES_QP] = PRDMA_CONTAINER_SIZE(struct net_qp, core),
			[PRDMA_RES_MR] = PRDMA_CONTAINER_SIZE(struct net_mr, core),
			[PRDMA_RES_SRQ] = PRDMA_CONTAINER_SIZE(struct net_srq, core),
			[PRDMA_RES_AH] = PRDMA_CONTAINER_SIZE(struct net_ah, core),
			[PRDMA_RES_MW] = PRDMA_CONTAINER_SIZE(struct net_mw, core),
			[PRDMA_RES_XRCD] = sizeof(struct prdma_xrcd),
			[PRDMA_RES_DM] = PRDMA_CONTAINER_SIZE(struct net_dm, core),
			[PRDMA_RES_COMP_CHANNEL] = sizeof(struct prdma_comp_channel),
		},
	.reg_mr = net_reg_mr,
	.dereg_mr = net_dereg_mr,
	.rereg_mr = net_rereg_mr,
	.advise_mr = net_advise_mr,
	.alloc_mw = net_alloc_mw,
	.dealloc_mw = net_dealloc_mw,
	.alloc_dm = net_alloc_dm,
	.free_dm = net_free_dm,
	.create_cq = net_create_cq,
	.destroy_cq = net_destroy_cq,
	.poll_cq = net_poll_cq,
	.discard_completions = net_discard_completions,
	.resize_cq = net_resize_cq,
	.req_notify_cq = net_req_notify_cq,
	.create_qp = net_create_qp,
	.destroy_qp = net_destroy_qp,
	.modify_qp = net_modify_qp,
	.query_qp = net_query_qp,
	.qp_error_cause = net_qp_error_cause,
	.query_qp_status = net_query_qp_status,
	.post_send = net_post_send,
	.post_send_bulk = net_post_send_bulk,
	.post_send_mbufs = net_post_send_mbufs,
	.post_recv = net_post_recv,
	.create_srq = net_create_srq,
	.destroy_srq = net_destroy_srq,
	.modify_srq = net_modify_srq,
	.query_srq = net_query_srq,
	.post_srq_recv = net_post_srq_recv,
	.create_ah = net_create_ah,
	.destroy_ah = net_destroy_ah,
	.resolve_ah = net_resolve_ah,
	.attach_mcast = net_attach_mcast,
	.detach_mcast = net_detach_mcast,
};

int
transport_init(struct transport *transport, const struct transport_config *config,
	       unsigned int lanes)
{
	struct prdma_device *core = &transport->core;

	transport->config = *config;
	core->qp_types = 1U << IBV_QPT_RC | 1U << IBV_QPT_UC | 1U << IBV_QPT_UD |
			 1U << IBV_QPT_XRC_SEND | 1U << IBV_QPT_XRC_RECV;
	core->mr_access |= IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND;
	core->serves_fixed_peers = true;
	core->lanes = 0;
	dm_arena_init(&transport->arena, config->max_dm_size);
	transport->lanes = prdma_mem_alloc("a device's lanes", lanes * sizeof(*transport->lanes),
					   core->numa_node);
	if (transport->lanes == NULL ||
	    id_table_init(&transport->qps, transport, IDS_IN_TURN) != 0 ||
	    id_table_init(&transport->xrc_srqs, transport, IDS_IN_TURN) != 0 ||
	    id_table_init(&transport->keys, transport, IDS_AT_RANDOM) != 0)
		return -ENOMEM;
	return 0;
}

static void
init_lane(struct lane *lane, struct transport_port *port, unsigned int queue)
{
	struct transport *transport = port->transport;

	lane_state(lane)->transport = transport;
	lane_state(lane)->port = port;
	lane_state(lane)->icrc = transport->config.icrc;
	lane->index = transport->lane_count;
	lane->queue = queue;
	lane->ops = (struct lane_ops){receive_frames, lane_publish_completions};
	lane->netif = &port->netif;
	lane->resolutions = &port->netif.neighbours.resolutions;
	lane->device_name = transport->core.name;
	lane_init(lane);
}

void
transport_add_port(struct transport *transport, struct transport_port *port,
		   const struct netif_config *host, unsigned int lanes)
{
	struct prdma_device *core = &transport->core;

	transport->ports[transport->port_count++] = port;
	port->transport = transport;
	port->number = transport->port_count;
	port->lanes = transport->lanes + core->lanes;
	port->lane_count = lanes;
	netif_init(&port->netif, host, &transport->config.hosts, &port->lanes->lane,
		   core->numa_node);
	port->netif.marks_ecn = transport->config.ecn;
	FOREACH_LANE(lane, port)
	{
		init_lane(lane, port, lane_state(lane) - port->lanes);
		lane_state(lane)->acks_late = transport->config.late_ack;
		core->lanes = ++transport->lane_count;
	}
}

void
transport_open_direct(struct transport *transport, struct direct_host *host)
{
	struct lane *first = &transport->lanes->lane;
	struct direct_node *node;

	if (transport->direct != NULL || transport->config.direct == DIRECT_OFF)
		return;
	node = direct_node_create(host, transport->config.direct == DIRECT_ON);
	if (node == NULL)
		return;
	lane_lock(first);
	if (first->link != NULL && hub_create(first, &transport->core.needs_poll) != NULL) {
		node->self.header->mode = transport->link_mode;
		transport->direct = node;
	}
	lane_unlock(first);
	if (transport->direct == NULL)
		direct_node_destroy(node);
}

void
transport_set_link_mode(struct transport *transport, enum link_mode mode)
{
	transport->link_mode = mode;
	if (transport->direct != NULL)
		transport->direct->self.header->mode = mode;
}

static struct transport_lane *
add_side_lane(struct transport *transport, struct hub *hub)
{
	struct transport_lane *side =
		prdma_mem_alloc("a side lane", sizeof(*side), PRDMA_OUTSIDE_EAL_HEAP);

	if (side == NULL)
		return NULL;
	init_lane(&side->lane, transport->ports[0], transport->lane_count);
	/* Its peers may be on other hosts, where an ACK of its own costs a system call. */
	side->acks_late = transport->config.late_ack && transport->ports[0]->netif.router != NULL;
	hub_add_lane(hub, &side->lane);
	transport->side_lanes[transport->lane_count] = side;
	transport->lane_count++;
	return side;
}

struct lane *
transport_take_side_lane(struct transport *transport)
{
	struct lane *first = &transport->lanes->lane;
	struct transport_lane *best = NULL;

	if (first->hub == NULL || first->link == NULL)
		return NULL;
	for (unsigned int i = transport->core.lanes; i < transport->lane_count; i++)
		if (best == NULL || transport->side_lanes[i]->cq_count < best->cq_count)
			best = transport->side_lanes[i];
	if ((best == NULL || best->cq_count != 0) && transport->lane_count < HUB_LANES)
		best = add_side_lane(transport, first->hub);
	if (best == NULL)
		return NULL;
	best->cq_count++;
	return &best->lane;
}

void
transport_stop_side_lanes(struct transport *transport)
{
	for (unsigned int i = transport->core.lanes; i < transport->lane_count; i++) {
		struct lane *lane = &transport->side_lanes[i]->lane;

		lane_lock(lane);
		lane_stop(lane);
		lane->hub = NULL;
		lane_unlock(lane);
	}
}

void
transport_add_side_stats(struct transport *transport, uint64_t *totals)
{
	for (unsigned int i = transport->core.lanes; i < transport->lane_count; i++) {
		struct lane *lane = &transport->side_lanes[i]->lane;

		lane_lock(lane);
		for (unsigned int stat = 0; stat < STAT_COUNT; stat++)
			totals[stat] += lane->stats[stat];
		lane_unlock(lane);
	}
	if (transport->direct != NULL)
		direct_add_stats(transport, totals);
}

void
transport_fini(struct transport *transport)
{
	for (unsigned int i = 0; i < transport->port_count; i++)
		netif_fini(&transport->ports[i]->netif);
	for (unsigned int i = transport->core.lanes; i < transport->lane_count; i++)
		prdma_mem_free(transport->side_lanes[i]);
	if (transport->direct != NULL)
		direct_node_destroy(transport->direct);
	dm_arena_fini(&transport->arena);
	id_table_fini(&transport->xrc_srqs);
	id_table_fini(&transport->keys);
	id_table_fini(&transport->qps);
	prdma_mem_free(transport->lanes);
}

void
transport_pass_lanes(struct transport *transport)
{
	for (unsigned int i = 0; i < transport->lane_count; i++) {
		lane_lock(&transport_lane_at(transport, i)->lane);
		lane_unlock(&transport_lane_at(transport, i)->lane);
	}
}

void
transport_lock_lanes(struct transport *transport)
{
	for (unsigned int i = 0; i < transport->lane_count; i++)
		lane_lock(&transport_lane_at(transport, i)->lane);
}

void
transport_unlock_lanes(struct transport *transport)
{
	/* The first goes last, since its lock keeps the count. */
	for (unsigned int i = transport->lane_count; i-- != 0;)
		lane_unlock(&transport_lane_at(transport, i)->lane);
}

void
lane_users_add(struct lane_users *users, struct lane *lane)
{
	struct lane *first = NULL;

	if (atomic_compare_exchange_strong(&users->first, &first, lane) || first == lane ||
	    atomic_load(&users->many))
		return;
	/* The first lane may be at work on it without a lock right now. */
	lane_lock(first);
	atomic_store(&users->many, true);
	lane_unlock(first);
}

void
lane_users_share(struct lane_users *users)
{
	struct lane *first = atomic_load(&users->first);

	if (first != NULL)
		lane_lock(first);
	atomic_store(&users->many, true);
	if (first != NULL)
		lane_unlock(first);
}

bool
lane_refuse(struct lane *lane, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(lane_state(lane)->refusal, sizeof(lane_state(lane)->refusal), format, args);
	va_end(args);
	return false;
}
