/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * A lifeline is a connection to another member's beacon. Each member has its own to all whose death
 * concerns it, so that one who is stopped hides nothing from the rest.
 *
 * Where one is missing, a timer tries again, and looks at that member's lock if it fails. A death
 * is found that way: the lifeline hangs up, no other can be made, and the lock is free, or soon
 * will be.
 */

#include <sys/resource.h>

#include "ports/fabric/fabric.h"

#define FIRST_RETRY MILLISECONDS(1)

enum {
	/* Of the program's descriptors. That is enough for a full fabric under the usual 1024. */
	SHARE_OF_LIMIT = 8
};

struct tags
fabric_concerns(const struct fabric *fabric)
{
	const struct fabric_member *us = &fabric->directory->members[fabric->tag];
	struct tags tags = {0};

	/* One that has been idle since the server started has no ring with it. */
	if (fabric->tag != 0 && fabric->directory->server == fabric->tag)
		tags = fabric_journal_owners(fabric);
	for (unsigned int i = 0; i < RTE_DIM(tags.words); i++)
		tags.words[i] |= us->acquaintances[i];
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (fabric_talks_with(fabric, tag))
			tags_add(&tags, tag);
	tags_remove(&tags, 0);
	return tags;
}

static void
close_lifeline(struct lifelines *lines, unsigned int tag)
{
	lines->count -= kept_fd_is_open(&lines->sockets[tag]);
	kept_fd_close(&lines->sockets[tag]);
}

static bool
open_lifeline(struct fabric *fabric, unsigned int tag)
{
	struct fabric_member *member = &fabric->directory->members[tag];
	struct lifelines *lines = &fabric->lifelines;
	struct rlimit limit;
	int ret;

	if (fabric->sentry == NULL || getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
	    lines->count >= limit.rlim_cur / SHARE_OF_LIMIT)
		return false;
	lines->beacons[tag] = member->beacon;
	ret = fabric_connect_beacon(lines->beacons[tag], &lines->sockets[tag]);
	if (ret == -EAGAIN && !atomic_exchange(&member->beacon_is_full, true))
		fabric_alert(fabric, tag);
	if (ret != 0)
		return false;
	lines->count++;
	if (fabric_give_sentry_lifeline(fabric, tag))
		return true;
	close_lifeline(lines, tag);
	return false;
}

/* Returns whether any hung up. */
static bool
close_useless(struct fabric *fabric, const struct tags *wanted)
{
	struct lifelines *lines = &fabric->lifelines;
	struct tags hung_up;
	bool any = false;

	for (unsigned int i = 0; i < RTE_DIM(hung_up.words); i++)
		hung_up.words[i] = atomic_exchange(&lines->hung_up[i], 0);
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++) {
		if (!kept_fd_is_open(&lines->sockets[tag]))
			continue;
		if (!tags_have(wanted, tag) || !fabric_is_live(fabric, tag) ||
		    lines->beacons[tag] != fabric->directory->members[tag].beacon) {
			close_lifeline(lines, tag);
		} else if (tags_have(&hung_up, tag)) {
			close_lifeline(lines, tag);
			/* If it lives, its program may have closed its sentry's descriptors too. */
			fabric_alert(fabric, tag);
			any = true;
		}
	}
	return any;
}

bool
fabric_tend_lifelines(struct fabric *fabric, uint64_t now)
{
	struct tags wanted = fabric_concerns(fabric), missing = {0};
	struct lifelines *lines = &fabric->lifelines;
	bool has_hung_up = close_useless(fabric, &wanted);
	bool is_due = has_hung_up || now >= lines->retry_at, has_found_dead = false;
	unsigned int tag;

	while ((tag = tags_take(&wanted)) != 0) {
		if (!fabric_is_live(fabric, tag) || kept_fd_is_open(&lines->sockets[tag]))
			continue;
		if (is_due || !tags_have(&lines->missing, tag)) {
			if (open_lifeline(fabric, tag))
				continue;
			has_found_dead |= !fabric_seems_alive(fabric, tag, now);
		}
		tags_add(&missing, tag);
	}
	lines->missing = missing;
	if (has_hung_up)
		lines->retry_gap = FIRST_RETRY;
	else if (lines->retry_gap == 0 || tags_are_none(&missing))
		lines->retry_gap = LINK_CHECK_PERIOD;
	else if (is_due)
		lines->retry_gap = RTE_MIN(2 * lines->retry_gap, LINK_CHECK_PERIOD);
	if (is_due)
		lines->retry_at = now + lines->retry_gap;
	if (!tags_are_none(&missing))
		time_lower(fabric->watch_at, lines->retry_at);
	return has_found_dead;
}

void
fabric_close_lifelines(struct fabric *fabric)
{
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		close_lifeline(&fabric->lifelines, tag);
}
