/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Putting RMPP messages together. Anyone may start one, so they are few, their memory grows only as
 * segments come, and a new one displaces the stalest: its own sender's, if that has many.
 */

#include <stdlib.h>

#include "mad/rmpp.h"

#define LONGEST_TRANSFER SECONDS(40)
#define FINISHED_REMEMBERED SECONDS(10)

static_assert(RMPP_WINDOW <= 64, "a word says which segments of the window have come");

struct rmpp_receiver {
	TAILQ_ENTRY(rmpp_receiver) link;
	struct mad_port *port;
	struct prdma_mad_agent *agent;
	struct prdma_mad_address peer;
	struct timer timer;
	uint32_t in_order; /* every segment up to this one has come */
	uint64_t ahead;	   /* a bit for each of those after it */
	uint32_t acked;
	uint32_t window_end;
	uint32_t last; /* 0 until that segment has come */
	uint32_t length;
	uint32_t room;
	uint8_t *message; /* NULL once it is delivered */
	struct umad_rmpp_packet first;
};

static bool
is_finished(const struct rmpp_receiver *receiver)
{
	return receiver->last != 0 && receiver->in_order == receiver->last;
}

static void
forget(struct rmpp_receiver *receiver)
{
	struct mad_port *port = receiver->port;

	services_stop_timer(port->dev, &receiver->timer);
	TAILQ_REMOVE(&port->receivers, receiver, link);
	port->receiver_count--;
	port->finished_count -= is_finished(receiver);
	free(receiver->message);
	prdma_mem_free(receiver);
}

static void
refuse(struct mad_port *port, const struct prdma_mad_address *peer, const void *header,
       enum rmpp_status status)
{
	rmpp_answer(port, peer, header,
		    (struct umad_rmpp_hdr){
			    .rmpp_type = status == RMPP_NO_RESOURCES ? RMPP_STOP : RMPP_ABORT,
			    .rmpp_status = status,
		    });
}

static void
abandon(struct rmpp_receiver *receiver, enum rmpp_status status)
{
	bool is_our_limit = status == RMPP_NO_RESOURCES || status == RMPP_TOOK_TOO_LONG;

	if (!is_finished(receiver)) {
		receiver->port->stats[is_our_limit ? MAD_RMPP_ABANDONED : MAD_RMPP_ABORTED]++;
		refuse(receiver->port, &receiver->peer, &receiver->first, status);
	}
	forget(receiver);
}

static void
expire(void *dev __rte_unused, struct timer *timer)
{
	abandon(container_of(timer, struct rmpp_receiver, timer), RMPP_TOOK_TOO_LONG);
}

void
rmpp_forget_agent(struct mad_port *port, const struct prdma_mad_agent *agent)
{
	struct rmpp_receiver *receiver, *next;

	for (receiver = TAILQ_FIRST(&port->receivers); receiver != NULL; receiver = next) {
		next = TAILQ_NEXT(receiver, link);
		if (receiver->agent == agent)
			forget(receiver);
	}
}

static struct rmpp_receiver *
find(struct mad_port *port, const struct prdma_mad *mad)
{
	const struct umad_hdr *header = mad->data;
	struct rmpp_receiver *receiver;

	TAILQ_FOREACH(receiver, &port->receivers, link) {
		const struct umad_hdr *first = &receiver->first.mad_hdr;

		if (first->tid == header->tid && first->mgmt_class == header->mgmt_class &&
		    first->class_version == header->class_version &&
		    first->method == header->method && mad_same_peer(&receiver->peer, &mad->from))
			break;
	}
	return receiver;
}

/* The stalest that is finished or not, and of one peer if that is given; and how many are such. */
static struct rmpp_receiver *
stalest(struct mad_port *port, bool finished, const union ibv_gid *peer, uint32_t *count)
{
	struct rmpp_receiver *receiver, *found = NULL;

	*count = 0;
	TAILQ_FOREACH(receiver, &port->receivers, link)
		if (is_finished(receiver) == finished &&
		    (peer == NULL || gid_equal(&receiver->peer.gid, peer)) && (*count)++ == 0)
			found = receiver;
	return found;
}

static void
make_room(struct mad_port *port, bool finished, const union ibv_gid *peer, uint32_t limit)
{
	uint32_t count;
	struct rmpp_receiver *victim = stalest(port, finished, peer, &count);

	if (count >= limit)
		abandon(victim, RMPP_NO_RESOURCES);
}

static struct rmpp_receiver *
begin(struct mad_port *port, struct prdma_mad_agent *agent, const struct prdma_mad *mad)
{
	struct rmpp_receiver *receiver;

	make_room(port, false, &mad->from.gid, RMPP_MAX_RECEIVERS_OF_PEER);
	make_room(port, false, NULL, RMPP_MAX_RECEIVERS);
	make_room(port, true, NULL, RMPP_MAX_FINISHED);
	log_hush_refusals(true);
	receiver = prdma_mem_alloc("an RMPP transfer", sizeof(*receiver), port->dev->numa_node);
	log_hush_refusals(false);
	if (receiver == NULL) {
		port->stats[MAD_RMPP_ABANDONED]++;
		return NULL;
	}
	*receiver = (struct rmpp_receiver){
		.port = port,
		.agent = agent,
		.peer = mad->from,
		.timer.fire = expire,
		.window_end = 1,
		.first = *(const struct umad_rmpp_packet *)mad->data,
	};
	services_start_timer(port->dev, &receiver->timer, LONGEST_TRANSFER);
	TAILQ_INSERT_TAIL(&port->receivers, receiver, link);
	port->receiver_count++;
	return receiver;
}

static void
acknowledge(struct rmpp_receiver *receiver)
{
	rmpp_answer(receiver->port, &receiver->peer, &receiver->first,
		    (struct umad_rmpp_hdr){
			    .rmpp_type = RMPP_ACK,
			    .seg_num = htobe32(receiver->acked),
			    .paylen_newwin = htobe32(receiver->window_end),
		    });
}

static bool
grow(struct rmpp_receiver *receiver, uint32_t size)
{
	uint32_t room = RTE_MIN(2 * size, (uint32_t)PRDMA_RMPP_MAX_SIZE);
	uint8_t *larger;

	if (size <= receiver->room)
		return true;
	larger = size <= room ? realloc(receiver->message, room) : NULL;
	if (larger == NULL)
		return false;
	receiver->message = larger;
	receiver->room = room;
	return true;
}

/* The segment is new, and in the window. */
static enum rmpp_status
store(struct rmpp_receiver *receiver, const struct umad_rmpp_packet *packet, uint32_t segment)
{
	uint32_t header = rmpp_header_size(packet->mad_hdr.mgmt_class);
	uint32_t length = PRDMA_MAD_SIZE - header, offset = header + (segment - 1) * length;
	uint32_t payload = be32toh(packet->rmpp_hdr.paylen_newwin);
	uint64_t bit = UINT64_C(1) << (segment - receiver->in_order - 1);
	bool is_last = (packet->rmpp_hdr.rmpp_rtime_flags & RMPP_LAST) != 0;

	if (receiver->last != 0 && (is_last || segment > receiver->last))
		return RMPP_BAD_SEGMENT;
	if (is_last) {
		if (receiver->ahead > bit)
			return RMPP_BAD_SEGMENT;
		if (payload < header - RMPP_HEADER || payload > UMAD_LEN_RMPP_DATA)
			return RMPP_BAD_LENGTH;
		length = payload - (header - RMPP_HEADER);
	} else if (segment == 1 && payload / UMAD_LEN_RMPP_DATA > PRDMA_RMPP_MAX_SIZE / length) {
		return RMPP_NO_RESOURCES;
	}
	if (!grow(receiver, offset + length))
		return RMPP_NO_RESOURCES;

	memcpy(receiver->message + offset, (const uint8_t *)packet + header, length);
	if (segment == 1)
		memcpy(receiver->message, packet, header);
	if (is_last) {
		receiver->last = segment;
		receiver->length = offset + length;
	}
	for (receiver->ahead |= bit; (receiver->ahead & 1) != 0; receiver->ahead >>= 1)
		receiver->in_order++;
	return RMPP_FINE;
}

/* What stays is enough to acknowledge repeats. The delivery may take even that away. */
static void
deliver(struct rmpp_receiver *receiver)
{
	struct prdma_mad mad = {receiver->message, receiver->length, receiver->peer};
	struct mad_port *port = receiver->port;
	uint8_t *message = receiver->message;

	receiver->message = NULL;
	port->finished_count++;
	port->stats[MAD_RMPP_RECEIVED]++;
	services_start_timer(port->dev, &receiver->timer, FINISHED_REMEMBERED);
	mad_deliver(port, receiver->agent, &mad);
	free(message);
}

/* While a response is coming in, its request does not time out. */
static void
keep_request_alive(struct rmpp_receiver *receiver, const struct prdma_mad *mad)
{
	struct mad_buffer *request;

	if (!mad_is_response(mad->data))
		return;
	request = mad_find_request(receiver->agent, mad);
	if (request != NULL)
		services_start_timer(receiver->port->dev, &request->send.timer,
				     request->send.timeout);
}

static void
take_segment(struct rmpp_receiver *receiver, const struct prdma_mad *mad, uint32_t segment)
{
	struct mad_port *port = receiver->port;
	enum rmpp_status status;

	if (segment <= receiver->acked) {
		acknowledge(receiver);
		return;
	}
	if (segment > receiver->window_end || is_finished(receiver)) {
		port->stats[MAD_DROP_STRAY_SEGMENT]++;
		return;
	}
	if (segment <= receiver->in_order ||
	    (receiver->ahead >> (segment - receiver->in_order - 1) & 1) != 0)
		return;
	status = store(receiver, mad->data, segment);
	if (status != RMPP_FINE) {
		abandon(receiver, status);
		return;
	}

	TAILQ_REMOVE(&port->receivers, receiver, link);
	TAILQ_INSERT_TAIL(&port->receivers, receiver, link);
	keep_request_alive(receiver, mad);
	if (receiver->in_order == receiver->window_end || is_finished(receiver)) {
		receiver->acked = receiver->in_order;
		receiver->window_end = receiver->acked + RMPP_WINDOW;
		acknowledge(receiver);
	}
	if (is_finished(receiver))
		deliver(receiver);
}

static enum rmpp_status
check(const struct prdma_mad *mad)
{
	const struct umad_rmpp_hdr *rmpp = &((const struct umad_rmpp_packet *)mad->data)->rmpp_hdr;
	uint32_t segment = be32toh(rmpp->seg_num);

	if (rmpp->rmpp_version != UMAD_RMPP_VERSION)
		return RMPP_BAD_VERSION;
	if (rmpp->rmpp_type != RMPP_DATA)
		return RMPP_BAD_TYPE;
	if (rmpp->rmpp_status != RMPP_FINE)
		return RMPP_BAD_STATUS;
	if (mad->length != PRDMA_MAD_SIZE)
		return RMPP_BAD_LENGTH;
	if (segment == 0 || (segment == 1) != ((rmpp->rmpp_rtime_flags & RMPP_FIRST) != 0))
		return RMPP_BAD_SEGMENT;
	return RMPP_FINE;
}

void
rmpp_receive(struct mad_port *port, struct prdma_mad_agent *agent, const struct prdma_mad *mad)
{
	const struct umad_rmpp_hdr *rmpp = &((const struct umad_rmpp_packet *)mad->data)->rmpp_hdr;
	struct rmpp_receiver *receiver = find(port, mad);
	uint32_t segment = be32toh(rmpp->seg_num);
	enum rmpp_status status = check(mad);

	/* None of these is ever answered, lest two ends refuse each other for ever. */
	if (rmpp->rmpp_type == RMPP_ACK || rmpp->rmpp_type == RMPP_STOP ||
	    rmpp->rmpp_type == RMPP_ABORT) {
		if (rmpp->rmpp_type == RMPP_ACK || receiver == NULL || is_finished(receiver)) {
			port->stats[MAD_DROP_STRAY_SEGMENT] +=
				rmpp->rmpp_type != RMPP_ACK || segment != 0;
			return;
		}
		port->stats[MAD_RMPP_ABORTED]++;
		forget(receiver);
	} else if (status != RMPP_FINE) {
		port->stats[MAD_RMPP_ABORTED]++;
		refuse(port, &mad->from, mad->data, status);
		if (receiver != NULL && !is_finished(receiver))
			forget(receiver);
	} else if (receiver != NULL) {
		take_segment(receiver, mad, segment);
	} else if (segment != 1) {
		port->stats[MAD_DROP_STRAY_SEGMENT]++;
	} else if (mad_is_response(mad->data) && mad_find_request(agent, mad) == NULL) {
		port->stats[MAD_DROP_UNSOLICITED]++;
	} else {
		receiver = begin(port, agent, mad);
		if (receiver != NULL)
			take_segment(receiver, mad, segment);
	}
}
