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

/* The flow item that matches a BTH, and whose spec is one. END stands for none. */
#if RTE_VERSION >= RTE_VERSION_NUM(23, 7, 0, 0)
#define COMPAT_FLOW_ITEM_BTH RTE_FLOW_ITEM_TYPE_IB_BTH
#else
#define COMPAT_FLOW_ITEM_BTH RTE_FLOW_ITEM_TYPE_END
#endif

#endif /* PRDMA_BASE_COMPAT_H */
