/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef EXAMPLES_ECHO_H
#define EXAMPLES_ECHO_H

/* What the echo server and client share, and the receiver borrows. Any failure ends the program. */

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_debug.h>
#include <rte_eal.h>

#include <prdma.h>

#define MESSAGE_SIZE 4096

static inline void
check(int result)
{
	if (result < 0)
		rte_exit(EXIT_FAILURE, "%s\n", prdma_last_error());
}

static inline void *
made(void *object)
{
	check(object != NULL ? 0 : -1);
	return object;
}

/* Starts the EAL, and makes a device from the first of the @count words that follow "--". */
static inline struct prdma_device *
start(int argc, char **argv, int count, const char *usage)
{
	int used = rte_eal_init(argc, argv);

	if (used < 0 || argc - used - 1 != count)
		rte_exit(EXIT_FAILURE, "usage: EAL-OPTIONS -- DEVARGS %s\n", usage);
	setlinebuf(stdout);
	return made(prdma_net_create(argv[argc - count]));
}

static inline struct sockaddr *
parse_address(const char *address, const char *port)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
	struct addrinfo *found;

	/* glibc would wrap a port that is too large. */
	if (getaddrinfo(address, port, &hints, &found) != 0 || strtoul(port, NULL, 10) > UINT16_MAX)
		rte_exit(EXIT_FAILURE, "%s and %s are not an IP address and a port\n", address,
			 port);
	return found->ai_addr;
}

/* Polls until the next event, which must be of this type, and returns its id. */
static inline struct prdma_cm_id *
expect(struct prdma_device *dev, struct prdma_cm_channel *channel, enum rdma_cm_event_type type)
{
	struct prdma_cm_event event;

	while (prdma_cm_get_event(channel, &event, sizeof(event)) != 0)
		prdma_poll_lane(dev, 0);
	if (event.event != type)
		rte_exit(EXIT_FAILURE, "%s: %s\n", prdma_cm_event_str(event.event), event.reason);
	return event.id;
}

static inline void
post_recv(struct prdma_qp *qp, struct prdma_mr *mr, void *buffer)
{
	struct ibv_sge sge = {(uintptr_t)buffer, MESSAGE_SIZE, prdma_mr_lkey(mr)};
	struct ibv_recv_wr wr = {.wr_id = (uintptr_t)buffer, .sg_list = &sge, .num_sge = 1};

	check(prdma_post_recv(qp, &wr, NULL));
}

static inline void
post_send(struct prdma_qp *qp, struct prdma_mr *mr, void *buffer, uint32_t length)
{
	struct ibv_sge sge = {(uintptr_t)buffer, length, prdma_mr_lkey(mr)};
	struct ibv_send_wr wr = {(uintptr_t)buffer, NULL, &sge, 1, IBV_WR_SEND, IBV_SEND_SIGNALED};

	check(prdma_post_send(qp, &wr, NULL));
}

#endif /* EXAMPLES_ECHO_H */
