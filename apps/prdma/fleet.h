/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef APPS_PRDMA_FLEET_H
#define APPS_PRDMA_FLEET_H

/*
 * The devices of all processes that were found. Processes whose devices have the same name and
 * node GUID share one device, and each answers for its own part of it.
 *
 * A @request here is a command with any parameters but the device, such as "/prdma/res/qp" or
 * "/prdma/activity,only=active". Failures are those of common/failure.h.
 */

#include "prdma/args.h"
#include "prdma/discover.h"

struct device {
	const char *name;
	json_t *attributes; /* The reply to /prdma/dev. */
	unsigned int port_count;
	bool has_namesake; /* Another device has this name, so show the first process's pid. */
	unsigned int process_count;
	struct process **processes;
	struct device *next;
};

struct fleet {
	struct discovery found;
	struct device *devices; /* Those that the target means, by name and then by pid. */
	struct target target;
};

/* Fails if there is no process, or if the target names a device or a port that none has. */
int fleet_open(struct fleet *fleet, const struct target *target);

/* The same for a command that changes something: the target must mean one device, for certain. */
int fleet_open_one(struct fleet *fleet, const struct target *target);

/*
 * Returns @result, or if that is 0 and a process could not be asked, fails to say so. A failed
 * open needs no close.
 */
int fleet_close(struct fleet *fleet, int result);

/* @port is 0 for a device as a whole. A result of -1 ends the walk. */
typedef int (*device_visit_t)(void *arg, const struct device *dev, unsigned int port);

int fleet_each_device(const struct fleet *fleet, device_visit_t visit, void *arg);
int fleet_each_port(const struct fleet *fleet, device_visit_t visit, void *arg);

/* Opens a fleet, prints the rows of a walk over it, and closes it. */
int fleet_show_devices(const struct target *target, device_visit_t show, void *arg);
int fleet_show_ports(const struct target *target, device_visit_t show, void *arg);

/* Asks the first process, for what all of them would answer alike. */
json_t *device_ask(const struct device *dev, const char *format, ...) __rte_format_printf(2, 3);

/* Asks every process, and adds up the numbers in the replies. */
json_t *device_sum(const struct device *dev, const char *format, ...) __rte_format_printf(2, 3);

/* Sends a change to every process. */
int device_tell(const struct device *dev, const char *format, ...) __rte_format_printf(2, 3);

/* Is lent a row, and told whose it is. */
typedef int (*row_visit_t)(void *arg, const struct device *dev, struct process *process,
			   json_t *row);

/* Walks a paged listing in every process. One that lacks the command has no rows. */
int device_each_row(const struct device *dev, const char *request, row_visit_t visit, void *arg);

/*
 * All pages of /prdma/stats for a port, or with 0 for the device, summed over the processes:
 * "lifespan_ms", and the objects "counters", "pmd_counters" and "pmd_gauges".
 */
json_t *device_stats(const struct device *dev, unsigned int port);

/*
 * The "counters" and "gauges" of a port's MAD layer, or with 0 of the connection manager, summed
 * over the processes. The object is empty if none of them has one.
 */
json_t *device_service_stats(const struct device *dev, unsigned int port);

#endif /* APPS_PRDMA_FLEET_H */
