/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <rte_bitops.h>

#include "base/clock.h"
#include "base/mem.h"
#include "transport/scoreboard.h"

#define MOST_LEEWAY_UNTAUGHT MICROSECONDS(20)
/* Or a round trip, if that is longer. */
#define MOST_LEEWAY MILLISECONDS(1)

enum {
	LEAST_ROOM = 64
};

static const struct {
	enum record_list list;
	bool is_in_flight;
	enum fate if_missed;
	enum fate if_repeated;
} fates[] = {
	[FATE_ARRIVED] = {LIST_NONE},
	[FATE_TRAVELLING] = {LIST_SENT, true, FATE_LOST},
	[FATE_LOST] = {LIST_LOST, .if_repeated = FATE_TRAVELLING},
	[FATE_AWAITED] = {LIST_NONE, true},
	[FATE_OVERTAKEN] = {LIST_OVERTAKEN, true, FATE_UNANSWERED},
	[FATE_UNANSWERED] = {LIST_UNANSWERED, .if_repeated = FATE_ASKED},
	[FATE_ASKED] = {LIST_SENT, true, FATE_UNANSWERED},
};

static inline void
move(struct scoreboard *board, struct psn_record *record, enum fate fate)
{
	if (fates[record->fate].list != LIST_NONE)
		TAILQ_REMOVE(&board->lists[fates[record->fate].list], record, link);
	board->in_flight += fates[fate].is_in_flight - fates[record->fate].is_in_flight;
	board->travelling += (fate == FATE_TRAVELLING) - (record->fate == FATE_TRAVELLING);
	record->fate = fate;
	if (fates[fate].list != LIST_NONE)
		TAILQ_INSERT_TAIL(&board->lists[fates[fate].list], record, link);
}

void
scoreboard_init(struct scoreboard *board, uint64_t psn, struct window_control *control)
{
	*board = (struct scoreboard){
		.first = psn, .answered = psn, .executed = psn, .end = psn, .control = control};
	for (unsigned int i = 0; i < LIST_NONE; i++)
		TAILQ_INIT(&board->lists[i]);
}

void
scoreboard_fini(struct scoreboard *board)
{
	prdma_mem_free(board->records);
}

bool
scoreboard_reserve(struct scoreboard *board, uint32_t psns)
{
	uint32_t room = RTE_MAX(rte_align32pow2(psns), (uint32_t)LEAST_ROOM);
	struct psn_record *records, *record;

	if (room <= board->room)
		return true;
	records = prdma_mem_alloc("a scoreboard", room * sizeof(*records), PRDMA_OUTSIDE_EAL_HEAP);
	if (records == NULL)
		return false;
	for (uint64_t psn = board->first; psn != board->end; psn++)
		records[psn & (room - 1)] = *scoreboard_at(board, psn);
	for (struct psn_records *list = board->lists; list < board->lists + LIST_NONE; list++) {
		record = TAILQ_FIRST(list);
		TAILQ_INIT(list);
		for (; record != NULL; record = TAILQ_NEXT(record, link))
			TAILQ_INSERT_TAIL(list,
					  &records[scoreboard_psn_of(board, record) & (room - 1)],
					  link);
	}
	prdma_mem_free(board->records);
	board->records = records;
	board->room = room;
	return true;
}

struct psn_record *
scoreboard_append(struct scoreboard *board, uint32_t request, enum psn_role role, uint64_t now)
{
	struct psn_record *record = scoreboard_at(board, board->end++);

	*record = (struct psn_record){.stamp = scoreboard_stamp(board, now),
				      .request = request,
				      .role = role,
				      .tries = 1};
	move(board, record, role == ROLE_RESPONSE ? FATE_AWAITED : FATE_TRAVELLING);
	return record;
}

/* The one that all others wait for goes in any case, since they may be what fills the window. */
struct psn_record *
scoreboard_next_repair(const struct scoreboard *board, enum record_list list)
{
	uint64_t awaited = list == LIST_LOST ? board->executed : board->first;
	uint32_t ahead = list == LIST_LOST ? board->travelling : board->in_flight;

	if (awaited != board->end && fates[scoreboard_at(board, awaited)->fate].list == list)
		return scoreboard_at(board, awaited);
	return ahead < window_control_allows(board->control) ? scoreboard_next(board, list) : NULL;
}

void
scoreboard_repeat(struct scoreboard *board, struct psn_record *record, uint64_t now)
{
	record->stamp = scoreboard_stamp(board, now);
	record->tries = RTE_MIN(record->tries + 1 + (record->tries == 0), UINT8_MAX);
	move(board, record, fates[record->fate].if_repeated);
}

/* Reordering. */

static inline uint64_t
leeway_of(const struct scoreboard *board)
{
	return RTE_MAX(board->leeway,
		       RTE_MIN((uint64_t)board->control->shortest / 4, MOST_LEEWAY_UNTAUGHT));
}

static void
allow_for(struct scoreboard *board, uint64_t lateness)
{
	uint64_t most = RTE_MAX((uint64_t)board->control->shortest, MOST_LEEWAY);

	board->leeway = RTE_MAX(board->leeway, RTE_MIN(lateness + lateness / 4, most));
}

void
scoreboard_duplicates(struct scoreboard *board, uint32_t count, uint64_t now)
{
	if (count != 0 && board->has_doubted) {
		board->has_doubted = false;
		count--;
	}
	if (count == 0)
		return;
	window_control_found(board->control, count);
	if (now - board->doubled_at < board->evidence_trip + leeway_of(board))
		return;
	board->doubled_at = now;
	allow_for(board, 2 * leeway_of(board) + MICROSECONDS(1));
}

void
scoreboard_forget_some(struct scoreboard *board)
{
	board->leeway -= board->leeway / 64;
}

/* Arrivals. */

static inline uint64_t
age_of(const struct psn_record *record, uint64_t now)
{
	return now - RTE_MIN(now, record->stamp);
}

/* What the arrival of a record's packet tells of the path. */
static inline void
learn(struct scoreboard *board, const struct psn_record *record, uint64_t now)
{
	uint64_t age = age_of(record, now);

	if (record->fate == FATE_LOST || record->fate == FATE_UNANSWERED)
		window_control_found(board->control, 1);
	if (record->fate == FATE_OVERTAKEN || record->fate == FATE_UNANSWERED) {
		allow_for(board, record->tries == 1 ? age : 0);
	} else if (record->tries == 1 && record->stamp > board->evidence) {
		board->news = RTE_MAX(board->news, record->stamp);
		board->timed_news = RTE_MAX(board->timed_news, record->stamp);
	} else if (record->tries == 1) {
		/* A response may have waited its turn at the peer. */
		if (record->fate != FATE_AWAITED && age > board->evidence_trip)
			allow_for(board, age - board->evidence_trip);
	} else if (record->tries == 0 || age >= board->control->shortest * 3UL / 4) {
		/* Any sooner, and it is the earlier copy that has come. */
		board->news = RTE_MAX(board->news, record->stamp);
	}
}

static inline void
deliver(struct scoreboard *board, struct psn_record *record, uint64_t now)
{
	learn(board, record, now);
	move(board, record, FATE_ARRIVED);
	window_control_delivered(board->control, 1);
}

/* Returns whether it is news. */
static inline bool
take_request(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	struct psn_record *record = scoreboard_at(board, psn);

	if (record->fate != FATE_TRAVELLING && record->fate != FATE_LOST)
		return false;
	if (record->role == ROLE_STREAM) {
		deliver(board, record, now);
		return true;
	}
	learn(board, record, now);
	move(board, record, FATE_AWAITED);
	return true;
}

void
scoreboard_held(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	if (psn >= board->executed && take_request(board, psn, now))
		board->held_at = scoreboard_stamp(board, now);
}

void
scoreboard_response(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	struct psn_record *record = scoreboard_at(board, psn);

	if (record->fate != FATE_ARRIVED)
		deliver(board, record, now);
	else
		scoreboard_duplicates(board, 1, now);
}

void
scoreboard_executed(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	for (; board->executed < psn; board->executed++)
		take_request(board, board->executed, now);
}

void
scoreboard_answered(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	scoreboard_executed(board, psn, now);
	for (; board->answered < psn; board->answered++) {
		struct psn_record *record = scoreboard_at(board, board->answered);

		if (record->fate == FATE_AWAITED) {
			record->stamp = now;
			move(board, record, FATE_OVERTAKEN);
		}
	}
}

void
scoreboard_echo(struct scoreboard *board, uint64_t stamp)
{
	if (stamp <= board->evidence || stamp > board->last_stamp)
		return;
	board->news = RTE_MAX(board->news, stamp);
	board->timed_news = RTE_MAX(board->timed_news, stamp);
}

void
scoreboard_advance(struct scoreboard *board, uint64_t psn, uint64_t now)
{
	for (; board->first < psn; board->first++) {
		struct psn_record *record = scoreboard_at(board, board->first);

		if (record->fate != FATE_ARRIVED)
			deliver(board, record, now);
	}
	board->answered = RTE_MAX(board->answered, psn);
	board->executed = RTE_MAX(board->executed, psn);
}

uint64_t
scoreboard_take_news(struct scoreboard *board, uint64_t now)
{
	uint64_t timed = RTE_MIN(board->timed_news, now);

	board->evidence = RTE_MAX(board->evidence, board->news);
	if (timed != 0)
		board->evidence_trip = now - timed;
	board->news = board->timed_news = 0;
	return timed;
}

/* Losses. */

static inline bool
has_reached_peer(const struct psn_record *record)
{
	return record->role == ROLE_STREAM ?
		       record->fate == FATE_ARRIVED :
		       record->role == ROLE_FETCH && record->fate >= FATE_AWAITED;
}

/* The peer may drop what it holds, and then drops all of it. */
void
scoreboard_lacks(struct scoreboard *board, uint64_t psn, uint64_t stamp)
{
	if (psn != board->executed || psn == board->end || stamp <= board->held_at ||
	    stamp > board->last_stamp || !has_reached_peer(scoreboard_at(board, psn)))
		return;
	for (; psn != board->end; psn++) {
		struct psn_record *record = scoreboard_at(board, psn);

		if (has_reached_peer(record)) {
			record->tries++;
			move(board, record, FATE_LOST);
		}
	}
}

void
scoreboard_doubt_first(struct scoreboard *board)
{
	struct psn_record *record = scoreboard_at(board, board->first);

	if (board->first == board->end)
		return;
	board->has_doubted = true;
	record->tries += record->tries == 1;
	move(board, record,
	     board->first == board->executed && record->role != ROLE_RESPONSE ? FATE_LOST :
										FATE_UNANSWERED);
}

static inline uint64_t
deadline_of(const struct scoreboard *board, enum record_list list)
{
	const struct psn_record *record = scoreboard_next(board, list);

	if (record == NULL || (list == LIST_SENT && record->stamp >= board->evidence))
		return UINT64_MAX;
	return record->stamp + (list == LIST_SENT ? board->evidence_trip : 0) + leeway_of(board);
}

uint64_t
scoreboard_deadline(const struct scoreboard *board)
{
	return RTE_MIN(deadline_of(board, LIST_SENT), deadline_of(board, LIST_OVERTAKEN));
}

unsigned int
scoreboard_judge(struct scoreboard *board, uint64_t now)
{
	unsigned int lost = 0;

	for (enum record_list list = LIST_SENT; list <= LIST_OVERTAKEN; list++) {
		for (; deadline_of(board, list) <= now; lost++) {
			struct psn_record *record = scoreboard_next(board, list);

			/* An overtaken one was asked for a trip before its stamp. */
			window_control_lost(board->control,
					    record->stamp - (list == LIST_OVERTAKEN ?
								     board->evidence_trip :
								     0));
			move(board, record, fates[record->fate].if_missed);
		}
	}
	return lost;
}
