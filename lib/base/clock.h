/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_CLOCK_H
#define PRDMA_BASE_CLOCK_H

/* Times are nanoseconds. */

#include <stdint.h>
#include <time.h>

#define MICROSECONDS(n) ((uint64_t)(n)*1000)
#define MILLISECONDS(n) ((uint64_t)(n)*1000000)
#define SECONDS(n) ((uint64_t)(n)*1000000000)

/* For control paths. What runs on a lane is told the time. */
static inline uint64_t
system_time(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return SECONDS(now.tv_sec) + now.tv_nsec;
}

#endif /* PRDMA_BASE_CLOCK_H */
