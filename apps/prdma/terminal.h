/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_TERMINAL_H
#define APPS_PRDMA_TERMINAL_H

/* The terminal as a full screen, which is given back on every way out that can be caught. */

#include <stdbool.h>

enum terminal_event {
	TERMINAL_TIMEOUT,
	TERMINAL_REDRAW,
	TERMINAL_QUIT,
};

/* Whether standard output is a terminal that can move its cursor. */
bool terminal_is_capable(void);

/* 80 by 24 if there is no terminal, or it does not say. */
void terminal_size(unsigned int *width, unsigned int *height);

int terminal_open(void);
void terminal_close(void);

enum terminal_event terminal_wait(double seconds);

#endif /* APPS_PRDMA_TERMINAL_H */
