/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Each datagram is copied behind headers like those that it came with, and so becomes a frame. */

#include <netinet/udp.h>
#include <sys/syscall.h>

#include "ports/udp/udp.h"
#include "wire/icrc_patch.h"

enum {
	SHORTEST_PACKET = sizeof(struct bth) + ICRC_LEN,
};

/* The frames of one receive(). */
struct harvest {
	struct frame *frames;
	unsigned int count;
	uint8_t *room;
};

static void
offer_arrival(struct udp_input *in, unsigned int index)
{
	struct udp_arrival *arrival = &in->arrivals[index];

	in->messages[index].msg_hdr =
		(struct msghdr){&arrival->from,	  sizeof(arrival->from),   &arrival->data, 1,
				arrival->control, sizeof(arrival->control)};
}

void
udp_init_input(struct udp_input *in)
{
	for (unsigned int i = 0; i < UDP_DATAGRAMS; i++) {
		in->arrivals[i].data =
			(struct iovec){in->arrivals[i].bytes, sizeof(in->arrivals[i].bytes)};
		offer_arrival(in, i);
	}
	in->count = in->next = in->cursor.left = in->overflows = 0;
}

static bool
read_socket(struct udp_port *udp)
{
	USE_KEPT_FD(fd, &udp->uplink.socket);
	struct udp_input *in = &udp->in;
	int saved_errno = errno;
	long count;

	for (unsigned int i = 0; i < in->count; i++)
		offer_arrival(in, i);
	count = syscall(SYS_recvmmsg, fd, in->messages, UDP_DATAGRAMS, 0, NULL);
	errno = saved_errno;
	in->next = 0;
	in->count = RTE_MAX(count, 0L);
	return count > 0;
}

static void
read_control(struct udp_port *udp, const struct cmsghdr *item, struct envelope *envelope)
{
	const void *value = CMSG_DATA(item);
	struct udp_input *in = &udp->in;

#define KIND(level, type) ((level) << 16 | (type))
	switch (KIND(item->cmsg_level, item->cmsg_type)) {
	case KIND(SOL_IP, IP_PKTINFO):
		envelope->destination =
			ip_from_ipv4(((const struct in_pktinfo *)value)->ipi_addr.s_addr);
		break;
	case KIND(SOL_IPV6, IPV6_PKTINFO):
		envelope->destination =
			ip_from_bytes(((const struct in6_pktinfo *)value)->ipi6_addr.s6_addr);
		break;
	case KIND(SOL_IP, IP_TOS):
		envelope->traffic_class = *(const uint8_t *)value;
		break;
	case KIND(SOL_IPV6, IPV6_TCLASS):
		envelope->traffic_class = *(const int *)value;
		break;
	case KIND(SOL_IP, IP_TTL):
	case KIND(SOL_IPV6, IPV6_HOPLIMIT):
		envelope->hop_limit = *(const int *)value;
		break;
	case KIND(SOL_UDP, UDP_GRO):
		in->cursor.segment = *(const int *)value;
		break;
	case KIND(SOL_SOCKET, SO_RXQ_OVFL):
		if (*(const uint32_t *)value != in->overflows)
			drop_log_socket(udp->lane, STAT_DROP_SOCKET_FULL,
					*(const uint32_t *)value - in->overflows, &envelope->source,
					0);
		in->overflows = *(const uint32_t *)value;
		break;
	default:
		break;
	}
#undef KIND
}

/* Points the cursor at an arrival, unless that is no packet of a peer's. */
static void
open_arrival(struct udp_port *udp, unsigned int index)
{
	const struct udp_arrival *arrival = &udp->in.arrivals[index];
	struct mmsghdr *message = &udp->in.messages[index];
	const struct netif *netif = udp->lane->netif;
	struct udp_cursor *cursor = &udp->in.cursor;
	struct envelope envelope = {.destination_mac = netif->own_mac,
				    .source = udp_address_in(&arrival->from)};

	cursor->segment = message->msg_len;
	for (struct cmsghdr *item = CMSG_FIRSTHDR(&message->msg_hdr); item != NULL;
	     item = CMSG_NXTHDR(&message->msg_hdr, item))
		read_control(udp, item, &envelope);
	/* Another user of this host must not pass for a process of the fabric. */
	if (unlikely(netif_find_address(netif, &envelope.source, 0) != NULL)) {
		if (!udp_take_probe(udp, arrival->bytes, message->msg_len))
			drop_log_socket(udp->lane, STAT_DROP_OWN_SOURCE, 1, &envelope.source, 0);
		return;
	}
	if (unlikely(cursor->segment == 0)) {
		lane_count(udp->lane, STAT_DROP_BAD_LENGTH);
		return;
	}
	template_init(&cursor->header, &envelope);
	((struct rte_udp_hdr *)(cursor->header.bytes + cursor->header.bth_offset) - 1)->src_port =
		arrival->from.ipv6.sin6_port;
	cursor->source = envelope.source;
	cursor->at = arrival->bytes;
	cursor->left = message->msg_len;
	cursor->next_id = 0;
	cursor->is_first = true;
}

/* Passing on. */

static __rte_noinline bool
pass_on(struct udp_port *udp, const struct frame *frame, uint32_t qpn, bool was_steered)
{
	struct fabric *fabric = udp->fabric;
	struct tags owners, targets = {0};
	bool is_ours = false;
	struct packet pkt;
	unsigned int tag;

	if (qpn == PRDMA_MULTICAST_QPN || packet_parse(&pkt, frame) != STAT_NONE)
		return false;
	if (qpn == 1 && udp_is_id_answer(&pkt))
		return true;
	/* A process that has not asked for the network is not reached from it. */
	for (owners = fabric_addressees(fabric, &pkt); (tag = tags_take(&owners)) != 0;) {
		if (tag == fabric->tag)
			is_ours = true;
		else if (udp_has_member(fabric, tag))
			tags_add(&targets, tag);
	}
	if (tags_are_none(&targets)) {
		if (is_ours || !xrc_is_shared_qpn(qpn))
			return false;
		lane_count(udp->lane, STAT_DROP_NO_QP);
		return true;
	}
	if (was_steered && tags_have(&targets, qpn / FABRIC_QPN_BLOCK % FABRIC_TAGS))
		udp_doubt_places(udp, udp->lane->now);
	fabric_copy_to(fabric, &targets, frame->data, frame->len);
	fabric_publish(fabric);
	lane_count(udp->lane,
		   tags_are_none(&targets) ? STAT_UDP_FORWARDED_PKTS : STAT_DROP_HANDOVER_FULL);
	return !is_ours;
}

/* Keeps the frame that has been built in the harvest's room, unless it is another member's. */
static inline void
keep(struct udp_port *udp, struct harvest *harvest, uint32_t len)
{
	const struct udp_cursor *cursor = &udp->in.cursor;
	struct frame *frame = &harvest->frames[harvest->count];
	const struct bth *bth = (const void *)(harvest->room + cursor->header.bth_offset);
	uint32_t qpn = rte_be_to_cpu_32(bth->qpn) & QPN_MASK;

	*frame = (struct frame){.data = harvest->room, .len = len};
	if (unlikely(fabric_qpn_owner(udp->fabric, qpn) != udp->fabric->tag) &&
	    pass_on(udp, frame, qpn, cursor->is_first))
		return;
	harvest->count++;
	harvest->room += RTE_ALIGN_CEIL(len, LINK_BUFFER_UNIT);
}

/* Building. */

static inline void
set_id(struct rte_ipv4_hdr *ip, uint16_t id)
{
	uint32_t sum = (uint16_t)~ip->hdr_checksum + (uint32_t)(uint16_t)~ip->packet_id +
		       rte_cpu_to_be_16(id);

	ip->packet_id = rte_cpu_to_be_16(id);
	sum = (sum & UINT16_MAX) + (sum >> 16);
	ip->hdr_checksum = (uint16_t) ~(sum + (sum >> 16));
}

static inline uint32_t
frame_len_for(const struct udp_cursor *cursor, uint32_t len)
{
	return cursor->header.bth_offset + len;
}

/* Returns false if no ID makes its ICRC true, which the transport will then find too. */
static inline bool
copy_finding_id(struct udp_port *udp, uint8_t *frame, uint32_t len, uint16_t *id)
{
	const struct udp_cursor *cursor = &udp->in.cursor;
	struct rte_ipv4_hdr *ip = (void *)(frame + cursor->header.ip_offset);
	uint8_t *packet = frame + cursor->header.bth_offset, *trailer = packet + len - ICRC_LEN;
	const struct icrc_kernel *kernel = udp->lane->icrc;
	uint32_t crc, difference;
	rte_be16_t change;

	*id = cursor->next_id;
	set_id(ip, *id);
	memcpy(packet, cursor->at, sizeof(struct bth));
	memcpy(trailer, cursor->at + len - ICRC_LEN, ICRC_LEN);
	crc = kernel->begin_ipv4((const uint8_t *)ip,
				 RTE_PTR_DIFF(packet + sizeof(struct bth), ip));
	crc = kernel->copy(crc, packet + sizeof(struct bth), cursor->at + sizeof(struct bth),
			   len - SHORTEST_PACKET);
	difference = rte_le_to_cpu_32(icrc_finish(crc) ^ *(const wire_word *)trailer);
	if (likely(difference == 0))
		return true;
	if (!icrc_explain(difference, RTE_PTR_DIFF(trailer, &ip->packet_id), &change))
		return false;
	*id ^= rte_be_to_cpu_16(change);
	set_id(ip, *id);
	return true;
}

/* The earlier packet goes first, so this one makes way. */
static __rte_noinline void
keep_both(struct udp_port *udp, struct harvest *harvest, const struct frame *earlier, uint32_t len)
{
	uint8_t later[UDP_FRAME_ROOM];

	memcpy(later, harvest->room, len);
	memcpy(harvest->room, earlier->data, earlier->len);
	keep(udp, harvest, earlier->len);
	memcpy(harvest->room, later, len);
	keep(udp, harvest, len);
}

static inline void
take_segment(struct udp_port *udp, struct harvest *harvest, uint32_t len)
{
	struct udp_cursor *cursor = &udp->in.cursor;
	struct frame frame = {.data = harvest->room, .len = frame_len_for(cursor, len)}, earlier;
	enum id_verdict verdict = ID_BELIEVED;
	uint16_t id;

	if (unlikely(frame.len > FABRIC_MAX_FRAME || len < SHORTEST_PACKET || len % 4 != 0)) {
		lane_count(udp->lane, frame.len > FABRIC_MAX_FRAME ? STAT_DROP_TOO_LONG :
								     STAT_DROP_BAD_LENGTH);
		return;
	}
	template_stamp(&cursor->header, frame.data, frame.len);
	if (cursor->header.ipv6) {
		memcpy(frame.data + cursor->header.bth_offset, cursor->at, len);
	} else if (copy_finding_id(udp, frame.data, len, &id)) {
		cursor->next_id = id + 1;
		if (unlikely(id >= UDP_MOST_SEGMENTS))
			verdict = udp_judge_id(udp, &frame, &cursor->source, id, &earlier);
	}
	if (likely(verdict == ID_BELIEVED))
		keep(udp, harvest, frame.len);
	else if (verdict == ID_CONFIRMS)
		keep_both(udp, harvest, &earlier, frame.len);
}

unsigned int
udp_receive(struct udp_port *udp, struct frame *frames)
{
	struct harvest harvest = {frames, 0, udp->in.frames};
	struct udp_input *in = &udp->in;
	struct udp_cursor *cursor = &in->cursor;

	if (!udp_has_input(in) && !read_socket(udp))
		return 0;
	/* One segment may give two frames. */
	while (harvest.count < LINK_BURST - (udp->ids.next_expiry != UINT64_MAX) &&
	       udp_has_input(in)) {
		uint32_t len = RTE_MIN(cursor->segment, cursor->left);

		if (len == 0) {
			open_arrival(udp, in->next++);
			continue;
		}
		take_segment(udp, &harvest, len);
		cursor->at += len;
		cursor->left -= len;
		cursor->is_first = false;
	}
	return harvest.count;
}
