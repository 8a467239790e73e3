/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_CAPTURES_H
#define APPS_TESTRDMA_CAPTURES_H

/* Ends the captures that still run, and fails if one of them could not be written. */
int captures_stop(void);

#endif /* APPS_TESTRDMA_CAPTURES_H */
