/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_LIB_TELEMETRY_CLIENT_H
#define TESTS_LIB_TELEMETRY_CLIENT_H

/* Asking the commands' handlers directly. A request is as on the socket: "/prdma/qp,lqpn=2". */

#include "telemetry/telemetry.h"

/* Any thread may call it, and must free the reply. */
json_t *answer_to(const char *request);

/* These assert, and their reply lasts until the next. ask() asserts that it is no error. */
json_t *ask(const char *format, ...) __rte_format_printf(1, 2);
void expect_error(const char *request, int error, const char *words);

/* The reply has all that this JSON has, in which ' stands for ". */
void expect_members(json_t *reply, const char *format, ...) __rte_format_printf(2, 3);

json_int_t number_in(const json_t *object, const char *key);

#endif /* TESTS_LIB_TELEMETRY_CLIENT_H */
