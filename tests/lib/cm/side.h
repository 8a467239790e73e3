/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_LIB_CM_SIDE_H
#define TESTS_LIB_CM_SIDE_H

/* Two nodes with a connection manager each, and the steps of connecting them. */

#include "sim/endpoint.h"

/* Criterion's assertions are too slow to pass by the million. */
#define MUST(call)                                                           \
	do {                                                                 \
		if ((call) != 0)                                             \
			cr_assert_fail("%s: %s", #call, prdma_last_error()); \
	} while (0)

/* The longest runs are made whole without a sanitizer, and this much shorter with one. */
#if defined(TEST_WITH_ASAN) || defined(TEST_WITH_TSAN)
#define SHORTENED 8
#else
#define SHORTENED 1
#endif

#define SERVER_IP "192.0.2.2"
#define RESPONSE_TIME (UINT64_C(4096) << 20)
#define TIME_WAIT (UINT64_C(4096) << 17)

enum {
	SERVER_PORT = 7174 /* as in Soft-RoCE's captures */
};

struct side {
	struct endpoint end;
	struct prdma_cm_channel *channel;
	struct prdma_cm_id *id;
	bool moves_qp; /* itself, as librdmacm does */
};

extern struct side client, server;
extern struct prdma_cm_id *server_listener;

void side_open(struct side *side, const char *devargs);
/* Opens both, and has the server listen on RDMA_PS_TCP at every address. */
void sides_open_with(const char *client_devargs, const char *server_devargs);
void sides_open(void);
void sides_stop(void);

/* The last four results last. */
const struct sockaddr *address_of(const char *ip, uint16_t port);
struct prdma_cm_id *side_new_id(struct side *side, enum rdma_port_space ps);
struct prdma_cm_id *side_listen(struct side *side, enum rdma_port_space ps, const char *ip,
				uint16_t port, unsigned int backlog);

/* Runs the network until an event comes, which lasts until the next call. */
const struct prdma_cm_event *side_await(struct side *side, enum rdma_cm_event_type type);
#define side_expect(side, type) side_await(side, RDMA_CM_EVENT_##type)
#define side_expect_end(side, type, status, words) \
	expect_ending(side_expect(side, type), status, words)
void expect_ending(const struct prdma_cm_event *event, int status, const char *words);
void side_expect_nothing(struct side *side);

/* Gives the side a new id, resolved, and a QP. */
void side_resolve(struct side *side, enum rdma_port_space ps, const char *ip, uint16_t port);
void side_give_qp(struct side *side, enum rdma_port_space ps);
/* "param" may be NULL. These fill in the QP's number. */
void side_connect(struct side *side, const struct rdma_conn_param *param);
void side_accept(struct side *side, const struct rdma_conn_param *param);
/* Takes a CONNECT_REQUEST, and gives its id a QP. */
const struct prdma_cm_event *side_take_request(struct side *side, enum rdma_port_space ps);
/* Takes the answer to a connect, and leaves the connection established at this end. */
const struct prdma_cm_event *side_take_response(struct side *side);
/* Destroys the id and the QP, if it has them. */
void side_clear(struct side *side);

/* From nothing to the server's holding a request, and to both being established. */
void sides_request(void);
void sides_connect_to(const char *ip);
void sides_connect(void);
/* The rest of that, after the client has connected. */
void sides_finish_connecting(const struct rdma_conn_param *accepted);
/* A SEND, a WRITE and a READ arrive, each way. */
void sides_expect_traffic(void);
/* Waits out every timer. No event comes, and no connection is left. */
void sides_expect_rest(void);

uint64_t side_stat(const struct side *side, const char *name);
struct ibv_qp_attr side_qp_attr(const struct side *side);
struct prdma_cm_route route_of(struct prdma_cm_id *id);

#define expect_cm_stat(side, name, value)                                                  \
	cr_assert_eq(side_stat(side, name), (uint64_t)(value), "%s is %lu, not %lu", name, \
		     side_stat(side, name), (uint64_t)(value))

#endif /* TESTS_LIB_CM_SIDE_H */
