/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>
#include <stdio.h>

#include "side.h"
#include "tap.h"

/* Longer than all of a message's retries, and an MRA. */
#define PATIENCE SECONDS(200)

struct side client, server;
struct prdma_cm_id *server_listener;

void
side_open(struct side *side, const char *devargs)
{
	char text[256];

	snprintf(text, sizeof(text), "mad=1%s%s", devargs[0] != '\0' ? "," : "", devargs);
	*side = (struct side){*endpoint_open(sim_add_node(1, text), NULL)};
	side_clear(side);
	side->channel = prdma_cm_create_channel(side->end.node->ctx);
	cr_assert_not_null(side->channel, "%s", prdma_last_error());
}

void
sides_open_with(const char *client_devargs, const char *server_devargs)
{
	sim_start(1);
	side_open(&client, client_devargs);
	side_open(&server, server_devargs);
	server_listener = side_listen(&server, RDMA_PS_TCP, "::", SERVER_PORT, 0);
	tap_start();
}

void
sides_open(void)
{
	sides_open_with("", "");
}

/* A device that goes with messages to send leaves them in its ring, which looks like a leak. */
void
sides_stop(void)
{
	tap_start();
	for (struct node *node = sim.nodes; node < sim.nodes + sim.node_count; node++) {
		if (node->port_num == 1)
			MUST(prdma_close_device(node->ctx));
		node->ctx = NULL;
	}
	sim_settle();
	endpoints_stop();
}

const struct sockaddr *
address_of(const char *ip, uint16_t port)
{
	static union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} made[4], *next;
	static unsigned int count;

	next = memset(&made[count++ % RTE_DIM(made)], 0, sizeof(*next));
	next->ipv4.sin_port = htons(port);
	if (inet_pton(AF_INET, ip, &next->ipv4.sin_addr) == 1)
		next->any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, ip, &next->ipv6.sin6_addr) == 1)
		next->any.sa_family = AF_INET6;
	return &next->any;
}

struct prdma_cm_id *
side_new_id(struct side *side, enum rdma_port_space ps)
{
	struct prdma_cm_id *id = prdma_cm_create_id(side->channel, ps, side);

	MUST(id == NULL);
	return id;
}

struct prdma_cm_id *
side_listen(struct side *side, enum rdma_port_space ps, const char *ip, uint16_t port,
	    unsigned int backlog)
{
	struct prdma_cm_id *id = side_new_id(side, ps);

	MUST(prdma_cm_bind_addr(id, address_of(ip, port)));
	MUST(prdma_cm_listen(id, backlog));
	return id;
}

const struct prdma_cm_event *
side_await(struct side *side, enum rdma_cm_event_type type)
{
	static struct prdma_cm_event event;
	uint64_t start = sim.now;

	for (int quiet = 0; prdma_cm_get_event(side->channel, &event, sizeof(event)) != 0;) {
		if (sim.now > start + PATIENCE)
			cr_assert_fail("no %s%s", prdma_cm_event_str(type), tap.plan);
		quiet = sim_step() ? 0 : quiet + 1;
		if (quiet > 2)
			sim.now += (sim.now - start) / 64;
	}
	if (event.event != type)
		cr_assert_fail("%s (%s), where %s is due%s", prdma_cm_event_str(event.event),
			       event.reason, prdma_cm_event_str(type), tap.plan);
	if (tap.echoes && type != RDMA_CM_EVENT_TIMEWAIT_EXIT)
		tap_echo(true);
	return &event;
}

void
expect_ending(const struct prdma_cm_event *event, int status, const char *words)
{
	cr_assert(event->status == status && strstr(event->reason, words) != NULL,
		  "%d \"%s\", not %d \"%s\"%s", event->status, event->reason, status, words,
		  tap.plan);
}

void
side_expect_nothing(struct side *side)
{
	struct prdma_cm_event event;

	sim_settle();
	if (prdma_cm_get_event(side->channel, &event, sizeof(event)) != -EAGAIN)
		cr_assert_fail("a stray %s (%s)%s", prdma_cm_event_str(event.event), event.reason,
			       tap.plan);
}

static void
move_qp(struct side *side, enum ibv_qp_state first, enum ibv_qp_state last)
{
	for (enum ibv_qp_state state = first; state <= last; state++) {
		struct ibv_qp_attr attr = {.qp_state = state};
		int mask;

		MUST(prdma_cm_init_qp_attr(side->id, &attr, &mask));
		MUST(prdma_modify_qp(side->end.qp, &attr, mask));
	}
}

void
side_give_qp(struct side *side, enum rdma_port_space ps)
{
	struct endpoint *end = &side->end;
	struct prdma_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.qp_type = ps == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC,
		.cap = {64, 4, 1, 1},
	};

	end->type = attr.qp_type;
	end->qp = side->moves_qp ? prdma_create_qp(end->node->pd, &attr) :
				   prdma_cm_create_qp(side->id, end->node->pd, &attr);
	MUST(end->qp == NULL);
	if (side->moves_qp)
		move_qp(side, IBV_QPS_INIT, ps == RDMA_PS_UDP ? IBV_QPS_RTS : IBV_QPS_INIT);
}

void
side_resolve(struct side *side, enum rdma_port_space ps, const char *ip, uint16_t port)
{
	side->id = side_new_id(side, ps);
	MUST(prdma_cm_resolve_addr(side->id, NULL, address_of(ip, port), 0));
	side_expect(side, ADDR_RESOLVED);
	MUST(prdma_cm_resolve_route(side->id));
	side_expect(side, ROUTE_RESOLVED);
	side_give_qp(side, ps);
}

static const struct rdma_conn_param *
naming_qp(const struct side *side, const struct rdma_conn_param *given)
{
	static const struct rdma_conn_param usual = {
		.responder_resources = 4,
		.initiator_depth = 4,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
	static struct rdma_conn_param param;

	if (!side->moves_qp)
		return given;
	param = given != NULL ? *given : usual;
	param.qp_num = prdma_qp_num(side->end.qp);
	return &param;
}

void
side_connect(struct side *side, const struct rdma_conn_param *param)
{
	MUST(prdma_cm_connect(side->id, naming_qp(side, param)));
}

void
side_accept(struct side *side, const struct rdma_conn_param *param)
{
	if (side->moves_qp && side->end.type == IBV_QPT_RC)
		move_qp(side, IBV_QPS_RTR, IBV_QPS_RTS);
	MUST(prdma_cm_accept(side->id, naming_qp(side, param)));
}

const struct prdma_cm_event *
side_take_request(struct side *side, enum rdma_port_space ps)
{
	const struct prdma_cm_event *event = side_expect(side, CONNECT_REQUEST);

	side->id = event->id;
	side_give_qp(side, ps);
	return event;
}

const struct prdma_cm_event *
side_take_response(struct side *side)
{
	const struct prdma_cm_event *event;

	if (!side->moves_qp)
		return side_expect(side, ESTABLISHED);
	event = side_expect(side, CONNECT_RESPONSE);
	move_qp(side, IBV_QPS_RTR, IBV_QPS_RTS);
	MUST(prdma_cm_establish(side->id));
	return event;
}

void
side_clear(struct side *side)
{
	if (side->id != NULL)
		MUST(prdma_cm_destroy_id(side->id));
	if (side->end.qp != NULL)
		MUST(prdma_destroy_qp(side->end.qp));
	side->id = NULL;
	side->end.qp = NULL;
}

void
sides_request(void)
{
	side_resolve(&client, RDMA_PS_TCP, SERVER_IP, SERVER_PORT);
	side_connect(&client, NULL);
	side_take_request(&server, RDMA_PS_TCP);
}

void
sides_finish_connecting(const struct rdma_conn_param *accepted)
{
	side_take_request(&server, RDMA_PS_TCP);
	side_accept(&server, accepted);
	side_take_response(&client);
	side_expect(&server, ESTABLISHED);
}

void
sides_connect_to(const char *ip)
{
	side_resolve(&client, RDMA_PS_TCP, ip, SERVER_PORT);
	side_connect(&client, NULL);
	sides_finish_connecting(NULL);
}

void
sides_connect(void)
{
	sides_connect_to(SERVER_IP);
}

static void
expect_traffic_from(struct endpoint *from, struct endpoint *to)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_READ};
	const uint32_t length = 5000;

	post_receive(to, 0, length);
	for (unsigned int i = 0; i < RTE_DIM(opcodes); i++) {
		fill(from->memory, length, 1);
		fill(to->memory, length, 2);
		post(from, request(from, to, opcodes[i], length));
		expect_completion(from, IBV_WC_SUCCESS);
		cr_assert_eq(memcmp(from->memory, to->memory, length), 0);
	}
	expect_completion(to, IBV_WC_SUCCESS);
}

void
sides_expect_traffic(void)
{
	expect_traffic_from(&client.end, &server.end);
	expect_traffic_from(&server.end, &client.end);
}

void
sides_expect_rest(void)
{
	for (uint64_t end = sim.now + PATIENCE; sim.now < end; sim.now += RESPONSE_TIME / 4)
		sim_settle();
	side_expect_nothing(&client);
	side_expect_nothing(&server);
	cr_assert_eq(side_stat(&client, "connections") + side_stat(&server, "connections"), 0,
		     "a connection is left%s", tap.plan);
}

uint64_t
side_stat(const struct side *side, const char *name)
{
	struct prdma_stat stats[32];
	int left = prdma_query_cm_stats(side->end.node->dev, stats, RTE_DIM(stats));

	while (left-- > 0)
		if (strcmp(stats[left].name, name) == 0)
			return stats[left].value;
	cr_assert_fail("the CM has no counter named %s", name);
	return 0;
}

struct ibv_qp_attr
side_qp_attr(const struct side *side)
{
	struct ibv_qp_attr attr;

	MUST(prdma_query_qp(side->end.qp, &attr));
	return attr;
}

struct prdma_cm_route
route_of(struct prdma_cm_id *id)
{
	struct prdma_cm_route route;

	MUST(prdma_cm_query_route(id, &route, sizeof(route)));
	return route;
}
