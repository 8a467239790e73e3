/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/store.h"
#include "base/mem.h"

enum {
	LEAST_ROOM = 2 * STORE_QUOTA,
	MOST_SPARE = 256,
	/* So that the packets of a message, whose headers differ, need blocks of one size. */
	SIZE_UNIT = 128,
	OVERHEAD = 320, /* of a packet, at most: its headers, its record and its slots */
};

static bool
charge(struct lane *lane, size_t bytes, bool is_within_quota)
{
	struct transport *transport = lane_transport(lane);
	size_t before =
		atomic_fetch_add_explicit(&transport->held_bytes, bytes, memory_order_relaxed);

	if (is_within_quota || before + bytes <= (size_t)transport->config.hold << 20)
		return true;
	atomic_fetch_sub_explicit(&transport->held_bytes, bytes, memory_order_relaxed);
	return false;
}

static void
give_back(struct lane *lane, void *block, size_t bytes)
{
	atomic_fetch_sub_explicit(&lane_transport(lane)->held_bytes, bytes, memory_order_relaxed);
	prdma_mem_free(block);
}

static void *
take(struct lane *lane, size_t bytes, bool is_within_quota)
{
	void *block = NULL;

	if (charge(lane, bytes, is_within_quota)) {
		block = prdma_mem_alloc("held packets", bytes, PRDMA_OUTSIDE_EAL_HEAP);
		if (block == NULL)
			give_back(lane, NULL, bytes);
	}
	if (block == NULL)
		lane_count(lane, STAT_HOLD_SHORTAGES);
	return block;
}

static inline size_t
slots_size(uint32_t room)
{
	return room * sizeof(struct stored *);
}

static bool
widen(struct lane *lane, struct store *store, uint32_t distance)
{
	uint32_t room = RTE_MAX(rte_align32pow2(distance + 1), (uint32_t)LEAST_ROOM);
	struct stored **slots = take(lane, slots_size(room), room == LEAST_ROOM);

	if (slots == NULL)
		return false;
	for (uint32_t psn = store->first; psn != store->first + store->room; psn++)
		slots[psn & (room - 1)] = store->slots[psn & (store->room - 1)];
	give_back(lane, store->slots, slots_size(store->room));
	store->slots = slots;
	store->room = room;
	return true;
}

static void
free_spare(struct lane *lane, struct store *store)
{
	struct stored *stored = store->spare;

	store->spare = stored->next;
	store->spare_count--;
	give_back(lane, stored, sizeof(*stored) + stored->size);
}

static struct stored *
find_block(struct lane *lane, struct store *store, uint32_t size)
{
	struct stored *stored;

	size = RTE_ALIGN_CEIL(size, SIZE_UNIT);
	while (store->spare != NULL && store->spare->size != size)
		free_spare(lane, store);
	stored = store->spare;
	if (stored != NULL) {
		store->spare = stored->next;
		store->spare_count--;
		return stored;
	}
	stored = take(lane, sizeof(*stored) + size, store->count < STORE_QUOTA);
	if (stored != NULL)
		stored->size = size;
	return stored;
}

static void
drop(struct lane *lane, struct store *store, uint32_t psn)
{
	struct stored **slot = &store->slots[psn & (store->room - 1)];

	if (*slot == NULL)
		return;
	(*slot)->next = store->spare;
	store->spare = *slot;
	if (++store->spare_count > MOST_SPARE)
		free_spare(lane, store);
	*slot = NULL;
	store->count--;
}

struct stored *
store_add(struct lane *lane, struct store *store, uint32_t psn, uint32_t size)
{
	uint32_t distance = store_distance(store, psn);
	struct stored *stored;

	if (distance >= NET_MAX_WINDOW ||
	    (distance >= store->room && !widen(lane, store, distance)))
		return NULL;
	stored = find_block(lane, store, size);
	if (stored == NULL)
		return NULL;
	drop(lane, store, psn);
	stored->frame.len = 0;
	store->slots[psn & (store->room - 1)] = stored;
	store->count++;
	return stored;
}

bool
store_hold(struct lane *lane, struct store *store, const struct packet *pkt)
{
	struct stored *stored = store_add(lane, store, pkt->psn, pkt->frame->len);

	if (stored == NULL)
		return false;
	stored->frame = *pkt->frame;
	stored->frame.buffer = NULL;
	stored->frame.data = memcpy(stored->bytes, pkt->frame->data, pkt->frame->len);
	lane_count(lane, STAT_HELD_PKTS);
	return true;
}

bool
store_recall(const struct store *store, uint32_t psn, struct packet *pkt)
{
	struct stored *stored = store_find(store, psn);

	/* A frame in shared memory can change between its check and its copy. */
	if (stored == NULL || packet_parse(pkt, &stored->frame) != STAT_NONE ||
	    pkt->psn != (psn & PSN_MASK))
		return false;
	pkt->frame = &stored->frame;
	return true;
}

uint32_t
store_capacity(const struct lane *lane, const struct store *store, uint32_t payload_len)
{
	const struct transport *transport = lane_transport(lane);
	size_t limit = (size_t)transport->config.hold << 20;
	size_t held = atomic_load_explicit(&transport->held_bytes, memory_order_relaxed);
	size_t more = (limit - RTE_MIN(limit, held)) / (payload_len + OVERHEAD);

	/* Some is left over for the peer's view being out of date. */
	return RTE_MIN((store->count + store->spare_count + more) * 15 / 16,
		       (size_t)NET_MAX_WINDOW);
}

void
store_drop_before(struct lane *lane, struct store *store, uint32_t psn)
{
	for (; store->count != 0 && store_distance(store, psn) != 0; store->first++)
		drop(lane, store, store->first);
	store->first = psn & PSN_MASK;
}

void
store_clear(struct lane *lane, struct store *store)
{
	store_drop_before(lane, store, store->first + store->room);
	while (store->spare != NULL)
		free_spare(lane, store);
	give_back(lane, store->slots, slots_size(store->room));
	*store = (struct store){0};
}
