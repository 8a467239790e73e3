/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The echo agent. No answer is larger than its question. */

#include <stdlib.h>

#include "mad/builtin.h"
#include "mad/rmpp.h"

enum {
	ACK_WAIT_MS = 100,
	ACK_RETRIES = 8,
	/* So that strangers leave some transfers for the program's own agents. */
	MOST_UNDER_WAY = RMPP_MAX_SENDERS / 4,
};

static void
answer_briefly(struct mad_port *port, const struct prdma_mad *mad, uint16_t status)
{
	struct umad_vendor_packet response = {0};

	memcpy(&response, mad->data, MAD_VENDOR_HEADER);
	response.rmpp_hdr = (struct umad_rmpp_hdr){0};
	if (status == UMAD_STATUS_SUCCESS)
		put_class_port_info(response.data, ECHO_VERSION,
				    mad_port_has_jumbo(port) ? ECHO_CAN_JUMBO : 0);
	mad_respond(port, mad, &response, RTE_MIN(mad->length, (uint32_t)sizeof(response)), status);
}

/* Anyone can ask from an address that is silent, so the oldest such echo gives way. */
static bool
make_room(struct prdma_mad_agent *agent, struct mad_port *port)
{
	struct mad_buffer *sent, *unheard = NULL;
	unsigned int under_way = 0;

	TAILQ_FOREACH(sent, &agent->sends, send.in_agent) {
		under_way += !sent->send.ended;
		if (unheard == NULL && rmpp_is_unheard(sent))
			unheard = sent;
	}
	if (under_way < MOST_UNDER_WAY)
		return true;
	if (unheard == NULL)
		return false;
	port->stats[MAD_RMPP_ABANDONED]++;
	mad_end_send(port, unheard, IBV_WC_WR_FLUSH_ERR);
	return true;
}

/* Returns false if there is no room for it now. */
static bool
send_back(struct prdma_mad_agent *agent, struct mad_port *port, const struct prdma_mad *mad)
{
	struct umad_hdr *copy = malloc(mad->length);
	struct prdma_mad_send_attr send = {
		.to = mad->from,
		.data = copy,
		.length = mad->length,
		.timeout_ms = ACK_WAIT_MS,
		.retries = ACK_RETRIES,
	};
	bool sent = true;

	if (copy == NULL)
		return false;
	memcpy(copy, mad->data, mad->length);
	if (rmpp_is_active(copy, mad->length)) {
		copy->method = UMAD_METHOD_GET_RESP;
		copy->status = 0;
		copy->base_version = UMAD_BASE_VERSION;
		log_hush_refusals(true);
		sent = make_room(agent, port) && prdma_mad_send(agent, &send) == 0;
		log_hush_refusals(false);
	} else {
		mad_respond(port, mad, copy, mad->length, UMAD_STATUS_SUCCESS);
	}
	free(copy);
	return sent;
}

static void
receive(struct prdma_mad_agent *agent, void *port, const struct prdma_mad *mad)
{
	uint16_t attribute = be16toh(((const struct umad_hdr *)mad->data)->attr_id);

	if (attribute == UMAD_ATTR_CLASS_PORT_INFO)
		answer_briefly(port, mad, UMAD_STATUS_SUCCESS);
	else if (attribute != ECHO_PAYLOAD)
		answer_briefly(port, mad, UMAD_STATUS_ATTR_NOT_SUPPORTED);
	else if (!send_back(agent, port, mad))
		answer_briefly(port, mad, UMAD_STATUS_BUSY);
}

int
echo_start(struct mad_port *port)
{
	struct prdma_mad_agent_attr attr = {
		.comp_mask = PRDMA_MAD_AGENT_RMPP,
		.name = "echo",
		.mgmt_class = ECHO_CLASS,
		.class_version = ECHO_VERSION,
		.oui = ECHO_OUI,
		.methods = {MAD_METHOD(GET)},
		.receive = receive,
	};

	return mad_add_builtin(port, attr) != NULL ? 0 : -rte_errno;
}
