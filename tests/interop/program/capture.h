/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_CAPTURE_H
#define INTEROP_CAPTURE_H

/**
 * @file
 * The pcap file of a case. One that fails keeps every frame, and one that passes its first.
 */

#include <stdint.h>

void capture_open(const char *path);
void capture_add(const void *frame, uint32_t length);

/** Closes the file, cut down to its first frames, or else after its last MAD. */
void capture_keep_sample(void);

#endif /* INTEROP_CAPTURE_H */
