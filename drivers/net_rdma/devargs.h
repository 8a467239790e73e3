/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_DEVARGS_H
#define NET_RDMA_DEVARGS_H

/* A device's settings, as read from its devargs. doc/reference/devargs.md describes each. */

#include "ports/port.h"

struct net_config {
	char name[2 * PRDMA_NAME_SIZE];
	uint32_t lid;
	uint32_t busy_poll; /* microseconds */
	struct transport_config transport;
	struct impairment_config impairment;
	struct prdma_mad_config mad;

	uint32_t max_qp;
	uint32_t max_mr;
	uint32_t max_cq;
	uint32_t max_pd;
	uint32_t max_cqe;
	uint32_t max_qp_wr;
	uint32_t max_inline_data;
	uint32_t max_qp_rd_atom;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_ah;
	uint32_t max_mw;

	uint32_t lanes; /* of all ports */
	uint32_t port_count;
	struct port_config ports[NET_MAX_PORTS];
};

int net_config_parse(struct net_config *config, const char *devargs);

#endif /* NET_RDMA_DEVARGS_H */
