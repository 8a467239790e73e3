/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_LINK_TAP_H
#define NET_RDMA_LINK_TAP_H

/* Loss injection and capture, between a lane and its link. A dropped frame is not captured. */

#include <stdbool.h>

#include <prdma_capture.h>

struct watcher {
	prdma_tap_t show;
	void *arg;
};

struct tap {
	bool active;
	uint64_t random;
	uint64_t drop_below[2]; /* by direction, out of 2^32 */
	unsigned int watcher_count;
	struct watcher watchers[PRDMA_MAX_TAPS];
};

void tap_set_loss(struct tap *tap, double rx_percent, double tx_percent);

/* These return false if there is no room, or no such watcher. */
bool tap_add(struct tap *tap, struct watcher watcher);
bool tap_remove(struct tap *tap, struct watcher watcher);

/* Returns false if the frame is to be lost. */
bool tap_passes(struct tap *tap, const struct prdma_frame *frame);

#endif /* NET_RDMA_LINK_TAP_H */
