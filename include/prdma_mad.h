/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_MAD_H
#define PRDMA_MAD_H

/**
 * @file
 * Management datagrams on a port's QP 1. <infiniband/umad_types.h> has their layouts.
 *
 * Callbacks run inside the poll of a port's first lane, which need not be the agent's port, one at
 * a time for each device. They may make any call on the device and its objects, but not destroy
 * the device or close a context.
 */

#include <prdma_stats.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The length of a regular MAD. */
#define PRDMA_MAD_SIZE 256

/** The base version of a jumbo MAD, which is prdma's own extension. */
#define PRDMA_JUMBO_BASE_VERSION 0x80

/** A jumbo MAD has any length up to this. */
#define PRDMA_JUMBO_MAD_SIZE 2048

/** The longest message that RMPP carries, with its header. */
#define PRDMA_RMPP_MAX_SIZE (1 << 20)

struct prdma_mad_agent;

/** The other end. A received MAD's address serves for the reply. */
struct prdma_mad_address {
	union ibv_gid gid;
	uint32_t qp_num;    /**< 0 for QP 1. */
	uint8_t sgid_index; /**< Ours. prdma_route() finds it. */
	uint8_t traffic_class;
	uint8_t sl;
	uint8_t takes_jumbo; /**< It has said so, or has sent one. */
};

/** What has arrived, valid during the call. Later releases may add members. */
struct prdma_mad {
	const void *data; /**< From the common header on. An RMPP message comes whole. */
	uint32_t length;
	struct prdma_mad_address from;
	uint64_t wr_id; /**< For a response, that of the send which it answers. */
};

/** How a send ended, valid during the call. Later releases may add members. */
struct prdma_mad_completion {
	uint64_t wr_id;
	/**
	 * IBV_WC_SUCCESS; RESP_TIMEOUT_ERR; WR_FLUSH_ERR if cancelled; RETRY_EXC_ERR if its next
	 * hop is silent; REM_ABORT_ERR if the peer ended an RMPP transfer; or GENERAL_ERR.
	 */
	enum ibv_wc_status status;
	uint32_t retries; /**< How many were used. */
};

/** What an agent's comp_mask may have. */
enum prdma_mad_agent_mask {
	/** RMPP cuts up long messages and puts them together. Without, segments pass as such. */
	PRDMA_MAD_AGENT_RMPP = 1 << 0,
};

/** Which MADs an agent takes, and how it is told of them. */
struct prdma_mad_agent_attr {
	uint32_t comp_mask; /**< Bits of enum prdma_mad_agent_mask. */
	const char *name;   /**< For listings. May be NULL. */
	uint8_t port;
	/** 0x81 reaches the port's local-only QP 0, and takes directed routes of no hops. */
	uint8_t mgmt_class;
	uint8_t class_version;
	uint32_t oui; /**< For the classes from 0x30 to 0x4f. */
	/** A bit for each method whose requests it takes. It gets its own responses in any case. */
	uint64_t methods[2];
	/** Called for each request that it takes, and each response to its own. */
	void (*receive)(struct prdma_mad_agent *agent, void *arg, const struct prdma_mad *mad);
	/** Called once for each send, after the receive of its response. May be NULL. */
	void (*complete)(struct prdma_mad_agent *agent, void *arg,
			 const struct prdma_mad_completion *completion);
	void *arg;
};

/** Registers an agent on a port, or gives EINVAL if another has one of its methods. */
PRDMA_API struct prdma_mad_agent *prdma_mad_register_agent(struct prdma_context *ctx,
							   const struct prdma_mad_agent_attr *attr);

/**
 * Ends an agent, and completes its sends as flushed. When this returns, no callback of the agent's
 * will begin.
 */
PRDMA_API int prdma_mad_unregister_agent(struct prdma_mad_agent *agent);

/** A MAD to send, and how long to wait for its response. */
struct prdma_mad_send_attr {
	uint32_t comp_mask; /**< No bit is defined yet. */
	uint64_t wr_id;
	struct prdma_mad_address to;
	/**
	 * It is copied, and one of base version 1 is padded with zeros. An RMPP message is its
	 * class's header and then all the data, with the Active flag set; prdma fills in the rest
	 * of RMPP's.
	 */
	const void *data;
	uint32_t length;
	/**
	 * How long each try waits for the response, or 0 to expect none. A request that expects one
	 * has the upper half of its transaction id replaced by the agent's. For RMPP this is also
	 * how long an acknowledgement may take, up to 2 s.
	 */
	uint32_t timeout_ms;
	uint32_t retries;
};

/** Sends a MAD. Gives -ENOBUFS while the pool is empty or too many RMPP transfers are under way. */
PRDMA_API int prdma_mad_send(struct prdma_mad_agent *agent, const struct prdma_mad_send_attr *attr);

/** Gives a send that is waiting this much longer for each try. 0 cancels it. */
PRDMA_API int prdma_mad_set_timeout(struct prdma_mad_agent *agent, uint64_t wr_id,
				    uint32_t timeout_ms);

/** Ends a send that is waiting, which completes with IBV_WC_WR_FLUSH_ERR. */
static inline int
prdma_mad_cancel(struct prdma_mad_agent *agent, uint64_t wr_id)
{
	return prdma_mad_set_timeout(agent, wr_id, 0);
}

/**
 * Reads the counters of a port's MAD layer, and as gauges the state of its pools. The port has
 * jumbo MADs if "jumbo_pool_size" is not 0.
 */
PRDMA_API int prdma_query_mad_stats(struct prdma_device *dev, uint8_t port,
				    struct prdma_stat *stats, unsigned int room);

struct prdma_probe;

/** What a probe asks. */
enum prdma_probe_type {
	/** Sends a payload to prdma's echo agent and checks that it returns. */
	PRDMA_PROBE_ECHO,
	/** Asks the standard performance agent for PortCounters and PortCountersExtended. */
	PRDMA_PROBE_COUNTERS,
};

/** The most that an echo carries. */
#define PRDMA_ECHO_MAX_PAYLOAD (PRDMA_RMPP_MAX_SIZE - 40)

/** Whom a probe asks, and what. */
struct prdma_probe_attr {
	uint32_t comp_mask; /**< No bit is defined yet. */
	enum prdma_probe_type type;
	uint8_t port;
	union ibv_gid peer;
	uint32_t payload;    /**< Bytes, for an echo. */
	uint32_t timeout_ms; /**< For each of four tries; 0 for 250. */
};

/** How an echo's payload went. */
enum prdma_mad_carrier {
	PRDMA_BY_REGULAR_MAD,
	PRDMA_BY_JUMBO_MAD,
	PRDMA_BY_RMPP,
};

/** What a probe has found: the carrier of an echo, or the counters of a performance agent. */
struct prdma_probe_result {
	uint64_t round_trip_ns; /**< Of the last exchange. */
	enum prdma_mad_carrier carrier;

	uint64_t xmit_pkts;
	uint64_t rcv_pkts;
	uint64_t xmit_data; /**< In units of 4 bytes, as is rcv_data. */
	uint64_t rcv_data;
	uint32_t link_downed;
	uint32_t rcv_errors;
	uint32_t xmit_discards;
	uint32_t rcv_constraint_errors;
};

/** Asks one question of a peer's built-in agents. Pair with prdma_free_probe(). */
PRDMA_API struct prdma_probe *prdma_start_probe(struct prdma_context *ctx,
						const struct prdma_probe_attr *attr);

/**
 * Reads a probe's result.
 *
 * @param size
 *   sizeof(*result)
 * @return
 *   0; -EINPROGRESS while the lanes have work to do; or -ETIMEDOUT, -EHOSTUNREACH, -EOPNOTSUPP
 *   from a peer without that agent, -EBUSY or -ECONNABORTED from one without room, -EBADMSG for a
 *   wrong answer, or what prdma_mad_send() gave. prdma_last_error() has the reason.
 */
PRDMA_API int prdma_query_probe(struct prdma_probe *probe, struct prdma_probe_result *result,
				size_t size);

/** Frees a probe, which may still be in progress. */
PRDMA_API int prdma_free_probe(struct prdma_probe *probe);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_MAD_H */
