/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary libibverbs program that holds a QP and takes orders on its input, one to a line:
 *
 *     port    prints the active MTU and the GID table
 *     event   waits for an asynchronous event, and prints it
 *     fail    makes its QP fail, by a WRITE to itself with a wrong key
 *     fork    a child opens the device too, and takes the orders until "quit"
 *     _exit   ends it so, as does "quick_exit"
 *     signal  ends it by exit() from a handler that has interrupted the allocator
 */

#include <arpa/inet.h>
#include <err.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "qp_states.h"

#define MUST(condition)                           \
	do {                                      \
		if (!(condition))                 \
			err(1, "%s", #condition); \
	} while (0)

static struct ibv_qp *
open_qp(void)
{
	struct ibv_qp_init_attr init = {.qp_type = IBV_QPT_RC, .cap = {1, 1, 1, 1, 8}};
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_qp *qp;

	MUST(list != NULL && list[0] != NULL);
	MUST((context = ibv_open_device(list[0])) != NULL);
	ibv_free_device_list(list);
	MUST((pd = ibv_alloc_pd(context)) != NULL);
	MUST((init.send_cq = init.recv_cq = ibv_create_cq(context, 4, NULL, NULL, 0)) != NULL);
	MUST((qp = ibv_create_qp(pd, &init)) != NULL);
	printf("pid %d has QP %u\n", getpid(), qp->qp_num);
	return qp;
}

static void
show_port(struct ibv_context *context)
{
	struct ibv_port_attr port;

	MUST(ibv_query_port(context, 1, &port) == 0);
	printf("mtu %u gids", 128u << port.active_mtu);
	for (int i = 0; i < port.gid_tbl_len; i++) {
		char text[INET6_ADDRSTRLEN];
		struct ibv_gid_entry entry;

		if (ibv_query_gid_ex(context, 1, i, &entry, 0) == 0)
			printf(" %d=%s", i, inet_ntop(AF_INET6, &entry.gid, text, sizeof(text)));
	}
	putchar('\n');
}

static void
show_event(struct ibv_context *context)
{
	struct ibv_async_event event;

	MUST(ibv_get_async_event(context, &event) == 0);
	printf("event: %s\n", ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
}

static void
connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
	};

	MUST(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	MUST(move_qp_to_rts(qp, attr) == 0);
}

static void
fail_qp(struct ibv_qp *qp)
{
	struct ibv_send_wr *refused,
		wr = {
			.opcode = IBV_WR_RDMA_WRITE,
			.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
			.sg_list = &(struct ibv_sge){.addr = (uintptr_t) "wrong", .length = 5},
			.num_sge = 1,
			.wr.rdma.rkey = 0xbad,
		};
	struct ibv_wc wc;

	connect_to_itself(qp);
	MUST(ibv_post_send(qp, &wr, &refused) == 0);
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		usleep(1000);
	printf("completion: %s\n", ibv_wc_status_str(wc.status));
}

static void
exit_at_once(int number)
{
	exit(number != SIGPIPE); /* NOLINT(bugprone-signal-handler,cert-sig30-c): programs do */
}

/* malloc_stats() prints while it holds the allocator's lock. */
static void
interrupt_allocator(void)
{
	int ends[2];

	MUST(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
	signal(SIGPIPE, exit_at_once);
	malloc_stats();
	abort();
}

int
main(void)
{
	struct ibv_qp *qp;
	char order[16];
	int status;

	/* A parent and its child share the input. */
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	qp = open_qp();
	while (scanf("%15s", order) == 1 && strcmp(order, "quit") != 0) {
		if (strcmp(order, "port") == 0)
			show_port(qp->context);
		else if (strcmp(order, "event") == 0)
			show_event(qp->context);
		else if (strcmp(order, "fail") == 0)
			fail_qp(qp);
		else if (strcmp(order, "_exit") == 0)
			_exit(EXIT_SUCCESS);
		else if (strcmp(order, "quick_exit") == 0)
			quick_exit(EXIT_SUCCESS);
		else if (strcmp(order, "signal") == 0)
			interrupt_allocator();
		else if (strcmp(order, "fork") != 0)
			errx(1, "unknown order %s", order);
		else if (fork() == 0)
			qp = open_qp();
		else if (wait(&status) > 0)
			printf("child's status %d\n", status);
	}
	return EXIT_SUCCESS;
}
