/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_NET_H
#define PRDMA_NET_H

/**
 * @file
 * net_rdma, the driver that speaks RoCEv2 in software on a DPDK Ethernet port.
 */

#include <prdma_device.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Takes over one or more stopped ethdevs, starts them, and registers a device on them. With
 * "embed=1" a port stays the application's: see prdma_embed.h. With "fabric=NAME" the device is on
 * that local fabric instead, and works whether or not the process has started the EAL.
 *
 * @param devargs
 *   Such as "port=0000:03:00.0,addr=192.0.2.1/24,mtu=4200,lanes=2". doc/reference/devargs.md has
 * the keys.
 */
PRDMA_API struct prdma_device *prdma_net_create(const char *devargs);

/**
 * Checks devargs as far as that can be done without opening a port. It needs no EAL.
 *
 * @return
 *   The number of lanes that the device would have, or a negative errno.
 */
PRDMA_API int prdma_net_check_devargs(const char *devargs);

/**
 * Unregisters a device made by prdma_net_create(), and gives back its ethdevs, stopped. The
 * queues' mbuf pool goes, so set them up again before starting a port. An embedded port is left as
 * it is.
 *
 * Objects that are still open are logged with their owners, and their QPs enter the error state.
 * They stay valid until destroyed, and the device's memory goes with the last reference.
 *
 * A device whose last port is unplugged does all of that by itself, and raises
 * IBV_EVENT_DEVICE_FATAL. This call then only drops its maker's reference.
 */
PRDMA_API int prdma_net_destroy(struct prdma_device *dev);

/**
 * Stops a port's ethdev, for a change that needs it stopped. Lanes may go on being polled. To QPs
 * it is a link that is down, and they ride out a pause that is shorter than their retries.
 */
PRDMA_API int prdma_net_stop_port(struct prdma_device *dev, uint8_t port);

/** Starts a port that prdma_net_stop_port() stopped, with its filters and flow rules. */
PRDMA_API int prdma_net_start_port(struct prdma_device *dev, uint8_t port);

/**
 * Fixes a neighbour's Ethernet address, for a peer or gateway that does not answer ARP or
 * neighbour discovery. QPs that use it follow at once.
 *
 * @param mac
 *   Six bytes, or NULL to ask the network again.
 */
PRDMA_API int prdma_net_set_neighbour(struct prdma_device *dev, uint8_t port,
				      const union ibv_gid *address, const uint8_t *mac);

/** Drops frames at random, to try error handling. Each share is a percentage from 0 to 100. */
PRDMA_API int prdma_net_set_loss(struct prdma_device *dev, uint8_t port, double rx_percent,
				 double tx_percent);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_NET_H */
