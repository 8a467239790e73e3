/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_COMMON_ENDPOINT_H
#define APPS_COMMON_ENDPOINT_H

/* A queue pair with a context, a protection domain and a completion queue of its own. */

#include <prdma.h>

#define ENDPOINT_PORT 1
#define ENDPOINT_SEND_DEPTH 512
#define ENDPOINT_RECV_DEPTH 256
#define ENDPOINT_INLINE_SIZE 64
#define ENDPOINT_MBUF_SEGMENTS 256
#define ENDPOINT_RNR_TIMER 12 /* 0.64 ms */
#define ENDPOINT_ACCESS                                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)

struct endpoint {
	struct prdma_device *dev;
	struct prdma_context *ctx;
	struct prdma_pd *pd;
	struct prdma_cq *cq;
	struct prdma_qp *qp;
	unsigned int lane;
	enum ibv_qp_type type;
	uint32_t qkey;	     /* for UD, at both ends */
	struct prdma_ah *ah; /* a UD QP's way to its peer, once it is connected */
	uint32_t peer_qp_num;
};

/* What one end must know of the other. */
struct endpoint_address {
	union ibv_gid gid;
	uint32_t qp_num;
	uint32_t psn; /* of the first packet that it sends */
};

/* The QP attributes of the same names. */
struct connection_options {
	enum ibv_mtu path_mtu; /* 0 for the port's */
	uint8_t sgid_index;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t rd_atomic; /* both depths; 0 for the most that the device has */
};

#define CONNECTION_OPTIONS(ack_timeout) \
	((struct connection_options){.timeout = (ack_timeout), .retry_cnt = 7, .rnr_retry = 7})

/* A negative lane leaves the choice to the device, and a NULL owner stands for this task. */
int endpoint_open(struct endpoint *ep, struct prdma_device *dev, int lane, const char *owner);

/* That makes an RC QP. This takes the comp_mask, type, lane, number and any max_recv_wr of "wish".
 */
int endpoint_open_as(struct endpoint *ep, struct prdma_device *dev,
		     const struct prdma_qp_init_attr *wish, const char *owner);

/* Does nothing to an endpoint that is zeroed or already closed. */
void endpoint_close(struct endpoint *ep);

/* Takes the QP from RESET to INIT. */
int endpoint_prepare(struct endpoint *ep);

/* Takes the QP from RESET to RTS. */
int endpoint_connect(struct endpoint *ep, uint32_t psn, const struct endpoint_address *peer,
		     const struct connection_options *options);

/* Connects two endpoints of this process to each other, by the same GID index on both. */
int endpoint_connect_pair(struct endpoint *a, struct endpoint *b, uint32_t psn,
			  const struct connection_options *options);

enum ibv_qp_state endpoint_state(const struct endpoint *ep);

/* For ERR and RESET, which take no other attributes. */
int endpoint_set_state(struct endpoint *ep, enum ibv_qp_state state);

/* Takes back the posted receives of a connected QP that has nothing in flight. */
int endpoint_cancel_receives(struct endpoint *ep);

void endpoint_discard_completions(struct endpoint *ep);

/* Records a failed completion as the thread's failure, with the QP's own account of it. */
int endpoint_fail(struct endpoint *ep, enum ibv_wc_status status);

#endif /* APPS_COMMON_ENDPOINT_H */
