/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef NET_RDMA_PORTS_FABRIC_XRC_LAYOUT_H
#define NET_RDMA_PORTS_FABRIC_XRC_LAYOUT_H

/* The directory's part for XRC, which xrc.h explains. Any change needs a new FABRIC_LAYOUT. */

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
	XRC_TAGS = 128,
	XRC_DOMAINS = 256,
	XRC_QPS = 2048,
	XRC_SLOTS_PER_QP = 4,

	/* No member leases these numbers. One's remainder by XRC_QPS is its entry. */
	XRC_FIRST_QPN = 0xf80000,
	XRC_QPNS = 1 << 18,

	/* The bits above these in an SRQ's number are its owner's tag. */
	XRC_SRQ_BITS = 16,
};

/* A set of tags that changes under the directory's lock, and is read without. */
struct xrc_tags {
	_Atomic uint64_t words[XRC_TAGS / 64];
};

/* It is free while it has no members. Each keeps the file open, so the inode names no other. */
struct xrc_domain {
	uint64_t device;
	uint64_t inode;
	struct xrc_tags members;
};

/* It is free while it has no users. Only "turn" changes without the lock, by whoever has it. */
struct xrc_entry {
	struct xrc_tags users;	 /* who have its record mapped */
	struct xrc_tags holders; /* those of them who have a handle */
	_Atomic uint32_t qpn;	 /* 0 once the last handle has gone */
	uint16_t slot;		 /* of its record */
	uint8_t domain;
	_Atomic uint8_t home;	/* where its frames are sent */
	_Atomic uint8_t turn;	/* who has its responder */
	_Atomic uint8_t unable; /* who was given that, and could make no shadow; or 0 */
};

struct xrc_directory {
	/* By tag: a bit for each class of entries that the member should look at. */
	struct {
		alignas(64) _Atomic uint64_t bits;
	} news[XRC_TAGS];
	uint32_t next_qpn; /* it runs free */
	struct xrc_domain domains[XRC_DOMAINS];
	struct xrc_entry qps[XRC_QPS];
};

static inline bool
xrc_is_shared_qpn(uint32_t qpn)
{
	return qpn - XRC_FIRST_QPN < XRC_QPNS;
}

#endif /* NET_RDMA_PORTS_FABRIC_XRC_LAYOUT_H */
