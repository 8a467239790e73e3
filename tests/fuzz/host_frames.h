/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_HOST_FRAMES_H
#define TESTS_FUZZ_HOST_FRAMES_H

/*
 * What the peer says to an IP host, in the stage's IP version.
 * It goes to us, and is about the obvious host; "code" and "which" count on from those to others.
 */

#include "steps.h"

/* In the "what" of a RESOLVE. */
enum {
	TELLING,
	ASKING,
};

action_fn send_resolution, send_ping, send_query;

#endif /* TESTS_FUZZ_HOST_FRAMES_H */
