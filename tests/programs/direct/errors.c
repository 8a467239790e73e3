/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Requests that fail. All that they print must be the same with frames. */

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "rig.h"

static void
print_events(void)
{
	struct ibv_async_event event;

	while (is_readable(context->async_fd, 20)) {
		CHECK(ibv_get_async_event(context, &event) == 0);
		printf(" [%s]", ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

/* Each end in turn says all that it can see. */
static void
print_outcome(const char *name)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	struct ibv_wc wc;

	if (target)
		meet();
	printf("%s, %s:", name, target ? "initiator" : "target");
	print_events();
	while (ibv_poll_cq(end.cq, 1, &wc) == 1)
		printf(" [%" PRIu64 ": %s]", wc.wr_id, ibv_wc_status_str(wc.status));
	CHECK(ibv_query_qp(end.qp, &attr, IBV_QP_STATE, &init) == 0);
	printf(" state %d\n", attr.qp_state);
	fflush(stdout);
	if (!target)
		meet();
}

static const struct mistake {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_status status;
	uint32_t length;
	uint32_t receive; /* its length, or 0 for none */
	uint32_t offset;
	uint32_t rkey_flip, lkey_flip, receive_key_flip;
	unsigned int region_lacks, qp_lacks;
} mistakes[] = {
	{"WRITE, bad key", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, 8, .rkey_flip = 1},
	{"READ, bad key", IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR, 8, .rkey_flip = 1 << 20},
	{"WRITE, past the end", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, 5000,
	 .offset = REGION - 4999},
	{"READ, past the end", IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR, 8, .offset = REGION - 7},
	{"WRITE, region's rights", IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, 8,
	 .region_lacks = IBV_ACCESS_REMOTE_WRITE},
	{"READ, region's rights", IBV_WR_RDMA_READ, IBV_WC_REM_ACCESS_ERR, 8,
	 .region_lacks = IBV_ACCESS_REMOTE_READ},
	{"WRITE, QP's rights", IBV_WR_RDMA_WRITE, IBV_WC_REM_INV_REQ_ERR, 8,
	 .qp_lacks = IBV_ACCESS_REMOTE_WRITE},
	{"READ, QP's rights", IBV_WR_RDMA_READ, IBV_WC_REM_INV_REQ_ERR, 8,
	 .qp_lacks = IBV_ACCESS_REMOTE_READ},
	{"WRITE, bad local key", IBV_WR_RDMA_WRITE, IBV_WC_LOC_PROT_ERR, 8, .lkey_flip = 1},
	{"SEND, short receive", IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR, 9, 8},
	{"long SEND, short receive", IBV_WR_SEND, IBV_WC_REM_INV_REQ_ERR, 5000, 8},
	{"SEND, receive's bad key", IBV_WR_SEND, IBV_WC_REM_OP_ERR, 8, 8, .receive_key_flip = 1},
	{"SEND, no receive", IBV_WR_SEND, IBV_WC_RNR_RETRY_EXC_ERR, 8},
	{"WRITE_WITH_IMM, no receive", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RNR_RETRY_EXC_ERR, 8},
};

/* It follows a SEND that succeeds, and whose completion the target has not yet polled. */
static void
make_mistake(const struct mistake *mistake)
{
	struct ibv_mr *region = map_region(REGION, END_ACCESS & ~mistake->region_lacks);
	struct ibv_sge sge = part_of(region, 0, target ? mistake->length : mistake->receive);
	struct ibv_qp_attr attr = {.qp_access_flags = END_ACCESS & ~mistake->qp_lacks};

	fill(region->addr, REGION, target != 0);
	connect_end(&end, region, END_DEPTH, (struct retries){16, 7, 1});
	if (!target) {
		post_receive(&end, part_of(mr, 0, 8), 0);
		sge.lkey ^= mistake->receive_key_flip;
		if (mistake->receive != 0)
			post_receive(&end, sge, 1);
	}
	meet();
	if (target)
		perform(IBV_WR_SEND, 0, 8, 0);
	meet();
	CHECK(ibv_modify_qp(end.qp, &attr, IBV_QP_ACCESS_FLAGS) == 0);
	meet();
	if (target) {
		sge.lkey ^= mistake->lkey_flip;
		end.peer.rkey ^= mistake->rkey_flip;
		post_request(&end, mistake->opcode, sge, mistake->offset, 1);
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, 8), 0, 2);
		expect(1, mistake->status);
		expect(2, IBV_WC_WR_FLUSH_ERR);
	}
	meet();
	print_outcome(mistake->name);
	CHECK(is_filled(region->addr, REGION, target != 0));
	end_destroy(&end);
	unmap_region(region);
}

CASE(errors)
{
	for (unsigned int i = 0; i < COUNT_OF(mistakes); i++)
		make_mistake(&mistakes[i]);
}

/* The target hears of it without polling. */
CASE(overrun)
{
	connect_end(&end, mr, target ? END_DEPTH : 4, (struct retries){10, 2, 7});
	for (uint32_t i = 0; !target && i < END_DEPTH; i++)
		post_receive(&end, part_of(mr, 0, 8), i);
	meet();
	for (uint32_t i = 0; target && i < END_DEPTH; i++) {
		struct ibv_wc wc;

		post_request(&end, IBV_WR_SEND, part_of(mr, 0, 8), 0, i);
		while (ibv_poll_cq(end.cq, 1, &wc) == 0)
			usleep(50);
		if (wc.status != IBV_WC_SUCCESS) {
			printf("SEND %u: %s\n", i, ibv_wc_status_str(wc.status));
			fflush(stdout);
			break;
		}
	}
	meet();
	CHECK(target || is_readable(context->async_fd, PATIENCE_MS));
	print_outcome("overrun");
}

/* The target starts afresh with its first PSN, and so would ask for that one for ever. */
CASE(out_of_step)
{
	start((struct retries){10, 2, 7});
	if (target)
		perform(IBV_WR_RDMA_WRITE, 0, 8, 0);
	meet_after_traffic();
	if (!target) {
		CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET},
				    IBV_QP_STATE) == 0);
		end_connect(&end, end.peer, patient);
	}
	meet();
	if (target) {
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, 8), 0, 1);
		expect(1, IBV_WC_RETRY_EXC_ERR);
	}
	meet_after_traffic();
}
