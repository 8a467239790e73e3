/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Debian's udaddy in the guest, with a peer of our own. The requester is the client: it finds the
 * server's QP by SIDR and sends some datagrams, and the server sends as many back. The immediate
 * data of each is its sender's QP number.
 */

#include <endian.h>

#include "case.h"
#include "command.h"
#include "control.h"
#include "endpoint.h"

/* udaddy's defaults. */
#define COUNT 10
#define SIZE 100

#define RECEIVED_SIZE (sizeof(struct ibv_grh) + SIZE)

static void
expect_datagrams(struct endpoint *end)
{
	for (int i = 0; i < COUNT; i++)
		endpoint_post_recv(end, end->memory, RECEIVED_SIZE);
}

/* Returns the last one's completion. */
static struct ibv_wc
receive_datagrams(struct endpoint *end)
{
	static const char label[] = "a datagram of udaddy's";
	struct ibv_wc wc;

	for (int i = 0; i < COUNT; i++) {
		wc = connection_await(end->recv_cq, IBV_WC_SUCCESS, label);
		check_field(label, "byte_len", wc.byte_len, RECEIVED_SIZE);
		check_field(label, "imm_data", be32toh(wc.imm_data), wc.src_qp);
	}
	return wc;
}

static void
send_datagrams(struct endpoint *end, struct rdma_ud_param *to)
{
	struct backend_ah ah = backend_create_ah(end->pd, &to->ah_attr);
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.imm_data = htobe32(backend_qp_num(end->qp)),
		.wr.ud = {ah.for_wr, to->qp_num, to->qkey},
	};

	for (int i = 0; i < COUNT; i++) {
		endpoint_post_send(end, wr, end->memory + RECEIVED_SIZE, SIZE);
		connection_await(end->send_cq, IBV_WC_SUCCESS, "a datagram to udaddy");
	}
	backend_destroy_ah(ah);
}

static void
be_client(struct endpoint *end, const struct side *side)
{
	struct backend_event found;

	control_barrier();
	endpoint_resolve(end, side);
	expect_datagrams(end);
	backend_connect(end->id, &(struct rdma_conn_param){0});
	found = endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
	send_datagrams(end, &found.ud);
	check_field("udaddy's reply", "src_qp", receive_datagrams(end).src_qp, found.ud.qp_num);
}

static void
be_server(struct endpoint *end, const struct side *side)
{
	struct rdma_ud_param client = {.qkey = RDMA_UDP_QKEY};
	struct ibv_wc wc;

	endpoint_listen(end, side);
	control_barrier();
	endpoint_take_request(end);
	expect_datagrams(end);
	backend_accept(end->id, &(struct rdma_conn_param){0});
	wc = receive_datagrams(end);
	client.ah_attr = backend_ah_attr_from_wc(&wc, (struct ibv_grh *)end->memory);
	client.qp_num = wc.src_qp;
	send_datagrams(end, &client);
}

static void
run(const struct side *side, const struct test_case *test)
{
	struct endpoint end;

	(void)test;
	if (!side->leads) {
		command_meet(side, "udaddy -b $self", GUEST_LISTENS, "udaddy -s $peer");
		return;
	}
	endpoint_open(&end, RDMA_PS_UDP);
	(side->requester ? be_client : be_server)(&end, side);
	control_barrier();
	endpoint_close(&end);
}

static const struct test_case cases[] = {
	{"exchange", run},
};

const struct suite udaddy_suite = {"udaddy", cases, COUNT_OF(cases)};
