/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SUPPORT_EAL_H
#define TESTS_SUPPORT_EAL_H

/*
 * Starts the EAL in this test's process, unless it runs already: a heap of 512 MiB, no devices, and
 * no need for root or hugepages. The log goes to log_text() from then on.
 */
void eal_start(void);

/* The same, with a socket of this name in a runtime directory that is the test's own. */
#define EAL_TELEMETRY_SOCKET "dpdk_telemetry.v2"
void eal_start_telemetry(void);
void eal_stop_telemetry(void);

#endif /* TESTS_SUPPORT_EAL_H */
