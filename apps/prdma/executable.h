/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_EXECUTABLE_H
#define APPS_PRDMA_EXECUTABLE_H

#include <stdbool.h>

/* Whether the dynamic loader will preload a library into a program. */

/*
 * Fails if it will not. A program that is missing or unreadable passes, and is left to execvp(),
 * whose search this follows.
 */
int executable_check(const char *name);

/* Whether the name is a path, or that of a file in PATH, executable or not. */
bool executable_exists(const char *name);

#endif /* APPS_PRDMA_EXECUTABLE_H */
