/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_SIM_SCRIPT_H
#define TESTS_SIM_SCRIPT_H

/*
 * A peer that the test plays by hand, at 192.0.2.2, against the endpoint "a". Its frames are built
 * without the driver's code, and its ICRC is zlib's. It also records what any node sends.
 */

#include "sim/endpoint.h"
#include "wire/packet.h"

enum {
	SCRIPT_QPN = 0x55,
	/* Offsets in an untagged IPv4 frame. */
	AT_IP = 14,
	AT_UDP = 34,
	AT_BTH = 42,
	AT_EXTENSION = 54,
};

struct raw_frame {
	uint32_t len;
	uint8_t bytes[SIM_FRAME_SIZE];
};

/* The headers that the opcode lacks are ignored. Its payload is fill()'s, with the salt 0. */
struct script_packet {
	uint8_t opcode;
	uint32_t psn;
	uint32_t payload_len;
	uint64_t addr;
	uint32_t rkey;
	uint32_t length;
	uint64_t operand; /* to add or swap in; or in a response, the original */
	uint32_t last_word;
	uint8_t syndrome;
};

/* Opens "a" on a node of its own; then connects it to the script. */
void script_open(void);
void script_open_with(const char *devargs);
void script_connect(void);

struct raw_frame *script_build(const struct script_packet *packet);
void frame_mend_icrc(struct raw_frame *frame);
bool frame_icrc_holds(const uint8_t *bytes);

/* These let the network settle. */
void script_inject(const struct raw_frame *frame);
#define script_send(...) script_inject(script_build(&(struct script_packet){__VA_ARGS__}))

/* Starts recording the frames that nodes send, and forgets those so far. */
void record_start(void);
unsigned int record_count(void);

/* The oldest recorded frame that has not been taken. */
const struct raw_frame *record_take(void);

/* Takes a frame, which must be a RoCE packet with this opcode and PSN, and a good ICRC. */
struct packet expect_packet(uint8_t opcode, uint32_t psn);
void expect_ack(uint8_t syndrome, uint32_t psn);
void expect_silence(void);

#endif /* TESTS_SIM_SCRIPT_H */
