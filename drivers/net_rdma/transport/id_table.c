/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>
#include <sys/random.h>

#include "transport/context.h"
#include "transport/id_table.h"

enum {
	FIRST_SLOTS = 64,
	/* QPs 0 and 1 are special, as is the last; and Soft-RoCE's first QP is 17 too. */
	FIRST_ID = 17,
	LAST_ID = 0xfffffe,
	ID_BITS = 24,
	WISH_ROUNDS = 8,
};

static size_t
slots_size(uint32_t count)
{
	return sizeof(struct id_slots) + count * sizeof(struct id_entry *);
}

static struct id_slots *
slots_alloc(const struct id_table *table, uint32_t count)
{
	struct id_slots *slots =
		prdma_mem_alloc_array("a table of QP numbers or keys", slots_size(count),
				      table->transport->core.numa_node);

	if (slots != NULL)
		slots->mask = count - 1;
	return slots;
}

int
id_table_init(struct id_table *table, struct transport *transport, enum id_order order)
{
	struct id_slots *slots;

	table->transport = transport;
	table->order = order;
	table->next_id = FIRST_ID;
	slots = slots_alloc(table, FIRST_SLOTS);
	if (slots == NULL)
		return -ENOMEM;
	pthread_mutex_init(&table->lock, NULL);
	atomic_init(&table->slots, slots);
	return 0;
}

void
id_table_start_anywhere(struct id_table *table)
{
	uint16_t ahead;

	if (getrandom(&ahead, sizeof(ahead), GRND_NONBLOCK) == sizeof(ahead))
		table->next_id += ahead;
}

void
id_table_forget_source(struct id_table *table)
{
	pthread_mutex_lock(&table->lock);
	table->source = (struct id_source){0};
	pthread_mutex_unlock(&table->lock);
}

void
id_table_fini(struct id_table *table)
{
	struct id_slots *slots = atomic_load(&table->slots);

	if (slots == NULL)
		return;
	pthread_mutex_destroy(&table->lock);
	prdma_mem_free_array(slots, slots_size(slots->mask + 1));
	prdma_mem_free(atomic_load(&table->displaced));
}

static unsigned int
tag_bits(const struct id_table *table)
{
	return table->order == IDS_AT_RANDOM ? 32 - ID_BITS : 0;
}

/* The index of the first that has this number or a higher one. */
static uint32_t
lower_bound(const struct id_displaced *list, uint32_t number)
{
	uint32_t low = 0, high = list->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (list->at[middle].number < number)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct id_entry *
id_table_find_displaced(struct id_table *table, uint32_t number)
{
	/* Pairs with displace(), which has finished the list and its new entry. */
	struct id_displaced *list = atomic_load_explicit(&table->displaced, memory_order_acquire);
	uint32_t at;

	if (list == NULL)
		return NULL;
	at = lower_bound(list, number);
	if (at == list->count || list->at[at].number != number)
		return NULL;
	return atomic_load_explicit(&list->at[at].entry, memory_order_relaxed);
}

/* The place of a displaced entry with this id: of that one, or with NULL of any. */
static struct displaced_entry *
place_among_displaced(struct id_table *table, uint32_t id, const struct id_entry *wanted)
{
	struct id_displaced *list = atomic_load(&table->displaced);

	if (list == NULL)
		return NULL;
	for (struct displaced_entry *place = list->at + lower_bound(list, id << tag_bits(table));
	     place < list->at + list->count && place->number >> tag_bits(table) == id; place++) {
		const struct id_entry *entry = atomic_load(&place->entry);

		if (wanted != NULL ? entry == wanted : entry != NULL)
			return place;
	}
	return NULL;
}

static void
append(struct id_displaced *list, uint32_t number, struct id_entry *entry)
{
	if (entry == NULL)
		return;
	list->at[list->count].number = number;
	atomic_init(&list->at[list->count++].entry, entry);
}

/* Replaces the list by one that has this entry, and lacks those that have gone. */
static int
displace(struct id_table *table, struct id_entry *entry, uint32_t number)
{
	struct id_displaced *old = atomic_load(&table->displaced), *list;
	uint32_t count = old != NULL ? old->count : 0, i = 0;

	list = prdma_mem_alloc("a list of chosen QP numbers or keys",
			       sizeof(*list) + (count + 1) * sizeof(*list->at),
			       table->transport->core.numa_node);
	if (list == NULL)
		return -ENOMEM;
	for (; i < count && old->at[i].number < number; i++)
		append(list, old->at[i].number, old->at[i].entry);
	append(list, number, entry);
	for (; i < count; i++)
		append(list, old->at[i].number, old->at[i].entry);
	atomic_store_explicit(&table->displaced, list, memory_order_release);
	transport_pass_lanes(table->transport);
	prdma_mem_free(old);
	return 0;
}

static int
make_room(struct id_table *table)
{
	struct id_slots *old = atomic_load(&table->slots), *bigger;

	if (table->count <= old->mask / 2)
		return 0;
	bigger = slots_alloc(table, 2 * (old->mask + 1));
	if (bigger == NULL)
		return -ENOMEM;
	for (uint32_t i = 0; i <= old->mask; i++) {
		struct id_entry *entry = atomic_load_explicit(&old->at[i], memory_order_relaxed);

		if (entry != NULL)
			atomic_init(&bigger->at[entry->id & bigger->mask], entry);
	}
	atomic_store_explicit(&table->slots, bigger, memory_order_release);
	transport_pass_lanes(table->transport);
	prdma_mem_free_array(old, slots_size(old->mask + 1));
	return 0;
}

/* A candidate id, below 8 bits that are random if the id is. */
static int
draw(struct id_table *table, uint32_t *candidate)
{
	if (table->source.lease != NULL && table->next_id % table->source.block_size == 0) {
		int first = table->source.lease(table->source.arg);

		if (first < 0)
			return first;
		table->next_id = first;
	}
	if (table->order == IDS_IN_TURN) {
		*candidate = table->next_id;
		table->next_id = table->next_id == LAST_ID ? FIRST_ID : table->next_id + 1;
		return 0;
	}
	if (table->randoms_left == 0) {
		if (getentropy(table->randoms, sizeof(table->randoms)) != 0)
			return REFUSE(EIO, "no random numbers for memory keys: %s",
				      strerror(errno));
		table->randoms_left = ID_RANDOM_BATCH;
	}
	*candidate = table->randoms[--table->randoms_left];
	return 0;
}

int
id_table_add(struct id_table *table, struct id_entry *entry, struct id_wish wish,
	     void (*name)(struct id_entry *entry, uint8_t random))
{
	uint32_t patience = WISH_ROUNDS * wish.mask;
	int ret;

	pthread_mutex_lock(&table->lock);
	ret = make_room(table);
	while (ret == 0) {
		struct id_slots *slots = atomic_load(&table->slots);
		uint32_t candidate = 0, id;

		ret = draw(table, &candidate);
		id = candidate & ((1U << ID_BITS) - 1);
		if (id < FIRST_ID || id > LAST_ID ||
		    atomic_load(&slots->at[id & slots->mask]) != NULL ||
		    place_among_displaced(table, id, NULL) != NULL)
			continue;
		if ((id & wish.mask) != wish.bits && patience-- != 0)
			continue;
		entry->id = id;
		name(entry, candidate >> ID_BITS);
		atomic_store_explicit(&slots->at[id & slots->mask], entry, memory_order_release);
		table->count++;
		if (table->source.count != NULL)
			table->source.count(table->source.arg, id, 1);
		break;
	}
	pthread_mutex_unlock(&table->lock);
	return ret;
}

static int
add_chosen_locked(struct id_table *table, struct id_entry *entry, uint32_t number,
		  bool (*answers_to)(const struct id_entry *holder, uint32_t number))
{
	const struct id_entry *holder = id_table_find_in_slot(table, entry->id);
	struct id_slots *slots;
	int ret;

	if (id_table_find_displaced(table, number) != NULL ||
	    (holder != NULL && (answers_to == NULL || answers_to(holder, number))))
		return -EEXIST;
	ret = make_room(table);
	if (ret != 0)
		return ret;
	if (id_table_guess(table, entry->id) != NULL)
		return displace(table, entry, number);
	slots = atomic_load(&table->slots);
	atomic_store_explicit(&slots->at[entry->id & slots->mask], entry, memory_order_release);
	return 0;
}

int
id_table_add_chosen(struct id_table *table, struct id_entry *entry, uint32_t number,
		    bool (*answers_to)(const struct id_entry *holder, uint32_t number))
{
	int ret;

	entry->id = number >> tag_bits(table);
	pthread_mutex_lock(&table->lock);
	ret = add_chosen_locked(table, entry, number, answers_to);
	table->count += ret == 0;
	pthread_mutex_unlock(&table->lock);
	return ret;
}

void
id_table_remove(struct id_table *table, struct id_entry *entry)
{
	_Atomic(struct id_entry *) *place;
	struct id_slots *slots;

	pthread_mutex_lock(&table->lock);
	slots = atomic_load(&table->slots);
	place = &slots->at[entry->id & slots->mask];
	if (atomic_load(place) != entry)
		place = &place_among_displaced(table, entry->id, entry)->entry;
	atomic_store_explicit(place, NULL, memory_order_relaxed);
	table->count--;
	if (table->source.count != NULL)
		table->source.count(table->source.arg, entry->id, -1);
	pthread_mutex_unlock(&table->lock);
	transport_pass_lanes(table->transport);
}
