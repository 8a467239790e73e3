/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <linux/filter.h>
#include <net/if.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "ports/udp/udp.h"

enum {
	/* Stands for the devarg. The kernel grants what net.core.rmem_max and wmem_max allow. */
	UDP_BUFFER = -1,
	/* The socket of a member that has just died may outlast its lock. */
	BIND_TRIES = 20,
	BIND_PAUSE_US = 2000,
};

struct option {
	int level;
	int name;
	int value;
	bool is_optional;
};

/* A socket for IPv6 carries IPv4 too, and takes the options of both. */
static const struct option receiver_options[] = {
	{SOL_SOCKET, SO_REUSEPORT, 1},
	{SOL_SOCKET, SO_RCVBUF, UDP_BUFFER},
	{SOL_SOCKET, SO_RXQ_OVFL, 1},
	{SOL_UDP, UDP_GRO, 1, .is_optional = true},
	/* NICs and Soft-RoCE leave the checksum 0. */
	{SOL_UDP, UDP_NO_CHECK6_RX, 1},
	{SOL_IP, IP_PKTINFO, 1},
	{SOL_IP, IP_RECVTOS, 1},
	{SOL_IP, IP_RECVTTL, 1},
	{SOL_IP, IP_MULTICAST_ALL, 0},
	{SOL_IPV6, IPV6_RECVPKTINFO, 1},
	{SOL_IPV6, IPV6_RECVTCLASS, 1},
	{SOL_IPV6, IPV6_RECVHOPLIMIT, 1},
	{SOL_IPV6, IPV6_MULTICAST_ALL, 0, .is_optional = true},
	{0},
};

/* With "don't fragment", and unconnected, the IDs of each batch count from 0. */
static const struct option sender_options[] = {
	{SOL_SOCKET, SO_SNDBUF, UDP_BUFFER},
	{SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO},
	{SOL_IP, IP_RECVERR, 1},
	{SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO},
	{SOL_IPV6, IPV6_RECVERR, 1},
	/* This host's members of a group get their copies from the fabric. */
	{SOL_IP, IP_MULTICAST_LOOP, 0},
	{SOL_IP, IP_MULTICAST_TTL, DEFAULT_HOP_LIMIT},
	{SOL_IPV6, IPV6_MULTICAST_LOOP, 0},
	{SOL_IPV6, IPV6_MULTICAST_HOPS, DEFAULT_HOP_LIMIT},
	{0},
};

static const struct option no_options[] = {{0}};

int
udp_parse_scope(struct udp_scope *scope, const char *text)
{
	*scope = (struct udp_scope){0};
	if (strcmp(text, "any") == 0)
		return 0;
	if (!ip_parse(&scope->address, text)) {
		scope->interface = if_nametoindex(text);
		return scope->interface != 0 ? 0 :
					       REFUSE(ENODEV,
						      "udp: \"%s\" is neither an interface nor an "
						      "address: see \"ip address\"",
						      text);
	}
	scope->has_address = true;
	if (!ip_is_unicast(&scope->address) ||
	    (!ip_is_ipv4(&scope->address) && ip_is_link_local(&scope->address)))
		return REFUSE(EINVAL, "udp: %s cannot be bound by itself: give its interface",
			      text);
	return 0;
}

union socket_address
udp_socket_address(const struct udp_port *udp, const struct ip_address *ip, uint16_t port,
		   uint32_t interface)
{
	union socket_address address = {.ipv6 = {AF_INET6, rte_cpu_to_be_16(port)}};

	if (udp->family == AF_INET) {
		address.ipv4 =
			(struct sockaddr_in){AF_INET, rte_cpu_to_be_16(port), {ip_to_ipv4(ip)}};
		return address;
	}
	memcpy(&address.ipv6.sin6_addr, ip, sizeof(*ip));
	if (ip_is_link_local(ip))
		address.ipv6.sin6_scope_id = interface;
	return address;
}

struct ip_address
udp_address_in(const union socket_address *address)
{
	return address->any.sa_family == AF_INET ? ip_from_ipv4(address->ipv4.sin_addr.s_addr) :
						   ip_from_bytes(address->ipv6.sin6_addr.s6_addr);
}

/* It is no cancellation point, and passes the hooks that are meant for the program. */
static int
close_with(int fd, int result)
{
	syscall(SYS_close, fd);
	return result;
}

static int
set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int
value_of(const struct udp_port *udp, const struct option *option)
{
	return option->value == UDP_BUFFER ? (int)udp->fabric->port->config->udp_buffer :
					     option->value;
}

/* A socket within the scope, bound to that port of "from" or of the scope's address; or -errno. */
static int
open_socket(const struct udp_port *udp, const struct option *options,
	    const struct local_address *from, uint16_t port)
{
	union socket_address here =
		udp_socket_address(udp, from != NULL ? &from->ip : &udp->scope.address, port,
				   from != NULL ? from->interface : 0);
	int fd = socket(udp->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	for (const struct option *option = options; option->name != 0; option++)
		if ((option->level != SOL_IPV6 || udp->family == AF_INET6) &&
		    set_option(fd, option->level, option->name, value_of(udp, option)) != 0 &&
		    !option->is_optional)
			return close_with(fd, -errno);
	if ((udp->family == AF_INET6 && set_option(fd, SOL_IPV6, IPV6_V6ONLY, 0) != 0) ||
	    (udp->scope.interface != 0 &&
	     set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)udp->scope.interface) != 0) ||
	    bind(fd, &here.any, sizeof(here)) != 0)
		return close_with(fd, -errno);
	return fd;
}

/* A bind that may share the port would also join another fabric's sockets, or another program's. */
static int
check_port_is_free(const struct udp_port *udp)
{
	int fd = open_socket(udp, no_options, NULL, ROCE_UDP_PORT);

	for (unsigned int i = 0; fd == -EADDRINUSE && i < BIND_TRIES; i++) {
		usleep(BIND_PAUSE_US);
		fd = open_socket(udp, no_options, NULL, ROCE_UDP_PORT);
	}
	return fd >= 0 ? close_with(fd, 0) : fd;
}

static int
choose_family(const struct udp_scope *scope)
{
	int fd;

	if (scope->has_address)
		return ip_is_ipv4(&scope->address) ? AF_INET : AF_INET6;
	fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	return fd >= 0 ? close_with(fd, AF_INET6) : AF_INET;
}

int
udp_open_receiver(struct udp_port *udp, bool is_first)
{
	int ret;

	udp->family = choose_family(&udp->scope);
	ret = is_first ? check_port_is_free(udp) : 0;
	if (ret == 0)
		ret = open_socket(udp, receiver_options, NULL, ROCE_UDP_PORT);
	if (ret >= 0)
		return kept_fd_hide(&udp->uplink.socket, ret);
	if (ret == -EADDRINUSE)
		return REFUSE(
			EADDRINUSE,
			"udp: port %d is taken, by Soft-RoCE, another user or another fabric: "
			"end that (\"ss -uanp sport = %d\" shows it), or use an address or a "
			"network namespace of your own",
			ROCE_UDP_PORT, ROCE_UDP_PORT);
	if (ret == -EADDRNOTAVAIL)
		return REFUSE(EADDRNOTAVAIL,
			      "udp: %s is not an address of this host: see \"ip address\"",
			      IP_TEXT(&udp->scope.address));
	return REFUSE(-ret, "udp: cannot open a socket on port %d: %s", ROCE_UDP_PORT,
		      strerror(-ret));
}

int
udp_open_sender(struct udp_port *udp, struct udp_sender *sender)
{
	/* Errors still reach it, and nothing else does. */
	struct sock_fprog deaf = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0)};
	int fd = open_socket(udp, sender_options, NULL, 0);
	union socket_address here = {0};
	socklen_t size = sizeof(here);

	if (fd < 0)
		return fd;
	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &deaf, sizeof(deaf)) != 0 ||
	    getsockname(fd, &here.any, &size) != 0)
		return close_with(fd, -errno);
	sender->port = here.ipv6.sin6_port; /* where IPv4 has it too */
	return kept_fd_hide(&sender->socket, fd);
}

bool
udp_serves(const struct router *router, const struct local_address *from)
{
	const struct udp_port *udp = container_of(router, const struct udp_port, router);
	const struct udp_scope *scope = &udp->scope;
	struct ip_address loopback = ip_loopback(false);

	return from->local_only && from->interface != 0 && !ip_is_ipv4_loopback(&from->ip) &&
	       !ip_equal(&from->ip, &loopback) &&
	       (udp->family == AF_INET6 || ip_is_ipv4(&from->ip)) &&
	       (scope->interface == 0 || scope->interface == from->interface) &&
	       (!scope->has_address || ip_equal(&scope->address, &from->ip));
}

/* Connecting a datagram socket sends nothing, and makes the kernel choose. */
int
udp_find_route(const struct router *router, const struct local_address *from,
	       const struct ip_address *to, struct route *route)
{
	const struct udp_port *udp = container_of(router, const struct udp_port, router);
	union socket_address there = udp_socket_address(udp, to, ROCE_UDP_PORT,
							from != NULL ? from->interface :
								       udp->scope.interface),
			     here = {0};
	socklen_t size = sizeof(here), mtu_size = sizeof(route->mtu);
	int fd;

	if (udp->family == AF_INET && !ip_is_ipv4(to))
		return -EAFNOSUPPORT;
	fd = open_socket(udp, no_options, from, 0);
	if (fd < 0)
		return fd;
	if (syscall(SYS_connect, fd, &there, sizeof(there)) != 0 ||
	    getsockname(fd, &here.any, &size) != 0 ||
	    getsockopt(fd, ip_is_ipv4(to) ? SOL_IP : SOL_IPV6, ip_is_ipv4(to) ? IP_MTU : IPV6_MTU,
		       &route->mtu, &mtu_size) != 0)
		return close_with(fd, -errno);
	route->source = udp_address_in(&here);
	return close_with(fd, 0);
}

uint32_t
udp_find_mtu(struct udp_port *udp)
{
	const struct address_table *table = &udp->lane->netif->addresses;
	USE_KEPT_FD(fd, &udp->uplink.socket);
	uint32_t mtu = FABRIC_MTU, last = 0;

	for (unsigned int i = 0; i < table->count; i++) {
		const struct local_address *from = address_table_at(table, i);
		struct ifreq interface;

		if (from == NULL || from->interface == last || !udp_serves(&udp->router, from))
			continue;
		last = from->interface;
		if (netlink_describe_interface(&udp->fabric->host, last, &interface) &&
		    (interface.ifr_flags & IFF_UP) != 0 && ioctl(fd, SIOCGIFMTU, &interface) == 0)
			mtu = RTE_MIN(mtu, (uint32_t)interface.ifr_mtu);
	}
	return mtu;
}
