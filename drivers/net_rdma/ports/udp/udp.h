/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_UDP_UDP_H
#define NET_RDMA_PORTS_UDP_UDP_H

/*
 * A member of a fabric that reaches other hosts through UDP sockets, with no privilege. The
 * transport still sees whole frames: their headers are taken off on the way out, and made up from
 * what the kernel says on the way in.
 *
 *   socket.c    opening the sockets, and asking the kernel for routes and MTUs
 *   steering.c  sharing port 4791 among the fabric's members
 *   send.c      frames into batches of datagrams
 *   receive.c   datagrams into frames
 *   ip_id.c     finding the IPv4 ID, which the ICRC covers and a socket does not tell
 *   multicast.c joining groups on the socket, and sending to them
 *   link.c      the link in front of the fabric's
 *   port.c      all of it as a kind of port
 */

#include <netinet/in.h>
#include <sys/socket.h>

#include "ports/fabric/fabric.h"
#include "transport/drop_log.h"

enum {
	/* Each has a source port of its own, so that GRO seldom joins packets for two processes. */
	UDP_SENDERS = 8,
	UDP_MOST_SEGMENTS = 64, /* in a batch, as any kernel allows */
	UDP_MOST_BYTES = 65535 - 40 - 8,
	UDP_QUEUED = LANE_LONG_BURST + 2 * LINK_BURST,
	UDP_QUEUE_BYTES = 640 << 10,
	UDP_DATAGRAMS = 16, /* that one call receives */
	UDP_FRAME_ROOM = RTE_ALIGN_CEIL(FABRIC_MAX_FRAME + LINK_BUFFER_UNIT, LINK_BUFFER_UNIT),
	UDP_MAD_FRAME = 384,
	UDP_CONTROL_SIZE = 192,
	UDP_SOURCES = 256,
	UDP_SUSPECTS = 8,
	UDP_MEMBERSHIPS = 256,
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

/* What the sockets are limited to. All zeros is no limit. */
struct udp_scope {
	struct ip_address address;
	uint32_t interface;
	bool has_address;
};

struct udp_sender {
	struct kept_fd socket;
	rte_be16_t port;
};

/* Frames that wait to be sent. Their bytes are given out in order, and taken back all at once. */
struct udp_output {
	struct udp_sender senders[UDP_SENDERS];
	bool lacks_gso;
	unsigned int reserved; /* frames that have bytes, from the first that was sent */
	unsigned int count;
	unsigned int next;
	size_t used;
	struct frame frames[UDP_QUEUED];
	alignas(LINK_BUFFER_UNIT) uint8_t bytes[UDP_QUEUE_BYTES];
};

/* One datagram, or a run of them that GRO has joined. */
struct udp_arrival {
	union socket_address from;
	alignas(struct cmsghdr) uint8_t control[UDP_CONTROL_SIZE];
	struct iovec data;
	uint8_t bytes[1 << 16];
};

/* The arrival that is being cut into frames. */
struct udp_cursor {
	struct header_template header;
	struct ip_address source;
	const uint8_t *at;
	uint32_t left;
	uint32_t segment;
	uint16_t next_id; /* a guess */
	bool is_first;
};

struct udp_input {
	unsigned int count;
	unsigned int next;
	uint32_t overflows; /* as the kernel last told them */
	struct udp_cursor cursor;
	struct mmsghdr messages[UDP_DATAGRAMS];
	alignas(LINK_BUFFER_UNIT) uint8_t frames[LINK_BURST * UDP_FRAME_ROOM];
	struct udp_arrival arrivals[UDP_DATAGRAMS];
};

/* A host whose IDs count up. */
struct id_source_state {
	struct ip_address address;
	uint16_t last_id;
};

/* A packet that is sound only if it had an ID that we have no reason to believe yet. */
struct suspect {
	struct ip_address source;
	uint64_t expires_at;
	uint32_t len; /* 0 if it is free */
	uint16_t id;
	alignas(LINK_BUFFER_UNIT) uint8_t frame[UDP_FRAME_ROOM];
};

struct udp_ids {
	uint64_t next_query_at;
	uint64_t next_expiry; /* UINT64_MAX without suspects */
	struct id_source_state sources[UDP_SOURCES];
	struct suspect suspects[UDP_SUSPECTS];
};

struct udp_membership {
	struct ip_address group;
	uint32_t interface;
};

/* What the receiving socket has joined. */
struct udp_groups {
	void (*fabric_watcher)(struct netif *netif);
	bool logged_failure;
	unsigned int count;
	struct udp_membership joined[UDP_MEMBERSHIPS];
};

/* All but the uplink, the router and the scope are under the lane's lock. */
struct udp_port {
	struct link link;
	struct uplink uplink;
	struct router router;
	struct fabric *fabric;
	struct lane *lane;
	struct udp_scope scope;
	int family; /* of its sockets: AF_INET6 serves both versions */
	bool is_open;
	bool lent_ours;	   /* the frames of the last receive() are not the fabric's */
	uint64_t probe_at; /* the earliest time for more probes */
	uint64_t probe_gap;
	uint32_t address_version; /* that the MTU is of */
	struct udp_groups groups;
	struct udp_ids ids;
	struct udp_output out;
	struct udp_input in;
};

/* port.c */
extern const struct port_ops udp_port_ops;

/* socket.c */

int udp_parse_scope(struct udp_scope *scope, const char *text);
union socket_address udp_socket_address(const struct udp_port *udp, const struct ip_address *ip,
					uint16_t port, uint32_t interface);
struct ip_address udp_address_in(const union socket_address *address);

/* The first that a fabric opens makes sure that nobody else has the port. */
int udp_open_receiver(struct udp_port *udp, bool is_first);

/* Returns 0 or a bare negative errno. */
int udp_open_sender(struct udp_port *udp, struct udp_sender *sender);

/* The two operations of a struct router. */
bool udp_serves(const struct router *router, const struct local_address *from);
int udp_find_route(const struct router *router, const struct local_address *from,
		   const struct ip_address *to, struct route *route);

/* The least of the interfaces that it serves. The caller holds the lane's lock. */
uint32_t udp_find_mtu(struct udp_port *udp);

/* steering.c */

/* Opens the receiving socket as one of the fabric's group. The caller holds no lane's lock. */
int udp_join_group(struct udp_port *udp);

/* Tells the kernel whose each packet is, as the directory now has it. */
void udp_steer(struct udp_port *udp);

/* The rest are under the lane's lock. */

static inline bool
udp_has_member(const struct fabric *fabric, unsigned int tag)
{
	return fabric_is_live(fabric, tag) && fabric->directory->members[tag].udp_place != 0;
}

/* After a member has gone, and after a packet that should have been steered to another. */
void udp_check_place(struct udp_port *udp, uint64_t now);
void udp_doubt_places(struct udp_port *udp, uint64_t now);

/* Returns whether a datagram is one of the probes with which those find their sockets' places. */
bool udp_take_probe(struct udp_port *udp, const uint8_t *data, uint32_t len);

/* send.c */

bool udp_reserve(struct udp_port *udp, struct frame *frame);
void udp_queue(struct udp_port *udp, const struct frame *frame);

/* Returns false if the kernel has left some for later. */
bool udp_send(struct udp_port *udp);

/* Makes the frame that takes a MAD to a host's QP 1. These two need no lock. */
struct frame udp_frame_mad(const struct udp_port *udp, const struct envelope *envelope,
			   const struct umad_packet *mad, uint8_t room[UDP_MAD_FRAME]);
void udp_send_at_once(struct udp_port *udp, const struct frame *frame);

/* Counts the ICMP errors that would otherwise wait for the next send. */
void udp_take_errors(struct udp_port *udp);

/* receive.c */

void udp_init_input(struct udp_input *in);
unsigned int udp_receive(struct udp_port *udp, struct frame *frames);

static inline bool
udp_has_input(const struct udp_input *in)
{
	return in->cursor.left != 0 || in->next != in->count;
}

/* ip_id.c */

enum id_verdict {
	ID_BELIEVED,
	ID_CONFIRMS, /* the suspect that came before it, too */
	ID_HELD,
};

/* For an IPv4 frame that is sound if its ID was that. *earlier lasts until the next call. */
enum id_verdict udp_judge_id(struct udp_port *udp, const struct frame *frame,
			     const struct ip_address *source, uint16_t id, struct frame *earlier);

/* Whether a packet answers the query that was sent to confirm a suspect, and so has done its job.
 */
bool udp_is_id_answer(const struct packet *pkt);

void udp_expire_suspects(struct udp_port *udp);

/* multicast.c */

/* After a change of the port's groups or addresses. */
void udp_follow_groups(struct udp_port *udp);

/* A frame to a group is built for the fabric. It is copied if its source reaches other hosts. */
bool udp_has_room_for_copies(const struct udp_output *out);
void udp_queue_copy(struct udp_port *udp, const struct frame *frame);

/* link.c */

extern const struct link_ops udp_link_ops;

#endif /* NET_RDMA_PORTS_UDP_UDP_H */
