/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The connection managers of the two sides, call by call. The requester connects. */

#include <string.h>

#include <infiniband/umad_cm.h>

#include "address.h"
#include "case.h"
#include "control.h"
#include "endpoint.h"
#include "frame.h"

/* The room for private data in each message. */
enum {
	REQ_DATA = 56,
	REP_DATA = 196,
	REJ_DATA = 148,
	SIDR_REQ_DATA = 180,
	SIDR_REP_DATA = 136,
};

enum {
	REJ_NO_LISTENER = 8,
	REJ_BY_PROGRAM = 28,
	SIDR_NO_LISTENER = 1,
	SIDR_BY_PROGRAM = 2,
};

#define READS 32
#define READ_SIZE (ENDPOINT_BYTES / 2 / READS)
#define TIMEOUT_537_MS 17

/* All differ, so that none can pass for another. rxe rounds a depth up to a power of two. */
static const struct rdma_conn_param request = {
	.private_data_len = REQ_DATA,
	.responder_resources = 4,
	.initiator_depth = 16,
	.retry_count = 6,
	.rnr_retry_count = 5,
};
static const struct rdma_conn_param response = {
	.private_data_len = REP_DATA,
	.responder_resources = 8,
	.initiator_depth = 2,
	.rnr_retry_count = 3,
};

static const uint8_t *
private_data(uint8_t length)
{
	static uint8_t data[UINT8_MAX];

	for (unsigned int i = 0; i < length; i++)
		data[i] = length - i;
	return data;
}

static void
check_private_data(const struct backend_event *event, uint8_t length)
{
	const char *label = backend_event_str(event->type);

	check_field(label, "private_data_len", event->conn.private_data_len, length);
	CHECK(memcmp(event->private_data, private_data(length), length) == 0,
	      "%s: the private data differs", label);
}

static void
say(void (*call)(struct backend_id *, struct rdma_conn_param *), struct endpoint *end,
    struct rdma_conn_param param)
{
	param.private_data = private_data(param.private_data_len);
	call(end->id, &param);
}

/* An event gives the peer's parameters as they apply to this end. */
static void
check_offer(const struct backend_event *event, const struct rdma_conn_param *said)
{
	const char *label = backend_event_str(event->type);

	check_private_data(event, said->private_data_len);
	check_field(label, "responder_resources", event->conn.responder_resources,
		    said->initiator_depth);
	check_field(label, "initiator_depth", event->conn.initiator_depth,
		    said->responder_resources);
	check_field(label, "retry_count", event->conn.retry_count, said->retry_count);
	check_field(label, "rnr_retry_count", event->conn.rnr_retry_count, said->rnr_retry_count);
}

static void
check_qp(const struct side *side, struct endpoint *end)
{
	struct ibv_qp_attr attr = backend_query_qp(end->qp);
	uint8_t depths[] = {response.initiator_depth, response.responder_resources};

	check_field("the QP", "qp_state", attr.qp_state, IBV_QPS_RTS);
	check_field("the QP", "path_mtu", attr.path_mtu, IBV_MTU_4096);
	check_field("the QP", "max_rd_atomic", attr.max_rd_atomic, depths[side->requester]);
	check_field("the QP", "max_dest_rd_atomic", attr.max_dest_rd_atomic,
		    depths[!side->requester]);
	check_field("the QP", "retry_cnt", attr.retry_cnt, request.retry_count);
	check_field("the QP", "rnr_retry", attr.rnr_retry,
		    (side->requester ? response : request).rnr_retry_count);
}

static void
check_addresses(struct endpoint *end)
{
	union socket_address own, peers, told;

	backend_id_addresses(end->id, &own.storage, &peers.storage);
	control_exchange(&own, &told, sizeof(own));
	CHECK(address_same(&peers, &told), "the id has another address or port for its peer");
}

/* Each side READs the other's first half into its own second, with more requests than fit. */
static void
read_both_ways(const struct side *side, struct endpoint *end)
{
	struct ibv_send_wr mine = {.opcode = IBV_WR_RDMA_READ}, wr;
	uint8_t *copy = end->memory + ENDPOINT_BYTES / 2;

	mine.wr.rdma.remote_addr = (uintptr_t)end->memory;
	mine.wr.rdma.rkey = end->mr.rkey;
	for (size_t i = 0; i < ENDPOINT_BYTES / 2; i++)
		end->memory[i] = i % 251 + side->requester;
	control_exchange(&mine, &wr, sizeof(wr));
	for (size_t i = 0; i < READS; i++, wr.wr.rdma.remote_addr += READ_SIZE)
		endpoint_post_send(end, wr, copy + i * READ_SIZE, READ_SIZE);
	for (size_t i = 0; i < READS; i++)
		connection_await(end->send_cq, IBV_WC_SUCCESS, "a READ");
	for (size_t i = 0; i < ENDPOINT_BYTES / 2; i++)
		CHECK(copy[i] == i % 251 + !side->requester, "byte %zu was read wrongly", i);
	control_barrier();
}

/* Returns with the requester ready to connect, and the other side listening. */
static void
prepare(struct endpoint *end, const struct side *side, enum rdma_port_space ps)
{
	endpoint_open(end, ps);
	if (side->requester)
		endpoint_resolve(end, side);
	else
		endpoint_listen(end, side);
	control_barrier();
}

static void
finish(struct endpoint *end)
{
	struct backend_event event;

	control_barrier();
	while (backend_get_event(&event))
		CHECK(event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT, "one event too many: %s",
		      backend_event_str(event.type));
	endpoint_close(end);
}

static void
connect_and_use(const struct side *side, bool disconnects)
{
	struct backend_event event;
	struct endpoint end;

	prepare(&end, side, RDMA_PS_TCP);
	if (side->requester) {
		say(backend_connect, &end, request);
		event = endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
		check_offer(&event, &response);
	} else {
		event = endpoint_take_request(&end);
		check_offer(&event, &request);
		say(backend_accept, &end, response);
		endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
	}
	check_qp(side, &end);
	check_addresses(&end);
	endpoint_post_recv(&end, end.memory, 1);
	read_both_ways(side, &end);
	endpoint_disconnect(&end, disconnects);
	connection_await(end.recv_cq, IBV_WC_WR_FLUSH_ERR, "the flush of a receive");
	finish(&end);
}

static void
client_disconnects(const struct side *side, const struct test_case *test)
{
	(void)test;
	connect_and_use(side, side->requester);
}

static void
server_disconnects(const struct side *side, const struct test_case *test)
{
	(void)test;
	connect_and_use(side, !side->requester);
}

struct refusal {
	enum rdma_port_space ps;
	enum rdma_cm_event_type event;
	int no_listener;
	int by_program;
	uint8_t request_data;
	uint8_t answer_data;
};

static const struct refusal rej = {
	RDMA_PS_TCP, RDMA_CM_EVENT_REJECTED, REJ_NO_LISTENER, REJ_BY_PROGRAM, REQ_DATA, REJ_DATA,
};
static const struct refusal sidr_rej = {
	RDMA_PS_UDP,   RDMA_CM_EVENT_UNREACHABLE, SIDR_NO_LISTENER, SIDR_BY_PROGRAM, SIDR_REQ_DATA,
	SIDR_REP_DATA,
};

static void
no_listener(const struct side *side, const struct test_case *test)
{
	const struct refusal *refusal = test->data;
	struct endpoint end;

	endpoint_open(&end, refusal->ps);
	if (side->requester) {
		endpoint_resolve(&end, side);
		say(backend_connect, &end, request);
		endpoint_await(refusal->event, refusal->no_listener);
	}
	finish(&end);
}

static void
rejected(const struct side *side, const struct test_case *test)
{
	const struct refusal *refusal = test->data;
	struct backend_event event;
	struct endpoint end;

	prepare(&end, side, refusal->ps);
	if (side->requester) {
		say(backend_connect, &end,
		    (struct rdma_conn_param){.private_data_len = refusal->request_data});
		event = endpoint_await(refusal->event, refusal->by_program);
		check_private_data(&event, refusal->answer_data);
	} else {
		event = endpoint_take_request(&end);
		check_private_data(&event, refusal->request_data);
		backend_reject(end.id, private_data(refusal->answer_data), refusal->answer_data);
	}
	finish(&end);
}

static void
sidr_found(const struct side *side, const struct test_case *test)
{
	struct backend_event event;
	struct endpoint end;
	uint32_t qp_num;

	(void)test;
	prepare(&end, side, RDMA_PS_UDP);
	if (side->requester) {
		say(backend_connect, &end,
		    (struct rdma_conn_param){.private_data_len = SIDR_REQ_DATA});
		event = endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
		check_private_data(&event, SIDR_REP_DATA);
		control_receive(&qp_num, sizeof(qp_num));
		check_field("the answer", "qp_num", event.ud.qp_num, qp_num);
		check_field("the answer", "qkey", event.ud.qkey, RDMA_UDP_QKEY);
	} else {
		event = endpoint_take_request(&end);
		check_private_data(&event, SIDR_REQ_DATA);
		say(backend_accept, &end,
		    (struct rdma_conn_param){.private_data_len = SIDR_REP_DATA});
		qp_num = backend_qp_num(end.qp);
		control_send(&qp_num, sizeof(qp_num));
	}
	finish(&end);
}

static void
cross_off(void *awaited, bool sent, const uint8_t *frame, uint32_t length)
{
	(void)sent;
	if (frame_mad_attribute(frame, length) == *(uint16_t *)awaited)
		*(uint16_t *)awaited = 0;
}

/* prdma only: runs until a CM message of this kind has passed in either direction. */
static void
await_message(uint16_t attribute)
{
	backend_watch(cross_off, &attribute);
	while (attribute != 0)
		control_wait("the CM message %#x", attribute);
	backend_watch(NULL, NULL);
}

/* The request is repeated while the program thinks, and an MRA asks for patience. */
static void
slow_accept(const struct side *side, const struct test_case *test)
{
	struct endpoint end;

	(void)test;
	prepare(&end, side, RDMA_PS_TCP);
	if (side->requester && side->self.stack == STACK_PRDMA)
		backend_set_response_timeout(end.id, TIMEOUT_537_MS);
	if (side->requester)
		say(backend_connect, &end, request);
	else
		endpoint_take_request(&end);
	if (side->self.stack == STACK_PRDMA)
		await_message(UMAD_CM_ATTR_MRA);
	control_barrier();
	if (!side->requester)
		say(backend_accept, &end, response);
	endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
	control_barrier();
	endpoint_disconnect(&end, side->requester);
	finish(&end);
}

/* Goes on dropping what prdma sends until this many frames have been dropped in all. */
static void
await_drops(uint64_t count)
{
	while (backend_counter("drop_injected_tx") < count)
		control_wait("a frame to drop");
	backend_set_loss(0, 0);
}

/* prdma repeats its REQ and its DREQ by itself, and its RTU when Linux repeats the REP. */
static void
lost_messages(const struct side *side, const struct test_case *test)
{
	struct endpoint end;

	(void)test;
	prepare(&end, side, RDMA_PS_TCP);
	if (side->requester) {
		backend_set_response_timeout(end.id, TIMEOUT_537_MS);
		backend_set_loss(0, 100);
		say(backend_connect, &end, request);
		await_drops(1);
		await_message(UMAD_CM_ATTR_REP);
		backend_set_loss(0, 100);
		endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
		await_drops(2);
		control_barrier();
		backend_set_loss(0, 100);
		backend_disconnect(end.id);
		await_drops(3);
		endpoint_await(RDMA_CM_EVENT_DISCONNECTED, 0);
	} else {
		endpoint_take_request(&end);
		say(backend_accept, &end, response);
		endpoint_await(RDMA_CM_EVENT_ESTABLISHED, 0);
		control_barrier();
		endpoint_disconnect(&end, false);
	}
	finish(&end);
}

static const struct test_case cases[] = {
	{"client-disconnects", client_disconnects},
	{"server-disconnects", server_disconnects},
	{"no-listener", no_listener, .data = &rej},
	{"rejected", rejected, .data = &rej},
	{"sidr.found", sidr_found},
	{"sidr.no-listener", no_listener, .data = &sidr_rej},
	{"sidr.rejected", rejected, .data = &sidr_rej},
	{"slow-accept", slow_accept, .flags = CASE_NEEDS_PRDMA},
	{"lost-messages", lost_messages, .flags = CASE_ONLY_PRDMA_REQUESTS},
};

const struct suite cm_suite = {"cm", cases, COUNT_OF(cases)};
