/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_DEVLINK_H
#define APPS_PRDMA_DEVLINK_H

/*
 * Reads a PCI device's boolean devlink parameter, which needs no privilege. Returns 0 or 1; or a
 * negative errno, which is -ENODEV without such a device, -EINVAL without such a parameter,
 * and -EOPNOTSUPP in a kernel without devlink.
 */
int devlink_read_switch(const char *address, const char *name);

#endif /* APPS_PRDMA_DEVLINK_H */
