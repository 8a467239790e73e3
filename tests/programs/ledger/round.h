/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_TESTS_LEDGER_ROUND_H
#define PRDMA_TESTS_LEDGER_ROUND_H

/*
 * The traffic of one connection, the same in both directions. Each end marks its last SEND, which
 * comes after SIGUSR1 or after the peer's last.
 */

#include <rdma/rdma_cma.h>

#include "book.h"

#define CHECK(condition) ((condition) ? (void)0 : err(1, "not so: %s; errno", #condition))

enum {
	ROUND_INLINE = 64
};

struct place {
	uint64_t address;
	uint32_t rkey;
};

struct round {
	struct book *book;
	struct place peers_book;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_comp_channel *channel; /* NULL if it spins */
	int signals;

	bool stopping;
	bool posted_last;
	bool heard_last;
	bool disconnected;
};

void round_post_receives(struct round *round);

/* Returns straight after the post of its last SEND, or after any failure. */
void round_run_to_last_post(struct round *round);
/* Returns straight after the last completion that is due, or after any failure. */
void round_run_to_last_completion(struct round *round);

/* Disconnects, and waits for one completion of everything that was posted. */
void round_drain(struct round *round);

#endif /* PRDMA_TESTS_LEDGER_ROUND_H */
