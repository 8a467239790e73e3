/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A tag is free, then live, then gone, and free again once no ring of it is open. Each member
 * closes its own rings with the gone, so that nobody ever changes a ring under a live user.
 */

#include <stdlib.h>
#include <unistd.h>

#include <rte_string_fns.h>

#include "ports/fabric/fabric.h"

#define SIGHTING_LIFE MILLISECONDS(10)

void
fabric_notify_all(struct fabric *fabric)
{
	struct fabric_directory *directory = fabric->directory;

	atomic_fetch_add(&directory->changes, 1);
	atomic_fetch_add(&directory->generation, 1);
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (fabric_is_live(fabric, tag))
			doorbell_ring(&directory->members[tag].doorbell);
}

/* Whoever finds a new generation watches its port at once. */
void
fabric_alert(struct fabric *fabric, unsigned int tag)
{
	atomic_fetch_add(&fabric->directory->generation, 1);
	doorbell_ring(&fabric->directory->members[tag].doorbell);
}

static void
introduce(struct fabric *fabric, unsigned int stranger, unsigned int to)
{
	_Atomic uint64_t *word = &fabric->directory->members[to].acquaintances[stranger / 64];
	uint64_t bit = UINT64_C(1) << stranger % 64;

	if ((atomic_load(word) & bit) != 0)
		return;
	atomic_fetch_or(word, bit);
	fabric_alert(fabric, to);
}

void
fabric_meet(struct fabric *fabric, unsigned int tag)
{
	if (tag == fabric->tag)
		return;
	introduce(fabric, fabric->tag, tag);
	introduce(fabric, tag, fabric->tag);
}

static void
forget_acquaintances(struct fabric_directory *directory, unsigned int tag)
{
	for (unsigned int i = 0; i < RTE_DIM(directory->members[tag].acquaintances); i++)
		directory->members[tag].acquaintances[i] = 0;
	for (unsigned int other = 1; other < FABRIC_TAGS; other++)
		directory->members[other].acquaintances[tag / 64] &= ~(UINT64_C(1) << tag % 64);
}

void
fabric_free_tags(struct fabric *fabric)
{
	struct fabric_directory *directory = fabric->directory;

	for (unsigned int gone = 1; gone < FABRIC_TAGS; gone++) {
		bool in_use = false;

		if (atomic_load(&directory->states[gone]) != MEMBER_GONE)
			continue;
		for (unsigned int other = 1; other < FABRIC_TAGS; other++) {
			if (!fabric_is_live(fabric, other)) {
				fabric_close_pair(fabric, gone, other);
				fabric_close_pair(fabric, other, gone);
			}
			in_use |= directory->open[gone][other] || directory->open[other][gone];
		}
		if (in_use)
			continue;
		/* It may have died as it opened a ring. */
		fabric_free_slots(fabric, fabric_homes_number(gone));
		atomic_store(&directory->states[gone], MEMBER_FREE);
	}
}

/* The state changes last, so that if we die here too, the next to look does it all again. */
static void
reap(struct fabric *fabric, unsigned int tag)
{
	struct fabric_directory *directory = fabric->directory;

	directory->cards[tag].life = 0;
	fabric_end_leases(fabric, tag);
	fabric_release_methods_of(fabric, tag);
	fabric_orphan_journals(fabric, tag);
	fabric_xrc_reap(fabric, tag);
	for (unsigned int i = 0; i < PORT_STAT_COUNT; i++)
		directory->past_stats[i] += atomic_exchange(&directory->members[tag].stats[i], 0);
	atomic_store(&directory->has_groups[tag], false);
	if (atomic_load(&directory->server) == tag)
		atomic_store(&directory->server, 0);
	atomic_store(&directory->states[tag], MEMBER_GONE);
	fabric_free_tags(fabric);
	fabric_notify_all(fabric);
}

/* The kernel walks every member's lock to answer, so members share what they have found. */
bool
fabric_seems_alive(struct fabric *fabric, unsigned int tag, uint64_t now)
{
	_Atomic uint64_t *seen_at = &fabric->directory->members[tag].seen_alive_at;

	if (!fabric_is_live(fabric, tag))
		return false;
	if (tag == fabric->tag || (uint64_t)llabs((int64_t)(now - *seen_at)) < SIGHTING_LIFE)
		return true;
	if (!fabric_tag_is_held(fabric, tag))
		return false;
	*seen_at = now;
	return true;
}

bool
fabric_reap_if_dead(struct fabric *fabric, unsigned int tag)
{
	if (tag == fabric->tag || !fabric_is_live(fabric, tag) || fabric_tag_is_held(fabric, tag))
		return false;
	reap(fabric, tag);
	return true;
}

/* Tags go round, so that a message for the last holder of one seldom finds another. */
static int
take_tag(struct fabric *fabric)
{
	struct fabric_directory *directory = fabric->directory;

	for (unsigned int i = 0; i < FABRIC_TAGS; i++) {
		unsigned int tag = ++directory->next_tag % FABRIC_TAGS;

		if (tag == 0 || atomic_load(&directory->states[tag]) != MEMBER_FREE ||
		    !fabric_hold_tag(fabric, tag))
			continue;
		directory->members[tag].pid = getpid();
		directory->members[tag].lacks_memory = false;
		directory->members[tag].udp_place = 0;
		directory->members[tag].listening_port = 0;
		directory->members[tag].is_at_rest = false;
		forget_acquaintances(directory, tag);
		atomic_store(&directory->members[tag].doorbell, DOORBELL_OFF);
		atomic_store(&directory->states[tag], MEMBER_LIVE);
		fabric->tag = tag;
		return 0;
	}
	/* One that is stopped closes no ring, and so keeps the tags of all who sent to it. */
	for (unsigned int gone = 1; gone < FABRIC_TAGS; gone++)
		for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
			if (!fabric_is_live(fabric, gone) && directory->open[tag][gone])
				return REFUSE(EUSERS,
					      "fabric %s has no place left, as pid %d has not read "
					      "from processes that have gone: continue or end it",
					      fabric->name, directory->members[tag].pid);
	return REFUSE(EUSERS, "fabric %s has its %d processes: end some, or use another fabric",
		      fabric->name, FABRIC_TAGS - 1);
}

void
fabric_reap_the_dead(struct fabric *fabric)
{
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		fabric_reap_if_dead(fabric, tag);
}

static int
enter(struct fabric *fabric, const struct served_port *serving)
{
	struct fabric_directory *directory = fabric->directory;
	unsigned int server;
	int ret;

	fabric_reap_the_dead(fabric);
	server = atomic_load(&directory->server);
	if (serving != NULL && server != 0)
		return REFUSE(
			EBUSY,
			"fabric %s is served already, by pid %d: end that, or use another fabric",
			fabric->name, directory->members[server % FABRIC_TAGS].pid);
	ret = fabric_start_following(fabric, serving);
	if (ret == 0)
		ret = take_tag(fabric);
	if (ret == 0 && serving != NULL) {
		atomic_store(&directory->server, fabric->tag);
		fabric_notify_all(fabric);
	}
	return ret;
}

static void
free_fabric(struct fabric *fabric)
{
	fabric_xrc_free(fabric);
	prdma_mem_free(fabric->host.list);
	pthread_mutex_destroy(&fabric->host.lock);
	pthread_mutex_destroy(&fabric->lock);
	prdma_mem_free_array(fabric->staged, FABRIC_STAGED * sizeof(*fabric->staged));
	prdma_mem_free(fabric);
}

struct fabric *
fabric_join(const char *name, const struct served_port *serving, int numa_node)
{
	struct fabric *fabric = prdma_mem_alloc("a fabric", sizeof(*fabric), numa_node);
	int ret;

	if (fabric == NULL)
		return NULL;
	fabric->link.ops = &fabric_link_ops;
	fabric->link.traits = LINK_SHORT_BY_PEER;
	pthread_mutex_init(&fabric->lock, NULL);
	pthread_mutex_init(&fabric->host.lock, NULL);
	rte_strscpy(fabric->name, name, sizeof(fabric->name));
	fabric->staged = prdma_mem_alloc_array("a fabric", FABRIC_STAGED * sizeof(*fabric->staged),
					       numa_node);
	ret = fabric->staged != NULL ? fabric_open_file(fabric) : -ENOMEM;
	if (ret == 0) {
		ret = enter(fabric, serving);
		if (ret == 0) {
			fabric_unlock(fabric);
			return fabric;
		}
		netlink_close(&fabric->host);
		fabric_release_file(fabric);
		fabric_close_file(fabric);
	}
	free_fabric(fabric);
	return null_with_errno(ret);
}

void
fabric_abandon(struct fabric *fabric)
{
	if (fabric_lock(fabric) != 0)
		return;
	if (fabric->tag != 0)
		reap(fabric, fabric->tag);
	fabric_release_file(fabric);
}

/* Without the lock, the others will find the tag's holder dead. */
void
fabric_suspend(struct fabric *fabric)
{
	bool is_locked = fabric_lock(fabric) == 0;

	if (is_locked)
		reap(fabric, fabric->tag);
	fabric_release_tag(fabric);
	fabric->tag = 0;
	fabric->block = 0;
	if (is_locked)
		fabric_unlock(fabric);
}

int
fabric_resume(struct fabric *fabric)
{
	int ret = fabric_lock(fabric);

	if (ret != 0)
		return ret;
	fabric_reap_the_dead(fabric);
	ret = take_tag(fabric);
	fabric_unlock(fabric);
	return ret;
}

/* Without the lock, the others will find us dead. */
void
fabric_leave(struct fabric *fabric)
{
	fabric_unmap_rings(fabric);
	fabric_close_journals(fabric);
	if (fabric->state != FABRIC_LEFT)
		fabric_abandon(fabric);
	netlink_close(&fabric->host);
	fabric_close_file(fabric);
	free_fabric(fabric);
}
