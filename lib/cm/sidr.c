/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Service ID resolution: asking which UD QP serves a port. One question has one answer. */

#include "cm/cm.h"

int
sidr_connect(struct cm *cm, struct prdma_cm_id *id, const struct rdma_conn_param *given)
{
	struct rdma_conn_param param;
	uint8_t *req;

	if (cm_read_param(id, given, PRDMA_CM_UD_CONNECT_DATA, &param) != 0)
		return -EINVAL;
	if (connection_create(cm, id) == NULL)
		return -ENOMEM;
	id->terms.qpn = param.qp_num;
	req = connection_compose(id->connection, UMAD_CM_ATTR_SIDR_REQ, true);
	field_put(req, SIDR_REQ_PKEY, CM_DEFAULT_PKEY);
	field_put(req, REQ_SERVICE, cm_service_id(id->ps, id->destination.port));
	cm_put_ip_header(req + SIDR_REQ_PRIVATE_AT, id, &param);
	connection_send(id->connection, SIDR_REQ_SENT);
	cm->stats[CM_REQUESTS_SENT]++;
	id->state = ID_CONNECT;
	return 0;
}

static void
fill_rep(struct umad_packet *rep, uint32_t request_id, uint64_t service, enum sidr_status status)
{
	cm_prepare(rep, UMAD_CM_ATTR_SIDR_REP, rep->mad_hdr.tid);
	field_put(rep->data, SIDR_REP_REQUEST_ID, request_id);
	field_put(rep->data, SIDR_REP_STATUS, status);
	field_put(rep->data, SIDR_REP_SERVICE, service);
}

void
sidr_answer(struct cm_connection *connection, enum sidr_status status, const void *data,
	    uint8_t length)
{
	const struct prdma_cm_id *id = connection->id;
	uint8_t *rep = connection->message.data;

	fill_rep(&connection->message, connection->peer_id, cm_service_id(id->ps, id->source.port),
		 status);
	if (status == SIDR_FOUND) {
		field_put(rep, SIDR_REP_QPN, id->terms.qpn);
		field_put(rep, SIDR_REP_QKEY, RDMA_UDP_QKEY);
	}
	if (length != 0)
		memcpy(rep + SIDR_REP_PRIVATE_AT, data, length);
	connection->cm->stats[status == SIDR_FOUND ? CM_ESTABLISHED : CM_REJECTS_SENT]++;
	connection_send(connection, ANSWERED);
	connection_orphan(connection);
}

int
sidr_accept(struct prdma_cm_id *id, const struct rdma_conn_param *given)
{
	struct rdma_conn_param param;

	if (cm_read_param(id, given, PRDMA_CM_UD_ANSWER_DATA, &param) != 0)
		return -EINVAL;
	id->terms.qpn = param.qp_num;
	sidr_answer(id->connection, SIDR_FOUND, param.private_data, param.private_data_len);
	return 0;
}

void
cm_take_sidr_req(const struct cm_message *message)
{
	const uint8_t *header = message->body + SIDR_REQ_PRIVATE_AT;
	struct cm_connection *known = connection_begun_by(message);
	struct prdma_cm_id *listener, *id;

	if (known != NULL) {
		message->cm->stats[CM_DUPLICATES]++;
		if (known->state == ANSWERED)
			connection_resend(known);
		return;
	}
	listener = cm_listener_for(message, header);
	if (listener == NULL || !id_listens_for(listener, IBV_QPT_UD)) {
		struct umad_packet rep = {.mad_hdr.tid = message->packet->mad_hdr.tid};

		fill_rep(&rep, field_get(message->body, MSG_SENDER_ID),
			 field_get(message->body, REQ_SERVICE),
			 listener == NULL ? SIDR_NO_LISTENER : SIDR_REJECTED);
		cm_answer(message, &rep);
		message->cm->stats[CM_REJECTS_SENT]++;
		return;
	}
	id = cm_admit(listener, message, header);
	if (id == NULL)
		return;
	connection_enter(id->connection, SIDR_REQ_RCVD);
	id->options[PRDMA_CM_QP_TYPE] = IBV_QPT_UD;
	id->terms.mtu = port_active_mtu(message->cm->dev, message->port, NULL);
	id->offer.private_data_len = PRDMA_CM_UD_CONNECT_DATA;
	memcpy(id->opening_data, header + IP_HEADER_LENGTH, PRDMA_CM_UD_CONNECT_DATA);
	id_raise(id, EVENT_OF_OPENING, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
}

void
cm_take_sidr_rep(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, SIDR_REP_REQUEST_ID);
	const uint8_t *rep = message->body;
	enum sidr_status status = field_get(rep, SIDR_REP_STATUS);
	struct prdma_cm_id *id;

	if (connection == NULL || connection->state != SIDR_REQ_SENT) {
		message->cm->stats[CM_DROP_UNEXPECTED]++;
		return;
	}
	id = connection->id;
	connection_free(connection);
	message->cm->stats[status == SIDR_FOUND ? CM_ESTABLISHED : CM_REJECTS_RECEIVED]++;
	if (status != SIDR_FOUND) {
		memcpy(id->closing_data, rep + SIDR_REP_PRIVATE_AT, PRDMA_CM_UD_ANSWER_DATA);
		cm_close(id, RDMA_CM_EVENT_UNREACHABLE, (int)status,
			 status == SIDR_NO_LISTENER ? "has no listener on that port" :
						      "refused the request");
		return;
	}
	id->terms.peer_qpn = field_get(rep, SIDR_REP_QPN);
	id->terms.peer_qkey = field_get(rep, SIDR_REP_QKEY);
	id->offer.private_data_len = PRDMA_CM_UD_ANSWER_DATA;
	memcpy(id->opening_data, rep + SIDR_REP_PRIVATE_AT, PRDMA_CM_UD_ANSWER_DATA);
	id_raise(id, EVENT_OF_OPENING, RDMA_CM_EVENT_ESTABLISHED, 0);
}
