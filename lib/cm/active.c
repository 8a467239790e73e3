/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The side that connects: REQ, then REP, then RTU. */

#include "cm/cm.h"

enum {
	MOST_RETRIES = 7,
	MOST_REFUSALS = 8,	      /* after which it has paused for 2, 4, ... 256 ms */
	LONGEST_SERVICE_TIMEOUT = 26, /* 275 s */
	DEFAULT_READ_DEPTH = 16,      /* the most that a ConnectX usually takes */
};

static int
settle_depth(const struct prdma_cm_id *id, uint8_t *depth, const char *name, int limit)
{
	if (*depth == RDMA_MAX_RESP_RES)
		*depth = RTE_MIN(limit, UINT8_MAX);
	if (*depth > limit)
		return REFUSE_ID(EINVAL, id, "%s is %u, over the device's max_qp_rd_atom of %d",
				 name, *depth, limit);
	return 0;
}

/*
 * The depth to offer. A server that gives its QP the depth that it was offered fails if that is
 * over its NIC's limit, so the default is one that NICs take. librdmacm has turned the default into
 * the device's limit, which is left as it is only on a fabric, where peers are as a rule our own.
 */
static uint8_t
depth_to_offer(const struct prdma_cm_id *id, bool is_default, uint8_t depth, int limit)
{
	if (id_acts_as_linux(id))
		is_default = depth == limit && id->obj.dev->sharing == NULL;
	return is_default ? RTE_MIN(depth, (uint8_t)DEFAULT_READ_DEPTH) : depth;
}

static void
choose_offer(const struct prdma_cm_id *id, const struct rdma_conn_param *given,
	     struct rdma_conn_param *param)
{
	const struct ibv_device_attr *limits = &id->obj.dev->attr;

	param->responder_resources =
		depth_to_offer(id, given == NULL || given->responder_resources == RDMA_MAX_RESP_RES,
			       param->responder_resources, limits->max_qp_rd_atom);
	param->initiator_depth =
		depth_to_offer(id, given == NULL || given->initiator_depth == RDMA_MAX_INIT_DEPTH,
			       param->initiator_depth, limits->max_qp_init_rd_atom);
}

int
cm_read_param(struct prdma_cm_id *id, const struct rdma_conn_param *given, uint32_t room,
	      struct rdma_conn_param *param)
{
	static const struct rdma_conn_param defaults = {
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.retry_count = MOST_RETRIES,
		.rnr_retry_count = MOST_RETRIES,
	};
	const struct ibv_device_attr *limits = &id->obj.dev->attr;
	const struct prdma_qp *qp = id_qp(id);
	bool names_no_qp = id_is_datagram(id) && id->connection == NULL;

	/* One that was destroyed must not be readied in place of the one that is named. */
	if (qp == NULL)
		id_forget_qp(id);
	*param = given != NULL ? *given : defaults;
	if (qp != NULL) {
		param->qp_num = qp->ibv.qp_num;
		param->srq = qp->srq != NULL;
	} else if (id_acts_as_linux(id)) {
		param->qp_num &= PRDMA_QPN_MASK;
	} else if (!names_no_qp && (param->qp_num <= 1 || param->qp_num > PRDMA_QPN_MASK)) {
		return REFUSE_ID(EINVAL, id, "it needs a QP of its own, or a valid qp_num");
	}
	if (param->private_data == NULL && param->private_data_len != 0)
		return REFUSE_ID(EINVAL, id, "private_data is NULL, but has a length");
	if (param->private_data_len > room)
		return REFUSE_ID(EINVAL, id, "%u bytes of private data are over this message's %u",
				 param->private_data_len, room);
	if (param->private_data == NULL)
		param->private_data = "";
	param->retry_count = RTE_MIN(param->retry_count, (uint8_t)MOST_RETRIES);
	param->rnr_retry_count = RTE_MIN(param->rnr_retry_count, (uint8_t)MOST_RETRIES);
	if (id_acts_as_linux(id))
		return 0;
	if (settle_depth(id, &param->responder_resources, "responder_resources",
			 limits->max_qp_rd_atom) != 0)
		return -EINVAL;
	return settle_depth(id, &param->initiator_depth, "initiator_depth",
			    limits->max_qp_init_rd_atom);
}

void
cm_put_ip_header(uint8_t *header, const struct prdma_cm_id *id, const struct rdma_conn_param *param)
{
	bool ipv4 = gid_is_ipv4(&id->source.gid);
	size_t skipped = ipv4 ? GID_IPV4_OFFSET : 0, length = sizeof(union ibv_gid) - skipped;

	field_put(header, IP_VERSION, ipv4 ? 4 : 6);
	field_put(header, IP_SOURCE_PORT, id->source.port);
	memcpy(header + IP_SOURCE_AT + skipped, id->source.gid.raw + skipped, length);
	memcpy(header + IP_DESTINATION_AT + skipped, id->destination.gid.raw + skipped, length);
	memcpy(header + IP_HEADER_LENGTH, param->private_data, param->private_data_len);
}

static void
put_path(uint8_t *req, const struct prdma_cm_id *id)
{
	field_put(req, REQ_PKEY, CM_DEFAULT_PKEY);
	field_put(req, REQ_MTU, id->terms.mtu);
	field_put(req, REQ_SENDER_LID, CM_PERMISSIVE_LID);
	field_put(req, REQ_RECIPIENT_LID, CM_PERMISSIVE_LID);
	memcpy(req + REQ_SENDER_GID_AT, &id->sgid, sizeof(id->sgid));
	memcpy(req + REQ_RECIPIENT_GID_AT, &id->path.grh.dgid, sizeof(id->path.grh.dgid));
	field_put(req, REQ_FLOW_LABEL, id->path.grh.flow_label);
	field_put(req, REQ_TRAFFIC_CLASS, id->path.grh.traffic_class);
	field_put(req, REQ_HOP_LIMIT, id->path.grh.hop_limit);
	field_put(req, REQ_SL, id->path.sl);
	field_put(req, REQ_ACK_TIMEOUT, id->terms.ack_timeout);
}

static void
put_transport(uint8_t *req, const struct prdma_cm_id *id, const struct rdma_conn_param *param)
{
	field_put(req, REQ_INITIATOR_DEPTH, param->initiator_depth);
	field_put(req, REQ_FLOW_CONTROL, param->flow_control);
	/* The other fields are about requests to this end, which an XRC initiator never gets. */
	if (id_qp_type(id) == IBV_QPT_XRC_SEND) {
		field_put(req, REQ_TRANSPORT, CM_TRANSPORT_EXTENDED);
		field_put(req, REQ_EXTENDED_TRANSPORT, CM_EXTENDED_XRC);
		return;
	}
	field_put(req, REQ_TRANSPORT,
		  id_qp_type(id) == IBV_QPT_UC ? CM_TRANSPORT_UC : CM_TRANSPORT_RC);
	field_put(req, REQ_RESPONDER_RESOURCES, param->responder_resources);
	field_put(req, REQ_RETRY_COUNT, param->retry_count);
	field_put(req, REQ_RNR_RETRY_COUNT, param->rnr_retry_count);
	field_put(req, REQ_SRQ, param->srq != 0);
}

static void
send_req(struct cm_connection *connection)
{
	struct prdma_cm_id *id = connection->id;

	connection->message.mad_hdr.attr_mod = htobe32(id->local_ece.options);
	field_put(connection->message.data, REQ_VENDOR, id->local_ece.vendor_id);
	connection->time_wait = cm_time_wait(id->terms.ack_timeout);
	connection->cm->stats[CM_REQUESTS_SENT]++;
	connection_send(connection, REQ_SENT);
	id->state = ID_CONNECT;
}

static int
connect_locked(struct cm *cm, struct prdma_cm_id *id, const struct rdma_conn_param *given)
{
	struct cm_terms *terms = &id->terms;
	struct rdma_conn_param param;
	uint8_t *req;

	if (id_check(id, id->state == ID_ADDR_RESOLVED || id->state == ID_ROUTE_RESOLVED, "connect",
		     "ADDR_RESOLVED") != 0)
		return -EINVAL;
	if (gid_is_multicast(&id->destination.gid))
		return REFUSE_ID(EINVAL, id, "a group is joined, not connected to");
	/* In Linux these are part of the route, and settled with it. */
	if (!id_acts_as_linux(id)) {
		id->path.grh.traffic_class = id->options[PRDMA_CM_TOS];
		terms->ack_timeout = id->options[PRDMA_CM_ACK_TIMEOUT];
	}
	if (id_is_datagram(id))
		return sidr_connect(cm, id, given);
	if (id_qp_type(id) == 0 || id_qp_type(id) == IBV_QPT_XRC_RECV)
		return REFUSE_ID(EINVAL, id, "its type of QP is only for listening");
	if (cm_read_param(id, given, PRDMA_CM_CONNECT_DATA, &param) != 0)
		return -EINVAL;
	choose_offer(id, given, &param);
	if (connection_create(cm, id) == NULL)
		return -ENOMEM;
	terms->qpn = param.qp_num;
	terms->rq_psn = cm_random(cm) & PRDMA_PSN_MASK;
	terms->max_dest_rd_atomic = param.responder_resources;
	terms->max_rd_atomic = param.initiator_depth;
	terms->retry_count = param.retry_count;

	req = connection_compose(id->connection, UMAD_CM_ATTR_REQ, true);
	field_put(req, REQ_SERVICE, cm_service_id(id->ps, id->destination.port));
	field_put(req, REQ_GUID, be64toh(cm->dev->attr.node_guid));
	field_put(req, REQ_QPN, terms->qpn);
	field_put(req, REQ_RECIPIENT_TIMEOUT, id->options[PRDMA_CM_RESPONSE_TIMEOUT]);
	field_put(req, REQ_SENDER_TIMEOUT, id->options[PRDMA_CM_RESPONSE_TIMEOUT]);
	field_put(req, REQ_CM_RETRIES, id->options[PRDMA_CM_RETRIES]);
	field_put(req, REQ_PSN, terms->rq_psn);
	put_transport(req, id, &param);
	put_path(req, id);
	cm_put_ip_header(req + REQ_PRIVATE_AT, id, &param);
	send_req(id->connection);
	return 0;
}

int
prdma_cm_connect(struct prdma_cm_id *id, const struct rdma_conn_param *param)
{
	WITH_CM(id, connect_locked(cm, id, param));
}

/* Under a new id, so that neither end takes it for a repeat. */
bool
cm_retry_with_mtu(struct cm_connection *refused, const struct cm_message *rej)
{
	enum ibv_mtu mtu = field_get(rej->body, REJ_INFO_MTU);
	struct prdma_cm_id *id = refused->id;
	struct cm_connection *fresh;
	uint8_t *req;

	if (refused->state != REQ_SENT || field_get(rej->body, REJ_REASON) != PRDMA_CM_REJECT_MTU ||
	    mtu < IBV_MTU_256 || mtu >= id->terms.mtu)
		return false;
	fresh = connection_create(refused->cm, id);
	if (fresh == NULL)
		return false;
	req = connection_compose(fresh, UMAD_CM_ATTR_REQ, true);
	memcpy(req, refused->message.data, sizeof(refused->message.data));
	field_put(req, MSG_SENDER_ID, fresh->our_id);
	field_put(req, REQ_MTU, mtu);
	connection_free(refused);
	id->connection = fresh;
	id->terms.mtu = mtu;
	send_req(fresh);
	return true;
}

/*
 * perftest and qperf tell their client to connect just before their server listens, and count on
 * connecting being the slower. Here it often is not.
 */
bool
cm_retry_for_listener(struct cm_connection *refused, const struct cm_message *rej)
{
	if (refused->state != REQ_SENT || !id_acts_as_linux(refused->id) ||
	    field_get(rej->body, REJ_REASON) != PRDMA_CM_REJECT_NO_LISTENER ||
	    refused->refusals == MOST_REFUSALS)
		return false;
	refused->retries_used = 0;
	refused->retry_at = 0;
	services_start_timer(refused->cm->dev, &refused->timer,
			     MILLISECONDS(2) << refused->refusals++);
	return true;
}

void
cm_take_mra(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);
	unsigned int exponent = field_get(message->body, MRA_SERVICE_TIMEOUT);
	enum cm_subject about = field_get(message->body, MRA_ABOUT);

	if (connection == NULL || about > ABOUT_REP ||
	    connection->state != (about == ABOUT_REQ ? REQ_SENT : REP_SENT)) {
		message->cm->stats[CM_DROP_UNEXPECTED]++;
		return;
	}
	/* Not so for a REP: only a copy of it brings a lost RTU again. */
	connection->is_heard = about == ABOUT_REQ;
	/*
	 * Only once, so that a peer cannot keep us waiting for ever; and not for an early repeat,
	 * or a REJ that is lost in the same burst would be missed for a minute.
	 */
	if (connection->extended || connection->was_repeated_early) {
		message->cm->stats[CM_DUPLICATES]++;
		return;
	}
	connection->extended = true;
	exponent = RTE_MIN(exponent, (unsigned int)LONGEST_SERVICE_TIMEOUT);
	connection_await_answer(connection, connection->timeout + prdma_timeout_ns(exponent));
}

static void
read_rep(struct prdma_cm_id *id, const struct umad_packet *packet)
{
	struct cm_terms *terms = &id->terms;
	const uint8_t *rep = packet->data;

	id->offer = (struct rdma_conn_param){
		.private_data_len = PRDMA_CM_ACCEPT_DATA,
		.responder_resources = field_get(rep, REP_INITIATOR_DEPTH),
		.initiator_depth = field_get(rep, REP_RESPONDER_RESOURCES),
		.flow_control = field_get(rep, REP_FLOW_CONTROL),
		.rnr_retry_count = field_get(rep, REP_RNR_RETRY_COUNT),
		.srq = field_get(rep, REP_SRQ),
		.qp_num =
			field_get(rep, id_qp_type(id) == IBV_QPT_XRC_SEND ? REP_XRC_QPN : REP_QPN),
	};
	id->remote_ece = (struct ibv_ece){
		.vendor_id = field_get(rep, REP_VENDOR_HIGH) << 16 |
			     field_get(rep, REP_VENDOR_MIDDLE) << 8 |
			     field_get(rep, REP_VENDOR_LOW),
		.options = be32toh(packet->mad_hdr.attr_mod),
	};
	memcpy(id->opening_data, rep + REP_PRIVATE_AT, PRDMA_CM_ACCEPT_DATA);
	terms->knows_peer = true;
	terms->peer_qpn = id->offer.qp_num;
	terms->sq_psn = field_get(rep, REP_PSN);
	terms->rnr_retry_count = id->offer.rnr_retry_count;
	terms->max_rd_atomic = id_acts_as_linux(id) ?
				       id->offer.initiator_depth :
				       RTE_MIN(terms->max_rd_atomic, id->offer.initiator_depth);
	/* Linux lets a program accept with more than it was offered, and its QP then uses that. */
	terms->max_dest_rd_atomic =
		RTE_MIN((int)id->offer.responder_resources, id->obj.dev->attr.max_qp_rd_atom);
}

static void
take_repeated_rep(struct cm_connection *connection, const struct cm_message *message)
{
	message->cm->stats[CM_DUPLICATES]++;
	if (connection->state == REP_RCVD)
		cm_send_mra(connection, message, ABOUT_REP);
	else if (connection->state != TIMEWAIT)
		connection_resend(connection);
}

void
cm_take_rep(const struct cm_message *message)
{
	static const char stale[] =
		"answered with a QP that an older connection still had: try again";
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);
	struct prdma_cm_id *id;

	if (connection == NULL || connection->in_requests || connection->state == SIDR_REQ_SENT) {
		message->cm->stats[CM_DROP_UNEXPECTED]++;
		if (connection == NULL)
			cm_refuse(message, ABOUT_REP, PRDMA_CM_REJECT_UNKNOWN_ID);
		return;
	}
	if (connection->state != REQ_SENT) {
		take_repeated_rep(connection, message);
		return;
	}

	id = connection->id;
	connection->peer_id = field_get(message->body, MSG_SENDER_ID);
	connection_enter(connection, REP_RCVD);
	read_rep(id, message->packet);
	if (connection_claim_qp(connection, id->terms.peer_qpn)) {
		id_raise(id, EVENT_OF_OPENING, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
		return;
	}
	cm_reject(connection, PRDMA_CM_REJECT_STALE, NULL, 0);
	if (id_acts_as_linux(id))
		cm_close(id, RDMA_CM_EVENT_REJECTED, PRDMA_CM_REJECT_STALE, stale);
	else
		cm_close(id, RDMA_CM_EVENT_CONNECT_ERROR, -ESTALE, stale);
}

int
cm_establish(struct prdma_cm_id *id)
{
	struct cm_connection *connection = id->connection;

	if (id_check(id, connection != NULL && connection->state == REP_RCVD, "be established",
		     "answered by CONNECT_RESPONSE") != 0)
		return -EINVAL;
	connection_compose(connection, UMAD_CM_ATTR_RTU, false);
	connection_send(connection, ESTABLISHED);
	connection->cm->stats[CM_ESTABLISHED]++;
	return 0;
}

int
prdma_cm_establish(struct prdma_cm_id *id)
{
	WITH_CM(id, cm_establish(id));
}
