/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Who has which XRC domains and QPs. If a member dies halfway through any of this, reaping it
 * finishes the job, so it is the first to be named in an entry and the last to be taken out.
 */

#include <fcntl.h>

#include "ports/fabric/xrc.h"

void
xrc_tags_change(struct xrc_tags *tags, unsigned int tag, bool is_in)
{
	uint64_t bit = UINT64_C(1) << tag % 64;

	if (is_in)
		atomic_fetch_or(&tags->words[tag / 64], bit);
	else
		atomic_fetch_and(&tags->words[tag / 64], ~bit);
}

void
xrc_notify(struct fabric *fabric, const struct xrc_entry *entry, unsigned int tag)
{
	struct fabric_directory *directory = fabric->directory;
	unsigned int bit = xrc_tags_have(&entry->users, tag) ?
				   xrc_index(fabric, entry) % XRC_NEWS_CLASSES :
				   XRC_NEWS_CLASSES;

	/* Pairs with fabric_xrc_take_news(), and comes before the look at the doorbell. */
	atomic_fetch_or(&directory->xrc.news[tag % XRC_TAGS].bits, UINT64_C(1) << bit);
	doorbell_ring(&directory->members[tag % XRC_TAGS].doorbell);
}

void
xrc_notify_users(struct fabric *fabric, const struct xrc_entry *entry)
{
	struct tags users = xrc_tags_read(&entry->users);
	unsigned int tag;

	while ((tag = tags_take(&users)) != 0)
		xrc_notify(fabric, entry, tag);
}

int
xrc_join_domain(struct fabric *fabric, const struct stat *file, int flags)
{
	struct xrc_domain *domains = fabric->directory->xrc.domains, *found = NULL, *spare = NULL;

	/* A domain ends with its last member, and its inode may be another file's by now. */
	fabric_reap_the_dead(fabric);
	for (struct xrc_domain *domain = domains; domain < domains + XRC_DOMAINS; domain++) {
		if (xrc_tags_first(&domain->members) == 0)
			spare = domain;
		else if (domain->device == file->st_dev && domain->inode == file->st_ino)
			found = domain;
	}
	if (found != NULL && (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0)
		return -EEXIST;
	if (found == NULL) {
		if ((flags & O_CREAT) == 0)
			return -ENOENT;
		if (spare == NULL)
			return REFUSE(ENOSPC,
				      "fabric %s has its %d XRC domains of files: close some",
				      fabric->name, XRC_DOMAINS);
		found = spare;
		found->device = file->st_dev;
		found->inode = file->st_ino;
	}
	/* Any of them may come to have a QP's home or turn, or its last handle. */
	for (unsigned int tag = 1; tag < XRC_TAGS; tag++)
		if (xrc_tags_have(&found->members, tag))
			fabric_meet(fabric, tag);
	xrc_tags_change(&found->members, fabric->tag, true);
	return (int)(found - domains);
}

/* Numbers go round, so a freed one rests. */
static struct xrc_entry *
find_free(struct fabric *fabric, uint32_t *qpn)
{
	struct xrc_directory *xrc = &fabric->directory->xrc;

	/* Other hosts take the numbers of the fabric's last life for stale, so leases start
	 * anywhere. */
	if (xrc->next_qpn == 0)
		xrc->next_qpn = atomic_load(&fabric->directory->next_block) * FABRIC_QPN_BLOCK;
	for (unsigned int i = 0; i < XRC_QPS; i++) {
		*qpn = XRC_FIRST_QPN + xrc->next_qpn++ % XRC_QPNS;
		if (xrc_tags_first(&xrc->qps[*qpn % XRC_QPS].users) == 0)
			return &xrc->qps[*qpn % XRC_QPS];
	}
	return NULL;
}

/* As a user of slots. */
static unsigned int
number_of(const struct fabric *fabric, const struct xrc_entry *entry)
{
	return UINT16_MAX - xrc_index(fabric, entry);
}

struct xrc_entry *
xrc_add_entry(struct fabric *fabric, unsigned int domain)
{
	struct xrc_record *record;
	uint32_t qpn;
	struct xrc_entry *entry = find_free(fabric, &qpn);

	if (entry == NULL) {
		fabric_reap_the_dead(fabric);
		entry = find_free(fabric, &qpn);
	}
	if (entry == NULL)
		return REFUSE_NULL(ENOSPC,
				   "fabric %s has its %d XRC_RECV QPs in domains of files: destroy "
				   "some",
				   fabric->name, XRC_QPS);
	entry->domain = domain;
	xrc_tags_change(&entry->users, fabric->tag, true);
	record = fabric_take_slots(fabric, number_of(fabric, entry), sizeof(*record), &entry->slot);
	if (record == NULL) {
		xrc_tags_change(&entry->users, fabric->tag, false);
		return NULL;
	}
	memset(record, 0, offsetof(struct xrc_record, history));
	fabric_unmap(record, sizeof(*record));
	xrc_tags_change(&entry->holders, fabric->tag, true);
	atomic_store(&entry->home, fabric->tag);
	atomic_store(&entry->turn, fabric->tag);
	atomic_store(&entry->unable, 0);
	atomic_store(&entry->qpn, qpn);
	return entry;
}

void
xrc_drop_holder(struct fabric *fabric, struct xrc_entry *entry, unsigned int tag)
{
	xrc_tags_change(&entry->holders, tag, false);
	if (xrc_tags_first(&entry->holders) != 0)
		return;
	atomic_store(&entry->qpn, 0);
	atomic_store(&entry->home, 0);
	xrc_notify_users(fabric, entry);
}

void
xrc_drop_user(struct fabric *fabric, struct xrc_entry *entry, unsigned int tag)
{
	struct tags others = xrc_tags_read(&entry->users);

	if (tags_remove(&others, tag) && tags_are_none(&others))
		fabric_free_slots(fabric, number_of(fabric, entry));
	xrc_tags_change(&entry->users, tag, false);
}

void
xrc_check_holders(struct fabric *fabric, struct xrc_entry *entry)
{
	while (fabric_reap_if_dead(fabric, xrc_tags_first(&entry->holders)))
		;
}

/* A holder has a shadow, so a new home is ready for frames at once. */
void
xrc_reassign(struct fabric *fabric, struct xrc_entry *entry)
{
	if (atomic_load(&entry->qpn) == 0)
		return;
	if (!xrc_is_in_domain(fabric, entry, entry->home))
		atomic_store(&entry->home, xrc_tags_first(&entry->holders));
	if (!xrc_is_in_domain(fabric, entry, entry->turn))
		atomic_store(&entry->turn, entry->home);
	xrc_notify(fabric, entry, entry->turn);
}

void
xrc_leave_domain(struct fabric *fabric, unsigned int domain, unsigned int tag)
{
	struct xrc_directory *xrc = &fabric->directory->xrc;

	for (struct xrc_entry *entry = xrc->qps; entry < xrc->qps + XRC_QPS; entry++) {
		if (entry->domain == domain && xrc_tags_have(&entry->users, tag)) {
			xrc_drop_holder(fabric, entry, tag);
			xrc_drop_user(fabric, entry, tag);
		}
	}
	xrc_tags_change(&xrc->domains[domain].members, tag, false);
	for (struct xrc_entry *entry = xrc->qps; entry < xrc->qps + XRC_QPS; entry++)
		if (entry->domain == domain)
			xrc_reassign(fabric, entry);
}

void
fabric_xrc_reap(struct fabric *fabric, unsigned int tag)
{
	struct xrc_directory *xrc = &fabric->directory->xrc;

	for (unsigned int domain = 0; domain < XRC_DOMAINS; domain++)
		if (xrc_tags_have(&xrc->domains[domain].members, tag))
			xrc_leave_domain(fabric, domain, tag);
	/* It may have died as it left a domain. */
	for (struct xrc_entry *entry = xrc->qps; entry < xrc->qps + XRC_QPS; entry++)
		if (entry->home == tag || entry->turn == tag)
			xrc_reassign(fabric, entry);
}
