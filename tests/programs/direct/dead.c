/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The target dies: what it had received succeeds, and the rest runs out of retries. */

#include <signal.h>
#include <unistd.h>

#include "rig.h"

CASE(dead)
{
	static const enum ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						     IBV_WR_SEND, IBV_WR_ATOMIC_FETCH_AND_ADD};
	struct end ends[COUNT_OF(opcodes)];
	uint64_t killed_at;

	/* Three tries of 4 ms. */
	for (unsigned int i = 0; i < COUNT_OF(ends); i++) {
		connect_end(&ends[i], mr, END_DEPTH, (struct retries){10, 2, 7});
		post_receive(&ends[i], part_of(mr, 0, 8), 1);
	}
	meet();
	while (!target)
		pause();
	/* The last is in flight when its target dies. */
	stop_target();
	post_request(&ends[3], opcodes[3], part_of(mr, 0, 8), 0, 0);
	usleep(30 * 1000);
	CHECK(kill(target, SIGKILL) == 0 && reap_target() == SIGKILL);
	killed_at = now_ms();
	for (unsigned int i = 0; i < COUNT_OF(ends); i++) {
		if (i != 3)
			post_request(&ends[i], opcodes[i], part_of(mr, 0, 8), 0, 0);
		expect_on(&ends[i], 0, IBV_WC_RETRY_EXC_ERR);
		expect_on(&ends[i], 1, IBV_WC_WR_FLUSH_ERR);
		end_destroy(&ends[i]);
	}
	CHECK(now_ms() - killed_at < 2000);
}

/* The target is killed at once by its own hand, with the completion as the last that it saw. */
static void
last_words(uint32_t size, bool behind_frames)
{
	start((struct retries){10, 2, 7});
	if (!target) {
		post_receive(&end, part_of(mr, 0, size), 1);
		meet();
		while (ibv_poll_cq(end.cq, 1, &(struct ibv_wc){0}) == 0)
			;
		raise(SIGKILL);
	}
	meet();
	if (behind_frames) {
		post_request(&end, IBV_WR_ATOMIC_FETCH_AND_ADD, part_of(mr, SLOT, 8), SLOT, 9);
		post_request(&end, IBV_WR_RDMA_WRITE, part_of(mr, 0, SLOT), (size_t)2 * SLOT, 8);
	}
	post_request(&end, IBV_WR_SEND, part_of(mr, 0, size), 0, 0);
	if (behind_frames) {
		expect(9, IBV_WC_SUCCESS);
		expect(8, IBV_WC_SUCCESS);
	}
	expect(0, IBV_WC_SUCCESS);
	CHECK(reap_target() == SIGKILL);
}

CASE(last_short_send)
{
	last_words(8, false);
}

CASE(last_long_send)
{
	last_words(70000, false);
}

CASE(last_framed_send)
{
	last_words(8, true);
}
