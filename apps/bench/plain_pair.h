/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_BENCH_PLAIN_PAIR_H
#define APPS_BENCH_PLAIN_PAIR_H

/* Two processes and their QPs, with libibverbs alone. Any failure ends both processes. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <infiniband/verbs.h>

#define PLAIN_BUFFER_SIZE 4096
#define PLAIN_QUEUE_DEPTH 64
#define PLAIN_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

enum plain_kind {
	PLAIN_RC,
	PLAIN_SRQ, /* RC, with an SRQ of its own */
	PLAIN_UD,
};

struct plain_address {
	union ibv_gid gid;
	uint64_t buffer;
	uint32_t rkey, qp_num;
};

/* One end of a connection. It has its registered buffer to itself. */
struct plain_qp {
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct ibv_ah *ah; /* Only with UD. */
	void *buffer;
	struct plain_address local, remote;
};

/* Forks, before the device is opened. Returns true in the child. */
bool peer_fork(void);

/* Moves the caller to the first or the last of its CPUs. */
void peer_pin(bool to_last);

/* Over a socket pair between the two. */
void peer_write(const void *data, size_t size);
void peer_read(void *data, size_t size);

/* The child stays until the parent has called this too, and then exits. */
void peer_finish(void);

/* Opens prdma0 at the first call. */
struct ibv_pd *plain_pd(void);

/* For so many QPs. One that sleeps has a completion channel. */
struct ibv_cq *plain_cq_create(unsigned int qps, bool sleeps);

/* Spins or sleeps until the next completion, which must be a success. */
struct ibv_wc plain_cq_wait(struct ibv_cq *cq);

/* From "rc", "srq" or "ud". */
enum plain_kind plain_kind_named(const char *name);

void plain_qp_create(struct plain_qp *end, enum plain_kind kind, struct ibv_cq *cq);

/* Of a PLAIN_RC QP. Its CQ and the CQ's channel go too. */
void plain_qp_destroy(struct plain_qp *end);

void plain_qp_connect(struct plain_qp *end, const struct plain_address *remote);

/* With the QP that the other process gives to the same call. On return, both are ready. */
void plain_qp_connect_to_peer(struct plain_qp *end);

/* The data lie in the QP's buffer. A WRITE or READ goes to the start of the remote one. */
void plain_qp_post(struct plain_qp *end, enum ibv_wr_opcode opcode, void *data, uint32_t size);

/* Its wr_id is the address of the data. A GRH goes to the end of the buffer. */
void plain_qp_post_recv(struct plain_qp *end, void *data, uint32_t size);

#endif /* APPS_BENCH_PLAIN_PAIR_H */
