/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

/*
 * Precompiled. Most DPDK headers include the compiler's vector intrinsics, which take longer to
 * parse than a source file takes to compile. Nothing may rely on it: "./dev lint" goes without.
 */

#include <rte_vect.h>
