/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_SHIM_HOOK_SECCOMP_H
#define PRDMA_PRELOAD_SHIM_HOOK_SECCOMP_H

#include "preload/process.h"

/* Before any system call that the program makes by its number. */
void notice_seccomp_filter(long number, const long *args);

/* Once the engine is in engine_process: shows it the filters that came before it. */
void replay_seccomp_filters(const struct engine_process *engine);

#endif /* PRDMA_PRELOAD_SHIM_HOOK_SECCOMP_H */
