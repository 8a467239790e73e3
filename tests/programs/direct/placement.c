/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* When a SEND's data is in its buffer, though the receiver has not polled. */

#include <sys/mman.h>
#include <unistd.h>

#include "rig.h"

/* The target polls only afterwards, so a short SEND's data may still be on its way. */
static void
follow_send(uint32_t size, enum ibv_wr_opcode opcode)
{
	if (!target)
		post_receive(&end, part_of(mr, 0, size), 0);
	meet();
	if (target) {
		fill(slot(0), size, size + opcode);
		fill(slot(1), size, 0);
		post_request(&end, IBV_WR_SEND, part_of(mr, 0, size), 0, 0);
		post_request(&end, opcode, part_of(mr, SLOT, size), 0, 1);
		expect(0, IBV_WC_SUCCESS);
		expect(1, IBV_WC_SUCCESS);
		CHECK(opcode != IBV_WR_RDMA_READ || is_filled(slot(1), size, size + opcode));
	}
	meet_after_traffic();
	if (!target) {
		expect(0, IBV_WC_SUCCESS);
		CHECK(is_filled(slot(0), size, opcode == IBV_WR_RDMA_READ ? size + opcode : 0));
	}
}

CASE(order)
{
	start(patient);
	warm_up();
	for (unsigned int i = 0; i < COUNT_OF(sizes); i++) {
		follow_send(sizes[i], IBV_WR_RDMA_WRITE);
		follow_send(sizes[i], IBV_WR_RDMA_READ);
	}
}

/* A SEND that has succeeded is in its buffer once that is deregistered, polled or not. */
CASE(deregistered_receive)
{
	struct ibv_mr *region = map_region(REGION, END_ACCESS);
	void *memory = region->addr;

	start(patient);
	if (!target)
		post_receive(&end, part_of(region, 0, 64), 0);
	fill(slot(0), 64, 1);
	meet();
	if (target)
		perform(IBV_WR_SEND, 0, 64, 0);
	meet();
	CHECK(ibv_dereg_mr(region) == 0);
	CHECK(target || is_filled(memory, 64, 1));
	CHECK(munmap(memory, REGION) == 0);
	if (!target)
		expect(0, IBV_WC_SUCCESS);
}

/* Whether the SEND's data was placed in time may vary, but no success follows an error. */
CASE(unmapped_receive)
{
	struct ibv_mr *region = map_region(REGION, END_ACCESS);
	struct ibv_wc wc;

	start(patient);
	post_receive(&end, part_of(region, 0, 64), 0);
	post_receive(&end, part_of(mr, 0, 64), 1);
	meet();
	if (target) {
		perform(IBV_WR_SEND, 0, 64, 0);
		perform(IBV_WR_SEND, 0, 64, 0);
	}
	meet();
	make_change(MAP_OVER, &region);
	fill(region->addr, REGION, 1);
	if (!target) {
		while (ibv_poll_cq(end.cq, 1, &wc) == 0)
			usleep(50);
		expect(1, wc.status == IBV_WC_SUCCESS ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR);
	}
	CHECK(is_filled(region->addr, REGION, 1));
	unmap_region(region);
}

/* Others can see shared memory, so a SEND that has succeeded is there, polled or not. */
CASE(send_into_shared_memory)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *region = ibv_reg_mr(pd, page, 4096, IBV_ACCESS_LOCAL_WRITE);

	CHECK(region != NULL);
	start(patient);
	for (uint32_t i = 1; i <= 2 * WARM_UP; i++) {
		fill(slot(0), 64, i);
		if (!target)
			post_receive(&end, part_of(region, 0, 64), i);
		meet();
		if (target)
			perform(IBV_WR_SEND, 0, 64, 0);
		meet();
		if (!target) {
			CHECK(is_filled(page, 64, i));
			expect(i, IBV_WC_SUCCESS);
		}
	}
	unmap_region(region);
}
