/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_HOST_H
#define PRDMA_PRELOAD_ENGINE_HOST_H

/*
 * The one device of a process under "prdma run", with its progress thread, fault guard, capture and
 * telemetry socket. It lasts until the process exits.
 *
 * A forked child starts without one, and gets its own when it asks. What it has inherited belongs
 * to the parent's device, and must never be passed to the core, not even to be destroyed.
 */

#include "progress/progress.h"

/* Starts it if need be. If that fails it says why on standard error, and sets errno. */
struct prdma_device *host_device(void);

/* False in a child of vfork() or _Fork(), which ran no fork handlers and so sees its parent's. */
bool host_is_this_process(void);

/*
 * Sends what is due, ends the connections and the capture, and leaves the fabric. exit() does this
 * by itself. It waits no longer than "patience", and a signal handler may call it.
 */
void host_finish(uint64_t patience);

/* Changes in a forked child, so an object that keeps it can tell whether it is inherited. */
extern unsigned int host_generation;

#endif /* PRDMA_PRELOAD_ENGINE_HOST_H */
