/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The peer's packets for the QP. It reads the QP's state to learn what would be proper next. */

#include "peer.h"
#include "queue_pair.h"
#include "stage.h"
#include "transport/qp.h"

enum {
	ROCE_HEADERS_ROOM = 64
};

static uint32_t
left_of_read(const struct net_qp *qp)
{
	const struct send_wqe *wqe;

	if (qp->req.acked_psn == qp->req.fresh_psn)
		return 0;
	wqe = work_queue_oldest(&qp->sq);
	if (wqe->opcode != IBV_WR_RDMA_READ)
		return 0;
	return wqe->length - ((qp->req.acked_psn - wqe->psn) << qp->mtu_shift);
}

static uint32_t
payload_length(const struct net_qp *qp, uint16_t flags, uint32_t asked)
{
	if ((flags & HAS_PAYLOAD) == 0)
		return 0;
	if ((flags & IS_LAST) == 0)
		return qp->mtu;
	if (flags & IS_READ_RESPONSE)
		return RTE_MIN(left_of_read(qp), qp->mtu);
	if ((flags & IS_WRITE) && (flags & IS_FIRST) == 0)
		return RTE_MIN(qp->resp.target.length - qp->resp.received, qp->mtu);
	return asked % MOST_PAYLOAD;
}

static uint8_t *
put_extensions(uint8_t *at, uint16_t flags, const struct fuzz_step *step)
{
	const struct area *area = &subject.areas[step->which % AREAS];
	struct prdma_srq *srq = subject.end.srq;
	uint32_t length = (flags & IS_ATOMIC) ? ATOMIC_LEN : step->length;
	uint64_t start = area->iova + ((step->how & FROM_START) ? 0 : (int64_t)AREA_SIZE - length);

	if (flags & HAS_DETH)
		at = put_field(put_field(at, TEST_QKEY + step->code, 4), SCRIPT_QPN, 4);
	if (flags & HAS_XRCETH)
		at = put_field(at, (srq != NULL ? prdma_srq_num(srq) : 0) + step->code, 4);
	if (flags & (HAS_RETH | IS_ATOMIC))
		at = put_field(put_field(at, start + step->shift, 8), area->rkey, 4);
	if (flags & HAS_RETH)
		at = put_field(at, step->length, 4);
	if (flags & IS_ATOMIC)
		at = put_field(put_field(at, step->value, 8), UNTOUCHED * (UINT64_MAX / 0xff), 8);
	if (flags & HAS_AETH)
		at = put_field(at, (uint32_t)step->code << 24, 4);
	if (flags & IS_ATOMIC_ACK)
		at = put_field(at, step->value, 8);
	if (flags & (HAS_IMM | HAS_IETH))
		at = put_field(at, area->rkey, 4);
	return at;
}

/*
 * "what" is the operation; its top bits change the service. "offset" is from the PSN that is due.
 * A request is for "length" bytes, moved by "shift", in the area "which". "code" is a syndrome, or
 * an error in the Q_Key or the SRQ's number.
 */
void
send_packet(const struct fuzz_step *step)
{
	static uint8_t packet[ROCE_HEADERS_ROOM + MOST_PAYLOAD];
	const struct net_qp *qp = net_qp_of(subject.end.qp);
	uint8_t opcode = step->what == OPCODE_CNP ? OPCODE_CNP : step->what ^ qp->service, *at;
	uint16_t flags = opcode_table[opcode].flags;
	uint32_t due = (flags & IS_RESPONSE) ? qp->req.acked_psn : qp->resp.expected_psn;
	uint32_t length = payload_length(qp, flags, step->length);
	bool to_group = step->how & TO_GROUP;
	struct raw_frame *frame;

	at = put_field(packet, opcode, 1);
	at = put_field(at, (step->how & SOLICITED) ? BTH_SOLICITED : 0, 1);
	at = put_field(at, DEFAULT_PKEY, 2);
	at = put_field(at, to_group ? PRDMA_MULTICAST_QPN : qp->entry.id, 4);
	at = put_field(at, (step->how & NO_ACK_REQUEST) ? 0 : BTH_ACK_REQUEST >> 24, 1);
	at = put_extensions(put_field(at, due + step->offset, 3), flags, step);
	if (opcode == OPCODE_CNP)
		length = sizeof(struct cnp);
	memset(at, 1 + (int)(steps_taken % 100), length);

	frame = roce_frame(step->host, to_group ? GROUP : US, packet, at + length - packet);
	if (step->how & CONGESTED)
		frame->bytes[AT_IP + 1] |= ECN_CONGESTED << ((stage.flags & ON_IPV6) ? 4 : 0);
	peer_send(frame, offset_of_bth());
}
