/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Like frames to one host go to the kernel as one batch (UDP_SEGMENT), and all batches in one call.
 * The transport has summed each for a source port of its own and an ID of 0, so the ICRC is put
 * right here.
 */

#include <time.h> /* which the next needs and does not include */

#include <infiniband/umad_types.h>
#include <linux/errqueue.h>
#include <netinet/udp.h>
#include <sys/syscall.h>

#include "ports/udp/udp.h"
#include "wire/icrc_patch.h"

enum {
	BATCHES_PER_CALL = 32,
	AT_IP = RTE_ETHER_HDR_LEN,
	/* The kernel reports each ICMP error by failing one call. */
	MOST_STALE_ERRORS = 8,
};

/* A frame's headers, none of which is sent as it is. */
struct outline {
	struct rte_ipv4_hdr *ipv4; /* one of these two is NULL */
	struct ipv6_header *ipv6;
	struct rte_udp_hdr *udp;
	uint32_t header_len;
};

struct batch {
	union socket_address to;
	alignas(struct cmsghdr) uint8_t control[UDP_CONTROL_SIZE];
};

static inline struct outline
outline_of(const struct frame *frame)
{
	uint8_t *ip = frame->data + AT_IP;
	bool is_ipv4 = ip[0] >> 4 == 4;
	size_t ip_len = is_ipv4 ? sizeof(struct rte_ipv4_hdr) : sizeof(struct ipv6_header);

	return (struct outline){is_ipv4 ? (void *)ip : NULL, is_ipv4 ? NULL : (void *)ip,
				(void *)(ip + ip_len), AT_IP + ip_len + sizeof(struct rte_udp_hdr)};
}

bool
udp_reserve(struct udp_port *udp, struct frame *frame)
{
	struct udp_output *out = &udp->out;
	size_t room = RTE_ALIGN_CEIL(frame->len, LINK_BUFFER_UNIT);

	if (unlikely(out->reserved == UDP_QUEUED || out->used + room > sizeof(out->bytes)))
		return false;
	frame->data = out->bytes + out->used;
	frame->buffer = out;
	out->used += room;
	out->reserved++;
	return true;
}

void
udp_queue(struct udp_port *udp, const struct frame *frame)
{
	struct frame *queued = &udp->out.frames[udp->out.count++];

	*queued = *frame;
	queued->vlan_tci = (frame->flags & FRAME_SPRAYED) != 0 && frame->len != 0 ?
				   rte_be_to_cpu_16(outline_of(frame).udp->src_port) :
				   0;
}

/* Batches. */

/* At a prdma host, the QPs of one block are one process's. */
static inline uint32_t
block_of(const struct frame *frame)
{
	return (rte_be_to_cpu_32(frame->dest_qpn) & QPN_MASK) / FABRIC_QPN_BLOCK;
}

/* Chooses the socket. A queued frame has no tag, so vlan_tci has the port that spraying gave it. */
static inline uint32_t
flow_of(const struct frame *frame)
{
	return block_of(frame) + frame->vlan_tci;
}

static inline bool
goes_the_same_way(const struct frame *one, const struct frame *other)
{
	struct outline first = outline_of(one), second = outline_of(other);

	if (block_of(one) != block_of(other) || one->vlan_tci != other->vlan_tci ||
	    first.header_len != second.header_len)
		return false;
	if (first.ipv4 != NULL)
		return first.ipv4->dst_addr == second.ipv4->dst_addr &&
		       first.ipv4->src_addr == second.ipv4->src_addr &&
		       first.ipv4->type_of_service == second.ipv4->type_of_service &&
		       first.ipv4->time_to_live == second.ipv4->time_to_live;
	return first.ipv6->version_class_flow == second.ipv6->version_class_flow &&
	       memcmp(&first.ipv6->hop_limit, &second.ipv6->hop_limit,
		      sizeof(*first.ipv6) - offsetof(struct ipv6_header, hop_limit)) == 0;
}

/* The segments of a batch are equally long, but for the last, which may be shorter. */
static unsigned int
batch_length(const struct udp_output *out, const struct frame *frames, unsigned int count)
{
	unsigned int most =
		out->lacks_gso ?
			1 :
			RTE_MIN((uint32_t)UDP_MOST_SEGMENTS,
				UDP_MOST_BYTES / (frames->len - outline_of(frames).header_len));
	unsigned int length = 1;

	count = RTE_MIN(count, most);
	while (length < count && frames[length - 1].len == frames->len &&
	       frames[length].len <= frames->len && frames[length].len != 0 &&
	       goes_the_same_way(frames, &frames[length]))
		length++;
	return length;
}

/* Most frames of a batch need the same change for their source port, and it is slow to work out. */
struct port_patch {
	uint32_t distance;
	uint32_t change;
	rte_be16_t difference;
};

/* The frame's own headers follow, so that it can be done again for another batch. */
static inline void
put_icrc_right(const struct frame *frame, rte_be16_t port, uint16_t id, struct port_patch *last)
{
	struct outline outline = outline_of(frame);
	uint8_t *trailer = frame->data + frame->len - ICRC_LEN;
	uint32_t distance = RTE_PTR_DIFF(trailer, outline.udp), change;
	rte_be16_t difference = outline.udp->src_port ^ port;

	if (distance != last->distance || difference != last->difference)
		*last = (struct port_patch){distance, icrc_patch(difference, distance), difference};
	change = last->change;
	outline.udp->src_port = port;
	if (outline.ipv4 != NULL) {
		change ^= icrc_patch(outline.ipv4->packet_id ^ rte_cpu_to_be_16(id),
				     RTE_PTR_DIFF(trailer, &outline.ipv4->packet_id));
		outline.ipv4->packet_id = rte_cpu_to_be_16(id);
	}
	*(wire_word *)trailer ^= rte_cpu_to_le_32(change);
}

static void
add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *item = RTE_PTR_ADD(message->msg_control, message->msg_controllen);

	*item = (struct cmsghdr){CMSG_LEN(size), level, type};
	memcpy(CMSG_DATA(item), value, size);
	message->msg_controllen += CMSG_SPACE(size);
}

/* A hop limit that the program has not chosen is left to the route. */
static void
describe_ipv4(struct udp_port *udp, struct msghdr *message, const struct rte_ipv4_hdr *ip)
{
	struct ip_address to = ip_from_ipv4(ip->dst_addr);

	*(union socket_address *)message->msg_name = udp_socket_address(udp, &to, ROCE_UDP_PORT, 0);
	add_control(message, SOL_IP, IP_PKTINFO,
		    &(struct in_pktinfo){.ipi_spec_dst.s_addr = ip->src_addr},
		    sizeof(struct in_pktinfo));
	add_control(message, SOL_IP, IP_TOS, &(int){ip->type_of_service}, sizeof(int));
	if (ip->time_to_live != DEFAULT_HOP_LIMIT)
		add_control(message, SOL_IP, IP_TTL, &(int){ip->time_to_live}, sizeof(int));
}

static void
describe_ipv6(struct udp_port *udp, struct msghdr *message, const struct ipv6_header *ip)
{
	struct ip_address to = ip_from_bytes(ip->destination), from = ip_from_bytes(ip->source);
	struct in6_pktinfo source = {0};

	if (ip_is_link_local(&to) || ip_is_link_local(&from) || ip_is_multicast(&to)) {
		const struct local_address *ours = netif_find_address(udp->lane->netif, &from, 0);

		source.ipi6_ifindex = ours != NULL ? ours->interface : 0;
	}
	memcpy(&source.ipi6_addr, &from, sizeof(from));
	*(union socket_address *)message->msg_name =
		udp_socket_address(udp, &to, ROCE_UDP_PORT, source.ipi6_ifindex);
	add_control(message, SOL_IPV6, IPV6_PKTINFO, &source, sizeof(source));
	add_control(message, SOL_IPV6, IPV6_TCLASS,
		    &(int){rte_be_to_cpu_32(ip->version_class_flow) >> 20 & UINT8_MAX},
		    sizeof(int));
	if (ip->hop_limit != DEFAULT_HOP_LIMIT)
		add_control(message, SOL_IPV6, IPV6_HOPLIMIT, &(int){ip->hop_limit}, sizeof(int));
}

static void
describe_batch(struct udp_port *udp, const struct udp_sender *sender, const struct frame *frames,
	       struct msghdr *message)
{
	struct outline outline = outline_of(frames);
	struct port_patch patch = {0};

	for (unsigned int i = 0; i < message->msg_iovlen; i++) {
		put_icrc_right(&frames[i], sender->port, i, &patch);
		message->msg_iov[i] = (struct iovec){frames[i].data + outline.header_len,
						     frames[i].len - outline.header_len};
	}
	if (outline.ipv4 != NULL)
		describe_ipv4(udp, message, outline.ipv4);
	else
		describe_ipv6(udp, message, outline.ipv6);
	if (message->msg_iovlen > 1)
		add_control(message, SOL_UDP, UDP_SEGMENT, &(uint16_t){message->msg_iov->iov_len},
			    sizeof(uint16_t));
}

/* Errors. */

static enum net_stat
stat_of_icmp(int error)
{
	return error == ECONNREFUSED ? STAT_ICMP_PORT_CLOSED :
	       error == EMSGSIZE     ? STAT_DROP_OVER_ROUTE_MTU :
				       STAT_ICMP_UNREACHABLE;
}

/* Returns whether any of them was about an earlier packet, and so has failed this one for nothing.
 */
static bool
take_errors(struct udp_port *udp, int fd)
{
	struct batch batch;
	bool is_stale = false;

	for (;;) {
		struct msghdr message = {&batch.to, sizeof(batch.to), .msg_control = batch.control,
					 .msg_controllen = sizeof(batch.control)};

		if (syscall(SYS_recvmsg, fd, &message, MSG_ERRQUEUE) < 0)
			return is_stale;
		for (struct cmsghdr *item = CMSG_FIRSTHDR(&message); item != NULL;
		     item = CMSG_NXTHDR(&message, item)) {
			const struct sock_extended_err *error = (const void *)CMSG_DATA(item);
			struct ip_address peer = udp_address_in(&batch.to);

			if ((item->cmsg_type != IP_RECVERR && item->cmsg_type != IPV6_RECVERR) ||
			    error->ee_origin == SO_EE_ORIGIN_LOCAL)
				continue;
			drop_log_socket(udp->lane, stat_of_icmp((int)error->ee_errno), 1, &peer,
					error->ee_errno == EMSGSIZE ? error->ee_info :
								      error->ee_errno);
			is_stale = true;
		}
	}
}

void
udp_take_errors(struct udp_port *udp)
{
	int saved_errno = errno;

	for (unsigned int i = 0; i < UDP_SENDERS; i++) {
		if (kept_fd_is_open(&udp->out.senders[i].socket)) {
			USE_KEPT_FD(fd, &udp->out.senders[i].socket);

			take_errors(udp, fd);
		}
	}
	errno = saved_errno;
}

/* Returns how many of the batch's frames are lost. With 0, it is worth trying again. */
static unsigned int
fail_batch(struct udp_port *udp, const struct msghdr *message, int error)
{
	struct ip_address peer = udp_address_in(message->msg_name);
	bool is_batch = message->msg_iovlen > 1;
	struct route route = {0};

	/* Before Linux 6.11, GSO needs an interface that computes checksums. IPsec has none. */
	if (error == EIO && is_batch) {
		udp->out.lacks_gso = true;
		return 0;
	}
	if (error == EMSGSIZE || (error == EINVAL && is_batch)) {
		udp_find_route(&udp->router, NULL, &peer, &route);
		drop_log_socket(udp->lane, STAT_DROP_OVER_ROUTE_MTU, message->msg_iovlen, &peer,
				route.mtu);
	} else {
		drop_log_socket(udp->lane, STAT_DROP_SOCKET_REFUSED, message->msg_iovlen, &peer,
				error);
	}
	return message->msg_iovlen;
}

/* Sending. */

/* Without a descriptor for another, the first serves. */
static struct udp_sender *
sender_for(struct udp_port *udp, const struct frame *frame)
{
	struct udp_sender *sender = &udp->out.senders[flow_of(frame) % UDP_SENDERS];

	if (likely(kept_fd_is_open(&sender->socket)) || udp_open_sender(udp, sender) == 0)
		return sender;
	return udp->out.senders;
}

enum call_result {
	CALL_PROGRESSED,
	CALL_MET_STALE_ERROR,
	CALL_WOULD_BLOCK,
};

/* One call, for the next frames that share a socket. */
static enum call_result
send_some(struct udp_port *udp)
{
	struct udp_output *out = &udp->out;
	const struct frame *first = &out->frames[out->next], *frame = first,
			   *end = out->frames + out->count;
	struct udp_sender *sender = sender_for(udp, first);
	struct mmsghdr messages[BATCHES_PER_CALL];
	struct batch batches[BATCHES_PER_CALL];
	struct iovec pieces[UDP_QUEUED];
	USE_KEPT_FD(fd, &sender->socket);
	long count = 0, sent;
	int error;

	do {
		struct msghdr *message = &messages[count].msg_hdr;

		*message = (struct msghdr){
			&batches[count].to, sizeof(batches[count].to), pieces + (frame - first),
			batch_length(out, frame, end - frame), batches[count].control};
		describe_batch(udp, sender, frame, message);
		frame += message->msg_iovlen;
	} while (++count < BATCHES_PER_CALL && frame < end && frame->len != 0 &&
		 sender_for(udp, frame) == sender);

	sent = syscall(SYS_sendmmsg, fd, messages, count, MSG_NOSIGNAL);
	for (long i = 0; i < sent; i++)
		out->next += messages[i].msg_hdr.msg_iovlen;
	if (likely(sent == count))
		return CALL_PROGRESSED;
	/* After any success the kernel keeps the reason to itself, and the next call finds it
	 * again. */
	error = sent < 0 ? errno : 0;
	if (error == EAGAIN)
		return CALL_WOULD_BLOCK;
	if (take_errors(udp, fd))
		return CALL_MET_STALE_ERROR;
	if (error != 0)
		out->next += fail_batch(udp, &messages->msg_hdr, error);
	return CALL_PROGRESSED;
}

bool
udp_send(struct udp_port *udp)
{
	struct udp_output *out = &udp->out;
	enum call_result result = CALL_PROGRESSED;
	unsigned int stale_errors = 0;
	int saved_errno = errno;

	while (out->next != out->count && result != CALL_WOULD_BLOCK &&
	       stale_errors < MOST_STALE_ERRORS) {
		if (unlikely(out->frames[out->next].len == 0 || !udp->is_open)) {
			out->next++;
			continue;
		}
		result = send_some(udp);
		stale_errors += result == CALL_MET_STALE_ERROR;
	}
	errno = saved_errno;
	if (out->next != out->count)
		return false;
	if (out->count == out->reserved)
		out->used = out->reserved = out->count = out->next = 0;
	return true;
}

/* MADs of the port's own. */

struct frame
udp_frame_mad(const struct udp_port *udp, const struct envelope *envelope,
	      const struct umad_packet *mad, uint8_t room[UDP_MAD_FRAME])
{
	const uint8_t opcode = SERVICE_UD | OP_SEND_ONLY;
	struct frame frame = {.data = room, .dest_qpn = RTE_BE32(1)};
	struct header_template header;
	uint8_t *trailer;
	struct bth *bth;

	RTE_BUILD_BUG_ON(sizeof(header.bytes) + sizeof(struct deth) + sizeof(*mad) + ICRC_LEN >
			 UDP_MAD_FRAME);
	template_init(&header, envelope);
	template_set_dest_qpn(&header, 1);
	frame.len = template_frame_len(&header, opcode, sizeof(*mad));
	bth = template_stamp(&header, room, frame.len);
	bth->opcode = opcode;
	*(struct deth *)(bth + 1) = (struct deth){RTE_BE32(UMAD_QKEY), RTE_BE32(1)};
	trailer = mempcpy((struct deth *)(bth + 1) + 1, mad, sizeof(*mad));
	*(wire_word *)trailer =
		icrc_finish(icrc_begin(udp->lane->icrc, room + header.ip_offset, trailer));
	return frame;
}

void
udp_send_at_once(struct udp_port *udp, const struct frame *frame)
{
	USE_KEPT_FD(fd, &udp->out.senders->socket);
	struct iovec piece;
	struct batch batch;
	struct mmsghdr message = {{&batch.to, sizeof(batch.to), &piece, 1, batch.control}};

	describe_batch(udp, udp->out.senders, frame, &message.msg_hdr);
	/* The first try may fail for an earlier packet's ICMP error. */
	if (syscall(SYS_sendmmsg, fd, &message, 1, MSG_NOSIGNAL) < 0)
		syscall(SYS_sendmmsg, fd, &message, 1, MSG_NOSIGNAL);
}
