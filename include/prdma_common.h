/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_COMMON_H
#define PRDMA_COMMON_H

/**
 * @file
 * What every part of the API shares.
 */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Marks a symbol that the shared library exports. */
#define PRDMA_API __attribute__((visibility("default")))

/** Room for the name of a device or of an owner, with its NUL. */
#define PRDMA_NAME_SIZE 32

/** The library's version, as "major.minor.patch". */
PRDMA_API const char *prdma_version(void);

/**
 * Why the calling thread's last failed call failed, in one line without a newline.
 *
 * It is empty before the first failure, and stays valid until the thread's next one. The same line
 * goes to the DPDK log type "prdma": as an error, or at the debug level if healthy programs get it
 * too, as they do for a full queue.
 */
PRDMA_API const char *prdma_last_error(void);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_COMMON_H */
