/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_TESTRDMA_DEVICES_H
#define APPS_TESTRDMA_DEVICES_H

/* The devices that the options ask for. They last as long as the program. */

#include <rte_config.h>

#include <prdma.h>

/* As many as there can be ethdevs, though a device on a fabric takes none; and the ring pair. */
#define MAX_ADDED_DEVICES RTE_MAX_ETHPORTS
#define MAX_DEVICES (MAX_ADDED_DEVICES + 2)

int devices_add(const char *devargs);
int devices_add_ring_pair(unsigned int lanes);

/* In the order of their creation, and then NULL. */
struct prdma_device *device_at(unsigned int index);

void devices_destroy(void);

#endif /* APPS_TESTRDMA_DEVICES_H */
