/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_WIRE_FRAME_H
#define NET_RDMA_WIRE_FRAME_H

/* An Ethernet frame in a buffer that a link has lent, to be parsed or built. */

#include <stdint.h>

#include <rte_byteorder.h>

enum {
	/* A lent buffer may be written up to the next multiple of this. */
	LINK_BUFFER_UNIT = 64,
	LINK_L2_OVERHEAD = 18, /* Ethernet and one VLAN tag */
};

enum frame_flag {
	FRAME_HANDED_OVER = 1 << 0,   /* received by another lane first */
	FRAME_VLAN_STRIPPED = 1 << 1, /* its tag is in vlan_tci */
	FRAME_TO_SELF = 1 << 2,	      /* goes back into this port, and not on the wire */
	FRAME_ALSO_TO_SELF = 1 << 3,  /* goes on the wire, and a copy to this port's first lane */
	FRAME_WITHOUT_ICRC = 1 << 4,  /* ends with its padding */
	FRAME_URGENT = 1 << 5, /* keeps the port reachable, so finds room where data does not */
	FRAME_IP_SUM_GOOD = 1 << 6, /* says the NIC, of an IPv4 header */
	FRAME_LOST = 1 << 7,	    /* on purpose, on its way in; its length is 0 */
	FRAME_BY_ROUTER = 1 << 8,   /* leaves through the host's own IP stack */
	FRAME_MORE_FOLLOW = 1 << 9, /* it ends a full burst, and another is being built */
	FRAME_SPRAYED = 1 << 10,    /* its UDP source port is meant to choose its path */
};

struct frame {
	uint8_t *data;
	void *buffer; /* the link's own */
	uint32_t len;
	uint16_t vlan_tci;
	uint16_t flags;
	rte_be32_t dest_qpn; /* of a packet that is being built; 0 if it is not RoCE */
};

#endif /* NET_RDMA_WIRE_FRAME_H */
