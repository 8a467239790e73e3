/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Prints the port's counters after known traffic. */

#include <inttypes.h>
#include <stdio.h>

#include "rig.h"

/* The port's counters are those of both processes. */
CASE(counters)
{
	static const char *const names[] = {
		"sent_pkts",	     "sent_bytes",	 "rcvd_pkts",
		"rcvd_bytes",	     "rdma_sends",	 "rdma_recvs",
		"rx_write_requests", "rx_read_requests", "direct_requests",
	};

	start((struct retries){20, 7, 7});
	for (uint32_t i = 0; !target && i < 2 * COUNT_OF(sizes); i++)
		post_receive(&end, part_of(mr, SLOT, SLOT), i);
	meet();
	/* The longest would be several READs as frames. */
	for (uint32_t i = 0; i < COUNT_OF(sizes) - 1; i++) {
		if (!target) {
			expect(2 * i, IBV_WC_SUCCESS);
			expect(2 * i + 1, IBV_WC_SUCCESS);
			continue;
		}
		perform(IBV_WR_SEND, 0, sizes[i], 0);
		perform(IBV_WR_RDMA_WRITE_WITH_IMM, 0, sizes[i], 0);
		perform(IBV_WR_RDMA_WRITE, 0, sizes[i], 0);
		perform(IBV_WR_RDMA_READ, 0, sizes[i] < 5000 ? sizes[i] : 5000, 0);
	}
	meet();
	if (!target)
		return;
	CHECK(reap_target() == 0);
	for (unsigned int i = 0; i < COUNT_OF(names); i++)
		printf("%s %" PRIu64 "\n", names[i], read_counter(names[i]));
}
