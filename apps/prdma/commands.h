/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_COMMANDS_H
#define APPS_PRDMA_COMMANDS_H

/* Each is defined in a cmd_*.c, and listed in main.c. */

#include "prdma/args.h"

extern const struct command dev_command;
extern const struct command link_command;
extern const struct command gid_command;
extern const struct command neigh_command;
extern const struct command lane_command;
extern const struct command res_command;
extern const struct command stat_command;
extern const struct command stat_qp_command;
extern const struct command top_command;
extern const struct command why_command;
extern const struct command metrics_command;
extern const struct command capture_command;
extern const struct command run_command;
extern const struct command serve_command;
extern const struct command demo_command;
extern const struct command mad_command;
extern const struct command cm_command;
extern const struct command doctor_command;

#endif /* APPS_PRDMA_COMMANDS_H */
