/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "mad/rmpp.h"

#define LONGEST_ACK_WAIT SECONDS(2)

struct rmpp_sender {
	TAILQ_ENTRY(rmpp_sender) link;
	struct mad_buffer *buffer;
	uint64_t response_timeout;
	uint32_t segments;
	uint32_t acked;
	uint32_t next;
	uint32_t highest_sent;
	uint32_t window_end;
	uint32_t length;
	uint8_t data[];
};

static uint32_t
segment_room(struct mad_buffer *buffer)
{
	return PRDMA_MAD_SIZE - rmpp_header_size(mad_header(buffer)->mgmt_class);
}

int
rmpp_start_sender(struct mad_port *port, struct mad_buffer *buffer,
		  const struct prdma_mad_send_attr *attr)
{
	uint32_t room = segment_room(buffer), length = attr->length - (PRDMA_MAD_SIZE - room);
	struct mad_send *send = &buffer->send;
	struct rmpp_sender *sender;

	if (port->sender_count == RMPP_MAX_SENDERS)
		return REFUSE_QUIETLY(ENOBUFS, "%s: a port sends at most %d RMPP messages at once",
				      port->dev->name, RMPP_MAX_SENDERS);
	sender = prdma_mem_alloc_array("an RMPP message", sizeof(*sender) + length,
				       port->dev->numa_node);
	if (sender == NULL)
		return -ENOMEM;
	*sender = (struct rmpp_sender){
		.buffer = buffer,
		.response_timeout = send->timeout,
		.segments = RTE_MAX((length + room - 1) / room, 1U),
		.next = 1,
		.window_end = 1,
		.length = length,
	};
	memcpy(sender->data, (const uint8_t *)attr->data + attr->length - length, length);
	if (send->timeout == 0 || send->timeout > LONGEST_ACK_WAIT)
		send->timeout = LONGEST_ACK_WAIT;
	send->rmpp = sender;
	TAILQ_INSERT_TAIL(&port->senders, sender, link);
	port->sender_count++;
	return 0;
}

void
rmpp_free_sender(struct mad_port *port, struct mad_buffer *buffer)
{
	struct rmpp_sender *sender = buffer->send.rmpp;

	TAILQ_REMOVE(&port->senders, sender, link);
	port->sender_count--;
	prdma_mem_free_array(sender, sizeof(*sender) + sender->length);
	buffer->send.rmpp = NULL;
}

static void
send_segment(struct mad_port *port, struct rmpp_sender *sender)
{
	uint32_t room = segment_room(sender->buffer), header = PRDMA_MAD_SIZE - room;
	uint32_t offset = (sender->next - 1) * room,
		 length = RTE_MIN(room, sender->length - offset);
	uint32_t repeated = header - RMPP_HEADER, payload = 0;
	uint8_t flags = RMPP_NO_RESPONSE_TIME | UMAD_RMPP_FLAG_ACTIVE;
	struct umad_rmpp_packet packet;

	if (sender->next == sender->segments) {
		flags |= RMPP_LAST;
		payload = repeated + length;
	}
	if (sender->next == 1) {
		flags |= RMPP_FIRST;
		payload = sender->segments * repeated + sender->length;
	}
	memcpy(&packet, sender->buffer->data, header);
	memcpy((uint8_t *)&packet + header, sender->data + offset, length);
	packet.rmpp_hdr = (struct umad_rmpp_hdr){
		UMAD_RMPP_VERSION,     RMPP_DATA,	 flags, RMPP_FINE,
		htobe32(sender->next), htobe32(payload),
	};
	sender->highest_sent = RTE_MAX(sender->highest_sent, sender->next);
	sender->next++;
	mad_send_once(port, &sender->buffer->peer, &packet, header + length);
}

static bool
has_room_to_spare(const struct mad_port *port)
{
	return port->sends_posted <= port->dev->mad.send_queue / 2 && TAILQ_EMPTY(&port->waiting) &&
	       mad_pool_has_buffer(&port->pools, MAD_POOL_REGULAR);
}

/* The senders take turns, a segment each. */
void
rmpp_send_more(struct mad_port *port)
{
	for (uint32_t idle = 0; idle < port->sender_count && has_room_to_spare(port);) {
		struct rmpp_sender *sender = TAILQ_FIRST(&port->senders);

		TAILQ_REMOVE(&port->senders, sender, link);
		TAILQ_INSERT_TAIL(&port->senders, sender, link);
		if (sender->next <= RTE_MIN(sender->window_end, sender->segments)) {
			send_segment(port, sender);
			idle = 0;
		} else {
			idle++;
		}
	}
}

bool
rmpp_is_unheard(const struct mad_buffer *buffer)
{
	return buffer->send.rmpp != NULL && buffer->send.rmpp->acked == 0;
}

void
rmpp_go_back(struct mad_port *port, struct mad_buffer *buffer)
{
	struct rmpp_sender *sender = buffer->send.rmpp;

	sender->next = sender->acked + 1;
	rmpp_send_more(port);
}

void
rmpp_answer(struct mad_port *port, const struct prdma_mad_address *to, const void *header,
	    struct umad_rmpp_hdr answer)
{
	uint32_t length = rmpp_header_size(((const struct umad_hdr *)header)->mgmt_class);
	struct umad_rmpp_packet packet = {0};

	memcpy(&packet, header, length);
	packet.mad_hdr.base_version = UMAD_BASE_VERSION;
	packet.mad_hdr.method ^= UMAD_METHOD_RESP_MASK;
	packet.rmpp_hdr = answer;
	packet.rmpp_hdr.rmpp_version = UMAD_RMPP_VERSION;
	packet.rmpp_hdr.rmpp_rtime_flags = RMPP_NO_RESPONSE_TIME | UMAD_RMPP_FLAG_ACTIVE;
	mad_send_once(port, to, &packet, length);
}

static void
finish(struct mad_port *port, struct rmpp_sender *sender, const struct prdma_mad *ack)
{
	struct mad_buffer *buffer = sender->buffer;

	port->stats[MAD_RMPP_SENT]++;
	if (!buffer->send.awaits_response) {
		mad_end_send(port, buffer, IBV_WC_SUCCESS);
		return;
	}
	/* An ACK of no segment turns the transfer round, for the response. */
	rmpp_answer(port, &ack->from, ack->data,
		    (struct umad_rmpp_hdr){.rmpp_type = RMPP_ACK, .paylen_newwin = htobe32(1)});
	buffer->send.timeout = sender->response_timeout;
	services_start_timer(port->dev, &buffer->send.timer, buffer->send.timeout);
}

static enum rmpp_status
take_ack(struct mad_port *port, struct rmpp_sender *sender, const struct prdma_mad *mad)
{
	const struct umad_rmpp_hdr *ack = &((const struct umad_rmpp_packet *)mad->data)->rmpp_hdr;
	uint32_t segment = be32toh(ack->seg_num), window_end = be32toh(ack->paylen_newwin);
	struct mad_send *send = &sender->buffer->send;

	if (ack->rmpp_version != UMAD_RMPP_VERSION)
		return RMPP_BAD_VERSION;
	if (ack->rmpp_type != RMPP_ACK)
		return RMPP_BAD_TYPE;
	if (ack->rmpp_status != RMPP_FINE)
		return RMPP_BAD_STATUS;
	if (window_end < segment)
		return RMPP_WINDOW_TOO_SMALL;
	if (segment > sender->highest_sent)
		return RMPP_SEGMENT_TOO_BIG;

	sender->window_end = RTE_MAX(sender->window_end, window_end);
	if (segment <= sender->acked)
		return RMPP_FINE;
	sender->acked = segment;
	sender->next = RTE_MAX(sender->next, segment + 1);
	send->retries_used = 0;
	services_start_timer(port->dev, &send->timer, send->timeout);
	if (segment == sender->segments)
		finish(port, sender, mad);
	return RMPP_FINE;
}

bool
rmpp_sender_takes(struct mad_port *port, const struct prdma_mad *mad)
{
	const struct umad_rmpp_packet *packet = mad->data;
	uint8_t type = packet->rmpp_hdr.rmpp_type;
	struct rmpp_sender *sender;
	enum rmpp_status status;

	TAILQ_FOREACH(sender, &port->senders, link) {
		const struct umad_hdr *sent = mad_header(sender->buffer);

		if (sent->tid == packet->mad_hdr.tid &&
		    sent->mgmt_class == packet->mad_hdr.mgmt_class &&
		    mad_is_response(sent) != mad_is_response(&packet->mad_hdr) &&
		    gid_equal(&sender->buffer->peer.gid, &mad->from.gid))
			break;
	}
	if (sender == NULL || type == RMPP_DATA)
		return false;

	if (type != RMPP_STOP && type != RMPP_ABORT) {
		status = take_ack(port, sender, mad);
		if (status == RMPP_FINE)
			return true;
		rmpp_answer(port, &mad->from, packet,
			    (struct umad_rmpp_hdr){.rmpp_type = RMPP_ABORT, .rmpp_status = status});
	}
	port->stats[MAD_RMPP_ABORTED]++;
	mad_end_send(port, sender->buffer, IBV_WC_REM_ABORT_ERR);
	return true;
}
