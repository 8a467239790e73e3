/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_INSTRUCTIONS_METER_H
#define TESTS_INSTRUCTIONS_METER_H

/* Counting instructions with callgrind, on devices that do the same in every run. */

#include <stdbool.h>
#include <string.h>

#include <valgrind/callgrind.h>

#include <prdma.h>

/* Puts a device on the virtual clock, and gives it the one ICRC kernel that budgets are for. */
int meter_adopt(struct prdma_device *dev);

/* Advances that clock by a microsecond. */
void meter_tick(void);

/* Starts or stops counting. */
static inline void
meter_toggle(bool wanted)
{
	if (wanted)
		CALLGRIND_TOGGLE_COLLECT;
}

/* Writes what has been counted as a profile of its own, for so many packets or polls. */
void meter_report(const char *name, const char *side, unsigned int units);

static inline bool
meter_wants(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* The cases. Each runs those of its own whose names start with the prefix. */
int count_verbs(const char *prefix);
int count_passing(const char *prefix);

#endif /* TESTS_INSTRUCTIONS_METER_H */
