/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * At most one IPv4 ID makes a packet's ICRC true, but one does so for one damaged packet in 2^16.
 * So at most 256 of the IDs are believed at a time, which leaves 24 bits of the check:
 *
 *   64   from 0 on, which are those of a batch, and of a sender that leaves the ID 0
 *   64   after the last that was believed of this source
 *   64   after that of a packet that is being held, which this one then confirms
 *   64   before that of the next packet, for a packet that has been held for this
 *
 * Linux's IDs leap after a pause. So that a packet which comes alone need not wait for its
 * retransmission, its source is sent a MAD that any RoCE host answers.
 */

#include <infiniband/umad_types.h>
#include <rte_jhash.h>

#include "ports/udp/udp.h"

#define SUSPECT_LIFE SECONDS(1)
#define QUERY_GAP MICROSECONDS(200)
#define QUERY_MARK UINT64_C(0x69702d6964) /* in the low bits of its transaction id */

enum {
	AFTER_LAST = 64,
	BEFORE_NEXT = 64,
};

static bool
follows(uint16_t id, uint16_t earlier, unsigned int within)
{
	return (uint16_t)(id - earlier - 1) < within;
}

static void
send_query(struct udp_port *udp, const struct frame *suspect)
{
	const struct rte_ipv4_hdr *ip = (const void *)(suspect->data + RTE_ETHER_HDR_LEN);
	struct envelope envelope = {.source = ip_from_ipv4(ip->dst_addr),
				    .destination = ip_from_ipv4(ip->src_addr),
				    .hop_limit = DEFAULT_HOP_LIMIT};
	const struct umad_packet mad = {{
		.base_version = UMAD_BASE_VERSION,
		.mgmt_class = UMAD_CLASS_PERF_MGMT,
		.class_version = 1,
		.method = UMAD_METHOD_GET,
		.tid = rte_cpu_to_be_64((uint64_t)udp->fabric->tag << 56 | QUERY_MARK),
		.attr_id = RTE_BE16(UMAD_ATTR_CLASS_PORT_INFO),
	}};
	uint8_t room[UDP_MAD_FRAME];
	struct frame frame;

	if (udp->lane->now < udp->ids.next_query_at || ip_is_multicast(&envelope.source))
		return;
	frame = udp_frame_mad(udp, &envelope, &mad, room);
	if (!udp_reserve(udp, &frame))
		return;
	memcpy(frame.data, room, frame.len);
	udp->ids.next_query_at = udp->lane->now + QUERY_GAP;
	udp_queue(udp, &frame);
	udp->link.has_backlog |= !udp_send(udp);
	lane_count(udp->lane, STAT_UDP_ID_QUERIES);
}

bool
udp_is_id_answer(const struct packet *pkt)
{
	struct umad_hdr mad;

	if (pkt->payload_len < sizeof(mad))
		return false;
	memcpy(&mad, pkt->payload, sizeof(mad));
	return mad.method == UMAD_METHOD_GET_RESP &&
	       (rte_be_to_cpu_64(mad.tid) & UINT64_MAX >> 8) == QUERY_MARK;
}

static void
give_up(struct udp_port *udp, struct suspect *suspect)
{
	if (suspect->len != 0)
		drop_log_socket(udp->lane, STAT_DROP_UNCONFIRMED_ID, 1, &suspect->source, 0);
	suspect->len = 0;
}

/* That source's; or else a free one, or the oldest. */
static struct suspect *
suspect_for(struct udp_ids *ids, const struct ip_address *source)
{
	struct suspect *spare = ids->suspects;

	for (struct suspect *one = ids->suspects; one < ids->suspects + UDP_SUSPECTS; one++) {
		if (one->len != 0 && ip_equal(&one->source, source))
			return one;
		if (spare->len != 0 && (one->len == 0 || one->expires_at < spare->expires_at))
			spare = one;
	}
	return spare;
}

static void
hold(struct udp_port *udp, struct suspect *suspect, const struct frame *frame,
     const struct ip_address *source, uint16_t id)
{
	give_up(udp, suspect);
	suspect->source = *source;
	suspect->id = id;
	suspect->len = frame->len;
	suspect->expires_at = udp->lane->now + SUSPECT_LIFE;
	memcpy(suspect->frame, frame->data, frame->len);
	udp->ids.next_expiry = RTE_MIN(udp->ids.next_expiry, suspect->expires_at);
	send_query(udp, frame);
}

enum id_verdict
udp_judge_id(struct udp_port *udp, const struct frame *frame, const struct ip_address *source,
	     uint16_t id, struct frame *earlier)
{
	struct id_source_state *state =
		&udp->ids.sources[rte_jhash_1word(ip_to_ipv4(source), 0) % UDP_SOURCES];
	struct suspect *suspect;

	if (ip_equal(&state->address, source) && follows(id, state->last_id, AFTER_LAST)) {
		state->last_id = id;
		return ID_BELIEVED;
	}
	suspect = suspect_for(&udp->ids, source);
	if (suspect->len == 0 || !ip_equal(&suspect->source, source) ||
	    !follows(id, suspect->id, BEFORE_NEXT)) {
		hold(udp, suspect, frame, source, id);
		return ID_HELD;
	}
	*state = (struct id_source_state){*source, id};
	*earlier = (struct frame){.data = suspect->frame, .len = suspect->len};
	suspect->len = 0;
	return ID_CONFIRMS;
}

void
udp_expire_suspects(struct udp_port *udp)
{
	struct udp_ids *ids = &udp->ids;

	ids->next_expiry = UINT64_MAX;
	for (struct suspect *one = ids->suspects; one < ids->suspects + UDP_SUSPECTS; one++) {
		if (one->expires_at <= udp->lane->now)
			give_up(udp, one);
		if (one->len != 0)
			ids->next_expiry = RTE_MIN(ids->next_expiry, one->expires_at);
	}
}
