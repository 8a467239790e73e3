/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Runs the traffic suite between two devices on UDP sockets, each in a network namespace.
 *
 * The suite has one thread, and a socket belongs to the namespace that its thread was in when it
 * was opened. So the linker diverts the calls with which a port opens sockets later on, and they
 * first enter the namespace of its receiving socket.
 */

#include <err.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/failure.h"
#include "common/private_eal.h"
#include "ports/udp/udp.h"
#include "suite.h"

__typeof__(udp_open_sender) __real_udp_open_sender, __wrap_udp_open_sender;
__typeof__(udp_find_route) __real_udp_find_route, __wrap_udp_find_route;

static void
enter(int namespace)
{
	if (namespace < 0 || setns(namespace, CLONE_NEWNET) != 0)
		err(EXIT_FAILURE, "cannot enter a network namespace");
	close(namespace);
}

static void
enter_host_of(struct udp_port *udp)
{
	USE_KEPT_FD(fd, &udp->uplink.socket);

	enter(ioctl(fd, SIOCGSKNS));
}

int
__wrap_udp_open_sender(struct udp_port *udp, struct udp_sender *sender)
{
	enter_host_of(udp);
	return __real_udp_open_sender(udp, sender);
}

int
__wrap_udp_find_route(const struct router *router, const struct local_address *from,
		      const struct ip_address *to, struct route *route)
{
	enter_host_of(container_of(router, struct udp_port, router));
	return __real_udp_find_route(router, from, to, route);
}

static struct prdma_device *
create(unsigned int side, void *arg)
{
	char *const *namespaces = arg;
	struct prdma_device *device;
	char devargs[128];

	enter(open(namespaces[side], O_RDONLY | O_CLOEXEC));
	snprintf(devargs, sizeof(devargs), "udp=any,name=traffic%u,fabric=traffic-%d-%u", side,
		 getpid(), side);
	device = prdma_net_create(devargs);
	if (device == NULL)
		fail_as_prdma();
	return device;
}

int
main(int argc, char **argv)
{
	struct suite suite = {.create_on_udp = create, .arg = argv + 1};

	if (argc != 3 && argc != 4) {
		fputs("Usage: traffic-udp NAMESPACE-FILE NAMESPACE-FILE [FILTER]\n", stderr);
		return 2;
	}
	suite.filter = argv[3];
	if (private_eal_init() < 0)
		return failure_report();
	return suite_run(&suite) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
