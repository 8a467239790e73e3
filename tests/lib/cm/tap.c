/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "tap.h"

enum {
	ICRC_LENGTH = 4,
	BTH_AND_DETH = 20,
};

struct tap tap;
static bool echoing;

uint8_t *
mad_in(struct raw_frame *frame)
{
	return frame->bytes + frame->len - ICRC_LENGTH - MAD_LENGTH;
}

uint8_t *
body_in(struct raw_frame *frame)
{
	return mad_in(frame) + MAD_HEADER_LENGTH;
}

static unsigned int
kind_of(const struct rte_mbuf *mbuf)
{
	const uint8_t *mad, *bth;

	if (mbuf->data_len < AT_BTH + BTH_AND_DETH + MAD_LENGTH + ICRC_LENGTH)
		return 0;
	mad = rte_pktmbuf_mtod_offset(mbuf, uint8_t *, mbuf->data_len - ICRC_LENGTH - MAD_LENGTH);
	bth = mad - BTH_AND_DETH;
	if (bth[0] != 0x64 || field_get(bth, FIELD(5, 0, 24)) != 1 || mad[1] != UMAD_CLASS_CM)
		return 0;
	return 1U << (mad[AT_MAD_ATTRIBUTE + 1] - UMAD_CM_ATTR_REQ);
}

static struct node *
other_than(const struct node *node)
{
	return &sim.nodes[node->index == 0];
}

static bool
watch(struct node *from, struct rte_mbuf *mbuf)
{
	const uint8_t *bytes = rte_pktmbuf_mtod(mbuf, uint8_t *);
	unsigned int kind = kind_of(mbuf);

	if (kind == 0 || echoing)
		return true;
	if (tap.count < TAP_ROOM) {
		struct tapped *seen = &tap.seen[tap.count];

		seen->from = from;
		seen->kind = kind;
		seen->frame.len = mbuf->data_len;
		memcpy(seen->frame.bytes, bytes, mbuf->data_len);
	}
	if (++tap.count == tap.repeat_nth)
		sim_deliver(other_than(from), sim_frame(bytes, mbuf->data_len));
	return tap.count != tap.lose_nth && (kind & tap.lost_kinds) == 0;
}

void
tap_start(void)
{
	memset(&tap, 0, sizeof(tap));
	sim.filter = watch;
}

unsigned int
tap_count(unsigned int kinds)
{
	unsigned int count = 0;

	cr_assert_leq(tap.count, TAP_ROOM);
	for (unsigned int i = 0; i < tap.count; i++)
		count += (tap.seen[i].kind & kinds) != 0;
	return count;
}

struct tapped *
tap_last(unsigned int kinds)
{
	for (unsigned int i = RTE_MIN(tap.count, (unsigned int)TAP_ROOM); i-- > 0;)
		if ((tap.seen[i].kind & kinds) != 0)
			return &tap.seen[i];
	cr_assert_fail("no message of the kinds %#x was sent", kinds);
	return NULL;
}

void
tap_echo(bool requests_too)
{
	sim_settle();
	cr_assert_leq(tap.count, TAP_ROOM);
	echoing = true;
	for (struct tapped *seen = tap.seen; seen < tap.seen + tap.count; seen++)
		if (requests_too || (seen->kind & (KIND(REQ) | KIND(SIDR_REQ))) == 0)
			tap_inject(other_than(seen->from), &seen->frame);
	echoing = false;
}

void
frame_set_source(struct raw_frame *frame, uint8_t host)
{
	uint8_t *ip = frame->bytes + AT_IP;
	uint16_t checksum;

	ip[15] = host;
	ip[10] = ip[11] = 0;
	checksum = ~rte_raw_cksum(ip, AT_UDP - AT_IP);
	memcpy(ip + 10, &checksum, sizeof(checksum));
}

void
tap_inject(struct node *to, struct raw_frame *frame)
{
	frame_mend_icrc(frame);
	sim_deliver(to, sim_frame(frame->bytes, frame->len));
	sim_settle();
}
