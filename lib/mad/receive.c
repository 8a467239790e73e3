/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "mad/mad.h"
#include "mad/rmpp.h"

/* Returns the counter of the check that fails, or MAD_RECEIVED. */
static enum mad_stat
check(const struct mad_port *port, const struct umad_hdr *header, uint32_t length)
{
	if (length < sizeof(*header))
		return MAD_DROP_SHORT;
	if (header->base_version == UMAD_BASE_VERSION) {
		if (length != PRDMA_MAD_SIZE)
			return length < PRDMA_MAD_SIZE ? MAD_DROP_SHORT : MAD_DROP_OVERSIZED;
	} else if (header->base_version != PRDMA_JUMBO_BASE_VERSION || !mad_port_has_jumbo(port)) {
		return MAD_DROP_BAD_VERSION;
	}
	if (mad_class_has_oui(header->mgmt_class) && length < MAD_VENDOR_HEADER)
		return MAD_DROP_SHORT;
	if (header->mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED ||
	    header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		return MAD_DROP_BAD_CLASS;
	if (header->mgmt_class == UMAD_CLASS_CM && header->method != UMAD_METHOD_SEND &&
	    be16toh(header->attr_id) != UMAD_ATTR_CLASS_PORT_INFO)
		return MAD_DROP_BAD_CLASS;
	return MAD_RECEIVED;
}

unsigned int
mad_ask_driver(struct mad_port *port, const struct prdma_mad *mad, struct mad_buffer **reply)
{
	alignas(uint64_t) uint8_t answer[PRDMA_JUMBO_MAD_SIZE];
	uint32_t room = mad_port_has_jumbo(port) ? PRDMA_JUMBO_MAD_SIZE : PRDMA_MAD_SIZE;
	const struct umad_hdr *request = mad->data, *response = (const void *)answer;
	uint32_t length = room;
	unsigned int result;

	*reply = NULL;
	if (port->dev->ops.process_mad == NULL)
		return PRDMA_MAD_SUCCESS;
	memset(answer, 0, room);
	result = port->dev->ops.process_mad(port->dev, port->number, mad, answer, &length);
	if ((result & (PRDMA_MAD_SUCCESS | PRDMA_MAD_REPLY | PRDMA_MAD_CONSUMED)) !=
	    (PRDMA_MAD_SUCCESS | PRDMA_MAD_REPLY))
		return result;

	/* Only one who has sent a jumbo MAD gets one. */
	if (response->base_version != PRDMA_JUMBO_BASE_VERSION)
		length = RTE_MIN(length, (uint32_t)PRDMA_MAD_SIZE);
	else if (request->base_version != PRDMA_JUMBO_BASE_VERSION)
		return 0;
	if (length < sizeof(*response) || length > room)
		return 0;
	*reply = mad_buffer_alloc(&port->pools, mad_port_largest(port));
	if (*reply != NULL) {
		mad_buffer_fill(*reply, answer, length);
		(*reply)->peer = mad->from;
	}
	return result;
}

/* The payload is left out, so the answer is no larger than the question and tells nothing. */
static void
answer_unclaimed(struct mad_port *port, const struct prdma_mad *mad)
{
	const struct umad_hdr *header = mad->data;
	struct umad_vendor_packet response = {0};

	memcpy(&response, header,
	       mad_class_has_oui(header->mgmt_class) ? MAD_VENDOR_HEADER : sizeof(*header));
	response.rmpp_hdr = (struct umad_rmpp_hdr){0};
	port->stats[MAD_UNCLAIMED]++;
	mad_respond(port, mad, &response, RTE_MIN(mad->length, (uint32_t)sizeof(response)),
		    UMAD_STATUS_ATTR_NOT_SUPPORTED);
}

void
mad_deliver(struct mad_port *port, struct prdma_mad_agent *agent, struct prdma_mad *mad)
{
	if (mad_is_response(mad->data)) {
		struct mad_buffer *request = mad_find_request(agent, mad);

		if (request != NULL) {
			mad->wr_id = request->send.wr_id;
			mad_end_send(port, request, IBV_WC_SUCCESS);
		} else if ((agent->attr.comp_mask & PRDMA_MAD_AGENT_RMPP) != 0 ||
			   !rmpp_is_active(mad->data, mad->length)) {
			/* But an agent that does its own RMPP needs every segment. */
			port->stats[MAD_DROP_UNSOLICITED]++;
			return;
		}
	}
	if (agent->attr.receive != NULL)
		agent->attr.receive(agent, agent->attr.arg, mad);
}

/* RMPP's ACK, STOP and ABORT of a response have the method of a Get, but ask nothing. */
static bool
asks_for_answer(const struct prdma_mad *mad)
{
	const struct umad_rmpp_packet *packet = mad->data;

	if (rmpp_is_active(packet, mad->length) && packet->rmpp_hdr.rmpp_type != RMPP_DATA)
		return false;
	return packet->mad_hdr.method == UMAD_METHOD_GET ||
	       packet->mad_hdr.method == UMAD_METHOD_SET;
}

void
mad_dispatch(struct mad_port *port, struct prdma_mad *mad, bool answer)
{
	const struct umad_hdr *header = mad->data;
	struct prdma_mad_agent *agent;

	if (rmpp_is_active(mad->data, mad->length) && rmpp_sender_takes(port, mad))
		return;
	agent = mad_find_agent(port, mad);
	if (agent != NULL && rmpp_applies(agent, mad->data, mad->length))
		rmpp_receive(port, agent, mad);
	else if (agent != NULL)
		mad_deliver(port, agent, mad);
	else if (mad_is_response(header))
		port->stats[MAD_DROP_UNSOLICITED]++;
	else if (answer && asks_for_answer(mad))
		answer_unclaimed(port, mad);
	else
		port->stats[MAD_DROP_UNCLAIMED]++;
}

/* An IPv6 header may hold no source, or a mapped one. Answering that would only fill the log. */
static bool
can_be_answered(const struct mad_port *port, const struct ibv_global_route *back)
{
	union ibv_gid ours;

	return !gid_is_zero(&back->dgid) && !gid_is_multicast(&back->dgid) &&
	       port_gid(port->dev, port->number, back->sgid_index, &ours) &&
	       gid_is_ipv4(&ours) == gid_is_ipv4(&back->dgid);
}

static bool
find_sender(struct mad_port *port, struct mad_buffer *buffer, const struct ibv_wc *wc)
{
	struct ibv_ah_attr back;

	if (wc->src_qp == 0 ||
	    prdma_init_ah_from_wc(port->dev, port->number, wc, &buffer->grh, &back) != 0)
		return false;
	buffer->peer = (struct prdma_mad_address){
		.gid = back.grh.dgid,
		.qp_num = wc->src_qp,
		.sgid_index = back.grh.sgid_index,
		.traffic_class = back.grh.traffic_class,
		.sl = back.sl,
		.takes_jumbo = mad_header(buffer)->base_version == PRDMA_JUMBO_BASE_VERSION,
	};
	return can_be_answered(port, &back.grh);
}

void
mad_receive(struct mad_port *port, struct mad_buffer *buffer, const struct ibv_wc *wc)
{
	struct prdma_mad mad = {buffer->data, wc->byte_len - sizeof(buffer->grh)};
	struct mad_buffer *reply;
	enum mad_stat verdict;
	unsigned int result;

	if (wc->status != IBV_WC_SUCCESS) {
		port->stats[MAD_DROP_OVERSIZED] += wc->status == IBV_WC_LOC_LEN_ERR;
		return;
	}
	verdict = check(port, mad.data, mad.length);
	if (verdict == MAD_RECEIVED && !find_sender(port, buffer, wc))
		verdict = MAD_DROP_UNSOLICITED;
	port->stats[verdict]++;
	if (verdict != MAD_RECEIVED)
		return;

	mad.from = buffer->peer;
	result = mad_ask_driver(port, &mad, &reply);
	if (reply != NULL)
		mad_transmit(port, reply);
	else if (result == PRDMA_MAD_SUCCESS || (result & PRDMA_MAD_SUCCESS) == 0)
		mad_dispatch(port, &mad, result == PRDMA_MAD_SUCCESS);
}
