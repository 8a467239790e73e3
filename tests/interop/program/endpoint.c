/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdlib.h>

#include "address.h"
#include "control.h"
#include "endpoint.h"

void
endpoint_open(struct endpoint *end, enum rdma_port_space ps)
{
	backend_cm_open();
	*end = (struct endpoint){
		.ps = ps,
		.pd = backend_alloc_pd(),
		.send_cq = backend_create_cq(ENDPOINT_DEPTH),
		.recv_cq = backend_create_cq(ENDPOINT_DEPTH),
		.memory = calloc(1, ENDPOINT_BYTES),
	};
	CHECK(end->memory != NULL, "out of memory");
	end->mr = backend_reg_mr(end->pd, end->memory, ENDPOINT_BYTES,
				 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					 IBV_ACCESS_REMOTE_WRITE);
}

void
endpoint_close(struct endpoint *end)
{
	if (end->id != NULL) {
		backend_destroy_qp(end->qp);
		backend_destroy_id(end->id);
	}
	if (end->listener != NULL)
		backend_destroy_id(end->listener);
	backend_dereg_mr(end->mr);
	free(end->memory);
	backend_destroy_cq(end->send_cq);
	backend_destroy_cq(end->recv_cq);
	backend_dealloc_pd(end->pd);
	backend_cm_close();
}

struct backend_event
endpoint_await(enum rdma_cm_event_type type, int status)
{
	struct backend_event event;

	while (!backend_get_event(&event))
		control_wait("%s", backend_event_str(type));
	CHECK(event.type == type && event.status == status,
	      "the event is %s with the status %d, not %s with %d", backend_event_str(event.type),
	      event.status, backend_event_str(type), status);
	return event;
}

static void
add_qp(struct endpoint *end)
{
	struct backend_qp_init init = {
		.type = end->ps == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC,
		.send_cq = end->send_cq,
		.recv_cq = end->recv_cq,
		.cap = {ENDPOINT_DEPTH, ENDPOINT_DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
	};

	end->qp = backend_create_id_qp(end->id, end->pd, &init);
}

void
endpoint_listen(struct endpoint *end, const struct side *side)
{
	union socket_address address = address_with_port(&side->self.gid, SERVICE_PORT);

	end->listener = backend_create_id(end->ps);
	backend_listen(end->listener, &address.any);
}

struct backend_event
endpoint_take_request(struct endpoint *end)
{
	struct backend_event event = endpoint_await(RDMA_CM_EVENT_CONNECT_REQUEST, 0);

	end->id = event.id;
	add_qp(end);
	return event;
}

void
endpoint_resolve(struct endpoint *end, const struct side *side)
{
	union socket_address address = address_with_port(&side->peer.gid, SERVICE_PORT);

	end->id = backend_create_id(end->ps);
	backend_resolve_addr(end->id, &address.any);
	endpoint_await(RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	backend_resolve_route(end->id);
	endpoint_await(RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	add_qp(end);
}

void
endpoint_disconnect(struct endpoint *end, bool first)
{
	if (first)
		backend_disconnect(end->id);
	endpoint_await(RDMA_CM_EVENT_DISCONNECTED, 0);
	if (!first)
		backend_disconnect(end->id);
}

void
endpoint_post_recv(struct endpoint *end, void *buffer, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)buffer, length, end->mr.lkey};

	backend_post_recv(end->qp, &(struct ibv_recv_wr){.sg_list = &sge, .num_sge = 1});
}

void
endpoint_post_send(struct endpoint *end, struct ibv_send_wr wr, void *buffer, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)buffer, length, end->mr.lkey};

	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_SIGNALED;
	backend_post_send(end->qp, &wr);
}
