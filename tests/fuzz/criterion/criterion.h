/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_CRITERION_H
#define TESTS_FUZZ_CRITERION_H

/* Stands in for Criterion, so that a failed assertion in the simulator is a finding. */

#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

#define cr_assert(condition, ...) \
	((condition) ? (void)0 : finding(__FILE__, __LINE__, #condition, " " __VA_ARGS__))
#define cr_assert_fail(...) finding(__FILE__, __LINE__, "failed", __VA_ARGS__)
#define cr_assert_not(condition, ...) cr_assert(!(condition), __VA_ARGS__)
#define cr_assert_null(pointer, ...) cr_assert((pointer) == NULL, __VA_ARGS__)
#define cr_assert_not_null(pointer, ...) cr_assert((pointer) != NULL, __VA_ARGS__)
#define cr_assert_eq(one, other, ...) cr_assert((one) == (other), __VA_ARGS__)
#define cr_assert_neq(one, other, ...) cr_assert((one) != (other), __VA_ARGS__)
#define cr_assert_lt(one, other, ...) cr_assert((one) < (other), __VA_ARGS__)
#define cr_assert_leq(one, other, ...) cr_assert((one) <= (other), __VA_ARGS__)
#define cr_assert_gt(one, other, ...) cr_assert((one) > (other), __VA_ARGS__)
#define cr_assert_geq(one, other, ...) cr_assert((one) >= (other), __VA_ARGS__)

#endif /* TESTS_FUZZ_CRITERION_H */
