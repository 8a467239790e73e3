/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Creating, modifying and destroying QPs. */

#include "transport/qp.h"
#include "transport/backlog.h"
#include "transport/datagram.h"
#include "transport/direct.h"
#include "transport/flight.h"
#include "transport/received_mbuf.h"

enum {
	FIRST_WINDOW = 128,
	/* With their overhead, these fit the 416 KiB that most kernels give a socket. */
	FIRST_WINDOW_BYTES_BY_SOCKET = 192 << 10,
	MOST_FIRST_WINDOW = 192,
};

/* What each type of QP says and hears on the wire. */
static const struct {
	enum service service;
	bool reliable;
	uint16_t takes;
} personalities[] = {
	[IBV_QPT_RC] = {SERVICE_RC, true, IS_REQUEST | IS_RESPONSE},
	[IBV_QPT_UC] = {SERVICE_UC, false, IS_REQUEST},
	[IBV_QPT_UD] = {SERVICE_UD, false, IS_REQUEST},
	[IBV_QPT_XRC_SEND] = {SERVICE_XRC, true, IS_RESPONSE},
	[IBV_QPT_XRC_RECV] = {SERVICE_XRC, true, IS_REQUEST},
};

/* What a modify allocates before it takes the lane's lock, or frees after it. */
struct qp_parts {
	struct path path;
	struct reply *replies;
};

static void
name_qp(struct id_entry *entry, uint8_t random __rte_unused)
{
	struct net_qp *qp = container_of(entry, struct net_qp, entry);

	qp->core.ibv.qp_num = entry->id;
	qp->sending.qpn = qp->receiving.qpn = qp->serving.qpn = entry->id;
}

static void
set_first_window(struct net_qp *qp)
{
	uint32_t window = lane_transport(qp->lane)->config.window;

	if (window == 0 && (qp->path.frame_flags & FRAME_BY_ROUTER) != 0)
		window = RTE_MIN(FIRST_WINDOW_BYTES_BY_SOCKET >> qp->mtu_shift, MOST_FIRST_WINDOW);
	qp->req.window = window != 0 ? window : FIRST_WINDOW;
	qp->req.read_part = qp->req.window / 2;
}

static void
init_roles(struct net_qp *qp)
{
	qp->req = (struct requester){
		.task.run = qp_sender(qp),
		.timer.fire = completer_timeout,
	};
	set_first_window(qp);
	qp->resp = (struct responder){.task.run = reply_run};
	sequence_forget(&qp->watch);
	qp->odd_payload = 0;
	pace_init(&qp->pace);
}

static int
create_send_queue(struct net_qp *qp, struct ibv_qp_cap *cap)
{
	const struct prdma_device *dev = qp->core.obj.dev;
	uint32_t room =
		RTE_MAX(cap->max_send_sge * (uint32_t)sizeof(struct ibv_sge), cap->max_inline_data);
	size_t address = qp->service == SERVICE_UD ? sizeof(struct datagram) : 0;

	cap->max_inline_data = RTE_MIN(room, dev->limits.max_inline_data);
	qp->max_inline = cap->max_inline_data;
	qp->max_send_sge = cap->max_send_sge;
	qp->send_flags = qp->core.sq_sig_all ? IBV_SEND_SIGNALED : 0;
	for (unsigned int verb = 0; verb < VERBS; verb++)
		if ((verb_table[verb].services & SERVICE_BIT(qp->service)) != 0)
			qp->verbs |= 1U << verb;
	return work_queue_init(&qp->sq, "a send queue", cap->max_send_wr,
			       sizeof(struct send_wqe) + room + address, dev->numa_node);
}

/* Its receives are all alike, so one slot stands for them all. */
static int
create_self_filling_queue(struct net_qp *qp, uint32_t depth)
{
	int ret = qp->receives == PRDMA_RECEIVES_MBUFS ? received_mbuf_prepare(qp) : 0;

	if (ret == 0)
		ret = work_queue_init(&qp->rq, "a receive queue", 1, recv_wqe_size(0),
				      qp->core.obj.dev->numa_node);
	qp->rq.depth = depth;
	return ret;
}

static int
create_receive_queue(struct net_qp *qp, const struct ibv_qp_cap *cap)
{
	const struct prdma_qp *core = &qp->core;
	uint32_t depth = cap->max_recv_wr;

	qp->max_recv_sge = cap->max_recv_sge;
	qp->receives = core->receives;
	if (qp->receives != PRDMA_RECEIVES_POSTED)
		return create_self_filling_queue(qp, depth);
	if (core->srq != NULL || core->xrcd != NULL) {
		depth = 1;
		qp->max_recv_sge = core->srq != NULL ? core->srq->attr.max_sge :
						       lane_transport(qp->lane)->config.max_sge;
	}
	return work_queue_init(&qp->rq, "a receive queue", depth, recv_wqe_size(qp->max_recv_sge),
			       core->obj.dev->numa_node);
}

static void
free_queues(struct net_qp *qp)
{
	work_queue_fini(&qp->sq);
	work_queue_fini(&qp->rq);
}

static int
publish_chosen(struct transport *transport, struct net_qp *qp)
{
	int ret;

	if (transport->core.sharing != NULL)
		return REFUSE(EOPNOTSUPP,
			      "%s: QP numbers cannot be chosen on a fabric or a served port, whose "
			      "processes lease them: give the program a port of its own",
			      transport->core.name);
	qp->entry.id = qp->core.ibv.qp_num;
	name_qp(&qp->entry, 0);
	ret = id_table_add_chosen(&transport->qps, &qp->entry, qp->entry.id, NULL);
	if (ret == -EEXIST)
		return REFUSE(EEXIST,
			      "%s: QP number %u (%#x) is in use: make the QPs with chosen numbers "
			      "before any others",
			      transport->core.name, qp->entry.id, qp->entry.id);
	return ret;
}

static int
publish(struct net_qp *qp)
{
	struct transport *transport = lane_transport(qp->lane);
	struct net_qp *none = NULL;

	if (qp->core.number_is_chosen)
		return publish_chosen(transport, qp);
	if (qp->core.special_port == 0 && !qp->is_shared)
		return id_table_add(&transport->qps, &qp->entry, qp_wished_number(qp), name_qp);
	qp->entry.id = qp->core.ibv.qp_num;
	name_qp(&qp->entry, 0);
	if (!qp->is_shared && !atomic_compare_exchange_strong(
				      &lane_port(qp->lane)->special_qps[qp->entry.id], &none, qp))
		return REFUSE(EEXIST, "%s: the port has a QP %u already", transport->core.name,
			      qp->entry.id);
	return 0;
}

static void
unpublish(struct net_qp *qp)
{
	struct transport *transport = lane_transport(qp->lane);

	if (qp->is_shared)
		return;
	if (qp->core.special_port == 0) {
		id_table_remove(&transport->qps, &qp->entry);
	} else {
		atomic_store(&lane_port(qp->lane)->special_qps[qp->entry.id], NULL);
		transport_pass_lanes(transport);
	}
}

int
net_create_qp(struct prdma_qp *core)
{
	struct net_qp *qp = net_qp_of(core);
	int ret;

	qp->service = personalities[core->ibv.qp_type].service;
	qp->reliable = personalities[core->ibv.qp_type].reliable;
	qp->takes = personalities[core->ibv.qp_type].takes;
	qp->send_cq = core->send_cq != NULL ? net_cq_of(core->send_cq) : NULL;
	qp->recv_cq = core->recv_cq != NULL ? net_cq_of(core->recv_cq) : NULL;
	qp->sending.pd = qp->receiving.pd = qp->serving.pd = core->pd;
	if (core->srq != NULL) {
		qp->srq = net_srq_of(core->srq);
		qp->receiving.pd = core->srq->pd;
	}
	qp->xrc_domain = core->xrcd != NULL ? core->xrcd->domain : 0;
	qp->cause = "";
	qp_take_first_lane(qp);
	init_roles(qp);

	ret = create_send_queue(qp, &core->attr.cap);
	if (ret == 0)
		ret = create_receive_queue(qp, &core->attr.cap);
	if (ret == 0)
		ret = publish(qp);
	if (ret != 0)
		free_queues(qp);
	return ret;
}

static void
free_parts(struct net_qp *qp, struct qp_parts *parts)
{
	path_fini(&parts->path, qp->lane->netif);
	prdma_mem_free(parts->replies);
}

/* Its completions may stay in their CQs, but nothing in them points to its queues any more. */
static void
empty_queues(struct net_qp *qp)
{
	while (!work_queue_empty(&qp->sq))
		qp_retire_send(qp);
	received_mbuf_drop(qp);
	if (slots_taken(qp->sq_reported, &qp->sq_freed) != 0)
		cq_free_slots(qp->send_cq, &qp->sq_freed, ANY_QP);

	if (qp->core.srq != NULL)
		cq_free_slots(qp->recv_cq, &qp->srq->freed, qp->entry.id);
	else if (qp->xrc_domain == 0 && slots_taken(qp->rq.completed, &qp->rq_freed) != 0)
		cq_free_slots(qp->recv_cq, &qp->rq_freed, ANY_QP);
	/* The receive that it has taken from an SRQ will never complete. */
	if (!work_queue_empty(&qp->rq) && qp_aim_at(qp, qp->resp.srq_num) && qp->srq != NULL)
		slots_free((struct held_slots){&qp->srq->freed, 1});

	qp->sq.posted = qp->sq.completed = qp->sq_signalled = qp->sq_reported = 0;
	qp->rq.posted = qp->rq.completed = 0;
	qp->sq_freed = 0;
	qp->rq_freed = 0;
}

/* Forgets all work without completing it. */
static void
reset(struct net_qp *qp, struct qp_parts *old)
{
	reply_send_late(qp);
	if (qp->direct != NULL)
		direct_close_qp(qp);
	for (unsigned int i = 0; i < LANE_POSTERS; i++)
		if (lane_state(qp->lane)->posters[i] == qp)
			lane_state(qp->lane)->posters[i] = NULL;
	*old = (struct qp_parts){.path = qp->path, .replies = qp->resp.replies};
	task_cancel(&qp->req.task);
	task_cancel(&qp->resp.task);
	timer_remove(&qp->lane->timers, &qp->req.timer);
	timer_remove(&qp->lane->timers, &qp->pace.timer);
	flight_end(qp);
	backlog_end(qp);
	empty_queues(qp);
	qp->path = (struct path){0};
	init_roles(qp);
	qp->overran = false;
	qp->cause = "";
	qp_set_state(qp, IBV_QPS_RESET);
	qp->last_drop = STAT_NONE;
}

int
net_destroy_qp(struct prdma_qp *core)
{
	struct net_qp *qp = net_qp_of(core);
	struct qp_parts old;

	multicast_detach_all(qp);
	unpublish(qp);
	lane_lock(qp->lane);
	reset(qp, &old);
	lane_unlock(qp->lane);
	free_parts(qp, &old);
	free_queues(qp);
	prdma_mem_free(qp->cause_room);
	return 0;
}

static int
make_parts(struct net_qp *qp, const struct prdma_qp_change *change, struct qp_parts *parts)
{
	const struct ibv_qp_attr *attr = &change->attr;
	struct transport *transport = lane_transport(qp->lane);
	int ret;

	if ((change->mask & IBV_QP_MAX_DEST_RD_ATOMIC) != 0 && attr->max_dest_rd_atomic != 0) {
		parts->replies = prdma_mem_alloc("a QP's READ and atomic replies",
						 reply_room_for(attr->max_dest_rd_atomic) *
							 sizeof(struct reply),
						 transport->core.numa_node);
		if (parts->replies == NULL)
			return -ENOMEM;
	}
	if ((change->mask & IBV_QP_AV) == 0)
		return 0;
	ret = path_init(&parts->path, qp->lane->netif, &attr->ah_attr, PATH_TO_HOST);
	if (ret != 0)
		return ret;
	template_set_dest_qpn(&parts->path.header, attr->dest_qp_num);
	if (attr->ah_attr.grh.flow_label == 0)
		template_set_flow(&parts->path.header, qp->entry.id);
	return 0;
}

static void
set_attributes(struct net_qp *qp, const struct ibv_qp_attr *attr, int mask, struct qp_parts *parts)
{
	if ((mask & IBV_QP_AV) != 0) {
		RTE_SWAP(qp->path, parts->path);
		qp->req.unresolved_since = qp->resp.unresolved_since = 0;
		/* It has nothing to send, but asks for the next hop ahead of need. */
		lane_wake(qp->lane, &qp->resp.task);
	}
	if ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) != 0)
		parts->replies = reply_change_ring(qp, parts->replies, attr->max_dest_rd_atomic);
	if ((mask & IBV_QP_PATH_MTU) != 0) {
		qp->mtu = prdma_mtu_bytes(attr->path_mtu);
		qp->mtu_shift = rte_bsf32(qp->mtu);
		if (qp->state == IBV_QPS_INIT)
			set_first_window(qp);
	}
	if ((mask & IBV_QP_RQ_PSN) != 0)
		qp->resp.expected_psn = attr->rq_psn;
	if ((mask & IBV_QP_SQ_PSN) != 0)
		qp->req.acked_psn = qp->req.next_psn = qp->req.fresh_psn = attr->sq_psn;
	if ((mask & IBV_QP_RATE_LIMIT) != 0)
		pace_set_limit(qp, attr->rate_limit);
	qp->qkey = attr->qkey;
	qp->req.timeout = prdma_timeout_ns(attr->timeout);
	qp->req.retry_cnt = attr->retry_cnt;
	qp->req.rnr_retry = attr->rnr_retry;
	qp->req.max_fetches = attr->max_rd_atomic;
	qp->resp.access = attr->qp_access_flags;
	qp->resp.min_rnr_timer = attr->min_rnr_timer;
}

static bool
is_draining(const struct net_qp *qp)
{
	return qp->state == IBV_QPS_SQD && qp_has_started_requests(qp);
}

static int
apply(struct net_qp *qp, const struct prdma_qp_change *change, struct qp_parts *parts)
{
	const char *name = qp->core.obj.dev->name;
	enum ibv_qp_state to = change->attr.qp_state;

	direct_sync(qp);
	if (qp->state != change->from)
		return -EAGAIN;
	if (to == IBV_QPS_RESET) {
		reset(qp, parts);
		return 0;
	}
	if (to == IBV_QPS_ERR) {
		qp_halt(qp, "the program moved it to the error state");
		return 0;
	}
	if (qp->lane->link == NULL)
		return REFUSE(ENODEV, "%s: the device is destroyed or unplugged", name);
	if (atomic_load(&lane_port(qp->lane)->gone))
		return REFUSE(ENODEV, "%s: port %u has been unplugged", name,
			      lane_port(qp->lane)->number);
	if (to == IBV_QPS_SQD && is_draining(qp))
		return REFUSE(EBUSY, "%s: qp %u is still draining: wait for SQ_DRAINED", name,
			      qp->entry.id);

	set_attributes(qp, &change->attr, change->mask, parts);
	qp_set_state(qp, to);
	direct_update_qp(qp);
	qp->last_drop = STAT_NONE;
	if (!qp->overran)
		qp->cause = "";
	qp->req.announce_drain = (change->mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 &&
				 change->attr.en_sqd_async_notify != 0;
	qp_check_drained(qp);
	if (to == IBV_QPS_RTS && !work_queue_empty(&qp->sq))
		lane_wake(qp->lane, &qp->req.task);
	return 0;
}

int
net_modify_qp(struct prdma_qp *core, const struct prdma_qp_change *change)
{
	struct net_qp *qp = net_qp_of(core);
	struct qp_parts parts = {0};
	int ret = (change->mask & IBV_QP_PORT) != 0 ? qp_place(qp, change->attr.port_num) : 0;

	if (ret == 0)
		ret = make_parts(qp, change, &parts);
	if (ret == 0) {
		lane_lock(qp->lane);
		ret = apply(qp, change, &parts);
		lane_unlock(qp->lane);
	}
	free_parts(qp, &parts);
	return ret;
}

int
net_query_qp(struct prdma_qp *core, struct ibv_qp_attr *attr)
{
	struct net_qp *qp = net_qp_of(core);

	lane_lock(qp->lane);
	direct_sync(qp);
	attr->qp_state = qp->state;
	attr->sq_draining = is_draining(qp);
	attr->sq_psn = qp->req.fresh_psn & PSN_MASK;
	attr->rq_psn = qp->resp.expected_psn;
	lane_unlock(qp->lane);
	if (qp->service == SERVICE_UD)
		attr->path_mtu = netif_path_mtu(qp->lane->netif);
	return 0;
}
