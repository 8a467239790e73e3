/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* How a member keeps the directory's addresses, and its own copy of them, up with the host. */

#include <rte_string_fns.h>

#include "ports/fabric/fabric.h"

int
fabric_start_following(struct fabric *fabric, const struct served_port *serving)
{
	int error = -netlink_open(&fabric->host), ret;

	/* A shortage passes, and a member that joined during one would stay blind. */
	if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS)
		return REFUSE(error, "fabric %s: no socket for the host's addresses: %s",
			      fabric->name, strerror(error));
	if (error != 0)
		PRDMA_LOG(
			WARNING,
			"fabric %s: netlink is refused (%s), so this process learns of changes in "
			"the host's addresses only from the fabric's others",
			fabric->name, strerror(error));
	ret = host_watch_read(&fabric->host, &fabric->directory->readings);
	return ret != 0 ? ret : fabric_update_addresses(fabric, serving);
}

static void
adopt_port(struct fabric *fabric, const struct served_port *served, bool *changed)
{
	uint32_t mtu = served->mtu != 0 ? RTE_MIN((uint32_t)served->mtu, (uint32_t)FABRIC_MTU) :
					  FABRIC_MTU;
	struct netif *netif = fabric->netif;

	if (fabric->uplink != NULL)
		mtu = RTE_MIN(mtu, atomic_load(&fabric->uplink->mtu));
	*changed |= mtu != netif->mtu;
	netif->mtu = mtu;
	/* Queries read it without a lock, so it is written only if it differs. */
	if (!rte_is_zero_ether_addr(&served->mac) &&
	    !rte_is_same_ether_addr(&served->mac, &netif->mac))
		netif->mac = served->mac;
	netif->gateway_count = RTE_MIN(served->gateway_count, (uint32_t)NET_MAX_ADDRESSES);
	memcpy(netif->gateways, served->gateways, sizeof(netif->gateways));
}

/* Returns whether there is anything to tell programs. */
static bool
copy_table(struct fabric *fabric, struct served_port *served)
{
	struct fabric_directory *directory = fabric->directory;
	bool changed = false;
	uint32_t version;

	do {
		const struct fabric_addresses *shared;

		version = atomic_load(&directory->address_version);
		shared = &directory->addresses[version % 2];
		*served = shared->served;
		changed |= address_table_load(fabric->addresses, shared->list,
					      RTE_MIN(shared->count, (uint32_t)NET_MAX_GIDS),
					      ADDRESSES_OF_HOST);
		/* Unlike a load, it keeps those reads before it. Pairs with the next writer's
		 * first. */
	} while (version != atomic_fetch_add(&directory->address_version, 0));
	fabric->address_version = version;
	return changed;
}

static bool
is_behind(const struct fabric *fabric)
{
	return fabric->addresses != NULL &&
	       fabric->address_version != atomic_load(&fabric->directory->address_version);
}

void
fabric_adopt_addresses(struct fabric *fabric)
{
	struct netif *netif = fabric->netif;
	struct served_port served;
	bool changed;

	if (!is_behind(fabric))
		return;
	if (netif == NULL) {
		copy_table(fabric, &served);
		return;
	}
	netif_lock(netif);
	changed = copy_table(fabric, &served);
	adopt_port(fabric, &served, &changed);
	/*
	 * Whoever wrote the table may not have announced it yet, and the receiver of our next frame
	 * must know it too. Pairs with the load in the link's receive().
	 */
	atomic_fetch_add(&fabric->directory->generation, 1);
	netif_unlock(netif);
	if (changed)
		atomic_store(&fabric->has_gid_change, true);
	if (fabric->addresses->count > PRDMA_SOURCE_GIDS && !fabric->logged_crowded) {
		fabric->logged_crowded = true;
		PRDMA_LOG(
			WARNING,
			"fabric %s: the host has GIDs beyond index %d, which an sgid_index cannot "
			"name: send from those through the connection manager",
			fabric->name, PRDMA_SOURCE_GIDS - 1);
	}
}

/* Under the watch's lock. Returns false if the directory's could not be had. */
static bool
publish_changes(struct fabric *fabric, bool may_wait)
{
	struct host_watch *watch = &fabric->host;

	host_watch_listen(watch);
	if (watch->state == WATCH_STALE)
		host_watch_read(watch, &fabric->directory->readings);
	if (watch->state != WATCH_READ)
		return true;
	if (may_wait ? fabric_lock(fabric) != 0 : !fabric_trylock(fabric))
		return false;
	fabric_update_addresses(fabric, NULL);
	fabric_unlock(fabric);
	return true;
}

bool
fabric_follow_host(struct fabric *fabric)
{
	bool done;

	/* Whoever has it may have listened before the last notification came. */
	if (pthread_mutex_trylock(&fabric->host.lock) != 0)
		return false;
	done = publish_changes(fabric, false);
	pthread_mutex_unlock(&fabric->host.lock);
	return done;
}

void
fabric_catch_up_addresses(struct prdma_sharing *sharing, enum prdma_catch_up how)
{
	struct fabric *fabric = fabric_of_sharing(sharing);
	struct lane *lane = fabric->port->base.netif.lane;

	if (fabric->state == FABRIC_LEFT)
		return;
	pthread_mutex_lock(&fabric->host.lock);
	if (how == PRDMA_CATCH_UP_AFRESH)
		fabric->host.state = WATCH_STALE;
	publish_changes(fabric, true);
	pthread_mutex_unlock(&fabric->host.lock);
	/* The notifications have been taken, so nothing else would bring us back to it. */
	if (fabric->host.state != WATCH_CURRENT)
		fabric_watch_by(fabric, 0);
	/* The next poll sees the new generation, and raises the event, as it holds no lock. */
	if (is_behind(fabric)) {
		lane_lock(lane);
		fabric_adopt_addresses(fabric);
		lane_unlock(lane);
	}
}

bool
fabric_name_interface(struct prdma_sharing *sharing, uint32_t index, char name[IF_NAMESIZE])
{
	struct ifreq answer;

	if (!netlink_describe_interface(&fabric_of_sharing(sharing)->host, index, &answer))
		return false;
	rte_strscpy(name, answer.ifr_name, IF_NAMESIZE);
	return true;
}
