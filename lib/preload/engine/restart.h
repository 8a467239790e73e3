/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_RESTART_H
#define PRDMA_PRELOAD_ENGINE_RESTART_H

#include <poll.h>

enum {
	RESTARTABLE_FDS = 2
};

/*
 * A poll() of at most that many descriptors, with no timeout, that ends as a read() of a device
 * does: only a signal whose handler lacks SA_RESTART gives -EINTR. It may also return 0 early. It
 * is a cancellation point.
 */
int poll_restartably(struct pollfd *fds, unsigned int count);

#endif /* PRDMA_PRELOAD_ENGINE_RESTART_H */
