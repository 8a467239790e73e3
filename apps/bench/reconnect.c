/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * An ordinary program, for compare.py. Again and again, one process connects to another, sends it a
 * count, and disconnects. Both sleep while they wait. It prints the mean time of that in us.
 */

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/rdma_verbs.h>

#include "bench/plain.h"
#include "bench/plain_pair.h"
#include "common/clock.h"
#include "common/failure.h"
#include "common/parse.h"

#define LAST_MESSAGE UINT64_MAX

/* Each of the last two handles one connection. They return the count that they received. */
struct way {
	const char *name;
	void (*listen)(void);
	uint64_t (*serve)(void);
	uint64_t (*call)(uint64_t count);
};

static struct sockaddr_in address = {.sin_family = AF_INET};

static void
by_hand_open(struct plain_qp *end)
{
	plain_qp_create(end, PLAIN_RC, plain_cq_create(1, true));
	plain_qp_post_recv(end, end->buffer, sizeof(uint64_t));
	plain_qp_connect_to_peer(end);
}

static uint64_t
by_hand_close(struct plain_qp *end)
{
	const uint64_t count = *(uint64_t *)end->buffer;

	plain_qp_destroy(end);
	return count;
}

static uint64_t
by_hand_serve(void)
{
	struct plain_qp end;

	by_hand_open(&end);
	plain_cq_wait(end.cq);
	plain_qp_post(&end, IBV_WR_SEND, end.buffer, sizeof(uint64_t));
	plain_cq_wait(end.cq);
	return by_hand_close(&end);
}

static uint64_t
by_hand_call(uint64_t count)
{
	struct plain_qp end;
	uint64_t *out;

	by_hand_open(&end);
	out = (uint64_t *)end.buffer + 1;
	*out = count;
	plain_qp_post(&end, IBV_WR_SEND, out, sizeof(*out));
	plain_cq_wait(end.cq);
	plain_cq_wait(end.cq);
	return by_hand_close(&end);
}

static struct rdma_cm_id *cm_listener;
static struct {
	uint64_t in, out;
} cm_slots;

static struct rdma_cm_id *
cm_endpoint(int flags)
{
	struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}, .sq_sig_all = 1};
	struct rdma_addrinfo info = {
		.ai_flags = flags,
		.ai_family = AF_INET,
		.ai_qp_type = IBV_QPT_RC,
		.ai_port_space = RDMA_PS_TCP,
	};
	struct rdma_cm_id *id;

	*(flags & RAI_PASSIVE ? &info.ai_src_addr : &info.ai_dst_addr) =
		(struct sockaddr *)&address;
	*(flags & RAI_PASSIVE ? &info.ai_src_len : &info.ai_dst_len) = sizeof(address);
	check(rdma_create_ep(&id, &info, NULL, &init), "create an endpoint");
	return id;
}

static void
cm_listen(void)
{
	cm_listener = cm_endpoint(RAI_PASSIVE);
	check(rdma_listen(cm_listener, 1), "listen");
	address.sin_port = rdma_get_src_port(cm_listener);
}

static struct ibv_mr *
cm_post_recv(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = made(rdma_reg_msgs(id, &cm_slots, sizeof(cm_slots)), "register");

	check(rdma_post_recv(id, NULL, &cm_slots.in, sizeof(cm_slots.in), mr), "post a receive");
	return mr;
}

static void
cm_send(struct rdma_cm_id *id, struct ibv_mr *mr, uint64_t count)
{
	struct ibv_wc wc;

	cm_slots.out = count;
	check(rdma_post_send(id, NULL, &cm_slots.out, sizeof(count), mr, 0), "post a SEND");
	if (rdma_get_send_comp(id, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "a SEND failed");
}

static void
cm_receive(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	if (rdma_get_recv_comp(id, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "a receive failed");
}

static uint64_t
cm_close(struct rdma_cm_id *id, struct ibv_mr *mr)
{
	check(rdma_disconnect(id), "disconnect");
	check(rdma_dereg_mr(mr), "deregister");
	rdma_destroy_ep(id);
	return cm_slots.in;
}

static uint64_t
cm_serve(void)
{
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	check(rdma_get_request(cm_listener, &id), "get a request");
	mr = cm_post_recv(id);
	check(rdma_accept(id, NULL), "accept");
	cm_receive(id);
	cm_send(id, mr, cm_slots.in);
	return cm_close(id, mr);
}

static uint64_t
cm_call(uint64_t count)
{
	struct rdma_cm_id *id = cm_endpoint(0);
	struct ibv_mr *mr = cm_post_recv(id);

	check(rdma_connect(id, NULL), "connect");
	cm_send(id, mr, count);
	cm_receive(id);
	return cm_close(id, mr);
}

static int tcp_listener;

static void
tcp_listen(void)
{
	socklen_t length = sizeof(address);

	tcp_listener = socket(AF_INET, SOCK_STREAM, 0);
	if (tcp_listener < 0 || bind(tcp_listener, (struct sockaddr *)&address, length) != 0 ||
	    listen(tcp_listener, 1) != 0 ||
	    getsockname(tcp_listener, (struct sockaddr *)&address, &length) != 0)
		err(EXIT_FAILURE, "cannot listen");
}

static uint64_t
tcp_serve(void)
{
	const int fd = accept(tcp_listener, NULL, NULL);
	uint64_t count;

	if (fd < 0 || recv(fd, &count, sizeof(count), MSG_WAITALL) != sizeof(count) ||
	    write(fd, &count, sizeof(count)) != sizeof(count))
		err(EXIT_FAILURE, "cannot serve a connection");
	close(fd);
	return count;
}

static uint64_t
tcp_call(uint64_t count)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);
	uint64_t answer;

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0 ||
	    write(fd, &count, sizeof(count)) != sizeof(count) ||
	    recv(fd, &answer, sizeof(answer), MSG_WAITALL) != sizeof(answer))
		err(EXIT_FAILURE, "cannot use a connection");
	close(fd);
	return answer;
}

static const struct way ways[] = {
	{"hand", NULL, by_hand_serve, by_hand_call},
	{"cm", cm_listen, cm_serve, cm_call},
	{"tcp", tcp_listen, tcp_serve, tcp_call},
};

static void
call(const struct way *way, uint64_t count)
{
	if (way->call(count) != count)
		errx(EXIT_FAILURE, "the answer is not what was sent");
}

static void
run_client(const struct way *way, double seconds)
{
	uint64_t count = 0;
	double start, elapsed;

	peer_read(&address, sizeof(address));
	call(way, count); /* This one opens the device. */
	start = monotonic_seconds();
	do {
		call(way, ++count);
		elapsed = monotonic_seconds() - start;
	} while (elapsed < seconds);
	call(way, LAST_MESSAGE);
	printf("%f\n", elapsed / count * 1e6);
}

static void
run_server(const struct way *way)
{
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	if (way->listen != NULL)
		way->listen();
	peer_write(&address, sizeof(address));
	while (way->serve() != LAST_MESSAGE)
		continue;
}

int
main(int argc, char **argv)
{
	const struct way *way = ways;
	const char *name = way->name;
	double seconds = 1;
	const struct setting settings[] = {
		{"--way", .text = &name},
		{"--seconds", .real = {&seconds, 0.001, 1000}},
		{0},
	};
	bool is_server;

	if (parse_only_options(argc, argv, settings) < 0)
		return failure_report();
	while (strcmp(way->name, name) != 0)
		if (++way == ways + RTE_DIM(ways))
			errx(EXIT_FAILURE, "--way must be hand, cm or tcp");

	is_server = peer_fork();
	peer_pin(is_server);
	if (is_server)
		run_server(way);
	else
		run_client(way, seconds);
	peer_finish();
	return EXIT_SUCCESS;
}
