/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Which lane a QP is on. A lane serves one port, and a QP names its port only on the way to INIT.
 */

#include "transport/qp.h"

static void
use_queues(const struct net_qp *qp, struct lane *lane)
{
	const struct prdma_qp *core = &qp->core;

	if (core->send_cq != NULL)
		lane_users_add(&net_cq_of(core->send_cq)->users, lane);
	if (core->recv_cq != NULL)
		lane_users_add(&net_cq_of(core->recv_cq)->users, lane);
	if (core->srq != NULL)
		lane_users_add(&net_srq_of(core->srq)->users, lane);
}

static void
put_on(struct net_qp *qp, struct lane *lane)
{
	__atomic_store_n(&qp->lane, lane, __ATOMIC_RELAXED);
	qp->core.lane = lane_is_side(lane) ? 0 : lane->index;
	qp->mtu = prdma_mtu_bytes(netif_path_mtu(lane->netif));
}

/*
 * Threads that share no CQ then share no lock. Its completions are always staged, which
 * direct_receive() relies on.
 */
static struct lane *
side_lane_for(struct net_cq *cq, struct lane *first)
{
	lane_lock(first);
	if (cq->side_lane == NULL)
		cq->side_lane = transport_take_side_lane(lane_transport(first));
	lane_unlock(first);
	if (cq->side_lane == NULL)
		return first;
	lane_users_add(&cq->users, first);
	return cq->side_lane;
}

/* The lane to which the port's flow rules send a number's packets, or NULL. */
static struct lane *
steered_lane(struct transport_port *port, uint32_t qp_num)
{
	uint32_t mask = atomic_load(&port->steering_mask);

	return mask != 0 && (qp_num & mask) < port->lane_count ? &port->lanes[qp_num & mask].lane :
								 NULL;
}

/* Other numbers are picked to suit the lane. */
static struct lane *
lane_for_chosen_number(const struct prdma_qp *core, struct lane *offered)
{
	struct lane *steered = steered_lane(lane_port(offered), core->ibv.qp_num);

	if (steered == NULL || steered == offered)
		return offered;
	if (!core->lane_is_chosen)
		return steered;
	PRDMA_LOG(WARNING,
		  "%s: qp %u is on lane %u, but its number steers its packets to lane %u, which "
		  "must hand them over",
		  core->obj.dev->name, core->ibv.qp_num, offered->index, steered->index);
	return offered;
}

void
qp_take_first_lane(struct net_qp *qp)
{
	const struct prdma_qp *core = &qp->core;
	struct transport *transport = transport_of(core->obj.dev);
	struct lane *lane = &transport->lanes[core->lane].lane;

	if (core->special_port != 0 && lane_port(lane)->number != core->special_port)
		lane = transport_port_of(&transport->core, core->special_port)->netif.lane;
	if (core->number_is_chosen)
		lane = lane_for_chosen_number(core, lane);
	if (transport->direct != NULL && (qp->service == SERVICE_RC || qp->service == SERVICE_UC))
		lane = side_lane_for(qp->recv_cq, lane);
	put_on(qp, lane);
	qp->is_placed =
		core->lane_is_chosen || core->special_port != 0 || transport->port_count == 1;
	/* Otherwise a lane that it never runs on would make its CQs take a lock for ever. */
	if (qp->is_placed)
		use_queues(qp, lane);
}

struct id_wish
qp_wished_number(const struct net_qp *qp)
{
	uint32_t mask = qp->is_placed ? atomic_load(&lane_port(qp->lane)->steering_mask) : 0;

	return (struct id_wish){mask, qp->lane->queue & mask};
}

static struct lane *
choose_lane(const struct net_qp *qp, struct transport_port *port)
{
	struct lane *steered = steered_lane(port, qp->entry.id);

	if (steered != NULL)
		return steered;
	return &port->lanes[atomic_fetch_add(&port->next_lane, 1) % port->lane_count].lane;
}

static const char *
obstacle_to_moving(struct net_qp *qp)
{
	enum ibv_qp_state state;

	lane_lock(qp->lane);
	state = qp->state;
	lane_unlock(qp->lane);
	if (qp->core.lane_is_chosen)
		return "it was made for that lane: choose one of this port's, or none";
	if (qp->core.groups != 0)
		return "it is attached to a group there: detach it first";
	return state > IBV_QPS_INIT ? "a QP moves only in RESET or INIT" : NULL;
}

int
qp_place(struct net_qp *qp, uint8_t number)
{
	struct transport_port *port = transport_port_of(qp->core.obj.dev, number);
	const char *obstacle;
	struct lane *lane;

	if (qp->is_placed && lane_port(qp->lane) == port)
		return 0;
	obstacle = obstacle_to_moving(qp);
	if (obstacle != NULL)
		return REFUSE_POST(qp, "port_num is %u, but its lane %u serves port %u, and %s",
				   number, qp->lane->index, lane_port(qp->lane)->number, obstacle);
	lane = choose_lane(qp, port);
	use_queues(qp, lane);
	transport_lock_lanes(port->transport);
	put_on(qp, lane);
	qp->is_placed = true;
	transport_unlock_lanes(port->transport);
	return 0;
}
