/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_VERBS_H
#define PRDMA_VERBS_H

/**
 * @file
 * Contexts, PDs, CQs and QPs. Each verb behaves as the manual page of the ibv_ call of the same
 * name says.
 *
 * Destroying an object that another still uses gives -EBUSY and changes nothing. Passing a limit
 * on the number of objects gives ENOSPC, and a verb that the driver lacks EOPNOTSUPP.
 */

#include <prdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

struct prdma_context;
struct prdma_pd;
struct prdma_mr;
struct prdma_cq;
struct prdma_qp;
struct prdma_srq;
struct prdma_ah;
struct prdma_mw;
struct prdma_xrcd;
struct prdma_dm;
struct prdma_comp_channel;

/**
 * Opens a device. The context keeps the device referenced.
 *
 * @param component
 *   The name to list as the owner of the context and of all made in it, or NULL for the name and
 *   pid of the creating task.
 */
PRDMA_API struct prdma_context *prdma_open_device(struct prdma_device *dev, const char *component);

/** Closes a context. Each object left in it is logged with its owner, and destroyed. */
PRDMA_API int prdma_close_device(struct prdma_context *ctx);

/** The device that a context was opened on. It takes no reference. */
PRDMA_API struct prdma_device *prdma_context_device(const struct prdma_context *ctx);

/** Makes a protection domain: a QP can use only the keys of its own. */
PRDMA_API struct prdma_pd *prdma_alloc_pd(struct prdma_context *ctx);

/** Destroys a protection domain, or gives -EBUSY while anything is in it. */
PRDMA_API int prdma_dealloc_pd(struct prdma_pd *pd);

/** The optional members of struct prdma_cq_init_attr. */
enum prdma_cq_init_mask {
	PRDMA_CQ_INIT_CHANNEL = 1 << 0,
	PRDMA_CQ_INIT_TIMESTAMPS = 1 << 1, /**< Keep them for prdma_poll_cq_timestamps(). */
};

/** What a CQ is made with. */
struct prdma_cq_init_attr {
	uint32_t comp_mask; /**< Bits of enum prdma_cq_init_mask. */
	uint32_t cqe;	    /**< The least number of completions to hold. */
	void *cq_context;
	struct prdma_comp_channel *channel; /**< With PRDMA_CQ_INIT_CHANNEL. */
};

/** Makes a completion queue. Size it for all that may be posted: one that overruns fails. */
PRDMA_API struct prdma_cq *prdma_create_cq(struct prdma_context *ctx,
					   const struct prdma_cq_init_attr *attr);

/** Destroys a CQ, or gives -EBUSY while a QP or an SRQ uses it. */
PRDMA_API int prdma_destroy_cq(struct prdma_cq *cq);

/** Resizes a CQ. It keeps the completions that wait, and so refuses a size too small for them. */
PRDMA_API int prdma_resize_cq(struct prdma_cq *cq, uint32_t cqe);

/** How many completions the CQ holds. */
PRDMA_API uint32_t prdma_cq_size(const struct prdma_cq *cq);

/** The cq_context that the CQ was made with. */
PRDMA_API void *prdma_cq_context(const struct prdma_cq *cq);

/**
 * Takes up to @p room completions. It does not run a lane.
 *
 * @return
 *   How many were taken; or -EOVERFLOW once a CQ that overran has given all that it held.
 */
PRDMA_API int prdma_poll_cq(struct prdma_cq *cq, int room, struct ibv_wc *wc);

/**
 * prdma_poll_cq(), with the time of the poll in which each completion came about, on
 * prdma_query_clock()'s clock.
 */
PRDMA_API int prdma_poll_cq_timestamps(struct prdma_cq *cq, int room, struct ibv_wc *wc,
				       uint64_t *ns);

/** The optional members of struct prdma_qp_init_attr. */
enum prdma_qp_init_mask {
	PRDMA_QP_INIT_LANE = 1 << 0,
	PRDMA_QP_INIT_SRQ = 1 << 1,
	PRDMA_QP_INIT_XRCD = 1 << 2,
	PRDMA_QP_INIT_SPECIAL = 1 << 3,
	PRDMA_QP_INIT_QP_NUM = 1 << 4,
	/**
	 * For WRITEs with immediate data on RC and UC: the program posts no receives. The queue is
	 * always full of empty ones, whose wr_id is 0, and each comes back when its completion is
	 * polled. The error state flushes just one, so give the CQ room for max_recv_wr + 1.
	 */
	PRDMA_QP_INIT_REFILL = 1 << 5,
	/**
	 * The same on RC, UC and UD, and each SEND arrives as an mbuf: see prdma_wc_mbuf().
	 * max_recv_sge is the most packets that a SEND may have, up to 65535; 0 asks for
	 * PRDMA_MAX_MBUF_SEGMENTS.
	 */
	PRDMA_QP_INIT_MBUFS = 1 << 6,
};

/** What a QP is made with. */
struct prdma_qp_init_attr {
	uint32_t comp_mask; /**< Bits of enum prdma_qp_init_mask. */
	enum ibv_qp_type qp_type;
	struct prdma_cq *send_cq;
	struct prdma_cq *recv_cq;
	struct ibv_qp_cap cap; /**< What is wanted; on return, what was given. */
	int sq_sig_all;
	void *qp_context;
	/**
	 * With PRDMA_QP_INIT_LANE. Without, QPs are spread over the lanes of their port, so on a
	 * device with several ports prdma_qp_lane() holds only from INIT on.
	 */
	uint32_t lane;
	struct prdma_srq *srq;	 /**< With PRDMA_QP_INIT_SRQ, for RC, UC and UD. */
	struct prdma_xrcd *xrcd; /**< With PRDMA_QP_INIT_XRCD, which XRC_RECV needs. */
	/**
	 * With PRDMA_QP_INIT_SPECIAL, a UD QP becomes QP 0 or QP 1 of a port. RoCE has no QP 0 on
	 * the wire, so that one reaches only its own port.
	 */
	uint8_t special_port;
	uint8_t special_qp_num;
	/**
	 * With PRDMA_QP_INIT_QP_NUM, its number, from 2 to 0xfffffe. One that is in use gives
	 * EEXIST, and a device that shares its numbers with other processes EOPNOTSUPP.
	 */
	uint32_t qp_num;
};

/**
 * Makes a queue pair, in RESET.
 *
 * An XRC_SEND QP needs no recv_cq. An XRC_RECV QP needs no CQ at all, and @p pd may be NULL.
 */
PRDMA_API struct prdma_qp *prdma_create_qp(struct prdma_pd *pd, struct prdma_qp_init_attr *attr);

/** Destroys a QP. Completions that are already in a CQ stay there, as they do after a reset. */
PRDMA_API int prdma_destroy_qp(struct prdma_qp *qp);

/**
 * Changes a QP's state or attributes: all that @p mask names, or on failure none.
 *
 * The peer is ah_attr.grh.dgid, with is_global set. Its Ethernet address is resolved in the
 * background, so the call does not wait for the network.
 *
 * IBV_QP_RATE_LIMIT may go with any change to RTR or RTS, RTS to RTS included. It holds the QP's
 * frames, READ responses too, to rate_limit kb/s; 0 lifts the limit.
 */
PRDMA_API int prdma_modify_qp(struct prdma_qp *qp, const struct ibv_qp_attr *attr, int mask);

/** What prdma_connect_qp() needs to know. Each member that is left 0 has a default. */
struct prdma_connect_attr {
	uint32_t comp_mask;   /**< 0. */
	uint32_t dest_qp_num; /**< The peer's QP. */
	const char *peer;     /**< Its IPv4 or IPv6 address. A UD QP has none. */
	uint32_t path_mtu;    /**< In bytes; by default the port's. */
	uint32_t rq_psn;      /**< The first PSN that the peer sends. */
	uint32_t sq_psn;
	uint32_t access;  /**< The IBV_ACCESS_REMOTE_ bits of what the peer may do. */
	uint32_t qkey;	  /**< For UD. */
	uint8_t port_num; /**< By default, that of the QP's lane. */
};

/**
 * Takes an RC, UC or UD QP from RESET to RTS, for a peer whose settings are known beforehand. On
 * failure the QP is in RESET again. Nothing is exchanged with the peer.
 *
 * It sends from the address that the port's routes choose. RC gets a timeout of 67 ms, 7 retries,
 * RNR retries without end, an RNR delay of 0.64 ms, and room for 16 READs and atomics each way.
 */
PRDMA_API int prdma_connect_qp(struct prdma_qp *qp, const struct prdma_connect_attr *attr);

/** Reads every attribute, with the present state and PSNs. */
PRDMA_API int prdma_query_qp(struct prdma_qp *qp, struct ibv_qp_attr *attr);

/** The number by which peers name the QP. */
PRDMA_API uint32_t prdma_qp_num(const struct prdma_qp *qp);

/** The lane that must be polled for the QP to move. */
PRDMA_API unsigned int prdma_qp_lane(const struct prdma_qp *qp);

/** The qp_context that the QP was made with. */
PRDMA_API void *prdma_qp_context(const struct prdma_qp *qp);

/** Room for any text of prdma_qp_error_cause(), with its NUL. */
#define PRDMA_CAUSE_SIZE 256

/**
 * Says in one line why a QP entered the ERR or SQE state. Leaving it forgets the cause.
 *
 * @return
 *   The length of the whole text, as snprintf() counts it: 0 if the QP has not failed.
 */
PRDMA_API int prdma_qp_error_cause(struct prdma_qp *qp, char *text, size_t size);

/**
 * Queues a list of requests, which the QP's lane sends when it is next polled.
 *
 * @param bad_wr
 *   On failure, the first request that was not queued. May be NULL.
 * @return
 *   0, -ENOMEM when the queue is full until its CQ is polled, or -EINVAL.
 */
PRDMA_API int prdma_post_send(struct prdma_qp *qp, struct ibv_send_wr *wr,
			      struct ibv_send_wr **bad_wr);

/** Queues a list of receives. Fails as prdma_post_send() does. */
PRDMA_API int prdma_post_recv(struct prdma_qp *qp, struct ibv_recv_wr *wr,
			      struct ibv_recv_wr **bad_wr);

/** A state's name, such as "RTS". */
PRDMA_API const char *prdma_qp_state_str(enum ibv_qp_state state);

/** A QP type's name, such as "RC". */
PRDMA_API const char *prdma_qp_type_str(enum ibv_qp_type type);

/** A status as its enumerator spells it, such as "RETRY_EXC_ERR". */
PRDMA_API const char *prdma_wc_status_str(enum ibv_wc_status status);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_VERBS_H */
