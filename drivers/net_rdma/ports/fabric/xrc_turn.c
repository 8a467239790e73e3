/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The frames of a shared QP: the inbox, and the turn to execute them. The inbox's offsets, the turn
 * and the news are sequentially consistent, since each side stores one and then looks at another.
 */

#include "ports/fabric/xrc.h"

/* How soon after a frame the home looks whether the others are alive, if it has had to wait. */
#define WAITING_CHECK MILLISECONDS(1)
#define SHORTEST_READER_WAIT MICROSECONDS(4)
#define LONGEST_READER_WAIT MILLISECONDS(100)

static uint32_t
inbox_size_of(uint32_t len)
{
	return RTE_ALIGN_CEIL(sizeof(struct xrc_inbox_frame) + len, FABRIC_LINE);
}

static struct xrc_inbox_frame *
inbox_at(struct xrc_record *record, uint32_t offset)
{
	return (void *)(record->inbox + RTE_ALIGN_FLOOR(offset % XRC_INBOX, FABRIC_LINE));
}

static bool
inbox_is_empty(const struct xrc_record *record)
{
	return atomic_load(&record->head) == atomic_load(&record->tail);
}

static bool
inbox_add(struct xrc_record *record, const uint8_t *data, uint16_t len, uint16_t life)
{
	uint32_t head = atomic_load(&record->head), end = head + inbox_size_of(len);
	struct xrc_inbox_frame *place = inbox_at(record, head);

	if (end - atomic_load(&record->tail) > XRC_INBOX)
		return false;
	place->len = len;
	place->life = life;
	memcpy(place->data, data, len);
	atomic_store(&record->head, end);
	return true;
}

static void
forget_oldest(struct xrc_qp *qp)
{
	struct xrc_waiting_frame *oldest = STAILQ_FIRST(&qp->backlog);

	STAILQ_REMOVE_HEAD(&qp->backlog, link);
	qp->backlog_bytes -= oldest->len;
	prdma_mem_free(oldest);
}

/* It asks before it tries, so that room which is made just too late is announced. */
static void
refill_inbox(struct xrc_qp *qp)
{
	const struct xrc_waiting_frame *oldest;

	if (STAILQ_EMPTY(&qp->backlog))
		return;
	atomic_store(&qp->record->wants_room, true);
	while ((oldest = STAILQ_FIRST(&qp->backlog)) != NULL &&
	       inbox_add(qp->record, oldest->data, oldest->len, oldest->life))
		forget_oldest(qp);
}

static enum net_stat
enqueue(struct xrc_qp *qp, const struct frame *frame)
{
	uint16_t life = xrc_status_of(qp).life;
	struct xrc_waiting_frame *waiting;

	if (STAILQ_EMPTY(&qp->backlog) && inbox_add(qp->record, frame->data, frame->len, life))
		return STAT_HANDED_OVER_PKTS;
	if (qp->backlog_bytes + frame->len > XRC_BACKLOG)
		return STAT_DROP_HANDOVER_FULL;
	waiting = prdma_mem_alloc("a frame for an XRC SRQ", sizeof(*waiting) + frame->len,
				  PRDMA_OUTSIDE_EAL_HEAP);
	if (waiting == NULL)
		return STAT_DROP_HANDOVER_FULL;
	waiting->len = frame->len;
	waiting->life = life;
	memcpy(waiting->data, frame->data, frame->len);
	STAILQ_INSERT_TAIL(&qp->backlog, waiting, link);
	qp->backlog_bytes += frame->len;
	return STAT_HANDED_OVER_PKTS;
}

/* If the shadow is behind its record, the watch is asked to see to it, and then wakes our task. */
static bool
is_current(struct xrc_qp *qp)
{
	if (qp->is_changing)
		return false;
	if (qp->followed.word == xrc_status_of(qp).word && atomic_load(&qp->entry->qpn) != 0)
		return true;
	xrc_watch_by(qp->fabric, 0);
	return false;
}

static bool
has_turn(const struct xrc_qp *qp)
{
	return atomic_load(&qp->entry->turn) == qp->fabric->tag;
}

static void
load_sequence(struct xrc_qp *qp)
{
	struct xrc_record *record = qp->record;
	uint64_t saves = atomic_load(&record->saves);
	const struct xrc_saved *saved = &record->saved[saves % 2];

	if (saves == qp->saves || !shadow_responds(&qp->shadow))
		return;
	if (saved->life == qp->followed.life)
		shadow_load(&qp->shadow, &saved->sequence, record->history, &qp->known_replies);
	qp->saves = saves;
}

/* With the turn. We refuse a packet ourselves if its SRQ's owner is dead or outside the domain. */
static unsigned int
executor_of(struct xrc_qp *qp, const struct packet *pkt)
{
	unsigned int owner;

	load_sequence(qp);
	owner = shadow_srq_for(&qp->shadow, pkt) >> XRC_SRQ_BITS;
	return xrc_is_in_domain(qp->fabric, qp->entry, owner) ? owner : qp->fabric->tag;
}

/*
 * The sequence is saved before any answer leaves. If we die before that, the packet is repeated to
 * another, who cannot execute it, since its SRQ has gone with us.
 */
static void
execute(struct xrc_qp *qp, struct frame *frame, const struct packet *pkt)
{
	bool responds = shadow_responds(&qp->shadow);
	uint64_t accepted = qp->shadow.resp.accepted;
	struct xrc_record *record = qp->record;

	shadow_receive(&qp->shadow, frame);
	if (responds) {
		record->saved[++qp->saves % 2] = (struct xrc_saved){
			shadow_save(&qp->shadow, accepted, record->history, &qp->known_replies),
			qp->followed.life,
		};
		/* Releases it to load_sequence() in whoever has the turn after our death. */
		atomic_store_explicit(&record->saves, qp->saves, memory_order_release);
	}
	if ((pkt->flags & GETS_REPLY) != 0) {
		qp->has_replied = true;
		qp->waiting_since = 0;
	}
	if (qp->raised != 0)
		xrc_share_events(qp);
}

/* Our ring that leads to the peer. */
static const struct ring_writer *
ring_to_peer(const struct xrc_qp *qp)
{
	const struct path *path = &qp->shadow.path;
	const struct fabric *fabric = qp->fabric;
	unsigned int to = (path->frame_flags & FRAME_TO_SELF) != 0 ?
				  fabric_qpn_owner(fabric, template_dest_qpn(&path->header)) :
				  atomic_load(&fabric->directory->server);

	return &fabric->out[to % FABRIC_TAGS];
}

/*
 * The peer reads its rings in any order, and would take our replies for lost if another's later
 * answer came first. Nothing announces that a ring has been read, so a timer looks.
 */
static bool
replies_are_read(struct lane *lane, struct xrc_qp *qp)
{
	const struct ring_writer *writer = ring_to_peer(qp);
	uint64_t waited;

	if (!qp->has_replied || writer->home == NULL)
		return true;
	if (qp->waiting_since == 0) {
		qp->waiting_since = lane->now;
		qp->replies_end = ring_position(writer);
	}
	waited = lane->now - qp->waiting_since;
	if (ring_is_read_to(writer, qp->replies_end) || waited >= LONGEST_READER_WAIT)
		return true;
	timer_start(&lane->timers, &qp->timer,
		    lane->now + RTE_MAX(waited / 2, SHORTEST_READER_WAIT));
	return false;
}

static enum task_result
pass_turn(struct lane *lane, struct xrc_qp *qp, unsigned int to, unsigned int budget)
{
	enum task_result result;

	/* Before any ACK, which must not go out for a completion that a full CQ then loses. */
	lane_publish_completions(lane);
	result = reply_run(lane, &qp->shadow.resp.task, budget);
	if (result != TASK_IDLE || qp->raised != 0)
		return result != TASK_IDLE ? result : TASK_MORE;
	if (lane->tx_count != 0)
		lane_flush(lane);
	if (!replies_are_read(lane, qp))
		return TASK_IDLE;
	qp->has_replied = false;
	qp->waiting_since = 0;
	atomic_store(&qp->entry->turn, to);
	if (!inbox_is_empty(qp->record))
		xrc_notify(qp->fabric, qp->entry, to);
	return TASK_IDLE;
}

/* Executes the inbox's oldest frame, or returns the member who must. */
static unsigned int
take_oldest(struct lane *lane, struct xrc_qp *qp)
{
	struct xrc_record *record = qp->record;
	uint32_t tail = atomic_load(&record->tail);
	struct xrc_inbox_frame *oldest = inbox_at(record, tail);
	struct frame frame = {oldest->data,
			      .len = RTE_MIN(oldest->len, (uint16_t)FABRIC_MAX_FRAME)};
	struct packet pkt;

	if (oldest->life != qp->followed.life) {
		lane_count(lane, STAT_DROP_QP_STATE);
	} else if (packet_parse(&pkt, &frame) != STAT_NONE) {
		lane_count(lane, STAT_DROP_BAD_RING);
	} else {
		unsigned int executor = executor_of(qp, &pkt);

		if (executor != qp->fabric->tag)
			return executor;
		execute(qp, &frame, &pkt);
	}
	atomic_store(&record->tail, tail + inbox_size_of(frame.len));
	lane->frames_moved++;
	return qp->fabric->tag;
}

/* At rest the turn is the home's, so that a member who is stopped holds up only its own SRQs. */
static enum task_result
use_turn(struct lane *lane, struct xrc_qp *qp, unsigned int budget)
{
	unsigned int us = qp->fabric->tag, next = us, taken = 0;
	struct xrc_record *record = qp->record;

	while (taken < budget && is_current(qp) && !inbox_is_empty(record) &&
	       (next = take_oldest(lane, qp)) == us)
		taken++;
	lane_publish_completions(lane);
	if (taken != 0 && atomic_load(&record->wants_room) &&
	    atomic_exchange(&record->wants_room, false))
		xrc_notify(qp->fabric, qp->entry, qp->entry->home);
	if (taken == budget)
		return TASK_MORE;
	if (next == us && inbox_is_empty(record))
		next = atomic_load(&qp->entry->home);
	if (!is_current(qp))
		return TASK_IDLE;
	if (next != us)
		return pass_turn(lane, qp, next, budget - taken);
	return inbox_is_empty(record) ? TASK_IDLE : TASK_MORE;
}

static enum task_result
run(struct lane *lane, struct task *task, unsigned int budget)
{
	struct xrc_qp *qp = container_of(task, struct xrc_qp, task);
	enum task_result result = TASK_IDLE;

	if (qp->is_changing)
		return TASK_IDLE;
	refill_inbox(qp);
	if (is_current(qp) && has_turn(qp))
		result = use_turn(lane, qp, budget);
	else if (qp->entry->home == qp->fabric->tag && !has_turn(qp) && !inbox_is_empty(qp->record))
		xrc_notify(qp->fabric, qp->entry, qp->entry->turn);
	xrc_share_events(qp);

	/* The member whom frames wait for may be dead, or have left just as it was given the turn.
	 */
	if (qp->entry->home == qp->fabric->tag && !inbox_is_empty(qp->record)) {
		atomic_store(&qp->has_traffic, true);
		xrc_watch_by(qp->fabric, lane->now + WAITING_CHECK);
	}
	return result;
}

static void
wake(void *lane, struct timer *timer)
{
	lane_wake(lane, &container_of(timer, struct xrc_qp, timer)->task);
}

enum net_stat
xrc_receive(struct lane *lane, struct frame *frame, const struct packet *pkt)
{
	struct fabric *fabric = fabric_of_sharing(lane_transport(lane)->core.sharing);
	struct xrc_qp *qp = fabric->xrc->qps[packet_qpn(pkt) % XRC_QPS];

	if (qp == NULL || atomic_load(&qp->entry->qpn) != packet_qpn(pkt) ||
	    atomic_load(&qp->entry->home) != fabric->tag)
		return STAT_DROP_NO_QP;
	/* It passes on what is queued here, and brings the handle's counters up to date. */
	lane_wake(lane, &qp->task);
	if (!STAILQ_EMPTY(&qp->backlog) || !has_turn(qp) || !inbox_is_empty(qp->record) ||
	    !is_current(qp) || executor_of(qp, pkt) != fabric->tag)
		return enqueue(qp, frame);
	execute(qp, frame, pkt);
	return STAT_NONE;
}

void
fabric_xrc_take_news(struct fabric *fabric)
{
	/* Pairs with xrc_notify(). */
	uint64_t bits = atomic_exchange(&fabric->directory->xrc.news[fabric->tag].bits, 0);
	struct fabric_xrc *xrc = fabric->xrc;

	for (; xrc != NULL && bits != 0; bits &= bits - 1) {
		if (rte_bsf64(bits) == XRC_NEWS_CLASSES) {
			atomic_store(&xrc->lacks_shadow, true);
			xrc_watch_by(fabric, 0);
			return;
		}
		for (unsigned int i = rte_bsf64(bits); i < XRC_QPS; i += XRC_NEWS_CLASSES)
			if (xrc->qps[i] != NULL)
				lane_wake(xrc_lane(fabric), &xrc->qps[i]->task);
	}
}

void
xrc_turn_init(struct xrc_qp *qp)
{
	qp->task.run = run;
	qp->timer.fire = wake;
	STAILQ_INIT(&qp->backlog);
}

void
xrc_turn_fini(struct xrc_qp *qp)
{
	task_cancel(&qp->task);
	timer_remove(&qp->shadow.lane->timers, &qp->timer);
	while (!STAILQ_EMPTY(&qp->backlog))
		forget_oldest(qp);
}
