/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_STATUS_H
#define PRDMA_STATUS_H

/**
 * @file
 * A look inside a running device: its links, neighbours and lanes, and how a QP is doing.
 * Each call takes sizeof the struct that it fills.
 */

#include <prdma_verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What lies beneath a port. */
struct prdma_link_status {
	char netdev[64]; /**< The ethdev's name. */
	char pmd[PRDMA_NAME_SIZE];
	uint8_t mac[6];
	uint32_t mtu;
	uint32_t megabits; /**< 0 if unknown. */
	/** What prdma uses of the PMD, as in "isolated,rss,tx-checksum". doc/guides/mlx5.md has
	 * all. */
	char features[128];
};

/** Reads what lies beneath a port. It may block, as prdma_query_port() may. */
PRDMA_API int prdma_query_link(struct prdma_device *dev, uint8_t port,
			       struct prdma_link_status *status, size_t size);

/** The states of a neighbour, named as "ip neighbour" names them. */
enum prdma_neighbour_state {
	PRDMA_NEIGHBOUR_INCOMPLETE,
	PRDMA_NEIGHBOUR_REACHABLE,
	PRDMA_NEIGHBOUR_FAILED,
	PRDMA_NEIGHBOUR_PERMANENT,
};

/** A next hop that is or was in use. */
struct prdma_neighbour_status {
	union ibv_gid address;
	uint8_t mac[6]; /**< Zero until it has answered. */
	uint16_t vlan;
	enum prdma_neighbour_state state;
	uint32_t users;
};

/** A state's name, such as "REACHABLE". */
PRDMA_API const char *prdma_neighbour_state_str(enum prdma_neighbour_state state);

/** Walks a port's neighbours as prdma_res_next() does its objects. */
PRDMA_API int prdma_neighbour_next(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
				   struct prdma_neighbour_status *status, size_t size);

/** One way in which a port has lost packets that were meant for it. */
struct prdma_loss_status {
	char counter[64]; /**< The name of the port's counter that shows it. */
	uint64_t count;	  /**< That counter, since the device was made. */
	/** Since the last loss; or if only the counter tells of it, since a walk found it risen. */
	uint64_t age_ns;
	uint32_t troubled;    /**< 1 for 10 s after that. */
	uint32_t qp_num;      /**< That the last packet named; 0 if that is not known. */
	union ibv_gid source; /**< Its sender; zero if that is not known. */
	char reason[2 * PRDMA_CAUSE_SIZE];
	char advice[PRDMA_CAUSE_SIZE];
};

/**
 * Walks a port's losses, present and past, as prdma_res_next() does its objects. Other hosts'
 * traffic is no loss. It may block, as prdma_refresh_port_stats() may.
 */
PRDMA_API int prdma_loss_next(struct prdma_device *dev, uint8_t port, uint64_t *cursor,
			      struct prdma_loss_status *status, size_t size);

/** Bursts are counted by size: 1 frame, 2 or 3, 4 to 7, and so on. */
#define PRDMA_BURST_SIZES 6

/** How much a lane has been polled, and how busy it was. */
struct prdma_lane_status {
	uint64_t polls;
	uint64_t busy_polls; /**< Those that moved a frame. */
	/** From the start of each of those to the next poll, but at most 1 ms for each. */
	uint64_t busy_ns;
	uint64_t elapsed_ns;   /**< Since the first poll. */
	uint64_t last_poll_ns; /**< How long ago it began. */
	uint64_t rx_bursts[PRDMA_BURST_SIZES];
	uint64_t tx_bursts[PRDMA_BURST_SIZES];
	uint32_t port; /**< The one that it serves. */
};

/** Reads how a lane has been used since its first poll. */
PRDMA_API int prdma_query_lane(struct prdma_device *dev, unsigned int lane,
			       struct prdma_lane_status *status, size_t size);

/** How a QP is doing, in words and in figures. */
struct prdma_qp_status {
	/** One word, such as "idle", "failed" or "rnr_wait". doc/reference/conditions.md lists
	 * them all. */
	char condition[PRDMA_NAME_SIZE];
	uint32_t troubled; /**< 1 if the condition needs attention. */

	union ibv_gid peer; /**< Zero unless it is connected. */
	uint32_t acked_psn; /**< The oldest that is not acknowledged. */
	uint32_t next_psn;  /**< The next to be sent, which goes back after a loss. */
	uint32_t sends_queued;
	uint32_t sends_in_flight; /**< Those of them that have been started. */
	uint32_t packets_in_flight;
	uint32_t fetches_in_flight; /**< READs and atomics. */
	uint32_t receives_posted;   /**< On its own queue. */
	uint32_t retries;	    /**< Used since it last made progress, as are rnr_retries. */
	uint32_t rnr_retries;

	/** The condition in a sentence. For a QP that failed, it is prdma_qp_error_cause()'s. */
	char reason[PRDMA_CAUSE_SIZE];
	char advice[PRDMA_CAUSE_SIZE]; /**< What to try; empty if nothing is wrong. */

	uint32_t rate_kbps; /**< To which its limit or congestion holds it; 0 if neither does. */
	/** On UC, how many PSNs its peer's stream has skipped: its counter missed_pkts. */
	uint64_t packets_missed;
};

/** Says why a QP has failed or is not moving, or that all is well. */
PRDMA_API int prdma_query_qp_status(struct prdma_qp *qp, struct prdma_qp_status *status,
				    size_t size);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_STATUS_H */
