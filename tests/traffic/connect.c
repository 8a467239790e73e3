/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* A connection that the connection manager makes, carries traffic, and ends. */

#include <netinet/in.h>
#include <string.h>

#include "cases.h"

#define FIRST_SERVICE_PORT 7471
#define RESOLVE_MS 5000

struct connection {
	struct pair *pair;
	struct prdma_cm_channel *channels[2];
	struct prdma_cm_id *ids[2];
	struct prdma_cm_id *listener;
};

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static int
server_address(struct pair *pair, enum network network, union address *address)
{
	in_port_t port = htons(FIRST_SERVICE_PORT + network);
	union ibv_gid gid;

	if (prdma_query_gid(pair->ends[1].dev, ENDPOINT_PORT, pair->rig->gid_index[network], &gid) <
	    0)
		return fail_as_prdma();
	if (network == NETWORK_IPV6) {
		address->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = port};
		memcpy(&address->v6.sin6_addr, gid.raw, sizeof(gid.raw));
	} else {
		address->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port};
		memcpy(&address->v4.sin_addr, gid.raw + 12, sizeof(address->v4.sin_addr));
	}
	return 0;
}

static int
expect(struct connection *c, unsigned int side, enum rdma_cm_event_type wanted)
{
	uint64_t deadline = rig_deadline(RIG_PATIENCE_SECONDS);
	struct prdma_cm_event event;

	while (prdma_cm_get_event(c->channels[side], &event, sizeof(event)) != 0)
		if (!rig_poll_before(c->pair->rig, deadline))
			return fail("side %u got no %s", side, prdma_cm_event_str(wanted));
	c->ids[side] = event.id;
	if (event.event != wanted)
		return fail("side %u got %s in place of %s: %s", side,
			    prdma_cm_event_str(event.event), prdma_cm_event_str(wanted),
			    event.reason);
	return 0;
}

static int
replace_qp(struct connection *c, unsigned int side)
{
	struct prdma_qp_init_attr attr = pair_vacate(c->pair, side);
	struct endpoint *ep = &c->pair->ends[side];

	ep->qp = prdma_cm_create_qp(c->ids[side], ep->pd, &attr);
	if (ep->qp == NULL)
		return fail_as_prdma();
	return 0;
}

static int
establish(struct connection *c, const struct sockaddr *server)
{
	for (unsigned int side = 0; side < 2; side++) {
		c->channels[side] = prdma_cm_create_channel(c->pair->ends[side].ctx);
		if (c->channels[side] == NULL)
			return fail_as_prdma();
	}
	c->listener = prdma_cm_create_id(c->channels[1], RDMA_PS_TCP, NULL);
	c->ids[0] = prdma_cm_create_id(c->channels[0], RDMA_PS_TCP, NULL);
	if (c->listener == NULL || c->ids[0] == NULL ||
	    prdma_cm_set_option(c->listener, PRDMA_CM_MIN_RNR_TIMER, ENDPOINT_RNR_TIMER) < 0 ||
	    prdma_cm_bind_addr(c->listener, server) < 0 || prdma_cm_listen(c->listener, 1) < 0 ||
	    prdma_cm_resolve_addr(c->ids[0], NULL, server, RESOLVE_MS) < 0)
		return fail_as_prdma();

	if (expect(c, 0, RDMA_CM_EVENT_ADDR_RESOLVED) < 0 || replace_qp(c, 0) < 0 ||
	    check_prdma(prdma_cm_connect(c->ids[0], NULL)) < 0 ||
	    expect(c, 1, RDMA_CM_EVENT_CONNECT_REQUEST) < 0 || replace_qp(c, 1) < 0 ||
	    check_prdma(prdma_cm_accept(c->ids[1], NULL)) < 0 ||
	    expect(c, 0, RDMA_CM_EVENT_ESTABLISHED) < 0)
		return -1;
	return expect(c, 1, RDMA_CM_EVENT_ESTABLISHED);
}

int
case_cm(struct pair *pair, int network)
{
	struct connection c = {.pair = pair};
	union address server;
	int result = -1;

	if (server_address(pair, network, &server) == 0 && establish(&c, &server.any) == 0 &&
	    case_every_operation(pair, 0) == 0 && check_prdma(prdma_cm_disconnect(c.ids[0])) == 0 &&
	    expect(&c, 1, RDMA_CM_EVENT_DISCONNECTED) == 0)
		result = expect(&c, 0, RDMA_CM_EVENT_DISCONNECTED);

	if (c.listener != NULL)
		prdma_cm_destroy_id(c.listener);
	for (unsigned int side = 0; side < 2; side++) {
		if (c.ids[side] != NULL)
			prdma_cm_destroy_id(c.ids[side]);
		if (c.channels[side] != NULL)
			prdma_cm_destroy_channel(c.channels[side]);
	}
	return result;
}
