/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_H
#define PRDMA_H

/**
 * @file
 * prdma: poll-mode RDMA on DPDK. This header includes the whole API.
 *
 * Calls are named after their libibverbs counterparts, and work requests, completions and
 * attributes are libibverbs' own types. These rules hold throughout:
 *
 * - A call fails with a negative errno, or with NULL and rte_errno. It logs the reason, which
 *   prdma_last_error() also returns.
 * - Any thread may make any call, once rte_eal_init() has returned.
 * - Nothing moves on the wire unless prdma_poll_lane() is called.
 * - A struct that the caller fills in has a comp_mask, whose bits name the optional members that
 *   are set. One that prdma fills in, and that may grow, is passed with its size.
 */

#include <prdma_capture.h>
#include <prdma_cm.h>
#include <prdma_datagram.h>
#include <prdma_device.h>
#include <prdma_embed.h>
#include <prdma_event.h>
#include <prdma_mad.h>
#include <prdma_memory.h>
#include <prdma_net.h>
#include <prdma_res.h>
#include <prdma_srq.h>
#include <prdma_stats.h>
#include <prdma_status.h>
#include <prdma_verbs.h>

#endif /* PRDMA_H */
