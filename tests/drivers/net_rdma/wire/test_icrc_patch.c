/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include <string.h>

#include <criterion/criterion.h>
#include <zlib.h>

#include "wire/icrc_patch.h"

/* What zlib says that a change does, so far from the end. */
static uint32_t
difference_of(rte_be16_t change, uint32_t distance)
{
	static uint8_t bytes[ICRC_PATCH_REACH];
	uint32_t before;

	memset(bytes, 0x5a, distance);
	before = crc32(0, bytes, distance);
	bytes[0] ^= rte_be_to_cpu_16(change) >> 8;
	bytes[1] ^= rte_be_to_cpu_16(change) & UINT8_MAX;
	return before ^ crc32(0, bytes, distance);
}

static bool
agrees_with_zlib(rte_be16_t change, uint32_t distance)
{
	uint32_t difference = difference_of(change, distance);
	rte_be16_t found;

	return icrc_patch(change, distance) == difference &&
	       icrc_explain(difference, distance, &found) && found == change;
}

Test(icrc_patch, every_distance)
{
	uint32_t distance = 4;

	while (distance <= ICRC_PATCH_REACH && agrees_with_zlib(distance * 40503 >> 2, distance))
		distance += 4;
	cr_assert_gt(distance, ICRC_PATCH_REACH, "wrong at a distance of %u", distance);
}

Test(icrc_patch, every_change)
{
	uint32_t change = 0;

	while (change <= UINT16_MAX && agrees_with_zlib(change, 36))
		change++;
	cr_assert_gt(change, UINT16_MAX, "wrong for %#x", change);
}

/* These and the 2^16 that it explains span all differences, so it explains no others. */
Test(icrc_patch, a_change_to_the_next_field_is_never_explained)
{
	unsigned int explained = 0;

	for (uint32_t change = 1; change <= UINT16_MAX; change++) {
		rte_be16_t found;

		explained += icrc_explain(difference_of(change, 34), 36, &found);
	}
	cr_assert_eq(explained, 0);
}
