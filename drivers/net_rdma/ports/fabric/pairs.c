/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * The rings of a pair. It starts in a home ring, which is tiny so that all pairs can have one, and
 * moves to a small and then a big ring as it fills them. A full big ring makes the writer wait for
 * a reader that is running. For one that is not, the writer goes on into further rings: the
 * backlog. That is in the file, so it outlives the writer.
 */

#include "ports/fabric/fabric.h"

/* How long a reader may take nothing before a backlog begins. */
#define BACKLOG_PATIENCE MILLISECONDS(10)
/* When that can grow no more, frames are lost rather than hold up those to others. */
#define READER_PATIENCE MILLISECONDS(100)
/* In a full /dev/shm: for any ring to be given back, and for one to come to us. */
#define MEMORY_PATIENCE MILLISECONDS(200)
#define LONGEST_MEMORY_WAIT SECONDS(10)
#define LONGEST_GAP_IN_WAITING MILLISECONDS(10)
#define GROWTH_RETRY MILLISECONDS(1)
#define NEW_LOAN_CHECK MILLISECONDS(2)

enum {
	/* Each lap costs a look at the reader's tail, so a pair that is busy leaves home. */
	LAPS_AT_HOME = 8,
	/* Of /dev/shm, by a ring that a frame could do without. */
	LEFT_FOR_THE_NEEDY = 4 << 20,
	/* A ring in the first slots is the pair's to keep, and in more if /dev/shm is roomy. */
	KEPT_SLOTS = (16 << 20) / FABRIC_SLOT,
	KEPT_SLOTS_IF_ROOMY = (128 << 20) / FABRIC_SLOT,
	ROOMY = 64 << 20,
};

/* Homes. Those from one sender to neighbouring tags share a slot. */

/* As in the directory's "open": 1 more than the slot, or 0 if none of them is open. */
static unsigned int
shared_home_slot(const struct fabric *fabric, unsigned int from, unsigned int to)
{
	unsigned int first = to - to % FABRIC_HOMES_PER_SLOT, place = 0;

	for (to = first; to < first + FABRIC_HOMES_PER_SLOT && to < FABRIC_TAGS && place == 0; to++)
		place = fabric->directory->open[to][from];
	return place;
}

static struct fabric_ring *
map_home(struct fabric *fabric, unsigned int slot, unsigned int to)
{
	off_t within = (off_t)(to % FABRIC_HOMES_PER_SLOT) * FABRIC_HOME_RING;

	return fabric_map(fabric, fabric_slot_offset(slot) + within, FABRIC_HOME_RING);
}

/*
 * It takes no lock. Only we close a ring of ours while we live, and if the reader goes just now,
 * our next watch finds a ring with one that has gone.
 */
static bool
open_writer(struct fabric *fabric, unsigned int to)
{
	unsigned int shared = shared_home_slot(fabric, fabric->tag, to);
	struct ring_writer *writer = &fabric->out[to];
	uint16_t slot = shared - 1;

	if (shared == 0) {
		void *homes = fabric_take_slots(fabric, fabric_homes_number(fabric->tag),
						FABRIC_SLOT, &slot);

		if (homes == NULL)
			return false;
		fabric_unmap(homes, FABRIC_SLOT);
	}
	writer->home = map_home(fabric, slot, to);
	if (writer->home == NULL) {
		if (shared == 0)
			fabric_free_run(fabric, slot, 1);
		return false;
	}
	memset(writer->home, 0, sizeof(*writer->home));
	ring_open(&writer->end, writer->home, FABRIC_HOME_RING);
	writer->full_since = 0;
	atomic_store(&fabric->directory->open[to][fabric->tag], slot + 1);
	atomic_fetch_add(&fabric->directory->generation, 1);
	return true;
}

bool
fabric_open_reader(struct fabric *fabric, unsigned int from)
{
	unsigned int place = atomic_load(&fabric->directory->open[fabric->tag][from]);
	struct ring_reader *reader = &fabric->in[from];

	reader->home = place != 0 ? map_home(fabric, place - 1, fabric->tag) : NULL;
	if (reader->home != NULL)
		ring_open(&reader->end, reader->home, FABRIC_HOME_RING);
	return reader->home != NULL;
}

/* Following. */

static bool
is_ring_of(const struct fabric *fabric, unsigned int from, uint32_t slot, uint32_t bytes)
{
	if ((bytes != FABRIC_SMALL_RING && bytes != FABRIC_BIG_RING) ||
	    slot > FABRIC_SLOTS - fabric_slots_for(bytes))
		return false;
	for (unsigned int i = 0; i < fabric_slots_for(bytes); i++)
		if (fabric->directory->slot_users[slot + i] !=
		    fabric_pair_number(from, fabric->tag))
			return false;
	return true;
}

bool
fabric_follow_writer(struct fabric *fabric, unsigned int from)
{
	struct ring_reader *reader = &fabric->in[from];
	struct ring_end *end = &reader->end;
	uint32_t bytes = end->ring->next_size, slot = end->ring->next_slot;
	bool is_home = end->ring == reader->home;
	struct fabric_ring *next;

	if (bytes == FABRIC_HOME_RING && !is_home)
		next = reader->home;
	else if (is_ring_of(fabric, from, slot, bytes) && (is_home || slot != reader->slot))
		next = fabric_map(fabric, fabric_slot_offset(slot), bytes);
	else
		return false;
	if (next == NULL)
		return true;
	if (!is_home)
		fabric_free_run(fabric, reader->slot, fabric_slots_for(ring_bytes(end)));
	ring_close(end);
	ring_open(end, next, bytes);
	reader->slot = slot;
	atomic_fetch_add(&reader->home->rings_read, 1);
	return true;
}

/* Moving. */

static uint32_t
unread_rings(const struct ring_writer *writer)
{
	return writer->moves - writer->known_rings_read;
}

/* The reader learns of it from the next ring_publish(). */
static void
move(struct ring_writer *writer, struct fabric_ring *ring, uint32_t slot, uint32_t bytes)
{
	ring->head = ring->tail = 0;
	writer->end.ring->next_size = bytes;
	writer->end.ring->next_slot = slot;
	writer->left = writer->end;
	ring_open(&writer->end, ring, bytes);
	writer->known_tail = writer->asked = writer->laps = writer->last_seen_at = 0;
	writer->moves++;
	writer->backlog_at_move = unread_rings(writer);
}

static bool
borrow(struct fabric *fabric, unsigned int to, uint32_t bytes, bool is_needed)
{
	struct ring_writer *writer = &fabric->out[to];
	uint64_t now = *fabric->link.now, space;
	struct fabric_ring *ring = NULL;
	uint16_t slot;

	if (!is_needed && now < writer->next_growth)
		return false;
	space = fabric_free_space(fabric);
	if (is_needed || space >= LEFT_FOR_THE_NEEDY + bytes)
		ring = fabric_take_slots(fabric, fabric_pair_number(fabric->tag, to), bytes, &slot);
	if (ring != NULL && !is_needed && slot + fabric_slots_for(bytes) > FABRIC_RING_SLOTS) {
		fabric_unmap(ring, bytes);
		fabric_free_run(fabric, slot, fabric_slots_for(bytes));
		ring = NULL;
	}
	if (ring == NULL) {
		writer->next_growth = now + GROWTH_RETRY;
		return false;
	}
	move(writer, ring, slot, bytes);
	writer->moved_at = now;
	if (slot < (space >= ROOMY ? KEPT_SLOTS_IF_ROOMY : KEPT_SLOTS) &&
	    space >= LEFT_FOR_THE_NEEDY) {
		tags_remove(&fabric->on_loan, to);
	} else {
		tags_add(&fabric->on_loan, to);
		time_lower(fabric->watch_at, now + NEW_LOAN_CHECK);
	}
	return true;
}

void
fabric_watch_rings(struct fabric *fabric, uint64_t now)
{
	struct tags loans = fabric->on_loan;
	unsigned int to;

	/* A frame that still waits has been tried since the last watch. */
	if (!fabric->has_lacked_memory)
		fabric->directory->members[fabric->tag].lacks_memory = false;
	else
		time_lower(fabric->watch_at, now + LINK_CHECK_PERIOD);
	fabric->has_lacked_memory = false;
	while ((to = tags_take(&loans)) != 0) {
		struct ring_writer *writer = &fabric->out[to];

		/* A big ring is dear to take again, so a moment's emptiness is not enough. */
		if ((ring_bytes(&writer->end) == FABRIC_BIG_RING &&
		     writer->last_seen_at != writer->end.at) ||
		    !ring_is_read_to(writer, ring_position(writer))) {
			writer->last_seen_at = writer->end.at;
			time_lower(fabric->watch_at,
				   now + (now < writer->moved_at + LINK_CHECK_PERIOD ?
						  NEW_LOAN_CHECK :
						  LINK_CHECK_PERIOD));
			continue;
		}
		/* The reader is in this ring, so it has finished with the home. */
		move(writer, writer->home, 0, FABRIC_HOME_RING);
		ring_publish(writer);
		doorbell_ring(&fabric->directory->members[to].doorbell);
		tags_remove(&fabric->on_loan, to);
	}
}

static void
look_at_reader(struct ring_writer *writer)
{
	uint32_t tail = writer->known_tail, rings_read = writer->known_rings_read;

	ring_learn_tail(writer);
	writer->known_rings_read = writer->home->rings_read;
	if (writer->known_tail != tail || writer->known_rings_read != rings_read)
		writer->full_since = 0;
}

/* The reader may have been paused with us, as all of a job is, so our own pauses count little. */
static uint64_t
time_waited(struct ring_writer *writer, uint64_t now)
{
	if (writer->full_since == 0) {
		writer->full_since = now;
		writer->waited_at_free = 0;
	} else if (now - writer->tried_at > LONGEST_GAP_IN_WAITING) {
		writer->full_since += now - writer->tried_at - LONGEST_GAP_IN_WAITING;
	}
	writer->tried_at = now;
	return now - writer->full_since;
}

/* A reader that is catching up earns the writer one ring for each two, so the backlog shrinks. */
static bool
may_grow(const struct ring_writer *writer, uint64_t waited)
{
	return unread_rings(writer) < FABRIC_BACKLOG_RINGS &&
	       (ring_bytes(&writer->end) != FABRIC_BIG_RING || waited >= BACKLOG_PATIENCE ||
		unread_rings(writer) + 1 < writer->backlog_at_move);
}

static bool
may_get_memory(struct fabric *fabric, struct ring_writer *writer, uint64_t waited)
{
	uint32_t frees = fabric->directory->frees;

	if (frees != writer->known_frees)
		writer->waited_at_free = waited;
	writer->known_frees = frees;
	if (waited >= writer->waited_at_free + MEMORY_PATIENCE || waited >= LONGEST_MEMORY_WAIT)
		return false;
	fabric->directory->members[fabric->tag].lacks_memory = true;
	fabric->has_lacked_memory = true;
	return true;
}

/* Every frame may meet a full /dev/shm, so it is said once; and loudly, as no call fails for it. */
static enum net_stat
lack_memory(struct fabric *fabric, struct ring_writer *writer, uint64_t waited)
{
	if (may_get_memory(fabric, writer, waited))
		return STAT_NONE;
	if (!fabric->logged_full)
		PRDMA_LOG(CRIT, "%s", prdma_last_error());
	fabric->logged_full = true;
	return STAT_DROP_NO_SHARED_MEMORY;
}

static uint8_t *
make_room(struct fabric *fabric, unsigned int to, uint32_t len, enum net_stat *loss)
{
	struct ring_writer *writer = &fabric->out[to];
	bool is_home, is_needed;
	uint64_t waited;
	uint8_t *place;

	if (writer->home == NULL && (!fabric_is_live(fabric, to) || fabric->tag == 0)) {
		*loss = STAT_DROP_NO_QP;
		return NULL;
	}
	if (writer->home == NULL && !open_writer(fabric, to)) {
		*loss = lack_memory(fabric, writer, time_waited(writer, *fabric->link.now));
		return NULL;
	}
	look_at_reader(writer);
	/* It can move only once between two publications. */
	if (writer->left.ring != NULL)
		return ring_place(writer, len);
	is_home = writer->end.ring == writer->home;
	if (is_home && ++writer->laps > LAPS_AT_HOME &&
	    borrow(fabric, to, FABRIC_SMALL_RING, false))
		return ring_place(writer, len);
	place = ring_place(writer, len);
	if (place != NULL)
		return place;

	/* A frame of half its ring may find no room even when that is empty. */
	is_needed = record_size(len) >= writer->end.size / 2;
	waited = time_waited(writer, *fabric->link.now);
	if (may_grow(writer, waited) &&
	    borrow(fabric, to, is_home ? FABRIC_SMALL_RING : FABRIC_BIG_RING, is_needed))
		return ring_place(writer, len);
	if (is_needed)
		*loss = lack_memory(fabric, writer, waited);
	else if (ring_bytes(&writer->end) == FABRIC_BIG_RING ?
			 waited >= READER_PATIENCE :
			 !may_get_memory(fabric, writer, waited))
		*loss = STAT_DROP_PEER_STALLED;
	return NULL;
}

uint8_t *
fabric_make_room(struct fabric *fabric, unsigned int to, uint32_t len, enum net_stat *loss)
{
	uint8_t *place;

	*loss = STAT_NONE;
	log_hush_refusals(true);
	place = make_room(fabric, to, len, loss);
	log_hush_refusals(false);
	return place;
}

/* Closing. */

void
fabric_unmap_pairs_with(struct fabric *fabric, unsigned int tag)
{
	struct ring_reader *reader = &fabric->in[tag];
	struct ring_writer *writer = &fabric->out[tag];

	ring_close(&reader->end);
	fabric_unmap(reader->home, FABRIC_HOME_RING);
	*reader = (struct ring_reader){0};
	ring_close(&writer->end);
	ring_close(&writer->left);
	fabric_unmap(writer->home, FABRIC_HOME_RING);
	*writer = (struct ring_writer){0};
	tags_remove(&fabric->on_loan, tag);
	tags_remove(&fabric->unpublished, tag);
}

void
fabric_close_pair(struct fabric *fabric, unsigned int from, unsigned int to)
{
	unsigned int place = atomic_load(&fabric->directory->open[to][from]);

	if (place == 0)
		return;
	fabric_free_slots(fabric, fabric_pair_number(from, to));
	atomic_store(&fabric->directory->open[to][from], 0);
	if (place <= FABRIC_SLOTS && shared_home_slot(fabric, from, to) == 0)
		fabric_free_run(fabric, place - 1, 1);
}
