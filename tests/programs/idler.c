/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * For test_run_idle.py. It has a listener, and a QP to connect by hand, whose CQ is armed. It
 * sleeps until it has an event to print, or one of these lines to obey:
 *
 *   connect PORT  by the CM
 *   pair QPN      connects the QP
 *   send          a short SEND on that
 *   count         prints the port's count of packets received
 *   fork          leaves a child, which ends with the standard input
 *   exec          becomes cat
 */

#include "cm_steps.h"
#include "qp_states.h"

enum {
	DEPTH = 16
};

static struct rdma_cm_id *listener;
static struct ibv_comp_channel *completions;
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static char buffer[8];

static void
make_qp(struct ibv_context *context)
{
	struct ibv_qp_init_attr init = {.cap = {DEPTH, DEPTH, 1, 1}, .qp_type = IBV_QPT_RC};
	struct ibv_pd *pd = ibv_alloc_pd(context);

	completions = ibv_create_comp_channel(context);
	CHECK(pd != NULL && completions != NULL);
	init.send_cq = init.recv_cq = ibv_create_cq(context, 2 * DEPTH, NULL, completions, 0);
	CHECK(init.send_cq != NULL && ibv_req_notify_cq(init.send_cq, 0) == 0);
	qp = ibv_create_qp(pd, &init);
	mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE);
	CHECK(qp != NULL && mr != NULL);
}

static void
pair(uint32_t qpn)
{
	struct ibv_sge sge = {(uintptr_t)buffer, sizeof(buffer), mr->lkey};
	struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;
	struct ibv_qp_attr attr = {
		.port_num = 1,
		.ah_attr = {.is_global = 1, .port_num = 1, .grh.hop_limit = 1},
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qpn,
		.timeout = 14,
		.retry_cnt = 7,
	};

	CHECK(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	CHECK(move_qp_to_rts(qp, attr) == 0);
	for (unsigned int i = 0; i < DEPTH; i++)
		CHECK(ibv_post_recv(qp, &wr, &bad) == 0);
}

/* It is not signalled, so that the post is the sender's only call. */
static void
send_one(void)
{
	struct ibv_sge sge = {(uintptr_t)buffer, sizeof(buffer), mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad;

	CHECK(ibv_post_send(qp, &wr, &bad) == 0);
}

static void
print_count(void)
{
	FILE *file = fopen("/sys/class/infiniband/prdma0/ports/1/counters/port_rcv_packets", "r");
	char text[32];

	CHECK(file != NULL && fgets(text, sizeof(text), file) != NULL && fclose(file) == 0);
	printf("received %s", text);
}

static void
obey(void)
{
	char line[64] = "";
	unsigned long number;

	for (size_t at = 0; at < sizeof(line) - 1 && strchr(line, '\n') == NULL; at++)
		CHECK(read(STDIN_FILENO, line + at, 1) == 1);
	number = strtoul(line + strcspn(line, " "), NULL, 10);
	line[strcspn(line, " \n")] = '\0';
	if (strcmp(line, "connect") == 0) {
		ask(make_id(listener->channel, RDMA_PS_TCP), htons(number));
	} else if (strcmp(line, "pair") == 0) {
		pair(number);
	} else if (strcmp(line, "send") == 0) {
		send_one();
	} else if (strcmp(line, "count") == 0) {
		print_count();
	} else if (strcmp(line, "fork") == 0) {
		if (fork() == 0)
			_exit(poll(&(struct pollfd){STDIN_FILENO}, 1, -1) != 1);
	} else {
		CHECK(strcmp(line, "exec") == 0 && execlp("cat", "cat", NULL) == 0);
	}
	printf("done %s\n", line);
}

static void
take_cm_event(void)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(listener->channel, &event) == 0);
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		give_qp(event->id);
		CHECK(rdma_accept(event->id, NULL) == 0);
	}
	puts(rdma_event_str(event->event));
	rdma_ack_cm_event(event);
}

static void
take_completions(void)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	CHECK(ibv_get_cq_event(completions, &cq, &context) == 0 && ibv_req_notify_cq(cq, 0) == 0);
	ibv_ack_cq_events(cq, 1);
	while (ibv_poll_cq(cq, 1, &wc) == 1)
		printf("completion: %s\n", ibv_wc_status_str(wc.status));
}

int
main(void)
{
	setlinebuf(stdout);
	listener = make_listener();
	make_qp(listener->verbs);
	printf("port %u qpn %u\n", ntohs(rdma_get_src_port(listener)), qp->qp_num);
	for (;;) {
		struct pollfd fds[] = {
			{STDIN_FILENO, POLLIN},
			{listener->channel->fd, POLLIN},
			{completions->fd, POLLIN},
		};

		CHECK(poll(fds, sizeof(fds) / sizeof(*fds), -1) > 0 || errno == EINTR);
		if (fds[1].revents != 0)
			take_cm_event();
		else if (fds[2].revents != 0)
			take_completions();
		else if (fds[0].revents != 0)
			obey();
	}
}
