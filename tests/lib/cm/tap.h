/* SPDX-License-Identifier: BSD-3-Clause
 * Copyright(c) 2026 The prdma authors
 */

#ifndef TESTS_LIB_CM_TAP_H
#define TESTS_LIB_CM_TAP_H

/* Watches the CM's messages in the simulator's switch, and loses, repeats or forges them. */

#include "cm/message.h"
#include "sim/script.h"

enum {
	TAP_ROOM = 64,
	MAD_LENGTH = 256,
	MAD_HEADER_LENGTH = 24,
	AT_MAD_ATTRIBUTE = 16,
};

/* A set of kinds of message, such as KIND(REQ) | KIND(REP). */
#define KIND(name) (1U << (UMAD_CM_ATTR_##name - UMAD_CM_ATTR_REQ))
#define EVERY_KIND (2 * KIND(SIDR_REP) - 1)

struct tapped {
	struct raw_frame frame;
	struct node *from;
	unsigned int kind;
};

struct tap {
	struct tapped seen[TAP_ROOM]; /* the first that were sent */
	unsigned int count;
	unsigned int lost_kinds;
	unsigned int lose_nth; /* counting from 1 */
	unsigned int repeat_nth;
	bool echoes;   /* after each event, all so far come again */
	char plan[96]; /* ends the message of a failure */
};

extern struct tap tap;

/* Forgets the messages and faults so far. */
void tap_start(void);
unsigned int tap_count(unsigned int kinds);
struct tapped *tap_last(unsigned int kinds);
/* Delivers again all that was seen. */
void tap_echo(bool requests_too);

uint8_t *mad_in(struct raw_frame *frame);
uint8_t *body_in(struct raw_frame *frame);
/* For a frame of untagged IPv4. */
void frame_set_source(struct raw_frame *frame, uint8_t host);
/* Mends the ICRC of a frame that may have been changed, delivers it, and lets the network settle.
 */
void tap_inject(struct node *to, struct raw_frame *frame);

#endif /* TESTS_LIB_CM_TAP_H */
