/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Datagrams into frames. The arrivals are put where recvmmsg() would leave them, so there is no
 * socket. An input is a list of struct order, each followed by the bytes of its first segment.
 */

#include <netinet/udp.h>
#include <zlib.h>

#include "device.h"
#include "ports/udp/udp.h"
#include "stage.h"

enum order_flag {
	OVER_IPV6 = 1 << 0,
	SEALED = 1 << 1, /* each whole segment has a true ICRC, and the next ID */
	FROM_US = 1 << 2,
	THEN_READ = 1 << 3,
	THEN_WAIT = 1 << 4,
};

struct order {
	uint8_t flags;
	uint8_t host;
	uint8_t given;	/* bytes, after which the segment has zeros */
	uint8_t copies; /* that GRO has joined to it */
	uint16_t length;
	uint16_t short_by; /* of the last segment */
	uint16_t id;
	uint16_t overflows;
};

enum {
	PORT = 50000,
	BTH_RESERVED_BYTE = 4,
};

static const uint8_t ipv4_here[] = {127, 0, 0, 1};
static struct udp_port udp[1];

static void
add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *item = RTE_PTR_ADD(message->msg_control, message->msg_controllen);

	*item = (struct cmsghdr){CMSG_LEN(size), level, type};
	memcpy(CMSG_DATA(item), value, size);
	message->msg_controllen += CMSG_SPACE(size);
}

/* For IPv4, since nothing on this path reads the ICRC of IPv6. */
static void
seal(uint8_t *packet, uint16_t len, const uint8_t *source, uint16_t id)
{
	struct {
		uint8_t ones[8];
		struct rte_ipv4_hdr ip;
		struct rte_udp_hdr udp;
	} masked;
	rte_le32_t icrc;

	memset(&masked, 0xff, sizeof(masked));
	masked.ip.version_ihl = RTE_IPV4_VHL_DEF;
	masked.ip.total_length = rte_cpu_to_be_16(sizeof(masked.ip) + sizeof(masked.udp) + len);
	masked.ip.packet_id = rte_cpu_to_be_16(id);
	masked.ip.fragment_offset = RTE_BE16(RTE_IPV4_HDR_DF_FLAG);
	masked.ip.next_proto_id = IPPROTO_UDP;
	memcpy(&masked.ip.src_addr, source, sizeof(masked.ip.src_addr));
	memcpy(&masked.ip.dst_addr, ipv4_here, sizeof(ipv4_here));
	masked.udp = (struct rte_udp_hdr){RTE_BE16(PORT), RTE_BE16(ROCE_UDP_PORT),
					  rte_cpu_to_be_16(sizeof(masked.udp) + len), UINT16_MAX};
	packet[BTH_RESERVED_BYTE] = UINT8_MAX;
	icrc = rte_cpu_to_le_32(
		crc32(crc32(0, (const void *)&masked, sizeof(masked)), packet, len - ICRC_LEN));
	memcpy(packet + len - ICRC_LEN, &icrc, ICRC_LEN);
}

static void
arrive(const struct order *order, const uint8_t *given)
{
	struct udp_arrival *arrival = &udp->in.arrivals[udp->in.count];
	struct mmsghdr *message = &udp->in.messages[udp->in.count++];
	const uint8_t stranger[] = {192, 0, 2, order->host};
	const uint8_t *source = (order->flags & FROM_US) ? ipv4_here : stranger;
	size_t len = order->length % (2 * FABRIC_MAX_FRAME), total = 0;
	struct in6_pktinfo here = {IN6ADDR_LOOPBACK_INIT};
	uint8_t *from = arrival->from.ipv6.sin6_addr.s6_addr;

	for (unsigned int i = 0; i <= order->copies && total + len <= UDP_MOST_BYTES; i++) {
		memset(arrival->bytes + total, 0, len);
		memcpy(arrival->bytes + total, given, RTE_MIN(len, (size_t)order->given));
		if ((order->flags & SEALED) && len >= sizeof(struct bth) + ICRC_LEN)
			seal(arrival->bytes + total, len, source, order->id + i);
		total += len;
	}
	message->msg_len = total - (len != 0 ? order->short_by % len : 0);
	arrival->from.ipv6 = (struct sockaddr_in6){AF_INET6, RTE_BE16(PORT)};
	memcpy(from + 12, source, sizeof(stranger));
	if (order->flags & OVER_IPV6) {
		from[0] = 0xfd;
	} else {
		from[10] = from[11] = UINT8_MAX;
		memcpy(mempcpy(&here.ipi6_addr, from, 12), ipv4_here, sizeof(ipv4_here));
	}
	message->msg_hdr.msg_controllen = 0;
	add_control(&message->msg_hdr, SOL_IPV6, IPV6_PKTINFO, &here, sizeof(here));
	add_control(&message->msg_hdr, SOL_SOCKET, SO_RXQ_OVFL, &(int){order->overflows},
		    sizeof(int));
	if (total > len)
		add_control(&message->msg_hdr, SOL_UDP, UDP_GRO, &(int){(int)len}, sizeof(int));
}

static void
check_frame(const struct frame *frame)
{
	const uint8_t *end = udp->in.frames + sizeof(udp->in.frames);
	struct packet pkt;
	enum net_stat verdict;

	require(frame->len <= FABRIC_MAX_FRAME && frame->data >= udp->in.frames &&
			frame->data + frame->len <= end,
		"a frame of %u bytes is out of bounds", frame->len);
	verdict = packet_parse(&pkt, frame);
	require(verdict != STAT_DROP_BAD_CHECKSUM && verdict != STAT_DROP_TRUNCATED,
		"its headers were made up wrongly");
	if (verdict == STAT_NONE && packet_icrc_holds(&pkt, udp->lane->icrc))
		reach("sound_frame");
}

static void
read_arrivals(void)
{
	while (udp_has_input(&udp->in)) {
		struct frame frames[LINK_BURST];
		unsigned int count = udp_receive(udp, frames);

		require(count <= LINK_BURST, "a burst of %u", count);
		for (unsigned int i = 0; i < count; i++)
			check_frame(&frames[i]);
	}
	udp->in.count = udp->in.next = 0;
}

static void
take(const uint8_t *data, size_t size)
{
	struct order order;

	stage_open(0, "fabric=fuzz,mad=0");
	/* The rest is buffers, and what udp_init_input() sets. */
	memset(udp, 0, offsetof(struct udp_port, out.frames));
	udp->fabric = fabric_of_sharing(stage.node->dev->sharing);
	udp->lane = udp->fabric->port->base.netif.lane;
	udp->ids.next_expiry = UINT64_MAX;
	udp_init_input(&udp->in);
	lane_lock(udp->lane);
	for (; size >= sizeof(order); data += order.given, size -= order.given) {
		memcpy(&order, data, sizeof(order));
		data += sizeof(order);
		size -= sizeof(order);
		order.given = RTE_MIN((size_t)order.given, size);
		arrive(&order, data);
		if ((order.flags & THEN_READ) || udp->in.count == UDP_DATAGRAMS)
			read_arrivals();
		if (order.flags & THEN_WAIT) {
			sim.now += SECONDS(2);
			lane_read_clock(udp->lane);
			udp_expire_suspects(udp);
		}
	}
	read_arrivals();
	lane_unlock(udp->lane);
	stage_close();
}

static void
make_seeds(void)
{
	static const struct order orders[] = {
		{SEALED, 2, .copies = 63, .length = 1040},
		{SEALED, 2, .copies = 70, .length = 48, .short_by = 8, .id = 30000},
		{SEALED | THEN_READ | THEN_WAIT, 3, .length = 4112, .id = 500, .overflows = 3},
		{OVER_IPV6, 2, .copies = 2, .length = 64},
		{FROM_US, .length = 24},
		{0, 2, .length = FABRIC_MAX_FRAME},
		{0, 2, .length = 7},
	};

	for (unsigned int i = 0; i < RTE_DIM(orders); i++) {
		struct {
			struct order order;
			struct bth bth;
		} seed = {orders[i], {.opcode = OP_SEND_ONLY, .qpn = RTE_BE32(17)}};

		seed.order.given = sizeof(seed.bth);
		add_seed(&seed, sizeof(seed));
	}
}

const struct target udp_target = {
	"udp",
	.take = take,
	.make_seeds = make_seeds,
	MILESTONES("sound_frame", "udp_id_queries", "drop_unconfirmed_id", "drop_socket_full",
		   "drop_own_source", "drop_too_long", "drop_bad_length"),
};
