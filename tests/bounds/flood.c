/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <stdio.h>

#include "bounds/flood.h"
#include "support/memory_cap.h"

enum {
	FRAMES_PER_STEP = 16,
	WRITE_LENGTH = 3000,
	PATIENT = 14, /* 67 ms, for the floods that meet a port which takes nothing */
};

struct node *target, *neighbour;

static struct endpoint *writer, *written;

void
bystanders_connect(struct endpoint *one, struct endpoint *other)
{
	writer = one;
	written = other;
	one->attr.timeout = other->attr.timeout = PATIENT;
	endpoints_connect(one, other);
	expect_traffic(one, other);
}

void
flood_open(unsigned int lanes, const char *devargs)
{
	const struct prdma_qp_init_attr on_first_lane = {PRDMA_QP_INIT_LANE};
	char text[256];

	sim_start(1);
	snprintf(text, sizeof(text), "addr=192.0.2.1/16,addr=2001:db8::1/64%s%s",
		 devargs[0] != '\0' ? "," : "", devargs);
	target = sim_add_node(lanes, text);
	neighbour = sim_add_node(1, "");
	sim_run_for(SECONDS(2)); /* past its announcements */
	bystanders_connect(endpoint_open(neighbour, NULL), endpoint_open(target, &on_first_lane));
}

static void
write_once(void)
{
	post(writer, request(writer, written, IBV_WR_RDMA_WRITE, WRITE_LENGTH));
}

void
flood_begin(size_t allowed_bytes)
{
	memory_cap_set(allowed_bytes);
	write_once();
}

void
flood_step(void)
{
	struct ibv_wc wc;

	sim_step();
	if (prdma_poll_cq(writer->cq, 1, &wc) == 0)
		return;
	if (wc.status != IBV_WC_SUCCESS)
		cr_assert_fail("the bystander gets %s", prdma_wc_status_str(wc.status));
	write_once();
}

void
flood_with(const struct raw_frame *(*make)(unsigned int serial), unsigned int count)
{
	for (unsigned int serial = 0; serial < count; serial++) {
		const struct raw_frame *frame = make(serial);
		/* From the port's pool, as on a NIC: a queue that held too many would empty it. */
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(target->pool);

		if (mbuf == NULL)
			cr_assert_fail("the port has no mbuf left for frame %u", serial);
		memcpy(rte_pktmbuf_append(mbuf, frame->len), frame->bytes, frame->len);
		sim_deliver(target, mbuf);
		if (serial % FRAMES_PER_STEP == FRAMES_PER_STEP - 1)
			flood_step();
	}
	flood_step();
	flood_step();
}

void
flood_end(void)
{
	expect_completion(writer, IBV_WC_SUCCESS);
	expect_traffic(writer, written);
	expect_traffic(written, writer);
	memory_cap_lift();
}

const char *
stranger_address(unsigned int serial)
{
	static char text[sizeof("192.0.255.255")];

	snprintf(text, sizeof(text), "192.0.%u.%u", 3 + serial / 256 % 250, serial % 256);
	return text;
}
