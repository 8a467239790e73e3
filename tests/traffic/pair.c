/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_malloc.h>
#include <rte_random.h>

#include "rig.h"

#define PATIENT_TIMEOUT 18 /* 1.1 s */
#define FIRST_PSN 0xfffff0 /* so that every stream wraps */
#define GUARD_SIZE 64
#define GUARD_BYTE 0xa5

struct prdma_qp_init_attr
pair_vacate(struct pair *pair, unsigned int side)
{
	struct endpoint *ep = &pair->ends[side];

	prdma_destroy_qp(ep->qp);
	ep->qp = NULL;
	return (struct prdma_qp_init_attr){
		.comp_mask = PRDMA_QP_INIT_LANE,
		.send_cq = ep->cq,
		.recv_cq = ep->cq,
		.cap = {ENDPOINT_SEND_DEPTH, ENDPOINT_RECV_DEPTH, 1, 1, ENDPOINT_INLINE_SIZE},
		.lane = ep->lane,
	};
}

static int
connect_unreliable(struct pair *pair, unsigned int side, const struct pair_options *options)
{
	static const struct {
		enum ibv_qp_state state;
		int uc_mask, ud_mask;
	} steps[] = {
		{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		 IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
		{IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN, 0},
		{IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN},
	};
	uint8_t gid_index = pair->rig->gid_index[options->network];
	struct ibv_qp_attr attr = {
		.port_num = ENDPOINT_PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.qkey = RIG_QKEY,
		.ah_attr = {.is_global = 1, .port_num = ENDPOINT_PORT},
		.ah_attr.grh = {.sgid_index = gid_index, .hop_limit = 64},
		.path_mtu = __builtin_ctz(pair->rig->path_mtu / 256) + IBV_MTU_256,
		.dest_qp_num = prdma_qp_num(pair->ends[!side].qp),
		.rq_psn = FIRST_PSN,
		.sq_psn = FIRST_PSN,
	};

	if (prdma_query_gid(pair->ends[!side].dev, ENDPOINT_PORT, gid_index,
			    &attr.ah_attr.grh.dgid) < 0)
		return fail_as_prdma();
	for (size_t i = 0; i < RTE_DIM(steps); i++) {
		int mask = options->type == IBV_QPT_UC ? steps[i].uc_mask : steps[i].ud_mask;

		attr.qp_state = steps[i].state;
		if (prdma_modify_qp(pair->ends[side].qp, &attr, IBV_QP_STATE | mask) < 0)
			return fail_as_prdma();
	}
	return 0;
}

static int
open_side(struct pair *pair, unsigned int side, const struct pair_options *options)
{
	struct endpoint *ep = &pair->ends[side];
	struct prdma_qp_init_attr attr;

	if (endpoint_open(ep, pair->rig->devices[side], (int)options->lanes[side], NULL) < 0)
		return -1;
	pair->buffers[side] = pair->in_dpdk_memory ?
				      rte_malloc(NULL, RIG_BUFFER_SIZE + GUARD_SIZE, 0) :
				      malloc(RIG_BUFFER_SIZE + GUARD_SIZE);
	if (pair->buffers[side] == NULL)
		return fail("no memory for a buffer");
	pair->mrs[side] = prdma_reg_mr(ep->pd, pair->buffers[side], RIG_BUFFER_SIZE + GUARD_SIZE,
				       ENDPOINT_ACCESS);
	if (pair->mrs[side] == NULL)
		return fail_as_prdma();
	if (options->type == 0)
		return 0;
	attr = pair_vacate(pair, side);
	attr.qp_type = options->type;
	ep->qp = prdma_create_qp(ep->pd, &attr);
	return ep->qp != NULL ? 0 : fail_as_prdma();
}

int
pair_open(struct pair *pair, struct rig *rig, const struct pair_options *options)
{
	struct connection_options connection =
		CONNECTION_OPTIONS(options->timeout != 0 ? options->timeout : PATIENT_TIMEOUT);

	*pair = (struct pair){.rig = rig, .in_dpdk_memory = options->in_dpdk_memory};
	if (open_side(pair, 0, options) < 0 || open_side(pair, 1, options) < 0)
		return -1;
	if (options->type != 0)
		return connect_unreliable(pair, 0, options) < 0 ?
			       -1 :
			       connect_unreliable(pair, 1, options);
	connection.sgid_index = rig->gid_index[options->network];
	return endpoint_connect_pair(&pair->ends[0], &pair->ends[1], FIRST_PSN, &connection);
}

void
pair_close(struct pair *pair)
{
	/* Only a case that has failed leaves a stream running, and its reason must stay. */
	if (pair->initiator != NULL) {
		char reason[FAILURE_SIZE];

		snprintf(reason, sizeof(reason), "%s", failure_reason());
		traffic_stop(pair->initiator);
		pairs_finish(pair, 1);
		fail("%s", reason);
	}
	for (unsigned int side = 0; side < 2; side++) {
		if (pair->mrs[side] != NULL)
			prdma_dereg_mr(pair->mrs[side]);
		endpoint_close(&pair->ends[side]);
		(pair->in_dpdk_memory ? rte_free : free)(pair->buffers[side]);
	}
	*pair = (struct pair){0};
}

int
pair_complete(struct pair *pair, unsigned int side, struct ibv_wc *wc)
{
	uint64_t deadline = rig_deadline(RIG_PATIENCE_SECONDS);

	while (prdma_poll_cq(pair->ends[side].cq, 1, wc) != 1)
		if (!rig_poll_before(pair->rig, deadline))
			return fail("side %u has no completion after %d s", side,
				    RIG_PATIENCE_SECONDS);
	return wc->status == IBV_WC_SUCCESS ? 0 : endpoint_fail(&pair->ends[side], wc->status);
}

int
pair_start(struct pair *pair, enum traffic_op op, uint32_t size, uint64_t count)
{
	const struct traffic_spec spec = {
		.op = op,
		.mode = TRAFFIC_STREAM,
		.check = TRAFFIC_CHECK_ALL,
		.size = traffic_ops[op].atomic ? TRAFFIC_ATOMIC_SIZE : size,
		.count = count,
	};

	pair->target = traffic_serve(&pair->ends[1]);
	if (pair->target == NULL)
		return -1;
	pair->initiator = traffic_initiate(&pair->ends[0], &spec, NULL);
	if (pair->initiator != NULL)
		return 0;
	traffic_finish(pair->target, NULL);
	return -1;
}

bool
pair_step(struct pair *pair)
{
	bool initiating = traffic_step(pair->initiator);

	if (!initiating)
		traffic_stop(pair->target);
	return traffic_step(pair->target) || initiating;
}

int
pairs_finish(struct pair *pairs, unsigned int count)
{
	bool running = true;
	int status = 0;

	while (running) {
		rig_poll(pairs->rig);
		running = false;
		for (unsigned int i = 0; i < count; i++)
			running |= pair_step(&pairs[i]);
	}
	for (unsigned int i = 0; i < count; i++) {
		struct traffic_result result;

		if (traffic_finish_pair(pairs[i].initiator, pairs[i].target, &result) < 0)
			status = fail("%s of %u bytes: %s", traffic_ops[result.spec.op].name,
				      result.spec.size, failure_reason());
		else if (result.messages < result.spec.count)
			status = fail("only %" PRIu64 " of %" PRIu64 " messages were sent",
				      result.messages, result.spec.count);
		pairs[i].initiator = NULL;
	}
	return status;
}

int
pair_stream(struct pair *pair, enum traffic_op op, uint32_t size, uint64_t count)
{
	return pair_start(pair, op, size, count) < 0 ? -1 : pairs_finish(pair, 1);
}

int
pair_expect(struct pair *pair, struct message *message)
{
	uint32_t end = message->offset + message->size;
	struct ibv_sge sink = {(uintptr_t)pair->buffers[1], end + GUARD_SIZE,
			       prdma_mr_lkey(pair->mrs[1])};
	struct ibv_recv_wr receive = {.sg_list = &sink, .num_sge = 1};

	for (uint32_t at = 0; at < message->size; at += sizeof(uint64_t))
		memcpy(pair->buffers[0] + at, &(uint64_t){rte_rand()}, sizeof(uint64_t));
	memset(pair->buffers[1], GUARD_BYTE, end + GUARD_SIZE);
	message->sge = (struct ibv_sge){(uintptr_t)pair->buffers[0], message->size,
					prdma_mr_lkey(pair->mrs[0])};
	message->wr = (struct ibv_send_wr){
		.sg_list = &message->sge,
		.num_sge = message->size > 0,
		.opcode = message->opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = (uint32_t)rte_rand(),
		.wr.rdma = {(uintptr_t)pair->buffers[1], prdma_mr_rkey(pair->mrs[1])},
	};
	return check_prdma(prdma_post_recv(pair->ends[1].qp, &receive, NULL));
}

int
pair_verify(struct pair *pair, const struct message *message)
{
	const uint8_t *got = pair->buffers[1] + message->offset;
	bool has_immediate = message->opcode != IBV_WR_SEND;
	struct ibv_wc wc;

	if (pair_complete(pair, 0, &wc) < 0 || pair_complete(pair, 1, &wc) < 0)
		return fail("a message of %u bytes: %s", message->size, failure_reason());
	if (wc.byte_len != message->offset + message->size)
		return fail("a message of %u bytes arrived with %u", message->size,
			    wc.byte_len - message->offset);
	if (has_immediate != ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) ||
	    (has_immediate && wc.imm_data != message->wr.imm_data))
		return fail("a message of %u bytes has the wrong immediate", message->size);
	if (memcmp(got, pair->buffers[0], message->size) != 0)
		return fail("a message of %u bytes arrived changed", message->size);
	for (unsigned int i = 0; i < GUARD_SIZE; i++)
		if (got[message->size + i] != GUARD_BYTE)
			return fail("a message of %u bytes wrote past its end", message->size);
	return 0;
}

int
pair_send(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t size)
{
	struct message message = {.opcode = opcode, .size = size};

	if (pair_expect(pair, &message) < 0 ||
	    check_prdma(prdma_post_send(pair->ends[0].qp, &message.wr, NULL)) < 0)
		return -1;
	return pair_verify(pair, &message);
}
