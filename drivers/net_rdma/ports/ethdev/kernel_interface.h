/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_ETHDEV_KERNEL_INTERFACE_H
#define NET_RDMA_PORTS_ETHDEV_KERNEL_INTERFACE_H

#include <rte_ether.h>

#include "wire/address.h"

/*
 * The index of the interface that has both addresses, or 0. The MAC address tells a port's own
 * interface, and the VLANs and bonds on it, from those of other NICs.
 */
unsigned int kernel_interface_with(const struct ip_address *ip, const struct rte_ether_addr *mac);

/* Where sysfs has the interfaces. */
extern const char *kernel_interface_directory;

/* Whether the NIC beneath an interface is an RDMA device that speaks RoCE now. */
bool kernel_interface_has_roce(unsigned int index);

#endif /* NET_RDMA_PORTS_ETHDEV_KERNEL_INTERFACE_H */
