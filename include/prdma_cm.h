/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_CM_H
#define PRDMA_CM_H

/**
 * @file
 * The connection manager: connecting by IP address and port, to prdma or to any RoCE host.
 *
 * Each call behaves as the manual page of the rdma_ call of the same name says, but none blocks.
 * Progress is made by polling each port's first lane, and told by events on a channel.
 */

#include <rdma/rdma_cma.h>

#include <prdma_stats.h>

#ifdef __cplusplus
extern "C" {
#endif

struct prdma_cm_channel;
struct prdma_cm_id;

/** The most private data of a connect. In each message, what arrives is padded with zeros. */
#define PRDMA_CM_CONNECT_DATA 56
/** That of an accept. */
#define PRDMA_CM_ACCEPT_DATA 196
/** That of a reject. */
#define PRDMA_CM_REJECT_DATA 148
/** That of a connect in RDMA_PS_UDP. */
#define PRDMA_CM_UD_CONNECT_DATA 180
/** That of an accept or a reject in RDMA_PS_UDP. */
#define PRDMA_CM_UD_ANSWER_DATA 136

/** The status of a REJECTED event. A peer may give others. */
enum prdma_cm_reject_reason {
	PRDMA_CM_REJECT_NO_RESOURCES = 3,
	PRDMA_CM_REJECT_TIMEOUT = 4,
	PRDMA_CM_REJECT_UNSUPPORTED = 5,
	PRDMA_CM_REJECT_UNKNOWN_ID = 6,
	PRDMA_CM_REJECT_NO_LISTENER = 8,
	PRDMA_CM_REJECT_TRANSPORT = 9,
	PRDMA_CM_REJECT_STALE = 10,
	PRDMA_CM_REJECT_GID = 12,
	PRDMA_CM_REJECT_MTU = 26,
	PRDMA_CM_REJECT_BY_PROGRAM = 28,
	PRDMA_CM_REJECT_ECE = 35,
};

/** Makes a queue for the events of ids. It gives EOPNOTSUPP on a device made with "mad=0". */
PRDMA_API struct prdma_cm_channel *prdma_cm_create_channel(struct prdma_context *ctx);

/** Destroys a channel, or gives -EBUSY while an id uses it. */
PRDMA_API int prdma_cm_destroy_channel(struct prdma_cm_channel *channel);

/**
 * A descriptor that is readable while an event waits, or a negative errno. Each new event is an
 * edge for EPOLLET. Poll it, but neither read nor close it. Until it is first asked for, events
 * cost no system call.
 */
PRDMA_API int prdma_cm_channel_fd(struct prdma_cm_channel *channel);

/** What has happened to an id, as in struct rdma_cm_event. */
struct prdma_cm_event {
	enum rdma_cm_event_type event;
	int status; /**< 0, a negative errno, or the peer's reason for a refusal. */
	struct prdma_cm_id *id;
	struct prdma_cm_id *listen_id; /**< Of a CONNECT_REQUEST, whose id is new. */
	void *context;		       /**< The id's; or for MULTICAST_JOIN, the group's. */
	/** Its private_data points into this struct. "ud" is for ids of RDMA_PS_UDP. */
	union {
		struct rdma_conn_param conn;
		struct rdma_ud_param ud;
	} param;
	uint8_t private_data[PRDMA_CM_ACCEPT_DATA];
	char reason[PRDMA_CAUSE_SIZE]; /**< For an event that ends something, why, in one line. */
};

/**
 * Takes the next event. It needs no acknowledgement, and destroying an id discards its events.
 *
 * An id that has a QP gets ESTABLISHED in place of CONNECT_RESPONSE: this call readies the QP.
 *
 * @param size
 *   sizeof(*event)
 * @return
 *   0, or -EAGAIN if there is none.
 */
PRDMA_API int prdma_cm_get_event(struct prdma_cm_channel *channel, struct prdma_cm_event *event,
				 size_t size);

/** An event's name, such as "ESTABLISHED". */
PRDMA_API const char *prdma_cm_event_str(enum rdma_cm_event_type event);

/**
 * Makes an id. RDMA_PS_TCP connects RC QPs, and RDMA_PS_UDP finds a peer's UD QP. RDMA_PS_IB does
 * either, for the type of QP that PRDMA_CM_QP_TYPE gives.
 */
PRDMA_API struct prdma_cm_id *prdma_cm_create_id(struct prdma_cm_channel *channel,
						 enum rdma_port_space ps, void *context);

/** Destroys an id, but not its QP. It disconnects or rejects as need be, and leaves its groups. */
PRDMA_API int prdma_cm_destroy_id(struct prdma_cm_id *id);

/** Moves an id and its events to another channel of the same context. */
PRDMA_API int prdma_cm_migrate_id(struct prdma_cm_id *id, struct prdma_cm_channel *channel);

/** The program's pointer in an id. A new connection starts with its listener's. */
PRDMA_API void *prdma_cm_context(struct prdma_cm_id *id);

/** Replaces the pointer that prdma_cm_context() and later events give. */
PRDMA_API void prdma_cm_set_context(struct prdma_cm_id *id, void *context);

/** A new connection inherits these from its listener, but takes the last five from its peer. */
enum prdma_cm_option {
	PRDMA_CM_REUSE_ADDRESS, /**< 1 shares a port with others that do, unless one listens. */
	PRDMA_CM_FAMILY_ONLY,	/**< 1 keeps an IPv6 wildcard from taking IPv4. */
	PRDMA_CM_MIN_RNR_TIMER, /**< The QP's. As in Linux it is 0, which is the longest: 655 ms. */
	PRDMA_CM_TOS,
	PRDMA_CM_ACK_TIMEOUT, /**< The QP's timeout: 17, for 537 ms. Set, it beats the peer's. */
	PRDMA_CM_RESPONSE_TIMEOUT, /**< For each CM message, in the same unit: 20, for 4.3 s. */
	PRDMA_CM_RETRIES,	   /**< Of each CM message: 15, which is the most. */
	/**
	 * For an unbound id of RDMA_PS_IB: IBV_QPT_RC, which it is at first, _UC, _UD, _XRC_SEND to
	 * connect or _XRC_RECV to listen. A listener with 0 takes requests of every type.
	 */
	PRDMA_CM_QP_TYPE,
};

/** Sets one of an id's options, or gives -EINVAL for a value out of its range. */
PRDMA_API int prdma_cm_set_option(struct prdma_cm_id *id, enum prdma_cm_option option,
				  unsigned int value);

/** Binds an id to an address of the device's, or a wildcard. A port of 0 takes a free one. */
PRDMA_API int prdma_cm_bind_addr(struct prdma_cm_id *id, const struct sockaddr *address);

/**
 * Takes requests for the id's address and port. Each gives CONNECT_REQUEST, with a new id.
 *
 * @param backlog
 *   How many requests may wait untaken: at most 1024, which 0 means too. Further ones are not
 *   answered, so their senders try again.
 */
PRDMA_API int prdma_cm_listen(struct prdma_cm_id *id, unsigned int backlog);

/**
 * Chooses a source address, unless @p source or a bind has, and asks for the next hop.
 * ADDR_RESOLVED or ADDR_ERROR follows.
 *
 * @return
 *   0, or at once -ENETUNREACH if there is no route.
 */
PRDMA_API int prdma_cm_resolve_addr(struct prdma_cm_id *id, const struct sockaddr *source,
				    const struct sockaddr *destination, unsigned int timeout_ms);

/** RoCE has nothing to ask, so ROUTE_RESOLVED follows at once, and connecting does not need it. */
PRDMA_API int prdma_cm_resolve_route(struct prdma_cm_id *id);

/**
 * Makes a QP whose states the id looks after, ready for receives to be posted. The type in @p attr
 * may be 0 for the id's. Destroy it with prdma_destroy_qp(), before or after the id.
 */
PRDMA_API struct prdma_qp *prdma_cm_create_qp(struct prdma_cm_id *id, struct prdma_pd *pd,
					      struct prdma_qp_init_attr *attr);

/**
 * Asks the resolved peer for a connection. An event tells how that ends.
 *
 * An id without a QP of its own names one in param->qp_num. With one, @p param may be NULL for READ
 * depths of 16, which RDMA NICs take, and 7 retries of both kinds. RDMA_MAX_RESP_RES and
 * RDMA_MAX_INIT_DEPTH mean 16 too; a number may be up to the device's max_qp_rd_atom.
 */
PRDMA_API int prdma_cm_connect(struct prdma_cm_id *id, const struct rdma_conn_param *param);

/**
 * Accepts a CONNECT_REQUEST. READ depths are cut to what the peer offered, and with a NULL @p param
 * are just those. If that fails, the request is rejected and the id's QP flushed.
 */
PRDMA_API int prdma_cm_accept(struct prdma_cm_id *id, const struct rdma_conn_param *param);

/**
 * Refuses a CONNECT_REQUEST or a CONNECT_RESPONSE, or takes back a connect or an accept that has no
 * answer yet. The id is still to be destroyed.
 */
PRDMA_API int prdma_cm_reject(struct prdma_cm_id *id, const void *private_data, uint8_t length);

/** The same, with PRDMA_CM_REJECT_ECE for the reason. */
PRDMA_API int prdma_cm_reject_ece(struct prdma_cm_id *id, const void *private_data, uint8_t length);

/**
 * Sets the options of enhanced connection establishment (ECE) that the id's connect or accept will
 * carry. They mean nothing to the QP. The vendor_id has 24 bits, and the comp_mask must be 0.
 */
PRDMA_API int prdma_cm_set_local_ece(struct prdma_cm_id *id, const struct ibv_ece *ece);

/** Reads those of the peer's request or response. All is 0 until that comes, or if it has none. */
PRDMA_API int prdma_cm_get_remote_ece(struct prdma_cm_id *id, struct ibv_ece *ece);

/**
 * Ends a connection, and flushes the id's QP. Both ends get DISCONNECTED, and later TIMEWAIT_EXIT.
 */
PRDMA_API int prdma_cm_disconnect(struct prdma_cm_id *id);

/** For a QP that the program moves itself: fills in what attr->qp_state (INIT to RTS) needs. */
PRDMA_API int prdma_cm_init_qp_attr(struct prdma_cm_id *id, struct ibv_qp_attr *attr, int *mask);

/** Answers CONNECT_RESPONSE, once such a QP is ready. No further event follows at this end. */
PRDMA_API int prdma_cm_establish(struct prdma_cm_id *id);

/** Says that data has come on an accepted connection, so that ESTABLISHED need not wait. */
PRDMA_API int prdma_cm_notify(struct prdma_cm_id *id);

/**
 * Joins a group, and attaches the id's QP if it has one and not @p send_only. MULTICAST_JOIN says
 * how to send.
 */
PRDMA_API int prdma_cm_join_multicast(struct prdma_cm_id *id, const struct sockaddr *group,
				      int send_only, void *context);

/** Leaves a group, and detaches the id's QP if joining attached it. */
PRDMA_API int prdma_cm_leave_multicast(struct prdma_cm_id *id, const struct sockaddr *group);

/** An id's two ends, and the path between them. What is not known yet is 0. */
struct prdma_cm_route {
	struct sockaddr_storage source;
	struct sockaddr_storage destination;
	uint8_t port_num; /**< 0 for an id that is bound to a wildcard or to nothing. */
	struct ibv_ah_attr ah_attr;
	union ibv_gid sgid;
	enum ibv_mtu path_mtu;
};

/**
 * Reads an id's addresses and path.
 *
 * @param size
 *   sizeof(*route)
 */
PRDMA_API int prdma_cm_query_route(struct prdma_cm_id *id, struct prdma_cm_route *route,
				   size_t size);

/**
 * Reads the counters of a device's connection manager, as prdma_query_port_stats() does a port's.
 */
PRDMA_API int prdma_query_cm_stats(struct prdma_device *dev, struct prdma_stat *stats,
				   unsigned int room);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_CM_H */
