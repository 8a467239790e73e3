/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_FUZZ_STAGE_H
#define TESTS_FUZZ_STAGE_H

/*
 * The device under test, on the simulator's clock. Each input has a new one, so a finding replays
 * alone, and whatever the device has not given back when it goes is a leak.
 */

#include "fuzz.h"
#include "sim/network.h"
#include "wire/packet.h"

enum stage_flag {
	ON_IPV6 = 1 << 0,
	ON_VLAN = 1 << 1,
	TWO_LANES = 1 << 2,
	EMBEDDED = 1 << 3,
	ICRC_IGNORED = 1 << 4,
	PEER_UNRESOLVED = 1 << 5,
	SMALL_MTU = 1 << 6,
};

enum {
	STAGE_VLAN = 7
};

#define STAGE_POOL "stage"
/* Queues and pools that are quick to make, and to exhaust. */
#define SMALL_MAD_LAYER "mad_send_queue=8,mad_recv_queue=6,mad_pool=15,mad_jumbo_pool=9"

extern struct stage {
	struct node *node;
	unsigned int flags;
	/* Optional: is shown each RoCE packet that the device sends. */
	void (*watch)(const struct packet *pkt);
} stage;

/* Once: the EAL, a port and its pool. */
void stage_build(void);

/* A device on the port, with further devargs; or, if they start with "fabric=", just those. */
void stage_open(unsigned int flags, const char *devargs);
void stage_close(void);

/* For a target that makes the device itself. */
void stage_clear(void);
/* After every input. */
void stage_check_leaks(void);

void stage_wait(uint64_t ns);
/* A frame that the device has sent must be whole, and have a true ICRC. */
void stage_check_sent(const struct frame *frame);
/* Of the MAD layer or the CM. */
uint64_t stage_service_stat(const char *name);
/* Left alone for long enough, they must give back all that a peer has made them keep. */
void stage_outwait_services(void);

#endif /* TESTS_FUZZ_STAGE_H */
