/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_LIB_CAPTURE_PCAPNG_READER_H
#define TESTS_LIB_CAPTURE_PCAPNG_READER_H

#include <stdint.h>

struct capture_summary {
	unsigned int frames;
	uint64_t bytes; /* on the wire */
	uint32_t longest_kept;
	int64_t first_second;
};

/* Has libpcap read a capture to its end, which must be whole, and closes the descriptor. */
struct capture_summary read_capture(int fd);

#endif /* TESTS_LIB_CAPTURE_PCAPNG_READER_H */
