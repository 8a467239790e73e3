/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Recording the teardowns of connections to other hosts, and running those of a process that died.
 */

#include "cm/cm.h"

/* What cm_hang_up() would send. A peer on this host finds out for itself. */
static enum prdma_teardown_kind
kind_for(const struct cm_connection *connection)
{
	switch (connection->state) {
	case REQ_SENT:
		return PRDMA_TEARDOWN_WITHDRAW_REQ;
	case REQ_RCVD:
		return PRDMA_TEARDOWN_REJECT_REQ;
	case REP_SENT:
		return PRDMA_TEARDOWN_WITHDRAW_REP;
	case REP_RCVD:
		return PRDMA_TEARDOWN_REJECT_REP;
	case ESTABLISHED:
		return id_qp_type(connection->id) != IBV_QPT_XRC_RECV ? PRDMA_TEARDOWN_DREQ :
									PRDMA_TEARDOWN_NONE;
	case DREQ_SENT:
		return PRDMA_TEARDOWN_DREQ;
	case DREQ_RCVD:
		return PRDMA_TEARDOWN_DREP;
	case SIDR_REQ_RCVD:
		return PRDMA_TEARDOWN_REFUSE_SIDR;
	default:
		return PRDMA_TEARDOWN_NONE;
	}
}

void
connection_erase_teardown(struct cm_connection *connection)
{
	struct prdma_device *dev = connection->cm->dev;

	if (connection->teardown != 0)
		dev->sharing->ops->erase_teardown(dev->sharing, connection->teardown);
	connection->teardown = 0;
}

void
connection_record_teardown(struct cm_connection *connection)
{
	struct prdma_device *dev = connection->cm->dev;
	struct prdma_teardown record;

	if (dev->sharing == NULL || connection->is_local)
		return;
	if (connection->id == NULL || kind_for(connection) == PRDMA_TEARDOWN_NONE) {
		connection_erase_teardown(connection);
		return;
	}
	record = (struct prdma_teardown){
		.sgid = connection->id->sgid,
		.dgid = connection->peer.gid,
		.tid = connection->message.mad_hdr.tid,
		.node_guid = dev->attr.node_guid,
		.our_id = connection->our_id,
		.peer_id = connection->peer_id,
		.peer_qpn = connection->peer_qpn,
		.traffic_class = connection->peer.traffic_class,
		.kind = kind_for(connection),
	};
	connection->teardown =
		dev->sharing->ops->record_teardown(dev->sharing, connection->teardown, &record);
}

static const struct {
	uint16_t attribute;
	enum cm_subject about; /* this and the next are for a REJ */
	uint16_t reason;
} messages[PRDMA_TEARDOWN_KINDS] = {
	[PRDMA_TEARDOWN_WITHDRAW_REQ] = {UMAD_CM_ATTR_REJ, ABOUT_OTHER, PRDMA_CM_REJECT_TIMEOUT},
	[PRDMA_TEARDOWN_REJECT_REQ] = {UMAD_CM_ATTR_REJ, ABOUT_REQ, PRDMA_CM_REJECT_BY_PROGRAM},
	[PRDMA_TEARDOWN_WITHDRAW_REP] = {UMAD_CM_ATTR_REJ, ABOUT_OTHER, PRDMA_CM_REJECT_BY_PROGRAM},
	[PRDMA_TEARDOWN_REJECT_REP] = {UMAD_CM_ATTR_REJ, ABOUT_REP, PRDMA_CM_REJECT_BY_PROGRAM},
	[PRDMA_TEARDOWN_DREQ] = {UMAD_CM_ATTR_DREQ},
	[PRDMA_TEARDOWN_DREP] = {UMAD_CM_ATTR_DREP},
	[PRDMA_TEARDOWN_REFUSE_SIDR] = {UMAD_CM_ATTR_SIDR_REP},
};

bool
prdma_compose_teardown(struct umad_packet *mad, const struct prdma_teardown *record)
{
	uint8_t *body = mad->data;
	uint16_t attribute;

	if (record->kind == PRDMA_TEARDOWN_NONE || record->kind >= PRDMA_TEARDOWN_KINDS)
		return false;
	attribute = messages[record->kind].attribute;
	cm_prepare(mad, attribute,
		   attribute == UMAD_CM_ATTR_DREQ ? cm_new_tid(attribute, record->our_id) :
						    record->tid);
	field_put(body, MSG_SENDER_ID, record->our_id);
	field_put(body, MSG_RECIPIENT_ID, record->peer_id);
	if (attribute == UMAD_CM_ATTR_DREQ) {
		field_put(body, DREQ_RECIPIENT_QPN, record->peer_qpn);
	} else if (attribute == UMAD_CM_ATTR_SIDR_REP) {
		field_put(body, MSG_RECIPIENT_ID, 0);
		field_put(body, SIDR_REP_REQUEST_ID, record->peer_id);
		field_put(body, SIDR_REP_STATUS, SIDR_REJECTED);
	} else if (attribute == UMAD_CM_ATTR_REJ) {
		cm_write_reason(body, messages[record->kind].about, messages[record->kind].reason,
				record->node_guid);
	}
	return true;
}

bool
prdma_can_run_teardowns(struct prdma_device *dev, unsigned int count)
{
	const struct cm *cm = dev->services.cm;

	return cm != NULL && cm->orphan_count + count <= CM_MAX_ORPHANS;
}

void
prdma_run_teardown(struct prdma_device *dev, uint8_t port, const struct prdma_teardown *record,
		   uint64_t handle)
{
	struct cm_connection *connection = NULL;
	struct prdma_gid_match source;
	struct umad_packet mad;

	if (prdma_compose_teardown(&mad, record) &&
	    port_find_gid(dev, port, &record->sgid, 0, &source))
		connection = connection_inherit(dev->services.cm, record->our_id);
	if (connection == NULL) {
		dev->services.cm->stats[CM_FORGOTTEN_EARLY]++;
		dev->sharing->ops->erase_teardown(dev->sharing, handle);
		return;
	}
	connection->port = port;
	connection->peer = (struct prdma_mad_address){
		.gid = record->dgid,
		.sgid_index = source.index,
		.traffic_class = record->traffic_class,
	};
	connection->peer_id = record->peer_id;
	connection->timeout = prdma_timeout_ns(CM_DEFAULT_RESPONSE_TIMEOUT);
	connection->retries = CM_DEFAULT_RETRIES;
	connection->time_wait = cm_time_wait(CM_DEFAULT_ACK_TIMEOUT);
	connection->message = mad;
	dev->services.cm->stats[CM_REJECTS_SENT] +=
		messages[record->kind].attribute == UMAD_CM_ATTR_REJ;
	connection_send(connection, record->kind == PRDMA_TEARDOWN_DREQ ? DREQ_SENT : NOTICE_SENT);
	/* It lasts until the next state, so that if we die too, our successor goes on. */
	connection->teardown = handle;
}
