/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_TRANSPORT_RECOVERY_H
#define NET_RDMA_TRANSPORT_RECOVERY_H

/*
 * Timing the path, and what follows from it when the peer is silent. It is at work only on a lane
 * that has lately seen loss, or for a QP that has a flight.
 *
 * A lost NAK, retransmission or last packet leaves both ends waiting for the timeout. So after a
 * few round trips of silence the requester probes: it sends its oldest packet again, and its
 * newest. To a peer that is only slow they are two duplicates. One that has a gap takes the first
 * and answers the second with a NAK. A selective requester sends a query instead.
 */

#include <stdbool.h>
#include <stdint.h>

struct net_qp;

struct recovery {
	/* One packet at a time is timed, and never one that was sent twice. Times are in ns. */
	uint64_t timed_until; /* the PSN after it; 0 for none */
	uint64_t timed_at;
	uint32_t trip; /* smoothed; 0 until anything is known */
	uint32_t jitter;
	bool is_measured;
	uint8_t probes; /* since the peer last acknowledged all that it had been sent then */
	uint8_t backoff;
	bool probe_due;
};

/* One timeout may only mean that the peer had no CPU. */
void recovery_note_loss(struct net_qp *qp, bool may_be_stall);

/* After a turn that sent packets for the first time. */
void recovery_note_sent(struct net_qp *qp);
void recovery_note_trip(struct net_qp *qp, uint64_t sent_at);
void recovery_note_probe(struct net_qp *qp);
void recovery_note_acked(struct net_qp *qp, uint32_t packets);

/* How long a silence calls for the next probe; UINT64_MAX if no more are sent. */
uint64_t recovery_patience(const struct net_qp *qp);

#endif /* NET_RDMA_TRANSPORT_RECOVERY_H */
