/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_FATAL_SIGNALS_H
#define PRDMA_PRELOAD_ENGINE_FATAL_SIGNALS_H

#include <signal.h>

/* From now on, a signal handler calls that function before a signal ends the process. */
void fatal_signals_watch(void (*last_words)(void));

/* The handler that the kernel is to have while the program's is SIG_DFL. It may be SIG_DFL. */
sighandler_t fatal_signals_stand_in(int number);

#endif /* PRDMA_PRELOAD_ENGINE_FATAL_SIGNALS_H */
