/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_CM_CM_H
#define PRDMA_CM_CM_H

/*
 * The connection manager. All of it is under the lock of the device's services.
 *
 * An id is what the program holds: addresses, a port, options and events. A connection is one
 * exchange with a peer, and outlives its id for as long as the peer may still ask about it.
 *
 *   service.c      starting and stopping, and sorting the messages that arrive
 *   connection.c   the tables of connections, and their states
 *   sending.c      queueing and repeating their messages
 *   active.c, passive.c, ending.c, sidr.c   the protocol
 *   id.c, address.c, event.c, qp.c, multicast.c   the program's side
 *   binding.c      which ids have which ports
 *   kernel.c       the host's settings, for ids that stand in for the kernel's
 *   sharing.c      several processes at one address
 *   teardown.c     telling other hosts that one of those has died
 */

#include <prdma_cm.h>

#include "cm/message.h"
#include "mad/mad.h"

/* clang-format off */
#define CM_STATS(X) \
	X(REQUESTS_SENT,	"requests_sent") \
	X(REQUESTS_RECEIVED,	"requests_received") \
	X(ESTABLISHED,		"established") \
	X(DISCONNECTED,		"disconnected") \
	X(REJECTS_SENT,		"rejects_sent") \
	X(REJECTS_RECEIVED,	"rejects_received") \
	X(STALE,		"stale_connections") \
	X(RETRIES,		"retries") \
	X(EARLY_REPEATS,	"early_repeats") \
	X(TIMEOUTS,		"timeouts") \
	X(DUPLICATES,		"duplicates") \
	X(FORGOTTEN_EARLY,	"forgotten_early") \
	X(DROP_BACKLOG_FULL,	"drop_backlog_full") \
	X(DROP_NO_ROOM,		"drop_no_room") \
	X(DROP_UNEXPECTED,	"drop_unexpected") \
	X(DROP_UNSUPPORTED,	"drop_unsupported")

enum cm_stat {
#define X(id, name) CM_##id,
	CM_STATS(X)
#undef X
	CM_STAT_COUNT,
};
/* clang-format on */

enum {
	CM_MAX_BACKLOG = 1024,
	CM_MAX_ORPHANS = 65536,
	CM_HOP_LIMIT = 64,
	CM_DEFAULT_ACK_TIMEOUT = 17,
	CM_DEFAULT_RESPONSE_TIMEOUT = 20,
	CM_DEFAULT_RETRIES = 15,
	CM_SHORTEST_WAIT = 8, /* 1 ms */
	CM_LONGEST_WAIT = 22, /* 17 s */
	CM_OPTIONS = PRDMA_CM_QP_TYPE + 1,
};

/* The names are those that iproute2's rdma shows. */
enum id_state {
	ID_IDLE,
	ID_ADDR_BOUND,
	ID_LISTEN,
	ID_ADDR_QUERY,
	ID_ADDR_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_CONNECT,
	ID_DISCONNECT,
	ID_DEVICE_REMOVAL,
};

enum connection_state {
	REQ_SENT,
	REQ_RCVD,
	REP_SENT,
	REP_RCVD,
	ESTABLISHED,
	DREQ_SENT,
	DREQ_RCVD,
	TIMEWAIT,
	SIDR_REQ_SENT,
	SIDR_REQ_RCVD,
	ANSWERED,    /* by a REJ or a SIDR_REP, which is repeated if the question is */
	NOTICE_SENT, /* for a process that has died. It has no answer, so it is repeated for a
			while. */
};

/* An address and a port. A wildcard is all zeros, as a GID of its family. */
struct cm_address {
	union ibv_gid gid;
	uint16_t port;
	uint32_t scope; /* IPv6's, as the program gave it */
};

/* Events wait inside what they are about, so none is lost for lack of memory. */
struct cm_event {
	TAILQ_ENTRY(cm_event) link;
	struct prdma_cm_id *id; /* NULL unless it is queued */
	enum rdma_cm_event_type type;
	int status;
	bool is_older; /* it is in the next struct */
};

/* One that was still unread when its slot was needed again, or that the program has written. */
struct cm_older_event {
	struct cm_event event;
	LIST_ENTRY(cm_older_event) link;
	struct cm_address destination; /* as it was then */
	uint64_t argument;	       /* the program's, which comes back as private data */
};

/* Only resolving an address can be done again, so the others happen once in an id's life. */
enum event_slot {
	EVENT_OF_ADDRESS,
	EVENT_OF_ROUTE,
	EVENT_OF_OPENING, /* the peer's request, or its answer to ours */
	EVENT_OF_ESTABLISHMENT,
	EVENT_OF_CLOSING,
	EVENT_OF_TIMEWAIT,
	EVENT_OF_REMOVAL,
	EVENT_SLOTS,
};

struct prdma_cm_channel {
	struct prdma_object obj;
	TAILQ_HEAD(, cm_event) events;
	atomic_bool has_events; /* may be read without the lock */
	int fd;			/* -1 until it is asked for */
	bool serves_librdmacm;	/* see id_acts_as_linux() */
	/* For a user with a descriptor of its own: told of each event, and when the last goes. */
	void (*watcher)(void *arg, bool has_events);
	void *watcher_arg;
};

struct cm_group {
	LIST_ENTRY(cm_group) link;
	struct cm_event joined;
	union ibv_gid gid;
	void *context;
	bool attached;
};

/* What the two ends have said, as it applies to our QP. */
struct cm_terms {
	uint32_t qpn;
	uint32_t peer_qpn;
	uint32_t peer_qkey;
	uint32_t sq_psn;
	uint32_t rq_psn;
	enum ibv_mtu mtu;
	uint8_t max_rd_atomic;
	uint8_t max_dest_rd_atomic;
	uint8_t retry_count;
	uint8_t rnr_retry_count;
	uint8_t ack_timeout;
	bool knows_peer; /* its REQ or REP has come */
};

struct prdma_cm_id {
	struct prdma_object obj;
	struct prdma_cm_channel *channel;
	void *context;
	enum rdma_port_space ps;
	enum id_state state;
	uint8_t options[CM_OPTIONS];
	bool has_own_ack_timeout;
	bool is_unnamed; /* to librdmacm, which hears no more of a request until it accepts it */
	bool was_unplugged;
	bool has_own_family_only;

	struct cm_address source;
	struct cm_address destination;
	bool has_source;
	bool has_destination;
	struct ibv_ah_attr path; /* its port_num is 0 until the source is one address */
	union ibv_gid sgid;	 /* the path's: the source, or a loopback that stands in for it */
	bool source_was_chosen;	 /* by us, and not by the program */
	bool is_local;		 /* its peer is on this host */
	struct prdma_port_claim claim;
	struct cm_binding *binding;
	LIST_ENTRY(prdma_cm_id) in_binding;

	struct prdma_ah *resolving;
	uint64_t resolve_by;
	struct timer recheck;

	/* A new connection belongs to its listener until the program has taken its request. */
	LIST_HEAD(, prdma_cm_id) untaken;
	LIST_ENTRY(prdma_cm_id) in_listener;
	struct prdma_cm_id *listener;
	uint32_t untaken_count;
	uint32_t backlog;

	struct cm_connection *connection;
	struct cm_terms terms;
	struct prdma_qp *qp; /* referenced, and perhaps destroyed */
	LIST_HEAD(, cm_group) groups;

	struct cm_event events[EVENT_SLOTS];
	LIST_HEAD(, cm_older_event) older_events;
	struct ibv_ece local_ece;
	struct ibv_ece remote_ece;
	struct rdma_conn_param offer; /* the peer's, for the opening event */
	uint8_t opening_data[PRDMA_CM_ACCEPT_DATA];
	uint8_t closing_data[PRDMA_CM_REJECT_DATA];
	const char *closing_reason; /* follows the peer's address; NULL if the status says it all */
};

struct cm_connection {
	RB_ENTRY(cm_connection) by_id;
	RB_ENTRY(cm_connection) by_request;
	RB_ENTRY(cm_connection) by_qp;
	TAILQ_ENTRY(cm_connection) in_orphans;
	TAILQ_ENTRY(cm_connection) in_unsent;
	bool in_requests;
	bool in_qps;
	bool is_local;		 /* as its id is */
	bool is_unsent;		 /* its message waits for room in the port */
	bool is_heard;		 /* an MRA has said that the peer has its REQ */
	bool was_repeated_early; /* since its last retry */
	bool extended;		 /* by an MRA */
	bool is_inherited;	 /* from a process that has died */
	uint8_t port;
	enum connection_state state;

	struct cm *cm;
	struct prdma_cm_id *id; /* NULL in an orphan */
	struct prdma_mad_address peer;
	uint32_t our_id;
	uint32_t peer_id;
	uint32_t peer_qpn;
	uint64_t teardown; /* the driver's handle, or 0 */

	struct timer timer;
	uint64_t sent_at; /* for the first time */
	uint64_t retry_at;
	uint64_t timeout;
	uint64_t peer_timeout;
	uint64_t time_wait;
	uint8_t retries;
	uint8_t retries_used;
	uint8_t refusals;	    /* that were put down to a listener which is late */
	struct umad_packet message; /* the last that we sent */
};

TAILQ_HEAD(cm_queue, cm_connection);

struct cm {
	struct prdma_device *dev;
	RB_HEAD(cm_ids, cm_connection) by_id;
	RB_HEAD(cm_requests, cm_connection) by_request; /* those that a peer began */
	RB_HEAD(cm_qps, cm_connection) by_qp;		/* those whose peer's QP is in use */
	struct cm_queue orphans;			/* oldest first */
	RB_HEAD(cm_bindings, cm_binding) bindings;
	uint32_t connection_count;
	uint32_t orphan_count;
	uint32_t unsent_count;
	uint32_t parting_count; /* those in DREQ_SENT */
	uint32_t next_id;
	uint32_t next_port;
	uint64_t random;
	struct {
		uint64_t window_end;
		uint32_t messages; /* new ones, in that window */
		uint64_t felt_until;
	} burst;
	uint64_t stats[CM_STAT_COUNT];
	struct cm_queue unsent[]; /* for each port */
};

/* A message that has arrived. */
struct cm_message {
	struct cm *cm;
	uint8_t port;
	const struct prdma_mad_address *from;
	const struct umad_packet *packet;
	const uint8_t *body;
};

#define REFUSE_ID(error, id, format, ...) \
	REFUSE(error, "%s: cm_id %u: " format, (id)->obj.dev->name, (id)->obj.res.id, ##__VA_ARGS__)

/* The body of an API call: runs "call", which may use "cm", with the services locked. */
#define WITH_CM(id, call)                              \
	do {                                           \
		struct cm *cm = cm_lock(id, __func__); \
		int result;                            \
		if (cm == NULL)                        \
			return -rte_errno;             \
		result = (call);                       \
		services_unlock(cm->dev);              \
		return result;                         \
	} while (0)

static inline uint64_t
cm_service_id(enum rdma_port_space ps, uint16_t port)
{
	return (uint64_t)ps << 16 | port;
}

static inline enum ibv_qp_type
id_qp_type(const struct prdma_cm_id *id)
{
	return id->options[PRDMA_CM_QP_TYPE];
}

static inline bool
id_is_datagram(const struct prdma_cm_id *id)
{
	return id_qp_type(id) == IBV_QPT_UD;
}

static inline bool
id_listens_for(const struct prdma_cm_id *listener, enum ibv_qp_type type)
{
	return type != 0 && (id_qp_type(listener) == type || id_qp_type(listener) == 0);
}

/*
 * The native API is more helpful than Linux: it cuts READ depths to what was offered, answers a
 * DREQ by itself, and refuses calls that would do nothing. A librdmacm program will move on to
 * Linux, so it gets none of that.
 */
static inline bool
id_acts_as_linux(const struct prdma_cm_id *id)
{
	return id->channel->serves_librdmacm;
}

/* For a time that a peer chooses. */
static inline uint64_t
cm_bounded_wait(unsigned int exponent)
{
	exponent = RTE_MAX(exponent, (unsigned int)CM_SHORTEST_WAIT);
	return prdma_timeout_ns(RTE_MIN(exponent, (unsigned int)CM_LONGEST_WAIT));
}

/* An ACK timeout of 0 is none at all, and so says nothing of how long a packet lives. */
static inline uint64_t
cm_time_wait(uint8_t ack_timeout)
{
	return cm_bounded_wait(ack_timeout != 0 ? ack_timeout : CM_DEFAULT_ACK_TIMEOUT);
}

/* service.c */
/* The CM of a device whose services are locked; or NULL, with the reason recorded. */
struct cm *cm_of(struct prdma_device *dev);
/* Locks the services of an id that may be NULL, unless it returns NULL. */
struct cm *cm_lock(struct prdma_cm_id *id, const char *caller);
uint32_t cm_random(struct cm *cm);
void cm_prepare(struct umad_packet *packet, uint16_t attribute, __be64 tid);

/* For the exchange that such a message begins. */
static inline __be64
cm_new_tid(uint16_t attribute, uint32_t our_id)
{
	return htobe64((uint64_t)attribute << 32 | our_id);
}

/* Starts the answer to a message, which is sent by cm_answer() and not kept. */
void cm_prepare_answer(struct umad_packet *packet, uint16_t attribute, const struct cm_message *to);
void cm_answer(const struct cm_message *to, const struct umad_packet *packet);

/* connection.c */
struct cm_connection *connection_create(struct cm *cm, struct prdma_cm_id *id);
/* An orphan with an id that another process chose; or NULL if that is in use, or memory is short.
 */
struct cm_connection *connection_inherit(struct cm *cm, uint32_t our_id);
void connection_free(struct cm_connection *connection);
/* Parts a connection from its id. */
void connection_orphan(struct cm_connection *connection);
/* The one that a message names, if it is from that one's peer. */
struct cm_connection *connection_named(const struct cm_message *message, unsigned int field);
/* The one that the sender of a message began, with the id that it gives as its own. */
struct cm_connection *connection_begun_by(const struct cm_message *message);
void connection_note_request(struct cm_connection *connection, const struct cm_message *message);
/* Returns false, and ends the older one, if another connection has that QP of the peer's. */
bool connection_claim_qp(struct cm_connection *connection, uint32_t peer_qpn);
/* Starts the next message, with both ids in it. */
uint8_t *connection_compose(struct cm_connection *connection, uint16_t attribute,
			    bool new_exchange);
/* Enters a state, with the timer that it needs. */
void connection_enter(struct cm_connection *connection, enum connection_state state);
const char *connection_state_name(enum connection_state state);

/* sending.c */
/* Sends what was composed, and enters a state. */
void connection_send(struct cm_connection *connection, enum connection_state state);
void connection_resend(struct cm_connection *connection);
/* These two take a message that is still unsent out of its queue: to the port, or to nowhere. */
void connection_flush(struct cm_connection *connection);
void connection_withdraw(struct cm_connection *connection);
/* Sets the time of the next retry. */
void connection_await_answer(struct cm_connection *connection, uint64_t timeout);
/* For the timer of one that awaits an answer. */
void connection_repeat(struct cm_connection *connection);
/* Polls until the ports have every message, or nothing has moved for that long. */
void cm_drain(struct cm *cm, uint64_t patience);

/* active.c */
void cm_take_rep(const struct cm_message *message);
void cm_take_mra(const struct cm_message *message);
/* Asks again if a REJ only wants a smaller MTU. */
bool cm_retry_with_mtu(struct cm_connection *connection, const struct cm_message *rej);
/* Asks again later if a REJ finds no listener, and the id is librdmacm's. */
bool cm_retry_for_listener(struct cm_connection *connection, const struct cm_message *rej);
int cm_establish(struct prdma_cm_id *id);
/* Checks what connecting and accepting share, and settles the QP's number and depths. */
int cm_read_param(struct prdma_cm_id *id, const struct rdma_conn_param *given, uint32_t room,
		  struct rdma_conn_param *param);
void cm_put_ip_header(uint8_t *header, const struct prdma_cm_id *id,
		      const struct rdma_conn_param *param);

/* passive.c */
void cm_take_req(const struct cm_message *message);
void cm_take_rtu(const struct cm_message *message);
void cm_note_established(struct cm_connection *connection);
void cm_send_mra(const struct cm_connection *connection, const struct cm_message *to,
		 enum cm_subject about);
/* Who listens for a request whose private data starts at "header", or NULL. */
struct prdma_cm_id *cm_listener_for(const struct cm_message *message, const uint8_t *header);
/* The id and connection of a new request; or NULL, and a count, if there is no room. */
struct prdma_cm_id *cm_admit(struct prdma_cm_id *listener, const struct cm_message *message,
			     const uint8_t *header);

/* ending.c */
void cm_take_rej(const struct cm_message *message);
void cm_take_dreq(const struct cm_message *message);
void cm_take_drep(const struct cm_message *message);
void cm_write_reason(uint8_t *rej, enum cm_subject about, uint16_t reason, __be64 node_guid);
void cm_refuse(const struct cm_message *message, enum cm_subject about, uint16_t reason);
/* Sends a REJ, and parts the connection from its id. */
void cm_reject(struct cm_connection *connection, uint16_t reason, const void *data, uint8_t length);
/* The program's refusal, which fails unless the connection is being made. */
int id_reject(struct prdma_cm_id *id, uint16_t reason, const void *data, uint8_t length);
/* What follows an accept that fails. The reason for that stays the last error. */
void id_fail_accept(struct prdma_cm_id *id);
void cm_end_stale(struct cm_connection *connection);
/* Its peer's process has ended. */
void cm_lose_peer(struct cm_connection *connection);
void cm_give_up(struct cm_connection *connection);
/* For an id that is being destroyed. */
void cm_hang_up(struct cm_connection *connection);
/* Ends an id's part in a connection, and tells the program. */
void cm_close(struct prdma_cm_id *id, enum rdma_cm_event_type type, int status, const char *reason);

/* sidr.c */
int sidr_connect(struct cm *cm, struct prdma_cm_id *id, const struct rdma_conn_param *given);
int sidr_accept(struct prdma_cm_id *id, const struct rdma_conn_param *given);
void sidr_answer(struct cm_connection *connection, enum sidr_status status, const void *data,
		 uint8_t length);
void cm_take_sidr_req(const struct cm_message *message);
void cm_take_sidr_rep(const struct cm_message *message);

/* id.c */
struct prdma_cm_id *id_create(struct prdma_cm_channel *channel, enum rdma_port_space ps,
			      const struct prdma_cm_id *listener);
/* Lets go of all that an id has outside itself. */
void id_release(struct cm *cm, struct prdma_cm_id *id);
void id_leave_listener(struct prdma_cm_id *id);
int id_refuse(const struct prdma_cm_id *id, const char *action, const char *needed);

/* 0, or a refusal that says what the id must be for "action". */
static inline int
id_check(const struct prdma_cm_id *id, bool ready, const char *action, const char *needed)
{
	if (ready)
		return 0;
	id_refuse(id, action, needed);
	return -EINVAL;
}

/* address.c */
int cm_read_address(const struct prdma_cm_id *id, const struct sockaddr *given,
		    struct cm_address *address);
void cm_write_address(const struct cm_address *address, struct sockaddr_storage *to);
void id_stop_resolving(struct prdma_cm_id *id);

/* binding.c */
struct prdma_cm_id *cm_find_listener(struct cm *cm, enum rdma_port_space ps,
				     const struct cm_address *address);
/* Gives an id its source, with a free port in place of 0. */
int id_take_port(struct cm *cm, struct prdma_cm_id *id, const struct cm_address *address);
/* Has its port on another address from now on, unless that is taken. It leaves the source. */
bool id_move_port(struct cm *cm, struct prdma_cm_id *id, const union ibv_gid *gid);
int id_take_port_to_listen(struct cm *cm, struct prdma_cm_id *id);
/* REUSE_ADDRESS or FAMILY_ONLY. */
int id_set_port_option(struct prdma_cm_id *id, enum prdma_cm_option option, bool on);
void id_unbind(struct cm *cm, struct prdma_cm_id *id);

/* kernel.c */
bool kernel_binds_ipv6_only(void);
/* The first and the last. It leaves them if the kernel does not say. */
void kernel_read_port_range(unsigned int range[2]);
bool kernel_allows_port(uint16_t port);
bool kernel_has_address(const struct cm_address *address);
bool kernel_has_route_to(const struct cm_address *address);

/* event.c */
void cm_queue_event(struct prdma_cm_id *id, struct cm_event *event, enum rdma_cm_event_type type,
		    int status);
int id_write_event(struct prdma_cm_id *id, enum rdma_cm_event_type type, int status,
		   uint64_t argument);
void cm_discard_event(struct cm_event *event);
void id_discard_events(struct prdma_cm_id *id);
/* Before an address is resolved again: keeps the last outcome, if it is unread. */
int id_keep_address_event(struct prdma_cm_id *id);

static inline void
id_raise(struct prdma_cm_id *id, enum event_slot slot, enum rdma_cm_event_type type, int status)
{
	cm_queue_event(id, &id->events[slot], type, status);
}

/* qp.c */
/* The id's QP, unless it has none or the program has destroyed it. */
struct prdma_qp *id_qp(struct prdma_cm_id *id);
void id_forget_qp(struct prdma_cm_id *id);
int id_ready_qp(struct prdma_cm_id *id);
void id_flush_qp(struct prdma_cm_id *id);

/* sharing.c */
/* The sender or the recipient of a request, from its GID and its place in the IP header. */
union ibv_gid cm_address_meant(const struct cm_message *message, const union ibv_gid *in_packet,
			       const uint8_t *in_header);
/* For a process that is exiting: tells the peers, and not the program. */
void cm_hang_up_all(struct prdma_device *dev);

/* teardown.c */
/* Makes the record suit the connection's state. */
void connection_record_teardown(struct cm_connection *connection);
void connection_erase_teardown(struct cm_connection *connection);

/* multicast.c */
void id_leave_groups(struct prdma_cm_id *id);
/* The one that was joined with that context: librdmacm may join a group more than once. */
void id_leave_group(struct prdma_cm_id *id, const void *context);

#endif /* PRDMA_CM_CM_H */
