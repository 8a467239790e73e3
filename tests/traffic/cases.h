/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_TRAFFIC_CASES_H
#define TESTS_TRAFFIC_CASES_H

/* Each case is given an open pair, and returns 0, fail()'s -1, or CASE_SKIPPED after fail(). */

#include "rig.h"

/* The timeouts of the cases that lose frames: 4 ms and 67 ms. A slow suite lengthens them. */
#define LOSS_TIMEOUT 10
#define RESTART_TIMEOUT 14

/* reliable.c */
int case_operation(struct pair *pair, int op);
int case_every_operation(struct pair *pair, int unused);
int case_loss(struct pair *pair, int op);
int case_dpdk_memory(struct pair *pair, int unused);
int case_all_lanes(struct pair *pair, int unused);

/* Repeats a case, with frames lost both ways, until something has been sent again. */
int under_loss(struct pair *pair, int (*run)(struct pair *pair, int argument), int argument);

/* mbufs.c */
int case_mbufs(struct pair *pair, int opcode);
int case_mbufs_under_loss(struct pair *pair, int opcode);
int case_mbufs_abandoned(struct pair *pair, int count);

/* restart.c */
int case_restart(struct pair *pair, int side);

/* unreliable.c */
int case_uc(struct pair *pair, int opcode);
int case_ud(struct pair *pair, int network);

/* connect.c */
int case_cm(struct pair *pair, int network);

/* counting.c */
int case_counters(struct pair *pair, int unused);
int case_nothing_damaged(struct pair *pair, int unused);

#endif /* TESTS_TRAFFIC_CASES_H */
