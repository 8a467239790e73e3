/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Posted mbufs, which a port may send without a copy and free long after. */

#include <string.h>

#include <rte_mbuf.h>

#include "cases.h"

#define HEADER_SIZE 14
#define ROUNDS 3

/* Cuts the bytes into as many segments. */
static struct rte_mbuf *
make_chain(struct rte_mempool *pool, const uint8_t *bytes, uint32_t size, unsigned int segments)
{
	struct rte_mbuf *head = NULL;

	for (unsigned int left = segments; left > 0; left--) {
		struct rte_mbuf *segment = rte_pktmbuf_alloc(pool);
		uint16_t length = size / left;

		if (segment == NULL) {
			fail("the pool is empty, so posted mbufs have leaked");
			rte_pktmbuf_free(head);
			return NULL;
		}
		memcpy(rte_pktmbuf_append(segment, length), bytes, length);
		bytes += length;
		size -= length;
		if (head == NULL)
			head = segment;
		else
			rte_pktmbuf_chain(head, segment);
	}
	return head;
}

static int
check_unchanged(const struct rte_mbuf *mbuf, const uint8_t *bytes, uint32_t size,
		unsigned int segments)
{
	if (mbuf->pkt_len != size || mbuf->nb_segs != segments)
		return fail("a posted mbuf of %u bytes has changed its shape", size);
	for (; mbuf != NULL; mbuf = mbuf->next) {
		if (mbuf->data_len > size ||
		    memcmp(rte_pktmbuf_mtod(mbuf, void *), bytes, mbuf->data_len) != 0)
			return fail("a posted mbuf has changed its bytes");
		bytes += mbuf->data_len;
		size -= mbuf->data_len;
	}
	return size == 0 ? 0 : fail("a posted mbuf has lost segments");
}

/* With @shared it keeps a reference, as a program does that also forwards the packet. */
static int
send_mbuf(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t header, uint32_t size,
	  unsigned int segments, bool shared)
{
	struct message message = {.opcode = opcode, .size = header + size};
	const uint8_t *bytes = pair->buffers[0] + header;
	struct rte_mbuf *mbuf;
	int result;

	if (pair_expect(pair, &message) < 0)
		return -1;
	mbuf = make_chain(pair->rig->pool, bytes, size, segments);
	if (mbuf == NULL)
		return -1;
	if (shared)
		rte_pktmbuf_refcnt_update(mbuf, 1);
	message.sge = (struct ibv_sge){.addr = (uintptr_t)pair->buffers[0], .length = header};
	message.wr.num_sge = header > 0;

	result = check_prdma(prdma_post_send_mbufs(pair->ends[0].qp, &message.wr, &mbuf, NULL));
	if (result < 0)
		rte_pktmbuf_free(mbuf);
	else
		result = pair_verify(pair, &message);
	if (result == 0 && shared)
		result = check_unchanged(mbuf, bytes, size, segments);
	if (shared)
		rte_pktmbuf_free(mbuf);
	if (result < 0)
		return fail("with a header of %u bytes and %u segment(s): %s", header, segments,
			    failure_reason());
	return 0;
}

int
case_mbufs(struct pair *pair, int opcode)
{
	uint32_t mtu = pair->rig->path_mtu;
	const struct {
		uint32_t size;
		unsigned int segments;
	} shapes[] = {
		{1, 1},
		{60, 1},
		{1514, 1},
		{mtu, 1},
		{9001, 1},
		{61, 3},
		{2 * mtu, 2},
		{9001, 5},
		{3 * mtu + 2, PRDMA_MAX_MBUF_SEGMENTS},
		{50001, PRDMA_MAX_MBUF_SEGMENTS},
	};

	for (size_t i = 0; i < RTE_DIM(shapes); i++)
		for (unsigned int round = 0; round < ROUNDS; round++)
			if (send_mbuf(pair, opcode, round > 0 ? HEADER_SIZE : 0, shapes[i].size,
				      shapes[i].segments, round == 2) < 0)
				return -1;
	return 0;
}

/* A retransmission needs the mbuf again, while the port may still hold the first frame. */
int
case_mbufs_under_loss(struct pair *pair, int opcode)
{
	return under_loss(pair, case_mbufs, opcode);
}

/* The check for leaks sees whether those of a QP that is destroyed in mid-flight come back. */
int
case_mbufs_abandoned(struct pair *pair, int count)
{
	struct message message = {.opcode = IBV_WR_RDMA_WRITE, .size = 9000};
	struct ibv_wc wc;

	if (pair_expect(pair, &message) < 0)
		return -1;
	message.wr.num_sge = 0;
	for (int i = 0; i < count; i++) {
		struct rte_mbuf *mbuf =
			make_chain(pair->rig->pool, pair->buffers[0], message.size, 1 + i % 2);

		if (mbuf == NULL)
			return -1;
		if (prdma_post_send_mbufs(pair->ends[0].qp, &message.wr, &mbuf, NULL) < 0) {
			rte_pktmbuf_free(mbuf);
			return fail_as_prdma();
		}
	}
	return pair_complete(pair, 0, &wc);
}
