/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_SEQUENCE_H
#define NET_RDMA_TRANSPORT_SEQUENCE_H

/*
 * What the PSNs of a peer's requests show: that a UC stream has gaps, or that an RC sender has
 * started again. Only a connection's first request and those out of place come here.
 */

#include <stdbool.h>
#include <stdint.h>

#include <rte_common.h>

struct net_qp;
struct packet;

/* RC requests that are out of place, with rising PSNs and no progress between them. */
struct duplicate_run {
	uint64_t began_at;
	uint64_t last_at;
	uint32_t expected_psn; /* all through it */
	uint32_t first_psn;
	uint32_t last_psn;
	uint32_t packets;
	uint32_t acks_ignored; /* periods in which it went on, though each duplicate is ACKed */
};

/* Few QPs ever need it, so it comes with the first request that is out of place. */
struct sequence_faults {
	uint64_t lost_at;      /* of the last gap, or the last packet after a restart; or 0 */
	uint32_t lost_psn;     /* where that gap or restart began */
	uint32_t lost_packets; /* in it */
	union {
		struct {
			uint64_t went_back_at;
			uint32_t furthest_psn; /* that was expected before then */
			bool gap_broke_message;
		} uc;
		struct {
			struct duplicate_run run;
			uint32_t stuck_psn; /* that was expected at the restart */
		} rc;
	};
};

struct sequence_watch {
	uint64_t began_at;	 /* when the first request came; 0 until then */
	uint64_t packets_before; /* that the QP had moved by then */
	uint32_t first_psn;
	uint32_t first_digest;		/* on RC; 0 for none */
	struct sequence_faults *faults; /* or NULL */
};

/* Frees what it holds, and leaves it as it was before the first request. */
void sequence_forget(struct sequence_watch *watch);

__rte_cold void sequence_begin(struct net_qp *qp, const struct packet *pkt);

/* For an RC request whose PSN is not the expected one. */
__rte_cold void sequence_note_stray(struct net_qp *qp, const struct packet *pkt);

/* For a UC request that does not follow the last. Returns whether it is to be executed. */
__rte_cold bool sequence_resume(struct net_qp *qp, const struct packet *pkt);

#endif /* NET_RDMA_TRANSPORT_SEQUENCE_H */
