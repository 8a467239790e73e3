/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef PIPELINE_PROTOCOL_H
#define PIPELINE_PROTOCOL_H

/*
 * What the pipeline and the collector say to each other. Numbers are big-endian.
 *
 * The collector accepts a connection with the address, key and size of a ring. The pipeline WRITEs
 * records into it, and stays within one ring's size of the last receipt. Each end checks the
 * other's positions and lengths, and disconnects on an impossible one.
 *
 * A position counts the bytes of all the records of a connection, and a record starts at its
 * position modulo the ring's size. The memory goes on for MAX_RECORD bytes past that size, so that
 * a record which wraps is still in one piece.
 */

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>

#include <linux/types.h>

#define RING_MAGIC 0x70726d31 /* "prm1" */
#define RING_SERVICE "7474"

/* The private data of the pipeline's request. */
struct hello {
	__be32 magic;
};

/* The private data of the collector's answer. */
struct offer {
	__be32 magic;
	__be32 rkey;
	__be64 address;
	__be64 size;
};

/*
 * Each is one WRITE, of this and the packet. The last of a batch has an immediate: the low half of
 * the position after it.
 */
struct record {
	__be64 nanoseconds; /* since 1970 */
	__be32 length;
	__be32 reserved;
};

/* The collector SENDs these totals once the records are in its file. They free the ring. */
struct receipt {
	__be64 position;
	__be64 records;
};

#define MAX_PACKET 65536
#define MAX_RECORD (sizeof(struct record) + MAX_PACKET)
#define MIN_RING_KIB 128
#define MAX_RING_KIB (1 << 20)

/* 0.64 ms. The connection manager's default would make a late receive cost 655 ms. */
#define RNR_TIMER 12

static inline uint64_t
record_size(uint32_t packet_length)
{
	return sizeof(struct record) + ((packet_length + UINT64_C(7)) & ~UINT64_C(7));
}

static inline bool
is_ring_size(uint64_t size)
{
	return size % 1024 == 0 && size / 1024 >= MIN_RING_KIB && size / 1024 <= MAX_RING_KIB;
}

#endif /* PIPELINE_PROTOCOL_H */
