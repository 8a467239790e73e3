/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SUPPORT_FAKE_XSTATS_H
#define TESTS_SUPPORT_FAKE_XSTATS_H

/* While it has any, every port offers these xstats in place of its own. */

#include <rte_ethdev.h>

enum {
	FAKE_XSTATS_ROOM = 600
};

extern struct fake_xstats {
	unsigned int count;
	int error;		   /* if not 0, reading fails with this errno */
	void (*before_read)(void); /* if set, called as the values are asked for */
	struct fake_xstat {
		char name[RTE_ETH_XSTATS_NAME_SIZE];
		uint64_t value;
	} list[FAKE_XSTATS_ROOM];
} fake_xstats;

void fake_xstat_add(const char *name, uint64_t value);

/* Adds so many with the longest names and values: number i is INT64_MAX - i. */
void fake_xstats_add_longest(unsigned int count);

#endif /* TESTS_SUPPORT_FAKE_XSTATS_H */
