/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_QUERY_H
#define NET_RDMA_QUERY_H

/* What a device says of itself. */

#include "device.h"

int net_query_device(struct prdma_device *core, struct ibv_device_attr *attr,
		     struct prdma_device_limits *limits);
int net_query_device_ex(struct prdma_device *core, struct ibv_device_attr_ex *attr);
int net_query_port(struct prdma_device *core, uint8_t number, struct ibv_port_attr *attr);
enum ibv_mtu net_active_mtu(struct prdma_device *core, uint8_t number, const union ibv_gid *to);
int net_route(struct prdma_device *core, uint8_t number, const union ibv_gid *destination,
	      uint64_t *merit);
bool net_query_gid(struct prdma_device *core, uint8_t port, unsigned int index, union ibv_gid *gid,
		   uint32_t *interface);
bool net_find_gid(struct prdma_device *core, uint8_t port, const union ibv_gid *address,
		  uint32_t interface, struct prdma_gid_match *match);
int net_query_pkey(struct prdma_device *core, uint8_t number, unsigned int index, __be16 *pkey);
int net_query_link(struct prdma_device *core, uint8_t number, struct prdma_link_status *status);
bool net_next_neighbour(struct prdma_device *core, uint8_t port, uint64_t *cursor,
			struct prdma_neighbour_status *status);
void net_query_lane(struct prdma_device *core, unsigned int index,
		    struct prdma_lane_status *status);

#endif /* NET_RDMA_QUERY_H */
