/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_BACKEND_PRDMA_H
#define INTEROP_BACKEND_PRDMA_H

/**
 * @file
 * What the two files of the backend on prdma share.
 */

#include <prdma.h>

#include "backend.h"
#include "control.h"

#define MUST(call) CHECK((call) >= 0, "%s: %s", #call, prdma_last_error())

extern struct prdma_context *backend_context;

static inline void *
made(void *object, const char *kind)
{
	CHECK(object != NULL, "cannot make a %s: %s", kind, prdma_last_error());
	return object;
}

struct prdma_qp_init_attr backend_init_attr(const struct backend_qp_init *init);

#endif /* INTEROP_BACKEND_PRDMA_H */
