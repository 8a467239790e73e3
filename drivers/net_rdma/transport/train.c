/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "transport/train.h"
#include "transport/direct.h"
#include "transport/emit.h"

/* Sending. */

/* The model's frame, and where the fields that change are in it. */
struct pattern {
	uint8_t headers[RTE_SIZEOF_FIELD(struct header_template, bytes)];
	uint32_t frame_len;
	uint32_t psn_at;
	uint32_t payload_at;
	uint32_t ack_request;
	uint16_t flags; /* enum opcode_flag */
};

static inline void
copy_headers(uint8_t *to, const uint8_t *from, bool is_ipv6)
{
	memcpy(to, from, LINK_BUFFER_UNIT);
	if (is_ipv6)
		memcpy(to + LINK_BUFFER_UNIT, from + LINK_BUFFER_UNIT,
		       RTE_SIZEOF_FIELD(struct pattern, headers) - LINK_BUFFER_UNIT);
}

static inline void
take_pattern(struct pattern *pattern, const struct net_qp *qp, const struct frame *model)
{
	const struct header_template *header = &qp->path.header;
	struct opcode_info opcode = opcode_table[model->data[header->bth_offset]];

	copy_headers(pattern->headers, model->data, header->ipv6);
	pattern->frame_len = model->len;
	pattern->psn_at = header->bth_offset + offsetof(struct bth, psn);
	pattern->payload_at = header->bth_offset + sizeof(struct bth) + opcode.extension_len;
	pattern->ack_request = qp->reliable ? BTH_ACK_REQUEST : 0;
	pattern->flags = opcode.flags;
}

/* All but the payload and the ICRC. */
static __rte_always_inline void
stamp(uint8_t *frame, const struct pattern *pattern, const struct send_wqe *wqe, bool is_ipv6)
{
	copy_headers(frame, pattern->headers, is_ipv6);
	*(wire_word *)(frame + pattern->psn_at) =
		rte_cpu_to_be_32((wqe->psn & PSN_MASK) | pattern->ack_request);
	if (pattern->flags & HAS_RETH)
		emit_reth((struct reth *)(frame + pattern->psn_at + sizeof(uint32_t)),
			  wqe->remote_addr, wqe->rkey, wqe->length);
	if (pattern->flags & (HAS_IMM | HAS_IETH))
		((struct last_word *)(frame + pattern->payload_at) - 1)->value = wqe->last_word;
	memset(frame + pattern->payload_at + wqe->length, 0, ICRC_LEN);
}

/* How many of the requests from req.next on can follow the model. It gives them their PSNs. */
static inline unsigned int
couple(const struct net_qp *qp, const struct send_wqe *model, unsigned int most)
{
	const struct send_wqe like = *model;
	const struct work_queue sq = qp->sq;
	uint32_t first = qp->req.next;
	unsigned int count = 0;

	for (; count < most; count++) {
		struct send_wqe *wqe = work_queue_at(&sq, first + count);

		if (!train_couples(&like, wqe))
			break;
		wqe->psn = like.psn + 1 + count;
		wqe->packets = 1;
	}
	return count;
}

static __rte_always_inline unsigned int
build(struct lane *lane, struct net_qp *qp, const struct pattern *pattern, struct frame *frames,
      unsigned int count, bool is_inline, bool is_ipv6)
{
	const struct work_queue sq = qp->sq;
	uint32_t index = qp->req.next;

	for (struct frame *frame = frames; frame < frames + count; frame++) {
		struct send_wqe *wqe = work_queue_at(&sq, index++);
		uint8_t *data = frame->data;
		struct spans payload;

		stamp(data, pattern, wqe, is_ipv6);
		if (is_inline)
			copy_bytes(data + pattern->payload_at, (const uint8_t *)wqe->sge,
				   wqe->length);
		else if (unlikely(!qp_map_payload(lane, qp, wqe, 0, wqe->length, &payload) ||
				  !user_read(lane, data + pattern->payload_at, &payload)))
			return frame - frames;
	}
	return count;
}

static inline void
seal(const struct lane *lane, const struct header_template *header, struct frame *frames,
     unsigned int count)
{
	uint32_t trailer_at = frames->len - ICRC_LEN, crcs[LINK_BURST];

	lane->icrc->sum_packets(frames, count, header->ip_offset, trailer_at - header->ip_offset,
				crcs);
	for (unsigned int i = 0; i < count; i++)
		*(wire_word *)(frames[i].data + trailer_at) = icrc_finish(crcs[i]);
}

enum step
train_send(struct lane *lane, struct net_qp *qp, const struct send_wqe *model, unsigned int *budget)
{
	struct frame *frames = lane->tx + lane->tx_count;
	struct requester *req = &qp->req;
	unsigned int count, sent;
	struct pattern pattern;

	count = RTE_MIN(RTE_MIN(*budget, qp->sq.posted - req->next),
			req->window - (uint32_t)(req->next_psn - req->acked_psn));
	count = lane_repeat_packet(lane, couple(qp, model, count));
	if (count == 0)
		return STEP_SENT;
	take_pattern(&pattern, qp, frames - 1);
	if ((model->flags & IBV_SEND_INLINE) != 0 && !qp->path.header.ipv6)
		sent = build(lane, qp, &pattern, frames, count, true, false);
	else
		sent = build(lane, qp, &pattern, frames, count,
			     (model->flags & IBV_SEND_INLINE) != 0, qp->path.header.ipv6);
	if (likely(sent != 0))
		seal(lane, &qp->path.header, frames, sent);
	for (unsigned int i = sent; i < count; i++)
		lane_discard_frame(&frames[i]);

	qp_count(qp, STAT_SENT_PKTS, sent);
	qp_count(qp, STAT_SENT_BYTES, (uint64_t)sent * pattern.frame_len);
	req->fresh_psn = req->next_psn += sent;
	req->started = req->next += sent;
	*budget -= sent;
	if (!qp->reliable) {
		req->acked_psn = req->next_psn;
		for (unsigned int i = 0; i < sent; i++)
			qp_complete_send(qp, IBV_WC_SUCCESS);
	}
	if (likely(sent == count))
		return STEP_SENT;
	req->started++;
	return STEP_REFUSED;
}

/* Receiving. */

/* How many of the frames have the model's headers, the PSNs after its own, and a true ICRC. */
static inline unsigned int
measure(const struct lane *lane, const struct packet *model, const struct likeness *likeness,
	const struct frame *frames, unsigned int count)
{
	const struct likeness like = *likeness;
	uint32_t ip_offset = RTE_PTR_DIFF(model->network, model->eth), crcs[LINK_BURST];
	uint32_t trailer_at =
		RTE_PTR_DIFF(model->payload, model->eth) + model->payload_len + model->pad;
	/* With its bit for an ACK, so all ask for one or none. A train ends where the PSN wraps. */
	uint32_t psn = rte_be_to_cpu_32(model->bth->psn);
	const struct frame *frame = frames;
	unsigned int sound = 0;

	count = RTE_MIN(count, PSN_MASK - model->psn);
	for (unsigned int i = 0; i < count; i++)
		frame_prefetch_headers(&frames[i]);
	while (frame < frames + count && frame_is_alike(&like, frame) &&
	       *(const wire_word *)(frame->data + like.psn_at) == rte_cpu_to_be_32(++psn))
		frame++;
	count = frame - frames;
	lane->icrc->sum_packets(frames, count, ip_offset, trailer_at - ip_offset, crcs);
	while (sound < count &&
	       *(const wire_word *)(frames[sound].data + trailer_at) == icrc_finish(crcs[sound]))
		sound++;
	return sound;
}

/* The model may have been refused, or been a duplicate, and so have settled nothing. */
static inline bool
expects_successor(const struct net_qp *qp, const struct packet *model)
{
	const struct responder *resp = &qp->resp;

	return resp->expected_psn == ((model->psn + 1) & PSN_MASK) && resp->in_message == 0 &&
	       resp->state == RESPONDER_IN_SEQUENCE && model->payload_len <= qp->mtu &&
	       !model->met_congestion && lane_state(qp->lane)->icrc == ICRC_CHECK &&
	       qp->state != IBV_QPS_ERR && !qp->overran;
}

unsigned int
train_receive(struct lane *lane, struct net_qp *qp, const struct packet *model,
	      const struct likeness *like, struct frame *frames, unsigned int count)
{
	bool is_direct = qp->direct != NULL;

	if (!expects_successor(qp, model) ||
	    (count = measure(lane, model, like, frames, count)) == 0 ||
	    (is_direct && !direct_begin_train(lane, qp, count)))
		return 0;
	/* An initiator may have had a turn in between. */
	count = !is_direct || expects_successor(qp, model) ?
			responder_take_train(lane, qp, model, frames, count) :
			0;
	if (qp->direct != NULL)
		direct_end_train(qp);
	qp_count(qp, STAT_RCVD_PKTS, count);
	qp_count(qp, STAT_RCVD_BYTES,
		 (uint64_t)count * (RTE_PTR_DIFF(model->network, model->eth) + model->network_len));
	return count;
}
