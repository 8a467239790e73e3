/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_H
#define PRDMA_H

/**
 * @file
 * The whole API in one header.
 */

/**
 * @mainpage
 *
 * prdma is poll-mode RDMA on DPDK, and doc/guides/programming.md is the tutorial. prdma.h includes
 * all of:
 *
 * | header           | has                                                        |
 * |------------------|------------------------------------------------------------|
 * | prdma_net.h      | making a device on DPDK ports, or on the local fabric      |
 * | prdma_embed.h    | running it from an application's own loop; posting mbufs   |
 * | prdma_device.h   | finding, querying and polling devices                      |
 * | prdma_verbs.h    | contexts, PDs, CQs and QPs                                 |
 * | prdma_memory.h   | regions, windows, device memory and the fault guard        |
 * | prdma_srq.h      | shared receive queues and XRC                              |
 * | prdma_datagram.h | address handles and multicast                              |
 * | prdma_event.h    | completion channels and asynchronous events                |
 * | prdma_cm.h       | connecting by IP address and port                          |
 * | prdma_mad.h      | management datagrams and probes                            |
 * | prdma_stats.h    | counters                                                   |
 * | prdma_status.h   | how links, neighbours, lanes and QPs are doing             |
 * | prdma_res.h      | listing objects and their owners                           |
 * | prdma_capture.h  | taps and captures                                          |
 * | prdma_common.h   | the version, and the last error                            |
 *
 * Calls are named after their libibverbs counterparts, and work requests, completions and
 * attributes are libibverbs' own types. These rules hold throughout:
 *
 * - A call fails with a negative errno, or with NULL and rte_errno. It logs the reason, which
 *   prdma_last_error() also returns.
 * - Any thread may make any call, once rte_eal_init() has returned. A fabric needs no EAL.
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
