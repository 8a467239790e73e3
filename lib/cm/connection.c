/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* The tables that find a connection, and the states that it goes through. */

#include "cm/cm.h"

enum {
	/* An answer is kept until the peer has had time to ask this often. */
	QUESTIONS_AWAITED = 4
};

enum timing {
	UNTIMED, /* it waits for the program, or for nothing */
	REPEATS,
	WAITS_OUT_PACKETS,
	WAITS_OUT_QUESTIONS,
};

static const struct {
	const char *name;
	enum timing timing;
} states[] = {
	[REQ_SENT] = {"REQ_SENT", REPEATS},
	[REQ_RCVD] = {"REQ_RCVD", UNTIMED},
	[REP_SENT] = {"REP_SENT", REPEATS},
	[REP_RCVD] = {"REP_RCVD", UNTIMED},
	[ESTABLISHED] = {"ESTABLISHED", UNTIMED},
	[DREQ_SENT] = {"DREQ_SENT", REPEATS},
	[DREQ_RCVD] = {"DREQ_RCVD", UNTIMED},
	[TIMEWAIT] = {"TIMEWAIT", WAITS_OUT_PACKETS},
	[SIDR_REQ_SENT] = {"SIDR_REQ_SENT", REPEATS},
	[SIDR_REQ_RCVD] = {"SIDR_REQ_RCVD", UNTIMED},
	[ANSWERED] = {"ANSWERED", WAITS_OUT_QUESTIONS},
	[NOTICE_SENT] = {"NOTICE_SENT", REPEATS},
};

static int
compare_numbers(uint32_t a, uint32_t b)
{
	return (a > b) - (a < b);
}

static int
compare_ids(const struct cm_connection *a, const struct cm_connection *b)
{
	return compare_numbers(a->our_id, b->our_id);
}

static int
compare_peers(const struct cm_connection *a, const struct cm_connection *b)
{
	return memcmp(a->peer.gid.raw, b->peer.gid.raw, sizeof(a->peer.gid));
}

static int
compare_requests(const struct cm_connection *a, const struct cm_connection *b)
{
	return a->peer_id != b->peer_id ? compare_numbers(a->peer_id, b->peer_id) :
					  compare_peers(a, b);
}

static int
compare_qps(const struct cm_connection *a, const struct cm_connection *b)
{
	return a->peer_qpn != b->peer_qpn ? compare_numbers(a->peer_qpn, b->peer_qpn) :
					    compare_peers(a, b);
}

/* NOLINTBEGIN: libbsd's code */
RB_GENERATE_INTERNAL(cm_ids, cm_connection, by_id, compare_ids, __rte_unused static)
RB_GENERATE_INTERNAL(cm_requests, cm_connection, by_request, compare_requests, __rte_unused static)
RB_GENERATE_INTERNAL(cm_qps, cm_connection, by_qp, compare_qps, __rte_unused static)
/* NOLINTEND */

const char *
connection_state_name(enum connection_state state)
{
	return states[state].name;
}

static void
time_out(void *dev __rte_unused, struct timer *timer)
{
	struct cm_connection *connection = container_of(timer, struct cm_connection, timer);

	if (states[connection->state].timing == REPEATS) {
		connection_repeat(connection);
		return;
	}
	if (connection->id != NULL)
		id_raise(connection->id, EVENT_OF_TIMEWAIT, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
	connection_flush(connection);
	connection_free(connection);
}

struct cm_connection *
connection_create(struct cm *cm, struct prdma_cm_id *id)
{
	struct cm_connection *connection;

	connection = prdma_mem_alloc("a connection", sizeof(*connection), PRDMA_OUTSIDE_EAL_HEAP);
	if (connection == NULL)
		return NULL;
	connection->cm = cm;
	connection->id = id;
	connection->is_local = id->is_local;
	connection->port = id->path.port_num;
	connection->peer = (struct prdma_mad_address){
		.gid = id->path.grh.dgid,
		.sgid_index = id->path.grh.sgid_index,
		.traffic_class = id->path.grh.traffic_class,
	};
	connection->timer.fire = time_out;
	connection->timeout = prdma_timeout_ns(id->options[PRDMA_CM_RESPONSE_TIMEOUT]);
	connection->peer_timeout = connection->timeout;
	connection->retries = id->options[PRDMA_CM_RETRIES];
	do
		connection->our_id = prdma_tag_id(cm->dev, cm->next_id++);
	while (connection->our_id == 0 || RB_INSERT(cm_ids, &cm->by_id, connection) != NULL);
	cm->connection_count++;
	id->connection = connection;
	return connection;
}

static void
add_orphan(struct cm_connection *connection)
{
	TAILQ_INSERT_TAIL(&connection->cm->orphans, connection, in_orphans);
	connection->cm->orphan_count++;
}

struct cm_connection *
connection_inherit(struct cm *cm, uint32_t our_id)
{
	struct cm_connection *connection;

	connection = prdma_mem_alloc("a connection", sizeof(*connection), PRDMA_OUTSIDE_EAL_HEAP);
	if (connection == NULL)
		return NULL;
	connection->cm = cm;
	connection->is_inherited = true;
	connection->our_id = our_id;
	connection->timer.fire = time_out;
	if (RB_INSERT(cm_ids, &cm->by_id, connection) != NULL) {
		prdma_mem_free(connection);
		return NULL;
	}
	cm->connection_count++;
	add_orphan(connection);
	return connection;
}

static void
release_qp(struct cm_connection *connection)
{
	if (connection->in_qps)
		RB_REMOVE(cm_qps, &connection->cm->by_qp, connection);
	connection->in_qps = false;
}

void
connection_free(struct cm_connection *connection)
{
	struct cm *cm = connection->cm;

	if (connection->id != NULL) {
		connection->id->connection = NULL;
	} else {
		TAILQ_REMOVE(&cm->orphans, connection, in_orphans);
		cm->orphan_count--;
	}
	release_qp(connection);
	connection_withdraw(connection);
	connection_erase_teardown(connection);
	if (connection->in_requests)
		RB_REMOVE(cm_requests, &cm->by_request, connection);
	RB_REMOVE(cm_ids, &cm->by_id, connection);
	cm->connection_count--;
	cm->parting_count -= connection->state == DREQ_SENT;
	services_stop_timer(cm->dev, &connection->timer);
	prdma_mem_free(connection);
}

void
connection_orphan(struct cm_connection *connection)
{
	struct cm *cm = connection->cm;

	if (connection->id == NULL)
		return;
	if (cm->orphan_count == CM_MAX_ORPHANS) {
		cm->stats[CM_FORGOTTEN_EARLY]++;
		connection_free(TAILQ_FIRST(&cm->orphans));
	}
	connection->id->connection = NULL;
	connection->id = NULL;
	add_orphan(connection);
}

struct cm_connection *
connection_named(const struct cm_message *message, unsigned int field)
{
	struct cm_connection wanted, *found;

	wanted.our_id = field_get(message->body, field);
	found = RB_FIND(cm_ids, &message->cm->by_id, &wanted);
	if (found == NULL || !gid_equal(&found->peer.gid, &message->from->gid))
		return NULL;
	/* The peer's own id is not known before its first answer. */
	if (found->state == REQ_SENT || found->state == SIDR_REQ_SENT ||
	    found->peer_id == field_get(message->body, MSG_SENDER_ID))
		return found;
	return NULL;
}

struct cm_connection *
connection_begun_by(const struct cm_message *message)
{
	struct cm_connection wanted;

	wanted.peer.gid = message->from->gid;
	wanted.peer_id = field_get(message->body, MSG_SENDER_ID);
	return RB_FIND(cm_requests, &message->cm->by_request, &wanted);
}

void
connection_note_request(struct cm_connection *connection, const struct cm_message *message)
{
	connection->peer = *message->from;
	connection->peer_id = field_get(message->body, MSG_SENDER_ID);
	connection->message.mad_hdr.tid = message->packet->mad_hdr.tid;
	RB_INSERT(cm_requests, &connection->cm->by_request, connection);
	connection->in_requests = true;
}

bool
connection_claim_qp(struct cm_connection *connection, uint32_t peer_qpn)
{
	struct cm_connection *older;

	connection->peer_qpn = peer_qpn;
	older = RB_INSERT(cm_qps, &connection->cm->by_qp, connection);
	connection->in_qps = older == NULL;
	if (older != NULL) {
		connection->cm->stats[CM_STALE]++;
		cm_end_stale(older);
	}
	return older == NULL;
}

uint8_t *
connection_compose(struct cm_connection *connection, uint16_t attribute, bool new_exchange)
{
	struct umad_packet *packet = &connection->message;

	/* The peer is to hear of each step, even one that is overtaken in the queue. */
	connection_flush(connection);
	cm_prepare(packet, attribute,
		   new_exchange ? cm_new_tid(attribute, connection->our_id) : packet->mad_hdr.tid);
	field_put(packet->data, MSG_SENDER_ID, connection->our_id);
	field_put(packet->data, MSG_RECIPIENT_ID, connection->peer_id);
	return packet->data;
}

void
connection_enter(struct cm_connection *connection, enum connection_state state)
{
	struct prdma_device *dev = connection->cm->dev;

	/* A repeat that is still queued has become needless. */
	if (states[connection->state].timing == REPEATS)
		connection_withdraw(connection);
	connection->cm->parting_count += (state == DREQ_SENT) - (connection->state == DREQ_SENT);
	connection->state = state;
	connection_record_teardown(connection);
	connection->retries_used = 0;
	connection->is_heard = connection->was_repeated_early = false;
	/* From here on the peer may use its QP for another connection. */
	if (state == DREQ_SENT || state == DREQ_RCVD || state == TIMEWAIT || state == ANSWERED)
		release_qp(connection);
	switch (states[state].timing) {
	case UNTIMED:
		services_stop_timer(dev, &connection->timer);
		break;
	case REPEATS:
		connection_await_answer(connection, connection->timeout);
		break;
	case WAITS_OUT_PACKETS:
		services_start_timer(dev, &connection->timer, connection->time_wait);
		break;
	case WAITS_OUT_QUESTIONS:
		services_start_timer(dev, &connection->timer,
				     QUESTIONS_AWAITED * connection->peer_timeout);
	}
}
