/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"
#include "mailbox.h"

#define UNTOUCHED 0xa5

static uint8_t
byte_of(const struct message *message, uint32_t at)
{
	uint32_t seed = message->number * SLOT_BYTES + at;

	return (seed * seed + seed) * 2654435761u >> 24;
}

void
mailbox_open(struct mailbox *box, const struct side *side, enum ibv_qp_type type, bool shared)
{
	const size_t size = MAILBOX_SLOTS * sizeof(*box->slots);
	struct backend_qp_init init = {
		.type = type,
		.cap.max_send_wr = MAILBOX_SLOTS,
		.cap.max_recv_wr = shared ? 0 : MAILBOX_SLOTS,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = shared ? 0 : 1,
	};

	*box = (struct mailbox){.side = side, .type = type, .slots = malloc(size)};
	CHECK(box->slots != NULL, "out of memory");
	memset(box->slots, UNTOUCHED, size);
	box->pd = backend_alloc_pd();
	box->mr = backend_reg_mr(box->pd, box->slots, size, IBV_ACCESS_LOCAL_WRITE);
	box->send_cq = init.send_cq = backend_create_cq(MAILBOX_SLOTS);
	box->recv_cq = init.recv_cq = backend_create_cq(MAILBOX_SLOTS);
	if (shared)
		box->srq = init.srq = backend_create_srq(box->pd, MAILBOX_SLOTS, 1);
	for (unsigned int i = 0; i < MAILBOX_QPS; i++) {
		box->qps[i] = backend_create_qp(box->pd, &init);
		box->peer_qp_nums[i] = connection_pair(box->qps[i], side,
						       &(struct connection_params){.type = type});
	}
	/* Last, since rxe resolves the peer here: by now prdma has reported its groups. */
	if (type == IBV_QPT_UD) {
		struct ibv_ah_attr attr = connection_address(side, &side->peer.gid);

		box->peer = backend_create_ah(box->pd, &attr);
	}
}

void
mailbox_close(struct mailbox *box)
{
	struct ibv_wc wc;

	mailbox_flush(box);
	control_barrier();
	CHECK(!backend_poll_cq(box->recv_cq, &wc), "QP %u got %u bytes that it should not have",
	      wc.qp_num, wc.byte_len);
	for (unsigned int i = 0; i < MAILBOX_QPS; i++) {
		check_field("in the end", "a QP's state", backend_query_qp(box->qps[i]).qp_state,
			    IBV_QPS_RTS);
		backend_destroy_qp(box->qps[i]);
	}
	if (box->peer.handle != NULL)
		backend_destroy_ah(box->peer);
	if (box->srq != NULL)
		backend_destroy_srq(box->srq);
	backend_destroy_cq(box->recv_cq);
	backend_destroy_cq(box->send_cq);
	backend_dereg_mr(box->mr);
	backend_dealloc_pd(box->pd);
	free(box->slots);
}

static unsigned int
take_slot(struct mailbox *box)
{
	CHECK(box->slots_used < MAILBOX_SLOTS, "the case needs more than MAILBOX_SLOTS");
	return box->slots_used++;
}

void
mailbox_expect(struct mailbox *box, unsigned int qp, unsigned int count)
{
	while (count-- > 0) {
		unsigned int slot = take_slot(box);
		struct ibv_sge sge = {(uintptr_t)box->slots[slot], SLOT_BYTES, box->mr.lkey};
		struct ibv_recv_wr wr = {.wr_id = slot, .sg_list = &sge, .num_sge = 1};

		if (box->srq != NULL)
			backend_post_srq_recv(box->srq, &wr);
		else
			backend_post_recv(box->qps[qp], &wr);
	}
}

void
mailbox_send_to(struct mailbox *box, const struct message *message, struct backend_ah ah,
		uint32_t qp_num, uint32_t qkey)
{
	uint8_t *bytes = box->slots[take_slot(box)];
	struct ibv_sge sge = {(uintptr_t)bytes, message->length, box->mr.lkey};
	struct ibv_send_wr wr = {
		.wr_id = message->number,
		.sg_list = &sge,
		.num_sge = message->length > 0,
		.opcode = message->immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htonl(message->number),
		.wr.ud = {ah.for_wr, qp_num, qkey},
	};

	for (uint32_t at = 0; at < message->length; at++)
		bytes[at] = byte_of(message, at);
	backend_post_send(box->qps[message->from], &wr);
	box->sends_pending++;
}

void
mailbox_send(struct mailbox *box, const struct message *message)
{
	mailbox_send_to(box, message, box->peer, box->peer_qp_nums[message->to], QKEY);
}

void
mailbox_flush(struct mailbox *box)
{
	for (; box->sends_pending > 0; box->sends_pending--) {
		struct ibv_wc wc = connection_await(box->send_cq, IBV_WC_SUCCESS, "a SEND");

		check_field("a SEND", "opcode", wc.opcode, IBV_WC_SEND);
	}
}

struct ibv_wc
mailbox_take(struct mailbox *box)
{
	struct ibv_wc wc = connection_await(box->recv_cq, IBV_WC_SUCCESS, "a receive");

	CHECK(wc.wr_id < box->slots_used && !box->filled[wc.wr_id],
	      "receive %" PRIu64 " completed, but was not outstanding", wc.wr_id);
	box->filled[wc.wr_id] = true;
	return wc;
}

unsigned int
mailbox_qp_of(const struct mailbox *box, const struct ibv_wc *wc)
{
	for (unsigned int i = 0; i < MAILBOX_QPS; i++) {
		if (backend_qp_num(box->qps[i]) == wc->qp_num)
			return i;
	}
	fail("a completion names QP %u, which is none of ours", wc->qp_num);
}

void
mailbox_check(struct mailbox *box, const struct ibv_wc *wc, const struct message *message)
{
	uint32_t start = box->type == IBV_QPT_UD ? sizeof(struct ibv_grh) : 0;
	const uint8_t *bytes = box->slots[wc->wr_id] + start;
	char label[32];

	snprintf(label, sizeof(label), "message %u", message->number);
	check_field(label, "opcode", wc->opcode, IBV_WC_RECV);
	check_field(label, "qp_num", wc->qp_num, backend_qp_num(box->qps[message->to]));
	check_field(label, "byte_len", wc->byte_len, start + message->length);
	check_field(label, "IBV_WC_WITH_IMM", !!(wc->wc_flags & IBV_WC_WITH_IMM),
		    message->immediate);
	if (message->immediate)
		check_field(label, "imm_data", ntohl(wc->imm_data), message->number);
	if (box->type == IBV_QPT_UD) {
		check_field(label, "IBV_WC_GRH", !!(wc->wc_flags & IBV_WC_GRH), true);
		check_field(label, "src_qp", wc->src_qp, box->peer_qp_nums[message->from]);
	}
	for (uint32_t at = 0; at < SLOT_BYTES - start; at++) {
		uint8_t expected = at < message->length ? byte_of(message, at) : UNTOUCHED;

		CHECK(bytes[at] == expected, "%s: byte %u is 0x%02x, not 0x%02x", label, at,
		      bytes[at], expected);
	}
}
