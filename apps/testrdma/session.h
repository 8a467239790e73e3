/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_SESSION_H
#define APPS_TESTRDMA_SESSION_H

/* Signals, waiting, and the end of the program. */

#include <stdbool.h>
#include <stddef.h>

/* From here on SIGINT interrupts the running command, and SIGTERM or SIGHUP also quits. */
void session_catch_signals(void);

/* The signal that has come since session_resume(), or 0. */
int session_signal(void);
void session_resume(void);

void session_quit(void);
bool session_is_over(void);

/* Seconds since some moment in the past. */
double session_clock(void);

/* Lets about a millisecond pass, and acts on what has happened to the connections. */
void session_wait(void);

/* Does that, and says whether to go on: neither has a signal come, nor the clock's deadline. */
bool session_wait_until(double deadline);

/* Returns the next byte, or -1 with errno: 0 at the end of the input, and EINTR for a signal. */
int session_read_byte(int fd);

/* Prints "WHERE: REASON" for the thread's failure, escaped because it may quote any input. */
void session_report(const char *where);

#endif /* APPS_TESTRDMA_SESSION_H */
