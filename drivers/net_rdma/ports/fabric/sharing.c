/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A device as a member: watching the others, and what the core asks of one that is shared. */

#include "ports/fabric/fabric.h"

#define LOCK_RETRY MILLISECONDS(1)

static bool
is_server(const struct fabric *fabric)
{
	return fabric->netif == NULL;
}

static struct lane *
lane_of(const struct fabric *fabric)
{
	return fabric->port->base.netif.lane;
}

/* This and the next are under the lane's lock. */
static void
sum_stats(struct fabric *fabric, uint64_t totals[STAT_COUNT])
{
	memcpy(totals, lane_of(fabric)->stats, sizeof(lane_of(fabric)->stats));
	transport_add_side_stats(fabric->port->base.transport, totals);
}

/* Returns whether any has changed. */
static bool
publish_stats(struct fabric *fabric)
{
	struct fabric_member *us = &fabric->directory->members[fabric->tag];
	uint64_t totals[STAT_COUNT];
	bool has_changed = false;

	sum_stats(fabric, totals);
	for (unsigned int i = 0; i < PORT_STAT_COUNT; i++) {
		uint64_t count = totals[i] - fabric->stats_of_past_tags[i];

		has_changed |= count != atomic_load_explicit(&us->stats[i], memory_order_relaxed);
		atomic_store_explicit(&us->stats[i], count, memory_order_relaxed);
	}
	return has_changed;
}

void
fabric_watch_by(struct fabric *fabric, uint64_t time)
{
	time_lower(fabric->watch_at, time);
	if (fabric->state == FABRIC_JOINED)
		doorbell_ring(&fabric->directory->members[fabric->tag].doorbell);
}

void
fabric_end_rest(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);

	if (atomic_exchange(&sharing->is_at_rest, false))
		fabric_watch_by(fabric, services_time(port_core(fabric->port)) + LINK_CHECK_PERIOD);
}

/*
 * The others read our counters from the directory, so the watch comes back for as long as they
 * change. Then we are at rest, which a post, a poll or a peer's direct request ends. The flags are
 * set before the sums are taken, so whoever counts later finds them set.
 */
static void
publish_or_rest(struct fabric *fabric, uint64_t now)
{
	struct fabric_member *us = &fabric->directory->members[fabric->tag];
	bool is_roused = fabric->sharing.is_at_rest && !us->is_at_rest;
	bool is_due = now >= fabric->active_until;
	bool may_rest = fabric->sentry != NULL && is_due && !is_roused;

	fabric->watched_at = now;
	fabric->sharing.is_at_rest = us->is_at_rest = may_rest;
	if (!publish_stats(fabric) && may_rest)
		return;
	fabric->sharing.is_at_rest = us->is_at_rest = false;
	if (is_due)
		fabric->active_until = now + LINK_CHECK_PERIOD;
	time_lower(fabric->watch_at, fabric->active_until);
}

static bool
some_peer_has_gone(struct fabric *fabric)
{
	for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
		if (fabric_talks_with(fabric, tag) && !fabric_is_live(fabric, tag))
			return true;
	return false;
}

/* Returns false if some of it has to wait. */
static bool
catch_up(struct fabric *fabric, struct tags *departed)
{
	struct tags concerns = fabric_concerns(fabric);
	unsigned int tag;
	bool done = true;

	fabric->has_found_dead = false;
	while ((tag = tags_take(&concerns)) != 0) {
		fabric_reap_if_dead(fabric, tag);
		if (fabric_is_live(fabric, tag) || !fabric_talks_with(fabric, tag))
			continue;
		if (fabric_close_rings_with(fabric, tag))
			tags_add(departed, tag);
		else
			done = false;
	}
	/* What the dead had sent leaves the host before their teardowns do. */
	if (done && (is_server(fabric) || fabric->uplink != NULL) &&
	    port_core(fabric->port)->mad.enabled)
		fabric_adopt_journals(fabric);
	fabric_free_tags(fabric);
	fabric->seen_changes = atomic_load(&fabric->directory->changes);
	return done;
}

/* Under the port's lock. Returns false if some of it has to wait. */
static bool
follow_directory(struct fabric *fabric, uint64_t now, struct tags *departed)
{
	bool needed, done = fabric_follow_host(fabric);
	struct lane *lane = lane_of(fabric);

	if (fabric->host.state != WATCH_CURRENT)
		time_lower(fabric->watch_at, now + LINK_CHECK_PERIOD);
	fabric_check_sentry(fabric);
	fabric_tend_beacon(fabric);
	fabric->has_found_dead |= fabric_tend_lifelines(fabric, now);
	needed = atomic_load(&fabric->directory->changes) != fabric->seen_changes ||
		 fabric->has_found_dead || some_peer_has_gone(fabric);
	lane_lock(lane);
	publish_or_rest(fabric, now);
	fabric_adopt_addresses(fabric);
	fabric_watch_rings(fabric, now);
	if (needed && lane->link != NULL) {
		/* No frame may be half built in a ring that is closed. */
		lane_flush(lane);
		if (fabric_trylock(fabric)) {
			done &= catch_up(fabric, departed);
			fabric_unlock(fabric);
		} else {
			done = false;
		}
	}
	lane_unlock(lane);
	return done;
}

void
fabric_watch(struct net_port *port, uint64_t now)
{
	struct prdma_device *core = port_core(port);
	struct fabric *fabric = fabric_of_sharing(core->sharing);
	struct tags departed = {0};
	unsigned int tag;

	fabric_xrc_watch(fabric, now);
	if (pthread_mutex_trylock(&port->lock) != 0) {
		time_lower(fabric->watch_at, now + LOCK_RETRY);
		return;
	}
	if (fabric->state != FABRIC_LEFT && !follow_directory(fabric, now, &departed))
		time_lower(fabric->watch_at, now + LOCK_RETRY);
	pthread_mutex_unlock(&port->lock);

	if (fabric->state == FABRIC_JOINED)
		transport_watch_direct(port->base.transport);
	while ((tag = tags_take(&departed)) != 0)
		prdma_peer_departed(core, tag);
	if (fabric->journals.has_adopted) {
		services_lock(core);
		fabric_run_teardowns(fabric, core);
		services_unlock(core);
	}
	if (atomic_exchange(&fabric->has_gid_change, false))
		prdma_gids_changed(core, 1);
}

/* Another member's part is up to LINK_CHECK_PERIOD old. */
static void
add_stats(struct prdma_sharing *sharing, struct prdma_stat *stats, unsigned int count)
{
	struct fabric *fabric = fabric_of_sharing(sharing);

	if (fabric->state == FABRIC_LEFT)
		return;
	lane_lock(lane_of(fabric));
	publish_stats(fabric);
	/* A port's list starts with these. */
	for (unsigned int i = STAT_NONE + 1; i < PORT_STAT_COUNT && i <= count; i++) {
		uint64_t sum = fabric->directory->past_stats[i];

		for (unsigned int tag = 1; tag < FABRIC_TAGS; tag++)
			sum += fabric->directory->members[tag].stats[i];
		/* It can miss a member that is just being reaped. */
		fabric->stats_told[i] = RTE_MAX(fabric->stats_told[i], sum);
		stats[i - 1].value = fabric->stats_told[i];
	}
	lane_unlock(lane_of(fabric));
}

static struct fabric *
fabric_of_host(struct direct_host *host)
{
	return container_of(host, struct fabric, direct_host);
}

static unsigned int
owner_of(struct direct_host *host, uint32_t qpn)
{
	return fabric_qpn_owner(fabric_of_host(host), qpn) % FABRIC_TAGS;
}

static bool
is_alive(struct direct_host *host, unsigned int tag)
{
	struct fabric *fabric = fabric_of_host(host);

	return tag == fabric->tag ||
	       (fabric_is_live(fabric, tag) && fabric_tag_is_held(fabric, tag));
}

static void
alert(struct direct_host *host, unsigned int tag)
{
	fabric_alert(fabric_of_host(host), tag);
}

static void
meet(struct direct_host *host, unsigned int tag)
{
	fabric_meet(fabric_of_host(host), tag);
}

static void
note_counts(struct direct_host *host, unsigned int tag)
{
	struct fabric *fabric = fabric_of_host(host);

	if (atomic_exchange(&fabric->directory->members[tag].is_at_rest, false))
		fabric_alert(fabric, tag);
}

static void
begin_attending(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	struct transport *transport = fabric->port->base.transport;

	if (is_server(fabric))
		return;
	pthread_mutex_lock(&fabric->port->lock);
	fabric_start_sentry(fabric);
	pthread_mutex_unlock(&fabric->port->lock);
	fabric->direct_host = (struct direct_host){
		fabric->directory->cards, owner_of, is_alive, alert, meet, note_counts,
	};
	transport_open_direct(transport, &fabric->direct_host);
	if (transport->direct != NULL)
		direct_node_arrive(transport->direct, fabric->tag);
}

static void
end_attending(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	struct direct_node *direct = fabric->port->base.transport->direct;

	pthread_mutex_lock(&fabric->port->lock);
	fabric_stop_sentry(fabric);
	pthread_mutex_unlock(&fabric->port->lock);
	if (direct == NULL)
		return;
	direct_node_depart(direct);
	/* Nobody would be left to unmap their memory when they give it up. */
	direct_peers_prune(direct, true);
}

static _Atomic uint32_t *
doorbell(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);

	return &fabric->directory->members[fabric->tag].doorbell;
}

/* Returns false if it is there already, or has left. */
static bool
change_state(struct fabric *fabric, enum membership_state state)
{
	bool changes;

	services_lock(port_core(fabric->port));
	changes = fabric->state != state && fabric->state != FABRIC_LEFT;
	if (changes) {
		fabric_close_journals(fabric);
		fabric->state = state;
	}
	services_unlock(port_core(fabric->port));
	return changes;
}

static void
leave(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	struct lane *lane = lane_of(fabric);

	if (!change_state(fabric, FABRIC_LEFT))
		return;
	fabric_xrc_leave(fabric);
	/* Others are about to take us for dead. They will not wait for a copy, or look again. */
	if (fabric->port->base.transport->direct != NULL)
		direct_node_depart(fabric->port->base.transport->direct);
	pthread_mutex_lock(&fabric->port->lock);
	fabric_stop_sentry(fabric);
	lane_lock(lane);
	transport_stop_side_lanes(fabric->port->base.transport);
	lane_stop(lane);
	publish_stats(fabric);
	lane_unlock(lane);
	if (fabric->uplink != NULL)
		fabric->uplink->close(fabric->uplink);
	fabric_abandon(fabric);
	pthread_mutex_unlock(&fabric->port->lock);
}

static void
suspend(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	struct lane *lane = lane_of(fabric);

	if (!change_state(fabric, FABRIC_SUSPENDED))
		return;
	pthread_mutex_lock(&fabric->port->lock);
	if (fabric->uplink != NULL)
		fabric->uplink->close(fabric->uplink);
	lane_lock(lane);
	lane_flush(lane);
	publish_stats(fabric);
	for (unsigned int i = 0; i < PORT_STAT_COUNT; i++)
		fabric->stats_of_past_tags[i] += fabric->directory->members[fabric->tag].stats[i];
	fabric_unmap_rings(fabric);
	fabric_suspend(fabric);
	lane_unlock(lane);
	pthread_mutex_unlock(&fabric->port->lock);
}

static void
use_tag(struct fabric *fabric)
{
	struct transport *transport = fabric->port->base.transport;

	transport->core.mad.tag = fabric->tag;
	transport->qps.next_id = 0;
	fabric_xrc_use_tag(fabric);
}

static int
resume(struct prdma_sharing *sharing)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	int ret;

	if (fabric->state != FABRIC_SUSPENDED)
		return 0;
	/* What has changed meanwhile is no news to whoever opens the device now. */
	fabric_catch_up_addresses(sharing, PRDMA_CATCH_UP_AFRESH);
	atomic_store(&fabric->has_gid_change, false);
	pthread_mutex_lock(&fabric->port->lock);
	lane_lock(lane_of(fabric));
	ret = fabric_resume(fabric);
	use_tag(fabric);
	lane_unlock(lane_of(fabric));
	if (ret == 0 && fabric->uplink != NULL && (ret = fabric->uplink->open(fabric->uplink)) != 0)
		fabric_suspend(fabric);
	pthread_mutex_unlock(&fabric->port->lock);
	if (ret == 0)
		change_state(fabric, FABRIC_JOINED);
	return ret;
}

static const struct prdma_sharing_ops sharing_ops = {
	.catch_up_addresses = fabric_catch_up_addresses,
	.name_interface = fabric_name_interface,
	.claim_port = fabric_claim_port,
	.release_port = fabric_release_port,
	.claim_methods = fabric_claim_methods,
	.release_methods = fabric_release_methods,
	.record_teardown = fabric_record_teardown,
	.erase_teardown = fabric_erase_teardown,
	.open_xrcd = fabric_open_xrcd,
	.close_xrcd = fabric_close_xrcd,
	.raise_shadow_event = fabric_xrc_raise_event,
	.add_stats = add_stats,
	.begin_attending = begin_attending,
	.end_attending = end_attending,
	.end_rest = fabric_end_rest,
	.doorbell = doorbell,
	.suspend = suspend,
	.resume = resume,
	.send_teardowns = fabric_send_teardowns,
	.leave = leave,
};

struct fabric *
fabric_join_port(struct net_port *port, const char *name, const struct served_port *serving)
{
	struct transport *transport = port->base.transport;
	struct fabric *fabric = fabric_join(name, serving, transport->core.numa_node);

	if (fabric == NULL)
		return NULL;
	fabric->port = port;
	fabric->watch_at = &transport->link_check_at;
	fabric->sharing.ops = &sharing_ops;
	transport->core.sharing = &fabric->sharing;
	transport->core.busy_poll.turns = fabric->directory->turns;
	transport->qps.source =
		(struct id_source){fabric_lease_qpns, fabric_count_qpn, fabric, FABRIC_QPN_BLOCK};
	use_tag(fabric);
	return fabric;
}

void
fabric_release_membership(struct net_port *port)
{
	if (port_core(port)->sharing != NULL)
		fabric_leave(fabric_of_sharing(port_core(port)->sharing));
}
