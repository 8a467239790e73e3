/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A member's shadows of shared QPs: making them, and keeping them in step with their records. */

#include <rte_string_fns.h>

#include "ports/fabric/xrc.h"

#define LOCK_RETRY MILLISECONDS(1)

/* All that an XRC_RECV QP raises, in the order in which they can follow each other. */
static const enum ibv_event_type event_types[XRC_EVENT_TYPES] = {
	IBV_EVENT_COMM_EST,   IBV_EVENT_SQ_DRAINED,    IBV_EVENT_QP_FATAL,
	IBV_EVENT_QP_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_QP_LAST_WQE_REACHED,
};

/* The state that goes with an event may not have been entered yet, so the others hear later. */
void
fabric_xrc_raise_event(struct prdma_qp *shadow, enum ibv_event_type type)
{
	struct xrc_qp *qp = container_of(shadow, struct xrc_qp, shadow.core);

	for (unsigned int i = 0; i < XRC_EVENT_TYPES; i++)
		if (event_types[i] == type)
			qp->raised |= 1U << i;
	lane_wake(qp->shadow.lane, &qp->task);
}

/* Returns false if it has been reset or stopped meanwhile, so that our failure is no news. */
static bool
share_failure(struct xrc_qp *qp)
{
	union xrc_status status = xrc_status_of(qp), failed;

	do {
		if (status.life != qp->followed.life || status.state == IBV_QPS_ERR)
			return false;
		qp->record->failure = qp->shadow.failure;
		rte_strscpy(qp->record->cause, qp->shadow.cause, sizeof(qp->record->cause));
		failed = status;
		failed.state = IBV_QPS_ERR;
		failed.has_failed = true;
	} while (!atomic_compare_exchange_weak(&qp->record->status, &status.word, failed.word));
	return true;
}

/* The counts are read from the last, so that no event is seen without those before it. */
static void
deliver_events(struct xrc_qp *qp)
{
	uint32_t counts[XRC_EVENT_TYPES];

	for (unsigned int i = XRC_EVENT_TYPES; i-- > 0;)
		counts[i] = atomic_load(&qp->record->events[i]);
	/* What we flush must be in its CQ before LAST_WQE_REACHED. */
	if (qp->followed.word != xrc_status_of(qp).word)
		return;
	for (unsigned int i = 0; i < XRC_EVENT_TYPES; i++)
		for (; qp->events_delivered[i] != counts[i]; qp->events_delivered[i]++)
			prdma_raise_qp_event(&qp->handle->core, event_types[i]);
}

void
xrc_share_events(struct xrc_qp *qp)
{
	if (qp->raised != 0 && (qp->shadow.state != IBV_QPS_ERR ||
				qp->followed.state == IBV_QPS_ERR || share_failure(qp))) {
		for (unsigned int i = 0; i < XRC_EVENT_TYPES; i++)
			atomic_fetch_add(&qp->record->events[i], qp->raised >> i & 1);
		xrc_notify_users(qp->fabric, qp->entry);
	}
	qp->raised = 0;
	if (qp->handle != NULL) {
		memcpy(qp->handle->stats, qp->shadow.stats, sizeof(qp->shadow.stats));
		deliver_events(qp);
	}
}

void
xrc_begin_change(struct xrc_qp *qp)
{
	lane_lock(qp->shadow.lane);
	xrc_share_events(qp);
	qp->is_changing = true;
	/* The path may be from an address that its maker knew before us. */
	fabric_adopt_addresses(qp->fabric);
	lane_unlock(qp->shadow.lane);
}

void
xrc_end_change(struct xrc_qp *qp, union xrc_status status)
{
	lane_lock(qp->shadow.lane);
	if (status.life != qp->followed.life)
		qp->saves = qp->known_replies = 0;
	qp->followed = status;
	qp->is_changing = false;
	xrc_share_events(qp);
	lane_unlock(qp->shadow.lane);
	/* Frames may have waited for this, while the thread that polls went to sleep. */
	xrc_notify(qp->fabric, qp->entry, qp->fabric->tag);
}

static bool
is_same_path(const struct ibv_ah_attr *one, const struct ibv_ah_attr *other)
{
	return memcmp(one->grh.dgid.raw, other->grh.dgid.raw, sizeof(one->grh.dgid.raw)) == 0 &&
	       one->grh.sgid_index == other->grh.sgid_index &&
	       one->grh.flow_label == other->grh.flow_label &&
	       one->grh.hop_limit == other->grh.hop_limit &&
	       one->grh.traffic_class == other->grh.traffic_class && one->sl == other->sl;
}

/* It may skip states. A shadow that has failed by itself stays so until it is reset. */
static int
move(struct xrc_qp *qp, const struct ibv_qp_attr *attr, enum ibv_qp_state to)
{
	struct prdma_qp *core = &qp->shadow.core;
	struct prdma_qp_change change = {.attr = *attr};
	struct ibv_qp_attr now;
	int ret;

	change.attr.qp_state = to;
	do {
		net_query_qp(core, &now);
		change.from = now.qp_state;
		if (change.from == IBV_QPS_ERR && to != IBV_QPS_RESET)
			return 0;
		change.mask = 0;
		if (to >= IBV_QPS_RTR && to != IBV_QPS_ERR) {
			change.mask = IBV_QP_PATH_MTU | IBV_QP_MAX_DEST_RD_ATOMIC;
			if (change.from < IBV_QPS_RTR)
				change.mask |= IBV_QP_AV | IBV_QP_RQ_PSN;
			if (!is_same_path(&attr->ah_attr, &core->attr.ah_attr))
				change.mask |= IBV_QP_AV;
		}
		ret = net_modify_qp(core, &change);
	} while (ret == -EAGAIN);
	return ret;
}

/* Whoever stopped the QP has raised the events for that. */
static void
stop(struct xrc_qp *qp, const struct ibv_qp_attr *attr, union xrc_status status)
{
	move(qp, attr, IBV_QPS_ERR);
	lane_lock(qp->shadow.lane);
	qp->raised = 0;
	if (status.has_failed) {
		memcpy(qp->cause, qp->record->cause, sizeof(qp->cause) - 1);
		qp->shadow.cause = qp->cause;
		qp->shadow.failure = qp->record->failure;
	}
	lane_unlock(qp->shadow.lane);
}

void
xrc_follow(struct xrc_qp *qp)
{
	union xrc_status status;
	struct ibv_qp_attr attr;

	xrc_begin_change(qp);
	do {
		status = xrc_status_of(qp);
		attr = qp->record->attrs[status.version % 2];
		/* The second modify from now overwrites it. A plain load could overtake the copy.
		 */
	} while (atomic_fetch_or(&qp->record->status, 0) != status.word);

	/* We may have missed an ERR before the RESET, so a receive that we hold is flushed. */
	if (status.life != qp->followed.life) {
		stop(qp, &attr, status);
		move(qp, &attr, IBV_QPS_RESET);
	}
	if (status.state == IBV_QPS_ERR) {
		stop(qp, &attr, status);
	} else if (status.word != qp->followed.word && move(qp, &attr, status.state) != 0) {
		lane_lock(qp->shadow.lane);
		prdma_raise_qp_event(&qp->shadow.core, IBV_EVENT_QP_FATAL);
		qp_fail(&qp->shadow, "pid %d cannot serve it: %s",
			qp->fabric->directory->members[qp->fabric->tag].pid, prdma_last_error());
		lane_unlock(qp->shadow.lane);
	}
	qp->shadow.core.attr = attr;
	xrc_end_change(qp, status);
}

static void
publish(struct xrc_qp *qp, struct xrc_qp *value)
{
	lane_lock(qp->shadow.lane);
	qp->fabric->xrc->qps[xrc_index(qp->fabric, qp->entry)] = value;
	if (value == NULL)
		xrc_share_events(qp);
	lane_unlock(qp->shadow.lane);
}

struct xrc_qp *
xrc_attach(struct fabric *fabric, struct xrc_entry *entry)
{
	struct prdma_device *dev = port_core(fabric->port);
	struct xrc_qp *qp = prdma_mem_alloc("a shared XRC QP", sizeof(*qp), dev->numa_node);
	struct prdma_qp *core;

	if (qp == NULL)
		return NULL;
	qp->fabric = fabric;
	qp->entry = entry;
	qp->xrcd.domain = PRDMA_XRCD_SHARED | entry->domain;
	qp->shadow.is_shared = true;
	core = &qp->shadow.core;
	core->obj.dev = dev;
	core->xrcd = &qp->xrcd;
	core->ibv.qp_type = IBV_QPT_XRC_RECV;
	core->ibv.qp_num = entry->qpn;
	core->lane_is_chosen = true;
	qp->record = fabric_map(fabric, fabric_slot_offset(entry->slot), sizeof(*qp->record));
	if (qp->record == NULL || net_create_qp(core) != 0) {
		fabric_unmap(qp->record, sizeof(*qp->record));
		prdma_mem_free(qp);
		return NULL;
	}
	xrc_turn_init(qp);
	xrc_tags_change(&entry->users, fabric->tag, true);
	LIST_INSERT_HEAD(&fabric->xrc->list, qp, link);
	publish(qp, qp);
	xrc_follow(qp);
	return qp;
}

/* Our part alone, which leaves the directory as it is. */
static void
destroy(struct xrc_qp *qp)
{
	LIST_REMOVE(qp, link);
	xrc_begin_change(qp);
	publish(qp, NULL);
	net_destroy_qp(&qp->shadow.core);
	lane_lock(qp->shadow.lane);
	xrc_turn_fini(qp);
	lane_unlock(qp->shadow.lane);
	fabric_unmap(qp->record, sizeof(*qp->record));
	prdma_mem_free(qp);
}

void
xrc_detach(struct xrc_qp *qp)
{
	struct xrc_entry *entry = qp->entry;
	struct fabric *fabric = qp->fabric;

	destroy(qp);
	xrc_drop_user(fabric, entry, fabric->tag);
}

void
fabric_xrc_leave(struct fabric *fabric)
{
	struct fabric_xrc *xrc = fabric->xrc;

	if (xrc == NULL)
		return;
	pthread_mutex_lock(&xrc->lock);
	for (unsigned int i = 0; i < XRC_QPS; i++)
		if (xrc->qps[i] != NULL)
			destroy(xrc->qps[i]);
	pthread_mutex_unlock(&xrc->lock);
}

void
xrc_watch_by(struct fabric *fabric, uint64_t time)
{
	time_lower(&fabric->xrc->watch_at, time);
	time_lower(fabric->watch_at, time);
}

/* "alive" spares us a second system call for the same member. */
static bool
has_died(struct fabric *fabric, unsigned int tag, struct tags *alive)
{
	bool is_alive =
		tag == fabric->tag || tags_remove(alive, tag) || fabric_tag_is_held(fabric, tag);

	if (is_alive)
		tags_add(alive, tag);
	return !is_alive;
}

/*
 * Frames wait for whoever has the turn, so a home without lifelines does not leave that to its
 * timer. Returns false if it has to wait for the directory's lock, as do the next two.
 */
static bool
check_turn(struct xrc_qp *qp, struct tags *alive)
{
	struct xrc_entry *entry = qp->entry;
	struct fabric *fabric = qp->fabric;
	unsigned int turn = entry->turn % XRC_TAGS;

	if (xrc_is_in_domain(fabric, entry, turn) && !has_died(fabric, turn, alive))
		return true;
	if (!fabric_trylock(fabric))
		return false;
	fabric_reap_if_dead(fabric, turn);
	xrc_reassign(fabric, entry);
	fabric_unlock(fabric);
	return true;
}

static bool
watch_qp(struct xrc_qp *qp, struct tags *alive)
{
	struct fabric *fabric = qp->fabric;

	if (atomic_exchange(&qp->has_traffic, false) && !check_turn(qp, alive)) {
		atomic_store(&qp->has_traffic, true);
		return false;
	}
	if (atomic_load(&qp->entry->qpn) != 0) {
		if (qp->followed.word != xrc_status_of(qp).word)
			xrc_follow(qp);
		return true;
	}
	if (!fabric_trylock(fabric))
		return false;
	xrc_detach(qp);
	fabric_unlock(fabric);
	return true;
}

/* Without memory for a shadow we keep the turn, and try again when the peer resends. */
static bool
attach_where_needed(struct fabric *fabric)
{
	struct xrc_entry *entries = fabric->directory->xrc.qps;

	if (!fabric_trylock(fabric))
		return false;
	for (unsigned int i = 0; i < XRC_QPS; i++)
		if (entries[i].turn == fabric->tag && entries[i].qpn != 0 &&
		    fabric->xrc->qps[i] == NULL &&
		    xrc_is_in_domain(fabric, &entries[i], fabric->tag))
			entries[i].unable =
				xrc_attach(fabric, &entries[i]) == NULL ? fabric->tag : 0;
	fabric_unlock(fabric);
	return true;
}

static bool
watch_locked(struct fabric *fabric)
{
	struct fabric_xrc *xrc = fabric->xrc;
	struct tags alive = {0};
	bool done = true;

	if (atomic_exchange(&xrc->lacks_shadow, false) && !attach_where_needed(fabric)) {
		atomic_store(&xrc->lacks_shadow, true);
		done = false;
	}
	for (struct xrc_qp *qp = LIST_FIRST(&xrc->list), *next; qp != NULL; qp = next) {
		next = LIST_NEXT(qp, link);
		done &= watch_qp(qp, &alive);
	}
	return done;
}

void
fabric_xrc_watch(struct fabric *fabric, uint64_t now)
{
	struct fabric_xrc *xrc = fabric->xrc;
	bool done = false;

	if (xrc == NULL)
		return;
	if (now < atomic_load(&xrc->watch_at)) {
		time_lower(fabric->watch_at, atomic_load(&xrc->watch_at));
		return;
	}
	atomic_store(&xrc->watch_at, UINT64_MAX);
	if (pthread_mutex_trylock(&xrc->lock) == 0) {
		done = fabric->state != FABRIC_JOINED || watch_locked(fabric);
		pthread_mutex_unlock(&xrc->lock);
	}
	if (!done)
		xrc_watch_by(fabric, now + LOCK_RETRY);
}
