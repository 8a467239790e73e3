/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "net/neighbour.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/timer.h"

enum {
	DOUBLINGS = 5,
	QUESTIONS_UNTIL_SILENT = DOUBLINGS + 2,
};

#define NEVER UINT64_MAX
#define FIRST_RETRY MILLISECONDS(10)
#define LONGEST_RETRY (FIRST_RETRY << DOUBLINGS)
#define REFRESH SECONDS(30)

static int
compare_neighbours(const struct neighbour *a, const struct neighbour *b)
{
	if (a->from.vlan != b->from.vlan)
		return a->from.vlan - b->from.vlan;
	return memcmp(&a->ip, &b->ip, sizeof(a->ip));
}

/* NOLINTNEXTLINE: libbsd's code */
RB_GENERATE_INTERNAL(neighbour_tree, neighbour, node, compare_neighbours, __rte_unused static)

static int
compare_serials(const struct neighbour *a, const struct neighbour *b)
{
	return (a->serial > b->serial) - (a->serial < b->serial);
}

/* NOLINTNEXTLINE: libbsd's code */
RB_GENERATE_INTERNAL(neighbour_serials, neighbour, serial_node, compare_serials,
		     __rte_unused static)

void
neighbour_table_init(struct neighbour_table *table, unsigned int limit, int numa_node)
{
	pthread_mutex_init(&table->lock, NULL);
	TAILQ_INIT(&table->unused);
	table->limit = limit;
	table->numa_node = numa_node;
}

static void
forget(struct neighbour_table *table, struct neighbour *neighbour)
{
	if (neighbour->refs == 0)
		TAILQ_REMOVE(&table->unused, neighbour, unused_link);
	RB_REMOVE(neighbour_tree, &table->tree, neighbour);
	RB_REMOVE(neighbour_serials, &table->by_serial, neighbour);
	table->count--;
	prdma_mem_free(neighbour);
}

void
neighbour_table_fini(struct neighbour_table *table)
{
	while (!RB_EMPTY(&table->tree))
		forget(table, RB_ROOT(&table->tree));
	pthread_mutex_destroy(&table->lock);
}

static struct neighbour *
find(struct neighbour_table *table, const struct ip_address *ip, uint16_t vlan)
{
	struct neighbour wanted = {.ip = *ip, .from.vlan = vlan};

	return RB_FIND(neighbour_tree, &table->tree, &wanted);
}

static struct neighbour *
add(struct neighbour_table *table, const struct ip_address *ip, const struct local_address *from)
{
	struct neighbour *neighbour;

	if (table->count == table->limit) {
		if (TAILQ_EMPTY(&table->unused))
			return REFUSE_NULL(
				ENOSPC,
				"no room for the neighbour %s: max_neighbours is %u, and "
				"that many are in use",
				IP_TEXT(ip), table->limit);
		forget(table, TAILQ_FIRST(&table->unused));
	}
	neighbour = prdma_mem_alloc("a neighbour", sizeof(*neighbour), table->numa_node);
	if (neighbour == NULL)
		return NULL;
	neighbour->ip = *ip;
	neighbour->from = *from;
	neighbour->refs = 1;
	RB_INSERT(neighbour_tree, &table->tree, neighbour);
	neighbour->serial = table->next_serial++;
	RB_INSERT(neighbour_serials, &table->by_serial, neighbour);
	table->count++;
	return neighbour;
}

struct neighbour *
neighbour_get(struct neighbour_table *table, const struct ip_address *ip,
	      const struct local_address *from)
{
	struct neighbour *neighbour;

	pthread_mutex_lock(&table->lock);
	neighbour = find(table, ip, from->vlan);
	if (neighbour == NULL)
		neighbour = add(table, ip, from);
	else if (neighbour->refs++ == 0)
		TAILQ_REMOVE(&table->unused, neighbour, unused_link);
	pthread_mutex_unlock(&table->lock);
	return neighbour;
}

void
neighbour_put(struct neighbour_table *table, struct neighbour *neighbour)
{
	pthread_mutex_lock(&table->lock);
	if (--neighbour->refs == 0)
		TAILQ_INSERT_TAIL(&table->unused, neighbour, unused_link);
	pthread_mutex_unlock(&table->lock);
}

void
neighbour_hold(struct neighbour_table *table, struct neighbour *neighbour)
{
	pthread_mutex_lock(&table->lock);
	neighbour->refs++;
	pthread_mutex_unlock(&table->lock);
}

static void
resolve(struct neighbour_table *table, struct neighbour *neighbour,
	const struct rte_ether_addr *mac, uint64_t ask_at)
{
	union neighbour_mac packed = {0};

	packed.addr = *mac;
	atomic_store(&neighbour->unanswered, 0);
	atomic_store(&neighbour->ask_at, ask_at);
	if (atomic_exchange(&neighbour->mac, packed.word) == 0)
		atomic_fetch_add(&table->resolutions, 1);
}

int
neighbour_fix(struct neighbour_table *table, const struct ip_address *ip,
	      const struct local_address *from, const struct rte_ether_addr *mac)
{
	struct neighbour *neighbour = neighbour_get(table, ip, from);
	bool fixed = mac != NULL;

	if (neighbour == NULL)
		return -rte_errno;
	pthread_mutex_lock(&table->lock);
	neighbour->refs += fixed - neighbour->fixed;
	neighbour->fixed = fixed;
	/* An address that is no longer fixed serves until the network answers. */
	if (fixed)
		resolve(table, neighbour, mac, NEVER);
	else
		atomic_store(&neighbour->ask_at, 0);
	pthread_mutex_unlock(&table->lock);
	neighbour_put(table, neighbour);
	return 0;
}

bool
neighbour_confirm(struct neighbour_table *table, const struct ip_address *ip, uint16_t vlan,
		  const struct rte_ether_addr *mac, uint64_t now)
{
	struct neighbour *neighbour;
	bool wanted;

	pthread_mutex_lock(&table->lock);
	neighbour = find(table, ip, vlan);
	wanted = neighbour != NULL && !neighbour->fixed;
	if (wanted)
		resolve(table, neighbour, mac, now + REFRESH);
	pthread_mutex_unlock(&table->lock);
	return wanted;
}

bool
neighbour_is_silent(const struct neighbour *neighbour)
{
	return atomic_load(&neighbour->unanswered) >= QUESTIONS_UNTIL_SILENT;
}

bool
neighbour_claim_question(struct neighbour *neighbour, uint64_t now)
{
	uint64_t due = atomic_load(&neighbour->ask_at);
	/* A silence long past says nothing of the host now, so it is waited for again. */
	bool recent = now < atomic_load(&neighbour->asked_at) + REFRESH;
	unsigned int unanswered = recent ? atomic_load(&neighbour->unanswered) : 0;
	uint64_t wait = FIRST_RETRY << RTE_MIN(unanswered, (unsigned int)DOUBLINGS);

	if (now < due || !atomic_compare_exchange_strong(&neighbour->ask_at, &due, now + wait))
		return false;
	atomic_store(&neighbour->asked_at, now);
	if (unanswered < QUESTIONS_UNTIL_SILENT)
		atomic_store(&neighbour->unanswered, unanswered + 1);
	return true;
}

void
neighbour_doubt(struct neighbour *neighbour)
{
	uint64_t soonest = atomic_load(&neighbour->asked_at) + LONGEST_RETRY;
	uint64_t due = atomic_load(&neighbour->ask_at);

	if (due > soonest && due != NEVER)
		atomic_compare_exchange_strong(&neighbour->ask_at, &due, soonest);
}

static enum prdma_neighbour_state
state_of(const struct neighbour *neighbour)
{
	if (neighbour->fixed)
		return PRDMA_NEIGHBOUR_PERMANENT;
	if (neighbour_is_silent(neighbour))
		return PRDMA_NEIGHBOUR_FAILED;
	return atomic_load(&neighbour->mac) != 0 ? PRDMA_NEIGHBOUR_REACHABLE :
						   PRDMA_NEIGHBOUR_INCOMPLETE;
}

bool
neighbour_next(struct neighbour_table *table, uint64_t *cursor,
	       struct prdma_neighbour_status *status)
{
	struct neighbour least = {.serial = *cursor};
	const struct neighbour *found;

	pthread_mutex_lock(&table->lock);
	found = RB_NFIND(neighbour_serials, &table->by_serial, &least);
	if (found != NULL) {
		union neighbour_mac mac = {.word = atomic_load(&found->mac)};

		memcpy(status->address.raw, &found->ip, sizeof(status->address));
		memcpy(status->mac, &mac.addr, sizeof(status->mac));
		status->vlan = found->from.vlan;
		status->state = state_of(found);
		status->users = found->refs - found->fixed;
		*cursor = found->serial + 1;
	}
	pthread_mutex_unlock(&table->lock);
	return found != NULL;
}
