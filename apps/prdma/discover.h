/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_DISCOVER_H
#define APPS_PRDMA_DISCOVER_H

/* Finds the user's prdma processes where the EAL puts its sockets, as far as the options allow. */

#include "common/failure.h"
#include "prdma/process.h"

struct discovery {
	struct process *processes; /* In order of pid. The caller frees them. */
	/* If not empty, why a live socket, which may be a prdma process's, could not be asked. */
	char gap[FAILURE_SIZE];
};

/* Fails if there is none. */
int discover(struct discovery *found);

#endif /* APPS_PRDMA_DISCOVER_H */
