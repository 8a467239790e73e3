/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LOSSES_H
#define NET_RDMA_LOSSES_H

#include "device.h"

int net_next_loss(struct prdma_device *core, uint8_t number, uint64_t *cursor,
		  struct prdma_loss_status *status);

#endif /* NET_RDMA_LOSSES_H */
