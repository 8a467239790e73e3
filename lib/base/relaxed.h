/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_RELAXED_H
#define PRDMA_BASE_RELAXED_H

/* Access to an atomic variable that orders nothing else. */

#include <stdatomic.h>

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define POKE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

#endif /* PRDMA_BASE_RELAXED_H */
