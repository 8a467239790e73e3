/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#include "preload/engine/host.h"

unsigned int host_generation;
