/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_PRELOAD_ENGINE_INTERFACE_H
#define PRDMA_PRELOAD_ENGINE_INTERFACE_H

/* The kernel's network interfaces, which programs expect a RoCE device to have. */

#include <net/if.h>

#include "verbs/gid.h"

/* The index of the one that has this address, or else of the one that --iface named; or 0. */
unsigned int interface_of(const union ibv_gid *gid);

/* The one that stands for the whole device, or 0. It needs no device. */
unsigned int main_interface(void);

#endif /* PRDMA_PRELOAD_ENGINE_INTERFACE_H */
