/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Usage: checked_user MODE [PORT]. For sanitizers, valgrind and debuggers to watch. It moves data
 * between two QPs of its own, into memory that it has never written, and checks every byte.
 *
 *   poll      spins on its CQs
 *   idle      sleeps after each post, so that the progress thread does the work
 *   channel   sleeps on a completion channel
 *   threads   has a thread for each QP, and only their messages order them
 *   cm        does that over a connection that librdmacm makes, on PORT
 *   crowd     does as "threads", after several have opened the device at once
 *   unclosed  ends with everything open, as many programs do
 *
 * These do as "threads" does, and have a fault of their own: race, overflow, leak, undefined.
 */

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>

#include "qp_states.h"

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))

enum {
	SIZE = 20000,
	ROUNDS = 12,
	CROWD = 4,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
};

static struct end {
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *data; /* a stretch of SIZE bytes for each round */
} ends[2], *const client = &ends[0], *const server = &ends[1];

static const char *mode;
static int turns; /* that both threads count, each after a message from the other */

static _Noreturn void
fail(int line, const char *condition)
{
	fprintf(stderr, "line %d: %s: %m\n", line, condition);
	exit(2);
}

static bool
is(const char *name)
{
	return strcmp(mode, name) == 0;
}

static struct ibv_qp_init_attr
open_end(struct end *end, struct ibv_context *context)
{
	CHECK(end->pd = ibv_alloc_pd(context));
	CHECK(end->channel = ibv_create_comp_channel(context));
	CHECK(end->cq = ibv_create_cq(context, 4, NULL, end->channel, 0));
	CHECK(end->data = malloc((size_t)ROUNDS * SIZE));
	CHECK(end->mr = ibv_reg_mr(end->pd, end->data, (size_t)ROUNDS * SIZE, ACCESS));
	return (struct ibv_qp_init_attr){
		.send_cq = end->cq, .recv_cq = end->cq, .cap = {2, 2, 1, 1}, .qp_type = IBV_QPT_RC};
}

static void
close_end(struct end *end)
{
	struct ibv_qp_attr attr;

	/* As in rdma_disconnect(), only what the mask names is initialised. */
	attr.qp_state = IBV_QPS_ERR;
	CHECK(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE) == 0);
	if (end->id != NULL)
		rdma_destroy_qp(end->id);
	else
		CHECK(ibv_destroy_qp(end->qp) == 0);
	CHECK(ibv_dereg_mr(end->mr) == 0 && ibv_destroy_cq(end->cq) == 0);
	CHECK(ibv_destroy_comp_channel(end->channel) == 0 && ibv_dealloc_pd(end->pd) == 0);
	CHECK(end->id == NULL || rdma_destroy_id(end->id) == 0);
	free(end->data);
}

static void
connect_qp(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = {.is_global = 1, .port_num = 1},
	};

	CHECK(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	CHECK(move_qp_to_rts(qp, attr) == 0);
}

static void
complete(struct end *end)
{
	bool sleeps = is("channel") || is("cm"), is_armed = false;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	if (is("idle"))
		usleep(20000);
	while (ibv_poll_cq(end->cq, 1, &wc) == 0) {
		if (is_armed) {
			CHECK(ibv_get_cq_event(end->channel, &cq, &context) == 0);
			ibv_ack_cq_events(cq, 1);
		}
		is_armed = sleeps && !is_armed;
		CHECK(!is_armed || ibv_req_notify_cq(end->cq, 0) == 0);
	}
	CHECK(wc.status == IBV_WC_SUCCESS);
}

static char *
stretch(const struct end *end, int round)
{
	return end->data + (size_t)round * SIZE;
}

static void
post_receive(struct end *end, int round)
{
	struct ibv_sge sge = {(uintptr_t)stretch(end, round), SIZE, end->mr->lkey};
	struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;

	CHECK(ibv_post_recv(end->qp, &wr, &bad) == 0);
}

static void
transfer(struct end *end, enum ibv_wr_opcode opcode, int round)
{
	struct ibv_sge sge = {(uintptr_t)stretch(end, round), SIZE, end->mr->lkey};
	struct ibv_send_wr *bad, wr = {.sg_list = &sge, .num_sge = 1, .opcode = opcode};

	wr.send_flags = IBV_SEND_SIGNALED;
	if (opcode != IBV_WR_SEND) {
		wr.wr.rdma.remote_addr = (uintptr_t)stretch(server, round);
		wr.wr.rdma.rkey = server->mr->rkey;
	}
	CHECK(ibv_post_send(end->qp, &wr, &bad) == 0);
	complete(end);
}

static void
check_stretch(const struct end *end, int round)
{
	for (const char *at = stretch(end, round); at < stretch(end, round + 1); at++)
		CHECK(*at == round);
}

static void
use_both_ends(void)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_SEND, IBV_WR_RDMA_WRITE,
						     IBV_WR_RDMA_READ};

	for (int round = 0; round < ROUNDS; round++) {
		enum ibv_wr_opcode opcode = opcodes[round % 3];
		bool reads = opcode == IBV_WR_RDMA_READ;

		memset(stretch(reads ? server : client, round), round, SIZE);
		if (opcode == IBV_WR_SEND)
			post_receive(server, round);
		transfer(client, opcode, round);
		if (opcode == IBV_WR_SEND)
			complete(server);
		check_stretch(reads ? client : server, round);
	}
}

/* NOLINTBEGIN: these are the faults that the tools must find */
static void
commit_fault(void)
{
	static int unguarded __attribute__((used, unused));
	static atomic_int arrivals;
	char *volatile block = malloc(8);

	if (is("race")) {
		/* Each polls in between, which must not order them. */
		struct ibv_wc wc;
		int before = atomic_fetch_add_explicit(&arrivals, 1, memory_order_relaxed);

		usleep(before * 100000);
		ibv_poll_cq(client->cq, 0, &wc);
		unguarded++;
		ibv_poll_cq(client->cq, 0, &wc);
	}
	if (is("overflow"))
		block[8] = 1;
	if (is("undefined") && block[0] == 1)
		puts("one");
	if (!is("leak"))
		free(block);
	block = NULL;
}
/* NOLINTEND */

static void *
take_turns(void *arg)
{
	struct end *end = arg;

	for (int round = 0; round < ROUNDS; round++) {
		if (end == &ends[round % 2]) {
			CHECK(turns++ == round);
			memset(stretch(end, round), round, SIZE);
			transfer(end, IBV_WR_SEND, round);
		} else {
			post_receive(end, round);
			complete(end);
			check_stretch(end, round);
		}
	}
	commit_fault();
	return NULL;
}

static void
use_verbs(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	pthread_t thread;

	CHECK(devices != NULL && (context = ibv_open_device(devices[0])) != NULL);
	ibv_free_device_list(devices);
	for (struct end *end = client; end <= server; end++) {
		struct ibv_qp_init_attr init = open_end(end, context);

		CHECK(end->qp = ibv_create_qp(end->pd, &init));
	}
	connect_qp(client->qp, server->qp);
	connect_qp(server->qp, client->qp);
	if (is("poll") || is("idle") || is("channel") || is("unclosed")) {
		use_both_ends();
	} else {
		CHECK(pthread_create(&thread, NULL, take_turns, server) == 0);
		take_turns(client);
		pthread_join(thread, NULL);
	}
	if (is("unclosed"))
		return;
	close_end(client);
	close_end(server);
	CHECK(ibv_close_device(context) == 0);
}

static void
converse(struct end *end, int (*join)(struct rdma_cm_id *id, struct rdma_conn_param *param))
{
	struct ibv_qp_init_attr init = open_end(end, end->id->verbs);

	CHECK(rdma_create_qp(end->id, end->pd, &init) == 0);
	end->qp = end->id->qp;
	CHECK(join(end->id, &(struct rdma_conn_param){.retry_count = 7, .rnr_retry_count = 7}) ==
	      0);
	take_turns(end);
}

static void *
serve(void *listener)
{
	CHECK(rdma_get_request(listener, &server->id) == 0);
	converse(server, rdma_accept);
	return NULL;
}

static struct rdma_cm_id *
make_endpoint(const char *port, int flags)
{
	struct rdma_addrinfo hints = {.ai_flags = flags, .ai_port_space = RDMA_PS_TCP}, *address;
	struct rdma_cm_id *id;

	CHECK(rdma_getaddrinfo("127.0.0.1", port, &hints, &address) == 0);
	CHECK(rdma_create_ep(&id, address, NULL, NULL) == 0);
	rdma_freeaddrinfo(address);
	return id;
}

static void
use_cm(const char *port)
{
	struct rdma_cm_id *listener = make_endpoint(port, RAI_PASSIVE);
	pthread_t thread;

	CHECK(rdma_listen(listener, 1) == 0 && pthread_create(&thread, NULL, serve, listener) == 0);
	client->id = make_endpoint(port, 0);
	converse(client, rdma_connect);
	pthread_join(thread, NULL);
	close_end(client);
	close_end(server);
	rdma_destroy_ep(listener);
}

static void *
visit(void *barrier)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;

	pthread_barrier_wait(barrier);
	CHECK(devices != NULL && (context = ibv_open_device(devices[0])) != NULL);
	CHECK(ibv_close_device(context) == 0);
	ibv_free_device_list(devices);
	return NULL;
}

static void
open_in_crowd(void)
{
	pthread_t threads[CROWD];
	pthread_barrier_t barrier;

	pthread_barrier_init(&barrier, NULL, CROWD);
	for (int i = 0; i < CROWD; i++)
		CHECK(pthread_create(&threads[i], NULL, visit, &barrier) == 0);
	for (int i = 0; i < CROWD; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&barrier);
}

int
main(int argc, char **argv)
{
	CHECK(argc >= 2);
	mode = argv[1];
	if (is("crowd"))
		open_in_crowd();
	if (is("cm"))
		use_cm(argv[2]);
	else
		use_verbs();
	puts("the data is right");
	return 0;
}
