/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/* Linux has neither of the agents that prdma's probes ask, and says so in the standard way. */

#include <string.h>

#include "backend_cm.h"
#include "case.h"
#include "control.h"

/* The method and attribute are not supported together. */
#define UNCLAIMED "MAD status 0x000c"

struct question {
	enum probe_type type;
	uint32_t payload;
};

static void
ask(const struct side *side, const struct test_case *test)
{
	const struct question *question = test->data;
	const char *failure;

	if (!side->requester)
		return;
	failure = backend_probe(question->type, &side->peer.gid, question->payload);
	CHECK(failure != NULL, "the probe succeeded");
	CHECK(strstr(failure, UNCLAIMED) != NULL, "the probe failed otherwise: %s", failure);
}

static const struct test_case cases[] = {
	{"counters", ask, .data = &(const struct question){PROBE_COUNTERS},
	 .flags = CASE_ONLY_PRDMA_REQUESTS},
	{"echo.short", ask, .data = &(const struct question){PROBE_ECHO, 64},
	 .flags = CASE_ONLY_PRDMA_REQUESTS},
	{"echo.long", ask, .data = &(const struct question){PROBE_ECHO, 5000},
	 .flags = CASE_ONLY_PRDMA_REQUESTS},
};

const struct suite probe_suite = {"probe", cases, COUNT_OF(cases)};
