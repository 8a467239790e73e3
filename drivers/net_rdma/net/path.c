/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include "net/host.h"
#include "net/path.h"
#include "verbs/driver.h"

enum {
	MAX_SERVICE_LEVEL = 15
};

static int
check_attr(const struct netif *netif, const struct ibv_ah_attr *attr, enum path_reach reach)
{
	const char *name = netif->lane->device_name;
	struct ip_address peer = ip_from_bytes(attr->grh.dgid.raw);
	const struct address_table *table = &netif->addresses;
	const struct local_address *from = address_table_at(table, attr->grh.sgid_index);

	if (!attr->is_global)
		return REFUSE(EINVAL, "%s: RoCE has no LIDs: set ah_attr.is_global and grh.dgid",
			      name);
	if (from == NULL && table->owner == ADDRESSES_OF_HOST)
		return REFUSE(ENODATA, "%s: grh.sgid_index is %u, but that GID is empty", name,
			      attr->grh.sgid_index);
	if (from == NULL)
		return REFUSE(EINVAL, "%s: grh.sgid_index is %u, but the port's last GID is %u",
			      name, attr->grh.sgid_index, table->count - 1);
	if (attr->grh.flow_label > IB_GRH_FLOWLABEL_MASK)
		return REFUSE(EINVAL, "%s: grh.flow_label is %#x, over %#x", name,
			      attr->grh.flow_label, IB_GRH_FLOWLABEL_MASK);
	if (attr->sl > MAX_SERVICE_LEVEL)
		return REFUSE(EINVAL, "%s: sl is %u, over %d", name, attr->sl, MAX_SERVICE_LEVEL);
	if (!ip_is_unicast(&peer) && !(reach == PATH_TO_ANY && ip_is_multicast(&peer)))
		return REFUSE(EINVAL, "%s: grh.dgid is %s, which is no host's address", name,
			      IP_TEXT(&peer));
	if (ip_is_ipv4(&peer) != ip_is_ipv4(&from->ip))
		return REFUSE(EINVAL, "%s: grh.dgid %s and our GID %u, %s, differ in IP version",
			      name, IP_TEXT(&peer), attr->grh.sgid_index, IP_TEXT(&from->ip));
	return 0;
}

/* An address handle may be made for each datagram, so only a QP's route is looked up now. */
static int
route_by_host(struct path *path, struct netif *netif, const struct local_address *from,
	      struct envelope *envelope, enum path_reach reach)
{
	struct route found;
	int ret = reach == PATH_TO_HOST ?
			  netif->router->find(netif->router, from, &envelope->destination, &found) :
			  0;

	if (ret != 0)
		return REFUSE(ENETUNREACH, "%s: no route to %s from %s: %s; see \"ip route get\"",
			      netif->lane->device_name, IP_TEXT(&envelope->destination),
			      IP_TEXT(&from->ip), strerror(-ret));
	if (envelope->hop_limit == 1)
		envelope->hop_limit = DEFAULT_HOP_LIMIT;
	envelope->destination_mac = netif->own_mac;
	path->frame_flags = FRAME_BY_ROUTER;
	return 0;
}

static int
route(struct path *path, struct netif *netif, const struct local_address *from,
      struct envelope *envelope, enum path_reach reach)
{
	const struct ip_address *peer = &envelope->destination, *hop;

	if (ip_is_multicast(peer)) {
		path->multicast = true;
		return 0;
	}
	if (netif_find_address(netif, peer, from->vlan) != NULL) {
		envelope->destination_mac = netif->own_mac;
		path->frame_flags = FRAME_TO_SELF;
		return 0;
	}

	if (netif_routes_from(netif, from))
		return route_by_host(path, netif, from, envelope, reach);
	if (from->local_only)
		return REFUSE(ENETUNREACH,
			      "%s: no route to %s: %s reaches only this host; see \"prdma run "
			      "--udp\" and \"prdma serve\"",
			      netif->lane->device_name, IP_TEXT(peer), IP_TEXT(&from->ip));
	hop = netif_next_hop(netif, from, peer);
	if (hop == NULL)
		return REFUSE(
			ENETUNREACH,
			"%s: no route to %s: it is outside the subnet of %s, which has no gateway",
			netif->lane->device_name, IP_TEXT(peer), IP_TEXT(&from->ip));
	/* Programs ask for one hop out of habit, and Linux takes the route's limit instead. */
	if (hop != peer && envelope->hop_limit == 1)
		envelope->hop_limit = DEFAULT_HOP_LIMIT;
	path->next_hop = neighbour_get(&netif->neighbours, hop, from);
	return path->next_hop != NULL ? 0 : -rte_errno;
}

/*
 * A connected QP takes only packets between its own two addresses, and no QP can have an address
 * that no sgid_index names. The peer at one of 127/8 has 127.0.0.1, and the peer at one that lies
 * too far down the table most likely has the same as we do.
 */
static struct ip_address
address_of_peers_qp(const struct netif *netif, const struct local_address *from,
		    const struct ip_address *peer)
{
	const struct local_address *entry = netif_find_address(netif, peer, from->vlan);

	if (entry == NULL)
		return *peer;
	return address_table_sender(&netif->addresses, entry) == entry ? entry->ip : from->ip;
}

static int
init_locked(struct path *path, struct netif *netif, const struct ibv_ah_attr *attr,
	    enum path_reach reach)
{
	struct ip_address peer = ip_from_bytes(attr->grh.dgid.raw);
	const struct local_address *from;
	struct envelope envelope;
	int ret = check_attr(netif, attr, reach);

	if (ret != 0)
		return ret;
	from = address_table_at(&netif->addresses, attr->grh.sgid_index);
	if (reach == PATH_TO_HOST)
		peer = address_of_peers_qp(netif, from, &peer);
	*path = (struct path){.vlan = from->vlan};

	envelope = netif_envelope(netif, from, &peer);
	envelope.traffic_class = attr->grh.traffic_class;
	if (netif->marks_ecn)
		envelope.traffic_class = (envelope.traffic_class & ~ECN_MASK) | ECN_CAPABLE;
	envelope.flow_label = attr->grh.flow_label;
	if (attr->grh.hop_limit != 0)
		envelope.hop_limit = attr->grh.hop_limit;
	if (from->vlan != 0)
		envelope.vlan_tci |= attr->sl << VLAN_PRIORITY_SHIFT;
	ret = route(path, netif, from, &envelope, reach);
	if (ret == 0)
		template_init(&path->header, &envelope);
	return ret;
}

int
path_init(struct path *path, struct netif *netif, const struct ibv_ah_attr *attr,
	  enum path_reach reach)
{
	int ret;

	netif_lock(netif);
	ret = init_locked(path, netif, attr, reach);
	netif_unlock(netif);
	return ret;
}

void
path_fini(struct path *path, struct netif *netif)
{
	if (path->next_hop != NULL)
		neighbour_put(&netif->neighbours, path->next_hop);
	*path = (struct path){0};
}

static bool
update_mac(struct path *path)
{
	union neighbour_mac mac = {.word = atomic_load(&path->next_hop->mac)};

	path->mac = mac.word;
	memcpy(path->header.bytes, &mac.addr, sizeof(mac.addr));
	return mac.word != 0;
}

bool
path_copy(struct lane *lane, struct path *to, const struct path *from)
{
	*to = *from;
	if (to->next_hop == NULL)
		return false;
	if (likely(update_mac(to) &&
		   lane->now < atomic_load_explicit(&to->next_hop->ask_at, memory_order_relaxed))) {
		to->next_hop = NULL;
		return false;
	}
	neighbour_hold(&lane->netif->neighbours, to->next_hop);
	return true;
}

/* An address that is being refreshed stays in use meanwhile. */
bool
path_refresh(struct lane *lane, struct path *path)
{
	if (neighbour_claim_question(path->next_hop, lane->now))
		host_ask(lane, path->next_hop);
	return update_mac(path);
}

struct ip_text
path_peer(const struct path *path)
{
	struct ip_address peer = template_destination(&path->header);

	return ip_format(&peer);
}

struct path_text
path_silence(const struct lane *lane, const struct path *path)
{
	struct ip_address peer = template_destination(&path->header);
	const struct neighbour *hop = path->next_hop;
	struct path_text out;
	int used;

	used = snprintf(out.text, sizeof(out.text), "no %s answer from %s%s",
			path->header.ipv6 ? "neighbour discovery" : "ARP",
			ip_equal(&peer, &hop->ip) ? "" : "the gateway ", IP_TEXT(&hop->ip));
	if (path->vlan != 0)
		used += snprintf(out.text + used, sizeof(out.text) - used, " on VLAN %u",
				 path->vlan);
	if (lane->netif->config->arp == ARP_OFF)
		snprintf(out.text + used, sizeof(out.text) - used,
			 " (with arp=off, none is asked for)");
	return out;
}
