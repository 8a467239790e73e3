/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_ID_TABLE_H
#define NET_RDMA_TRANSPORT_ID_TABLE_H

/*
 * From the 24-bit numbers in packets to objects, in one probe and without a lock.
 *
 * An id's low bits are its slot. The table chooses the ids, and passes over any whose slot is
 * taken, so there are no collisions; and doubling the table cannot make any. It is kept at most
 * half full.
 *
 * A program may choose a number too. If its slot is taken, the entry is "displaced" to a sorted
 * list, which is searched only after the slot has disappointed.
 *
 * Readers hold some lane's lock. Writers hold none, and wait for readers by passing each lane's.
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <rte_branch_prediction.h>

struct transport;

enum {
	ID_TABLE_MAX_ENTRIES = 1 << 22,
	ID_RANDOM_BATCH = 64,
};

enum id_order {
	IDS_IN_TURN,   /* going round, so that a freed one rests as long as it can */
	IDS_AT_RANDOM, /* for keys, whose "number" is the id above a tag of 8 bits */
};

struct id_entry {
	uint32_t id;
};

struct id_slots {
	uint32_t mask;
	_Atomic(struct id_entry *) at[];
};

/* Never changed once it is published, but that an entry which has gone becomes NULL. */
struct id_displaced {
	uint32_t count;
	struct displaced_entry {
		uint32_t number;
		_Atomic(struct id_entry *) entry;
	} at[];
};

/* Where ids that go in turn come from, if others draw on the same numbers. */
struct id_source {
	int (*lease)(void *arg); /* the first of a block, or a refusal */
	void (*count)(void *arg, uint32_t id, int change);
	void *arg;
	uint32_t block_size;
};

/* The low bits that an id should have, if one that has them is at hand. */
struct id_wish {
	uint32_t mask;
	uint32_t bits;
};

#define ANY_ID ((struct id_wish){0})

struct id_table {
	_Atomic(struct id_slots *) slots;
	_Atomic(struct id_displaced *) displaced; /* NULL while there has been none */
	struct transport *transport;
	enum id_order order;

	pthread_mutex_t lock;
	uint32_t count;
	uint32_t next_id;
	struct id_source source;
	unsigned int randoms_left;
	uint32_t randoms[ID_RANDOM_BATCH];
};

int id_table_init(struct id_table *table, struct transport *transport, enum id_order order);
/* Moves the first of the ids that go in turn ahead, by up to 65535. */
void id_table_start_anywhere(struct id_table *table);
void id_table_forget_source(struct id_table *table);
void id_table_fini(struct id_table *table);

/*
 * Gives an entry its id and publishes it. "name" is called between the two, with 8 random bits, for
 * what depends on the id.
 */
int id_table_add(struct id_table *table, struct id_entry *entry, struct id_wish wish,
		 void (*name)(struct id_entry *entry, uint8_t random));

/*
 * Publishes an entry under a chosen number, or gives a bare -EEXIST. "answers_to" says whether an
 * entry with the same id has that number; without it, each does.
 */
int id_table_add_chosen(struct id_table *table, struct id_entry *entry, uint32_t number,
			bool (*answers_to)(const struct id_entry *holder, uint32_t number));

struct id_entry *id_table_find_displaced(struct id_table *table, uint32_t number);

/* When this returns, no lane has the entry in hand. */
void id_table_remove(struct id_table *table, struct id_entry *entry);

/* How many entries it holds before it must grow. */
static inline uint32_t
id_table_room(struct id_table *table)
{
	return (atomic_load_explicit(&table->slots, memory_order_acquire)->mask + 1) / 2;
}

/* The entry in that id's slot, which may have another id. It is not read. */
static inline struct id_entry *
id_table_guess(struct id_table *table, uint32_t id)
{
	/* Both pair with the release stores that publish a filled table or a finished entry. */
	struct id_slots *slots = atomic_load_explicit(&table->slots, memory_order_acquire);

	return atomic_load_explicit(&slots->at[id & slots->mask], memory_order_acquire);
}

static inline struct id_entry *
id_table_find_in_slot(struct id_table *table, uint32_t id)
{
	struct id_entry *entry = id_table_guess(table, id);

	return entry != NULL && entry->id == id ? entry : NULL;
}

/* For a table whose numbers are its ids. */
static inline struct id_entry *
id_table_find(struct id_table *table, uint32_t id)
{
	struct id_entry *entry = id_table_find_in_slot(table, id);

	return likely(entry != NULL) ? entry : id_table_find_displaced(table, id);
}

#endif /* NET_RDMA_TRANSPORT_ID_TABLE_H */
