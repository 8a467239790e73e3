/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The responder's half of selective recovery, which doc/internals/selective.md specifies. */

#include "transport/backlog.h"
#include "transport/emit.h"

enum {
	/* So that a lost report costs nothing. */
	REPORTS_PER_NEWS = 3,
	PACKETS_PER_PATH = 4,
};

/* Whether a requester could have that PSN as its oldest, even in a packet that was overtaken. */
static bool
is_recent(const struct responder *resp, uint32_t psn)
{
	return ((resp->expected_psn - psn) & PSN_MASK) <= 2 * NET_MAX_WINDOW;
}

bool
report_take_offer(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	struct responder *resp = &qp->resp;
	struct backlog *backlog;

	if (!packet_is_offer(pkt) || !is_recent(resp, pkt->psn) ||
	    !lane_transport(lane)->config.selective || qp_is_served_by_others(qp) ||
	    (backlog = backlog_of(qp)) == NULL)
		return false;
	resp->is_selective = true;
	report_soon(lane, backlog);
	return true;
}

void
report_note_held(struct backlog *backlog, uint32_t psn)
{
	struct news *news = backlog->news + backlog->news_count;

	while (news != backlog->news) {
		if ((--news)->first == block_start(psn)) {
			news->reports = REPORTS_PER_NEWS;
			return;
		}
	}
	/* The peer will send those of the oldest again, and they are then news once more. */
	if (backlog->news_count == MOST_BLOCKS)
		memmove(news, news + 1, --backlog->news_count * sizeof(*news));
	backlog->news[backlog->news_count++] = (struct news){block_start(psn), REPORTS_PER_NEWS};
}

static unsigned int
list_held(const struct backlog *backlog, struct psn_block *blocks)
{
	unsigned int count = 0;

	for (const struct news *news = backlog->news; news < backlog->news + backlog->news_count;
	     news++) {
		uint32_t bits = 0;

		for (unsigned int i = 0; i < BLOCK_PSNS; i++)
			bits |= (uint32_t)(store_find(&backlog->early, news->first + i) != NULL)
				<< i;
		if (bits != 0)
			blocks[count++] = (struct psn_block){rte_cpu_to_be_32(news->first),
							     rte_cpu_to_be_32(bits)};
	}
	return count;
}

static void
age_news(struct backlog *backlog)
{
	unsigned int left = 0;

	for (unsigned int i = 0; i < backlog->news_count; i++)
		if (--backlog->news[i].reports != 0)
			backlog->news[left++] = backlog->news[i];
	backlog->news_count = left;
}

static bool
send_report(struct lane *lane, struct backlog *backlog)
{
	struct net_qp *qp = backlog->qp;
	struct responder *resp = &qp->resp;
	struct psn_block blocks[MOST_BLOCKS];
	struct outgoing out;
	bool has_gap;

	store_drop_before(lane, &backlog->early, resp->expected_psn);
	has_gap = store_find(&backlog->early, resp->expected_psn) == NULL &&
		  !responder_is_unready(resp) &&
		  (resp->state != RESPONDER_IN_SEQUENCE || backlog->echo != 0);
	if (!emit_begin(lane, &qp->path, &out, OPCODE_REPORT, resp->expected_psn,
			list_held(backlog, blocks) * sizeof(*blocks)))
		return false;
	*(struct report *)out.extension = (struct report){
		.echo = backlog->echo,
		.answered = rte_cpu_to_be_32(reply_first_owed(qp)),
		.room = rte_cpu_to_be_32(store_capacity(
			lane, backlog->kept.count != 0 ? &backlog->kept : &backlog->early,
			qp->mtu)),
		.duplicates = rte_cpu_to_be_16(backlog->duplicates),
		.flags = has_gap ? REPORT_GAP : 0,
	};
	emit_end_with(lane, qp, &out, blocks);
	lane_count(lane, STAT_SELECTIVE_REPORTS);
	age_news(backlog);
	backlog->echo = backlog->duplicates = 0;
	backlog->report_owed = false;
	return true;
}

/* Kept responses. Each is its opcode, and all that lies between its BTH and its padding. */

struct stored *
report_make_room(struct lane *lane, struct net_qp *qp, uint32_t psn, uint32_t payload_len)
{
	struct backlog *backlog = backlog_of(qp);
	struct stored *room;

	if (backlog == NULL)
		return NULL;
	/* A requester cannot have asked for this one while it lacked one so much older. */
	if (backlog->kept.count == 0)
		store_drop_before(lane, &backlog->kept, psn);
	else if (store_distance(&backlog->kept, psn) >= NET_MAX_WINDOW)
		store_drop_before(lane, &backlog->kept, psn + 1 - NET_MAX_WINDOW);
	room = store_add(lane, &backlog->kept, psn, 1 + sizeof(struct atomic_ack) + payload_len);
	backlog->is_full = room == NULL;
	if (psn % PACKETS_PER_PATH == 0)
		qp_spray(qp, psn / PACKETS_PER_PATH);
	return room;
}

void
report_keep(struct lane *lane, struct net_qp *qp, struct stored *room, const struct outgoing *out)
{
	struct backlog *backlog = qp->resp.backlog;

	room->frame.len = 1 + opcode_table[out->opcode].extension_len + out->payload_len;
	room->bytes[0] = out->opcode;
	memcpy(room->bytes + 1, out->extension, room->frame.len - 1);
	lane_count(lane, STAT_KEPT_PKTS);
	if (backlog->lacks_depth && (opcode_table[out->opcode].flags & IS_LAST) != 0) {
		backlog->can_execute = true;
		lane_wake(lane, &backlog->task);
	}
}

/* Whether every response before that PSN has been sent, and it is not behind those that are kept.
 */
static bool
is_within_kept(const struct backlog *backlog, uint32_t psn)
{
	return store_distance(&backlog->kept, psn) <=
	       store_distance(&backlog->kept, reply_first_owed(backlog->qp));
}

static bool
send_kept(struct lane *lane, struct backlog *backlog, uint32_t psn)
{
	const struct stored *kept = store_find(&backlog->kept, psn);
	struct net_qp *qp = backlog->qp;
	uint32_t extension_len;
	struct outgoing out;

	if (kept == NULL || kept->frame.len == 0 || !is_within_kept(backlog, psn + 1)) {
		lane_count(lane, STAT_DROP_STALE_REQUEST);
		return true;
	}
	extension_len = opcode_table[kept->bytes[0]].extension_len;
	if (!emit_begin(lane, &qp->path, &out, kept->bytes[0], psn,
			kept->frame.len - 1 - extension_len))
		return false;
	memcpy(out.extension, kept->bytes + 1, extension_len);
	emit_end_with(lane, qp, &out, kept->bytes + 1 + extension_len);
	qp_count(qp, STAT_RETRANSMITTED_PKTS, 1);
	return true;
}

void
report_take_query(struct lane *lane, struct net_qp *qp, const struct packet *pkt)
{
	const struct psn_block *block = (const void *)pkt->payload;
	struct responder *resp = &qp->resp;
	struct backlog *backlog;

	if (!resp->is_selective || !is_recent(resp, pkt->psn)) {
		lane_count(lane, STAT_DROP_STALE_REQUEST);
		return;
	}
	backlog = backlog_of(qp);
	if (backlog == NULL)
		return;
	if (is_within_kept(backlog, pkt->psn))
		store_drop_before(lane, &backlog->kept, pkt->psn);
	if (resp->serving != resp->accepted)
		lane_wake(lane, &resp->task);
	/* Any that find no room are asked for again. */
	for (unsigned int i = packet_block_count(pkt);
	     i != 0 && backlog->repair_count < BACKLOG_REPAIRS; i--, block++)
		backlog->repairs[backlog->repair_count++] = (struct repair){
			rte_be_to_cpu_32(block->first), rte_be_to_cpu_32(block->bits)};
	backlog->echo = ((const struct query *)pkt->extension)->stamp;
	/* A held request that found no receive is tried again, since its RNR NAK may be lost. */
	backlog->can_execute |= backlog->early.count != 0;
	report_soon(lane, backlog);
}

enum task_result
report_run(struct lane *lane, struct backlog *backlog, unsigned int budget)
{
	struct repair *repair = backlog->repairs;

	if (!backlog->report_owed)
		return TASK_IDLE;
	if (unlikely(!path_is_ready(lane, &backlog->qp->path)))
		return path_wait_is_over(lane, &backlog->unresolved_since) ? TASK_IDLE :
									     TASK_UNRESOLVED;
	backlog->unresolved_since = 0;
	while (backlog->repair_count != 0) {
		for (; repair->bits != 0; repair->bits &= repair->bits - 1) {
			if (budget-- == 0 || lane_burst_is_long(lane))
				return TASK_MORE;
			if (!send_kept(lane, backlog, repair->first + rte_bsf32(repair->bits)))
				return TASK_NO_BUFFER;
		}
		memmove(repair, repair + 1, --backlog->repair_count * sizeof(*repair));
	}
	return send_report(lane, backlog) ? TASK_IDLE : TASK_NO_BUFFER;
}
