/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The target is stopped, and requests complete all the same. */

#include <signal.h>
#include <unistd.h>

#include "rig.h"

/* With "behind_frames", they queue behind an atomic, which only the target itself can execute. */
static void
reach_stopped_target(uint32_t size, bool behind_frames)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						     IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM};

	if (!target) {
		post_receive(&end, part_of(mr, SLOT, size), 1);
		post_receive(&end, part_of(mr, 0, 0), 2);
		meet();
		meet();
		CHECK(expect(1, IBV_WC_SUCCESS).byte_len == size);
		CHECK(expect(2, IBV_WC_SUCCESS).imm_data == 3);
		for (unsigned int i = 0; i < 3; i++)
			CHECK(is_filled(slot(i), size, size));
		return;
	}
	fill(slot(0), size, size);
	meet();
	stop_target();
	if (behind_frames)
		post_request(&end, IBV_WR_ATOMIC_FETCH_AND_ADD, part_of(mr, (size_t)3 * SLOT, 8),
			     (size_t)3 * SLOT, 9);
	for (uint32_t i = 0; i < COUNT_OF(opcodes); i++)
		post_request(&end, opcodes[i],
			     part_of(mr, opcodes[i] == IBV_WR_RDMA_READ ? SLOT : 0, size),
			     opcodes[i] == IBV_WR_RDMA_WRITE_WITH_IMM ? 2 * SLOT : 0, i);
	if (behind_frames) {
		usleep(40 * 1000);
		CHECK(kill(target, SIGCONT) == 0);
		expect(9, IBV_WC_SUCCESS);
	}
	for (uint32_t i = 0; i < COUNT_OF(opcodes); i++)
		expect(i, IBV_WC_SUCCESS);
	CHECK(is_filled(slot(1), size, size));
	CHECK(kill(target, SIGCONT) == 0);
	meet();
}

CASE(stopped)
{
	start(hasty);
	warm_up();
	for (unsigned int i = 0; i < COUNT_OF(sizes); i++)
		reach_stopped_target(sizes[i], false);
}

/* A process whose last context closes leaves the fabric, and comes back as another member. */
CASE(stopped_after_reopening)
{
	for (unsigned int round = 0; round < 6; round++) {
		start(hasty);
		reach_stopped_target(4097, false);
		end_destroy(&end);
		if (round % 3 == (target != 0))
			continue;
		close_all();
		open_all();
	}
}

CASE(stopped_behind_frames)
{
	start(hasty);
	for (unsigned int i = 0; i < COUNT_OF(sizes); i++)
		reach_stopped_target(sizes[i], true);
}

/* So many short WRITEs in a row become frames, which the initiator must then take over. */
CASE(stopped_in_a_stream)
{
	const uint32_t count = 20000;

	start(hasty);
	if (target) {
		fill(slot(0), count * sizeof(uint64_t), 1);
		for (uint32_t i = 0; i < count + END_DEPTH; i++) {
			if (i == count / 2)
				stop_target();
			if (i >= END_DEPTH)
				expect(i - END_DEPTH, IBV_WC_SUCCESS);
			if (i < count)
				post_request(&end, IBV_WR_RDMA_WRITE,
					     part_of(mr, i * sizeof(uint64_t), sizeof(uint64_t)),
					     i * sizeof(uint64_t), i);
		}
		CHECK(kill(target, SIGCONT) == 0);
		perform(IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8, 1);
	}
	meet_after_traffic();
	CHECK(is_filled(slot(0), count * sizeof(uint64_t), 1));
}

static void
limit_rate(uint32_t kilobits)
{
	CHECK(ibv_modify_qp(end.qp, &(struct ibv_qp_attr){.rate_limit = kilobits},
			    IBV_QP_RATE_LIMIT) == 0);
}

/*
 * A rate makes a WRITE a frame, which stays in the stopped target's ring when the WRITE is taken
 * over. It would pass for a new one if the PSN went round, so the initiator stops in time.
 */
CASE(stopped_past_old_frames)
{
	const uint32_t most_packets = 1 << 22, packets_each = SLOT / 1024;
	const uint32_t allowed = (most_packets - 1 + packets_each - 1) / packets_each;

	start(hasty);
	if (target) {
		stop_target();
		fill(slot(0), 8, 1);
		limit_rate(1000000);
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, 8), 0, 1);
		CHECK(usleep(20 * 1000) == 0 && read_counter("sent_pkts") != 0);
		CHECK(ibv_poll_cq(end.cq, 1, &(struct ibv_wc){0}) == 0);
		limit_rate(0);
		expect(1, IBV_WC_SUCCESS);
		fill(slot(0), SLOT, 2);
		for (uint32_t i = 0; i < allowed; i++)
			perform(IBV_WR_RDMA_WRITE, 0, SLOT, 0);
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, SLOT), SLOT, 2);
		CHECK(usleep(200 * 1000) == 0 && ibv_poll_cq(end.cq, 1, &(struct ibv_wc){0}) == 0);
		CHECK(kill(target, SIGCONT) == 0);
		expect(2, IBV_WC_SUCCESS);
		/* The old frame has gone, and the limit with it. */
		stop_target();
		perform(IBV_WR_RDMA_WRITE, 0, SLOT, 2);
		CHECK(kill(target, SIGCONT) == 0);
	}
	meet_after_traffic();
	for (unsigned int i = 0; !target && i < 3; i++)
		CHECK(is_filled(slot(i), SLOT, 2));
}
