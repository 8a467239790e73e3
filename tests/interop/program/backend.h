/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_BACKEND_H
#define INTEROP_BACKEND_H

/**
 * @file
 * The verbs that the cases use, served by libibverbs in one program and by prdma in the other.
 *
 * A process has one device open. A call that is refused fails the case and does not return.
 */

#include <net/ethernet.h>
#include <net/if.h>
#include <stdbool.h>

#include <infiniband/verbs.h>

#define BACKEND_PORT 1

struct backend_pd;
struct backend_cq;
struct backend_qp;
struct backend_srq;

struct backend_mr {
	void *handle;
	struct ibv_mr *for_wr;
	uint32_t lkey;
	uint32_t rkey;
};

struct backend_mw {
	void *handle;
	struct ibv_mw *for_wr;
	uint32_t rkey;
};

struct backend_ah {
	void *handle;
	struct ibv_ah *for_wr;
};

enum stack {
	STACK_RXE,
	STACK_PRDMA,
};

/** An open device. Each side tells the other its own. */
struct identity {
	enum stack stack;
	union ibv_gid gid;
	uint8_t gid_index;
	struct ether_addr mac;
	char netdev[IF_NAMESIZE];
};

/** Which device to open. */
struct backend_config {
	const char *address; /**< Selects the GID. */
	const char *netdev;  /**< prdma: the interface for net_af_packet. */
	const char *devargs; /**< prdma: all but the port. */
	const char *capture; /**< prdma: the pcap file to write. */
};

extern const enum stack backend_stack;

/** Does the slow work that the processes of all cases can share, before the first is forked. */
void backend_prepare(void);

void backend_open(const struct backend_config *config, struct identity *self);

/** prdma only, in place of opening: sets the variables with which a command makes the device. */
void backend_export(const struct backend_config *config);

/** Called only after a case has passed, with every object destroyed. */
void backend_close(void);

/** Gives the stack a turn. Returns false if it had nothing to do. */
bool backend_progress(void);

/** How far a counter of the port has risen since the device was opened. */
uint64_t backend_counter(const char *name);

/** prdma only: drops these shares of the frames that come and that go. */
void backend_set_loss(double rx_percent, double tx_percent);

typedef void (*backend_watch_t)(void *arg, bool sent, const uint8_t *frame, uint32_t length);

/** prdma only: shows @p watch each frame, or with NULL stops doing so. */
void backend_watch(backend_watch_t watch, void *arg);

struct backend_pd *backend_alloc_pd(void);
void backend_dealloc_pd(struct backend_pd *pd);

struct backend_mr backend_reg_mr(struct backend_pd *pd, void *addr, size_t length,
				 unsigned int access);
void backend_dereg_mr(struct backend_mr mr);

struct backend_mw backend_alloc_mw(struct backend_pd *pd, enum ibv_mw_type type);
void backend_dealloc_mw(struct backend_mw mw);

/** Posts the binding of a window of type 1, and updates its key. */
void backend_bind_mw(struct backend_qp *qp, struct backend_mw *mw, struct ibv_mw_bind *bind);

struct backend_cq *backend_create_cq(uint32_t cqe);
void backend_destroy_cq(struct backend_cq *cq);

/** Takes one completion, if there is one. */
bool backend_poll_cq(struct backend_cq *cq, struct ibv_wc *wc);

struct backend_srq *backend_create_srq(struct backend_pd *pd, uint32_t max_wr, uint32_t max_sge);
void backend_destroy_srq(struct backend_srq *srq);
void backend_post_srq_recv(struct backend_srq *srq, struct ibv_recv_wr *wr);

struct backend_qp_init {
	enum ibv_qp_type type;
	struct backend_cq *send_cq;
	struct backend_cq *recv_cq;
	struct backend_srq *srq; /**< May be NULL. */
	struct ibv_qp_cap cap;
};

struct backend_qp *backend_create_qp(struct backend_pd *pd, const struct backend_qp_init *init);
void backend_destroy_qp(struct backend_qp *qp);
void backend_modify_qp(struct backend_qp *qp, struct ibv_qp_attr *attr, int mask);
uint32_t backend_qp_num(struct backend_qp *qp);
struct ibv_qp_attr backend_query_qp(struct backend_qp *qp);

void backend_post_send(struct backend_qp *qp, struct ibv_send_wr *wr);
void backend_post_recv(struct backend_qp *qp, struct ibv_recv_wr *wr);

struct backend_ah backend_create_ah(struct backend_pd *pd, struct ibv_ah_attr *attr);
void backend_destroy_ah(struct backend_ah ah);
struct ibv_ah_attr backend_ah_attr_from_wc(struct ibv_wc *wc, struct ibv_grh *grh);

void backend_attach_mcast(struct backend_qp *qp, const union ibv_gid *group);
void backend_detach_mcast(struct backend_qp *qp, const union ibv_gid *group);

const char *backend_status_str(enum ibv_wc_status status);

#endif /* INTEROP_BACKEND_H */
