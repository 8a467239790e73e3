/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_BASE_COMPAT_H
#define PRDMA_BASE_COMPAT_H

/* What differs between DPDK 22.11 and later releases. */

#include <rte_telemetry.h>
#include <rte_version.h>

#if RTE_VERSION < RTE_VERSION_NUM(23, 3, 0, 0)
#define rte_tel_data_add_dict_uint rte_tel_data_add_dict_u64
#endif

#endif /* PRDMA_BASE_COMPAT_H */
