/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_RESTRACK_H
#define PRDMA_RESTRACK_H

/*
 * Resource tracking: tables of reference-counted entries, each with an id and an owner.
 *
 * An entry is embedded in the thing that it tracks, and its count owns that thing's memory. A
 * reference keeps the memory; only the entry's lock, with "live" set, keeps the thing itself. So a
 * destroyer never waits for references, and a reader never sees a half-destroyed thing.
 *
 * An entry's lock may be held while taking its table's, and never the other way round.
 */

#include <bsd/sys/tree.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define RESTRACK_OWNER_SIZE 32

struct restrack_owner {
	pid_t pid; /* 0 for a component */
	char name[RESTRACK_OWNER_SIZE];
};

struct restrack_entry {
	RB_ENTRY(restrack_entry) node;
	pthread_mutex_t lock;
	void (*release)(struct restrack_entry *entry);
	atomic_uint refs;
	uint32_t id;
	bool id_given; /* the id was set before the add, rather than drawn by it */
	bool hidden;   /* left out of listings and their totals; set before the add */
	bool exempt;   /* from the limit; set before the add */
	bool live;     /* in its table */
	struct restrack_owner owner;
};

struct restrack_table {
	pthread_mutex_t lock;
	RB_HEAD(restrack_tree, restrack_entry) by_id;
	uint32_t limit;
	uint32_t count;
	uint32_t listed;
	uint32_t exempt;
	uint32_t next_id;
};

enum restrack_scope {
	RESTRACK_LISTED,
	RESTRACK_ALL,
};

void restrack_table_init(struct restrack_table *table);
void restrack_table_fini(struct restrack_table *table);
uint32_t restrack_count(struct restrack_table *table, enum restrack_scope scope);

/* Gives a zeroed entry its first reference. "release" frees the container at the last put. */
void restrack_entry_init(struct restrack_entry *entry, void (*release)(struct restrack_entry *));
void restrack_own_by_task(struct restrack_entry *entry);
/* Has every task go by one name, whatever its thread is called. Call it before any entry exists. */
void restrack_name_tasks(const char *name);
void restrack_own_by_component(struct restrack_entry *entry, const char *name);
void restrack_own_by_parent(struct restrack_entry *entry, const struct restrack_entry *parent);
void restrack_set_id(struct restrack_entry *entry, uint32_t id);

/* Publishes an entry. Fails with -ENOSPC at the table's limit, or -EEXIST for an id in use. */
int restrack_add(struct restrack_table *table, struct restrack_entry *entry);

/* Unpublishes an entry whose lock is held. The first reference is still the caller's to put. */
void restrack_remove(struct restrack_table *table, struct restrack_entry *entry);

/* The referenced entry with the least id not below *cursor, which moves past it; or NULL. */
struct restrack_entry *restrack_next(struct restrack_table *table, uint64_t *cursor,
				     enum restrack_scope scope);

/* The referenced entry with this id, or NULL. */
struct restrack_entry *restrack_find(struct restrack_table *table, uint32_t id);

void restrack_get(struct restrack_entry *entry);
void restrack_put(struct restrack_entry *entry);

/* Takes the entry's lock and returns true, unless the entry has been removed. */
bool restrack_lock_live(struct restrack_entry *entry);
void restrack_unlock(struct restrack_entry *entry);

/* Logs an entry that outlived its welcome: "<where>: leaked <kind> <id>, owned by ...". */
void restrack_report_leak(const struct restrack_entry *entry, const char *where, const char *kind);

#endif /* PRDMA_RESTRACK_H */
