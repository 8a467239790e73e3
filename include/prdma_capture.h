/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_CAPTURE_H
#define PRDMA_CAPTURE_H

/**
 * @file
 * Watching a port's frames, which costs nothing while nobody does.
 */

#include <prdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Whether a port received a frame or sent it. */
enum prdma_direction {
	PRDMA_RX,
	PRDMA_TX,
};

/** An Ethernet frame, valid during the call. Later releases may add members. */
struct prdma_frame {
	const void *data;
	uint32_t length;
	enum prdma_direction direction;
	uint64_t ns; /**< When its poll began, on prdma_query_clock()'s clock. */
	unsigned int lane;
	uint8_t port;
};

/**
 * Is shown one frame. It runs inside prdma_poll_lane(), on several threads at once if several
 * lanes are polled, and must not call prdma.
 */
typedef void (*prdma_tap_t)(void *arg, const struct prdma_frame *frame);

/** How many taps and captures a port can have at once. */
#define PRDMA_MAX_TAPS 4

/** Shows @p tap each frame that a port receives or sends. */
PRDMA_API int prdma_add_tap(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg);

/** Undoes prdma_add_tap(). When this returns, the tap is no longer running. */
PRDMA_API int prdma_remove_tap(struct prdma_device *dev, uint8_t port, prdma_tap_t tap, void *arg);

struct prdma_capture;

/**
 * Writes a port's frames to a file, pipe or socket as pcapng, on a thread that it starts.
 *
 * Lanes never wait for it: frames that find its buffer full, 4 MiB for each lane, are missed and
 * counted. The descriptor stays the caller's, to close after prdma_stop_capture().
 *
 * @param snaplen
 *   How much to keep of each frame, or 0 for all.
 */
PRDMA_API struct prdma_capture *prdma_start_capture(struct prdma_device *dev, uint8_t port, int fd,
						    uint32_t snaplen);

/**
 * Writes what is left, and frees the capture. A reader that takes nothing for 2 s is given up.
 *
 * @param missed
 *   If not NULL, gets the number of frames that were missed.
 * @return
 *   0, or the negative errno of a write that failed.
 */
PRDMA_API int prdma_stop_capture(struct prdma_capture *capture, uint64_t *missed);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_CAPTURE_H */
