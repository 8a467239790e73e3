/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <sys/prctl.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "base/log.h"
#include "restrack/restrack.h"

static int
compare_ids(const struct restrack_entry *a, const struct restrack_entry *b)
{
	return (a->id > b->id) - (a->id < b->id);
}

/* NOLINTNEXTLINE: libbsd's code */
RB_GENERATE_INTERNAL(restrack_tree, restrack_entry, node, compare_ids, __rte_unused static)

void
restrack_table_init(struct restrack_table *table)
{
	*table = (struct restrack_table){.limit = UINT32_MAX};
	pthread_mutex_init(&table->lock, NULL);
}

void
restrack_table_fini(struct restrack_table *table)
{
	pthread_mutex_destroy(&table->lock);
}

uint32_t
restrack_count(struct restrack_table *table, enum restrack_scope scope)
{
	uint32_t count;

	pthread_mutex_lock(&table->lock);
	count = scope == RESTRACK_ALL ? table->count : table->listed;
	pthread_mutex_unlock(&table->lock);
	return count;
}

void
restrack_entry_init(struct restrack_entry *entry, void (*release)(struct restrack_entry *))
{
	pthread_mutex_init(&entry->lock, NULL);
	atomic_init(&entry->refs, 1);
	entry->release = release;
}

static char name_of_tasks[RESTRACK_OWNER_SIZE];

void
restrack_name_tasks(const char *name)
{
	rte_strlcpy(name_of_tasks, name, sizeof(name_of_tasks));
}

void
restrack_own_by_task(struct restrack_entry *entry)
{
	entry->owner = (struct restrack_owner){.pid = getpid()};
	if (name_of_tasks[0] != '\0')
		rte_strlcpy(entry->owner.name, name_of_tasks, sizeof(entry->owner.name));
	else
		prctl(PR_GET_NAME, entry->owner.name);
}

void
restrack_own_by_component(struct restrack_entry *entry, const char *name)
{
	entry->owner = (struct restrack_owner){0};
	rte_strscpy(entry->owner.name, name, sizeof(entry->owner.name));
}

void
restrack_own_by_parent(struct restrack_entry *entry, const struct restrack_entry *parent)
{
	entry->owner = parent->owner;
}

void
restrack_set_id(struct restrack_entry *entry, uint32_t id)
{
	entry->id = id;
	entry->id_given = true;
}

static int
insert(struct restrack_table *table, struct restrack_entry *entry)
{
	if (!entry->exempt && table->count - table->exempt >= table->limit)
		return -ENOSPC;
	if (entry->id_given)
		return RB_INSERT(restrack_tree, &table->by_id, entry) == NULL ? 0 : -EEXIST;

	/* Ids go round, so that one in a listing does not soon name something else. 0 is for none.
	 */
	do
		entry->id = table->next_id++;
	while (entry->id == 0 || RB_INSERT(restrack_tree, &table->by_id, entry) != NULL);
	return 0;
}

int
restrack_add(struct restrack_table *table, struct restrack_entry *entry)
{
	int ret;

	pthread_mutex_lock(&table->lock);
	ret = insert(table, entry);
	if (ret == 0) {
		entry->live = true;
		table->count++;
		table->exempt += entry->exempt;
		table->listed += !entry->hidden;
	}
	pthread_mutex_unlock(&table->lock);
	return ret;
}

void
restrack_remove(struct restrack_table *table, struct restrack_entry *entry)
{
	pthread_mutex_lock(&table->lock);
	RB_REMOVE(restrack_tree, &table->by_id, entry);
	entry->live = false;
	table->count--;
	table->exempt -= entry->exempt;
	table->listed -= !entry->hidden;
	pthread_mutex_unlock(&table->lock);
}

struct restrack_entry *
restrack_next(struct restrack_table *table, uint64_t *cursor, enum restrack_scope scope)
{
	struct restrack_entry least = {.id = (uint32_t)*cursor};
	struct restrack_entry *entry;

	if (*cursor > UINT32_MAX)
		return NULL;

	pthread_mutex_lock(&table->lock);
	entry = RB_NFIND(restrack_tree, &table->by_id, &least);
	while (entry != NULL && entry->hidden && scope == RESTRACK_LISTED)
		entry = RB_NEXT(restrack_tree, &table->by_id, entry);
	if (entry != NULL) {
		/* The first reference is put only after removal, so the count is not zero. */
		restrack_get(entry);
		*cursor = (uint64_t)entry->id + 1;
	}
	pthread_mutex_unlock(&table->lock);
	return entry;
}

struct restrack_entry *
restrack_find(struct restrack_table *table, uint32_t id)
{
	struct restrack_entry wanted = {.id = id};
	struct restrack_entry *entry;

	pthread_mutex_lock(&table->lock);
	entry = RB_FIND(restrack_tree, &table->by_id, &wanted);
	if (entry != NULL)
		restrack_get(entry);
	pthread_mutex_unlock(&table->lock);
	return entry;
}

void
restrack_get(struct restrack_entry *entry)
{
	atomic_fetch_add_explicit(&entry->refs, 1, memory_order_relaxed);
}

void
restrack_put(struct restrack_entry *entry)
{
	/* Each holder's accesses are released here, and acquired by the one that frees. */
	if (atomic_fetch_sub_explicit(&entry->refs, 1, memory_order_acq_rel) != 1)
		return;
	pthread_mutex_destroy(&entry->lock);
	entry->release(entry);
}

bool
restrack_lock_live(struct restrack_entry *entry)
{
	pthread_mutex_lock(&entry->lock);
	if (entry->live)
		return true;
	pthread_mutex_unlock(&entry->lock);
	return false;
}

void
restrack_unlock(struct restrack_entry *entry)
{
	pthread_mutex_unlock(&entry->lock);
}

void
restrack_report_leak(const struct restrack_entry *entry, const char *where, const char *kind)
{
	struct restrack_owner owner = entry->owner;

	log_make_printable(owner.name);
	if (owner.pid != 0)
		PRDMA_LOG(WARNING, "%s: leaked %s %u, owned by %s (pid %d)", where, kind, entry->id,
			  owner.name, owner.pid);
	else
		PRDMA_LOG(WARNING, "%s: leaked %s %u, owned by [%s]", where, kind, entry->id,
			  owner.name);
}
