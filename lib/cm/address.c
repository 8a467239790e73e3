/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An id's addresses: binding it, listening, and finding the way to a peer.
 *
 * Its path has the GIDs that its packets carry. Those are its addresses, except that a loopback
 * stands in for an address of this host's that no sgid_index names.
 */

#include "cm/cm.h"

enum {
	FLOW_LABEL_FACTOR = 31,
	DEFAULT_RESOLVE_MS = 2000,
};

#define FIRST_RECHECK MICROSECONDS(100)
#define LATER_RECHECK MILLISECONDS(1)

int
cm_read_address(const struct prdma_cm_id *id, const struct sockaddr *given,
		struct cm_address *address)
{
	const struct sockaddr_in6 *ipv6 = (const void *)given;
	const struct sockaddr_in *ipv4 = (const void *)given;

	if (given == NULL || (given->sa_family != AF_INET && given->sa_family != AF_INET6))
		return REFUSE_ID(EAFNOSUPPORT, id, "an address is of AF_INET or AF_INET6");
	if (given->sa_family == AF_INET) {
		*address = (struct cm_address){gid_from_ipv4(ipv4->sin_addr.s_addr),
					       ntohs(ipv4->sin_port)};
		return 0;
	}
	*address = (struct cm_address){.port = ntohs(ipv6->sin6_port), ipv6->sin6_scope_id};
	memcpy(address->gid.raw, &ipv6->sin6_addr, sizeof(address->gid));
	return 0;
}

void
cm_write_address(const struct cm_address *address, struct sockaddr_storage *to)
{
	struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6,
				    .sin6_port = htons(address->port),
				    .sin6_scope_id = address->scope};
	struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(address->port)};

	memcpy(&ipv6.sin6_addr, address->gid.raw, sizeof(ipv6.sin6_addr));
	memcpy(&ipv4.sin_addr, address->gid.raw + GID_IPV4_OFFSET, sizeof(ipv4.sin_addr));
	if (gid_is_ipv4(&address->gid))
		memcpy(to, &ipv4, sizeof(ipv4));
	else
		memcpy(to, &ipv6, sizeof(ipv6));
}

/* To Linux's CM, unlike its sockets, that is an IPv6 address which nobody has. */
static bool
is_mapped_in_vain(const struct prdma_cm_id *id, const struct sockaddr *given,
		  const struct cm_address *address)
{
	return id_acts_as_linux(id) && given->sa_family == AF_INET6 && gid_is_ipv4(&address->gid);
}

static union ibv_gid
wildcard_like(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? gid_from_ipv4(0) : (union ibv_gid){.raw = {0}};
}

static bool
port_has(struct prdma_device *dev, uint8_t port, const struct cm_address *address,
	 struct prdma_gid_match *match)
{
	bool is_scoped = gid_is_link_local(&address->gid);

	return port_find_gid(dev, port, &address->gid, is_scoped ? address->scope : 0, match) &&
	       (is_scoped || !match->is_tentative);
}

/* The first port that has the address, or 0. */
static uint8_t
find_port(struct prdma_device *dev, const struct cm_address *address, struct prdma_gid_match *match)
{
	for (uint8_t port = 1; port <= dev->attr.phys_port_cnt; port++)
		if (port_has(dev, port, address, match))
			return port;
	return 0;
}

static int
refuse_foreign(const struct prdma_cm_id *id, const struct cm_address *address)
{
	/* Linux tells an address that has no RDMA device from one that is not the host's. */
	bool lacks_device = id_acts_as_linux(id) &&
			    (gid_is_link_local(&address->gid) || kernel_has_address(address));

	return REFUSE_ID(lacks_device ? ENODEV : EADDRNOTAVAIL, id,
			 "%s is not an address of the device%s", GID_TEXT(&address->gid),
			 address->scope != 0 ? " on that interface" : "");
}

static int
bind_to(struct cm *cm, struct prdma_cm_id *id, const struct cm_address *address)
{
	struct prdma_gid_match match = {0};
	uint8_t port = 0;
	int ret;

	if (!gid_is_wildcard(&address->gid)) {
		device_catch_up(cm->dev, PRDMA_CATCH_UP_ON_NEWS);
		port = find_port(cm->dev, address, &match);
		if (port == 0) {
			device_catch_up(cm->dev, PRDMA_CATCH_UP_AFRESH);
			port = find_port(cm->dev, address, &match);
		}
		if (port == 0)
			return refuse_foreign(id, address);
	}
	ret = id_take_port(cm, id, address);
	if (ret != 0)
		return ret;
	id->path.port_num = port;
	id->path.grh.sgid_index = match.index;
	id->sgid = match.gid;
	id->state = ID_ADDR_BOUND;
	/* Linux gives the peer's address its family at once. */
	if (id_acts_as_linux(id)) {
		id->destination = (struct cm_address){wildcard_like(&address->gid)};
		id->has_destination = true;
	}
	return 0;
}

static int
bind_locked(struct cm *cm, struct prdma_cm_id *id, const struct sockaddr *given)
{
	struct cm_address address;
	int ret = cm_read_address(id, given, &address);

	if (ret == 0)
		ret = id_check(id, id->state == ID_IDLE, "bind", "unbound");
	if (ret != 0)
		return ret;
	if (is_mapped_in_vain(id, given, &address))
		return REFUSE_ID(EADDRNOTAVAIL, id, "give %s as AF_INET, not mapped into AF_INET6",
				 GID_TEXT(&address.gid));
	if (id_acts_as_linux(id) && gid_is_link_local(&address.gid) && address.scope == 0)
		return REFUSE_ID(EINVAL, id, "%s is link-local: give its interface as the scope id",
				 GID_TEXT(&address.gid));
	return bind_to(cm, id, &address);
}

int
prdma_cm_bind_addr(struct prdma_cm_id *id, const struct sockaddr *address)
{
	WITH_CM(id, bind_locked(cm, id, address));
}

static int
listen_locked(struct cm *cm, struct prdma_cm_id *id, unsigned int backlog)
{
	int ret =
		id->state == ID_IDLE ? bind_to(cm, id, &(struct cm_address){gid_from_ipv4(0)}) : 0;

	if (ret == 0)
		ret = id_check(id, id->state == ID_ADDR_BOUND, "listen", "bound, and no more");
	if (ret == 0)
		ret = id_take_port_to_listen(cm, id);
	if (ret != 0)
		return ret;
	id->backlog = backlog != 0 && backlog < CM_MAX_BACKLOG ? backlog : CM_MAX_BACKLOG;
	id->state = ID_LISTEN;
	return 0;
}

int
prdma_cm_listen(struct prdma_cm_id *id, unsigned int backlog)
{
	WITH_CM(id, listen_locked(cm, id, backlog));
}

void
id_stop_resolving(struct prdma_cm_id *id)
{
	services_stop_timer(id->obj.dev, &id->recheck);
	if (id->resolving == NULL)
		return;
	prdma_destroy_ah(id->resolving);
	id->resolving = NULL;
}

/* The next try may be for a destination that wants another source. */
static void
give_up_source(struct prdma_cm_id *id)
{
	union ibv_gid wildcard = wildcard_like(&id->source.gid);

	if (id->source_was_chosen && id_move_port(id->obj.dev->services.cm, id, &wildcard)) {
		id->source.gid = wildcard;
		id->path.port_num = 0;
	}
}

static void
check_next_hop(struct prdma_cm_id *id, uint64_t recheck)
{
	struct prdma_device *dev = id->obj.dev;
	int ret = id->resolving != NULL ? ah_resolve(id->resolving) : -EHOSTUNREACH;

	if (ret == -EINPROGRESS && services_time(dev) < id->resolve_by) {
		services_start_timer(dev, &id->recheck, recheck);
		return;
	}
	/* A host that is only starting may answer yet, so a known silence is waited out too. */
	if (ret == -EHOSTUNREACH && services_time(dev) < id->resolve_by) {
		services_start_timer(dev, &id->recheck, 10 * recheck);
		return;
	}
	id_stop_resolving(id);
	if (ret != 0 && id_acts_as_linux(id))
		give_up_source(id);
	id->state = ret == 0 ? ID_ADDR_RESOLVED : ID_ADDR_BOUND;
	id_raise(id, EVENT_OF_ADDRESS,
		 ret == 0 ? RDMA_CM_EVENT_ADDR_RESOLVED : RDMA_CM_EVENT_ADDR_ERROR,
		 ret == 0 ? 0 : -ETIMEDOUT);
}

static void
recheck_next_hop(void *dev __rte_unused, struct timer *timer)
{
	check_next_hop(container_of(timer, struct prdma_cm_id, recheck), LATER_RECHECK);
}

/* The index of the GID that best reaches the destination, and its port; or -1. */
static int
best_route(struct prdma_device *dev, const union ibv_gid *destination, uint8_t *best_port)
{
	uint64_t best = 0, merit;
	int index = -1;

	for (uint8_t port = dev->attr.phys_port_cnt; port != 0 && dev->ops.route != NULL; port--) {
		int from = dev->ops.route(dev, port, destination, &merit);

		if (from >= 0 && merit >= best) {
			best = merit;
			index = from;
			*best_port = port;
		}
	}
	return index;
}

/* As with sockets, a wildcard is this host: the id's own address, else loopback, else the first. */
static union ibv_gid
this_host(const struct prdma_cm_id *id, const union ibv_gid *wildcard)
{
	struct cm_address loopback = {gid_loopback(gid_is_ipv4(wildcard))};
	struct prdma_device *dev = id->obj.dev;
	struct prdma_gid_match match;
	union ibv_gid gid;

	if (id->path.port_num != 0)
		return id->source.gid;
	if (find_port(dev, &loopback, &match) != 0)
		return loopback.gid;
	for (uint8_t port = 1; port <= dev->attr.phys_port_cnt; port++)
		for (unsigned int index = 0; index < dev->gid_count; index++)
			if (port_gid(dev, port, index, &gid) &&
			    gid_is_ipv4(&gid) == gid_is_ipv4(wildcard))
				return gid;
	return *wildcard;
}

struct way {
	struct cm_address source;
	union ibv_gid sgid;
	struct ibv_ah_attr path;
	bool is_local;
};

static int
choose_source(const struct prdma_cm_id *id, const struct cm_address *destination, struct way *way)
{
	struct prdma_device *dev = id->obj.dev;
	int index = best_route(dev, &destination->gid, &way->path.port_num);

	if (index < 0) {
		device_catch_up(dev, PRDMA_CATCH_UP_AFRESH);
		index = best_route(dev, &destination->gid, &way->path.port_num);
	}
	if (index < 0 || !port_gid(dev, way->path.port_num, index, &way->sgid))
		return REFUSE_ID(ENETUNREACH, id,
				 "no route to %s: it is outside the device's subnets and gateways",
				 GID_TEXT(&destination->gid));
	way->path.grh.sgid_index = index;
	way->source.gid = way->sgid;
	if (id->state == ID_IDLE)
		way->source.scope = destination->scope;
	return 0;
}

static int
find_way(const struct prdma_cm_id *id, const struct cm_address *destination, struct way *way)
{
	struct prdma_device *dev = id->obj.dev;
	struct prdma_gid_match match;

	*way = (struct way){.source = id->source, .path = id->path};
	if (id->path.port_num == 0) {
		if (choose_source(id, destination, way) != 0)
			return -ENETUNREACH;
	} else if (port_has(dev, id->path.port_num, &id->source, &match)) {
		way->path.grh.sgid_index = match.index;
		way->sgid = match.gid;
	} else {
		return REFUSE_ID(ENETUNREACH, id, "its address %s has gone",
				 GID_TEXT(&id->source.gid));
	}

	way->path.grh.dgid = destination->gid;
	way->is_local = port_find_gid(dev, way->path.port_num, &destination->gid, 0, &match);
	if (!way->is_local)
		return 0;
	if (!port_has(dev, way->path.port_num, destination, &match))
		return REFUSE_ID(ENETUNREACH, id, "%s is tentative, or of another interface",
				 GID_TEXT(&destination->gid));
	way->path.grh.dgid = match.gid;
	/* A host reaches its own address from that address, though a loopback carries it. */
	if (id->path.port_num == 0 && gid_is_loopback(&way->sgid) &&
	    !gid_is_loopback(&destination->gid))
		way->source.gid = destination->gid;
	return 0;
}

static int
take_way(struct cm *cm, struct prdma_cm_id *id, const struct cm_address *destination)
{
	bool chooses_source = id->path.port_num == 0;
	struct way way;
	int ret = find_way(id, destination, &way);

	if (ret != 0)
		return ret;
	id->resolving =
		prdma_create_ah(cm->dev->services.mad_ports[way.path.port_num - 1].pd, &way.path);
	if (id->resolving == NULL)
		return -rte_errno;
	if (id->state == ID_IDLE)
		ret = id_take_port(cm, id, &way.source);
	else if (chooses_source)
		id_move_port(cm, id, &way.source.gid);
	if (ret != 0) {
		id_stop_resolving(id);
		return ret;
	}
	id->source.gid = way.source.gid;
	id->source_was_chosen = chooses_source;
	id->sgid = way.sgid;
	id->is_local = way.is_local;
	id->path = way.path;
	id->path.grh.flow_label =
		(id->source.port * FLOW_LABEL_FACTOR + destination->port) & IB_GRH_FLOWLABEL_MASK;
	id->terms.mtu = port_active_mtu(cm->dev, way.path.port_num,
					way.is_local ? NULL : &way.path.grh.dgid);
	return 0;
}

/* Its port is its own only in the family that it was bound in. */
static bool
suits_family(const struct prdma_cm_id *id, const struct sockaddr *given,
	     const struct cm_address *destination)
{
	if (id->state == ID_IDLE)
		return true;
	if (id_acts_as_linux(id))
		return gid_is_ipv4(&id->source.gid) == (given->sa_family == AF_INET);
	return gid_is_ipv4(&id->source.gid) == gid_is_ipv4(&destination->gid) ||
	       (id->claim.flags & PRDMA_CLAIM_BOTH_FAMILIES) != 0;
}

static int
resolve_locked(struct cm *cm, struct prdma_cm_id *id, const struct sockaddr *given_source,
	       const struct sockaddr *given_destination, unsigned int timeout_ms)
{
	struct cm_address destination;
	int ret = cm_read_address(id, given_destination, &destination);

	if (ret == 0 && id->state == ID_IDLE && given_source != NULL &&
	    given_source->sa_family != AF_UNSPEC)
		ret = bind_locked(cm, id, given_source);
	if (ret == 0)
		ret = id_check(id, id->state <= ID_ADDR_BOUND, "resolve an address",
			       "idle or bound");
	if (ret == 0)
		ret = id_keep_address_event(id);
	if (ret != 0)
		return ret;
	if (!suits_family(id, given_destination, &destination))
		return REFUSE_ID(EINVAL, id, "it is bound to another IP version than that of %s",
				 GID_TEXT(&destination.gid));
	if (is_mapped_in_vain(id, given_destination, &destination))
		return REFUSE_ID(ENETUNREACH, id, "give %s as AF_INET, not mapped into AF_INET6",
				 GID_TEXT(&destination.gid));

	device_catch_up(cm->dev, PRDMA_CATCH_UP_ON_NEWS);
	if (gid_is_wildcard(&destination.gid))
		destination.gid = this_host(id, &destination.gid);
	ret = take_way(cm, id, &destination);
	/* Linux fails at once only for lack of a route. With one, it asks, and hears nothing. */
	if (ret == -ENETUNREACH && id_acts_as_linux(id) && kernel_has_route_to(&destination))
		ret = id->state == ID_IDLE ?
			      bind_to(cm, id,
				      &(struct cm_address){wildcard_like(&destination.gid)}) :
			      0;
	if (ret != 0)
		return ret;

	id->destination = destination;
	id->has_destination = true;
	id->state = ID_ADDR_QUERY;
	id->recheck.fire = recheck_next_hop;
	id->resolve_by = services_time(cm->dev) +
			 MILLISECONDS(timeout_ms != 0 ? timeout_ms : DEFAULT_RESOLVE_MS);
	check_next_hop(id, FIRST_RECHECK);
	return 0;
}

int
prdma_cm_resolve_addr(struct prdma_cm_id *id, const struct sockaddr *source,
		      const struct sockaddr *destination, unsigned int timeout_ms)
{
	WITH_CM(id, resolve_locked(cm, id, source, destination, timeout_ms));
}

static int
resolve_route_locked(struct prdma_cm_id *id)
{
	if (id_check(id, id->state == ID_ADDR_RESOLVED, "resolve a route", "ADDR_RESOLVED") != 0)
		return -EINVAL;
	id->path.grh.traffic_class = id->options[PRDMA_CM_TOS];
	id->state = ID_ROUTE_RESOLVED;
	id_raise(id, EVENT_OF_ROUTE, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	return 0;
}

int
prdma_cm_resolve_route(struct prdma_cm_id *id)
{
	WITH_CM(id, resolve_route_locked(id));
}
