/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_EMIT_H
#define NET_RDMA_TRANSPORT_EMIT_H

/* Building one packet: emit_begin(), the caller's extension headers, and emit_end(). */

#include "transport/qp.h"
#include "transport/user_memory.h"

/* Below this, a second pass over the frame costs less than starting the kernel twice. */
enum {
	ONE_PASS_MIN_PAYLOAD = 256
};

struct outgoing {
	struct frame *frame;
	struct bth *bth;
	void *extension; /* the RETH, AtomicETH or AETH */
	uint8_t *payload;
	uint32_t payload_len;
	uint8_t opcode;
};

/* Returns false in a shortage of buffers. */
static __rte_always_inline bool
emit_begin(struct lane *lane, const struct path *path, struct outgoing *out, uint8_t opcode,
	   uint64_t psn, uint32_t payload_len)
{
	uint32_t frame_len = template_frame_len(&path->header, opcode, payload_len);

	out->frame = lane_new_packet(lane, frame_len, path->frame_flags,
				     template_bth(&path->header)->qpn);
	if (unlikely(out->frame == NULL))
		return false;
	out->bth = template_stamp(&path->header, out->frame->data, frame_len);
	out->bth->opcode = opcode;
	out->bth->flags = template_bth(&path->header)->flags | pad_for(payload_len)
								       << BTH_PAD_SHIFT;
	out->bth->psn = rte_cpu_to_be_32(psn & PSN_MASK);
	out->extension = (uint8_t *)(out->bth + 1) + opcode_table[opcode].prefix_len;
	out->payload = (uint8_t *)(out->bth + 1) + opcode_table[opcode].extension_len;
	out->payload_len = payload_len;
	out->opcode = opcode;
	return true;
}

/* It reads nothing back, as the frame's line may still be on its way to this core. */
static inline void
emit_request_ack(const struct outgoing *out)
{
	*(uint8_t *)&out->bth->psn = BTH_ACK_REQUEST >> 24;
}

static inline void
emit_reth(struct reth *reth, uint64_t addr, uint32_t rkey, uint32_t length)
{
	reth->addr = rte_cpu_to_be_64(addr);
	reth->rkey = rte_cpu_to_be_32(rkey);
	reth->length = rte_cpu_to_be_32(length);
}

/* What only the last packet of a message says. */
static inline void
emit_ending(const struct outgoing *out, const struct send_wqe *wqe)
{
	uint16_t flags = opcode_table[out->opcode].flags;

	if ((wqe->flags & IBV_SEND_SOLICITED) && (flags & (IS_SEND | HAS_IMM)))
		out->bth->flags |= BTH_SOLICITED;
	if (flags & (HAS_IMM | HAS_IETH))
		((struct last_word *)out->payload - 1)->value = wqe->last_word;
}

static inline bool
emit_abandon(const struct outgoing *out)
{
	lane_discard_frame(out->frame);
	return false;
}

static inline bool
emit_count(struct net_qp *qp, const struct outgoing *out)
{
	qp_count(qp, STAT_SENT_PKTS, 1);
	qp_count(qp, STAT_SENT_BYTES, out->frame->len);
	return true;
}

/* "payload" is NULL for a packet that has none. If it faults, the packet is not sent. */
static __rte_always_inline bool
emit_end(struct lane *lane, struct net_qp *qp, const struct path *path, const struct outgoing *out,
	 const struct spans *payload)
{
	uint8_t *padding = out->payload + out->payload_len;
	uint32_t pad = pad_for(out->payload_len), crc;
	rte_le32_t icrc;

	/* One store for any pad: what it overshoots is the ICRC's place. */
	memset(padding, 0, ICRC_LEN);
	if (payload == NULL || out->payload_len < ONE_PASS_MIN_PAYLOAD) {
		if (payload != NULL && unlikely(!user_read(lane, out->payload, payload)))
			return emit_abandon(out);
		lane_seal_later(lane, out->frame, path->header.ip_offset);
		return emit_count(qp, out);
	}

	crc = icrc_begin(lane->icrc, out->frame->data + path->header.ip_offset, out->payload);
	if (unlikely(!user_read_summing(lane, &crc, out->payload, payload)))
		return emit_abandon(out);
	icrc = icrc_finish(pad != 0 ? lane->icrc->sum(crc, padding, pad) : crc);
	memcpy(padding + pad, &icrc, sizeof(icrc));
	return emit_count(qp, out);
}

/* The same for a payload in our own memory, to the QP's peer. */
static inline void
emit_end_with(struct lane *lane, struct net_qp *qp, const struct outgoing *out, const void *payload)
{
	memcpy(out->payload, payload, out->payload_len);
	emit_end(lane, qp, &qp->path, out, NULL);
}

/* posted_mbuf.c. Returns false, having done nothing, if the payload is to be copied. */
bool emit_without_copy(struct lane *lane, const struct path *path, const struct outgoing *out,
		       const struct send_wqe *wqe, uint32_t offset, const struct spans *payload);

/* emit_end() for the part of a SEND or WRITE that starts at "offset". */
static __rte_always_inline bool
emit_end_request(struct lane *lane, struct net_qp *qp, const struct path *path,
		 const struct outgoing *out, struct send_wqe *wqe, uint32_t offset,
		 const struct spans *payload)
{
	if (unlikely(wqe->holds & HOLDS_MBUF) &&
	    emit_without_copy(lane, path, out, wqe, offset, payload))
		return emit_count(qp, out);
	/* emit_end() makes the first test anyway. */
	if (out->payload_len >= ONE_PASS_MIN_PAYLOAD && lane->link->least_lent != 0 &&
	    emit_on_loan(lane, qp, out, wqe, offset, payload))
		return emit_count(qp, out);
	return emit_end(lane, qp, path, out, payload);
}

#endif /* NET_RDMA_TRANSPORT_EMIT_H */
