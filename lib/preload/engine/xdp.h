/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_XDP_H
#define PRDMA_PRELOAD_ENGINE_XDP_H

/*
 * Completes the sharing of an interface with the kernel, once a device has started on an AF_XDP
 * port with xdp_filter.bpf.c, and before it is polled. Other ports are left alone.
 */
int xdp_share_with_kernel(void);

#endif /* PRDMA_PRELOAD_ENGINE_XDP_H */
