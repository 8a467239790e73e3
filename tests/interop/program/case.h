/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef INTEROP_CASE_H
#define INTEROP_CASE_H

/**
 * @file
 * What a file of cases provides.
 */

#include "backend.h"
#include "connection.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct script;

enum case_flags {
	CASE_NEEDS_PRDMA = 1 << 0, /**< Has no meaning between two guests. */
	CASE_ONLY_RXE_REQUESTS = 1 << 1,
	CASE_ONLY_PRDMA_REQUESTS = 1 << 2,
	CASE_WITHOUT_DEVICE = 1 << 3, /**< The host leaves its interface to a command. */
};

/** A row of a suite's table. Unless its flags forbid, it runs once with each side requesting. */
struct test_case {
	const char *name;
	/** Runs on both sides, and passes by returning. */
	void (*run)(const struct side *side, const struct test_case *test);

	/** For a run function that plays a script: writes it, alike on both sides. */
	void (*write)(struct script *script, const struct test_case *test);
	enum ibv_wr_opcode opcode; /**< For a write function that serves several rows. */
	struct connection_params params;
	unsigned int flags;
	const void *data; /**< For a run function that serves several rows. */
};

struct suite {
	const char *name;
	const struct test_case *cases;
	size_t count;
};

/** Ends with NULL. */
extern const struct suite *const suites[];

#endif /* INTEROP_CASE_H */
