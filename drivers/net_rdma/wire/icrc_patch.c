/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "wire/icrc_patch.h"
#include "wire/icrc_kernel.h"

/* The polynomial 1. Bit 0 is the highest power. */
#define ONE (UINT32_C(1) << 31)

/* x^(8d + 16) and x^(-8d) modulo P, for each distance d. */
static uint32_t onward[ICRC_PATCH_REACH / 4 + 1], back[ICRC_PATCH_REACH / 4 + 1];

static uint32_t
over_x(uint32_t remainder)
{
	return (remainder & ONE) != 0 ? (remainder ^ ICRC_POLYNOMIAL) << 1 | 1 : remainder << 1;
}

RTE_INIT(fill_powers)
{
	onward[0] = ONE >> 16;
	back[0] = ONE;
	for (unsigned int i = 1; i < RTE_DIM(onward); i++) {
		onward[i] = onward[i - 1];
		back[i] = back[i - 1];
		for (unsigned int bit = 0; bit < 32; bit++) {
			onward[i] = icrc_times_x(onward[i]);
			back[i] = over_x(back[i]);
		}
	}
}

/* It takes a step for each bit of "few" down to the last that is set. */
static uint32_t
multiply(uint32_t few, uint32_t other)
{
	uint32_t product = 0;

	for (; few != 0; few <<= 1, other = icrc_times_x(other))
		product ^= (few & ONE) != 0 ? other : 0;
	return product;
}

/* A field enters the register at its low end. At the high end it takes half the steps. */
uint32_t
icrc_patch(rte_be16_t change, uint32_t distance)
{
	return multiply((uint32_t)rte_le_to_cpu_16(change) << 16, onward[distance / 4]);
}

bool
icrc_explain(uint32_t difference, uint32_t distance, rte_be16_t *change)
{
	uint32_t field = multiply(difference, back[distance / 4]);

	*change = rte_cpu_to_le_16((uint16_t)field);
	return field <= UINT16_MAX;
}
