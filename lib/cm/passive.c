/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The side that listens. Nothing is kept for a request unless a listener has room for it. */

#include "cm/cm.h"

enum {
	/* What an MRA asks for: 69 s. */
	SERVICE_TIMEOUT = 24,
};

void
cm_send_mra(const struct cm_connection *connection, const struct cm_message *to,
	    enum cm_subject about)
{
	struct umad_packet mra;

	cm_prepare_answer(&mra, UMAD_CM_ATTR_MRA, to);
	field_put(mra.data, MSG_SENDER_ID, connection->our_id);
	field_put(mra.data, MRA_ABOUT, about);
	field_put(mra.data, MRA_SERVICE_TIMEOUT, SERVICE_TIMEOUT);
	cm_answer(to, &mra);
}

/* As its packet has it. */
static struct cm_address
recipient_of(const struct cm_message *message)
{
	struct cm_address address = {.port = field_get(message->body, REQ_SERVICE)};

	port_gid(message->cm->dev, message->port, message->from->sgid_index, &address.gid);
	return address;
}

struct prdma_cm_id *
cm_listener_for(const struct cm_message *message, const uint8_t *header)
{
	uint16_t ps = field_get(message->body, REQ_SERVICE) >> 16;
	struct cm_address address = recipient_of(message);

	if (field_get(message->body, REQ_SERVICE) != cm_service_id(ps, address.port) ||
	    field_get(header, IP_MAJOR_VERSION) != 0)
		return NULL;
	address.gid = cm_address_meant(message, &address.gid, header + IP_DESTINATION_AT);
	return cm_find_listener(message->cm, ps, &address);
}

struct prdma_cm_id *
cm_admit(struct prdma_cm_id *listener, const struct cm_message *message, const uint8_t *header)
{
	struct cm *cm = message->cm;
	struct prdma_cm_id *id;

	if (listener->untaken_count >= listener->backlog) {
		cm->stats[CM_DROP_BACKLOG_FULL]++;
		return NULL;
	}
	log_hush_refusals(true);
	id = id_create(listener->channel, listener->ps, listener);
	if (id != NULL) {
		id->source = recipient_of(message);
		id->sgid = id->source.gid;
		id->source.gid = cm_address_meant(message, &id->sgid, header + IP_DESTINATION_AT);
		id->destination = (struct cm_address){
			cm_address_meant(message, &message->from->gid, header + IP_SOURCE_AT),
			field_get(header, IP_SOURCE_PORT)};
		id->is_local = port_find_gid(cm->dev, message->port, &message->from->gid, 0,
					     &(struct prdma_gid_match){0});
		id->has_source = id->has_destination = true;
		id->path.port_num = message->port;
		id->path.grh.dgid = message->from->gid;
		id->path.grh.sgid_index = message->from->sgid_index;
		id->path.grh.traffic_class = message->from->traffic_class;
		if (connection_create(cm, id) == NULL) {
			object_destroy(&id->obj);
			id = NULL;
		}
	}
	log_hush_refusals(false);
	if (id == NULL) {
		cm->stats[CM_DROP_NO_ROOM]++;
		return NULL;
	}

	connection_note_request(id->connection, message);
	id->state = ID_CONNECT;
	id->listener = listener;
	LIST_INSERT_HEAD(&listener->untaken, id, in_listener);
	listener->untaken_count++;
	cm->stats[CM_REQUESTS_RECEIVED]++;
	return id;
}

static void
take_repeated_req(struct cm_connection *connection, const struct cm_message *message)
{
	message->cm->stats[CM_DUPLICATES]++;
	if (connection->state == REQ_RCVD)
		cm_send_mra(connection, message, ABOUT_REQ);
	else if (connection->state == REP_SENT || connection->state == ANSWERED)
		connection_resend(connection);
	else if (connection->state == TIMEWAIT)
		cm_refuse(message, ABOUT_REQ, PRDMA_CM_REJECT_STALE);
}

/* The type of QP that a request needs at this end, or 0. */
static enum ibv_qp_type
type_wanted(const uint8_t *req)
{
	switch (field_get(req, REQ_TRANSPORT)) {
	case CM_TRANSPORT_RC:
		return IBV_QPT_RC;
	case CM_TRANSPORT_UC:
		return IBV_QPT_UC;
	case CM_TRANSPORT_EXTENDED:
		return field_get(req, REQ_EXTENDED_TRANSPORT) == CM_EXTENDED_XRC ?
			       IBV_QPT_XRC_RECV :
			       0;
	default:
		return 0;
	}
}

/* The reason to reject a request that has a listener, or 0. */
static uint16_t
check_req(const struct prdma_cm_id *listener, const struct cm_message *message)
{
	struct cm_address recipient = recipient_of(message);
	const uint8_t *req = message->body;
	enum ibv_mtu mtu = field_get(req, REQ_MTU);

	if (!id_listens_for(listener, type_wanted(req)))
		return id_acts_as_linux(listener) ? PRDMA_CM_REJECT_BY_PROGRAM :
						    PRDMA_CM_REJECT_TRANSPORT;
	if (memcmp(req + REQ_RECIPIENT_GID_AT, &recipient.gid, sizeof(recipient.gid)) != 0 ||
	    memcmp(req + REQ_SENDER_GID_AT, &message->from->gid, sizeof(recipient.gid)) != 0)
		return PRDMA_CM_REJECT_GID;
	if (mtu < IBV_MTU_256 || mtu > port_active_mtu(message->cm->dev, message->port, NULL))
		return PRDMA_CM_REJECT_MTU;
	if (field_get(req, REQ_QPN) <= 1 && !id_acts_as_linux(listener))
		return PRDMA_CM_REJECT_UNSUPPORTED;
	return 0;
}

static void
read_req(struct prdma_cm_id *id, const struct umad_packet *packet)
{
	const uint8_t *req = packet->data;
	const struct ibv_device_attr *limits = &id->obj.dev->attr;
	struct cm_connection *connection = id->connection;

	id->offer = (struct rdma_conn_param){
		.private_data_len = PRDMA_CM_CONNECT_DATA,
		.responder_resources = field_get(req, REQ_INITIATOR_DEPTH),
		.initiator_depth = field_get(req, REQ_RESPONDER_RESOURCES),
		.flow_control = field_get(req, REQ_FLOW_CONTROL),
		.retry_count = field_get(req, REQ_RETRY_COUNT),
		.rnr_retry_count = field_get(req, REQ_RNR_RETRY_COUNT),
		.srq = field_get(req, REQ_SRQ),
		.qp_num = field_get(req, REQ_QPN),
	};
	memcpy(id->opening_data, req + REQ_PRIVATE_AT + IP_HEADER_LENGTH, PRDMA_CM_CONNECT_DATA);
	id->options[PRDMA_CM_QP_TYPE] = type_wanted(req);
	id->remote_ece = (struct ibv_ece){
		.vendor_id = field_get(req, REQ_VENDOR),
		.options = be32toh(packet->mad_hdr.attr_mod),
	};
	id->terms = (struct cm_terms){
		.knows_peer = true,
		.peer_qpn = id->offer.qp_num,
		.sq_psn = field_get(req, REQ_PSN),
		.rq_psn = cm_random(connection->cm) & PRDMA_PSN_MASK,
		.mtu = field_get(req, REQ_MTU),
		.max_rd_atomic =
			RTE_MIN((int)id->offer.initiator_depth, limits->max_qp_init_rd_atom),
		.max_dest_rd_atomic =
			RTE_MIN((int)id->offer.responder_resources, limits->max_qp_rd_atom),
		.retry_count = id->offer.retry_count,
		.rnr_retry_count = id->offer.rnr_retry_count,
		.ack_timeout = field_get(req, REQ_ACK_TIMEOUT),
	};
	id->path.grh.flow_label = field_get(req, REQ_FLOW_LABEL);
	id->path.grh.traffic_class = field_get(req, REQ_TRAFFIC_CLASS);
	id->path.sl = field_get(req, REQ_SL);

	connection->timeout = cm_bounded_wait(field_get(req, REQ_SENDER_TIMEOUT));
	connection->peer_timeout = cm_bounded_wait(field_get(req, REQ_RECIPIENT_TIMEOUT));
	connection->time_wait = cm_time_wait(id->terms.ack_timeout);
	connection->retries = field_get(req, REQ_CM_RETRIES);
}

void
cm_take_req(const struct cm_message *message)
{
	const uint8_t *header = message->body + REQ_PRIVATE_AT;
	struct cm_connection *known = connection_begun_by(message);
	struct prdma_cm_id *listener, *id;
	uint16_t reason;

	if (known != NULL) {
		take_repeated_req(known, message);
		return;
	}
	listener = cm_listener_for(message, header);
	reason = listener != NULL ? check_req(listener, message) : PRDMA_CM_REJECT_NO_LISTENER;
	if (reason != 0) {
		cm_refuse(message, ABOUT_REQ, reason);
		return;
	}
	id = cm_admit(listener, message, header);
	if (id == NULL)
		return;

	connection_enter(id->connection, REQ_RCVD);
	read_req(id, message->packet);
	if (connection_claim_qp(id->connection, id->terms.peer_qpn)) {
		id_raise(id, EVENT_OF_OPENING, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
		return;
	}
	cm_reject(id->connection, PRDMA_CM_REJECT_STALE, NULL, 0);
	object_destroy(&id->obj);
}

static void
send_rep(struct prdma_cm_id *id, const struct rdma_conn_param *param)
{
	const struct ibv_device_attr *device = &id->obj.dev->attr;
	uint8_t *rep = connection_compose(id->connection, UMAD_CM_ATTR_REP, false);
	const struct cm_terms *terms = &id->terms;

	if (id_qp_type(id) == IBV_QPT_XRC_RECV) {
		field_put(rep, REP_XRC_QPN, terms->qpn);
		field_put(rep, REP_SRQ, 1);
	} else {
		field_put(rep, REP_QPN, terms->qpn);
		field_put(rep, REP_INITIATOR_DEPTH, terms->max_rd_atomic);
		field_put(rep, REP_FLOW_CONTROL, param->flow_control);
		field_put(rep, REP_SRQ, param->srq != 0);
	}
	field_put(rep, REP_PSN, terms->rq_psn);
	field_put(rep, REP_RESPONDER_RESOURCES, terms->max_dest_rd_atomic);
	field_put(rep, REP_ACK_DELAY, device->local_ca_ack_delay);
	field_put(rep, REP_RNR_RETRY_COUNT, param->rnr_retry_count);
	field_put(rep, REP_GUID, be64toh(device->node_guid));
	field_put(rep, REP_VENDOR_HIGH, id->local_ece.vendor_id >> 16);
	field_put(rep, REP_VENDOR_MIDDLE, id->local_ece.vendor_id >> 8);
	field_put(rep, REP_VENDOR_LOW, id->local_ece.vendor_id);
	id->connection->message.mad_hdr.attr_mod = htobe32(id->local_ece.options);
	memcpy(rep + REP_PRIVATE_AT, param->private_data, param->private_data_len);
	connection_send(id->connection, REP_SENT);
}

static int
accept_req(struct prdma_cm_id *id, const struct rdma_conn_param *given)
{
	struct cm_terms *terms = &id->terms;
	struct rdma_conn_param param;
	int ret;

	if (cm_read_param(id, given, PRDMA_CM_ACCEPT_DATA, &param) != 0)
		return -EINVAL;
	terms->qpn = param.qp_num;
	terms->max_rd_atomic = param.initiator_depth;
	terms->max_dest_rd_atomic = param.responder_resources;
	/* librdmacm has given its QP the depths already, so the peer must hear just those. */
	if (!id_acts_as_linux(id)) {
		terms->max_rd_atomic = RTE_MIN(param.initiator_depth, id->offer.initiator_depth);
		terms->max_dest_rd_atomic =
			RTE_MIN(param.responder_resources, id->offer.responder_resources);
	}
	ret = id_ready_qp(id);
	if (ret == 0)
		send_rep(id, &param);
	return ret;
}

static int
accept_locked(struct prdma_cm_id *id, const struct rdma_conn_param *given)
{
	const struct cm_connection *connection = id->connection;
	int ret = id_check(id,
			   connection != NULL && (connection->state == REQ_RCVD ||
						  connection->state == SIDR_REQ_RCVD),
			   "accept", "a request that its peer has not withdrawn");

	if (ret != 0)
		return ret;
	ret = id_is_datagram(id) ? sidr_accept(id, given) : accept_req(id, given);
	if (ret == 0)
		id->is_unnamed = false;
	else
		id_fail_accept(id);
	return ret;
}

int
prdma_cm_accept(struct prdma_cm_id *id, const struct rdma_conn_param *param)
{
	WITH_CM(id, accept_locked(id, param));
}

void
cm_note_established(struct cm_connection *connection)
{
	connection_enter(connection, ESTABLISHED);
	connection->cm->stats[CM_ESTABLISHED]++;
	id_raise(connection->id, EVENT_OF_ESTABLISHMENT, RDMA_CM_EVENT_ESTABLISHED, 0);
}

void
cm_take_rtu(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);

	if (connection != NULL && connection->state == REP_SENT)
		cm_note_established(connection);
	else
		message->cm->stats[connection != NULL ? CM_DUPLICATES : CM_DROP_UNEXPECTED]++;
}

static int
notify_locked(struct prdma_cm_id *id)
{
	struct cm_connection *connection = id->connection;

	if (connection != NULL && connection->state == ESTABLISHED)
		return REFUSE_QUIETLY(EISCONN, "the connection is established already");
	if (id_check(id, connection != NULL && connection->state == REP_SENT, "be notified",
		     "accepted") != 0)
		return -EINVAL;
	cm_note_established(connection);
	return 0;
}

int
prdma_cm_notify(struct prdma_cm_id *id)
{
	WITH_CM(id, notify_locked(id));
}
