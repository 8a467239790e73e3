/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "wire/icrc_kernel.h"

/* The variant fields, from annex A17 (RoCEv2) of the InfiniBand specification. */

/* clang-format off */
const uint8_t icrc_ipv4_mask[ICRC_MASK_SIZE] __rte_cache_aligned = {
	[1] = 0xff,                         /* DSCP and ECN */
	[8] = 0xff,                         /* time to live */
	[10] = 0xff, 0xff,                  /* header checksum */
	[20 + 6] = 0xff, 0xff,              /* UDP checksum */
	[20 + 8 + 4] = 0xff,                /* the BTH's FECN, BECN and reserved bits */
};

const uint8_t icrc_ipv6_mask[ICRC_MASK_SIZE] __rte_cache_aligned = {
	[0] = 0x0f, 0xff, 0xff, 0xff,       /* traffic class and flow label */
	[7] = 0xff,                         /* hop limit */
	[40 + 6] = 0xff, 0xff,              /* UDP checksum */
	[40 + 8 + 4] = 0xff,                /* the BTH's FECN, BECN and reserved bits */
};

const struct icrc_kernel *const icrc_kernels[] = {
#ifdef RTE_ARCH_X86_64
	&icrc_avx512_kernel,
	&icrc_vpclmul_kernel,
	&icrc_pclmul_kernel,
#elif defined(RTE_ARCH_ARM64)
	&icrc_pmull_kernel,
#endif
	&icrc_portable_kernel,
	NULL,
};
/* clang-format on */

const struct icrc_kernel *
icrc_best_kernel(void)
{
	const struct icrc_kernel *const *kernel = icrc_kernels;

	while (kernel[1] != NULL && !kernel[0]->usable())
		kernel++;
	return *kernel;
}
