/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <zlib.h>

#include "sim/script.h"

enum {
	RECORD_SIZE = 512
};

static struct raw_frame record[RECORD_SIZE];
static unsigned int recorded, taken;

static bool
record_frame(struct node *from __rte_unused, struct rte_mbuf *mbuf)
{
	struct raw_frame *frame = &record[recorded++ % RECORD_SIZE];

	frame->len = mbuf->data_len;
	memcpy(frame->bytes, rte_pktmbuf_mtod(mbuf, void *), frame->len);
	return true;
}

void
record_start(void)
{
	recorded = taken = 0;
	sim.filter = record_frame;
}

unsigned int
record_count(void)
{
	return recorded - taken;
}

const struct raw_frame *
record_take(void)
{
	cr_assert(record_count() != 0, "no frame was sent");
	cr_assert_leq(record_count(), RECORD_SIZE);
	return &record[taken++ % RECORD_SIZE];
}

static uint8_t *
put(uint8_t *at, uint64_t value, unsigned int bytes)
{
	while (bytes-- != 0)
		*at++ = value >> (8 * bytes);
	return at;
}

/* Returns the ICRC of a frame of any kind, and where it belongs. */
static uint32_t
compute_icrc(const uint8_t *bytes, size_t *trailer)
{
	size_t ip = bytes[12] == 0x81 ? 18 : 14;
	bool ipv6 = bytes[ip] >> 4 == 6;
	size_t udp = ipv6 ? 40 : 20;
	size_t len = udp + (bytes[ip + udp + 4] << 8 | bytes[ip + udp + 5]) - 4;
	uint8_t masked[8 + SIM_FRAME_SIZE], *packet = masked + 8;

	cr_assert_leq(len, SIM_FRAME_SIZE);
	memset(masked, 0xff, 8);
	memcpy(packet, bytes + ip, len);
	if (ipv6)
		packet[0] = 0x6f, packet[1] = packet[2] = packet[3] = packet[7] = 0xff;
	else
		packet[1] = packet[8] = packet[10] = packet[11] = 0xff;
	packet[udp + 6] = packet[udp + 7] = packet[udp + 12] = 0xff;
	*trailer = ip + len;
	return rte_cpu_to_le_32(crc32(0, masked, 8 + len));
}

void
frame_mend_icrc(struct raw_frame *frame)
{
	size_t trailer;
	uint32_t icrc = compute_icrc(frame->bytes, &trailer);

	memcpy(frame->bytes + trailer, &icrc, sizeof(icrc));
}

bool
frame_icrc_holds(const uint8_t *bytes)
{
	size_t trailer;
	uint32_t icrc = compute_icrc(bytes, &trailer);

	return memcmp(bytes + trailer, &icrc, sizeof(icrc)) == 0;
}

static uint8_t *
put_extensions(uint8_t *at, const struct script_packet *packet)
{
	uint16_t flags = opcode_table[packet->opcode].flags;

	if (flags & (HAS_RETH | IS_ATOMIC))
		at = put(put(at, packet->addr, 8), packet->rkey, 4);
	if (flags & HAS_RETH)
		at = put(at, packet->length, 4);
	if (flags & IS_ATOMIC)
		at = put(put(at, packet->operand, 8), 0, 8);
	if (flags & HAS_AETH)
		at = put(put(at, packet->syndrome, 1), 0, 3);
	if (flags & IS_ATOMIC_ACK)
		at = put(at, packet->operand, 8);
	if (flags & (HAS_IMM | HAS_IETH))
		at = put(at, packet->last_word, 4);
	return at;
}

struct raw_frame *
script_build(const struct script_packet *packet)
{
	static const uint8_t headers[AT_BTH] = {
		2,    0,    0,	  0,	0,   1, 2,    0, 0,  0,	 0, 2, 0x08, 0x00, /* Ethernet */
		0x45, 0,    0,	  0,	0,   0, 0x40, 0, 64, 17, 0, 0,		   /* IPv4 */
		192,  0,    2,	  2,	192, 0, 2,    1, /* its addresses */
		0xc0, 0x00, 0x12, 0xb7,			 /* UDP */
	};
	static struct raw_frame frame;
	uint32_t pad = -packet->payload_len & 3;
	uint16_t checksum;
	uint8_t *at;

	frame = (struct raw_frame){0};
	at = mempcpy(frame.bytes, headers, sizeof(headers));
	at = put(put(put(at, packet->opcode, 1), pad << 4, 1), 0xffff, 2);
	at = put(put(at, prdma_qp_num(a->qp), 4), 0x80000000 | (packet->psn & PSN_MASK), 4);
	at = put_extensions(at, packet);
	fill(at, packet->payload_len, 0);
	frame.len = at + packet->payload_len + pad + 4 - frame.bytes;
	put(frame.bytes + AT_IP + 2, frame.len - AT_IP, 2);
	put(frame.bytes + AT_UDP + 4, frame.len - AT_UDP, 2);
	checksum = ~rte_raw_cksum(frame.bytes + AT_IP, AT_UDP - AT_IP);
	memcpy(frame.bytes + AT_IP + 10, &checksum, sizeof(checksum));
	frame_mend_icrc(&frame);
	return &frame;
}

void
script_inject(const struct raw_frame *frame)
{
	sim_deliver(a->node, sim_frame(frame->bytes, frame->len));
	sim_settle();
}

void
script_open_with(const char *devargs)
{
	sim_start(1);
	a = endpoint_open(sim_add_node(1, devargs), NULL);
	record_start();
}

void
script_open(void)
{
	script_open_with("");
}

void
script_connect(void)
{
	static const struct raw_frame arp_reply = {
		42,
		{
			2, 0, 0, 0, 0, 1, 2,   0, 0, 0, 0, 2, 0x08, 0x06, /* Ethernet */
			0, 1, 8, 0, 6, 4, 0,   2,			  /* a reply */
			2, 0, 0, 0, 0, 2, 192, 0, 2, 2,			  /* from */
			2, 0, 0, 0, 0, 1, 192, 0, 2, 1,			  /* to */
		},
	};

	if (a == NULL)
		script_open();
	endpoint_connect_to(a, 1, SCRIPT_QPN);
	script_inject(&arp_reply);
	record_start();
}

struct packet
expect_packet(uint8_t opcode, uint32_t psn)
{
	const struct raw_frame *raw;
	struct packet pkt;

	sim_settle();
	raw = record_take();
	cr_assert_eq(packet_parse(&pkt, &(struct frame){(uint8_t *)raw->bytes, .len = raw->len}),
		     STAT_NONE);
	cr_assert(frame_icrc_holds(raw->bytes));
	cr_assert(pkt.bth->opcode == opcode && pkt.psn == (psn & PSN_MASK),
		  "opcode %#x at PSN %#x, not %#x at %#x", pkt.bth->opcode, pkt.psn, opcode, psn);
	return pkt;
}

void
expect_ack(uint8_t syndrome, uint32_t psn)
{
	const uint8_t *aeth = expect_packet(OP_ACK, psn).extension;

	cr_assert_eq(aeth[0], syndrome, "syndrome %#x, not %#x", aeth[0], syndrome);
}

void
expect_silence(void)
{
	sim_settle();
	cr_assert_eq(record_count(), 0, "%u frames, the first with opcode %#x", record_count(),
		     record[taken % RECORD_SIZE].bytes[AT_BTH]);
}
