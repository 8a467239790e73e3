/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "net/group.h"
#include "base/log.h"
#include "base/mem.h"
#include "net/host.h"

#define REPEAT_DELAY SECONDS(1)
#define UNASKED_PERIOD SECONDS(60) /* a switch forgets a member after 260 s */

static int
compare_groups(const struct group *a, const struct group *b)
{
	return memcmp(&a->ip, &b->ip, sizeof(a->ip));
}

/* NOLINTNEXTLINE: libbsd's code */
RB_GENERATE_INTERNAL(group_tree, group, node, compare_groups, __rte_unused static)

static void
move_to(struct group_queue *queue, struct group *group)
{
	if (group->queue != NULL)
		TAILQ_REMOVE(group->queue, group, in_queue);
	group->queue = queue;
	if (queue != NULL)
		TAILQ_INSERT_TAIL(queue, group, in_queue);
}

/* Every host is in the all-hosts group, and none says so. */
static bool
is_announced(const struct ip_address *ip)
{
	struct ip_address all_hosts = ip_link_group(ip_is_ipv4(ip), LINK_GROUP_HOSTS);

	return !ip_equal(ip, &all_hosts);
}

static void
announce_soon(struct lane *lane, struct group *group)
{
	struct group_table *table = &lane->netif->groups;

	if (group->queue == &table->due || !is_announced(&group->ip))
		return;
	move_to(&table->due, group);
	lane_wake(lane, &table->announcer);
}

/* Once on each VLAN that has an address of the group's IP version. */
static bool
announce(struct lane *lane, const struct group *group)
{
	const struct netif *netif = lane->netif;
	bool ipv4 = ip_is_ipv4(&group->ip);

	for (unsigned int i = 0; i < netif->addresses.leader_count; i++) {
		const struct local_address *from = netif->addresses.leaders[i];

		if (ip_is_ipv4(&from->ip) != ipv4)
			continue;
		if (!(ipv4 ? igmp_announce : mld_announce)(lane, from, &group->ip,
							   group->joins != 0))
			return false;
		lane_count(lane, STAT_GROUP_REPORTS_SENT);
	}
	return true;
}

static enum task_result
run_announcer(struct lane *lane, struct task *task, unsigned int budget __rte_unused)
{
	struct group_table *table = container_of(task, struct group_table, announcer);
	struct group *group = TAILQ_FIRST(&table->due);

	if (group == NULL)
		return TASK_IDLE;
	if (!announce(lane, group))
		return TASK_NO_BUFFER;

	move_to(group->reported ? NULL : &table->repeating, group);
	if (!group->reported && table->repeat.deadline == 0)
		timer_start(&lane->timers, &table->repeat, lane->now + REPEAT_DELAY);
	if (lane->netif->resolver != NULL && table->unasked.deadline == 0)
		timer_start(&lane->timers, &table->unasked, lane->now + UNASKED_PERIOD);
	group->reported = true;
	if (group->joins == 0)
		prdma_mem_free(group);
	return TASK_MORE;
}

static void
repeat_reports(void *lane, struct timer *timer)
{
	struct group_table *table = container_of(timer, struct group_table, repeat);

	while (!TAILQ_EMPTY(&table->repeating))
		announce_soon(lane, TAILQ_FIRST(&table->repeating));
}

/* An isolated port does not hear the router's queries, so it answers as if it did. */
static void
report_unasked(void *lane, struct timer *timer __rte_unused)
{
	struct ip_address any_ipv4 = ip_from_ipv4(0), any_ipv6 = {0};

	group_queried(lane, &any_ipv4);
	group_queried(lane, &any_ipv6);
}

void
group_table_init(struct group_table *table, unsigned int limit)
{
	table->limit = limit;
	TAILQ_INIT(&table->due);
	TAILQ_INIT(&table->repeating);
	table->announcer.run = run_announcer;
	table->repeat.fire = repeat_reports;
	table->unasked.fire = report_unasked;
}

void
group_table_fini(struct group_table *table)
{
	struct group *group, *next;

	for (group = TAILQ_FIRST(&table->due); group != NULL; group = next) {
		next = TAILQ_NEXT(group, in_queue);
		if (group->joins == 0)
			prdma_mem_free(group);
	}
	while ((group = RB_ROOT(&table->tree)) != NULL) {
		RB_REMOVE(group_tree, &table->tree, group);
		prdma_mem_free(group);
	}
}

struct group *
group_find(struct group_table *table, const struct ip_address *ip)
{
	struct group wanted = {.ip = *ip};

	return RB_FIND(group_tree, &table->tree, &wanted);
}

struct group *
group_after(struct group_table *table, struct group *group)
{
	return group == NULL ? RB_MIN(group_tree, &table->tree) :
			       RB_NEXT(group_tree, &table->tree, group);
}

static void
tell_watcher(struct netif *netif)
{
	if (netif->groups.watcher != NULL)
		netif->groups.watcher(netif);
}

struct group *
group_join(struct netif *netif, const struct ip_address *ip)
{
	struct group_table *table = &netif->groups;
	struct group *group = group_find(table, ip);

	if (group == NULL) {
		if (table->count == table->own_count + table->limit)
			return REFUSE_NULL(ENOSPC, "%s: cannot join %s: max_mcast_grp is %u",
					   netif->lane->device_name, IP_TEXT(ip), table->limit);
		group = prdma_mem_alloc("a multicast group", sizeof(*group), netif->numa_node);
		if (group == NULL)
			return NULL;
		group->ip = *ip;
		RB_INSERT(group_tree, &table->tree, group);
		table->count++;
		announce_soon(netif->lane, group);
		tell_watcher(netif);
	}
	group->joins++;
	return group;
}

int
group_join_solicited(struct netif *netif)
{
	const struct netif_config *config = netif->config;

	for (unsigned int i = 0; i < config->address_count && config->arp == ARP_ON; i++) {
		struct ip_address group = ip_solicited_node(&config->addresses[i].ip);

		if (!ip_is_ipv4(&config->addresses[i].ip) && group_join(netif, &group) == NULL)
			return -rte_errno;
		netif->groups.own_count = netif->groups.count;
	}
	return 0;
}

void
group_leave(struct netif *netif, struct group *group)
{
	if (--group->joins != 0)
		return;
	RB_REMOVE(group_tree, &netif->groups.tree, group);
	netif->groups.count--;
	tell_watcher(netif);
	if (group->reported) {
		announce_soon(netif->lane, group);
	} else {
		move_to(NULL, group);
		prdma_mem_free(group);
	}
}

void
group_queried(struct lane *lane, const struct ip_address *ip)
{
	struct group_table *table = &lane->netif->groups;
	struct group *group;

	if (ip_is_multicast(ip)) {
		group = group_find(table, ip);
		if (group != NULL)
			announce_soon(lane, group);
		return;
	}
	for (group = RB_MIN(group_tree, &table->tree); group != NULL;
	     group = RB_NEXT(group_tree, &table->tree, group))
		if (ip_is_ipv4(&group->ip) == ip_is_ipv4(ip))
			announce_soon(lane, group);
}
