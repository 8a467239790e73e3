/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_TRAFFIC_RIG_H
#define TESTS_TRAFFIC_RIG_H

/* What the cases share: the two devices, and queue pairs between them. Failures are fail()'s. */

#include "common/failure.h"
#include "common/traffic.h"
#include "suite.h"

#define RIG_MAX_LANES 4
#define RIG_PATIENCE_SECONDS 20
#define RIG_BUFFER_SIZE (64 << 10)
#define RIG_QKEY 0x11223344

#define CASE_SKIPPED 1

struct tally {
	unsigned int count;
	unsigned int failed;
};

/* Prints a line of TAP for a result of 0, -1 or CASE_SKIPPED, the last two with fail()'s reason. */
void tally_report(struct tally *tally, const char *group, const char *name, int result);

/* Both devices have an address on each, but on UDP sockets none on the VLAN. */
enum network {
	NETWORK_IPV4,
	NETWORK_IPV6,
	NETWORK_VLAN,
	NETWORK_COUNT,
};

struct rig {
	const struct suite *suite;
	uint16_t ports[2];
	struct prdma_device *devices[2];
	unsigned int lanes;
	uint32_t path_mtu;
	uint8_t gid_index[NETWORK_COUNT]; /* The same on both devices. */
	/* For posted mbufs. It outlives the devices, since a port may free them late. */
	struct rte_mempool *pool;
};

/* Polls each lane of both devices once. */
void rig_poll(struct rig *rig);

uint64_t rig_deadline(double seconds);

/* Polls, and says whether the deadline is still ahead. */
bool rig_poll_before(struct rig *rig, uint64_t deadline);

/* Polls nothing, so that QPs use no retries while a link is negotiated. */
int rig_await_links(struct rig *rig);

/* Destroys the devices, and fails unless every mempool of the process is then full. */
int rig_tear_down(struct rig *rig);

/* A counter of the port, summed over both devices. */
uint64_t rig_counter(struct rig *rig, const char *name);

struct pair_options {
	enum ibv_qp_type type; /* 0 for RC. */
	enum network network;
	unsigned int lanes[2];
	uint8_t timeout; /* 0 for one that only a real loss lets pass. */
	bool in_dpdk_memory;
};

/* A QP on each device, each with a registered buffer. Side 0 makes the requests. */
struct pair {
	struct rig *rig;
	struct endpoint ends[2];
	uint8_t *buffers[2];
	bool in_dpdk_memory;
	struct prdma_mr *mrs[2];
	struct traffic *initiator;
	struct traffic *target;
};

/* Leaves the QPs in RTS. pair_close() must follow, even a failure. */
int pair_open(struct pair *pair, struct rig *rig, const struct pair_options *options);
void pair_close(struct pair *pair);

/* The attributes of a QP that can take the place of a side's own, which this destroys. */
struct prdma_qp_init_attr pair_vacate(struct pair *pair, unsigned int side);

/* Waits for a completion, which must be a success. */
int pair_complete(struct pair *pair, unsigned int side, struct ibv_wc *wc);

/* A stream in which every byte is checked. A count of 0 lasts until traffic_stop(). */
int pair_start(struct pair *pair, enum traffic_op op, uint32_t size, uint64_t count);

/* Says whether the stream goes on. It polls no lane. */
bool pair_step(struct pair *pair);

/* Runs the streams of several pairs to their ends, side by side. */
int pairs_finish(struct pair *pairs, unsigned int count);

int pair_stream(struct pair *pair, enum traffic_op op, uint32_t size, uint64_t count);

/*
 * One message, with random bytes, from side 0's buffer to side 1's. pair_expect() makes them and
 * fills in the request. Once that is posted, pair_verify() checks both completions and the bytes.
 */
struct message {
	enum ibv_wr_opcode opcode; /* A SEND or WRITE. A WRITE needs an immediate, to be seen. */
	uint32_t size;
	uint32_t offset; /* At which it lands: past the GRH, for UD. */
	struct ibv_sge sge;
	struct ibv_send_wr wr;
};

int pair_expect(struct pair *pair, struct message *message);
int pair_verify(struct pair *pair, const struct message *message);

/* All three steps. */
int pair_send(struct pair *pair, enum ibv_wr_opcode opcode, uint32_t size);

#endif /* TESTS_TRAFFIC_RIG_H */
