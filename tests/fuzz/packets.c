/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The peer's packets for the QP. It reads the QP's state to learn what would be proper next. */

#include "peer.h"
#include "queue_pair.h"
#include "stage.h"
#include "transport/qp.h"
#include "wire/selective.h"

enum {
	ROCE_HEADERS_ROOM = 64
};

static uint8_t packet[ROCE_HEADERS_ROOM + MOST_PAYLOAD];
static uint64_t last_stamp;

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

static uint8_t *
put_bth(uint8_t opcode, uint32_t due, const struct fuzz_step *step)
{
	uint32_t bits = ((step->how & NO_ACK_REQUEST) ? 0 : BTH_ACK_REQUEST) |
			((step->how & KEPT) ? BTH_KEEP : 0);
	uint32_t qpn = (step->how & TO_GROUP) ? PRDMA_MULTICAST_QPN : prdma_qp_num(subject.end.qp);
	uint8_t *at = put_field(packet, opcode, 1);

	at = put_field(at, (step->how & SOLICITED) ? BTH_SOLICITED : 0, 1);
	at = put_field(put_field(at, DEFAULT_PKEY, 2), qpn, 4);
	return put_field(at, bits | ((due + step->offset) & PSN_MASK), 4);
}

static void
send_until(const uint8_t *end, const struct fuzz_step *step)
{
	struct raw_frame *frame =
		roce_frame(step->host, (step->how & TO_GROUP) ? GROUP : US, packet, end - packet);

	if (step->how & CONGESTED)
		frame->bytes[AT_IP + 1] |= ECN_CONGESTED << ((stage.flags & ON_IPV6) ? 4 : 0);
	peer_send(frame, offset_of_bth());
}

/*
 * "what" is the operation; its top bits change the service. "offset" is from the PSN that is due.
 * A request is for "length" bytes, moved by "shift", in the area "which". "code" is a syndrome, or
 * an error in the Q_Key or the SRQ's number.
 */
void
send_packet(const struct fuzz_step *step)
{
	const struct net_qp *qp = net_qp_of(subject.end.qp);
	uint8_t opcode = step->what == OPCODE_CNP ? OPCODE_CNP : step->what ^ qp->service, *at;
	uint16_t flags = opcode_table[opcode].flags;
	uint32_t due = (flags & IS_RESPONSE) ? qp->req.acked_psn : qp->resp.expected_psn;
	uint32_t length = payload_length(qp, flags, step->length);

	at = put_extensions(put_bth(opcode, due, step), flags, step);
	if (opcode == OPCODE_CNP)
		length = sizeof(struct cnp);
	memset(at, 1 + (int)(steps_taken % 100), length);
	send_until(at + length, step);
}

static void
note_query(const struct packet *pkt)
{
	if (pkt->bth->opcode == OPCODE_QUERY)
		last_stamp = rte_be_to_cpu_64(((const struct query *)pkt->extension)->stamp);
}

void
watch_queries(void)
{
	last_stamp = 0;
	stage.watch = note_query;
}

void
send_offer(const struct fuzz_step *step)
{
	const struct net_qp *qp = net_qp_of(subject.end.qp);
	uint8_t opcode = qp->service | OP_WRITE_ONLY;
	uint8_t *at = put_bth(opcode, qp->resp.expected_psn - 1, step);

	at = put_extensions(at, opcode_table[opcode].flags & HAS_XRCETH, step);
	send_until(put_field(put_field(at, OFFER_ADDRESS, 8), 0, 8), step);
}

/* "which" blocks in a row. The bits of "value" count from "psn" in the first. */
static uint8_t *
put_blocks(uint8_t *at, uint32_t psn, const struct fuzz_step *step)
{
	for (unsigned int i = 0; i < step->which % (MOST_BLOCKS + 2); i++) {
		at = put_field(at, block_start(psn + i * BLOCK_PSNS), 4);
		at = put_field(at, i == 0 ? step->value << psn % BLOCK_PSNS : step->value, 4);
	}
	return at;
}

/*
 * "what" is the flags, and then the count of duplicates. "shift" moves what is answered, and
 * "length" lessens the room. "code" 1 echoes the last query, and each more a microsecond before.
 */
void
send_report(const struct fuzz_step *step)
{
	const struct net_qp *qp = net_qp_of(subject.end.qp);
	uint32_t expected = qp->req.acked_psn + step->offset;
	uint8_t *at = put_bth(OPCODE_REPORT, qp->req.acked_psn, step);

	at = put_field(at, step->code != 0 ? last_stamp - MICROSECONDS(step->code - 1) : 0, 8);
	at = put_field(at, (expected + step->shift) & PSN_MASK, 4);
	at = put_field(at, UINT16_MAX - step->length, 4);
	at = put_field(put_field(at, step->what >> 1, 2), (step->what & REPORT_GAP) << 8, 2);
	send_until(put_blocks(at, expected, step), step);
}

void
send_selective_query(const struct fuzz_step *step)
{
	uint32_t due = net_qp_of(subject.end.qp)->resp.expected_psn;
	uint8_t *at = put_field(put_bth(OPCODE_QUERY, due, step), 1 + step->code, 8);

	send_until(put_blocks(at, due + step->offset, step), step);
}
