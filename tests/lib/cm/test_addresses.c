/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Binding, listening and resolving, and connections over each kind of path. */

#include <arpa/inet.h>

#include "drivers/net_rdma/frames.h"
#include "side.h"
#include "tap.h"

static void
open_dual_stack(void)
{
	sides_open_with(DUAL_STACK(1), DUAL_STACK(2) ",addr=192.0.2.3/24");
}

TestSuite(cm_addresses, .fini = sides_stop, .timeout = 60);

static uint16_t
port_in(struct sockaddr_storage address)
{
	struct sockaddr_in ipv4;

	memcpy(&ipv4, &address, sizeof(ipv4));
	return ntohs(ipv4.sin_port);
}

static void
expect_route(struct prdma_cm_id *id, const char *source, uint16_t source_port,
	     const char *destination, uint16_t destination_port)
{
	struct prdma_cm_route route = route_of(id);
	size_t size = sizeof(struct sockaddr_in6);

	cr_assert_arr_eq(&route.source, address_of(source, source_port), size, "%s", source);
	cr_assert_arr_eq(&route.destination, address_of(destination, destination_port), size);
	cr_assert_eq(route.port_num, 1);
}

static void
expect_connection(const char *from, const char *to)
{
	uint16_t port;

	sides_connect_to(to);
	port = port_in(route_of(client.id).source);
	expect_route(client.id, from, port, to, SERVER_PORT);
	expect_route(server.id, to, SERVER_PORT, from, port);
	sides_expect_traffic();
	MUST(prdma_cm_disconnect(server.id));
	side_expect(&client, DISCONNECTED);
	side_expect(&server, DISCONNECTED);
	side_clear(&client);
	side_clear(&server);
}

Test(cm_addresses, a_wildcard_serves_every_address_of_both_versions, .init = open_dual_stack)
{
	expect_connection("192.0.2.1", "192.0.2.2");
	expect_connection("192.0.2.1", "192.0.2.3");
	expect_connection("2001:db8::1", "2001:db8::2");
}

Test(cm_addresses, messages_keep_to_the_vlan)
{
	sides_open_with("addr=198.51.100.1/24,addr=192.0.2.1/24@100,addr=2001:db8::1/64@100",
			"addr=192.0.2.2/24@100,addr=2001:db8::2/64@100");
	expect_connection("192.0.2.1", "192.0.2.2");
	expect_connection("2001:db8::1", "2001:db8::2");
	cr_assert_eq(tap.count, 10);
	for (unsigned int i = 0; i < tap.count; i++)
		cr_assert_eq(field_get(tap.seen[i].frame.bytes, FIELD(12, 0, 32)),
			     0x81000000 | 100);
}

/* Node 2 answers for the gateways, and this does their forwarding. */
static bool
forward_as_gateway(struct node *from, struct rte_mbuf *mbuf)
{
	uint8_t *bytes = rte_pktmbuf_mtod(mbuf, uint8_t *);
	bool ipv6 = bytes[AT_IP] >> 4 == 6;

	if (bytes[AT_IP + (ipv6 ? 6 : 9)] != IPPROTO_UDP)
		return true;
	cr_assert_eq(bytes[5], 3);
	bytes[5] = from->index == 0 ? 2 : 1;
	bytes[11] = 3;
	return bytes[AT_IP + (ipv6 ? 7 : 8)] > 1;
}

Test(cm_addresses, a_connection_crosses_a_gateway)
{
	sides_open_with(DUAL_STACK(1) ",gateway=192.0.2.254,gateway=2001:db8::fe",
			"addr=198.51.100.2/24,addr=2001:db8:1::2/64,"
			"gateway=198.51.100.254,gateway=2001:db8:1::fe");
	sim_add_node(1, "addr=192.0.2.254/24,addr=198.51.100.254/24,addr=2001:db8::fe/64,"
			"addr=2001:db8:1::fe/64");
	sim.filter = forward_as_gateway;
	expect_connection("192.0.2.1", "198.51.100.2");
	expect_connection("2001:db8::1", "2001:db8:1::2");
}

Test(cm_addresses, a_device_connects_to_itself, .init = open_dual_stack)
{
	client.end = *endpoint_open(server.end.node, NULL);
	client.channel = prdma_cm_create_channel(server.end.node->ctx);
	expect_connection("192.0.2.2", "192.0.2.2");
	expect_connection("2001:db8::2", "2001:db8::2");
	sides_connect_to("0.0.0.0");
	sides_expect_traffic();
	cr_assert_eq(tap.count, 0);
}

enum {
	REUSES = 1,
	ONE_FAMILY = 2,
	LISTENS = 4,
	FOR_UDP = 8,
};

static int
try_bind(struct prdma_cm_id **id, const char *ip, unsigned int how)
{
	int ret;

	*id = side_new_id(&server, how & FOR_UDP ? RDMA_PS_UDP : RDMA_PS_TCP);
	MUST(prdma_cm_set_option(*id, PRDMA_CM_REUSE_ADDRESS, !!(how & REUSES)));
	MUST(prdma_cm_set_option(*id, PRDMA_CM_FAMILY_ONLY, !!(how & ONE_FAMILY)));
	ret = prdma_cm_bind_addr(*id, address_of(ip, 80));
	return ret == 0 && (how & LISTENS) ? prdma_cm_listen(*id, 0) : ret;
}

Test(cm_addresses, a_port_is_shared_as_a_sockets_is, .init = open_dual_stack)
{
	static const struct {
		const char *one, *other;
		unsigned int how_one, how_other;
		bool clash;
	} cases[] = {
		{"192.0.2.2", "192.0.2.2", 0, 0, true},
		{"192.0.2.2", "::ffff:192.0.2.2", 0, 0, true},
		{"192.0.2.2", "192.0.2.2", 0, FOR_UDP, false},
		{"192.0.2.2", "192.0.2.3", LISTENS, LISTENS, false},
		{"192.0.2.2", "0.0.0.0", 0, 0, true},
		{"2001:db8::2", "0.0.0.0", 0, 0, false},
		{"192.0.2.2", "::", 0, 0, true},
		{"0.0.0.0", "::", 0, 0, true},
		{"0.0.0.0", "::", LISTENS, ONE_FAMILY | LISTENS, false},
		{"2001:db8::2", "::", 0, ONE_FAMILY, true},
		{"192.0.2.2", "0.0.0.0", REUSES, REUSES, false},
		{"192.0.2.2", "192.0.2.2", REUSES, 0, true},
		{"192.0.2.2", "192.0.2.2", REUSES, REUSES | LISTENS, true},
	};

	for (unsigned int i = 0; i < 2 * RTE_DIM(cases); i++) {
		const char *ips[] = {cases[i / 2].one, cases[i / 2].other};
		unsigned int hows[] = {cases[i / 2].how_one, cases[i / 2].how_other};
		struct prdma_cm_id *first, *second;

		MUST(try_bind(&first, ips[i % 2], hows[i % 2]));
		cr_expect_eq(try_bind(&second, ips[!(i % 2)], hows[!(i % 2)]),
			     cases[i / 2].clash ? -EADDRINUSE : 0, "case %u", i / 2);
		MUST(prdma_cm_destroy_id(first));
		MUST(prdma_cm_destroy_id(second));
	}
}

Test(cm_addresses, a_request_finds_the_listener_of_its_address, .init = open_dual_stack)
{
	struct prdma_cm_id *ipv6, *second = side_listen(&server, RDMA_PS_TCP, "192.0.2.3", 80, 0);

	MUST(try_bind(&ipv6, "::", ONE_FAMILY | LISTENS));
	expect_refusal(prdma_cm_set_option(ipv6, PRDMA_CM_FAMILY_ONLY, 0), EINVAL, "unbound");
	side_listen(&server, RDMA_PS_UDP, "192.0.2.2", 80, 0);
	side_resolve(&client, RDMA_PS_TCP, "192.0.2.2", 80);
	side_connect(&client, NULL);
	side_expect_end(&client, REJECTED, PRDMA_CM_REJECT_NO_LISTENER, "no listener");
	side_resolve(&client, RDMA_PS_TCP, "192.0.2.3", 80);
	side_connect(&client, NULL);
	cr_assert_eq(side_expect(&server, CONNECT_REQUEST)->listen_id, second);
	side_resolve(&client, RDMA_PS_TCP, "2001:db8::2", 80);
	side_connect(&client, NULL);
	cr_assert_eq(side_expect(&server, CONNECT_REQUEST)->listen_id, ipv6);
}

Test(cm_addresses, free_ports_are_distinct_and_run_out, .init = sides_open)
{
	static bool taken[UINT16_MAX + 1];
	struct prdma_cm_id *id, *last = NULL;
	unsigned int count = 0;

	while (prdma_cm_listen(id = side_new_id(&client, RDMA_PS_TCP), 0) == 0) {
		uint16_t port = port_in(route_of(id).source);

		MUST(port < 32768 || port > 60999 || taken[port]);
		taken[port] = true;
		last = id;
		count++;
	}
	cr_assert_eq(count, 60999 - 32768 + 1);
	expect_refusal(prdma_cm_resolve_addr(id, NULL, address_of(SERVER_IP, 1), 0), EADDRNOTAVAIL,
		       "free ports");
	MUST(prdma_cm_destroy_id(last));
	MUST(prdma_cm_resolve_addr(id, NULL, address_of(SERVER_IP, 1), 0));
}

Test(cm_addresses, a_source_may_be_chosen, .init = open_dual_stack)
{
	struct prdma_cm_id *id = side_new_id(&server, RDMA_PS_TCP);

	MUST(prdma_cm_resolve_addr(id, address_of("192.0.2.3", 81), address_of("192.0.2.1", 9), 0));
	side_expect(&server, ADDR_RESOLVED);
	expect_route(id, "192.0.2.3", 81, "192.0.2.1", 9);

	id = side_new_id(&server, RDMA_PS_TCP);
	MUST(prdma_cm_bind_addr(id, address_of("0.0.0.0", 82)));
	cr_assert_eq(route_of(id).port_num, 0);
	expect_refusal(prdma_cm_resolve_addr(id, NULL, address_of("2001:db8::1", 9), 0), EINVAL,
		       "another IP version");
	MUST(prdma_cm_resolve_addr(id, NULL, address_of("192.0.2.1", 9), 0));
	side_expect(&server, ADDR_RESOLVED);
	expect_route(id, "192.0.2.2", 82, "192.0.2.1", 9);
}

Test(cm_addresses, bad_addresses_are_refused, .init = open_dual_stack)
{
	struct prdma_cm_id *id = side_new_id(&client, RDMA_PS_TCP);

	expect_refusal(prdma_cm_bind_addr(id, NULL), EAFNOSUPPORT, "AF_INET");
	expect_refusal(prdma_cm_bind_addr(id, address_of("", 1)), EAFNOSUPPORT, "AF_INET");
	expect_refusal(prdma_cm_bind_addr(id, address_of(SERVER_IP, 1)), EADDRNOTAVAIL,
		       "192.0.2.2 is not an address of the device");
	expect_refusal(prdma_cm_resolve_addr(id, NULL, address_of("203.0.113.1", 1), 0),
		       ENETUNREACH, "no route to 203.0.113.1");
	MUST(prdma_cm_bind_addr(id, address_of("192.0.2.1", 1)));
	expect_refusal(prdma_cm_bind_addr(id, address_of("192.0.2.1", 2)), EINVAL, "unbound");
	cr_assert_lt(prdma_cm_resolve_addr(id, NULL, address_of("2001:db8::2", 1), 0), 0);
	MUST(prdma_cm_listen(id, 0));
	expect_refusal(prdma_cm_resolve_addr(id, NULL, address_of(SERVER_IP, 1), 0), EINVAL,
		       "in LISTEN");
	side_expect_nothing(&client);
}

Test(cm_addresses, resolving_waits_out_its_timeout_for_a_late_host, .init = sides_open)
{
	struct prdma_cm_id *id = side_new_id(&client, RDMA_PS_TCP);
	uint64_t start = sim.now;

	MUST(prdma_cm_resolve_addr(id, NULL, address_of("192.0.2.3", 1), 300));
	side_expect_end(&client, ADDR_ERROR, -ETIMEDOUT, "answers no ARP");
	cr_assert(sim.now - start >= MILLISECONDS(300) && sim.now - start < MILLISECONDS(330));

	MUST(prdma_cm_resolve_addr(id, NULL, address_of("192.0.2.3", 1), 30000));
	sim_run_for(SECONDS(10));
	side_expect_nothing(&client);
	sim_add_node(1, "");
	side_expect(&client, ADDR_RESOLVED);
}
