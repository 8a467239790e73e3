/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <rte_mbuf.h>

#include "common/failure.h"
#include "common/traffic.h"
#include "testrdma/command.h"
#include "testrdma/named_qp.h"
#include "testrdma/session.h"

#define DUMP_WIDTH 16
#define RECEIVE_BURST 32
/* After a message, "receive" polls the lane itself for so long. */
#define EAGER_SECONDS 0.05

static int
check_range(uint64_t offset, uint64_t size)
{
	if (offset + size > NAMED_QP_BUFFER_SIZE)
		return fail("%" PRIu64 " bytes at offset %" PRIu64 " do not fit the buffer of %d",
			    size, offset, NAMED_QP_BUFFER_SIZE);
	return 0;
}

static struct ibv_sge
buffer_sge(const struct named_qp *qp, const void *start, uint32_t size)
{
	return (struct ibv_sge){qp->address + RTE_PTR_DIFF(start, qp->buffer), size,
				prdma_mr_lkey(qp->mr)};
}

/* The queues would take more, but the CQ would not hold the completions until they are polled. */
static int
check_room(const struct named_qp *qp)
{
	/* A queue that fills itself needs the rest, and one more for its flush. */
	uint32_t room = qp->receives == RECEIVES_POSTED ? prdma_cq_size(qp->ep.cq) :
							  ENDPOINT_SEND_DEPTH - 1;

	if (qp->outstanding >= room)
		return fail("%s has too many requests outstanding: \"poll\" for some", qp->name);
	return 0;
}

static int
submit_recv(struct named_qp *qp, struct ibv_sge *sge)
{
	struct ibv_recv_wr wr = {.wr_id = qp->requests + 1, .sg_list = sge, .num_sge = 1};

	if (check_room(qp) < 0 || check_prdma(prdma_post_recv(qp->ep.qp, &wr, NULL)) < 0)
		return -1;
	qp->requests++;
	qp->outstanding++;
	return 0;
}

static int
submit_send(struct named_qp *qp, struct ibv_send_wr *wr)
{
	wr->wr_id = qp->requests + 1;
	wr->num_sge = 1;
	if (qp->ep.ah != NULL) {
		wr->wr.ud.ah = prdma_ah_for_wr(qp->ep.ah);
		wr->wr.ud.remote_qpn = qp->ep.peer_qp_num;
		wr->wr.ud.remote_qkey = qp->ep.qkey;
	}
	wr->send_flags |= IBV_SEND_SIGNALED;
	if (check_room(qp) < 0 || check_prdma(prdma_post_send(qp->ep.qp, wr, NULL)) < 0)
		return -1;
	qp->requests++;
	qp->outstanding++;
	return 0;
}

static bool
was_posted(const struct ibv_wc *wc)
{
	return wc->wr_id != 0 && prdma_wc_mbuf(wc) == NULL;
}

/* A message that came as an mbuf is copied to the start of the buffer, where it can be shown. */
static void
take_completion(struct named_qp *qp, const struct ibv_wc *wc, bool keep_data)
{
	struct rte_mbuf *mbuf = prdma_wc_mbuf(wc);
	uint8_t *to = qp->buffer;

	qp->outstanding -= was_posted(wc);
	for (const struct rte_mbuf *part = mbuf; part != NULL && keep_data; part = part->next)
		to = mempcpy(to, rte_pktmbuf_mtod(part, void *), part->data_len);
	rte_pktmbuf_free(mbuf);
}
static_assert(ENDPOINT_MBUF_SEGMENTS * 4096 <= NAMED_QP_BUFFER_SIZE, "any chain fits the buffer");

static int
await_completion(struct named_qp *qp, double deadline, struct ibv_wc *wc)
{
	do {
		int count = prdma_poll_cq(qp->ep.cq, 1, wc);

		if (count < 0)
			return fail("the CQ of %s overran", qp->name);
		if (count > 0) {
			take_completion(qp, wc, true);
			return 0;
		}
	} while (session_wait_until(deadline));
	return fail("no completion came on %s", qp->name);
}

static int
post_recv(const struct args *args)
{
	struct named_qp *qp = arg(args, "QP").qp;
	uint64_t offset = arg(args, "offset").integer;
	uint64_t size =
		arg_given(args, "size") ? arg(args, "size").integer : NAMED_QP_BUFFER_SIZE - offset;
	struct ibv_sge sge = buffer_sge(qp, qp->buffer + offset, size);

	return check_range(offset, size) < 0 ? -1 : submit_recv(qp, &sge);
}

static bool
names_remote_memory(const struct traffic_op_info *op)
{
	return op->opcode != IBV_WR_SEND && op->opcode != IBV_WR_SEND_WITH_IMM;
}

static int
check_options_apply(const struct args *args, const struct traffic_op_info *op)
{
	const struct {
		const char *name;
		bool applies;
	} options[] = {
		{"size", !op->atomic},
		{"peer-offset", names_remote_memory(op)},
		{"rkey", names_remote_memory(op)},
		{"imm", op->has_immediate},
		{"add", op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD},
		{"compare", op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP},
		{"swap", op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP},
	};

	for (size_t i = 0; i < RTE_DIM(options); i++)
		if (!options[i].applies && arg_given(args, options[i].name))
			return fail("%s does not apply to %s", options[i].name, op->name);
	return 0;
}

/* The range and the key are left for the peer to judge, so that its checks can be tried. */
static int
set_remote_address(struct ibv_send_wr *wr, const struct args *args,
		   const struct traffic_op_info *op)
{
	const struct named_qp *qp = arg(args, "QP").qp;
	uint64_t addr = rte_be_to_cpu_64(qp->peer_key.addr) + arg(args, "peer-offset").integer;
	uint32_t rkey = arg_given(args, "rkey") ? arg(args, "rkey").integer :
						  rte_be_to_cpu_32(qp->peer_key.rkey);

	if (qp->peer_key.size == 0 && !arg_given(args, "rkey"))
		return fail(
			"%s does not know its peer's buffer: connect, and \"exchange\" if remote",
			qp->name);
	if (op->atomic) {
		wr->wr.atomic.remote_addr = addr;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add =
			arg(args, op->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? "compare" : "add")
				.integer;
		wr->wr.atomic.swap = arg(args, "swap").integer;
	} else {
		wr->wr.rdma.remote_addr = addr;
		wr->wr.rdma.rkey = rkey;
	}
	return 0;
}

static int
post(const struct args *args)
{
	const struct traffic_op_info *op = &traffic_ops[arg(args, "OPERATION").integer];
	uint64_t size = op->atomic ? TRAFFIC_ATOMIC_SIZE : arg(args, "size").integer;
	uint64_t offset = arg(args, "offset").integer;
	struct named_qp *qp = arg(args, "QP").qp;
	struct ibv_sge sge = buffer_sge(qp, qp->buffer + offset, size);
	struct ibv_send_wr wr = {
		.sg_list = &sge,
		.opcode = op->opcode,
		.imm_data = rte_cpu_to_be_32(arg(args, "imm").integer),
	};

	if (qp->ep.type == IBV_QPT_UD && names_remote_memory(op))
		return fail("%s is UD, which has no %s", qp->name, op->name);
	if (check_options_apply(args, op) < 0 || check_range(offset, size) < 0 ||
	    (names_remote_memory(op) && set_remote_address(&wr, args, op) < 0))
		return -1;
	return submit_send(qp, &wr);
}

static const char *
completion_name(enum ibv_wc_opcode opcode)
{
	static const char *const names[] = {
		[IBV_WC_SEND] = "send",
		[IBV_WC_RDMA_WRITE] = "write",
		[IBV_WC_RDMA_READ] = "read",
		[IBV_WC_COMP_SWAP] = "cmp-swap",
		[IBV_WC_FETCH_ADD] = "fetch-add",
		[IBV_WC_RECV] = "recv",
		[IBV_WC_RECV_RDMA_WITH_IMM] = "recv of write",
	};

	return opcode < RTE_DIM(names) && names[opcode] != NULL ? names[opcode] : "other";
}

static void
show_completion(const struct named_qp *qp, const struct ibv_wc *wc)
{
	if (was_posted(wc))
		printf("%s: request %" PRIu64 " ", qp->name, wc->wr_id);
	else
		printf("%s: %s ", qp->name, prdma_wc_mbuf(wc) != NULL ? "mbuf" : "refill");
	fputs(prdma_wc_status_str(wc->status), stdout);
	if (wc->status == IBV_WC_SUCCESS) {
		printf(", %s", completion_name(wc->opcode));
		if (wc->opcode != IBV_WC_SEND && wc->opcode != IBV_WC_RDMA_WRITE)
			printf(", %u bytes", wc->byte_len);
		if (wc->wc_flags & IBV_WC_WITH_IMM)
			printf(", imm %#x", rte_be_to_cpu_32(wc->imm_data));
	}
	putchar('\n');
}

static const enum ibv_wc_status rc_statuses[] = {
	IBV_WC_SUCCESS,	      IBV_WC_WR_FLUSH_ERR,    IBV_WC_LOC_LEN_ERR,
	IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_PROT_ERR,    IBV_WC_LOC_ACCESS_ERR,
	IBV_WC_BAD_RESP_ERR,  IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR,
	IBV_WC_REM_OP_ERR,    IBV_WC_RETRY_EXC_ERR,   IBV_WC_RNR_RETRY_EXC_ERR,
};

static const char *
status_choice(unsigned int index)
{
	return index < RTE_DIM(rc_statuses) ? prdma_wc_status_str(rc_statuses[index]) : NULL;
}

static int
poll_qp(const struct args *args)
{
	double deadline = monotonic_seconds() + arg(args, "seconds").real;
	enum ibv_wc_status expected = rc_statuses[arg(args, "status").integer];
	struct named_qp *qp = arg(args, "QP").qp;
	struct ibv_wc wc;

	for (uint64_t left = arg(args, "count").integer; left > 0; left--) {
		if (qp->outstanding == 0 && qp->receives == RECEIVES_POSTED)
			return fail("%s has no request outstanding", qp->name);
		if (await_completion(qp, deadline, &wc) < 0)
			return -1;
		show_completion(qp, &wc);
		if (wc.status == expected)
			continue;
		if (expected == IBV_WC_SUCCESS)
			return endpoint_fail(&qp->ep, wc.status);
		return fail("the status is %s, not %s", prdma_wc_status_str(wc.status),
			    prdma_wc_status_str(expected));
	}
	return 0;
}

struct tally {
	uint64_t messages;
	uint64_t bytes;
	uint64_t immediates;
	uint64_t breaks; /* immediates that are not the one before and 1 */
	uint32_t first;
	uint32_t last;
};

static void
count_message(struct tally *tally, const struct ibv_wc *wc)
{
	uint32_t immediate = rte_be_to_cpu_32(wc->imm_data);

	tally->messages++;
	tally->bytes += wc->byte_len;
	if ((wc->wc_flags & IBV_WC_WITH_IMM) == 0)
		return;
	if (tally->immediates++ == 0)
		tally->first = immediate;
	else
		tally->breaks += immediate != tally->last + 1;
	tally->last = immediate;
}

/* Returns how many completions it took. */
static int
receive_burst(struct named_qp *qp, uint64_t wanted, struct tally *tally)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;
	struct ibv_wc wc[RECEIVE_BURST];
	int count = prdma_poll_cq(qp->ep.cq, RTE_MIN(wanted, RTE_DIM(wc)), wc);

	for (int i = 0; i < count; i++) {
		take_completion(qp, &wc[i], i == count - 1);
		if (status == IBV_WC_SUCCESS)
			status = wc[i].status;
		if (wc[i].status == IBV_WC_SUCCESS && !was_posted(&wc[i]))
			count_message(tally, &wc[i]);
	}
	if (count < 0)
		return fail("the CQ of %s overran", qp->name);
	return status == IBV_WC_SUCCESS ? count : endpoint_fail(&qp->ep, status);
}

static int
receive_stream(const struct args *args)
{
	uint64_t wanted = arg_given(args, "count") ? arg(args, "count").integer : UINT64_MAX;
	double now = monotonic_seconds(), eager_until = 0, seconds = arg(args, "seconds").real;
	double deadline = seconds != 0 ? now + seconds : INFINITY;
	struct named_qp *qp = arg(args, "QP").qp;
	struct tally tally = {0};
	int count;

	if (qp->receives == RECEIVES_POSTED)
		return fail("%s has posted receives: create it with \"receives refill\" or mbufs",
			    qp->name);
	if (endpoint_state(&qp->ep) == IBV_QPS_RESET)
		return fail("%s is not connected: see \"help connect\"", qp->name);
	do {
		if (now < eager_until)
			prdma_poll_lane(qp->ep.dev, qp->ep.lane);
		else
			session_wait();
		count = receive_burst(qp, wanted - tally.messages, &tally);
		now = monotonic_seconds();
		if (count > 0)
			eager_until = now + EAGER_SECONDS;
	} while (count >= 0 && tally.messages < wanted && now < deadline && session_signal() == 0);

	printf("%s: %" PRIu64 " messages, %" PRIu64 " bytes", qp->name, tally.messages,
	       tally.bytes);
	if (tally.immediates != 0)
		printf(", imm %#x to %#x with %" PRIu64 " out of sequence", tally.first, tally.last,
		       tally.breaks);
	putchar('\n');
	if (count >= 0 && arg_given(args, "count") && tally.messages < wanted)
		return fail("only %" PRIu64 " of %" PRIu64 " came: try \"why\"", tally.messages,
			    wanted);
	return count < 0 ? -1 : 0;
}

static int
exchange(const struct args *args)
{
	double deadline = monotonic_seconds() + arg(args, "seconds").real;
	struct named_qp *qp = arg(args, "QP").qp;
	struct buffer_key own_key = named_qp_key(qp);
	struct ibv_sge inbox = buffer_sge(qp, &qp->key_inbox, sizeof(qp->key_inbox));
	struct ibv_sge outbox = {(uintptr_t)&own_key, sizeof(own_key)};
	struct ibv_send_wr wr = {
		.sg_list = &outbox,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_INLINE,
	};
	struct ibv_wc wc;

	if (qp->local_peer != NULL)
		return 0;
	qp->key_inbox = (struct buffer_key){0};
	if (named_qp_check_idle(qp) < 0 || submit_recv(qp, &inbox) < 0 || submit_send(qp, &wr) < 0)
		return -1;
	while (qp->outstanding > 0) {
		if (await_completion(qp, deadline, &wc) < 0)
			return fail("%s: the peer must run \"exchange\" too", failure_reason());
		if (wc.status != IBV_WC_SUCCESS)
			return endpoint_fail(&qp->ep, wc.status);
	}
	if (qp->key_inbox.size != own_key.size)
		return fail("the peer sent something other than its buffer's key");
	qp->peer_key = qp->key_inbox;
	return 0;
}

static int
set_buffer(const struct args *args)
{
	const char *text = arg(args, "TEXT").text;
	uint64_t offset = arg(args, "offset").integer;

	if (check_range(offset, strlen(text)) < 0)
		return -1;
	memcpy(arg(args, "QP").qp->buffer + offset, text, strlen(text));
	return 0;
}

static int
show_buffer(const struct args *args)
{
	const uint8_t *buffer = arg(args, "QP").qp->buffer;
	size_t offset = arg(args, "offset").integer, size = arg(args, "size").integer;

	if (check_range(offset, size) < 0)
		return -1;
	for (size_t row = offset; row < offset + size; row += DUMP_WIDTH) {
		size_t count = RTE_MIN(offset + size - row, (size_t)DUMP_WIDTH);
		char text[DUMP_WIDTH + 1] = "";

		printf("%06zx ", row);
		for (size_t i = 0; i < count; i++) {
			printf(" %02x", buffer[row + i]);
			text[i] = isprint(buffer[row + i]) ? buffer[row + i] : '.';
		}
		printf("%*s  %s\n", (int)(DUMP_WIDTH - count) * 3, "", text);
	}
	return 0;
}

static const struct param_type status_type = {"STATUS", parse_choice, status_choice};

/* clang-format off */
#define OFFSET {"offset", &integer_type, "where in the QP's buffer", "0", 0, NAMED_QP_BUFFER_SIZE}
#define SIZE(help, fallback) {"size", &integer_type, help, fallback, 0, NAMED_QP_BUFFER_SIZE}

static const struct command commands[] = {
	{"post recv", post_recv, "Post a receive", {
		QP,
		SIZE("in bytes, if not the rest of the buffer", NULL),
		OFFSET,
	}},
	{"post", post, "Post one signalled operation", {
		{"OPERATION", &operation_type},
		QP,
		SIZE("in bytes", "64"),
		OFFSET,
		{"peer-offset", &integer_type, "where in the peer's buffer", "0"},
		{"rkey", &integer_type, "a key other than the peer buffer's", .most = UINT32_MAX},
		{"imm", &integer_type, "the immediate data", "0", 0, UINT32_MAX},
		{"add", &integer_type, "what fetch-add adds", "1"},
		{"compare", &integer_type, "what cmp-swap expects", "0"},
		{"swap", &integer_type, "what cmp-swap stores", "0"},
	}},
	{"poll", poll_qp, "Wait for completions and show them", {
		QP,
		{"count", &integer_type, "how many", "1", 1, UINT32_MAX},
		{"status", &status_type, "fail on any other", "SUCCESS"},
		PATIENCE,
	}},
	{"receive", receive_stream, "Count what comes to a QP whose queue fills itself", {
		QP,
		{"count", &integer_type, "how many messages, if not all", .least = 1},
		{"seconds", &real_type, "when to stop; 0 is at Ctrl-C", "10", 0, 1e6},
	}},
	{"exchange", exchange, "Swap buffer addresses and keys with a remote peer", {QP, PATIENCE}},
	{"set buffer", set_buffer, "Put a word into a QP's buffer", {
		QP,
		{"TEXT", &text_type, "the bytes to store"},
		OFFSET,
	}},
	{"show buffer", show_buffer, "Dump a part of a QP's buffer", {
		QP,
		SIZE("in bytes", "64"),
		OFFSET,
	}},
	{NULL},
};
/* clang-format on */

const struct topic post_topic = {"Single operations", commands};
