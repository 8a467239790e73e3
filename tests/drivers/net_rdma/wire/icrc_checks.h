/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_ICRC_CHECKS_H
#define TESTS_ICRC_CHECKS_H

/* An ICRC kernel against zlib. These do without Criterion, so that tests/arm can run them too. */

#include <rte_common.h>

#include "wire/icrc.h"

#define ICRC_CHECKS(X)                       \
	X(sums_every_length_and_alignment)   \
	X(copies_every_length_and_alignment) \
	X(begins_every_length_and_alignment) \
	X(stays_between_guard_pages)         \
	X(sums_what_it_stored_of_a_changing_source)

#define DECLARE_CHECK(check) void check(const struct icrc_kernel *kernel);
ICRC_CHECKS(DECLARE_CHECK)

/* The program that runs the checks defines this. */
__rte_noreturn void icrc_check_failed(const char *format, ...) __rte_format_printf(1, 2);

#endif /* TESTS_ICRC_CHECKS_H */
