/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_BACKEND_VERBS_H
#define INTEROP_BACKEND_VERBS_H

/**
 * @file
 * What the two files of the backend on rdma-core share.
 */

#include <errno.h>
#include <string.h>

#include "backend.h"
#include "control.h"

/** The context in which objects are made. */
extern struct ibv_context *backend_context;

static inline void *
made(void *object, const char *kind)
{
	CHECK(object != NULL, "cannot make a %s: %s", kind, strerror(errno));
	return object;
}

struct ibv_qp_init_attr backend_init_attr(const struct backend_qp_init *init);

#endif /* INTEROP_BACKEND_VERBS_H */
