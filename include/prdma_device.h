/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_DEVICE_H
#define PRDMA_DEVICE_H

/**
 * @file
 * Devices: finding, querying and polling them. Ports count from 1 and lanes from 0.
 */

#include <infiniband/verbs.h>

#include <prdma_common.h>

#ifdef __cplusplus
extern "C" {
#endif

struct prdma_device;
struct prdma_client;

/** Finds a device by name, or gives NULL with ENODEV. Pair with prdma_put_device(). */
PRDMA_API struct prdma_device *prdma_get_device(const char *name);

/**
 * Walks the devices in the order of their registration.
 *
 * @param prev
 *   NULL to start, then the last result, whose reference is dropped.
 * @return
 *   A referenced device, or NULL after the last.
 */
PRDMA_API struct prdma_device *prdma_next_device(struct prdma_device *prev);

/** Drops a reference. NULL is ignored. */
PRDMA_API void prdma_put_device(struct prdma_device *dev);

/** The device's name, such as "prdma0". It lives as long as the device. */
PRDMA_API const char *prdma_device_name(const struct prdma_device *dev);

/** The device's NUMA node, or -1 if it has none. */
PRDMA_API int prdma_device_numa_node(const struct prdma_device *dev);

/** Moves the calling thread to the CPUs of the device's NUMA node: for threads outside the EAL. */
PRDMA_API int prdma_run_near_device(const struct prdma_device *dev);

/** How many lanes the device has, over all of its ports. */
PRDMA_API unsigned int prdma_lane_count(const struct prdma_device *dev);

/**
 * Runs a lane once: sends what was posted, takes one burst of frames, answers it, and fires timers.
 *
 * The work is bounded and the call never sleeps. Keep calling it on every lane for as long as peers
 * may send: any lane may receive another's packets, and a peer may need an acknowledgement again.
 *
 * @return
 *   The number of frames received and sent, or -EINVAL for a lane that does not exist.
 */
PRDMA_API int prdma_poll_lane(struct prdma_device *dev, unsigned int lane);

/** The limits that ibv_device_attr has no member for. */
struct prdma_device_limits {
	uint32_t max_inline_data;
};

/** Reads the device's identity, capabilities and limits. */
PRDMA_API int prdma_query_device(struct prdma_device *dev, struct ibv_device_attr *attr);

/**
 * Adds on-demand paging, device memory and timestamps to what prdma_query_device() says.
 *
 * @param size
 *   sizeof(*attr)
 */
PRDMA_API int prdma_query_device_ex(struct prdma_device *dev, struct ibv_device_attr_ex *attr,
				    size_t size);

/** Reads the clock of completion timestamps, in nanoseconds from an arbitrary start. */
PRDMA_API int prdma_query_clock(struct prdma_device *dev, uint64_t *ns);

/**
 * Reads the limits that prdma_query_device() has no member for.
 *
 * @param size
 *   sizeof(*limits)
 */
PRDMA_API int prdma_query_limits(struct prdma_device *dev, struct prdma_device_limits *limits,
				 size_t size);

/**
 * prdma_query_port() as a symbol, for other languages.
 *
 * @param size
 *   sizeof(*attr)
 */
PRDMA_API int prdma_query_port_sized(struct prdma_device *dev, uint8_t port,
				     struct ibv_port_attr *attr, size_t size);

/**
 * Reads a port's state and MTU. It may block, as some PMDs ask the kernel about the link.
 *
 * struct ibv_port_attr grows between releases of rdma-core, so this passes the caller's size.
 */
static inline int
prdma_query_port(struct prdma_device *dev, uint8_t port, struct ibv_port_attr *attr)
{
	return prdma_query_port_sized(dev, port, attr, sizeof(*attr));
}

/**
 * Reads an entry of a port's GID table. An IPv4 address is there in its IPv6-mapped form.
 *
 * @return
 *   0, -ENODATA for an empty entry, or -EINVAL past the table.
 */
PRDMA_API int prdma_query_gid(struct prdma_device *dev, uint8_t port, unsigned int index,
			      union ibv_gid *gid);

/** The index of the GID from which a port reaches a host or a group, or -ENETUNREACH. */
PRDMA_API int prdma_route(struct prdma_device *dev, uint8_t port, const union ibv_gid *destination);

/** Reads an entry of a port's P_Key table, in network byte order. */
PRDMA_API int prdma_query_pkey(struct prdma_device *dev, uint8_t port, unsigned int index,
			       __be16 *pkey);

/**
 * Tells a client of a device. @p data may be set, and comes back in the remove call.
 *
 * @return
 *   0, or a negative errno to decline the device, for which there is then no remove call.
 */
typedef int (*prdma_client_add_t)(struct prdma_device *dev, void *arg, void **data);

/** Tells a client that a device is going. The device still works during the call. */
typedef void (*prdma_client_remove_t)(struct prdma_device *dev, void *arg, void *data);

/**
 * Follows the devices: @p add is called for each present one and each that comes later.
 *
 * Clients are added in the order of their registration and removed in reverse. The callbacks may
 * use any call except those that create or destroy a device or a client, which give EDEADLK.
 */
PRDMA_API struct prdma_client *prdma_register_client(const char *name, prdma_client_add_t add,
						     prdma_client_remove_t remove, void *arg);

/** Returns once the client has been removed from every device. */
PRDMA_API int prdma_unregister_client(struct prdma_client *client);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_DEVICE_H */
