/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Every way in which a connection ends: REJ, DREQ and DREP, a silent peer, a destroyed id. */

#include "cm/cm.h"

void
cm_close(struct prdma_cm_id *id, enum rdma_cm_event_type type, int status, const char *reason)
{
	if (id == NULL || id->state != ID_CONNECT)
		return;
	id->state = ID_DISCONNECT;
	id->closing_reason = reason;
	id_raise(id, EVENT_OF_CLOSING, type, status);
}

void
cm_write_reason(uint8_t *rej, enum cm_subject about, uint16_t reason, __be64 node_guid)
{
	field_put(rej, REJ_ABOUT, about);
	field_put(rej, REJ_REASON, reason);
	if (reason == PRDMA_CM_REJECT_TIMEOUT) {
		/* With it, Linux finds a request that it has not answered yet. */
		field_put(rej, REJ_INFO_LENGTH, sizeof(node_guid));
		field_put(rej, REJ_INFO_GUID, be64toh(node_guid));
	}
}

static void
put_reason(uint8_t *rej, struct cm *cm, uint8_t port, enum cm_subject about, uint16_t reason)
{
	cm_write_reason(rej, about, reason, cm->dev->attr.node_guid);
	if (reason == PRDMA_CM_REJECT_MTU) {
		field_put(rej, REJ_INFO_LENGTH, 1);
		field_put(rej, REJ_INFO_MTU, port_active_mtu(cm->dev, port, NULL));
	}
	cm->stats[CM_REJECTS_SENT]++;
}

void
cm_refuse(const struct cm_message *message, enum cm_subject about, uint16_t reason)
{
	struct umad_packet rej;

	cm_prepare_answer(&rej, UMAD_CM_ATTR_REJ, message);
	if (about == ABOUT_REP)
		field_put(rej.data, MSG_SENDER_ID, field_get(message->body, MSG_RECIPIENT_ID));
	put_reason(rej.data, message->cm, message->port, about, reason);
	cm_answer(message, &rej);
}

void
cm_reject(struct cm_connection *connection, uint16_t reason, const void *data, uint8_t length)
{
	enum cm_subject about = connection->state == REQ_RCVD ? ABOUT_REQ :
				connection->state == REP_RCVD ? ABOUT_REP :
								ABOUT_OTHER;
	uint8_t *rej = connection_compose(connection, UMAD_CM_ATTR_REJ, false);

	put_reason(rej, connection->cm, connection->port, about, reason);
	if (length != 0)
		memcpy(rej + REJ_PRIVATE_AT, data, length);
	connection_send(connection, ANSWERED);
	connection_orphan(connection);
}

static bool
is_being_made(const struct cm_connection *connection)
{
	return connection != NULL &&
	       (connection->state < ESTABLISHED || connection->state == SIDR_REQ_RCVD);
}

int
id_reject(struct prdma_cm_id *id, uint16_t reason, const void *data, uint8_t length)
{
	unsigned int room = id_is_datagram(id) ? PRDMA_CM_UD_ANSWER_DATA : PRDMA_CM_REJECT_DATA;

	if (id_check(id, is_being_made(id->connection), "reject",
		     "a request or a response that its peer has not withdrawn") != 0)
		return -EINVAL;
	if (length > room || (data == NULL && length != 0))
		return REFUSE_ID(EINVAL, id, "a rejection carries up to %u bytes of private data",
				 room);
	if (id_is_datagram(id))
		sidr_answer(id->connection, SIDR_REJECTED, data, length);
	else
		cm_reject(id->connection, reason, data, length);
	id->state = ID_DISCONNECT;
	return 0;
}

int
prdma_cm_reject(struct prdma_cm_id *id, const void *private_data, uint8_t length)
{
	WITH_CM(id, id_reject(id, PRDMA_CM_REJECT_BY_PROGRAM, private_data, length));
}

int
prdma_cm_reject_ece(struct prdma_cm_id *id, const void *private_data, uint8_t length)
{
	WITH_CM(id, id_reject(id, PRDMA_CM_REJECT_ECE, private_data, length));
}

void
id_fail_accept(struct prdma_cm_id *id)
{
	if (!is_being_made(id->connection))
		return;
	id_flush_qp(id);
	id_reject(id, PRDMA_CM_REJECT_BY_PROGRAM, NULL, 0);
}

static void
enter_time_wait(struct cm_connection *connection, int status, const char *reason)
{
	connection->cm->stats[CM_DISCONNECTED]++;
	connection_enter(connection, TIMEWAIT);
	cm_close(connection->id, RDMA_CM_EVENT_DISCONNECTED, status, reason);
}

void
cm_take_rej(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);
	struct prdma_cm_id *id;

	/* One who withdraws a request before our answer does not know our id. */
	if (connection == NULL && field_get(message->body, MSG_RECIPIENT_ID) == 0)
		connection = connection_begun_by(message);
	if (connection == NULL || connection->state > DREQ_SENT) {
		message->cm->stats[connection != NULL ? CM_DUPLICATES : CM_DROP_UNEXPECTED]++;
		return;
	}
	/* A late copy of our REQ was refused, but an earlier one was not. */
	if (connection->state != REQ_SENT && field_get(message->body, REJ_ABOUT) == ABOUT_REQ &&
	    !connection->in_requests) {
		message->cm->stats[CM_DROP_UNEXPECTED]++;
		return;
	}
	message->cm->stats[CM_REJECTS_RECEIVED]++;
	if (connection->state == DREQ_SENT) {
		enter_time_wait(connection, 0, "has disconnected");
		return;
	}
	if (cm_retry_with_mtu(connection, message) || cm_retry_for_listener(connection, message))
		return;

	id = connection->id;
	connection->peer_id = field_get(message->body, MSG_SENDER_ID);
	memcpy(id->closing_data, message->body + REJ_PRIVATE_AT, sizeof(id->closing_data));
	cm_close(id, RDMA_CM_EVENT_REJECTED, (int)field_get(message->body, REJ_REASON), NULL);
	/* A copy of the request may still be on its way. */
	connection_enter(connection, TIMEWAIT);
	connection_orphan(connection);
}

static void
send_dreq(struct cm_connection *connection)
{
	uint8_t *dreq = connection_compose(connection, UMAD_CM_ATTR_DREQ, true);

	field_put(dreq, DREQ_RECIPIENT_QPN, connection->peer_qpn);
	connection_send(connection, DREQ_SENT);
}

static void
send_drep(struct cm_connection *connection)
{
	connection_compose(connection, UMAD_CM_ATTR_DREP, false);
	connection->cm->stats[CM_DISCONNECTED]++;
	connection_send(connection, TIMEWAIT);
}

static bool
is_in(const struct cm_connection *connection, enum connection_state state)
{
	return connection != NULL && connection->state == state;
}

static int
disconnect_locked(struct prdma_cm_id *id)
{
	struct cm_connection *connection = id->connection;
	bool is_open = is_in(connection, ESTABLISHED) ||
		       (is_in(connection, REP_SENT) && !id_acts_as_linux(id));
	bool is_ending = id->state == ID_DISCONNECT || is_in(connection, DREQ_SENT);
	bool may = id_acts_as_linux(id) ? id->state == ID_LISTEN || id->state >= ID_CONNECT :
					  !id_is_datagram(id) && (is_open || is_ending);

	if (id_check(id, may, "disconnect", "connected") != 0)
		return -EINVAL;
	id_flush_qp(id);
	if (is_open)
		send_dreq(connection);
	else if (is_in(connection, DREQ_RCVD))
		send_drep(connection);
	return 0;
}

int
prdma_cm_disconnect(struct prdma_cm_id *id)
{
	WITH_CM(id, disconnect_locked(id));
}

/* Linux answers only once its program has disconnected too, or destroyed the id. */
static bool
leaves_answer_to_program(const struct cm_connection *connection)
{
	return connection->state == ESTABLISHED && id_acts_as_linux(connection->id);
}

/* One that ends nothing is answered all the same: its sender only needs to hear that it is over. */
static void
take_stray_dreq(const struct cm_message *message, enum cm_stat stat)
{
	struct umad_packet drep;

	message->cm->stats[stat]++;
	cm_prepare_answer(&drep, UMAD_CM_ATTR_DREP, message);
	field_put(drep.data, MSG_SENDER_ID, field_get(message->body, MSG_RECIPIENT_ID));
	cm_answer(message, &drep);
}

void
cm_take_dreq(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);

	if (is_in(connection, DREQ_RCVD)) {
		message->cm->stats[CM_DUPLICATES]++;
		return;
	}
	if (connection == NULL || connection->state == REQ_RCVD || connection->state > DREQ_SENT ||
	    (connection->id != NULL &&
	     field_get(message->body, DREQ_RECIPIENT_QPN) != connection->id->terms.qpn)) {
		take_stray_dreq(message,
				is_in(connection, TIMEWAIT) ? CM_DUPLICATES : CM_DROP_UNEXPECTED);
		return;
	}
	/* Linux lets its program establish the connection first. The DREQ will come again. */
	if (connection->state == REP_RCVD && connection->id != NULL &&
	    id_acts_as_linux(connection->id)) {
		message->cm->stats[CM_DROP_UNEXPECTED]++;
		return;
	}
	/* Its REP was lost. Asking again would look like a new request. */
	if (connection->state == REQ_SENT)
		connection->peer_id = field_get(message->body, MSG_SENDER_ID);
	/* Its RTU was lost. */
	if (connection->state == REP_SENT)
		cm_note_established(connection);
	connection_flush(connection);
	connection->message.mad_hdr.tid = message->packet->mad_hdr.tid;
	if (leaves_answer_to_program(connection))
		connection_enter(connection, DREQ_RCVD);
	else
		send_drep(connection);
	cm_close(connection->id, RDMA_CM_EVENT_DISCONNECTED, 0, "has disconnected");
}

void
cm_take_drep(const struct cm_message *message)
{
	struct cm_connection *connection = connection_named(message, MSG_RECIPIENT_ID);

	if (connection != NULL && connection->state == DREQ_SENT)
		enter_time_wait(connection, 0, "was disconnected by this end");
	else
		message->cm->stats[connection != NULL ? CM_DUPLICATES : CM_DROP_UNEXPECTED]++;
}

/* Its peer has used the same QP again, and so has forgotten this connection. */
void
cm_end_stale(struct cm_connection *connection)
{
	static const char reason[] = "has forgotten the connection, perhaps in a restart";
	struct prdma_cm_id *id = connection->id;

	if (connection->state == ESTABLISHED) {
		send_dreq(connection);
		cm_close(id, RDMA_CM_EVENT_DISCONNECTED, 0, reason);
	} else {
		cm_reject(connection, PRDMA_CM_REJECT_STALE, NULL, 0);
		cm_close(id, RDMA_CM_EVENT_REJECTED, PRDMA_CM_REJECT_STALE, reason);
	}
}

void
cm_lose_peer(struct cm_connection *connection)
{
	static const char reason[] = "was a process of this host's, and has ended";

	if (leaves_answer_to_program(connection)) {
		connection_enter(connection, DREQ_RCVD);
		cm_close(connection->id, RDMA_CM_EVENT_DISCONNECTED, 0, reason);
	} else if (connection->state == ESTABLISHED || connection->state == DREQ_SENT) {
		enter_time_wait(connection, 0, reason);
	} else if (connection->state < ESTABLISHED) {
		cm_close(connection->id, RDMA_CM_EVENT_REJECTED, PRDMA_CM_REJECT_BY_PROGRAM,
			 reason);
		connection_free(connection);
	}
}

void
cm_give_up(struct cm_connection *connection)
{
	struct prdma_cm_id *id = connection->id;

	if (connection->state == DREQ_SENT) {
		enter_time_wait(connection, -ETIMEDOUT, "never answered the request to disconnect");
		return;
	}
	cm_close(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT,
		 connection->state == REP_SENT ? "never confirmed the connection" :
						 "never answered: check that it runs RoCEv2, and "
						 "that UDP port 4791 is open");
	if (connection->state == SIDR_REQ_SENT)
		connection_free(connection);
	else
		cm_reject(connection, PRDMA_CM_REJECT_TIMEOUT, NULL, 0);
}

void
cm_hang_up(struct cm_connection *connection)
{
	switch (connection->state) {
	case SIDR_REQ_SENT:
		connection_free(connection);
		return;
	case SIDR_REQ_RCVD:
		sidr_answer(connection, SIDR_REJECTED, NULL, 0);
		return;
	case REQ_SENT:
		cm_reject(connection, PRDMA_CM_REJECT_TIMEOUT, NULL, 0);
		return;
	case REQ_RCVD:
	case REP_SENT:
	case REP_RCVD:
		cm_reject(connection, PRDMA_CM_REJECT_BY_PROGRAM, NULL, 0);
		return;
	case ESTABLISHED:
		/* An XRC target may serve others who have opened it, so it outlives its id. */
		if (id_qp_type(connection->id) == IBV_QPT_XRC_RECV) {
			connection_free(connection);
			return;
		}
		send_dreq(connection);
		break;
	case DREQ_RCVD:
		send_drep(connection);
		break;
	default:
		break;
	}
	connection_orphan(connection);
}
