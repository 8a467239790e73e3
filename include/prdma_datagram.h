/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PRDMA_DATAGRAM_H
#define PRDMA_DATAGRAM_H

/**
 * @file
 * What UD QPs need: address handles and multicast groups.
 *
 * A UD receive starts with 40 bytes for the packet's IP header. An IPv4 header is in the last 20.
 */

#include <prdma_verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Makes an address handle. It does not wait for the network: the first datagram asks for the next
 * hop.
 */
PRDMA_API struct prdma_ah *prdma_create_ah(struct prdma_pd *pd, const struct ibv_ah_attr *attr);

/** Destroys a handle, which may be done as soon as the requests that name it are posted. */
PRDMA_API int prdma_destroy_ah(struct prdma_ah *ah);

/** The handle as a work request names it, in wr.ud.ah. Not for libibverbs' own calls. */
PRDMA_API struct ibv_ah *prdma_ah_for_wr(struct prdma_ah *ah);

/** Works out the address of a reply from a receive's completion and its first 40 bytes. */
PRDMA_API int prdma_init_ah_from_wc(struct prdma_device *dev, uint8_t port, const struct ibv_wc *wc,
				    const struct ibv_grh *grh, struct ibv_ah_attr *attr);

/** The remote_qpn of a datagram to a group. */
#define PRDMA_MULTICAST_QPN 0xffffff

/**
 * Joins an IPv4 or IPv6 group, and announces that by IGMP or MLD. Attaching twice changes nothing.
 * The QP also gets what its own port sends to the group, and cannot be destroyed while attached.
 */
PRDMA_API int prdma_attach_mcast(struct prdma_qp *qp, const union ibv_gid *group);

/** Undoes prdma_attach_mcast(). The port leaves the group with its last QP. */
PRDMA_API int prdma_detach_mcast(struct prdma_qp *qp, const union ibv_gid *group);

#ifdef __cplusplus
}
#endif

#endif /* PRDMA_DATAGRAM_H */
